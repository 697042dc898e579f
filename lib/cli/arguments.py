"""The command line, and its help."""

import argparse
import math
import re
from typing import Any

from tunemerge.targets.names import TARGET_CHOICES

_LOGIC = "a logic file, or a folder that is searched in depth"
_OUTPUT = "a folder, which may be the input; for a single file, also a .yaml path"
_OVERWRITE = "also replace files in OUTPUT that tunemerge did not write"


class _Version(argparse.Action):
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
    root.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in _COMMANDS.items():
        description = " ".join((add_arguments.__doc__ or "").split())
        add_arguments(
            commands.add_parser(name, help=description.partition(". ")[0].rstrip("."), description=description)
        )
    return root


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;]+", text))


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0", "none"):
        raise argparse.ArgumentTypeError(f"{text!r} is not understood; write true or false")
    return text.lower() in ("true", "1")


def _fraction(text: str) -> float:
    if not 0 <= _number(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a fraction from 0 to 1; write 0.02 for 2%")
    return float(text)


def _positive(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,20}) ?(?:([KMG])(?:iB)?)?", text, re.IGNORECASE)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is no number of bytes; write one such as 0, 65536, 32M or 1GiB")
    return int(found[1]) << {"": 0, "K": 10, "M": 20, "G": 30}[(found[2] or "").upper()]


def _count_or_any(text: str) -> int | str:
    return "any" if text.lower() == "any" else _count(text)


def _truth_or_any(text: str) -> bool | str:
    return "any" if text.lower() == "any" else _truth(text)


def _run(command: argparse.ArgumentParser) -> None:
    """Run the nightly workflow. It takes Snakemake's options, such as --cores N, --configfile FILE and --dry-run, and
    --profile slurm for the bundled Slurm profile. Without --configfile it reads tunemerge.yaml, or runs the example."""


def _init(command: argparse.ArgumentParser) -> None:
    """Write a commented config to start from."""
    command.add_argument("file", metavar="FILE", nargs="?", help="default: tunemerge.yaml, which `run` reads")


def _merge(command: argparse.ArgumentParser) -> None:
    """Merge partial results into logic, and prune it. OUTPUT gets each file that a partial belongs to, at its path in
    BASE. If any input is bad, nothing is written."""
    command.add_argument("base", metavar="BASE", help=_LOGIC)
    command.add_argument(
        "incremental", metavar="INCREMENTAL", nargs="+", help="partial results: files, folders or globs"
    )
    command.add_argument("output", metavar="OUTPUT", help=_OUTPUT)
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
        type=_truth,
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
        type=_fraction,
        default=0.0,
        metavar="FRACTION",
        help="the gain that a replacement must exceed; 0.02 is 2%%",
    )
    add("--overwrite", action="store_true", help=_OVERWRITE)
    add("--on-bad-input", choices=("stop", "skip"), default="stop", help="skip: go on without bad partials")
    add = command.add_argument_group("what the partials' headers fail to say").add_argument
    add("--cu-count", type=_count_or_any, metavar="N|any", help="the CU count that they were tuned for")
    add("--apu", type=_truth_or_any, metavar="true|false|any", help="whether they were tuned for an APU")
    add("--chip-ids", type=_words, metavar="LIST|any", help="their gfx950 chip ids, such as 75a3,75a2")
    add("--kind", choices=("Equality", "GridBased", "Euclidean"), help="the kind of table that they are for")
    add("--efficiency-scale", type=_positive, metavar="FACTOR", help="turns their efficiencies into the base's units")


def _prune(command: argparse.ArgumentParser) -> None:
    """Drop unused and duplicate solutions. OUTPUT gets every logic file, changed or not."""
    command.add_argument("logic", metavar="LOGIC", help=_LOGIC)
    command.add_argument("output", metavar="OUTPUT", help=_OUTPUT)
    command.add_argument(
        "--trim", action="store_true", help="also drop leading dimensions and keep the best of repeated rows"
    )
    command.add_argument("--remove-sizes", metavar="CSV", help="also remove these sizes (columns m,n,batch,k)")
    command.add_argument("--overwrite", action="store_true", help=_OVERWRITE)


def _convert(command: argparse.ArgumentParser) -> None:
    """Write the fp8, int8 and bf16 family members that can be derived from logic. A file with tuning of its own, in
    LOGIC or in OUTPUT, is never overwritten."""
    command.add_argument("logic", metavar="LOGIC", help=_LOGIC)
    command.add_argument("output", metavar="OUTPUT", help="a folder, which may be LOGIC")
    command.add_argument(
        "--members", "--create", type=_words, metavar="LIST", help="only these, such as B8SS,BBS (default: all)"
    )


def _compile(command: argparse.ArgumentParser) -> None:
    """Write the .dat files that the ROCm runtime loads. No GPU code is generated."""
    add = command.add_argument
    add("logic", metavar="LOGIC", help=_LOGIC)
    add("output", metavar="OUTPUT", help="a folder")
    add(
        "--layout",
        choices=("lazy", "per-arch", "merged", "benchmark"),
        default="lazy",
        help="default: lazy, as ROCm ships",
    )
    add("--architecture", type=_words, default=("all",), metavar="LIST", help="such as gfx90a,gfx942 (default: all)")
    add(
        "--target",
        choices=TARGET_CHOICES,
        default="auto",
        help="the runtime to write for (default: told from the files)",
    )
    add("--custom-kernels", metavar="DIR", help="the folder of .s files; found by itself inside a hipBLASLt checkout")
    add(
        "--compress",
        action=argparse.BooleanOptionalAction,
        help="write .dat.zlib (default: as the target's own build does)",
    )
    add("--fit", metavar="LIBRARY", help="an installed library, with whose code objects the result must work")
    add("--fit-logic", metavar="DIR", help="the logic that LIBRARY was built from")
    add("--overwrite", action="store_true", help="also remove another build's .dat files that the runtime would load")
    command.set_defaults(usage_error=command.error)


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
    add("--overwrite", action="store_true", help=_OVERWRITE)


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
    add("--cu-count", type=_count, metavar="N", help="default: the file's")
    add("--apu", action="store_true", default=None, help="the GPU is an APU (default: as the file says)")
    add(
        "--bias-length", choices=("m", "source"), default="m", help="M elements, or N where the bias is a gradient of B"
    )
    add("--workspace", type=_bytes, metavar="BYTES", help="such as 0 or 32M (default: unlimited)")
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


def _verify(command: argparse.ArgumentParser) -> None:
    """Check a release against its manifest."""
    command.add_argument(
        "release", metavar="RELEASE", nargs="?", default="results/current", help="default: results/current"
    )


_COMMANDS = {
    add_arguments.__name__.removeprefix("_"): add_arguments
    for add_arguments in (
        _run,
        _init,
        _merge,
        _prune,
        _convert,
        _compile,
        _extract,
        _retune,
        _select,
        _check,
        _diff,
        _show,
        _verify,
    )
}
