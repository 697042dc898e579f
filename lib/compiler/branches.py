"""The tree of a library: rows of predicates that lead to tables of sizes."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

from msgspec import Struct

from tunemerge.compiler.keys import key_properties
from tunemerge.compiler.outputs import Member
from tunemerge.compiler.unit import Unit
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.library import nodes
from tunemerge.library.nodes import Node, NodeType
from tunemerge.targets.base import Step, Target, join, predicate
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack

_FIRST_RANK = -1  # decision trees are tried before any table


class _GridRow(Struct, gc=False):
    """It packs as a `nodes.TableRow`, and is much quicker to make than a dict, and smaller."""

    key: Size
    index: int


class _RowWithSpeed(_GridRow, gc=False):
    speed: int | float


class Leaf(NamedTuple):
    node: Node
    origin: str  # the logic file, for messages


class Branch:
    """A node whose rows lead on. Rows with equal predicates share what lies below them."""

    def __init__(self, node_type: str) -> None:
        self.type = NodeType(node_type)
        self.rows: dict[bytes, tuple[Step, Branch | Leaf]] = {}

    def add(self, steps: Sequence[Step], leaf: Leaf) -> None:
        step, *rest = steps
        key = pack(step.choice)
        if key not in self.rows:
            self.rows[key] = (step, Branch(rest[0].node) if rest else leaf)
        _, below = self.rows[key]
        if isinstance(below, Branch):
            below.add(rest, leaf)
        elif below is not leaf:
            _join_leaves(below, leaf)

    def node(self) -> Node:
        ordered = sorted(self.rows.values(), key=lambda row: row[0].order)
        rows: list[tuple[Any, Node]] = []  # a map has keys where the other nodes have predicates
        for step, below in ordered:
            rows.append((step.choice, below.node() if isinstance(below, Branch) else below.node))
        if self.type == NodeType.PROBLEM_MAP:
            return nodes.MapNode(type=self.type, property={"type": "OperationIdentifier"}, map=dict(rows))
        return nodes.RowsNode(type=self.type, rows=[{"predicate": choice, "library": node} for choice, node in rows])


def _join_leaves(first: Leaf, second: Leaf) -> None:
    """Two files end at the same place, so the second's rows go into the first's table."""
    node, other = first.node, second.node
    if nodes.is_placeholder(node) and nodes.is_placeholder(other):
        if node != other:
            raise InputError(
                f"{first.origin} and {second.origin} collide: the runtime cannot tell their problems apart, but they "
                f"would go to different parts ({node['value']} and {other['value']}), and one would never be used. "
                "Give them the same header, or remove one."
            )
    elif not _can_join(node, other):
        raise InputError(
            f"{first.origin} and {second.origin} serve the same calls with kinds of logic that cannot be joined. "
            "Give both the same kind of table, or remove one."
        )
    else:
        rows = cast(nodes.ListNode, node)["table"]
        rows += cast(nodes.ListNode, other)["table"]
        if nodes.is_table(node):
            node["table"].sort(key=attrgetter("key"))
            if nodes.is_table(other) and other.get("useKdTree"):
                node["useKdTree"] = True  # or a file's wish would be lost by the order of the files


def _can_join(node: Mapping[str, object], other: Mapping[str, object]) -> bool:
    """Whether two leaves differ only in their rows. A classifier's rows belong to its model."""
    if node["type"] == NodeType.MLP_CLASSIFICATION or "table" not in node:
        return False
    return all(node[key] == other.get(key) for key in node if key not in ("table", "useKdTree"))


def placeholder(member: Member) -> Leaf:
    return Leaf(nodes.PlaceholderNode(type=NodeType.PLACEHOLDER, value=member.part), member.file.location)


def leaves(member: Member, unit: Unit, target: Target) -> list[tuple[Step, Leaf]]:
    """A file's tables, each under the row that the runtime reaches it by."""
    if unit.is_empty:
        return []
    kind, origin = member.file.header.kind, member.file.location
    tag = target.kind_predicates[kind]
    rank = list(target.kind_predicates.values()).index(tag)
    try:
        if kind == Kind.DECISION_TREE:
            return [
                (Step("Problem", _region(region), _FIRST_RANK), Leaf(_decision_trees(region, member.indices), origin))
                for region in unit.model
            ]
        return [(Step("Problem", predicate(tag), rank), Leaf(_only_leaf(member, unit, target), origin))]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: its Library block is not whole ({error}). Restore it as training wrote it."
        ) from None


def _only_leaf(member: Member, unit: Unit, target: Target) -> Node:
    header, indices = member.file.header, member.indices
    if header.kind in TABLE_KINDS:
        chosen = map(indices.__getitem__, unit.positions)
        if header.kind == Kind.GRID_BASED:
            rows: list[Any] = list(map(_GridRow, unit.keys, chosen))
        else:
            rows = list(map(_RowWithSpeed, unit.keys, chosen, unit.speeds))
        table = nodes.table_node(header.kind, key_properties(header, target), rows)
        if header.uses_kd_tree and target.has_kd_trees:
            table["useKdTree"] = True
        return table
    if header.kind == Kind.MLP_CLASSIFICATION:
        first, count = unit.model["table"]
        return nodes.ClassifierNode(
            type=NodeType.MLP_CLASSIFICATION,
            table=list(indices[first : first + count]),
            mlp=unit.model["mlp"],
            problemFeatures=unit.model["problemFeatures"],
        )
    return nodes.list_node(header.kind, indices)


def _region(region: dict[str, Any]) -> Any:
    return join("And", [predicate(each["type"], each.get("value"), each.get("index")) for each in region["region"]])


def _decision_trees(region: dict[str, Any], indices: list[int]) -> nodes.DecisionTreeNode:
    fallback = indices[region["fallback"]] if "fallback" in region else nodes.NO_SOLUTION
    return {
        "type": NodeType.DECISION_TREE,
        "features": region["features"],
        "trees": [
            {"tree": tree["tree"], "value": nodes.single_node(indices[tree["solution"]])} for tree in region["trees"]
        ],
        "nullValue": nodes.single_node(fallback),
    }
