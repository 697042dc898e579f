"""Whatever happens to a run, `current` is a whole release and the next run needs no help."""

import errno
import fcntl
import os
import queue
import random
import signal
import socket
import threading
import time
from contextlib import suppress

import pytest

from helpers import NAME, contents, fill, night_here, put, run_night, sides, small_disk, start_night, tuned
from tunemerge.release.manifest import faults_of
from tunemerge.release.output import OutputFolder
from tunemerge.util import locking
from tunemerge.util.errors import RunError
from tunemerge.util.locking import locked

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("TUNEMERGE_KILLS", "3"))


def test_sigkill_at_random_moments(example):
    started = time.monotonic()
    run_night(example)
    duration, chance = time.monotonic() - started, random.Random(5)
    for attempt in range(KILLS):
        process = start_night(example, merge={"min_gain": (attempt + 1) / 1000}, keep_releases=2)
        time.sleep(chance.uniform(0.2, 1.05) * duration)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        assert "rror" not in process.communicate()[0]
        for release in (example / "results/current", *(example / "results/releases").iterdir()):
            assert faults_of(release) == []
    run_night(example, merge={"min_gain": 0.5})
    assert faults_of(example / "results/current") == []


def test_two_runs_at_once(example):
    runs = [start_night(example), start_night(example)]
    printed = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], printed
    assert printed.count("Release: ") == printed.count("Nothing has changed") == 1
    assert faults_of(example / "results/current") == []


def test_a_full_disk(example):
    with small_disk(example / "results") as disk:
        run_night(example)
        before = contents(disk / "current")
        fill(disk, leaving=50_000)
        assert "No space left on device" in run_night(example, status=1, merge={"min_gain": 0.05})
        assert contents(disk / "current") == before
        (disk / "filler").unlink()
        run_night(example, merge={"min_gain": 0.05})
        assert faults_of(disk / "current") == []


@pytest.mark.parametrize("folder", ["night", "base/hip"])
def test_an_input_that_changes_during_the_night_is_never_mixed_in_or_skipped(example, folder):
    def change(night):
        path = next((example / folder).rglob("*.yaml"))
        path.write_text(path.read_text() + "# later\n")
        return night

    with pytest.raises(RunError, match="changed while tunemerge ran"):
        night_here(example, adjust=change, on_bad_input="skip")


def test_overlapping_nights_that_build_on_each_other_both_keep_their_rows(tmp_path):
    for name, side in (("base", 64), ("a", 128), ("b", 256)):
        put(tuned(side), tmp_path / name / NAME)
    run_night(tmp_path, partials=[])
    with OutputFolder(tmp_path / "results").lock():
        runs = [start_night(tmp_path, "--config", f"partials={name}", base="results/current/logic") for name in "ab"]
        for run in runs:
            assert any("Another run is using" in line for line in run.stdout)
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert sides(tmp_path / "results/current/logic" / NAME) == [64, 128, 256]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, None], ids=["no flock", "no lock daemon", "local flock"])
def test_without_a_shared_flock_the_lease_keeps_runs_apart(tmp_path, monkeypatch, capsys, code):
    def no_flock(*_):
        if code:
            raise OSError(code, os.strerror(code))

    def second_run():
        with locked(tmp_path / ".lock"):
            order.append("second")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    order, printed, other = [], "", threading.Thread(target=second_run)
    with locked(tmp_path / ".lock"):
        other.start()
        while "died on another machine" not in printed and other.is_alive():
            other.join(0.1)
            printed += capsys.readouterr().err
        order.append("first")
    other.join()
    assert order == ["first", "second"]


def test_a_lease_expires_when_its_holder_has_died_on_another_host(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.6)
    marker = tmp_path / ".lock-holder"
    with locked(tmp_path / ".lock"):
        ours = marker.read_text()
    marker.write_text(ours.replace(socket.gethostname(), "another-host"))
    with locked(tmp_path / ".lock"):
        assert "another-host" not in marker.read_text()
    assert "Another run is using" in capsys.readouterr().err


def test_a_run_that_loses_its_lease_stops(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.6)
    sent = queue.SimpleQueue()
    monkeypatch.setattr(os, "kill", lambda *arguments: sent.put(arguments))
    with locked(tmp_path / ".lock"):
        (tmp_path / ".lock-holder").unlink()
        assert sent.get(timeout=60) == (os.getpid(), signal.SIGTERM)
    assert "taken over by another run" in capsys.readouterr().err
