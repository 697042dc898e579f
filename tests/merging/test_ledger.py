"""What the ledger says of each incoming row."""

import math

import pytest
from msgspec.structs import astuple, replace

from helpers import CLASSIC, LITE, cube, table, toy
from tunemerge.api import MergeSettings, Partial, merge
from tunemerge.logic.kernels import kernels_of
from tunemerge.merging.ledger import Swap

FORCED = MergeSettings(policy="forced")
KERNELS = {
    **{label: {} for label in ("a", "b", "c")},
    "narrow": {"AssertBetaValue": 1},
    "narrow2": {"AssertBetaValue": 1},
    "matrix": {"MatrixInstruction": [16, 16, 4, 1]},
}
IDS = dict(zip(KERNELS, (kernel.id for kernel in kernels_of(toy([], KERNELS))), strict=True))
OTHER_CALLS = "serves other calls than the size's other rows"
NO_FASTER = "narrower than the size's kernel, and no faster"
IN_BASE = "the base has this row"


def contest(base, *incoming, header=CLASSIC, **options):
    """Merges rows of one size, each a kernel's label and an efficiency. Incoming rows come from node1, node2..."""
    partials = [toy([(1, *row)], KERNELS, header, f"node{number}") for number, row in enumerate(incoming, 1)]
    return merge(toy([(1, *row) for row in base], KERNELS, header), *partials, **options)


def entry(row, outcome, reason, rival=None, source="node1"):
    old_kernel, old_efficiency = (IDS[rival[0]], rival[1]) if rival else ("", None)
    return (cube(1), outcome, reason, source, old_efficiency, row[1], old_kernel, IDS[row[0]])


def told(merged):
    """Each entry, from its size to its kernels."""
    return [(each.size, each.outcome, each.reason, *astuple(each)[3:8]) for each in merged.ledger]


@pytest.mark.parametrize(
    ("base", "row", "outcome", "reason", "rival"),
    [
        ([], ("b", 6.0), "added", "new size", None),
        ([], ("b", 0.0), "added", "new size", None),
        ([("a", 5.0)], ("b", 6.0), "replaced", "faster", ("a", 5.0)),
        ([("a", 5.0)], ("a", 6.0), "replaced", "faster", ("a", 5.0)),
        ([("a", math.inf)], ("b", 0.5), "replaced", "the base row is unmeasured", ("a", math.inf)),
        ([("a", 5.0)], ("b", 4.0), "rejected", "slower", ("a", 5.0)),
        ([("a", 5.0)], ("b", 5.0), "rejected", "tied with the base", ("a", 5.0)),
        ([("a", 5.0)], ("b", -1.0), "undecided", "unmeasured, against a measured row", ("a", 5.0)),
        ([("a", 5.0)], ("a", 5), "unchanged", IN_BASE, ("a", 5.0)),
        ([("a", 3.0), ("c", 5.0)], ("b", 4.0), "rejected", "slower", ("c", 5.0)),
        ([("a", 3.0), ("c", 5.0)], ("a", 3.0), "unchanged", IN_BASE, ("a", 3.0)),
        ([("a", 5.0)], ("matrix", 4.0), "added", OTHER_CALLS, None),
        ([("narrow", 5.0)], ("a", 4.0), "added", OTHER_CALLS, None),
        ([("a", 5.0)], ("narrow", 6.0), "added", OTHER_CALLS, ("a", 5.0)),
        ([("a", 5.0)], ("narrow", 5.0), "rejected", NO_FASTER, ("a", 5.0)),
        ([("a", 5.0), ("narrow", 3.0)], ("narrow2", 4.0), "rejected", NO_FASTER, ("a", 5.0)),
        ([("a", 5.0), ("narrow", 6.0)], ("narrow2", 7.0), "replaced", "faster", ("narrow", 6.0)),
    ],
)
def test_a_row_is_told_with_the_base_row_that_it_met(base, row, outcome, reason, rival):
    assert told(contest(base, row)) == [entry(row, outcome, reason, rival)]


@pytest.mark.parametrize(
    ("base", "best", "row", "outcome", "reason", "rival"),
    [
        ([], ("b", 9.0), ("c", 8.0), "rejected", "slower than the row from node1", None),
        ([], ("b", 9.0), ("b", 9.0), "rejected", "tied with the row from node1", None),
        ([], ("b", 9.0), ("narrow", 9.0), "rejected", "narrower than the row from node1", None),
        ([("a", 5.0)], ("b", 9.0), ("c", 8.0), "rejected", "slower than the row from node1", ("a", 5.0)),
        ([("a", 5.0)], ("b", 9.0), ("a", 5.0), "rejected", "slower than the row from node1", ("a", 5.0)),
        ([("matrix", 5.0)], ("b", 9.0), ("c", 8.0), "rejected", "slower than the row from node1", None),
        ([("a", 9.0), ("c", 5.0)], ("b", 8.0), ("c", 5.0), "unchanged", IN_BASE, ("c", 5.0)),
    ],
)
def test_a_row_that_loses_to_another_partial_names_it(base, best, row, outcome, reason, rival):
    assert told(contest(base, best, row))[1] == entry(row, outcome, reason, rival, "node2")


def test_a_row_without_a_figure_is_recognised_in_the_base():
    base = toy([(1, "a", math.nan)])
    partial = replace(base, rows=[replace(base.rows[0], efficiency=float("nan"))])
    assert [each.reason for each in merge(base, partial).ledger] == [IN_BASE]


def test_of_a_measured_and_a_stored_copy_of_a_row_the_first_is_named():
    settings = MergeSettings(keep_efficiency=False)
    for base in ([("a", 5.0), ("a", 0.0)], [("a", 0.0), ("a", 5.0)]):
        assert told(contest(base, ("a", 5.0), settings=settings)) == [entry(("a", 5.0), "unchanged", IN_BASE, base[0])]


def test_held_rows_of_a_size_are_listed_by_source():
    partials = [Partial(toy([(1, "a", 5.0)]), node, held="throttled") for node in ("node2", "node3", "node1")]
    assert [each.source for each in merge(toy(), *partials).ledger] == ["node1", "node2", "node3"]


def test_a_forced_loss_shows_both_figures():
    assert told(contest([("a", 9.0)], ("b", 3.0), settings=FORCED)) == [
        entry(("b", 3.0), "replaced", "forced", ("a", 9.0))
    ]
    assert contest([("a", 3.0)], ("b", 9.0), settings=FORCED).ledger[0].reason == "faster"


@pytest.mark.parametrize("kind", ["Equality", "Range"])
def test_a_narrower_row_is_told_where_it_would_hide_a_wider_one(kind):
    size = (1,) * (8 if kind == "Range" else 4)
    base, partial = (toy([(size, *row)], KERNELS, replace(LITE, kind=kind)) for row in (("a", 5.0), ("narrow", 6.0)))
    (told,) = merge(base, partial).ledger
    assert (told.outcome, told.old_efficiency) == ("rejected", 5.0)
    assert told.reason == f"narrower than the size's kernel, which it would hide in {kind} logic"


def test_rows_for_a_file_without_a_table_are_rejected_and_their_kernels_taken():
    header = replace(LITE, kind="FreeSize")
    merged = merge(toy([(1, "a", 5.0)], header=header), toy([(2, "b", 6.0)], header=header))
    assert [(each.size, each.outcome, each.reason) for each in merged.ledger] == [
        (cube(2), "rejected", "FreeSize logic has no table")
    ]
    assert (table(merged.logic), len(merged.logic.solutions)) == ([(1, "a", 5.0)], 2)


def test_repeats_that_go_are_counted():
    merged = contest([("a", 9.0), ("a", 8.0), ("c", 7.0), ("c", 1.0)], ("b", 7.0), settings=FORCED)
    assert merged.ledger[0].reason == "forced; also removes 2 repeated rows that would hide it"
    assert "also removes 1 " in contest([("a", 9.0), ("a", 8.0)], ("b", 7.0), settings=FORCED).ledger[0].reason


def test_each_row_of_a_kernel_whose_types_clash_says_so():
    base = toy([(1, "k", 1.0)], {"k": {"SourceSwap": 1, "BufferLoad": True, "DirectToLds": False}})
    kernels = {"k": {"SourceSwap": True, "BufferLoad": 1, "DirectToLds": False, "BufferStore": True}}
    merged = merge(base, toy([(1, "k", 2.0), (2, "k", 2.0), (3, "other", 2.0)], kernels))
    note = "; keeps the base's copy of the kernel, where BufferLoad, SourceSwap has another type (true against 1)"
    assert [each.reason for each in merged.ledger] == ["faster" + note, "new size" + note, "new size"]


@pytest.mark.parametrize(
    ("old", "new", "delta"),
    [(80, 100, 25), (80, 60, -25), (1, 50, 4900), (1, 51, None), (51, 1, None), (0, 5, None), (5, math.nan, None)],
)
def test_only_two_measurements_have_a_delta(old, new, delta):
    (entry,) = merge(toy([(1, "a", old)]), toy([(1, "b", new)]), settings=MergeSettings(policy="forced")).ledger
    assert entry.delta_percent == delta


def test_a_swap_lists_its_first_parameters():
    swap = Swap("k1", "k2", 3, {"DepthU": ("32", "64"), "StaggerU": ("0", "4")})
    assert swap.describe() == "DepthU 32 -> 64, StaggerU 0 -> 4"
    assert swap.describe(1) == "DepthU 32 -> 64 and 1 more"
