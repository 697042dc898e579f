"""Which files the commands wrote. A later command may replace those unasked, unless they have changed since."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from tunemerge.util import files

# For each file of one folder, by name: its size and its mtime.
_Record = dict[bytes, tuple[int, int]]


class Written:
    def __init__(self) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self._store = Path(state, "tunemerge", "written")
        self._records: dict[Path, _Record] = {}

    def has(self, path: Path) -> bool:
        return self._record(path.parent).get(os.fsencode(path.name)) == _stamp(path)

    def add(self, paths: Iterable[Path]) -> None:
        by_folder = defaultdict(list)
        for path in paths:
            by_folder[path.parent].append(path)
        for folder, own in by_folder.items():
            record = self._record(folder) | {os.fsencode(path.name): _stamp(path) for path in own}
            with suppress(OSError):  # without the record, the next command only has to be told to overwrite
                files.write_atomically(self._place(folder), msgspec.msgpack.encode(record))

    def _record(self, folder: Path) -> _Record:
        if folder not in self._records:
            try:
                self._records[folder] = msgspec.msgpack.decode(self._place(folder).read_bytes(), type=_Record)
            except (OSError, msgspec.DecodeError):
                self._records[folder] = {}
        return self._records[folder]

    def _place(self, folder: Path) -> Path:
        return self._store / files.digest(os.fsencode(os.path.realpath(folder)))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_size, status.st_mtime_ns
