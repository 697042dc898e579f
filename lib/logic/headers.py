"""When two headers stand for the same calls on the same hardware, and when a solution belongs under a header."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.datatypes import FLOAT
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import describe, problem_differences, problem_key, validate
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.logic.text.batches import recall
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap

HARDWARE_DETAILS = ("cu_count", "is_apu", "real_chips")
_SELECTORS = ("dialect", "architecture", "revision", *HARDWARE_DETAILS, "kind", "metric", "fp16_alt", "fp16_alt_round")
_CHANGED_DEFAULT = "SupportUserArgs"  # false in the TensileLite of 2023, and true since
_NAMES = {"real_chips": "chip_ids"}  # as users know them


def header_key(header: Header) -> tuple[Any, ...]:
    """A key that is equal for files that hold tuning of the same calls on the same hardware."""
    return (*(getattr(header, field) for field in _SELECTORS), problem_key(header.problem, header.dialect))


def subject_of(header: Header) -> tuple[Any, ...]:
    """A key that is equal for the tables of one problem on one sort of hardware, whatever their kinds."""
    return header_key(replace(header, kind=Kind.EQUALITY))


def header_differences(first: Header, second: Header) -> dict[str, tuple[Any, Any]]:
    differences = {field: (getattr(first, field), getattr(second, field)) for field in _SELECTORS}
    differences = {_NAMES.get(field, field): values for field, values in differences.items() if values[0] != values[1]}
    if "architecture" in differences:
        differences.pop("revision", None)  # it starts with the architecture
    return differences | problem_differences(first.problem, second.problem, second.dialect)


def highest_version(headers: Iterable[Header]) -> str:
    versions = [header.version for header in headers]
    return max(versions, key=lambda version: ([int(number) for number in re.findall(r"\d+", version)], version))


def header_as_tuned(logic: Logic) -> Header:
    """The header, with what its solutions say of a key that it omits and whose default has changed since."""
    header = logic.header
    if header.dialect == "tensile" or _CHANGED_DEFAULT in header.problem:
        return header
    problems = (solution.params.get("ProblemType") for solution in logic.solutions)
    if all(own.get(_CHANGED_DEFAULT, True) for own in problems if isinstance(own, FrozenMap)):
        return header
    return replace(header, problem=FrozenMap({**header.problem, _CHANGED_DEFAULT: False}))


def foreign_solutions(logic: Logic) -> list[str]:
    """A message for each solution that was made for another problem type than its file's."""
    header = header_as_tuned(logic)
    differences: dict[int, str] = {}  # by object, since the solutions of a file nearly always share one

    def difference_of(solution: Solution) -> str:
        own = solution.params.get("ProblemType")
        if isinstance(own, FrozenMap) and id(own) not in differences:
            differences[id(own)] = _how_foreign(own, header)
        return differences.get(id(own), "")

    fact = f"difference from {header.dialect} {header.problem!r}"
    return [
        f"solution {position} is for another problem type than the file's ({difference}). "
        "Move it to the file of its own type."
        for position, solution in enumerate(logic.solutions)
        if (difference := recall(solution, fact, str, difference_of))
    ]


def _how_foreign(own: FrozenMap, header: Header) -> str:
    try:
        validate({"DataType": FLOAT, **own}, header.dialect, "")
    except InputError:
        return "it has a key or a data type that is not understood"
    if _CHANGED_DEFAULT in header.problem:  # a solution that omits it is from before the key, or from the header's time
        own = FrozenMap({_CHANGED_DEFAULT: header.problem[_CHANGED_DEFAULT], **own})
    return describe(problem_differences(own, header.problem, header.dialect))
