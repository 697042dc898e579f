"""The launch fields and predicates of a TensileLite solution's record. All versions start from these.

Citations are of Tensile/Contractions.py in hipBLASLt's tensilelite folder.
"""

import math
from typing import Any

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.problem import Problem
from tunemerge.targets import conditions
from tunemerge.targets.base import State, predicate

_ACCUMULATION_CODES = {"SingleBuffer": 1, "MultipleBuffer": 2, "MultipleBufferSingleKernel": 3, "PartialsBuffer": 4}
# Upstream takes these two from MinKForGSU and GlobalSplitUPGR in Tensile/Common.py, and not from the solution.
_MIN_K_FOR_SPLIT = 32
_SPLIT_PREFETCH = 16


def elements_per_thread(state: State) -> int:
    return max(int(state["MacroTile0"] * state["MacroTile1"] // state["NumThreads"]), 1)


def wave_count(state: State) -> int:
    waves: float = state["NumThreads"] / state["WavefrontSize"]
    return math.ceil(waves)


def launch_predicates(
    state: State, problem: Problem, synchronizer: list[int] | None, arguments_version: int, *, is_split: bool
) -> list[Predicate]:
    """Follows `ProblemPredicate.CompoundPredicates`."""
    tile, split = [state["MacroTile0"], state["MacroTile1"]], int(state["GlobalSplitU"])
    width_a, width_b = int(state["GlobalReadVectorWidthA"]), int(state["GlobalReadVectorWidthB"])
    predicates = []
    if "BatchSizeEqual" in state:
        predicates.append(predicate("BatchSizeEqual", int(state["BatchSizeEqual"]), index=0))
    if synchronizer:
        predicates.append(predicate("SynchronizerSizeCheck", tile + synchronizer, index=0))
    if arguments_version >= 1 and not state["StreamK"]:
        predicates.append({"type": "WorkgroupNumberCheck", "index": 0, "value": [*tile, split]})
    predicates += conditions.leading_size_predicates(state, problem, width_a, width_b)
    predicates += conditions.determinism_predicates(state, is_split)
    if state["BufferLoad"]:
        predicates.append(conditions.buffer_load_predicate(state, problem, width_a, width_b))
        predicates.append({"type": "BufferLoadOffsetLimitCheck_Beta", "value": tile[1]})
    if state["BufferStore"]:
        predicates.append({"type": "BufferStoreOffsetLimitCheck", "value": tile[1]})
    if state["_GlobalAccumulation"] is not None and not state["StreamK"]:
        predicates.append({"type": "GlobalSplitUCheckMinK", "value": (_MIN_K_FOR_SPLIT, split)})
    mapping = (int(state["WorkGroupMappingXCC"]), int(state["WorkGroupMappingXCCGroup"]))
    predicates.append({"type": "WorkgroupMappingXCCCheck", "value": mapping})
    return predicates


def size_mapping(state: State, accumulation: str | None) -> dict[str, Any]:
    """Follows `SizeMapping.FromOriginalState`."""
    return {
        "waveNum": int(state["NumThreads"] // state["WavefrontSize"]),
        "workGroup": list(map(int, state["WorkGroup"])),
        "macroTile": (int(state["MacroTile0"]), int(state["MacroTile1"]), 1),
        "threadTile": list(map(int, state["ThreadTile"])),
        "matrixInstruction": list(map(int, state["MatrixInstruction"])),
        "grvwA": int(state["GlobalReadVectorWidthA"]),
        "grvwB": int(state["GlobalReadVectorWidthB"]),
        "gwvwC": int(state["StoreVectorWidth"]),
        "gwvwD": int(state["StoreVectorWidth"]),
        "depthU": int(state["DepthU"]),
        "staggerU": int(state["StaggerU"]),
        "staggerUMapping": int(state["StaggerUMapping"]),
        "globalSplitUPGR": _SPLIT_PREFETCH,
        "globalSplitU": int(state["GlobalSplitU"]),
        "staggerStrideShift": int(state["_staggerStrideShift"]),
        "workGroupMapping": int(state["WorkGroupMapping"]),
        "packBatchDims": 0,
        "magicDivAlg": int(state["MagicDivAlg"]),
        "streamK": int(state["StreamK"]),
        "streamKAtomic": int(state["StreamKAtomic"]),
        "sourceKernel": state["KernelLanguage"] == "Source",
        "globalAccumulation": _ACCUMULATION_CODES.get(accumulation or "", 0),
        "workspaceSizePerElemC": int(state["_WorkspaceSizePerElemC"]),
        "workspaceSizePerElemBias": int(state["_WorkspaceSizePerElemBias"]),
        "activationFused": bool(state["ActivationFused"]),
        "CustomKernelName": state["CustomKernelName"] or "",
        "workGroupMappingXCC": int(state["WorkGroupMappingXCC"]),
        "workGroupMappingXCCGroup": int(state["WorkGroupMappingXCCGroup"]),
        "globalSplitUCoalesced": bool(state["GlobalSplitUCoalesced"]),
        "globalSplitUWorkGroupMappingRoundRobin": bool(state["GlobalSplitUWorkGroupMappingRoundRobin"]),
    }


def synchronizer_size(state: State, elements: int) -> int:
    """From ROCm 7.2 on, for a kernel with so many elements for each thread. Follows `SizeMapping.FromOriginalState`."""
    batches = math.ceil(elements / (state["NumElementsPerBatchStore"] or 1))
    return int(state["_TileArea"] * batches * wave_count(state))


def fields_since_7_1(state: State, synchronizer: int) -> dict[str, Any]:
    """The fields of a size mapping that follow those of ROCm 6.4."""
    return {
        "CUOccupancy": int(state["CUOccupancy"]),
        "PrefetchGlobalRead": int(state["PrefetchGlobalRead"]),
        "MathClocksUnrolledLoop": int(state["MathClocksUnrolledLoop"]),
        "synchronizerSizePerWG": synchronizer,
        "nonTemporalA": int(state["NonTemporalA"]),
        "nonTemporalB": int(state["NonTemporalB"]),
    }
