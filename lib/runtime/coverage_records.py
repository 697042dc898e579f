"""What a report tells of a workload's coverage, as plain records."""

from enum import StrEnum

from msgspec import Struct

from tunemerge.gemm.size import Size


class Match(StrEnum):
    EXACT = "exact"  # the kernel comes from the call's own row
    RANGE = "range"  # from a range of a tuned folder
    NEAR = "near"  # from the row of another size, or from Range logic
    PREDICTED = "predicted"  # from Prediction logic, which has no rows
    ARBITRARY = "arbitrary"  # from hipBLASLt's search of all solutions, since no table answers
    GEMV = "gemv"  # from rocBLAS itself, and not from the library
    NONE = "none"  # the library has no kernel for it
    UNKNOWN = "unknown"  # this library does not decide, or its choice cannot be followed

    @property
    def is_tuned(self) -> bool:
        return self in (Match.EXACT, Match.RANGE)

    @property
    def is_followed(self) -> bool:
        """Whether the library itself tells the kernel, or that there is none."""
        return self in (Match.EXACT, Match.RANGE, Match.NEAR, Match.NONE)


class Service(Struct, frozen=True, array_like=True):
    """How one version of a tree serves a call."""

    match: Match
    row: Size = ()
    tile: Size = ()
    fill: float | None = None


class CallChange(Struct, array_like=True):
    size: Size
    problem: str  # its types, transposes and features
    calls: int
    work: float  # the floating-point operations of them all
    before: Service
    after: Service
    has_other_kernel: bool


class GpuCoverage(Struct, frozen=True):
    gpu: str
    calls: list[CallChange]  # with the most work first
    unknown: str = ""  # why there are none
