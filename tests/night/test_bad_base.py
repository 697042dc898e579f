"""A release never lacks base logic, whatever `on_bad_input` says."""

import pytest

import example_data as made
from helpers import CLASSIC, NAME, contents, night_here, put, sides, tuned
from tunemerge.api import InputError, merge_tree

OTHER = made.header(types="F8SS")
DAMAGE = {
    "no header": lambda text: "- [",
    "unreadable solution": lambda text: text.replace("DepthU: 64", "DepthU: [64"),
    "dangling row": lambda text: text.replace("    - [0, ", "    - [9, "),
    "does not compile": lambda text: text.replace("DepthU: 64", "DepthU: -1"),
}
STAGES = {
    "translate": {},
    "merge": {"partials": ["night", "more"]},
    "ban": {"ban": [{"where": {"DepthU": 32}, "reason": "wrong results"}]},
    "prune": {"prune": "all"},
    "convert": {"convert": {"create": "all"}},
}


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night" / NAME)
    put(tuned(64, header=OTHER), tmp_path / "base/x_F8SS_BH.yaml")
    put(tuned(128, header=OTHER, DepthU=128), tmp_path / "more/x_F8SS_BH.yaml")
    return tmp_path


def damage(path, how):
    path.write_text(DAMAGE[how](path.read_text()))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_base_file_stops_a_night_that_skips_bad_input(site, how, stage):
    damage(site / "base/x_F8SS_BH.yaml", how)
    with pytest.raises(InputError, match=r"(?s)x_F8SS_BH\.yaml: .*skips no file of the base.* below base, night"):
        night_here(site, on_bad_input="skip", **STAGES[stage])
    assert not (site / "results/current").exists()


@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_partial_is_still_skipped_and_its_base_file_ships(site, how):
    put(tuned(128, header=OTHER, StaggerU=8), site / "more/x_F8SS_BH.yaml")
    damage(site / "more/x_F8SS_BH.yaml", how)
    night_here(site, output="plain")
    assert "skipped: more/x_F8SS_BH.yaml" in night_here(site, on_bad_input="skip", partials=["night", "more"])
    assert contents(site / "results/current/library") == contents(site / "plain/current/library")


@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_file_of_an_architecture_that_is_left_out_stops_nothing(site, how):
    path = put(tuned(64, header=made.header("gfx90a")), site / "base/other.yaml")
    path.write_text(path.read_text()[:200] if how == "no header" else DAMAGE[how](path.read_text()))
    night_here(site, architectures=[CLASSIC.architecture], **STAGES["ban"], **STAGES["prune"])
    assert sides(site / "results/current/logic" / NAME) == [64, 128]


@pytest.mark.parametrize("how", ["no header", "unreadable solution", "dangling row"])
def test_the_command_and_the_api_skip_no_partial_for_a_fault_of_its_base(site, cli, how):
    damage(site / "base/x_F8SS_BH.yaml", how)
    printed = cli(
        "merge", site / "base", site / "night", site / "more", site / "out", "--on-bad-input", "skip", status=1
    )
    assert "base/x_F8SS_BH.yaml: " in printed and not (site / "out").exists()
    with pytest.raises(InputError, match=r"base/x_F8SS_BH\.yaml: "):
        merge_tree(site / "base", site / "night", site / "more", skip_bad=True)
