"""A night removes only what a night made."""

import shutil

import pytest

from helpers import NAME, ROOT, contents, night_here, put, run_night, sides, tuned
from tunemerge.api import InputError
from tunemerge.release import manifest as release


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night" / NAME)
    return tmp_path


def releases(site):
    return {each.name for each in (site / "results/releases").iterdir()}


def publish(site, number, **settings):
    night_here(site, merge={"min_gain": number / 100}, keep_releases=1, **settings)
    return (site / "results/current").resolve()


@pytest.mark.slow
def test_the_users_own_folders_may_have_our_names(tmp_path):
    put(tuned(64), tmp_path / "work/logic" / NAME)
    put(tuned(128), tmp_path / "work/0123456789abcdef" / NAME)
    for name in ("rejected/node7.txt", "rejected/reports/mine.txt", "cache/a/data", "releases/v1/manifest.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    for gain in (0.1, 0.2):
        run_night(tmp_path, base="work/logic", partials=["work"], output=".", keep_releases=1, merge={"min_gain": gain})
    assert before.items() <= contents(tmp_path).items()
    assert sides(tmp_path / "current/logic" / NAME) == [64, 128]
    assert len(list((tmp_path / "work").iterdir())) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "base/out"}, "lies inside the base"),
        ({"base": "work", "output": "."}, "work: lies inside the base"),
        ({"output": "mine"}, "mine/current: is not a link to a release"),
        ({"output": "out{day}"}, "Snakemake takes { for part of a placeholder"),
    ],
)
def test_an_output_that_cannot_be_ours_is_refused_before_anything_is_written(site, settings, message):
    shutil.copytree(site / "base", site / "work")
    (site / "mine").mkdir()
    (site / "mine/current").symlink_to("../base")
    before = set(site.glob("*/*"))
    assert message in run_night(site, status=1, **settings)
    assert {path for path in site.glob("*/*") if ".snakemake" not in path.parts} == before


def test_expiry_spares_copies_links_edits_and_inputs(site, capsys):
    first = publish(site, 1)
    shutil.copytree(first, first.with_name("signed-off"))
    first.with_name("stable").symlink_to("signed-off")
    edited = publish(site, 2)
    (edited / "approval.txt").write_text("signed")
    source = publish(site, 3)
    assert "stays since it was edited" in capsys.readouterr().err
    last = publish(site, 4, partials=[f"results/releases/{source.name}/logic"])
    assert releases(site) == {"signed-off", "stable", edited.name, source.name, last.name}
    assert releases(site) - {publish(site, 5).name} >= {"signed-off", "stable", edited.name}
    assert not source.exists()


def test_an_edited_release_is_set_aside_when_it_is_built_again(site, capsys):
    first = publish(site, 1)
    (first / "logic" / NAME).write_text("my edit")
    assert publish(site, 1) == first
    assert release.faults_of(first) == []
    assert (first.with_name(f"{first.name}.edited-1") / "logic" / NAME).read_text() == "my edit"
    assert "had been edited" in capsys.readouterr().err


def test_a_gate_leaves_the_users_files_in_rejected_alone(site, capsys):
    put(tuned(64, speed=10.0, DepthU=32), site / "night" / NAME)
    failing = {"merge": {"policy": "forced"}, "gates": {"max_loss": 0}}
    with pytest.raises(InputError):
        night_here(site, **failing)
    (site / "results/rejected/why.txt").write_text("mine")
    night_here(site)
    assert list(contents(site / "results/rejected")) == ["why.txt"]
    (site / "results/rejected/changes.patch").write_text("mine")
    with pytest.raises(InputError):
        night_here(site, **failing)
    assert (site / "results/rejected/changes.patch").read_text() == "mine"
    assert "Report: results/work/" in capsys.readouterr().err


@pytest.mark.slow
def test_an_output_folder_of_the_first_version_goes_on_working(site):
    stored, output = ROOT / "tests/stored/format-1/release", site / "results"
    name = release.Manifest.load(stored).release
    shutil.copytree(stored, output / "releases" / name)
    (output / "current").symlink_to(f"releases/{name}")
    shutil.copytree(stored / "reports", output / "rejected/reports")
    shutil.copy(stored / "changes.patch", output / "rejected")
    (output / "work/0123abcd-01ab23").mkdir(parents=True)
    (output / "work/0123abcd-01ab23/plan.bin").write_bytes(b"\x80")
    run_night(site, base="results/current/logic", keep_releases=1)
    assert name in releases(site)
    run_night(site, keep_releases=1)
    assert len(releases(site)) == len(list((output / "work").iterdir())) == 1
    assert not (output / "rejected").exists()
