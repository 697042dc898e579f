"""`tunemerge coverage`."""

import os
import sys
from argparse import Namespace

from tunemerge.analysis.coverage import cover
from tunemerge.cli.gpu import gpu_request, notes_on_gpu
from tunemerge.cli.messages import tell
from tunemerge.cli.tables import print_table
from tunemerge.formats.calls import read_workload
from tunemerge.report import coverage as report
from tunemerge.selection.installed import Installed
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_MOST_LINES = 40


def run(args: Namespace) -> None:
    if args.html and any(files.is_inside(args.html, given) for given in (args.library, *args.workloads)):
        raise InputError(f"{args.html}: would overwrite an input, or lie in the library. Give --html another file.")
    request = gpu_request(args)
    installed = Installed.open(args.library, request)
    workload = read_workload(*args.workloads)
    installed.require_defaults_for(workload.calls)
    lines = cover(installed, workload)
    notes = [*workload.notes, *notes_on_gpu(installed, filter(None, (line.offer for line in lines)))]
    for option in ("types", "transposes"):
        if getattr(args, option) and all(getattr(call, option) for call in workload.calls):
            notes.append(f"--{option} has no effect, since every call states its own")
    notes += report.remarks(lines)
    if args.html:
        subject = f"{listed(list(map(os.path.basename, args.workloads)), 3)} on {request.architecture}"
        files.write_atomically(args.html, report.as_page(lines, subject, notes).encode(errors="backslashreplace"))
    if args.csv:
        report.write_csv(lines, sys.stdout)
        notes += report.totals(lines)
    else:
        shown = lines if args.all else lines[:_MOST_LINES]
        print_table(*report.as_table(shown), right=report.NUMBER_COLUMNS)
        if more := len(lines) - len(shown):
            print(f"and {more:,} more (--all lists them)")
        print("", *report.totals(lines), sep="\n", flush=True)
    tell("note", notes)
