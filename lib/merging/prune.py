"""Dropping unused and duplicate solutions, and unwanted rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.edit import edit_solution, renumber, used_positions
from tunemerge.logic.kernels import Fingerprint, Kernel, kernels_of
from tunemerge.logic.model import Logic, is_measured


def prune(logic: Logic, kernels: Sequence[Kernel] = ()) -> Logic:
    """Drops unused and duplicate solutions. Every size keeps its kernel.

    The last solutions move into freed places, so that the others keep theirs. A caller that has the logic's
    `kernels` gives them, to spare comparing them again.
    """
    if logic.header.kind in MODEL_KINDS:
        return logic
    kernels = kernels or kernels_of(logic)
    firsts: dict[Fingerprint, int] = {}
    stands_for = {at: firsts.setdefault(kernels[at].fingerprint, at) for at in sorted(used_positions(logic))}
    return _keeping(logic, stands_for)


def remove_solutions(logic: Logic, positions: Collection[int]) -> Logic:
    """Drops these solutions with all that refers to them, and nothing else."""
    rest = replace(
        logic,
        rows=tuple(row for row in logic.rows if row.position not in positions),
        tile_selection=tuple(position for position in logic.tile_selection if position not in positions),
        range_rules=logic.range_rules and (_rules_without(logic.range_rules, positions) or None),
    )
    return _keeping(rest, {at: at for at in range(len(logic.solutions)) if at not in positions})


def _rules_without(rules: Any, positions: Collection[int]) -> tuple[Any, ...]:
    inner = ((bound, _rules_without(to, positions) if isinstance(to, tuple) else to) for bound, to in rules)
    return tuple((bound, to) for bound, to in inner if to != () and to not in positions)


def _keeping(logic: Logic, stands_for: Mapping[int, int]) -> Logic:
    """The logic with only the solutions that `stands_for` keeps, which has one for each position in use."""
    kept = set(stands_for.values())
    count = len(kept)
    if count == len(logic.solutions):
        return logic
    freed = (position for position in range(count) if position not in kept)
    places = {position: position if position < count else next(freed) for position in sorted(kept)}
    solutions = list(logic.solutions[:count])
    for old, new in places.items():
        if old != new:
            solutions[new] = edit_solution(logic.solutions[old], {"SolutionIndex": new})
    new_positions = [places[stands_for[at]] if at in stands_for else -1 for at in range(len(logic.solutions))]
    return replace(renumber(logic, new_positions), solutions=tuple(solutions))


def trim(logic: Logic) -> Logic:
    """Drops leading dimensions, and keeps the fastest of the rows that then serve the same size and calls."""
    length, kernels = logic.header.size_length, kernels_of(logic)
    best: dict[object, tuple[float, int]] = {}
    for number, row in enumerate(logic.rows):
        key = (row.size[:length], kernels[row.position].needs)
        speed = row.efficiency if is_measured(row.efficiency) else 0
        if key not in best or speed > best[key][0]:
            best[key] = (speed, number)
    rows = [logic.rows[number] for number in sorted(number for _, number in best.values())]
    # A row that is already short stays the same object, and so keeps its text.
    short = [row if len(row.size) == length else replace(row, size=row.size[:length]) for row in rows]
    return replace(logic, rows=tuple(short))


def remove_sizes(logic: Logic, sizes: Collection[Size]) -> Logic:
    """Drops every row of these sizes, whatever its leading dimensions."""
    length = logic.header.size_length
    return replace(logic, rows=tuple(row for row in logic.rows if row.size[:length] not in sizes))
