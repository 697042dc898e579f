"""The laws of rule 10, on random edits. Each version is numbered and ordered anew."""

import random

import pytest

from helpers import labels, table, toy
from tunemerge.api import dumps, loads, merge_edit

SIZES = range(1, 25)


def row(chance):
    return chance.choice("abcdefgh"), chance.choice([0.0, 10.0, round(chance.uniform(5, 50), 2)])


def edit(chance, rows, sizes):
    changed = {size: value for size, value in rows.items() if size not in sizes}
    return changed | {size: row(chance) for size in sizes if chance.random() < 0.7}


def as_logic(chance, rows):
    return toy(chance.sample([(size, *value) for size, value in rows.items()], len(rows)))


def meaning(result):
    logic = loads(dumps(result.logic))
    rows = {size: (label, figure) for size, label, figure in table(logic)}
    assert (len(rows), sorted(labels(logic))) == (len(logic.rows), sorted({label for label, _ in rows.values()}))
    assert [solution.params["SolutionIndex"] for solution in logic.solutions] == list(range(len(logic.solutions)))
    return rows


@pytest.fixture(params=range(40))
def chance(request):
    return random.Random(request.param)


def test_edits_of_different_sizes_commute_and_each_is_undone_alone(chance):
    sizes = chance.sample(SIZES, 12)
    start = edit(chance, {}, chance.sample(SIZES, 14))
    one, other = edit(chance, start, sizes[:6]), edit(chance, start, sizes[6:])
    both = {size: value for size, value in one.items() if size not in sizes[6:]}
    both |= {size: other[size] for size in sizes[6:] if size in other}
    old, first, second = (as_logic(chance, rows) for rows in (start, one, other))
    merged = merge_edit(first, second, old)
    assert meaning(merged) == meaning(merge_edit(second, first, old)) == both
    assert meaning(merge_edit(merged.logic, old, second)) == one
    assert meaning(merge_edit(merged.logic, old, first)) == other
    assert merge_edit(merged.logic, second, old).logic is merged.logic


@pytest.mark.parametrize("side", ["base", "edited"])
def test_each_size_gets_one_sides_row_and_the_ledger_tells_each_change(chance, side):
    start = edit(chance, {}, SIZES)
    ours, theirs = (edit(chance, start, chance.sample(SIZES, 12)) for _ in range(2))
    result = merge_edit(*(as_logic(chance, rows) for rows in (ours, theirs, start)), on_conflict=side)
    merged = meaning(result)
    for size in SIZES:
        old, base, edited, got = (rows.get(size) for rows in (start, ours, theirs, merged))
        assert got in ((base,) if edited == old else (edited,) if base == old else (base, edited))
    for conflict in result.conflicts:
        assert merged.get(conflict.size[0]) == (ours if side == "base" else theirs).get(conflict.size[0])
    told = {entry.size[0] for entry in result.ledger if entry.outcome in ("added", "replaced", "removed")}
    assert told == {size for size in SIZES if merged.get(size) != ours.get(size)}
    refused = {entry.size[0] for entry in result.ledger if entry.outcome == "rejected"}
    assert refused == {size for size in SIZES if start.get(size) != theirs.get(size) != merged.get(size)}
