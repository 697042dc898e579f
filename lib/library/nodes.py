"""The nodes of a library's tree, and how to walk it.

Nodes are the very dicts that a file decodes to, so that keys which are not named here pass through an edit in their
order. An enum is therefore read as its plain word: compare it with `==`, and expect words that the enum lacks.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NotRequired, TypedDict, TypeGuard, cast

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind

NO_SOLUTION = -1  # as the index of a decision tree's fallback
ANY_SIZE = (0, 0, 0, 0)  # as the key of a table's only row, which is then the nearest to whatever reaches it
SIZE_PROPERTIES = ("FreeSizeA", "FreeSizeB", "BatchSize", "BoundSize")  # what tables call M, N, batch and K


class NodeType(StrEnum):
    HARDWARE = "Hardware"
    PROBLEM = "Problem"
    PROBLEM_MAP = "ProblemMap"
    PLACEHOLDER = "Placeholder"
    SINGLE = "Single"
    MATCHING = "Matching"
    FREE_SIZE = Kind.FREE_SIZE.value
    PREDICTION = Kind.PREDICTION.value
    DECISION_TREE = Kind.DECISION_TREE.value
    MLP_CLASSIFICATION = Kind.MLP_CLASSIFICATION.value


class Property(TypedDict):
    """What is read from a call, to look it up in a map or a table."""

    type: str
    index: NotRequired[int]


class Node(TypedDict):
    type: NodeType


class BranchRow(TypedDict):
    predicate: Predicate
    library: Node


class RowsNode(Node):
    """`Hardware` or `Problem`: the rows whose predicates hold are tried in turn."""

    rows: list[BranchRow]


class MapNode(Node):
    property: Property
    map: dict[str, Node]


class PlaceholderNode(Node):
    value: str  # the stem of the part that holds the rest of the tree


class SingleNode(Node):
    index: int


class TableRow(TypedDict):
    key: Sequence[int]
    index: int
    speed: NotRequired[float]  # a grid has none


class TableNode(Node):
    """`Matching`: a table of sizes."""

    properties: list[Property]  # one for each number of a key
    table: list[TableRow]
    distance: Kind
    useKdTree: NotRequired[bool]


class ListRow(TypedDict):
    index: int


class ListNode(Node):
    """`FreeSize` or `Prediction`: solutions without sizes."""

    table: list[ListRow | int]


class ClassifierNode(ListNode):
    mlp: Any
    problemFeatures: Any


class DecisionTree(TypedDict):
    tree: Any
    value: SingleNode


class DecisionTreeNode(Node):
    features: Any
    trees: list[DecisionTree]
    nullValue: NotRequired[SingleNode]


Turn = Predicate | str  # what leads from a node to one below it: a row's predicate, or a map's key
Route = tuple[Turn, ...]


def has_rows(node: Node) -> TypeGuard[RowsNode]:
    return "rows" in node


def is_map(node: Node) -> TypeGuard[MapNode]:
    return "map" in node


def is_table(node: Node) -> TypeGuard[TableNode]:
    return "distance" in node


def is_placeholder(node: Node) -> TypeGuard[PlaceholderNode]:
    return node["type"] == NodeType.PLACEHOLDER


def is_single(node: Node) -> TypeGuard[SingleNode]:
    return node["type"] == NodeType.SINGLE


def is_decision_tree(node: Node) -> TypeGuard[DecisionTreeNode]:
    return node["type"] == NodeType.DECISION_TREE


def kind_of(leaf: Node) -> Kind | NodeType:
    """A table's kind, and the type of any other leaf."""
    return leaf["distance"] if is_table(leaf) else leaf["type"]


def empty_tree() -> RowsNode:
    return {"type": NodeType.PROBLEM, "rows": []}


def single_node(index: int) -> SingleNode:
    return {"type": NodeType.SINGLE, "index": index}


def table_node(kind: Kind, properties: list[Property], rows: list[TableRow]) -> TableNode:
    return {"type": NodeType.MATCHING, "properties": properties, "table": rows, "distance": kind}


def list_node(kind: Kind, indices: Iterable[int]) -> ListNode:
    if kind == Kind.FREE_SIZE:
        return {"type": NodeType.FREE_SIZE, "table": [{"index": index} for index in indices]}
    return {"type": NodeType(kind), "table": list(indices)}


def spelt_speed(row: TableRow) -> str:
    """A row's speed in a form to compare: 50 is 50.0, NaN equals itself, and no speed is 0."""
    return repr(float(row.get("speed", 0)))


def children(node: Node) -> Iterable[tuple[Turn, Node]]:
    if has_rows(node):
        return [(row["predicate"], row["library"]) for row in node["rows"]]
    if is_map(node):
        return node["map"].items()
    return ()


def walk(node: Node, route: Route = ()) -> Iterator[tuple[Route, Node]]:
    """Each leaf, with the way to it."""
    if has_rows(node) or is_map(node):
        for turn, below in children(node):
            yield from walk(below, (*route, turn))
    else:
        yield route, node


def leaves(tree: Node) -> list[Node]:
    return [leaf for _, leaf in walk(tree)]


def parts_in(tree: Node) -> list[str]:
    """The stems of the parts that a tree leads to, each once."""
    return list(dict.fromkeys(leaf["value"] for leaf in leaves(tree) if is_placeholder(leaf)))


def conditions_in(predicate: Predicate) -> Iterator[Predicate]:
    """The plain conditions that must all hold for a predicate to hold."""
    if predicate["type"] == "And":
        for inner in predicate["value"]:
            yield from conditions_in(inner)
    elif predicate["type"] == "AMDGPU":
        yield from conditions_in(predicate["value"])
    else:
        yield predicate


def conditions_on(route: Route) -> list[Predicate]:
    return [condition for turn in route if not isinstance(turn, str) for condition in conditions_in(turn)]


def architectures_on(route: Route) -> list[str]:
    """The architectures that a route asks for. Fallback logic asks for none."""
    return [condition["value"] for condition in conditions_on(route) if condition["type"] == "Processor"]


def indices_in(leaf: Node) -> list[int]:
    """The solutions that a leaf names."""
    if is_decision_tree(leaf):
        fallback = leaf.get("nullValue", single_node(NO_SOLUTION))
        singles = [fallback, *(tree["value"] for tree in leaf["trees"])]
        return [single["index"] for single in singles if single["index"] != NO_SOLUTION]
    if is_single(leaf):
        return [leaf["index"]]
    if "table" not in leaf:
        return []
    return [row["index"] if isinstance(row, dict) else row for row in cast(ListNode, leaf)["table"]]
