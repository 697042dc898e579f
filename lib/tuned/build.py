"""The tables of a tuned folder, as a function of one install and one record."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from tunemerge.gemm.kind import TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.installed.editing import EditedFile, Fitting
from tunemerge.installed.indices import Located, Place, tables_at
from tunemerge.installed.install import Install
from tunemerge.installed.kernel_names import NEW_INDEX, is_same_kernel
from tunemerge.installed.routes import leaf_for
from tunemerge.installed.tables import (
    UNMEASURED,
    KindTags,
    NamedRow,
    add_shortcuts,
    put_listed,
    put_rows,
    take_out,
    takes_rows,
)
from tunemerge.library import nodes
from tunemerge.library.nodes import Property, TableRow
from tunemerge.merging.ledger import are_comparable
from tunemerge.tuned.placing import Answer, Obstacle, Placer
from tunemerge.tuned.ranges import add_ranges
from tunemerge.tuned.record import Line, LineKind, by_subject
from tunemerge.util.packing import pack

_MOST_ROUNDS = 3  # a shortcut can come in front of another result's row, which then needs one too


class Built(NamedTuple):
    library: Install  # with the edited files in the place of the installed ones
    digests: dict[str, str]  # of those files
    live: dict[Line, Located]
    obstacles: dict[Line, Obstacle]  # of each other line that is no ban
    rivals: dict[Line, Line]  # for one that gives way, the line that has its row
    installed_picks: dict[Line, list[Answer]]  # what the install gives the calls of each live search
    picks: dict[Line, list[Answer]]  # and what they get now
    size_counts: dict[Line, int]  # of each live range


def build(placer: Placer, tags: KindTags, lines: Sequence[Line], folder: Path, is_trial: bool = False) -> Built:
    """Writes the files that differ from the install's into `folder`. `placer` knows the record's bans.

    A trial is only for asking. It keeps the records of banned kernels, so that they can still be recognised.
    """
    live, obstacles, rivals = _choose(placer, tags, [line for line in lines if line.entry != LineKind.BAN])
    installed_picks = placer.picks_by_line(placer.install, _searches(live))
    by_file: dict[str, list[Line]] = defaultdict(list)
    for line, solution in live.items():
        if line.entry != LineKind.SEARCH or not has_its_row(solution, installed_picks[line]):
            by_file[solution.place.file_name].append(line)
    banned = defaultdict(set)
    for solution in (each for own in placer.banned.values() for each in own):
        banned[solution.place.file_name].add(solution.solution_index)
    fitting = Fitting(placer.install, folder, is_trial)
    for file_name in sorted({*by_file, *banned}):
        with fitting.editing(file_name) as edited:
            live |= {line: _with_an_index(live[line], edited) for line in by_file[file_name]}
            _put(edited, tags, [(line, live[line]) for line in by_file[file_name] if line.entry != LineKind.RANGE])
            take_out(edited.library.tree, banned[file_name], edited.library.path)
            edited.removed = set() if is_trial else banned[file_name]
    fitting.extend_mappings()
    picks = _with_shortcuts(placer, fitting, _searches(live))
    size_counts = {}
    for line, outcome in add_ranges(placer, fitting, live).items():
        if isinstance(outcome, Obstacle):
            obstacles[line] = outcome
            del live[line]
        else:
            size_counts[line], picks[line] = outcome
    return Built(fitting.edited, fitting.digests, live, obstacles, rivals, installed_picks, picks, size_counts)


def _searches(live: dict[Line, Located]) -> dict[Line, Located]:
    return {line: solution for line, solution in live.items() if line.entry == LineKind.SEARCH}


def is_picked(solution: Located, picks: Sequence[Answer]) -> bool:
    return all(pick.is_of(solution) for pick in picks)


def has_its_row(solution: Located, picks: Sequence[Answer]) -> bool:
    return is_picked(solution, picks) and all(pick.has_own_row for pick in picks)


def row_of(line: Line, solution: Located) -> tuple[object, ...]:
    """A key for lines that share one row of the library, such as one size with and without a bias."""
    place = solution.place
    tables = place.file_name if place.file_name != place.root else place
    return tables, pack(solution.record["problemType"]), line.table, line.sides


def _choose(
    placer: Placer, tags: KindTags, lines: Sequence[Line]
) -> tuple[dict[Line, Located], dict[Line, Obstacle], dict[Line, Line]]:
    """Where two lines want one row, or one call, the newer has it."""
    found: dict[Line, Located] = {}
    obstacles: dict[Line, Obstacle] = {}
    # By part, so that each is read once.
    for group in sorted(
        by_subject(lines).values(), key=lambda own: (own[0].problem, own[0].kernel.problem, own[0].kernel.hardware)
    ):
        placed = {line: placer.place(line) for line in group}
        obstacles |= {line: each for line, each in placed.items() if isinstance(each, Obstacle)}
        own = {line: each for line, each in placed.items() if isinstance(each, Located)}
        if own and (obstacle := _obstacle_in_table(placer, tags, own)):
            obstacles |= dict.fromkeys(own, obstacle)
        else:
            found |= own
    rivals = {}
    holders: dict[object, list[Line]] = defaultdict(list)  # of each row, and of each call
    for line in sorted((line for line in lines if line in found), key=lambda line: -line.revision):
        has_a_row = line.table not in TABLELESS_KINDS and line.entry != LineKind.RANGE
        claims: list[object] = [row_of(line, found[line])] if has_a_row else []
        claims += [(line.problem, line.sides, line.call)] if line.entry == LineKind.SEARCH else []
        others = (other for claim in claims for other in holders[claim])
        if rival := next((other for other in others if _exclude_each_other(line, other, found)), None):
            obstacles[line], rivals[line] = Obstacle.GIVES_WAY, rival
        else:
            for claim in claims:
                holders[claim].append(line)
    return {line: found[line] for line in lines if line not in obstacles}, obstacles, rivals


def _exclude_each_other(first: Line, second: Line, found: dict[Line, Located]) -> bool:
    """They have one row or one call. A key may have several rows of one merge, and a call runs on several GPUs."""
    if first.entry == second.entry == LineKind.ROW:
        return False
    if first.entry == second.entry and is_same_kernel(found[first].record, found[second].record):
        return False
    is_one_gpu = first.cu_count == second.cu_count or None in (first.cu_count, second.cu_count)
    return is_one_gpu or row_of(first, found[first]) == row_of(second, found[second])


def _obstacle_in_table(placer: Placer, tags: KindTags, group: dict[Line, Located]) -> Obstacle | None:
    """What keeps one key's lines out. A row from another build must be no slower than the installed ones."""
    line, solution = next(iter(group.items()))
    if line.is_for_a_call:
        return None
    library, kinds = placer.indices.library(solution.place.file_name), placer.indices.tables(solution.place)
    if not takes_rows(kinds, line.table, _properties(line), tags):
        return Obstacle.NO_TABLE
    table = leaf_for(kinds, line.table)
    if line.build != placer.install.build(line.architecture) and table:
        ours = max(each.efficiency or UNMEASURED for each in group)
        for row in _rows_with_key(table, line.size):
            record, theirs = library.solution(row["index"]), row.get("speed", UNMEASURED)
            is_rival = record["problemType"] == solution.record["problemType"]
            if is_rival and are_comparable(theirs, ours) and theirs > ours:
                return Obstacle.SLOWER
    return None


def _rows_with_key(leaf: nodes.Node, key: Size) -> list[TableRow]:
    """A build sorts each table by its keys."""
    rows, key_of = leaf["table"] if nodes.is_table(leaf) else [], itemgetter("key")
    return rows[bisect_left(rows, list(key), key=key_of) : bisect_right(rows, list(key), key=key_of)]


def _properties(line: Line) -> list[Property]:
    sides = zip(nodes.SIZE_PROPERTIES, line.sides, strict=True)
    return [{"type": name, "index": 0} for name, side in sides for _ in side]


def _with_an_index(solution: Located, edited: EditedFile) -> Located:
    if solution.solution_index != NEW_INDEX:
        return solution
    return solution._replace(packed=pack(solution.record | {"index": edited.add(solution.record)}))


def _put(edited: EditedFile, tags: KindTags, placed: Sequence[tuple[Line, Located]]) -> None:
    library = edited.with_the_added()
    groups: dict[tuple[Place, Kind, bytes], list[tuple[Line, Located]]] = defaultdict(list)
    for line, solution in placed:
        groups[solution.place, line.table, pack(solution.record["problemType"])].append((line, solution))
    for (place, kind, _), own in groups.items():
        kinds = tables_at(place, library)
        if kind in TABLELESS_KINDS:
            put_listed(kinds, kind, [solution.solution_index for _, solution in own], library, tags)
        else:
            # Searches of several calls may have found one kernel for the row that they share.
            rows = {line.size if line.entry == LineKind.SEARCH else line: _row(line, each) for line, each in own}
            table = nodes.table_node(kind, _properties(own[0][0]), list(rows.values()))
            put_rows(kinds, table, library, tags, own[0][1].record["problemType"])


def _row(line: Line, solution: Located) -> TableRow:
    row = TableRow(key=list(line.size), index=solution.solution_index)
    if line.table != Kind.GRID_BASED:
        row["speed"] = (line.entry == LineKind.ROW and line.efficiency) or UNMEASURED
    return row


def _with_shortcuts(placer: Placer, fitting: Fitting, live: dict[Line, Located]) -> dict[Line, list[Answer]]:
    """Leads each search's call to its row. Returns what those calls get in the end."""
    tried: set[Line] = set()
    for rounds_left in reversed(range(_MOST_ROUNDS + 1)):
        picks = placer.picks_by_line(fitting.edited, live)
        passed = [line for line in live if line not in tried and not has_its_row(live[line], picks[line])]
        if not (passed and rounds_left):
            break
        tried.update(passed)
        by_root = defaultdict(list)
        for line in passed:
            by_root[live[line].place.root].append(NamedRow(line.size, live[line], line.architecture))
        for root, rows in sorted(by_root.items()):
            with fitting.editing(root) as edited:
                add_shortcuts(rows, edited.library)
    return picks
