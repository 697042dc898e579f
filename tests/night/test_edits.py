"""Rule 10 in a night: a source with a `since`."""

import json
import shutil
import subprocess

import pytest
from by_depth import BAD, BF16, BY_VALUE, GOOD, OTHER, TN, as_bf16, depths, kernel, logic_by_params

import example_data as made
from helpers import NAME, contents, cube, ledger_of, night_here, put, run_night, sides
from tunemerge.api import load
from tunemerge.night.plan import Shares
from tunemerge.util.errors import InputError

OLD = ((64, GOOD, 50.0), (128, GOOD, 50.0), (256, GOOD, 50.0))
EDIT = {"path": "edited", "since": "old"}


def rows(path):
    found = load(path)
    return {row.size[0]: found.solutions[row.position].params["DepthU"] for row in found.rows}


@pytest.fixture
def folder(tmp_path):
    """The edit gives 64 another kernel, removes 128 and adds 512. The base has added 1024."""
    put(logic_by_params(*OLD), tmp_path / "old" / NAME)
    put(logic_by_params((64, BAD, 40.0), OLD[2], (512, BAD, 5.0)), tmp_path / "edited" / NAME)
    put(logic_by_params(*OLD, (1024, OTHER, 5.0)), tmp_path / "base" / NAME)
    return tmp_path


@pytest.fixture
def release(folder):
    return folder / "results/current"


@pytest.mark.slow
def test_rows_files_and_headers_reach_every_output(folder, release, cli):
    gone, renamed = logic_by_params(*OLD, header=TN), logic_by_params(*OLD, header=made.header("gfx90a"))
    for tree in ("base", "old"):
        put(gone, folder / tree / "gone.yaml")
        put(renamed, folder / tree / "name.yaml")
        put(logic_by_params(*OLD, header=made.header(types="F8SS")), folder / tree / "header.yaml")
    put(renamed, folder / "edited/renamed.yaml")
    put(logic_by_params(*OLD, header=made.header(types="F8SS", cu_count=80)), folder / "edited/header.yaml")
    put(logic_by_params(OLD[0], header=made.header(TransposeB=True)), folder / "edited/new.yaml")
    printed = run_night(folder, partials=[EDIT])
    assert set(contents(release / "logic")) == {NAME, "header.yaml", "new.yaml", "renamed.yaml"}
    assert rows(release / "logic" / NAME) == {64: 32, 256: 64, 512: 32, 1024: 16}
    cli("compile", release / "logic", folder / "library")
    assert contents(folder / "library") == contents(release / "library")
    shutil.copytree(folder / "base", folder / "patched")
    subprocess.run(["git", "apply", release / "changes.patch"], cwd=folder / "patched", check=True)
    assert contents(folder / "patched") == contents(release / "logic")
    ledger = ledger_of(release)
    own = ledger[ledger["file"] == NAME]
    assert own[["m", "outcome", "served"]].values.tolist() == [
        [64, "replaced", "yes"],
        [128, "removed", "no"],
        [512, "added", "yes"],
    ]
    assert set(own["source"]) == {f"source-1/{NAME}"}
    assert f"now served by {kernel(BAD).id}" in own["reason"].iloc[1]
    assert ledger[ledger["file"] == "gone.yaml"]["reason"].str.endswith("no kernel serves it now").sum() == 3
    for words in (
        "sizes that are gone: 4",
        "gone.yaml is removed",
        "header.yaml has another header: cu_count None -> 80",
    ):
        assert words in printed
    inputs = json.loads((release / "manifest.json").read_text())["inputs"]
    assert "gone.yaml" in inputs["source-1 since"] and "new.yaml" in inputs["source-1"]
    assert str(folder) not in "".join(data.decode("latin-1") for data in contents(release).values())
    assert "for 1 row" in cli("retune", release, folder / "retune")


def test_the_ancestor_is_an_input_and_no_partial(folder, release):
    night_here(folder, partials=[".", EDIT])
    first = release.resolve()
    assert set(ledger_of(release)["source"]) == {f"source-2/{NAME}"}
    put(logic_by_params(OLD[0], OLD[2]), folder / "old" / NAME)
    night_here(folder, partials=[".", EDIT])
    assert release.resolve() != first and 128 in rows(release / "logic" / NAME)


@pytest.mark.slow
def test_a_conflict_fails_the_night_unless_a_side_is_taken(folder, release):
    put(logic_by_params(OLD[0], (128, OTHER, 60.0), OLD[2]), folder / "base" / NAME)
    printed = run_night(folder, partials=[EDIT], status=1)
    assert f"conflict: {NAME}: size 128x128x1x128: the base has {kernel(OTHER).id}" in printed
    assert not release.exists() and "in conflict" in ledger_of(folder / "results/rejected")["reason"][1]
    for side, is_there in (("base", True), ("edited", False)):
        printed = night_here(folder, partials=[EDIT | {"on_conflict": side}])
        assert "conflicts that were settled for one side: 1" in printed
        assert (128 in rows(release / "logic" / NAME)) == is_there


def test_partials_meet_the_edited_tree(folder, release, cli):
    put(logic_by_params(OLD[0], header=TN), folder / "edited/new.yaml")
    put(logic_by_params((512, OTHER, 0.0), (64, OTHER, 45.0), (256, OTHER, 45.0)), folder / "night/x.yaml")
    put(logic_by_params((8, OTHER, 45.0), header=TN), folder / "night/y.yaml")
    night_here(folder, partials=["night", EDIT])
    assert rows(release / "logic" / NAME) == {64: 16, 256: 64, 512: 32, 1024: 16}
    assert sides(release / "logic/new.yaml") == [8, 64]
    assert "for 2 rows" in cli("retune", release, folder / "retune")


def test_holds_keep_back_parts_of_an_edit(folder, release):
    put(logic_by_params(*OLD, header=TN), folder / "edited/new.yaml")
    printed = night_here(folder, partials=[EDIT], hold=[{"size": list(cube(128)), "reason": "r"}])
    assert (sides(release / "logic" / NAME), sides(release / "logic/new.yaml")) == (
        [64, 128, 256, 512, 1024],
        [64, 256],
    )
    assert "held back (2 rows)" in printed and "matches nothing" not in printed
    night_here(folder, partials=[EDIT], hold=[{"source": "edited", "reason": "r"}])
    assert contents(release / "logic") == contents(folder / "base")
    assert set(ledger_of(release)["reason"]) == {"held back: r"}


def test_an_edit_cannot_bring_a_banned_kernel(folder, release):
    put(logic_by_params(OLD[0], (8, BAD, 1.0), header=TN), folder / "edited/new.yaml")
    assert "kept out of 2 files" in night_here(folder, partials=[EDIT], ban=BY_VALUE)
    assert rows(release / "logic" / NAME) == {64: 64, 256: 64, 1024: 16}
    assert (depths(release / "logic" / NAME), depths(release / "logic/new.yaml")) == ([16, 64], [64])
    assert (ledger_of(release)["reason"] == "its kernel is banned: wrong results").sum() == 3


def test_an_edit_that_replaces_a_banned_kernel_is_no_loss(folder, release, cli):
    printed = night_here(folder, partials=[EDIT], ban=[{"where": GOOD, "reason": "r"}])
    assert rows(release / "logic" / NAME) == {64: 32, 512: 32, 1024: 16}
    assert "sizes that a ban moves to another row: 1" in printed and ", 0 slower" in printed
    assert "for 0 rows" in cli("retune", release, folder / "retune")


@pytest.mark.slow
def test_a_member_follows_an_edit_and_what_comes_after_it(folder, release):
    put(as_bf16(load(folder / "base" / NAME)), folder / "base" / BF16)
    night_here(folder, partials=[EDIT])
    assert rows(release / "logic" / BF16) == rows(release / "logic" / NAME)
    assert "reference no longer has the row; now served" in "".join(ledger_of(release)["reason"])
    for tree in ("old", "edited"):
        put(as_bf16(load(folder / tree / NAME)), folder / tree / BF16)
    put(logic_by_params((8, OTHER, 5.0)), folder / "night/x.yaml")
    night_here(folder, partials=[EDIT, "night"])
    assert sides(release / "logic" / BF16) == [8, 64, 256, 512, 1024]
    night_here(folder, Shares(3, 2, 2), partials=[EDIT, "night"], output="fresh")
    assert contents(release) == contents(folder / "fresh/current")


@pytest.mark.slow
def test_one_night_of_a_week_is_undone_with_two_releases(tmp_path):
    put(logic_by_params(*OLD), tmp_path / "base" / NAME)
    put(as_bf16(logic_by_params(*OLD)), tmp_path / "base" / BF16)
    week = [
        {"x": logic_by_params((64, OTHER, 60.0))},
        {"x": logic_by_params((128, BAD, 70.0), (512, BAD, 70.0)), "y": logic_by_params(*OLD, header=TN)},
        {"x": logic_by_params((256, OTHER, 80.0), (8, GOOD, 1.0))},
    ]
    current, releases = tmp_path / "results/current", []
    for day, partials in enumerate(week):
        for name, partial in partials.items():
            put(partial, tmp_path / f"day{day}/{name}.yaml")
        night_here(tmp_path, base="results/current/logic" if day else "base", partials=[f"day{day}"])
        releases.append(str(current.resolve().relative_to(tmp_path)))
    undo = {"path": releases[0], "since": releases[1]}
    run_night(tmp_path, base="results/current/logic", partials=[undo], keep_releases=1)
    assert set(contents(current / "logic")) == {NAME, BF16}
    for name in (NAME, BF16):
        assert rows(current / "logic" / name) == {8: 64, 64: 16, 128: 64, 256: 16}
        assert depths(current / "logic" / name) == [16, 64]
    assert all((tmp_path / release).exists() for release in releases)


def test_a_whole_edited_file_is_pointed_to_since(folder):
    put(logic_by_params(*OLD[1:], (64, BAD, 60.0)), folder / "night" / NAME)
    assert "give the file that it was copied from as `since`" in night_here(folder)


def test_a_damaged_file_is_never_taken_for_a_removed_one(folder, release):
    (folder / "edited" / NAME).write_text((folder / "edited" / NAME).read_text()[:-40] + "[")
    with pytest.raises(InputError, match=f"edited/{NAME}"):
        night_here(folder, partials=[EDIT])
    assert f"skipped: source-1/{NAME}" in night_here(folder, partials=[EDIT], on_bad_input="skip")
    assert contents(release / "logic") == contents(folder / "base")


@pytest.mark.parametrize(
    ("source", "words"),
    [({"since": "nowhere"}, "no such folder"), ({"path": "empty"}, "holds no logic"), ({"cu_count": 8}, "cannot go")],
)
def test_a_source_that_makes_no_sense_is_refused(folder, source, words):
    (folder / "empty").mkdir()
    with pytest.raises(InputError, match=words):
        night_here(folder, partials=[EDIT | source])


def test_settings_without_effect(folder):
    def notes(*sources, **settings):
        return night_here(folder, partials=list(sources), **settings)

    assert "does not differ from its `since`" in notes({"path": "old", "since": "old"})
    assert "on_conflict has no effect" in notes({"path": "old", "on_conflict": "base"})
    forced, idle = {"path": "old", "policy": "forced"}, "min_gain has no effect"
    assert idle in notes(forced, merge={"min_gain": 0.1})
    assert idle not in notes(forced, "edited", merge={"min_gain": 0.1})
    assert idle not in notes(forced | {"policy": "winner"}, merge={"min_gain": 0.1, "policy": "forced"})
