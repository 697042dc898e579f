"""Whatever happens to a run, `current` is a whole release and the next run needs no help."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from helpers import NAME, contents, run_night, start_night
from tunemerge.config import Config
from tunemerge.errors import Faults
from tunemerge.night import gather, plan, publish, update
from tunemerge.night.inputs import Digests
from tunemerge.release import faults_of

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
    disk = example / "results"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        run_night(example)
        before = contents(disk / "current")
        room = os.statvfs(disk)
        (disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize - 200_000))
        assert "No space left on device" in run_night(example, status=1, merge={"min_gain": 0.05})
        assert contents(disk / "current") == before
        (disk / "filler").unlink()
        run_night(example, merge={"min_gain": 0.05})
        assert faults_of(disk / "current") == []
    finally:
        subprocess.run(["umount", disk], check=True)


def test_an_input_that_changes_during_the_night_is_never_mixed_in(example, monkeypatch):
    monkeypatch.chdir(example)
    config = Config(base="base", partials=("night",))
    night = plan.survey(config, Digests(plan.cache_of(config)), Faults())
    (share,) = gather.gather(night)
    for path in (next((example / "night").rglob(NAME)), next((example / "base/hip").iterdir())):
        path.write_text(path.read_text() + "# later\n")
    for faults in (update.merge_share(night, share).remarks.blocking(night), publish.copy_logic(night, night.base)):
        assert ["changed while tunemerge ran" in fault for fault in faults] == [True]
