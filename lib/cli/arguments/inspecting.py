"""The commands that only read."""

import argparse

from tunemerge.cli.arguments.values import byte_count, count
from tunemerge.targets.names import TARGET_CHOICES


def _select(command: argparse.ArgumentParser) -> None:
    """Print the solution that the runtime would pick for each size. The columns are m,n,batch,k,index,name; the last
    two are empty where it finds none."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help="a folder of .dat files")
    add("--problem", required=True, metavar="LOGIC_FILE", help="gives the architecture and the problem type")
    add(
        "--sizes",
        required=True,
        metavar="CSV",
        help="with the columns m,n,batch,k, or a rocblas-bench or hipblaslt-bench log",
    )
    add("--cu-count", type=count, metavar="N", help="default: the file's")
    add("--apu", action="store_true", default=None, help="the GPU is an APU (default: as the file says)")
    add(
        "--bias-length", choices=("m", "source"), default="m", help="M elements, or N where the bias is a gradient of B"
    )
    add("--workspace", type=byte_count, metavar="BYTES", help="such as 0 or 32M (default: unlimited)")
    add("--no-atomics", action="store_true", help="pass over kernels that add with atomics, as rocBLAS can")
    add("--explain", action="store_true", help="add a column that says how each choice came about")


def _check(command: argparse.ArgumentParser) -> None:
    """List the faults of logic, or of a compiled library. The exit status is 1 if any would break a build."""
    command.add_argument("logic", metavar="PATH", help="a logic file or tree, or a library's folder")
    command.add_argument("--target", choices=TARGET_CHOICES, default="auto", help="as for compile")
    command.add_argument("--custom-kernels", metavar="DIR", help="as for compile")
    command.add_argument("--fix", action="store_true", help="mend, in place, the faults that have one right answer")
    command.add_argument("--strict", action="store_true", help="also fail on what is only untidy")


def _diff(command: argparse.ArgumentParser) -> None:
    """Compare two logic trees, or two compiled libraries, by meaning."""
    add = command.add_argument
    add("old", metavar="OLD", help="a file or a folder")
    add("new", metavar="NEW")
    add("--all", action="store_true", help="list every size, not only the first few of each file")
    add("--report", metavar="DIR", help="for logic: also write the nightly's reports into DIR")
    add("--workload", metavar="FILE", help="for --report: your own sizes, as a CSV or a bench log")
    add("--custom-kernels", metavar="DIR", help="for --report: the folder of .s files")
    command.set_defaults(usage_error=command.error)


def _show(command: argparse.ArgumentParser) -> None:
    """Summarise a logic file or a .dat."""
    command.add_argument("file", metavar="FILE", help="or a folder of them")
    command.add_argument("--solutions", action="store_true", help="also list each solution")


COMMANDS = {"select": _select, "check": _check, "diff": _diff, "show": _show}
