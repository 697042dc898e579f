"""The tree of a library: rows of predicates that lead to tables of sizes."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from tunemerge.compiler.outputs import Member
from tunemerge.compiler.unit import Unit, key_properties
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.targets.base import Step, Target, join, predicate
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack


class _GridRow(Struct, gc=False):
    key: Size
    index: int


class _Row(_GridRow, gc=False):
    speed: int | float


class Leaf(NamedTuple):
    node: dict[str, Any]
    origin: str  # the logic file, for messages


class Branch:
    """A node whose rows lead on. Rows with equal predicates share what lies below them."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.rows: dict[bytes, tuple[Step, Branch | Leaf]] = {}

    def add(self, steps: Sequence[Step], leaf: Leaf) -> None:
        step, key = steps[0], pack(steps[0].choice)
        if key not in self.rows:
            self.rows[key] = (step, Branch(steps[1].node) if steps[1:] else leaf)
        below = self.rows[key][1]
        if isinstance(below, Branch):
            below.add(steps[1:], leaf)
        elif below is not leaf:
            _join_leaves(below, leaf)

    def node(self) -> dict[str, Any]:
        ordered = sorted(self.rows.values(), key=lambda row: row[0].order)
        rows = [(step.choice, below.node() if isinstance(below, Branch) else below.node) for step, below in ordered]
        if self.kind == "ProblemMap":
            return {"type": self.kind, "property": predicate("OperationIdentifier"), "map": dict(rows)}
        return {"type": self.kind, "rows": [{"predicate": choice, "library": node} for choice, node in rows]}


def _join_leaves(first: Leaf, second: Leaf) -> None:
    node, other = first.node, second.node
    if node["type"] == other["type"] == "Placeholder":
        if node != other:
            raise InputError(
                f"{first.origin} and {second.origin} collide: the runtime cannot tell their problems apart, but they "
                f"would go to different parts ({node['value']} and {other['value']}), and one would never be used. "
                "Give them the same header, or remove one."
            )
    elif "mlp" in node or "table" not in node or any(node[key] != other.get(key) for key in node if key != "table"):
        raise InputError(
            f"{first.origin} and {second.origin} serve the same calls with kinds of logic that cannot be joined. "
            "Give both the same kind of table, or remove one."
        )
    else:
        node["table"] += other["table"]
        if node["type"] == "Matching":
            node["table"].sort(key=attrgetter("key"))


def placeholder(member: Member) -> Leaf:
    return Leaf({"type": "Placeholder", "value": member.part}, member.file.location)


def single(index: int) -> dict[str, Any]:
    return {"type": "Single", "index": index}


def leaves(member: Member, unit: Unit, target: Target) -> list[tuple[Step, Leaf]]:
    """A file's tables, each under the row that the runtime reaches it by."""
    header, indices, origin = member.file.header, member.indices, member.file.location
    kind = header.kind
    tag = target.kind_predicates[kind]
    rank = list(target.kind_predicates.values()).index(tag)
    try:
        if kind == Kind.DECISION_TREE:
            return [
                (Step("Problem", _region(region), -1), Leaf(_decision_trees(region, indices), origin))
                for region in unit.model
            ]
        node: dict[str, Any] = {"type": kind}
        if kind in TABLE_KINDS:
            node = {"type": "Matching", "properties": key_properties(header, target), "table": [], "distance": kind}
            chosen = map(indices.__getitem__, unit.positions)
            node["table"] += (
                map(_GridRow, unit.keys, chosen)
                if kind == Kind.GRID_BASED
                else map(_Row, unit.keys, chosen, unit.speeds)
            )
        elif kind == Kind.MLP_CLASSIFICATION:
            first, count = unit.model["table"]
            node["table"] = indices[first : first + count]
            node |= {key: unit.model[key] for key in ("mlp", "problemFeatures")}
        else:
            node["table"] = [{"index": index} for index in indices] if kind == Kind.FREE_SIZE else list(indices)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: its Library block is not whole ({error}). Restore it as training wrote it."
        ) from None
    return [(Step("Problem", predicate(tag), rank), Leaf(node, origin))]


def _region(region: dict[str, Any]) -> Any:
    return join("And", [predicate(each["type"], each.get("value"), each.get("index")) for each in region["region"]])


def _decision_trees(region: dict[str, Any], indices: list[int]) -> dict[str, Any]:
    return {
        "type": "DecisionTree",
        "features": region["features"],
        "trees": [{"tree": tree["tree"], "value": single(indices[tree["solution"]])} for tree in region["trees"]],
        "nullValue": single(indices[region["fallback"]] if "fallback" in region else -1),
    }
