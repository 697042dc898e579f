"""Timing kernels with one of upstream's bench programs, which may crash or hang."""

import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.installed.install import Install
from tunemerge.planning.effort import Calls, calls_for
from tunemerge.runtime.time_model import bytes_moved, estimated_seconds
from tunemerge.search.candidates import Candidates
from tunemerge.search.method import Service
from tunemerge.search.timings import Step

_SLOWEST = 30  # times the estimate, beyond which a bench has hung
_CHECKED_OPERATIONS = 1 << 33  # the bench checks on the CPU, which takes minutes for a large size
_EDGE = 256  # a smaller size keeps its remainders by this, and so the edges of its tiles
_LONE_FAILURES = 3  # with no success at all, the fault is not the kernels'
_LINES_SHOWN, _LINE_LENGTH = 3, 200


class OutOfTime(Exception):
    """The budget is spent."""


class BenchFailed(Exception):
    """The bench fails on a call, whatever the kernel."""


class Ending(NamedTuple):
    """What a program left."""

    output: str
    fault: str  # empty if it ended well


@dataclass
class Runner:
    """Starts one program on one GPU."""

    program: str
    options: Sequence[str]  # the user's, which come last and so win
    variables: Mapping[str, str]
    scratch: Path
    patience: float  # seconds that a start may take, besides its timing
    deadline: float  # by `time.monotonic`

    def run(self, arguments: Sequence[str], seconds: float, variables: Mapping[str, str]) -> Ending:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        limit, fault = min(self.patience + _SLOWEST * seconds, left), ""
        with open(self.scratch / "output", "w+", errors="replace") as output:
            process = subprocess.Popen(
                [self.program, *arguments, *self.options],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**self.variables, **variables},
                start_new_session=True,
            )
            try:
                if status := process.wait(None if limit == float("inf") else limit):
                    fault = f"ended with status {status}"
            except subprocess.TimeoutExpired:
                if limit == left:
                    raise OutOfTime from None
                fault = f"did not end in {limit:.0f} s (see --timeout)"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            return Ending(output.read(), fault)


class Reading(NamedTuple):
    """One timing."""

    kernel: int
    microseconds: float
    check: Step | None = None  # where the result was checked


class Start(NamedTuple):
    """What one start of the bench is asked for."""

    logged: WorkloadCall
    kernels: Sequence[int]  # in the order of their timings, so one may recur
    calls: Calls
    seconds: float  # that it should take
    is_checked: bool = False


class BenchProgram(ABC):
    """How one library's bench program is asked."""

    def __init__(self, runner: Runner, candidates: Candidates, install: Install) -> None:
        self.runner, self.candidates, self.install = runner, candidates, install
        self.root = install.root_for(candidates.call.architecture)
        self.folder = os.path.dirname(os.path.abspath(install.files[self.root]))  # as the runtime is told it

    @abstractmethod
    def read(self, start: Start) -> tuple[list[Reading], Ending]:
        """A kernel that the runtime does not offer for the call has no reading."""

    def own_choice(self, start: Start) -> int | None:
        """The kernel that the runtime picks, if the program can tell."""
        return None


def typical(times: Iterable[float]) -> float:
    """The mean without the slowest, since one timing in a hundred is a stall."""
    ranked = sorted(times)
    return fmean(ranked[:-1] or ranked)


class ShapeOnGpu:
    """The `Gpu` of a search. `call_at` gives the shape's call at a size."""

    def __init__(self, program: BenchProgram, call_at: Callable[[Size], WorkloadCall]) -> None:
        self._program, self._candidates, self._call_at = program, program.candidates, call_at
        self._presents: dict[Size, int] = {}
        self._usable: dict[Size, list[int]] = {}

    def services(self, sizes: Sequence[Size]) -> list[Service]:
        services = self._candidates.services(list(map(self._call_at, sizes)))
        known = zip(sizes, services, strict=True)
        self._presents.update((size, each.kernel) for size, each in known if each.kernel is not None)
        return services

    def present(self, size: Size) -> int | None:
        is_unknown = size not in self._presents and self.services([size])[0].kernel is None
        if is_unknown and (picked := self._program.own_choice(self._once(size, []))) is not None:
            self._presents[size] = picked
        return self._presents.get(size)

    def usable(self, size: Size) -> list[int]:
        if size not in self._usable:
            self._usable[size] = self._candidates.usable(self._call_at(size))
        return self._usable[size]

    def _once(self, size: Size, kernels: Sequence[int], is_checked: bool = False) -> Start:
        return Start(self._call_at(size), kernels, Calls(1, 1), 0, is_checked)

    def time(self, size: Size, kernels: Sequence[int], repeats: int) -> tuple[dict[int, float], list[int]]:
        """After a crash the kernels without a timing are tried in smaller groups, until one is alone."""
        call = self._candidates.call
        (seconds,) = estimated_seconds([size], [None], call)
        calls = calls_for(seconds, float(bytes_moved(size, call)), is_confirming=repeats > 1)
        times: dict[int, list[float]] = defaultdict(list)
        crashed: list[int] = []
        groups = [list(kernels)]
        while groups:
            group = groups.pop()
            start = Start(self._call_at(size), group * repeats, calls, seconds * sum(calls) * len(group) * repeats)
            readings, ending = self._program.read(start)
            for each in readings:
                times[each.kernel].append(each.microseconds)
            if ending.fault and (left := [kernel for kernel in group if kernel not in times]):
                # The bench goes in order, so after some timings the first without one is the likeliest.
                cut = 1 if readings else len(left) // 2
                groups += filter(None, (left[cut:], left[:cut])) if len(group) > 1 else ()
                crashed += left if len(group) == 1 else ()
            if not times and (not groups or len(crashed) == _LONE_FAILURES):
                raise BenchFailed(_last_words(ending))
        return {kernel: typical(own) for kernel, own in times.items()}, crashed

    def verify(self, size: Size, kernel: int, present: int) -> Step:
        smaller = _small_enough_to_check(size)
        checked = smaller if kernel in self.usable(smaller) else size
        # The present kernel goes first, to show that the check itself works.
        readings, ending = self._program.read(self._once(checked, [present, kernel], is_checked=True))
        checks = {each.kernel: each.check for each in readings}
        if kernel not in checks and ending.fault:
            if not checks and not self._program.read(self._once(checked, [present], is_checked=True))[0]:
                raise BenchFailed(_last_words(ending))
            return Step.CRASHED
        if checks.get(kernel) == Step.UNVERIFIABLE and checks.get(present) == Step.VERIFIED:
            return Step.WRONG
        return checks.get(kernel) or Step.UNVERIFIABLE


def _small_enough_to_check(size: Size) -> Size:
    """The size with fewer tiles. K stays, since the error grows with it."""
    m, n, batch, k = size
    while 2 * m * n * batch * k > _CHECKED_OPERATIONS:
        if batch > 2:
            batch = (batch + 1) // 2
        elif max(m, n) < 2 * _EDGE:
            break
        elif m > n:
            m -= m // (2 * _EDGE) * _EDGE
        else:
            n -= n // (2 * _EDGE) * _EDGE
    return m, n, batch, k


def _last_words(ending: Ending) -> str:
    lines = [line.strip()[:_LINE_LENGTH] for line in ending.output.splitlines() if line.strip()]
    return f"the bench {ending.fault or 'timed nothing'}. Its last words: {' | '.join(lines[-_LINES_SHOWN:]) or 'none'}"
