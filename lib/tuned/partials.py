"""Putting partial results into an installed library, with no logic tree. The library's own tables are the base."""

import functools
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.installed.install import Install
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.recognise import Record, SameSolution, Waiting
from tunemerge.installed.refit import Fitting, LogicChange, Refit, all_held
from tunemerge.installed.routes import leaf_for, problem_test
from tunemerge.installed.stand_ins import (
    Figures,
    InstalledTable,
    Offered,
    StandIns,
    index_of,
    keeps_whole_sizes,
    split_exact_rows,
)
from tunemerge.library import file_names, nodes
from tunemerge.logic.headers import header_key, subject_of
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.logic.tree import LogicFile
from tunemerge.measurements.benchmark_data import find_data, with_data_beside
from tunemerge.measurements.benchmark_run import timed_solutions
from tunemerge.measurements.noise import Noise
from tunemerge.measurements.units import in_one_unit
from tunemerge.merge import judge
from tunemerge.merging.contest import Decision
from tunemerge.merging.draft import Draft, Merged
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Fitted, Outcome, Reason, Remark, Served, Status, Swap
from tunemerge.merging.neighbours import Surroundings, rivalry_of
from tunemerge.merging.partials import Partial, unusable
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import Incoming
from tunemerge.review.diff import installed_swap, kernel_moves
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.select import Choice, Selector
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import FrozenMap

BAN_WORDS = "by `apply --ban`"
_NO_PLACE = "the library has no part for this problem and hardware"
_NO_ROW_OF_ITS_OWN = "it shares its key with a size whose kernel is not installed"


class Tuning(Struct, frozen=True):
    """The partials for one table."""

    path: str  # its name in the reports
    header: Header
    partials: list[Incoming]


class Applied(Struct):
    """What became of one table."""

    header: Header | None  # of its partials; results by index have none
    homes: list[str]  # the installed files that hold it
    change: FileChange
    fitted: Fitted
    notes: list[str]
    gaps: list[tuple[Gap, str]] = []
    noise: Noise = Noise()


class Recorded(NamedTuple):
    """What a tuned folder's record knows, and its tables do not show."""

    is_banned: Callable[[str, Record], bool]  # for a file, and a solution of it
    figures: Figures


class _InMemory(LogicFile, frozen=True):
    logic: Logic

    def load(self, *, allow_retired: bool = False) -> Logic:
        return self.logic


def tunings_of(partials: Sequence[Incoming], target: Target) -> list[Tuning]:
    by_table = defaultdict(list)
    for partial in partials:
        by_table[header_key(partial.file.header)].append(partial)
    names: dict[object, str] = {}  # of each problem on its hardware
    tunings = []
    for _, own in sorted(by_table.items(), key=lambda item: repr(item[0])):
        header = replace(min((each.file.header for each in own), key=repr), quoted_architecture=None)
        if subject_of(header) not in names:
            cu_count = f"_{header.cu_count}cu" if header.cu_count else ""
            name = f"{header.architecture}{cu_count}/{target.problem_name(target.problem(header))}"
            names[subject_of(header)] = f"{name} ({len(names)})" if name in names.values() else name
        tunings.append(Tuning(f"{names[subject_of(header)]}/{header.kind}", header, own))
    return sorted(tunings, key=lambda tuning: tuning.path)


class Applier:
    def __init__(
        self, homes: PartFinder, target: Target, custom_kernels: CustomKernels, settings: MergeSettings
    ) -> None:
        self._homes, self._target, self._custom_kernels, self._settings = homes, target, custom_kernels, settings

    def apply(self, tunings: Sequence[Tuning], fitting: Fitting, recorded: Recorded, faults: Faults) -> list[Applied]:
        """Bad partials go to `faults`."""
        by_home: dict[str, list[Tuning]] = defaultdict(list)
        results: dict[str, Applied] = {}
        for tuning in tunings:
            with faults.collect():
                for name in (names := self._homes.of(tuning.header)):
                    by_home[name].append(tuning)
                if not names:
                    results[tuning.path] = self._without_a_home(tuning)
        for name in sorted(by_home):
            with faults.collect(), fitting.editing(name) as refit:
                file = _PartMerge(refit, self._target, self._custom_kernels, self._settings, recorded.figures)
                for applied in file.apply(by_home[name], functools.partial(recorded.is_banned, name)):
                    results.setdefault(applied.change.path, applied).homes.append(name)
        fitting.extend_mappings()
        return [results[path] for path in sorted(results)]

    def _without_a_home(self, tuning: Tuning) -> Applied:
        draft = Draft(Logic(header=tuning.header, path=tuning.path), _load(tuning), self._settings)
        draft.raise_any()
        merged = draft.finish()
        entries = [_waiting(entry, _NO_PLACE) if entry.outcome in WINNING else entry for entry in merged.ledger]
        return _applied(tuning, draft.base, merged, entries, all_held(tuning.path, merged.logic))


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

    def __init__(
        self, refit: Refit, target: Target, custom_kernels: CustomKernels, settings: MergeSettings, figures: Figures
    ) -> None:
        self._refit, self._target, self._custom_kernels, self._settings = refit, target, custom_kernels, settings
        self._stand_ins = StandIns(refit.library, figures)
        self._offered: dict[object, list[Offered]] = defaultdict(list)  # by problem and hardware

    def apply(self, tunings: Sequence[Tuning], is_banned: Callable[[Record], bool]) -> Iterator[Applied]:
        loaded = {tuning.path: [self._with_bans(each, is_banned) for each in _load(tuning)] for tuning in tunings}
        partials = self._as_installed(loaded)
        for tuning in tunings:
            self._offered[subject_of(tuning.header)] += _offers(partials[tuning.path])
        bases = {tuning.path: self._base(tuning) for tuning in tunings}
        partials = {path: in_one_unit(bases[path].logic, own) for path, own in partials.items()}
        faults = [unusable(bases[path].logic, own, self._settings) for path, own in partials.items()]
        if messages := [message for by_partial in faults for own in by_partial.values() for message in own]:
            raise InputError(*messages)
        tunings = self._with_exact_rows(tunings, partials, bases)
        drafts = {path: Draft(base.logic, partials[path], self._settings, path) for path, base in bases.items()}
        rivals = defaultdict(list)
        tunings = [tuning for tuning in tunings if drafts[tuning.path].offers or tuning.header.kind not in TABLE_KINDS]
        for tuning in tunings:
            rivals[rivalry_of(tuning.header)].append(tuning)
        for group in rivals.values():
            neighbours = list(self._neighbours(group))
            surroundings = Surroundings(self._target.name, self._custom_kernels, neighbours, self._stand_ins.records)
            judge([drafts[tuning.path] for tuning in group], surroundings)
        for tuning in tunings:
            base, merged = bases[tuning.path], drafts[tuning.path].finish()
            fitted = self._refit.apply(LogicChange(tuning.path, base.logic, base.indices, merged.logic))
            held = set(fitted.held)
            entries = [self._entry(decision, held) for decision in merged.decisions]
            applied = _applied(tuning, base.logic, merged, entries, fitted)
            yield replace(applied, change=replace(applied.change, swaps=list(self._swaps(merged.decisions, entries))))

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
        index = index_of(kernel.solution)
        found = self._refit.recogniser.recognise(kernel) if index is None else SameSolution(index)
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
                chosen[kernel.solution] = self._stand_ins.know(found.solution_index, kernel.solution)
        self._know_timed_kernels([partial.logic for own in partials.values() for partial in own if partial.run])

        def with_the_chosen(partial: Partial) -> Partial:
            solutions = tuple(chosen.get(solution, solution) for solution in partial.logic.solutions)
            return replace(partial, logic=replace(partial.logic, solutions=solutions))

        return {path: list(map(with_the_chosen, own)) for path, own in partials.items()}

    def _know_timed_kernels(self, files: Sequence[Logic]) -> None:
        """A run may have timed the installed kernel of a size, and a stand-in would not be found among its timings."""
        seen = set()
        for logic in sorted(files, key=lambda each: each.path):
            for solution in timed_solutions(find_data(logic.path) or (), logic):
                kernel = Kernel(solution, logic.header)
                if (key := (subject_of(logic.header), kernel.id)) not in seen:
                    seen.add(key)
                    if isinstance(found := self._refit.recogniser.recognise(kernel), SameSolution):
                        self._stand_ins.know(found.solution_index, solution)

    def _with_exact_rows(
        self, tunings: Sequence[Tuning], partials: dict[str, list[Partial]], bases: dict[str, InstalledTable]
    ) -> list[Tuning]:
        """Moves rows to the Equality table, where they would otherwise take an installed row's place unseen.

        A table without batches cannot tell for which batch its rows were tuned. An exact row changes no other size.
        """
        by_table = {header_key(tuning.header): tuning for tuning in tunings}
        for tuning in tunings:
            if tuning.header.kind not in TABLE_KINDS or keeps_whole_sizes(tuning.header, self._target):
                continue
            header = replace(tuning.header, kind=Kind.EQUALITY)
            splits = [split_exact_rows(partial, bases[tuning.path].logic) for partial in partials[tuning.path]]
            partials[tuning.path] = [staying for staying, _ in splits]
            if moving := [exact for _, exact in splits if exact.logic.rows]:
                path = f"{posixpath.dirname(tuning.path)}/{header.kind}"
                home = by_table.setdefault(header_key(header), Tuning(path, header, []))
                partials.setdefault(home.path, []).extend(moving)
                bases[home.path] = self._base(home)
        return list(by_table.values())

    def _base(self, tuning: Tuning) -> InstalledTable:
        header = tuning.header
        leaf = self._leaf(header)
        offered = self._offered[subject_of(header)]
        table = self._stand_ins.table(leaf, self._indices_for(header, leaf), header, self._target, offered)
        return table._replace(logic=replace(table.logic, path=tuning.path))

    def _leaf(self, header: Header) -> nodes.Node | None:
        kinds = self._refit.places.rows_by_kind(header, self._target)
        return leaf_for(kinds, header.kind) if kinds else None

    def _indices_for(self, header: Header, leaf: nodes.Node | None) -> list[int]:
        is_ours = problem_test(header, self._target)
        named = set(nodes.indices_in(leaf)) if leaf else set()
        return [index for index in sorted(named) if is_ours(self._stand_ins.problem_type(index))]

    def _neighbours(self, group: Sequence[Tuning]) -> Iterator[LogicFile]:
        """The rest of the tables that the group's calls reach: other kinds, and the rows of other problems."""
        drafted = {header_key(tuning.header) for tuning in group}
        first = group[0].header
        is_strided = first.problem.get("StridedBatched", True)
        subjects = {subject_of(tuning.header): tuning.header for tuning in group}
        sibling = _with_problem(first, StridedBatched=not is_strided)
        if self._target.part_name(sibling) == self._target.part_name(first):
            subjects.setdefault(subject_of(sibling), sibling)
        for kind in TABLE_KINDS:
            leaf = self._leaf(replace(first, kind=kind))
            unclaimed = set(nodes.indices_in(leaf)) if leaf else set()
            for subject in subjects.values():
                own = unclaimed.intersection(self._indices_for(subject, leaf))
                unclaimed -= own
                if own and header_key(replace(subject, kind=kind)) not in drafted:
                    yield self._as_file(subject, kind, sorted(own))
            if unclaimed:
                yield self._as_file(_with_problem(first, IsAnotherProblem=True), kind, sorted(unclaimed))

    def _as_file(self, subject: Header, kind: Kind, indices: list[int]) -> LogicFile:
        header = replace(subject, kind=kind)
        offered = self._offered[subject_of(header)]
        logic = self._stand_ins.table(self._leaf(header), indices, header, self._target, offered).logic
        path = f"the installed {kind} table of solution {indices[0]}"
        return _InMemory(path, path, "", 0, header, logic)

    def _entry(self, decision: Decision, held: set[Size]) -> Entry:
        entry = decision.entry()
        if decision.rival and (index := index_of(decision.rival.kernel.solution)) is not None:
            entry = replace(entry, old_kernel=f"index {index}")
        if entry.cause == Reason.TAKES_OVER:  # for the user the size had a row, whichever table that lies in
            entry = replace(entry, outcome=Outcome.REPLACED)
        if entry.outcome in WINNING and entry.size in held:
            found = self._refit.recogniser.recognise(decision.offer.kernel)
            return _waiting(entry, found.reason if isinstance(found, Waiting) else _NO_ROW_OF_ITS_OWN)
        return entry


def _offers(partials: Sequence[Partial]) -> list[Offered]:
    return [
        Offered(row.size[: logic.header.size_length], logic.solutions[row.position], partial.efficiency(row))
        for partial in partials
        for logic in [partial.logic]
        for row in logic.rows
    ]


def _in_use(logic: Logic) -> Sequence[Solution]:
    if logic.header.kind not in TABLE_KINDS:
        return logic.solutions
    return [logic.solutions[position] for position in sorted({row.position for row in logic.rows})]


def _with_problem(header: Header, **changes: object) -> Header:
    return replace(header, problem=FrozenMap(header.problem | changes))


def _waiting(entry: Entry, why: str) -> Entry:
    return entry.remarking(Remark.WAITS, why, served=Served.NO)


def _applied(tuning: Tuning, base: Logic, merged: Merged, entries: list[Entry], fitted: Fitted) -> Applied:
    header, added = tuning.header, fitted.kernels_reused
    change = FileChange(
        path=tuning.path,
        architecture=header.architecture,
        kind=header.kind,
        status=Status.CHANGED if fitted.live or added else Status.UNCHANGED,
        entries=entries,
        rows=(len(base.rows), len(merged.logic.rows)),
        solutions=(len(base.solutions), len(base.solutions) + added),
    )
    return Applied(header, [], change, fitted, merged.notes, merged.gaps, merged.noise)


def with_true_service(
    results: Sequence[Applied], library: Install, homes: PartFinder, target: Target, workspace: int | None
) -> list[Applied]:
    """A part that the runtime tries earlier may answer for a size. Only a size whose new row is picked is live."""
    by_index = [entry for applied in results if not applied.header for entry in applied.change.entries]
    named = {(entry.size, entry.new_kernel) for entry in by_index if entry.outcome in WINNING}
    checked = []
    for applied in results:
        if not (applied.header and applied.homes):
            checked.append(applied)
            continue
        selector = functools.partial(library.selector, homes.roots_of(applied.header)[0])
        entries = _checked_entries(applied, applied.header, selector, target, named, workspace)
        written = [entry for entry in entries if entry.outcome in WINNING]
        picked = {entry.size for entry in written if entry.served != Served.NO}
        fitted = replace(applied.fitted, live=[size for size in applied.fitted.live if size in picked])
        checked.append(replace(applied, change=replace(applied.change, entries=entries), fitted=fitted))
    return checked


def _checked_entries(
    applied: Applied,
    header: Header,
    open_selector: Callable[[], Selector],
    target: Target,
    named: set[tuple[Size, str]],
    workspace: int | None,
) -> list[Entry]:
    entries = list(applied.change.entries)
    served = [at for at, entry in enumerate(entries) if entry.outcome in WINNING and entry.served == Served.YES]
    if not served or header.architecture == FALLBACK or header.size_length != GEMM_SIZE_LENGTH:
        return entries
    call, sizes = ordinary_call(header, target), [entries[at].size for at in served]
    usual_call = with_usual_workspace(call._replace(workspace=workspace))
    try:
        selector = open_selector()
        choices = selector.select(call, sizes)
        usual_choices = selector.select(usual_call, sizes)
    except InputError:
        choices = usual_choices = [Choice(unknown="another part that the call reaches cannot be read")] * len(sizes)
    homes = set(map(file_names.base_stem, applied.homes))
    for at, choice, usual_choice in zip(served, choices, usual_choices, strict=True):
        entry = entries[at]
        if (entry.size, f"index {choice.index}") in named:
            entries[at] = entry.remarking(Remark.TAKEN_BY_A_SEARCH, served=Served.NO)
        else:
            entries[at] = _entry(entry, choice, usual_choice, homes)
    return entries


def _entry(entry: Entry, choice: Choice, usual_choice: Choice, homes: set[str]) -> Entry:
    if choice.unknown:
        return entry.remarking(Remark.NOT_FOLLOWED, choice.unknown, served=Served.UNKNOWN)
    if choice.library and file_names.base_stem(choice.library.path) not in homes:
        earlier = os.path.basename(choice.library.path)
        return entry.remarking(Remark.EARLIER_PART, earlier, served=Served.NO)
    if usual_choice.index != choice.index and not usual_choice.unknown:
        return entry.remarking(Remark.NEEDS_WORKSPACE, served=Served.NO)
    return entry
