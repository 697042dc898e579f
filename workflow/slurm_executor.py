"""The Slurm plugin's executor as `tunemerge run` uses it: fit for jobs of seconds, and plain about what went wrong."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from snakemake_executor_plugin_slurm import Executor

from tunemerge import slurm
from tunemerge.night.terminal import STOP_SIGNALS
from tunemerge.util.wording import counted

_PATH_CHECK = "TUNEMERGE_PATH_CHECK"
_LONGEST_PAUSE = 60
_PAUSE_PER_SECOND_WAITED = 0.1


class SlurmExecutor(Executor):  # type: ignore[misc]
    _last_event = time.monotonic()  # a job's submission or end
    _is_cancelled = False

    def __post_init__(self) -> None:
        super().__post_init__()
        paths = {
            sys.executable: "Python",
            slurm.__file__: "tunemerge",
            self.workflow.main_snakefile: "the workflow",
            self.workflow.workdir_init: "the working directory",
        }
        paths |= dict.fromkeys(map(str, self.workflow.configfiles), "the config")
        tonight = self.workflow.globals.get("tonight")  # which another Snakefile does not have
        # In a variable, since the plugin lets a shell on this host expand a job's command.
        os.environ[_PATH_CHECK] = slurm.path_check(paths | (tonight.shared_paths() if tonight else {}))

    def get_job_exec_prefix(self, job: Any) -> str:
        return f"printenv {_PATH_CHECK} | sh"

    def additional_general_args(self) -> str:
        """A job runs its rules itself. The plugin would start Snakemake twice, which only its arrays need."""
        return str(super().additional_general_args()) if self.array_jobs else "--quiet progress rules host"

    def run_jobs(self, jobs: Sequence[Any]) -> None:
        # Only now has the scheduler set its own handler, which would wait for every job in the queue.
        signal.signal(signal.SIGTERM, _interrupt)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, _interrupt)
        for job in jobs:
            for log in job.log:  # or an earlier failure would be shown for a job that fails before its rule starts
                Path(log).unlink(missing_ok=True)
        self._last_event = time.monotonic()
        super().run_jobs(jobs)

    def run_job(self, job: Any) -> None:
        if not self._is_cancelled:
            super().run_job(job)

    def handle_job_success(self, job: Any) -> None:
        self._last_event = time.monotonic()
        super().handle_job_success(job)

    async def sleep(self) -> None:
        """Pauses between two looks at the queue. The plugin adds 10 s each time, and sleeps through a shutdown."""
        started = time.monotonic()
        while self.wait and time.monotonic() - started < self._pause():
            await asyncio.sleep(0.1)

    def _pause(self) -> float:
        shortest: float = self.workflow.executor_settings.init_seconds_before_status_checks
        return max(shortest, min(_PAUSE_PER_SECOND_WAITED * (time.monotonic() - self._last_event), _LONGEST_PAUSE))

    def cancel(self) -> None:
        _ignore_stops()
        self._is_cancelled = True
        count = sum(not job.is_local for job in self.workflow.scheduler.running)
        if count:
            self.logger.warning(f"Cancelling {counted(count, 'job')} on Slurm.", extra={"is_urgent": True})
        self.shutdown()  # first, since `active_jobs` lacks those that are being submitted or asked about
        self.cancel_jobs(self.active_jobs)
        if count > len(self.active_jobs):  # Ctrl-C also ends an sbatch that has not yet told its job's number
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(["scancel", "--name", self.run_uuid], timeout=_LONGEST_PAUSE, check=False)

    def print_job_error(self, job_info: Any, msg: str | None = None, **details: Any) -> None:
        job, reason = job_info.job, (msg or "").partition("\n")[0]
        members = list(job) if job.is_group() else [job]
        name = ", ".join(Path(each.log[0]).stem if each.log else each.name for each in members)
        if job_info.external_jobid is None:
            lines = [f"error: The job {name} was not submitted: {reason}"]
        else:
            state = re.search(r"status is: '(\w+)'", reason)  # the plugin tells it in no other way
            log = job_info.aux["slurm_logfile"]
            lines = slurm.describe_failure(f"{job_info.external_jobid} ({name})", state[1] if state else "FAILED", log)
        self.logger.error("\n".join(lines), extra={"failed_on_cluster": [each.jobid for each in members]})
        super().print_job_error(job_info, msg, **details)


def _interrupt(*_: object) -> NoReturn:
    _ignore_stops()
    raise KeyboardInterrupt


def _ignore_stops() -> None:
    """A second signal, as a closed terminal sends, must not cut the cancelling short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
