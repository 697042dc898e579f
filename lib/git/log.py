"""When a size got its kernel and its figure, from git's history. Printing is left to the command."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tunemerge.gemm.size import Size, spell_size
from tunemerge.git.repository import Repository
from tunemerge.git.revisions import Revision, revisions
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.text.read import loads
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each

_USUAL_BYTES = 2 << 20  # of a version, to judge whether several processes pay


class KnownKernel(Struct, frozen=True, array_like=True):
    ids: tuple[str, str]  # as `Kernel.ids`
    tile: str = ""

    @property
    def id(self) -> str:
        return self.ids[0]


class Tuned(NamedTuple):
    """One row of a size. Without a size, it stands for a kernel's being in the file."""

    kernel: KnownKernel
    efficiency: float | None = None


class Change(NamedTuple):
    revision: Revision
    size: Size | None  # None where the kernel itself comes or goes
    before: tuple[Tuned, ...]
    after: tuple[Tuned, ...]


class History(NamedTuple):
    changes: list[Change]  # newest first
    notes: list[str]


class _Version(Struct, frozen=True):
    """What is remembered of one blob. Its table is text, in which a search finds a size without decoding the rest."""

    kernels: list[KnownKernel] = []
    table: str = ""  # a line "size position efficiency" for each row
    fault: str = ""  # why it cannot be read

    def rows(self, size: Size) -> tuple[Tuned, ...]:
        found = re.findall(rf"\n{spell_size(size)} (\d+) (\S+)", self.table)
        return tuple(Tuned(self.kernels[int(position)], float(figure)) for position, figure in found)

    def rows_by_size(self, sizes: set[str]) -> dict[str, tuple[Tuned, ...]]:
        found: dict[str, tuple[Tuned, ...]] = defaultdict(tuple)
        for line in self.table.split("\n"):
            size, _, choice = line.partition(" ")
            if size in sizes:
                position, figure = choice.split()
                found[size] += (Tuned(self.kernels[int(position)], float(figure)),)
        return found

    def sizes_of(self, kernel_id: str) -> set[str]:
        positions = "|".join(str(at) for at, kernel in enumerate(self.kernels) if kernel.id == kernel_id)
        return set(re.findall(rf"\n(\S+) (?:{positions}) ", self.table)) if positions else set()


class VersionKey(Key, frozen=True):
    blob: str


class RevisionsKey(Key, frozen=True):
    commit: str
    path: str


def history(file: str, size: Size | None, kernel: str | None, cache: Cache) -> History:
    """Each change of a size, or of the sizes of a kernel, or of the size where it concerns the kernel."""
    repository = Repository.around(file)
    place = Path(os.path.realpath(file))
    if place.is_dir() or not place.is_relative_to(repository.top):
        raise InputError(f"{file}: is not a file of the clone {repository.top}. Give one logic file.")
    path = place.relative_to(repository.top).as_posix()
    notes = []
    head = repository.attempt("rev-parse", "--verify", "HEAD").stdout.decode().strip()
    if head and repository.text("rev-parse", "--is-shallow-repository") == "true":
        notes.append(
            "This clone is shallow, so its first commit seems to add all. `git fetch --unshallow` gets the rest."
        )
        found = revisions(repository, head, path)
    else:
        key = RevisionsKey(head, path)
        found = cache.memo(key, list[Revision], lambda: revisions(repository, head, path)) if head else []
    if not found:
        raise InputError(f"{file}: is in no commit of this branch. Check the path, or commit the file.")
    if place.is_file() and repository.text("hash-object", "--", path) != found[0].blob:
        notes.append(f"{file}: has changes that are not committed, which are not shown.")
    versions = _Versions(repository, found, cache)
    notes += versions.notes()
    kernel_id = kernel and versions.id_of(kernel, file)
    changes = [change for revision in found for change in versions.changes(revision, size, kernel_id)]
    return History(changes, notes)


class _Versions:
    def __init__(self, repository: Repository, found: list[Revision], cache: Cache) -> None:
        self._revisions = {revision.blob: revision for revision in found if revision.blob}
        self._cache, self._repository = cache, repository
        blobs = list(dict.fromkeys(blob for each in found for blob in (each.blob, *each.parents) if blob))
        new = [blob for blob in blobs if not cache.has(VersionKey(blob))]
        work = partial(_read, repository, cache)
        self._read = dict(run_each(work, new, len(new) * _USUAL_BYTES, "reading", Faults()))
        self._read |= {blob: work(blob) for blob in blobs if blob not in self._read}

    def notes(self) -> Iterator[str]:
        for blob, revision in self._revisions.items():
            if fault := self._read[blob].fault:
                yield f"Passed over commit {revision.commit[:10]}, whose changes show under a later one: {fault}"

    def id_of(self, given: str, file: str) -> str:
        for version in self._read.values():
            for kernel in version.kernels:
                if given in kernel.ids:
                    return kernel.id
        raise InputError(f"{file}: has never had the kernel {given}. `tunemerge show --solutions` lists the ids.")

    def _last_readable(self, blob: str | None) -> _Version:
        seen = set()
        while blob and self._read[blob].fault and blob in self._revisions and blob not in seen:
            seen.add(blob)
            blob = self._revisions[blob].parents[0]
        return self._read[blob] if blob else _Version()

    def changes(self, revision: Revision, size: Size | None, kernel_id: str | None) -> Iterator[Change]:
        """A merge changes only what differs from each of its parents."""
        if revision.blob and self._read[revision.blob].fault:
            return
        versions = [self._last_readable(blob) for blob in (revision.blob, *revision.parents)]
        states: dict[Size | None, list[tuple[Tuned, ...]]] = {}
        if size:
            states[size] = [version.rows(size) for version in versions]
        elif kernel_id:
            states[None] = [tuple(Tuned(k) for k in each.kernels if k.id == kernel_id)[:1] for each in versions]
            sizes = set().union(*(version.sizes_of(kernel_id) for version in versions))
            tables = [version.rows_by_size(sizes) for version in versions] if sizes else []
            for numbers, spelled in sorted((tuple(map(int, spelled.split("x"))), spelled) for spelled in sizes):
                states[numbers] = [table[spelled] for table in tables]
        for subject, (after, *before) in states.items():
            is_new = all(_meaning(after) != _meaning(rows) for rows in before)
            if is_new and (not kernel_id or any(row.kernel.id == kernel_id for row in (*before[0], *after))):
                yield Change(revision, subject, before[0], after)


def _meaning(rows: tuple[Tuned, ...]) -> list[tuple[str, str]]:
    return sorted((row.kernel.id, repr(row.efficiency)) for row in rows)


def _read(repository: Repository, cache: Cache, blob: str) -> _Version:
    try:
        return cache.memo(VersionKey(blob), _Version, lambda: _summary(repository.blob(blob)))
    except InputError as error:  # the blob may be fetched later, so this is not remembered
        return _Version(fault=error.faults[0])


def _summary(data: bytes) -> _Version:
    try:
        logic = loads(data, "the file", allow_retired=True)
    except InputError as error:
        return _Version(fault=error.faults[0])
    length = logic.header.size_length
    table = "".join([f"\n{spell_size(row.size[:length])} {row.position} {row.efficiency}" for row in logic.rows])
    return _Version([KnownKernel(kernel.ids, kernel.tile) for kernel in kernels_of(logic)], table)
