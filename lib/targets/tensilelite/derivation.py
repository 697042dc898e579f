"""From a TensileLite solution's stored parameters to the effective ones.

Upstream derives each solution again when it builds. These rules are the part of that derivation which changes
anything in tuned logic; what they cannot settle is refused.
"""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.contraction import Problem
from tunemerge.gemm.problem import problem_differences
from tunemerge.logic.defaults import table
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State, isa_of, require_settled, stagger_shift
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.frozen import EMPTY, FrozenMap

_DEFAULTS_6_4 = dict(table("tensilelite"))
_SETTLED_IN_6_4 = ("LocalReadVectorWidth", "LdsPadA", "LdsPadB", "1LDSBuffer", "TransposeLDS")
_WIDEST_READ_BYTES = 16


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
    name = state["CustomKernelName"]
    settings = custom_kernels.settings(name)
    if settings is None:
        where = f"is not in {custom_kernels.folder}" if custom_kernels.folder else "was not found"
        raise NotCompilableError(
            f"is a custom kernel, and {name}.s {where}",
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
    if len(state["MatrixInstruction"]) == 9:
        expand_instruction(state)


def expand_instruction(state: State) -> None:
    """Sets what the nine-number form of a matrix instruction stands for."""
    m, n, k, blocks, blocks_m, tile_m, tile_n, waves_m, waves_n = state["MatrixInstruction"]
    waves, rows = waves_m * waves_n, blocks_m * m * waves_m
    blocks_m = min(rows // m, blocks)
    waves_m = min(rows // m // blocks_m, waves)
    state["MatrixInstruction"] = (m, n, k, blocks)
    state["WorkGroup"] = (rows, waves * state["WavefrontSize"] // rows, state["WorkGroup"][2])
    state["ThreadTile"] = (1, 1)
    state["MIBlock"] = (m, n, k, blocks, blocks_m, blocks // blocks_m)
    state["MIWaveGroup"] = (waves_m, waves // waves_m)
    state["MIWaveTile"] = (tile_m, tile_n)


def _settle_tiles(state: State) -> None:
    group = state["WorkGroup"]
    if len(state["MatrixInstruction"]) == 4:
        block, waves, tile = state["MIBlock"], state["MIWaveGroup"], state["MIWaveTile"]
        state["MacroTile0"] = block[0] * block[4] * waves[0] * tile[0]
        state["MacroTile1"] = block[1] * block[5] * waves[1] * tile[1]
        state["NumThreads"] = waves[0] * waves[1] * state["WavefrontSize"] * group[2]
    elif state["MatrixInstruction"]:
        raise NotCompilableError(
            "has a MatrixInstruction as a tuning config writes it, which needs upstream's derivation"
        )
    else:
        tile = state["ThreadTile"]
        state["MacroTile0"], state["MacroTile1"] = group[0] * tile[0], group[1] * tile[1]
        state["NumThreads"] = group[0] * group[1] * group[2] * state.get("NumWaveSplitK", 1)
    state["_TileArea"] = tile[0] * tile[1]


def accumulation(state: State, problem: Problem) -> dict[str, Any]:
    """How partial sums are joined, and the workspace that it takes."""
    how = state["GlobalSplitUAlgorithm"]
    if state["StreamK"] and not state["StreamKAtomic"]:
        how = "PartialsBuffer"
    elif how == "SingleBuffer" and problem.code("compute") == problem.code("dest"):
        how = None
    size = int(problem.bytes("compute"))
    return {
        "_GlobalAccumulation": how,
        "_WorkspaceSizePerElemC": size,
        "_WorkspaceSizePerElemBias": size if problem["UseBias"] and problem["Gradient"] else 0,
    }


def effective_6_4(params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels) -> State:
    state = start(params, _DEFAULTS_6_4, header, custom_kernels)
    if not state["CustomKernelName"]:  # these reach only the name, which a custom kernel brings with it
        require_settled(state, _SETTLED_IN_6_4)
    if state["StreamK"]:
        state["GlobalSplitU"], state["GlobalSplitUAlgorithm"] = 0, "MultipleBuffer"
    else:
        state["StreamKAtomic"] = state["StreamKXCCMapping"] = state["DebugStreamK"] = 0
    state.update(accumulation(state, problem))
    if not state["StaggerU"]:
        state["StaggerUStride"] = state["StaggerUMapping"] = 0
    shift = stagger_shift(state, problem.bytes("input"))
    state["_staggerStrideShift"] = shift if shift >= 0 else state.get("_staggerStrideShift", 0)
    for side, tile, tlu in (("A", "MacroTile0", problem.tlu_a), ("B", "MacroTile1", problem.tlu_b)):
        if state["GlobalReadVectorWidth" + side] < 0:
            state["GlobalReadVectorWidth" + side] = _widest_read(state, state[tile], tlu, problem)
        if state["LdsBlockSizePerPad" + side] < 0:
            state["LdsBlockSizePerPad" + side] = _pad_block(state, side, state[tile], tlu, problem)
    if problem.tlu_a != problem.tlu_b and state["DirectToVgprA" if problem.tlu_b else "DirectToVgprB"]:
        state["AssertSummationElementMultiple"] = max(state["AssertSummationElementMultiple"], state["DepthU"])
    _settle_names_only(state, header, problem)
    return state


def _is_unroll_major(state: State, tlu: bool) -> bool:
    return bool(state["TransposeLDS"] == 2 or (state["TransposeLDS"] == 1 and not tlu))


def _widest_read(state: State, tile: int, tlu: bool, problem: Problem) -> int:
    each: int = tile * state["DepthU"] // state["NumThreads"]
    width = min(each & -each, int(_WIDEST_READ_BYTES // problem.bytes("input")))
    return min(width, int(state["LocalReadVectorWidth"])) if _is_unroll_major(state, tlu) else width


def _pad_block(state: State, side: str, tile: int, tlu: bool, problem: Problem) -> int:
    instruction = state["MatrixInstruction"]
    if not instruction or state["DirectToLds"] or state["DirectToVgpr" + side]:
        return 0
    element = int(problem.bytes(side if state["ConvertAfterDS"] else "input"))
    if _is_unroll_major(state, tlu):
        return int(-(-state["DepthU"] * element * state["VectorWidth" + side] // 128) * 128)
    return tile * element * int(state["LocalReadVectorWidth"]) if (instruction[0], instruction[3]) == (16, 1) else 0


def _settle_names_only(state: State, header: Header, problem: Problem) -> None:
    if not header.architecture.startswith(("gfx90a", "gfx94")):
        state["PreloadKernArgs"] = 0
    if problem["ActivationType"] == "none" or not state["ActivationFused"]:
        state["ActivationFuncCall"] = False
    if problem["UseScaleAB"]:
        state["OptNoLoadLoop"] = 0
    prefetch = state["PrefetchGlobalRead"]
    if not (prefetch == 1 or (prefetch > 1 and problem.letter("input") == "D")):
        state["ExpandPointerSwap"] = 0
    if not state["MatrixInstruction"]:
        state["TransposeLDS"] = state["ClusterLocalRead"] = 0
    elif state["ClusterLocalRead"] and state["ScheduleIterAlg"] != 2:
        iterations = state["DepthU"] // state["WorkGroup"][2] // state["InnerUnroll"] // state["MatrixInstruction"][2]
        if state["PrefetchLocalRead"] >= iterations:
            state["ClusterLocalRead"] = state["PrefetchLocalRead"] = 0
