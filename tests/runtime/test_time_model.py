import runpy

import numpy as np
import pytest

from helpers import REAL, ROOT, cube, needs_real_data
from tunemerge.runtime.time_model import AUTOMATIC_SPLIT, FITTED, MUCH_SLOWER, STREAM_K, estimated_time, usual_cu_count

DEEP = (64, 64, 1, 65536)


def time_of(size, tile=(64, 64), depth=64, split=1, cu_count=304):
    return float(estimated_time(size, tile, depth, split, cu_count))


def test_a_large_size_wants_a_large_tile_and_a_small_size_a_small_one():
    assert time_of(cube(8192), (32, 32)) > 2 * time_of(cube(8192), (256, 256))
    assert time_of((32, 32, 1, 1024), (256, 256)) > 2 * time_of((32, 32, 1, 1024), (32, 32))


def test_a_split_pays_only_where_cus_are_idle():
    assert time_of(DEEP, split=16) < time_of(DEEP) / 4
    assert time_of((8192, 8192, 1, 1024), split=16) > 2 * time_of((8192, 8192, 1, 1024))


def test_an_automatic_split_fills_the_cus_and_leaves_three_steps_to_each_piece():
    for size, pieces in ((DEEP, 304), ((64, 64, 1, 64 * 12), 4), (cube(8192), 1)):
        assert time_of(size, split=AUTOMATIC_SPLIT) == time_of(size, split=pieces)


def test_stream_k_does_not_pay_for_a_last_round_that_is_nearly_empty():
    size = (64 * 305, 64, 1, 8192)
    assert time_of(size, split=STREAM_K) < 0.6 * time_of(size)
    assert time_of(DEEP, split=STREAM_K) == time_of(DEEP, split=AUTOMATIC_SPLIT)


def test_a_gpu_that_states_no_cu_count_has_the_usual_one():
    assert [usual_cu_count("gfx942"), usual_cu_count("gfx942", True), usual_cu_count("fallback")] == [304, 228, 64]


@pytest.mark.parametrize("seed", range(5))
def test_estimates_are_finite_and_never_fall_as_a_size_grows(seed):
    chance = np.random.default_rng(seed)
    sizes = np.floor(2 ** chance.uniform(-1, 40, (200, 1, 4)))
    kernels = chance.choice([0, 16, 224], (30, 2)), chance.choice([0, 8, 64], 30)
    times = estimated_time(sizes, *kernels, chance.choice([AUTOMATIC_SPLIT, STREAM_K, 1, 5], 30), 110)
    assert times.shape == (200, 30) and np.isfinite(times).all() and (times > 0).all()
    splits, larger = chance.integers(1, 9, 30), sizes + chance.integers(0, 99, sizes.shape)
    assert (estimated_time(larger, *kernels, splits, 110) >= estimated_time(sizes, *kernels, splits, 110)).all()


@pytest.mark.slow
@needs_real_data
def test_costs_from_other_gpus_catch_nine_in_ten_large_slowdowns_more_precisely_than_shapes_do():
    flags = runpy.run_path(str(ROOT / "benchmarks/flags.py"))
    gpus = [flags["made_up_changes"](REAL / f"timings/{name}.csv", count) for name, count in flags["CU_COUNTS"].items()]
    for gpu in gpus:
        flagged = gpu.estimated_slowdowns(flags["fit"]([each for each in gpus if each is not gpu])) >= MUCH_SLOWER
        assert flagged[gpu.slowdowns > 2].mean() >= 0.9
        assert (gpu.slowdowns[flagged] > 1.2).mean() > (gpu.slowdowns[gpu.flagged_by_shape()] > 1.2).mean()
    assert flags["fit"](gpus) == pytest.approx(FITTED, rel=0.03)
