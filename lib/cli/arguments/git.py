"""The commands for logic in git."""

import argparse
import re

from tunemerge.cli.arguments.values import count


def _size(text: str) -> tuple[int, ...]:
    numbers = re.split(r"\s*[xX,]\s*", text.strip().strip("[]()"))
    if len(numbers) < 3 or not all(re.fullmatch(r"-?[0-9]{1,19}", number) for number in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write M, N, batch and K, as in 1024x512x1x64")
    return tuple(map(int, numbers))


def _git_setup(command: argparse.ArgumentParser) -> None:
    """Have git merge, cherry-pick, revert, rebase and diff logic by meaning. It holds for one clone, and changes no
    tracked file."""
    command.add_argument("clone", metavar="CLONE", nargs="?", default=".", help="a path in it (default: here)")
    command.add_argument("--undo", action="store_true", help="take the setup away again")


def _log(command: argparse.ArgumentParser) -> None:
    """List the commits that changed a size's kernel or figure, newest first. It follows renames and renumbering."""
    command.add_argument("file", metavar="FILE", help="a logic file in a git clone")
    command.add_argument("--size", type=_size, metavar="MxNxBxK", help="such as 1024x512x1x64")
    command.add_argument("--kernel", type=str.lower, metavar="ID", help="the sizes that this kernel got and lost")
    command.add_argument("--history", metavar="DIR", help="also list its measurements (default: as in tunemerge.yaml)")
    command.set_defaults(usage_error=command.error)


def _git_driver(command: argparse.ArgumentParser) -> None:
    """What git runs after git-setup."""
    jobs = command.add_subparsers(dest="job", required=True)
    jobs.add_parser("text", help="print a file as git compares it").add_argument("file", metavar="FILE")
    merge = jobs.add_parser("merge", help="merge three versions of a file into OURS")
    for name in ("ancestor", "ours", "theirs", "path"):
        merge.add_argument(name, metavar=name.upper())
    merge.add_argument("--marker-size", type=count, default=7, metavar="N", help="the length of conflict markers")
    merge.add_argument("--ancestors", action="store_true", help="OURS and THEIRS are two common ancestors")


COMMANDS = {"git-setup": _git_setup, "log": _log, "git-driver": _git_driver}
