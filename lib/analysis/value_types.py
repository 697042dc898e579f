"""Values of the wrong type, such as 1 where upstream wants true."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.analysis.findings import Code, Finding
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.model import Logic
from tunemerge.targets.base import Target
from tunemerge.util.frozen import FrozenMap
from tunemerge.util.wording import listed

_SHOWN = 6
_NOT_A_FLAG = ("AssertAlphaValue", "AssertBetaValue")  # false means any value here, and 1 means one
_NUMBERS = (bool, int, float)
_WORDS = {bool: "true or false", int: "a whole number", float: "a number with a point"}


def type_findings(logic: Logic, path: str, target: Target) -> Iterator[Finding]:
    stated = [solution.params for solution in logic.solutions]
    wrong = _wrong_types([logic.header.problem], target.problem_value_types) | _wrong_types(stated, target.value_types)
    if wrong:
        right_types = {**target.problem_value_types, **target.value_types}
        wanted = [f"{key} ({_WORDS[right_types[key]]})" for key in wrong]
        message = f"upstream's build refuses the type of: {listed(wanted, _SHOWN)}. Write each as the brackets say."
        yield Finding(path, Code.WRONG_TYPE, message, len(wrong), any(wrong.values()))
    if mixed := _mixed_types(logic, target):
        message = f"keys that are a bool in one solution and a number in another: {listed(list(mixed), _SHOWN)}"
        yield Finding(path, Code.MIXED_TYPES, message, len(mixed), any(mixed.values()))


def with_right_types(logic: Logic, target: Target) -> Logic:
    stated = [solution.params for solution in logic.solutions]
    right_types = _mixed_types(logic, target) | _wrong_types(stated, target.value_types)
    solutions = tuple(edit_solution(each, _changes(each.params, right_types)) for each in logic.solutions)
    defaults = FrozenMap(logic.defaults | _changes(logic.defaults, right_types))
    problem = FrozenMap(logic.header.problem | _changes(logic.header.problem, target.problem_value_types))
    return replace(logic, header=replace(logic.header, problem=problem), solutions=solutions, defaults=defaults)


def _changes(values: Mapping[str, Any], right_types: Mapping[str, type | None]) -> dict[str, Any]:
    return {key: kind(values[key]) for key, kind in right_types.items() if kind and _can_become(values.get(key), kind)}


def _can_become(value: Any, kind: type) -> bool:
    """Whether the value keeps its meaning in that type, as 1 does as a bool and 2 does not."""
    if type(value) not in _NUMBERS:
        return False
    return bool((kind is not int or value % 1 == 0) and kind(value) == value)


def _wrong_types(stated: Sequence[Mapping[str, Any]], right_types: Mapping[str, type]) -> dict[str, type | None]:
    """Each key that has the wrong type anywhere, with the right one if all its values can be given that.

    Follows `validateProblemTypeParameterTypes` in tensilelite/SolutionStructs/Problem.py, and its twin for solutions.
    """
    wrong: dict[str, type | None] = {}
    for key, kind in sorted(right_types.items()):
        if values := [value for each in stated if type(value := each.get(key)) is not kind and type(value) in _NUMBERS]:
            wrong[key] = kind if all(_can_become(value, kind) for value in values) else None
    return wrong


def _mixed_types(logic: Logic, target: Target) -> dict[str, type | None]:
    """Each other key of mixed type, with the type that it should have if that is known."""
    typed: set[tuple[str, type]] = set()
    for solution in logic.solutions:
        typed.update(zip(solution.params, map(type, solution.params.values()), strict=True))
    defaults = solution_defaults(logic.header.dialect)
    mixed: dict[str, type | None] = {}
    for key in sorted(key for key, kind in typed if kind is bool and (key, int) in typed):
        if key in _NOT_A_FLAG or key in target.value_types:
            continue
        is_a_count = any(solution.params.get(key, 0) not in (0, 1) for solution in logic.solutions)
        right_type = int if is_a_count else type(defaults.get(key))
        mixed[key] = right_type if right_type in (bool, int) else None
    return mixed
