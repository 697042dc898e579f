"""The commands that write a library."""

import argparse

from tunemerge.cli.arguments.values import LOGIC_HELP, add_merge_options, byte_count, words
from tunemerge.targets.names import TARGET_CHOICES


def _compile(command: argparse.ArgumentParser) -> None:
    """Write the .dat files that the ROCm runtime loads. No GPU code is generated."""
    add = command.add_argument
    add("logic", metavar="LOGIC", help=LOGIC_HELP)
    add("output", metavar="OUTPUT", help="a folder")
    add(
        "--layout",
        choices=("lazy", "per-arch", "merged", "benchmark"),
        default="lazy",
        help="default: lazy, as ROCm ships",
    )
    add("--architecture", type=words, action="extend", metavar="LIST", help="such as gfx90a,gfx942 (default: all)")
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


def _apply(command: argparse.ArgumentParser) -> None:
    """Put tuning results into an installed library, with no logic tree. OUTPUT is a whole library folder for
    ROCBLAS_TENSILE_LIBPATH or HIPBLASLT_TENSILE_LIBPATH, made from the install and its record, tuning.csv. Each run
    adds to the record. Without RESULTS, OUTPUT is made anew from it, as is due after a ROCm update."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help="such as /opt/rocm/lib/hipblaslt/library, or a tuned folder of it")
    add(
        "results",
        metavar="RESULTS",
        nargs="+",
        help="partials, results by index such as TunableOp's, or a tuning.csv: files, folders or globs",
    )
    # With no RESULTS, OUTPUT arrives in their place. With nargs="*", no option could stand between the paths.
    add("output", metavar="OUTPUT", help="a new folder, or a tuned one").required = False
    add("--fresh", action="store_true", help="start again, without the records of OUTPUT and LIBRARY")
    add("--copy", action="store_true", help="copy the install's files, for the named architectures, and link to none")
    add(
        "--ban",
        action="append",
        default=[],
        metavar="KERNEL",
        help="take a kernel out: its index or its name, as `select` prints them, or a pattern for the name",
    )
    add(
        "--workspace",
        type=byte_count,
        metavar="BYTES",
        help="what the program gives the library (default: the plan's, else rocBLAS's own or PyTorch's 76M)",
    )
    add("--from", dest="old_library", metavar="OLD_LIBRARY", help="the library that gave the indices, if not LIBRARY")
    add(
        "--architecture",
        type=words,
        action="extend",
        metavar="LIST",
        help="apply only the results for these, such as gfx942",
    )
    add("--custom-kernels", metavar="DIR", help="the folder of .s files, for results that use those kernels")
    add("--overwrite", action="store_true", help="also write into a folder that holds other files")
    add_merge_options(command)


COMMANDS = {"compile": _compile, "apply": _apply}
