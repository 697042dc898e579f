"""Every way in which a logic file refers to a solution, and renumbering them all at once."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.logic.model import Logic, Row


def other_references(logic: Logic) -> Iterator[Any]:
    """The positions that anything but the table refers to."""
    yield from logic.tile_selection
    yield from _rule_targets(logic.range_rules or ())
    if logic.header.kind == Kind.DECISION_TREE:
        for region in logic.model if isinstance(logic.model, tuple) else (None,):
            if not isinstance(region, dict) or not isinstance(region.get("trees"), tuple):
                yield None
                continue
            if "fallback" in region:
                yield region["fallback"]
            yield from (tree.get("solution") if isinstance(tree, dict) else None for tree in region["trees"])


def _rule_targets(rules: tuple[Any, ...]) -> Iterator[Any]:
    for rule in rules:
        target = rule[1] if isinstance(rule, tuple) and len(rule) == 2 else None
        yield from _rule_targets(target) if isinstance(target, tuple) else (target,)


def used_positions(logic: Logic) -> set[int]:
    kind = logic.header.kind
    if kind not in TABLE_KINDS and kind != Kind.DECISION_TREE:
        return set(range(len(logic.solutions)))
    return {row.position for row in logic.rows}.union(other_references(logic))


def renumber(logic: Logic, new_positions: Sequence[int]) -> Logic:
    """Points each reference to position p at `new_positions[p]`. Rows that do not move stay the same objects."""

    def move(rules: Any) -> Any:
        return tuple((bound, move(to) if isinstance(to, tuple) else new_positions[to]) for bound, to in rules)

    rows = [
        row
        if new_positions[row.position] == row.position
        else Row(row.size, new_positions[row.position], row.efficiency)
        for row in logic.rows
    ]
    return replace(
        logic,
        rows=tuple(rows),
        tile_selection=tuple(new_positions[position] for position in logic.tile_selection),
        range_rules=logic.range_rules and move(logic.range_rules),
    )
