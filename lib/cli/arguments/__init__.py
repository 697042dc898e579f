"""The command line, and its help."""

import argparse
from typing import Any

from tunemerge.cli.arguments.commands import COMMANDS


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("tunemerge", version("tunemerge"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="tunemerge",
        description="Merge GEMM tuning results into rocBLAS and hipBLASLt library logic, and compile it.",
        epilog="Exit status: 0 done, 1 bad input or a failed check, 2 wrong usage.",
    )
    root.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in COMMANDS.items():
        description = " ".join((add_arguments.__doc__ or "").split())
        command = commands.add_parser(name, help=description.partition(". ")[0].rstrip("."), description=description)
        command.set_defaults(usage_error=command.error)
        add_arguments(command)
    return root
