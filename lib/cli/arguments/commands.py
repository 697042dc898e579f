"""The arguments of each command. Its description in the help is the docstring of the function that adds them."""

import argparse

from tunemerge.cli.arguments.options import (
    add_call,
    add_merge_options,
    add_program,
    count,
    devices,
    duration,
    fraction,
    size,
    spread,
    words,
)
from tunemerge.targets.names import TARGET_CHOICES

_LOGIC_HELP = "a logic file, or a folder that is searched in depth"
_LIBRARY_HELP = "a Python environment with PyTorch, a ROCm root, a library's folder, or a tuned folder"
_OUTPUT_HELP = "a folder, which may be the input; for a single file, also a .yaml path"
_OVERWRITE_HELP = "also replace files in OUTPUT that tunemerge did not write"


def _run(command: argparse.ArgumentParser) -> None:
    """Run the nightly workflow. It takes Snakemake's options, such as --cores N, --configfile FILE and --dry-run, and
    --profile slurm for the bundled Slurm profile. Without --configfile it reads tunemerge.yaml, or runs the example.
    It shows progress and the verdict; --full-log shows all of Snakemake's messages instead."""


def _init(command: argparse.ArgumentParser) -> None:
    """Write a commented config to start from."""
    command.add_argument("file", metavar="FILE", nargs="?", help="default: tunemerge.yaml, which `run` reads")


def _verify(command: argparse.ArgumentParser) -> None:
    """Check a release or a tuned folder against its manifest."""
    command.add_argument(
        "release", metavar="RELEASE", nargs="?", default="results/current", help="default: results/current"
    )


def _merge(command: argparse.ArgumentParser) -> None:
    """Merge partial results into logic, and prune it. OUTPUT gets each file that a partial belongs to, at its path in
    BASE. If any input is bad, nothing is written."""
    command.add_argument("base", metavar="BASE", help=_LOGIC_HELP)
    command.add_argument(
        "incremental", metavar="INCREMENTAL", nargs="+", help="partial results: files, folders or globs"
    )
    command.add_argument("output", metavar="OUTPUT", help=_OUTPUT_HELP)
    add = command.add_argument
    add(
        "-v",
        "--verbosity",
        type=int,
        choices=(0, 1, 2),
        default=1,
        help="0: totals, 1: each file (default), 2: each row",
    )
    add("--notrim", action="store_true", help="keep leading dimensions, and count them as part of a size")
    add("--add_solution_tags", action="store_true", help="accepted for merge.py's sake; always on")
    add("--custom-kernels", metavar="DIR", help="the folder of .s files, to tell which sizes those kernels can run")
    add("--no_eff", "--no-eff", action="store_true", help="write 0.0 as the efficiency of added and replaced rows")
    add("--overwrite", action="store_true", help=_OVERWRITE_HELP)
    add("--on-bad-input", choices=("stop", "skip"), default="stop", help="skip: go on without bad partials")
    add("--since", metavar="OLD", help="INCREMENTAL is an edited copy of OLD: bring over only what differs")
    add(
        "--on-conflict",
        choices=("stop", "base", "edited"),
        help="with --since: write nothing (default), or take that side of each conflict",
    )
    add_merge_options(command)


def _prune(command: argparse.ArgumentParser) -> None:
    """Drop unused and duplicate solutions. OUTPUT gets every logic file, changed or not, but for those that a ban
    leaves empty."""
    command.add_argument("logic", metavar="LOGIC", help=_LOGIC_HELP)
    command.add_argument("output", metavar="OUTPUT", help=_OUTPUT_HELP)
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
    command.add_argument("--overwrite", action="store_true", help=_OVERWRITE_HELP)


def _convert(command: argparse.ArgumentParser) -> None:
    """Write the fp8, int8 and bf16 family members that can be derived from logic. A file with tuning of its own, in
    LOGIC or in OUTPUT, is never overwritten."""
    command.add_argument("logic", metavar="LOGIC", help=_LOGIC_HELP)
    command.add_argument("output", metavar="OUTPUT", help="a folder, which may be LOGIC")
    command.add_argument(
        "--members", "--create", type=words, metavar="LIST", help="only these, such as B8SS,BBS (default: all)"
    )


def _compile(command: argparse.ArgumentParser) -> None:
    """Write the .dat files that the ROCm runtime loads. No GPU code is generated."""
    add = command.add_argument
    add("logic", metavar="LOGIC", help=_LOGIC_HELP)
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


def _apply(command: argparse.ArgumentParser) -> None:
    """Put tuning results into an installed library, with no logic tree. OUTPUT is a whole library folder for
    ROCBLAS_TENSILE_LIBPATH or HIPBLASLT_TENSILE_LIBPATH, made from the install and its record, tuning.csv. Each run
    adds to the record. Without RESULTS, OUTPUT is made anew from it, as is due after a ROCm update."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help=_LIBRARY_HELP)
    add(
        "results",
        metavar="RESULTS",
        nargs="+",
        help="partials, results by index such as TunableOp's, or a tuning.csv: files, folders or globs",
    )
    # With no RESULTS, OUTPUT arrives in their place. With nargs="*", no option could stand between the paths.
    add("output", metavar="OUTPUT", help="a new folder, or a tuned one").required = False
    command.set_defaults(may_start_empty=False)  # as it does for `tune`
    _add_tuned_folder(command)
    add(
        "--spread",
        type=spread,
        action="append",
        default=[],
        metavar="SIDE[=LOW..HIGH]",
        help="let each winner also serve the untimed sizes round it: n from half to twice its own, n=1.. for every N",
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
    add_program(command)
    add_merge_options(command)


def _add_tuned_folder(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--fresh", action="store_true", help="start again, without the records of OUTPUT and LIBRARY")
    add("--copy", action="store_true", help="copy the install's files, for the named architectures, and link to none")
    add(
        "--ban",
        action="append",
        default=[],
        metavar="KERNEL",
        help="take a kernel out: its index or its name, as `select` prints them, or a pattern for the name",
    )
    add("--overwrite", action="store_true", help="also write into a folder that holds other files")


def _add_tasks(command: argparse.ArgumentParser, output_help: str) -> None:
    add = command.add_argument
    add("library", metavar="LIBRARY", help=_LIBRARY_HELP)
    add("workloads", nargs="+", metavar="WORKLOAD", help="as for coverage")
    add("output", metavar="OUTPUT", help=output_help)
    add(
        "--share",
        type=fraction,
        default=0.99,
        metavar="FRACTION",
        help="of the untuned calls' time that the tasks must hold; 1 takes every call (default: %(default)s)",
    )
    add("--include-tuned", action="store_true", help="also search the calls that are tuned already")
    add("--exhaustive", action="store_true", help="time every installed kernel on each anchor, and not a few dozen")
    add_call(command)


def _add_limits(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--budget", type=duration, metavar="TIME", help="stop searching after this long, such as 30m")
    add(
        "--timeout",
        type=duration,
        metavar="TIME",
        help="after which a bench has hung, besides its timing (default: 60s)",
    )


def _tune(command: argparse.ArgumentParser) -> None:
    """Tune an installed ROCm for a workload, on this machine's GPUs. It plans, searches and applies, with the most
    valuable work first, and ends with the gain. Run it again to go on after a kill, or to add another workload."""
    _add_tasks(command, "the tuned folder: a new one, or one to add to")
    add = command.add_argument
    add("--devices", type=devices, metavar="LIST", help="such as 0,1 (default: every visible GPU of the one kind)")
    _add_limits(command)
    add("--dry-run", action="store_true", help="only say what would be searched, and how long that may take")
    add("--min-gain", type=fraction, default=0.0, metavar="FRACTION", help="that a winner needs, if more than 0.02")
    _add_tuned_folder(command)


def _search(command: argparse.ArgumentParser) -> None:
    """Run one shard of a plan on one GPU, as its run.sh does. Run it again to go on after a failure or a kill."""
    command.usage = "%(prog)s SHARD [--tensile] [DEVICE] [--budget TIME] [--timeout TIME] [OPTION...]"
    command.add_argument("shard", metavar="SHARD", help="such as plan/0")
    command.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="...",
        help="--tensile runs the Tensile configs instead. DEVICE counts the visible GPUs from 0. "
        "--budget and --timeout are as for tune, and any other OPTION goes to the bench program or to Tensile",
    )


def search_options() -> argparse.ArgumentParser:
    """The options of `search` that it does not pass on."""
    options = argparse.ArgumentParser("tunemerge search", add_help=False, allow_abbrev=False)
    _add_limits(options)
    return options


def _plan(command: argparse.ArgumentParser) -> None:
    """Write the searches of `tune` as shards, for other machines or for Slurm. Each shard has a script for one GPU,
    and `apply` reads their results from OUTPUT."""
    _add_tasks(command, "a folder; results that lie in it are kept")
    add = command.add_argument
    add(
        "--shards",
        type=count,
        default=1,
        metavar="N",
        help="how many parts of equal cost: one for each GPU (default: 1)",
    )
    add("--overwrite", action="store_true", help=_OVERWRITE_HELP)
    add = command.add_argument_group("Tensile configs").add_argument
    add("--logic", metavar="DIR", help="also write configs, with kernels from the logic that LIBRARY was built from")
    add("--neighbours", type=count, metavar="N", help="kernels of near sizes to try on each call (default: 8)")
    add("--custom-kernels", metavar="DIR", help="as for compile")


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
    takes the rows that are undecided, unproven, slower or derived, and the flagged sizes."""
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
    add("--flagged", action="store_true", help="choose the sizes whose new kernel is estimated to be much slower")
    add(
        "--outcome",
        action="append",
        default=[],
        choices=("added", "replaced", "rejected", "undecided", "unchanged", "derived"),
        help="choose these rows",
    )
    add("--history", metavar="FOLDER", help="the release's history: also take what earlier nights have left open")
    add("--ledger", metavar="CSV", help="a copy of sizes.csv that holds only the rows to retune")
    add("--global-parameters", metavar="CONFIG", help="a tuning config of yours, whose GlobalParameters the runs take")
    add("--overwrite", action="store_true", help=_OVERWRITE_HELP)


def _select(command: argparse.ArgumentParser) -> None:
    """Print the solution that the runtime would pick for each size. The columns are m,n,batch,k,index,name; the last
    two are empty where it finds none."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help=_LIBRARY_HELP)
    add(
        "--sizes",
        required=True,
        metavar="FILE",
        help="a table with the columns m,n,batch,k, or a log of calls",
    )
    add_call(command)
    add("--problem", metavar="LOGIC_FILE", help="take the GPU, types, transposes and epilogue from this file")
    add("--explain", action="store_true", help="add a column that says how each choice came about")


def _coverage(command: argparse.ArgumentParser) -> None:
    """Show which of a workload's calls are tuned. It gives each shape's share of the time, the calls whose kernel
    looks badly suited, and for a tuned folder the gain against the install."""
    add = command.add_argument
    add("library", metavar="LIBRARY", help=_LIBRARY_HELP)
    add("workloads", nargs="+", metavar="WORKLOAD", help="a log, a profile, a TunableOp or AITER file, or a table")
    add_call(command)
    add("--csv", action="store_true", help="print every call as CSV, and the totals as notes")
    add("--html", metavar="FILE", help="also write a page")
    add("--all", action="store_true", help="list every shape, and then every call")


def _check(command: argparse.ArgumentParser) -> None:
    """List the faults of logic, or of a compiled library. The exit status is 1 if any would break a build."""
    command.add_argument("logic", metavar="PATH", help="a logic file or tree, or a library's folder")
    command.add_argument("--target", choices=TARGET_CHOICES, default="auto", help="as for compile")
    command.add_argument("--custom-kernels", metavar="DIR", help="as for compile")
    command.add_argument("--fix", action="store_true", help="mend, in place, the faults that have one right answer")
    command.add_argument("--strict", action="store_true", help="also fail on what is only untidy")


def _diff(command: argparse.ArgumentParser) -> None:
    """Compare two logic trees, git revisions or compiled libraries by meaning. Revisions are judged as a night is, and
    so are trees with --strict, --config or --report."""
    add = command.add_argument
    add("old", metavar="OLD", help="a file or a folder; or git's OLD..NEW, or OLD...NEW for a pull request")
    add("new", metavar="NEW|PATH", nargs="?", help="after revisions, the folder or file to look at (default: here)")
    add("--all", action="store_true", help="list every size, not only the first few of each file")
    add("--strict", action="store_true", help="for logic: exit with 1 unless the verdict is ready")
    add("--config", metavar="FILE", help="for logic: apply this config's gates and bans, with its workload and target")
    add("--report", metavar="DIR", help="for logic: also write the nightly's reports into DIR")
    add("--workload", metavar="FILE", help="your own sizes, as a table or a log")
    add("--custom-kernels", metavar="DIR", help="the folder of .s files (default: the checkout's)")
    add_program(command)


def _show(command: argparse.ArgumentParser) -> None:
    """Summarise a logic file or a .dat."""
    command.add_argument("file", metavar="FILE", help="or a folder of them")
    command.add_argument("--solutions", action="store_true", help="also list each solution")


def _git_setup(command: argparse.ArgumentParser) -> None:
    """Have git merge, cherry-pick, revert, rebase and diff logic by meaning. It holds for one clone, and changes no
    tracked file."""
    command.add_argument("clone", metavar="CLONE", nargs="?", default=".", help="a path in it (default: here)")
    command.add_argument("--undo", action="store_true", help="take the setup away again")


def _log(command: argparse.ArgumentParser) -> None:
    """List the commits that changed a size's kernel or figure, newest first. It follows renames and renumbering."""
    command.add_argument("file", metavar="FILE", help="a logic file in a git clone")
    command.add_argument("--size", type=size, metavar="MxNxBxK", help="such as 1024x512x1x64")
    command.add_argument("--kernel", type=str.lower, metavar="ID", help="the sizes that this kernel got and lost")
    command.add_argument("--history", metavar="DIR", help="also list its measurements (default: as in tunemerge.yaml)")


def _git_driver(command: argparse.ArgumentParser) -> None:
    """What git runs after git-setup."""
    jobs = command.add_subparsers(dest="job", required=True)
    jobs.add_parser("text", help="print a file as git compares it").add_argument("file", metavar="FILE")
    merge = jobs.add_parser("merge", help="merge three versions of a file into OURS")
    for name in ("ancestor", "ours", "theirs", "path"):
        merge.add_argument(name, metavar=name.upper())
    merge.add_argument("--marker-size", type=count, default=7, metavar="N", help="the length of conflict markers")
    merge.add_argument("--ancestors", action="store_true", help="OURS and THEIRS are two common ancestors")


COMMANDS = {
    "run": _run,
    "init": _init,
    "verify": _verify,
    "merge": _merge,
    "prune": _prune,
    "convert": _convert,
    "compile": _compile,
    "apply": _apply,
    "plan": _plan,
    "search": _search,
    "tune": _tune,
    "extract": _extract,
    "retune": _retune,
    "select": _select,
    "coverage": _coverage,
    "check": _check,
    "diff": _diff,
    "show": _show,
    "git-setup": _git_setup,
    "log": _log,
    "git-driver": _git_driver,
}
# How the help lists them. A command that serves two purposes is in both groups.
GROUPS = {
    "With a logic tree": "init run verify retune merge prune convert compile extract check diff show",
    "With an installed ROCm": "tune coverage plan search apply verify select",
    "With a git repository of logic": "diff git-setup log git-driver",
}
