"""A fault with one cause is said once."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import night_here, put, run_night, tuned
from tunemerge.util.wording import first_few, said_once


def test_a_fault_of_many_files_is_told_for_the_first_with_a_count():
    faults = [f"my run/{n}.yaml: is {n}.5e+03 times base/t{n}.yaml. Scale it by {'x' * n}." for n in range(1, 7)]
    assert said_once(["Alone.", *faults, "z.yaml: is empty."]) == [
        "Alone.",
        f"{faults[0]} Likewise for 5 more files: my run/2.yaml, my run/3.yaml, my run/4.yaml and 2 more.",
        "z.yaml: is empty.",
    ]


def test_two_files_with_the_very_same_fault_share_a_line():
    assert said_once(["a.yaml is empty.", "b.yaml is empty."]) == ["a.yaml is empty. Likewise for 1 more file: b.yaml."]


@pytest.mark.parametrize(
    "messages",
    [
        [f"a.yaml: row {n} is bad." for n in range(3)],
        [f"{n}.yaml: line {n} is bad." for n in range(2)],
        [f"{n}.yaml: is for gfx94{n}." for n in range(3)],
        [f"Source {n}: x.yaml is idle." for n in range(3)],
    ],
)
def test_what_may_have_several_causes_stays_apart(messages):
    assert said_once(messages) == messages


@pytest.fixture(params=["does not state its hardware", "the units differ"])
def cause(request, tmp_path):
    """Twelve partials, for three files, that all lack one setting."""
    for types, header in enumerate([made.header(), made.header(types="F8SS"), made.header(TransposeB=True)]):
        put(tuned(64, header=header), tmp_path / f"base/any/{types}.yaml")
        if "hardware" in request.param:
            put(tuned(64, header=replace(header, cu_count=80)), tmp_path / f"base/80cu/{types}.yaml")
        for node in range(4):
            put(tuned(64, header=header, speed=40_000.0 + 999 * node), tmp_path / f"night/{node}/{types}.yaml")
    return request.param


def test_a_command_says_a_fault_of_many_partials_once(cli, tmp_path, cause):
    words = ("merge", tmp_path / "base", tmp_path / "night", tmp_path / "out")
    for printed in (cli(*words, status=1), cli(*words, "--on-bad-input", "skip")):
        assert printed.count(cause) == printed.count("Likewise for 11 more files") == 1
    assert cli(*words, "--on-bad-input", "skip", "-v2").count(cause) == 12


@pytest.mark.slow
def test_a_night_says_a_fault_of_many_partials_once(tmp_path, cause):
    printed = run_night(tmp_path, status=1, cores=1)
    assert printed.count(cause) == printed.count("Likewise for 11 more files") == 1
    assert (tmp_path / printed.rpartition("Log: ")[2].strip()).read_text().count(cause) >= 12


def test_a_usual_night_prints_no_note(tmp_path):
    header = made.header("gfx950", dialect="tensilelite")
    put(tuned(64, header=header), tmp_path / "base/Equality/x.yaml")
    put(tuned(64, header=replace(header, kind="GridBased")), tmp_path / "base/Experimental/y.yaml")
    put(tuned(128, header=header), tmp_path / "night/3_LibraryLogic/x.yaml")
    settings = {"compile": {"target": "tensilelite-2026"}}
    assert "note:" not in night_here(tmp_path, **settings)
    put(tuned(128, header=replace(header, kind="GridBased")), tmp_path / "night/y.yaml")
    assert "note: Experimental/y.yaml: not in the library" in night_here(tmp_path, **settings)


def test_a_night_that_skips_many_partials_says_their_fault_once_and_its_page_names_each(tmp_path, cause):
    printed, reports = night_here(tmp_path, on_bad_input="skip"), tmp_path / "results/current/reports"
    assert printed.count(cause) == (reports / "summary.md").read_text().count(cause) == 1
    assert (reports / "report.html").read_text().count(cause) == 1 + 12  # once for all, and folded for each


def test_one_line_too_many_is_shown_so_that_no_ending_says_1_more():
    assert [first_few(list(lines), 1, "{} more") for lines in ("a", "ab", "abc")] == [
        ["a"],
        ["a", "b"],
        ["a", "2 more"],
    ]
