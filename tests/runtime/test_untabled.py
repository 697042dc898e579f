"""Calls that no table answers, the variables that bypass tables, and the options that describe a call."""

import csv
import io

import pytest
from logged_calls import hipblaslt_line
from msgspec.structs import replace
from plans import rows_of

import example_data as made
from helpers import LITE, REAL, cube, needs_real_data, put, tuned
from tunemerge.planning.record import PlanRecord

NEW = made.header("gfx950", dialect="tensilelite")
EVEN_ONLY = {"AssertFree0ElementMultiple": 2}


@pytest.fixture
def ask(cli, tmp_path):
    """Compiles the logic, and returns the lines of `coverage` by M. `plan` gets the same words."""

    def run(files, text, *options):
        for number, logic in enumerate(files):
            put(logic, tmp_path / f"logic/{number}.yaml")
        cli("compile", tmp_path / "logic", tmp_path / "library")
        (tmp_path / "calls.log").write_text(text)
        given = [tmp_path / "library", tmp_path / "calls.log"]
        cli("plan", *given, tmp_path / "plan", "--shards=1", "--share=1", "--logic", tmp_path / "logic", *options)
        cli("coverage", *given, "--csv", *options)
        return {int(line["m"]): line for line in csv.DictReader(io.StringIO(cli.out))}

    return run


def with_even_kernel(header, *sizes):
    return made.logic(header, [made.kernel(header, **EVEN_ONLY)], [(size, 0, 50.0) for size in sizes])


def log(header, *calls):
    transposes = "".join("NT"[bool(header.problem[f"Transpose{side}"])] for side in "AB")
    return "".join(hipblaslt_line(cube(side), transposes=transposes, ran=ran) for side, ran in calls)


def planned(tmp_path):
    return sorted(task["size"][0] for task in rows_of(tmp_path / "plan/tasks.csv"))


def test_where_no_table_answers_any_solution_that_accepts_the_call_serves_it(cli, tmp_path, ask):
    lines = ask([with_even_kernel(LITE, cube(64))], log(LITE, (64, 0), (100, 0), (101, 0)))
    assert {m: line["match"] for m, line in lines.items()} == {64: "exact", 100: "arbitrary", 101: "none"}
    assert planned(tmp_path) == [100]
    words = ["select", tmp_path / "library", "--sizes", tmp_path / "calls.log", "--explain"]
    for more, index in (([], "unknown"), (["--problem", tmp_path / "logic/0.yaml"], "")):
        cli(*words, *more)
        _, arbitrary, refused = csv.DictReader(io.StringIO(cli.out))
        assert (arbitrary["index"], refused["index"]) == (index, "")
        assert "arbitrary" in arbitrary["how"] and "arbitrary" not in refused["how"]


def test_the_search_of_all_also_finds_a_solution_that_has_no_size(ask):
    files = [with_even_kernel(LITE, cube(64)), made.logic(replace(LITE, kind="FreeSize"), [made.kernel(LITE)], [])]
    assert ask(files, log(LITE, (101, 0)))[101]["match"] == "arbitrary"


def test_a_predicted_call_is_untuned_and_has_the_kernel_that_its_log_names(tmp_path, ask):
    files = [with_even_kernel(replace(NEW, kind="Prediction")), tuned(64, header=replace(NEW, kind="GridBased"))]
    lines = ask(files, log(NEW, (100, 0), (101, 0), (102, 999)))
    assert {m: line["match"] for m, line in lines.items()} == {100: "predicted", 101: "near", 102: "predicted"}
    assert [lines[100][column] for column in ("index", "agrees")] == ["0", ""]
    assert lines[100]["name"] and lines[100]["tile"]
    assert [lines[102][column] for column in ("index", "name", "ran")] == ["", "", "999"]
    assert planned(tmp_path) == [100, 101, 102]


def test_a_note_says_when_the_selection_method_would_bypass_the_tables(cli, ask, monkeypatch):
    own, stream_k = tuned(64, header=LITE), tuned(64, header=replace(LITE, metric="ExperimentalStreamK"))
    monkeypatch.setenv("TENSILE_SOLUTION_SELECTION_METHOD", "2")
    ask([own], log(LITE, (64, 0)))
    assert "SELECTION_METHOD" not in cli.err
    ask([own, stream_k], log(LITE, (64, 0)))
    assert "METHOD=2, which is set here, the runtime" in cli.err
    monkeypatch.delenv("TENSILE_SOLUTION_SELECTION_METHOD")
    ask([own, stream_k], log(LITE, (64, 0)))
    assert "METHOD=2, the runtime" in cli.err


def test_the_options_complete_bare_sizes_for_coverage_and_plan_and_are_reported_where_they_cannot(cli, tmp_path, ask):
    header = made.header(dialect="tensilelite", UseBias=1, BiasDataTypeList=[0])
    assert ask([tuned(64, header=header)], "m,n,batch,k\n80,80,1,80\n", "--bias")[80]["features"] == "S bias"
    assert [job.anchor().features for job in PlanRecord.load(tmp_path / "plan").jobs.values()] == ["S bias"]
    assert "no effect" not in cli.err
    assert ask([], log(header, (80, 0)), "--bias", "--rocm=7")[80]["features"] == ""
    assert cli.err.count("has no effect") == 2


@needs_real_data
def test_the_field_case_of_logic_with_only_an_equality_table(cli, tmp_path):
    case = REAL / "field-cases/equality-only-has-a-kernel"
    cli("compile", case / "base", tmp_path / "library")
    assert "arbitrary: 100.0%" in cli("coverage", tmp_path / "library", case / "calls.log", "--cu-count=304")
    cli("plan", tmp_path / "library", case / "calls.log", tmp_path / "plan", "--cu-count=304", "--shards=1")
    assert planned(tmp_path) == [1024]
