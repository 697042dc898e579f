"""Adding results to a tuned folder's record, and the ledger of what became of each line."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLELESS_KINDS, Kind
from tunemerge.gemm.shape import LARGEST_SIDE
from tunemerge.gemm.size import Size
from tunemerge.installed.editing import Fitting
from tunemerge.installed.indices import Located
from tunemerge.installed.kernel_names import KernelName
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.routes import problem_test
from tunemerge.installed.tables import EXACT_ONLY
from tunemerge.library import file_names
from tunemerge.merge import Context
from tunemerge.merging.evidence import Speeds, shortfall
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Fitted, Outcome, Proof, Reason, Remark, Served, Status
from tunemerge.review.records import BanEffect
from tunemerge.targets.base import Target
from tunemerge.tuned.bans import require_every_call_served, rows_taken_out
from tunemerge.tuned.build import Built, build, has_its_row, is_picked
from tunemerge.tuned.edited_rows import EditedRow, edited_rows
from tunemerge.tuned.index_results import UNFIT, SearchResult
from tunemerge.tuned.partials import Applied, Applier, Recorded, Tuning
from tunemerge.tuned.placing import Answer, Obstacle, Placer, depends_on_the_caller, whole_size
from tunemerge.tuned.ranges import Spread, searches_at_the_ends, spread_over_ranges
from tunemerge.tuned.record import OWN_SEARCH, Line, LineKind, as_newest, by_subject, in_order, joined
from tunemerge.tuned.searches import (
    Decided,
    Winner,
    against_the_present,
    beaten_by_the_default,
    contest,
    entry_for,
    refusal,
)
from tunemerge.util.packing import pack

_NAME_SHOWN = 80  # characters
_LACKS_ITS_KERNEL = (Obstacle.GONE, Obstacle.SEVERAL, Obstacle.UNKNOWN_RELEASE, Obstacle.NO_TABLE)


class Finished(NamedTuple):
    built: Built
    tables: list[Applied]  # the ledger of the lines, without the partials'
    bans: list[BanEffect]
    to_tune_again: dict[Line, Obstacle]  # with a range's ends in its place
    ranges: dict[str, dict[Size, int]]  # by table, for how many sizes each counts


class RecordUpdate:
    """The record of one run of `apply`. `placer` knows its bans, and `scratch` is a folder for trials."""

    def __init__(self, placer: Placer, target: Target | None, lines: Sequence[Line], scratch: Path) -> None:
        self._placer, self._scratch = placer, scratch
        self._tags = target.kind_predicates if target else EXACT_ONLY
        self._earlier = self.lines = in_order(lines)
        self._winners: dict[Line, Winner] = {}
        self._decided: list[Decided] = []
        self._defaults: Sequence[Line] = ()
        self._of_partials: set[Line] = set()  # which the merge's own ledger tells of
        self._unfit: dict[Line, Obstacle] = {}

    @cached_property
    def _present(self) -> Built:
        """The library as the record has it before this run's results."""
        return build(self._placer, self._tags, self._earlier, self._scratch / "present", is_trial=True)

    @property
    def has_compared_times(self) -> bool:
        return any(each.proof for each in self._winners.values()) or any(each.entry.proof for each in self._decided)

    def add_partials(
        self, parts: PartFinder, tunings: Sequence[Tuning], context: Context, architectures: Collection[str]
    ) -> list[Applied]:
        """Merges them into a trial of the present tables, and records the rows that this changes."""
        present, folders = self._present, count()
        figures = {(each.solution_index, line.size): line.efficiency for line, each in present.live.items()}

        def new_trial() -> Fitting:
            folder = self._scratch / f"merged-{next(folders)}"
            return Fitting(present.library, folder, is_trial=True)

        applier = Applier(parts, context, new_trial, Recorded(self._placer.is_banned, figures))
        tables = applier.apply(tunings)
        entries = defaultdict(list)
        for table in tables:
            for entry in (entry for entry in table.change.entries if entry.outcome in WINNING):
                for name in table.files:
                    entries[name, table.change.kind, *_without_batch(entry.size)].append((table, entry))
        earlier = {(line.subject, line.kernel): line for line in present.live}
        lines = []
        sizes = [entry.size for table in tables for entry in table.change.entries]
        for row in edited_rows(self._placer, present.library, applier.fitting.edited, sizes, architectures):
            if row.is_new:
                key = (row.solution.place.file_name, row.line.table, *_without_batch(row.line.size))
                lines.append(self._with_evidence(row, entries[key], context.target))
            else:
                lines.append(earlier.get((row.line.subject, row.line.kernel), replace(row.line, source="the library")))
        offered = {
            (table.change.architecture, _without_batch(entry.size))
            for table in tables
            for entry in table.change.entries
        }
        contested = (line for line in present.live if (line.architecture, _without_batch(line.size)) in offered)
        self._of_partials = {*self._add(lines), *(line for line in contested if line.entry == LineKind.ROW)}
        return tables

    def _with_evidence(self, row: EditedRow, entries: Sequence[tuple[Applied, Entry]], target: Target) -> Line:
        line, problem = row.line, pack(row.solution.record["problemType"])
        for table, entry in entries:
            header = table.header
            is_its_table = header and header.cu_count == line.cu_count and problem_test(header, target)(problem)
            if (
                is_its_table
                and line.size in (entry.size, _without_batch(entry.size))
                and entry.size in table.fitted.live
            ):
                new, old = (
                    float(each) if each and each > 0 else None for each in (entry.new_efficiency, entry.old_efficiency)
                )
                efficiency = new if line.table == Kind.GRID_BASED else line.efficiency  # a grid has no figures
                return replace(line, source=entry.source, efficiency=efficiency, efficiency_before=old)
        return replace(line, source="logic" if line.table in TABLELESS_KINDS else "the library")

    def add_searches(self, searches: Sequence[SearchResult], defaults: Sequence[Line], min_gain: float) -> None:
        present, self._defaults = self._present, defaults
        winners, losers = contest(searches, defaults)
        winners, behind = against_the_present(winners, self._placer, present, min_gain)
        beaten = list(beaten_by_the_default(present, defaults))
        self._decided += [*losers, *behind, *beaten]
        leaving = {each.line for each in beaten}
        self.lines = [line for line in self.lines if line not in leaving]
        earlier = {(line.subject, line.kernel, line.build, line.workspace): line for line in present.live}
        new = []
        for winner in winners:
            line = winner.line
            known = earlier.get((line.subject, line.kernel, line.build, line.workspace))
            if known and known not in leaving:  # it keeps its evidence, so applying twice is applying once
                self._winners[known] = winner
            else:
                new.append(winner)
        self._winners |= zip(self._add([each.line for each in new]), new, strict=True)
        # A winner whose kernel this build lacks is kept for another, where it takes no other line's place.
        subjects = by_subject(self.lines)
        lacking = [each.line for each in searches if each.solution in _LACKS_ITS_KERNEL]
        fastest = {line.subject: line for line in sorted(lacking, key=lambda line: line.efficiency or 0)}
        self._add([line for subject, line in fastest.items() if subject not in subjects])
        self._unfit = {each.line: each.solution for each in searches if isinstance(each.solution, Obstacle)}

    def add_found(self, lines: Sequence[Line], min_gain: float) -> None:
        """Adds what a plan's searches found, each of which was compared with the kernel that it had."""
        leading = []
        for line in lines:
            old, new = line.efficiency_before, line.efficiency
            if (
                min_gain
                and old
                and new
                and old != new
                and (reason := shortfall(Speeds(old, new), min_gain, is_one_run=False))
            ):
                self._decided.append(Decided(line, None, entry_for(line, None, Outcome.REJECTED, reason)))
            else:
                leading.append(line)
        self._add_unless_known(sorted(leading, key=lambda line: (line.efficiency or 0) / (line.efficiency_before or 1)))

    def spread(self, lines: Sequence[Line], spreads: Sequence[Spread]) -> int:
        """Adds ranges round this run's winners, and round the searches among `lines`. Returns how many."""
        searches = [line for line in (*lines, *self._winners) if line.entry == LineKind.SEARCH]
        beaten = [
            replace(each.line, kernel=KernelName("")) for each in self._decided if each.line.entry == LineKind.SEARCH
        ]
        ranges = list(spread_over_ranges(searches, [*self._defaults, *beaten], spreads))
        self._add_unless_known(ranges)
        return len(ranges)

    def _add_unless_known(self, lines: Sequence[Line]) -> None:
        """Of several lines for one subject the last counts. A known one keeps its evidence and its revision."""
        known = {(line.subject, line.kernel, line.build, line.workspace) for line in self.lines}
        last = {line.subject: line for line in lines}.values()
        self._add([line for line in last if (line.subject, line.kernel, line.build, line.workspace) not in known])

    def _add(self, lines: Sequence[Line]) -> list[Line]:
        newest = as_newest(lines, self.lines)
        self.lines, _ = joined(self.lines, newest)
        return newest

    def finish(self, folder: Path, known: Collection[Line]) -> Finished:
        """Writes the library's edited files. `known` are the lines that the folder has for this very install."""
        placer = self._placer
        built = build(placer, self._tags, self.lines, folder)
        require_every_call_served(placer, built.library)
        decided = [*self._decided, *self._outcomes(built, known)]
        bans = []
        for ban, solutions in placer.banned.items():
            if ban not in known or not solutions:
                decided += rows_taken_out(placer, ban, built.library)
                kernels = sorted({f"index {each.solution_index}" for each in solutions})
                part_files = sorted({each.place.file_name for each in solutions})
                bans.append(
                    BanEffect(
                        f"The ban of {_shortened(ban.kernel.name)} on {ban.architecture}", kernels, part_files, []
                    )
                )
        served = {line.subject for line in built.live}
        unserved = {
            each.subject: (each, obstacle)
            for line, obstacle in (self._unfit | built.obstacles).items()
            if obstacle in (*_LACKS_ITS_KERNEL, *UNFIT) and line.subject not in served
            for each in (searches_at_the_ends(line) if line.entry == LineKind.RANGE else [line])
            if len(each.size) in (3, 4)
        }
        ranges: dict[str, dict[Size, int]] = defaultdict(dict)
        for line, size_count in built.size_counts.items():
            ranges[_table_name(line, built.live[line])][line.size] = 1 if LARGEST_SIDE in line.size else size_count
        return Finished(built, list(_by_table(decided)), bans, dict(unserved.values()), dict(ranges))

    def _outcomes(self, built: Built, known: Collection[Line]) -> Iterator[Decided]:
        told = [
            line for line in self.lines if line.entry != LineKind.BAN and line.size and line not in self._of_partials
        ]
        rows = {line: built.live[line] for line in told if line.entry == LineKind.ROW and line in built.live}
        before = built.installed_picks | self._placer.picks_by_line(self._placer.install, rows)
        now = built.picks | self._placer.picks_by_line(built.library, rows)
        for line in told:
            if (obstacle := built.obstacles.get(line)) is None:
                solution, winner = built.live[line], self._winners.get(line)
                if line in known and not winner:
                    entry = entry_for(line, solution, Outcome.UNCHANGED, Reason.IN_RECORD)
                    entry = replace(entry, old_kernel=entry.new_kernel, proof=Proof.SAME_KERNEL)
                elif line.entry == LineKind.RANGE:  # its figures are of a few sizes, and prove nothing for the rest
                    untimed = replace(line, efficiency=None, efficiency_before=None)
                    entry = entry_for(untimed, solution, Outcome.ADDED, Reason.NEW_SIZE)
                else:
                    entry = self._entry(line, solution, winner.present if winner else before[line])
                yield Decided(line, solution, _with_service(entry, solution, now[line]))
            elif obstacle in UNFIT:
                yield refusal(line, obstacle)
            elif obstacle in _LACKS_ITS_KERNEL:
                yield Decided(line, None, entry_for(line, None, Outcome.ADDED, Reason.LACKS_ITS_KERNEL, obstacle))
            elif obstacle == Obstacle.GIVES_WAY:
                yield Decided(
                    line, None, entry_for(line, None, Outcome.REJECTED, Reason.GIVES_WAY, built.rivals[line].source)
                )
            elif obstacle == Obstacle.COVERED:
                yield Decided(line, None, entry_for(line, None, Outcome.REJECTED, Reason.COVERED))
            elif obstacle == Obstacle.SLOWER:
                yield Decided(line, None, entry_for(line, None, Outcome.REJECTED, Reason.SLOWER))

    def _entry(self, line: Line, solution: Located, before: Sequence[Answer]) -> Entry:
        """The entry for a live line, against what its calls had."""
        winner, old = self._winners.get(line), before[0] if before else Answer(None, False, "")
        is_carried = line.build != self._placer.install.build(line.architecture)
        proof = winner.proof if winner else Proof.FIGURES if line.efficiency and line.efficiency_before else None
        proof = Proof.SAME_RUN if proof and line.tool == OWN_SEARCH else proof
        line = winner.line if winner else line
        if is_carried:
            line, proof = replace(line, efficiency_before=None), Proof.NONE
        if before and has_its_row(solution, before):
            entry = entry_for(line, solution, Outcome.UNCHANGED, Reason.IN_BASE)
        elif not old.has_own_row:
            entry = entry_for(line, solution, Outcome.ADDED, Reason.NEW_SIZE)
        elif proof in (Proof.SAME_RUN, Proof.FIGURES):
            entry = entry_for(line, solution, Outcome.REPLACED, Reason.FASTER)
        else:
            entry = entry_for(line, solution, Outcome.REPLACED, Reason.NAMED, line.tool or "the record")
            proof = Proof.NONE
        if is_carried and entry.outcome in WINNING:
            entry = entry.remarking(Remark.OTHER_LIBRARY)
        if winner and winner.search.passed_over:
            entry = entry.remarking(Remark.WINNER_PASSED_OVER, winner.search.passed_over)
        if before and is_picked(solution, before):
            proof = Proof.SAME_KERNEL
        return replace(entry, proof=proof, old_kernel=old.kernel)


def _shortened(name: str) -> str:
    return name if len(name) <= _NAME_SHOWN else f"{name[:_NAME_SHOWN]}..."


def _without_batch(size: Sequence[int]) -> tuple[int, ...]:
    return (size[0], size[1], size[3]) if len(size) == 4 else tuple(size)


def _with_service(entry: Entry, solution: Located, picks: Sequence[Answer]) -> Entry:
    if not picks or any(pick.unknown for pick in picks):
        return replace(entry, served=Served.UNKNOWN)
    if is_picked(solution, picks):
        return replace(entry, served=Served.YES)
    if depends_on_the_caller(solution.record):
        return entry.remarking(Remark.SOME_CALLS_ONLY, served=Served.UNKNOWN)
    return entry.remarking(Remark.NOT_PICKED, served=Served.NO)


def _table_name(line: Line, solution: Located | None) -> str:
    name = file_names.stem(solution.place.file_name) if solution else f"{line.types} {line.transposes}"
    path = name if name.endswith(line.architecture) else f"{name} on {line.architecture}"
    return path if line.table == Kind.EQUALITY else f"{path}/{line.table}"


def _by_table(decided: Sequence[Decided]) -> Iterator[Applied]:
    groups = defaultdict(list)
    for each in decided:
        groups[_table_name(each.line, each.solution), each.line.architecture, each.line.table].append(each)
    for (path, architecture, kind), own in sorted(groups.items()):
        entries = [
            each.entry if kind == Kind.RANGE else replace(each.entry, size=whole_size(each.entry.size)) for each in own
        ]
        entries.sort(key=lambda entry: (entry.size, entry.source, entry.new_kernel))
        is_live = (*WINNING, Outcome.UNCHANGED)
        live = sorted({entry.size for entry in entries if entry.outcome in is_live and entry.served != Served.NO})
        waiting = sorted({entry.size for entry in entries if entry.outcome in WINNING and not entry.new_kernel})
        is_changed = any(
            entry.outcome in (*WINNING, Outcome.REMOVED) and entry.size not in waiting for entry in entries
        )
        change = FileChange(
            path=path,
            architecture=architecture,
            kind=kind,
            status=Status.CHANGED if is_changed else Status.UNCHANGED,
            entries=entries,
            rows=(0, len(live)),
            solutions=(0, 0),
        )
        yield Applied(None, [], change, Fitted(path, live, waiting, 0, []), [])
