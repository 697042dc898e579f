"""`tunemerge diff`."""

import os
import sys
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
from tunemerge.merging.ledger import Entry, FileChange, Outcome, Remark, Served, Swap
from tunemerge.review.records import Review
from tunemerge.review.revisions import Revisions, checked_out, is_range
from tunemerge.review.trees import Comparison, Tree, compare_trees
from tunemerge.review.verdict import Word, verdict_on
from tunemerge.util import files
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted

T = TypeVar("T")
_SHOWN = 10
_PARAMETERS_SHOWN = 8
_ASKING_FOR_JUDGEMENT = ("strict", "config", "report")
_FOR_JUDGEMENT = ("workload", "custom_kernels", "workspace", "rocm", "atomics")


def run(args: Namespace) -> int:
    if is_range(args.old) and not os.path.lexists(args.old):
        revisions = Revisions.named(args.old, args.new or ".")
        with checked_out(revisions) as (old, new):
            return _diff_logic(args, old, new, is_judged=True)
    if args.new is None:
        args.usage_error("give OLD and NEW, or git's revisions as OLD..NEW")
    asking = next((name for name in _ASKING_FOR_JUDGEMENT if getattr(args, name)), None)
    if not asking and (given := next((name for name in _FOR_JUDGEMENT if getattr(args, name) is not None), None)):
        args.usage_error(f"--{given.replace('_', '-')} has an effect only with --report, --strict or --config")
    kinds = {_is_library(path) for path in (args.old, args.new)}
    if len(kinds) > 1:
        raise InputError(f"Of {args.old} and {args.new}, only one is a compiled library. Give two of a kind.")
    if kinds == {False}:
        return _diff_logic(args, Tree(args.old, args.old), Tree(args.new, args.new), is_judged=bool(asking))
    if asking:
        raise InputError(
            f"--{asking} needs logic, since a library does not hold its kernels' parameters. Give two logic trees."
        )
    _diff_libraries(args)
    return 0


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


def _diff_logic(args: Namespace, old: Tree, new: Tree, *, is_judged: bool) -> int:
    comparison = compare_trees(old, new)
    if not is_judged:
        Faults([*comparison.old_faults, *comparison.faults]).raise_any()
    tell("error", comparison.faults)
    tell("skipped", comparison.unknown)
    _print_changes(comparison, args.all)
    review = Review(
        title=f"Comparison of {new.name} with {old.name}",
        is_release=False,
        changes=comparison.changes,
        skipped=[*comparison.faults, *comparison.unknown],
    )
    if is_judged:
        _judge(args, comparison, review)
        _print_judgement(review, args.all)
    if args.report:
        from tunemerge.report.write import write_reports  # pandas is slow to import

        verdict, _ = write_reports(review, Path(args.report))
        print(verdict, f"Report: {Path(args.report, 'report.html')}", sep="\n")
    else:
        print(verdict := verdict_on(review))
    return 1 if comparison.faults or (args.strict and verdict.word != Word.READY) else 0


def _judge(args: Namespace, comparison: Comparison, review: Review) -> None:
    # A plain comparison needs none of these, and starts faster without them.
    from tunemerge.cli.gpu import notes_on_program, stated_program
    from tunemerge.config.choice import config_for_review
    from tunemerge.config.schema import Config
    from tunemerge.formats.calls import Workload, read_workload
    from tunemerge.review.judgement import Standards, judge

    config = config_for_review(args.config, args.workload) if args.config else Config(base=".", workload=args.workload)
    workload = read_workload(config.workload) if config.workload else Workload()
    standards = Standards(
        gates=config.gates,
        bans=config.ban,
        calls=workload.calls,
        program=stated_program(args),
        target=config.compile.target,
        custom_kernels=args.custom_kernels or config.compile.custom_kernels,
    )
    cache = Cache.for_commands()
    judge(comparison, standards, cache, review)
    cache.trim(COMMAND_CACHE_BYTES)
    review.notes += workload.notes
    review.notes += Unused.ONLY_FOR_A_NIGHT.notes({"hold": config.hold, "architectures": config.chosen_architectures})
    review.notes += notes_on_program(standards.program, {file.header.dialect for file in comparison.new_files})


def _print_changes(comparison: Comparison, is_all: bool) -> None:
    changes = comparison.changes
    for former, path in comparison.renamed.items():
        print(f"{former} is renamed to {path}")
    for change in changes:
        print(f"{change.path} ({change.status}): {_spell([change])}")
        if change.header_changes:
            print(f"  header: {describe(change.header_changes)}")
        _print_some(change.entries, _spell_entry, is_all)
        _print_some(change.swaps, partial(_spell_swap, None if is_all else _PARAMETERS_SHOWN), is_all)
    if changes:
        print(f"Differences in {counted(len(changes), 'file')}: {_spell(changes)}")
    elif not (comparison.faults or comparison.unknown):
        print("No difference in meaning")


def _print_judgement(review: Review, is_all: bool) -> None:
    """Prints the cases behind the verdict's counts, since a CI job's log may be all that its reader has."""
    rows: dict[str, list[str]] = {}
    for change in review.changes:
        for entry in change.entries:
            if trouble := _trouble_with(entry):
                rows.setdefault(trouble, []).append(f"{change.path} {_spell_entry(entry)}{_spell_successor(entry)}")
    flagged = [f"{move.path} {list(move.size)}: {move.flag}" for move in review.flagged]
    faults = list(map(str, sorted(review.findings, key=lambda finding: not finding.breaks_build)))
    for title, lines in {**rows, "Flagged sizes": flagged, "New faults": faults}.items():
        if lines:
            print(f"{title}:")
            _print_some(lines, str, is_all)
    sys.stdout.flush()  # so that a log has the two streams in order
    tell("note", review.notes)
    tell("error", review.failed_gates, in_full=True)


def _spell_successor(entry: Entry) -> str:
    return "".join(f"; {each}" for each in entry.remarks if each.remark == Remark.SUCCESSOR)


def _trouble_with(entry: Entry) -> str | None:
    if entry.outcome == Outcome.REMOVED:
        return "Rows that are gone" if entry.is_lost else None
    if entry.cause and entry.served != Served.YES:
        return "Rows that are not picked" if entry.served == Served.NO else "Rows whose effect is not known"
    if entry.is_unproven:
        return "Unproven rows"
    return "Slower rows" if (entry.gain_percent or 0) < 0 else None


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
        if kernel and value is not None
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
