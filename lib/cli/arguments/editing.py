"""The commands that cut logic down, or derive more from it."""

import argparse

from tunemerge.cli.arguments.values import LOGIC_HELP, OUTPUT_HELP, OVERWRITE_HELP, words


def _prune(command: argparse.ArgumentParser) -> None:
    """Drop unused and duplicate solutions. OUTPUT gets every logic file, changed or not, but for those that a ban
    leaves empty."""
    command.add_argument("logic", metavar="LOGIC", help=LOGIC_HELP)
    command.add_argument("output", metavar="OUTPUT", help=OUTPUT_HELP)
    command.add_argument(
        "--trim", action="store_true", help="also drop leading dimensions and keep the best of repeated rows"
    )
    command.add_argument("--remove-sizes", metavar="CSV", help="also remove these sizes (columns m,n,batch,k)")
    command.add_argument(
        "--ban",
        action="append",
        default=[],
        metavar="KERNEL",
        help="also take out a kernel with its rows: an id, a name pattern, or values such as DepthU=32,StaggerU=0. "
        "May be repeated. Nothing is written if a call would be left with no kernel",
    )
    command.add_argument("--ban-file", metavar="PATTERN", help="ban only in the files that fit this")
    command.add_argument("--ban-architecture", metavar="PATTERN", help="ban only for this architecture")
    command.add_argument("--overwrite", action="store_true", help=OVERWRITE_HELP)


def _convert(command: argparse.ArgumentParser) -> None:
    """Write the fp8, int8 and bf16 family members that can be derived from logic. A file with tuning of its own, in
    LOGIC or in OUTPUT, is never overwritten."""
    command.add_argument("logic", metavar="LOGIC", help=LOGIC_HELP)
    command.add_argument("output", metavar="OUTPUT", help="a folder, which may be LOGIC")
    command.add_argument(
        "--members", "--create", type=words, metavar="LIST", help="only these, such as B8SS,BBS (default: all)"
    )


COMMANDS = {"prune": _prune, "convert": _convert}
