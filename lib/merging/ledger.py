"""The records of what became of each row and each file. Reports are built from these."""

from typing import Any, Literal

from msgspec import Struct

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.model import is_measured
from tunemerge.util.wording import listed

Outcome = Literal["added", "replaced", "rejected", "unchanged", "derived", "removed"]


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
    return (new / old - 1) * 100 if old and new and is_measured(old) and is_measured(new) else None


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
    status: Literal["new", "changed", "unchanged", "derived", "removed"]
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
