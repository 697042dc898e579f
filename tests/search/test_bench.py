"""Which kernels are blamed when a start of the bench fails."""

import random
from types import SimpleNamespace

import pytest

from helpers import CLASSIC
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.runtime.calls import call_for
from tunemerge.search.bench import BenchFailed, Ending, Reading, ShapeOnGpu
from tunemerge.search.method import Service
from tunemerge.search.timings import Step
from tunemerge.targets.registry import target_named

SIZE, PRESENT = (4096, 4096, 1, 4096), 0


def gpu_with(crashing=(), refused=()):
    """A kernel takes one microsecond more than its number."""

    def read(start):
        readings = []
        for kernel in start.kernels:
            if kernel in crashing:
                return readings, Ending("fault", "ended with status 134")
            readings += [] if kernel in refused else [Reading(kernel, kernel + 1.0, Step.VERIFIED)]
        return readings, Ending("", "")

    candidates = SimpleNamespace(
        call=call_for(CLASSIC, target_named("tensile-4.43")),
        services=lambda calls: [Service(PRESENT, False) for _ in calls],
        usable=lambda call: range(40),
    )
    return ShapeOnGpu(SimpleNamespace(read=read, candidates=candidates), WorkloadCall)


@pytest.mark.parametrize("seed", range(50))
def test_exactly_the_crashing_kernels_are_blamed_and_all_that_run_are_timed(seed):
    chance = random.Random(seed)
    kernels = chance.sample(range(40), chance.choice([1, 2, 5, 32]))
    crashing, refused = ({each for each in kernels if each != PRESENT and chance.random() < 0.4} for _ in range(2))
    times, crashed = gpu_with(crashing, refused).time(SIZE, kernels, chance.choice([1, 7]))
    assert sorted(crashed) == sorted(crashing)
    assert times == {kernel: kernel + 1 for kernel in {*kernels} - crashing - refused}


def test_no_kernel_is_blamed_where_none_runs():
    with pytest.raises(BenchFailed, match="status 134"):
        gpu_with(crashing=range(40)).time(SIZE, [5, 6, 7, 8], 1)
    with pytest.raises(BenchFailed, match="status 134"):
        gpu_with(crashing=range(40)).verify(SIZE, 5, PRESENT)


@pytest.mark.parametrize("refused", [[], [PRESENT]])
def test_a_kernel_that_crashes_its_check_is_blamed_whether_or_not_the_present_one_takes_the_smaller_size(refused):
    assert gpu_with([5], refused).verify(SIZE, 5, PRESENT) == Step.CRASHED
