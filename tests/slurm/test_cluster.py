"""Nights on the three nodes of `with-cluster`."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from helpers import NAME, ROOT, contents, put, run_night, start_night, tuned

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("cluster")]

SLURM = ("--profile", "slurm", "--slurm-init-seconds-before-status-checks", "1")
IN_QUEUE = ("--default-resources", "slurm_extra='--hold'")
# Python runs this file in each process that has its folder on PYTHONPATH.
BEFORE_PRUNING = """
import os, socket, sys, time
if sys.orig_argv[-1].endswith(".prune.py") and not os.path.exists("tried"):
    with open("tried", "w") as file:
        file.write(socket.gethostname())
    {}
"""
MANY_SHARES = """
from tunemerge.night import shares, survey
survey.count_shares = lambda *_: shares.Shares(update=3, translate=2, link=2)
"""


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night" / NAME)
    return tmp_path


@pytest.fixture
def unshared(site):
    """A copy of the site that only the login host has."""
    copy = shutil.copytree(site, Path("/etc/slurm/unshared", site.name))
    yield copy
    shutil.rmtree(copy)


def customized(folder, code):
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


def jobs_in(folder, fields, states="all"):
    words = ["squeue", "--noheader", f"--states={states}", f"--format=%Z {fields}"]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    return sorted(line.removeprefix(f"{folder} ") for line in lines if line.startswith(f"{folder} "))


def wait_until(condition, run):
    while not condition():
        assert run.poll() is None, run.communicate()[0]
        time.sleep(0.1)


def test_a_night_in_five_jobs_outlives_a_node_and_gives_the_same_release(example):
    run = start_night(example, *SLURM, environment=customized(example, BEFORE_PRUNING.format("time.sleep(600)")))
    tried = example / "tried"
    wait_until(lambda: tried.exists() and tried.read_text(), run)
    subprocess.run([ROOT / "tests/slurm/node", "stop", tried.read_text()], check=True)
    try:
        printed = run.communicate(timeout=600)[0]
    finally:
        subprocess.run([ROOT / "tests/slurm/node", "start", tried.read_text()], check=True)
    assert run.returncode == 0 and "error" not in printed, printed
    nodes = dict(map(str.split, jobs_in(example, "%k %N")))
    assert len(nodes) == 5 and len(set(nodes.values())) > 1
    assert nodes["rule_update_assess_convert_merge_prune_translate"] != tried.read_text()
    run_night(example, output="local")
    assert contents(example / "results/current") == contents(example / "local/current")


def test_shares_spread_over_the_nodes_with_the_memory_that_gather_found(example):
    put(tuned(*range(1, 2001)), example / "night" / NAME)
    environment = customized(example, MANY_SHARES)
    assert "Group job review" not in run_night(example, *SLURM, "--dry-run", environment=environment)
    run_night(example, *SLURM, "--until", "prune", environment=environment)
    (found,) = example.glob("results/work/*/gathered/memory_mb.txt")
    jobs = [line.split() for line in jobs_in(example, "%k %m %N")]
    memory = {name: int(megabytes.removesuffix("M")) for name, megabytes, _ in jobs}
    assert [name for name, *_ in jobs].count("rule_update_merge_prune") == 3
    assert memory["rule_update_merge_prune"] - memory["rule_gather"] == int(found.read_text()) > 0
    assert {node for *_, node in jobs} == {"n1", "n2", "n3"}


def test_a_job_that_slurm_refuses(site):
    printed = run_night(site, *SLURM, "--default-resources", "slurm_partition=absent", status=1)
    assert "invalid partition specified: absent" in printed.splitlines()[0]


def test_each_path_that_a_node_cannot_see_is_named(site, unshared):
    (unshared / "history").mkdir()
    settings = {name: str(unshared / name) for name in ("base", "history", "output")}
    printed = run_night(site, *SLURM, "--until", "gather", status=1, partials=[f"{unshared}/night"], **settings)
    named = re.findall(rf"The node n\d cannot see ([\w ]+), {unshared}/(\w+)", printed)
    assert named == [("the output", "output"), ("the base", "base"), ("a source", "night"), ("the history", "history")]


def test_a_working_directory_that_the_nodes_cannot_see_is_named(unshared):
    assert f"cannot see {unshared}, " in run_night(unshared, *SLURM, "--until", "gather", status=1)


def test_a_failed_job_shows_its_own_message_or_else_its_log(site):
    changed = BEFORE_PRUNING.format("import glob; os.remove(*glob.glob('results/work/*/merged/0/*.yaml'))")
    printed = run_night(site, *SLURM, "--until", "prune", status=1, environment=customized(site, changed))
    assert NAME in printed.splitlines()[0] and "Slurm" not in printed
    (site / "tried").unlink()
    crashed = BEFORE_PRUNING.format("print('Bus error', file=sys.stderr, flush=True); os._exit(135)")
    printed = run_night(site, *SLURM, "--until", "prune", status=1, environment=customized(site, crashed))
    assert re.match(r"error: Slurm's job \d+ \(merge-0, prune-0\) ended as FAILED", printed)
    assert "Bus error" in printed and NAME not in printed


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda stop: stop.name)
def test_a_signal_cancels_the_jobs_in_the_queue(site, stop):
    run = start_night(site, "--profile", "slurm", "--slurm-init-seconds-before-status-checks", "90", *IN_QUEUE)
    wait_until(lambda: len(jobs_in(site, "%i", "PENDING")) == 2, run)
    os.killpg(run.pid, stop)
    printed = run.communicate(timeout=60)[0]
    assert printed.startswith("Cancelling 2 jobs on Slurm.\nInterrupted. "), printed
    assert (run.returncode, jobs_in(site, "%T")) == (128 + stop, ["CANCELLED"] * 2)
