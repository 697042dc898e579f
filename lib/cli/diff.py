"""`tunemerge diff`."""

import filecmp
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from tunemerge.cli.messages import tell, tell_foreign
from tunemerge.gemm.problem import describe
from tunemerge.library.compare import LibraryChange, compare_libraries
from tunemerge.library.file_names import is_library_file
from tunemerge.library.reader import foreign_files, well_formed
from tunemerge.logic import tree
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Entry, FileChange, Outcome, Status, Swap
from tunemerge.review.diff import compare
from tunemerge.review.records import Review
from tunemerge.review.verdict import verdict_on
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted

T = TypeVar("T")
_SHOWN = 10
_PARAMETERS_SHOWN = 8
_Versions = tuple[str, LogicFile | None, LogicFile | None]


def run(args: Namespace) -> None:
    for_report = ("workload", "custom_kernels", "workspace", "rocm", "atomics")
    if not args.report and (given := next((name for name in for_report if getattr(args, name) is not None), None)):
        args.usage_error(f"--{given.replace('_', '-')} has an effect only with --report")
    old, new = (_is_library(path) for path in (args.old, args.new))
    if old != new:
        raise InputError(f"Of {args.old} and {args.new}, only one is a compiled library. Give two of a kind.")
    if old and args.report:
        raise InputError(
            "--report needs logic, since a library does not hold its kernels' parameters. Give two logic trees."
        )
    (_diff_libraries if old else _diff_logic)(args)


def _is_library(path: str) -> bool:
    names = files.list_files(path)
    return any(map(is_library_file, names)) and not any(name.endswith(".yaml") and "Cijk" in name for name in names)


def _diff_libraries(args: Namespace) -> None:
    tell_foreign(path for root in (args.old, args.new) for path in foreign_files(root).values())
    count = 0
    with well_formed(f"{args.old} or {args.new}"):
        for change in compare_libraries(args.old, args.new):  # one at a time, since each may list many sizes
            _print_library_change(change, args.all)
            count += 1
    print(f"Differences in {counted(count, 'file')}" if count else "No difference in meaning")


def _print_library_change(change: LibraryChange, is_whole: bool) -> None:
    routes = "; its tree changed" if change.are_routes_changed else ""
    print(
        f"{change.file} ({change.status}): {counted(len(change.added), 'size')} added, {len(change.removed)} removed, "
        f"{len(change.moved)} moved to another kernel, {len(change.retimed)} with another speed; "
        f"{counted(change.solutions_added, 'solution')} added, {change.solutions_removed} removed, "
        f"{change.kernels_renamed} renamed{routes}"
    )
    groups = (("added", change.added), ("removed", change.removed), ("moved", change.moved))
    _print_some(
        [(key, what) for what, keys in groups for key in keys], lambda row: f"{list(row[0])} {row[1]}", is_whole
    )


def _diff_logic(args: Namespace) -> None:
    faults = Faults()
    unknown: tree.UnknownKinds = {}
    trees = [tree.scan(path, faults, tree.cache_for(path), unknown=unknown) for path in (args.old, args.new)]
    faults.raise_any()
    skipped = [f"{message} It is not compared." for path, message in unknown.items() if _differs(args, path)]
    tell("skipped", skipped)
    old, new = ({file.path: file for file in own} for own in trees)
    if os.path.isfile(args.old) and os.path.isfile(args.new):
        old = dict(zip(new, old.values(), strict=True))
    versions = [(path, old.get(path), new.get(path)) for path in sorted({*old, *new})]
    versions = [(path, a, b) for path, a, b in versions if not (a and b and a.digest == b.digest)]
    weight = sum(file.size for _, *pair in versions for file in pair if file)
    changes = [
        change
        for _, change in run_each(_compare, versions, weight, "comparing", faults)
        if change.status != Status.UNCHANGED
    ]
    faults.raise_any()
    for change in changes:
        print(f"{change.path} ({change.status}): {_spell([change])}")
        if change.header_changes:
            print(f"  header: {describe(change.header_changes)}")
        _print_some(change.entries, _spell_entry, args.all)
        _print_some(change.swaps, partial(_spell_swap, None if args.all else _PARAMETERS_SHOWN), args.all)
    print(
        f"Differences in {counted(len(changes), 'file')}: {_spell(changes)}" if changes else "No difference in meaning"
    )
    review = Review(
        title=f"Comparison of {args.new} with {args.old}", is_release=False, changes=changes, skipped=skipped
    )
    if args.report:
        _write_report(args, trees[0], trees[1], review)
    else:
        print(verdict_on(review))


def _differs(args: Namespace, path: str) -> bool:
    old, new = Path(args.old, path), Path(args.new, path)
    return not (old.is_file() and new.is_file() and filecmp.cmp(old, new, shallow=False))


def _compare(versions: _Versions) -> FileChange:
    path, old, new = versions
    return compare(old.load() if old else None, new.load() if new else None, path)


def _spell(changes: Sequence[FileChange]) -> str:
    counts = Counter(entry.outcome for change in changes for entry in change.entries)
    moved = sum(swap.sizes for change in changes for swap in change.swaps)
    return (
        f"{counted(counts[Outcome.ADDED], 'size')} added, {counts[Outcome.REMOVED]} removed, "
        f"{counts[Outcome.REPLACED]} replaced "
        f"({moved} moved to another kernel); "
        f"{counted(sum(len(each.kernels_added) for each in changes), 'kernel')} added, "
        f"{sum(len(each.kernels_removed) for each in changes)} removed"
    )


def _spell_entry(entry: Entry) -> str:
    delta = entry.delta_percent
    sides = [
        f"{kernel} at {value}"
        for kernel, value in ((entry.old_kernel, entry.old_efficiency), (entry.new_kernel, entry.new_efficiency))
        if kernel
    ]
    return f"{list(entry.size)} {entry.outcome}: {' -> '.join(sides)}" + ("" if delta is None else f" ({delta:+.2f}%)")


def _spell_swap(most: int | None, swap: Swap) -> str:
    return f"{swap.old_kernel} -> {swap.new_kernel}: {swap.describe(most)}"


def _print_some(items: Sequence[T], spell: Callable[[T], str], is_all: bool) -> None:
    shown = items if is_all else items[:_SHOWN]
    for item in shown:
        print(f"  {spell(item)}")
    if more := len(items) - len(shown):
        print(f"  and {more} more (--all lists them)")


def _write_report(args: Namespace, old: list[LogicFile], new: list[LogicFile], review: Review) -> None:
    from tunemerge.cli.gpu import notes_on_program, stated_program
    from tunemerge.compiler.build import Compiler
    from tunemerge.formats.calls import Workload, read_workload
    from tunemerge.report.write import write_reports
    from tunemerge.review.impact import assess_change
    from tunemerge.targets.custom_kernels import CustomKernels
    from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache

    workload = read_workload(args.workload) if args.workload else Workload()
    custom_kernels, cache, faults = CustomKernels.find(args.custom_kernels, args.new), Cache.for_commands(), Faults()
    with faults.collect():
        compiler = Compiler.for_tree([*old, *new], cache, custom_kernels=custom_kernels)
        old, new = (compiler.choose(tree)[0] for tree in (old, new))
        ledgers = {change.path: change.entries for change in review.changes}
        review.impacts, coverage = assess_change(
            compiler, old, new, ledgers, ledgers.__getitem__, workload.calls, program=stated_program(args)
        )
        review.coverage = coverage if workload.calls else None
    cache.trim(COMMAND_CACHE_BYTES)
    review.notes = [*workload.notes, *(f"No selection impact: {fault}" for fault in faults.messages)]
    review.notes += notes_on_program(stated_program(args), {file.header.dialect for file in (*old, *new)})
    tell("note", review.notes)
    verdict, _ = write_reports(review, Path(args.report))
    print(verdict)
    print(f"Report: {Path(args.report, 'report.html')}")
