"""The searches of tables, and the order in which a table is loaded."""

import random
from bisect import bisect_left
from pathlib import Path

import numpy as np
import pytest

from tunemerge.runtime import tables
from tunemerge.runtime.load_order import load_order
from tunemerge.runtime.tables import NO_ROW, LoadedTable, equality, euclidean, grid, ranges, tensile_grid

_, *RECORDED_SORTS = Path(__file__).with_name("std_sort.txt").read_text().splitlines()


def table_of(keys, speeds=None, indices=None):
    """Unless `indices` are given, each row has a solution of its own, whose index is the row's position."""
    rows = [{"key": key, "index": indices[at] if indices else at} for at, key in enumerate(keys)]
    for row, speed in zip(rows, speeds or (), strict=False):
        row["speed"] = speed
    return LoadedTable.of({"table": rows, "properties": [{"type": "FreeSizeA"}] * len(keys[0])})


def pick(search, table, key, unusable=()):
    usable = np.array([[index not in unusable for index in table.indices]])
    (row,) = search(table, np.array([key]), usable)
    return None if row == NO_ROW else table.indices[table.solutions[row]]


@pytest.mark.parametrize("line", RECORDED_SORTS, ids=range(len(RECORDED_SORTS)))
def test_tied_rows_are_loaded_in_the_order_of_std_sort(line):
    digits, *positions = line.split()
    # A digit is spread over the key and the speed, so that only rows with the same digit tie.
    keys = np.array([[int(digit) // 4, int(digit) // 2 % 2] for digit in digits])
    speeds = np.array([-float(int(digit) % 2) for digit in digits])
    assert load_order(keys, speeds, np.arange(len(digits))).tolist() == list(map(int, positions))


def test_equality_tries_only_the_fastest_row_of_the_very_size():
    table = table_of([(8, 8), (4, 8), (4, 8), (4, 4)], speeds=[9, 1, 2, 9])
    assert [pick(equality, table, key) for key in ((4, 4), (4, 8), (8, 8), (8, 4))] == [3, 2, 0, None]
    assert pick(equality, table, (4, 8), unusable=[2]) is None


def test_a_row_without_a_speed_is_slower_than_any_with_one():
    assert pick(equality, table_of([(4, 4), (4, 4)], speeds=[0.5]), (4, 4)) == 0


def test_a_range_includes_both_ends_and_may_be_open():
    table = table_of([(4, 8, 2, 3), (6, -1, 2, 9)])
    expected = {(3, 2): None, (4, 2): 0, (8, 3): 0, (4, 1): None, (4, 4): None, (9, 3): 1, (2**40, 9): 1, (9, 10): None}
    assert {(m, n): pick(ranges, table, (m, m, n, n)) for m, n in expected} == expected
    assert pick(ranges, table, (8, 8, 3, 3), unusable=[0]) is None  # although the second row covers it too


def scan(keys, speeds, is_usable, wanted):
    """The runtime's two-way scan, one row at a time."""
    start, best, nearest, fastest = bisect_left(keys, wanted), -1, float("inf"), 0
    for rows in (range(start, len(keys)), reversed(range(start))):
        for row in rows:
            if best >= 0 and (keys[row][0] - wanted[0]) ** 2 >= nearest and keys[row] != wanted:
                break
            distance = sum((a - b) ** 2 for a, b in zip(keys[row], wanted, strict=True))
            if is_usable[row] and (distance < nearest or (distance == nearest and speeds[row] > fastest)):
                best, nearest, fastest = row, distance, speeds[row]
    return best


@pytest.mark.parametrize("pairs_without_a_tree", [0, 10**9])
@pytest.mark.parametrize(("row_count", "usable_share"), [(5, 0.3), (8, 0.9), (9, 0.9), (300, 0.3), (300, 0.9)])
def test_the_fast_search_equals_the_scan_even_among_ties(monkeypatch, pairs_without_a_tree, row_count, usable_share):
    monkeypatch.setattr(tables, "_PAIRS_WITHOUT_A_TREE", pairs_without_a_tree)
    monkeypatch.setattr(tables, "_PAIRS_WITHOUT_AN_IMPORT", pairs_without_a_tree)
    monkeypatch.setattr(tables, "_PAIRS_AT_ONCE", 200)
    chance = random.Random(row_count)
    table = table_of(
        [[chance.randrange(0, 10, 2) for _ in range(3)] for _ in range(row_count)],
        speeds=chance.choices([0, 1, 2], k=row_count),
        indices=chance.choices(range(5), k=row_count),
    )
    wanted = [[chance.randrange(12) for _ in range(3)] for _ in range(150)]
    usable = np.array([[chance.random() < usable_share for _ in table.indices] for _ in wanted])
    keys, speeds = table.keys.tolist(), table.speeds.tolist()
    expected = [scan(keys, speeds, own[table.solutions], key) for key, own in zip(wanted, usable, strict=True)]
    assert euclidean(table, np.array(wanted), usable).tolist() == expected


def test_the_fastest_of_many_equally_near_rows_wins():
    speeds = [float("nan"), *range(20), 99, *range(20)]
    assert pick(euclidean, table_of([(4, 4)] * len(speeds), speeds), (4, 5)) == speeds.index(99)


def test_huge_sizes_do_not_overflow_the_distance():
    assert pick(euclidean, table_of([(1, 1), (2**33, 1)]), (2**32 + 2**31 + 2**30, 1)) == 1
    assert pick(euclidean, table_of([(side, 1) for side in range(1, 20)] + [(2**32, 9)]), (2**32 + 1, 1)) == 19


GRID = [
    (64, 64, 1, 64),
    (64, 64, 1, 192),
    (64, 512, 1, 64),
    (512, 64, 1, 64),
    (512, 64, 8, 64),
    (512, 64, 32, 64),
    (512, 512, 1, 64),
    (1024, 64, 1, 64),
    (1024, 512, 1, 64),
]


@pytest.mark.parametrize(
    ("why", "key", "unusable", "row"),
    [
        ("M and N round up", (65, 1, 1, 64), [], 3),
        ("a grid point serves itself", (64, 512, 1, 64), [], 2),
        ("past the grid, the last point serves", (9000, 9000, 1, 64), [], 8),
        ("K goes to the nearest", (64, 64, 1, 127), [], 0),
        ("a tie in K goes up", (64, 64, 1, 128), [], 1),
        ("another K of the cell comes first", (64, 64, 1, 64), [0], 1),
        ("then the next N", (64, 64, 1, 64), [0, 1], 2),
        ("then the next M", (64, 64, 1, 64), [0, 1, 2], 3),
        ("other batches are passed over", (512, 64, 1, 64), [3], 6),
        ("even the last row is reached", (1024, 64, 1, 64), [7], 8),
        ("at last the search goes backwards", (512, 512, 1, 64), [6, 7, 8], 5),
        ("back to the first row", (1024, 512, 1, 64), range(1, 9), 0),
        ("nothing is usable", (64, 64, 1, 64), range(9), None),
        ("the batch rounds up", (512, 64, 2, 64), [], 4),
        ("the batch rounds up to the last", (512, 64, 99, 64), [], 5),
        ("an untuned batch folds into the larger M", (40, 30, 2, 64), [], 3),
        ("an untuned batch folds into the larger N", (30, 40, 2, 64), [], 2),
        ("a square folds into N", (40, 40, 2, 64), [], 2),
        ("folding keeps K", (4, 4, 2, 192), [], 1),
        ("an unusable batch folds too", (500, 64, 2, 64), [4], 7),
    ],
)
def test_a_grid(why, key, unusable, row):
    assert pick(grid, table_of(GRID), key, unusable) == row, why


def test_a_batch_that_finds_nothing_starts_over_only_if_the_first_row_has_no_batch():
    plain, batched, later = (8, 8, 1, 8), (8, 8, 4, 8), (8, 64, 4, 8)
    assert pick(grid, table_of([plain, batched, later]), (1, 2, 4, 8), unusable=[1]) == 0
    assert pick(grid, table_of([(4, 4, 2, 8), plain, batched, later]), (5, 1, 4, 8), unusable=[2]) == 3


@pytest.mark.parametrize(
    ("why", "key", "unusable", "row"),
    [
        ("M and N round up, and K does not", (9, 9, 110), [], 1),
        ("a gap in K weighs less below a larger K", (9, 9, 540), [], 2),
        ("an unusable row gives way within its cell", (9, 9, 110), [1], 2),
        ("an unusable cell gives way to the next", (9, 9, 110), [1, 2], 4),
        ("at the end the search turns back", (9, 9, 110), [1, 2, 3, 4], 0),
        ("past the grid the last cell serves", (40_000, 999, 900), [], 4),
        ("far past it the gap in K is lost", (2**31 - 1, 999, 100_000_001), [], 3),
        ("an empty product has a row too", (0, 0, 0), [], 0),
    ],
)
def test_tensiles_grid(why, key, unusable, row):
    keys = [(8, 8, 8), (64, 64, 100), (64, 64, 1000), (512, 64, 100), (512, 64, 101)]
    assert pick(tensile_grid, table_of(keys), key, unusable) == row, why


def test_a_folded_size_has_a_batch_of_one():
    assert pick(grid, table_of([(8, 8, 1, 8), (8, 64, 1, 8), (8, 64, 2, 8)]), (1, 8, 2, 8)) == 1


def test_a_grid_finds_nothing_where_only_a_batch_that_it_passes_over_is_usable():
    assert pick(grid, table_of([(8, 8, 1, 8), (8, 8, 4, 8)]), (8, 8, 1, 8), unusable=[0]) is None


def test_a_grid_without_batches_never_folds():
    assert pick(grid, table_of([(64, 64, 1), (64, 64, 64), (512, 64, 64)]), (64, 8, 2)) == 1
