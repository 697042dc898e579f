"""Ranges: the sizes that they take and leave, `--spread`, and ranges that a person types into the record."""

import csv
import json
import random

import index_results as written
import pytest
from installs import DEEP, SHALLOW, Site, logic
from msgspec.structs import replace
from plans import hipblaslt_line, rows_of

import example_data as made
from helpers import contents, put
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
WITH_BIAS = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4])
ROCBLAS = made.header(TransposeA=True)
M, K, OWN_ROW = 1024, 1024, 100
PICKY, SPLIT = {"DepthU": 16, "AssertFree1ElementMultiple": 4}, {"DepthU": 8, "GlobalSplitU": 2}
# Kernels are known by their depth. Each has a row far from the shape, whose own sizes all have that of depth 64.
FAR = {128: (8, 8, 1, 90000), 32: (90000, 8, 1, 8), 16: (8, 90000, 1, 8), 8: (64, 64, 1, 90000)}
ROWS = [(FAR[kernel["DepthU"]], kernel, 5.0) for kernel in (DEEP, SHALLOW, PICKY)] + [((M, OWN_ROW, 1, K), {}, 5.0)]
OF_ANOTHER_PART = 256


def size(n):
    return (M, n, 1, K)


class RangeSite(Site):
    """Of hipBLASLt's two parts, the one with a bias is tried second. rocBLAS's part for 96 CUs is tried first."""

    def __init__(self, cli, folder, header=GRID, options=()):
        super().__init__(cli, folder)
        self.header, self.is_lite = header, header.dialect == "tensilelite"
        self.second = WITH_BIAS if self.is_lite else header
        self.first = header if self.is_lite else replace(header, cu_count=96)
        others = [(FAR[8], SPLIT | {"_GlobalAccumulation": "MultipleBuffer", "_WorkspaceSizePerElemC": 8}, 5.0)]
        files = [logic(self.first, *ROWS), logic(self.second, (64, {"DepthU": OF_ANOTHER_PART}, 5.0), *others)]
        self.install(*files, options=options)
        self.indices = {depth: self.index(self.first, FAR[depth]) for depth in (128, 32, 16)}
        self.indices |= {OF_ANOTHER_PART: self.index(self.second, 64), 8: self.index(self.second, FAR[8])}

    def results(self, *winners):
        """A winner is a size or its N, and a depth. The depth None is the default."""
        backend, offset = ("Hipblaslt", 0) if self.is_lite else ("Rocblas", 1)
        rows = [
            (size(n) if isinstance(n, int) else n, depth and self.indices[depth] + offset, 5.0) for n, depth in winners
        ]
        return written.tunableop(rows, "gfx942", backend)

    def spread(self, *winners, how="n", options=()):
        options = ["--cu-count", 96, "--spread", how, *options]
        return self.apply_files(self.results(*winners), options=options, is_fresh=False)

    def type_ranges(self, *ranges, status=0):
        """A range is the cell for N, a depth, and perhaps other cells. They take the place of the record's lines."""
        if not hasattr(self, "_lines"):
            winners = [((64, 64 * depth, 1, 4096), depth) for depth in self.indices]
            self.apply_files(self.results(*winners), options=["--cu-count", 96])
            self._lines = {row["size"][1] // 64: row for row in rows_of(self.output / "tuning.csv")}
        with open(self.output / "tuning.csv", "w", newline="") as record:
            writer = csv.DictWriter(
                record, [name for name in self._lines[128] if name != "size"], extrasaction="ignore"
            )
            writer.writeheader()
            for cell, depth, *more in ranges:
                writer.writerow(self._lines[depth] | {"entry": "range", "m": M, "n": cell, "k": K} | dict(*more))
        return self.cli("apply", self.library, self.output, status=status)

    def served(self, *sizes, library=None, **changes):
        selector = Selector.open(library or self.output, "gfx942")
        call = call_for(self.first, selector.target(self.first))._replace(**changes)
        choices = selector.select(call, [size(n) if isinstance(n, int) else n for n in sizes])
        return [choice.library.solution(choice.index)["sizeMapping"]["depthU"] for choice in choices]

    def ranges(self):
        with open(self.output / "tuning.csv") as record:
            return [line["n"] for line in csv.DictReader(record) if line["entry"] == "range"]

    def totals(self):
        totals = json.loads((self.output / "applied.json").read_text())["totals"]
        return [totals[f"sizes_{speed}"] for speed in ("faster", "slower", "not_compared")]


@pytest.fixture
def site(cli, tmp_path):
    return RangeSite(cli, tmp_path)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize("header", [GRID, ROCBLAS], ids=["hipBLASLt", "rocBLAS"])
def test_each_size_gets_the_foremost_range_that_can_run_it_and_no_other_size_changes(cli, tmp_path, header, layout):
    site, chance = RangeSite(cli, tmp_path, header, ["--layout", layout]), random.Random(layout + header.dialect)
    inside = range(1, 200)
    outside = [each for n in inside for each in ((M + 1, n, 1, K), (M, n, 2, K), (M, n, 1, K - 1))]
    before = site.served(*inside, *outside, library=site.library)
    for _ in range(4):
        widths = chance.sample(range(70), 6)
        ranges = [
            (chance.randint(1, 120), width, chance.choice(list(site.indices)), chance.randint(1, 3)) for width in widths
        ]
        site.type_ranges(*((f"{low}..{low + width}", depth, {"revision": at}) for low, width, depth, at in ranges))
        expected = list(before)
        for revision in (1, 2, 3):
            peers = sorted((each for each in ranges if each[3] == revision), key=lambda each: -each[1])
            for n, depth in {n: depth for low, width, depth, _ in peers for n in range(low, low + width + 1)}.items():
                if n != OWN_ROW and not (depth == 16 and n % 4):
                    expected[n - 1] = depth
        assert site.served(*inside, *outside) == expected, ranges
        assert "no" not in {served for served, outcome in site.rows("served", "outcome") if outcome == "added"}


@pytest.mark.parametrize("side", ["m", "batch", "k"])
def test_any_side_may_be_the_free_one(site, side):
    site.type_ranges((200, 128, {side: "2..5"}))
    sizes = [tuple(({"m": M, "n": 200, "batch": 1, "k": K} | {side: value}).values()) for value in (1, 2, 5, 6)]
    before = site.served(*sizes, library=site.library)
    assert site.served(*sizes) == [before[0], 128, 128, before[3]]


def test_a_call_with_a_bias_and_one_without_each_keep_their_range(site):
    site.type_ranges(("1..50", OF_ANOTHER_PART, {"call": "bias=Float"}), ("1..50", 128))
    tried_first = replace(WITH_BIAS, cu_count=96)  # so that both ranges need a shortcut
    site.update(logic(GRID, *ROWS), logic(WITH_BIAS, (64, {"DepthU": 256}, 5.0)), logic(tried_first, ROWS[1]))
    site.cli("apply", site.library, site.output)
    assert (site.served(20, cu_count=96), site.depths(tried_first, size(20))) == ([128], [OF_ANOTHER_PART])
    assert site.rows("served") == [("yes",), ("yes",)]


def test_a_size_whose_buffers_pass_the_workspace_keeps_the_kernel_of_its_own_part(site):
    site.type_ranges(("1..", 8, {"workspace": 40_000_000}))
    values = range(2000, 6000)
    before, after = (site.served(*values, library=each, workspace=40_000_000) for each in (site.library, site.output))
    selector = Selector.open(site.library, "gfx942")
    last = next(n for n in reversed(values) if after[n - values[0]] == 8)
    assert after == [8 if n <= last else old for n, old in zip(values, before, strict=True)]
    call = call_for(WITH_BIAS, selector.target(WITH_BIAS))._replace(workspace=40_000_000)
    on_its_own = Selector.open(site.output, "gfx942").select(call, [size(last), size(last + 1)])
    assert [choice.index == site.indices[8] and not any(choice.row) for choice in on_its_own] == [True, False]


def test_a_winner_spreads_to_the_next_smaller_anchor_and_at_most_to_half_and_twice_its_size(site):
    site.spread((16, 128), (24, 32), (32, None), (48, OF_ANOTHER_PART), (400, 32))
    assert site.ranges() == ["9..16", "17..24", "33..96", "201..800"]
    assert site.served(8, 9, 16, 17, 25, 32, 33, 96, 97, 200, 800, 801) == [
        64,
        128,
        128,
        32,
        64,
        64,
        256,
        256,
        64,
        64,
        32,
        64,
    ]


def test_stated_limits_are_filled_and_never_passed(site):
    printed = site.spread((16, 128), (400, 32), how="n=12..")
    assert site.served(11, 12, 17, OWN_ROW, 10**6) == [64, 128, 32, 64, 32]
    assert "A range without an end counts as one size" in printed
    assert site.totals() == [0, 0, 2 + 4 + 1]


def test_results_of_two_cu_counts_are_spread_apart(site):
    texts = [written.tuning_file([(size(16), site.indices[128], 5.0)], "gfx942", cu_count=count) for count in (80, 96)]
    site.apply_files(*texts, options=["--spread", "n"])
    assert site.ranges() == ["9..32", "9..32"]


def test_spread_says_when_it_has_nothing_to_spread(site):
    assert "--spread has no effect" in site.apply(logic(GRID, (256, {}, 1.0)), options=["--spread", "n"])


def test_the_sizes_of_a_range_are_not_compared_whatever_figures_it_has(site):
    printed = site.type_ranges(("91..110", 128, {"efficiency": 200, "efficiency_before": 100}))
    site.cli("apply", site.library, site.output / "tuning.csv", site.folder / "new")
    assert "0 faster, 0 slower, 19 not compared." in site.cli.out
    assert "19 not compared" in (site.folder / "new/reports/summary.md").read_text()
    assert "may have moved" not in printed + site.cli.out


def test_a_range_that_was_typed_into_the_folder_counts_as_new(site):
    site.type_ranges(("91..110", 128))
    assert site.totals() == [0, 0, 19]
    site.cli("apply", site.library, site.output)
    assert site.totals() == [0, 0, 0]


def test_applying_twice_is_applying_once(site):
    winners = (16, 128), (24, 16), (48, OF_ANOTHER_PART)
    site.spread(*winners)
    first = {name: data for name, data in contents(site.output).items() if name.endswith((".dat", "tuning.csv"))}
    site.spread(*winners)
    assert first.items() <= contents(site.output).items()
    assert (site.totals(), set(site.rows("outcome"))) == ([0, 0, 0], {("unchanged",)})


def test_a_newer_spread_takes_what_it_overlaps_but_not_an_older_winners_own_size(site):
    site.spread((40, OF_ANOTHER_PART))
    site.spread((60, 16))
    assert site.served(20, 21, 31, 32, 40, 79, 80, 81, 120) == [64, 256, 256, 16, 256, 256, 16, 64, 16]


@pytest.mark.parametrize(
    ("ranges", "words"),
    [
        ([(f"{OWN_ROW}..{OWN_ROW}", 128)], "rows and other ranges have all sizes"),
        ([("5..9", 128), ("1..20", 32, {"revision": 2})], "rows and other ranges have all sizes"),
        ([("5..7", 16)], "cannot run"),
        ([("5..7", 8, {"workspace": 0})], "needs more workspace"),
        ([("5..7", 128, {"kernel": "Cijk_Alik_Bljk_HHS_BH_MT8x8x8"})], "must be tuned again"),
    ],
)
def test_a_range_that_serves_no_size_is_reported(site, ranges, words):
    site.type_ranges(*ranges)
    assert [words in reason for (reason,) in site.rows("reason")].count(True) == 1


def test_a_ban_takes_a_range_out_and_uncovers_the_older_one(site):
    site.type_ranges(("1..50", 32), ("20..80", 128, {"revision": 2}))
    site.cli("apply", site.library, site.output, "--ban", site.indices[128])
    assert site.served(10, 30, 70) == [32, 32, 64]
    assert [row["size"] for row in rows_of(site.output / "reports/tune-again.csv")] == [size(20), size(80)]
    site.cli("check", site.output)


@pytest.mark.parametrize("header", [GRID, ROCBLAS], ids=["hipBLASLt", "rocBLAS"])
@pytest.mark.parametrize("kind", [None, "Equality"])
def test_logic_is_merged_as_it_would_be_without_the_ranges(cli, tmp_path, header, kind):
    site, plain = (RangeSite(cli, tmp_path / name, header) for name in ("ranges", "plain"))
    partial = logic(replace(site.first, kind=kind or header.kind), (size(30), SHALLOW, 9.0), (size(300), DEEP, 9.0))
    site.type_ranges(("1..50", OF_ANOTHER_PART), ("51..70", 128))
    site.apply(partial, is_fresh=False)
    plain.apply(partial)
    assert site.served(29, 30, 31, 60) == [256, 32, 256, 128]
    assert site.served(*range(71, 400)) == plain.served(*range(71, 400))
    columns = ("n", "outcome", "served", "library", "reason")
    assert [row for row in site.rows(*columns) if ".." not in str(row[0])] == [
        (str(n), *rest) for n, *rest in plain.rows(*columns)
    ]
    assert site.ranges() == ["1..50", "51..70"]


def test_ranges_are_carried_to_another_build_and_read_in_an_old_one(site):
    old, text = site.library.rename(site.folder / "old"), site.results((16, 128), (24, 32))
    site.library.mkdir()
    site.update(logic(GRID, *ROWS[::-1]))
    site.apply_files(text, options=["--from", old, "--spread", "n"])
    assert site.served(8, 12, 20) == [64, 128, 32]
    site.update(logic(GRID, ROWS[3], ROWS[1]))
    site.cli("verify", site.output, status=1)
    site.cli("apply", site.library, site.output)
    assert (site.served(12, 20), site.ranges()) == ([64, 32], ["9..16", "17..48"])
    assert [row["size"] for row in rows_of(site.output / "reports/tune-again.csv")] == [size(9), size(16)]


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
def test_every_command_takes_a_copied_folder_with_ranges(cli, tmp_path, layout):
    site = RangeSite(cli, tmp_path, options=["--layout", layout])
    site.spread((16, 128), (24, OF_ANOTHER_PART), options=["--copy"])
    (log := tmp_path / "calls.log").write_text("".join(hipblaslt_line(size(n)) for n in (12, 16, 20, 60)))
    cli("verify", site.output)
    cli("check", site.output, "--strict")
    for path in site.output.glob("TensileLibrary*.dat"):
        cli("show", path)
    assert "ange" in cli("diff", site.library, site.output)
    assert cli("select", site.output, "--sizes", log, "--cu-count", 96, "--explain").count("a tuned range") == 2
    cli("coverage", site.output, log, "--cu-count", 96, "--csv")
    matches = {int(row["n"]): row["match"] for row in csv.DictReader(cli.out.splitlines())}
    assert matches == {12: "range", 16: "exact", 20: "range", 60: "near"}
    put(logic(GRID, (size(12), SHALLOW, 9.0)), tmp_path / "more/a.yaml")
    cli("apply", site.output, tmp_path / "more", tmp_path / "other")
    assert site.served(11, 12, 20, library=tmp_path / "other") == [128, 32, 256]


@pytest.mark.parametrize(
    ("cell", "stored"), [("5 .. 9", "5..9"), ("..9", "1..9"), ("0..9", "1..9"), ("5..", f"5..{2**31 - 1}")]
)
def test_a_range_may_be_typed_loosely(site, cell, stored):
    site.type_ranges((cell, 128, {"entry": "Range", "revision": ""}))
    assert (site.ranges(), site.served(5, 9)) == ([stored], [128, 128])


@pytest.mark.parametrize(
    "cells",
    [
        *({"n": cell} for cell in ("9..5", "7", "5-9", "5...9", "1..5..9", "a..b", "1..99999999999", "", "-5..9")),
        {"m": "1..8"},
        {"k": 0},
        {"entry": "search"},
    ],
    ids=str,
)
def test_a_bad_range_is_refused_with_its_line_and_an_example(site, cells):
    printed = site.type_ranges(("1..4", 32), ("5..9", 128, cells), status=1)
    assert ("tuning.csv: line 3 " in printed, "65..96" in printed) == (True, True)
