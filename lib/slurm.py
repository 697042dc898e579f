"""A night on Slurm: how it learns that a job has ended, what a node must see, and why a job failed."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

# The executor plugin waits up to 180 s between two looks, and waits for ever for a job that has left squeue by then.
_LEAST_JOB_AGE = 240
_DEFAULT_JOB_AGE = 300
_LATENCY = 3  # seconds for a new file to show on another host
_LOG_LINES = 12
_SHARE_IT = "Put it on a file system that all nodes share."
_REMEDIES = {
    "OUT_OF_MEMORY": " Ask for more with --set-resources RULE:mem_mb=MEGABYTES.",
    "TIMEOUT": " Ask for more with --set-resources RULE:runtime=MINUTES.",
}
# Listing a folder makes NFS forget that it lacked a name. Only the first miss is waited for.
_SEE = f"""status=0
see() {{
    [ -e "$1" ] || [ $status = 1 ] || {{ sleep {_LATENCY}; ls "$(dirname "$1")" > /dev/null 2>&1; }}
    [ -e "$1" ] || {{ printf 'error: The node %s cannot see %s. {_SHARE_IT}\\n' "$(uname -n)" "$2"; status=1; }}
}}"""


def status_command() -> str:
    """`sacct` where the cluster keeps accounts, and otherwise `squeue`, if that remembers a job for long enough."""
    try:
        printed = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):  # no Slurm here, which the plugin reports if it needs one
        return "sacct"
    settings = dict(re.findall(r"^(\w+) *= *(\S+)", printed, re.MULTILINE))
    if settings.get("AccountingStorageType") == "accounting_storage/slurmdbd":
        return "sacct"
    age = int(settings.get("MinJobAge", _DEFAULT_JOB_AGE))
    if 0 < age < _LEAST_JOB_AGE:  # 0 means for ever
        sys.exit(
            f"error: this Slurm keeps no accounts, and its MinJobAge is {age} s, so a finished job could be missed. "
            f"Have MinJobAge set to {_LEAST_JOB_AGE} or more, or run on one machine."
        )
    return "squeue"


def path_check(roles: Mapping[str, str]) -> str:
    """A shell script that fails if it cannot see each of these paths, and names those that it cannot.

    It needs no Python, which may be what is missing. A path that this host lacks too is left out.
    """
    lines = [_SEE]
    for path, role in roles.items():
        spelt, real = os.path.abspath(path), os.path.realpath(path)
        if os.path.exists(path):
            name = f"{role}, {spelt}" if real == spelt else f"{role}, {spelt}, which leads to {real}"
            lines.append(shlex.join(["see", spelt, name]))
    return "\n".join([*lines, "exit $status"])


def describe_failure(job: str, state: str, log: Path) -> list[str]:
    """The state in which a job ended, and the end of Slurm's log of it."""
    ended = f"error: Slurm's job {job} ended as {state}.{_REMEDIES.get(state, '')}"
    if state == "FAILED" and not log.exists():
        time.sleep(_LATENCY)
    try:
        lines = list(filter(str.strip, log.read_text(errors="backslashreplace").splitlines()))
    except OSError:
        if state != "FAILED":  # it may never have left the queue
            return [ended]
        unseen = next((folder.parent for folder in log.parents if folder.name == ".snakemake"), log.parent)
        return [f"{ended} It left no log, so its node probably cannot see {unseen}, or write there. {_SHARE_IT}"]
    return [f"{ended} Its log is {log}", *(f"  {line}" for line in lines[-_LOG_LINES:])]
