"""`tunemerge run`: the workflow, from any directory."""

import json
import os
import sys
from typing import NoReturn

from tunemerge.util.locations import snakefile, workflow_root

_OPTIONS_THAT_SET_CORES = ("-c", "--cores", "-j", "--jobs", "--profile", "--executor", "--workflow-profile")


def run_workflow(options: list[str]) -> NoReturn:
    root = workflow_root()
    options = _with_nested_settings(_with_values_apart(options))
    for at, option in enumerate(options[1:], 1):
        if option == "slurm" and options[at - 1] == "--profile" and not os.path.isdir("slurm"):
            options[at] = str(root / "config" / "slurm")
    ours = ["--snakefile", snakefile()]
    if not any(option.startswith(_OPTIONS_THAT_SET_CORES) for option in options):
        ours = ["--cores", "all", *ours]
    # Our own options come first, so the user's win.
    os.execv(sys.executable, [sys.executable, str(root / "workflow" / "launch.py"), *ours, *options])


def _with_values_apart(options: list[str]) -> list[str]:
    words = []
    for option in options:
        words += option.split("=", 1) if option.startswith(("--profile=", "--config=")) else [option]
    return words


def _with_nested_settings(options: list[str]) -> list[str]:
    """The options with `merge.policy=forced`, which Snakemake refuses, as `merge={policy: forced}`."""
    words = []
    is_setting = False
    for option in options:
        key, has_value, value = option.partition("=")
        if option.startswith("-"):
            is_setting = option in ("--config", "-C")
        elif is_setting and has_value and "." in key:
            outermost, *inner = key.split(".")
            nested = value if value.startswith(("[", "{")) else json.dumps(value or "null")
            for name in reversed(inner):
                nested = f"{{{json.dumps(name)}: {nested}}}"
            option = f"{outermost}={nested}"
        words.append(option)
    return words
