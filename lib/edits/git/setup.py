"""Telling one clone to use the drivers. Only `.git/config` and `.git/info/attributes` change."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tunemerge.edits.git.markers import UNFINISHED
from tunemerge.edits.git.repository import Repository, looks_like_logic
from tunemerge.util import files
from tunemerge.util.errors import InputError

_DRIVER, _FOR_ANCESTORS = "tunemerge", "tunemerge-ancestor"
_SECTIONS = (f"merge.{_DRIVER}", f"merge.{_FOR_ANCESTORS}", f"diff.{_DRIVER}")
_ATTRIBUTES = ("merge", "diff")
_PATTERNS = ("*.[yY][aA][mM][lL]", "*.[yY][mM][lL]")
_BEGIN = "# Begin of what `tunemerge git-setup` writes. Your own lines go below it, and then count for more."
_END = "# End of what `tunemerge git-setup` writes."
_BLOCK = re.compile(rf"^{re.escape(_BEGIN)}\r?\n.*?^{re.escape(_END)}\r?\n?", re.MULTILINE | re.DOTALL)
_UNSPECIFIED = "unspecified"


class SetupResult(NamedTuple):
    """What the set-up means for the tracked logic files."""

    files: int
    with_own_attributes: list[str]  # which keep the user's way to merge or to diff them


def set_up(repository: Repository) -> SetupResult:
    for key, value in _settings().items():
        repository.text("config", "--local", "--replace-all", key, value)
    path = repository.own_file("info/attributes")
    own_lines = _remove_block(path)  # so that git tells the attributes that the user gave
    tracked = [name for name in dict.fromkeys(repository.text("ls-files", "-z").split("\0")) if files.is_yaml(name)]
    given = _given_attributes(repository, tracked)
    logic = {name for name in tracked if _may_be_logic(repository.top / name)}
    lines = [f"{pattern} merge={_DRIVER} diff={_DRIVER}" for pattern in _PATTERNS]
    lines += _exceptions(given, logic)
    files.write_atomically(path, os.fsencode("\n".join([_BEGIN, *lines, _END, own_lines])))
    return SetupResult(len(logic), sorted(name for name in logic if set(given[name].values()) != {_UNSPECIFIED}))


def undo(repository: Repository) -> bool:
    """Whether there was anything to undo."""
    _remove_block(repository.own_file("info/attributes"))
    removals = [repository.attempt("config", "--local", "--remove-section", section) for section in _SECTIONS]
    return any(removal.returncode == 0 for removal in removals)


def _settings() -> dict[str, str]:
    # This very Python, since git's PATH may lack it. -P keeps the clone's own modules from being imported.
    command = f"{shlex.quote(sys.executable)} -P -m tunemerge git-driver"
    mark = shlex.quote(UNFINISHED.replace("\n", r"\n"))
    merge = f"printf {mark} >>%A && {command.replace('%', '%%')} merge"
    operands = "--marker-size %L -- %O %A %B %P"  # git quotes %P itself
    return {
        f"merge.{_DRIVER}.name": "Tensile logic, by meaning",
        f"merge.{_DRIVER}.driver": f"{merge} {operands}",
        f"merge.{_DRIVER}.recursive": _FOR_ANCESTORS,
        f"merge.{_FOR_ANCESTORS}.name": "Several common ancestors of Tensile logic, as one",
        f"merge.{_FOR_ANCESTORS}.driver": f"{merge} --ancestors {operands}",
        f"diff.{_DRIVER}.textconv": f"{command} text --",
    }


def _remove_block(path: Path) -> str:
    """Takes our lines out of an attributes file, and returns what is left."""
    text = os.fsdecode(path.read_bytes()) if path.exists() else ""
    rest = _BLOCK.sub("", text)
    if _BEGIN in rest or _END in rest:
        raise InputError(f"{path}: has only a part of what git-setup wrote. Remove those lines, and run it again.")
    if rest != text:
        files.write_atomically(path, os.fsencode(rest))
    return rest


def _given_attributes(repository: Repository, names: list[str]) -> dict[str, dict[str, str]]:
    asked = os.fsencode("".join(f"{name}\0" for name in names))
    words = repository.text("check-attr", "--stdin", "-z", *_ATTRIBUTES, given=asked).split("\0")[:-1]
    given: dict[str, dict[str, str]] = {name: {} for name in names}
    for name, attribute, value in zip(words[::3], words[1::3], words[2::3], strict=True):
        given[name][attribute] = value
    return given


def _may_be_logic(path: Path) -> bool:
    """Whether a file may be logic. In doubt it may, since the drivers look at the content anyway."""
    return "Cijk_" in path.name or not path.is_file() or looks_like_logic(files.read_bytes(path))


def _exceptions(given: dict[str, dict[str, str]], logic: set[str]) -> Iterator[str]:
    """The lines that repeat what .gitattributes files say, since info/attributes outranks them.

    Other YAML is left to git altogether, which passes options such as `-X theirs` to no driver.
    """
    for name, attributes in given.items():
        kept = [_spell(key, value) for key, value in attributes.items() if value != _UNSPECIFIED or name not in logic]
        if kept:
            yield " ".join([_pattern(name), *kept])


def _spell(attribute: str, value: str) -> str:
    prefix = {"set": "", "unset": "-", _UNSPECIFIED: "!"}.get(value)
    return f"{attribute}={value}" if prefix is None else prefix + attribute


def _pattern(name: str) -> str:
    """A pattern that matches this path alone, in C's quotes."""
    literal = re.sub(r"[\\*?\[]", r"\\\g<0>", name)
    return '"/' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", literal) + '"'
