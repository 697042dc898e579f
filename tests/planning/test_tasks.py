"""Which calls get a task, with which range, and in which shard."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from plans import hipblaslt_line, rocblas_line

from helpers import contents, cube

SIZE = (900, 800, 1, 700)


def test_the_fewest_tasks_that_hold_the_share_of_the_untuned_time(either):
    calls = [cube(4096), cube(1000), *[cube(500)] * 24, cube(600), cube(100)]
    printed = either.plan(*calls, options=["--share", 0.9])
    assert [(task["m"], task["calls"]) for task in either.table()] == [("500", "24"), ("1000", "1")]
    left_out = {row["m"]: row["why"] for row in either.table("left_out.csv")}
    assert left_out == {"4096": "tuned already", "600": "below the share", "100": "below the share"}
    assert "planned 2 25 " in " ".join(printed.split())
    either.plan(*calls, options=["--share", 1, "--include-tuned"])
    assert [task["m"] for task in either.table()] == ["4096", "500", "1000", "600", "100"]


@pytest.mark.parametrize("seed", range(3))
def test_each_call_is_listed_once_and_the_shards_cost_about_the_same(site, seed):
    chance = random.Random(seed)
    calls = [cube(chance.choice([64, 5000 + 8 * chance.randrange(2000)])) for _ in range(80)]
    site.plan(*calls, shards=seed + 3, options=[])
    tasks = site.table()
    assert {row["size"]: int(row["calls"]) for row in tasks + site.table("left_out.csv")} == Counter(calls)
    costs = [[float(task["cost"]) for task in tasks if task["shard"] == str(shard)] for shard in range(seed + 3)]
    assert sum(map(sum, costs)) == pytest.approx(1, abs=1e-4)
    assert max(map(sum, costs)) - min(map(sum, costs)) <= 2 * max(map(max, costs))
    first = contents(site.tasks_folder)
    site.plan(*chance.sample(calls, len(calls)), shards=seed + 3, options=[])
    assert contents(site.tasks_folder) == first


def test_a_search_costs_more_for_a_larger_call_and_not_for_more_calls(site):
    site.plan(*[cube(9000)] * 50, cube(10000))
    assert [task["m"] for task in sorted(site.table(), key=lambda task: float(task["cost"]))] == ["9000", "10000"]


def tokens(*values):
    return [(900, value, 1, 700) for value in values]


def ranges(site):
    return {task["size"][1]: task["range"] for task in site.table()}


def test_a_shape_has_two_anchors_an_octave_whose_ranges_meet_at_round_numbers(site):
    site.plan(*tokens(*range(50, 200, 5)))
    assert ranges(site) == {60: "n=50..64", 95: "n=65..96", 125: "n=97..128", 190: "n=129..192", 195: "n=193..195"}


def test_a_value_with_much_of_the_time_is_an_anchor_and_a_wide_gap_is_in_no_range(site):
    site.plan(*tokens(*range(70, 96), *[80] * 10, 1000))
    assert ranges(site) == {80: "", 95: "n=70..95", 1000: ""}


@pytest.mark.parametrize("seed", range(5))
def test_the_ranges_of_a_shape_never_overlap_and_hold_its_calls(site, seed):
    chance = random.Random(seed)
    values = {round(chance.lognormvariate(4, 2)) + 1 for _ in range(chance.choice([5, 60]))}
    site.plan(*tokens(*values))
    spans = sorted(tuple(map(int, words[2:].split(".."))) for words in ranges(site).values() if words)
    assert all(one[1] < other[0] for one, other in pairwise(spans))
    assert all(value in ranges(site) or any(low <= value <= high for low, high in spans) for value in values)
    assert sum(int(task["calls"]) for task in site.table()) == len(values)


def test_calls_that_one_row_would_serve_are_one_task_which_times_the_most_frequent(site):
    site.plan(SIZE, *[site.line(SIZE, "--bias_vector --bias_type f32_r")] * 3, site.line(SIZE, "--lda 4096"))
    assert [(task["calls"], task["features"]) for task in site.table()] == [("5", "S bias")]


@pytest.mark.parametrize(
    ("line", "why", "detail"),
    [
        (hipblaslt_line(SIZE, transposes="TT"), "no kernel", "the library"),
        (rocblas_line(SIZE), "unknown", "the call is to rocBLAS"),
        (hipblaslt_line(SIZE, "--alpha 0"), "cannot be searched", "no product"),
        (hipblaslt_line((0, 8, 1, 8)), "no kernel", "empty"),
    ],
)
def test_a_call_without_a_task_has_its_reason(site, line, why, detail):
    printed = site.plan(line)
    assert "There is nothing to tune" in printed
    assert detail in printed
    (row,) = site.table("left_out.csv")
    assert (row["why"], site.table()) == (why, [])
    assert detail in row["detail"]
    assert not list(site.tasks_folder.rglob("*.sh"))


def test_what_has_no_effect_is_said(site):
    printed = site.plan(SIZE, shards=8, options=["--neighbours", 2, "--types", "bf16"])
    for words in ("fewer shards than 8", "--neighbours has no effect", "--types has no effect"):
        assert words in printed
