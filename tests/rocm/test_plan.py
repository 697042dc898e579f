"""From a log to a tuned folder, with the real runtimes and as much of upstream's programs as runs without a GPU."""

import os
import random
from itertools import product

import pytest
from plans import TUNEMERGE, Tuners, hipblaslt_line, rocblas_line, rows_of, winners_in, write_program
from real_rocm import (
    HIPBLASLT,
    HIPBLASLT_7_2,
    ROCBLAS,
    bench_variables,
    installed,
    launch,
    upstream_tensile,
    whole_logic,
)

from helpers import ledger_of

pytestmark = pytest.mark.rocm
SCALE = int(os.environ.get("TUNEMERGE_PLANS", "1"))
TRANSPOSES = ("NN", "NT", "TN", "TT")
LITE_TYPES = [
    *((given, given, output, "f32_r") for given in ("f16_r", "bf16_r", "f8_r") for output in (given, "f32_r")),
    ("f8_r", "bf8_r", "bf16_r", "f32_r"),
    ("f32_r", "f32_r", "f32_r", "f32_r"),
    ("f64_r", "f64_r", "f64_r", "f64_r"),
    ("i8_r", "i8_r", "i32_r", "i32_r"),
    ("f16_r", "f16_r", "f16_r", "f32_bf16_r"),
]
LITE_EXTRAS = [
    "",
    "--beta 1 --alpha -1",
    "--bias_vector --bias_type f32_r",
    "--bias_vector --bias_type f32_r --activation_type gelu --alpha 0.125",
    "--activation_type swish --scaleAlpha_vector",
    "--scaleA 1 --scaleB 1",
    "--scaleA 1 --scaleB 1 --scaleC 1 --scaleD 1",
    "--scaleA 2 --scaleB 2",
    "--activation_type gelu --use_e",
    "--activation_type gelu --use_e --gradient",
    "--bias_vector --bias_type f32_r --bias_source b --gradient",
    "--lda 8192 --ldb 8192 --ldc 4096 --ldd 4096",
]
CLASSIC_TYPES = [
    *((name, name, name) for name in ("f16_r", "f32_r", "f64_r", "f32_c", "f64_c")),
    *((given, output, "f32_r") for given in ("f16_r", "bf16_r") for output in (given, "f32_r")),
    ("i8_r", "i32_r", "i32_r"),
]


def random_size(chance):
    m, n, k = (chance.choice([1, 8, 8, 64]) * chance.randint(3, 60) for _ in range(3))
    return m, n, chance.choice([1, 1, 1, 6]), k


def varied_log(build, count):
    """Each line has a size of its own. A library has no kernel for many of them."""
    chance = random.Random(5)
    if build == HIPBLASLT:
        kinds, line = list(product(LITE_EXTRAS, TRANSPOSES, LITE_TYPES)), hipblaslt_line
    else:
        forms = ["", "_batched", "_strided_batched"]
        kinds, line = list(product(["", "--beta 1"], [*TRANSPOSES, "CN"], CLASSIC_TYPES, forms)), rocblas_line
    sizes = sorted({random_size(chance) for _ in range(count)})
    return {size: line(size, *chance.choice(kinds)) for size in sizes}


def make_plan(cli, folder, build, lines, gpu, *options):
    (folder / "model.log").write_text("".join(lines))
    cli("plan", installed(build), folder / "model.log", folder / "plan", "--shards", 2, "--share", 1, *gpu, *options)
    return rows_of(folder / "plan/tasks.csv")


@pytest.mark.parametrize(
    ("build", "architecture", "cu_count", "logging"),
    [
        (ROCBLAS, "gfx908", "120", ("ROCBLAS_LAYER", "2", "ROCBLAS_LOG_BENCH_PATH")),
        (HIPBLASLT, "gfx1100", "96", ("HIPBLASLT_LOG_MASK", "32", "HIPBLASLT_LOG_FILE")),
    ],
)
def test_the_runtime_launches_what_the_searches_of_its_own_log_found(
    cli, tmp_path, monkeypatch, build, architecture, cu_count, logging
):
    gpu, library, log = (
        ["--architecture", architecture, "--cu-count", cu_count],
        installed(build),
        tmp_path / "real.log",
    )
    sizes = [(256 * side, 768, batch, 1280 + 64 * side) for side in (1, 3, 6) for batch in (1, 3)]
    others = [(m, n, batch, k + 32) for m, n, batch, k in sizes]
    with monkeypatch.context() as environment:
        environment.setenv(*logging[:2])
        environment.setenv(logging[2], str(log))
        launch(build, library, sizes, *gpu)
    tasks = make_plan(cli, tmp_path, build, log.read_text(), gpu, "--include-tuned")
    tuners = Tuners(tmp_path / "mocks")
    tuners.behave(architecture=architecture, files=f"*Type_HH_HPA_*Ailk_Bljk*{architecture}.dat")
    tuners.run_all(tmp_path / "plan", **(bench_variables(architecture, cu_count) if build == HIPBLASLT else {}))
    cli("apply", library, tmp_path / "plan", tmp_path / "tuned", *gpu)
    assert sorted(task["size"] for task in tasks) == sorted(sizes)
    before, after = (launch(build, each, sizes + others, *gpu) for each in (library, tmp_path / "tuned"))
    winners = winners_in(tmp_path / "plan")
    assert [call["kernel"] for call in after[: len(sizes)]] == [winners[size] for size in sizes]
    assert after[: len(sizes)] != before[: len(sizes)]
    assert after[len(sizes) :] == before[len(sizes) :]


def test_tune_with_the_real_bench_makes_other_tokens_faster_on_the_pretend_clock(tmp_path):
    library, log, tuned = installed(HIPBLASLT_7_2), tmp_path / "model.log", tmp_path / "tuned"
    gpu, tuners = ["--architecture", "gfx1100", "--cu-count", "48"], Tuners(tmp_path / "mocks")
    variables = bench_variables("gfx1100", 48, HIPBLASLT_7_2)
    log.write_text("".join(hipblaslt_line((1024, tokens, 1, 512)) for tokens in range(130, 250, 20)))
    printed = tuners.run(*TUNEMERGE, "tune", library, log, tuned, *gpu, **variables, STAND_IN_NOISE=0.01)
    assert f"export HIPBLASLT_TENSILE_LIBPATH={tuned}" in printed

    def microseconds(folder, tokens):
        _, *call = hipblaslt_line((1024, tokens, 1, 512)).split()
        output = tuners.run(variables["TUNEMERGE_BENCH"], *call, **variables, HIPBLASLT_TENSILE_LIBPATH=folder)
        return float(output.split()[-1].rpartition(",")[2])

    for tokens in (130, 181, 230):
        assert microseconds(tuned, tokens) < microseconds(library, tokens)


@pytest.mark.parametrize(
    ("build", "architecture", "cu_count", "count"),
    [
        (ROCBLAS, "gfx908", 120, 4),
        (ROCBLAS, "gfx90a", 110, 4),
        (HIPBLASLT, "gfx1100", 96, 24),
        (HIPBLASLT, "gfx908", 120, 24),
    ],
)
def test_upstream_runs_every_config_and_apply_takes_its_results(cli, tmp_path, build, architecture, cu_count, count):
    tensile = write_program(tmp_path / "Tensile", *upstream_tensile(build))
    gpu = ["--architecture", architecture, "--cu-count", cu_count]
    lines = varied_log(build, count * SCALE).values()
    tasks = make_plan(cli, tmp_path, build, lines, gpu, "--logic", whole_logic(build), "--neighbours", 3)
    Tuners(tmp_path / "mocks").run_all(tmp_path / "plan", "--tensile", TUNEMERGE_TENSILE=tensile)
    cli("apply", installed(build), tmp_path / "plan", tmp_path / "tuned", *gpu)
    ledger = ledger_of(tmp_path / "tuned")
    live = ledger[ledger["library"] == "live"]
    configured = {task["size"] for task in tasks if task["config"]}
    assert set(ledger[["m", "n", "batch", "k"]].itertuples(index=False, name=None)) == configured
    assert len(live) > len(configured) / 2  # upstream derives a few older kernels differently
