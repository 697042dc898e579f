"""Naming a night's inputs by their content."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from tunemerge.logic.tree import File
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, describe_os_error

_KEY = "digests by status"
# A file can change again within one tick of its file system's clock, so a fresh one is not remembered.
_SETTLED_NS = 3_000_000_000

_Status = tuple[int, int, int, int]


class Digests:
    """Hashes a file again only if its size, inode, mtime or ctime has changed. No program can set back a ctime."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._known = cache.get(_KEY, dict[str, tuple[_Status, str]]) or {}
        self._seen: dict[str, tuple[_Status, str]] = {}

    def describe(self, locations: Mapping[str, str], faults: Faults) -> list[File]:
        found: dict[str, File | None] = {}
        statuses = {}
        for path, location in locations.items():
            try:
                status = os.stat(location)
            except OSError as error:
                faults.messages.append(describe_os_error(error))
                continue
            statuses[path] = (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
            known = self._known.get(location)
            found[path] = (
                File(path, location, known[1], status.st_size) if known and known[0] == statuses[path] else None
            )
        settled = time.time_ns() - _SETTLED_NS
        with ThreadPoolExecutor(4) as pool:
            hashing = {path: pool.submit(files.file_digest, locations[path]) for path in found if found[path] is None}
        for path, job in hashing.items():
            try:
                found[path] = File(path, locations[path], job.result(), statuses[path][0])
            except OSError as error:
                faults.messages.append(describe_os_error(error))
        described = [file for file in found.values() if file]
        self._seen |= {f.location: (statuses[f.path], f.digest) for f in described if statuses[f.path][3] < settled}
        return described

    def save(self) -> None:
        if self._seen != self._known:
            self._cache.put(_KEY, self._seen)
