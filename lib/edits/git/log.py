"""When a size got its kernel and its figure, from git's history. Printing is left to the command."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.edits.git.repository import Repository
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.text.read import loads, peek
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each

# Whatever the user's config says of the log's looks and of what it follows.
_LOG = ("-c", "log.follow=false", "-c", "log.showSignature=false", "log", "--no-color", "--date-order", "--root")
_RAW = ("--raw", "--no-abbrev", "-z")
_FORMAT = "--format=%x01%H%n%P%n%as%n%an%n%s"
_RECORD_START = re.compile(r"\x01(?=[0-9a-f]{40,}\n)")
_NAMES_TRIED = 20  # of the files that went in the commit in which ours came
_USUAL_BYTES = 2 << 20  # of a version, to judge whether several processes pay


class Revision(Struct, frozen=True):
    commit: str
    date: str
    author: str
    subject: str
    path: str
    blob: str | None  # None where the commit removes the file
    parents: tuple[str | None, ...]  # the file's blob in each of them


def revisions(repository: Repository, start: str, path: str) -> list[Revision]:
    """The commits that changed a file, newest first.

    `git log --follow` would also follow copies from other problem types, and read every file.
    """
    found: dict[str, Revision] = {}
    waiting, names = [(start, path)], {path}
    while waiting:
        for revision, parents in _log(repository, *waiting.pop()):
            if revision.commit in found:
                continue
            blobs = list(revision.parents)
            for number, parent in enumerate(parents):
                if not blobs[number] and (former := _before_rename(repository, parent, revision)):
                    name, blobs[number] = former
                    waiting.append((parent, name))
                    names.add(name)
            found[revision.commit] = replace(revision, parents=tuple(blobs))
            if not any(revision.parents) and any(blobs):
                break  # what had this name before was another file
    if len(names) == 1:
        return list(found.values())
    return [found[commit] for commit in repository.text("rev-list", "--date-order", start).split() if commit in found]


def _log(repository: Repository, start: str, path: str) -> Iterator[tuple[Revision, list[str]]]:
    """The revisions of one path, each with its parents' commits.

    A merge is among them only if its file differs from that of each parent.
    """
    listing = repository.text(*_LOG, "-c", "--no-renames", *_RAW, _FORMAT, start, "--", path)
    for record in _RECORD_START.split(listing)[1:]:
        heading, *changes = record.split("\0")
        commit, parents, date, author, subject = heading.split("\n", 4)
        for line, name in pairwise(changes):
            if name == path and line.lstrip().startswith(":"):
                *before, after = _blobs(line)
                yield Revision(commit, date, author, subject, path, after, tuple(before)), parents.split()


def _blobs(line: str) -> list[str | None]:
    """The blobs in a raw line of the log.

    A raw line has a mode for each parent and for the commit, as many blobs, and a status.
    """
    words = line.split()
    return [name if name.strip("0") else None for name in words[len(words) // 2 : -1]]


def _before_rename(repository: Repository, parent: str, revision: Revision) -> tuple[str, str] | None:
    """The path and the blob that a file had in a parent which lacks its present path."""
    if revision.blob is None:
        return None
    compare = ("diff-tree", "-r", *_RAW, parent, revision.commit)
    words = repository.text(*compare, "--no-renames", "--diff-filter=D").split("\0")[:-1]
    gone = {
        name: _blobs(line)[0] or "" for line, name in zip(words[::2], words[1::2], strict=True) if files.is_yaml(name)
    }
    name = posixpath.basename(revision.path)
    likely = get_close_matches(revision.path, [each for each in gone if gone[each] == revision.blob], 1, 0)
    if not likely and gone:
        namesakes = [each for each in gone if posixpath.basename(each) == name]
        candidates = [*namesakes, *get_close_matches(revision.path, gone, _NAMES_TRIED, 0)]
        own = _header(repository, revision.blob)
        same = next((each for each in candidates if own and _header(repository, gone[each]) == own), None)
        likely = [same] if same else _renamed_by_git(repository, compare, revision.path)
    return (likely[0], gone[likely[0]]) if likely and likely[0] in gone else None


def _header(repository: Repository, blob: str) -> object:
    with suppress(InputError):
        if header := peek(repository.blob(blob), blob, allow_retired=True):
            return header_key(header)
    return None


def _renamed_by_git(repository: Repository, compare: tuple[str, ...], path: str) -> list[str]:
    """The former path that git finds for a file whose header changed with its name.

    It fails where the clone lacks a blob.
    """
    words = os.fsdecode(repository.attempt(*compare, "--find-renames", "--diff-filter=R").stdout).split("\0")
    return [old for old, new in zip(words[1::3], words[2::3], strict=False) if new == path]


class KnownKernel(Struct, frozen=True, array_like=True):
    ids: tuple[str, str]  # as `Kernel.ids`
    tile: str = ""

    @property
    def id(self) -> str:
        return self.ids[0]


class SizeRow(NamedTuple):
    """One row of a size. Without a size, it stands for a kernel's being in the file."""

    kernel: KnownKernel
    efficiency: float | None = None


class RowChange(NamedTuple):
    revision: Revision
    size: Size | None  # None where the kernel itself comes or goes
    before: tuple[SizeRow, ...]
    after: tuple[SizeRow, ...]


class History(NamedTuple):
    changes: list[RowChange]  # newest first
    notes: list[str]


class _Blob(Struct, frozen=True):
    """What is remembered of one blob. Its table is text, in which a search finds a size without decoding the rest."""

    kernels: list[KnownKernel] = []
    table: str = ""  # a line "size position efficiency" for each row
    fault: str = ""  # why it cannot be read

    def rows(self, size: Size) -> tuple[SizeRow, ...]:
        found = re.findall(rf"\n{spell_size(size)} (\d+) (\S+)", self.table)
        return tuple(SizeRow(self.kernels[int(position)], float(figure)) for position, figure in found)

    def rows_by_size(self, sizes: set[str]) -> dict[str, tuple[SizeRow, ...]]:
        found: dict[str, tuple[SizeRow, ...]] = defaultdict(tuple)
        for line in self.table.split("\n"):
            size, _, choice = line.partition(" ")
            if size in sizes:
                position, figure = choice.split()
                found[size] += (SizeRow(self.kernels[int(position)], float(figure)),)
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
    if head and repository.is_shallow():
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
    versions = _Blobs(repository, found, cache)
    notes += versions.notes()
    kernel_id = kernel and versions.id_of(kernel, file)
    changes = [change for revision in found for change in versions.changes(revision, size, kernel_id)]
    return History(changes, notes)


class _Blobs:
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

    def _last_readable(self, blob: str | None) -> _Blob:
        seen = set()
        while blob and self._read[blob].fault and blob in self._revisions and blob not in seen:
            seen.add(blob)
            blob = self._revisions[blob].parents[0]
        return self._read[blob] if blob else _Blob()

    def changes(self, revision: Revision, size: Size | None, kernel_id: str | None) -> Iterator[RowChange]:
        """The changes that a revision makes. A merge changes only what differs from each of its parents."""
        if revision.blob and self._read[revision.blob].fault:
            return
        versions = [self._last_readable(blob) for blob in (revision.blob, *revision.parents)]
        states: dict[Size | None, list[tuple[SizeRow, ...]]] = {}
        if size:
            states[size] = [version.rows(size) for version in versions]
        elif kernel_id:
            states[None] = [tuple(SizeRow(k) for k in each.kernels if k.id == kernel_id)[:1] for each in versions]
            sizes = set().union(*(version.sizes_of(kernel_id) for version in versions))
            tables = [version.rows_by_size(sizes) for version in versions] if sizes else []
            for numbers, spelled in sorted((tuple(map(int, spelled.split("x"))), spelled) for spelled in sizes):
                states[numbers] = [table[spelled] for table in tables]
        for subject, (after, *before) in states.items():
            is_new = all(_meaning(after) != _meaning(rows) for rows in before)
            if is_new and (not kernel_id or any(row.kernel.id == kernel_id for row in (*before[0], *after))):
                yield RowChange(revision, subject, before[0], after)


def _meaning(rows: tuple[SizeRow, ...]) -> list[tuple[str, str]]:
    return sorted((row.kernel.id, repr(row.efficiency)) for row in rows)


def _read(repository: Repository, cache: Cache, blob: str) -> _Blob:
    try:
        return cache.memo(VersionKey(blob), _Blob, lambda: _summary(repository.blob(blob)))
    except InputError as error:  # the blob may be fetched later, so this is not remembered
        return _Blob(fault=error.faults[0])


def _summary(data: bytes) -> _Blob:
    try:
        logic = loads(data, "the file", allow_retired=True)
    except InputError as error:
        return _Blob(fault=error.faults[0])
    length = logic.header.size_length
    table = "".join([f"\n{spell_size(row.size[:length])} {row.position} {row.efficiency}" for row in logic.rows])
    return _Blob([KnownKernel(kernel.ids, kernel.tile) for kernel in kernels_of(logic)], table)
