"""Which calls get a task, in which shard, and what the bench programs are told."""

import json
import random
from collections import Counter

import pytest
from installs import logic
from mock_tuners import bench_options
from plans import hipblaslt_line, rocblas_line

import example_data as made
from helpers import contents, cube

SIZE = (900, 800, 1, 700)


def test_the_fewest_tasks_that_hold_the_share_of_the_untuned_work(either):
    calls = [cube(4096), cube(1000), *[cube(500)] * 24, cube(600), cube(100)]
    printed = either.plan(*calls, options=["--share", 0.9])
    assert [(task["m"], task["calls"]) for task in either.table()] == [("500", "24"), ("1000", "1")]
    left_out = {row["m"]: row["why"] for row in either.table("left_out.csv")}
    assert left_out == {"4096": "tuned already", "600": "below the share", "100": "below the share"}
    assert "planned 2 25 5.5%" in " ".join(printed.split())
    either.plan(*calls, options=["--share", 1, "--include-tuned"])
    assert [task["m"] for task in either.table()] == ["4096", "500", "1000", "600", "100"]


@pytest.mark.parametrize("seed", range(3))
def test_each_call_is_listed_once_and_no_move_would_balance_the_shards_better(site, seed):
    chance = random.Random(seed)
    calls = [cube(chance.choice([64, 5000 + 8 * chance.randrange(2000)])) for _ in range(80)]
    site.plan(*calls, shards=seed + 3, options=[])
    tasks = site.table()
    assert {row["size"]: int(row["calls"]) for row in tasks + site.table("left_out.csv")} == Counter(calls)
    costs = [[float(task["cost"]) for task in tasks if task["shard"] == str(shard)] for shard in range(seed + 3)]
    assert sum(map(sum, costs)) == pytest.approx(1, abs=1e-4)
    assert all(sum(own) - min(own) <= min(map(sum, costs)) + 1e-5 for own in costs)
    first = contents(site.tasks_folder)
    site.plan(*chance.sample(calls, len(calls)), shards=seed + 3, options=[])
    assert contents(site.tasks_folder) == first


def test_a_search_costs_more_for_a_larger_call_or_more_kernels_and_not_for_more_calls(site):
    other = made.header(dialect="tensilelite", kind="GridBased")
    site.install(
        logic(site.header, (64, {}, 1.0)), logic(other, *[(8 * n, {"GlobalSplitU": n}, 1.0) for n in (1, 2, 3)])
    )
    site.plan(*[cube(9000)] * 50, site.line(cube(9001), transposes="NN"), cube(10000))
    assert [task["m"] for task in sorted(site.table(), key=lambda task: float(task["cost"]))] == [
        "9000",
        "10000",
        "9001",
    ]


def test_calls_that_one_row_would_serve_are_one_task_which_times_the_most_frequent(site):
    site.plan(SIZE, *[site.line(SIZE, "--bias_vector --bias_type f32_r")] * 3, site.line(SIZE, "--lda 4096"))
    assert [(task["calls"], task["features"]) for task in site.table()] == [("5", "S bias")]


@pytest.mark.parametrize(
    ("line", "why", "detail"),
    [
        (hipblaslt_line(SIZE, transposes="TT"), "no kernel", "the library"),
        (rocblas_line(SIZE), "unknown", "the call is to rocBLAS"),
        (hipblaslt_line(SIZE, "--alpha 0"), "cannot be searched", "no product"),
        (hipblaslt_line((0, 8, 1, 8)), "no kernel", "empty"),
    ],
)
def test_a_call_without_a_task_has_its_reason(site, line, why, detail):
    printed = site.plan(line)
    assert "There is nothing to tune" in printed
    assert detail in printed
    (row,) = site.table("left_out.csv")
    assert (row["why"], site.table()) == (why, [])
    assert detail in row["detail"]
    assert not list(site.tasks_folder.rglob("*.sh"))


def test_a_flag_that_the_tuner_cannot_set_leaves_its_call_out(rocblas):
    rocblas.plan(rocblas.line(SIZE, "--flags 2"))
    assert [row["detail"] for row in rocblas.table("left_out.csv")] == [
        "rocblas-gemm-tune cannot set use_cu_efficiency"
    ]


def test_hipblaslt_bench_is_given_the_logged_call(site):
    more = "--lda 704 --ldb 720 --ldc 904 --ldd 904 --stride_a 0 --any_stride --alpha 0.125 --beta -1"
    line = site.line(
        (900, 800, 3, 700), f"{more} --bias_vector --bias_type f16_r --algo_method index --solution_index 1"
    )
    site.plan(line, options=["--workspace", "32M"])
    site.run()
    (start,) = site.tuners.starts()
    assert " ".join(f"{name}={value}" for name, value in bench_options(start["arguments"]).items()) == (
        "m=900 n=800 k=700 transA=T transB=N batch_count=3 alpha=2 beta=-1 lda=704 ldb=720 ldc=904 ldd=904 stride_a=0 "
        "stride_b=576000 stride_c=723200 stride_d=723200 any_stride=1 a_type=f16_r b_type=f16_r c_type=f16_r "
        "d_type=f16_r compute_type=f32_r bias_vector=1 bias_type=f16_r workspace=33554432 algo_method=all "
        "print_kernel_info=1 cold_iters=10 iters=50 rotating=512 skip_slow_solution_ratio=0.5"
    )


@pytest.mark.parametrize(("batch", "function"), [(1, "rocblas_gemm_ex"), (3, "rocblas_gemm_strided_batched_ex")])
def test_rocblas_gemm_tune_is_given_the_logged_call(rocblas, batch, function):
    rocblas.plan(rocblas.line((900, 800, batch, 700), "--lda 704 --beta 1e-05 --atomics_not_allowed"))
    record = json.loads((rocblas.tasks_folder / "0/run.sh").read_text().split("'- ")[1].split("'")[0])
    expected = {"rocblas_function": function, "transA": "T", "M": 900, "N": 800, "K": 700, "batch_count": batch}
    expected |= {"lda": 704, "ldb": 700, "beta": 2, "compute_type": "f32_r", "atomics_mode": "atomics_not_allowed"}
    assert record.items() >= expected.items()
    assert record.get("stride_a") == (704 * 900 if batch > 1 else None)


def test_what_has_no_effect_is_said(site):
    printed = site.plan(SIZE, shards=8, options=["--neighbours", 2, "--types", "bf16"])
    for words in ("fewer shards than 8", "--neighbours has no effect", "--types has no effect"):
        assert words in printed
