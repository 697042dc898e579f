"""Fitting a tree to an installed library: check that what changes was built from the old tree, and edit it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.installed.editing import Fitting
from tunemerge.installed.install import Install
from tunemerge.installed.match import match
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.recognise import BuiltAs
from tunemerge.installed.refit import Refit, TableChange, all_waiting
from tunemerge.library import file_names, reader
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.table import Table
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans
from tunemerge.merging.ledger import Fitted
from tunemerge.util import files
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import EMPTY
from tunemerge.util.parallel import run_each

_Indices = dict[str, list[int]]  # for the path of each logic file, the installed index of each of its solutions


class _OldAndNew(NamedTuple):
    file: LogicFile  # the new version, if there is one
    old: LogicFile | None
    new: LogicFile | None


class _PartAndLogic(Struct, frozen=True):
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
    bans: Mapping[str, Bans] = EMPTY,
) -> tuple[list[Fitted], dict[str, str]]:
    """Writes a replacement for each installed .dat file into `folder`. Returns what is live, and each file's digest.

    `bans` has those of each file, by its path. A size that waits for a rebuild does not keep a banned kernel.
    """
    install = Install(str(library))
    part_finder = PartFinder(install, compiler.target)
    old = {file.path: file for file in part_finder.built(built_from)}
    new = {file.path: file for file in part_finder.built(tree)}
    changes: dict[str, list[_OldAndNew]] = defaultdict(list)
    results: dict[_OldAndNew, Fitted] = {}
    for versions in _changed_files(old, new, compiler.architectures):
        names = part_finder.of(versions.file.header)
        for name in names:
            changes[name].append(versions)
        if not names and versions.new:
            results[versions] = all_waiting(versions.new.path, Table.of(versions.new.load()))

    parts = {name: _PartAndLogic(install.files[name], []) for name in sorted(changes)}
    for file in old.values():
        for name in parts.keys() & part_finder.installed(file.header):
            parts[name].logic.append(file)
    fitting = Fitting(install, folder)
    for name, indices in _match_all(parts, compiler).items():
        with fitting.editing(name) as edited:
            refit = Refit(edited, compiler.target, compiler.custom_kernels, _built_as(old, indices))
            results |= {versions: _apply(refit, versions, indices, bans) for versions in changes[name]}
            refit.pin_waiting_sizes()
    fitting.extend_mappings()
    return _one_for_each_path(results.values()), _copy_the_rest(install, fitting.digests, folder)


def _match_all(parts: Mapping[str, _PartAndLogic], compiler: Compiler) -> dict[str, _Indices]:
    faults = Faults()
    weight = sum(file.size for part in parts.values() for file in part.logic)
    results = list(run_each(partial(_match_one, compiler), list(parts.values()), weight, "matching", faults))
    if faults.messages:
        raise InputError(faults.messages[0])
    return {name: indices for name, (_, indices) in zip(parts, results, strict=True)}


def _match_one(compiler: Compiler, part: _PartAndLogic) -> _Indices:
    logic = {file.path: file.digest for file in part.logic}
    key = _MatchKey(files.file_digest(part.location), logic, compiler.target_name)
    with reader.well_formed(part.location):
        return compiler.cache.memo(
            key, _Indices, lambda: match(reader.read_library(part.location), part.logic, compiler.target)
        )


def _built_as(old: Mapping[str, LogicFile], indices: _Indices) -> BuiltAs:
    """Tells which kernel an index was built from. A logic file is read only when one of its solutions is asked for."""
    places = {index: (path, position) for path, own in indices.items() for position, index in enumerate(own)}
    kernels_in = cache(lambda path: kernels_of(old[path].load()))

    def kernel_of(index: int) -> Kernel:
        path, position = places[index]
        return kernels_in(path)[position]

    return kernel_of


def _apply(refit: Refit, versions: _OldAndNew, indices: _Indices, bans: Mapping[str, Bans]) -> Fitted:
    """Fits one file. If the library was built without the old version, all of the new one's rows are new."""
    path, empty = versions.file.path, Logic(header=versions.file.header)
    new = replace(versions.new.load(), header=empty.header) if versions.new else empty
    if versions.old and path in indices:
        return refit.apply(
            TableChange(path, Table.of(versions.old.load()), indices[path], Table.of(new), bans.get(path, Bans()))
        )
    return refit.apply(TableChange(path, Table.of(empty), [], Table.of(new)))


def _changed_files(
    old: Mapping[str, LogicFile], new: Mapping[str, LogicFile], architectures: Sequence[str] | None
) -> Iterator[_OldAndNew]:
    for path, file in sorted({**old, **new}.items()):
        if architectures and file.header.architecture not in (*architectures, FALLBACK):
            continue
        before, after = old.get(path), new.get(path)
        if before is None or after is None:
            yield _OldAndNew(file, before, after)
        elif header_key(before.header) != header_key(after.header):  # the file now belongs in another place
            yield _OldAndNew(before, old=before, new=None)
            yield _OldAndNew(after, old=None, new=after)
        elif before.digest != after.digest:
            yield _OldAndNew(file, before, after)


def _one_for_each_path(results: Iterable[Fitted]) -> list[Fitted]:
    """Joins the results of a file whose header changed: that of the place it left, and that of the place it went to."""
    by_path: dict[str, Fitted] = {}
    for result in results:
        other = by_path.get(result.path, Fitted(result.path, [], [], 0, []))
        waiting = {*other.waiting, *result.waiting}
        by_path[result.path] = Fitted(
            result.path,
            live=sorted({*other.live, *result.live} - waiting),
            waiting=sorted(waiting),
            kernels_reused=other.kernels_reused + result.kernels_reused,
            kernels_waiting=other.kernels_waiting + result.kernels_waiting,
            part=result.part,
        )
    return [by_path[path] for path in sorted(by_path)]


def _copy_the_rest(install: Install, written: Mapping[str, str], folder: str | Path) -> dict[str, str]:
    """Copies the .dat files that were not edited, solution libraries or not. Returns the digest of every file."""
    digests = {}
    for name, location in install.all_files().items():
        if name in written:
            digests[name] = written[name]
        elif file_names.is_library_file(name):
            data = Path(location).read_bytes()
            files.write_atomically(os.path.join(folder, name), data)
            digests[name] = files.digest(data)
    return digests
