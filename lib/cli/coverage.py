"""`tunemerge coverage`."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from tunemerge.cli.arguments.options import add_call
from tunemerge.cli.gpu import cover_calls, read_calls
from tunemerge.cli.messages import tell
from tunemerge.cli.tables import print_table
from tunemerge.formats.calls import Workload
from tunemerge.gemm.shape import Shape
from tunemerge.installed.install import Install
from tunemerge.release.applied import RECORD, AppliedFolder, install_of
from tunemerge.report import coverage as report
from tunemerge.runtime.coverage import Covered, Match
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.rivals import add_rivals
from tunemerge.tuned.gain import with_gains
from tunemerge.tuned.record import read_record
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, listed

_MOST_SHAPES, _MOST_ILL_SUITED = 30, 5


def run(args: Namespace) -> None:
    workload = read_calls(args, *args.workloads)
    if args.html and any(files.is_inside(args.html, given) for given in (args.library, *args.workloads)):
        raise InputError(f"{args.html}: would overwrite an input, or lie in the library. Give --html another file.")
    installed, lines, notes = _cover(args, workload)
    add_rivals(lines)
    notes += report.remarks(lines)
    command = _next_command(args, lines)
    shapes = report.by_shape(lines) if args.html or not args.csv else []
    if args.html:
        from tunemerge.report.coverage_page import as_page  # Jinja is slow to import

        subject = f"{listed(list(map(os.path.basename, args.workloads)), 3)} on {installed.defaults.architecture}"
        page = as_page(lines, shapes, subject, notes, command)
        files.write_atomically(args.html, page.encode(errors="backslashreplace"))
    totals = [*report.totals(lines), report.origin_of_time(lines)]
    next_step = [f"To tune the rest: {command}"] if command else []
    if args.csv:
        report.write_csv(lines, sys.stdout)
        notes += [*totals, *report.gain(lines), *next_step]
    else:
        _print_shapes(shapes, args.all, "--all lists them, and every call")
        _print_calls(lines, args.all)
        for paragraph in filter(None, (totals, report.gain(lines), next_step)):
            print("", *paragraph, sep="\n", flush=True)
    tell("note", notes)


def print_gain(args: Namespace, workload: Workload) -> None:
    """Prints what `coverage` does of the gain of a tuned folder, which is `args.library`."""
    _, lines, _ = _cover(args, workload)
    _print_shapes(report.by_shape(lines), False, "`tunemerge coverage --all` lists them")
    print("", *report.gain(lines), report.origin_of_time(lines), sep="\n")


def _cover(args: Namespace, workload: Workload) -> tuple[LibraryOnGpu, list[Covered], list[str]]:
    """Does as `cover_calls`. A tuned folder is asked beside its install, with the workspace that tuning assumes."""
    folder = AppliedFolder.load(args.library)
    installed, lines, notes = cover_calls(args, workload, is_for_tuning=folder is not None)
    if folder:
        try:
            if stale := folder.staleness(args.library):
                raise InputError(*stale)
            install, gpu = Install(install_of(args.library), Cache.for_commands()), installed.defaults
            record = read_record(os.path.join(args.library, RECORD), [])
            _, before, _ = cover_calls(Namespace(**vars(args) | {"library": install.folder}), workload, True)
            lines = with_gains(lines, before, record, gpu, install.build(gpu.architecture))
        except InputError as error:
            notes.append(f"The gain is not known. {error}")
    return installed, lines, notes


def _print_shapes(shapes: Sequence[Shape[Covered]], lists_all: bool, remedy: str) -> None:
    shown = shapes if lists_all else shapes[:_MOST_SHAPES]
    print_table(*report.shape_table(shown), right=report.NUMBER_COLUMNS)
    if more := len(shapes) - len(shown):
        print(f"and {counted(more, 'more shape')} ({remedy})")


def _print_calls(lines: Sequence[Covered], lists_all: bool) -> None:
    ill_suited = [line for line in lines if line.rival][:_MOST_ILL_SUITED]
    if shown := lines if lists_all else ill_suited:
        title = "Every call" if lists_all else "The ill-suited calls with the most time"
        print(f"\n{title}{', with the estimated lead of another installed kernel' * bool(ill_suited)}:")
        print_table(*report.call_table(shown), right=report.NUMBER_COLUMNS)


def _next_command(args: Namespace, lines: Sequence[Covered]) -> str:
    """The command that tunes what is not tuned, or nothing if no call is left that could be."""
    beyond_tuning = (Match.NONE, Match.GEMV)
    if not any(line.offer and not line.match.is_tuned and line.match not in beyond_tuning for line in lines):
        return ""
    output = args.library if AppliedFolder.load(args.library) else "tuned"
    return shlex.join(["tunemerge", "tune", args.library, *args.workloads, output, *_call_options(args)])


def _call_options(args: Namespace) -> Iterator[str]:
    """The options of `add_call` that have a value, as they would be typed."""
    add_call(options := ArgumentParser())
    for name, default in vars(options.parse_args([])).items():
        value, option = getattr(args, name), name.replace("_", "-")
        if value is True:
            yield f"--{option}"
        elif value is False and name in ("atomics", "in_place"):
            yield f"--no-{option}"
        elif value is not False and value is not default:
            yield from (f"--{option}", value.example_release if name == "rocm" else str(value))
