"""Finding where a logic file's tuning lies in a library that any release may have written."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import msgspec

from tunemerge.gemm.datatypes import half_names, without_fnuz
from tunemerge.gemm.kind import Kind
from tunemerge.library import nodes
from tunemerge.library.nodes import Node, NodeType, Route, RowsNode, Turn
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target
from tunemerge.targets.registry import types_by_field

# The fields of a problem type that tell apart the logic files of one installed file.
_PROBLEM_FIELDS = (
    "operationIdentifier",
    "aType",
    "bType",
    "dType",
    "stridedBatched",
    "stochasticRounding",
    "f32XdlMathOp",
    "useBias",
    "useE",
    "useGradient",
    "biasSrcWhiteList",
    "outputAmaxD",
)

_OFF = (False, "", "None", "Disabled")
_OFF_AT_ONE = ("MXBlockFreeA", "MXBlockFreeB")  # they count the rows that share a scale


class _Address(NamedTuple):
    """What two routes to the same place share, whichever releases wrote them."""

    conditions: frozenset[tuple[str, Any]]  # those above the type predicates
    types: tuple[str, ...]


def agree(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether settings are the same wherever both sides have them. An fp8 type may have gained its FNUZ suffix."""

    def spelt_alike(value: Any) -> Any:
        return without_fnuz(value) if isinstance(value, str) else value

    return all(spelt_alike(ours[key]) == spelt_alike(theirs[key]) for key in ours if key in theirs)


def is_switched_off(tag: str, value: Any) -> bool:
    """Whether a predicate asks only that a feature is not used, so that a release without the feature agrees."""
    return value in _OFF or (tag in _OFF_AT_ONE and value == 1)


def problem_test(header: Header, target: Target) -> Callable[[bytes], bool]:
    """Tells whether the packed `problemType` of a record in the header's part is that of the header."""
    fields = target.problem_fields(target.problem(header))
    ours = {key: fields[key] for key in _PROBLEM_FIELDS if key in fields}
    return cache(lambda packed: agree(ours, msgspec.msgpack.decode(packed)))


def conditions_of(turn: Turn) -> Iterator[tuple[str, Any]]:
    """The tag and the value of each predicate in a turn, however they are nested."""
    if isinstance(turn, str):
        yield "operation", turn
    elif turn["type"] == "AMDGPU":
        yield from conditions_of(turn["value"])
    elif turn["type"] in ("And", "Or"):
        for member in turn["value"]:
            yield from conditions_of(member)
    elif turn["type"] != "TruePred":
        yield turn["type"], turn.get("value")


def _comparable_types(listed: Sequence[str]) -> tuple[str, ...]:
    """The types, with the multiplied one given for A and for B, though some targets give it only once."""
    by_field = {field: without_fnuz(name) for field, name in types_by_field(listed).items()}
    if multiplied := by_field.pop("computeInputType", None):
        return *by_field.values(), *half_names(multiplied)
    return tuple(by_field.values())


def _describe(route: Sequence[Turn]) -> tuple[_Address, dict[str, Any]]:
    """A route's address, and its other type predicates, of which each release has a different set."""
    *above, last = route
    settings = dict(conditions_of(last))
    types = _comparable_types(settings.pop("TypesEqual"))
    return _Address(frozenset(condition for turn in above for condition in conditions_of(turn)), types), settings


class Routes:
    """The nodes of a tree that lie below the type predicates: placeholders, or rows by kind of table."""

    def __init__(self, tree: Node) -> None:
        self._tree = tree
        self._nodes: dict[_Address, list[tuple[dict[str, Any], Node]]] = defaultdict(list)
        self.architectures: set[str] = set()
        self.hardware: list[list[tuple[str, Any]]] = []  # the conditions of each row that names a processor
        self._index(tree, ())

    def _index(self, node: Node, route: Route) -> None:
        for turn, below in nodes.children(node):
            conditions = dict(conditions_of(turn))
            if "Processor" in conditions:
                self.architectures.add(str(conditions["Processor"]))
                self.hardware.append(list(conditions_of(turn)))
            if "TypesEqual" in conditions:
                address, settings = _describe((*route, turn))
                self._nodes[address].append((settings, below))
            else:
                self._index(below, (*route, turn))

    def find(self, header: Header, target: Target) -> Node | None:
        address, ours = _describe([step.choice for step in target.route(header, False)])
        agreeing = [(theirs, node) for theirs, node in self._nodes[address] if agree(ours, theirs)]

        def other_features(theirs: Mapping[str, Any]) -> int:
            return sum(tag not in ours and not is_switched_off(tag, value) for tag, value in theirs.items())

        return min(agreeing, key=lambda each: other_features(each[0]))[1] if agreeing else None

    def rows_by_kind(self, header: Header, target: Target) -> RowsNode | None:
        """The node above a file's table: the root of a lazy part, or one node of a whole library."""
        is_whole = self._tree["type"] == NodeType.HARDWARE
        return cast(RowsNode | None, self.find(header, target) if is_whole else self._tree)


def leaf_for(kinds: RowsNode, kind: Kind | str) -> Node | None:
    """The table of one kind under a node of rows by kind. `put_rows` may have put small ones in front of it."""
    return next((row["library"] for row in reversed(kinds["rows"]) if nodes.kind_of(row["library"]) == kind), None)
