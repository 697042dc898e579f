"""The laws of the merge, on small random nights that are crowded with ties, repeats and narrow kernels."""

import math
import random
from collections import Counter
from functools import reduce

import pytest
import yaml
from msgspec.structs import replace

from helpers import CLASSIC, LITE, table, toy
from tunemerge.api import MergeSettings, combine, dumps, loads, merge, prune
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import is_measured
from tunemerge.review.diff import compare

KERNELS = {
    **{label: {} for label in "abc"},
    "matrix": {"MatrixInstruction": [16, 16, 4, 1]},
    "beta": {"AssertBetaValue": 1},
    "beta_cd": {"AssertBetaValue": 1, "AssertCEqualsD": True},
    "alpha": {"AssertAlphaValue": 1},
}


def random_logic(chance, header, number):
    chosen = chance.sample(list(KERNELS), 4)
    kernels = {label: KERNELS[label] | {"SolutionNameMin": f"{label}_{chance.randrange(3)}"} for label in chosen}
    speeds = (0.0, math.nan, math.inf, 10, 10.0, 10.1, 12.0, 15.0)
    sizes = [
        (side, side, 1, side, *chance.choice([(), (9, 9, 9, 9)]))
        for side in chance.choices(range(1, 6), k=chance.randrange(9))
    ]
    return toy(
        [(size, chance.choice(chosen), chance.choice(speeds)) for size in sizes], kernels, header, f"{number}.yaml"
    )


@pytest.fixture(params=range(120))
def night(request):
    chance = random.Random(request.param)
    header = chance.choice([CLASSIC, LITE, replace(LITE, kind="GridBased"), replace(LITE, format="dict")])
    settings = MergeSettings(
        policy=chance.choice(["winner", "forced"]), min_gain=chance.choice([0, 0.05]), trim=chance.random() < 0.8
    )
    base, *partials = (random_logic(chance, header, number) for number in range(5))
    return chance, base, partials, settings


def result(base, partials, settings):
    return dumps(prune(merge(base, *partials, settings=settings).logic))


def test_any_order_and_grouping_gives_the_same_bytes(night):
    chance, base, partials, settings = night
    expected = result(base, partials, settings)
    chance.shuffle(partials)
    assert result(base, partials, settings) == expected

    def pair(first, second):
        return loads(dumps(combine(first, second, trim=settings.trim)))

    assert result(base, [reduce(pair, partials)], settings) == expected
    assert result(base, [pair(*partials[:2]), pair(*partials[2:])], settings) == expected


def test_merging_again_changes_nothing(night):
    _, base, partials, settings = night
    once = result(base, partials, settings)
    assert result(loads(once), partials, settings) == once


def test_each_incoming_row_is_in_the_ledger_once_and_diff_agrees(night):
    _, base, partials, settings = night
    merged = merge(base, *partials, settings=replace(settings, trim=True))
    incoming = Counter((each.path, row.size[:4], repr(row.efficiency)) for each in partials for row in each.rows)
    assert Counter((entry.source, entry.size, repr(entry.new_efficiency)) for entry in merged.ledger) == incoming
    found = Counter(entry.outcome for entry in compare(base, loads(dumps(prune(merged.logic))), "x").entries)
    told = Counter(entry.outcome for entry in merged.ledger)
    if not any("also removes" in entry.reason for entry in merged.ledger):
        assert (found["added"], found["replaced"], found["removed"]) == (told["added"], told["replaced"], 0)


def test_under_winner_no_call_gets_slower_or_loses_its_row(night):
    _, base, partials, settings = night
    merged = merge(base, *partials, settings=replace(settings, policy="winner")).logic
    old_kernels, new_kernels = kernels_of(base), kernels_of(merged)
    for old in base.rows:
        heirs = [
            row
            for row in merged.rows
            if row.size[:4] == old.size[:4] and new_kernels[row.position].needs.covers(old_kernels[old.position].needs)
        ]
        assert heirs
        assert not is_measured(old.efficiency) or any(
            is_measured(row.efficiency) and row.efficiency >= old.efficiency for row in heirs
        )


def test_pruning_changes_no_sizes_kernel_and_pyyaml_reads_the_same(night):
    _, base, partials, settings = night
    merged = merge(base, *partials, settings=settings).logic
    text = dumps(prune(merged))
    assert repr(table(loads(text))) == repr(table(merged))
    document = yaml.safe_load(text)
    solutions, rows = (
        (document[5], document[7]) if isinstance(document, list) else (document["Solutions"], document["ExactLogic"])
    )
    assert repr([(solutions[at]["Label"], speed) for _, (at, speed) in rows]) == repr(
        [row[1:] for row in table(merged)]
    )
