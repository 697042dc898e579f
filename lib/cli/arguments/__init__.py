"""The command line, and its help."""

import argparse
import textwrap
from typing import Any

from tunemerge.cli.arguments.commands import COMMANDS, GROUPS

_HELP_WIDTH = 79


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("tunemerge", version("tunemerge"))
        parser.exit()


def _description(name: str) -> str:
    return " ".join((COMMANDS[name].__doc__ or "").split())


def _overview() -> str:
    lines = ["Merge, compile and tune the GEMM logic of rocBLAS and hipBLASLt."]
    for title, names in GROUPS.items():
        lines += ["", f"{title}:"]
        for name in names.split():
            purpose, label = _description(name).partition(". ")[0].rstrip("."), f"  {name:<12}"
            lines += textwrap.wrap(purpose, _HELP_WIDTH, initial_indent=label, subsequent_indent=" " * len(label))
    return "\n".join(lines)


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="tunemerge",
        description=_overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="Exit status: 0 done, 1 bad input or a failed check, 2 wrong usage.",
    )
    root.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    commands = root.add_subparsers(
        dest="command", required=True, metavar="COMMAND", help="one of the above; each has its own --help"
    )
    for name, add_arguments in COMMANDS.items():
        command = commands.add_parser(name, description=_description(name))
        command.set_defaults(usage_error=command.error)
        add_arguments(command)
    return root
