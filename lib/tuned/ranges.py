"""Ranges: which of their sizes they take, how they get into a library, and making them from results for one size."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.shape import LARGEST_SIDE, SIDES, Span, shapes_of, with_side
from tunemerge.gemm.size import Size
from tunemerge.installed.editing import Fitting
from tunemerge.installed.indices import Located, Place, tables_at
from tunemerge.installed.install import Install
from tunemerge.installed.tables import NamedRow, add_shortcuts, put_ranges
from tunemerge.library import nodes
from tunemerge.library.record import RecordView
from tunemerge.runtime.conditions import can_hold_buffers, can_run, checked_mapping
from tunemerge.runtime.predicates import Sizes
from tunemerge.tuned.placing import Answer, Obstacle, Placer, answers_for, whole_size
from tunemerge.tuned.record import Line, LineKind, over_range, sides_of
from tunemerge.util.packing import unpack

Spread = tuple[int, Span | None]  # a side, and the limits of its values
_Shape = tuple[int, Size]  # the free side, and a size with 0 for it
_BATCH = SIDES.index("batch")
_WORKSPACE_SAMPLES = 4096
_TRIED_AT_AN_END = 64  # values of a span, among which one is sought that its kernel can run
_REACH = 2  # of a result that is spread without limits, as a factor


class RangeOutcome(NamedTuple):
    """What became of a range that the runtime can reach."""

    size_count: int  # without the sizes that rows and other ranges have
    picks: list[Answer]  # for one of those sizes


class _Share(NamedTuple):
    """The ranges of one shape, revision and solution, which go into the library as one."""

    solution: Located
    calls: list[Call]
    spans: list[Span]  # without the sizes that rows, and other ranges of the revision, have
    uncovered: dict[Line, list[Span]]  # of each range, without those of newer ranges too

    @property
    def line(self) -> Line:
        return next(iter(self.uncovered))

    def sizes(self, values: Iterable[int]) -> Sizes:
        column = np.fromiter(values, np.int64)
        sizes = np.tile(self.line.ends[0], (len(column), 1))
        sizes[:, self.line.free_side] = column
        return sizes

    def row(self, spans: Iterable[Span]) -> NamedRow:
        return NamedRow(self.line.ends[0], self.solution, self.line.architecture, self.line.free_side, sorted(spans))


def add_ranges(placer: Placer, fitting: Fitting, live: Mapping[Line, Located]) -> dict[Line, RangeOutcome | Obstacle]:
    """Puts the ranges into a library that has all other lines.

    A newer range lies in front of an older, so a size that its kernel cannot run keeps the older one's.
    """
    shares = list(_shares(placer, fitting.edited, live))
    by_place: dict[Place, dict[object, list[NamedRow]]] = defaultdict(lambda: defaultdict(list))
    by_root: dict[str, dict[object, list[NamedRow]]] = defaultdict(lambda: defaultdict(list))
    first_shortcuts: dict[object, object] = {}  # the rank at which each problem got one
    for share in sorted((share for share in shares if share.spans), key=lambda share: _rank(share.line)):
        place, problem, rank = share.solution.place, share.line.problem, _rank(share.line)
        by_place[place][rank].append(share.row(share.spans))
        # An older range's shortcut would lead past this range too.
        is_passed = first_shortcuts.get(problem, rank) != rank or not _is_tried_first(placer, share)
        if is_passed and (spans := _within_the_workspace(share)):
            first_shortcuts.setdefault(problem, rank)
            by_root[place.root][rank].append(share.row(spans))
    for file_name in sorted({place.file_name for place in by_place}):
        with fitting.editing(file_name) as edited:
            for place in (place for place in by_place if place.file_name == file_name):
                for rows in by_place[place].values():
                    put_ranges(tables_at(place, edited.library), rows)
    for root, by_rank in sorted(by_root.items()):
        with fitting.editing(root) as edited:
            for rows in by_rank.values():
                add_shortcuts(rows, edited.library)
    return _outcomes(fitting.edited, shares)


def _rank(line: Line) -> tuple[int, int]:
    """The higher goes in front. Of one revision that is the plainer call's, whose kernel may leave the other alone."""
    return line.revision, -len(line.call.features)


def _is_tried_first(placer: Placer, share: _Share) -> bool:
    return all(placer.places_for(call)[:1] == [share.solution.place] for call in share.calls)


def _shares(placer: Placer, library: Install, live: Mapping[Line, Located]) -> Iterator[_Share]:
    by_problem: dict[object, list[Line]] = defaultdict(list)
    for line in live:
        by_problem[line.problem].append(line)
    for lines in by_problem.values():
        by_shape: dict[tuple[object, _Shape], list[Line]] = defaultdict(list)
        for line in (line for line in lines if line.entry == LineKind.RANGE):
            by_shape[(line.cu_count, line.call, line.workspace), _shape(line.ends[0], line.free_side)].append(line)
        if not by_shape:
            continue
        tuned = [whole_size(line.size) for line in lines if line.entry != LineKind.RANGE and len(line.size) in (3, 4)]
        shapes = {shape for _, shape in by_shape}
        of_lines, of_rows = _values(tuned, shapes), _with_own_rows(placer, library, list(by_shape.values()), live)
        for (_, shape), own in by_shape.items():
            yield from _shares_of_a_shape(placer, own, live, of_lines[shape] | of_rows[shape])


def _shape(size: Size, side: int) -> _Shape:
    return side, with_side(size, side, 0)


def _values(sizes: Iterable[Size], shapes: Set[_Shape]) -> dict[_Shape, set[int]]:
    """The values that each shape has among the sizes."""
    values, sides = defaultdict(set), {side for side, _ in shapes}
    for size in sizes:
        for side in sides:
            if size[side] and (shape := _shape(size, side)) in shapes:
                values[shape].add(size[side])
    return values


def _with_own_rows(
    placer: Placer, library: Install, by_shape: Sequence[Sequence[Line]], live: Mapping[Line, Located]
) -> dict[_Shape, set[int]]:
    """The values of one problem's shapes that get a row of their own, for a call that a range's solution would take."""
    shapes = {_shape(own[0].ends[0], own[0].free_side) for own in by_shape}
    lines = {(line.cu_count, line.call, line.workspace, live[line].place): line for own in by_shape for line in own}
    calls = {
        repr(call): call
        for line in lines.values()
        for each in (line, replace(line, entry=LineKind.ROW))
        for call in placer.calls(each, live[line])
    }
    batches = {size[_BATCH] for side, size in shapes if side != _BATCH}

    def row_sizes() -> Iterator[Size]:
        for place in dict.fromkeys(place for call in calls.values() for place in placer.places_for(call)):
            for table in filter(nodes.is_table, nodes.leaves(placer.indices.tables(place))):
                for key in (tuple(row["key"]) for row in table["table"]):
                    if len(key) == 3:
                        yield from (with_side(whole_size(key), _BATCH, batch) for batch in batches)
                    elif len(key) == 4:
                        yield key

    keyed = _values(row_sizes(), shapes)
    sizes = [with_side(size, side, value) for (side, size), values in keyed.items() for value in values]
    selector = library.selector(live[by_shape[0][0]].place.root)
    answers = (zip(sizes, answers_for(selector, call, sizes), strict=True) for call in calls.values())
    return _values((size for own in answers for size, answer in own if answer.has_own_row), shapes)


def _shares_of_a_shape(
    placer: Placer, lines: Sequence[Line], live: Mapping[Line, Located], with_rows: Iterable[int]
) -> Iterator[_Share]:
    """Of two ranges of one revision, the narrower has the sizes that are in both."""
    side, rows = lines[0].free_side, [(value, value) for value in sorted(with_rows)]
    taken_by_any = list(rows)
    in_turn = sorted(lines, key=lambda line: (-line.revision, line.ends[1][side] - line.ends[0][side]))
    for _, peers in groupby(in_turn, key=lambda line: line.revision):
        taken_by_peers, shares = list(rows), dict[Located, _Share]()
        for line in peers:
            solution, (first, last) = live[line], line.sides[side]
            if solution not in shares:
                shares[solution] = _Share(solution, placer.calls(line, solution), [], {})
            shares[solution].spans.extend(_take(first, last, taken_by_peers))
            shares[solution].uncovered[line] = _take(first, last, taken_by_any)
        yield from shares.values()


def _take(first: int, last: int, taken: list[Span]) -> list[Span]:
    """Returns what is free from `first` to `last`, and adds it to `taken`, whose spans are sorted and apart."""
    free, at = [], max(bisect_left(taken, (first, first)) - 1, 0)
    while at < len(taken) and taken[at][0] <= last:
        low, high = taken[at]
        if low > first:
            free.append((first, low - 1))
        first, at = max(first, high + 1), at + 1
    if first <= last:
        free.append((first, last))
    for span in free:
        insort(taken, span)
    return free


def _within_the_workspace(share: _Share) -> list[Span]:
    """A shortcut cannot ask for the workspace, and a call that it led in vain would get another part's kernel."""
    if not (mapping := checked_mapping(unpack(share.solution.packed, RecordView))):
        return share.spans

    def overflow(values: Iterable[int]) -> list[bool]:
        return [not fits for fits in can_hold_buffers(mapping, share.calls[0], share.sizes(values)).tolist()]

    lowest, highest = min(share.spans)[0], max(share.spans)[1]
    samples = np.geomspace(lowest, highest, min(highest - lowest + 1, _WORKSPACE_SAMPLES)).round()
    if True not in (verdicts := overflow(samples)):
        return share.spans
    below = range(lowest, int(samples[verdicts.index(True)]))
    end = lowest + bisect_left(below, True, key=lambda value: overflow([value])[0]) - 1
    return [(first, min(last, end)) for first, last in share.spans if first <= end]


def _outcomes(library: Install, shares: Sequence[_Share]) -> dict[Line, RangeOutcome | Obstacle]:
    """Asks the finished library for one size of each range."""
    outcomes: dict[Line, RangeOutcome | Obstacle] = {}
    for (root, _), of_a_problem in groupby(shares, key=lambda share: (share.solution.place.root, share.line.problem)):
        # For each call: its sizes, and for each of those the list that takes the answer.
        asked: dict[str, tuple[Call, list[Size], list[list[Answer]]]] = {}
        for share in of_a_problem:
            of_its_calls = [asked.setdefault(repr(call), (call, [], [])) for call in share.calls]
            for line, probe in _probes(share):
                if isinstance(probe, Obstacle):
                    outcomes[line] = probe
                    continue
                size_count = sum(last - first + 1 for first, last in share.uncovered[line])
                outcomes[line] = outcome = RangeOutcome(size_count, [])
                for _, sizes, picks in of_its_calls:
                    sizes.append(probe)
                    picks.append(outcome.picks)
        selector = library.selector(root)
        for call, sizes, picks in asked.values():
            for own, answer in zip(picks, answers_for(selector, call, sizes), strict=True):
                own.append(answer)
    return outcomes


def _probes(share: _Share) -> Iterator[tuple[Line, Size | Obstacle]]:
    """For each range, one of its sizes that its kernel can run."""
    tried = [[value for span in spans for value in _to_try(*span)] for spans in share.uncovered.values()]
    sizes, call = share.sizes(value for values in tried for value in values), share.calls[0]
    runs, start = can_run(share.solution.record, call, sizes), 0
    for line, values in zip(share.uncovered, tried, strict=True):
        own, start = slice(start, start + len(values)), start + len(values)
        if not values:
            yield line, Obstacle.COVERED
        elif runs[own].any():
            yield line, tuple(sizes[own][runs[own].argmax()].tolist())
        elif can_run(share.solution.record, call._replace(workspace=None), sizes[own]).any():
            yield line, Obstacle.WORKSPACE
        else:
            yield line, Obstacle.CANNOT_RUN


def _to_try(first: int, last: int) -> list[int]:
    """The value with the most factors of two, since a kernel may take only multiples, and those near each end."""
    low_bits, values = ((first - 1) ^ last).bit_length() - 1, range(first, last + 1)
    return [last >> low_bits << low_bits, *values[:_TRIED_AT_AN_END], *values[_TRIED_AT_AN_END:][-_TRIED_AT_AN_END:]]


def searches_at_the_ends(line: Line) -> list[Line]:
    """What stands for a range in a list of sizes."""
    ends = (end for end in line.ends if LARGEST_SIDE not in end)
    return [replace(line, entry=LineKind.SEARCH, table=Kind.EQUALITY, sides=sides_of(end)) for end in ends]


def spread_over_ranges(searches: Sequence[Line], defaults: Sequence[Line], spreads: Sequence[Spread]) -> Iterator[Line]:
    """Gives each size the winner of its shape's next larger search, which on real timings loses less than the nearest.

    `defaults` are the searches that the library's own choice won. Their sizes stay as they are.
    """
    lines = [*defaults, *searches]
    # A result that states no CU count goes with those of each count.
    for cu_count in sorted({line.cu_count or 0 for line in lines} - {0}) or [0]:
        yield from _spread([line for line in lines if line.cu_count in (None, cu_count)], dict(spreads))


def _spread(of_one_gpu: Sequence[Line], limits: Mapping[int, Span | None]) -> Iterator[Line]:
    by_size = {(line.problem, line.call, line.size): line for line in of_one_gpu}
    for side, lines in shapes_of(by_size.values(), lambda line: ((line.problem, line.call), line.size), list(limits)):
        assert side is not None
        values = [line.size[side] for line in lines]
        firsts = [1, *(value + 1 for value in values[:-1])]
        if stated := limits[side]:
            lowest, highest = stated
            lasts = [*values[:-1], highest]
        else:
            lowest, highest = 1, values[-1] * _REACH
            firsts = [max(first, value // _REACH + 1) for first, value in zip(firsts, values, strict=True)]
            lasts = [
                min(value * _REACH, after - 1) for value, after in zip(values, [*firsts[1:], highest + 1], strict=True)
            ]
        for line, first, last in zip(lines, firsts, lasts, strict=True):
            if line.kernel.name and max(first, lowest) < min(last, highest):
                untimed = replace(line, efficiency=None, efficiency_before=None)
                yield over_range(untimed, side, max(first, lowest), min(last, highest))
