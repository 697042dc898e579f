"""What a target must say about its runtime, and the records that it says it in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.datatypes import DataType, Dialect
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import Problem
from tunemerge.logic.model import Header
from tunemerge.targets.custom_kernels import CustomKernels

Layout = Literal["lazy", "per-arch", "merged", "benchmark"]
Numbering = Literal["by-architecture", "as-merged", "by-name"]
State = dict[str, Any]  # a solution's effective parameters
ALWAYS: Predicate = {"type": "TruePred"}
# What a value of the wrong form raises on its way through a target.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
SUPPORT = "InternalSupportParams"
WHOLE, STEM = True, False  # the values in `Translation.whole_names`


class NotCompilableError(Exception):
    """A solution that the stored values do not settle. The message continues "solution N ..."."""


class Step(NamedTuple):
    """One level on the way from a library's root to a file's table."""

    node: Literal["Hardware", "ProblemMap", "Problem"]
    choice: Predicate | str  # the row's predicate, or the map's key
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
    """A ROCm runtime's view of a library. `CONTRIBUTING.md` shows how to add one."""

    name: str
    releases: str  # those whose runtime reads its libraries, as in "written for ROCm 6.4"
    library_versions: tuple[tuple[int, int], bool]  # the first of those libraries, and whether later ones are too
    dialect: Dialect
    types: Sequence[DataType]
    type_fields: Sequence[str]  # the fields of a problem type that its `TypesEqual` predicate lists
    solution_defaults: Mapping[str, Any]
    layouts: Sequence[Layout] = ("lazy", "per-arch", "merged", "benchmark")
    numbering: Numbering
    name_keys: tuple[str, ...] = ("name", "kernelName")
    name_columns: Sequence[NameColumn]
    kind_predicates: Mapping[Kind, str]  # kind -> the predicate of its row, in the order in which rows are tried
    kinds_with_batch: Sequence[Kind]  # those whose keys include the batch count
    known_asserts: frozenset[str]  # a solution that switches on any other `Assert` parameter is refused
    # What tells its records from those of earlier versions. A key may lie in a field, as in `sizeMapping.streamK`.
    record_keys: tuple[str, ...]
    record_predicates: tuple[str, ...] = ()  # members of every `problemPredicate`
    fallback_architectures: Sequence[str] = ()  # those that `all` gives a library of fallback logic alone
    compressed = False
    folder_per_architecture = False
    has_mapping_file = False  # one for each folder
    has_kd_trees = False
    value_types: Mapping[str, type] = {}  # a solution's parameters for which upstream's build takes no other type
    problem_value_types: Mapping[str, type] = {}  # the same for a problem type
    requires_consistent_tree = False  # upstream's build refuses siblings with other devices, and misplaced revisions
    version: str | None = None  # the `version` field of a library, if it has one
    is_one_of_many_formats = False  # of the checkouts that it is for
    caveat: str | None = None  # `compile` shows it. A night does not, since it would every time
    kind_caveats: Mapping[Kind, str] = {}  # shown for each file of such a kind that is built

    @abstractmethod
    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        """Why upstream's build passes over this file, if it does."""

    @abstractmethod
    def route(self, header: Header, lazy: bool) -> list[Step]:
        """The levels above the rows by kind. In the lazy layout the last one leads to a placeholder."""

    @abstractmethod
    def part_name(self, header: Header) -> str:
        """The name, without its ending, of the file that holds this logic in the lazy layout."""

    @abstractmethod
    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        """The `problemType` of a record."""

    @abstractmethod
    def problem_predicates(self, problem: Problem) -> list[Predicate]:
        """What every solution of this problem type asks of a call."""

    @abstractmethod
    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        """`problem` is that of `header`, and is made once for all the solutions of a file."""

    @abstractmethod
    def problem_name(self, problem: Problem) -> str:
        """The start of a solution's name."""

    def knows(self, header: Header) -> bool:
        """False for logic that shows a sign of a later version."""
        return True

    def is_for_checkout(self, version: tuple[int, ...]) -> bool:
        """Whether a hipBLASLt checkout of this version builds the target's runtime."""
        return False

    def unknown_asserts(self, keys: Iterable[str]) -> list[str]:
        return sorted(key for key in keys if key.startswith("Assert") and key not in self.known_asserts)

    def stale_pins(self, params: Mapping[str, Any]) -> list[str]:
        """The keys of a solution's `InternalSupportParams` that hold its kernel to what an earlier generator did."""
        return []

    def compares(self, types: Sequence[str]) -> bool:
        """Whether a library's `TypesEqual` predicate has a value for each of this target's `type_fields`."""
        return len(types) == len(self.type_fields)

    def could_write(self, record: Mapping[str, Any]) -> bool:
        """Whether a solution's record, which may come from anywhere, has all that this target requires."""
        members = field_at(record, "problemPredicate.value")
        tags = [field_at(member, "type") for member in members] if isinstance(members, list) else []
        has_keys = all(field_at(record, key) is not None for key in self.record_keys)
        return has_keys and all(tag in tags for tag in self.record_predicates)

    def problem(self, header: Header) -> Problem:
        return Problem(header.problem, header.dialect, self.types)

    def abbreviate(self, key: str) -> str:
        """A parameter's name, as a kernel's name spells it."""
        return capitals(key)


def field_at(value: object, path: str) -> object:
    """What nested maps hold under a path such as `sizeMapping.streamK`, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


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


def join(tag: str, members: Sequence[Predicate]) -> Predicate:
    """An `And` or `Or`. One member stands alone, and none is always true."""
    if len(members) > 1:
        return {"type": tag, "value": members}
    return members[0] if members else ALWAYS
