"""The records of what became of each row and each file. Reports are built from these."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.model import is_measured
from tunemerge.util.wording import listed


class Outcome(StrEnum):
    """What became of a row. The values are the ledger's words, in the order in which reports list them."""

    ADDED = "added"
    REPLACED = "replaced"
    REJECTED = "rejected"
    UNCHANGED = "unchanged"
    DERIVED = "derived"
    REMOVED = "removed"


class Status(StrEnum):
    """What became of a file."""

    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    DERIVED = "derived"
    REMOVED = "removed"


WINNING = (Outcome.ADDED, Outcome.REPLACED)  # the incoming row is written


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """One incoming row, or one row that differs between two trees."""

    size: Size
    outcome: Outcome
    reason: str
    source: str
    old_efficiency: int | float | None  # of the row that it competed with
    new_efficiency: int | float | None
    old_kernel: str
    new_kernel: str


def delta_percent(old: float | None, new: float | None) -> float | None:
    if old is None or new is None or not (is_measured(old) and is_measured(new)):
        return None
    return (new / old - 1) * 100


class KernelNote(Struct, frozen=True):
    id: str
    position: int
    name: str
    tile: str


class Swap(Struct, frozen=True):
    """Sizes that moved from one kernel to another, and how the two differ."""

    old_kernel: str
    new_kernel: str
    sizes: int
    parameters: dict[str, tuple[str, str]]

    def describe(self, most: int | None = None) -> str:
        return listed([f"{key} {old} -> {new}" for key, (old, new) in self.parameters.items()], most)


class FileChange(Struct, frozen=True, kw_only=True):
    path: str
    architecture: str
    kind: Kind
    status: Status
    entries: list[Entry]
    rows: tuple[int, int]  # before and after
    solutions: tuple[int, int]
    kernels_added: list[KernelNote] = []
    kernels_removed: list[KernelNote] = []
    swaps: list[Swap] = []
    positions: list[tuple[str, int, int | None]] = []  # each old solution's id, its old position and its new one
    header_changes: dict[str, tuple[Any, Any]] = {}


class Fitted(Struct, frozen=True):
    """What of one file's change works with the installed code objects."""

    path: str
    live: list[Size]
    held: list[Size]
    kernels_reused: int
    kernels_waiting: list[str]
