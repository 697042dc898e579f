"""The contest for one size: which rows stay, and why. `docs/merge-rules.md` gives the rules in words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Identity, Kernel
from tunemerge.merging.evidence import (
    MergeSettings,
    Offer,
    beats,
    compared,
    has_same_kernel,
    is_retimed,
    objection,
    proof_of,
    same_run,
)
from tunemerge.merging.ledger import WINNING, Entry, MadeRemark, Outcome, Proof, Reason, Remark, Served, are_comparable
from tunemerge.util.wording import counted, listed

# In these tables the runtime tries one row for a size, and gives the table up if that kernel cannot serve the call.
_ONE_TRY_KINDS = (Kind.EQUALITY, Kind.RANGE)
_SIZES_NAMED = 3


class Decision(Struct, frozen=True, eq=False, gc=False):
    """What becomes of one incoming row."""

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
    threatened: tuple[tuple[Size, Kernel], ...] = ()  # those that it takes or would take, with their kernels
    victor: Offer | None = None  # the incoming row that it lost to

    @property
    def proof(self) -> Proof | None:
        if self.rival:
            return proof_of(self.offer, self.rival)
        return Proof.SAME_RUN if self.victor and same_run(self.offer, self.victor) else None

    def _remarks(self) -> Iterator[MadeRemark]:
        offer, opponent = self.offer, self.victor or self.rival
        if opponent and (timed := same_run(offer, opponent)) and all(timed):
            yield Remark.TIMED_IN_ONE_RUN.made(f"{timed.new:.7g}", f"{timed.old:.7g}")
        elif opponent and _is_by_medians(offer, opponent):
            yield Remark.BY_THE_HISTORY.made(_spell_median(offer), _spell_median(opponent))
        elif self.reason == Reason.TAKES_OVER and self.proof == Proof.SAME_RUN:
            yield Remark.BASE_FAILED.made()
        yield from offer.remarks
        if self.rival_file and self.outcome not in WINNING:
            yield Remark.RIVAL_ELSEWHERE.made(self.rival_file)
        if self.served == Served.NO and self.outcome in WINNING:
            yield Remark.NOT_PICKED.made()
        if self.captured:
            yield Remark.CAPTURES.made(listed([list(size) for size in self.captured], _SIZES_NAMED))
        if len(self.evicted) > 1:
            yield Remark.REMOVES_REPEATS.made(counted(len(self.evicted) - 1, "repeated row"))
        if self.type_clashes:
            yield Remark.KEEPS_BASE_COPY.made(", ".join(self.type_clashes))

    def entry(self, *, with_ids: bool = True) -> Entry:
        """A kernel's id is costly, so who only counts can do without."""
        offer, rival = self.offer, self.rival
        is_left_out = self.outcome in (Outcome.REJECTED, Outcome.UNDECIDED) and self.reason != Reason.HELD_IN_BASE
        proof = self.proof
        is_by_other_figures = rival and (proof == Proof.SAME_RUN or offer.remembered or rival.remembered)
        return Entry(
            size=offer.size,
            outcome=self.outcome,
            cause=self.reason,
            source=offer.source,
            old_efficiency=rival.efficiency if rival else None,
            new_efficiency=offer.efficiency,
            old_kernel=rival.kernel.id if rival and with_ids else "",
            new_kernel=offer.kernel.id if with_ids else "",
            proof=proof,
            served=Served.NO if is_left_out else self.served,
            detail=self.detail,
            remarks=tuple(self._remarks()),
            captured=len(self.captured),
            compared=compared(offer, rival) if rival and is_by_other_figures else None,
            given_up=offer.given_up,
        )


def _is_by_medians(offer: Offer, opponent: Offer) -> bool:
    differs = any(each.measurements and each.speed != each.own_speed for each in (offer, opponent))
    return differs and proof_of(offer, opponent) == Proof.FIGURES


def _spell_median(row: Offer) -> str:
    return f"{row.speed:.7g} ({counted(max(row.measurements, 1), 'measurement')})"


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
    return (
        len(kernel.needs.conditions),
        kernel.id,
        -offer.own_speed,
        repr(offer.efficiency),
        kernel.spelling,
        offer.source,
    )


def best_offers(
    offers: list[Offer], kind: Kind, base: Sequence[Offer] = ()
) -> tuple[list[Offer], list[tuple[Offer, Offer]]]:
    """The offers that no other makes pointless, widest first; and each of the rest with the one that beat it."""
    if len(offers) == 1:
        return offers, []
    order = ranked(offers)
    victors = _victors(order, base) if any(offer.timings for offer in offers) else {}
    if victors:
        # One that lost only to the base goes before those that lost to it, or they would get past the base.
        order.sort(key=lambda each: (not each.is_forced, each in victors, victors.get(each) not in (None, *base)))
    if kind in _ONE_TRY_KINDS:
        order.sort(key=lambda offer: len(offer.kernel.needs.conditions))
    kept: list[Offer] = []
    beaten = []
    for offer in order:
        if winner := next((each for each in kept if each.kernel.needs.covers(offer.kernel.needs)), None):
            beaten.append((offer, victors.get(offer, winner)))
        else:
            kept.append(offer)
    return sorted(kept, key=lambda offer: len(offer.kernel.needs.conditions)), beaten


def _victors(order: list[Offer], base: Sequence[Offer]) -> dict[Offer, Offer]:
    """The row that beat each offer in one run, with a kernel that serves all of the offer's calls."""
    firsts: dict[tuple[bool, str], Offer] = {}
    for offer in order:
        firsts.setdefault((offer.is_forced, offer.kernel.id), offer)
    found = {}
    for key, offer in firsts.items():
        others = [each for each in (*firsts.values(), *base) if each.is_forced == offer.is_forced]
        found[key] = next((each for each in others if _outruns(each, offer)), None)
    return {offer: victor for offer in order if (victor := found[offer.is_forced, offer.kernel.id])}


def _outruns(offer: Offer, other: Offer) -> bool:
    timed = same_run(offer, other)
    return timed is not None and timed.new > timed.old and offer.kernel.needs.covers(other.kernel.needs)


def _without_stale_figure(row: Offer, offers: list[Offer]) -> Offer:
    """A base row that an offer outruns must not keep out a still better one by its stored figure."""
    for offer in ranked(offers) if row.timings else ():
        timed = same_run(offer, row)
        if timed and offer.speed and 0 < timed.old < timed.new:
            figure = offer.speed * timed.old / timed.new
            is_low_enough = are_comparable(row.speed, figure) and row.speed < figure
            return row if is_low_enough else replace(row, remembered=figure, measurements=0)
    return row


def decide(base: list[Offer], offers: list[Offer], kind: Kind, settings: MergeSettings) -> Iterator[Decision]:
    """One decision for each offer of a size."""
    if len(offers) == 1:
        yield challenge(base, offers[0], kind, settings)
        return
    base = [_without_stale_figure(row, offers) for row in base]
    best, beaten = best_offers(offers, kind, base)
    disputed = {winner for offer, winner in beaten if disputes(offer, winner)}
    standing = list(base)
    for offer in best:
        decision = challenge(standing, offer, kind, settings)
        if decision.outcome == Outcome.REPLACED and offer in disputed:
            decision = replace(decision, outcome=Outcome.UNDECIDED, reason=Reason.DISPUTED, evicted=())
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
        elif winner.number >= 0:
            yield Decision(offer, Outcome.REJECTED, Reason.SLOWER, winner)
        else:
            yield Decision(offer, *_why_beaten(offer, winner), rival, detail=winner.source, victor=winner)


def disputes(offer: Offer, winner: Offer) -> bool:
    """Whether an offer lost only by the order of a tie between unmeasured rows."""
    is_tie = not winner.speed and _rank(offer) == _rank(winner) and winner.kernel.needs == offer.kernel.needs
    return is_tie and not has_same_kernel(offer, winner) and not same_run(offer, winner)


def _why_beaten(offer: Offer, winner: Offer) -> tuple[Outcome, Reason]:
    if winner.kernel.needs != offer.kernel.needs:
        return Outcome.REJECTED, Reason.NARROWER_THAN_PARTIAL
    if winner.is_forced and not offer.is_forced:
        return Outcome.REJECTED, Reason.OVERRIDDEN
    if disputes(offer, winner):
        return Outcome.UNDECIDED, Reason.DISPUTED
    speeds = compared(offer, winner)
    if speeds.old == speeds.new:
        return Outcome.REJECTED, Reason.TIED_WITH_PARTIAL
    if winner.is_forced or proof_of(offer, winner) != Proof.NONE:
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


def challenge(standing: list[Offer], offer: Offer, kind: Kind, settings: MergeSettings) -> Decision:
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
    reason = Reason.FORCED if refusal else _why_taken(offer, peer)
    # A repeat of the size stays, unless the runtime could prefer it to the new row. A grid has no speeds to go by.
    written = stored_efficiency(offer, settings)
    hiding = [row for row in peers if row is not peer and (kind == Kind.GRID_BASED or not row.efficiency < written)]
    return Decision(offer, Outcome.REPLACED, reason, peer, evicted=(peer, *hiding))


def _why_taken(offer: Offer, peer: Offer) -> Reason:
    if is_retimed(offer, peer):
        return Reason.RETIMED
    if compared(offer, peer).old:
        return Reason.FASTER
    return Reason.BASE_FAILED if same_run(offer, peer) else Reason.BASE_UNMEASURED
