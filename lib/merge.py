"""The merge. The workflow, the commands and the API all call it, each with the context that it has.

    read -> screen -> calibrate -> contest -> guard -> result

`merging/pairing.py` has found the file that each partial belongs to. `docs/merge-rules.md` numbers the rules.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.logic.model import Logic
from tunemerge.logic.table import Table
from tunemerge.logic.tree import LogicFile
from tunemerge.measurements.benchmark_data import with_benchmark_data
from tunemerge.measurements.calibration import Calibrated, calibrate_partials
from tunemerge.measurements.decided import Precedents
from tunemerge.measurements.history import Past, Recaller
from tunemerge.measurements.machines import Machines, Overlap, Pooled
from tunemerge.measurements.noise import Noise, outdone_sources
from tunemerge.measurements.units import in_one_unit, notes_on_units
from tunemerge.merging.bans import Bans, Hits
from tunemerge.merging.contest import Decision
from tunemerge.merging.draft import Draft
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import HeldRows
from tunemerge.merging.ledger import Entry
from tunemerge.merging.leftovers import notes_on_leftovers
from tunemerge.merging.neighbours import Surroundings, may_answer_for
from tunemerge.merging.open_rows import contested_logic
from tunemerge.merging.pairing import Pair, Paired
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import Gap, notes_on_gaps
from tunemerge.merging.screening import ReadPair, Screened, read_pair, screen, with_bans, without_unbuildable
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults

_MOST_ROUNDS = 8


class FileContext(Struct, frozen=True, kw_only=True):
    """What a night knows about one file, and other callers lack."""

    held: Mapping[str, HeldRows] = {}  # by partial
    bans: Bans = Bans()  # the base is free of their kernels already
    data: Mapping[str, Sequence[File]] | None = None  # by partial, its benchmark data; None looks beside it
    past: Past | None = None
    will_be_compiled: bool = False  # for the context's target, with its custom kernels


class Context(Struct, frozen=True, kw_only=True):
    """All that a merge depends on besides its pairs. A caller may lack any of it, and never lacks a step."""

    settings: MergeSettings = MergeSettings()
    neighbours: Sequence[LogicFile | Table] = ()  # the rest of the base
    target_name: str | None = None  # None is one that knows the files
    custom_kernels: CustomKernels = CustomKernels()
    files: Mapping[str, FileContext] = {}  # by path
    machines: Machines = Machines()
    pooled: Sequence[Pooled] = ()  # what the machines' files give together: first with the base, then with each result
    cache: Cache | None = None

    @property
    def target(self) -> Target:
        return self.surroundings.target

    @property
    def surroundings(self) -> Surroundings:
        """Its target must be settled."""
        return Surroundings(str(self.target_name), self.custom_kernels, self.neighbours, self.cache)

    def among(self, pairs: Sequence[Paired]) -> "Context":
        """The same, with its target settled and only the neighbours that may answer these rivals' calls."""
        near = [each for each in self.neighbours if may_answer_for(each.header, pairs[0].header)]
        target_name = self.target_name or target_for(*(each.header for each in (*pairs, *near))).name
        built = Surroundings(target_name, self.custom_kernels).among(near, pairs[0].header).files
        return replace(self, neighbours=built, target_name=target_name)


class Merged(Struct, frozen=True, dict=True, kw_only=True):
    """What a merge makes of one file."""

    path: str
    table: Table
    decisions: list[Decision]  # one for each incoming row, in order of size
    skipped: dict[str, list[str]]  # by source, the faults of the partials that were left out
    is_touched: bool  # whether any partial brought something to merge
    is_certain: bool  # whether the runtime could be followed
    notes: list[str]
    gaps: list[tuple[Gap, str]]  # the sources whose benchmark data could not be used, and why
    noise: Noise
    banned: Hits  # the partials' kernels that were left out
    overlap: Overlap
    measured: dict[str, bytes]  # new files for the history
    holds_on_history: list[int]  # the numbers of those that kept a remembered figure back

    @property
    def logic(self) -> Logic:
        return self.table.logic_or_empty

    @cached_property
    def ledger(self) -> list[Entry]:
        return [decision.entry() for decision in self.decisions]

    @property
    def faults(self) -> list[str]:
        return [fault for found in self.skipped.values() for fault in found]

    @property
    def losses_by_reuse(self) -> list[float]:
        return [each.offer.given_up for each in self.decisions if each.offer.given_up is not None]

    def contested(self) -> Logic:
        """The kernels of each row that only a benchmark can settle."""
        open_rows = (each for each, entry in zip(self.decisions, self.ledger, strict=True) if entry.needs_benchmark)
        return contested_logic(self.table.header, open_rows)


class _Contested(NamedTuple):
    screened: Screened
    recaller: Recaller
    precedents: Precedents
    calibrated: Calibrated
    draft: Draft


def merge_rivals(pairs: Sequence[Pair | ReadPair], context: Context, faults: Faults | None = None) -> list[Merged]:
    """Merges the partials of files whose rows can take each other's sizes, as `rival_groups` gives them.

    A bad partial is left out, and named in its file's result. A base that cannot be read goes to `faults`, or
    without those raises `InputError`.
    """
    context = context.among(pairs)
    files, unread = [], Faults() if faults is None else faults
    for pair in pairs:
        with unread.collect():
            own = context.files.get(pair.path, FileContext())
            read = with_benchmark_data(read_pair(pair, own.held, context.cache), own.data)
            read = without_unbuildable(with_bans(read, own.bans), context.surroundings, own.will_be_compiled)  # 11
            screened = in_one_unit(screen(read), context.settings)  # rules 1 and 5
            files.append(_contest(pair.path, screened, own.past, context, next(iter(context.pooled), {})))
    if faults is None:
        unread.raise_any()
    _guard(files, context)
    for pooled in context.pooled or [{}]:
        _settle(files, context, pooled)
    return [_result(each, context) for each in files]


def _contest(path: str, screened: Screened, past: Past | None, context: Context, pooled: Pooled) -> _Contested:
    settings = context.settings
    recaller = Recaller(past, screened.base.header.size_length, context.cache)
    precedents = Precedents(past, screened, settings, recaller.faults)  # rule 12
    calibrated = calibrate_partials(precedents.marked(), settings, pooled.get(path, {}), recaller)  # 9
    draft = Draft(path, screened.kernels, calibrated.partials, calibrated.evidence, settings)  # rules 2, 3 and 5
    return _Contested(screened, recaller, precedents, calibrated, draft)


def _guard(files: Sequence[_Contested], context: Context) -> None:
    if drafts := [each.draft for each in files if each.draft.has_rows]:
        from tunemerge.merging.guard import guard  # NumPy is slow to import

        guard(drafts, context.surroundings)  # rule 4


def _once_more(file: _Contested, context: Context, pooled: Pooled) -> _Contested:
    """A trial merge of the same partials into the file's present result."""
    return _contest(file.draft.path, file.screened.over(file.draft.finish()[0]), None, context, pooled)


def _settle(files: Sequence[_Contested], context: Context, pooled: Pooled) -> None:
    """Takes the rows that a second merge would take, so that merging twice is merging once.

    The estimates rest on the base's rows, and may not outlive those. A history remembers the decisions instead.
    """
    drafts = {each.draft.path: each.draft for each in files}
    while any(each.draft.rests_on_estimates and not each.recaller.past for each in files):
        trials = [_once_more(each, context, pooled) for each in files]
        if any(trial.draft.winners for trial in trials):
            _guard(trials, context)
        if not sum(drafts[trial.draft.path].clear(offer) for trial in trials for offer in trial.draft.winners):
            return
        _guard(files, context)


def _result(file: _Contested, context: Context) -> Merged:
    screened, recaller, precedents, calibrated, draft = file
    table, decisions = draft.finish()
    taking_part = [partial for partial in calibrated.partials if not partial.held]
    measured, overlap = {}, Overlap()
    if draft.path in context.machines.paths:
        latest = _once_more(file, context, {}) if context.pooled and not recaller.past else file
        overlap = Overlap.of(latest.calibrated, context.settings)
    if recaller.past:
        from tunemerge.measurements.history_files import new_files  # PyArrow is slow to import

        measured = new_files(calibrated, recaller.past) | precedents.new_files(table)
    return Merged(
        path=draft.path,
        table=table,
        decisions=decisions,
        skipped=screened.skipped | recaller.skipped,
        is_touched=draft.is_touched(table),
        is_certain=not draft.doubt,
        notes=[
            *draft.notes(),
            *notes_on_units(draft.path, taking_part),
            *notes_on_leftovers(draft.path, screened.base, table, context.surroundings),
        ],
        gaps=sorted((partial.gap, partial.source) for partial in taking_part if partial.gap),
        noise=replace(calibrated.noise, outdone=outdone_sources(decisions)),
        banned=screened.banned,
        overlap=overlap,
        measured=measured,
        holds_on_history=sorted(recaller.holds_used),
    )


class Kept(Protocol):
    """What a caller keeps of a `Merged`. A tree's results need not fit in memory, so it may write the rest away."""

    @property
    def path(self) -> str: ...
    @property
    def overlap(self) -> Overlap: ...


class Noted(Protocol):
    @property
    def gaps(self) -> Sequence[tuple[Gap, str]]: ...
    @property
    def noise(self) -> Noise: ...
    @property
    def losses_by_reuse(self) -> Sequence[float]: ...


Group = TypeVar("Group", bound=Sequence[Paired])
Result = TypeVar("Result", bound=Kept)


def merge_all(
    groups: Sequence[Group], context: Context, share_out: Callable[[Sequence[Group], Context], Iterable[Result]]
) -> list[Result]:
    """Merges every group of rivals, and returns the results in order of path.

    `share_out` calls `merge_rivals` for the groups that it is given, in whatever processes and with whatever cache.
    Where a machine reads high or low only over several files together, those are merged again with that correction,
    and then with the one that a second merge would find.
    """
    results = {each.path: each for each in share_out(groups, context)}
    machines = context.machines
    again = [group for group in groups if any(pair.path in machines.paths for pair in group)]
    rounds: list[Pooled] = []
    while len(rounds) < _MOST_ROUNDS:
        pooled = machines.factors({path: results[path].overlap for path in machines.paths & results.keys()})
        if pooled == (rounds[-1] if rounds else {}):
            break
        rounds.append(pooled)
        results |= {each.path: each for each in share_out(again, replace(context, pooled=tuple(rounds)))}
    return [results[path] for path in sorted(results)]


def notes_on_all(results: Sequence[Noted], settings: MergeSettings) -> list[str]:
    """The notes that are said once for a whole merge."""
    return [
        *notes_on_gaps(gap for each in results for gap in each.gaps),
        *notes_on_reuse([settings], (loss for each in results for loss in each.losses_by_reuse)),
        *Noise.joined([each.noise for each in results]).notes(),
    ]
