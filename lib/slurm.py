"""How the bundled Slurm profile learns that a job has ended."""

import re
import subprocess
import sys

# The executor plugin waits up to 180 s between two looks, and waits for ever for a job that has left squeue by then.
_LEAST_JOB_AGE = 240
_DEFAULT_JOB_AGE = 300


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
