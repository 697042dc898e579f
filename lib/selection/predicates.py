"""The runtime's predicates, evaluated for one kind of call over many sizes at once.

A call has packed strides, alpha and beta 1, C apart from D and unlimited workspace.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunemerge.logic.model import Header
from tunemerge.targets.base import Target

Sizes = NDArray[np.int64]  # one row for each size: m, n, batch, k
Mask = NDArray[np.bool_]
_ADDRESS_LIMIT = 2**32
_MAX_SPLIT_WORKSPACE = 128 << 20
_MAX_WORKGROUPS = 2**24
_MAX_SYNCHRONIZERS = 409_600
_TENSOR_B = 1


class UnknownPredicateError(Exception):
    """The library has a predicate that is not modelled here."""


class Call(NamedTuple):
    """Everything about a GEMM call and its GPU, but the size."""

    header: Header  # for the architecture, the metric and the alternative fp16 flags
    cu_count: int | None
    is_apu: bool
    problem: dict[str, Any]  # as in a record
    element_bytes: tuple[float, float, float]  # of A, B and D
    tlu: tuple[bool, bool]
    bias_has_m_elements: bool = True  # or as many as its source needs: N for a gradient of B

    @classmethod
    def of(cls, header: Header, target: Target, cu_count: int | None = None, is_apu: bool | None = None) -> "Call":
        problem = target.problem(header)
        return cls(
            header,
            cu_count or header.cu_count,
            bool(header.is_apu if is_apu is None else is_apu),
            target.problem_fields(problem),
            (problem.bytes("A"), problem.bytes("B"), problem.bytes("dest")),
            (problem.tlu_a, problem.tlu_b),
        )


# Predicates that hold when a field of the problem type has their value.
_EQUAL_FIELDS = {
    "OperationIdentifierEqual": "operationIdentifier",
    "UseGradient": "useGradient",
    "AmaxDCheck": "outputAmaxD",
    "MXBlockA": "mxBlockA",
    "MXBlockB": "mxBlockB",
    "DataTypeMXSA": "mxTypeA",
    "DataTypeMXSB": "mxTypeB",
    **{
        tag: tag[0].lower() + tag[1:]
        for tag in (
            *("HighPrecisionAccumulate", "StridedBatched", "F32XdlMathOp", "StochasticRounding", "GroupedGemm", "UseE"),
            *("ActivationNoGuard", "Sparse", "SwizzleTensorA", "SwizzleTensorB", "UseGateResidual", "FusedGemmA2A"),
        )
    },
}
_ALWAYS_TRUE = frozenset(
    {
        *("TruePred", "KernelLanguageCompatible", "ArithmeticUnitCompatible", "DeterministicMode", "CDStridesEqual"),
        *("PersistentKernelCheck", "SupportDeviceUserArguments", "LaunchLimits", "GateResidualDataTypeWhiteList"),
        *("EqualityMatching", "GridBasedMatching", "RangeMatching", "FreeSizeMatching", "PredictionMatching"),
    }
)
_METRICS = frozenset({"CUEfficiency", "ExperimentalGrid", "ExperimentalDTree", "ExperimentalStreamK"})
_BY_CALL: dict[str, Callable[[Call, Any], Any]] = {
    "Processor": lambda call, name: name == call.header.architecture,
    "CUCount": lambda call, count: count == call.cu_count,
    "IsAPU": lambda call, is_apu: bool(is_apu) == call.is_apu,
    "Fp16AltImpl": lambda call, _: call.header.fp16_alt or call.header.problem.get("Fp16AltImpl"),
    "Fp16AltImplRound": lambda call, _: call.header.fp16_alt_round or call.header.problem.get("Fp16AltImplRound"),
    "BetaZero": lambda call, _: not call.problem["useBeta"],
    "CEqualsD": lambda call, _: False,
    "AlphaValue": lambda call, value: value in ("1", "Any"),
    "BetaValue": lambda call, value: value in ("1", "Any"),
    "TypesEqual": lambda call, types: types == _types(call.problem),
    "Activation": lambda call, kind: kind == "All" or call.problem["activationType"] in (kind, "None"),
    "ActivationComputeType": lambda call, kind: (
        call.problem["activationType"] == "None" or kind == call.problem["activationComputeDataType"]
    ),
    "ActivationEnumWhiteList": lambda call, kinds: (
        call.problem["activationType"] == "None" or ("Dgelu" if call.problem["useGradient"] else "None") in kinds
    ),
    "UseBias": lambda call, offered: offered or not call.problem["useBias"],
    "UseScaleAB": lambda call, offered: call.problem["useScaleAB"] in ("", offered),
    "UseScaleCD": lambda call, offered: offered or not call.problem["useScaleCD"],
    "UseScaleAlphaVec": lambda call, offered: (
        not call.problem["useScaleAlphaVec"] or call.problem["useScaleAlphaVec"] & offered
    ),
    "DataTypeE": lambda call, kind: not call.problem["useE"] or kind == call.problem["eType"],
    "BiasDataTypeWhiteList": lambda call, kinds: (
        not call.problem["useBias"] or set(call.problem["biasDataTypeWhiteList"][:1]) & set(kinds)
    ),
    "WorkgroupMappingXCCCheck": lambda call, value: _divides_evenly(
        value[0], call.cu_count if value[1] == -1 else value[1]
    ),
}


def _types(problem: dict[str, Any]) -> list[str]:
    keys = ("aType", "bType", "cType", "dType", "computeInputType", "computeInputTypeA", "computeInputTypeB")
    return [problem[key] for key in keys if key in problem]


def _divides_evenly(chiplets: int, group: int | None) -> bool:
    return chiplets == -1 or (chiplets.bit_count() == 1 and (group or 0) % chiplets == 0)


class Evaluator:
    def __init__(self, call: Call, sizes: Sizes) -> None:
        self.call = call
        self.sizes = sizes
        self.chip = int(call.header.chip_ids[-1], 16) if call.header.chip_ids else None

    def holds(self, predicate: dict[str, Any]) -> Any:
        """A bool where the size does not matter, and otherwise one for each size."""
        tag = predicate["type"]
        value: Any = predicate.get("value")
        if tag in _ALWAYS_TRUE:
            return True
        if tag in ("And", "Or"):
            result: Any = tag == "And"
            for member in value:
                result = result & self.holds(member) if tag == "And" else result | self.holds(member)
                if result is (tag == "Or"):
                    break
            return result
        if tag == "AMDGPU":
            return self.holds(value)
        if tag == "PciChipId":
            return value == self.chip
        if tag in _METRICS:
            return tag == self.call.header.metric
        if tag in _EQUAL_FIELDS:
            return value == self.call.problem.get(_EQUAL_FIELDS[tag])
        if tag in _BY_CALL:
            return bool(_BY_CALL[tag](self.call, value))
        return self._holds_by_size(tag, predicate.get("index", 0), value)

    def _holds_by_size(self, tag: str, index: int, value: Any) -> Any:
        m, n, batch, k = self.sizes.T
        bytes_a, bytes_b, bytes_d = self.call.element_bytes
        shape_a = (m, k) if self.call.tlu[0] else (k, m)
        shape_b = (n, k) if self.call.tlu[1] else (k, n)
        match tag:
            case "Free0SizeMultiple" | "FusedA2ATileDivisible":
                return m % value == 0
            case "Free1SizeMultiple":
                return n % value == 0
            case "BoundSizeMultiple":
                return k % value == 0
            case "BiasSrcWhiteList":
                problem = self.call.problem
                if not problem["useBias"]:
                    return True
                source = problem["biasSrcWhiteList"][0]
                if source not in value or problem["useScaleAlphaVec"] not in (0, problem["useBias"]):
                    return False
                return m == n if source == _TENSOR_B and self.call.bias_has_m_elements else True
            case "BatchSizeEqual":
                return batch == value
            case "LeadingFree0SizesGreaterOrEqual":
                return m >= value
            case "LeadingFree1SizesGreaterOrEqual":
                return n >= value
            case "SizeEqual":
                return self.sizes[:, index] == value
            case "SizeGreaterThan":
                return self.sizes[:, index] > value
            case "SizeLessThan":
                return self.sizes[:, index] < value
            case "SizeMultiple":
                return self.sizes[:, index] % value == 0
            case "SizeInRange":
                return (self.sizes[:, index] >= value["min"]) & (self.sizes[:, index] < value["max"])
            case "StrideAEqual" | "StrideBEqual" | "StrideCEqual" | "StrideDEqual":
                first, second = {"A": shape_a, "B": shape_b}.get(tag[6], (m, n))
                return (1, first, first * second)[index] == value
            case "AIGreaterThanEqual" | "AILessThanEqual":
                moved = 1.0 * m * k * bytes_a + 1.0 * n * k * bytes_b + 2.0 * m * n * bytes_d
                intensity = 2.0 * m * n * (k + 1) / np.maximum(moved, 1)
                return intensity >= value if tag == "AIGreaterThanEqual" else intensity <= value
            case "BufferLoadOffsetLimitCheck":
                reach_a = (shape_a[0] * value["DUorMT0"] + value["ShiftPtrElemA"]) * bytes_a
                reach_b = (shape_b[0] * value["DUorMT1"] + value["ShiftPtrElemB"]) * bytes_b
                return (reach_a < _ADDRESS_LIMIT) & (reach_b < _ADDRESS_LIMIT)
            case "BufferStoreOffsetLimitCheck" | "BufferLoadOffsetLimitCheck_Beta":
                return m * bytes_d * value < _ADDRESS_LIMIT
            case "GlobalSplitUCheckMinK":
                return k >= (value if isinstance(value, int) else value[0] * value[1] * (value[1] > 1))
            case "WorkspaceCheck":
                return not value or value[2] <= 1 or 1.0 * m * n * batch * value[0] * value[2] <= _MAX_SPLIT_WORKSPACE
            case "WorkgroupNumberCheck":
                return np.ceil(m / value[0]) * np.ceil(n / value[1]) * max(value[2], 1) * batch <= _MAX_WORKGROUPS
            case "SynchronizerSizeCheck" if len(value) == 5:
                tiles = np.ceil(m / value[0]) * np.ceil(n / value[1])
                return tiles * value[2] * (value[4] // 64) * value[3] <= _MAX_SYNCHRONIZERS
        raise UnknownPredicateError(tag)
