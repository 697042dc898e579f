"""The commands that prepare a tuning run."""

import argparse

from tunemerge.cli.arguments.values import OVERWRITE_HELP


def _extract(command: argparse.ArgumentParser) -> None:
    """Write the tuning config that reproduces solutions."""
    add = command.add_argument
    add("logic_file", metavar="LOGIC_FILE")
    add(
        "index",
        metavar="INDEX",
        help="a position from 0, a kernel id, a size as MxNxBATCHxK, several with commas, or all",
    )
    add("output", metavar="OUTPUT", help="the config to write")
    add("-s", "--skipMI", action="store_true", help="give the thread tile and work group, and no matrix instruction")


def _retune(command: argparse.ArgumentParser) -> None:
    """Turn rows of a ledger into configs that benchmark the old and the new kernel side by side. Without a choice it
    takes the rows that are undecided, unproven, slower or derived."""
    add = command.add_argument
    add("release", metavar="RELEASE", help="such as results/current")
    add("output", metavar="OUTPUT", help="a folder, which gets one config for each logic file")
    add(
        "--base",
        action="append",
        default=[],
        metavar="LOGIC",
        help="where else to look for kernels: the base tree, or partials",
    )
    add("--slower", action="store_true", help="choose the sizes that got slower")
    add("--unproven", action="store_true", help="choose the sizes that changed their kernel without a comparison")
    add(
        "--outcome",
        action="append",
        default=[],
        choices=("added", "replaced", "rejected", "undecided", "unchanged", "derived"),
        help="choose these rows",
    )
    add("--ledger", metavar="CSV", help="a copy of sizes.csv that holds only the rows to retune")
    add("--overwrite", action="store_true", help=OVERWRITE_HELP)


COMMANDS = {"extract": _extract, "retune": _retune}
