"""Releases share their unchanged files, as hard links.

An edit in place would change every release that has the file. So such files are read-only, and since root may write
all the same, each night first inspects the current release and takes over only what is still as it was published.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from tunemerge.release.manifest import MANIFEST, Manifest
from tunemerge.util import files, packing
from tunemerge.util.errors import InputError, RunError
from tunemerge.util.wording import listed

LOGIC, LIBRARY = "logic", "library"  # the folders of a release whose files are shared
_RECORD = "inspection.bin"
_MAY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class _IntactFile(NamedTuple):
    """A file that has the content that its manifest names, and its status when that was last known."""

    digest: str
    stamp: files.Stamp


class Inspection(Struct, frozen=True):
    """The state of a release. A night keeps the one of `current` in its work folder. Paths are the manifest's."""

    release: str = ""
    is_whole: bool = False
    sound: dict[str, _IntactFile] = {}
    altered: list[str] = []
    inputs: frozenset[str] = frozenset()  # sound files that tonight also reads, under whatever name

    @classmethod
    def load(cls, work: Path) -> Self:
        """The inspection that a work folder keeps. Without a record, nothing is known and nothing is shared."""
        try:
            return packing.read(work / _RECORD, cls)
        except (OSError, msgspec.DecodeError):
            return cls()

    def save(self, work: Path) -> None:
        packing.write(work / _RECORD, self)

    def share(self, path: str, digest: str, target: Path) -> bool:
        """Makes `target` a second name of the release's file at `path`, if that has this digest. Says if it did."""
        sound = self.sound.get(path)
        if sound is None or sound.digest != digest or path in self.inputs:
            return False
        source = os.path.join(self.release, path)
        try:
            status = os.lstat(source)
            if not _is_unwritten(sound.stamp, status):
                return False
            _make_read_only(source, status)
            os.link(source, target)
        except OSError:  # another user's file, or a file system without hard links
            return False
        return True

    def share_in_place_of(self, path: str, digest: str, own: Path) -> None:
        """Frees the space of a file that was written tonight, if the release has the same one."""
        link = own.with_name(f"{own.name}{files.SCRATCH_PREFIX}")
        if self.share(path, digest, link):
            link.replace(own)

    def require_unaltered(self, draft: Path) -> None:
        """Refuses a draft that shares a file which someone has written to since the inspection."""
        for path, sound in self.sound.items():
            with suppress(FileNotFoundError):
                status = os.stat(location := os.path.join(draft, path))
                is_suspect = status.st_ino == sound.stamp.inode and not _is_unwritten(sound.stamp, status)
                if is_suspect and self._holds(path, status) and files.file_digest(location) != sound.digest:
                    raise RunError(f"{self.release}/{path}: was edited while tunemerge ran. Run again.")

    def _holds(self, path: str, status: os.stat_result) -> bool:
        """Whether the release has this very file at `path`.

        The number of an inode alone does not tell, since that of a removed file is given out again.
        """
        return os.path.samestat(status, os.stat(os.path.join(self.release, path)))


def inspect(release: Path, earlier: Inspection, input_locations: Iterable[str]) -> Inspection:
    """Hashes each file whose status is not the one in `earlier`. No program can set back a ctime."""
    try:
        published = Manifest.load(release).outputs
        found = files.list_files(release, skip=lambda name: False)
    except InputError:
        return Inspection()
    sound, altered = {}, []
    for path in sorted(found.keys() & published.keys()):
        with suppress(OSError):  # a file that cannot be read counts as missing
            now = _IntactFile(published[path], files.Stamp.of(os.stat(found[path])))
            if earlier.sound.get(path) == now or files.file_digest(found[path]) == now.digest:
                sound[path] = now
            else:
                altered.append(path)
    is_whole = sound.keys() == published.keys() == found.keys() - {MANIFEST}
    device = os.stat(release).st_dev
    read_tonight = {status.st_ino for status in map(os.stat, input_locations) if status.st_dev == device}
    inputs = frozenset(path for path, file in sound.items() if file.stamp.inode in read_tonight)
    return Inspection(str(release), is_whole, sound, altered, inputs)


def as_published(release: Path) -> Inspection:
    """What is known, without hashing, of a release that was published a moment ago."""
    published_at = os.stat(release / MANIFEST).st_mtime_ns
    sound = {}
    for path, digest in Manifest.load(release).outputs.items():
        stamp = files.Stamp.of(os.stat(os.path.join(release, path)))
        if stamp.mtime_ns <= published_at:
            sound[path] = _IntactFile(digest, stamp)
    return Inspection(str(release), sound=sound)


def protect(release: Path) -> None:
    """Makes read-only all that a later release may share."""
    for folder in (LOGIC, LIBRARY):
        for _, entry in files.walk(release / folder, skip=lambda entry: False):
            with suppress(OSError):  # a file system without modes. What stays writable is not shared.
                _make_read_only(entry.path, entry.stat())


def describe_spread(edited: Inspection) -> list[str]:
    """A sentence that names the other releases that an edit has reached, if there are any."""
    others = _also_in(edited.release, edited.altered) if edited.altered else []
    return [f"Releases share files, so that edit is also in {listed(others, None)}."] if others else []


def _also_in(release: str, paths: list[str]) -> list[str]:
    """The names of the folders beside a release that share any of these files with it."""
    real = Path(release).resolve()

    def shares(other: Path, path: str) -> bool:
        try:
            return os.path.samefile(real / path, other / path)
        except OSError:
            return False

    beside = [other for other in sorted(real.parent.iterdir()) if other != real and not other.is_symlink()]
    return [other.name for other in beside if any(shares(other, path) for path in paths)]


def _is_unwritten(stamp: files.Stamp, status: os.stat_result) -> bool:
    """Whether a file is as it was stamped. The ctime is left out, since tonight's own links move it."""
    return (stamp.inode, stamp.size, stamp.mtime_ns) == (status.st_ino, status.st_size, status.st_mtime_ns)


def _make_read_only(location: str, status: os.stat_result) -> None:
    if status.st_mode & _MAY_WRITE:
        os.chmod(location, stat.S_IMODE(status.st_mode) & ~_MAY_WRITE)
