"""The predicates that a solution puts on a call, as far as all targets agree on them.

Citations are of Tensile/Contractions.py, where Tensile and TensileLite have functions of the same names.
"""

from collections.abc import Mapping, Sequence

from msgspec import Raw

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.problem import Problem
from tunemerge.targets.base import State, join, predicate

# The members of a solution's predicate. Those that a whole file shares are packed once, and so are `Raw`.
Conditions = list[Predicate | Raw]

LAST_INDEX = -1  # as the index of a predicate
_UNLIMITED = -1  # as the value for a dimension
# Each parameter that demands a multiple, with its predicate and that predicate's index.
_MULTIPLES = (
    ("AssertSummationElementMultiple", "BoundSizeMultiple", LAST_INDEX),
    ("AssertFree0ElementMultiple", "Free0SizeMultiple", 0),
    ("AssertFree1ElementMultiple", "Free1SizeMultiple", 0),
)
_INTENSITY_LIMITS = {"AssertAIGreaterThanEqual": "AIGreaterThanEqual", "AssertAILessThanEqual": "AILessThanEqual"}
COMMON_ASSERTS = frozenset(key for key, _, _ in _MULTIPLES).union(_INTENSITY_LIMITS)


def multiple_predicates(state: State) -> list[Predicate]:
    """Follows `ProblemPredicate.FromOriginalKeyPair`."""
    predicates: list[Predicate] = []
    for key, tag, index in _MULTIPLES:
        if state[key] != 1:
            predicates.append({"type": tag, "index": index, "value": int(state[key])})
    return predicates


def intensity_predicates(state: State) -> list[Predicate]:
    """Follows `ProblemPredicate.FromOriginalKeyPair`."""
    predicates: list[Predicate] = []
    for key, tag in _INTENSITY_LIMITS.items():
        if state[key] > 0:
            predicates.append({"type": tag, "value": state[key]})
    return predicates


def by_assert_key(tags: Sequence[str]) -> dict[str, str]:
    """These predicates, each under the parameter that asks for it."""
    return {f"Assert{tag}": tag for tag in tags}


def dimension_predicates(state: State, tags: Mapping[str, str]) -> list[Predicate]:
    """For parameters that map dimensions to values; `tags` gives their predicates. Follows `extractDimPredicate`."""
    predicates: list[Predicate] = []
    for key, tag in tags.items():
        limits = state.get(key)
        if not limits:
            continue
        members: list[Predicate] = []
        for index, value in limits.items():
            if value != _UNLIMITED:
                members.append({"type": tag, "index": index, "value": value})
        if members:
            predicates.append(join("And", members))
    return predicates


def leading_size_predicates(state: State, problem: Problem, width_a: int, width_b: int) -> list[Predicate]:
    """The widths are those of the global reads. Follows `ProblemPredicate.CompoundPredicates`."""
    predicates: list[Predicate] = []
    if not problem.has_packed_int8:
        least_m = max(width_a, 1) if problem.tlu_a else 1
        least_n = max(width_b, 1) if problem.tlu_b else 1
        predicates.append({"type": "LeadingFree0SizesGreaterOrEqual", "value": least_m})
        predicates.append({"type": "LeadingFree1SizesGreaterOrEqual", "value": least_n})
    if len(state.get("PackedC0IndicesX", ())) > 1:
        predicates.append({"type": "CDStridesEqual"})
    predicates.append({"type": "KernelLanguageCompatible", "value": state["KernelLanguage"]})
    return predicates


def determinism_predicates(state: State, is_split: bool) -> list[Predicate]:
    """Follows `ProblemPredicate.CompoundPredicates`, which repeats the predicate where both reasons hold."""
    predicates: list[Predicate] = []
    if is_split and state["_GlobalAccumulation"] != "MultipleBuffer":
        predicates.append(predicate("DeterministicMode", False))
    if state["StreamK"] and state["StreamKAtomic"] == 1:
        predicates.append(predicate("DeterministicMode", False))
    return predicates


def buffer_load_predicate(state: State, problem: Problem, width_a: int, width_b: int) -> Predicate:
    """The widths are those of the global reads. Follows `ProblemPredicate.CompoundPredicates`."""
    may_shift_b = problem.tlu_b and state["AssertFree1ElementMultiple"] < width_b
    may_shift_a = problem.tlu_a and state["AssertFree0ElementMultiple"] < width_a
    limits = {
        "ShiftPtrElemB": width_b if may_shift_b else 0,
        "ShiftPtrElemA": width_a if may_shift_a else 0,
        "DUorMT1": state["DepthU"] if problem.tlu_b else state["MacroTile1"],
        "DUorMT0": state["DepthU"] if problem.tlu_a else state["MacroTile0"],
    }
    return {"type": "BufferLoadOffsetLimitCheck", "value": limits}
