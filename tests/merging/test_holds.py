"""Which incoming rows a `hold` entry keeps back, and which entries turn out to be of use."""

import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, cube, outcomes, table, toy
from tunemerge.api import MergeSettings, Partial, merge
from tunemerge.merging.holds import HeldRows, Hold, Holds

PATH = "aqua/gfx942/Equality/x_HHS_BH.yaml"
LONG = (*cube(1), 8, 8, 8, 8)


@pytest.fixture
def holds(incoming):
    """The holds on one file, which has a partial from node01 and one from node02."""

    def make(*entries, header=CLASSIC):
        partials = [incoming(node, header) for node in ("node01", "node02")]
        by_source = {
            each.file.path: [number for number, hold in enumerate(entries) if hold.fits_source(each.file.location)]
            for each in partials
        }
        return Holds(entries, PATH, header, by_source)

    return make


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        (None, True),
        ("node07", True),
        ("node0[5-8]", True),
        ("tuning/node07", True),
        ("./tuning/node07/", True),
        ("node07/*/x.yaml", True),
        ("x.yaml", True),
        ("node0", False),
        ("ode07", False),
        ("NODE07", False),
        ("tuning/Results", False),
    ],
)
def test_a_source_pattern_matches_any_run_of_whole_folders(pattern, fits):
    assert Hold(reason="noisy", source=pattern).fits_source("tuning/node07/Results/x.yaml") is fits


def test_only_an_absolute_pattern_sees_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path))
    patterns = [f"{tmp_path}/work/node07", "~/work/node07", "~/node07", "work"]
    fits = [Hold(reason="noisy", source=pattern).fits_source("node07/x.yaml") for pattern in patterns]
    assert fits == [True, True, False, False]


@pytest.mark.parametrize(
    ("given", "fits"),
    [
        ({}, True),
        ({"file": "*_HHS_BH.yaml"}, True),
        ({"file": "gfx942/Equality"}, True),
        ({"file": "*_BBS_BH.yaml"}, False),
        ({"architecture": "gfx94?"}, True),
        ({"architecture": "GFX942:xnack-"}, True),
        ({"architecture": "gfx94"}, False),
        ({"file": "Equality", "architecture": "gfx942"}, True),
        ({"file": "Equality", "architecture": "gfx90a"}, False),
        ({"file": "GridBased", "architecture": "gfx942"}, False),
    ],
)
def test_a_file_is_held_when_it_fits_everything_that_is_given(holds, given, fits):
    held = holds(Hold(reason="noisy", **given)).held()
    assert held == dict.fromkeys(["node01", "node02"], HeldRows("noisy") if fits else HeldRows())


def test_each_partial_gets_the_holds_of_its_own_source(holds):
    held = holds(
        Hold(reason="slower in the model", size=cube(1)),
        Hold(reason="throttled", source="node02"),
        Hold(reason="wrong results", size=cube(2), source="node01"),
    ).held()
    assert held == {
        "node01": HeldRows(None, {cube(1): "slower in the model", cube(2): "wrong results"}),
        "node02": HeldRows("throttled", {cube(1): "slower in the model"}),
    }


def test_a_held_size_has_no_leading_dimensions_unless_it_is_a_range(holds):
    hold = Hold(reason="noisy", size=LONG)
    assert holds(hold).held()["node01"].sizes == {cube(1): "noisy"}
    assert holds(hold, header=replace(LITE, kind="Range")).held()["node01"].sizes == {LONG: "noisy"}


@pytest.mark.parametrize("trim", [True, False])
@pytest.mark.parametrize(
    ("given", "is_used"),
    [
        ({"source": "node01"}, True),
        ({"size": cube(1)}, True),
        ({"size": (*cube(1), 9, 9, 9, 9), "source": "node01"}, True),
        ({"size": cube(1), "source": "node02"}, False),
        ({"size": cube(3)}, False),
        ({"source": "node03"}, False),
        ({"file": "other.yaml"}, False),
    ],
)
def test_a_hold_is_used_only_if_it_keeps_something_back(holds, given, is_used, trim):
    found = holds(Hold(reason="elsewhere", architecture="gfx90a"), Hold(reason="noisy", **given))
    rows = {"node01": [(LONG, "a", 5.0)], "node02": [(2, "a", 5.0)]}
    partials = [Partial(toy(rows[node]), node, None, *held) for node, held in found.held().items()]
    merged = merge(toy(), *partials, settings=MergeSettings(trim=trim))
    assert outcomes(merged) == ["rejected" if is_used else "added", "added"]
    assert found.used(merged.ledger) == ([1] if is_used else [])


def test_a_held_row_leaves_its_size_to_the_next_best():
    held = Partial(toy([(1, "fast", 9.0)]), "node01", held="throttled")
    merged = merge(toy([(1, "old", 5.0)]), held, toy([(1, "next", 6.0)]))
    assert table(merged.logic) == [(1, "next", 6.0)]
    assert [entry.reason for entry in merged.ledger] == ["held back: throttled", "faster"]


def test_a_held_partial_brings_no_solutions_to_a_file_without_a_table():
    header = replace(LITE, kind="FreeSize")
    base = toy([], {"old": {}}, header)
    assert merge(base, Partial(toy([], {"new": {}}, header), "node01", held="throttled")).logic is base
