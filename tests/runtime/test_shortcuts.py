"""Each shortcut of the search, against the plain way, on random tables."""

import random
from itertools import product

import numpy as np
import pytest

from helpers import CLASSIC, LITE
from tunemerge.library.nodes import SIZE_PROPERTIES, table_node
from tunemerge.library.reader import load_library, read_library
from tunemerge.runtime import select
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.predicates import holds
from tunemerge.runtime.select import Selector
from tunemerge.runtime.tables import NO_ROW, SEARCHES, LoadedTable
from tunemerge.targets.base import ALWAYS, predicate
from tunemerge.targets.registry import target_for
from tunemerge.util.packing import pack

SIZES = np.array(list(product((2, 3, 8), (2, 6), (1, 4), (3, 4, 8))))
DEMANDS = [predicate("SizeMultiple", value, index) for value, index in product((2, 4), range(4))]
KINDS = ("Equality", "Euclidean", "GridBased")


def random_demands(chance):
    return [predicate("And", chance.sample(DEMANDS, chance.randint(0, 2))) for _ in range(5)]


def random_table(chance, kind):
    """Keys and speeds repeat."""
    columns = chance.choice(([0, 1, 2, 3], [0, 1, 3]))
    keys = sorted(chance.choices(SIZES[:, columns].tolist(), k=chance.randint(1, 50)))
    rows = [{"key": key, "index": chance.randrange(5), "speed": chance.randrange(2)} for key in keys]
    return table_node(kind, [{"type": SIZE_PROPERTIES[column]} for column in columns], rows)


def choices_in(tables, demands, call, sizes=SIZES):
    tree = {"type": "Problem", "rows": [{"predicate": ALWAYS, "library": table} for table in tables]}
    solutions = [
        {"index": index, "name": "", "hardwarePredicate": ALWAYS, "problemPredicate": demand}
        for index, demand in enumerate(demands)
    ]
    library = load_library(pack({"library": tree, "solutions": solutions}), "made.dat")
    return Selector(library, read_library).choices(call, sizes)


def found(choices):
    return [(choice.index, choice.row) for choice in choices]


@pytest.mark.parametrize("header", [CLASSIC, LITE], ids=["tensile", "tensilelite"])
@pytest.mark.parametrize("kind", KINDS)
def test_trying_the_own_row_first_gives_what_asking_every_solution_gives(monkeypatch, header, kind):
    monkeypatch.setattr(select, "_FIRST_TRY_CHUNK", 20)
    monkeypatch.setattr(select, "_CHUNK", 15)
    chance, call = random.Random(kind), call_for(header, target_for(header))
    for _ in range(60):
        node, demands = random_table(chance, kind), random_demands(chance)
        table = LoadedTable.of(node)
        verdicts = [np.broadcast_to(holds(demands[index], call, SIZES), len(SIZES)) for index in table.indices]
        rows = SEARCHES[header.dialect][kind](table, SIZES[:, table.columns], np.column_stack(verdicts))
        plain = [
            (None, ()) if row == NO_ROW else (table.indices[table.solutions[row]], tuple(table.keys[row]))
            for row in rows
        ]
        assert found(choices_in([node], demands, call)) == plain


def test_choices_differ_as_arrays_where_they_differ_one_by_one():
    chance, call = random.Random(1), call_for(LITE, target_for(LITE))
    for _ in range(60):
        demands = random_demands(chance)
        first, second, third = (random_table(chance, kind) for kind in ("Equality", "GridBased", "GridBased"))
        before = choices_in([first, second], demands, call, SIZES[:30])
        after = choices_in(chance.choice(([first, third], [second], [third])), demands, call)
        plain = [old != new for old, new in zip(found(before), found(after), strict=False)]
        assert before.differ_from(after).tolist() == plain


def test_rows_are_recognised_as_arrays_where_they_are_one_by_one():
    chance, call = random.Random(2), call_for(LITE, target_for(LITE))
    for _ in range(60):
        choices = choices_in([random_table(chance, kind) for kind in KINDS[::2]], random_demands(chance), call)
        positions = np.array(chance.choices(range(len(SIZES)), k=80))
        indices = np.array(chance.choices(range(5), k=80))
        keys = SIZES[positions][:, chance.choice(([0, 1, 2, 3], [0, 1, 3]))]
        wanted = zip(positions, indices, keys, strict=True)
        plain = [found(choices)[position] == (index, tuple(key)) for position, index, key in wanted]
        assert choices.are_rows(positions, indices, keys).tolist() == plain
