"""Checking a config against its schema, with one message for each fault."""

import difflib
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from tunemerge.config.schema import Config
from tunemerge.gemm.hardware import plain_architecture
from tunemerge.merging.bans import parameter_value
from tunemerge.util.errors import Faults

_INVALID = object()
_PLAIN_TYPES = {inspect.BoolType: bool, inspect.IntType: int, inspect.FloatType: float, inspect.StrType: str}


def read_config(raw: Mapping[str, Any], name: str, faults: Faults) -> Config | None:
    """The config with each faulty setting at its default, so that the inputs can be checked in the same run."""
    own = Faults()
    cleaned = _clean(raw, inspect.type_info(Config), "", own)
    config = None if cleaned is _INVALID else msgspec.convert(cleaned, Config, strict=False)
    if config:
        own.messages += _contradictions(config)
    faults.messages += [f"{name}: {message}" for message in dict.fromkeys(own.messages)]
    return config


def _contradictions(config: Config) -> list[str]:
    """The faults that the schema cannot express."""
    faults = Faults()
    for settings in config.variants():
        with faults.collect():
            settings.convert.wanted()
    for number, source in enumerate(config.sources):
        faults.messages += [f"partials[{number}].{fault}" for fault in source.faults()]
    for architecture, count in Counter(map(plain_architecture, config.overrides)).items():
        if count > 1:
            faults.messages.append(f"overrides has {architecture} twice. Keep one.")
    if config.gates.max_flagged is not None and not config.workload:
        faults.messages.append("gates.max_flagged counts sizes of the workload, and there is none. Set workload.")
    if any(not (hold.size or hold.source or hold.file or hold.architecture) for hold in config.hold):
        faults.messages.append(
            "an entry of hold would hold back every row. Give it a size, source, file or architecture."
        )
    for number, ban in enumerate(config.ban):
        faults.messages += [f"ban[{number}] {fault}" for fault in ban.faults()]
    return faults.messages


def setting_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Config)
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = False
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _options(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _options(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [option for each in kind.types for option in _options(each)]
    return [kind]


def _clean(value: Any, kind: inspect.Type, place: str, faults: Faults) -> Any:
    options = _options(kind)
    for option in options:
        if isinstance(option, inspect.StructType) and isinstance(value, Mapping):
            return _clean_struct(value, option, place, faults)
        if isinstance(option, inspect.DictType) and isinstance(value, Mapping):
            if isinstance(option.value_type, inspect.AnyType):
                return {str(key): parameter_value(item) for key, item in value.items()}
            items = {
                str(key): _clean(item or {}, option.value_type, f"{place}.{key}", faults) for key, item in value.items()
            }
            return {key: item for key, item in items.items() if item is not _INVALID}
        if (scalar := _scalar(value, option)) is not _INVALID:
            return scalar
    for option in options:
        if isinstance(option, inspect.VarTupleType | inspect.TupleType) and not isinstance(value, bool):
            listed = value if isinstance(value, list | tuple) else [value]  # one item needs no brackets
            if isinstance(option, inspect.TupleType):
                item_type, least, most = option.item_types[0], len(option.item_types), len(option.item_types)
            else:
                item_type, least, most = option.item_type, option.min_length or 0, option.max_length or len(listed)
            cleaned = [_clean(item, item_type, f"{place}[{at}]", faults) for at, item in enumerate(listed)]
            valid = [item for item in cleaned if item is not _INVALID]
            if least <= len(valid) <= most:
                return valid
            if len(valid) < len(cleaned):
                return _INVALID
    faults.messages.append(f"{place} is {value!r}. Write {' or '.join(dict.fromkeys(map(_wording, options)))}.")
    return _INVALID


def _clean_struct(raw: Mapping[Any, Any], kind: inspect.StructType, place: str, faults: Faults) -> Any:
    fields = {field.name: field for field in kind.fields}
    prefix = f"{place}." if place else ""
    cleaned = {}
    seen = set()
    for key, value in raw.items():
        name = setting_name(key)
        if name not in fields:
            nearest = difflib.get_close_matches(name, fields, n=1, cutoff=0)[0]
            faults.messages.append(
                f"{prefix}{key} is not a setting. The nearest is {prefix}{nearest}; correct or remove it."
            )
        elif name in seen:
            faults.messages.append(f"{prefix}{name} is given twice. Keep one.")
        elif value not in (None, "null"):  # Snakemake's --config passes null on as text
            cleaned[name] = _clean(value, fields[name].type, prefix + name, faults)
        seen.add(name)
    required = [name for name, field in fields.items() if field.required]
    faults.messages += [f"{prefix}{name} is missing. Add it." for name in required if name not in cleaned]
    if any(cleaned.get(name, _INVALID) is _INVALID for name in required):
        return _INVALID
    return {name: value for name, value in cleaned.items() if value is not _INVALID}


def _scalar(value: Any, kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.LiteralType):
        return next((each for each in kind.values if str(each).lower() == str(value).strip().lower()), _INVALID)
    limits = {key: getattr(kind, key, None) for key in ("gt", "ge", "le", "min_length", "pattern")}
    plain = _PLAIN_TYPES.get(type(kind))
    if plain is None:
        return _INVALID
    if plain is str and type(value) is int:  # a folder named for a year
        value = str(value)
    try:
        return msgspec.convert(value, Annotated[plain, msgspec.Meta(**limits)], strict=False)
    except msgspec.ValidationError:
        return _INVALID


def _wording(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(map(str, kind.values))
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        limits = [
            f"{word} {limit:g}"
            for word, limit in (("above", kind.gt), ("from", kind.ge), ("up to", kind.le))
            if limit is not None
        ]
        noun = "a number"
        if isinstance(kind, inspect.IntType):
            noun = "a whole number"
        elif kind.le == 1:
            noun = "a fraction (0.02 is 2%)"
        return " ".join([noun, *limits])
    if isinstance(kind, inspect.StructType):
        return f"a mapping of {', '.join(field.name for field in kind.fields)}"
    if isinstance(kind, inspect.StrType):
        return "a member such as F8HS" if kind.pattern else "text"
    if isinstance(kind, inspect.VarTupleType):
        return f"a list of {kind.min_length} or more" if kind.min_length else "a list"
    words = {inspect.BoolType: "true or false", inspect.NoneType: "null", inspect.TupleType: "a list of four numbers"}
    return words.get(type(kind), "a mapping")
