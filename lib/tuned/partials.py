"""Putting partial results into an installed library, with no logic tree. The library's own tables are the base."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.installed.as_tables import Figures, InstalledKernel, TableReader
from tunemerge.installed.editing import Fitting
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.recognise import SameSolution, Waiting
from tunemerge.installed.records import Record
from tunemerge.installed.refit import Refit, TableChange, all_waiting
from tunemerge.installed.routes import leaf_for, problem_test
from tunemerge.library import nodes
from tunemerge.logic.headers import header_key, subject_of
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.table import IncomingRow, Table, has_any_batch
from tunemerge.measurements.benchmark_data import find_data, with_data_beside
from tunemerge.measurements.benchmark_run import timed_solutions
from tunemerge.measurements.machines import Machines, Overlap
from tunemerge.measurements.noise import Noise
from tunemerge.measurements.units import in_one_unit
from tunemerge.merge import Context, Merged, merge_all, merge_rivals
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Fitted, Outcome, Reason, Remark, Served, Status, Swap
from tunemerge.merging.neighbours import rival_groups
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import Gap
from tunemerge.merging.screening import ReadPair, screen
from tunemerge.merging.source import Incoming
from tunemerge.review.diff import installed_swap, kernel_moves
from tunemerge.targets.base import Target
from tunemerge.util.errors import Faults
from tunemerge.util.frozen import FrozenMap

BAN_WORDS = "by `apply --ban`"
_NEIGHBOUR = "the installed {} table of solution {}"
_NO_PLACE = "the library has no part for this problem and hardware"
_NO_ROW_OF_ITS_OWN = "it shares its key with a size whose kernel is not installed"


class Tuning(Struct, frozen=True):
    """The partials for one installed table. It is what a `Pair` is for a tree."""

    path: str  # its name in the reports
    header: Header
    partials: list[Incoming]


class Applied(Struct):
    """What became of one table."""

    header: Header | None  # of its partials; results by index have none
    files: list[str]  # the installed files that hold it
    change: FileChange
    fitted: Fitted
    notes: list[str]
    gaps: list[tuple[Gap, str]] = []
    noise: Noise = Noise()
    overlap: Overlap = Overlap()

    @property
    def path(self) -> str:
        return self.change.path


class Recorded(NamedTuple):
    """What a tuned folder's record knows, and its tables do not show."""

    is_banned: Callable[[str, Record], bool]  # for a file, and a solution of it
    figures: Figures


def tunings_of(partials: Sequence[Incoming], target: Target) -> list[Tuning]:
    """Beside each table without batches stands its Equality table, which may get some of its rows."""
    by_table = defaultdict(list)
    for partial in partials:
        by_table[header_key(partial.file.header)].append(partial)
    names: dict[object, str] = {}  # of each problem on its hardware
    tunings = {}
    for _, own in sorted(by_table.items(), key=lambda item: repr(item[0])):
        header = replace(min((each.file.header for each in own), key=repr), quoted_architecture=None)
        if subject_of(header) not in names:
            cu_count = f"_{header.cu_count}cu" if header.cu_count else ""
            name = f"{header.architecture}{cu_count}/{target.problem_name(target.problem(header))}"
            names[subject_of(header)] = f"{name} ({len(names)})" if name in names.values() else name
        path = f"{names[subject_of(header)]}/{header.kind}"
        tunings[path] = Tuning(path, header, own)
        if _lacks_batches(header, target):
            tunings.setdefault(_exact_path(path), Tuning(_exact_path(path), replace(header, kind=Kind.EQUALITY), []))
    return [tunings[path] for path in sorted(tunings)]


def _lacks_batches(header: Header, target: Target) -> bool:
    return header.kind in TABLE_KINDS and header.kind != Kind.RANGE and header.kind not in target.kinds_with_batch


def _exact_path(path: str) -> str:
    return f"{posixpath.dirname(path)}/{Kind.EQUALITY}"


class Applier:
    """Merges partials into the installed tables, and edits a trial of the library to match."""

    def __init__(self, parts: PartFinder, context: Context, new_fitting: Callable[[], Fitting], recorded: Recorded):
        self._parts, self._context, self._new_fitting, self._recorded = parts, context, new_fitting, recorded
        self.fitting = new_fitting()

    def apply(self, tunings: Sequence[Tuning]) -> list[Applied]:
        """Raises `InputError` for bad partials."""
        machines = Machines.of(tunings)
        # The rows that move to an Equality table need the correction that the rows which stay give.
        split = {each.path for each in tunings if _lacks_batches(each.header, self._context.target)}
        machines = replace(machines, paths=machines.paths.union(split, map(_exact_path, split)))
        return merge_all([tunings], replace(self._context, machines=machines), self._part_by_part)

    def _part_by_part(self, groups: Sequence[Sequence[Tuning]], context: Context) -> list[Applied]:
        """The tunings are one group, since a second pass starts from the unedited library."""
        by_file: dict[str, list[Tuning]] = defaultdict(list)
        results: dict[str, Applied] = {}
        faults = Faults()
        if self.fitting.digests:
            self.fitting = self._new_fitting()
        for tuning in chain(*groups):
            with faults.collect():
                for name in (names := self._parts.of(tuning.header)):
                    by_file[name].append(tuning)
                if tuning.partials and not names:
                    results[tuning.path] = _without_a_part(tuning, context)
        for name in sorted(name for name, own in by_file.items() if any(tuning.partials for tuning in own)):
            with faults.collect(), self.fitting.editing(name) as edited:
                refit = Refit(edited, context.target, context.custom_kernels)
                part = _PartMerge(refit, context, self._recorded.figures)
                for applied in part.apply(by_file[name], functools.partial(self._recorded.is_banned, name)):
                    results.setdefault(applied.path, applied).files.append(name)
                refit.pin_waiting_sizes()
        faults.raise_any()
        self.fitting.extend_mappings()
        return list(results.values())


def _merged(pairs: Sequence[ReadPair], context: Context) -> list[Merged]:
    results = merge_rivals(pairs, context)
    Faults([fault for merged in results for fault in merged.faults]).raise_any()
    return results


def _without_a_part(tuning: Tuning, context: Context) -> Applied:
    base = Table(tuning.path, tuning.header, [], [])
    (merged,) = _merged([ReadPair.of(base, _load(tuning))], context)
    entries = [_waiting(entry, _NO_PLACE) if entry.outcome in WINNING else entry for entry in merged.ledger]
    return _applied(base, merged, entries, all_waiting(tuning.path, merged.table))


def _load(tuning: Tuning) -> list[Partial]:
    """The partials without their text, which is never written."""
    partials = []
    for incoming in tuning.partials:
        file, source = incoming.file, incoming.settings
        logic = file.load()
        solutions = tuple(Solution(each.params) for each in logic.solutions)
        bare = Logic(header=file.header, solutions=solutions, rows=logic.rows, path=logic.path)
        partials.append(with_data_beside(Partial(bare, file.path, source.efficiency_scale, policy=source.policy), bare))
    return partials


class _PartMerge:
    """The merges into one installed file."""

    def __init__(self, refit: Refit, context: Context, figures: Figures) -> None:
        self._refit, self._context, self._target = refit, context, context.target
        self._reader = TableReader(refit.library, context.target, figures)
        self._incoming: dict[object, list[IncomingRow]] = defaultdict(list)  # by problem and hardware

    def apply(self, tunings: Sequence[Tuning], is_banned: Callable[[Record], bool]) -> Iterator[Applied]:
        loaded = {tuning.path: [self._with_bans(each, is_banned) for each in _load(tuning)] for tuning in tunings}
        partials = self._as_installed(loaded)
        for tuning in tunings:
            self._incoming[subject_of(tuning.header)] += _rows_of(partials[tuning.path])
        indices = {tuning.path: self._indices_for(tuning.header, self._leaf(tuning.header)) for tuning in tunings}
        bases = {tuning.path: self._table(tuning.path, tuning.header, indices[tuning.path]) for tuning in tunings}
        for base in (base for base in bases.values() if _lacks_batches(base.header, self._target)):
            partials[base.path], exact = _split_exact_rows(
                ReadPair.of(base, partials[base.path]), self._context.settings
            )
            partials[_exact_path(base.path)] += exact
        for group in rival_groups(ReadPair.of(bases[path], own) for path, own in partials.items() if own):
            for merged in _merged(group, replace(self._context, neighbours=list(self._neighbours(group)))):
                base = bases[merged.path]
                fitted = self._refit.apply(TableChange(base.path, base, indices[base.path], merged.table))
                waiting = set(fitted.waiting)
                entries = [self._entry(decision, waiting) for decision in merged.decisions]
                applied = _applied(base, merged, entries, fitted)
                swaps = list(self._swaps(merged.decisions, entries))
                yield replace(applied, change=replace(applied.change, swaps=swaps))

    def _with_bans(self, partial: Partial, is_banned: Callable[[Record], bool]) -> Partial:
        logic, in_use = partial.logic, set(_in_use(partial.logic))
        records = {
            at: self._record(Kernel(each, logic.header)) for at, each in enumerate(logic.solutions) if each in in_use
        }
        return replace(
            partial, banned={at: BAN_WORDS for at, record in records.items() if record and is_banned(record)}
        )

    def _swaps(self, decisions: Sequence[Decision], entries: Sequence[Entry]) -> Iterator[Swap]:
        """How the kernels of the rows differ, where both are installed."""
        by_ids = {(entry.old_kernel, entry.new_kernel): each for each, entry in zip(decisions, entries, strict=True)}
        for move in kernel_moves(entry for entry in entries if entry.outcome != Outcome.REJECTED):
            decision = by_ids[move[:2]]
            old, new = (row and self._record(row.kernel) for row in (decision.rival, decision.offer))
            if old and new:
                yield installed_swap(move, old, new)

    def _record(self, kernel: Kernel) -> Record | None:
        recognise = self._refit.recogniser.recognise
        found = SameSolution(kernel.index) if isinstance(kernel, InstalledKernel) else recognise(kernel)
        if isinstance(found, SameSolution):
            return self._refit.library.solution(found.solution_index)
        return None if isinstance(found, Waiting) else found.record

    def _as_installed(self, partials: dict[str, list[Partial]]) -> dict[str, list[Partial]]:
        """Makes one solution of all that are one installed solution, though they may differ in stale keys."""
        files = [partial.logic for own in partials.values() for partial in own]
        kernels = [Kernel(solution, logic.header) for logic in files for solution in _in_use(logic)]
        chosen = {}
        for kernel in sorted(kernels, key=lambda kernel: kernel.id):  # so that the order of the partials never shows
            if isinstance(found := self._refit.recogniser.recognise(kernel), SameSolution):
                chosen[kernel.solution] = self._reader.know(found.solution_index, kernel.solution)
        self._know_timed_kernels([partial.logic for own in partials.values() for partial in own if partial.run])

        def with_the_chosen(partial: Partial) -> Partial:
            solutions = tuple(chosen.get(solution, solution) for solution in partial.logic.solutions)
            return replace(partial, logic=replace(partial.logic, solutions=solutions))

        return {path: list(map(with_the_chosen, own)) for path, own in partials.items()}

    def _know_timed_kernels(self, files: Sequence[Logic]) -> None:
        """A run may have timed the installed kernel of a size, which only its parameters can find in the data."""
        seen = set()
        for logic in sorted(files, key=lambda each: each.path):
            for solution in timed_solutions(find_data(logic.path) or (), logic):
                kernel = Kernel(solution, logic.header)
                if (key := (subject_of(logic.header), kernel.id)) not in seen:
                    seen.add(key)
                    if isinstance(found := self._refit.recogniser.recognise(kernel), SameSolution):
                        self._reader.know(found.solution_index, solution)

    def _table(self, path: str, header: Header, indices: Sequence[int]) -> Table:
        return self._reader.table(path, header, self._leaf(header), indices).facing(self._incoming[subject_of(header)])

    def _leaf(self, header: Header) -> nodes.Node | None:
        kinds = self._refit.places.rows_by_kind(header, self._target)
        return leaf_for(kinds, header.kind) if kinds else None

    def _indices_for(self, header: Header, leaf: nodes.Node | None) -> list[int]:
        is_ours = problem_test(header, self._target)
        in_leaf = set(nodes.indices_in(leaf)) if leaf else set()
        return [index for index in sorted(in_leaf) if is_ours(self._reader.problem_type(index))]

    def _neighbours(self, group: Sequence[ReadPair]) -> Iterator[Table]:
        """The rest of the tables that the group's calls reach: other kinds, and the rows of other problems."""
        drafted = {header_key(pair.header) for pair in group}
        first = group[0].header
        subjects = {subject_of(pair.header): pair.header for pair in group}
        is_strided = first.problem.get("StridedBatched", True)
        sibling = replace(first, problem=FrozenMap(first.problem | {"StridedBatched": not is_strided}))
        if self._target.part_name(sibling) == self._target.part_name(first):
            subjects.setdefault(subject_of(sibling), sibling)
        for kind in TABLE_KINDS:
            leaf = self._leaf(replace(first, kind=kind))
            unclaimed = set(nodes.indices_in(leaf)) if leaf else set()
            for header in (replace(subject, kind=kind) for subject in subjects.values()):
                own = unclaimed.intersection(self._indices_for(header, leaf))
                unclaimed -= own
                if own and header_key(header) not in drafted:
                    yield self._table(_NEIGHBOUR.format(kind, min(own)), header, sorted(own))
            if unclaimed:
                path, header = _NEIGHBOUR.format(kind, min(unclaimed)), replace(first, kind=kind)
                yield replace(self._reader.table(path, header, leaf, sorted(unclaimed)), is_of_another_problem=True)

    def _entry(self, decision: Decision, waiting: set[Size]) -> Entry:
        entry = decision.entry()
        if entry.cause == Reason.TAKES_OVER:  # for the user the size had a row, whichever table that lies in
            entry = replace(entry, outcome=Outcome.REPLACED)
        if entry.outcome in WINNING and entry.size in waiting:
            found = self._refit.recogniser.recognise(decision.offer.kernel)
            return _waiting(entry, found.reason if isinstance(found, Waiting) else _NO_ROW_OF_ITS_OWN)
        return entry


def _rows_of(partials: Sequence[Partial]) -> list[IncomingRow]:
    return [
        IncomingRow(row.size[: logic.header.size_length], logic.solutions[row.position], partial.efficiency(row))
        for partial in partials
        for logic in [partial.logic]
        for row in logic.rows
    ]


def _in_use(logic: Logic) -> Sequence[Solution]:
    if logic.header.kind not in TABLE_KINDS:
        return logic.solutions
    return [logic.solutions[position] for position in sorted({row.position for row in logic.rows})]


def _waiting(entry: Entry, why: str) -> Entry:
    return entry.remarking(Remark.WAITS, why, served=Served.NO)


def _applied(base: Table, merged: Merged, entries: list[Entry], fitted: Fitted) -> Applied:
    header, added = base.header, fitted.kernels_reused
    change = FileChange(
        path=base.path,
        architecture=header.architecture,
        kind=header.kind,
        status=Status.CHANGED if fitted.live or added else Status.UNCHANGED,
        entries=entries,
        rows=(len(base.rows), len(merged.table.rows)),
        solutions=(len(base.kernels), len(base.kernels) + added),
    )
    return Applied(header, [], change, fitted, merged.notes, merged.gaps, merged.noise, merged.overlap)


def _split_exact_rows(pair: ReadPair, settings: MergeSettings) -> tuple[list[Partial], list[Partial]]:
    """The partials' rows that stay, and as Equality logic those that bring another kernel to an installed row.

    A table without batches cannot tell for which batch its rows were tuned. An exact row changes no other size.
    """
    screened = in_one_unit(screen(pair), settings)
    Faults([fault for found in screened.skipped.values() for fault in found]).raise_any()
    base, length = screened.base, pair.header.size_length
    solutions_at, repeats = defaultdict(set), set()
    for row in base.rows:  # it faces the partials, so it has each row under the sizes that it could be for
        if not has_any_batch(row.size):
            repeats.add((row.size, base.kernels[row.position].solution, row.efficiency))
            solutions_at[row.size].add(base.kernels[row.position].solution)
    staying, moving = [], []
    for partial in screened.partials:
        logic, checked = partial.logic, replace(partial, efficiency_scale=partial.efficiency_scale or 1)
        harmless: list[Row] = []
        exact: list[Row] = []
        for row in logic.rows:
            size, solution = row.size[:length], logic.solutions[row.position]
            is_harmless = solutions_at[size] <= {solution} or (size, solution, partial.efficiency(row)) in repeats
            (harmless if is_harmless else exact).append(row)
        if harmless or not exact:  # a run with no rows may still tell of failures
            staying.append(replace(checked, logic=replace(logic, rows=tuple(harmless))))
        if exact:
            as_equality = replace(logic, header=replace(logic.header, kind=Kind.EQUALITY), rows=tuple(exact))
            moving.append(replace(checked, logic=as_equality))
    return staying, moving
