"""The search and the spreading of its winners, on a GPU that is a formula."""

import math
import random
from itertools import combinations, pairwise

import numpy as np
import pytest

from tunemerge.search.bench import typical
from tunemerge.search.method import Search, Service
from tunemerge.search.ranking import Kernel
from tunemerge.search.spreading import Spreading, cheapest_cuts
from tunemerge.search.timings import Knowledge, Step

CUS, TOKENS = 64, 1
TILES = [(m, n) for m in (64, 128, 256) for n in (32, 64, 96, 128, 160, 192, 256)]


def at(tokens):
    return (2048, tokens, 1, 2048)


class Gpu:
    """A kernel takes whole rounds of tiles, times a slowness of its own."""

    def __init__(self, tiles, slowness, present=lambda tokens: 0, noise=0.0, seed=0):
        self.kernels = [Kernel(str(n), f"k_N{n}", f"k_N{n}", tile, 64, 1) for n, tile in enumerate(tiles)]
        self.slowness, self._present, self.noise, self.chance = slowness, present, noise, random.Random(seed)
        self.own_rows, self.wrong, self.crashing, self.surprises = set(), set(), set(), {}
        self.timed, self.verified, self.kept = [], [], []

    def true_time(self, size, kernel):
        (m, n, _, k), (rows, columns) = size, self.kernels[kernel].tile
        rounds = math.ceil(math.ceil(m / rows) * math.ceil(n / columns) / CUS)
        usual = rounds * k * (rows * columns + 30 * (rows + columns)) * self.slowness[kernel] / 1e6
        return usual * self.surprises.get((n, kernel), 1)

    def services(self, sizes):
        return [Service(self.present(size), size[TOKENS] in self.own_rows) for size in sizes]

    def present(self, size):
        return self._present(size[TOKENS])

    def usable(self, size):
        return list(range(len(self.kernels)))

    def time(self, size, kernels, repeats):
        self.timed += [(size, kernel) for kernel in kernels]
        times = {
            kernel: typical(
                self.true_time(size, kernel) * self.chance.lognormvariate(0, self.noise) for _ in range(repeats)
            )
            for kernel in kernels
            if kernel not in self.crashing
        }
        return times, [kernel for kernel in kernels if kernel in self.crashing]

    def verify(self, size, kernel, present):
        self.verified.append(kernel)
        return Step.WRONG if kernel in self.wrong else Step.VERIFIED

    def search(self, is_exhaustive=False):
        known = Knowledge("p", self.kernels, CUS, self.kept.extend)
        known.recall(list(self.kept))
        return Search(self, known, 0.02, is_exhaustive)

    def spread(self, first, last, logged=(), share=0.5):
        search = self.search()
        search.tune(at(last))
        winners = Spreading(search, at(last), TOKENS, first, last, logged).winners(share)
        return [(each.low[TOKENS], each.high[TOKENS], each.kernel) for each in winners]


def alike(*slowness, **more):
    return Gpu([(128, 128)] * len(slowness), slowness, **more)


def varied(seed, count=20, **more):
    chance = random.Random(seed)
    tiles = TILES * count
    return Gpu(tiles, [chance.uniform(1, 1.4) for _ in tiles], seed=seed, **more)


@pytest.mark.parametrize(("slowness", "winner"), [(0.99, 0), (0.97, 1)])
def test_a_winner_needs_two_percent_and_is_verified(slowness, winner):
    gpu = alike(1, slowness)
    assert gpu.search().tune(at(1000)).kernel == winner
    assert gpu.verified == [1] * winner


def test_a_present_kernel_that_is_the_best_is_rarely_replaced_under_noise():
    gpus = [alike(1, *[1.005] * 60, noise=0.02, seed=seed) for seed in range(60)]
    assert sum(gpu.search().tune(at(1000)).kernel != 0 for gpu in gpus) <= 2


@pytest.mark.parametrize("fault", ["wrong", "crashing"])
def test_a_faulty_kernel_costs_only_itself_and_is_not_tried_on_another_size(fault):
    gpu = alike(1, 0.5, 0.8)
    getattr(gpu, fault).add(1)
    assert gpu.search().tune(at(1000)).kernel == 2
    gpu.timed.clear()
    assert gpu.search().tune(at(1100)).kernel == 2
    assert (at(1100), 1) not in gpu.timed


def test_a_size_whose_present_kernel_crashes_has_no_winner():
    gpu = alike(1, 0.5)
    gpu.crashing.add(0)
    assert gpu.search().tune(at(1000)) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_few_dozen_candidates_come_near_the_best_of_hundreds(seed):
    gpu = varied(seed, noise=0.02)
    search, losses = gpu.search(), []
    for size in map(at, (512, 640, 768, 1024, 1280, 1536)):
        best = min(gpu.true_time(size, kernel) for kernel in gpu.usable(size))
        losses.append(gpu.true_time(size, search.tune(size).kernel) / best - 1)
    assert np.mean(losses) < 0.04
    assert len(set(gpu.timed)) < 6 * 50


def test_an_exhaustive_search_times_every_kernel():
    gpu = varied(0)
    gpu.search(is_exhaustive=True).tune(at(1000))
    assert len(set(gpu.timed)) == len(gpu.kernels)


def test_a_search_that_starts_again_times_nothing_twice():
    gpu = varied(0)
    first = gpu.search().tune(at(1000))
    gpu.timed.clear()
    assert (gpu.search().tune(at(1000)), gpu.timed) == (first, [])


def test_a_range_is_cut_where_a_round_of_tiles_fills_if_its_share_pays_for_that():
    def gpu():
        return Gpu([(128, 128), (128, 160), (128, 192)], [3, 1, 1])

    assert gpu().spread(513, 768) == [(513, 640, 1), (641, 768, 2)]
    assert gpu().spread(513, 768, share=0.00001) == [(513, 768, 2)]


def test_a_range_whose_kernel_gains_too_little_is_dropped():
    assert alike(1, 0.995).spread(513, 640) == []
    assert alike(1, 0.9).spread(513, 640) == [(513, 640, 1)]


def test_a_stretch_whose_present_kernel_is_faster_inside_a_range_keeps_it():
    gpu = alike(1, 0.8, 0.83, present=lambda tokens: 2 if 545 <= tokens <= 576 else 0)
    gpu.surprises = {(tokens, 2): 0.5 for tokens in range(545, 577)}
    (first, below, kernel), (above, last, other) = gpu.spread(513, 640)
    assert (first, last, kernel, other) == (513, 640, 1, 1)
    assert 540 < below < 545
    assert above == 577


def test_a_kernel_that_loses_at_the_lower_end_does_not_get_that_end():
    gpu = alike(1, 0.5, present=lambda tokens: 0)
    gpu.surprises = {(513, 1): 2.2}
    assert gpu.spread(513, 640) == []


def test_a_logged_size_with_a_row_of_its_own_changes_only_by_a_timing_of_its_own():
    gpu = alike(1, 0.8, 0.9, present=lambda tokens: 2 if tokens in (560, 576) else 0)
    gpu.own_rows, gpu.surprises = {560, 576}, {(576, 2): 0.5}
    assert gpu.spread(513, 640, logged=[560, 576]) == [(513, 640, 1), (560, 560, 1), (576, 576, 2)]


def test_a_range_takes_no_kernel_that_fails_verification():
    gpu = Gpu([(128, 128), (128, 160), (128, 192)], [3, 1, 1])
    gpu.wrong.add(1)
    assert {kernel for _, _, kernel in gpu.spread(513, 768)} == {2}


@pytest.mark.parametrize("seed", range(4))
def test_ranges_never_overlap_and_get_most_of_the_gain_of_searching_each_size(seed):
    chance = random.Random(seed)
    defaults = [chance.randrange(len(TILES) * 4) for _ in range(8)]
    gpu = varied(seed, count=4, present=lambda tokens: defaults[tokens // 100 % 8], noise=0.02)
    ranges = gpu.spread(1025, 1536)
    assert all(one[1] < other[0] for one, other in pairwise([(0, 1024), *ranges, (1537, 0)]))
    tuned = {tokens: kernel for first, last, kernel in ranges for tokens in range(first, last + 1)}
    sizes = list(map(at, range(1025, 1537, 7)))
    before = np.array([gpu.true_time(size, gpu.present(size)) for size in sizes])
    after = np.array([gpu.true_time(size, tuned.get(size[TOKENS], gpu.present(size))) for size in sizes])
    best = np.array([min(gpu.true_time(size, kernel) for kernel in gpu.usable(size)) for size in sizes])
    assert (before - after).sum() > 0.85 * (before - best).sum()
    assert (after / before).max() < 1.1


@pytest.mark.parametrize("seed", range(20))
def test_no_other_cuts_are_cheaper(seed):
    times = np.random.default_rng(seed).random((6, 3))

    def cost(cuts):
        return sum(times[start:end].sum(axis=0).min() + 0.2 for start, end in pairwise(cuts))

    others = ([0, *inner, 6] for count in range(6) for inner in combinations(range(1, 6), count))
    assert cost(cheapest_cuts(times, 0.2)) == pytest.approx(min(map(cost, others)))
