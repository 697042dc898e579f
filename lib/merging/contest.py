"""The contest for one size: which rows stay, and why. `docs/merge-rules.md` gives the rules in words."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Fingerprint, Kernel, Needs
from tunemerge.merging.evidence import (
    MergeSettings,
    Offer,
    beats,
    compared,
    failure_of,
    has_same_kernel,
    is_retimed,
    objection,
    proof_of,
    same_run,
)
from tunemerge.merging.ledger import (
    COMPARING,
    WINNING,
    Entry,
    MadeRemark,
    Outcome,
    Proof,
    Reason,
    Remark,
    Served,
)
from tunemerge.util.wording import counted, listed

# In these tables the runtime tries one row for a size, and gives the table up if that kernel cannot serve the call.
_ONE_TRY_KINDS = (Kind.EQUALITY, Kind.RANGE)
_SIZES_NAMED = 3
_BY_ESTIMATE = (Reason.SLOWER_AS_ESTIMATED, Reason.FASTER_AS_ESTIMATED, Reason.ESTIMATED_SLOWER_THAN_PARTIAL)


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
    has_own_rival: bool = True  # or else the size had no row, and its rival is a neighbour's kernel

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
        elif opponent and self.reason in _BY_ESTIMATE:
            yield Remark.ESTIMATED.made(f"{offer.speed:.7g}", f"{opponent.speed:.7g}")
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
        is_by_other_figures = rival and (proof == Proof.SAME_RUN or (rival.estimate and not rival.own_speed))
        return Entry(
            size=offer.size,
            outcome=self.outcome,
            cause=self.reason,
            source=offer.source,
            old_efficiency=rival.efficiency if rival and self.has_own_rival else None,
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
    return differs and bool(offer.speed and opponent.speed) and not has_same_kernel(offer, opponent)


def _spell_median(row: Offer) -> str:
    return f"{row.speed:.7g} ({counted(max(row.measurements, 1), 'measurement')})"


def ranked(offers: Sequence[Offer]) -> list[Offer]:
    """Forced rows first, and then the fastest as estimated. Ties go by content, and never by the partials' order."""
    result = []
    for _, group in groupby(sorted(offers, key=_rank), key=_rank):
        tied = list(group)
        if len(tied) > 1:  # a kernel's id is costly, so only a tie asks for it
            tied.sort(key=_content)
        result += tied
    return result


def _rank(offer: Offer) -> tuple[bool, bool, float]:
    return not offer.is_forced, not offer.is_cleared, -offer.speed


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
    offers: Sequence[Offer], kind: Kind, kept_out: Container[Offer] = ()
) -> tuple[list[Offer], list[tuple[Offer, Offer]]]:
    """The offers that no other makes pointless, widest first; and each of the rest with the one that beat it."""
    if len(offers) == 1:
        return list(offers), []
    order = ranked(offers)
    if kept_out:
        order.sort(key=kept_out.__contains__)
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


def _kept_out(
    offers: Sequence[Offer], rivals: Mapping[Needs, Offer | None], settings: MergeSettings
) -> dict[Offer, Decision]:
    """The offers that cannot win, however they rank, since estimates and timings need not agree with figures.

    Such a row loses to the base's, or another offer would replace it in a second merge.
    """
    contenders = ranked(list({(each.kernel.id, each.source): each for each in reversed(ranked(offers))}.values()))
    found = {}
    for offer in (each for each in offers if not each.is_forced):
        rival = rivals[offer.kernel.needs]
        if rival and (refusal := objection(offer, rival, settings)):
            found[offer] = Decision(offer, *refusal, rival)
        elif victor := next((each for each in contenders if _would_replace(each, offer, settings)), None):
            found[offer] = _lost(offer, victor, rival)
    return found


def _would_replace(offer: Offer, other: Offer, settings: MergeSettings) -> bool:
    is_compared = offer.kernel.needs.covers(other.kernel.needs) and proof_of(offer, other) in COMPARING
    return is_compared and not other.is_cleared and not objection(replace(offer, is_decided=False), other, settings)


def decide(base: Sequence[Offer], offers: Sequence[Offer], kind: Kind, settings: MergeSettings) -> Iterator[Decision]:
    """One decision for each offer of a size."""
    if len(offers) == 1:
        yield challenge(base, offers[0], kind, settings)
        return
    # A size can have thousands of rows on both sides, so no offer searches them all.
    rivals = {
        needs: _fastest([row for row in base if row.kernel.needs.covers(needs)])
        for needs in {offer.kernel.needs for offer in offers}
    }
    goes_by_figures = not any(each.estimate or each.timings or each.is_decided for each in (*offers, *base))
    kept_out = {} if goes_by_figures else _kept_out(offers, rivals, settings)
    best, beaten = best_offers(offers, kind, kept_out)
    disputed = {winner for offer, winner in beaten if disputes(offer, winner)}
    standing = list(base)
    for offer in best:
        decision = challenge(standing, offer, kind, settings)
        if decision.outcome == Outcome.REPLACED and offer in disputed:
            decision = replace(decision, outcome=Outcome.UNDECIDED, reason=Reason.DISPUTED, evicted=())
        elif decision.outcome == Outcome.REPLACED and offer in kept_out and kept_out[offer].victor:
            decision = decision if decision.reason == Reason.BASE_FAILED else _in_a_circle(kept_out[offer])
        if decision.outcome in WINNING:
            evicted = set(decision.evicted)
            standing = [row for row in standing if row not in evicted] + [offer]
        yield decision
    twins = _Twins(standing, settings)
    for offer, winner in beaten:
        own = kept_out.get(offer)
        if twin := twins.of(offer):
            yield Decision(offer, Outcome.UNCHANGED, Reason.IN_BASE, twin)
        elif own and own.victor and winner in kept_out and winner not in standing:
            yield _in_a_circle(own)
        elif own and (_rank(offer) < _rank(winner) or own.proof == Proof.SAME_RUN):
            yield own
        else:
            yield _lost(offer, winner, rivals[offer.kernel.needs])


def _lost(offer: Offer, winner: Offer, rival: Offer | None) -> Decision:
    return Decision(offer, *_why_beaten(offer, winner), rival, detail=winner.source, victor=winner)


def _in_a_circle(lost: Decision) -> Decision:
    is_open = lost.proof != Proof.SAME_KERNEL  # or else it brings the size nothing but a figure
    return replace(lost, outcome=Outcome.UNDECIDED, reason=Reason.IN_A_CIRCLE) if is_open else lost


def disputes(offer: Offer, winner: Offer) -> bool:
    """Whether an offer lost only by the order of a tie between unmeasured rows. An old one disputes no new one."""
    if offer.is_decided and not winner.is_decided:
        return False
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
    if speeds.new >= speeds.old and 0 < offer.speed < winner.speed:
        return Outcome.REJECTED, Reason.ESTIMATED_SLOWER_THAN_PARTIAL
    if speeds.old == speeds.new or (speeds.old < speeds.new and offer.speed == winner.speed):
        return Outcome.REJECTED, Reason.TIED_WITH_PARTIAL
    if winner.is_forced or proof_of(offer, winner) != Proof.NONE:
        return Outcome.REJECTED, Reason.SLOWER_THAN_PARTIAL
    return Outcome.UNDECIDED, Reason.FAR_APART if offer.speed else Reason.UNMEASURED


def stored_efficiency(offer: Offer, settings: MergeSettings) -> int | float:
    return offer.efficiency if settings.keep_efficiency else 0.0


def _fastest(rows: list[Offer]) -> Offer | None:
    if len(rows) > 1:
        return max(rows, key=lambda row: (row.own_speed, row.speed))
    return rows[0] if rows else None


class _Twins:
    """The base rows of a size, by their efficiency and their kernel."""

    def __init__(self, standing: Sequence[Offer], settings: MergeSettings) -> None:
        self._settings = settings
        self._rows: dict[object, list[Offer]] = {}
        self._firsts: dict[object, dict[Fingerprint, Offer]] = {}
        for row in standing:
            if row.number >= 0:
                self._rows.setdefault(_comparable(row.efficiency), []).append(row)

    def of(self, offer: Offer) -> Offer | None:
        """The first base row that is the same as this offer, or as what would be stored of it."""
        figures = {_comparable(offer.efficiency), _comparable(stored_efficiency(offer, self._settings))}
        found = [self._by_kernel(figure).get(offer.kernel.fingerprint) for figure in figures if figure in self._rows]
        return min(filter(None, found), key=lambda row: row.number, default=None)

    def _by_kernel(self, figure: object) -> dict[Fingerprint, Offer]:
        if figure not in self._firsts:  # identities are costly, and most figures are never asked for
            self._firsts[figure] = {row.kernel.fingerprint: row for row in reversed(self._rows[figure])}
        return self._firsts[figure]


def _comparable(efficiency: float) -> object:
    return "nan" if math.isnan(efficiency) else efficiency


def challenge(standing: Sequence[Offer], offer: Offer, kind: Kind, settings: MergeSettings) -> Decision:
    """The offer against the size's rows. Peers serve the same calls as it does, and a wider row serves more."""
    if not standing:
        return Decision(offer, Outcome.ADDED, Reason.NEW_SIZE)
    needs = offer.kernel.needs
    peers = [row for row in standing if row.kernel.needs == needs]
    peer = _fastest(peers)
    wider = _fastest([row for row in standing if row.kernel.needs != needs and row.kernel.needs.covers(needs)])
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
    is_grid = kind in (Kind.GRID_BASED, Kind.MESH_BASED)
    hiding = [row for row in peers if row is not peer and (is_grid or not row.efficiency < written)]
    return Decision(offer, Outcome.REPLACED, reason, peer, evicted=(peer, *hiding))


def _why_taken(offer: Offer, peer: Offer) -> Reason:
    if is_retimed(offer, peer):
        return Reason.RETIMED
    if compared(offer, peer).old:
        return Reason.FASTER
    return Reason.BASE_FAILED if failure_of(peer) else Reason.BASE_UNMEASURED
