"""The shards' scripts, run on mock programs, and `apply` on what they leave."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from installs import DEEP, Site, logic
from manual import blocks, run_shell
from plans import write_program

from helpers import ROOT, cube

pytestmark = pytest.mark.slow

SIZES = [(900, 800, 1, 700), (1500, 1100, 4, 900), (3000, 3100, 1, 3200)]
NEIGHBOUR = (900, 800, 1, 720)
AWKWARD = "$(touch oops) `touch oops`;'\"*&"


def test_three_commands_and_the_scripts_lead_from_a_log_to_a_tuned_folder(either):
    either.log.write_text("".join(map(either.line, SIZES)))
    assert "near: 100.0%" in either.cli("coverage", either.library, either.log)
    printed = either.plan(*SIZES, shards=2)
    either.tuners.run_all(either.tasks_folder)
    assert all((either.tasks_folder / task["result"]).is_file() for task in either.table())
    *apply, _, _, _ = printed.partition("Then: tunemerge ")[2].splitlines()[0].split()
    assert "note" not in either.cli(*apply, either.output, "--architecture", "gfx942")
    assert either.depths(either.header, *SIZES, NEIGHBOUR, 1024) == [128, 128, 128, 64, 64]
    assert "exact: 100.0%" in either.cli("coverage", either.output, either.log)


def test_the_manuals_walk_runs(site):
    site.write_log(*(cube(1000 + 100 * step) for step in range(4)))
    site.tuners.list_gpus(("gfx942", 304), ("gfx942", 304))
    script = "".join(blocks(ROOT / "docs/installed-rocm.md", "sh"))
    run_shell(script, site.folder, **site.tuners.environment, LIBRARY=str(site.library))
    assert {start["HIP_VISIBLE_DEVICES"] for start in site.tuners.starts()} == {"0", "1"}
    for folder in ("tuned", "from-plan"):
        assert site.depths(site.header, 1300, library=site.folder / folder) == [128]


def test_a_failed_search_leaves_no_result_and_alone_runs_again(either):
    either.plan(*SIZES)
    either.tuners.behave(calls={1500: "crash"})
    printed = either.run(status=1)
    assert "error: 1500x1100x4x900" in printed
    assert "Memory access fault" in printed
    assert either.results() == ["3000x3100x1x3200", "900x800x1x700"]
    assert "No result yet for 1 of 3 tasks" in either.apply_plan()
    assert [row[0] for row in either.rows("m")] == [900, 3000]
    either.tuners.behave()
    either.tuners.starts()
    either.run()
    assert (either.tuners.timed(), len(either.results())) == ([1500], 3)


def test_a_shard_gives_up_on_a_bench_that_always_fails(site):
    site.plan(*(cube(side) for side in range(500, 1000, 100)))
    site.tuners.behave(kernels=dict.fromkeys((32, 64, 128), "crash"))
    assert "3 failed" in site.run(status=1)
    assert len(site.tuners.timed()) == 3


def test_a_budget_goes_to_the_most_valuable_work(site, monkeypatch):
    site.plan(*[SIZES[0]] * 1000, *SIZES[1:])
    monkeypatch.setenv("PATH", site.tuners.environment["PATH"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(time, "monotonic", lambda: 3600 * len(site.results()))
    assert "The budget is spent, with 2 tasks left." in site.cli("search", site.tasks_folder / "0", "--budget", "30m")
    assert site.results() == ["900x800x1x700"]


def test_a_search_that_was_killed_goes_on_from_its_timings(site):
    site.plan(SIZES[0])
    site.run()
    whole_run = len(site.tuners.starts())
    shutil.rmtree(site.tasks_folder / "0/results")
    timings = site.tasks_folder / "0/timings.csv"
    timings.write_text(timings.read_text().partition("confirm")[0])
    site.run()
    assert 0 < len(site.tuners.starts()) < whole_run
    site.apply_plan()
    assert site.depths(site.header, SIZES[0]) == [128]


def test_a_shard_runs_once_at_a_time_and_a_signal_stops_its_bench(site):
    site.plan(*SIZES)
    site.tuners.behave(calls={900: "hang"})
    script = site.tasks_folder / "0/run.sh"
    with site.tuners.until_a_bench_hangs(script) as (first, bench):
        site.tuners.behave()
        with subprocess.Popen([script], env=site.tuners.environment, stderr=subprocess.PIPE, text=True) as second:
            assert "waiting for it to end" in second.stderr.readline()
            first.send_signal(signal.SIGTERM)
    assert (first.returncode, second.returncode, len(site.results())) == (143, 0, 3)
    assert not os.path.exists(f"/proc/{bench}")


@pytest.mark.parametrize(
    ("arguments", "variables", "device"),
    [
        ([], {}, None),
        (["08"], {}, "8"),
        (["1"], {"HIP_VISIBLE_DEVICES": "4,6"}, "6"),
        (["0"], {"CUDA_VISIBLE_DEVICES": "5"}, "5"),
    ],
)
def test_the_search_gets_its_device_its_library_and_the_users_options(site, arguments, variables, device):
    site.plan(SIZES[0])
    site.run(*arguments, "--iters", "7", **variables, HIPBLASLT_LOG_FILE=site.log, HIPBLASLT_TENSILE_LIBPATH="other")
    start = site.tuners.starts()[0]
    assert (start.get("HIP_VISIBLE_DEVICES"), start["arguments"][-2:]) == (device, ["--iters", "7"])
    assert (len(site.results()), start.get("HIPBLASLT_LOG_FILE")) == (1, None)


def test_a_script_says_what_it_lacks(rocblas):
    rocblas.plan(SIZES[0])
    assert "neither a device's number nor an option" in rocblas.run("gpu0", status=2)
    assert "is no shard of a plan" in rocblas.cli("search", rocblas.tasks_folder, status=1)
    assert "no device 2" in rocblas.run("2", HIP_VISIBLE_DEVICES="0,1", status=1)
    assert "heeds no option" in rocblas.run("--iters", "5", status=1)
    assert "Set TUNEMERGE_BENCH" in rocblas.run(TUNEMERGE_BENCH="absent", status=1)
    assert "Set TUNEMERGE_LIBRARY" in rocblas.run(TUNEMERGE_LIBRARY="/absent", status=1)
    assert "no Tensile config" in rocblas.run("--tensile")
    assert rocblas.tuners.starts() == []


def test_a_plan_and_its_library_may_move_and_a_path_may_be_relative(site, monkeypatch):
    site.plan(SIZES[0])
    site.tasks_folder = site.tasks_folder.rename(site.folder / "moved")
    site.library = site.library.rename(site.folder / "copy")
    monkeypatch.chdir(site.folder)
    site.tuners.run("moved/0/run.sh", TUNEMERGE_LIBRARY="copy", TUNEMERGE_BENCH="mocks/hipblaslt-bench")
    site.apply_plan()
    assert site.depths(site.header, SIZES[0]) == [128]


def test_text_from_a_log_and_awkward_paths_stay_text(either, monkeypatch):
    monkeypatch.chdir(either.folder)
    either.library = either.library.rename(either.folder / f"library {AWKWARD}\n")
    either.tasks_folder = either.folder / f"-plan {AWKWARD}"
    options = ["--unknown", "--alpha", "--lda", "--activation_type", "--bias_vector --bias_type", "--a_type", ";"]
    words = ["$(touch${IFS}oops)", "`touch oops`", "=oops()"]
    either.plan(SIZES[0], *(either.line(SIZES[1], f"{option} {word}") for option in options for word in words))
    assert "oops" not in (either.tasks_folder / "0/run.sh").read_text()
    cells = [cell for name in ("tasks.csv", "left_out.csv") for row in either.table(name) for cell in row.values()]
    assert not any(str(cell).startswith("=") for cell in cells)
    copy = shutil.copy(either.tasks_folder / "array.sh", either.folder / "slurm_script")
    either.tuners.run(copy, SLURM_ARRAY_TASK_ID=0)
    assert len(either.results()) == len(either.table())
    assert "oops" not in str([(start["arguments"], start["records"]) for start in either.tuners.starts()])
    assert not list(either.folder.rglob("oops"))


def test_the_array_runs_its_own_plan_and_no_other(site, monkeypatch):
    site.plan(*SIZES, shards=2)
    copy = shutil.copy(site.tasks_folder / "array.sh", site.folder / "slurm_script")  # as Slurm does
    assert "with sbatch" in site.tuners.run(copy, status=1)
    site.tasks_folder = moved = site.tasks_folder.rename(site.folder / "moved")
    site.tasks_folder = site.folder / "other"
    site.plan(*SIZES, shards=2)
    monkeypatch.chdir(site.tasks_folder)
    assert "Shard 1 is not found" in site.tuners.run(copy, SLURM_ARRAY_TASK_ID=1, status=1)
    monkeypatch.chdir(moved)
    site.tuners.run(copy, SLURM_ARRAY_TASK_ID=1)
    assert [path.parent.name for path in moved.glob("*/results")] == ["1"]


@pytest.mark.slurm
def test_slurm_runs_each_shard_as_a_task_of_an_array(site, cluster):
    site.plan(*SIZES, shards=3)
    command = ["sbatch", "--wait", "--gres=none", "--mem=100", "plan/array.sh", "--iters", "7"]
    subprocess.run(command, cwd=site.folder, env=site.tuners.environment, check=True, timeout=300)
    starts = site.tuners.starts()
    assert {(start["SLURM_ARRAY_TASK_ID"], start["arguments"][-1]) for start in starts} == {(n, "7") for n in "012"}
    site.cli("apply", site.library, site.tasks_folder, site.output)
    assert site.depths(site.header, *SIZES) == [128] * 3


def test_a_shard_stops_if_the_bench_shows_another_gpu(either):
    either.plan(*SIZES)
    either.tuners.behave(architecture="gfx90a")
    assert "The plan is for gfx942, and the GPU is a gfx90a." in either.run(status=1)
    assert (len(either.tuners.starts()), either.results()) == (1, [])


@pytest.mark.parametrize(("name", "cu_count", "status"), [("gfx942", 304, 0), ("gfx942", 80, 1), ("gfx90a", 304, 1)])
def test_a_shard_asks_rocminfo_for_the_gpu(rocblas, name, cu_count, status):
    rocblas.plan(SIZES[0], options=["--cu-count", 304])
    rocblas.tuners.list_gpus((name, cu_count))
    assert ("The plan is for gfx942 with 304 CUs" in rocblas.run(status=status)) == bool(status)


def test_a_library_that_changes_under_a_shard_stops_it(site):
    site.plan(*SIZES)
    later = Site(site.cli, site.folder / "later")
    later.install(logic(site.header, (64, DEEP, 50.0), (1024, {}, 50.0), (2048, {"DepthU": 32}, 50.0)))
    script = f'cp "{later.library}"/*.dat "{site.library}"; exec hipblaslt-bench "$@"'
    bench = write_program(site.folder / "updating", "sh", "-c", script, "sh")
    assert "is not the build" in site.run(TUNEMERGE_BENCH=bench, status=1)
    assert site.results() == []


def test_a_search_that_timed_nothing_leaves_no_result(site):
    site.plan(SIZES[0])
    assert "has no result" in site.run("--iters", "0", status=1)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-2], lambda data: bytes(len(data))])
def test_a_damaged_result_is_named_and_made_again(site, damage):
    site.plan(*SIZES[:2], shards=2)
    site.tuners.run_all(site.tasks_folder)
    (path,) = site.tasks_folder.glob("1/results/*")
    path.write_bytes(damage(path.read_bytes()))
    printed = site.cli("apply", site.library, site.tasks_folder, site.output)
    assert f"skipped: 1/results/{path.name}" in printed
    assert "No result yet for 1 of 2 tasks" in printed
    site.plan(*SIZES[:2])
    site.tuners.starts()
    site.run()
    assert (site.tuners.starts(), len(site.results())) == ([], 2)  # its timings were kept
    assert "skipped" not in site.cli("apply", site.library, site.tasks_folder, site.output)
