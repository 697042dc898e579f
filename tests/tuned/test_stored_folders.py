"""Tuned folders and plans that a released version wrote still open. The files in stored/ are never written again."""

import json
import os
import shutil
import sys

import pytest
from installs import ABSENT, DEEP, SHALLOW, Site, logic
from plans import Tuners, rows_of

import example_data as made
from helpers import ROOT

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
WITH_BIAS = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4])
PLAIN, BIASED, PLANNED = (900, 800, 1, 700), (700, 800, 1, 700), (3000, 3100, 1, 3200)


@pytest.fixture
def site(cli, tmp_path):
    """In format 1, `first` was made from `installed` with logic, and `tuned` from `first` with two searches."""
    shutil.copytree(ROOT / "tests/stored/tuned-1", tmp_path, dirs_exist_ok=True)
    for folder in (tmp_path / "first", tmp_path / "tuned"):
        text = (folder / "applied.json").read_text().replace("/site", str(tmp_path))
        (folder / "applied.json").write_text(text)
        manifest = json.loads(text)
        for name, (_, mtime) in manifest["installed"].items():
            source = os.path.realpath(os.path.join(manifest["library"], name))
            os.utime(source, ns=(mtime, mtime))
            if name not in manifest["written"]:
                (folder / name).symlink_to(source)
    return Site(cli, tmp_path)


def update(site):
    shutil.rmtree(site.library)
    site.install(
        logic(WITH_BIAS, (512, {"DepthU": 8}, 0.0), (64, ABSENT, 0.0)),
        logic(GRID, (4096, SHALLOW, 5.0), (1024, {}, 5.0), (64, DEEP, 5.0), (8, {"DepthU": 256}, 5.0)),
    )


def require_its_tuning(site, library=None):
    assert site.depths(GRID, 1024, PLAIN, library=library) == [128, 16]
    assert site.depths(WITH_BIAS, BIASED, library=library) == [8]
    assert site.records(GRID, 256, library=library)[0]["sizeMapping"]["globalSplitU"] == 2


@pytest.mark.parametrize(
    ("library", "output"), [("installed", "tuned"), ("tuned", "tuned"), ("tuned", "new"), ("tuned", "first")]
)
def test_a_folder_of_format_1_loses_no_tuning(site, library, output):
    require_its_tuning(site)
    site.cli("apply", site.folder / library, site.folder / "plan", site.folder / output)
    require_its_tuning(site, site.folder / output)
    assert site.depths(GRID, PLANNED, library=site.folder / output) == [128]
    site.cli("verify", site.folder / output)


def test_a_folder_of_format_1_is_carried_over_an_update_that_came_first(site):
    update(site)
    site.cli("verify", site.output, status=1)
    assert "a plan for another build" in site.cli("apply", site.library, site.folder / "plan", site.output, status=1)
    site.cli("apply", site.library, site.output)
    assert (site.depths(GRID, 1024, PLAIN), site.depths(WITH_BIAS, BIASED)) == ([128, 16], [8])
    assert [row["size"] for row in rows_of(site.output / "reports/tune-again.csv")] == [(256, 256, 1, 256)]


def test_a_plan_of_format_1_keeps_its_results(site):
    options = ["--shards", 1, "--share", 1, "--cu-count", 304]
    printed = site.cli("plan", site.library, site.folder / "model.log", site.folder / "plan", *options)
    assert "keeps its 1 result" in printed
    site.cli("apply", site.library, site.folder / "plan", site.folder / "new")
    assert site.depths(GRID, PLANNED, library=site.folder / "new") == [128]


def test_the_search_leaves_an_older_plan_to_its_own_scripts(site):
    assert "is an older plan" in site.cli("search", site.folder / "plan/0", status=1)


def test_a_folder_and_a_plan_of_format_2_open(site):
    shutil.rmtree(site.output)
    shutil.copytree(ROOT / "tests/stored/tuned-2", site.folder, dirs_exist_ok=True)
    stored = (site.output / "tuning.csv").read_text()
    assert "1 of 2 tasks" in site.cli("apply", site.library, site.folder / "plan", site.output)
    require_its_tuning(site)
    assert site.depths(GRID, PLANNED, 4096) == [128, 128]
    assert set(stored.splitlines()) <= set((site.output / "tuning.csv").read_text().splitlines())


def test_a_plan_of_format_3_gives_its_results_and_goes_on_from_its_timings(site):
    """Its first two tasks have results, with a range between them. The third has only its timings."""
    plan, tuned = shutil.copytree(ROOT / "tests/stored/plan-3", site.folder / "plan-3"), site.folder / "new"
    assert "1 of 3 tasks" in site.cli("apply", site.library, plan, tuned)
    assert site.depths(GRID, PLANNED, (3000, 3300, 1, 3200), PLAIN, library=tuned) == [128, 128, 64]
    tuners = Tuners(site.folder / "mocks")
    tuners.run(sys.executable, "-m", "tunemerge", "search", plan / "0", TUNEMERGE_LIBRARY=site.library)
    assert tuners.starts() == []
    assert "No result yet" not in site.cli("apply", site.library, plan, tuned)
    assert site.depths(GRID, PLAIN, library=tuned) == [128]


def test_a_record_with_ranges_opens(site):
    shutil.rmtree(site.output)
    stored = ROOT / "tests/stored/ranges-2/tuning.csv"
    site.cli("apply", site.library, stored, site.output)
    assert (site.output / "tuning.csv").read_text() == stored.read_text()
    assert site.depths(GRID, *((900, n, 1, 700) for n in (401, 799, 1600, 10**6))) == [128, 128, 128, 64]
