"""Which config a run uses, and laying the command line's settings over it."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from tunemerge.config.reader import read_config, setting_name
from tunemerge.config.schema import Config
from tunemerge.logic.text.yaml_text import parse_file_text
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import thaw
from tunemerge.util.locations import DEFAULT_CONFIG, workflow_root

Settings = Mapping[str, Any]


def is_the_example(given: Settings, config_files: Sequence[str]) -> bool:
    has_inputs = not {"base", "partials"}.isdisjoint(map(setting_name, given))
    return not (config_files or has_inputs or os.path.exists(DEFAULT_CONFIG))


def choose_config(given: Settings, config_files: Sequence[str], faults: Faults) -> Config | None:
    """The named config; or else tunemerge.yaml here; or else, if no inputs are given, the example.

    `given` is what Snakemake has read from `config_files` and from --config.
    """
    own: Settings = {}
    if is_the_example(given, config_files):
        own = _example()
    elif not config_files and os.path.exists(DEFAULT_CONFIG):
        own, config_files = _read_yaml(DEFAULT_CONFIG), [DEFAULT_CONFIG]
    for path in config_files:
        faults.messages += _repeated_keys(path)
    name = ", ".join(config_files) or "--config"
    config = read_config(_overlay(_nested(own, name), _nested(given, name)), name, faults)
    return config and _with_home_expanded(config)


def config_for_review(path: str, workload: str | None) -> Config:
    """A night's config, or one with no more than gates and bans. `workload` takes the place of its own."""
    faults = Faults()
    settings = _overlay(_overlay({"base": "."}, _read_yaml(path)), {"workload": workload} if workload else {})
    config = choose_config(settings, [path], faults)
    if config is None or faults.messages:
        raise InputError(*faults.messages)
    return config


def _example() -> Settings:
    root = workflow_root()
    settings = _read_yaml(root / "config" / "config.yaml")
    if root != Path.cwd().resolve():
        settings |= {key: str(root / settings[key]) for key in ("base", "workload")}
        settings["partials"] = [f"{glob.escape(str(root))}/{path}" for path in settings["partials"]]
    return settings


def _read_yaml(path: str | Path) -> dict[str, Any]:
    settings = thaw(parse_file_text(files.read_text(path), path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: is not a mapping of settings. `tunemerge init` writes one to start from.")
    return settings


def _repeated_keys(path: str) -> list[str]:
    """A fault for each key that stands twice. YAML readers keep the last, and so would drop a list of holds."""
    try:
        root = yaml.compose(files.read_text(path), yaml.CSafeLoader)
    except yaml.YAMLError:  # JSON with tabs, which Snakemake has read as JSON
        return []
    faults = []
    for mapping in _mappings(root, set()):
        first_lines: dict[str, int] = {}
        for key, _ in mapping.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in first_lines and name != "<<":
                faults.append(f"{path}: {name} is given twice, on lines {first_lines[name]} and {line}. Join the two.")
            first_lines.setdefault(name, line)
    return faults


def _mappings(node: yaml.Node | None, seen: set[int]) -> Iterator[yaml.MappingNode]:
    if isinstance(node, yaml.CollectionNode) and id(node) not in seen:
        seen.add(id(node))
        children = node.value
        if isinstance(node, yaml.MappingNode):
            yield node
            children = [value for _, value in node.value]
        for child in children:
            yield from _mappings(child, seen)


def _nested(settings: Settings, name: str) -> dict[str, Any]:
    """The settings with each dotted key, such as `merge.policy`, as nested mappings."""
    nested = {key: value for key, value in settings.items() if "." not in str(key)}
    for dotted in [key for key in settings if key not in nested]:
        *outer, last = str(dotted).split(".")
        place = nested
        for key in outer:
            inner = place.get(key) or {}
            if not isinstance(inner, Mapping):
                raise InputError(f"{name}: {dotted} is no setting, since {key} is not a mapping. Correct or remove it.")
            place[key] = dict(inner)
            place = place[key]
        if last in place:
            raise InputError(f"{name}: {dotted} is given twice. Keep one.")
        place[last] = settings[dotted]
    return nested


def _overlay(under: Settings, over: Settings) -> dict[str, Any]:
    result = dict(under)
    spelling = {setting_name(key): key for key in under}
    for key, value in over.items():
        own = spelling.get(setting_name(key), key)
        are_mappings = isinstance(value, Mapping) and isinstance(under.get(own), Mapping)
        result[own] = _overlay(under[own], value) if are_mappings else value
    return result


def _with_home_expanded(config: Config) -> Config:
    def expand(record: object, *keys: str) -> dict[str, str]:
        return {key: os.path.normpath(os.path.expanduser(path)) for key in keys if (path := getattr(record, key))}

    settings = replace(config.compile, **expand(config.compile, "custom_kernels", "fit"))
    sources = tuple(
        each if isinstance(each, str) else replace(each, **expand(each, "library")) for each in config.partials
    )
    return replace(
        config, compile=settings, partials=sources, **expand(config, "base", "output", "workload", "history")
    )
