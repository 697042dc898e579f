"""Whether a solution's buffers fit the caller's workspace. A split is the number of pieces that GlobalSplitU makes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.call import Call
from tunemerge.library.record import SizeMapping

_Sizes = NDArray[np.int64]
_Verdict = bool | NDArray[np.bool_]
PYTORCH_WORKSPACE = 76 << 20  # what it gives hipBLASLt, in CublasHandlePool.cpp
_MAX_SPLIT_BUFFER = 128 << 20  # TensileLite's own limit, whatever the caller gives
_ROCBLAS_GRANULE = 256
_FLAG_BYTES = 4
_AUTOMATIC = -1
_TENSOR_A, _TENSOR_B, _TENSOR_D = 0, 1, 3
_COMPUTE_BYTES = {"Half": 2, "Double": 8}  # any other has 4


def rocblas_workspace(architecture: str) -> int:
    """The bytes that a new handle has. Follows `getDefaultDeviceMemorySize` in rocBLAS's handle.hpp."""
    return (128 if re.fullmatch(r"gfx9[4-9].", architecture) else 32) << 20


def with_usual_workspace(call: Call) -> Call:
    """The call with a workspace: if it states none, rocBLAS's own, or what most callers give hipBLASLt."""
    if call.workspace is not None:
        return call
    return call._replace(
        workspace=rocblas_workspace(call.architecture) if call.dialect == "tensile" else PYTORCH_WORKSPACE
    )


def fits_as_listed(value: int | Sequence[int], call: Call, sizes: _Sizes) -> _Verdict:
    """Follows `WorkspaceCheck` in ContractionProblemPredicates.hpp, whose value lists what the solution needs."""
    if isinstance(value, int):  # Tensile's early form: the bytes for each element
        return _fits(_elements(sizes) * value, call)
    for_element, for_bias, split = value[:3]
    buffer = _elements(sizes) * for_element * _pieces(split)
    is_allowed: _Verdict = buffer <= _MAX_SPLIT_BUFFER
    return is_allowed & _fits(buffer + _bias_buffer(for_bias, split, call, sizes), call)


def fits_task(mapping: SizeMapping, call: Call, sizes: _Sizes) -> _Verdict | None:
    """Whether the `WorkspaceCheck` of a task predicate, which has no value, holds. None where it cannot be told."""
    if call.dialect == "tensile":
        return _fits_in_tensile(mapping, call, sizes)
    return _fits_in_tensilelite(mapping, call, sizes)


def _fits_in_tensile(mapping: SizeMapping, call: Call, sizes: _Sizes) -> _Verdict | None:
    """Follows `requiredWorkspaceSize` in ContractionSolution.cpp, with Stream-K's usual grid of one group a CU."""
    if call.workspace is None:
        return True
    if not mapping.stream_k or mapping.stream_k_atomic:
        return _fits(_elements(sizes) * mapping.workspace_size_per_elem_c, call)
    if call.cu_count is None:
        return None
    flags = np.where(_tiles(mapping, sizes) % call.cu_count, _FLAG_BYTES, 0)
    return _fits((_tile_bytes(mapping) + flags) * call.cu_count, call)


def _fits_in_tensilelite(mapping: SizeMapping, call: Call, sizes: _Sizes) -> _Verdict | None:
    """Follows `WorkspaceCheck` in ContractionTaskPredicates.hpp and `requiredWorkspaceSizeGsu` (rocm-libraries).

    Stream-K has no split, and does without a workspace where it must.
    """
    split = mapping.global_split_u
    if split == _AUTOMATIC:  # the runtime works one out for each size
        return True if call.workspace is None else None
    is_allowed: _Verdict = _elements(sizes) * mapping.workspace_size_per_elem_c * _pieces(split) <= _MAX_SPLIT_BUFFER
    buffer = _tiles(mapping, sizes) * _tile_bytes(mapping) * _pieces(split)
    return is_allowed & _fits(buffer + _bias_buffer(mapping.workspace_size_per_elem_bias, split, call, sizes), call)


def _fits(needed: Any, call: Call) -> _Verdict:
    if call.workspace is None:
        return True
    # rocBLAS rounds down, in `ConstructTensileProblem` of tensile_host.cpp.
    spare = call.workspace % _ROCBLAS_GRANULE if call.dialect == "tensile" else 0
    fits: _Verdict = needed <= call.workspace - spare
    return fits


def _pieces(split: int) -> int:
    """How many partial results are kept. A kernel that does not split keeps none."""
    return split if split > 1 else 0


def _elements(sizes: _Sizes) -> Any:
    return sizes[:, 0].astype(np.float64) * sizes[:, 1] * sizes[:, 2]


def tile_count(sizes: _Sizes, tile_m: int, tile_n: int) -> Any:
    """How many tiles cover one matrix of the batch."""
    return np.ceil(sizes[:, 0] / tile_m) * np.ceil(sizes[:, 1] / tile_n)


def _tiles(mapping: SizeMapping, sizes: _Sizes) -> Any:
    return tile_count(sizes, *mapping.macro_tile[:2]) * sizes[:, 2]


def _tile_bytes(mapping: SizeMapping) -> int:
    return mapping.macro_tile[0] * mapping.macro_tile[1] * mapping.workspace_size_per_elem_c


def _bias_buffer(for_bias: int, split: int, call: Call, sizes: _Sizes) -> Any:
    """What the gradient of a bias needs. Follows `WorkspaceCheck::reductionSize`."""
    problem = call.problem
    if not (problem.get("useGradient") and problem.get("useBias")):
        return 0
    source = problem["biasSrcWhiteList"][0]
    if source in (_TENSOR_A, _TENSOR_B):
        return sizes[:, 0 if source == _TENSOR_A else 1] * for_bias * _pieces(split)
    if source == _TENSOR_D and not _pieces(split):
        return _elements(sizes) * _COMPUTE_BYTES.get(problem["computeType"], 4)
    return 0
