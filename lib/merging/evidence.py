"""What two rows for one size prove about their kernels. These are rules 3 and 5 of `docs/merge-rules.md`."""

from collections.abc import Collection
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import is_measured
from tunemerge.merging.ledger import Outcome, Proof, Reason, are_comparable

Fraction = Annotated[float, Meta(ge=0, le=1, description="A fraction: 0.02 is 2%")]
Policy = Literal["winner", "forced"]


class MergeSettings(Struct, frozen=True, kw_only=True):
    policy: Policy = "winner"
    min_gain: Fraction = 0.0
    trim: bool = True
    keep_efficiency: bool = True
    unproven: Literal["take", "keep"] = "take"  # `keep`: an unmeasured row of the base stays

    def without_effect(self, policies: Collection[Policy | None] = ()) -> list[str]:
        """`policies` has each source's own policy, or None for one that follows the merge's."""
        is_forced = all((policy or self.policy) == "forced" for policy in policies or [None])
        idle = [name for name, is_set in (("min_gain", self.min_gain), ("unproven", self.unproven == "keep")) if is_set]
        return [f"{name} has no effect, since the policy is forced." for name in idle if is_forced]


class Offer(Struct, frozen=True, eq=False, gc=False):
    """A row with its kernel. A base row has its number in the table, and an incoming row its source."""

    size: Size
    kernel: Kernel
    efficiency: int | float
    source: str = ""
    number: int = -1
    is_forced: bool = False

    @property
    def speed(self) -> float:
        return self.efficiency if is_measured(self.efficiency) else 0


def has_same_kernel(first: Offer, second: Offer) -> bool:
    return first.kernel.is_same(second.kernel)


def proof_of(offer: Offer, rival: Offer) -> Proof:
    return Proof.of(has_same_kernel(offer, rival), rival.efficiency, offer.efficiency)


def objection(offer: Offer, rival: Offer, settings: MergeSettings) -> tuple[Outcome, Reason] | None:
    """Why, under `winner`, the offer must not take the size from its rival. None if it may."""
    if offer.speed and rival.speed:
        if not are_comparable(rival.speed, offer.speed):
            return Outcome.UNDECIDED, Reason.FAR_APART
        return None if beats(offer, rival, settings.min_gain) else (Outcome.REJECTED, _shortfall(offer, rival))
    if has_same_kernel(offer, rival):
        return None if offer.speed else (Outcome.REJECTED, Reason.NOTHING_NEW)
    if rival.speed:
        return Outcome.UNDECIDED, Reason.UNMEASURED
    return None if settings.unproven == "take" else (Outcome.UNDECIDED, Reason.BASE_UNMEASURED)


def beats(offer: Offer, rival: Offer, min_gain: float) -> bool:
    if offer.speed <= rival.speed:
        return False
    if not (rival.speed and min_gain):
        return True
    # The margin keeps 102 against 100 from passing a gain of exactly 2% through rounding.
    return offer.speed / rival.speed > 1 + min_gain + 1e-12


def _shortfall(offer: Offer, rival: Offer) -> Reason:
    if offer.speed > rival.speed:
        return Reason.SMALL_GAIN
    return Reason.SLOWER if offer.speed < rival.speed else Reason.TIED
