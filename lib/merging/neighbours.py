"""Which logic files compete for the same calls."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import problem_key
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.logic.headers import subject_of
from tunemerge.logic.model import Header
from tunemerge.logic.table import Table
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.pairing import Paired
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_named
from tunemerge.util.cache import Cache
from tunemerge.util.frozen import FrozenMap

_Pair = TypeVar("_Pair", bound=Paired)
SENSELESS = "A kernel has a condition that makes no sense, such as one on a dimension that no GEMM has."
_SHARING_A_TABLE = {"StridedBatched": True, "SupportUserArgs": True}  # problems that differ only in these can


class Surroundings(NamedTuple):
    """What decides the runtime's choice, beside the files that are being merged."""

    target_name: str
    custom_kernels: CustomKernels
    files: Sequence[LogicFile | Table] = ()  # of the base, as far as they are built and may answer the same calls
    cache: Cache | None = None  # it only spares time

    @property
    def target(self) -> Target:
        return target_named(self.target_name)

    def among(self, base: Iterable[LogicFile | Table], header: Header) -> "Surroundings":
        near = [file for file in base if may_answer_for(file.header, header)]
        built = [file for file in near if not self.target.reason_to_leave_out(file.path, file.header, "lazy")]
        return self._replace(files=built)


def beyond_reach(path: str, header: Header, surroundings: Surroundings) -> str:
    """Why the runtime cannot be asked about a file, if that is so."""
    if header.quoted_architecture or surroundings.target.reason_to_leave_out(path, header, "lazy"):
        return "It is not in the library."
    if header.kind == Kind.MESH_BASED:
        return "The runtime reads it only under TENSILE_USE_MESHBASED=1."
    indices = header.problem.get("TotalIndices", GEMM_SIZE_LENGTH)
    is_batched_gemm = header.size_length >= GEMM_SIZE_LENGTH and indices == GEMM_SIZE_LENGTH
    return "" if is_batched_gemm else "It is not for a batched GEMM."


def may_answer_for(other: Header, header: Header) -> bool:
    """Whether the runtime could reach the other file's rows with a call that this header was tuned for."""
    if other.revision not in (header.revision, FALLBACK):
        return False
    if other.quoted_architecture or other.dialect != header.dialect or other.kind == Kind.MESH_BASED:
        return False
    first, second = (problem_key(each.problem, each.dialect) for each in (other, header))
    return all(first.get(key) == second.get(key) for key in ("TransposeA", "TransposeB", "DestDataType"))


def rivalry_of(header: Header) -> tuple[object, ...]:
    """A key that is equal for files in which a new row could take a tuned size from another's kernel."""
    return subject_of(replace(header, problem=FrozenMap(header.problem | _SHARING_A_TABLE)))


def rival_groups(pairs: Iterable[_Pair]) -> list[list[_Pair]]:
    """The merges that must be judged together."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[rivalry_of(pair.header)].append(pair)
    return list(groups.values())
