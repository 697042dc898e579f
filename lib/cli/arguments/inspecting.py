"""The commands that only read."""

import argparse
import re

from tunemerge.cli.arguments.values import byte_count, count
from tunemerge.gemm.datatypes import Types, parse_types
from tunemerge.gemm.hardware import REAL_CHIP_IDS, architectures_in, plain_architecture, plain_chip_id
from tunemerge.targets.names import TARGET_CHOICES


def _select(command: argparse.ArgumentParser) -> None:
    """Print the solution that the runtime would pick for each size. The columns are m,n,batch,k,index,name; the last
    two are empty where it finds none."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help="a folder of .dat files")
    add(
        "--sizes",
        required=True,
        metavar="FILE",
        help="a table with the columns m,n,batch,k, or a log of calls",
    )
    add_gpu(command)
    add("--problem", metavar="LOGIC_FILE", help="take the GPU, types, transposes and epilogue from this file")
    add("--pointer-batch", action="store_true", help="a batch is an array of pointers, as in rocBLAS's gemm_batched")
    add("--no-atomics", action="store_true", help="pass over kernels that add with atomics, as rocBLAS can")
    add("--explain", action="store_true", help="add a column that says how each choice came about")
    _epilogue(command)
    command.set_defaults(usage_error=command.error)


def _coverage(command: argparse.ArgumentParser) -> None:
    """Show which of a workload's calls are tuned. For each distinct call it gives the count, the share of the work,
    the kernel, whether that comes from the call's own row, and how well the call fills its tiles."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help="a folder of .dat files")
    add("workloads", nargs="+", metavar="WORKLOAD", help="a log, a profile, a TunableOp or AITER file, or a table")
    add_gpu(command)
    add("--csv", action="store_true", help="print every call as CSV, and the totals as notes")
    add("--html", metavar="FILE", help="also write a page")
    add("--all", action="store_true", help="list every call, not only those with the most work")


def add_gpu(command: argparse.ArgumentParser) -> None:
    """The options that `gpu_request` reads."""
    add = command.add_argument
    add("--architecture", type=_architecture, metavar="GFX", help="such as gfx942 (default: the library's only one)")
    add("--cu-count", type=count, metavar="N", help="default: one without tables of its own")
    add("--apu", action="store_true", default=None, help="the GPU is an APU")
    add("--chip-id", type=_chip_id, metavar="ID", help="on gfx950, such as 75a3 (default: 75a0)")
    add(
        "--workspace",
        type=byte_count,
        metavar="BYTES",
        help="such as 0 or 32M (default: rocBLAS's own; for hipBLASLt no limit, but in `plan` PyTorch's 76M)",
    )
    add(
        "--types",
        type=_types,
        help="the input, output and compute types of calls that state none: letters such as HHS, or names such as bf16",
    )
    add("--transposes", type=_transposes, metavar="AB", help="of calls that state none, such as TN")


def _epilogue(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("hipBLASLt's epilogue").add_argument
    add("--bias", action="store_true", help="add a bias")
    add("--bias-type", type=_one_type, metavar="TYPE", help="implies --bias (default: f32)")
    add("--bias-gradient", type=str.upper, choices=("A", "B", "D"), help="the bias is the gradient of this matrix")
    add(
        "--bias-length",
        choices=("m", "source"),
        help="M elements, or N where the bias is a gradient of B (default: source, but m with --problem)",
    )
    add("--activation", type=str.lower, choices=("none", "relu", "gelu", "silu", "swish", "clamp", "dgelu", "drelu"))
    add("--aux", action="store_true", help="also write the matrix E")
    add("--scale-ab", type=str.lower, choices=("scalar", "vector"), help="scale A and B")
    add("--scale-cd", action="store_true", help="scale C and D")
    add("--scale-alpha-vector", action="store_true", help="alpha has a value for each row")
    add("--amax", action="store_true", help="also find the largest magnitude in D")
    add("--compute-input", type=_one_type, metavar="TYPE", help="multiply A and B as this type, such as bf16")


def _architecture(text: str) -> str:
    name = plain_architecture(text)
    if architectures_in(name) != [name]:
        raise argparse.ArgumentTypeError(f"{text!r} is no architecture; write one such as gfx942")
    return name


def _chip_id(text: str) -> str:
    if plain_chip_id(text) not in REAL_CHIP_IDS:
        raise argparse.ArgumentTypeError(f"{text!r} is no chip of gfx950; write one of {', '.join(REAL_CHIP_IDS)}")
    return plain_chip_id(text)


def _types(text: str) -> Types:
    try:
        return parse_types(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _one_type(text: str) -> str:
    types = _types(text)
    if types.output:
        raise argparse.ArgumentTypeError(f"{text!r} is more than one type; write one such as f32")
    return types.a


def _transposes(text: str) -> str:
    found = re.fullmatch(r"([NTC])[ ,]*([NTC])", text.strip().upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not understood; write N, T or C for each of A and B, such as TN")
    return found[1] + found[2]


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
    add("--workload", metavar="FILE", help="for --report: your own sizes, as a table or a log")
    add("--custom-kernels", metavar="DIR", help="for --report: the folder of .s files")
    command.set_defaults(usage_error=command.error)


def _show(command: argparse.ArgumentParser) -> None:
    """Summarise a logic file or a .dat."""
    command.add_argument("file", metavar="FILE", help="or a folder of them")
    command.add_argument("--solutions", action="store_true", help="also list each solution")


COMMANDS = {"select": _select, "coverage": _coverage, "check": _check, "diff": _diff, "show": _show}
