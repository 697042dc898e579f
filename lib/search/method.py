"""The search of one size: time a few dozen kernels, confirm the best, and verify the winner.

It asks a `Gpu` for all that it knows of kernels and times, so it runs on a table of measured times too.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tunemerge.gemm.size import Size
from tunemerge.planning.effort import FEWEST_CANDIDATES, FINALISTS, MOST_CANDIDATES, REPEATS, candidates_among
from tunemerge.search.ranking import octaves_between
from tunemerge.search.timings import Comparison, Knowledge, Step

_NEAR = 1.0  # octaves
_CLEAR_WIN = 0.9  # a smaller lead may be the luckiest of several equal kernels, so it is timed once more
_FROM_A_NEIGHBOUR = 2  # of its best kernels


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
        self.gpu, self.known, self._is_exhaustive = gpu, known, is_exhaustive
        self.winning_ratio = 1 / (1 + min_gain)

    def tune(self, size: Size) -> Winner | None:
        """The size's best kernel, which may be its present one. None if that cannot be timed, as nothing compares."""
        if (present := self.gpu.present(size)) is None:
            return None
        if not (self.known.searched.get(size) and self.standings(size, present)):
            self.compare(size, present, self.finalists(size, present, [size]))
        return self.winner(size, present)

    def finalists(self, size: Size, present: int, meant_for: Sequence[Size], rivals: Sequence[int] = ()) -> list[int]:
        """Times candidates on a size, `rivals` among them, and returns those that look best for the sizes meant."""
        self._time_candidates(size, present, meant_for, rivals)
        timed = {each: us for each, us in self.known.searched[size].items() if us}
        if not timed:
            return []
        ranking, kernels = self.known.ranking, np.array(list(timed))
        expected = ranking.expected([*meant_for, size], kernels)
        for_all, here = expected[:-1].mean(axis=0), expected[-1]
        carried_over = np.log(list(timed.values())) + for_all - here
        # One timing is noisy, so what other sizes say of a kernel counts as much.
        best = kernels[[carried_over.argmin(), *np.argsort(carried_over + for_all)]].tolist()
        return [*list(dict.fromkeys(best))[:FINALISTS], *(each for each in self._of_neighbours(size) if each in timed)]

    def _time_candidates(self, size: Size, present: int, meant_for: Sequence[Size], rivals: Sequence[int]) -> None:
        known = self.known
        timed, usable = known.searched[size], self.gpu.usable(size)
        others = (other for other, own in known.searched.items() if own and other != size)
        has_neighbour = any(octaves_between(size, other) <= _NEAR for other in others)
        wanted = candidates_among(len(usable)) if has_neighbour else MOST_CANDIDATES
        at_once = wanted if has_neighbour else FEWEST_CANDIDATES  # with nothing to go by, each few teach the next
        while (self._is_exhaustive or len(timed) < wanted) and present not in known.failed:
            left = [each for each in usable if each not in timed and each not in known.failed]
            if not left:
                break
            first = [each for each in dict.fromkeys([present, *rivals, *self._of_neighbours(size)]) if each in left]
            rest = [each for each in left if each not in first]
            chosen = rest if self._is_exhaustive else known.ranking.suggest(meant_for, rest, at_once - len(first))
            times = self._time(size, [*first, *chosen], repeats=1)
            known.add(size, Step.SEARCH, {each: times.get(each, 0) for each in (*first, *chosen)})

    def _of_neighbours(self, size: Size) -> list[int]:
        """The best kernels of the two nearest sizes."""
        others = (key for key in self.known.compared if key[0] != size and self.known.searched.get(key[0]))
        nearest = sorted(others, key=lambda key: octaves_between(size, key[0]))[:2]
        return [kernel for key in nearest for kernel in list(self.standings(*key))[:_FROM_A_NEIGHBOUR]]

    def _time(self, size: Size, kernels: Sequence[int], repeats: int) -> dict[int, float]:
        times, crashed = self.gpu.time(size, kernels, repeats)
        self.known.add(size, Step.CRASHED, dict.fromkeys(crashed, 0))
        return times

    def compare(self, size: Size, present: int, kernels: Sequence[int]) -> None:
        """Times the kernels and the present one in turn."""
        sound = [each for each in dict.fromkeys([present, *kernels]) if each not in self.known.failed]
        if kernels and present in sound and present in (times := self._time(size, sound, REPEATS)):
            self.known.add(size, Step.CONFIRM, times, present)

    def compare_once(self, size: Size, present: int, kernels: Sequence[int]) -> None:
        compared = self.standings(size, present)
        self.compare(size, present, [each for each in kernels if each not in compared])

    def standings(self, size: Size, present: int) -> dict[int, Comparison]:
        """The last comparison of each kernel, with the fastest first."""
        compared = self.known.compared.get((size, present), {})
        last = {kernel: own[-1] for kernel, own in compared.items() if kernel not in self.known.failed}
        return dict(sorted(last.items(), key=lambda each: each[1].ratio))

    def winner(self, size: Size, present: int) -> Winner | None:
        for kernel in self.standings(size, present):
            if self._wins(size, present, kernel) and self.is_right(size, present, kernel):
                return Winner(size, size, kernel, self.standings(size, present)[kernel])
        return None

    def _wins(self, size: Size, present: int, kernel: int) -> bool:
        """Whether a kernel that was compared is the present one, or leads it by enough."""
        own = self.known.compared[size, present][kernel]
        if kernel != present and len(own) == 1 and _CLEAR_WIN < own[0].ratio <= self.winning_ratio:
            self.compare(size, present, [kernel])
        return kernel == present or own[-1].ratio <= self.winning_ratio

    def is_right(self, size: Size, present: int, kernel: int) -> bool:
        if kernel != present and (size, kernel) not in self.known.checked and kernel not in self.known.failed:
            self.known.add(size, self.gpu.verify(size, kernel, present), {kernel: 0})
        return kernel not in self.known.failed
