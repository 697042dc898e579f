"""The commits that changed a logic file, across renames."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.git.repository import Repository
from tunemerge.logic.headers import header_key
from tunemerge.logic.text.read import peek
from tunemerge.util import files
from tunemerge.util.errors import InputError

# Whatever the user's config says of the log's looks and of what it follows.
_LOG = ("-c", "log.follow=false", "-c", "log.showSignature=false", "log", "--no-color", "--date-order", "--root")
_RAW = ("--raw", "--no-abbrev", "-z")
_FORMAT = "--format=%x01%H%n%P%n%as%n%an%n%s"
_RECORD_START = re.compile(r"\x01(?=[0-9a-f]{40,}\n)")
_NAMES_TRIED = 20  # of the files that went in the commit in which ours came


class Revision(Struct, frozen=True):
    commit: str
    date: str
    author: str
    subject: str
    path: str
    blob: str | None  # None where the commit removes the file
    parents: tuple[str | None, ...]  # the file's blob in each of them


def revisions(repository: Repository, start: str, path: str) -> list[Revision]:
    """Newest first. `git log --follow` would also follow copies from other problem types, and read every file."""
    found: dict[str, Revision] = {}
    waiting, names = [(start, path)], {path}
    while waiting:
        for revision, parents in _log(repository, *waiting.pop()):
            if revision.commit in found:
                continue
            blobs = list(revision.parents)
            for number, parent in enumerate(parents):
                if not blobs[number] and (former := _former_self(repository, parent, revision)):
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
    """Each with its parents' commits. A merge is among them only if its file differs from that of each parent."""
    listing = repository.text(*_LOG, "-c", "--no-renames", *_RAW, _FORMAT, start, "--", path)
    for record in _RECORD_START.split(listing)[1:]:
        heading, *changes = record.split("\0")
        commit, parents, date, author, subject = heading.split("\n", 4)
        for line, name in pairwise(changes):
            if name == path and line.lstrip().startswith(":"):
                *before, after = _blobs(line)
                yield Revision(commit, date, author, subject, path, after, tuple(before)), parents.split()


def _blobs(line: str) -> list[str | None]:
    """A raw line has a mode for each parent and for the commit, as many blobs, and a status."""
    words = line.split()
    return [name if name.strip("0") else None for name in words[len(words) // 2 : -1]]


def _former_self(repository: Repository, parent: str, revision: Revision) -> tuple[str, str] | None:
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
    """For a file whose header changed with its name. It fails where the clone lacks a blob."""
    words = os.fsdecode(repository.attempt(*compare, "--find-renames", "--diff-filter=R").stdout).split("\0")
    return [old for old, new in zip(words[1::3], words[2::3], strict=False) if new == path]
