"""The calls that rocBLAS gives to its gemv kernels, and not to the library.

It follows `rocblas_use_gemv_in_gemm` in rocblas_gemm_ex_kernels.cpp, which only the `_ex` functions reach.
"""

import re

from tunemerge.gemm.call import Call
from tunemerge.gemm.size import Size

_ARCHITECTURES = re.compile(r"gfx(906|908|90a|1[01]..)")
_SHORT = 8  # the longest step between a vector's elements that most gemv kernels are thought to be fast for


def suits_gemv(call: Call, transposes: str, size: Size) -> bool:
    """Whether gemv takes the call if C and D are one matrix. The size goes on with the strides of A to D."""
    m, n, _, k, lda, ldb, ldc, ldd, _, _, stride_c, stride_d = size
    if 1 not in (m, n) or not k or (ldc, stride_c) != (ldd, stride_d):
        return False
    if (n == 1 and transposes[1] == "C") or (m == 1 and "C" in transposes):
        return False
    if not _ARCHITECTURES.fullmatch(call.architecture) or not (kind := _kind_of(call)):
        return False
    transposes = transposes.replace("C", "T")
    return not (
        (n == 1 and _keeps_column(kind, transposes, ldb, call.architecture))
        or (m == 1 and _keeps_row(kind, transposes, max(lda, ldc)))
    )


def _kind_of(call: Call) -> str | None:
    """The input's type, if gemv has kernels for it with the call's other types."""
    given, result, computed = (call.problem[field] for field in ("aType", "dType", "computeType"))
    if given in ("Half", "BFloat16"):
        is_served = computed == "Float" and result in (given, "Float")
    else:
        is_served = given in ("Float", "Double", "ComplexFloat", "ComplexDouble") and result == given
    return str(given) if is_served else None


def _keeps_column(kind: str, transposes: str, ldb: int, architecture: str) -> bool:
    """Whether the library keeps a call whose N is 1."""
    match kind, transposes:
        case ("Float", "NT") | ("Half" | "BFloat16", "NN" | "TN"):
            return True
        case "Float", "NN":
            return ldb > 1
        case "Float", "TT" if architecture == "gfx906":
            return ldb > 1
        case "BFloat16", "NT" if architecture in ("gfx908", "gfx90a"):
            return True
        case ("Float" | "BFloat16", _) | (_, "TT"):
            return ldb > _SHORT
    return False


def _keeps_row(kind: str, transposes: str, step: int) -> bool:
    """Whether the library keeps a call whose M is 1. `step` is the larger of lda and ldc."""
    match kind, transposes:
        case "Float", _:
            return transposes == "NT" or step > 1
        case "Half" | "BFloat16", _:
            return transposes in ("NN", "TN")
        case _, "NN":
            return step > _SHORT
    return (kind, transposes) == ("Double", "TT")
