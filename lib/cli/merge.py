"""`tunemerge merge`."""

import os
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tunemerge import tree
from tunemerge.cli.output import staged, tell
from tunemerge.contest import Decision, MergeSettings
from tunemerge.errors import Faults, InputError
from tunemerge.ledger import delta_percent
from tunemerge.logic.write import save
from tunemerge.pairing import Incoming, Pair, SourceSettings, pair
from tunemerge.parallel import run_each
from tunemerge.prune import prune
from tunemerge.sources import find_partials
from tunemerge.update import merge_pair
from tunemerge.wording import counted


class _Done(NamedTuple):
    counts: Counter[str]
    lines: list[str]
    skipped: list[str]


def run(args: Namespace) -> None:
    fatal, bad_input, unreadable = Faults(), Faults(), Faults()
    base: list[tree.LogicFile] = []
    others: set[str] = set()
    with fatal.collect():
        base = tree.scan(args.base, unreadable)
        others = tree.list_yaml(args.base).keys() - {file.path for file in base}
    incoming = _read_partials(args, fatal, bad_input)
    pairs, homeless = pair(base, incoming, others)
    if os.path.isfile(args.base):  # a file that is named outright takes every partial, or says why it cannot
        fatal.messages += unreadable.messages
        pairs = [Pair(file.path, file, incoming) for file in base]
    else:
        bad_input.messages += [fault for faults in homeless.values() for fault in faults]
        tell("warning", unreadable.messages)  # a base file that no partial belongs to is not this merge's concern
    fatal.messages += bad_input.messages if fatal.messages else ()
    fatal.raise_any()
    settings = MergeSettings(
        policy="forced" if args.force_merge else "winner",
        min_gain=args.min_gain,
        trim=not args.notrim,
        keep_efficiency=not args.no_eff,
    )
    with staged(args.output, may_be_file=os.path.isfile(args.base)) as draft:
        work = partial(_merge_one, settings, draft, args.verbosity)
        results = [done for _, done in run_each(work, pairs, sum(each.size for each in pairs), "merging", fatal)]
        bad_input.messages += [fault for done in results for fault in done.skipped]
        fatal.messages += bad_input.messages if args.on_bad_input == "stop" else ()
        fatal.raise_any()
    tell("skipped", bad_input.messages)
    for done in results:
        for line in done.lines:
            print(line)
    print(f"{counted(len(results), 'file')}: {_spell(sum((done.counts for done in results), Counter()))}")


def _read_partials(args: Namespace, fatal: Faults, bad_input: Faults) -> list[Incoming]:
    settings = SourceSettings(
        cu_count=args.cu_count,
        apu=args.apu,
        chip_ids=args.chip_ids,
        kind=args.kind,
        efficiency_scale=args.efficiency_scale,
    )
    sources = find_partials(args.incremental, fatal)
    incoming = []
    for file in tree.scan_files({found.label: found.location for found in sources.files}, bad_input):
        with bad_input.collect():
            incoming.append(Incoming.of(file, settings))
    is_empty = not (incoming or fatal.messages or bad_input.messages)
    if is_empty and all(map(os.path.isfile, args.incremental)):
        raise InputError(f"{args.incremental[0]}: is not a logic file. Give a file from a 3_LibraryLogic folder.")
    tell("note", [*sources.notes, *[f"{', '.join(args.incremental)}: holds no logic files."] * is_empty])
    return incoming


def _merge_one(settings: MergeSettings, draft: Path, verbosity: int, each: Pair) -> _Done:
    merged, is_touched = merge_pair(each, settings)
    logic = prune(merged.logic) if is_touched else merged.logic
    if len(merged.skipped) < len(each.partials):
        save(logic, draft / each.path)
    counts: Counter[str] = Counter(decision.outcome for decision in merged.decisions)
    before = len(logic.origin.logic.solutions) if logic.origin else 0
    counts["kernels added"] = len(merged.logic.solutions) - before
    counts["kernels removed"] = len(merged.logic.solutions) - len(logic.solutions)
    counts["slower"] = sum(d.outcome == "replaced" and (_delta(d) or 0) < 0 for d in merged.decisions)
    lines = [f"{each.path}{'' if each.base else ' (new)'}: {_spell(counts)}"] if verbosity else []
    for decision in merged.decisions:
        if verbosity > 1 or (verbosity and "another type" in decision.reason):
            offer, delta = decision.offer, _delta(decision)
            change = "" if delta is None else f" ({delta:+.2f}%)"
            old = decision.rival.efficiency if decision.rival else "none"
            lines.append(
                f"  {list(offer.size)} {decision.outcome}: {old} -> {offer.efficiency}{change}, {decision.reason}"
            )
    return _Done(counts, lines, [fault for faults in merged.skipped.values() for fault in faults])


def _delta(decision: Decision) -> float | None:
    return delta_percent(decision.rival.efficiency if decision.rival else None, decision.offer.efficiency)


def _spell(counts: Counter[str]) -> str:
    slower = f" ({counts['slower']} with a slower row)" * bool(counts["slower"])
    return (
        f"{counted(counts['added'], 'size')} added, {counts['replaced']} replaced{slower}, "
        f"{counts['rejected']} rejected, {counts['unchanged']} unchanged; "
        f"{counted(counts['kernels added'], 'kernel')} added, {counts['kernels removed']} removed"
    )
