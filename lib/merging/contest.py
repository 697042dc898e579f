"""The contest for one size: which rows stay, and why. `docs/merge-rules.md` gives the rules in words."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec import Struct

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.identity import Identity
from tunemerge.merging.evidence import MergeSettings, Offer, beats, has_same_kernel, objection, proof_of
from tunemerge.merging.ledger import WINNING, Entry, Outcome, Proof, Reason, Served, are_comparable
from tunemerge.util.wording import counted, listed

# In these tables the runtime tries one row for a size, and gives the table up if that kernel cannot serve the call.
_ONE_TRY_KINDS = (Kind.EQUALITY, Kind.RANGE)
_SIZES_NAMED = 3


class Decision(Struct, eq=False, gc=False):
    """What becomes of one incoming row. Rule 4 may change it once all sizes are decided."""

    offer: Offer
    outcome: Outcome
    reason: Reason
    rival: Offer | None = None  # the base row that it was compared with
    evicted: tuple[Offer, ...] = ()  # the base rows that it takes the place of
    detail: str = ""
    type_clashes: tuple[str, ...] = ()  # the keys that are a bool here and a number in the base's copy, or the reverse
    served: Served = Served.UNKNOWN
    rival_file: str = ""  # where the rival lies in another table
    captured: tuple[Size, ...] = ()  # the other tuned sizes that it takes from their kernels

    def overrule(self, outcome: Outcome, reason: Reason, detail: str = "") -> None:
        self.outcome, self.reason, self.detail, self.evicted, self.type_clashes = outcome, reason, detail, (), ()

    @property
    def proof(self) -> Proof | None:
        return proof_of(self.offer, self.rival) if self.rival else None

    def explain(self) -> str:
        text = self.reason.format(self.detail)
        if self.rival_file and self.outcome not in WINNING:
            text += f"; the size has a row in {self.rival_file}"
        if self.served == Served.NO and self.outcome in WINNING:
            text += "; the runtime does not pick it"
        if self.captured:
            text += f"; also takes {listed([list(size) for size in self.captured], _SIZES_NAMED)} from its kernel"
        if len(self.evicted) > 1:
            text += f"; also removes {counted(len(self.evicted) - 1, 'repeated row')} that would hide it"
        if self.type_clashes:
            keys = ", ".join(self.type_clashes)
            text += f"; keeps the base's copy of the kernel, where {keys} has another type (true against 1)"
        return text

    def entry(self, *, with_ids: bool = True) -> Entry:
        """A kernel's id is costly, so who only counts can do without."""
        offer, rival = self.offer, self.rival
        is_left_out = self.outcome in (Outcome.REJECTED, Outcome.UNDECIDED) and self.reason != Reason.HELD_IN_BASE
        return Entry(
            size=offer.size,
            outcome=self.outcome,
            reason=self.explain(),
            source=offer.source,
            old_efficiency=rival.efficiency if rival else None,
            new_efficiency=offer.efficiency,
            old_kernel=rival.kernel.id if rival and with_ids else "",
            new_kernel=offer.kernel.id if with_ids else "",
            proof=self.proof,
            served=Served.NO if is_left_out else self.served,
            cause=self.reason,
            captured=len(self.captured),
        )


def ranked(offers: list[Offer]) -> list[Offer]:
    """Forced rows first, and then the fastest. Ties go by content, so the order of the partials never matters."""
    result = []
    for _, group in groupby(sorted(offers, key=_rank), key=_rank):
        tied = list(group)
        if len(tied) > 1:  # a kernel's id is costly, so only a tie asks for it
            tied.sort(key=_content)
        result += tied
    return result


def _rank(offer: Offer) -> tuple[bool, float]:
    return not offer.is_forced, -offer.speed


def _content(offer: Offer) -> tuple[Any, ...]:
    kernel = offer.kernel
    return len(kernel.needs.conditions), kernel.id, repr(offer.efficiency), kernel.spelling, offer.source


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
    if len(offers) == 1:
        yield _challenge(base, offers[0], kind, settings)
        return
    best, beaten = best_offers(offers, kind)
    disputed = {winner for offer, winner in beaten if disputes(offer, winner)}
    standing = list(base)
    for offer in best:
        decision = _challenge(standing, offer, kind, settings)
        if decision.outcome == Outcome.REPLACED and offer in disputed:
            decision.overrule(Outcome.UNDECIDED, Reason.DISPUTED)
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
            yield Decision(offer, *_why_beaten(offer, winner), rival, detail=winner.source)


def disputes(offer: Offer, winner: Offer) -> bool:
    """Whether an offer lost only by the order of a tie between unmeasured rows."""
    is_tie = not winner.speed and _rank(offer) == _rank(winner) and winner.kernel.needs == offer.kernel.needs
    return is_tie and not has_same_kernel(offer, winner)


def _why_beaten(offer: Offer, winner: Offer) -> tuple[Outcome, Reason]:
    if winner.kernel.needs != offer.kernel.needs:
        return Outcome.REJECTED, Reason.NARROWER_THAN_PARTIAL
    if winner.is_forced and not offer.is_forced:
        return Outcome.REJECTED, Reason.OVERRIDDEN
    if disputes(offer, winner):
        return Outcome.UNDECIDED, Reason.DISPUTED
    if offer.speed == winner.speed:
        return Outcome.REJECTED, Reason.TIED_WITH_PARTIAL
    if winner.is_forced or are_comparable(winner.speed, offer.speed) or has_same_kernel(offer, winner):
        return Outcome.REJECTED, Reason.SLOWER_THAN_PARTIAL
    return Outcome.UNDECIDED, Reason.FAR_APART if offer.speed else Reason.UNMEASURED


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
    twin = _Twins(peers, settings).of(offer)
    if twin and peer and (not offer.is_forced or twin.speed == peer.speed):
        return Decision(offer, Outcome.UNCHANGED, Reason.IN_BASE, twin)
    if wider and not beats(offer, wider, 0 if offer.is_forced else settings.min_gain):
        return Decision(offer, Outcome.REJECTED, Reason.NARROWER, wider)
    if wider and not peer and kind in _ONE_TRY_KINDS:
        return Decision(offer, Outcome.REJECTED, Reason.WOULD_HIDE, wider, detail=kind)
    rival = peer or wider
    refusal = objection(offer, rival, settings) if rival else None
    if refusal and not offer.is_forced:
        return Decision(offer, *refusal, rival)
    if peer is None:
        return Decision(offer, Outcome.ADDED, Reason.OTHER_CALLS, wider)
    reason = Reason.FORCED if refusal else Reason.FASTER
    if not (refusal or peer.speed):
        reason = Reason.BASE_UNMEASURED
    # A repeat of the size stays, unless the runtime could prefer it to the new row. A grid has no speeds to go by.
    written = stored_efficiency(offer, settings)
    hiding = [row for row in peers if row is not peer and (kind == Kind.GRID_BASED or not row.efficiency < written)]
    return Decision(offer, Outcome.REPLACED, reason, peer, evicted=(peer, *hiding))
