"""Comparing two logic trees: which file is which, what changed in each, and what cannot be read."""

import filecmp
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.edits.pairing import later_versions
from tunemerge.logic import tree
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import FileChange, Status
from tunemerge.review.diff import compare
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError, UnknownKindError
from tunemerge.util.parallel import run_each

_Versions = tuple[LogicFile | None, LogicFile | None]


class Tree(NamedTuple):
    """One side of a comparison."""

    root: str  # a folder, or one file
    name: str  # for messages
    faults: Sequence[str] = ()  # of the files that should be there, and could not be had


class Comparison(Struct):
    old: Tree
    new: Tree
    old_files: list[LogicFile] = []  # a renamed one has its new path
    new_files: list[LogicFile] = []  # where a new version cannot be read, the old one stands for it
    touched: set[str] = set()  # the paths whose bytes or names differ
    renamed: dict[str, str] = {}
    changes: list[FileChange] = []  # of the files whose meaning differs
    faults: list[str] = []  # of the files that changed and cannot be read
    old_faults: list[str] = []  # of those that could not be read before either, or only before
    unknown: list[str] = []  # a message on each changed file of an unknown kind


class _Scanned(NamedTuple):
    locations: Mapping[str, str]
    logic: dict[str, LogicFile]
    errors: dict[str, InputError]

    @classmethod
    def of(cls, side: Tree) -> "_Scanned":
        locations = tree.list_yaml(side.root)

        def name_of(path: str) -> str:
            return side.name if os.path.isfile(side.root) else posixpath.join(side.name, path)

        scanned = tree.scan_files(locations, Faults(), Cache.for_inputs(locations.values()))
        logic = {file.path: replace(file, alias=name_of(file.path)) for file in scanned}
        errors = {}
        for path in locations.keys() - logic.keys():
            try:
                _require_other_yaml(locations[path], name_of(path), is_named=os.path.isfile(side.root))
            except InputError as error:
                errors[path] = error
        return cls(locations, logic, errors)


def _require_other_yaml(location: str, name: str, *, is_named: bool) -> None:
    """Raises unless a file without a header is sound YAML of another sort, such as a tuning config."""
    data = files.read_bytes(location)
    tree.identify(File(name, location, "", len(data)), None, data, alias=name)
    if is_named or ("_Cijk_" in os.path.basename(location) and b"BenchmarkProblems" not in data):
        raise InputError(f"{name}: is not a logic file. Give a file from a tuning run's 3_LibraryLogic folder.")


def compare_trees(old: Tree, new: Tree) -> Comparison:
    result = Comparison(old, new, faults=[*old.faults, *new.faults])
    before, after = _Scanned.of(old), _Scanned.of(new)
    _sort_errors(before, after, result)
    if os.path.isfile(old.root) and os.path.isfile(new.root):  # two files are compared whatever their names
        pairs: list[_Versions] = [(next(iter(before.logic.values()), None), file) for file in after.logic.values()]
    else:
        pairs = _paired(before, after)
    differing = []
    for was, now in pairs:
        if was and now and (was.path, was.digest) == (now.path, now.digest):
            result.old_files.append(was)
            result.new_files.append(now)
        else:
            differing.append((was, now))
    weight = sum(file.size for pair in differing for file in pair if file)
    for pair, compared in run_each(_compare, differing, weight, "comparing", Faults()):
        _record(*pair, compared, result)
    result.changes.sort(key=lambda change: change.path)
    for own in (result.old_files, result.new_files):
        own.sort(key=lambda file: file.path)
    return result


def _sort_errors(before: _Scanned, after: _Scanned, result: Comparison) -> None:
    """Tells the files that the change leaves unreadable from those that were so already."""
    for path in sorted({*before.errors, *after.errors}):
        error = after.errors.get(path) or before.errors[path]
        locations = [side.locations.get(path, "") for side in (before, after)]
        is_same = all(map(os.path.isfile, locations)) and filecmp.cmp(locations[0], locations[1], shallow=False)
        if isinstance(error, UnknownKindError):
            result.unknown += [] if is_same else [f"{error} It is not compared."]
        elif is_same or path not in after.errors:
            result.old_faults += error.faults
        else:
            result.faults += error.faults


def _paired(before: _Scanned, after: _Scanned) -> list[_Versions]:
    unreadable = {path: file for path, file in before.logic.items() if path in after.errors}
    new = after.logic | unreadable
    later = later_versions(before.logic.values(), new.values())
    # A file that moves into or out of the build, as with hipBLASLt's folder Experimental, comes or goes.
    later = {path: file for path, file in later.items() if _is_built(file) == _is_built(file, at=path)}
    continued = {file.path for file in later.values()}
    return [
        *((file, later.get(path)) for path, file in before.logic.items()),
        *((None, file) for path, file in new.items() if path not in continued),
    ]


def _is_built(file: LogicFile, at: str | None = None) -> bool:
    return not target_for(file.header).reason_to_leave_out(at or file.path, file.header, "lazy")


class _Compared(NamedTuple):
    change: FileChange | None
    old_faults: list[str]
    new_faults: list[str]


def _compare(versions: _Versions) -> _Compared:
    logics, faults = [], (Faults(), Faults())
    for file, own in zip(versions, faults, strict=True):
        logic = None
        with own.collect():
            logic = file.load() if file else None
        logics.append(logic)
    path = next(file.path for file in reversed(versions) if file)
    change = compare(logics[0], logics[1], path) if any(logics) and not faults[1].messages else None
    return _Compared(change, faults[0].messages, faults[1].messages)


def _record(was: LogicFile | None, now: LogicFile | None, compared: _Compared, result: Comparison) -> None:
    result.old_faults += compared.old_faults
    result.faults += compared.new_faults
    was = None if compared.old_faults else was
    now = was if compared.new_faults else now
    if was and now and was.path != now.path:
        if os.path.isdir(result.old.root):
            result.renamed[was.path] = now.path
        was = replace(was, path=now.path)
    result.old_files += [was] if was else []
    result.new_files += [now] if now else []
    if compared.change:
        result.touched.add(compared.change.path)
        result.changes += [] if compared.change.status == Status.UNCHANGED else [compared.change]
