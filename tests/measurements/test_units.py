"""Efficiencies in other units than the base's, and `efficiency_scale`."""

import math

import pytest

from helpers import cube, table, toy
from tunemerge.api import Partial, merge


def run(name, *speeds, first=1, **options):
    """A partial with these efficiencies, for the cubes from `first` on."""
    return Partial(toy([(side, name, speed) for side, speed in enumerate(speeds, first)], path=name), name, **options)


BASE = run("base.yaml", 10.0, 10.0, 10.0).logic


def skipped(*partials, base=BASE):
    return merge(base, *partials, skip_bad=True).skipped


@pytest.mark.parametrize(
    ("speeds", "is_bad"),
    [
        ([100.0], False),
        ([100.1], True),
        ([1.0], False),
        ([0.99], True),
        ([10.0, 9000.0, 10.0], False),
        ([900.0, 10.0, 900.0], True),
        ([0.0, math.inf, math.nan], False),
        ([0.0, 0.0, 900.0], True),
    ],
)
def test_more_than_tenfold_at_the_median_of_the_measured_sizes_is_another_unit(speeds, is_bad):
    assert bool(skipped(run("x", *speeds))) == is_bad


def test_the_fault_gives_the_ratio_and_the_remedy():
    assert skipped(run("x", 1234.0, 1234.0, first=2), run("y", 11.0)) == {
        "x": [
            "x: its efficiencies are 123 times those of base.yaml (the median over 2 shared sizes), so the units "
            "differ. Give efficiency_scale for its source, or --efficiency-scale; 1 says that the units are the same."
        ]
    }


def test_the_fastest_row_of_a_size_stands_for_it_whatever_its_leading_dimensions():
    base = toy([(1, "a", 0.1), ((*cube(1), 8, 8, 8, 8), "a", 50.0), (1, "a", 0.2)])
    assert list(skipped(run("near", 60.0), run("far", 0.2), base=base)) == ["far"]


def test_leading_dimensions_do_not_hide_a_partials_units():
    assert list(skipped(toy([((*cube(1), 8, 8, 8, 8), "a", 900.0)], path="x"))) == ["x"]


def test_a_scale_of_one_vouches_for_the_units_and_keeps_the_figures():
    merged = merge(BASE, run("x", 400, 234.56789012345678, efficiency_scale=1))
    assert repr(table(merged.logic)[:2]) == repr([(1, "x", 400), (2, "x", 234.56789012345678)])


def test_scaled_figures_are_written_without_binary_noise():
    merged = merge(toy(), run("x", 3.0, 123456.789012, efficiency_scale=0.1))
    assert table(merged.logic) == [(1, "x", 0.3), (2, "x", 12345.6789012)]


def test_a_held_partial_is_neither_checked_nor_a_yardstick():
    assert skipped(run("held", 9000.0, held="throttled")) == {}
    assert skipped(run("held", 1.0, first=7, held="throttled"), run("x", 90.0, first=7)) == {}


def test_of_two_partials_that_only_meet_each_other_the_higher_is_suspect():
    faults = skipped(run("high", 9000.0, first=7), run("low", 90.0, first=7), run("alone", 1e6, first=8))
    assert list(faults) == ["high"]
    assert "are 100 times those of the other partials (" in faults["high"][0]
    assert list(skipped(run("high", 9000.0, first=7), run("low", 90.0, first=7))) == ["high"]


@pytest.mark.parametrize(
    "trusted",
    [run("scaled", 9000.0, first=4, efficiency_scale=0.01), run("agrees with the base", 11.0, 90.0, first=3)],
)
def test_a_partial_in_known_units_outweighs_any_number_of_others(trusted):
    others = [run(name, 0.9, first=4) for name in ("x", "y")]
    assert list(skipped(trusted, *others, run("z", 80.0, first=4))) == ["x", "y"]


def test_a_partial_in_wrong_units_is_no_yardstick():
    assert list(skipped(run("wrong", 0.1, 0.1, first=3), run("x", 10.0, first=4))) == ["wrong"]
