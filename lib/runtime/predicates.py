"""The runtime's predicates, evaluated for one kind of call over many sizes at once.

A call has packed strides, unless its size goes on with the four leading dimensions and the four batch strides.

Each predicate follows `operator()` of the struct whose `Type()` returns its tag. The structs are in
ContractionProblemPredicates.hpp unless another file is named. The tags for MX scales, gate residuals and fused
all-to-all were not compared with their structs: they are taken to test the field that they are written from.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.call import Call, Predicate
from tunemerge.runtime.workspace import fits_as_listed, tile_count

Sizes = NDArray[np.int64]  # one row for each size: m, n, batch, k, and perhaps the strides of A to D
Mask = NDArray[np.bool_]
Verdict = bool | Mask  # one bool where the size does not matter
_ADDRESS_LIMIT = 2**32
_MAX_WORKGROUPS = 2**24
_MAX_SYNCHRONIZERS = 409_600
_WAVE_SIZE = 64
_TENSOR_B = 1
_AUTOMATIC = -1

# Predicates that hold when a field of the problem type has their value.
_EQUAL_FIELDS = {
    "ActivationNoGuard": "activationNoGuard",
    "AmaxDCheck": "outputAmaxD",
    "DataTypeMXSA": "mxTypeA",
    "DataTypeMXSB": "mxTypeB",
    "F32XdlMathOp": "f32XdlMathOp",
    "FusedA2A": "fusedA2A",
    "FusedGemmA2A": "fusedGemmA2A",
    "GroupedGemm": "groupedGemm",
    "HighPrecisionAccumulate": "highPrecisionAccumulate",
    "MXBlockA": "mxBlockA",
    "MXBlockB": "mxBlockB",
    "OperationIdentifierEqual": "operationIdentifier",
    "Sparse": "sparse",
    "StochasticRounding": "stochasticRounding",
    "StridedBatched": "stridedBatched",
    "SwizzleTensorA": "swizzleTensorA",
    "SwizzleTensorB": "swizzleTensorB",
    "UseE": "useE",
    "UseGateResidual": "useGateResidual",
    "UseGradient": "useGradient",
}
# The values of a feature that is switched off.
_OFF = (False, "", "None", "Disabled")
# Predicates that an ordinary call is taken to meet.
_ASSUMED = {
    "ArithmeticUnitCompatible",
    "GateResidualDataTypeWhiteList",
    "KernelLanguageCompatible",
    "LaunchLimits",
    "PersistentKernelCheck",
    "SupportDeviceUserArguments",
}
_KIND_LABELS = {f"{kind}Matching" for kind in ("Equality", "FreeSize", "GridBased", "MeshBased", "Prediction", "Range")}
_ALWAYS_TRUE = frozenset({"TruePred", *_ASSUMED, *_KIND_LABELS})
_METRICS = frozenset({"CUEfficiency", "Experimental", "ExperimentalGrid", "ExperimentalDTree", "ExperimentalStreamK"})


class UnknownPredicateError(Exception):
    """A predicate of the library that is not modelled here."""


def holds(predicate: Predicate, call: Call, sizes: Sizes) -> Verdict:
    tag = predicate["type"]
    value: Any = predicate.get("value")
    if tag in _ALWAYS_TRUE:
        return True
    if tag == "And":
        return _all_hold(value, call, sizes)
    if tag == "Or":
        return _any_holds(value, call, sizes)
    if tag == "AMDGPU":
        return holds(value, call, sizes)
    # Each group of rules answers None for a tag that is not one of its own.
    for rules in (_of_gpu, _of_problem, _of_epilogue):
        if (answer := rules(tag, value, call)) is not None:
            return bool(answer)
    for size_rules in (_of_size, _of_memory, _of_launch):
        if (verdict := size_rules(predicate, call, sizes)) is not None:
            return verdict
    return _of_later_feature(predicate, call)


def _of_later_feature(predicate: Predicate, call: Call) -> bool:
    """Answers for a tag that has no rule here, if it asks only that a feature is off, as it is in every known call."""
    tag, value = predicate["type"], predicate.get("value")
    # A call that is made from a solution's own record has the field that the predicate was written from.
    own = next((own for field, own in call.problem.items() if field.lower() == tag.lower()), None)
    if own is not None and own == value:
        return True
    if (own is None or own in _OFF) and value in _OFF and "index" not in predicate:
        return True
    raise UnknownPredicateError(tag)


def _all_hold(members: Sequence[Predicate], call: Call, sizes: Sizes) -> Verdict:
    """Follows `And` in Predicates.hpp. A member that is not modelled does not matter if another fails."""
    verdict: Verdict = True
    unknown = None
    for member in members:
        try:
            if member["type"] == "Or" and isinstance(verdict, np.ndarray):  # a tuned shape's ranges may be thousands
                if verdict.any():
                    verdict[verdict] = holds(member, call, sizes[verdict])
            else:
                verdict = verdict & holds(member, call, sizes)
        except UnknownPredicateError as error:
            unknown = str(error)
        if verdict is False:
            return False
    if unknown and np.any(verdict):
        raise UnknownPredicateError(unknown)
    return verdict


def _any_holds(members: Sequence[Predicate], call: Call, sizes: Sizes) -> Verdict:
    """Follows `Or` in Predicates.hpp."""
    verdict: Verdict = False
    for member in members:
        verdict = verdict | holds(member, call, sizes)
        if verdict is True:
            break
    return verdict


def _of_gpu(tag: str, value: Any, call: Call) -> Any:
    """Follows AMDGPUPredicates.hpp."""
    match tag:
        case "Processor":
            return value == call.architecture
        case "CUCount":
            return value == call.cu_count
        case "IsAPU":
            return bool(value) == call.is_apu
        case "PciChipId":  # rocm-libraries; `select` makes a second pass as the chip that this one falls back to
            return value == call.chip
    return None


def _of_problem(tag: str, value: Any, call: Call) -> Any:
    if tag in _METRICS:
        return tag == call.metric
    if tag in _EQUAL_FIELDS:
        own = call.problem.get(_EQUAL_FIELDS[tag])
        return value in _OFF if own is None else value == own
    match tag:
        case "MXBlockFreeA" | "MXBlockFreeB":  # how many rows share a scale
            return max(value, 1) == max(call.problem.get(f"mxBlockFree{tag[-1]}", 1), 1)
        case "TypesEqual":
            return value == list(call.types)
        case "Fp16AltImpl":
            return call.fp16_alt
        case "Fp16AltImplRound":
            return call.fp16_alt_round
        case "BetaZero":
            return call.beta == 0 or not call.problem["useBeta"]
        case "AlphaValue" | "BetaValue":
            return value in (f"{call.alpha if tag == 'AlphaValue' else call.beta:g}", "Any")
        case "DeterministicMode":
            return bool(value) == (call.allows_atomics is False)
        case "CEqualsD":
            return call.is_in_place
    return None


def _of_epilogue(tag: str, value: Any, call: Call) -> Any:
    """TensileLite's extras. A kernel that offers one also serves a call that does not ask for it."""
    problem = call.problem
    match tag:
        case "Activation":
            return value == "All" or problem["activationType"] in (value, "None")
        case "ActivationComputeType":
            return problem["activationType"] == "None" or value == problem["activationComputeDataType"]
        case "ActivationEnumWhiteList":
            if problem["activationType"] == "None":
                return True
            asked_for = problem.get("activation") or ("Dgelu" if problem["useGradient"] else "None")
            return asked_for in value
        case "UseBias":
            return bool(value) or not problem["useBias"]
        case "BiasDataTypeWhiteList":  # the call's bias has the first type that its problem lists
            return not problem["useBias"] or any(name in value for name in problem["biasDataTypeWhiteList"][:1])
        case "UseScaleAB":
            return problem["useScaleAB"] in ("", value)
        case "UseScaleCD":
            return bool(value) or not problem["useScaleCD"]
        case "UseScaleAlphaVec":  # a bit for each direction
            return not problem["useScaleAlphaVec"] or bool(problem["useScaleAlphaVec"] & value)
        case "DataTypeE":
            return not problem["useE"] or value == problem["eType"]
    return None


def _of_size(predicate: Predicate, call: Call, sizes: Sizes) -> Verdict | None:
    m, n, batch, k = sizes.T[:4]
    index = predicate.get("index", 0)
    value: Any = predicate.get("value")
    verdict: Verdict | None = None
    match predicate["type"]:
        case "Free0SizeMultiple" | "FusedA2ATileDivisible":
            verdict = m % value == 0
        case "Free1SizeMultiple":
            verdict = n % value == 0
        case "BoundSizeMultiple":
            verdict = k % value == 0
        case "BatchSizeEqual":
            verdict = batch == value
        case "LeadingFree0SizesGreaterOrEqual":
            verdict = m >= value
        case "LeadingFree1SizesGreaterOrEqual":
            verdict = n >= value
        case "SizeEqual":
            verdict = sizes[:, index] == value
        case "SizeGreaterThan":
            verdict = sizes[:, index] > value
        case "SizeLessThan":
            verdict = sizes[:, index] < value
        case "SizeMultiple":
            verdict = sizes[:, index] % value == 0
        case "SizeInRange":
            verdict = (sizes[:, index] >= value["min"]) & (sizes[:, index] < value["max"])
        case "BiasSrcWhiteList":
            verdict = _bias_source_fits(value, call, sizes)
    return verdict


def _bias_source_fits(sources: Sequence[int], call: Call, sizes: Sizes) -> Verdict:
    problem = call.problem
    if not problem["useBias"]:
        return True
    source = problem["biasSrcWhiteList"][0]
    if source not in sources or problem["useScaleAlphaVec"] not in (0, problem["useBias"]):
        return False
    if source == _TENSOR_B and call.bias_has_m_elements:  # a gradient of B must have N elements
        is_square: Mask = sizes[:, 0] == sizes[:, 1]
        return is_square
    return True


def _of_memory(predicate: Predicate, call: Call, sizes: Sizes) -> Verdict | None:
    index = predicate.get("index", 0)
    value: Any = predicate.get("value")
    bytes_a, bytes_b, bytes_d = call.element_bytes

    def stride(matrix: str, dimension: int = 1) -> Any:
        return _stride(call, sizes, "ABCD".index(matrix), dimension)

    verdict: Verdict | None = None
    match predicate["type"]:
        case "StrideAEqual" | "StrideBEqual" | "StrideCEqual" | "StrideDEqual" as tag:
            verdict = stride(tag.removeprefix("Stride")[0], index) == value
        case "CDStridesEqual":
            verdict = (stride("C") == stride("D")) & (stride("C", 2) == stride("D", 2))
        case "AIGreaterThanEqual":
            verdict = _intensity(call, sizes) >= value
        case "AILessThanEqual":
            verdict = _intensity(call, sizes) <= value
        case "BufferLoadOffsetLimitCheck":
            reach_a = (stride("A") * value["DUorMT0"] + value["ShiftPtrElemA"]) * bytes_a
            reach_b = (stride("B") * value["DUorMT1"] + value["ShiftPtrElemB"]) * bytes_b
            verdict = (reach_a < _ADDRESS_LIMIT) & (reach_b < _ADDRESS_LIMIT)
        case "BufferLoadOffsetLimitCheck_Beta":
            verdict = call.beta == 0 or stride("C") * bytes_d * value < _ADDRESS_LIMIT
        case "BufferStoreOffsetLimitCheck":
            verdict = stride("D") * bytes_d * value < _ADDRESS_LIMIT
    return verdict


def _stride(call: Call, sizes: Sizes, matrix: int, dimension: int) -> Any:
    """The stride of a matrix along a dimension. A, B, C and D are 0 to 3."""
    if dimension == 0:
        return 1
    if sizes.shape[1] > 4:
        return sizes[:, 4 * dimension + matrix]
    m, n, _, k = sizes.T
    rows, columns = call.shapes(m, n, k)[matrix]
    return rows if dimension == 1 else rows * columns


def _intensity(call: Call, sizes: Sizes) -> Any:
    """Operations for each byte moved. Follows `calcArithmeticIntensity` in ContractionProblem.cpp."""
    m, n, _, k = sizes.T[:4].astype(np.float64)
    bytes_a, bytes_b, bytes_d = call.element_bytes
    reads_c = call.beta != 0
    moved = m * k * bytes_a + n * k * bytes_b + (1 + reads_c) * m * n * bytes_d
    return 2 * m * n * (k + reads_c) / np.maximum(moved, 1)


def _of_launch(predicate: Predicate, call: Call, sizes: Sizes) -> Verdict | None:
    """Limits on how the work is divided. A split is the number of pieces into which GlobalSplitU cuts K."""
    _, _, batch, k = sizes.T[:4]
    value: Any = predicate.get("value")
    verdict: Verdict | None = None
    match predicate["type"]:
        case "GlobalSplitUCheckMinK" if isinstance(value, int):  # Tensile's form
            verdict = k >= value
        case "GlobalSplitUCheckMinK":
            k_per_piece, split = value[:2]
            verdict = split <= 1 or k >= k_per_piece * split
        case "WorkspaceCheck" if not value:  # it needs the solution's record, so `select` asks `fits_task`
            verdict = True
        case "WorkspaceCheck":
            verdict = fits_as_listed(value, call, sizes)
        case "WorkgroupNumberCheck":
            tile_m, tile_n, split = value[:3]
            verdict = tile_count(sizes, tile_m, tile_n) * max(split, 1) * batch <= _MAX_WORKGROUPS
        case "SynchronizerSizeCheck":
            verdict = _synchronizers_fit(value, sizes)
        case "WorkgroupMappingXCCCheck":
            chiplets, group = value[:2]
            verdict = _divides_evenly(chiplets, call.cu_count if group == _AUTOMATIC else group)
    return verdict


def _synchronizers_fit(value: Sequence[int], sizes: Sizes) -> Verdict | None:
    per_tile: int | NDArray[np.float64]
    match value:
        case [tile_m, tile_n, tile_area, store_batches, threads]:
            per_tile = tile_area * store_batches * (threads // _WAVE_SIZE)
        case [tile_m, tile_n, tile_area, store_batches, waves, split]:  # rocm-libraries
            if split in (1, _AUTOMATIC):
                return True
            per_tile = tile_area * store_batches * waves * sizes[:, 2].astype(np.float64)
        case _:
            return None
    fits: Mask = tile_count(sizes, tile_m, tile_n) * per_tile <= _MAX_SYNCHRONIZERS
    return fits


def _divides_evenly(chiplets: int, group: int | None) -> bool:
    if chiplets == _AUTOMATIC:
        return True
    is_power_of_two = chiplets.bit_count() == 1
    return is_power_of_two and (group is None or group % chiplets == 0)
