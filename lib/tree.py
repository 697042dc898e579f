"""A tree of logic files, known by their headers and digests without holding their contents."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct

from tunemerge import files
from tunemerge.cache import Cache
from tunemerge.errors import Faults, InputError
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.read import loads, peek
from tunemerge.parallel import run_each

_OTHER_STAGES = re.compile(r"(^|/)(0_Build|1_BenchmarkProblems|2_BenchmarkData|4_LibraryClient)/")
_SURELY_LOGIC = re.compile(r"(^|/)3_LibraryLogic/")


class File(Struct, frozen=True):
    """A file with the content that it had when it was listed."""

    path: str  # relative to its tree
    location: str
    digest: str
    size: int

    def read(self) -> bytes:
        data = files.read_bytes(self.location)
        if files.digest(data) != self.digest:
            raise InputError(f"{self.location}: changed while tunemerge ran. Run again once it is written.")
        return data


class LogicFile(File, frozen=True):
    header: Header

    def load(self) -> Logic:
        return loads(self.read(), self.location)


def is_tuning_by_product(path: str) -> bool:
    """Whether a path lies in a folder where Tensile keeps YAML that is not logic."""
    return bool(_OTHER_STAGES.search(path))


def identify(file: File, cache: Cache | None, data: bytes | None = None) -> LogicFile | None:
    """The file with its header. None if it is YAML of another sort, such as a tuning config."""
    key = ("header", file.digest)
    header = cache.get(key, Header) if cache else None
    if header is None:
        data = file.read() if data is None else data
        header = peek(data, file.location)
        if header is None:
            if _SURELY_LOGIC.search(file.location):
                loads(data, file.location)  # raises, and says what is wrong
            return None
        if cache:
            cache.put(key, header)
    return LogicFile(file.path, file.location, file.digest, file.size, header)


def scan(root: str | Path, faults: Faults, cache: Cache | None = None) -> list[LogicFile]:
    """The logic files under a folder, in order of path. Files that cannot be read go to `faults`."""
    found = {path: location for path, location in files.list_yaml(root).items() if not is_tuning_by_product(path)}
    results = run_each(partial(_scan_one, cache), list(found.items()), total_size(found) // 8, "scanning", faults)
    logic_files = [file for _, file in results if file]
    if os.path.isfile(root) and not logic_files and not faults.messages:
        faults.messages.append(f"{root}: is not a logic file. Give a file from a tuning run's 3_LibraryLogic folder.")
    return logic_files


def scan_some(root: str | Path, faults: Faults, cache: Cache | None = None) -> list[LogicFile]:
    """Like `scan`, where a folder without logic is a mistake."""
    known = len(faults.messages)
    found = scan(root, faults, cache)
    if not found and len(faults.messages) == known:
        raise InputError(f"{root}: holds no logic files (*.yaml). Check the path.")
    return found


def _scan_one(cache: Cache | None, entry: tuple[str, str]) -> LogicFile | None:
    data = files.read_bytes(entry[1])
    return identify(File(*entry, files.digest(data), len(data)), cache, data)


def total_size(locations: Mapping[str, str]) -> int:
    return sum(os.path.getsize(location) for location in locations.values() if os.path.exists(location))
