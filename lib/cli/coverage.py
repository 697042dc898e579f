"""`tunemerge coverage`."""

import os
import sys
from argparse import Namespace

from tunemerge.cli.gpu import cover_calls, read_calls
from tunemerge.cli.messages import tell
from tunemerge.cli.tables import print_table
from tunemerge.report import coverage as report
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_MOST_LINES = 40


def run(args: Namespace) -> None:
    workload = read_calls(args, *args.workloads)
    if args.html and any(files.is_inside(args.html, given) for given in (args.library, *args.workloads)):
        raise InputError(f"{args.html}: would overwrite an input, or lie in the library. Give --html another file.")
    installed, lines, notes = cover_calls(args, workload)
    notes += report.remarks(lines)
    if args.html:
        subject = f"{listed(list(map(os.path.basename, args.workloads)), 3)} on {installed.defaults.architecture}"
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
