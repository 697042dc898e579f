"""`tunemerge run`: the workflow, from any directory."""

import os
import sys
from typing import NoReturn

from tunemerge.locations import workflow_root

_OPTIONS_THAT_SET_CORES = ("-c", "--cores", "-j", "--jobs", "--profile", "--executor", "--workflow-profile")


def run_workflow(options: list[str]) -> NoReturn:
    root = workflow_root()
    options = [
        part for option in options for part in (option.split("=", 1) if option.startswith("--profile=") else [option])
    ]
    for at, option in enumerate(options[1:], 1):
        if option == "slurm" and options[at - 1] == "--profile" and not os.path.isdir("slurm"):
            options[at] = str(root / "config" / "slurm")
    cores = [] if any(option.startswith(_OPTIONS_THAT_SET_CORES) for option in options) else ["--cores", "all"]
    # Our own options come first, so the user's win. The greedy scheduler spares a solver's start for each job.
    ours = ["--snakefile", str(root / "Snakefile"), *cores, "--scheduler", "greedy"]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *ours, *options])
