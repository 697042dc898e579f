"""Results named by their inputs, the code and its libraries. Deleting the cache changes only the time taken."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tunemerge.util import files, packing

T = TypeVar("T")
COMMAND_CACHE_BYTES = 2 << 30
WORTH_A_CACHE = 8 << 20  # bytes of logic. With less, a cache costs a first run more than it spares the next
_CHECKSUM_BYTES = 32
_LIBRARIES = ("msgspec", "ryaml", "pyyaml", "numpy", "scipy", "pandas", "matplotlib", "jinja2")
_ENTRY = re.compile(r"[0-9a-f]{63}|\.[0-9a-f]{16}\.tmp")


@cache
def code_digest() -> str:
    """Changes with any module or table of the package, wherever it is installed."""
    package = Path(__file__).parents[1]
    sources = {
        name: files.file_digest(path)
        for name, path in files.list_files(package).items()
        if "__pycache__" not in name and not name.startswith("bundle/")
    }
    return files.digest(packing.pack(sources))


@cache
def versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import, and most jobs never ask

    return {name: version(name) for name in ("tunemerge", *_LIBRARIES)}


class Key(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """All that a cached result depends on. Each sort of result has a subclass, whose name is part of the key."""


class Cache(msgspec.Struct, frozen=True):
    """A folder of results for concurrent processes. Entries appear in one step, and a damaged one counts as absent."""

    folder: str
    environment: str  # a digest of the code and of the libraries' versions, which is part of every key

    @classmethod
    def at(cls, folder: str | Path) -> "Cache":
        return cls(str(folder), files.digest(packing.pack((code_digest(), versions()))))

    @classmethod
    def for_commands(cls) -> "Cache":
        return cls.at(os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tunemerge"))

    @classmethod
    def for_inputs(cls, locations: Iterable[str]) -> "Cache | None":
        """The commands' cache, unless these files are read in less time than it takes to open."""
        size = sum(os.path.getsize(location) for location in locations if os.path.exists(location))
        return cls.for_commands() if size > WORTH_A_CACHE else None

    def _path(self, key: Key) -> str:
        name = files.digest(packing.pack((self.environment, key)))
        return os.path.join(self.folder, name[0], name[1:])

    def has(self, key: Key) -> bool:
        return os.path.exists(self._path(key))

    def get(self, key: Key, kind: type[T]) -> T | None:
        path = self._path(key)
        try:
            with open(path, "rb") as stream:
                checksum, payload = stream.read(_CHECKSUM_BYTES), stream.read()
            if checksum != _checksum(path, payload):
                return None
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # `trim` drops the entries that were used longest ago
        return packing.unpack(payload, kind)

    def put(self, key: Key, value: Any) -> None:
        path, payload = self._path(key), packing.pack(value)
        with suppress(OSError):  # a full or read-only cache only costs time
            files.write_atomically(path, _checksum(path, payload), payload)

    def memo(self, key: Key, kind: type[T], compute: Callable[[], T]) -> T:
        value = self.get(key, kind)
        if value is None:
            value = compute()
            self.put(key, value)
        return value

    def trim(self, limit: int) -> None:
        entries = []
        for folder in Path(self.folder).glob("[0-9a-f]/"):
            for entry in os.scandir(folder):
                if _ENTRY.fullmatch(entry.name):  # the folder may hold a user's files too
                    with suppress(OSError):
                        status = entry.stat()
                        entries.append((status.st_mtime_ns, max(status.st_size, 4096), entry.path))
        total = 0
        for _, size, name in sorted(entries, reverse=True):
            total += size
            if total > limit:
                with suppress(OSError):
                    os.unlink(name)


def _checksum(path: str, payload: bytes) -> bytes:
    checksum = hashlib.sha256(os.path.basename(path).encode())  # so that another entry's bytes do not pass
    checksum.update(payload)
    return checksum.digest()
