"""From a TensileLite solution's stored parameters to the effective ones.

Upstream derives each solution again when it builds. These rules are the part of that derivation which changes
anything in tuned logic; what they cannot settle is refused. Citations are of Tensile/SolutionStructs.py in
hipBLASLt's tensilelite folder, unless they name another file.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunemerge.gemm.problem import Problem, problem_differences
from tunemerge.logic.defaults import table
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.derivation import (
    CONFIG_INSTRUCTION_FAULT,
    LONG_INSTRUCTION,
    SHORT_INSTRUCTION,
    isa_of,
    require_settled,
    stagger_shift,
)
from tunemerge.util.frozen import EMPTY, FrozenMap

_DEFAULTS_6_4 = dict(table("tensilelite"))
_SETTLED_IN_6_4 = ("LocalReadVectorWidth", "LdsPadA", "LdsPadB", "1LDSBuffer", "TransposeLDS")
_WIDEST_READ_BYTES = 16
_PAD_BLOCK_STEP_BYTES = 128
# The values of TransposeLDS that make the unroll dimension the contiguous one in LDS.
_UNROLL_MAJOR_AS_IN_MEMORY, _UNROLL_MAJOR_ALWAYS = 1, 2


def start(params: Mapping[str, Any], defaults: State, header: Header, custom_kernels: CustomKernels) -> State:
    """What every TensileLite target does first: defaults, a custom kernel's own settings, and the tiles."""
    state = defaults.copy()
    state.update(params)
    if state["CustomKernelName"] and "CustomKernel" not in state:
        _apply_custom_kernel(state, header, custom_kernels)
    require_settled(state, ("DepthU", "VectorWidthA", "VectorWidthB", "StoreVectorWidth", "WavefrontSize"))
    state["ISA"] = isa_of(state, header)
    state["Kernel"] = True
    _settle_tiles(state)
    return state


def _apply_custom_kernel(state: State, header: Header, custom_kernels: CustomKernels) -> None:
    """Follows `parseLibraryLogicData` in Tensile/LibraryIO.py."""
    name = state["CustomKernelName"]
    settings = custom_kernels.settings(name)
    if settings is None:
        where = f"is not in the folder {Path(custom_kernels.folder).name}" if custom_kernels.folder else "was not found"
        raise NotCompilableError(
            f"is a custom kernel, and needs its source. {name}.s {where}",
            "Name hipBLASLt's CustomKernels folder with --custom-kernels, or compile.custom_kernels in the config.",
        )
    if "ProblemType" in settings:
        made_for = FrozenMap(settings["ProblemType"], ActivationType=header.problem.get("ActivationType", "none"))
        if differences := problem_differences(made_for, header.problem, header.dialect):
            raise NotCompilableError(
                f"is the custom kernel {name}, which was written for another problem type ({', '.join(differences)})",
                "Remove it from this file, since it would give wrong results.",
            )
    support = {**state.get("InternalSupportParams", EMPTY), **settings.get("InternalSupportParams", EMPTY)}
    state.update(settings, InternalSupportParams=support, KernelLanguage="Assembly", CustomKernelName=name)
    if len(state["MatrixInstruction"]) == LONG_INSTRUCTION:
        _expand_instruction(state)


def _expand_instruction(state: State) -> None:
    """Sets what the nine-number form stands for. Follows `Solution.MatrixInstructionToMIParameters`."""
    size_m, size_n, size_k, blocks, blocks_m, tile_m, tile_n, waves_m, waves_n = state["MatrixInstruction"]
    waves = waves_m * waves_n
    rows = blocks_m * size_m * waves_m
    blocks_m = min(rows // size_m, blocks)
    waves_m = min(rows // size_m // blocks_m, waves)
    state["MatrixInstruction"] = (size_m, size_n, size_k, blocks)
    state["WorkGroup"] = (rows, waves * state["WavefrontSize"] // rows, state["WorkGroup"][2])
    state["ThreadTile"] = (1, 1)
    state["MIBlock"] = (size_m, size_n, size_k, blocks, blocks_m, blocks // blocks_m)
    state["MIWaveGroup"] = (waves_m, waves // waves_m)
    state["MIWaveTile"] = (tile_m, tile_n)


def _settle_tiles(state: State) -> None:
    """Follows `Solution.assignProblemIndependentDerivedParameters`."""
    group = state["WorkGroup"]
    if len(state["MatrixInstruction"]) == SHORT_INSTRUCTION:
        block, waves, tile = state["MIBlock"], state["MIWaveGroup"], state["MIWaveTile"]
        size_m, size_n, blocks_m, blocks_n = block[0], block[1], block[4], block[5]
        state["MacroTile0"] = size_m * blocks_m * waves[0] * tile[0]
        state["MacroTile1"] = size_n * blocks_n * waves[1] * tile[1]
        state["NumThreads"] = waves[0] * waves[1] * state["WavefrontSize"] * group[2]
    elif state["MatrixInstruction"]:
        raise NotCompilableError(CONFIG_INSTRUCTION_FAULT)
    else:
        tile = state["ThreadTile"]
        state["MacroTile0"], state["MacroTile1"] = group[0] * tile[0], group[1] * tile[1]
        state["NumThreads"] = group[0] * group[1] * group[2] * state.get("NumWaveSplitK", 1)
    state["_TileArea"] = tile[0] * tile[1]


def accumulation(state: State, problem: Problem) -> State:
    """How partial sums are joined, and the workspace that it takes. Follows `Solution.assignDerivedParameters`."""
    how = state["GlobalSplitUAlgorithm"]
    if state["StreamK"] and not state["StreamKAtomic"]:
        how = "PartialsBuffer"
    elif how == "SingleBuffer" and problem.code("compute") == problem.code("dest"):
        how = None
    size = int(problem.compute_bytes)
    return {
        "_GlobalAccumulation": how,
        "_WorkspaceSizePerElemC": size,
        "_WorkspaceSizePerElemBias": size if problem["UseBias"] and problem["Gradient"] else 0,
    }


def effective_6_4(params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels) -> State:
    """Follows `Solution.assignDerivedParameters` and, for direct reads, `Solution.isDirectToVgprDoable`."""
    state = start(params, _DEFAULTS_6_4, header, custom_kernels)
    # These parameters reach only the name, and a custom kernel brings its own.
    if not state["CustomKernelName"]:
        require_settled(state, _SETTLED_IN_6_4)
    if state["StreamK"]:
        state["GlobalSplitU"], state["GlobalSplitUAlgorithm"] = 0, "MultipleBuffer"
    else:
        state["StreamKAtomic"] = state["StreamKXCCMapping"] = state["DebugStreamK"] = 0
    state.update(accumulation(state, problem))
    if not state["StaggerU"]:
        state["StaggerUStride"] = state["StaggerUMapping"] = 0
    shift = stagger_shift(state, problem.input_bytes)
    state["_staggerStrideShift"] = shift if shift >= 0 else state.get("_staggerStrideShift", 0)
    if state["GlobalReadVectorWidthA"] < 0:
        state["GlobalReadVectorWidthA"] = widest_read(state, "A", problem, state["LocalReadVectorWidth"])
    if state["GlobalReadVectorWidthB"] < 0:
        state["GlobalReadVectorWidthB"] = widest_read(state, "B", problem, state["LocalReadVectorWidth"])
    if state["LdsBlockSizePerPadA"] < 0:
        state["LdsBlockSizePerPadA"] = _pad_block(state, "A", state["MacroTile0"], problem.tlu_a, problem)
    if state["LdsBlockSizePerPadB"] < 0:
        state["LdsBlockSizePerPadB"] = _pad_block(state, "B", state["MacroTile1"], problem.tlu_b, problem)
    if problem.tlu_a != problem.tlu_b:
        is_read_directly = state["DirectToVgprA"] if problem.tlu_b else state["DirectToVgprB"]
        if is_read_directly:
            state["AssertSummationElementMultiple"] = max(state["AssertSummationElementMultiple"], state["DepthU"])
    _settle_names_only(state, header, problem)
    return state


def _is_unroll_major(state: State, tlu: bool) -> bool:
    """Follows `Solution.assignDerivedParameters`."""
    if state["TransposeLDS"] == _UNROLL_MAJOR_AS_IN_MEMORY:
        return not tlu
    return bool(state["TransposeLDS"] == _UNROLL_MAJOR_ALWAYS)


def widest_read(state: State, side: str, problem: Problem, local_width: int) -> int:
    """Follows `calcOptGRVW` in `Solution.assignDerivedParameters`, and the search that uses it."""
    tile, tlu = (state["MacroTile0"], problem.tlu_a) if side == "A" else (state["MacroTile1"], problem.tlu_b)
    per_thread: int = tile * state["DepthU"] // state["NumThreads"]
    # The lowest bit that is set is the largest power of two that divides a number.
    widest_that_divides = per_thread & -per_thread
    width = min(widest_that_divides, int(_WIDEST_READ_BYTES // problem.input_bytes))
    if _is_unroll_major(state, tlu):
        return min(width, int(local_width))
    return width


def _pad_block(state: State, side: str, tile: int, tlu: bool, problem: Problem) -> int:
    """Follows `calcLdsBlockSizePerPad` in `Solution.assignDerivedParameters`."""
    instruction = state["MatrixInstruction"]
    if not instruction or state["DirectToLds"] or state["DirectToVgpr" + side]:
        return 0
    element_bytes = int(problem.bytes(side if state["ConvertAfterDS"] else "input"))
    if _is_unroll_major(state, tlu):
        length: int = state["DepthU"] * element_bytes * state["VectorWidth" + side]
        return math.ceil(length / _PAD_BLOCK_STEP_BYTES) * _PAD_BLOCK_STEP_BYTES
    size_m, _, _, blocks = instruction
    if size_m == 16 and blocks == 1:
        return tile * element_bytes * int(state["LocalReadVectorWidth"])
    return 0


def _settle_names_only(state: State, header: Header, problem: Problem) -> None:
    """Parameters that reach a name but no field of the record. Follows `Solution.assignDerivedParameters`."""
    if not header.architecture.startswith(("gfx90a", "gfx94", "gfx95")):
        state["PreloadKernArgs"] = 0
    if problem["ActivationType"] == "none" or not state["ActivationFused"]:
        state["ActivationFuncCall"] = False
    if problem["UseScaleAB"]:
        state["OptNoLoadLoop"] = 0
    prefetch = state["PrefetchGlobalRead"]
    can_swap = prefetch == 1 or (prefetch > 1 and problem.letter("input") == "D")
    if not can_swap:
        state["ExpandPointerSwap"] = 0
    if not state["MatrixInstruction"]:
        state["TransposeLDS"] = state["ClusterLocalRead"] = 0
    elif state["ClusterLocalRead"] and state["ScheduleIterAlg"] != 2:
        local_split, size_k = state["WorkGroup"][2], state["MatrixInstruction"][2]
        iterations = state["DepthU"] // local_split // state["InnerUnroll"] // size_k
        if state["PrefetchLocalRead"] >= iterations:
            state["ClusterLocalRead"] = state["PrefetchLocalRead"] = 0
