"""Folding two partials into one. That it merges as both would is among the properties."""

import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, cube, labels, table, toy
from tunemerge.api import InputError, combine, dumps

LONG = (*cube(1), 8, 8, 8, 8)


def test_the_best_rows_come_in_order_of_size_with_only_their_kernels():
    first = toy([(3, "a", 5.0), (1, "beaten", 4.0)], {"idle": {}})
    second = toy([(2, "a", 7.0), (1, "b", 6.0)], header=replace(CLASSIC, version="4.40.0"))
    both = combine(first, second)
    assert table(both) == [(1, "b", 6.0), (2, "a", 7.0), (3, "a", 5.0)]
    assert [each.params["SolutionIndex"] for each in both.solutions] == list(range(len(both.solutions)))
    assert set(labels(both)) == {"a", "b"}
    assert both.header.version == "4.40.0"
    assert dumps(combine(second, first)) == dumps(both)


def test_leading_dimensions_count_only_without_trim():
    first, second = toy([(LONG, "a", 6.0)]), toy([(1, "b", 5.0)])
    assert table(combine(first, second)) == [(1, "a", 6.0)]
    assert table(combine(first, second, trim=False)) == [(1, "b", 5.0), (LONG, "a", 6.0)]


@pytest.mark.parametrize(("header", "kept"), [(CLASSIC, ["wide", "narrow"]), (LITE, ["wide"])])
def test_a_faster_narrower_row_stays_only_where_it_hides_nothing(header, kept):
    narrow = toy([(1, "narrow", 6.0)], {"narrow": {"AssertBetaValue": 1}}, header)
    assert labels(combine(narrow, toy([(1, "wide", 5.0)], header=header))) == kept


def test_files_without_a_table_keep_all_their_solutions():
    first, second = (toy([], {label: {} for label in own}, replace(LITE, kind="FreeSize")) for own in ("ab", "dc"))
    assert sorted(labels(combine(first, second))) == ["a", "b", "c", "d"]
    assert dumps(combine(first, second)) == dumps(combine(second, first))


@pytest.mark.parametrize(
    ("other", "fault"),
    [
        (toy(header=replace(CLASSIC, kind="GridBased"), path="y.yaml"), r"^y.yaml: does not belong to x.yaml \(kind"),
        (toy([(1, "b", 900.0)], path="y.yaml"), r"^y.yaml: its efficiencies are 180 times"),
    ],
)
def test_partials_that_do_not_go_together_are_refused(other, fault):
    with pytest.raises(InputError, match=fault):
        combine(toy([(1, "a", 5.0)], path="x.yaml"), other)
