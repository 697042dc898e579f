"""Timing a command with all of its child processes, and printing two timings side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# A child starts with its parent's peak memory, so the command is started by a process that has next to none.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=open(sys.argv[1], "w"), flush=True)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class CommandError(Exception):
    """A timed command ended with a status that it should not have."""


class Timing(NamedTuple):
    cpu: float
    wall: float
    peak_mib: float  # of the largest process


def measure(
    command: Sequence[object], cwd: Path | None = None, allowed: Sequence[int] = (0,), **environment: object
) -> Timing:
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, usage.name, *map(str, command)],
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        wall = time.perf_counter() - started
        if done.returncode not in allowed:
            raise CommandError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
        cpu, peak = map(float, usage.read().split())
    return Timing(cpu, wall, peak / 1024)


def median_of(runs: int, run: Callable[[], Timing]) -> Timing:
    return sorted(run() for _ in range(runs))[runs // 2]


def heading() -> None:
    print("| Work | Clock | Upstream, s | tunemerge, s | Ratio | Upstream, MiB | tunemerge, MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")


def show(work: str, ours: Timing, theirs: Timing | None = None, clock: str = "CPU") -> None:
    """Upstream is always in CPU seconds, which for its single process is its wall time too."""
    seconds = ours.cpu if clock == "CPU" else ours.wall
    cells = [work, clock, "", f"{seconds:.2f}", "", "", f"{ours.peak_mib:.0f}"]
    if theirs:
        ratio = theirs.cpu / seconds
        cells[2], cells[4], cells[5] = (
            f"{theirs.cpu:.2f}",
            f"{ratio:.{1 if ratio < 10 else 0}f}x",
            f"{theirs.peak_mib:.0f}",
        )
    print("| " + " | ".join(cells) + " |", flush=True)
