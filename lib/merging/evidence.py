"""What two rows for one size prove about their kernels. These are rules 3 and 5 of `docs/merge-rules.md`."""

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
    efficiency: int | float
    source: str = ""
    number: int = -1
    is_forced: bool = False
    timings: tuple[Timings, ...] = ()  # of its size, from all of tonight's runs
    remembered: float = 0  # a better figure to compare by than its own
    measurements: int = 0  # of how many that figure is the median
    margin: float = 0  # a lead up to this fraction may be luck, by the scatter of its correction and of the history
    remarks: tuple[MadeRemark, ...] = ()  # what the ledger adds to its reason
    given_up: float | None = None  # where its kernel stands in for a faster one, the fraction that is lost

    @property
    def own_speed(self) -> float:
        return self.efficiency if is_measured(self.efficiency) else 0

    @property
    def speed(self) -> float:
        return self.remembered or (self.efficiency if is_measured(self.efficiency) else 0)


class Speeds(NamedTuple):
    """The speeds of a rival and an offer. 0 stands for no measurement, or in one run for a failure."""

    old: float
    new: float


def has_same_kernel(first: Offer, second: Offer) -> bool:
    return first.kernel.is_same(second.kernel)


def has_failed(offer: Offer) -> bool:
    return any(timings.speed_of(offer.kernel) == FAILED for timings in offer.timings)


def same_run(offer: Offer, rival: Offer) -> Speeds | None:
    """Two kernels' GFLOPS, where a run timed them side by side. Several such runs count alike."""
    if not (offer.timings or rival.timings) or has_same_kernel(offer, rival):
        return None
    runs = offer.timings if offer.timings is rival.timings else {*offer.timings, *rival.timings}
    pairs = [Speeds(each.speed_of(rival.kernel), each.speed_of(offer.kernel)) for each in runs]
    pairs = [pair for pair in pairs if all(pair) and max(pair) > 0]
    if not pairs:
        return None
    return Speeds(_typical([pair.old for pair in pairs]), _typical([pair.new for pair in pairs]))


def _typical(speeds: list[float]) -> float:
    if FAILED in speeds:
        return 0
    return speeds[0] if len(speeds) == 1 else float(f"{geometric_mean(speeds):.7g}")


def compared(offer: Offer, rival: Offer) -> Speeds:
    """The figures that decide between two rows."""
    if timed := same_run(offer, rival):
        return timed
    if (offer.remembered or rival.remembered) and has_same_kernel(offer, rival):
        return Speeds(rival.own_speed, offer.own_speed)
    return Speeds(rival.speed, offer.speed)


def proof_of(offer: Offer, rival: Offer) -> Proof:
    return (
        Proof.SAME_RUN if same_run(offer, rival) else Proof.of(has_same_kernel(offer, rival), rival.speed, offer.speed)
    )


def objection(offer: Offer, rival: Offer, settings: MergeSettings) -> tuple[Outcome, Reason] | None:
    """Why, under `winner`, the offer must not take the size from its rival. None if it may."""
    timed = same_run(offer, rival)
    speeds = timed or compared(offer, rival)
    if timed or are_comparable(*speeds):
        if reason := shortfall(speeds, settings.min_gain):
            return Outcome.REJECTED, reason
        return (Outcome.REJECTED, Reason.WITHIN_NOISE) if offer.margin and _may_be_luck(offer, rival, timed) else None
    if speeds.old and speeds.new:
        return None if is_retimed(offer, rival) else (Outcome.UNDECIDED, Reason.FAR_APART)
    if has_same_kernel(offer, rival):
        return None if speeds.new else (Outcome.REJECTED, Reason.NOTHING_NEW)
    if speeds.old:
        return Outcome.UNDECIDED, Reason.UNMEASURED
    return None if settings.unproven == "take" else (Outcome.UNDECIDED, Reason.BASE_UNMEASURED)


def _may_be_luck(offer: Offer, rival: Offer, timed: Speeds | None) -> bool:
    """Whether a lead is too slight for a corrected or a remembered figure, by rule 9."""
    has_history = offer.measurements > 0
    if timed and (not has_history or _is_gain(timed, min(_CLEAR_MARGINS * offer.margin, _CLEAR_LEAD))):
        return False
    if has_same_kernel(offer, rival):
        # Or the luckier half of the corrected figures would raise the base's every night, without end.
        return not has_history and not _is_gain(Speeds(rival.own_speed, offer.own_speed), offer.margin)
    narrowing = math.sqrt((1 / max(offer.measurements, 1) + 1 / max(rival.measurements, 1)) / 2)
    return not _is_gain(Speeds(rival.speed, offer.speed), offer.margin * narrowing)


def is_retimed(offer: Offer, rival: Offer) -> bool:
    """Whether a run has timed the size's own kernel, and found a figure of another order than the stored one."""
    if not any(timings.speed_of(offer.kernel) > 0 for timings in offer.timings) or not has_same_kernel(offer, rival):
        return False
    return bool(offer.own_speed and rival.own_speed) and not are_comparable(rival.own_speed, offer.own_speed)


def beats(offer: Offer, rival: Offer, min_gain: float = 0) -> bool:
    return _is_gain(compared(offer, rival), min_gain)


def _is_gain(speeds: Speeds, min_gain: float) -> bool:
    if speeds.new <= speeds.old:
        return False
    if not (speeds.old and min_gain):
        return True
    # The margin keeps 102 against 100 from passing a gain of exactly 2% through rounding.
    return speeds.new / speeds.old > 1 + min_gain + 1e-12


def shortfall(speeds: Speeds, min_gain: float) -> Reason | None:
    """Why the new speed is no gain, or None if it is one."""
    if _is_gain(speeds, min_gain):
        return None
    if speeds.new > speeds.old:
        return Reason.SMALL_GAIN
    return Reason.SLOWER if speeds.new < speeds.old else Reason.TIED
