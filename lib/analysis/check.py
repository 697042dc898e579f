"""Finding the faults that one logic file shows without being built, and mending those with one right answer."""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from tunemerge.analysis.findings import Code, Finding
from tunemerge.analysis.labels import label_findings, stale_isa
from tunemerge.analysis.value_types import type_findings, with_right_types
from tunemerge.compiler.unit import KINDS_THAT_NEED_ROWS, has_empty_table
from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.identity import NAME_KEYS, Identity
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic, Row, Solution, is_measured
from tunemerge.logic.references import used_positions
from tunemerge.logic.text.read import dangling_references
from tunemerge.logic.text.repeats import contradictions
from tunemerge.merging.ledger import MAX_RATIO
from tunemerge.merging.prune import prune
from tunemerge.targets.base import Target
from tunemerge.targets.registry import target_for
from tunemerge.util.frozen import FrozenMap
from tunemerge.util.wording import listed

_SHOWN = 6
_LABELS = frozenset({*NAME_KEYS, "SolutionIndex", "ProblemType"})
_LARGE_SIDE = 1024  # from here on a size fills the GPU, so its figure is near the peak


def check_logic(logic: Logic, path: str, target: Target | None = None) -> list[Finding]:
    """The faults of one file, which may have been loaded with `allow_dangling`. `target` is that of its tree."""
    target = target or target_for(logic.header)
    dangling, foreign = dangling_references(logic), foreign_solutions(logic)
    findings = []
    for code, faults in ((Code.DANGLING_ROW, dangling), (Code.FOREIGN_SOLUTION, foreign)):
        if faults:
            more = f" ({len(faults) - 1} more like it.)" if len(faults) > 1 else ""
            findings.append(Finding(path, code, faults[0] + more, len(faults)))
    if logic.header.quoted_architecture:
        message = "the architecture is in quotes, so upstream's build leaves the file out. Remove the quotes."
        findings.append(Finding(path, Code.QUOTED_ARCHITECTURE, message, fixable=True))
    if has_empty_table(logic):
        is_harmful = logic.header.kind in KINDS_THAT_NEED_ROWS
        effect = "the runtime fails on upstream's build of it" if is_harmful else "it serves no call"
        message = f"its table is empty, so {effect}. Remove the file."
        findings.append(Finding(path, Code.EMPTY_TABLE, message, is_harmful=is_harmful))
    can_prune = not dangling and logic.header.kind not in MODEL_KINDS
    unused = sorted(set(range(len(logic.solutions))) - used_positions(logic))
    duplicates, equivalents, near_duplicates = _repeats(logic)
    for code, positions, what, fixable in (
        (Code.UNUSED_SOLUTION, unused, "that nothing refers to", can_prune),
        (Code.DUPLICATE_SOLUTION, duplicates, "that repeat an earlier one", can_prune),
        (Code.EQUIVALENT_SOLUTION, equivalents, "that mean the same as an earlier one", can_prune),
        (
            Code.NEAR_DUPLICATE,
            near_duplicates,
            "that differ from an earlier one only in keys that are no tuning parameters",
            False,
        ),
        (Code.MISPLACED_INDEX, _misplaced(logic), "whose SolutionIndex is not their position", True),
        (Code.STALE_ISA, list(stale_isa(logic)), "whose ISA is not the header's, which counts", True),
    ):
        if positions:
            message = f"solutions {what}: {listed(positions, _SHOWN)}"
            findings.append(Finding(path, code, message, len(positions), fixable))
    findings += _value_findings(logic, path, target)
    return [*findings, *type_findings(logic, path, target), *label_findings(path, logic.header, target)]


def _value_findings(logic: Logic, path: str, target: Target) -> Iterator[Finding]:
    if twice := [f"{key} in {place}" for place, key in contradictions(logic)]:
        message = f"keys given twice with different values: {listed(twice, _SHOWN)}. The last counts; remove one."
        yield Finding(path, Code.DUPLICATE_KEY, message, len(twice))
    if stale := _stale_asserts(logic, target):
        message = f"conditions that are switched off, and that {target.name} does not know: {listed(stale, _SHOWN)}"
        yield Finding(path, Code.STALE_ASSERT, message, len(stale), fixable=True)
    if gap := _unit_gap(logic):
        figures = " and ".join(f"{row.efficiency:g} for {list(row.size[:GEMM_SIZE_LENGTH])}" for row in gap)
        message = f"large sizes have figures in different units, such as {figures}. Measure them again in one unit."
        yield Finding(path, Code.MIXED_UNITS, message)


def fix(logic: Logic, target: Target | None = None) -> Logic:
    """The smallest edit that mends each finding marked fixable."""
    target = target or target_for(logic.header)
    if not dangling_references(logic):
        logic = prune(logic)
    logic = with_right_types(logic, target)
    right_isa, stale = stale_isa(logic), _stale_asserts(logic, target)
    solutions = []
    for position, solution in enumerate(logic.solutions):
        changes: dict[str, Any] = {"ISA": right_isa[position]} if position in right_isa else {}
        solutions.append(edit_solution(solution, changes | {"SolutionIndex": position}, remove=stale))
    defaults = FrozenMap({key: value for key, value in logic.defaults.items() if key not in stale})
    header = replace(logic.header, quoted_architecture=None)
    return replace(logic, header=header, solutions=tuple(solutions), defaults=defaults)


def _repeats(logic: Logic) -> tuple[list[int], list[int], list[int]]:
    """The solutions that repeat an earlier one: to the letter, in meaning, and in their tuning parameters."""
    tunable = solution_defaults(logic.header.dialect).keys() | {"MIWaveTile", "MIWaveGroup", "MIBlock"}
    seen: dict[Identity, list[Solution]] = {}
    tunings: set[Identity] = set()
    exact: list[int] = []
    equivalent: list[int] = []
    near: list[int] = []
    for position, kernel in enumerate(kernels_of(logic)):
        tuning = frozenset([item for item in kernel.identity if item[0] in tunable])
        earlier = seen.setdefault(kernel.identity, [])
        if earlier and _as_written(kernel.solution) in map(_as_written, earlier):
            exact.append(position)
            continue
        if earlier:
            equivalent.append(position)
        elif tuning and tuning in tunings:
            near.append(position)
        earlier.append(kernel.solution)
        tunings.add(tuning)
    return exact, equivalent, near


def _as_written(solution: Solution) -> set[tuple[str, type, Any]]:
    return {(key, type(value), value) for key, value in solution.params.items() if key not in _LABELS}


def _misplaced(logic: Logic) -> list[int]:
    return [at for at, solution in enumerate(logic.solutions) if solution.params.get("SolutionIndex") != at]


def _stale_asserts(logic: Logic, target: Target) -> list[str]:
    """The conditions that the target does not know, and that every solution has switched off."""
    unknown = target.unknown_asserts(set().union(*(solution.params for solution in logic.solutions)))
    return [key for key in unknown if not any(solution.params.get(key) for solution in logic.solutions)]


def _unit_gap(logic: Logic) -> tuple[Row, Row] | None:
    """Two large sizes whose figures are too far apart for one unit, with no figure between them."""
    if logic.header.size_length != GEMM_SIZE_LENGTH:
        return None
    large = [row for row in logic.rows if _is_large(row) and is_measured(row.efficiency)]
    for low, high in pairwise(sorted(large, key=attrgetter("efficiency"))):
        if high.efficiency > MAX_RATIO * low.efficiency:
            return low, high
    return None


def _is_large(row: Row) -> bool:
    m, n, _, k = row.size[:GEMM_SIZE_LENGTH]
    return m >= _LARGE_SIDE and n >= _LARGE_SIDE and k >= _LARGE_SIDE
