"""`tunemerge prune`."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.cli.messages import scan_logic, tell
from tunemerge.cli.staging import Output, Staging
from tunemerge.formats.calls import read_workload
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic import tree
from tunemerge.merging.bans import Ban, Bans, Hits, is_kernel_id, parameter_value, take_out
from tunemerge.merging.ledger import Entry
from tunemerge.merging.neighbours import Surroundings
from tunemerge.merging.prune import prune, remove_sizes, trim
from tunemerge.review.records import Aftermath
from tunemerge.runtime.calls import call_for
from tunemerge.targets.base import NotCompilableError
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted

_NEXT_PARAMETER = re.compile(r"[,;\s]+(?=\w+\s*=)")
_Job = tuple[tree.LogicFile, Bans]


class _Pruned(NamedTuple):
    solutions: int  # removed
    rows: int
    calls_found: set[WorkloadCall]
    banned: Hits
    removals: list[Entry]  # the rows of the banned kernels
    written: tree.LogicFile | None  # None where a ban leaves it empty


def run(args: Namespace) -> None:
    faults = Faults()
    calls: list[WorkloadCall] = []
    with faults.collect():
        if args.remove_sizes:
            workload = read_workload(args.remove_sizes)
            calls = list(workload.calls)
            tell("note", workload.notes)
    bans = _read_bans(args)
    with Output(args.output, args.logic, may_be_file=os.path.isfile(args.logic)) as output:
        logic_files = scan_logic(args.logic, faults)
        work = partial(_prune_one, output.draft(), args.trim, frozenset(calls))
        jobs = [(file, Bans.for_file(bans, file.path, file.header.architecture)) for file in logic_files]
        weight = sum(file.size for file in logic_files)
        results = {file.path: done for (file, _), done in run_each(work, jobs, weight, "pruning", faults)}
        faults.raise_any()
        if bans:
            _finish_bans(args.logic, logic_files, bans, results, work)
        emptied = [file for file in logic_files if results[file.path].written is None]
        output.commit(logic_files, overwrite=args.overwrite, remove=output.copies_of(emptied))
    _report(results)
    found: set[WorkloadCall] = set().union(*(done.calls_found for done in results.values()))
    tell("note", dict.fromkeys(_not_found(call) for call in calls if call not in found))
    used = {number for done in results.values() for numbers in done.banned.values() for number in numbers}
    tell("note", (f"the ban of {ban} matches nothing" for number, ban in enumerate(bans) if number not in used))


def _read_bans(args: Namespace) -> list[Ban]:
    if not args.ban and (args.ban_file or args.ban_architecture):
        raise InputError("--ban-file and --ban-architecture narrow a ban, and there is none. Give --ban.")
    return [_read_ban(text, args) for text in args.ban]


def _read_ban(text: str, args: Namespace) -> Ban:
    make = partial(Ban, reason=text, file=args.ban_file, architecture=args.ban_architecture)
    if is_kernel_id(text):
        return make(kernel=text)
    if text.strip() and "=" not in text:
        return make(name=text.strip())
    pairs = [[word.strip() for word in part.split("=")] for part in _NEXT_PARAMETER.split(text.strip())]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f"--ban {text!r} is not understood. Write an id, a name pattern, or values such as DepthU=32,StaggerU=0."
        )
    return make(where={key: parameter_value(value) for key, value in pairs})


def _finish_bans(
    root: str,
    before: list[tree.LogicFile],
    bans: list[Ban],
    results: dict[str, _Pruned],
    work: Callable[[_Job], _Pruned],
) -> None:
    """Takes the banned kernels' twins out too, and tells each removed row what serves its size now."""
    from tunemerge.families.members import followers_with_twins  # only a ban needs it

    banned = {path: done.banned for path, done in results.items() if done.banned}
    for member, own_bans in followers_with_twins(before, bans, banned):
        results[member.path] = work((member, own_bans))
    after = [done.written for done in results.values() if done.written]
    ask = partial(_aftermath, before, after, CustomKernels.find(None, root), Cache.for_commands())
    jobs = [(file, results[file.path]) for file in before if results[file.path].banned]
    faults = Faults()
    for _, each in list(run_each(ask, jobs, sum(file.size for file, _ in jobs), "selecting", faults)):
        results[each.path] = results[each.path]._replace(removals=each.applied_to(results[each.path].removals))
        faults.messages += filter(None, [each.failure()])
    if faults.messages:
        hint = " If other files serve those calls, give the whole tree as LOGIC." if os.path.isfile(root) else ""
        raise InputError(*faults.messages, f"Nothing was written.{hint}")


def _aftermath(
    before: list[tree.LogicFile],
    after: list[tree.LogicFile],
    custom_kernels: CustomKernels,
    cache: Cache,
    job: tuple[tree.LogicFile, _Pruned],
) -> Aftermath:
    from tunemerge.review.successors import Loss, aftermath  # NumPy is slow to import

    file, done = job
    target = target_for(*(other.header for other in before if other.header.dialect == file.header.dialect))
    old, new = (Surroundings(target.name, custom_kernels, each) for each in (before, after))
    loss = Loss(file, sorted({entry.size for entry in done.removals}), sorted(done.banned))
    return aftermath(loss, old, new, [], cache)


def _report(results: Mapping[str, _Pruned]) -> None:
    for path, done in results.items():
        if done.solutions or done.rows:
            banned = f" (banned: {', '.join(sorted(done.banned))})" if done.banned else ""
            gone = "" if done.written else "; the file is left empty, and goes"
            print(
                f"{path}: {counted(done.solutions, 'solution')} and {counted(done.rows, 'row')} removed{banned}{gone}"
            )
        for entry in done.removals:
            print(f"  {list(entry.size)} {entry.reason}")
    totals = sum(done.solutions for done in results.values()), sum(done.rows for done in results.values())
    print(f"{counted(len(results), 'file')}: {counted(totals[0], 'solution')} and {counted(totals[1], 'row')} removed")


def _not_found(call: WorkloadCall) -> str:
    return f"no file {'of its type and transposes ' if call.is_typed else ''}has the size {list(call.size)}"


def _prune_one(draft: Staging, is_trimmed: bool, calls: frozenset[WorkloadCall], job: _Job) -> _Pruned:
    file, bans = job
    old = file.load()
    left = take_out(old, bans, file.location)
    logic, removals, banned = left
    present = {row.size[: old.header.size_length] for row in old.rows} if calls else set()
    found = _meant_for(file, {call for call in calls if call.size in present})
    if found:
        logic = remove_sizes(logic, {call.size for call in found})
    logic = prune(trim(logic) if is_trimmed else logic)
    location, written = draft.location(file.path), None
    if left.is_emptied:
        location.unlink(missing_ok=True)
    else:
        draft.save(file.path, logic)
        written = replace(
            file, location=str(location), digest=files.file_digest(location), size=location.stat().st_size
        )
    return _Pruned(
        len(old.solutions) - len(logic.solutions), len(old.rows) - len(logic.rows), found, banned, removals, written
    )


def _meant_for(file: tree.LogicFile, calls: set[WorkloadCall]) -> set[WorkloadCall]:
    if all(call.kind == WorkloadCall(()) for call in calls):
        return calls
    try:
        own = call_for(file.header, target_for(file.header))
    except (NotCompilableError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{file.location}: its problem type cannot be compared with logged calls. Give the sizes as a table."
        ) from None
    return {call for call in calls if call.is_for(own)}
