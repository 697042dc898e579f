"""The way for PyTorch's wheels: a plan's anchors as a file for TunableOp, and its results as ranges."""

import os
import shlex
import subprocess
import sys

import pytest
from installs import Site, logic
from plans import hipblaslt_line, write_program

import example_data as made
from tunemerge.formats.calls import read_workload

UNTUNED = "tunableop_untuned.csv"
# Stands in for PyTorch. It tunes as it does, and always finds the solution that the test names.
MOCK_TUNABLE = """
import os

def tune_gemm_in_file(name):
    setting = lambda name: os.environ.get("PYTORCH_TUNABLEOP_" + name, "")
    assert setting("ENABLED") == setting("TUNING") == "1"
    (backend,) = [each for each in ("Rocblas", "Hipblaslt") if setting(each.upper() + "_ENABLED") != "0"]
    number = int(os.environ["WINNER"]) + (backend == "Rocblas")
    with open(setting("FILENAME").replace("%d", "0"), "w") as results:
        print("Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-", file=results)
        for line in open(name):
            print(f"{line.strip()},Gemm_{backend}_{number},0.01", file=results)
"""


def rows(site):
    return (site.tasks_folder / UNTUNED).read_text().splitlines()


def test_the_printed_commands_lead_from_a_log_to_live_ranges(either, monkeypatch):
    site, tokens = either, range(200, 520, 3)
    site.tasks_folder = site.folder / "my plan"
    monkeypatch.chdir(site.folder)
    printed = site.plan(*((2048, n, 1, 1024) for n in tokens), shards=2)
    tune, apply = (line.strip() for line in printed.splitlines() if line.startswith(("  (cd", "  tunemerge")))
    assert sorted(call.size for call in read_workload(site.tasks_folder / UNTUNED).calls) == sorted(
        task["size"] for task in site.table()
    )
    (site.folder / "wheel/torch/cuda").mkdir(parents=True)
    (site.folder / "wheel/torch/cuda/tunable.py").write_text(MOCK_TUNABLE)
    write_program(site.folder / "wheel/python", sys.executable)
    variables = {"PATH": f"{site.folder}/wheel:{os.defpath}", "PYTHONPATH": f"{site.folder}/wheel"}
    [winner] = site.records(site.header, 64, library=site.library)
    subprocess.run(["bash", "-c", tune], env=variables | {"WINNER": str(winner["index"])}, check=True)
    assert apply.endswith("--spread n")
    site.cli(*shlex.split(apply)[1:])
    assert set(site.depths(site.header, *((2048, n, 1, 1024) for n in range(200, 520)))) == {128}
    assert 128 not in site.depths(site.header, (2048, 1100, 1, 1024), (2000, 300, 1, 1024))
    assert "with no result" not in site.cli("apply", site.library, site.tasks_folder, site.output)


def test_each_operator_has_the_row_that_pytorch_writes(site):
    printed = site.plan(
        hipblaslt_line((512, 48, 1, 256), "--lda 1024"),
        hipblaslt_line((640, 48, 1, 256), "--bias_vector --bias_type f16_r"),
        (768, 48, 6, 256),
    )
    assert sorted(rows(site)) == [
        "GemmAndBiasTunableOp_Half_TN,tn_640_48_256_ld_256_256_640",
        "GemmStridedBatchedTunableOp_Half_TN,tn_768_48_256_B_6_ld_256_256_768",
        "GemmTunableOp_Half_TN,tn_512_48_256_ld_256_256_512",
    ]
    assert ("--spread" in printed, "leaves out" in printed) == (False, False)


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ((512, 1, 1, 256), "skips a side of 1"),
        (hipblaslt_line((512, 48, 1, 256), "--bias_vector --bias_type f32_r"), "no operator"),
        (hipblaslt_line((512, 48, 2, 256), "--bias_vector --bias_type f16_r"), "no operator"),
    ],
)
def test_a_call_that_the_file_cannot_hold_is_named(site, call, why):
    (line,) = [line for line in site.plan(call, (640, 48, 1, 256)).splitlines() if "leaves out 1 task (512x" in line]
    assert (why in line, len(rows(site))) == (True, 1)
    assert "TunableOp cannot stand in" in site.plan(call)
    assert not (site.tasks_folder / UNTUNED).exists()


def test_fp8_calls_are_scaled_ones_unless_pytorch_would_raise_an_error(cli, tmp_path):
    site = Site(cli, tmp_path)
    header = made.header(types="F8SS", dialect="tensilelite", kind="GridBased", TransposeA=True, UseScaleAB="Scalar")
    site.install(logic(header, (64, {}, 5.0)))
    types = ("f8_r", "f8_r", "f32_r", "f32_r")
    calls = [hipblaslt_line((m, 7, 1, 256), "--scaleA 1 --scaleB 1", types=types) for m in (512, 520)]
    (tmp_path / "model.log").write_text("".join(calls))
    assert "leaves out 1 task (520x" in cli(
        "plan", site.library, tmp_path / "model.log", tmp_path / "plan", "--share", 1
    )
    assert (tmp_path / "plan" / UNTUNED).read_text() == (
        "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_float_TN,tn_512_7_256_ld_256_256_512_rw_0_bias_None\n"
    )


def test_tune_names_this_way_where_there_is_no_bench_program(site, monkeypatch):
    monkeypatch.setenv("TUNEMERGE_BENCH", str(site.folder / "absent"))
    site.log.write_text(site.line((512, 48, 1, 256)))
    printed = site.cli("tune", site.library, site.log, site.output, status=1)
    assert "TunableOp" in printed
    assert not site.output.exists()
    monkeypatch.chdir(site.folder)
    site.cli(*shlex.split(printed.split("`")[1])[1:])
    assert len(rows(site)) == 1
