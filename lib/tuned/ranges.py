"""Ranges: which of their sizes they take, how they get into a library, and making them from results for one size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from tunemerge.gemm.shape import shapes_of, with_side
from tunemerge.gemm.size import Size
from tunemerge.installed.editing import Fitting
from tunemerge.installed.indices import Located, Place, tables_at
from tunemerge.installed.install import Install
from tunemerge.installed.tables import NamedRow, add_shortcuts, put_ranges
from tunemerge.library.record import RecordView
from tunemerge.runtime.conditions import can_hold_buffers, checked_mapping
from tunemerge.runtime.select import Selector
from tunemerge.tuned.placing import Answer, Placer, answers_for, whole_size
from tunemerge.tuned.record import Line, LineKind, over_range, sides_of
from tunemerge.util.packing import unpack

Span = tuple[int, int]  # the first and the last value of a free side
Spread = tuple[int, Span | None]  # a side, and the limits of its values
_WORKSPACE_SAMPLES = 4096
_REACH = 2  # of a result that is spread without limits, as a factor


def add_ranges(placer: Placer, fitting: Fitting, live: Mapping[Line, Located]) -> dict[Line, list[Answer]]:
    """Puts the ranges into a library that has all other lines. Returns what the first size of each then gets."""
    spans = _own_spans(placer, fitting.edited, live)
    by_place: dict[Place, list[NamedRow]] = defaultdict(list)
    for line, own in spans.items():
        by_place[live[line].place] += _rows(line, live[line], own)
    for file_name in sorted({place.file_name for place in by_place}):
        with fitting.editing(file_name) as edited:
            for place in (place for place in by_place if place.file_name == file_name):
                put_ranges(tables_at(place, edited.library), by_place[place])
    picks = _picks(placer, fitting.edited, live, spans)
    by_root: dict[str, list[NamedRow]] = defaultdict(list)
    for line, own in spans.items():
        if not all(pick.is_of(live[line]) and not pick.has_own_row for pick in picks[line]):  # an earlier part answers
            by_root[live[line].place.root] += _rows(
                line, live[line], _within_the_workspace(placer, line, live[line], own)
            )
    for root, rows in sorted(by_root.items()):
        with fitting.editing(root) as edited:
            add_shortcuts(rows, edited.library)
    return _picks(placer, fitting.edited, live, spans) if by_root else picks


def _rows(line: Line, solution: Located, spans: Iterable[Span]) -> list[NamedRow]:
    ends = ([with_side(line.ends[0], line.free_side, value) for value in span] for span in spans)
    return [NamedRow(first, solution, line.architecture, last) for first, last in ends]


def _picks(
    placer: Placer, library: Install, live: Mapping[Line, Located], spans: Mapping[Line, list[Span]]
) -> dict[Line, list[Answer]]:
    def probe(line: Line) -> Line:
        size = with_side(line.ends[0], line.free_side, _roundest(spans[line][0]))
        return replace(line, entry=LineKind.SEARCH, sides=sides_of(size))

    return dict(zip(spans, placer.picks(library, [(probe(line), live[line]) for line in spans]), strict=True))


def _roundest(span: Span) -> int:
    """The value with the most factors of two, since a kernel may take only the multiples of such a number."""
    first, last = span
    low_bits = ((first - 1) ^ last).bit_length() - 1
    return last >> low_bits << low_bits


def _own_spans(placer: Placer, library: Install, live: Mapping[Line, Located]) -> dict[Line, list[Span]]:
    """What is left of each range without the sizes that have a row of their own, and without newer ranges."""
    by_shape: dict[object, list[Line]] = defaultdict(list)
    tuned: dict[object, set[Size]] = defaultdict(set)
    for line in sorted(live, key=lambda line: (line.problem, -line.revision)):
        if line.entry == LineKind.RANGE:
            shape = with_side(line.ends[0], line.free_side, 0)
            by_shape[line.problem, line.cu_count, line.call, line.workspace, shape].append(line)
        elif len(line.size) in (3, 4):
            tuned[line.problem].add(whole_size(line.size))
    spans, problem, selector = {}, None, None
    for lines in by_shape.values():
        first = lines[0]
        if selector is None or first.problem != problem:  # a new one lets the last problem's parts go
            problem, selector = first.problem, library.selector(live[first].place.root)
        size, side = first.ends[0], first.free_side
        values = {each[side] for each in tuned[problem] if with_side(each, side, size[side]) == size}
        taken = [(value, value) for value in values | _with_own_rows(placer, selector, lines, live)]
        for line in lines:
            low, high = line.sides[side]
            if own := list(_without((low, high), taken)):
                spans[line] = own
            taken.append((low, high))
    return spans


def _with_own_rows(placer: Placer, selector: Selector, lines: Sequence[Line], live: Mapping[Line, Located]) -> set[int]:
    """The values of a shape that have a row for its call, or for another call that a range's solution would take."""
    size, side = lines[0].ends[0], lines[0].free_side
    calls = {
        repr(call): call
        for line in {live[line].place: line for line in lines}.values()
        for each in (line, replace(line, entry=LineKind.ROW))
        for call in placer.calls(each, live[line])
    }
    values = set()
    for call in calls.values():
        answers_for(selector, call, [end for line in lines for end in line.ends])  # it loads the tables that count
        sizes = [with_side(size, side, value) for value in selector.values_with_rows(size, side) if value]
        answers = answers_for(selector, call, sizes)
        values |= {each[side] for each, answer in zip(sizes, answers, strict=True) if answer.has_own_row}
    return values


def _without(span: Span, taken: Iterable[Span]) -> Iterator[Span]:
    first, last = span
    for low, high in sorted(taken):
        if low > last:
            break
        if low > first:
            yield first, low - 1
        first = max(first, high + 1)
    if first <= last:
        yield first, last


def _within_the_workspace(placer: Placer, line: Line, solution: Located, spans: Sequence[Span]) -> list[Span]:
    """A shortcut cannot ask for the workspace, and a call that it led in vain would get another part's kernel."""
    if not (mapping := checked_mapping(unpack(solution.packed, RecordView))):
        return list(spans)
    values = np.unique(np.geomspace(spans[0][0], spans[-1][1], _WORKSPACE_SAMPLES).round().astype(np.int64))
    sizes = np.tile(line.ends[0], (len(values), 1))
    sizes[:, line.free_side] = values
    fitting = values[np.logical_and.accumulate(can_hold_buffers(mapping, placer.calls(line, solution)[0], sizes))]
    end = int(fitting.max(initial=0))
    return [(first, min(last, end)) for first, last in spans if first <= end]


def spread_over_ranges(searches: Sequence[Line], defaults: Sequence[Line], spreads: Sequence[Spread]) -> Iterator[Line]:
    """Gives each size the winner of its shape's next larger search, which on real timings loses less than the nearest.

    `defaults` are the searches that the library's own choice won. Their sizes stay as they are.
    """
    limits = dict(spreads)
    by_size = {(line.problem, line.call, line.size): line for line in (*defaults, *searches)}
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
