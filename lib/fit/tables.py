"""Editing, in place, the table that a logic file has in an installed library."""

from collections import Counter
from collections.abc import Collection, Iterable
from operator import itemgetter
from typing import cast

from tunemerge.compiler.keys import key_function, key_properties
from tunemerge.fit.places import leaf_for
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.library import nodes
from tunemerge.library.nodes import ListNode, Node, Property, RowsNode, TableNode, TableRow
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target
from tunemerge.util.errors import InputError


class TableEditor:
    """The table is made when it is first needed, and is dropped when it is left empty."""

    def __init__(self, kinds: RowsNode, header: Header, target: Target, location: str) -> None:
        self._kinds, self._header, self._target, self._location = kinds, header, target, location
        self.key_of = key_function(header, target)

    def row(self, size: Size, index: int, speed: float) -> TableRow:
        key = list(self.key_of(size))
        if self._header.kind == Kind.GRID_BASED:
            return {"key": key, "index": index}
        return {"key": key, "index": index, "speed": speed}

    def replace_rows(self, leaving: Iterable[TableRow], arriving: Iterable[TableRow]) -> None:
        """Other files may share the table, and may have equal rows, so each row that leaves takes only one with it."""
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
        """For a kind of logic that lists solutions without sizes. Another file of the list may have the same ones."""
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
        return leaf_with_keys(self._kinds, self._header.kind, properties, self._target, self._location)

    def _drop_if_empty(self, leaf: TableNode | ListNode) -> None:
        if not leaf["table"]:  # the runtime reads past the end of an empty table
            self._kinds["rows"] = [row for row in self._kinds["rows"] if row["library"] is not leaf]


def leaf_with_keys(kinds: RowsNode, kind: Kind, properties: list[Property], target: Target, location: str) -> Node:
    """The table of one kind. An empty one is made where there is none."""
    if leaf := leaf_for(kinds, kind):
        if nodes.is_table(leaf) and leaf["properties"] != properties:
            raise InputError(
                f"{location}: its {kind} table has other keys than {target.name} gives this logic. "
                "Use logic for this release of the library."
            )
        return leaf
    leaf = nodes.table_node(kind, properties, []) if kind in TABLE_KINDS else nodes.list_node(kind, [])
    order = list(target.kind_predicates)
    tried_earlier = [other for other in order[: order.index(kind)] if leaf_for(kinds, other)]
    tag = target.kind_predicates[kind]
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
