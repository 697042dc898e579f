"""The contest for one size: which rows stay, and why. `docs/merge-rules.md` gives the rules in words."""

import math
from collections.abc import Iterator
from enum import StrEnum
from itertools import groupby
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.identity import Identity
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import is_measured
from tunemerge.merging.ledger import WINNING, Entry, Outcome

# In these tables the runtime tries one row for a size, and gives the table up if that kernel cannot serve the call.
_ONE_TRY_KINDS = (Kind.EQUALITY, Kind.RANGE)
Fraction = Annotated[float, Meta(ge=0, le=1, description="A fraction: 0.02 is 2%")]


class MergeSettings(Struct, frozen=True, kw_only=True):
    policy: Literal["winner", "forced"] = "winner"
    min_gain: Fraction = 0.0
    trim: bool = True
    keep_efficiency: bool = True

    def without_effect(self) -> list[str]:
        if self.policy == "forced" and self.min_gain:
            return ["min_gain has no effect, since the policy is forced."]
        return []


class Offer(Struct, frozen=True, eq=False):
    """A row with its kernel. A base row has its number in the table, and an incoming row its source."""

    size: Size
    kernel: Kernel
    efficiency: int | float
    source: str = ""
    number: int = -1

    @property
    def speed(self) -> float:
        return self.efficiency if is_measured(self.efficiency) else 0


class Reason(StrEnum):
    """Why a row had its outcome. The values are the ledger's words, with {} for a decision's `detail`."""

    NEW_SIZE = "new size"
    OTHER_CALLS = "serves other calls than the size's other rows"
    FASTER = "faster"
    BASE_UNMEASURED = "the base row is unmeasured"
    FORCED = "forced"
    IN_BASE = "the base has this row"
    UNMEASURED = "unmeasured"
    SMALL_GAIN = "faster by no more than min_gain"
    SLOWER = "slower"
    TIED = "tied with the base"
    NARROWER = "narrower than the size's kernel, and no faster"
    WOULD_HIDE = "narrower than the size's kernel, which it would hide in {} logic"
    NARROWER_THAN_PARTIAL = "narrower than the row from {}"
    SLOWER_THAN_PARTIAL = "slower than the row from {}"
    TIED_WITH_PARTIAL = "tied with the row from {}"
    HELD = "held back: {}"
    NO_TABLE = "{} logic has no table"


class Decision(NamedTuple):
    offer: Offer
    outcome: Outcome
    reason: Reason
    rival: Offer | None = None  # the base row that it was compared with
    evicted: tuple[Offer, ...] = ()  # the base rows that it takes the place of
    detail: str = ""
    type_clashes: tuple[str, ...] = ()  # the keys that are a bool here and a number in the base's copy, or the reverse

    def explain(self) -> str:
        text = self.reason.format(self.detail)
        if len(self.evicted) > 1:
            text += f"; also removes {len(self.evicted) - 1} repeated rows that would hide it"
        if self.type_clashes:
            keys = ", ".join(self.type_clashes)
            text += f"; keeps the base's copy of the kernel, where {keys} has another type (true against 1)"
        return text

    def entry(self) -> Entry:
        offer, rival = self.offer, self.rival
        return Entry(
            size=offer.size,
            outcome=self.outcome,
            reason=self.explain(),
            source=offer.source,
            old_efficiency=rival.efficiency if rival else None,
            new_efficiency=offer.efficiency,
            old_kernel=rival.kernel.id if rival else "",
            new_kernel=offer.kernel.id,
        )


def ranked(offers: list[Offer]) -> list[Offer]:
    """Fastest first. Ties go by content, so the order in which partials arrive never matters."""
    result = []
    for _, group in groupby(sorted(offers, key=lambda offer: -offer.speed), key=lambda offer: offer.speed):
        tied = list(group)
        if len(tied) > 1:  # a kernel's id is costly, so only a tie asks for it
            tied.sort(key=_content)
        result += tied
    return result


def _content(offer: Offer) -> tuple[Any, ...]:
    kernel, solution = offer.kernel, offer.kernel.solution
    text = solution.text or repr(sorted(solution.params.items()))
    return len(kernel.needs.conditions), kernel.id, repr(offer.efficiency), solution.name, text, offer.source


def best_offers(offers: list[Offer], kind: Kind) -> tuple[list[Offer], list[tuple[Offer, Offer]]]:
    """The offers that no other makes pointless, widest first; and each of the rest with the one that beat it."""
    if len(offers) == 1:
        return offers, []
    order = ranked(offers)
    if kind in _ONE_TRY_KINDS:
        order.sort(key=lambda offer: len(offer.kernel.needs.conditions))
    kept: list[Offer] = []
    beaten = []
    for offer in order:
        if winner := next((each for each in kept if each.kernel.needs.covers(offer.kernel.needs)), None):
            beaten.append((offer, winner))
        else:
            kept.append(offer)
    return sorted(kept, key=lambda offer: len(offer.kernel.needs.conditions)), beaten


def decide(base: list[Offer], offers: list[Offer], kind: Kind, settings: MergeSettings) -> Iterator[Decision]:
    """One decision for each offer of a size."""
    best, beaten = best_offers(offers, kind)
    standing = list(base)
    for offer in best:
        decision = _challenge(standing, offer, kind, settings)
        if decision.outcome in WINNING:
            evicted = set(decision.evicted)
            standing = [row for row in standing if row not in evicted] + [offer]
        yield decision
    if not beaten:
        return
    # A size can have thousands of rows on both sides, so no offer searches them all.
    twins = _Twins(standing, settings)
    rivals = {
        needs: _fastest([row for row in base if row.kernel.needs.covers(needs)])
        for needs in {offer.kernel.needs for offer, _ in beaten}
    }
    for offer, winner in beaten:
        rival = rivals[offer.kernel.needs]
        if twin := twins.of(offer):
            yield Decision(offer, Outcome.UNCHANGED, Reason.IN_BASE, twin)
        else:
            yield Decision(offer, Outcome.REJECTED, _why_beaten(offer, winner), rival, detail=winner.source)


def _why_beaten(offer: Offer, winner: Offer) -> Reason:
    if winner.kernel.needs != offer.kernel.needs:
        return Reason.NARROWER_THAN_PARTIAL
    return Reason.SLOWER_THAN_PARTIAL if offer.speed < winner.speed else Reason.TIED_WITH_PARTIAL


def stored_efficiency(offer: Offer, settings: MergeSettings) -> int | float:
    return offer.efficiency if settings.keep_efficiency else 0.0


def _fastest(rows: list[Offer]) -> Offer | None:
    return max(rows, key=lambda row: row.speed, default=None)


class _Twins:
    """The base rows of a size, by their efficiency and their kernel."""

    def __init__(self, standing: list[Offer], settings: MergeSettings) -> None:
        self._settings = settings
        self._rows: dict[object, list[Offer]] = {}
        self._firsts: dict[object, dict[Identity, Offer]] = {}
        for row in standing:
            if row.number >= 0:
                self._rows.setdefault(_comparable(row.efficiency), []).append(row)

    def of(self, offer: Offer) -> Offer | None:
        """The first base row that is the same as this offer, or as what would be stored of it."""
        figures = {_comparable(offer.efficiency), _comparable(stored_efficiency(offer, self._settings))}
        found = [self._by_kernel(figure).get(offer.kernel.identity) for figure in figures if figure in self._rows]
        return min(filter(None, found), key=lambda row: row.number, default=None)

    def _by_kernel(self, figure: object) -> dict[Identity, Offer]:
        if figure not in self._firsts:  # identities are costly, and most figures are never asked for
            self._firsts[figure] = {row.kernel.identity: row for row in reversed(self._rows[figure])}
        return self._firsts[figure]


def _comparable(efficiency: float) -> object:
    return "nan" if math.isnan(efficiency) else efficiency


def _challenge(standing: list[Offer], offer: Offer, kind: Kind, settings: MergeSettings) -> Decision:
    """The offer against the size's rows. Peers serve the same calls as it does, and a wider row serves more."""
    if not standing:
        return Decision(offer, Outcome.ADDED, Reason.NEW_SIZE)
    needs = offer.kernel.needs
    peers = [row for row in standing if row.kernel.needs == needs]
    peer = _fastest(peers)
    wider = _fastest([row for row in standing if row.kernel.needs.covers(needs) and row.kernel.needs != needs])
    is_forced = settings.policy == "forced"
    twin = _Twins(peers, settings).of(offer)
    if twin and peer and (not is_forced or twin.speed == peer.speed):
        return Decision(offer, Outcome.UNCHANGED, Reason.IN_BASE, twin)
    if wider and not _beats(offer, wider, 0 if is_forced else settings.min_gain):
        return Decision(offer, Outcome.REJECTED, Reason.NARROWER, wider)
    if wider and not peer and kind in _ONE_TRY_KINDS:
        return Decision(offer, Outcome.REJECTED, Reason.WOULD_HIDE, wider, detail=kind)
    if peer is None:
        return Decision(offer, Outcome.ADDED, Reason.OTHER_CALLS, wider)
    if _beats(offer, peer, settings.min_gain):
        reason = Reason.FASTER if peer.speed else Reason.BASE_UNMEASURED
    elif is_forced:
        reason = Reason.FORCED
    else:
        return Decision(offer, Outcome.REJECTED, _shortfall(offer, peer), peer)
    # A repeat of the size stays, unless the runtime could prefer it to the new row. A grid has no speeds to go by.
    written = stored_efficiency(offer, settings)
    hiding = [row for row in peers if row is not peer and (kind == Kind.GRID_BASED or not row.efficiency < written)]
    return Decision(offer, Outcome.REPLACED, reason, peer, evicted=(peer, *hiding))


def _beats(offer: Offer, rival: Offer, min_gain: float) -> bool:
    if offer.speed <= rival.speed:
        return False
    if not (rival.speed and min_gain):
        return True
    # The margin keeps 102 against 100 from passing a gain of exactly 2% through rounding.
    return offer.speed / rival.speed > 1 + min_gain + 1e-12


def _shortfall(offer: Offer, rival: Offer) -> Reason:
    if not offer.speed:
        return Reason.UNMEASURED
    if offer.speed > rival.speed:
        return Reason.SMALL_GAIN
    return Reason.SLOWER if offer.speed < rival.speed else Reason.TIED
