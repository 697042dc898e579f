"""Spreading winners over a range: the model cuts it into pieces, and timings give each piece its kernel."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import geometric_mean

import numpy as np

from tunemerge.gemm.shape import with_side
from tunemerge.gemm.size import Size
from tunemerge.planning.effort import FINALISTS
from tunemerge.search.method import Search, Winner
from tunemerge.search.ranking import Floats
from tunemerge.search.timings import Comparison

_TILE_STEP = 16  # the sides of tiles are multiples of it, so a kernel's time steps only there
_MOST_CELLS = 128
_WORTH_A_CUT, _OF_THE_RANGE = 0.00002, 0.001  # the least estimated saving, of the workload's time and of the range's
_RIVALS = 8  # of the kernels that serve a piece now, the most that join its search
_SAMPLES, _OWN_ROWS = 2, 4  # the most that are timed in a piece, and in a range
_SAFE_LEAD = 0.1  # of the estimate, as a logarithm


class Spreading:
    """The tuning of one range, from `first` to `last`. The sizes are known by the values of the anchor's free side."""

    def __init__(self, search: Search, anchor: Size, side: int, first: int, last: int, logged: Sequence[int]) -> None:
        self._search, self._gpu, self._ranking = search, search.gpu, search.known.ranking
        self._anchor, self._side, self._logged = anchor, side, logged
        step = max(_TILE_STEP, 1 << ((last - first) // _MOST_CELLS).bit_length())
        self._edges = [first - 1, *range(-(-first // step) * step, last, step), last]  # a cell ends at each
        # A round value often has a row of its own, and suits kernels that cannot run its neighbours.
        inner_ends = (value for low, high in pairwise(self._edges) for value in (low + 1, max(high - 1, low + 1)))
        values = sorted({*inner_ends, *logged})
        services = dict(zip(values, self._gpu.services(self._sizes(values)), strict=True))
        self._presents = {value: each.kernel for value, each in services.items() if not each.has_own_row}

    def _size(self, value: int) -> Size:
        return with_side(self._anchor, self._side, value)

    def _sizes(self, values: Sequence[int]) -> list[Size]:
        return list(map(self._size, values))

    def winners(self, share: float) -> Iterator[Winner]:
        """`share` is the part of the workload's time that lies in the range."""
        own_rows = [value for value in self._logged if value not in self._presents][:_OWN_ROWS]
        for low, high in pairwise(self._cuts(share)):
            for winner in self._of_piece(low + 1, high):
                yield winner
                inside = (size for size in self._sizes(own_rows) if winner.low <= size <= winner.high)
                yield from filter(None, (self._challenge(size, winner.kernel) for size in inside))

    def _cuts(self, share: float) -> list[int]:
        """The edges of the pieces. One kernel rarely suits all, as its last round of tiles is full only at some."""
        usable = [kernel for kernel in self._gpu.usable(self._anchor) if kernel not in self._search.known.failed]
        if not usable:
            return []
        times = np.exp(self._ranking.expected(self._sizes(self._edges[1:]), usable)) * np.diff(self._edges)[:, None]
        price = times.sum(axis=0).min() * max(_WORTH_A_CUT / max(share, _WORTH_A_CUT), _OF_THE_RANGE)
        return [self._edges[at] for at in cheapest_cuts(times, price)]

    def _of_piece(self, first: int, last: int) -> Iterator[Winner]:
        values = [value for value in self._presents if first <= value <= last]
        if not values or not (best := self._best_over_both_ends(values)):
            return
        kernel, timed = best
        for value in self._samples(kernel, values, timed):
            present = self._gpu.present(size := self._size(value))
            if present is not None and kernel in self._gpu.usable(size):
                self._search.compare_once(size, present, [kernel])
                if comparison := self._search.standings(size, present).get(kernel):
                    timed[value] = comparison
        if kernel in self._search.known.failed:
            return
        for part in self._without_losses(values, timed):
            own = [timed[value] for value in part if value in timed]
            mean = Comparison(*map(geometric_mean, zip(*own, strict=True))) if own else None
            serves_already = all(self._presents[value] == kernel for value in part)
            if mean and (mean.ratio <= self._search.winning_ratio or serves_already):
                low, high = first if part[0] == values[0] else part[0], last if part[-1] == values[-1] else part[-1]
                yield Winner(self._size(low), self._size(high), kernel, mean)

    def _best_over_both_ends(self, values: Sequence[int]) -> tuple[int, dict[int, Comparison]] | None:
        """The kernel, with its comparison at each end."""
        search, own = self._search, self._anchor[self._side]
        is_near_the_top = own in values and not any(own <= edge < values[-1] for edge in self._edges)
        low, high = values[0], own if is_near_the_top else values[-1]
        bottom, top = self._sizes([low, high])
        at_bottom, at_top = self._gpu.present(bottom), self._gpu.present(top)
        if at_bottom is None or at_top is None:
            return None
        rivals = [kernel for kernel in dict.fromkeys(map(self._presents.get, values)) if kernel is not None]
        cells = self._sizes([*(edge for edge in self._edges if low <= edge < high), high])
        finalists = search.finalists(top, at_top, cells, rivals[:_RIVALS])
        usable = set(self._gpu.usable(bottom))
        search.compare_once(top, at_top, [kernel for kernel in finalists if kernel in usable])
        above = search.standings(top, at_top)
        search.compare_once(bottom, at_bottom, [kernel for kernel in above if kernel in usable][:FINALISTS])
        below = search.standings(bottom, at_bottom)
        for kernel in sorted(above.keys() & below, key=lambda kernel: above[kernel].ratio * below[kernel].ratio):
            if self._is_right(bottom, at_bottom, kernel):
                return kernel, {low: below[kernel], high: above[kernel]}
        return None

    def _is_right(self, size: Size, present: int, kernel: int) -> bool:
        """A kernel is verified once in a range."""
        checked = (other for other, own in self._search.known.checked if own == kernel)
        lowest, highest = self._sizes([self._edges[0] + 1, self._edges[-1]])
        in_range = (other for other in checked if lowest <= other <= highest)
        if any(with_side(other, self._side, self._anchor[self._side]) == self._anchor for other in in_range):
            return True
        return self._search.is_right(size, present, kernel)

    def _samples(self, kernel: int, values: Sequence[int], timed: dict[int, Comparison]) -> list[int]:
        """For other kernels that serve the piece now, the value where each looks best against the piece's."""
        rivals = {value: own for value in values if (own := self._presents[value]) not in (None, kernel)}
        if not rivals:
            unknown = [value for value in values if self._presents[value] is None]
            return unknown[len(unknown) // 2 :][:1]
        expected = self._ranking.expected(self._sizes(list(rivals)), [kernel, *rivals.values()])
        leads = dict(zip(rivals, (expected[:, 1:].diagonal() - expected[:, 0]).tolist(), strict=True))
        closest: dict[int | None, int] = {}
        for value in sorted(rivals, key=lambda value: (round(leads[value], 2), value not in timed)):
            closest.setdefault(rivals[value], value)
        return [value for value in closest.values() if leads[value] < _SAFE_LEAD and value not in timed][:_SAMPLES]

    def _without_losses(self, values: Sequence[int], timed: dict[int, Comparison]) -> Iterator[list[int]]:
        """The parts that are left when each stretch goes whose present kernel was faster in a timing."""
        part: list[int] = []
        for _, own in groupby(values, self._presents.get):
            stretch = list(own)
            if any(timed[value].ratio > 1 for value in stretch if value in timed):
                yield part
                part = []
            else:
                part += stretch
        yield part

    def _challenge(self, size: Size, kernel: int) -> Winner | None:
        """A size with a row of its own is no part of a range, and keeps its kernel unless the range's is faster."""
        present = self._gpu.present(size)
        if size == self._anchor or present is None or kernel not in self._gpu.usable(size):
            return None
        self._search.compare_once(size, present, [kernel])
        return self._search.winner(size, present)


def cheapest_cuts(times: Floats, price: float) -> list[int]:
    """Where to cut the rows, so that the pieces take the least time, each in its best column, and `price` a piece."""
    sums = np.vstack([np.zeros(times.shape[1]), times.cumsum(axis=0)])
    costs, cuts = [0.0], [[0]]  # of the best way to cut the rows before each one
    for end in range(1, len(sums)):
        with_last_piece = np.add(costs, (sums[end] - sums[:end]).min(axis=1)) + price
        start = int(with_last_piece.argmin())
        costs.append(with_last_piece[start])
        cuts.append([*cuts[start], end])
    return cuts[-1]
