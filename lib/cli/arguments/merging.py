"""The commands that merge logic."""

import argparse

from tunemerge.cli.arguments.values import (
    LOGIC_HELP,
    OUTPUT_HELP,
    OVERWRITE_HELP,
    count_or_any,
    fraction,
    positive,
    truth,
    truth_or_any,
    words,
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
    add(
        "--force_merge",
        "--force-merge",
        type=truth,
        default=False,
        metavar="true|false",
        help="replace rows even with slower ones (default: false)",
    )
    add("--notrim", action="store_true", help="keep leading dimensions, and count them as part of a size")
    add("--add_solution_tags", action="store_true", help="accepted for merge.py's sake; always on")
    add(
        "--unproven",
        choices=("take", "keep"),
        default="take",
        help="where the base's row is unmeasured: take the new row (default), or keep the base's",
    )
    add("--custom-kernels", metavar="DIR", help="the folder of .s files, to tell which sizes those kernels can run")
    add("--no_eff", "--no-eff", action="store_true", help="write 0.0 as the efficiency of added and replaced rows")
    add(
        "--min-gain",
        type=fraction,
        default=0.0,
        metavar="FRACTION",
        help="the gain that a replacement must exceed; 0.02 is 2%%",
    )
    add("--overwrite", action="store_true", help=OVERWRITE_HELP)
    add("--on-bad-input", choices=("stop", "skip"), default="stop", help="skip: go on without bad partials")
    add = command.add_argument_group("what the partials' headers fail to say").add_argument
    add("--cu-count", type=count_or_any, metavar="N|any", help="the CU count that they were tuned for")
    add("--apu", type=truth_or_any, metavar="true|false|any", help="whether they were tuned for an APU")
    add("--chip-ids", type=words, metavar="LIST|any", help="their gfx950 chip ids, such as 75a3,75a2")
    add("--kind", choices=("Equality", "GridBased", "Euclidean"), help="the kind of table that they are for")
    add("--efficiency-scale", type=positive, metavar="FACTOR", help="turns their efficiencies into the base's units")


COMMANDS = {"merge": _merge}
