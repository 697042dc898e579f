"""`tunemerge prune`."""

import os
from argparse import Namespace
from functools import partial
from typing import NamedTuple

from tunemerge.cli.messages import scan_logic, tell
from tunemerge.cli.staging import Draft, Output
from tunemerge.formats.size_lists import WorkloadCall, read_calls
from tunemerge.logic import tree
from tunemerge.merging.prune import prune, remove_sizes, trim
from tunemerge.selection.calls import call_for
from tunemerge.targets.base import NotCompilableError
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


class _Done(NamedTuple):
    solutions: int  # removed
    rows: int
    calls_found: set[WorkloadCall]


def run(args: Namespace) -> None:
    faults = Faults()
    calls: list[WorkloadCall] = []
    with faults.collect():
        calls = read_calls(args.remove_sizes) if args.remove_sizes else []
    with Output(args.output, args.logic, may_be_file=os.path.isfile(args.logic)) as output:
        logic_files = scan_logic(args.logic, faults)
        work = partial(_prune_one, output.draft(), args.trim, frozenset(calls))
        results = list(run_each(work, logic_files, sum(file.size for file in logic_files), "pruning", faults))
        faults.raise_any()
        output.commit(logic_files, overwrite=args.overwrite)
    for file, done in results:
        if done.solutions or done.rows:
            print(f"{file.path}: {counted(done.solutions, 'solution')} and {counted(done.rows, 'row')} removed")
    found: set[WorkloadCall] = set().union(*(done.calls_found for _, done in results))
    tell("note", (_not_found(call) for call in dict.fromkeys(calls) if call not in found))
    totals = sum(done.solutions for _, done in results), sum(done.rows for _, done in results)
    print(f"{counted(len(results), 'file')}: {counted(totals[0], 'solution')} and {counted(totals[1], 'row')} removed")


def _not_found(call: WorkloadCall) -> str:
    return f"no file {'of its type and transposes ' if call.is_typed else ''}has the size {list(call.size)}"


def _prune_one(draft: Draft, is_trimmed: bool, calls: frozenset[WorkloadCall], file: tree.LogicFile) -> _Done:
    logic = old = file.load()
    present = {row.size[: old.header.size_length] for row in old.rows} if calls else set()
    found = _meant_for(file, {call for call in calls if call.size in present})
    if found:
        logic = remove_sizes(logic, {call.size for call in found})
    logic = prune(trim(logic) if is_trimmed else logic)
    draft.save(file.path, logic)
    return _Done(len(old.solutions) - len(logic.solutions), len(old.rows) - len(logic.rows), found)


def _meant_for(file: tree.LogicFile, calls: set[WorkloadCall]) -> set[WorkloadCall]:
    if not any(call.is_typed for call in calls):
        return calls
    try:
        own = call_for(file.header, target_for(file.header))
    except (NotCompilableError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{file.location}: its problem type cannot be compared with logged calls. Give the sizes as a table."
        ) from None
    return {call for call in calls if call.is_for(own)}
