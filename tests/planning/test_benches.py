"""What a search asks of each bench program, and what it makes of kernels that misbehave there."""

import pytest
from mock_tuners import bench_options

pytestmark = pytest.mark.slow

SIZE, OTHER = (3000, 3100, 1, 3200), (3500, 3600, 1, 3700)  # they borrow the kernel of depth 32


def search(site, *calls, options=(), **behaviour):
    """What the search printed, and the depths that the calls then have."""
    site.plan(*calls)
    site.tuners.behave(**behaviour)
    printed = site.run(*options)
    site.apply_plan()
    return printed, site.depths(site.header, *calls)


def test_hipblaslt_bench_is_given_the_logged_call(site):
    more = "--lda 704 --ldb 720 --ldc 904 --ldd 904 --stride_a 0 --any_stride --alpha 0.125 --beta -1"
    line = site.line(
        (900, 800, 3, 700), f"{more} --bias_vector --bias_type f16_r --algo_method index --solution_index 1"
    )
    site.plan(line, options=["--workspace", "32M"])
    site.run()
    given = bench_options(site.tuners.starts()[0]["arguments"])
    assert int(given.pop("iters")) > int(given.pop("cold_iters")) > 0
    assert " ".join(f"{name}={value}" for name, value in given.items()) == (
        "m=900 n=800 k=700 transA=T transB=N batch_count=3 alpha=2 beta=-1 lda=704 ldb=720 ldc=904 ldd=904 stride_a=0 "
        "stride_b=576000 stride_c=723200 stride_d=723200 any_stride=1 a_type=f16_r b_type=f16_r c_type=f16_r "
        "d_type=f16_r compute_type=f32_r bias_vector=1 bias_type=f16_r workspace=33554432 algo_method=all "
        "print_kernel_info=1 use_gpu_timer=1 flush=1 rotating=512"
    )


@pytest.mark.parametrize(("batch", "function"), [(1, "gemm_ex"), (3, "gemm_strided_batched_ex")])
def test_rocblas_bench_is_given_the_logged_call(rocblas, batch, function):
    line = rocblas.line((900, 800, batch, 700), "--lda 704 --beta 1e-05 --atomics_not_allowed --flags 2")
    rocblas.plan(line, options=["--workspace", "8M"])
    rocblas.run(ROCBLAS_LAYER=2, ROCBLAS_USE_HIPBLASLT=1)
    start = rocblas.tuners.starts()[0]
    assert (start.get("ROCBLAS_LAYER"), start["ROCBLAS_USE_HIPBLASLT"], len(start["records"])) == (None, "0", 3)
    record = start["records"][0]
    expected = {"function": function, "transA": "T", "M": 900, "N": 800, "K": 700, "batch_count": batch, "flags": 2}
    expected |= {"lda": 704, "ldb": 700, "beta": 2, "compute_type": "f32_r", "atomics_mode": "atomics_not_allowed"}
    expected |= {"initialization": "hpl", "user_allocated_workspace": 8 << 20}
    assert record.items() >= expected.items()
    assert record.get("stride_a") == (704 * 900 if batch > 1 else None)
    assert 1 < record["flush_batch_count"] <= record["iters"]


@pytest.mark.parametrize("version", ["4.4.1", "5.2.0"])
def test_rocblas_bench_is_told_solutions_as_its_version_counts_them_and_a_refused_one_never_wins(rocblas, version):
    _, depths = search(rocblas, SIZE, rocblas=version, kernels={128: "refused"})
    assert depths == [64]


def test_rocblas_bench_runs_every_repeat_of_a_kernel(rocblas):
    search(rocblas, SIZE)
    records = max((start["records"] for start in rocblas.tuners.starts()), key=len)
    assert len({str(each) for each in records}) == len(records) > len({each["solution_index"] for each in records})


def test_a_rocblas_bench_that_cannot_read_yaml_is_explained(rocblas):
    rocblas.plan(SIZE, OTHER)
    rocblas.tuners.behave(has_generator=False)
    assert "It needs rocblas_gentest.py" in rocblas.run(status=1)
    assert len(rocblas.tuners.starts()) == 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("wrong", "computes a wrong result"),
        ("nan", "computes a wrong result"),
        ("crash", "crashes or hangs the bench"),
        ("hang", "crashes or hangs the bench"),
    ],
)
def test_a_bad_kernel_costs_only_itself_and_is_named(either, fault, words):
    options = ["--timeout", "1s"] * (fault == "hang")
    printed, depths = search(either, (900, 800, 1, 700), options=options, kernels={128: fault}, microseconds={32: 600})
    assert depths == [32]
    assert f"Solution {either.index(either.header, 64)} {words}" in printed


def test_a_kernel_that_crashed_is_not_tried_on_the_next_size(rocblas):
    search(rocblas, SIZE, OTHER, kernels={128: "crash"})
    bad = rocblas.index(rocblas.header, 64) + 1
    records = [record for start in rocblas.tuners.starts() for record in start["records"]]
    assert len({record["M"] for record in records if record["solution_index"] == bad}) == 1


def test_a_size_whose_present_kernel_crashes_keeps_it_and_says_so(either):
    either.plan(SIZE)
    either.tuners.behave(kernels={32: "crash"})
    assert "its present kernel could not be timed" in either.run()
    either.apply_plan()
    assert either.depths(either.header, SIZE) == [32]


def test_a_check_that_gives_no_answer_for_any_kernel_is_told(either):
    printed, depths = search(either, SIZE, kernels=dict.fromkeys((32, 64, 128), "nan"))
    assert depths == [128]
    assert "could not check the results of 1 of the winners" in printed


def test_a_lead_within_the_noise_changes_no_kernel(either):
    printed, depths = search(either, SIZE, microseconds={32: 100, 64: 99, 128: 99})
    assert (depths, "no faster kernel" in printed) == ([32], True)
