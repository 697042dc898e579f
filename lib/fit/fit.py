"""Fitting a tree to an installed library: check that the library is the old tree's, then edit what changed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from msgspec import Struct

from tunemerge.compiler import writer
from tunemerge.compiler.build import Compiler
from tunemerge.fit.homes import Homes
from tunemerge.fit.match import NotBuiltFromError, match
from tunemerge.fit.refit import Change, Refit
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.library import file_names, reader
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Fitted
from tunemerge.util import files
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.packing import pack
from tunemerge.util.parallel import run_each

_Indices = dict[str, list[int]]  # for the path of each logic file, the installed index of each of its solutions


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
    installed = _files_in_use(library)
    homes = Homes(str(library), installed, compiler.target)
    old = {file.path: file for file in homes.built(built_from)}
    new = {file.path: file for file in homes.built(tree)}
    parts = {name: _Part(location, []) for name, location in installed.items() if homes.holds_solutions(name)}
    for file in old.values():
        if not (names := homes.of(file)):
            raise NotBuiltFromError(str(library), f"it has no part for {file.path}")
        for name in names:
            parts[name].logic.append(file)
    indices = _match_all(parts, compiler)

    changes: dict[str, list[Change]] = defaultdict(list)
    results: dict[Change, Fitted] = {}
    for change in _changes(old, new, compiler.architectures):
        names = homes.of(change.file)
        for name in names:
            changes[name].append(change)
        if not names:
            results[change] = _all_held(change.file)

    free_indices = count(_highest(indices.values()) + 1)
    edited: dict[str, bytes] = {}
    first_added: dict[str, int] = {}
    for name in sorted(changes):
        known = {file.path: (file, indices[name][file.path]) for file in parts[name].logic}
        with reader.well_formed(installed[name]):
            refit = Refit(installed[name], known, free_indices, compiler.target, compiler.custom_kernels)
            results |= {change: refit.apply(change) for change in changes[name]}
            refit.pin_held_sizes()
            if data := refit.encode():
                _read_back(name, data)
                edited[name] = data
        if refit.added:
            first_added[name] = min(refit.added)
    edited |= _extend_mappings(installed, first_added)
    return _one_for_each_path(results.values()), _write(installed, edited, folder)


def _files_in_use(library: str | Path) -> dict[str, str]:
    """Name -> location. A compressed file hides a plain one of the same stem."""
    found = reader.list_library(library)
    return {
        name: location
        for name, location in found.items()
        if file_names.is_compressed(name) or file_names.stem(name) + file_names.COMPRESSED_ENDING not in found
    }


def _highest(indices: Iterable[_Indices]) -> int:
    return max((index for of_part in indices for of_file in of_part.values() for index in of_file), default=0)


def _match_all(parts: Mapping[str, _Part], compiler: Compiler) -> dict[str, _Indices]:
    faults = Faults()
    weight = sum(file.size for part in parts.values() for file in part.logic)
    results = run_each(partial(_match_one, compiler), list(parts.values()), weight, "matching", faults)
    by_location = {part.location: indices for part, indices in results}
    if faults.messages:
        raise InputError(faults.messages[0])
    return {name: by_location[part.location] for name, part in parts.items()}


def _match_one(compiler: Compiler, part: _Part) -> _Indices:
    logic = {file.path: file.digest for file in part.logic}
    key = _MatchKey(files.file_digest(part.location), logic, compiler.target_name)
    with reader.well_formed(part.location):
        return compiler.cache.memo(
            key, _Indices, lambda: match(reader.read_library(part.location), part.logic, compiler.target)
        )


def _changes(
    old: Mapping[str, LogicFile], new: Mapping[str, LogicFile], architectures: Sequence[str] | None
) -> Iterator[Change]:
    for path, file in sorted({**old, **new}.items()):
        if architectures and file.header.architecture not in (*architectures, FALLBACK):
            continue
        before, after = old.get(path), new.get(path)
        if before is None or after is None:
            yield Change(file, before, after)
        elif header_key(before.header) != header_key(after.header):  # the file now belongs in another place
            yield Change(before, old=before, new=None)
            yield Change(after, old=None, new=after)
        elif before.digest != after.digest:
            yield Change(file, before, after)


def _all_held(file: LogicFile) -> Fitted:
    logic = file.load()
    sizes = sorted({row.size[: logic.header.size_length] for row in logic.rows})
    return Fitted(file.path, [], sizes, 0, [kernel.id for kernel in kernels_of(logic)])


def _one_for_each_path(results: Iterable[Fitted]) -> list[Fitted]:
    """A file whose header changed has a result for the place that it left, and one for the place that it went to."""
    by_path: dict[str, Fitted] = {}
    for result in results:
        other = by_path.get(result.path, Fitted(result.path, [], [], 0, []))
        held = {*other.held, *result.held}
        by_path[result.path] = Fitted(
            result.path,
            live=sorted({*other.live, *result.live} - held),
            held=sorted(held),
            kernels_reused=other.kernels_reused + result.kernels_reused,
            kernels_waiting=other.kernels_waiting + result.kernels_waiting,
        )
    return [by_path[path] for path in sorted(by_path)]


def _read_back(name: str, data: bytes) -> None:
    if (dangling := reader.first_dangling(reader.load_library(data, name))) is not None:
        raise InputError(f"{name}: when read back, a table names solution {dangling}, which it lacks.")


def _extend_mappings(installed: Mapping[str, str], first_added: Mapping[str, int]) -> dict[str, bytes]:
    """A Mapping file leads from an index to its part, so each run of new indices needs an entry."""
    edited = {}
    new_runs = {index: file_names.base_stem(part) for part, index in first_added.items()}
    for name, location in installed.items():
        if file_names.is_mapping(name):
            mapping = reader.read_mapping(location)
            if own_runs := {index: part for index, part in new_runs.items() if part in mapping.values()}:
                edited[name] = pack(dict(sorted((mapping | own_runs).items())))
    return edited


def _write(installed: Mapping[str, str], edited: Mapping[str, bytes], folder: str | Path) -> dict[str, str]:
    """Writes every file in its installed form, and returns the digest of each."""
    digests = {}
    for name, location in installed.items():
        if name not in edited:
            data = Path(location).read_bytes()
        elif file_names.is_compressed(name):
            data = b"".join(writer.compress([edited[name]]))
        else:
            data = edited[name]
        files.write_atomically(os.path.join(folder, name), data)
        digests[name] = files.digest(data)
    return digests
