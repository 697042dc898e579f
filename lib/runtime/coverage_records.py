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


class Rival(Struct, frozen=True, gc=False):
    """An installed solution that the time model takes to be much faster than a call's own."""

    index: int
    tile: Size
    lead: float  # as a factor


class Basis(StrEnum):
    """What a speed-up rests on."""

    MEASURED = "measured"  # the call itself was timed, beside the install's kernel
    ESTIMATED = "estimated"  # other sizes or calls were, or it was timed beside an earlier winner
    UNTIMED = "untimed"  # it has another kernel, and the record has no figures for that
    UNCHANGED = "unchanged"  # it has the install's kernel


class Gain(Struct, frozen=True, gc=False):
    """A call in a tuned folder, against the install."""

    match: Match  # in the install, as are the index and the tile
    index: int | None
    tile: Size
    speedup: float
    basis: Basis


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
