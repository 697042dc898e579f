"""The merge of partials into one table, while its rows are still being decided."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.edit import adopt
from tunemerge.logic.headers import highest_version
from tunemerge.logic.kernels import Fingerprint, Kernel, first_positions
from tunemerge.logic.model import Row
from tunemerge.logic.table import Table
from tunemerge.merging.contest import Decision, challenge, decide, ranked, stored_efficiency
from tunemerge.merging.evidence import MergeSettings, Offer
from tunemerge.merging.ledger import WINNING, Outcome, Proof, Reason, Served
from tunemerge.merging.offers import BySize, Evidence, compact, gather_offers
from tunemerge.merging.open_rows import numbered
from tunemerge.merging.partials import KernelsOfMerge, Partial
from tunemerge.merging.reuse import with_fewer_kernels
from tunemerge.util.frozen import EMPTY
from tunemerge.util.wording import counted, listed

_SIZES_NAMED = 3
_KEPT_BACK = (Reason.HELD, Reason.BANNED)
_IF_IN_BASE = {Reason.HELD: (Outcome.REJECTED, Reason.HELD_IN_BASE), Reason.OLD: (Outcome.UNCHANGED, Reason.IN_BASE)}


class Draft:
    """Decides each size by its own rows. The guard, which knows the runtime's choice, may then `revise` decisions."""

    def __init__(
        self,
        path: str,
        kernels: KernelsOfMerge,
        partials: Sequence[Partial],
        evidence: Evidence,
        settings: MergeSettings,
    ) -> None:
        self.path, self.base, self.evidence, self.settings = path, kernels.base, evidence, settings
        self.kernels = self.base.kernels
        self.doubt = ""  # why it is not known what the runtime picks
        self.failures: list[Offer] = []  # the sizes that the runtime will give a kernel which failed on them
        self._taking_part = [partial for partial in partials if not partial.held]
        self.offers, self._set_aside = gather_offers(kernels, partials, settings, evidence)
        self.rivals = self._base_rows_on_offer()
        self._decided = {size: self._decide(size, self.offers[size]) for size in sorted(self.offers)}
        if settings.reuse_within:
            self._reuse_kernels()

    @property
    def has_rows(self) -> bool:
        return bool(self.offers or self.evidence.timed_sizes) and self.base.header.kind in TABLE_KINDS

    def _base_rows_on_offer(self) -> BySize:
        length = self.base.header.size_length if self.settings.trim else None
        rivals = defaultdict(list)
        for number, row in enumerate(self.base.rows):
            if (size := row.size[:length]) in self.offers:
                rivals[size].append(self.evidence.base_row(size, self.kernels[row.position], row.efficiency, number))
        return compact(rivals)

    def _decide(self, size: Size, offers: Sequence[Offer]) -> tuple[Decision, ...]:
        return tuple(decide(self.rivals.get(size, ()), offers, self.base.header.kind, self.settings))

    def _reuse_kernels(self) -> None:
        def meet_base(offer: Offer) -> Decision:
            return challenge(self.rivals.get(offer.size, ()), offer, self.base.header.kind, self.settings)

        changes = with_fewer_kernels(self.winning, self.kernels, self.settings.reuse_within, meet_base)
        self.revise_all(lambda decision: changes.get(decision, decision))

    @property
    def decisions(self) -> list[Decision]:
        """The decisions on the rows that took part, in order of size."""
        return list(chain.from_iterable(self._decided.values()))

    @property
    def winning(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.outcome in WINNING]

    @property
    def winners(self) -> list[Offer]:
        return [decision.offer for decision in self.winning]

    @property
    def rests_on_estimates(self) -> bool:
        """Whether an estimate may have kept a row out."""
        is_estimated = any(each.correction or self.evidence.margin for each in self._taking_part)
        has_circles = self.evidence.timed_sizes and any(each.reason == Reason.IN_A_CIRCLE for each in self.decisions)
        return bool(is_estimated or has_circles)

    def decision_on(self, offer: Offer) -> Decision:
        return next(each for each in self._decided[offer.size] if each.offer is offer)

    def revise(self, offer: Offer, **changes: Any) -> None:
        """Puts a changed copy in the place of the decision on an offer."""
        own = self._decided[offer.size]
        self._decided[offer.size] = tuple(replace(each, **changes) if each.offer is offer else each for each in own)

    def revise_all(self, revised: Callable[[Decision], Decision]) -> None:
        for size, own in self._decided.items():
            self._decided[size] = tuple(map(revised, own))

    def disqualify(self, offers: Collection[Offer]) -> None:
        """Decides their sizes again without these offers, whose kernels cannot run them."""
        for size in {offer.size for offer in offers}:
            in_base = [each for each in self._decided[size] if each.outcome == Outcome.UNCHANGED]
            unchanged = {each.offer: each for each in in_base}
            decisions = self._decide(size, [offer for offer in self.offers[size] if offer not in offers])
            for offer in ranked([offer for offer in self.offers[size] if offer in offers]):
                decisions += (unchanged.get(offer) or Decision(offer, Outcome.REJECTED, Reason.CANNOT_RUN),)
            self._decided[size] = decisions

    def clear(self, late: Offer) -> bool:
        """Decides a size again, with no estimate against the source of this row. Returns whether it did.

        Each such row must be faster than the last, so that this comes to an end.
        """
        size, offers = late.size, self.offers[late.size]
        if any(each.is_cleared and (each.source == late.source or each.own_speed >= late.own_speed) for each in offers):
            return False
        self.offers[size] = tuple(replace(each, is_cleared=each.source == late.source) for each in offers)
        self._decided[size] = self._decide(size, self.offers[size])
        return True

    def table(self, position_of: Callable[[Kernel], int]) -> list[Row]:
        """The rows with the winners written in: a replacement in its rival's place, and new rows at the end."""
        rows: list[Row | None] = list(self.base.rows)
        for decision in self.decisions:
            if decision.outcome in WINNING:
                offer = decision.offer
                row = Row(offer.size, position_of(offer.kernel), stored_efficiency(offer, self.settings))
                for evicted in decision.evicted:
                    rows[evicted.number] = None
                if decision.evicted:
                    rows[decision.evicted[0].number] = row
                else:
                    rows.append(row)
        return [row for row in rows if row is not None]

    def listed_kernels(self) -> list[Kernel]:
        """All that the partials bring to logic that lists kernels without sizes."""
        base_logic = self.base.logic_or_empty
        kernels = [
            Kernel(adopt(solution, partial.logic, base_logic), base_logic.header)
            for partial in self._taking_part
            for position, solution in enumerate(partial.logic.solutions)
            if position not in partial.banned
        ]
        return sorted(kernels, key=lambda kernel: (kernel.id, kernel.spelling))

    def finish(self) -> tuple[Table, list[Decision]]:
        """The merged table, and a decision on every incoming row. Kernels that lose their rows stay until `prune`."""
        base, pool = self.base, _KernelPool(self.kernels)
        winners = self.winning
        rows = tuple(self.table(pool.position)) if winners else base.rows
        for offer in (decision.offer for decision in winners):
            if clashes := pool.type_clashes(offer.kernel):
                self.revise(offer, type_clashes=clashes)
        for kernel in self.listed_kernels() if base.header.kind in TABLELESS_KINDS else ():
            pool.position(kernel)
        set_aside = sorted(self._with_rows_that_ship(winners), key=lambda each: each.offer.source)
        failures = [
            Decision(each, Outcome.UNCHANGED, Reason.FAILED_AND_SHIPS, served=Served.YES) for each in self.failures
        ]
        decisions = sorted(set_aside + self.decisions + failures, key=lambda each: each.offer.size)
        if not (winners or pool.added):
            return base, decisions
        version = highest_version([base.header, *(partial.logic.header for partial in self._taking_part)])
        table = replace(
            base, header=replace(base.header, version=version), kernels=[*base.kernels, *pool.added], rows=rows
        )
        if base.logic:
            added = (numbered(kernel.solution, at) for at, kernel in enumerate(pool.added, len(base.kernels)))
            logic = replace(base.logic, header=table.header, solutions=(*base.logic.solutions, *added), rows=rows)
            table = replace(table, logic=logic)
        return table, decisions

    def is_touched(self, finished: Table) -> bool:
        """Whether any partial brought something that is not held back or banned."""
        brought = self._decided or any(each.reason not in _KEPT_BACK for each in self._set_aside)
        return finished is not self.base or bool(brought)

    def notes(self) -> Iterator[str]:
        decisions = self.decisions
        if self.doubt and any(decision.outcome in WINNING for decision in decisions):
            yield f"{self.path}: it is not known whether the runtime picks every new row. {self.doubt}"
        yield from _notes_on_copies(self.base, decisions)

    def _with_rows_that_ship(self, winners: Iterable[Decision]) -> Iterator[Decision]:
        """The decisions that were set aside. A held or an old row may be in the base, and then stays there."""
        length = self.base.header.size_length
        sizes = {each.offer.size[:length] for each in self._set_aside if each.reason in _IF_IN_BASE}
        evicted = {row.number for decision in winners for row in decision.evicted}
        staying = defaultdict(list)
        for number, row in enumerate(self.base.rows if sizes else ()):
            if row.size[:length] in sizes and number not in evicted:
                staying[row.size[:length]].append(Offer(row.size, self.kernels[row.position], row.efficiency))
        for decision in self._set_aside:
            rows = staying.get(decision.offer.size[:length], []) if decision.reason in _IF_IN_BASE else []
            twin = next((row for row in reversed(rows) if row.kernel.is_same(decision.offer.kernel)), None)
            yield (
                Decision(decision.offer, *_IF_IN_BASE[decision.reason], twin, detail=decision.detail)
                if twin
                else decision
            )


def _notes_on_copies(base: Table, decisions: Iterable[Decision]) -> Iterator[str]:
    """A note on each partial that is a copy of the base's file, and may be undoing what the base did since."""
    by_source = defaultdict(list)
    for decision in decisions:
        if decision.reason != Reason.FAILED_AND_SHIPS:  # which is no row of a partial
            by_source[decision.offer.source].append(decision)
    for source, own in sorted(by_source.items()):
        shared = sum(decision.outcome == Outcome.UNCHANGED for decision in own)
        known = sum(decision.rival is not None for decision in own)
        if not shared or 2 * shared < known:  # a tuning run does not repeat the base's very figures
            continue
        taken = [each for each in own if each.outcome in WINNING and each.proof != Proof.SAME_KERNEL]
        only_adds_to_base = shared == len(base.rows)
        if taken and not only_adds_to_base:
            sizes = listed([spell_size(decision.offer.size) for decision in taken], _SIZES_NAMED)
            yield (
                f"{source}: looks like an edited copy of a whole file, since it repeats {counted(shared, 'row')} of "
                f"the base. It sets the kernel of {sizes}, which may bring back what the base has moved on from. "
                "To take only the edit, give the file that it was copied from as `since` (--since OLD)."
            )


class _KernelPool:
    """The base's kernels, and after them each new one."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._kernels = kernels
        self._clashes: dict[Kernel, tuple[str, ...]] = {}
        self.added: list[Kernel] = []

    @cached_property
    def _positions(self) -> dict[Fingerprint, int]:
        return first_positions(self._kernels)

    def position(self, kernel: Kernel) -> int:
        if kernel.fingerprint not in self._positions:
            self._positions[kernel.fingerprint] = len(self._kernels) + len(self.added)
            self.added.append(kernel)
        return self._positions[kernel.fingerprint]

    def type_clashes(self, kernel: Kernel) -> tuple[str, ...]:
        """The keys that are a bool in this kernel and a number in the base's copy of it, or the reverse."""
        if kernel not in self._clashes:
            position, params = self.position(kernel), kernel.solution.params
            kept = self._kernels[position].solution.params if position < len(self._kernels) else EMPTY
            clashes = (
                key for key in params if key in kept and (type(params[key]) is bool) != (type(kept[key]) is bool)
            )
            self._clashes[kernel] = tuple(clashes)
        return self._clashes[kernel]
