"""Fitting a tree to an installed library: check that the library is the old tree's, then edit what changed."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from msgspec import Struct

from tunemerge.compiler import writer
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.outputs import choose_files
from tunemerge.fit.match import NotBuiltFromError, match
from tunemerge.fit.places import Places
from tunemerge.fit.refit import Change, Refit
from tunemerge.library import reader
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Fitted
from tunemerge.targets.base import Layout
from tunemerge.util import files
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.packing import pack
from tunemerge.util.parallel import run_each

_ROOT_NAME = re.compile(r"TensileLibrary(?:_(lazy_)?(gfx[0-9a-z]+))?")


class _Part(Struct, frozen=True):
    """An installed file that holds solutions, and the logic that it should have been built from."""

    location: str
    logic: list[LogicFile]


class _MatchKey(Key, frozen=True):
    part: str
    logic: dict[str, str]  # digests by path
    target: str


def fit(
    library: str | Path,
    built_from: Sequence[LogicFile],
    tree: Sequence[LogicFile],
    compiler: Compiler,
    folder: str | Path,
) -> tuple[list[Fitted], dict[str, str]]:
    """Writes a replacement for each installed file into `folder`. Returns what is live, and each file's digest."""
    installed = reader.list_library(library)
    installed = {name: location for name, location in installed.items() if f"{name}.zlib" not in installed}
    homes = _Homes(str(library), installed, compiler)
    old = {file.path: file for file in homes.built(built_from)}
    new = {file.path: file for file in homes.built(tree)}
    parts = {name: _Part(location, []) for name, location in installed.items() if homes.holds_solutions(name)}
    for file in old.values():
        if not (names := homes.of(file)):
            raise NotBuiltFromError(str(library), f"it has no part for {file.path}")
        for name in names:
            parts[name].logic.append(file)
    indices = _match_all(parts, compiler)
    free_indices = count(
        max((max(own, default=0) for part in indices.values() for own in part.values()), default=0) + 1
    )
    changes: dict[str, list[Change]] = defaultdict(list)
    results: dict[str, Fitted] = {}
    for change in _changes(old, new, compiler.architectures):
        names = homes.of(change.file)
        for name in names:
            changes[name].append(change)
        if not names:
            results[change.file.path] = _all_held(change.file)
    edited: dict[str, bytes] = {}
    first_added: dict[str, int] = {}
    for name in sorted(changes):
        known = {file.path: (file, indices[name][file.path]) for file in parts[name].logic}
        with reader.well_formed(installed[name]):
            refit = Refit(installed[name], known, free_indices, compiler.target, compiler.custom_kernels)
            results |= {fitted.path: fitted for fitted in map(refit.apply, changes[name])}
            refit.pin_held_sizes()
            if data := refit.encode():
                edited[name] = _finish(name, data)
        first_added |= {name: min(refit.added)} if refit.added else {}
    edited |= _extend_mappings(installed, first_added)
    digests = {}
    for name, location in installed.items():
        data = edited.get(name) or Path(location).read_bytes()
        files.write_atomically(os.path.join(folder, name), data)
        digests[name] = files.digest(data)
    return [results[path] for path in sorted(results)], digests


class _Homes:
    """Which installed files hold, or would hold, a logic file's solutions."""

    def __init__(self, library: str, installed: Mapping[str, str], compiler: Compiler) -> None:
        self._target = compiler.target
        self._by_stem = {reader.stem(name): name for name in installed}
        roots = {
            name: found for name in installed if (found := _ROOT_NAME.fullmatch(reader.stem(posixpath.basename(name))))
        }
        if not roots:
            raise InputError(f"{library}: has no TensileLibrary*.dat at its root. Give the installed library's folder.")
        self._is_lazy = any(found[1] for found in roots.values())
        self._layout: Layout = (
            "lazy" if self._is_lazy else "per-arch" if all(f[2] for f in roots.values()) else "merged"
        )
        self._installed = installed
        self._roots = {name: _places_in(installed[name]) for name in roots}
        self._serves = {name: {roots[name][2]} if roots[name][2] else self._roots[name].architectures for name in roots}
        self._library = library

    def built(self, tree: Sequence[LogicFile]) -> list[LogicFile]:
        """The files of the architectures that the library serves."""
        served = {"fallback"}.union(*self._serves.values())
        own = [file for file in tree if file.header.architecture in served]
        if tree and not own:
            raise NotBuiltFromError(self._library, f"it serves {', '.join(sorted(served))}, and the logic none of them")
        return choose_files(own, self._target, self._layout, None if self._layout == "merged" else sorted(served))[0]

    def holds_solutions(self, name: str) -> bool:
        return not reader.is_mapping(name) and (name in self._roots) != self._is_lazy

    def of(self, file: LogicFile) -> list[str]:
        names = []
        for name, places in self._roots.items():
            is_served = file.header.architecture in (*self._serves[name], "fallback")
            node = places.find(file.header, self._target) if is_served else None
            with reader.well_formed(self._installed[name]):
                is_placeholder = node and node["type"] == "Placeholder"
                part = posixpath.join(posixpath.dirname(name), node["value"]) if node and is_placeholder else None
            if part is not None:
                if part not in self._by_stem:
                    raise InputError(f"{self._library}: lacks the part {part}.dat. Give a whole installed library.")
                names.append(self._by_stem[part])
            elif node:
                names.append(name)
        return list(dict.fromkeys(names))


def _places_in(location: str) -> Places:
    with reader.well_formed(location):
        return Places(reader.read_library(location).tree)


def _match_all(parts: Mapping[str, _Part], compiler: Compiler) -> dict[str, dict[str, list[int]]]:
    faults = Faults()
    weight = sum(file.size for part in parts.values() for file in part.logic)
    results = run_each(partial(_match_one, compiler), list(parts.values()), weight, "matching", faults)
    by_location = {part.location: indices for part, indices in results}
    if faults.messages:
        raise InputError(faults.messages[0])
    return {name: by_location[part.location] for name, part in parts.items()}


def _match_one(compiler: Compiler, part: _Part) -> dict[str, list[int]]:
    logic = {file.path: file.digest for file in part.logic}
    key = _MatchKey(files.file_digest(part.location), logic, compiler.target_name)
    with reader.well_formed(part.location):
        return compiler.cache.memo(
            key, dict[str, list[int]], lambda: match(reader.read_library(part.location), part.logic, compiler.target)
        )


def _changes(
    old: Mapping[str, LogicFile], new: Mapping[str, LogicFile], architectures: Sequence[str] | None
) -> Iterator[Change]:
    for path, file in sorted({**old, **new}.items()):
        if architectures and file.header.architecture not in (*architectures, "fallback"):
            continue
        before, after = old.get(path), new.get(path)
        if before and after and header_key(before.header) != header_key(after.header):
            yield from (Change(before, None), Change(None, after))
        elif not (before and after and before.digest == after.digest):
            yield Change(before, after)


def _all_held(file: LogicFile) -> Fitted:
    logic = file.load()
    sizes = sorted({row.size[: logic.header.size_length] for row in logic.rows})
    return Fitted(file.path, [], sizes, 0, [kernel.id for kernel in kernels_of(logic)])


def _finish(name: str, data: bytes) -> bytes:
    if not reader.is_mapping(name) and (dangling := reader.first_dangling(reader.load_library(data, name))) is not None:
        raise InputError(f"{name}: when read back, a table names solution {dangling}, which it lacks.")
    return b"".join(writer.compress([data])) if name.endswith(".zlib") else data


def _extend_mappings(installed: Mapping[str, str], first_added: Mapping[str, int]) -> dict[str, bytes]:
    """A Mapping file leads from an index to its part, so each run of new indices needs an entry."""
    edited = {}
    parts = {index: reader.stem(posixpath.basename(part)) for part, index in first_added.items()}
    for name, location in installed.items():
        if reader.is_mapping(name):
            mapping = reader.read_mapping(location)
            if more := {index: part for index, part in parts.items() if part in mapping.values()}:
                edited[name] = _finish(name, pack(dict(sorted((mapping | more).items()))))
    return edited
