"""The rows of partials as offers for their sizes, each with what tonight's runs timed on that size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.edit import adopt
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Logic
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings, Offer, has_failed
from tunemerge.merging.ledger import Outcome, Reason
from tunemerge.merging.partials import Partial, Weighed
from tunemerge.merging.runs import Timings


class Evidence:
    """What is known of sizes and kernels besides the figures of their rows. What is held back is no evidence."""

    def __init__(self, weighed: Weighed, length: int) -> None:
        self._length, self._remembered = length, weighed.remembered
        timings: dict[Size, list[Timings]] = defaultdict(list)
        for partial in weighed.partials:
            for size, own in partial.run.timings.items() if partial.run and not partial.held else ():
                if size not in partial.held_sizes:
                    timings[size] += own
        self._timings: Mapping[Size, tuple[Timings, ...]] = {size: tuple(own) for size, own in timings.items()}

    def timings(self, size: Size) -> tuple[Timings, ...]:
        found = self._timings.get(size[: self._length], ())
        return found if len(size) == self._length else tuple(each for each in found if each.is_of(size))

    def remembered(self, size: Size, kernel: Kernel) -> float:
        return self._remembered.get((size, kernel.id), 0) if self._remembered else 0

    def base_row(self, size: Size, kernel: Kernel, efficiency: float, number: int) -> Offer:
        timings, remembered = self.timings(size), self.remembered(size, kernel)
        return Offer(size, kernel, efficiency, number=number, timings=timings, remembered=remembered)


def gather_offers(
    base: Logic, partials: Iterable[Partial], settings: MergeSettings, evidence: Evidence
) -> tuple[dict[Size, list[Offer]], list[Decision]]:
    """The incoming rows by size, and the decisions on those that take no part."""
    short = base.header.size_length
    has_no_table = base.header.kind in TABLELESS_KINDS
    offers = defaultdict(list)
    rejected = []
    for partial in partials:
        logic, is_forced = partial.logic, partial.is_forced(settings)
        used = set(map(attrgetter("position"), logic.rows))
        kernels = {position: Kernel(adopt(logic.solutions[position], logic, base), base.header) for position in used}
        for row in logic.rows:
            size, kernel = row.size[:short] if settings.trim else row.size, kernels[row.position]
            offer = Offer(
                size,
                kernel,
                partial.efficiency(row),
                partial.source,
                is_forced=is_forced,
                timings=evidence.timings(size),
                remembered=evidence.remembered(size, kernel),
                remark=partial.remark(row),
            )
            held = partial.held or partial.held_sizes.get(size[:short])
            if has_no_table:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.NO_TABLE, detail=base.header.kind))
            elif banned := partial.banned.get(row.position):
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.BANNED, detail=banned))
            elif held:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.HELD, detail=held))
            elif offer.timings and has_failed(offer):
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.FAILED))
            else:
                offers[size].append(offer)
    return offers, rejected
