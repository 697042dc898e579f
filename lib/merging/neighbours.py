"""Which logic files compete for the same calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.problem import problem_key
from tunemerge.logic.headers import subject_of
from tunemerge.logic.model import Header, Solution
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.pairing import Pair
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_named
from tunemerge.util.frozen import EMPTY, FrozenMap

_SHARING_A_TABLE = {"StridedBatched": True, "SupportUserArgs": True}  # problems that differ only in these can


class Surroundings(NamedTuple):
    """What decides the runtime's choice, beside the files that are being merged."""

    target_name: str
    custom_kernels: CustomKernels
    files: Sequence[LogicFile] = ()  # of the base, as far as they are in the library and may answer the same calls
    records: Mapping[Solution, bytes] = EMPTY  # of solutions that only stand in for those of an installed library

    @property
    def target(self) -> Target:
        return target_named(self.target_name)

    def among(self, base: Iterable[LogicFile], header: Header) -> "Surroundings":
        near = [file for file in base if may_answer_for(file.header, header)]
        built = [file for file in near if not self.target.reason_to_leave_out(file.path, file.header, "lazy")]
        return self._replace(files=built)


def may_answer_for(other: Header, header: Header) -> bool:
    """Whether the runtime could reach the other file's rows with a call that this header was tuned for."""
    if other.revision not in (header.revision, FALLBACK):
        return False
    if other.quoted_architecture or other.dialect != header.dialect:
        return False
    first, second = (problem_key(each.problem, each.dialect) for each in (other, header))
    return all(first.get(key) == second.get(key) for key in ("TransposeA", "TransposeB", "DestDataType"))


def rivalry_of(header: Header) -> tuple[object, ...]:
    """Equal for files in which a new row could take a tuned size from another's kernel."""
    return subject_of(replace(header, problem=FrozenMap(header.problem | _SHARING_A_TABLE)))


def rival_groups(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """The merges that must be judged together."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[rivalry_of(pair.header)].append(pair)
    return list(groups.values())
