"""`tune`, on mock programs."""

import os
import signal

import pytest
from installs import SHALLOW, logic
from plans import rows_of

from helpers import contents

LARGE, MIDDLE, SMALL = (3000, 3100, 1, 3200), (1500, 1100, 1, 900), (900, 800, 1, 700)
SIZES = [SMALL, MIDDLE, LARGE]


def test_one_command_leads_from_a_log_to_a_tuned_folder_and_a_second_run_searches_nothing(either):
    installed = contents(either.library)
    printed = either.tune(*SIZES)
    assert "Estimated GPU time" in printed
    assert f"_TENSILE_LIBPATH={either.output}" in printed
    assert either.depths(either.header, *SIZES, 1024) == [128, 128, 128, 64]
    either.cli("verify", either.output)
    record = (either.output / "tuning.csv").read_text()
    either.tuners.starts()
    assert f"_TENSILE_LIBPATH={either.output}" in either.tune(*SIZES)
    assert (either.tuners.starts(), (either.output / "tuning.csv").read_text()) == ([], record)
    assert contents(either.library) == installed


@pytest.mark.slow
def test_a_log_from_before_the_tuning_is_not_taken_for_another_builds(site):
    call = site.line(SMALL, "--algo_method index --solution_index 99")
    assert "another solution ran" in site.tune(call)
    assert "another solution ran" not in site.tune(call, options=["--dry-run"])


@pytest.mark.slow
def test_the_tokens_between_the_logged_ones_are_tuned_too(either):
    either.tune(*((3000, tokens, 1, 3200) for tokens in range(2000, 2900, 50)))
    assert either.depths(either.header, *((3000, tokens, 1, 3200) for tokens in (2001, 2444, 2849))) == [128] * 3
    assert either.depths(either.header, (3000, 4000, 1, 3200), (3008, 2444, 1, 3200)) == either.depths(
        either.header, (3000, 4000, 1, 3200), (3008, 2444, 1, 3200), library=either.library
    )


@pytest.mark.slow
def test_a_later_log_adds_only_its_new_calls(either):
    either.tune(LARGE, SMALL)
    either.tuners.starts()
    either.tune(MIDDLE, SMALL)
    assert either.tuners.timed() == [1500]
    assert either.depths(either.header, *SIZES) == [128] * 3


@pytest.mark.slow
def test_after_an_update_the_tuning_is_carried_over_and_only_a_lost_kernel_is_searched_again(either):
    either.tune(SMALL)
    either.tuners.behave(microseconds={64: 1})
    either.tune(LARGE)
    either.update(logic(either.header, (4096, SHALLOW, 5.0), (1024, {}, 5.0), (64, {"DepthU": 256}, 5.0)))
    either.tuners.behave()
    either.tuners.starts()
    either.tune(SMALL, LARGE)
    assert either.tuners.timed() == [900]
    assert either.depths(either.header, SMALL, LARGE) == [256, 64]
    either.cli("verify", either.output)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--fresh", "--include-tuned"])
def test_a_size_is_timed_again_on_request(site, option):
    site.tune(LARGE)
    site.tuners.behave(microseconds={64: 1})
    assert "1 size to search" in site.tune(LARGE, options=[option, "--dry-run"])
    site.tune(LARGE, options=[option])
    assert site.depths(site.header, LARGE) == [64]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_a_killed_run_goes_on_where_it_was(site, number):
    site.write_log(*SIZES)
    site.tuners.behave(calls={1500: "hang"})
    with site.tuners.until_a_bench_hangs(*site.tune_command()) as (tune, bench):
        if number == signal.SIGTERM:
            tune.terminate()
        else:
            os.killpg(tune.pid, number)
        assert tune.wait() != 0
    if number == signal.SIGKILL:
        os.kill(bench, number)
    else:
        assert not os.path.exists(f"/proc/{bench}")
    site.tuners.behave()
    site.tuners.starts()
    site.tune(*SIZES)
    assert site.tuners.timed() == [1500, 900]
    assert site.depths(site.header, *SIZES) == [128] * 3


def test_a_spent_budget_is_no_failure_and_says_how_to_go_on(site):
    printed = site.tune(SMALL, LARGE, options=["--budget", "0.001s"])
    assert "The budget is spent, with 2 tasks left. Run it again to go on." in printed
    assert site.tuners.starts() == []
    site.cli("verify", site.output)


@pytest.mark.slow
def test_a_dry_run_tells_the_cost_and_writes_nothing(site):
    printed = site.tune(*SIZES, options=["--dry-run"], TUNEMERGE_BENCH="absent")
    assert "3 sizes to search" in printed
    assert "Estimated GPU time" in printed
    assert (site.output.exists(), site.tuners.starts()) == (False, [])
    site.tune(LARGE)
    before = contents(site.output)
    assert "2 sizes to search" in site.tune(*SIZES, options=["--dry-run"])
    assert contents(site.output) == before


@pytest.mark.slow
@pytest.mark.parametrize(("options", "devices"), [([], {"0", "2"}), (["--devices", "2"], {"2"})])
def test_each_gpu_of_the_planned_kind_takes_a_share(site, options, devices):
    site.tuners.list_gpus(("gfx942", 304), ("gfx1100", 96), ("gfx942", 304))
    site.tune(*SIZES, options=["--architecture", "gfx942", *options])
    pairs = {(start["m"], start["HIP_VISIBLE_DEVICES"]) for start in site.tuners.starts() if start["m"] in (900, 3000)}
    assert ({device for _, device in pairs}, len(pairs)) == (devices, 2)
    assert site.depths(site.header, *SIZES) == [128] * 3


@pytest.mark.parametrize(
    ("gpu", "options", "variables", "words"),
    [
        (("gfx90a", 104), ["--architecture", "gfx942"], {}, "device 0 is gfx90a"),
        (("gfx942", 304), ["--devices", "0,1"], {}, "no device 1"),
        (("gfx942", 304), [], {"TUNEMERGE_BENCH": "absent"}, "Set TUNEMERGE_BENCH"),
    ],
)
def test_a_wrong_gpu_or_a_missing_bench_is_refused_before_anything_is_written(site, gpu, options, variables, words):
    site.tuners.list_gpus(gpu)
    assert words in site.tune(LARGE, options=options, status=1, **variables)
    assert (site.output.exists(), site.tuners.starts()) == (False, [])


@pytest.mark.slow
def test_a_failed_search_fails_the_command_and_the_rest_is_applied(site):
    site.tuners.behave(calls={1500: "crash"})
    assert "1500x1100x1x900" in site.tune(*SIZES, status=1)
    assert site.depths(site.header, *SIZES) == [128, 32, 128]


def test_a_run_in_which_all_failed_does_not_call_itself_ready(site):
    site.tuners.behave(architecture="gfx90a")
    printed = site.tune(LARGE, status=1)
    assert "the GPU is a gfx90a" in printed
    assert "Ready" not in printed


@pytest.mark.slow
def test_a_size_whose_winner_is_banned_gets_the_next_best(either):
    either.tune(LARGE)
    either.tune(LARGE, options=["--ban", either.index(either.header, 64)])
    assert either.depths(either.header, LARGE) == [64]
    assert "tuned already" in either.tune(LARGE, options=["--dry-run"])


def test_a_folder_called_plan_that_is_the_users_stays(site):
    (site.output / "plan").mkdir(parents=True)
    (site.output / "plan/notes.md").write_text("mine")
    assert "Move it away" in site.tune(LARGE, status=1)
    assert contents(site.output) == {"plan/notes.md": b"mine"}


@pytest.mark.slow
def test_what_the_user_put_into_the_plan_outlives_a_fresh_start(site):
    site.tune(LARGE)
    (site.output / "plan/notes.md").write_text("mine")
    site.tune(SMALL, options=["--fresh"])
    assert (site.output / "plan/notes.md").read_text() == "mine"
    assert [row["size"] for row in rows_of(site.output / "tuning.csv")] == [SMALL]
