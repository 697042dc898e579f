"""Naming files by their content."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, RunError, describe_os_error

# A file can change again within one tick of its file system's clock, so a fresh one is not remembered.
_SETTLED_NS = 3_000_000_000


class File(Struct, frozen=True):
    """A file with the content that it had when it was listed."""

    path: str  # relative to its tree
    location: str
    digest: str
    size: int

    def read(self) -> bytes:
        # A file that was there and cannot be read now is a failure of the run, and no bad input to skip.
        files.require_within_limit(self.location, self.size)
        data = Path(self.location).read_bytes()
        self.require(files.digest(data))
        return data

    def copy_to(self, target: Path) -> None:
        shutil.copyfile(self.location, target)
        self.require(files.file_digest(target))

    def require(self, digest: str) -> None:
        if digest != self.digest:
            raise RunError(f"{self.location}: changed while tunemerge ran. Run again once it is written.")


class _DigestsKey(Key, frozen=True):
    subject: str


class Digests:
    """Hashes a file again only if its size, inode, mtime or ctime has changed. No program can set back a ctime."""

    def __init__(self, cache: Cache, subject: str = "") -> None:
        """Loads the digests that are known. The cache has one entry for each subject."""
        self.cache, self._key = cache, _DigestsKey(subject)
        self._known = cache.get(self._key, dict[str, tuple[files.Stamp, str]]) or {}
        self._seen: dict[str, tuple[files.Stamp, str]] = {}
        self._stamps: dict[str, files.Stamp] = {}  # from before each file was read
        self._settled = time.time_ns() - _SETTLED_NS

    def describe(self, locations: Mapping[str, str], faults: Faults) -> list[File]:
        """Takes each file's location by its path. A file that cannot be read goes to `faults`."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import, and most commands hash nothing

        found = self.unchanged(locations)
        with ThreadPoolExecutor(4) as pool:
            hashing = {path: pool.submit(files.file_digest, locations[path]) for path in locations if path not in found}
        described = []
        for path, location in locations.items():
            try:
                size = (self._stamps.get(location) or files.Stamp.of(os.stat(location))).size
                described.append(found.get(path) or File(path, location, hashing[path].result(), size))
            except OSError as error:
                faults.messages.append(describe_os_error(error))
            else:
                self.learn(described[-1])
        return described

    def unchanged(self, locations: Mapping[str, str]) -> dict[str, File]:
        """The files whose digests are known. For the others, a caller that reads them anyway calls `learn`."""
        found = {}
        for path, location in locations.items():
            with suppress(OSError):  # which reading it will report
                self._stamps[location] = stamp = files.Stamp.of(os.stat(location))
                if self._is_known(location, stamp):
                    found[path] = File(path, location, self._known[location][1], stamp.size)
        return found

    def learn(self, file: File) -> None:
        if (stamp := self._stamps.get(file.location)) and stamp.ctime_ns < self._settled:
            self._seen[file.location] = (stamp, file.digest)

    def _is_known(self, location: str, status: files.Stamp) -> bool:
        return location in self._known and self._known[location][0] == status

    def save(self) -> None:
        if self._seen != self._known:
            self.cache.put(self._key, self._seen)


def digests_of(locations: Mapping[str, str], cache: Cache | None) -> dict[str, str]:
    """The SHA-256 of each file, by its name. An installed library has gigabytes, so a cache spares reading it again."""
    if cache is None:
        return {name: files.file_digest(location) for name, location in locations.items()}
    locations = {name: os.path.abspath(location) for name, location in locations.items()}
    digests, faults = Digests(cache, "\n".join(map(ascii, locations.values()))), Faults()
    described = digests.describe(locations, faults)
    faults.raise_any()
    digests.save()
    return {file.path: file.digest for file in described}
