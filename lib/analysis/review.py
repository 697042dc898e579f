"""Everything that a report tells, as plain records."""

from msgspec import Struct

from tunemerge.analysis.findings import Finding
from tunemerge.gemm.size import Size
from tunemerge.merging.ledger import FileChange, Fitted


class Move(Struct, frozen=True, array_like=True):
    """A size for which the runtime now picks another kernel."""

    size: Size
    in_workload: bool
    flag: str  # what looks wrong about it, if anything
    old_row: Size
    new_row: Size
    old_tile: Size
    new_tile: Size


class Impact(Struct, frozen=True):
    path: str
    sizes: int  # that were tried
    workload_sizes: int
    moves: list[Move]
    unknown: str  # why some sizes could not be followed


class Review(Struct, kw_only=True):
    title: str = "Nightly merge"
    changes: list[FileChange] = []
    skipped: list[str] = []  # the faults of inputs that were left out
    notes: list[str] = []
    findings: list[Finding] = []
    impacts: list[Impact] = []
    rebuild_reasons: list[str] | None = None  # why the library needs new code objects; None where that was not asked
    fitted: list[Fitted] | None = None
    failed_gates: list[str] = []
