"""The loop: a night leaves rows open, `retune` writes their run, and its results settle them the next night."""

import pytest
import yaml
from benchmark_runs import run_config
from by_depth import logic_by_params
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, ledger_of, night_here, put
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
