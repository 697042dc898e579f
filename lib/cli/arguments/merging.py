"""The commands that merge logic."""

import argparse

from tunemerge.cli.arguments.values import (
    LOGIC_HELP,
    OUTPUT_HELP,
    OVERWRITE_HELP,
    add_merge_options,
)


def _merge(command: argparse.ArgumentParser) -> None:
    """Merge partial results into logic, and prune it. OUTPUT gets each file that a partial belongs to, at its path in
    BASE. If any input is bad, nothing is written."""
    command.add_argument("base", metavar="BASE", help=LOGIC_HELP)
    command.add_argument(
        "incremental", metavar="INCREMENTAL", nargs="+", help="partial results: files, folders or globs"
    )
    command.add_argument("output", metavar="OUTPUT", help=OUTPUT_HELP)
    add = command.add_argument
    add(
        "-v",
        "--verbosity",
        type=int,
        choices=(0, 1, 2),
        default=1,
        help="0: totals, 1: each file (default), 2: each row",
    )
    add("--notrim", action="store_true", help="keep leading dimensions, and count them as part of a size")
    add("--add_solution_tags", action="store_true", help="accepted for merge.py's sake; always on")
    add("--custom-kernels", metavar="DIR", help="the folder of .s files, to tell which sizes those kernels can run")
    add("--no_eff", "--no-eff", action="store_true", help="write 0.0 as the efficiency of added and replaced rows")
    add("--overwrite", action="store_true", help=OVERWRITE_HELP)
    add("--on-bad-input", choices=("stop", "skip"), default="stop", help="skip: go on without bad partials")
    add("--since", metavar="OLD", help="INCREMENTAL is an edited copy of OLD: bring over only what differs")
    add(
        "--on-conflict",
        choices=("stop", "base", "edited"),
        help="with --since: write nothing (default), or take that side of each conflict",
    )
    add_merge_options(command)
    command.set_defaults(usage_error=command.error)


COMMANDS = {"merge": _merge}
