"""The record that each published night leaves in a history: its totals, its open rows, and the rows that it settled.

A record says nothing of which rows are still open. That depends on the tree, so each night works it out afresh.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.model import Logic
from tunemerge.logic.text.read import loads
from tunemerge.util import files
from tunemerge.util.errors import InputError

FORMAT = 1
FOLDER = "_nights"  # pandas passes over a folder whose name starts so
_FILE_NAME = re.compile(r"(?P<number>\d+)-(?P<night>[0-9a-f]{16})\.json", re.ASCII)
_REMEDY = "Restore it, or move it out of the history."


class State(StrEnum):
    """Why a row is open."""

    UNPROVEN = "unproven"
    UNDECIDED = "undecided"
    FLAGGED = "flagged"


class Contest(Struct, frozen=True, gc=False):
    """What a measurement would settle."""

    size: Size  # without leading dimensions
    old_kernel: str
    new_kernel: str

    @property
    def kernels(self) -> tuple[str, ...]:
        """The old one first. There are none for a flagged size whose two kernels no run can time."""
        return tuple(dict.fromkeys(filter(None, (self.old_kernel, self.new_kernel))))


class OpenRow(Contest, frozen=True, gc=False):
    state: State
    reason: str
    source: str  # as a hold would name it
    takes_others: bool = False  # whether it was forced, and takes other tuned sizes from their kernels
    left_with: tuple[str, ...] = ()  # the kernels of its size in that night's release

    @property
    def contest(self) -> Contest:
        return Contest(self.size, self.old_kernel, self.new_kernel)


class OpenFile(Struct):
    """What a night left open in one logic file."""

    kind: Kind
    rows: list[OpenRow]
    kernels: bytes  # the file's part of the release's contested.json, deflated


class Totals(Struct, frozen=True, kw_only=True):
    rows_added: int
    rows_replaced: int
    rows_left_open: int
    rows_measured: int  # against another kernel. The deltas are theirs
    mean_delta_percent: float | None
    worst_delta_percent: float | None
    best_delta_percent: float | None
    kernels_added: int
    kernels: int | None  # in the whole library; None if one of its files cannot be read


class NightRecord(Struct, kw_only=True):
    """It has no release's name, which depends on other records: two outputs with one history would never rest."""

    format: int = FORMAT
    base: str  # a hash of the base's logic
    totals: Totals
    opened: dict[str, OpenFile]  # by path
    settled: dict[str, list[Contest]]  # by path, of the rows of earlier nights

    @classmethod
    def decode(cls, data: bytes, name: str) -> "NightRecord":
        return files.decode_versioned(data, name, cls, FORMAT, _REMEDY)

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def deflated(contested: str) -> bytes:
    return zlib.compress(contested.encode()) if contested else b""


def contested_in(opened: OpenFile, name: str) -> Logic | None:
    """Logic with the kernels that a benchmark of these rows needs. `name` is the record's, for messages."""
    try:
        return loads(zlib.decompress(opened.kernels), f"the kernels of {name}, as YAML") if opened.kernels else None
    except zlib.error:
        raise InputError(f"{name}: has damaged kernels. {_REMEDY}") from None


class StoredNight(NamedTuple):
    number: int
    location: Path


def list_nights(history: str) -> dict[str, StoredNight]:
    """The records by their nights' names, oldest first. A night that two sites have both run counts once."""
    matches = ((_FILE_NAME.fullmatch(path.name), path) for path in Path(history, FOLDER).glob("*.json"))
    nights: dict[str, StoredNight] = {}
    for number, name, path in sorted((int(each["number"]), each["night"], path) for each, path in matches if each):
        nights.setdefault(name, StoredNight(number, path))
    return nights


def contested_of_night(history: str, record: str, paths: Iterable[str]) -> Iterator[tuple[str, Logic]]:
    """The kernels that the record of this name keeps for these logic files."""
    match = _FILE_NAME.fullmatch(record)
    stored = list_nights(history).get(match["night"]) if match else None
    if stored is None:
        raise InputError(f"{history}: lacks {FOLDER}/{record}. Give the history with which the release was made.")
    opened = NightRecord.decode(files.read_bytes(stored.location), str(stored.location)).opened
    for path in paths:
        if path in opened and (logic := contested_in(opened[path], str(stored.location))):
            yield path, logic


def number_in(file_name: str) -> int:
    return int(file_name.partition("-")[0])


def store_night(history: str, name: str, record: bytes) -> None:
    """Adds a record after the others. A night that is run again replaces its own, and keeps its place."""
    nights = list_nights(history)
    number = 1 + max((each.number for each in nights.values()), default=0)
    place = nights[name].location if name in nights else Path(history, FOLDER, f"{number:06}-{name}.json")
    if name not in nights or place.read_bytes() != record:
        files.write_atomically(place, record, durable=True)


class BacklogRow(NamedTuple):
    """A row that an earlier night left open, and that still is."""

    path: str
    kind: Kind
    row: OpenRow
    since: int  # the number of the first night that left it open
    record: str  # the name of the file in `FOLDER` that has its kernels


class AcrossNights(Struct, frozen=True):
    """What a report tells of the history's nights."""

    totals: Sequence[tuple[int | None, Totals]] = ()  # by number, oldest first. The last is tonight, and has none
    backlog: Sequence[BacklogRow] = ()
    settled_tonight: int = 0
