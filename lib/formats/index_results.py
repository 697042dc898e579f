"""Results of offline tuning, which name a solution by its number in the library that was searched."""

from enum import Enum, StrEnum, auto

from msgspec import Struct

from tunemerge.gemm.workload import WorkloadCall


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


class Origin(Struct, frozen=True):
    """What a file says of where it was made."""

    architecture: str | None = None  # without its features
    cu_count: int | None = None
    hipblaslt_version: str = ""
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
    failed_verification: bool = False
    is_cut_short: bool = False  # the search ends before its winner, and this is the fastest until then
    origin: Origin = Origin()

    @property
    def place(self) -> str:
        return f"{self.path}: line {self.line}"


def gflops_of(call: WorkloadCall, microseconds: float | None) -> float | None:
    return call.flops / microseconds / 1e3 if microseconds and microseconds > 0 else None
