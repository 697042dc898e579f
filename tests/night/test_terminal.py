"""`tunemerge run` says how the night ended in 25 lines at most, and keeps the rest in its log."""

import os
import pty
import random
import runpy
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from helpers import NAME, ROOT, put, run_night, start_night, tuned
from tunemerge.api import dumps
from tunemerge.night.terminal import MAX_LINES, _shortened
from tunemerge.release.output import OutputFolder

pytestmark = pytest.mark.slow

# Python runs this file in each process that has its folder on PYTHONPATH.
BEFORE_MERGING = """
import os, signal, sys, time
if sys.orig_argv[-1].endswith(".merge.py") and not os.path.exists("tried"):
    open("tried", "w").close()
    {}
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night" / NAME)
    return tmp_path


def before_merging(site, statement):
    (site / "sitecustomize.py").write_text(BEFORE_MERGING.format(statement))
    return {"PYTHONPATH": str(site)}


def shown_and_logged(site, printed):
    *lines, last = printed.splitlines()
    assert len(lines) < MAX_LINES, printed
    assert "reading the inputs" not in printed  # the bar is for a terminal
    return lines, (site / last.removeprefix("Log: ")).read_text()


def test_a_preview_and_a_night_show_the_verdict_and_log_the_rest(site):
    sources = ["night", *(f"idle-{number}/*" for number in range(30))]
    for source in sources[1:]:
        (site / source).parent.mkdir()
    preview, log = shown_and_logged(site, run_night(site, "reports", partials=sources))
    assert "2, idle-0/*; 3, idle-1/*" in preview[0]
    assert preview[-1].endswith("Nothing was published.")
    assert (site / preview[-2].removeprefix("Report: ")).is_file()
    assert "localrule merge:" in log
    night, log = shown_and_logged(site, run_night(site, partials=sources))
    assert night[-1].startswith("Release: results/current")
    assert night[: len(preview) - 2] == preview[:-2]
    assert "1 added" in "".join(night)
    assert all(line in log for line in night)
    assert "localrule publish:" in run_night(site, "--full-log", "--forcerun", "publish", partials=sources)


@pytest.mark.parametrize(("gates", "opening"), [({}, "Check before signing off."), ({"max_loss": 0}, "Stopped: ")])
def test_the_verdict_goes_to_standard_output_and_errors_do_not(site, gates, opening):
    put(tuned(64, speed=10.0, DepthU=32), site / "night" / NAME)
    (site / "tunemerge.yaml").write_text(f"base: base\npartials: [night]\nmerge: {{policy: forced}}\ngates: {gates}\n")
    run = subprocess.run([sys.executable, "-m", "tunemerge", "run", "-c1"], cwd=site, capture_output=True, text=True)
    assert run.stdout.startswith(opening) and opening not in run.stderr
    assert "error" not in run.stdout and ("error: gates.max_loss" in run.stderr) == bool(gates)


def test_a_failed_gate(site):
    put(tuned(64, speed=10.0, DepthU=32), site / "night" / NAME)
    printed = run_night(site, status=1, merge={"policy": "forced"}, gates={"max_loss": 0})
    lines, _ = shown_and_logged(site, printed)
    assert printed.count("gates.max_loss") == 1
    assert lines[-2:] == ["Report: results/rejected/reports/report.html", "Nothing was published."]


@pytest.mark.parametrize("settings", [{}, {"mrege": {}}], ids=["found by a job", "found by the Snakefile"])
def test_of_many_faults_the_first_are_shown_and_all_are_logged(site, settings):
    for number in range(40):  # each with a fault of its own
        damaged = dumps(tuned(64)).replace(b"[0, 50.0]", b"[0, word%d]" % number)
        (site / f"night/broken-{number}.yaml").write_bytes(damaged)
    lines, log = shown_and_logged(site, run_night(site, status=1, **settings))
    assert lines[0].startswith("error: ")
    assert lines[-4].endswith("more lines, which are in the log.")
    assert lines[-1] == "Nothing was published."
    assert all(f"error: night/broken-{number}.yaml" in log for number in range(40))


def test_a_killed_job_is_named_unless_a_retry_succeeds(site):
    environment = before_merging(site, KILL)
    lines, _ = shown_and_logged(site, run_night(site, status=1, environment=environment))
    assert lines[0].startswith("error: The job merge-0 failed and left no message.")
    (site / "tried").unlink()
    assert "error" not in run_night(site, "--retries", "1", "--until", "merge", environment=environment)
    assert (site / "tried").exists()


def test_ctrl_c_during_a_job(site):
    environment = before_merging(site, "os.killpg(0, signal.SIGINT); time.sleep(60)")
    lines, _ = shown_and_logged(site, run_night(site, status=130, environment=environment))
    assert lines == ["Interrupted. Run again to go on from the last job that ended."]


def test_ctrl_c_while_another_run_is_waited_for(site):
    with OutputFolder(site / "results").lock():
        run = start_night(site)
        assert "Another run is using" in run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        lines, _ = shown_and_logged(site, run.communicate()[0])
    assert (run.returncode, len(lines), lines[0][:12]) == (130, 1, "Interrupted.")


def test_mistakes_on_the_command_line(site):
    assert run_night(site, "--no-such", status=2).splitlines()[0].endswith("unrecognized arguments: --no-such")
    lines, _ = shown_and_logged(site, run_night(site, "librar", status=1))
    assert "No rule to produce librar" in "".join(lines)


def test_a_terminal_gets_a_bar_that_leaves_nothing_behind(site):
    (site / "tunemerge.yaml").write_text("base: base\npartials: [night]\n")
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (25, 80))
    words = [sys.executable, "-m", "tunemerge", "run", "--cores", "2", "--until", "gather"]
    with subprocess.Popen(words, cwd=site, stderr=device):
        os.close(device)
        drawn = b""
        with suppress(OSError):  # which is how a terminal ends
            while piece := os.read(screen, 4096):
                drawn += piece
    os.close(screen)
    assert b"0/1 jobs" in drawn
    left = [line.rsplit(b"\r", 1)[-1] for line in drawn.split(b"\r\n")]
    assert [line[:5] for line in left] == [b"1 job", b"Log: ", b""]


def test_shortening_keeps_both_ends_and_counts_the_rest():
    chance = random.Random(18)
    for _ in range(200):
        lines, most = [str(number) for number in range(chance.randrange(60))], chance.randrange(6, 25)
        short = _shortened(lines, most)
        assert (len(short), short[:2], short[-3:]) == (min(most, len(lines)), lines[:2], lines[-3:])
        assert short == lines or f" {len(lines) - most + 1} more lines" in short[-4]


def test_snakemake_has_each_option_that_asks_for_its_messages():
    from snakemake.cli import get_argument_parser

    options = runpy.run_path(str(ROOT / "workflow/launch.py"))["SHOW_SNAKEMAKE"]
    assert set(options) <= set(vars(get_argument_parser().parse_args([])))
