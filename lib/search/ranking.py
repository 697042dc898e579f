"""Which kernels are worth timing on a size: the time model, corrected by all that has been timed so far."""

from collections import defaultdict
from collections.abc import Sequence
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.size import Size
from tunemerge.library.kernel_names import key_of, tokens_of
from tunemerge.runtime.time_model import estimated_time

Floats = NDArray[np.float64]
Numbers = NDArray[np.intp]

# How far a trait may move a kernel from the model, as the deviation of the time's logarithm.
_SPREAD_OF_A_TILE, _SPREAD_OF_A_TOKEN, _SPREAD_OF_A_KERNEL = 0.15, 0.04, 0.08
_NOISE = 0.08  # what no trait explains
_LARGEST_SURPRISE = 1.0  # a stall must not condemn all kernels that share a trait
_PASSES = 4
_NEAR_SIZES = 32  # whose timings are looked at
_SHORTLIST = 2000
# A kernel is held back for each chosen one with its code or its tile, since the model may be wrong about them all.
_SAME_CODE, _SAME_TILE = 0.1, 0.02


class Kernel(NamedTuple):
    """A solution, as far as the search knows it."""

    id: str
    name: str  # with its launch settings
    symbol: str  # of its code, which other solutions may share
    tile: tuple[int, int]
    depth: int
    split: int  # as the time model takes it


class _Trait(NamedTuple):
    """A way to sort kernels into groups, such as by one token of their names."""

    groups: Numbers  # of each kernel
    spread: float


def octaves_between(first: Size, second: Size) -> float:
    return sum(abs(log2(one / other)) for one, other in zip(first, second, strict=True))


class Ranking:
    """The kernels of one problem, which are known by their positions."""

    def __init__(self, kernels: Sequence[Kernel], cu_count: int) -> None:
        self._cu_count = cu_count
        self._tiles = np.array([each.tile for each in kernels])
        self._depths, self._splits = np.array([(each.depth, each.split) for each in kernels]).T
        self._traits = _traits(kernels)
        self._codes = _numbered([(each.symbol, each.split) for each in kernels])
        self._tile_numbers = _numbered([each.tile for each in kernels])
        self._surprises: dict[Size, dict[int, float]] = defaultdict(dict)  # the logarithm of measured over modelled
        self._random = np.random.default_rng(0)

    def _modelled(self, sizes: Sequence[Size], kernels: Sequence[int] | Numbers) -> Floats:
        own = self._tiles[kernels], self._depths[kernels], self._splits[kernels]
        return np.log(estimated_time(np.array(sizes)[:, None], *own, self._cu_count))

    def learn(self, size: Size, times: dict[int, float]) -> None:
        surprises = np.log(list(times.values())) - self._modelled([size], list(times))[0]
        self._surprises[size].update(zip(times, surprises.tolist(), strict=True))

    def expected(self, sizes: Sequence[Size], kernels: Sequence[int] | Numbers) -> Floats:
        """The logarithms of the times, in no unit, with a row for each size. The sizes must be near one another."""
        effects, _ = self._fit(sizes[-1])
        return self._modelled(sizes, kernels) + self._summed(effects)[kernels]

    def _summed(self, effects: Sequence[Floats]) -> Floats:
        each_trait = (effect[trait.groups] for trait, effect in zip(self._traits, effects, strict=True))
        return sum(each_trait, np.zeros(len(self._tiles)))

    def suggest(self, sizes: Sequence[Size], among: Sequence[int], count: int) -> list[int]:
        """The kernels that may be fastest. Each is the best of one draw from what is known, so doubts get tried too."""
        effects, doubts = self._fit(sizes[-1])
        kernels = np.array(among, np.intp)
        expected = self._modelled(sizes, kernels).mean(axis=0) + self._summed(effects)[kernels]
        shortlist = np.argsort(expected, kind="stable")[:_SHORTLIST]
        kernels, count = kernels[shortlist], min(count, len(shortlist))
        draws = np.tile(expected[shortlist], (count, 1))
        boldness = np.linspace(0, 1, count)[:, None]
        for trait, doubt in zip(self._traits, doubts, strict=True):
            draws += (boldness * self._random.normal(0, doubt, (count, len(doubt))))[:, trait.groups[kernels]]
        chosen: list[int] = []
        handicaps, codes, tiles = np.zeros(len(kernels)), self._codes[kernels], self._tile_numbers[kernels]
        for draw in draws:
            chosen.append(best := int((draw + handicaps).argmin()))
            handicaps += _SAME_CODE * (codes == codes[best]) + _SAME_TILE * (tiles == tiles[best])
            handicaps[best] = np.inf
        return [int(kernel) for kernel in kernels[chosen]]

    def _fit(self, size: Size) -> tuple[list[Floats], list[Floats]]:
        """The effect of each trait's groups, and how far that may be off. Timings of near sizes count most."""
        effects = [np.zeros(trait.groups.max() + 1) for trait in self._traits]
        doubts = [np.full(len(effect), trait.spread) for trait, effect in zip(self._traits, effects, strict=True)]
        if not self._surprises:
            return effects, doubts
        near = sorted(self._surprises, key=lambda other: octaves_between(size, other))[:_NEAR_SIZES]
        counts = [len(self._surprises[each]) for each in near]
        kernels = np.array([kernel for each in near for kernel in self._surprises[each]])
        left = np.array([surprise for each in near for surprise in self._surprises[each].values()])
        places = np.repeat(np.arange(len(near)), counts)
        nearness = np.array([1 / (1 + octaves_between(size, each)) ** 2 for each in near])
        weights = nearness[places] / _NOISE**2
        for _ in range(_PASSES):
            left -= (np.bincount(places, left) / counts)[places]  # the model knows no unit
            left = left.clip(-_LARGEST_SURPRISE, _LARGEST_SURPRISE)
            for at, trait in enumerate(self._traits):
                groups, effect = trait.groups[kernels], effects[at]
                left += effect[groups]
                certainty = np.bincount(groups, weights, len(effect)) + trait.spread**-2
                effects[at], doubts[at] = np.bincount(groups, weights * left, len(effect)) / certainty, certainty**-0.5
                left -= effects[at][groups]
        return effects, doubts


def _traits(kernels: Sequence[Kernel]) -> list[_Trait]:
    tokens = [{key_of(token): token for token in tokens_of(each.name)} for each in kernels]
    keys = sorted({key for own in tokens for key in own})
    columns: list[tuple[Sequence[object], float]] = [
        ([each.split for each in kernels], _SPREAD_OF_A_TILE),
        ([each.tile for each in kernels], _SPREAD_OF_A_TILE),
        *(([own.get(key) for own in tokens], _SPREAD_OF_A_TOKEN) for key in keys),
        ([(each.tile, each.split) for each in kernels], _SPREAD_OF_A_KERNEL),
        ([each.symbol for each in kernels], _SPREAD_OF_A_KERNEL),
    ]
    traits = (_Trait(_numbered(values), spread) for values, spread in columns)
    return [trait for trait in traits if trait.groups.any()]


def _numbered(values: Sequence[object]) -> Numbers:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.array([numbers[value] for value in values])
