"""Exact rows for installed solutions, and the way to them. No other size changes its kernel."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

from tunemerge.fit.indices import Located, tables_at
from tunemerge.fit.places import leaf_for
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.predicate import Predicate
from tunemerge.gemm.size import Size
from tunemerge.library import file_names, nodes
from tunemerge.library.nodes import BranchRow, NodeType, TableNode, TableRow
from tunemerge.library.reader import Library
from tunemerge.targets.base import Target, join, predicate
from tunemerge.util.packing import pack

_UNMEASURED = 0.0  # another tool's timing must never compete with a later tuning run's


class NamedRow(NamedTuple):
    size: Size
    solution: Located
    architecture: str


def add_rows(rows: Sequence[NamedRow], home: Library, target: Target) -> None:
    """Into the Equality tables of one file, in place of the rows that their problems had for these sizes."""
    groups = defaultdict(list)
    for row in rows:
        groups[pack([row.solution.place.route, row.solution.record["problemType"]])].append(row)
    for own in groups.values():
        kinds, problem = tables_at(own[0].solution.place, home), own[0].solution.record["problemType"]
        sizes = {row.size for row in own}
        table = cast(TableNode | None, leaf_for(kinds, Kind.EQUALITY))
        rivals = [row for row in table["table"] if tuple(row["key"]) in sizes] if table else []
        if table and all(home.solution(row["index"])["problemType"] == problem for row in rivals):
            staying = [row for row in table["table"] if tuple(row["key"]) not in sizes]
            table["table"] = sorted([*staying, *_table_rows(own)], key=itemgetter("key"))
        else:  # a table tries one row for a size, so that of another problem needs a table to itself
            tag = target.kind_predicates[Kind.EQUALITY]
            kinds["rows"].insert(0, {"predicate": predicate(tag), "library": _table(own)})


def add_shortcuts(rows: Sequence[NamedRow], root: Library) -> None:
    """Leads the calls of just these rows straight to their part, past the parts that the runtime would try first.

    A row cannot go into such an earlier part instead, since its kernel is not in that part's code object.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[pack([row.solution.place.home, _hardware(row)])].append(row)
    for own in groups.values():
        home = own[0].solution.place.home
        is_part = home != own[0].solution.place.root
        leaf = nodes.PlaceholderNode(type=NodeType.PLACEHOLDER, value=file_names.base_stem(home)) if is_part else None
        by_solution = defaultdict(list)
        for row in own:
            by_solution[row.solution.solution_index].append(row)
        if leaf:
            below: list[BranchRow] = [
                {"predicate": join("Or", list(map(_calls, by_solution.values()))), "library": leaf}
            ]
        else:
            below = [{"predicate": _calls(each), "library": _table(each)} for each in by_solution.values()]
        shortcut = nodes.RowsNode(type=NodeType.PROBLEM, rows=below)
        cast(nodes.RowsNode, root.tree)["rows"].insert(0, {"predicate": _hardware(own[0]), "library": shortcut})


def _hardware(row: NamedRow) -> Predicate:
    first_turn = cast(Predicate, row.solution.place.route[0])
    is_fallback = not nodes.architectures_on((first_turn,))
    return predicate("AMDGPU", predicate("Processor", row.architecture)) if is_fallback else first_turn


def _calls(rows: Sequence[NamedRow]) -> Predicate:
    """Holds for the calls of these sizes that their one solution accepts."""
    sizes = [
        join("And", [predicate("SizeEqual", number, index=axis) for axis, number in enumerate(row.size)])
        for row in rows
    ]
    accepted: Any = rows[0].solution.record["problemPredicate"]
    return join("And", [accepted, join("Or", sizes)])


def _table(rows: Sequence[NamedRow]) -> TableNode:
    properties: list[nodes.Property] = [{"type": name, "index": 0} for name in nodes.SIZE_PROPERTIES]
    return nodes.table_node(Kind.EQUALITY, properties, sorted(_table_rows(rows), key=itemgetter("key")))


def _table_rows(rows: Sequence[NamedRow]) -> list[TableRow]:
    return [{"key": list(row.size), "index": row.solution.solution_index, "speed": _UNMEASURED} for row in rows]
