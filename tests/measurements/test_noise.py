"""Rule 9: a source that reads high or low is corrected before it is compared."""

import random

import pytest
from benchmark_runs import write_run

import example_data as made
from helpers import CLASSIC, NAME, contents, cube, ledger_of, night_here, put, table, toy
from tunemerge.api import Partial, dumps, load, loads, merge, prune
from tunemerge.measurements.noise import Corrected
from tunemerge.night.plan import Shares

BASE = toy([(side, "a", 100.0) for side in range(1, 21)])
TRANSPOSED = made.header(TransposeA=True)


def node(name, factor, shared=6, first=1, more=((20, "b", 97),)):
    """It times the base's kernel on some sizes, and has a truly slower kernel for another."""
    rows = [*((side, "a", 100 + side / 100) for side in range(first, first + shared)), *more]
    return toy([(side, label, round(speed * factor, 3)) for side, label, speed in rows], path=name)


def row_of(merged, side):
    return next(row[1:] for row in table(merged.logic) if row[0] == side)


def test_a_node_that_reads_high_does_not_win_with_a_slower_kernel():
    merged = merge(BASE, node("hot", 1.08, more=[(20, "b", 97), (19, "b", 104), (30, "b", 50)]))
    assert row_of(merged, 20) == ("a", 100)
    assert [row_of(merged, side) for side in (1, 19, 30)] == [("a", 100), ("b", 112.32), ("b", 54)]
    assert merged.noise.corrections == [Corrected("hot", 0.9256, 6)]
    assert all(entry.reason.endswith("; estimates corrected by 0.9256, from 6 sizes") for entry in merged.ledger)
    assert merged.notes[-1:] == [
        "hot: reads 8.0% high on the same kernels and sizes. "
        "Its figures are stored as measured, and its estimates corrected by 0.9256, from 6 sizes."
    ]


@pytest.mark.parametrize(("speed", "outcome"), [(102, "rejected"), (104, "undecided"), (112, "replaced")])
def test_against_stale_figures_an_estimate_asks_for_a_timing_and_approves_nothing(speed, outcome):
    merged = merge(BASE, node("today", 0.9, more=[(20, "b", speed)]))
    assert merged.ledger[-1].outcome == outcome
    assert row_of(merged, 20) == (("b", 100.8) if outcome == "replaced" else ("a", 100))


def test_a_bias_of_small_sizes_lets_no_slower_kernel_into_a_large_one():
    base = toy([*((side, "a", 100.0) for side in range(1, 6)), (4096, "a", 600.0)])
    merged = merge(base, toy([*((side, "a", 70.0) for side in range(1, 6)), (4096, "b", 480.0)]))
    assert table(merged.logic) == table(base)
    assert merged.ledger[-1].reason.startswith("faster only as estimated; as estimated, 685.92 against 600")


def test_the_estimate_chooses_among_the_rows_that_may_win_and_no_others():
    cold = node("cold", 0.9, more=[(19, "b", 110), (20, "b", 115)])
    merged = merge(BASE, cold, node("true", 1, first=7, more=[(19, "c", 102), (20, "c", 108)]))
    assert [row_of(merged, side) for side in (19, 20)] == [("c", 102), ("b", 103.5)]


def test_a_source_that_reads_high_is_found_though_the_base_has_many_of_its_figures():
    base = toy([(side, "a", 108.0 if 7 <= side <= 14 else 100.0) for side in range(1, 21)])
    assert row_of(merge(base, node("hot", 1.08, shared=14)), 20) == ("a", 100)


def test_a_source_that_reads_higher_than_the_others_is_found_though_it_agrees_with_a_stale_base():
    others = [node("one", 0.92, first=7, more=[]), node("two", 0.92, first=13, more=[])]
    merged = merge(BASE, node("hot", 0.995, more=[(20, "b", 104)]), *others)
    assert (row_of(merged, 20), merged.noise.corrections[0].source) == (("a", 100), "hot")


def test_most_rows_losing_to_stored_figures_is_said_with_the_way_to_time_them():
    def notes(*speeds):
        merged = merge(BASE, toy([(side, "b", speed) for side, speed in enumerate(speeds, 1)]))
        return [note for note in merged.notes if "stored figures" in note]

    (note,) = notes(90, 90, 90, 110, 110)
    assert "lose only to stored figures" in note and "retune --outcome rejected" in note
    assert notes(90, 90, 90, 110, 110, 110) == notes(90) == []


@pytest.mark.parametrize(("shared", "kernel"), [(4, "b"), (5, "a")])
def test_five_sizes_are_needed(shared, kernel):
    assert row_of(merge(BASE, node("hot", 1.08, shared)), 20)[0] == kernel


@pytest.mark.parametrize(
    "speeds",
    [(108, 108.1, 108.2, 92, 100.1), (102, 104, 109, 115, 125, 140), (100.7, 100.8, 100.9, 100.8, 100.7, 100.6)],
    ids=["three in five", "scattered", "slight"],
)
def test_only_a_consistent_difference_is_corrected(speeds):
    partial = toy([(side, "a", speed) for side, speed in enumerate(speeds, 1)])
    assert merge(BASE, partial).noise.corrections == []


def test_copied_figures_neither_hide_a_bias_nor_are_corrected():
    copies = [(side, "a", 100 / 1.08) for side in range(7, 20)]
    merged = merge(BASE, node("hot", 1.08, more=[*copies, (20, "b", 97)]))
    assert row_of(merged, 20) == ("a", 100)
    assert [(each.outcome, each.new_efficiency) for each in merged.ledger if each.size == cube(7)] == [
        ("unchanged", 100)
    ]


def test_a_source_does_not_look_low_once_the_base_has_taken_its_high_figures():
    partial = toy([*((side, "a", 100 + 3 * (-1) ** side) for side in range(1, 13)), (20, "b", 99)])
    once = merge(BASE, partial).logic
    assert table(merge(once, partial).logic) == table(once)


def test_without_a_measured_base_the_odd_one_of_three_is_corrected():
    base = toy([(side, "a", 0.0) for side in range(1, 21)])
    nodes = [node("one", 1, more=[(20, "c", 100)]), node("two", 1.002, more=[]), node("hot", 1.08)]
    merged = merge(base, *nodes)
    assert [each.source for each in merged.noise.corrections] == ["hot"]
    assert row_of(merged, 20) == ("c", 100)


def test_a_corrected_figure_must_lead_by_more_than_the_correction_may_be_wrong():
    scattered = [(side, "a", 100 + offset) for side, offset in enumerate((-1, -1, 0, 0, 1, 1), 1)]
    merged = merge(BASE, node("hot", 1.08, shared=0, more=[*scattered, (19, "b", 102.5), (20, "b", 103.5)]))
    assert [row_of(merged, side)[0] for side in (19, 20)] == ["a", "b"]
    assert row_of(merged, 6) == ("a", 100)
    assert merged.ledger[-2].reason.startswith("faster by too little to tell from noise")


def test_a_lead_in_one_run_needs_no_margin(tmp_path):
    lines = [(side, [108 + offset, 110.5 + offset]) for side, offset in enumerate((-1, -1, 0, 0, 1, 1), 1)]
    merged = merge(BASE, load(write_run(tmp_path, ("ab", lines))))
    assert (len(merged.noise.corrections), {entry.outcome for entry in merged.ledger}) == (1, {"replaced"})


def test_a_forced_source_is_taken_as_it_is():
    merged = merge(BASE, Partial(node("hot", 1.08), "hot", policy="forced"))
    assert (row_of(merged, 20), merged.noise.corrections) == (("b", 104.76), [])


def test_the_losers_in_benchmark_data_show_the_bias_too(tmp_path):
    lines = [(side, [108 + side / 100, 120]) for side in range(1, 7)]
    partial = load(write_run(tmp_path, ("ab", lines), ("c", [(20, [105])])))
    merged = merge(BASE, partial)
    assert [row_of(merged, side) for side in (1, 20)] == [("b", 120), ("a", 100)]
    assert merge(merged.logic, partial).ledger[-1].reason == "an earlier merge has decided it against this row"


def test_one_figure_that_is_the_bases_by_chance_does_not_make_a_run_an_old_one(tmp_path):
    lines = [(side, [100.1 - side / 10, 50]) for side in range(1, 7)]
    assert row_of(merge(BASE, load(write_run(tmp_path, ("ab", lines), ("c", [(20, [110])])))), 20) == ("c", 110)


def test_with_benchmark_data_a_lead_by_figures_must_pass_the_noise(tmp_path):
    lines = [(side, [100 + 1.5 * (-1) ** side, 50]) for side in range(1, 7)]
    merged = merge(BASE, load(write_run(tmp_path, ("ab", lines), ("c", [(19, [101]), (20, [102])]))))
    assert [row_of(merged, side)[0] for side in (19, 20)] == ["a", "c"]


def test_the_noise_is_told_with_the_replacements_within_it():
    retimed = [(side, "a", 100 + (-1) ** side) for side in range(1, 7)]
    merged = merge(BASE, toy([*retimed, (19, "b", 100.5), (20, "b", 110)]))
    assert merged.noise.summary(merged.ledger) == [
        "Noise: 1.00%, from 6 repeated measurements; replacements within that: 1 of 2."
    ]
    assert merge(BASE, toy(retimed[:4])).noise.summary([]) == []


@pytest.mark.parametrize("seed", range(20))
def test_order_never_matters_and_merging_again_changes_nothing(seed):
    chance = random.Random(seed)
    true = {(side, label): chance.uniform(80, 100) for side in range(1, 41) for label in "abc"}
    base = toy([(side, "a", round(true[side, "a"], 3)) for side in range(1, 41)])

    def run(name, factor):
        tried = [(side, chance.choice("aabc")) for side in chance.sample(range(1, 41), 30)]
        return toy([(*key, round(true[key] * factor * chance.gauss(1, 0.002), 3)) for key in tried], path=name)

    nodes = [run("hot", 1.08), run("cold", 0.9), run("true", 1)]
    merged = merge(base, *nodes)
    assert {each.source: round(each.factor, 1) for each in merged.noise.corrections} == {"hot": 0.9, "cold": 1.1}
    assert all(true[side, label] > 0.99 * true[side, "a"] for side, label, _ in table(merged.logic))
    once = dumps(prune(merged.logic))
    assert dumps(prune(merge(base, *chance.sample(nodes, 3)).logic)) == once
    assert dumps(merge(loads(once), *nodes).logic) == once


@pytest.fixture
def two_files(tmp_path):
    """A run that shares three sizes with each of two files."""
    for header, name in ((CLASSIC, NAME), (TRANSPOSED, NAME.replace("Ailk", "Alik"))):
        kernels = [made.kernel(header), made.kernel(header, (4, 2))]
        rows = [(cube(64 * side), 0, 100.0 + side) for side in range(1, 5)]
        put(made.logic(header, kernels[:1], rows), tmp_path / "base" / name)
        rows = [*((size, 0, round(speed * 1.08, 3)) for size, _, speed in rows[:3]), (cube(256), 1, 110.0)]
        put(made.logic(header, kernels, rows), tmp_path / "night/hot/3_LibraryLogic" / name)
    return tmp_path


def test_the_files_of_one_run_are_taken_together_by_the_command_and_in_any_shares(two_files, cli):
    printed = cli("merge", two_files / "base", two_files / "night", two_files / "out")
    assert "corrected by 0.9259, from 6 sizes. Likewise for 1 more file" in printed
    assert {row.position for row in load(two_files / "out" / NAME).rows} == {0}
    for count in (1, 4):
        night_here(two_files, Shares(count), output=f"out{count}")
    assert contents(two_files / "out1/current") == contents(two_files / "out4/current")
    assert contents(two_files / "out1/current/logic") == contents(two_files / "out")
    assert all(reason.endswith("from 6 sizes") for reason in ledger_of(two_files / "out1/current")["reason"])
