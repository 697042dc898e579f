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
from tunemerge.library.nodes import ListNode, Node, RowsNode, TableNode, TableRow
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target


class TableEditor:
    """The table is made when it is first needed, and is dropped when it is left empty."""

    def __init__(self, kinds: RowsNode, header: Header, target: Target) -> None:
        self._kinds, self._header, self._target = kinds, header, target

    def row(self, size: Size, index: int, speed: float) -> TableRow:
        key = list(key_function(self._header, self._target)(size))
        if self._header.kind == Kind.GRID_BASED:
            return {"key": key, "index": index}
        return {"key": key, "index": index, "speed": speed}

    def replace_rows(self, leaving: Iterable[TableRow], arriving: Iterable[TableRow]) -> None:
        """Other files may share the table, and may have equal rows, so each row that leaves takes only one with it."""
        leaf = cast(TableNode, self._leaf())
        to_remove = Counter(map(_identify, leaving))
        staying = []
        for row in leaf["table"]:
            identity = _identify(row)
            if to_remove.get(identity):
                to_remove[identity] -= 1
            else:
                staying.append(row)
        leaf["table"] = sorted([*staying, *arriving], key=itemgetter("key"))
        self._drop_if_empty(leaf)

    def replace_listed(self, old_indices: Collection[int], new_indices: Collection[int]) -> None:
        """For a kind of logic that lists solutions without sizes."""
        if set(old_indices) == set(new_indices):
            return
        leaf = cast(ListNode, self._leaf())
        leaving = set(old_indices) - set(new_indices)
        staying = [index for index in nodes.indices_in(leaf) if index not in leaving]
        leaf["table"] = nodes.list_node(self._header.kind, dict.fromkeys([*staying, *new_indices]))["table"]
        self._drop_if_empty(leaf)

    def _leaf(self) -> Node:
        kind = self._header.kind
        if leaf := leaf_for(self._kinds, kind):
            return leaf
        if kind in TABLE_KINDS:
            leaf = nodes.table_node(kind, key_properties(self._header, self._target), [])
        else:
            leaf = nodes.list_node(kind, [])
        order = list(self._target.kind_predicates)
        tried_earlier = [other for other in order[: order.index(kind)] if leaf_for(self._kinds, other)]
        tag = self._target.kind_predicates[kind]
        self._kinds["rows"].insert(len(tried_earlier), {"predicate": {"type": tag}, "library": leaf})
        return leaf

    def _drop_if_empty(self, leaf: TableNode | ListNode) -> None:
        if not leaf["table"]:  # the runtime reads past the end of an empty table
            self._kinds["rows"] = [row for row in self._kinds["rows"] if row["library"] is not leaf]


def _identify(row: TableRow) -> tuple[Size, int, str]:
    return tuple(row["key"]), row["index"], nodes.spelt_speed(row)
