"""What `tunemerge run` shows of a night: progress, the verdict, and where the full log is.

Snakemake's messages come as events, and go to the log. So all that arrives on stderr was said by the Snakefile or a
job, and is meant for the user. The verdict goes to stdout, and all else to stderr.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tunemerge.night.state import VERDICT, GateResult
from tunemerge.util import packing
from tunemerge.util.parallel import JobBar
from tunemerge.util.wording import counted, said_once

MAX_LINES = 23  # `make run` adds one when it installs, and one when it fails
_MAX_EARLY_LINES = 5  # shown at once, before any job starts, as when another run holds the lock
_LAST_LINES = 3  # never left out, since they say where the release or the report is
_STDERR = 2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_UNPUBLISHED = "Nothing was published."


class Job(NamedTuple):
    rule: str
    log: str | None
    is_local: bool  # or else its stderr is on another machine


class Terminal:
    """Takes over this process's stderr, and so that of its jobs, until `conclude`."""

    def __init__(self, directory: str | Path) -> None:
        self._directory = Path(directory)
        self._root = self._directory.absolute()  # Snakemake changes the working directory
        self._log_path = Path(directory, ".snakemake", "log", f"{time.strftime('%Y-%m-%dT%H%M%S')}-{os.getpid()}.log")
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        self._log = os.open(self._log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self._screen = os.fdopen(os.dup(_STDERR), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
        self._bar = JobBar("reading the inputs", self._screen) if self._screen.isatty() else None
        self._shown = 0
        self._held: list[str] = []
        self._jobs: dict[int, Job] = {}
        self._failed: set[int] = set()
        self._said_of_failures: set[str] = set()
        self._first_error = ""
        self._signals = _record_signals()
        messages, entrance = os.pipe()
        os.dup2(entrance, _STDERR)
        os.close(entrance)
        self._listener = threading.Thread(target=self._listen, args=[messages], daemon=True)
        self._listener.start()

    def log(self, text: str) -> None:
        with suppress(OSError):  # on a full disk, the screen still gets the cause
            os.write(self._log, f"{text}\n".encode(errors="backslashreplace"))

    def planned(self, job_count: int) -> None:
        if self._bar:
            self._bar.expect(job_count)

    def started(self, number: int, job: Job) -> None:
        self._jobs[number] = job
        if self._bar:
            self._bar.name(job.rule)

    def advanced(self, jobs_done: int) -> None:
        if self._bar:
            self._bar.reach(jobs_done)

    def failed(self, numbers: Iterable[int], reason: str | None = None, account: Sequence[str] = ()) -> None:
        """Records the failure of a job, or of a group of them.

        If no job says why, the executor does: by a reason in one line, or by a whole account.
        """
        new = [number for number in numbers if number in self._jobs and number not in self._failed]
        if not new:
            return
        self._failed.update(new)
        jobs = [self._jobs[number] for number in new]
        said = [line for lines in map(self._messages_of, jobs) if _UNPUBLISHED in lines for line in lines]
        if not said:
            said = [*(account or [_silent_failure(jobs, reason)]), _UNPUBLISHED]
            self.hold(said)
        elif not jobs[0].is_local:
            self.hold(said)
        self._said_of_failures.update(said)

    def snakemake_failed(self, message: str) -> None:
        """Keeps Snakemake's first error. The later ones follow from it."""
        self._first_error = self._first_error or message

    def hold(self, lines: Iterable[str]) -> None:
        """Keeps lines for the end, where they are in view."""
        for line in lines:
            self.log(line)
            if line.strip():
                self._held.append(line)

    def conclude(self, *, has_succeeded: bool) -> int:
        """Shows the outcome, and returns the exit status."""
        sys.stderr.flush()
        os.dup2(self._screen.fileno(), _STDERR)
        self._listener.join(timeout=2)  # the pipe stays open if a job has outlived Snakemake
        if self._bar:
            self._bar.close()
            self._bar = None
        if has_succeeded:
            status, lines = 0, self._success()
        elif stop := _first_stop(self._signals):
            status, lines = 128 + stop, ["Interrupted. Run again to go on from the last job that ended."]
        else:
            status, lines = 1, self._failure()
        verdict = {line for line in self._headline() if not line.startswith("error: ")}
        for line in (*_shortened(lines, MAX_LINES - self._shown - 1), f"Log: {self._log_path}"):
            self.show(line, is_result=line in verdict)
        return status

    @property
    def _work(self) -> Path | None:
        """The night's work folder, once a job has started."""
        return next((Path(job.log).parents[1] for job in self._jobs.values() if job.log), None)

    def _headline(self) -> list[str]:
        """The verdict and its facts, if the night got that far."""
        if self._work:
            with suppress(OSError):
                return packing.read(self._root / self._work / VERDICT, GateResult).headline
        return []

    def _messages_of(self, job: Job) -> list[str]:
        """The lines of a job's log but the last, which only has its time. A job that is killed writes no log."""
        if job.log:
            with suppress(OSError):
                return (self._root / job.log).read_text(errors="backslashreplace").splitlines()[:-1]
        return []

    def _success(self) -> list[str]:
        lines = [line for line in self._held if line not in self._said_of_failures]  # which --retries ran again
        rules, work = {job.rule for job in self._jobs.values()}, self._work
        if not work or "publish" in rules:
            return lines if lines or self._shown else ["Nothing was left to do."]
        if "reports" in rules:
            lines += self._headline()
            lines.append(f"Report: {self._directory / work / 'reports' / 'report.html'}")
        return [*lines, f"{counted(len(self._jobs), 'job')} wrote to {self._directory / work}. {_UNPUBLISHED}"]

    def _failure(self) -> list[str]:
        lines = self._held
        if not self._failed and self._first_error:
            lines = [*lines, *filter(str.strip, f"error: {self._first_error}".splitlines())]
        # Jobs that fail for one reason say the same. Each line stays at its last place, and so does the closing one.
        return said_once(list(dict.fromkeys(reversed(lines)))[::-1]) or ["error: Snakemake failed. The log says why."]

    def _listen(self, messages: int) -> None:
        with open(messages, encoding=self._screen.encoding, errors="backslashreplace") as stream:
            for line in map(str.rstrip, stream):
                if line and not self._jobs and self._shown < _MAX_EARLY_LINES:
                    self.log(line)
                    self.show(line)
                else:
                    self.hold([line])

    def show(self, line: str, *, is_result: bool = False) -> None:
        self._shown += 1
        with suppress(OSError):  # as with `| head`
            if self._bar:
                self._bar.print_above(line)
            elif is_result:
                sys.stdout.buffer.write(f"{line}\n".encode(sys.stdout.encoding, "backslashreplace"))
                sys.stdout.flush()
            else:
                print(line, file=self._screen, flush=True)


def _silent_failure(jobs: list[Job], reason: str | None) -> str:
    name = ", ".join(Path(job.log).stem if job.log else job.rule for job in jobs)
    if reason and not jobs[0].is_local:
        return f"error: The job {name} failed: {reason.splitlines()[0]}"
    return (
        f"error: The job {name} failed and left no message. If it was killed for want of memory or time, "
        "run again with fewer --cores or larger resources."
    )


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    first = most - _LAST_LINES - 1
    left_out = len(lines) - first - _LAST_LINES
    return [*lines[:first], f"... and {left_out:,} more lines, which are in the log.", *lines[-_LAST_LINES:]]


def _record_signals() -> int:
    """Returns a pipe that gets the number of each signal. The handlers stay Snakemake's, which cancel the jobs."""
    numbers, entrance = os.pipe()
    os.set_blocking(numbers, False)
    os.set_blocking(entrance, False)
    signal.set_wakeup_fd(entrance, warn_on_full_buffer=False)
    return numbers


def _first_stop(signals: int) -> int | None:
    try:
        return next((number for number in os.read(signals, 4096) if number in STOP_SIGNALS), None)
    except BlockingIOError:
        return None
