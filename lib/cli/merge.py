"""`tunemerge merge`."""

import os
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tunemerge.cli.messages import tell
from tunemerge.cli.staging import Draft, Output
from tunemerge.logic import tree
from tunemerge.merge import merge_pair
from tunemerge.merging.contest import Decision, MergeSettings
from tunemerge.merging.ledger import Outcome, delta_percent
from tunemerge.merging.pairing import Pair, pair, pair_with
from tunemerge.merging.prune import prune
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.night.sources import find_partials
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


class _Done(NamedTuple):
    """What merging one file, or all of them, came to."""

    outcomes: Counter[Outcome]
    slower: int
    kernels_added: int
    kernels_removed: int

    def __str__(self) -> str:
        counts = self.outcomes
        slower = f" ({self.slower} with a slower row)" if self.slower else ""
        return (
            f"{counted(counts[Outcome.ADDED], 'size')} added, {counts[Outcome.REPLACED]} replaced{slower}, "
            f"{counts[Outcome.REJECTED]} rejected, {counts[Outcome.UNCHANGED]} unchanged; "
            f"{counted(self.kernels_added, 'kernel')} added, {self.kernels_removed} removed"
        )


class _Result(NamedTuple):
    done: _Done
    lines: list[str]
    skipped: list[str]


def run(args: Namespace) -> None:
    settings = MergeSettings(
        policy="forced" if args.force_merge else "winner",
        min_gain=args.min_gain,
        trim=not args.notrim,
        keep_efficiency=not args.no_eff,
    )
    tell("note", settings.without_effect())
    fatal, bad_input = Faults(), Faults()
    with Output(args.output, args.base, may_be_file=os.path.isfile(args.base)) as output:
        pairs = _find_pairs(args, output, fatal, bad_input)
        work = partial(_merge_one, settings, output.draft(), args.verbosity)
        results = [result for _, result in run_each(work, pairs, sum(each.size for each in pairs), "merging", fatal)]
        bad_input.messages += [fault for result in results for fault in result.skipped]
        if args.on_bad_input == "stop":
            fatal.messages += bad_input.messages
        fatal.raise_any()
        output.commit([each.base for each in pairs if each.base], overwrite=args.overwrite)
    tell("skipped", bad_input.messages)
    for result in results:
        for line in result.lines:
            print(line)
    total = _Done(
        outcomes=sum((result.done.outcomes for result in results), Counter()),
        slower=sum(result.done.slower for result in results),
        kernels_added=sum(result.done.kernels_added for result in results),
        kernels_removed=sum(result.done.kernels_removed for result in results),
    )
    print(f"{counted(len(results), 'file')}: {total}")


def _find_pairs(args: Namespace, output: Output, fatal: Faults, bad_input: Faults) -> list[Pair]:
    unreadable = Faults()
    base: list[tree.LogicFile] = []
    others: set[str] = set()
    with fatal.collect():
        base = tree.scan(args.base, unreadable)
        others = files.list_files(args.base).keys() - {file.path for file in base}
    tell("note", tree.notes_on_json(others))
    incoming = _read_partials(args, output, fatal, bad_input)
    if os.path.isfile(args.base):  # a file that is named outright takes every partial, or says why it cannot
        fatal.messages += unreadable.messages
        pairs, homeless = pair_with(base[0], incoming) if base else ([], {})
    else:
        pairs, homeless = pair(base, incoming, list(filter(files.is_yaml, others)))
        tell("warning", unreadable.messages)  # a base file that no partial belongs to is not this merge's concern
    bad_input.messages += [fault for faults in homeless.values() for fault in faults]
    if fatal.messages:
        raise InputError(*dict.fromkeys(fatal.messages + bad_input.messages))
    return pairs


def _read_partials(args: Namespace, output: Output, fatal: Faults, bad_input: Faults) -> list[Incoming]:
    settings = SourceSettings(
        cu_count=args.cu_count,
        apu=args.apu,
        chip_ids=args.chip_ids,
        kind=args.kind,
        efficiency_scale=args.efficiency_scale,
    )
    if wrong := settings.faults():
        raise InputError(*wrong)
    left_out = {os.path.realpath(args.base), os.path.realpath(args.output)}
    sources = find_partials(args.incremental, fatal, lambda folder: os.path.realpath(folder) in left_out)
    fatal.messages += sources.faults_with_base(args.base)
    if not (args.overwrite or output.is_in_place) and _is_a_tuning_run(args.output, sources.folders):
        fatal.messages.append(
            f"{args.output}: holds results of a tuning run, and is named as OUTPUT. "
            "Check that OUTPUT was not left out; to write there, give --overwrite."
        )
    known_faults = len(bad_input.messages)
    incoming = []
    for file in tree.scan_files({found.label: found.location for found in sources.files}, bad_input):
        with bad_input.collect():
            incoming.append(Incoming.of(file, settings))
    tell("note", sources.notes)
    tell("note", settings.without_effect([each.file.header for each in incoming]))
    if not fatal.messages and len(bad_input.messages) == known_faults:
        labels = {each.file.path for each in incoming}
        busy = {found.source for found in sources.files if found.label in labels}
        idle = [source for number, source in enumerate(args.incremental) if number not in busy]
        if not incoming and all(map(os.path.isfile, args.incremental)):
            raise InputError(f"{args.incremental[0]}: is not a logic file. Give a file from a 3_LibraryLogic folder.")
        tell("note", (f"{source}: matches nothing to merge; it holds no logic files of its own." for source in idle))
    return incoming


def _is_a_tuning_run(output: str, sources: list[str]) -> bool:
    """Whether OUTPUT looks like the last of several sources. A folder that holds the sources themselves does not."""
    if any(files.is_inside(source, output) for source in sources):
        return False
    folder = Path(output)
    stages = ("3_LibraryLogic", "*/3_LibraryLogic", "Results/*/3_LibraryLogic")
    return folder.name == "3_LibraryLogic" or any(any(folder.glob(pattern)) for pattern in stages)


def _merge_one(settings: MergeSettings, draft: Draft, verbosity: int, each: Pair) -> _Result:
    merged, is_touched = merge_pair(each, settings)
    logic = prune(merged.logic) if is_touched else merged.logic
    if len(merged.skipped) < len(each.partials):
        draft.save(each.path, logic)
    before = len(logic.origin.logic.solutions) if logic.origin else 0
    replaced = [decision for decision in merged.decisions if decision.outcome == Outcome.REPLACED]
    done = _Done(
        outcomes=Counter(decision.outcome for decision in merged.decisions),
        slower=sum((_delta(decision) or 0) < 0 for decision in replaced),
        kernels_added=len(merged.logic.solutions) - before,
        kernels_removed=len(merged.logic.solutions) - len(logic.solutions),
    )
    lines = []
    if verbosity:
        lines.append(f"{each.path}: {done}" if each.base else f"{each.path} (new): {done}")
        lines += [_spell(decision) for decision in merged.decisions if verbosity > 1 or decision.type_clashes]
    return _Result(done, lines, [fault for faults in merged.skipped.values() for fault in faults])


def _delta(decision: Decision) -> float | None:
    return delta_percent(decision.rival.efficiency if decision.rival else None, decision.offer.efficiency)


def _spell(decision: Decision) -> str:
    offer, delta = decision.offer, _delta(decision)
    old = decision.rival.efficiency if decision.rival else "none"
    change = "" if delta is None else f" ({delta:+.2f}%)"
    return f"  {list(offer.size)} {decision.outcome}: {old} -> {offer.efficiency}{change}, {decision.explain()}"
