"""A long table is read in pieces, and shares its numbers."""

import math
import random

import pytest

import example_data as made
from helpers import CLASSIC
from tunemerge.api import InputError, dumps, loads
from tunemerge.logic.text import pieces, read


def text_of(rows):
    return dumps(made.logic(CLASSIC, [made.kernel(CLASSIC)] * 2, rows))


@pytest.mark.parametrize("length", [1, 30, 45, 200])
def test_pieces_of_any_length_give_the_same_rows(monkeypatch, length):
    chance = random.Random(length)
    figures = (0, 0.0, 2, 2.0, 1.5e-07, math.inf, math.nan)
    data = text_of((size, chance.randrange(2), chance.choice(figures)) for size in made.many_sizes(40, chance))
    whole = loads(data)
    monkeypatch.setattr(pieces, "_LONG_TABLE", length)
    monkeypatch.delattr(read, "_row_fault")  # only the slow way through the YAML parser needs it
    assert repr(loads(data).rows) == repr(whole.rows)


def test_equal_numbers_are_one_object(monkeypatch):
    monkeypatch.setattr(pieces, "_LONG_TABLE", 1)
    first, second = loads(text_of([((4096, 8, 1, 8), 0, 1.0), ((8, 4096, 1, 8), 0, 1.0)])).rows
    assert first.size[0] is second.size[1]


def test_a_fault_in_a_later_piece_is_named(monkeypatch):
    monkeypatch.setattr(pieces, "_LONG_TABLE", 1)
    data = text_of([((8, 8, 1, 8), 0, 1.0), ((4096, 8, 1, 8), 0, 1.0)]).replace(b"[4096, 8, 1", b"[-1, 8, 1")
    with pytest.raises(InputError, match="row 2 has the size"):
        loads(data)
