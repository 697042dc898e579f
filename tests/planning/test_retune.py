"""The loop: a night leaves rows open, `retune` writes their run, and its results settle them the next night."""

import shutil
from contextlib import nullcontext

import pytest
import yaml
from benchmark_runs import run_config
from by_depth import logic_by_params
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, ROOT, cube, ledger_of, night_here, put
from tunemerge.api import InputError, load

OLD, NEW, THIRD = 64, 32, 128  # the kernels' DepthU
FILE = "gpu/x.yaml"
BOTH_DIALECTS = pytest.mark.parametrize("header", [CLASSIC, LITE], ids=["tensile", "tensilelite"])


class Loop:
    def __init__(self, cli, folder):
        self.cli, self.folder, self.release = cli, folder, folder / "results/current"

    def first_night(self, header, base, *partials, source=(), **settings):
        """Rows are (side, depth, efficiency)."""
        self.header, self.source, self.settings = header, {"path": "night", **dict(source)}, settings
        for name, rows in [(f"base/{FILE}", base), *((f"night/{at}.yaml", own) for at, own in enumerate(partials))]:
            put(
                logic_by_params(*((side, {"DepthU": depth}, speed) for side, depth, speed in rows), header=header),
                self.folder / name,
            )
        return self.night(partials=[self.source])

    def night(self, **settings):
        night_here(self.folder, **self.settings | settings)
        return [tuple(row) for row in ledger_of(self.release)[["outcome", "proof"]].itertuples(index=False)]

    def retune(self, speed_of, release=None):
        self.cli("retune", release or self.release, self.folder / "retune")
        config = self.folder / "retune/gpu/x_retune.yaml"
        run_config(config, self.header, speed_of)
        return yaml.safe_load(config.read_text())

    def next_night(self, is_cumulative=False):
        """Nothing may be left to retune. Gives each size's depth."""
        if is_cumulative:
            self.night(base="results/current/logic", partials=["retune/**/3_LibraryLogic"])
        else:
            self.night(partials=[self.source, "retune/**/3_LibraryLogic"])
        assert "for 0 rows" in self.cli("retune", self.release, self.folder / "again")
        merged = load(self.release / "logic" / FILE)
        return {row.size[:4]: merged.solutions[row.position].params["DepthU"] for row in merged.rows}


@pytest.fixture
def loop(cli, tmp_path):
    return Loop(cli, tmp_path)


def favouring(winner):
    return lambda _, depth: 2100.0 if depth == winner else 2000.0


@BOTH_DIALECTS
@pytest.mark.parametrize("is_cumulative", [False, True], ids=["same base", "last release as base"])
@pytest.mark.parametrize("winner", [OLD, NEW])
def test_an_unproven_row_is_settled_whichever_kernel_wins(loop, header, is_cumulative, winner):
    figure = 1.25 if header is LITE else 2500.0  # for each MHz, while the run gives GFLOPS
    assert loop.first_night(header, [(256, OLD, 0.0)], [(256, NEW, figure)]) == [("replaced", "none")]
    loop.retune(favouring(winner))
    assert loop.next_night(is_cumulative) == {cube(256): winner}


@BOTH_DIALECTS
@pytest.mark.parametrize("winner", [OLD, NEW])
@pytest.mark.parametrize(
    ("base", "figure", "settings"),
    [
        (9000.0, 0.0, {}),
        (0.0, 2500.0, {"merge": {"unproven": "keep"}}),
        (1.0, 2500.0, {"source": {"efficiency_scale": 1}}),
    ],
    ids=["unmeasured", "kept", "far apart"],
)
def test_an_undecided_row_is_settled_whichever_kernel_wins(loop, header, winner, base, figure, settings):
    assert loop.first_night(header, [(256, OLD, base)], [(256, NEW, figure)], **settings) == [("undecided", "none")]
    loop.retune(favouring(winner))
    assert loop.next_night() == {cube(256): winner}


@pytest.mark.parametrize("winner", [NEW, THIRD])
def test_partials_that_disagree_on_a_new_size_meet_each_other(loop, winner):
    rows = loop.first_night(LITE, [(64, OLD, 0.0)], [(256, NEW, 0.0)], [(256, THIRD, 0.0)])
    assert sorted(outcome for outcome, _ in rows) == ["added", "undecided"]
    loop.retune(favouring(winner))
    assert loop.next_night() == {cube(64): OLD, cube(256): winner}


@pytest.mark.parametrize("winner", [OLD, NEW])
def test_a_row_that_would_take_another_size_is_timed_on_that_size_too(loop, winner):
    batched = (256, 256, 8, 256)
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, DepthU=NEW)], [(batched, 0, 4000.0)]), loop.folder / "night/b.yaml")
    assert loop.first_night(CLASSIC, [(256, OLD, 2000.0)]) == [("undecided", "")]
    loop.retune(lambda size, depth: 4000.0 if size == batched else favouring(winner)(size, depth))
    assert loop.next_night() == {cube(256): winner} | ({batched: NEW} if winner == NEW else {})


@pytest.mark.parametrize("winner", [OLD, NEW, THIRD])
def test_a_night_that_a_gate_stopped_is_retuned_from_its_reports(loop, winner):
    gates = {"max_unproven": 0, "max_undecided": 0}
    with pytest.raises(InputError):
        loop.first_night(LITE, [(256, OLD, 0.0)], [(256, NEW, 2500.0)], [(256, THIRD, 0.0)], gates=gates)
    rejected = loop.folder / "results/rejected"
    assert "`rejected`" in (rejected / "reports/summary.md").read_text().replace("\\", "")
    loop.retune(favouring(winner), rejected)
    assert loop.next_night() == {cube(256): winner}


def flagged_night(loop, header, **settings):
    """A new row takes large sizes from a large tile to a tiny one."""
    loop.header, loop.source, loop.settings = header, "night", settings
    large, tiny = made.kernel(header, (8, 4), DepthU=OLD), made.kernel(header, (1, 1), DepthU=NEW)
    put(made.logic(header, [large], [(cube(1024), 0, 2000.0)]), loop.folder / "base" / FILE)
    put(made.logic(header, [tiny], [((4096, 8192, 1, 16), 0, 500.0)]), loop.folder / "night" / FILE)
    (loop.folder / "sizes.csv").write_text("m,n,k\n4000,8000,8000\n")
    loop.settings["workload"] = "sizes.csv"
    loop.night()


def timed_sizes(config):
    """By the kernel's depth."""
    sizes = {}
    for group in config["BenchmarkProblems"][0][1:]:
        (depth,) = next(each["DepthU"] for each in group["ForkParameters"] if "DepthU" in each)
        sizes[depth] = {tuple(each["Exact"]) for each in group["BenchmarkFinalParameters"][0]["ProblemSizes"]}
    return sizes


@pytest.mark.parametrize("header", [CLASSIC, replace(LITE, kind="GridBased")], ids=["tensile", "tensilelite"])
@pytest.mark.parametrize("release", ["current", "rejected"])
def test_a_flagged_size_is_timed_with_both_kernels_and_the_results_clear_its_flag(loop, header, release):
    with pytest.raises(InputError) if release == "rejected" else nullcontext():
        flagged_night(loop, header, gates={"max_flagged": 0 if release == "rejected" else 1})
    sizes = timed_sizes(loop.retune(favouring(OLD), loop.folder / "results" / release))
    assert sizes[OLD] == sizes[NEW] and (4000, 8000, 1, 8000) in sizes[OLD]
    assert f"0 rows and {len(sizes[OLD])} flagged sizes" in loop.cli.out
    loop.night(partials=["night", "retune/**/3_LibraryLogic"], gates={"max_flagged": 0})


def test_flagged_sizes_are_one_choice_among_others(loop):
    flagged_night(loop, CLASSIC)
    assert "flagged" in loop.cli("retune", loop.release, loop.folder / "a", "--flagged")
    assert "0 configs" in loop.cli("retune", loop.release, loop.folder / "b", "--slower")


def test_the_flags_of_a_release_that_kept_no_kernels_for_them_are_named(cli, tmp_path):
    release = shutil.copytree(ROOT / "tests/stored/format-2/release", tmp_path / "release")
    with open(release / "reports/selection.csv", "a") as table:
        table.write("x.yaml,64,64,1,64,False,a much smaller tile,1x1x1,2x2x2,64x64,16x16\n")
    assert "Left out: 1 flagged size" in cli("retune", release, tmp_path / "out")


def test_a_run_takes_the_users_global_parameters_but_for_those_that_it_needs(loop):
    loop.first_night(LITE, [(256, OLD, 0.0)], [(256, NEW, 2500.0)])
    own = "GlobalParameters:  # ours\n  NumWarmups: 7\n  PinClocks: yes\n  ExitOnFails: 1\n  UseEffLike: False\n"
    own += "  PerformanceMetric: CUEfficiency\nBenchmarkProblems: []\n"
    (loop.folder / "own.yaml").write_text(own, encoding="utf-8-sig", newline="\r\n")
    loop.cli("retune", loop.release, loop.folder / "out", "--global-parameters", loop.folder / "own.yaml")
    settings = yaml.safe_load((loop.folder / "out/gpu/x_retune.yaml").read_text())["GlobalParameters"]
    wanted = {"NumWarmups": 7, "PinClocks": True, "KernelTime": True}
    assert (wanted | {"ExitOnFails": 0, "PerformanceMetric": "DeviceEfficiency"}).items() <= settings.items()
    assert [line.split()[2] for line in loop.cli.err.splitlines() if "no effect" in line] == [
        "ExitOnFails",
        "PerformanceMetric",
    ]


@pytest.mark.parametrize("text", ["", "NumWarmups: 7", "GlobalParameters:", "GlobalParameters: [1]", "- 1", "a: ["])
def test_a_file_without_global_parameters_is_refused(cli, tmp_path, text):
    (tmp_path / "own.yaml").write_text(text)
    release, option = ROOT / "tests/stored/format-2/release", f"--global-parameters={tmp_path}/own.yaml"
    assert cli("retune", release, tmp_path / "out", option, status=1).startswith(f"error: {tmp_path}/own.yaml: ")


def test_a_kernel_that_fails_validation_loses_its_size(loop):
    loop.first_night(LITE, [(256, OLD, 0.0)], [(256, NEW, 2500.0)])
    config = loop.retune(lambda _, depth: -1 if depth == NEW else 2000.0)
    assert config["GlobalParameters"]["ExitOnFails"] == 0
    assert loop.next_night(is_cumulative=True) == {cube(256): OLD}


@pytest.mark.parametrize(
    "header", [replace(CLASSIC, kind="Equality"), replace(LITE, metric="ExperimentalStreamK"), CLASSIC]
)
def test_results_find_their_file_whatever_their_header_fails_to_say(loop, header):
    put(logic_by_params((64, {}, 5.0), header=replace(header, cu_count=80)), loop.folder / "base/80cu/gpu/x.yaml")
    loop.first_night(header, [(256, OLD, 9000.0)], [(256, NEW, 0.0)], source={"cu_count": "any"})
    loop.retune(favouring(NEW))
    assert loop.next_night() == {cube(256): NEW}
    loop.cli("merge", loop.folder / "base", loop.folder / "retune/gpu/x_retune", loop.folder / "out")
    assert f"{FILE}: 0 sizes added, 1 replaced" in loop.cli.out


def test_a_folders_name_never_outranks_the_header_or_the_source(cli, tmp_path):
    put(logic_by_params((64, {}, 5.0)), tmp_path / "base/x.yaml")
    run = tmp_path / "x_retune/3_LibraryLogic/y.yaml"
    put(logic_by_params((256, {}, 5.0)), run)
    assert "(new)" in cli("merge", tmp_path / "base", run, tmp_path / "a", "--kind", "Equality")
    for name, header in [("b", replace(CLASSIC, cu_count=80)), ("c", made.header(TransposeA=True))]:
        put(logic_by_params((256, {}, 5.0), header=header), run)
        assert "(new)" in cli("merge", tmp_path / "base", run, tmp_path / name)


def test_the_run_suits_narrow_kernels_and_those_of_an_older_tensile(loop):
    header, narrow = replace(CLASSIC, metric="CUEfficiency"), {"AssertCEqualsD": True, "AssertBetaValue": 1}
    older = {key: value for key, value in made.kernel(header, **narrow).items() if key != "ForceStoreSC1"}
    put(made.logic(header, [older], [(cube(256), 0, 5.0)]), loop.folder / "base" / FILE)
    put(logic_by_params((256, narrow | {"DepthU": NEW}, 0.0), header=header), loop.folder / "night/x.yaml")
    night_here(loop.folder)
    loop.header = header
    config = loop.retune(favouring(NEW))
    wanted = {"CEqualD": True, "DataInitTypeBeta": 1, "PerformanceMetric": "CUEfficiency", "KernelTime": True}
    assert wanted.items() <= config["GlobalParameters"].items()
    _, *groups = config["BenchmarkProblems"][0]
    assert [{"NoReject": [True]} in group["ForkParameters"] for group in groups] == [True, False]
