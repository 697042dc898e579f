"""Planning again in one folder."""

import shutil

import pytest
from installs import DEEP, SHALLOW, logic
from mock_tuners import bench_options
from plans import rows_of

from helpers import ROOT, contents, cube
from tunemerge.planning.record import PlanRecord, notes_on_unfinished

pytestmark = pytest.mark.slow

SIZES = [cube(side) for side in (3000, 2000, 900, 800)]


def test_a_later_plan_keeps_results_and_removes_only_its_own_stale_files(site):
    site.plan(*SIZES[:3], shards=3)
    site.tuners.run_all(site.tasks_folder)
    site.tuners.starts()
    (site.tasks_folder / "2/notes.md").write_text("mine")
    assert "keeps its 3 results; the scripts pass over 3 tasks" in site.plan(*SIZES)
    assert [path.parent.name for path in site.tasks_folder.glob("*/run.sh")] == ["0"]
    assert (site.tasks_folder / "2/notes.md").read_text() == "mine"
    assert all((site.tasks_folder / task["result"]).exists() for task in site.table()[:3])
    site.run()
    assert site.tuners.timed() == [800]


@pytest.mark.parametrize("name", ["0/run.sh", "1/run.sh"])
def test_an_edited_script_is_lost_only_with_overwrite(site, name):
    site.plan(*SIZES, shards=2)
    (site.tasks_folder / name).write_text("mine")
    before = contents(site.tasks_folder)
    assert "--overwrite" in site.plan(*SIZES, status=1)
    assert contents(site.tasks_folder) == before
    site.plan(*SIZES, options=["--overwrite"])
    assert b"mine" not in contents(site.tasks_folder).values()


def test_results_of_another_library_or_gpu_do_not_mix_with_new_ones(site):
    site.plan(SIZES[0], options=["--cu-count", 80])
    site.plan(SIZES[0])
    site.run()
    assert "another library or GPU" in site.plan(SIZES[0], options=["--cu-count", 80, "--overwrite"], status=1)
    site.install(logic(site.header, (64, {}, 1.0)))
    assert "another library or GPU" in site.plan(SIZES[0], status=1)


@pytest.mark.parametrize(("text", "words"), [("[", "not as tunemerge writes it"), ('{"format": 4}', "Upgrade it")])
def test_a_record_that_is_not_understood_is_named(site, text, words):
    site.tasks_folder.mkdir()
    (site.tasks_folder / "plan.json").write_text(text)
    assert words in site.plan(SIZES[0], status=1)


def test_the_output_is_no_input(site):
    site.tasks_folder = site.library / "plan"
    assert "Choose another OUTPUT" in site.plan(SIZES[0], status=1)
    assert "is a file" in site.cli("plan", site.library, site.log, site.log, "--shards", 1, status=1)


def test_a_stored_plan_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/plan-1", tmp_path / "plan")
    assert list(notes_on_unfinished([folder])) == []
    (folder / "0/results").mkdir(parents=True)
    (folder / "0/results" / PlanRecord.load(folder).searches[0][0]).touch()
    (note,) = notes_on_unfinished([folder])
    assert f"1 of 2 tasks, in {folder}/1." in note


def test_apply_before_any_shard_has_run_says_so(site):
    site.plan(*SIZES[:2], shards=2)
    printed = site.cli("apply", site.library, site.tasks_folder, site.output, status=1)
    assert "holds no results to apply. Run the plan's scripts first." in printed


def test_the_line_that_plan_prints_for_a_tuned_folder_adds_to_it(either):
    either.plan(SIZES[0])
    either.run()
    either.cli("apply", either.library, either.tasks_folder, either.output)
    either.library, either.tasks_folder = either.output, either.folder / "second"
    printed = either.plan(*SIZES[:2])
    either.tuners.starts()
    either.run()
    assert either.tuners.timed() == [2000]
    either.cli(*printed.partition("Then: tunemerge ")[2].splitlines()[0].split())
    assert either.depths(either.header, *SIZES[:2]) == [128, 128]


def test_a_plan_runs_only_on_its_build_and_its_results_go_by_name_into_another(either):
    either.plan(*SIZES[:2])
    old = shutil.copytree(either.library, either.folder / "old")
    either.update(logic(either.header, (4096, SHALLOW, 50.0), (1024, {}, 50.0), (64, DEEP, 50.0)))
    assert "is not the build that this plan is for" in either.run(status=1)
    assert either.tuners.starts() == []
    either.run(TUNEMERGE_LIBRARY=old)
    either.apply_plan()
    assert either.depths(either.header, *SIZES[:2]) == [128, 128]


def test_searches_and_apply_have_the_plans_workspace(site):
    for options, workspace in (([], 76 << 20), (["--workspace", "32M"], 32 << 20)):
        shutil.rmtree(site.tasks_folder, ignore_errors=True)
        site.plan(SIZES[0], options=options)
        site.run()
        assert {bench_options(start["arguments"])["workspace"] for start in site.tuners.starts()} == {str(workspace)}
    site.cli("apply", site.library, site.tasks_folder, site.output)
    assert [line["workspace"] for line in rows_of(site.output / "tuning.csv")] == [str(32 << 20)]


@pytest.mark.parametrize("options", [["--workspace", "32M"], ["--cu-count", 80], ["--no-atomics"]], ids=str)
def test_timings_under_other_conditions_are_not_recalled(rocblas, options):
    rocblas.plan(SIZES[0], options=["--atomics"])
    rocblas.run()
    rocblas.tuners.starts()
    shutil.rmtree(rocblas.tasks_folder / "0/results")
    rocblas.plan(SIZES[0], options=["--atomics", *options])
    rocblas.run()
    assert rocblas.tuners.timed() == [3000]
