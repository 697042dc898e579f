"""`tunemerge merge`."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.cli.messages import tell, tell_unknown
from tunemerge.cli.partials import merge_settings, read_partials, source_settings
from tunemerge.cli.staging import Output, Staging
from tunemerge.logic import tree
from tunemerge.measurements.machines import Machines, Overlap
from tunemerge.measurements.noise import Noise
from tunemerge.merge import Context, Merged, merge_all, merge_rivals, notes_on_all
from tunemerge.merging.contest import Decision
from tunemerge.merging.folders import yaml_name
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Outcome, Served, Status
from tunemerge.merging.neighbours import rival_groups
from tunemerge.merging.pairing import Pair, pair, pair_with
from tunemerge.merging.prune import prune
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import Incoming
from tunemerge.night.sources import find_partials
from tunemerge.review.records import Review
from tunemerge.review.verdict import Verdict, verdict_on
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util import files
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


class _Totals(NamedTuple):
    """What merging one file, or all of them, came to."""

    outcomes: Counter[Outcome]
    slower: int
    unproven: int
    unserved: int
    kernels_added: int
    kernels_removed: int

    @classmethod
    def total(cls, each: Sequence["_Totals"]) -> "_Totals":
        outcomes: Counter[Outcome] = sum((done.outcomes for done in each), Counter())
        return cls(outcomes, *(sum(getattr(done, name) for done in each) for name in cls._fields[1:]))

    def __str__(self) -> str:
        counts = self.outcomes
        slower = f" ({self.slower} with a slower row)" if self.slower else ""
        undecided = f"{counts[Outcome.UNDECIDED]} undecided, " if counts[Outcome.UNDECIDED] else ""
        return (
            f"{counted(counts[Outcome.ADDED], 'size')} added, {counts[Outcome.REPLACED]} replaced{slower}, "
            f"{counts[Outcome.REJECTED]} rejected, {undecided}{counts[Outcome.UNCHANGED]} unchanged; "
            f"{counted(self.kernels_added, 'kernel')} added, {self.kernels_removed} removed"
        )

    def concerns(self) -> Iterator[str]:
        if undecided := self.outcomes[Outcome.UNDECIDED]:
            yield (
                f"Undecided, so the base's row stays: {counted(undecided, 'row')}. -v2 says why. Time both kernels, "
                "or take the new rows with --force_merge true."
            )
        if self.unproven:
            yield (
                f"Unproven: {counted(self.unproven, 'row')} took a tuned size from its kernel with no figures to "
                "compare. Time both kernels; --unproven keep leaves the base's unmeasured rows alone."
            )
        if self.unserved:
            yield f"Written, but not picked by the runtime: {counted(self.unserved, 'row')}. -v2 lists them."


class _FileOutcome(NamedTuple):
    path: str
    done: _Totals
    verdict: Verdict
    lines: list[str]
    skipped: list[str]
    notes: list[str]
    gaps: list[tuple[Gap, str]]
    losses_by_reuse: list[float]
    noise: Noise
    overlap: Overlap


def run(args: Namespace) -> None:
    settings = replace(merge_settings(args), trim=not args.notrim, keep_efficiency=not args.no_eff)
    tell("note", settings.without_effect())
    if args.since is not None:
        from tunemerge.cli import merge_since  # slow to import

        merge_since.run(args, settings)
        return
    if args.on_conflict:
        args.usage_error("--on-conflict has an effect only with --since")
    fatal, bad_input = Faults(), Faults()
    unmerged: tree.UnknownKinds = {}
    cache = tree.cache_for(args.base)
    with Output(args.output, args.base, may_be_file=os.path.isfile(args.base)) as output:
        base, pairs = _find_pairs(args, output, cache, fatal, bad_input, unmerged)
        custom_kernels = CustomKernels.find(args.custom_kernels, args.base)
        context = Context(
            settings=settings, neighbours=base, custom_kernels=custom_kernels, machines=Machines.of(pairs), cache=cache
        )
        results = merge_all(rival_groups(pairs), context, partial(_in_processes, output.draft(), args.verbosity, fatal))
        bad_input.messages += [fault for result in results for fault in result.skipped]
        if args.on_bad_input == "stop":
            fatal.messages += bad_input.messages
        fatal.raise_any()
        output.commit([each.base for each in pairs if each.base], overwrite=args.overwrite)
    if cache:
        cache.trim(COMMAND_CACHE_BYTES)
    bad_input.messages += [f"{message} It is not merged." for message in unmerged.values()]
    tell("skipped", bad_input.messages, in_full=args.verbosity > 1)
    for result in results:
        for line in result.lines:
            print(line)
    total = _Totals.total([result.done for result in results])
    tell(
        "note",
        [*notes_on_all(results, settings), *(note for each in results for note in each.notes), *total.concerns()],
    )
    print(f"{counted(len(results), 'file')}: {total}")
    print(Verdict.joined([verdict_on(Review(skipped=bad_input.messages)), *(result.verdict for result in results)]))


def _find_pairs(
    args: Namespace, output: Output, cache: Cache | None, fatal: Faults, bad_input: Faults, unmerged: tree.UnknownKinds
) -> tuple[list[tree.LogicFile], list[Pair]]:
    unreadable = Faults()
    unknown: tree.UnknownKinds = {}
    base: list[tree.LogicFile] = []
    others: set[str] = set()
    with fatal.collect():
        base = tree.scan(args.base, unreadable, cache, unknown=unknown)
        others = files.list_files(args.base).keys() - {file.path for file in base} - unknown.keys()
    tell("note", tree.notes_on_json(others))
    tell_unknown(unknown, "It stays as it is.")
    incoming = _read_partials(args, output, fatal, bad_input, unmerged)
    if os.path.isfile(args.base):  # a file that is named outright takes every partial, or says why it cannot
        fatal.messages += unreadable.messages
        pairs, homeless = pair_with(base[0], incoming) if base else ([], {})
    else:
        pairs, homeless = pair(base, incoming, list(filter(files.is_yaml, others)), unknown)
        if set(map(yaml_name, homeless)).isdisjoint(map(yaml_name, others)):
            tell("warning", unreadable.messages)  # a base file that no partial belongs to is not this merge's concern
        else:  # a fault of the base is never a reason to skip a partial
            fatal.messages += unreadable.messages
    bad_input.messages += [fault for faults in homeless.values() for fault in faults]
    if fatal.messages:
        raise InputError(*dict.fromkeys(fatal.messages + bad_input.messages))
    return base, pairs


def _read_partials(
    args: Namespace, output: Output, fatal: Faults, bad_input: Faults, unknown: tree.UnknownKinds
) -> list[Incoming]:
    settings = source_settings(args)
    left_out = {os.path.realpath(args.base), os.path.realpath(args.output)}
    sources = find_partials(args.incremental, fatal, lambda folder: os.path.realpath(folder) in left_out)
    fatal.messages += sources.faults_with_base(args.base)
    if not (args.overwrite or output.is_in_place) and _is_a_tuning_run(args.output, sources.folders):
        fatal.messages.append(
            f"{args.output}: holds results of a tuning run, and is named as OUTPUT. "
            "Check that OUTPUT was not left out; to write there, give --overwrite."
        )
    return read_partials(args.incremental, sources, settings, fatal, bad_input, unknown=unknown)


def _is_a_tuning_run(output: str, sources: list[str]) -> bool:
    """Whether OUTPUT looks like the last of several sources. A folder that holds the sources themselves does not."""
    if any(files.is_inside(source, output) for source in sources):
        return False
    folder = Path(output)
    stages = ("3_LibraryLogic", "*/3_LibraryLogic", "Results/*/3_LibraryLogic")
    return folder.name == "3_LibraryLogic" or any(any(folder.glob(pattern)) for pattern in stages)


def _in_processes(
    output: Staging, verbosity: int, faults: Faults, groups: Sequence[list[Pair]], context: Context
) -> Iterator[_FileOutcome]:
    weight = sum(each.size for pairs in groups for each in pairs)
    jobs = [(pairs, context.among(pairs)) for pairs in groups]  # so that a process is not sent the whole tree
    for _, outcomes in run_each(partial(_merge_and_save, output, verbosity), jobs, weight, "merging", faults):
        yield from outcomes


def _merge_and_save(output: Staging, verbosity: int, job: tuple[list[Pair], Context]) -> list[_FileOutcome]:
    pairs, context = job
    results = merge_rivals(pairs, context)
    return [_save(each, merged, output, verbosity) for each, merged in zip(pairs, results, strict=True)]


def _save(each: Pair, merged: Merged, output: Staging, verbosity: int) -> _FileOutcome:
    logic = prune(merged.logic, merged.table.kernels) if merged.is_touched else merged.logic
    if len(merged.skipped) < len(each.partials):
        output.save(each.path, logic)
    before = len(logic.origin.logic.solutions) if logic.origin else 0
    written = [decision.entry(with_ids=False) for decision in merged.decisions if decision.outcome in WINNING]
    done = _Totals(
        outcomes=Counter(decision.outcome for decision in merged.decisions),
        slower=sum((entry.gain_percent or 0) < 0 for entry in written),
        unproven=sum(entry.is_unproven for entry in written),
        unserved=sum(entry.served == Served.NO for entry in written),
        kernels_added=len(merged.logic.solutions) - before,
        kernels_removed=len(merged.logic.solutions) - len(logic.solutions),
    )
    has_other_rows = logic.origin is None or len(logic.rows) != len(logic.origin.logic.rows)
    is_changed = bool(written or done.kernels_added or done.kernels_removed or has_other_rows)
    verdict = _verdict(each, merged, written, is_changed)
    lines = []
    if verbosity:
        lines.append(f"{each.path}: {done}" if each.base else f"{each.path} (new): {done}")
        lines += [_spell(decision) for decision in merged.decisions if verbosity > 1 or decision.type_clashes]
    return _FileOutcome(
        each.path,
        done,
        verdict,
        lines,
        merged.faults,
        merged.notes,
        merged.gaps,
        merged.losses_by_reuse,
        merged.noise,
        merged.overlap,
    )


def _verdict(each: Pair, merged: Merged, written: list[Entry], is_changed: bool) -> Verdict:
    """The verdict on one file, by its ledger alone."""
    left_out = [decision.entry(with_ids=False) for decision in merged.decisions if decision.outcome not in WINNING]
    change = FileChange(
        path=each.path,
        architecture=each.header.architecture,
        kind=each.header.kind,
        status=Status.CHANGED if is_changed else Status.UNCHANGED,
        entries=written + left_out,
        rows=(0, 0),
        solutions=(0, 0),
    )
    return verdict_on(Review(is_release=False, changes=[change]))


def _spell(decision: Decision) -> str:
    entry = decision.entry(with_ids=False)
    old = "none" if entry.old_efficiency is None else entry.old_efficiency
    change = "" if entry.delta_percent is None else f" ({entry.delta_percent:+.2f}%)"
    return f"  {list(entry.size)} {entry.outcome}: {old} -> {entry.new_efficiency}{change}, {entry.reason}"
