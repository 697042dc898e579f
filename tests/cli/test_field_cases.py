"""Workloads and libraries as users have brought them."""

import pytest
from plans import rows_of

from helpers import REAL, needs_real_data

pytestmark = needs_real_data
CASES, GPU = REAL / "field-cases", ("--architecture", "gfx942", "--cu-count", 304)


def compiled(cli, case, folder):
    cli("compile", CASES / case / "base", folder / "lib")
    return folder / "lib"


@pytest.mark.parametrize("name", ["counted.log", "counted.csv"])
def test_a_log_of_distinct_lines_is_weighed_by_their_counts(cli, tmp_path, name):
    cli("plan", compiled(cli, "counted-log", tmp_path), CASES / "counted-log" / name, tmp_path / "plan", *GPU)
    assert [(task["m"], task["calls"]) for task in rows_of(tmp_path / "plan/tasks.csv")] == [
        ("3000", "900"),
        ("12000", "1"),
    ]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("level4.log", 0, "1 call, 1 distinct"),
        ("GEMM.csv", 0, "24 calls, 1 distinct"),
        ("kernel_trace.csv", 1, "HIPBLASLT_LOG_MASK=32"),
        ("wildcard.csv", 0, "Line 7 has a wildcard"),
    ],
)
def test_a_trace_or_a_profile_is_read_or_called_what_it_is(cli, tmp_path, name, status, words):
    library = compiled(cli, "traces-and-profiles", tmp_path)
    assert words in cli("coverage", library, CASES / "traces-and-profiles" / name, *GPU, status=status)


def test_an_old_library_that_plan_takes_is_tuned_by_apply(cli, tmp_path):
    case = CASES / "plan-for-a-library-that-apply-refuses"
    cli("plan", case / "lib", case / "calls.log", tmp_path / "plan", *GPU)
    assert "1 size live" in cli("apply", case / "lib", case / "result.csv", tmp_path / "tuned", *GPU)
