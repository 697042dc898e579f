"""The commands that prepare a tuning run."""

import argparse

from tunemerge.cli.arguments.inspecting import add_gpu
from tunemerge.cli.arguments.values import OVERWRITE_HELP, count, fraction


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


def _plan(command: argparse.ArgumentParser) -> None:
    """Write tuning tasks for the untuned calls that hold most of a workload's work. Each shard has a script for one
    GPU, and `apply` reads their results from OUTPUT."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help="the installed library's folder")
    add("workloads", nargs="+", metavar="WORKLOAD", help="as for coverage")
    add("output", metavar="OUTPUT", help="a folder; results that lie in it are kept")
    add("--shards", type=count, required=True, metavar="N", help="how many parts of equal cost: one for each GPU")
    add(
        "--share",
        type=fraction,
        default=0.95,
        metavar="FRACTION",
        help="of the untuned work that the tasks must hold; 1 takes every call (default: %(default)s)",
    )
    add("--include-tuned", action="store_true", help="also plan the calls that have a row of their own")
    add_gpu(command)
    add("--overwrite", action="store_true", help=OVERWRITE_HELP)
    add = command.add_argument_group("Tensile configs").add_argument
    add("--logic", metavar="DIR", help="also write configs, with kernels from the logic that LIBRARY was built from")
    add("--neighbours", type=count, metavar="N", help="kernels of near sizes to try on each call (default: 8)")
    add("--custom-kernels", metavar="DIR", help="as for compile")


COMMANDS = {"plan": _plan, "extract": _extract, "retune": _retune}
