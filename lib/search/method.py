"""The search: time a few dozen kernels on a size, confirm the best, and spread a winner over a range.

It asks a `Gpu` for all that it knows of kernels and times, so it runs on a table of measured times too.
"""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple, Protocol

import numpy as np

from tunemerge.gemm.shape import with_side
from tunemerge.gemm.size import Size
from tunemerge.planning.effort import CANDIDATES, FINALISTS, REPEATS, ROUNDS_FROM_NOTHING
from tunemerge.search.ranking import octaves_between
from tunemerge.search.timings import Comparison, Knowledge, Step

_NEAR = 1.0  # octaves
_CLEAR_WIN = 0.9  # a smaller lead may be the luckiest of several equal kernels, so it is timed once more
_FROM_A_NEIGHBOUR = 2  # of its best kernels
_LOOKED_AT = 64  # sizes of a range, besides the logged ones
_SAMPLES, _OWN_ROWS = 3, 4  # the most that are timed in a range
_SAFE_LEAD = 0.15  # of the estimate, as a logarithm
_SPLITS = 2  # how often a range that loses is halved


class Service(NamedTuple):
    """What the library gives a size."""

    kernel: int | None  # None where only the runtime knows
    has_own_row: bool


class Gpu(Protocol):
    """The calls of one shape, on one GPU."""

    def services(self, sizes: Sequence[Size]) -> list[Service]: ...

    def present(self, size: Size) -> int | None:
        """The kernel that the size has now. It may take a start of the bench to tell."""

    def usable(self, size: Size) -> list[int]: ...

    def time(self, size: Size, kernels: Sequence[int], repeats: int) -> tuple[dict[int, float], list[int]]:
        """The microseconds of the kernels that ran, and the kernels that crashed or hung."""

    def verify(self, size: Size, kernel: int, present: int) -> Step: ...


class Winner(NamedTuple):
    """The kernel for one size, or for all from `low` to `high`."""

    low: Size
    high: Size
    kernel: int
    comparison: Comparison  # of a range, the means over the sizes that were timed


class Search:
    def __init__(self, gpu: Gpu, known: Knowledge, min_gain: float, is_exhaustive: bool = False) -> None:
        self._gpu, self._known, self._is_exhaustive = gpu, known, is_exhaustive
        self._winning_ratio = 1 / (1 + min_gain)

    def tune(self, size: Size) -> Winner | None:
        """The size's best kernel, which may be its present one. None if that cannot be timed, as nothing compares."""
        if (present := self._gpu.present(size)) is None:
            return None
        if not (self._known.searched.get(size) and self._standings(size, present)):
            self._search(size, present)
            self._compare(size, present, self._finalists(size))
        return self._winner(size, present)

    def _search(self, size: Size, present: int) -> None:
        known = self._known
        timed, usable = known.searched[size], self._gpu.usable(size)
        others = (other for other, own in known.searched.items() if own and other != size)
        has_neighbour = any(octaves_between(size, other) <= _NEAR for other in others)
        wanted = len(usable) if self._is_exhaustive else CANDIDATES * (1 if has_neighbour else ROUNDS_FROM_NOTHING)
        while len(timed) < wanted and present not in known.failed:
            left = [each for each in usable if each not in timed and each not in known.failed]
            if not left:
                break
            first = [each for each in dict.fromkeys([present, *self._of_neighbours(size)]) if each in left]
            rest = [each for each in left if each not in first]
            chosen = rest if self._is_exhaustive else known.ranking.suggest(size, rest, CANDIDATES - len(first))
            times = self._time(size, [*first, *chosen], repeats=1)
            known.add(size, Step.SEARCH, {each: times.get(each, 0) for each in (*first, *chosen)})

    def _of_neighbours(self, size: Size) -> list[int]:
        """The best kernels of the two nearest sizes."""
        others = (key for key in self._known.compared if key[0] != size and self._known.searched.get(key[0]))
        nearest = sorted(others, key=lambda key: octaves_between(size, key[0]))[:2]
        return [kernel for key in nearest for kernel in list(self._standings(*key))[:_FROM_A_NEIGHBOUR]]

    def _finalists(self, size: Size) -> list[int]:
        """One timing is noisy, so what other sizes say of a kernel counts as much."""
        ranking = self._known.ranking
        timed = {each: us for each, us in self._known.searched[size].items() if us}
        if not timed:
            return []
        kernels = np.array(list(timed))
        scores = np.log(list(timed.values())) + ranking.modelled(size, kernels) + ranking.corrections(size)[kernels]
        best = [min(timed, key=timed.__getitem__), *kernels[np.argsort(scores)].tolist()]
        return [*list(dict.fromkeys(best))[:FINALISTS], *(each for each in self._of_neighbours(size) if each in timed)]

    def _time(self, size: Size, kernels: Sequence[int], repeats: int) -> dict[int, float]:
        times, crashed = self._gpu.time(size, kernels, repeats)
        self._known.add(size, Step.CRASHED, dict.fromkeys(crashed, 0))
        return times

    def _compare(self, size: Size, present: int, kernels: Sequence[int]) -> None:
        """Times the kernels and the present one in turn."""
        sound = [each for each in dict.fromkeys([present, *kernels]) if each not in self._known.failed]
        if kernels and present in sound and present in (times := self._time(size, sound, REPEATS)):
            self._known.add(size, Step.CONFIRM, times, present)

    def _compare_once(self, size: Size, present: int, kernels: Sequence[int]) -> None:
        compared = self._standings(size, present)
        self._compare(size, present, [each for each in kernels if each not in compared])

    def _standings(self, size: Size, present: int) -> dict[int, Comparison]:
        """The last comparison of each kernel, with the fastest first."""
        compared = self._known.compared.get((size, present), {})
        last = {kernel: own[-1] for kernel, own in compared.items() if kernel not in self._known.failed}
        return dict(sorted(last.items(), key=lambda each: each[1].ratio))

    def _winner(self, size: Size, present: int) -> Winner | None:
        for kernel in self._standings(size, present):
            if self._wins(size, present, kernel) and self._is_right(size, present, kernel):
                return Winner(size, size, kernel, self._standings(size, present)[kernel])
        return None

    def _wins(self, size: Size, present: int, kernel: int) -> bool:
        """Whether a kernel that was compared is the present one, or leads it by enough."""
        own = self._known.compared[size, present].get(kernel)
        if own and kernel != present and len(own) == 1 and _CLEAR_WIN < own[0].ratio <= self._winning_ratio:
            self._compare(size, present, [kernel])
        return own is not None and (kernel == present or own[-1].ratio <= self._winning_ratio)

    def _is_right(self, size: Size, present: int, kernel: int) -> bool:
        if kernel != present and (size, kernel) not in self._known.checked and kernel not in self._known.failed:
            self._known.add(size, self._gpu.verify(size, kernel, present), {kernel: 0})
        return kernel not in self._known.failed

    def spread(
        self, low: Size, high: Size, side: int, logged: Sequence[int], splits: int = _SPLITS
    ) -> Iterator[Winner]:
        """Winners for what lies between two tuned sizes. `logged` are values of the side, with the most time first."""
        if high[side] - low[side] < 2:
            return
        first = with_side(low, side, low[side] + 1)  # it may need one more row of tiles than `low`, as the rest do
        logged = [value for value in logged if low[side] < value < high[side]]
        values = {*logged, *np.linspace(first[side], high[side] - 1, _LOOKED_AT).astype(int).tolist()}
        sizes = [with_side(low, side, value) for value in sorted(values)]
        services = dict(zip(sizes, self._gpu.services(sizes), strict=True))
        middle = with_side(low, side, sorted(logged)[len(logged) // 2]) if logged else None
        if best := self._best_at_both_ends(first, high):
            kernel, comparisons = best
            samples = self._samples(kernel, services, high)
            middle = next((size for size in samples if self._loses(size, kernel, comparisons)), None)
            if middle is None:
                yield Winner(first, high, kernel, Comparison(*map(geometric_mean, zip(*comparisons, strict=True))))
                called = (with_side(low, side, value) for value in logged)
                own_rows = [size for size in called if services[size].has_own_row][:_OWN_ROWS]
                yield from filter(None, (self._challenge(size, kernel) for size in own_rows))
                return
        if splits and logged and middle and (winner := self.tune(middle)):
            yield winner
            yield from self.spread(low, middle, side, logged, splits - 1)
            yield from self.spread(middle, high, side, logged, splits - 1)

    def _best_at_both_ends(self, first: Size, last: Size) -> tuple[int, list[Comparison]] | None:
        ends = [(size, present) for size in (first, last) if (present := self._gpu.present(size)) is not None]
        if len(ends) < 2:
            return None
        usable = set(self._gpu.usable(first)).intersection(self._gpu.usable(last))
        rivals = [*list(self._standings(*ends[1]))[:FINALISTS], *self._of_neighbours(first)]
        for end in ends:
            self._compare_once(*end, [kernel for kernel in rivals if kernel in usable])
        at_first, at_last = (self._standings(*end) for end in ends)
        at_both = [kernel for kernel in at_last if kernel in at_first]
        for kernel in sorted(at_both, key=lambda kernel: at_first[kernel].ratio * at_last[kernel].ratio):
            if all(self._wins(*end, kernel) for end in ends) and self._is_right(*ends[1], kernel):
                return kernel, [self._standings(*end)[kernel] for end in ends]
        return None

    def _samples(self, kernel: int, services: dict[Size, Service], near: Size) -> list[Size]:
        """For other kernels that serve inside a range, the size where each looks best against the range's."""
        borrowing = {size: each.kernel for size, each in services.items() if not each.has_own_row}
        rivals = {size: own for size, own in borrowing.items() if own is not None and own != kernel}
        unknown = [size for size, own in borrowing.items() if own is None]
        if not rivals:
            return unknown[len(unknown) // 2 :][:1]
        ranking, sizes = self._known.ranking, list(rivals)
        corrections = ranking.corrections(near)
        ours, theirs = (
            ranking.modelled(sizes, own) + corrections[own] for own in ([kernel] * len(sizes), list(rivals.values()))
        )
        leads = dict(zip(sizes, (theirs - ours).tolist(), strict=True))
        closest: dict[int, Size] = {}
        for size in sorted(sizes, key=leads.__getitem__):
            closest.setdefault(rivals[size], size)
        first, *others = list(closest.values())[:_SAMPLES]
        return [first, *(size for size in others if leads[size] < _SAFE_LEAD)]

    def _loses(self, size: Size, kernel: int, comparisons: list[Comparison]) -> bool:
        """Times a sample, and adds it to the comparisons."""
        present = self._gpu.present(size)
        if present is None or present == kernel or kernel not in self._gpu.usable(size):
            return False
        self._compare_once(size, present, [kernel])
        if not (comparison := self._standings(size, present).get(kernel)):
            return kernel in self._known.failed
        comparisons.append(comparison)
        return comparison.ratio > 1 / self._winning_ratio

    def _challenge(self, size: Size, kernel: int) -> Winner | None:
        """A size with a row of its own is no part of a range, and keeps its kernel unless the range's is faster."""
        present = self._gpu.present(size)
        if present is None or kernel not in self._gpu.usable(size):
            return None
        self._compare_once(size, present, [kernel])
        return self._winner(size, present)
