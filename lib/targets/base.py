"""What a target must say about its runtime, and the parts that all targets have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from tunemerge.gemm.contraction import Problem
from tunemerge.gemm.datatypes import DataType, Dialect
from tunemerge.logic.model import DEFAULT_METRIC, Header
from tunemerge.targets.custom_kernels import CustomKernels

Layout = Literal["lazy", "per-arch", "merged", "benchmark"]
Numbering = Literal["by-architecture", "as-merged", "by-name"]
Predicate = dict[str, Any]
State = dict[str, Any]  # a solution's effective parameters
ALWAYS: Predicate = {"type": "TruePred"}
_MULTIPLES = (
    ("AssertSummationElementMultiple", "BoundSizeMultiple", -1),
    ("AssertFree0ElementMultiple", "Free0SizeMultiple", 0),
    ("AssertFree1ElementMultiple", "Free1SizeMultiple", 0),
)
_INTENSITY_LIMITS = ("AIGreaterThanEqual", "AILessThanEqual")
COMMON_ASSERTS = frozenset([key for key, _, _ in _MULTIPLES] + [f"Assert{tag}" for tag in _INTENSITY_LIMITS])


class NotCompilableError(Exception):
    """A solution that the stored values do not settle. The message continues "solution N ..."."""


class Step(NamedTuple):
    """One level on the way from a library's root to a file's table."""

    node: Literal["Hardware", "ProblemMap", "Problem"]
    choice: Any  # the row's predicate, or the map's key
    order: Any = ()  # rows of one node are sorted by this, stably


class NameColumn(NamedTuple):
    """A parameter that can be part of a name. Text after an @ in its key is not spelt."""

    key: str
    always: bool = False  # or only when it varies across the build
    in_name: bool = True
    in_kernel_name: bool = True


class Translation(NamedTuple):
    """A solution's record, but for its index and the part of its names that depends on the whole build."""

    fields: dict[str, Any]  # those between the names and `libraryLogicIndex`
    stems: tuple[str, ...]  # the start of each name in `Target.name_keys`
    whole_names: tuple[bool, ...]  # where the stem is the whole name
    state: State


class Target(ABC):
    """A ROCm runtime's view of a library. `docs/targets.md` shows how to add one."""

    name: str
    dialect: Dialect
    types: Sequence[DataType]
    type_fields: Sequence[str]  # the fields of a problem type that its `TypesEqual` predicate lists
    solution_defaults: Mapping[str, Any]
    layouts: Sequence[Layout] = ("lazy", "per-arch", "merged", "benchmark")
    numbering: Numbering
    name_keys: tuple[str, ...] = ("name", "kernelName")
    name_columns: Sequence[NameColumn]
    kind_predicates: Mapping[str, str]  # kind -> the predicate of its row, in the order in which rows are tried
    kinds_with_batch: Sequence[str]  # those whose keys include the batch count
    known_asserts: frozenset[str] = COMMON_ASSERTS
    fallback_architectures: Sequence[str] = ()  # those that `all` gives a library of fallback logic alone
    compressed = False
    folder_per_architecture = False
    has_mapping_file = False
    version: str | None = None
    caveat: str | None = None

    @abstractmethod
    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        """Why upstream's build passes over this file, if it does."""

    @abstractmethod
    def route(self, header: Header, lazy: bool) -> list[Step]:
        """The levels above the rows by kind. In the lazy layout the last one leads to a placeholder."""

    @abstractmethod
    def part_name(self, header: Header) -> str: ...

    @abstractmethod
    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        """The `problemType` of a record."""

    @abstractmethod
    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation: ...

    @abstractmethod
    def problem_name(self, problem: Problem) -> str:
        """The start of a solution's name."""

    def knows(self, header: Header) -> bool:
        """False for logic that shows a sign of a later version."""
        return True

    def compares(self, types: Sequence[str]) -> bool:
        """Whether a library's `TypesEqual` predicate has a value for each of this target's `type_fields`."""
        return len(types) == len(self.type_fields)

    def problem(self, header: Header) -> Problem:
        return Problem(header.problem, header.dialect, self.types)

    def abbreviate(self, key: str) -> str:
        """A parameter's name, as a kernel's name spells it."""
        return capitals(key)


@cache
def capitals(text: str, also: str = "") -> str:
    return "".join(letter for letter in text if letter.isupper() or letter in also)


def predicate(tag: str, value: Any = None, index: int | None = None) -> Predicate:
    result: Predicate = {"type": tag}
    if index is not None:
        result["index"] = index
    if value is not None:
        result["value"] = value
    return result


def join(tag: str, members: Sequence[Any]) -> Any:
    """An `And` or `Or`. One member stands alone, and none is always true."""
    if len(members) > 1:
        return {"type": tag, "value": members}
    return members[0] if members else ALWAYS


def flag_step(tag: str | None) -> Step:
    return Step("Problem", predicate(tag) if tag else ALWAYS, (tag is None, tag))


def metric_step(header: Header) -> Step:
    return flag_step(None if header.metric == DEFAULT_METRIC else header.metric)


def metric_suffix(header: Header) -> str:
    return "" if header.metric == DEFAULT_METRIC else f"_{header.metric}"


def hardware_step(header: Header, extra: Sequence[Predicate] = (), precedence: tuple[Any, ...] = ()) -> Step:
    """More specific hardware comes first: by `precedence`, then more CUs, then the processor's name."""
    if header.architecture == "fallback":
        return Step("Hardware", ALWAYS, (True,))
    members = [predicate("Processor", header.architecture)]
    if header.cu_count:
        members.append(predicate("CUCount", header.cu_count))
    order = (False, precedence, -(header.cu_count or 0), "" if header.cu_count else header.architecture)
    return Step("Hardware", predicate("AMDGPU", join("And", [*members, *extra])), order)


def multiple_predicates(state: State) -> list[Predicate]:
    return [predicate(tag, int(state[key]), index) for key, tag, index in _MULTIPLES if state[key] != 1]


def intensity_predicates(state: State) -> list[Predicate]:
    return [predicate(tag, state[f"Assert{tag}"]) for tag in _INTENSITY_LIMITS if state[f"Assert{tag}"] > 0]


def dimension_predicates(state: State, tags: Sequence[tuple[str, str]]) -> list[Predicate]:
    """For each (parameter, predicate) whose parameter maps dimensions to values."""
    predicates = []
    for key, tag in tags:
        if limits := state.get(key):
            members = [{"type": tag, "index": index, "value": value} for index, value in limits.items() if value != -1]
            if members:
                predicates.append(join("And", members))
    return predicates


def leading_size_predicates(state: State, problem: Problem, width_a: int, width_b: int) -> list[Predicate]:
    predicates = []
    if problem.letter("A") != "4xi8":
        predicates = [
            {"type": "LeadingFree0SizesGreaterOrEqual", "value": max(width_a, 1) if problem.tlu_a else 1},
            {"type": "LeadingFree1SizesGreaterOrEqual", "value": max(width_b, 1) if problem.tlu_b else 1},
        ]
    if len(state.get("PackedC0IndicesX", ())) > 1:
        predicates.append({"type": "CDStridesEqual"})
    predicates.append({"type": "KernelLanguageCompatible", "value": state["KernelLanguage"]})
    return predicates


def determinism_predicates(state: State, is_split: bool) -> list[Predicate]:
    atomic_split = is_split and state["_GlobalAccumulation"] != "MultipleBuffer"
    atomic_stream = bool(state["StreamK"]) and state["StreamKAtomic"] == 1
    return [{"type": "DeterministicMode", "value": False}] * (atomic_split + atomic_stream)


def buffer_load_predicate(state: State, problem: Problem, width_a: int, width_b: int) -> Predicate:
    limits = {
        "ShiftPtrElemB": width_b if problem.tlu_b and state["AssertFree1ElementMultiple"] < width_b else 0,
        "ShiftPtrElemA": width_a if problem.tlu_a and state["AssertFree0ElementMultiple"] < width_a else 0,
        "DUorMT1": state["DepthU" if problem.tlu_b else "MacroTile1"],
        "DUorMT0": state["DepthU" if problem.tlu_a else "MacroTile0"],
    }
    return {"type": "BufferLoadOffsetLimitCheck", "value": limits}


def isa_of(state: State, header: Header) -> tuple[int, int, int]:
    if state["KernelLanguage"] != "Assembly":
        return (0, 0, 0)
    digits = header.architecture.removeprefix("gfx").partition("v")[0]
    return (int(digits[:-2]), int(digits[-2]), int(digits[-1], 16))


def stagger_shift(state: State, element_bytes: float) -> int:
    stride = state["StaggerUStride"]
    return math.ceil(math.log2(stride / (state["DepthU"] * element_bytes))) if stride else 0


def require_settled(state: State, keys: Sequence[str]) -> None:
    for key in keys:
        if state[key] < 0:
            raise NotCompilableError(f"has {key}: {state[key]}, which leaves the choice to upstream's derivation")
