"""The rows of partials as offers for their sizes, each with what tonight's runs timed on that size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings, Offer, has_failed
from tunemerge.merging.ledger import Outcome, Reason
from tunemerge.merging.partials import KernelsOfMerge, Partial
from tunemerge.merging.runs import Timings
from tunemerge.util.frozen import EMPTY


class Median(NamedTuple):
    """The median of all measurements of one kernel on one size."""

    figure: float
    measurements: int


_UNKNOWN = Median(0, 0)


class Evidence:
    """What is known of sizes and kernels besides the figures of their rows. What is held back is no evidence."""

    def __init__(
        self,
        partials: Iterable[Partial],
        length: int,
        medians: Mapping[tuple[Size, str], Median] = EMPTY,
        margin: float = 0,
    ) -> None:
        """A lead up to the fraction `margin` may be luck, by the noise that the history shows."""
        self._length, self._medians, self._margin = length, medians, margin
        timings: dict[Size, list[Timings]] = defaultdict(list)
        for partial in partials:
            for size, own in partial.run.timings.items() if partial.run and not partial.held else ():
                if size not in partial.held_sizes:
                    timings[size] += own
        self._timings: Mapping[Size, tuple[Timings, ...]] = {size: tuple(own) for size, own in timings.items()}

    def timings(self, size: Size) -> tuple[Timings, ...]:
        found = self._timings.get(size[: self._length], ())
        return found if len(size) == self._length else tuple(each for each in found if each.is_of(size))

    def margin_of(self, partial: Partial) -> float:
        return self._margin + (partial.correction.margin if partial.correction else 0)

    def median(self, size: Size, kernel: Kernel) -> Median:
        return self._medians.get((size, kernel.id), _UNKNOWN) if self._medians else _UNKNOWN

    def base_row(self, size: Size, kernel: Kernel, efficiency: float, number: int) -> Offer:
        timings, (figure, count) = self.timings(size), self.median(size, kernel)
        return Offer(size, kernel, efficiency, number=number, timings=timings, remembered=figure, measurements=count)


def gather_offers(
    all_kernels: KernelsOfMerge, partials: Iterable[Partial], settings: MergeSettings, evidence: Evidence
) -> tuple[dict[Size, list[Offer]], list[Decision]]:
    """The incoming rows by size, and the decisions on those that take no part."""
    base = all_kernels.base
    short = base.header.size_length
    has_no_table = base.header.kind in TABLELESS_KINDS
    offers = defaultdict(list)
    rejected = []
    for partial in partials:
        kernels, is_forced = all_kernels.of(partial), partial.is_forced(settings)
        margin = evidence.margin_of(partial)
        for row in partial.logic.rows:
            size, kernel = row.size[:short] if settings.trim else row.size, kernels[row.position]
            figure, count = evidence.median(size, kernel)
            offer = Offer(
                size,
                kernel,
                partial.efficiency(row),
                partial.source,
                is_forced=is_forced,
                timings=evidence.timings(size),
                remembered=figure,
                measurements=count,
                margin=margin,
                remarks=partial.remarks(row),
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
