"""Benchmark data beside a partial, from its folder to the ledger, by each way into a merge."""

import random
import shutil

import pytest
from benchmark_runs import write_run
from by_depth import logic_by_params
from installs import Site
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, contents, cube, ledger_of, night_here, put, table, toy
from tunemerge.api import MergeSettings, dumps, load, merge

OLD, NEW, THIRD = 64, 32, 16  # the kernels' DepthU
SIDES = (128, 256, 512, 1024)
# The stored figures are stale in both directions. On 512 the old kernel fails, and on 1024 one repeat of the new one.
BASE = [(128, OLD, 900.0), (256, OLD, 100.0), (512, OLD, 900.0), (1024, OLD, 100.0)]
LINES = [(128, [400, 500]), (256, [500, 400]), (512, [-1, 300]), (1024, [400, -1]), (1024, [400, 500])]
BY_DATA = [NEW, OLD, NEW, OLD]
BY_FIGURES = [OLD, OLD, OLD, NEW]


def stored(header, rows):
    return logic_by_params(*((side, {"DepthU": depth}, speed) for side, depth, speed in rows), header=header)


def depths_in(merged):
    return [merged.solutions[row.position].params["DepthU"] for row in sorted(merged.rows, key=lambda row: row.size)]


def through_the_api(_cli, folder, _header, within):
    (partial,) = folder.glob("night/*/3_LibraryLogic/*")
    merged = merge(load(folder / "base" / NAME), load(partial), settings=MergeSettings(reuse_within=within))
    return depths_in(merged.logic), "\n".join([*merged.notes, *(entry.reason for entry in merged.ledger)])


def through_the_command(cli, folder, _header, within):
    printed = cli("merge", folder / "base", folder / "night", folder / "out", "-v", 2, "--reuse-within", within)
    return depths_in(load(folder / "out" / NAME)), printed


def report_of(release):
    return "\n".join([(release / "reports/summary.md").read_text().replace("\\", ""), *ledger_of(release).reason])


def through_a_night(_cli, folder, _header, within):
    night_here(folder, merge={"reuse_within": within})
    release = folder / "results/current"
    return depths_in(load(release / "logic" / NAME)), report_of(release)


def through_apply(cli, folder, header, within):
    """The library has the new kernel already, for another size."""
    base = load(folder / "base" / NAME)
    rows = [(row.size[0], depth, row.efficiency) for row, depth in zip(base.rows, depths_in(base), strict=True)]
    site = Site(cli, folder)
    site.install(stored(header, [*rows, (8192, NEW, 900.0)]))
    cli("apply", site.library, folder / "night", site.output, "--reuse-within", within)
    return site.depths(header, *(side for side, _, _ in rows)), report_of(site.output)


@pytest.fixture(params=[through_the_api, through_the_command, through_a_night, through_apply])
def merged(request, cli, tmp_path, header):
    """Merges night/ into base/. Gives the depth of each size's kernel, and what the user is told."""
    return lambda within=0.0: request.param(cli, tmp_path, header, within)


@pytest.fixture(params=[CLASSIC, LITE], ids=["tensile", "tensilelite"])
def header(request):
    return request.param


def prepare(folder, header, base=BASE, lines=LINES, clock=None):
    put(stored(header, base), folder / "base" / NAME)
    kernels = [made.kernel(header, DepthU=depth) for depth in (OLD, NEW)]
    layout = "4.43" if header is CLASSIC else "lite 6.4 with winner"
    return write_run(folder / "night/task", (kernels, lines), header=header, layout=layout, clock=clock)


def test_one_run_decides_whatever_the_stored_figures_say_and_in_any_unit(tmp_path, header, merged):
    prepare(tmp_path, header, clock=2200 if header is LITE else None)
    depths, told = merged()
    assert depths == BY_DATA
    for words in ("500 against 400 GFLOPS in one run", "the size's kernel failed", "its kernel failed validation"):
        assert words in told
    assert ("converted from GFLOPS / 2" in told) == (header is LITE)


def test_a_stored_kernel_that_wins_no_size_of_the_run_is_found_in_it(tmp_path, header, merged):
    prepare(tmp_path, header, BASE[:1], LINES[:1])
    assert merged()[0] == [NEW]


@pytest.mark.parametrize(("speed", "depth"), [(407, OLD), (408, NEW)])
def test_a_lead_under_two_percent_in_one_run_is_a_tie(tmp_path, header, merged, speed, depth):
    prepare(tmp_path, header, [(128, OLD, 100.0)], [(128, [400, speed])])
    depths, told = merged()
    assert (depths, "leads by under 2% in one run" in told) == ([depth], depth == OLD)


def test_a_size_whose_kernels_all_fail_is_told_of(tmp_path, header, merged):
    prepare(tmp_path, header, BASE[:2], [(128, [400, 500]), (256, [-1, -1])])
    depths, told = merged()
    assert (depths, told.count("failed validation on this size, and still ships") > 0) == ([NEW, OLD], True)


def test_a_run_in_which_every_kernel_fails_on_every_size_is_told_of(tmp_path, header, merged):
    prepare(tmp_path, header, BASE[:1], [(128, [-1, -1])])
    depths, told = merged()
    assert depths == [OLD] and "failed validation on this size, and still ships" in told


def test_any_row_takes_the_size_of_a_kernel_that_failed(tmp_path):
    run = load(write_run(tmp_path, ("a", [(64, [-1]), (128, [50])])))
    merged = merge(toy([(64, "a", 120.0)]), run, toy([(64, "c", 90.0)]))
    assert (table(merged.logic)[0], merged.ledger[0].reason) == ((64, "c", 90), "the size's kernel failed validation")


@pytest.mark.parametrize("condition", [{"AssertFree0ElementMultiple": 256}, {"AssertBetaValue": 1}], ids=str)
def test_a_kernel_that_may_only_have_refused_a_call_is_not_said_to_have_failed(tmp_path, condition):
    kernels = [made.kernel(CLASSIC, **condition), made.kernel(CLASSIC, DepthU=NEW)]
    base = made.logic(CLASSIC, kernels, [(cube(128), 0, 100.0), (cube(512), 1, 100.0)])
    partial = load(write_run(tmp_path, (kernels, [(128, [-1, 0]), (512, [90, 100])])))
    assert not any("failed" in entry.reason for entry in merge(base, partial).ledger)


def test_a_new_size_is_compared_with_the_neighbours_kernel_that_it_had(tmp_path):
    path = prepare(tmp_path, CLASSIC, BASE[:1], [(256, [400, 500]), (512, [0, 600])])
    timed, untimed = merge(load(tmp_path / "base" / NAME), load(path)).ledger
    assert (timed.outcome, timed.proof, timed.old_efficiency, timed.gain_percent) == ("added", "same-run", None, 25)
    assert (untimed.outcome, untimed.proof, untimed.gain_percent) == ("added", None, None)


def test_rows_that_beat_each_other_in_a_circle_leave_the_size_undecided(tmp_path):
    base, partials = (
        toy([(64, "a", 120.0)]),
        [load(write_run(tmp_path, ("ab", [(64, [100, 105])]))), toy([(64, "c", 110)])],
    )
    merged = merge(base, *partials)
    assert table(merged.logic) == table(base)
    assert [entry.reason.split(";")[0] for entry in merged.ledger if entry.outcome == "undecided"] == [
        "beats the size's row, but loses to the row from toy.yaml, which does not"
    ]


def test_the_highest_figure_does_not_win_if_a_second_merge_would_replace_it(tmp_path):
    base, run = toy([(64, "a", 120.0)]), load(write_run(tmp_path, ("bc", [(64, [100, 105])])))
    merged = merge(base, run, toy([(64, "b", 130.0)]))
    assert (table(merged.logic), sorted(each.outcome for each in merged.ledger)) == (
        table(base),
        ["rejected", "undecided"],
    )


def test_without_usable_data_a_partial_merges_by_its_figures(tmp_path, header, merged):
    prepare(tmp_path, header)
    (table_file,) = tmp_path.glob("night/task/2_BenchmarkData/*.csv")
    table_file.write_bytes(table_file.read_bytes()[:-20])
    depths, told = merged()
    assert depths == BY_FIGURES and "Benchmark data is cut off within a line for 1 partial" in told
    assert f"task/2_BenchmarkData/{table_file.name} (line 6)" in told


def test_a_release_names_damaged_data_by_its_path_in_the_source(tmp_path):
    prepare(tmp_path, CLASSIC)
    (table_file,) = tmp_path.glob("night/task/2_BenchmarkData/*.csv")
    table_file.write_bytes(b"")
    printed = night_here(tmp_path, partials=[str(tmp_path / "night")])
    assert f"has an empty table for 1 partial: task/2_BenchmarkData/{table_file.name}." in printed
    assert not any(str(tmp_path).encode() in data for data in contents(tmp_path / "results/current").values())


def test_a_run_that_has_kept_only_its_logic_gets_no_note(tmp_path, header, merged):
    prepare(tmp_path, header)
    shutil.rmtree(tmp_path / "night/task/2_BenchmarkData")
    depths, told = merged()
    assert depths == BY_FIGURES and "Benchmark data" not in told


def test_made_up_timings_replace_nothing(tmp_path, header, merged):
    put(stored(header, BASE), tmp_path / "base" / NAME)
    kernels = [made.kernel(header, DepthU=depth) for depth in (NEW, THIRD)]
    write_run(tmp_path / "night/task", (kernels, [(side, [950, 950]) for side in SIDES]), header=header)
    depths, told = merged()
    assert depths == [OLD] * 4 and "has made-up timings" in told


def test_reuse_keeps_a_kernel_that_is_nearly_as_fast(tmp_path, header, merged, request):
    prepare(tmp_path, header, [(128, OLD, 100.0)], [(128, [485, 500])])
    depths, told = merged(0.04)
    if "apply" in request.node.name:  # there the faster kernel is installed too
        assert depths == [NEW] and "reuse_within has no effect" in told
    else:
        assert depths == [OLD] and "reuse_within gave 1 row another kernel, at most 3.00% slower" in told


@pytest.mark.parametrize(
    ("pattern", "words"), [("*", "is absent"), ("*.csv", "is absent"), ("*.yaml", "lacks its solutions file")]
)
def test_data_that_is_missing_is_noted_and_changes_nothing(tmp_path, pattern, words):
    path = prepare(tmp_path, CLASSIC)
    for file in tmp_path.glob(f"night/task/2_BenchmarkData/{pattern}"):
        file.unlink()
    base = load(tmp_path / "base" / NAME)
    result, plain = merge(base, load(path)), merge(base, replace(load(path), path="elsewhere.yaml"))
    assert dumps(result.logic) == dumps(plain.logic) and not plain.notes
    assert [words in note for note in result.notes] == [True]


def test_a_night_depends_on_the_data_and_not_on_its_cache(tmp_path):
    prepare(tmp_path, LITE)
    night_here(tmp_path)
    assert set(ledger_of(tmp_path / "results/current").proof) >= {"same-run"}
    prepare(tmp_path, LITE, lines=[(128, [0, 500]), *LINES[1:]])  # the partial itself stays as it is
    night_here(tmp_path)
    warm = contents(tmp_path / "results/current/logic")
    assert depths_in(load(tmp_path / "results/current/logic" / NAME)) == [OLD, *BY_DATA[1:]]
    shutil.rmtree(tmp_path / "results")
    night_here(tmp_path)
    assert contents(tmp_path / "results/current/logic") == warm


def test_the_data_of_a_source_that_is_held_is_no_evidence(tmp_path):
    prepare(tmp_path, LITE)
    put(stored(LITE, [(128, NEW, 500.0)]), tmp_path / "night/other.yaml")
    night_here(tmp_path, hold=[{"source": "*task*", "reason": "a faulty node"}])
    assert depths_in(load(tmp_path / "results/current/logic" / NAME)) == [OLD] * 4


def test_reuse_takes_no_kernel_that_would_lose_to_the_sizes_row(tmp_path):
    base = toy([(64, "untimed", 995.0), (128, "b", 5.0)], header=LITE)
    partial = load(write_run(tmp_path, ("bc", [(64, [990, 1000])]), header=LITE))
    assert table(merge(base, partial, settings=MergeSettings(reuse_within=0.02)).logic)[0] == (64, "c", 1000)


def random_run(folder, seed):
    rng = random.Random(seed)
    speeds = {side: {label: rng.randint(900, 1000) for label in "abcdefgh"} for side in range(8, 200, 8)}
    base = toy(
        [(side, rng.choice("ab"), rng.uniform(500, 2000)) for side in rng.sample(sorted(speeds), 8)], header=LITE
    )
    shards = [sorted(speeds)[at::3] for at in range(3)]
    groups = [("abcdefgh", [(side, list(speeds[side].values())) for side in shard]) for shard in shards]
    partials = [load(write_run(folder / str(at), group, header=LITE)) for at, group in enumerate(groups)]
    return base, partials, speeds


@pytest.mark.parametrize("seed", range(8))
def test_no_size_gives_up_more_than_reuse_allows_in_any_order(tmp_path, seed):
    base, partials, speeds = random_run(tmp_path, seed)
    counts = []
    for within in (0, 0.03):
        settings = MergeSettings(reuse_within=within)
        result = merge(base, *partials, settings=settings).logic
        assert dumps(merge(base, *partials[::-1], settings=settings).logic) == dumps(result)
        chosen = {side: label for side, label, _ in table(result)}
        least = min(1 - within, 1 / 1.02)  # or a tie has kept the size's kernel
        assert all(own[chosen[side]] >= least * max(own.values()) for side, own in speeds.items())
        assert all(speeds[side][chosen[side]] >= speeds[side][label] for side, label, _ in table(base))
        counts.append(len(result.solutions))
    assert counts[1] <= counts[0]
