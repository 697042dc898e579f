"""Editing the tables of an installed library in place: its rows, the way to them, and taking solutions out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

from tunemerge.compiler.keys import key_function, key_properties
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.shape import Span
from tunemerge.gemm.size import Size
from tunemerge.installed.indices import Located
from tunemerge.installed.routes import leaf_for
from tunemerge.library import file_names, nodes
from tunemerge.library.nodes import BranchRow, ListNode, Node, NodeType, Property, RowsNode, TableNode, TableRow
from tunemerge.library.reader import Library
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target, join, predicate
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack

UNMEASURED = 0.0  # another tool's timing must never compete with a later tuning run's
KindTags = Mapping[Kind, str]  # as a target's: the kinds of table that may be made, and the predicate of each
EXACT_ONLY: KindTags = {Kind.EQUALITY: "EqualityMatching"}  # every release with rows by kind tries this first


class TableEditor:
    """Edits one table, which is made when it is first needed, and dropped when it is left empty."""

    def __init__(self, kinds: RowsNode, header: Header, target: Target, location: str) -> None:
        self._kinds, self._header, self._target, self._location = kinds, header, target, location
        self.key_of = key_function(header, target)

    def row(self, size: Size, index: int, speed: float) -> TableRow:
        key = list(self.key_of(size))
        if self._header.kind == Kind.GRID_BASED:
            return {"key": key, "index": index}
        return {"key": key, "index": index, "speed": speed}

    def replace_rows(self, leaving: Iterable[TableRow], arriving: Iterable[TableRow]) -> None:
        """Removes and adds rows. Each that leaves takes only one with it, since other files may have equal rows."""
        leaf = cast(TableNode, self._leaf())
        to_remove = Counter(map(_identify, leaving))
        keys = {key for key, _, _ in to_remove}
        staying = []
        for row in leaf["table"]:
            if tuple(row["key"]) in keys and to_remove[identity := _identify(row)]:
                to_remove[identity] -= 1
            else:
                staying.append(row)
        leaf["table"] = sorted([*staying, *arriving], key=itemgetter("key"))
        self._drop_if_empty(leaf)

    def replace_listed(self, old_indices: Collection[int], new_indices: Collection[int]) -> None:
        """Replaces solutions in a list without sizes. Another file of the list may have the same ones."""
        leaving, arriving = set(old_indices) - set(new_indices), set(new_indices) - set(old_indices)
        if not (leaving or arriving):
            return
        leaf = cast(ListNode, self._leaf())
        listed = nodes.indices_in(leaf)
        for index in leaving.intersection(listed):
            listed.remove(index)
        leaf["table"] = nodes.list_node(self._header.kind, [*listed, *sorted(arriving)])["table"]
        self._drop_if_empty(leaf)

    def _leaf(self) -> Node:
        properties = key_properties(self._header, self._target)
        tags = self._target.kind_predicates
        return leaf_with_keys(self._kinds, self._header.kind, properties, tags, self._location)

    def _drop_if_empty(self, leaf: TableNode | ListNode) -> None:
        if not leaf["table"]:  # the runtime reads past the end of an empty table
            self._kinds["rows"] = [row for row in self._kinds["rows"] if row["library"] is not leaf]


def leaf_with_keys(kinds: RowsNode, kind: Kind, properties: list[Property], tags: KindTags, location: str) -> Node:
    """The table of one kind. An empty one is made where there is none."""
    if leaf := leaf_for(kinds, kind):
        if nodes.is_table(leaf) and leaf["properties"] != properties:
            raise InputError(
                f"{location}: its {kind} table has other keys than this tuning has. "
                "Use logic for this release of the library."
            )
        return leaf
    leaf = nodes.table_node(kind, properties, []) if kind in TABLE_KINDS else nodes.list_node(kind, [])
    order = list(tags)
    tried_earlier = [other for other in order[: order.index(kind)] if leaf_for(kinds, other)]
    tag = tags[kind]
    for row in kinds["rows"]:
        if row["predicate"]["type"] == tag and nodes.is_table(row["library"]):
            raise InputError(
                f"{location}: keeps this problem's sizes in a {nodes.kind_of(row['library'])} table, beside "
                f"which a {kind} one would not be used. Give the logic that kind, or Equality."
            )
    kinds["rows"].insert(len(tried_earlier), {"predicate": {"type": tag}, "library": leaf})
    return leaf


def _identify(row: TableRow) -> tuple[Size, int, str]:
    return tuple(row["key"]), row["index"], nodes.spelt_speed(row)


class NamedRow(NamedTuple):
    """A solution for one size or, with a free side, for the sizes that differ from it by a value of `spans`."""

    size: Size
    solution: Located
    architecture: str
    free_side: int | None = None
    spans: Sequence[Span] = ()


def put_rows(kinds: RowsNode, table: TableNode, library: Library, tags: KindTags, problem: dict[str, Any]) -> None:
    """Puts the rows of `table`, which are of one problem type, in place of those that it has with their keys."""
    kind, arriving = table["distance"], table["table"]
    own = cast(TableNode, leaf_with_keys(kinds, kind, table["properties"], tags, library.path))
    keys = {tuple(row["key"]) for row in arriving}
    staying = [
        row
        for row in own["table"]
        if tuple(row["key"]) not in keys or library.solution(row["index"])["problemType"] != problem
    ]
    # An Equality table tries one row for a size, so that of another problem needs a table to itself.
    taken = keys.intersection(tuple(row["key"]) for row in staying) if kind == Kind.EQUALITY else set()
    own["table"] = sorted(
        [*staying, *(row for row in arriving if tuple(row["key"]) not in taken)], key=itemgetter("key")
    )
    if apart := sorted((row for row in arriving if tuple(row["key"]) in taken), key=itemgetter("key")):
        front = nodes.table_node(kind, table["properties"], apart)
        kinds["rows"].insert(0, {"predicate": predicate(tags[kind]), "library": front})


def put_listed(kinds: RowsNode, kind: Kind, indices: Sequence[int], library: Library, tags: KindTags) -> None:
    """Adds solutions to a kind of logic that lists them without sizes."""
    leaf = cast(ListNode, leaf_with_keys(kinds, kind, [], tags, library.path))
    leaf["table"] = nodes.list_node(kind, dict.fromkeys([*nodes.indices_in(leaf), *indices]))["table"]


def takes_rows(kinds: RowsNode, kind: Kind, properties: list[Property], tags: KindTags) -> bool:
    """Whether `put_rows` or `put_listed` has a table for them, or can make one that the runtime would use."""
    if not (kind in tags or leaf_for(kinds, kind)):
        return False
    try:
        leaf_with_keys(RowsNode(type=kinds["type"], rows=list(kinds["rows"])), kind, properties, tags, "")
    except InputError:
        return False
    return True


def take_out(node: nodes.Node, indices: Collection[int], location: str) -> bool:
    """Edits a tree so that it leads to none of these solutions. Returns whether anything is left of it."""
    if nodes.has_rows(node):
        node["rows"] = [row for row in node["rows"] if take_out(row["library"], indices, location)]
    elif nodes.is_map(node):
        node["map"] = {key: below for key, below in node["map"].items() if take_out(below, indices, location)}
    elif not set(nodes.indices_in(node)).isdisjoint(indices):
        return _take_out_of_leaf(node, indices, location)
    return True


def _take_out_of_leaf(leaf: nodes.Node, indices: Collection[int], location: str) -> bool:
    """Does `take_out` for a leaf. The runtime reads past the end of an empty table, so that must go."""
    if leaf["type"] == NodeType.MLP_CLASSIFICATION:
        raise InputError(
            f"{location}: has the banned kernel in a trained model, which cannot do without it. Lift the ban."
        )
    if nodes.is_single(leaf):
        return False
    if nodes.is_decision_tree(leaf):
        leaf["trees"] = [tree for tree in leaf["trees"] if tree["value"]["index"] not in indices]
        if "nullValue" in leaf and leaf["nullValue"]["index"] in indices:
            leaf["nullValue"] = nodes.single_node(nodes.NO_SOLUTION)
        return bool(leaf["trees"])
    listed = cast(ListNode, leaf)
    rows = zip(listed["table"], nodes.indices_in(leaf), strict=True)
    listed["table"] = [row for row, index in rows if index not in indices]
    return bool(listed["table"])


def add_shortcuts(rows: Sequence[NamedRow], root: Library) -> None:
    """Leads the calls of just these rows straight to their part, past the parts that the runtime would try first.

    A row cannot go into such an earlier part instead, since its kernel is not in that part's code object.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[pack([row.solution.place.file_name, _hardware(row)])].append(row)
    for own in groups.values():
        file_name = own[0].solution.place.file_name
        is_part = file_name != own[0].solution.place.root
        leaf = (
            nodes.PlaceholderNode(type=NodeType.PLACEHOLDER, value=file_names.base_stem(file_name)) if is_part else None
        )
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
    """A predicate for the calls of these sizes that their one solution accepts."""
    accepted: Any = rows[0].solution.record["problemPredicate"]
    sizes = [join("And", _fixed_sides(row) + ([_spans(row)] if row.spans else [])) for row in rows]
    return join("And", [accepted, join("Or", sizes)])


def _fixed_sides(row: NamedRow) -> list[Predicate]:
    return [predicate("SizeEqual", value, index=side) for side, value in enumerate(row.size) if side != row.free_side]


def _spans(row: NamedRow) -> Predicate:
    limits = ({"min": first, "max": last + 1} for first, last in row.spans)
    return join("Or", [predicate("SizeInRange", each, index=row.free_side) for each in limits])


def put_ranges(kinds: RowsNode, rows: Sequence[NamedRow]) -> None:
    """Puts ranges before a problem's tables. A call that a range's solution refuses goes on to those.

    Conditions lead to them, since every release has those, and since they cost the same however wide a range is.
    """
    by_shape = defaultdict(list)
    for row in rows:
        by_shape[pack(_fixed_sides(row))].append(row)
    for own in by_shape.values():
        below: list[BranchRow] = [{"predicate": _spans(row), "library": _table([row])} for row in own]
        shape = join("And", _fixed_sides(own[0]))
        kinds["rows"].insert(0, {"predicate": shape, "library": RowsNode(type=NodeType.PROBLEM, rows=below)})


def _table(rows: Sequence[NamedRow]) -> TableNode:
    properties: list[Property] = [{"type": name, "index": 0} for name in nodes.SIZE_PROPERTIES]
    if rows[0].spans:  # hipBLASLt's heuristic passes over a `Single` node
        only = TableRow(key=list(nodes.ANY_SIZE), index=rows[0].solution.solution_index, speed=UNMEASURED)
        return nodes.table_node(Kind.EUCLIDEAN, properties, [only])
    own = [TableRow(key=list(row.size), index=row.solution.solution_index, speed=UNMEASURED) for row in rows]
    return nodes.table_node(Kind.EQUALITY, properties, sorted(own, key=itemgetter("key")))
