"""The rows of partials as offers for their sizes, each with what tonight's runs timed on that size."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings, Offer, failure_of
from tunemerge.merging.ledger import Outcome, Reason
from tunemerge.merging.partials import KernelsOfMerge, Partial
from tunemerge.merging.runs import Timings
from tunemerge.util.frozen import EMPTY

BySize = dict[Size, tuple[Offer, ...]]


class Estimate(NamedTuple):
    """The likely speed of one kernel on one size."""

    figure: float
    measurements: int  # of how many in the history it is the median


_UNKNOWN = Estimate(0, 0)


class Evidence:
    """What is known of sizes and kernels besides the figures of their rows. What is held back is no evidence."""

    def __init__(
        self,
        partials: Iterable[Partial],
        length: int,
        estimates: Mapping[tuple[Size, str], Estimate] = EMPTY,
        margin: float = 0,
        failures: Iterable[Timings] = (),
    ) -> None:
        """A lead up to the fraction `margin` may be luck, by the noise. The `failures` are the history's."""
        self._length, self._estimates, self.margin = length, estimates, margin
        self.sources: dict[Timings, str] = {}
        for partial in partials:
            for size, own in partial.run.timings.items() if partial.run and not partial.held else ():
                if size not in partial.held_sizes:
                    self.sources |= dict.fromkeys(own, partial.source)
        self.sources |= {each: each.remembered_from for each in failures}
        timings: dict[Size, list[Timings]] = defaultdict(list)
        for each in self.sources:
            timings[each.size[:length]].append(each)
        self._timings: Mapping[Size, tuple[Timings, ...]] = {size: tuple(own) for size, own in timings.items()}

    @property
    def timed_sizes(self) -> Collection[Size]:
        return self._timings.keys()

    def timings(self, size: Size) -> tuple[Timings, ...]:
        if not self._timings:
            return ()
        found = self._timings.get(size[: self._length], ())
        return found if len(size) == self._length else tuple(each for each in found if each.is_of(size))

    def margin_of(self, partial: Partial) -> float:
        return self.margin + (partial.correction.margin if partial.correction else 0)

    def estimate(self, size: Size, kernel: Kernel) -> Estimate:
        return self._estimates.get((size, kernel.id), _UNKNOWN) if self._estimates else _UNKNOWN

    def base_row(self, size: Size, kernel: Kernel, efficiency: float, number: int) -> Offer:
        timings, (figure, count) = self.timings(size), self.estimate(size, kernel)
        return Offer(size, kernel, efficiency, number=number, timings=timings, estimate=figure, measurements=count)


def gather_offers(
    all_kernels: KernelsOfMerge, partials: Iterable[Partial], settings: MergeSettings, evidence: Evidence
) -> tuple[BySize, list[Decision]]:
    """The incoming rows by size, and the decisions on those that take no part."""
    base = all_kernels.base
    short = base.header.size_length
    length = short if settings.trim else None
    has_no_table = base.header.kind in TABLELESS_KINDS
    offers = defaultdict(list)
    rejected = []
    for partial in partials:
        kernels, is_forced = all_kernels.of(partial), partial.is_forced(settings)
        margin = evidence.margin_of(partial)
        # All later passes go in order of size, and are much quicker where the offers lie in memory in that order.
        for row in sorted(partial.logic.rows, key=lambda row: row.size[:length]):
            size, kernel = row.size[:length], kernels[row.position]
            figure, count = evidence.estimate(size, kernel)
            offer = Offer(
                size,
                kernel,
                partial.efficiency(row),
                partial.source,
                is_forced=is_forced,
                timings=evidence.timings(size),
                estimate=figure if count or not partial.correction else partial.estimate(row) or figure,
                measurements=count,
                margin=margin,
                is_skewed=partial.correction is not None,
                is_decided=size in partial.decided,
                remarks=partial.remarks(row),
            )
            held = partial.held or partial.held_sizes.get(size[:short])
            if has_no_table:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.NO_TABLE, detail=base.header.kind))
            elif banned := partial.banned.get(row.position):
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.BANNED, detail=banned))
            elif held:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.HELD, detail=held))
            elif offer.timings and (failure := failure_of(offer)):
                reason = Reason.FAILED_BEFORE if failure.remembered_from else Reason.FAILED
                rejected.append(Decision(offer, Outcome.REJECTED, reason, detail=failure.remembered_from))
            elif size in partial.old:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.OLD))
            else:
                offers[size].append(offer)
    return compact(offers), rejected


def compact(by_size: Mapping[Size, list[Offer]]) -> BySize:
    """Most sizes have one row, and a list for it takes twice the memory of a tuple."""
    return dict(zip(by_size, map(tuple, by_size.values()), strict=True))
