"""Rules 3 to 5: what the evidence settles, and what the runtime's choice overrules."""

import pytest
import yaml

import example_data as made
from helpers import CLASSIC, LITE, cube, ledger_of, night_here, put
from tunemerge.api import InputError, MergeSettings, Partial, combine, dumps, load, merge

GRID = made.header(dialect="tensilelite", kind="GridBased")
FORCED = MergeSettings(policy="forced")
SMALL, LARGE = (1, 1), (4, 4)
BATCHED = (256, 256, 64, 256)
GREEN = "No size got slower"


def logic_by_tile(header, *rows, **changes):
    """A row is a size, a wave tile and an efficiency."""
    tiles = list(dict.fromkeys(tile for _, tile, _ in rows))
    kernels = [made.kernel(header, tile, **changes) for tile in tiles]
    return made.logic(header, kernels, [(size, tiles.index(tile), speed) for size, tile, speed in rows])


def told(merged):
    return [(entry.outcome, entry.proof, entry.served) for entry in merged.ledger]


def night(folder, base, tonight, **settings):
    for name, each in base.items():
        put(each, folder / "base" / name)
    for name, each in tonight.items():
        put(each, folder / "night" / name)
    verdict = night_here(folder, **settings)
    ledger = ledger_of(folder / "results/current")
    return verdict, list(ledger[["outcome", "proof", "served"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("old", "tile", "new", "expected"),
    [
        (50, LARGE, 60, ("replaced", "figures", "yes")),
        (50, SMALL, 60, ("replaced", "same-kernel", "yes")),
        (0, LARGE, 0, ("replaced", "none", "yes")),
        (0, LARGE, 60, ("replaced", "none", "yes")),
        (50, LARGE, 0, ("undecided", "none", "no")),
        (50, SMALL, 0, ("rejected", "same-kernel", "no")),
    ],
)
def test_the_proof_says_what_a_comparison_rested_on(old, tile, new, expected):
    merged = merge(logic_by_tile(LITE, (cube(256), SMALL, old)), logic_by_tile(LITE, (cube(256), tile, new)))
    assert told(merged) == [expected]
    (entry,) = merged.ledger
    assert entry.is_unproven == (expected[:2] == ("replaced", "none"))
    assert (entry.gain_percent is not None) == (expected[1] == "figures")


@pytest.mark.parametrize(("old", "new"), [(50, 73_000), (73_000, 50)])
def test_one_row_in_other_units_is_undecided(old, new):
    others = [(cube(side), SMALL, 50) for side in (512, 1024)]
    merged = merge(
        logic_by_tile(LITE, (cube(256), SMALL, old), *others), logic_by_tile(LITE, (cube(256), LARGE, new), *others)
    )
    assert [entry.outcome for entry in merged.ledger] == ["undecided", "unchanged", "unchanged"]
    assert merged.ledger[0].delta_percent is None


@pytest.mark.parametrize(("side", "outcomes"), [(256, ["undecided"] * 2), (512, ["added", "undecided"])])
def test_unmeasured_partials_that_disagree_settle_nothing(side, outcomes):
    base = logic_by_tile(LITE, (cube(256), SMALL, 0))
    partials = [logic_by_tile(LITE, (cube(side), tile, 0)) for tile in (LARGE, (2, 2))]
    merged = merge(base, *partials)
    assert [entry.outcome for entry in merged.ledger] == outcomes
    assert dumps(merge(base, combine(*partials)).logic) == dumps(merged.logic)


def test_a_source_may_be_forced_alone(tmp_path):
    put(logic_by_tile(LITE, (cube(256), LARGE, 40)), tmp_path / "trusted/x.yaml")
    base = {"x.yaml": logic_by_tile(LITE, (cube(256), SMALL, 50), (cube(512), SMALL, 50))}
    partials = {"x.yaml": logic_by_tile(LITE, (cube(256), (2, 2), 90), (cube(512), LARGE, 40))}
    verdict, rows = night(tmp_path, base, partials, partials=["night", {"path": "trusted", "policy": "forced"}])
    assert [row[0] for row in rows] == ["replaced", "rejected", "rejected"]
    assert "Sizes that got slower: 1" in verdict


@pytest.mark.parametrize(
    ("speed", "expected"), [(40, ("rejected", "figures", "no")), (90, ("added", "figures", "yes"))]
)
def test_an_equality_row_must_beat_the_grid_row_that_it_hides(tmp_path, speed, expected):
    base = {"GridBased/x.yaml": logic_by_tile(GRID, (cube(256), SMALL, 80))}
    verdict, rows = night(
        tmp_path, base, {"x.yaml": logic_by_tile(LITE, (cube(256), LARGE, speed))}, gates={"max_loss": 0}
    )
    assert rows == [expected]
    assert ("+12.50%" in verdict) == (speed == 90)


def test_an_equality_row_does_not_hide_a_faster_grid_row_of_the_same_night(tmp_path):
    base = {"GridBased/x.yaml": logic_by_tile(GRID, (cube(512), SMALL, 80))}
    tonight = {
        "a.yaml": logic_by_tile(LITE, (cube(256), LARGE, 40)),
        "b.yaml": logic_by_tile(GRID, (cube(256), SMALL, 80)),
    }
    assert [row[::2] for row in night(tmp_path, base, tonight)[1]] == [("rejected", "no"), ("added", "yes")]


def test_a_grid_row_behind_an_equality_row_is_no_gain(tmp_path):
    base = {
        "Equality/x.yaml": logic_by_tile(LITE, (cube(256), SMALL, 50)),
        "GridBased/x.yaml": logic_by_tile(GRID, (cube(256), SMALL, 40)),
    }
    verdict, rows = night(tmp_path, base, {"x.yaml": logic_by_tile(GRID, (cube(256), LARGE, 80))})
    assert rows == [("replaced", "figures", "no")]
    assert "the runtime does not pick: 1" in verdict
    assert "+100" not in verdict


def test_a_change_to_a_neighbour_is_not_answered_from_the_cache(tmp_path):
    tonight = {"x.yaml": logic_by_tile(LITE, (cube(256), LARGE, 60))}
    for speed, outcome in ((80, "rejected"), (40, "added")):
        base = {
            "Equality/x.yaml": logic_by_tile(LITE, (cube(64), SMALL, 5)),
            "GridBased/x.yaml": logic_by_tile(GRID, (cube(256), SMALL, speed)),
        }
        assert night(tmp_path, base, tonight)[1][0][0] == outcome


def test_a_range_inside_a_wider_one_is_not_served():
    header = made.header("gfx950", dialect="tensilelite", kind="Range")
    wide, inner = (1, 4096, 1, 4096, 1, 1, 1, 4096), (256, 512, 256, 512, 1, 1, 256, 512)
    assert told(merge(logic_by_tile(header, (wide, SMALL, 50)), logic_by_tile(header, (inner, LARGE, 60)))) == [
        ("added", None, "no")
    ]


@pytest.mark.parametrize("settings", [MergeSettings(), FORCED])
def test_a_kernel_that_cannot_run_on_the_hardware_evicts_nothing(settings):
    header = made.header(dialect="tensilelite", cu_count=38)
    base = logic_by_tile(header, (cube(256), SMALL, 50))
    broken = logic_by_tile(header, (cube(256), LARGE, 55), WorkGroupMappingXCC=4, WorkGroupMappingXCCGroup=38)
    merged = merge(base, broken, settings=settings)
    assert (merged.logic, merged.ledger[0].reason) == (base, "its kernel cannot run this size on this hardware")


def test_the_next_best_row_wins_where_the_best_cannot_run():
    base, works = logic_by_tile(CLASSIC, (cube(100), SMALL, 50)), logic_by_tile(CLASSIC, (cube(100), (2, 2), 60))
    broken = logic_by_tile(CLASSIC, (cube(100), LARGE, 90), AssertSummationElementMultiple=64)
    merged = merge(base, broken, works)
    assert [(entry.outcome, entry.new_efficiency) for entry in merged.ledger] == [("replaced", 60), ("rejected", 90)]
    assert dumps(merge(base, combine(broken, works)).logic) == dumps(merged.logic)


def test_a_row_for_another_batch_does_not_take_a_tuned_size():
    base, partial = logic_by_tile(CLASSIC, (cube(256), SMALL, 20)), logic_by_tile(CLASSIC, (BATCHED, LARGE, 90))
    merged = merge(base, partial)
    assert (merged.logic, merged.ledger[0].outcome) == (base, "undecided")
    assert "[256, 256, 1, 256]" in merged.ledger[0].reason
    (forced,) = merge(base, Partial(partial, "x", policy="forced")).ledger
    assert (forced.outcome, forced.is_unproven) == ("added", True)


def test_a_row_for_another_batch_is_taken_where_it_moves_nothing():
    base = logic_by_tile(CLASSIC, (cube(256), SMALL, 20))
    assert told(merge(base, logic_by_tile(CLASSIC, (BATCHED, SMALL, 90)))) == [("added", None, "yes")]
    assert told(merge(base, logic_by_tile(CLASSIC, (BATCHED, LARGE, 10)))) == [("added", None, "no")]


def test_a_slow_kernel_of_another_sort_does_not_win_in_a_grid():
    plain = {"MatrixInstruction": [], "EnableMatrixInstruction": False, "ThreadTile": [4, 4], "WorkGroup": [16, 16, 1]}
    base = logic_by_tile(GRID, (cube(256), LARGE, 50))
    assert merge(base, logic_by_tile(GRID, (cube(256), (2, 2), 10), **plain)).logic == base


def test_what_cannot_be_followed_is_said(tmp_path):
    base = {
        "experimental/x.yaml": logic_by_tile(LITE, (cube(256), SMALL, 50)),
        "y.yaml": logic_by_tile(GRID, (cube(64), SMALL, 5)),
    }
    verdict, rows = night(tmp_path, base, {"x.yaml": logic_by_tile(LITE, (cube(256), LARGE, 60))})
    assert rows == [("replaced", "figures", "unknown")]
    assert "whose effect is not known: 1" in verdict


UNSETTLED = (
    {"x.yaml": logic_by_tile(LITE, (cube(256), SMALL, 0), (cube(512), (2, 1), 50))},
    {"x.yaml": logic_by_tile(LITE, (cube(256), LARGE, 0), (cube(512), (2, 2), 0))},
)


def test_the_verdict_counts_what_is_open_and_retune_takes_it(tmp_path, cli):
    verdict, _ = night(tmp_path, *UNSETTLED)
    assert GREEN not in verdict
    for words in ("Undecided rows: 1; unproven rows: 1", "against a measured row (1 row)", "tunemerge retune"):
        assert words in verdict
    assert "1 config for 2 rows" in cli("retune", tmp_path / "results/current", tmp_path / "retune")
    config = yaml.safe_load((tmp_path / "retune/x_retune.yaml").read_text())
    assert len(config["BenchmarkProblems"][0][1:]) == 4  # both kernels of both rows


@pytest.mark.parametrize(
    ("settings", "gate"),
    [
        ({"gates": {"max_loss": 0.5}}, "max_unproven"),
        ({"gates": {"max_unproven": 0}}, "max_unproven"),
        ({"gates": {"max_undecided": 0}}, "max_undecided"),
        ({"gates": {"max_undecided": 1}, "merge": {"unproven": "keep"}}, "max_undecided"),
    ],
)
def test_gates_stop_rows_that_are_open(tmp_path, settings, gate):
    with pytest.raises(InputError):
        night(tmp_path, *UNSETTLED, **settings)
    assert f"gates.{gate}" in (tmp_path / "results/rejected/reports/summary.md").read_text()


def test_gates_pass_as_many_as_they_allow(tmp_path):
    _, rows = night(tmp_path, *UNSETTLED, gates={"max_loss": 0, "max_unproven": 1, "max_undecided": 1})
    assert [row[0] for row in rows] == ["replaced", "undecided"]


def test_the_command_sees_the_neighbours_too(tmp_path, cli):
    put(logic_by_tile(GRID, (cube(256), SMALL, 80)), tmp_path / "base/GridBased/x.yaml")
    put(logic_by_tile(LITE, (cube(64), SMALL, 0)), tmp_path / "base/Equality/x.yaml")
    put(logic_by_tile(LITE, (cube(256), LARGE, 40), (cube(64), LARGE, 0)), tmp_path / "night/x.yaml")
    folders = [tmp_path / name for name in ("base", "night", "out")]
    assert "Unproven: 1 row" in cli("merge", *folders)
    assert [row.size for row in load(tmp_path / "out/Equality/x.yaml").rows] == [cube(64)]
    assert "1 rejected, 1 undecided" in cli("merge", *folders, "--unproven", "keep")


def test_a_row_that_also_serves_a_twin_problem_can_be_replaced(tmp_path):
    twin = made.header(dialect="tensilelite", SupportUserArgs=False)
    base = {
        "a.yaml": logic_by_tile(twin, (cube(256), SMALL, 50)),
        "b.yaml": logic_by_tile(LITE, (cube(256), (2, 2), 40)),
    }
    assert night(tmp_path, base, {"a.yaml": logic_by_tile(twin, (cube(256), LARGE, 60))})[1] == [
        ("replaced", "figures", "yes")
    ]


def test_a_row_is_rejected_if_its_stored_figure_would_hand_its_size_to_another_batch():
    base = logic_by_tile(CLASSIC, (cube(256), SMALL, 50), (BATCHED, (2, 2), 40))
    merged = merge(base, logic_by_tile(CLASSIC, (cube(256), LARGE, 60)), settings=MergeSettings(keep_efficiency=False))
    assert merged.logic == base
    assert merged.ledger[0].reason.startswith("the runtime would not pick it")


def test_of_many_batches_only_those_that_would_take_the_tuned_size_are_undecided():
    rows = [((256, 256, batch, 256), SMALL if batch == 40 else LARGE, batch) for batch in range(2, 60)]
    merged = merge(logic_by_tile(CLASSIC, (cube(256), SMALL, 20)), logic_by_tile(CLASSIC, *rows))
    assert [entry.size[2] for entry in merged.ledger if entry.outcome == "undecided"] == list(range(41, 60))
