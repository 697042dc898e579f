"""What two rows for one size prove about their kernels. These are rules 3, 5 and 9 of `docs/merge-rules.md`."""

import math
from collections.abc import Collection
from statistics import geometric_mean
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import is_measured
from tunemerge.merging.ledger import MadeRemark, Outcome, Proof, Reason, are_comparable
from tunemerge.merging.runs import FAILED, Timings
from tunemerge.util.unused import Unused

Fraction = Annotated[float, Meta(ge=0, le=1, description="A fraction: 0.02 is 2%")]
Policy = Literal["winner", "forced"]
# A lead in one run needs no support from the history if it is so many times its margin, or this large.
_CLEAR_MARGINS, _CLEAR_LEAD = 3, 0.05
TIE_IN_ONE_RUN = 0.02  # one timing varies by 1.5 to 3.7% on real GPUs
_WORTH_TIMING = 0.03  # the estimated lead for which a row that loses as measured is undecided
_ROUNDING = 1e-12  # so that 102 against 100 is a lead of exactly 2%


class MergeSettings(Struct, frozen=True, kw_only=True):
    policy: Policy = "winner"
    min_gain: Fraction = 0.0
    trim: bool = True
    keep_efficiency: bool = True
    unproven: Literal["take", "keep"] = "take"  # `keep`: an unmeasured row of the base stays
    reuse_within: Fraction = 0.0

    def without_effect(self, policies: Collection[Policy | None] = ()) -> list[str]:
        """`policies` has each source's own policy, or None for one that follows the merge's."""
        is_forced = all((policy or self.policy) == "forced" for policy in policies or [None])
        given = {"min_gain": self.min_gain, "unproven": self.unproven == "keep", "reuse_within": self.reuse_within}
        return Unused.FORCED.notes(given) if is_forced else []


class Offer(Struct, frozen=True, eq=False, gc=False):
    """A row with its kernel. A base row has its number in the table, and an incoming row its source."""

    size: Size
    kernel: Kernel
    efficiency: int | float  # as it was measured, in the file's unit
    source: str = ""
    number: int = -1
    is_forced: bool = False
    timings: tuple[Timings, ...] = ()  # of its size: tonight's runs, and the failures that the history has
    estimate: float = 0  # its figure once corrected for its source, or the median in the history
    measurements: int = 0  # of how many the estimate is the median
    margin: float = 0  # an estimated lead up to this fraction may be luck
    is_skewed: bool = False  # its source reads high or low
    is_decided: bool = False  # it has met the size's present row before, or only repeats it
    is_cleared: bool = False  # no estimate may object to it
    remarks: tuple[MadeRemark, ...] = ()  # what the ledger adds to its reason
    given_up: float | None = None  # where its kernel stands in for a faster one, the fraction that is lost

    @property
    def own_speed(self) -> float:
        return self.efficiency if is_measured(self.efficiency) else 0

    @property
    def speed(self) -> float:
        """Its estimate, where it has one."""
        return self.estimate or (self.efficiency if is_measured(self.efficiency) else 0)


class Speeds(NamedTuple):
    """The speeds of a rival and an offer. 0 stands for no measurement, or in one run for a failure."""

    old: float
    new: float


def has_same_kernel(first: Offer, second: Offer) -> bool:
    return first.kernel.is_same(second.kernel)


def failure_of(offer: Offer) -> Timings | None:
    """A run in which its kernel failed on its size."""
    return next((timings for timings in offer.timings if timings.speed_of(offer.kernel) == FAILED), None)


def has_surely_failed(row: Offer) -> bool:
    """A narrower kernel may only have refused the run's call."""
    return bool(row.timings and failure_of(row)) and not row.kernel.needs.conditions


def same_run(offer: Offer, rival: Offer) -> Speeds | None:
    """Two kernels' GFLOPS, where a run timed them side by side. Several such runs count alike."""
    if not (offer.timings or rival.timings) or has_same_kernel(offer, rival):
        return None
    runs = offer.timings if offer.timings is rival.timings else {*offer.timings, *rival.timings}
    pairs = [Speeds(each.speed_of(rival.kernel), each.speed_of(offer.kernel)) for each in runs]
    pairs = [pair for pair in pairs if all(pair) and max(pair) > 0]
    if not pairs:
        return None
    return Speeds(
        0 if has_surely_failed(rival) else _typical([pair.old for pair in pairs]),
        _typical([pair.new for pair in pairs]),
    )


def _typical(speeds: list[float]) -> float:
    if FAILED in speeds:
        return 0
    return speeds[0] if len(speeds) == 1 else float(f"{geometric_mean(speeds):.7g}")


def compared(offer: Offer, rival: Offer) -> Speeds:
    """The measurements that decide between two rows."""
    return same_run(offer, rival) or _figures(offer, rival)


def _figures(offer: Offer, rival: Offer) -> Speeds:
    """The history gives an unmeasured rival the figure to beat, and one that failed has none."""
    if rival.timings and has_surely_failed(rival):
        return Speeds(0, offer.own_speed)
    is_remembered = rival.estimate and not rival.own_speed and not has_same_kernel(offer, rival)
    return Speeds(rival.estimate if is_remembered else rival.own_speed, offer.own_speed)


def proof_of(offer: Offer, rival: Offer) -> Proof:
    if same_run(offer, rival):
        return Proof.SAME_RUN
    return Proof.of(has_same_kernel(offer, rival), *_figures(offer, rival))


def objection(offer: Offer, rival: Offer, settings: MergeSettings) -> tuple[Outcome, Reason] | None:
    """Why, under `winner`, the offer must not take the size from its rival. None if it may."""
    timed = same_run(offer, rival)
    measured = timed or _figures(offer, rival)
    if timed or are_comparable(*measured):
        if reason := shortfall(measured, settings.min_gain, is_one_run=bool(timed)):
            is_open = not timed and _is_worth_timing(offer, rival, settings.min_gain)
            return (Outcome.UNDECIDED, Reason.FASTER_AS_ESTIMATED) if is_open else (Outcome.REJECTED, reason)
        reason = None if offer.is_cleared else _doubt(offer, rival, timed, settings.min_gain)
        return (Outcome.REJECTED, reason) if reason else None
    if has_surely_failed(rival):
        return None
    if measured.old and measured.new:
        return None if is_retimed(offer, rival) else (Outcome.UNDECIDED, Reason.FAR_APART)
    if has_same_kernel(offer, rival):
        return None if measured.new else (Outcome.REJECTED, Reason.NOTHING_NEW)
    if are_comparable(rival.speed, offer.speed) and offer.speed <= rival.speed:  # the history knows its kernel
        return Outcome.REJECTED, Reason.UNMEASURED_AND_SLOWER
    if rival.own_speed or (measured.old and not offer.estimate):
        return Outcome.UNDECIDED, Reason.UNMEASURED
    return None if settings.unproven == "take" else (Outcome.UNDECIDED, Reason.BASE_UNMEASURED)


def _is_worth_timing(offer: Offer, rival: Offer, min_gain: float) -> bool:
    """Whether the estimates clearly favour a row that does not win as measured."""
    estimated = Speeds(rival.speed, offer.speed)
    is_clear = _is_gain(estimated, max(min_gain, _WORTH_TIMING - 2 * _ROUNDING))
    return is_clear and not has_same_kernel(offer, rival)


def _doubt(offer: Offer, rival: Offer, timed: Speeds | None, min_gain: float) -> Reason | None:
    """What rules 9 and 12 have against a row that wins as measured."""
    has_history = offer.measurements > 0
    if timed and not (timed.old and has_history):
        return None
    if offer.is_decided:
        return Reason.DECIDED_BEFORE
    if not (offer.estimate or rival.estimate or offer.margin):
        return None
    if has_same_kernel(offer, rival):
        return Reason.SKEWED_SOURCE if offer.is_skewed else None
    if timed and _is_gain(timed, min(_CLEAR_MARGINS * offer.margin, _CLEAR_LEAD)):
        return None
    estimated = Speeds(rival.speed, offer.speed)
    if not _is_gain(estimated, 0 if timed else min_gain):
        return Reason.SLOWER_AS_ESTIMATED
    narrowing = math.sqrt((1 / max(offer.measurements, 1) + 1 / max(rival.measurements, 1)) / 2)
    return None if _is_gain(estimated, offer.margin * narrowing) else Reason.WITHIN_NOISE


def is_retimed(offer: Offer, rival: Offer) -> bool:
    """Whether a run has timed the size's own kernel, and found a figure of another order than the stored one."""
    if not any(timings.speed_of(offer.kernel) > 0 for timings in offer.timings) or not has_same_kernel(offer, rival):
        return False
    return bool(offer.own_speed and rival.own_speed) and not are_comparable(rival.own_speed, offer.own_speed)


def beats(offer: Offer, rival: Offer, min_gain: float = 0) -> bool:
    timed = same_run(offer, rival)
    return not shortfall(timed or _figures(offer, rival), min_gain, is_one_run=bool(timed))


def _is_gain(speeds: Speeds, min_gain: float) -> bool:
    if speeds.new <= speeds.old:
        return False
    return not (speeds.old and min_gain) or speeds.new / speeds.old > 1 + min_gain + _ROUNDING


def shortfall(speeds: Speeds, min_gain: float, *, is_one_run: bool) -> Reason | None:
    """Why the new speed is no gain, or None if it is one."""
    if speeds.new <= speeds.old:
        return Reason.SLOWER if speeds.new < speeds.old else Reason.TIED
    if not _is_gain(speeds, min_gain):
        return Reason.SMALL_GAIN
    return Reason.TIED_IN_ONE_RUN if is_one_run and not _is_gain(speeds, TIE_IN_ONE_RUN - 2 * _ROUNDING) else None
