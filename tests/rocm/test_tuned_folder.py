"""Tuned folders as people use them, with the real runtimes and the real hipblaslt-bench."""

import csv
import random
import shutil
from pathlib import Path

import pytest
from plans import Tuners, winners_in
from real_rocm import HIPBLASLT, ROCBLAS, bench_variables, installed, launch

from helpers import ledger_of

pytestmark = pytest.mark.rocm
GPU = ["--architecture", "gfx90a", "--cu-count", "104"]
AS_PYTORCH = [*GPU, "--transposes", "TN", "--workspace", str(76 << 20)]


def test_two_models_go_into_one_folder_whose_copy_launches_every_winner_and_no_banned_kernel(
    cli, tmp_path, monkeypatch
):
    chance, library, tuned = random.Random(3), installed(HIPBLASLT), tmp_path / "tuned"
    models = [
        ([(m, chance.randint(100, 3000), 1, k) for m, k in shapes for _ in range(2)], options)
        for shapes, options in (
            ([(6144, 4096), (4096, 14336), (1024, 28672)], AS_PYTORCH),
            ([(2304, 768), (768, 12288)], [*AS_PYTORCH, "--bias"]),
        )
    ]
    winners = {}
    for number, (sizes, options) in enumerate(models):
        log, plan = tmp_path / f"{number}.log", tmp_path / f"plan{number}"
        with monkeypatch.context() as environment:
            environment.setenv("HIPBLASLT_LOG_MASK", "32")
            environment.setenv("HIPBLASLT_LOG_FILE", str(log))
            launch(HIPBLASLT, library, sizes, *options)
        source = tuned if number else library
        cli("plan", source, log, plan, *GPU, "--shards", 1, "--share", 1)
        Tuners(tmp_path / "mocks").run_all(plan, **bench_variables("gfx90a", 104))
        cli("apply", source, plan, tuned, *GPU)
        winners |= winners_in(plan)
    assert len(winners) >= len(models[0][0])

    def launched(folder):
        return {
            size: call
            for sizes, options in models
            for size, call in zip(sizes, launch(HIPBLASLT, folder, sizes, *options), strict=True)
        }

    def shipped():
        cli("apply", tuned, tuned, "--copy", *GPU[:2])
        shutil.rmtree(tmp_path / "elsewhere", ignore_errors=True)
        copy = shutil.copytree(tuned, tmp_path / "elsewhere", symlinks=True, copy_function=shutil.copyfile)
        assert not any(map(Path.is_symlink, copy.iterdir()))
        cli("verify", copy)
        return copy

    before = launched(shipped())
    assert {size: call["kernel"] for size, call in before.items()}.items() <= winners.items()
    others = [(chance.randint(1, 9000), chance.randint(1, 9000), 1, chance.randint(1, 9000)) for _ in range(300)]
    usual = launch(HIPBLASLT, library, others, *AS_PYTORCH)
    banned = [next(iter(before.values())), *usual[:5]]
    cli("apply", tuned, tuned, *(word for call in banned for word in ("--ban", call["index"])))
    kernels, copy = {call["kernel"] for call in banned}, shipped()
    for size, call in launched(copy).items():
        assert (call["status"], call["kernel"] in kernels) == ("0", False)
        assert call == before[size] or before[size]["kernel"] in kernels
    assert not [
        call
        for call in launch(HIPBLASLT, copy, others, *AS_PYTORCH)
        if call["status"] != "0" or call["kernel"] in kernels
    ]
    cli("check", copy)


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (ROCBLAS, "--architecture gfx908 --cu-count 120"),
        (ROCBLAS, "--architecture gfx90a --cu-count 104 --transposes NT"),
        (HIPBLASLT, "--architecture gfx1151 --cu-count 20 --types ss"),  # no table answers, so it tries all solutions
    ],
)
def test_the_runtime_never_launches_a_banned_kernel(cli, tmp_path, build, options):
    chance, options = random.Random(4), options.split()
    sizes = [
        (8 * chance.randint(1, 600), 8 * chance.randint(1, 600), 1, 8 * chance.randint(1, 600)) for _ in range(200)
    ]
    before = launch(build, installed(build), sizes, *options)
    kernels = {call["kernel"] for call in before[:4]}
    cli(
        "apply",
        installed(build),
        tmp_path / "tuned",
        *options[:2],
        *(word for each in kernels for word in ("--ban", each)),
    )
    after = launch(build, tmp_path / "tuned", sizes, *options)
    assert {call["status"] for call in after} == {"0"}
    assert kernels.isdisjoint(call["kernel"] for call in after)
    with open(tmp_path / "tuned/tuning.csv") as record:
        assert {line["kernel"] for line in csv.DictReader(record)} == kernels
    assert set(ledger_of(tmp_path / "tuned")["outcome"]) <= {"removed"}
