"""Which rows of earlier nights are still open tonight, and the record that tonight leaves for later ones."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import starmap
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.measurements.benchmark_run import read_run
from tunemerge.merging.ledger import Entry, Outcome, Reason
from tunemerge.merging.neighbours import Surroundings
from tunemerge.merging.open_rows import pairs_around, pairs_in
from tunemerge.merging.runs import ABSENT_DATA, UNTIMED, BenchmarkRun, Gap
from tunemerge.night.history import name_of_base, stage_record
from tunemerge.night.plan import NIGHTS, Night
from tunemerge.night.rules.ban import bans_for
from tunemerge.night.state import Build, Item
from tunemerge.review.nights import (
    FOLDER,
    AcrossNights,
    BacklogRow,
    Contest,
    NightRecord,
    OpenFile,
    OpenRow,
    State,
    Totals,
    contested_in,
    deflated,
    number_in,
)
from tunemerge.review.records import Move, Review
from tunemerge.review.successors import Loss, aftermath
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, InputError

_Kernels = tuple[str, ...]  # ids
_NOT_BY_THE_FIGURES = (Reason.DECIDED_BEFORE, Reason.OLD, Reason.HELD, Reason.HELD_IN_BASE)


def across_nights(night: Night, build: Build, review: Review) -> AcrossNights:
    """Stages tonight's record too. A record that cannot be read is bad input."""
    if not night.config.history:
        return AcrossNights()
    faults = Faults()
    earlier, tonight = _EarlierNights(night, faults), _Tonight(night, build, review)
    backlog, settled, settled_tonight = [], {}, 0
    for path, rows in sorted(earlier.unsettled.items()):
        with faults.collect():
            file = _FileTonight(tonight, path, list(rows.values()))
            still_open = file.still_open(earlier.on_this_base)
            if contests := file.settled():
                settled[path] = list(contests)
            left = [each for each in still_open if each.row.contest not in contests]
            backlog += [BacklogRow(path, each.file.kind, each.row, each.since, each.record) for each in left]
            settled_tonight += len(still_open) - len(left)
    if night.config.on_bad_input == "stop":
        faults.raise_any()
    review.skipped += faults.messages
    opened = dict(tonight.opened())
    totals = _totals(night, build, review, sum(len(each.rows) for each in opened.values()))
    stage_record(night, NightRecord(base=name_of_base(night.base), totals=totals, opened=opened, settled=settled))
    return AcrossNights([*earlier.totals, (None, totals)], backlog, settled_tonight)


def _totals(night: Night, build: Build, review: Review, rows_left_open: int) -> Totals:
    entries = [entry for change in review.changes for entry in change.entries]
    deltas = [delta for entry in entries if (delta := entry.gain_percent) is not None]
    return Totals(
        rows_added=sum(entry.outcome == Outcome.ADDED for entry in entries),
        rows_replaced=sum(entry.outcome == Outcome.REPLACED for entry in entries),
        rows_left_open=rows_left_open,
        rows_measured=len(deltas),
        mean_delta_percent=100 * math.expm1(fmean(math.log1p(each / 100) for each in deltas)) if deltas else None,
        worst_delta_percent=min(deltas, default=None),
        best_delta_percent=max(deltas, default=None),
        kernels_added=sum(len(change.kernels_added) for change in review.changes),
        kernels=_kernel_count(night, build),
    )


class _CountKey(Key, frozen=True):
    digest: str


def _kernel_count(night: Night, build: Build) -> int | None:
    def count(file: LogicFile) -> int:
        return night.cache.memo(_CountKey(file.digest), int, lambda: len(file.load(night.cache).solutions))

    if not (night.config.compile.fit and build.compiler):
        return sum(len(summary.stored_indices) for summary in build.summaries.values())
    try:  # fitting translates nothing, and reads only the files that change
        return sum(map(count, build.compiler.choose(build.tree)[0]))
    except InputError:
        return None


class _Unsettled(NamedTuple):
    """A row as the last night that left it open has it."""

    row: OpenRow
    file: OpenFile
    record: str
    since: int


class _EarlierNights:
    """The history's records, read in their order."""

    def __init__(self, night: Night, faults: Faults) -> None:
        self.totals: list[tuple[int | None, Totals]] = []
        self.unsettled: dict[str, dict[tuple[Contest, State, _Kernels], _Unsettled]] = defaultdict(dict)
        self.on_this_base: set[str] = set()  # the records since which the base has not changed
        base = name_of_base(night.base)
        for file in night.other_inputs.get(NIGHTS, ()):
            with faults.collect():
                record = NightRecord.decode(file.read(), _label(file.path))
                self._add(record, file.path)
                self.on_this_base = self.on_this_base | {file.path} if record.base == base else set()

    def _add(self, record: NightRecord, name: str) -> None:
        number = number_in(name)
        self.totals.append((number, record.totals))
        for path, contests in record.settled.items():
            settled = set(contests)
            self.unsettled[path] = {key: each for key, each in self.unsettled[path].items() if key[0] not in settled}
        for path, file in record.opened.items():
            own, without_rows = self.unsettled[path], replace(file, rows=[])
            for row in file.rows:
                key = row.contest, row.state, row.left_with
                own[key] = _Unsettled(row, without_rows, name, own[key].since if key in own else number)


def _label(record: str) -> str:
    return f"{FOLDER}/{record} in the history"


class _RowsKey(Key, frozen=True):
    digest: str
    sizes: list[Size]


def _kernels_of_rows(file: LogicFile, sizes: list[Size], store: Cache) -> list[_Kernels]:
    logic, found = file.load(store), {size: set[str]() for size in sizes}
    kernels, length = kernels_of(logic), file.header.size_length
    for row in logic.rows:
        if (own := found.get(row.size[:length])) is not None:
            own.add(kernels[row.position].id)
    return [tuple(sorted(ids)) for ids in found.values()]


class _Tree:
    """The base, or the release."""

    def __init__(self, night: Night, build: Build, tree: Sequence[LogicFile]) -> None:
        self._night, self._compiler, self._files = night, build.compiler, {file.path: file for file in tree}

    @cached_property
    def _surroundings(self) -> Surroundings | None:
        if not self._compiler:
            return None
        built = self._compiler.choose(list(self._files.values()))[0]
        return Surroundings(self._compiler.target_name, self._night.custom_kernels, built, self._night.cache)

    def kernels_at(self, item: Item, rows: Sequence[OpenRow]) -> list[_Kernels]:
        """For each row, the kernels of its size. A flagged size need have no row, so the runtime is asked for it."""
        store = self._night.cache
        flagged = sorted({row.size for row in rows if row.state == State.FLAGGED})
        others = sorted({row.size for row in rows if row.state != State.FLAGGED})
        picked: dict[Size, _Kernels] = {}
        in_rows: dict[Size, _Kernels] = {}
        if others and (file := self._files.get(item.path)):
            key, find = _RowsKey(file.digest, others), partial(_kernels_of_rows, file, others, store)
            in_rows = dict(zip(others, store.memo(key, list[_Kernels], find), strict=True))
        if flagged and (file := item.file or item.base) and (tree := self._surroundings):
            successors = aftermath(Loss(file, flagged, []), tree, tree, [], store).successors
            picked = {each.size: (each.kernel,) for each in successors if each.kernel}
        return [(picked if row.state == State.FLAGGED else in_rows).get(row.size, ()) for row in rows]


class _Tonight:
    def __init__(self, night: Night, build: Build, review: Review) -> None:
        self.night, self._flagged = night, review.flagged
        self.items = {item.path: item for item in build.items}
        self.ledgers = {change.path: change.entries for change in review.changes}
        self.base, self.release = _Tree(night, build, build.base_tree), _Tree(night, build, build.tree)
        self.partials = {each.file.path: each for each in night.partials}
        self.data = night.benchmark_data()

    def opened(self) -> Iterator[tuple[str, OpenFile]]:
        flagged = defaultdict(list)
        for move in self._flagged:
            flagged[move.path].append(move)
        for path, item in self.items.items():
            if rows := list(dict.fromkeys(self._open_rows(item, flagged[path]))):
                kernels = self.release.kernels_at(item, rows)
                rows = [replace(row, left_with=own) for row, own in zip(rows, kernels, strict=True)]
                yield path, OpenFile(item.header.kind, rows, deflated(item.contested))

    def _open_rows(self, item: Item, flagged: Sequence[Move]) -> Iterator[OpenRow]:
        for entry in self.ledgers.get(item.path, ()):
            if entry.is_unproven or entry.outcome == Outcome.UNDECIDED:
                state = State.UNPROVEN if entry.is_unproven else State.UNDECIDED
                source = self.partials[entry.source].file.location if entry.source in self.partials else entry.source
                size = entry.size[: item.header.size_length]
                yield OpenRow(size, entry.old_kernel, entry.new_kernel, state, entry.reason, source, entry.captured > 0)
        yield from (OpenRow(move.size, *move.kernels, State.FLAGGED, move.flag, "") for move in flagged)


class _Listing(NamedTuple):
    """What a record keeps for the benchmarks of one file."""

    kernels: dict[str, Kernel]
    pairs: list[tuple[Size, str]]


class _FileTonight:
    """What tonight makes of the unsettled rows of one logic file."""

    def __init__(self, tonight: _Tonight, path: str, rows: Sequence[_Unsettled]) -> None:
        self._tonight, self._rows, self._item = tonight, rows, tonight.items.get(path)
        self._listings: dict[str, _Listing] = {}  # by record
        self._runs: dict[str, BenchmarkRun | Gap] = {}  # by partial

    def still_open(self, on_this_base: Collection[str]) -> Collection[_Unsettled]:
        """The rows whose sizes are as their nights left them, or whose releases may yet reach the base."""
        item, tonight, rows = self._item, self._tonight, self._rows
        if item is None:
            kept = [each for each in rows if each.record in on_this_base]
        elif not tonight.night.config.includes(item.header.architecture):
            kept = []
        else:
            asked = [each.row for each in rows]
            now = tonight.release.kernels_at(item, asked)
            in_base = cache(partial(tonight.base.kernels_at, item, asked))
            kept = [
                each
                for at, each in enumerate(rows)
                if _is_as_left(each.row, now[at]) or (each.record in on_this_base and now[at] == in_base()[at])
            ]
            kept = [each for each in kept if not (self._is_held(item, each.row) or self._is_banned(item, each))]
        return {(each.row.contest, each.row.state): each for each in kept}.values()

    def _is_held(self, item: Item, row: OpenRow) -> bool:
        """A hold decides an undecided row. It does nothing about one that ships."""
        numbers = [
            number
            for number, hold in enumerate(self._tonight.night.config.hold if row.state == State.UNDECIDED else ())
            if hold.fits_file(item.path, item.header.architecture)
            and hold.fits_size(row.size, item.header.size_length)
            and hold.fits_source(row.source)
        ]
        item.holds_used = list({*item.holds_used, *numbers})
        return bool(numbers)

    def _is_banned(self, item: Item, each: _Unsettled) -> bool:
        bans = bans_for(self._tonight.night, item.path, item.header.architecture)
        if not bans:
            return False
        known = self._listing(each).kernels
        return bool(bans.hits(known[name] for name in each.row.kernels if name in known))

    def settled(self) -> Collection[Contest]:
        """The contests that a partial of tonight has measured."""
        if not (item := self._item):
            return []
        sizes, offers = {each.row.size for each in self._rows}, defaultdict(list)
        for entry in self._tonight.ledgers.get(item.path, ()):
            if (size := entry.size[: item.header.size_length]) in sizes and entry.source in self._tonight.partials:
                offers[size].append(entry)
        settled = (
            each for each in self._rows if any(self._settles(item, entry, each) for entry in offers[each.row.size])
        )
        return dict.fromkeys(each.row.contest for each in settled)

    def _settles(self, item: Item, entry: Entry, each: _Unsettled) -> bool:
        row = each.row
        if not row.kernels or entry.outcome == Outcome.UNDECIDED or entry.cause in _NOT_BY_THE_FIGURES:
            return False
        if entry.delta_percent and {entry.old_kernel, entry.new_kernel} == set(row.kernels) and not row.takes_others:
            return True
        # Where the kernel that ships has won, the ledger does not say what else the run timed.
        run = self._run(item, entry.source)
        return isinstance(run, BenchmarkRun) and self._has_timed(run, each)

    def _has_timed(self, run: BenchmarkRun, each: _Unsettled) -> bool:
        row, listing = each.row, self._listing(each)
        pairs = [(row.size, name) for name in row.kernels]
        if row.takes_others or len(pairs) == 1:  # it is open for the sizes on which it meets other kernels
            pairs += pairs_around(listing.pairs, row.kernels)

        def is_timed(size: Size, name: str) -> bool:
            kernel = listing.kernels.get(name) or self._kernels.get(name)
            return kernel is not None and any(own.speed_of(kernel) != UNTIMED for own in run.at(size, len(size)))

        return all(starmap(is_timed, pairs))

    @cached_property
    def _logic(self) -> Logic | None:
        file = self._item and (self._item.file or self._item.base)
        return file.load(self._tonight.night.cache) if file else None

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        return _by_id(self._logic)

    def _listing(self, each: _Unsettled) -> _Listing:
        if each.record not in self._listings:
            logic = contested_in(each.file, _label(each.record))
            self._listings[each.record] = _Listing(_by_id(logic), pairs_in(logic) if logic else [])
        return self._listings[each.record]

    def _run(self, item: Item, source: str) -> BenchmarkRun | Gap:
        data = self._tonight.data.get(source)
        if not (data and self._logic):
            return ABSENT_DATA
        if source not in self._runs:
            file = next(each.file for each in item.partials if each.file.path == source)
            logic = replace(file.load(self._tonight.night.cache), header=file.header)
            self._runs[source] = read_run([each.location for each in data], logic, self._logic)
            for each in data:
                each.require(files.file_digest(each.location))
        return self._runs[source]


def _by_id(logic: Logic | None) -> dict[str, Kernel]:
    return {kernel.id: kernel for kernel in kernels_of(logic)} if logic else {}


def _is_as_left(row: OpenRow, kernels: Collection[str]) -> bool:
    """A further row for the size serves other calls, and so changes nothing."""
    return set(row.left_with) <= set(kernels) if row.left_with else not kernels
