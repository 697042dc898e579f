"""Naming a night's inputs by their content."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tunemerge.logic.tree import File
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, describe_os_error

# A file can change again within one tick of its file system's clock, so a fresh one is not remembered.
_SETTLED_NS = 3_000_000_000


class _Status(NamedTuple):
    size: int
    inode: int
    mtime_ns: int
    ctime_ns: int


class _DigestsKey(Key, frozen=True):
    """There is one such entry for each output."""


class Digests:
    """Hashes a file again only if its size, inode, mtime or ctime has changed. No program can set back a ctime."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._known = cache.get(_DigestsKey(), dict[str, tuple[_Status, str]]) or {}
        self._seen: dict[str, tuple[_Status, str]] = {}

    def describe(self, locations: Mapping[str, str], faults: Faults) -> list[File]:
        """Takes each file's location by its path. A file that cannot be read goes to `faults`."""
        statuses = {}
        for path, location in locations.items():
            try:
                status = os.stat(location)
            except OSError as error:
                faults.messages.append(describe_os_error(error))
            else:
                statuses[path] = _Status(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        settled = time.time_ns() - _SETTLED_NS
        stale = [path for path, status in statuses.items() if not self._is_known(locations[path], status)]
        with ThreadPoolExecutor(4) as pool:
            hashing = {path: pool.submit(files.file_digest, locations[path]) for path in stale}
        described = []
        for path, own in statuses.items():
            location = locations[path]
            try:
                digest = hashing[path].result() if path in hashing else self._known[location][1]
            except OSError as error:
                faults.messages.append(describe_os_error(error))
                continue
            described.append(File(path, location, digest, own.size))
            if own.ctime_ns < settled:
                self._seen[location] = (own, digest)
        return described

    def _is_known(self, location: str, status: _Status) -> bool:
        return location in self._known and self._known[location][0] == status

    def save(self) -> None:
        if self._seen != self._known:
            self.cache.put(_DigestsKey(), self._seen)
