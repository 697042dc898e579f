"""A workload's coverage before and after a night."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, NAME, contents, cube, night_here, put, tuned
from tunemerge.compiler.build import Compiler
from tunemerge.formats.calls import read_workload
from tunemerge.logic.tree import scan_some
from tunemerge.report.coverage_change import coverage_calls, coverage_sentence, coverage_totals
from tunemerge.review.coverage_change import CoverageChange
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, InputError

TRANSPOSED = made.header(TransposeA=True, IndexAssignmentsA=[3, 0, 2])


def logged(side, times=1, given="f16_r", transposes="NN"):
    types = f"--a_type {given} --b_type {given} --c_type {given} --d_type {given} --compute_type f32_r"
    sides = f"--transposeA {transposes[0]} --transposeB {transposes[1]} -m {side} -n {side} -k {side}"
    return f"rocblas-bench -f gemm_ex {sides} {types}\n" * times


def with_small_row(header=CLASSIC):
    kernels = [made.kernel(header), made.kernel(header, (1, 1))]
    return made.logic(header, kernels, [(cube(200), 0, 50.0), (cube(100), 1, 50.0)])


@pytest.fixture
def compare(tmp_path):
    def compare(old, new, workload):
        trees = []
        for name, tree in (("old", old), ("new", new)):
            for path, logic in tree.items():
                put(logic, tmp_path / name / f"{path}.yaml")
            trees.append(scan_some(str(tmp_path / name), Faults(), None))
        (tmp_path / "calls").write_text(workload)
        compiler = Compiler.for_tree(trees[1], Cache.at(tmp_path / "cache"))
        change = CoverageChange(compiler, *trees, read_workload(tmp_path / "calls").calls)
        return change.on(change.gpus)

    return compare


def test_each_call_counts_as_often_as_it_was_made(compare):
    workload = logged(200) + logged(100, 8) + logged(90, 1, "bf16_r")
    coverage = compare({"a": tuned(200)}, {"a": with_small_row()}, workload)
    assert coverage_sentence(coverage) == [
        "Coverage of the workload by rows of its own: "
        "on gfx942, 90.0% (was 10.0%) of the calls and 95.6% (was 47.8%) of the work."
    ]
    (totals,) = coverage_totals(coverage).to_dict("records")
    assert (totals["near_calls"], totals["none_calls"]) == ("0.0% (was 80.0%)", "10.0%")
    assert (totals["calls"], totals["calls_with_another_kernel"]) == (10, 8)
    first, *others = coverage_calls(coverage).to_dict("records")
    assert [first[name] for name in ("m", "problem", "match", "tile")] == [
        100,
        "HHS NN",
        "exact (was near)",
        "32x32 (was 64x64)",
    ]
    assert [(row["m"], row["match"], row["another_kernel"]) for row in others] == [
        (200, "exact", False),
        (90, "none", False),
    ]


def test_counts_are_part_of_what_is_cached(compare):
    for times in (1, 3):
        (only,) = compare({"a": tuned(200)}, {"a": tuned(200)}, logged(200, times))
        assert [line.calls for line in only.calls] == [times]


def test_each_gpu_has_its_own_coverage_and_those_that_changed_come_first(compare):
    small, older, other = made.header(cu_count=80), made.header("gfx90a"), made.header("gfx90a", cu_count=104)
    old = {"a": tuned(200), "b": tuned(200, header=small), "c": tuned(100, header=older), "d": tuned(9, header=other)}
    coverage = compare(old, old | {"b": with_small_row(small)}, logged(100))
    assert coverage_totals(coverage)[["gpu", "exact_calls"]].values.tolist() == [
        ["gfx942 (80 CUs)", "100.0% (was 0.0%)"],
        ["gfx90a", "100.0%"],
        ["gfx90a (104 CUs)", "0.0%"],
        ["gfx942", "0.0%"],
    ]
    assert coverage_sentence(coverage)[0].endswith("; the report's table has 2 more GPUs.")


def test_a_new_gpu_had_no_kernel(compare):
    new = {"a": tuned(200), "b": tuned(100, header=made.header("gfx90a"))}
    totals = coverage_totals(compare({"a": tuned(200)}, new, logged(100))).to_dict("records")[0]
    assert (totals["gpu"], totals["none_calls"]) == ("gfx90a", "0.0% (was 100.0%)")


def test_bare_sizes_count_for_the_problems_that_changed(compare):
    old = {"a": tuned(200), "b": tuned(200, header=TRANSPOSED), "c": tuned(200, header=made.header("gfx90a"))}
    (only,) = compare(old, old | {"b": with_small_row(TRANSPOSED)}, "m,n,k,calls\n100,100,100,7\n")
    assert [(line.problem, line.calls, line.after.match) for line in only.calls] == [("HHS TN", 7, "exact")]


def test_logic_that_cannot_be_compiled_is_not_known(compare):
    broken = tuned(200, MacroTile0="wide")
    coverage = compare({"a": broken}, {"a": tuned(200)}, logged(100))
    assert coverage_totals(coverage)["gpu"].tolist() == ["gfx942: not known, since its logic is beyond tensile-4.43"]


def test_a_workload_for_other_logic_is_reported(compare):
    coverage = compare({"a": tuned(200)}, {"a": with_small_row()}, logged(100, transposes="TT"))
    assert "no logic is for the workload's calls" in coverage_sentence(coverage)[0]


@pytest.fixture
def site(tmp_path):
    put(tuned(200), tmp_path / "base" / NAME)
    put(tuned(100, header=made.header("gfx90a")), tmp_path / "base/aldebaran.yaml")
    put(with_small_row(), tmp_path / "night" / NAME)
    (tmp_path / "calls.log").write_text("starting\n" + logged(200) + logged(100, 3))
    return tmp_path


def test_a_night_reports_it_whatever_its_shares(site):
    headline = night_here(site, workload=str(site / "calls.log"))
    reports = contents(site / "results/current/reports")
    assert "on gfx942, 100.0% (was 25.0%) of the calls" in headline
    assert b"exact (was near)" in reports["report.html"]
    assert b"workload: passed over 1 line with no GEMM call" in reports["summary.md"]

    def shared_out(night):
        return replace(night, shares=replace(night.shares, update=3))

    night_here(site, adjust=shared_out, workload="calls.log", output="other")
    assert contents(site / "other/current/reports") == reports


def test_diff_reports_it(site, cli):
    cli(
        "diff",
        site / "base",
        site / "night",
        "--report",
        site / "report",
        "--workload",
        site / "calls.log",
        status=None,
    )
    assert "on gfx942, 100.0% (was 25.0%) of the calls" in (site / "report/summary.md").read_text()


@pytest.mark.parametrize("text", ["./rocblas-bench -f axpy -r f32_r -n 9\n", "m,n,batch,k\n"])
def test_a_workload_with_no_gemm_stops_the_night(site, text):
    (site / "calls.log").write_text(text)
    with pytest.raises(InputError, match="has no GEMM call"):
        night_here(site, workload="calls.log", gates={"max_flagged": 0})
    assert not (site / "results/current").exists()
