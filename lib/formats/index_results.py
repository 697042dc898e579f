"""Results of offline tuning, which name a solution by its number in the library that was searched."""

import re
from collections.abc import Iterable
from enum import Enum, StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.workload import WorkloadCall
from tunemerge.util.packing import pack, unpack

_NAMES_KEPT = 16  # a name has 500 letters, and a search thousands of candidates
FIRST_NEGATIVE = -11  # the number of index 0, where rocBLAS counts downwards
_COUNTS_DOWN_SINCE = (5, 1)  # the earliest version of rocBLAS itself that was seen to


def counts_downwards(rocblas_version: str) -> bool:
    return tuple(map(int, re.findall(r"\d{1,9}", rocblas_version)[:2])) >= _COUNTS_DOWN_SINCE


def rocblas_number(index: int, is_downwards: bool) -> int:
    """What rocBLAS's API calls the solution that has this index in its library."""
    return FIRST_NEGATIVE - index if is_downwards else index + 1


class Tool(StrEnum):
    HIPBLASLT_BENCH = "hipblaslt-bench"
    TUNING_FILE = "a hipBLASLt tuning file"
    TUNABLEOP = "TunableOp"
    GEMM_TUNE = "rocblas-gemm-tune"
    AITER = "AITER"


class Numbering(Enum):
    """What a format says of a number."""

    HIPBLASLT = auto()  # it is the `index` in hipBLASLt's library
    ROCBLAS = auto()  # as rocBLAS's API counts. By version and sign it is of either library, or of none
    ROCBLAS_OVERRIDE = auto()  # as rocBLAS's override file counts: a positive one is always of rocBLAS's library
    DEFAULT = auto()  # the library's own choice won, so there is no number
    OTHER = auto()  # the winner is in neither library


class Flaw(StrEnum):
    """Why a result has no winner. The words go after "passed over 2 results"."""

    FAILED = "whose solution failed verification"
    UNTIMED = "whose search timed nothing"
    CUT_SHORT = "whose search did not finish"


class Candidate(Struct, frozen=True, array_like=True, gc=False):
    """A solution that a search timed."""

    number: int
    gflops: float | None
    name: str = ""  # of the solution, or else of its kernel
    split_k: int = 0
    workgroup_mapping: int = 0


class Producer(Struct, frozen=True):
    """What a file says of where it was made."""

    architecture: str | None = None  # without its features
    cu_count: int | None = None
    hipblaslt_version: str = ""
    hipblaslt_revision: str = ""  # in git
    rocblas_version: str = ""
    rocm_version: str = ""


class IndexResult(Struct, frozen=True, kw_only=True):
    call: WorkloadCall
    tool: Tool
    numbering: Numbering
    number: int | None  # as it is written
    path: str
    line: int
    backend: str = ""  # of another numbering, such as triton
    solution_name: str = ""
    kernel_name: str = ""
    gflops: float | None = None
    split_k: int = 0  # above 0, the run overrode the solution's own setting
    workgroup_mapping: int = 0  # likewise
    flaw: Flaw | None = None
    origin: Producer = Producer()
    packed_candidates: bytes = b""  # where the tool prints more than its winner

    @property
    def place(self) -> str:
        return f"{self.path}: line {self.line}"

    def as_candidate(self) -> Candidate:
        name = self.solution_name or self.kernel_name
        return Candidate(self.number or 0, self.gflops, name, self.split_k, self.workgroup_mapping)

    def candidates(self) -> list[Candidate]:
        """Those without a flaw, from the winner down."""
        return unpack(self.packed_candidates, list[Candidate]) if self.packed_candidates else [self.as_candidate()]

    def with_candidates(self, candidates: Iterable[Candidate]) -> "IndexResult":
        ranked = sorted(candidates, key=lambda each: -(each.gflops or 0))
        unnamed = [replace(each, name="") for each in ranked[_NAMES_KEPT:]]
        return replace(self, packed_candidates=pack([*ranked[:_NAMES_KEPT], *unnamed]))


def gflops_of(call: WorkloadCall, microseconds: float | None) -> float | None:
    return call.flops / microseconds / 1e3 if microseconds and microseconds > 0 else None


def may_hold_results(location: str) -> bool:
    """Whether to read a file that a folder or a glob gives. One that is named outright is always read."""
    return location.lower().endswith((".csv", ".txt", ".log", ".out"))
