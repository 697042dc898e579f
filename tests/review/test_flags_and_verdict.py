"""What a night flags, and what its verdict claims."""

import json
import random
from collections import Counter

import pandas as pd
import pytest
from benchmark_runs import write_run
from msgspec.structs import replace
from reviews import change, entry

import example_data as made
from helpers import CLASSIC, LITE, ROOT, cube, night_here, put
from tunemerge.api import InputError
from tunemerge.merging.ledger import Proof
from tunemerge.release.manifest import Manifest
from tunemerge.review.impact import SWEEP
from tunemerge.review.records import Review
from tunemerge.review.verdict import Speed, verdict_on
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector
from tunemerge.targets.registry import target_for

GRID = replace(LITE, kind="GridBased")
LARGE, ALIKE, TINY = (8, 4), (4, 8), (1, 1)  # wave tiles
SIZE = (6000, 7000, 1, 4000)  # no standard size
NO_SLOWER = "No size got slower"


def write(folder, header, *rows, **params):
    """A row is (size, wave tile, efficiency)."""
    tiles = list(dict.fromkeys(tile for _, tile, _ in rows))
    kernels = [made.kernel(header, tile, **params) for tile in tiles]
    table = [(size, tiles.index(tile), figure) for size, tile, figure in rows]
    put(made.logic(header, kernels, table), folder / header.kind / "x.yaml")


def outcome(folder, release="current"):
    manifest = Manifest.load(folder / "results" / release)
    names = ("faster", "slower", "not_compared", "flagged")
    return manifest.verdict, *(manifest.totals[f"sizes_{name}"] for name in names)


def test_an_unmeasured_equality_row_that_moves_the_workloads_size_to_a_tiny_tile_is_stopped(tmp_path, cli):
    write(tmp_path / "base", GRID, (cube(4096), (7, 8), 0.0))
    write(tmp_path / "night", LITE, (SIZE, TINY, 0.0), MIWaveGroup=[2, 1], WorkGroup=[32, 4, 1], MacroTile1=16)
    (tmp_path / "sizes.csv").write_text("m,n,k\n6000,7000,4000\n")
    gates = dict.fromkeys(("max_loss", "max_flagged", "max_undecided", "max_unproven", "max_removed"), 0)
    with pytest.raises(InputError):
        night_here(tmp_path, workload="sizes.csv", gates=gates)
    assert outcome(tmp_path, "rejected") == ("stopped", 0, 0, 1, 1)
    summary = (tmp_path / "results/rejected/reports/summary.md").read_text()
    assert "1 workload size flagged" in summary and "| added row 6000x7000x1x4000 | 1 | 1 | an estimated" in summary
    assert ",224x256,32x16," in (tmp_path / "results/rejected/reports/selection.csv").read_text()
    assert "a gate stopped this night" in cli("verify", tmp_path / "results/rejected", status=1)
    night_here(tmp_path, workload="sizes.csv")
    assert outcome(tmp_path) == ("check", 0, 0, 1, 1) and not (tmp_path / "results/rejected").exists()


@pytest.mark.parametrize(
    ("tile", "expected"),
    [(TINY, ("check", 0, 0, 1, 1)), (ALIKE, ("ready", 0, 0, 1, 0)), (LARGE, ("ready", 0, 0, 0, 0))],
)
def test_a_new_size_is_judged_against_the_kernel_of_its_neighbour(tmp_path, tile, expected):
    write(tmp_path / "base", GRID, (cube(4096), LARGE, 50.0))
    write(tmp_path / "night", LITE, (SIZE, tile, 90.0))
    assert (NO_SLOWER in night_here(tmp_path)) == (tile == LARGE)
    assert outcome(tmp_path) == expected


@pytest.mark.parametrize("size", [SIZE, cube(4096)], ids=["a size of the ledger alone", "a standard size"])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(50.0, 60.0, ("ready", 1, 0, 0, 0)), (50.0, 40.0, ("check", 0, 1, 0, 0)), (0.0, 60.0, ("check", 0, 0, 1, 1))],
)
def test_a_tuned_size_is_flagged_only_if_its_kernels_were_not_compared(tmp_path, size, old, new, expected):
    write(tmp_path / "base", LITE, (size, LARGE, old))
    write(tmp_path / "night", LITE, (size, TINY, new))
    assert (NO_SLOWER in night_here(tmp_path, merge={"policy": "forced"})) == (expected[0] == "ready")
    assert outcome(tmp_path) == expected


def test_a_size_that_leaves_a_kernel_which_failed_in_the_same_run_is_not_flagged(tmp_path):
    write(tmp_path / "base", CLASSIC, (SIZE, LARGE, 2000.0), (cube(4096), LARGE, 2000.0))
    kernels = [made.kernel(CLASSIC, tile) for tile in (LARGE, TINY)]
    write_run(tmp_path / "night", (kernels, [(SIZE, [-1, 900.0]), (cube(4096), [2000.0, 800.0])]), header=CLASSIC)
    night_here(tmp_path)
    assert "replaced,the size's kernel failed" in (tmp_path / "results/current/reports/sizes.csv").read_text()
    assert "6000,7000" not in (tmp_path / "results/current/reports/selection.csv").read_text()


def test_a_small_size_that_leaves_a_large_tile_is_not_flagged(tmp_path):
    write(tmp_path / "base", GRID, (cube(4096), LARGE, 50.0))
    write(tmp_path / "night", LITE, ((100, 100, 1, 1001), TINY, 5.0))
    night_here(tmp_path)
    assert outcome(tmp_path) == ("ready", 0, 0, 1, 0)


@pytest.mark.parametrize(("cu_count", "flagged"), [(None, 0), (8, 1)])
def test_the_estimate_takes_the_files_cu_count(tmp_path, cu_count, flagged):
    write(tmp_path / "base", replace(GRID, cu_count=cu_count), (cube(4096), LARGE, 50.0))
    write(tmp_path / "night", replace(LITE, cu_count=cu_count), ((1000, 1000, 1, 4000), TINY, 5.0))
    night_here(tmp_path)
    assert outcome(tmp_path)[-1] == flagged


@pytest.mark.parametrize(
    ("header", "params"),
    [
        (CLASSIC, {"GlobalSplitU": 16}),
        (CLASSIC, {"StreamK": 3}),
        (made.header("gfx950", dialect="tensilelite"), {"GlobalSplitU": -1}),
        (made.header("gfx950", dialect="tensilelite"), {"StreamK": 3}),
    ],
    ids=["a fixed split", "Stream-K", "an automatic split", "Stream-K of 2026"],
)
def test_a_deep_size_that_loses_its_split_is_flagged(tmp_path, cli, header, params):
    write(tmp_path / "old", header, ((60, 60, 1, 60000), TINY, 0.0), **params)
    write(tmp_path / "new", header, ((60, 60, 1, 60000), TINY, 0.0), GlobalSplitU=1)
    cli("diff", tmp_path / "old", tmp_path / "new", "--report", tmp_path / "report")
    assert "60,60,1,60000,False,an estimated" in (tmp_path / "report/selection.csv").read_text()


@pytest.mark.parametrize("has_grid", [True, False])
def test_a_removed_size_is_flagged_by_what_serves_it_now(tmp_path, cli, has_grid):
    write(tmp_path / "old", LITE, (SIZE, LARGE, 50.0), (cube(8), TINY, 1.0))
    write(tmp_path / "new", LITE, (cube(8), TINY, 1.0))
    for tree in ("old", "new") if has_grid else ():
        write(tmp_path / tree, GRID, (cube(8), TINY, 1.0))
    cli("diff", tmp_path / "old", tmp_path / "new", "--report", tmp_path / "report")
    assert "sizes that are flagged: 1. Sizes with another kernel: 0 faster, 0 slower, 1 not compared." in cli.out
    (flag,) = pd.read_csv(tmp_path / "report/selection.csv")["flag"]
    assert flag.startswith("an estimated" if has_grid else "no kernel any more")


def test_a_flagged_size_whose_old_kernel_is_for_another_problem_gets_no_run(tmp_path, cli):
    with_bias = made.header(dialect="tensilelite", kind="GridBased", UseBias=1, BiasDataTypeList=[0])
    write(tmp_path / "base", with_bias, (cube(4096), LARGE, 50.0))
    write(tmp_path / "night", LITE, (SIZE, TINY, 90.0))
    night_here(tmp_path)
    assert "Left out: 1 flagged size" in cli("retune", tmp_path / "results/current", tmp_path / "runs")


def test_a_tuned_size_that_a_forced_row_takes_is_tried_too(tmp_path):
    write(tmp_path / "base", CLASSIC, (SIZE, LARGE, 50.0))
    write(tmp_path / "night", CLASSIC, ((6000, 7000, 2, 4000), TINY, 90.0))
    night_here(tmp_path, merge={"policy": "forced"})
    assert "6000,7000,1,4000,False,an estimated" in (tmp_path / "results/current/reports/selection.csv").read_text()


@pytest.mark.parametrize("seed", range(8))
def test_the_three_counts_add_up_to_the_sizes_that_the_built_library_serves_otherwise(tmp_path, cli, seed):
    chance = random.Random(seed)
    pool = [*chance.sample(SWEEP[:-27], 4), *(cube(chance.randrange(9, 9000)) for _ in range(6))]
    for folder in ("base", "night"):
        for header in (LITE, GRID):
            sizes = chance.sample(pool, chance.randint(1, 6))
            rows = [
                (size, chance.choice((LARGE, ALIKE, TINY)), chance.choice((0, 1)) * chance.uniform(20, 90))
                for size in sizes
            ]
            write(tmp_path / folder, header, *rows)
    cli("compile", tmp_path / "base", tmp_path / "old")
    headline = night_here(tmp_path)
    ledger = pd.read_csv(tmp_path / "results/current/reports/sizes.csv").query(
        "served == 'yes' and outcome != 'unchanged'"
    )
    sizes = list({*SWEEP, *ledger[["m", "n", "batch", "k"]].itertuples(index=False, name=None)})

    def tiles(library):
        choices = Selector.open(library, "gfx942").select(call_for(LITE, target_for(LITE)), sizes)
        return [each.library and each.library.record(each.index).mapping().macro_tile for each in choices]

    moved = sum(
        old != new
        for old, new in zip(tiles(tmp_path / "old"), tiles(tmp_path / "results/current/library"), strict=True)
    )
    _, faster, slower, not_compared, flagged = outcome(tmp_path)
    assert faster + slower + not_compared == moved and flagged <= not_compared
    assert not (NO_SLOWER in headline and slower + not_compared)


@pytest.mark.parametrize(
    ("entries", "speeds"),
    [
        ([entry(1, "derived", 1, 90)], [Speed.NOT_COMPARED]),
        ([entry(1, "derived", 1, 90, new_kernel="kold")], []),
        ([entry(1, "replaced", 50, 50)], [Speed.NOT_COMPARED]),
        ([entry(1, "replaced", 50, 60, served="no"), entry(2, "rejected", 50, 40)], []),
        ([entry(1, "added", proof=Proof.SAME_RUN, compared=(5, 6))], [Speed.FASTER]),
        ([entry(1, "replaced", 50, 40), entry(1, "replaced", 50, 60), entry(1, "added")], [Speed.SLOWER]),
    ],
    ids=["derived", "derived alike", "a figure that stays", "not in use", "a new size in one run", "three rows"],
)
def test_a_size_counts_once_and_by_what_was_measured(entries, speeds):
    assert verdict_on(Review(changes=[change(entries)])).sizes == Counter(speeds)


def test_a_skipped_input_needs_a_person():
    assert [verdict_on(Review(skipped=skipped)).word for skipped in ([], ["x.yaml: is cut off"])] == ["ready", "check"]


@pytest.mark.parametrize("header", [LITE, GRID], ids=["Equality", "GridBased"])
def test_merge_and_diff_claim_nothing_for_the_sizes_that_they_do_not_try(tmp_path, cli, header):
    write(tmp_path / "base", header, (SIZE, LARGE, 50.0))
    write(tmp_path / "night", header, (SIZE, ALIKE, 60.0))
    for words in (("merge", "base", "night", "out"), ("diff", "base", "out")):
        cli(words[0], *(tmp_path / name for name in words[1:]))
        verdict = cli.out.splitlines()[-1]
        assert verdict.startswith("Ready. ") and "1 faster, 0 slower, 0 not compared" in verdict
        assert (NO_SLOWER in verdict) == (header is LITE) != ("may have moved too" in verdict)


def test_a_manifest_from_before_the_verdict_has_none():
    folder = ROOT / "tests/stored/format-2/release"
    assert "verdict" not in json.loads((folder / "manifest.json").read_text())
    assert Manifest.load(folder).verdict is None
