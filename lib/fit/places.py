"""Finding where a logic file's tuning lies in a library that any release of ROCm may have written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tunemerge.library.reader import Node
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target

_MIXED_TYPES = {"Float8BFloat8": ["Float8", "BFloat8"], "BFloat8Float8": ["BFloat8", "Float8"]}


def _conditions(step: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(step, str):
        yield "operation", step
    elif step["type"] in ("And", "AMDGPU", "Or"):
        for member in step["value"] if isinstance(step["value"], list) else [step["value"]]:
            yield from _conditions(member)
    elif step["type"] != "TruePred":
        yield step["type"], step.get("value")


def plain_value(value: Any) -> Any:
    """ROCm 7 renamed gfx942's fp8 types."""
    return value.removesuffix("_fnuz") if isinstance(value, str) else value


def _describe(route: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """What two routes must share exactly, and the type predicates, which each release has a different set of."""
    of_type = {tag: plain_value(value) for tag, value in _conditions(route[-1])}
    types = list(map(plain_value, of_type.pop("TypesEqual")))
    if len(types) == 5:  # since 2026 the multiplied type is given for A and for B, and before as one type
        types[4:] = _MIXED_TYPES.get(types[4], types[4:] * 2)
    return (frozenset(condition for step in route[:-1] for condition in _conditions(step)), *types), of_type


class Places:
    """The nodes of a tree that lie below the type predicates: placeholders, or rows by kind of table."""

    def __init__(self, tree: Node) -> None:
        self._nodes: dict[Any, list[tuple[dict[str, Any], Node]]] = defaultdict(list)
        self.architectures: set[str] = set()
        self._index(tree, ())

    def _index(self, node: Node, route: tuple[Any, ...]) -> None:
        conditions = dict(_conditions(route[-1])) if route else {}
        if "Processor" in conditions:
            self.architectures.add(str(conditions["Processor"]))
        if "TypesEqual" in conditions:
            key, of_type = _describe(route)
            self._nodes[key].append((of_type, node))
            return
        steps = [(row["predicate"], row["library"]) for row in node.get("rows", ())] + list(node.get("map", {}).items())
        for step, below in steps:
            self._index(below, (*route, step))

    def find(self, header: Header, target: Target) -> Node | None:
        key, ours = _describe([step.choice for step in target.route(header, False)])
        for theirs, node in self._nodes.get(key, ()):
            if all(theirs.get(tag, value) == value for tag, value in ours.items()):
                return node
        return None


def leaf_for(kinds: Node, kind: str) -> Node | None:
    """The table of one kind under a node of rows by kind."""
    leaves = (row["library"] for row in kinds["rows"])
    return next((leaf for leaf in leaves if leaf.get("distance", leaf["type"]) == kind), None)


def kinds_node(tree: Node, header: Header, target: Target, places: Places) -> Node | None:
    """The rows by kind for a file: the whole of a lazy part, or one node of a whole library."""
    return tree if tree["type"] != "Hardware" else places.find(header, target)
