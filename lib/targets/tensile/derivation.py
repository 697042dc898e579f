"""From a Tensile solution's stored parameters to the effective ones.

Upstream derives each solution again when it builds. These rules are the part of that derivation which changes
anything in tuned logic; what they cannot settle is refused.
"""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.contraction import Problem
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State, isa_of, require_settled, stagger_shift
from tunemerge.util.frozen import FrozenMap

_FIRST_STRIDE_ONE = FrozenMap({0: 1})
_PACKED_HALF_LOADS = frozenset({"gfx906", "gfx908", "gfx90a", "gfx942"})
_DEFAULTS = dict(solution_defaults("tensile"), DelayRemainingArguments=False)


def effective(params: Mapping[str, Any], header: Header, problem: Problem) -> State:
    state = _DEFAULTS.copy()
    state.update(params)
    require_settled(state, ("DepthU", "VectorWidth"))
    state["ISA"] = isa_of(state, header)
    _require_fresh_tiles(state)
    _settle_strides(state, problem)
    _settle_accumulation(state, problem)
    _settle_launch(state, problem)
    for side, tile, tlu in (("A", "MacroTile0", problem.tlu_a), ("B", "MacroTile1", problem.tlu_b)):
        state["GlobalLoadVectorWidth" + side] = _load_width(state, side, state[tile], tlu, header, problem)
    _settle_schedule(state, header)
    _settle_vector_widths(state, header, problem)
    _settle_lds(state, "A", "VectorWidth", "MacroTile0", problem.tlu_a, problem)
    _settle_lds(state, "B", "VectorWidthB", "MacroTile1", problem.tlu_b, problem)
    return state


def _require_fresh_tiles(state: State) -> None:
    instruction = state["MatrixInstruction"]
    if len(instruction) not in (0, 4):
        raise NotCompilableError(
            "has a MatrixInstruction as a tuning config writes it, which needs upstream's derivation"
        )
    group, tile = state["WorkGroup"], state["ThreadTile"]
    if not instruction and (state["MacroTile0"], state["MacroTile1"]) != (group[0] * tile[0], group[1] * tile[1]):
        raise NotCompilableError("has a macro tile that is not its WorkGroup times its ThreadTile")


def _settle_strides(state: State, problem: Problem) -> None:
    for setting, keys in (
        ("UseInitialStridesAB", ("AssertStrideAEqual", "AssertStrideBEqual")),
        ("UseInitialStridesCD", ("AssertStrideCEqual", "AssertStrideDEqual")),
    ):
        if not problem[setting]:
            for key in keys:
                if state[key].get(0) != 1:
                    state[key] = FrozenMap(state[key] | _FIRST_STRIDE_ONE)


def _settle_accumulation(state: State, problem: Problem) -> None:
    split = state["GlobalSplitU"]
    if "_GlobalAccumulation" not in state or "_WorkspaceSizePerElemC" not in state:
        size = int(problem.bytes("compute"))
        if state["StreamK"] and not state["StreamKAtomic"]:
            accumulation = "PartialsBuffer"
        elif split > 1 and state["GlobalSplitUAlgorithm"] == "MultipleBuffer":
            accumulation, size = "MultipleBuffer", size * split
        elif split > 1 and problem.code("compute") != problem.code("dest"):
            accumulation = "SingleBuffer"
        else:
            accumulation, size = None, 0
        state["_GlobalAccumulation"], state["_WorkspaceSizePerElemC"] = accumulation, size
    if split == 1:
        state["MinKForGSU"], state["GlobalSplitUAlgorithm"] = 256, "SingleBuffer"


def _settle_launch(state: State, problem: Problem) -> None:
    is_assembly = state["KernelLanguage"] == "Assembly"
    if is_assembly and not state["BufferLoad"]:
        state["StaggerU"] = 0
    if not state["StaggerU"]:
        state["StaggerUStride"] = state["StaggerUMapping"] = 0
    state["_staggerStrideShift"] = stagger_shift(state, problem.bytes("input"))
    if not is_assembly or state["WorkGroupMapping"] == -1:
        state["WorkGroupMapping"] = abs(state["WorkGroupMapping"])
    if not (is_assembly and state["BufferLoad"]):
        state["FractionalLoad"] = state["SuppressNoLoadLoop"] = 0
    if state["UnrollIncIsDepthU"] or state["PackSummationDims"]:
        state["AssertSummationElementMultiple"], state["StaggerU"] = state["DepthU"], 0


def _load_width(state: State, side: str, tile: int, tlu: bool, header: Header, problem: Problem) -> int:
    width: int = state["GlobalReadVectorWidth"]
    if width == -1:
        width = state["GlobalLoadVectorWidth" + side]
    if width < 1:
        raise NotCompilableError("has no global read width, which leaves the choice to upstream's derivation")
    threads, depth = state["NumThreads"], state["DepthU"]
    if not state["FractionalLoad"]:
        if state["DirectToLds" + side] and not (side == "B" and state["DirectToVgprB"]):
            width = min(width, max(int(4 // problem.bytes("input")), 1))
        return max(min(width, int(tile * depth // threads)), 1)
    along, across = (tile, depth) if tlu else (depth, tile)
    while min(along, threads * width) % width:
        width //= 2
    reach = threads * width
    covered = reach if along >= reach else along * min(across, reach // along)
    least = 2 if problem.letter("input") == "H" and header.architecture in _PACKED_HALF_LOADS else 1
    while width > least and threads * width // 2 >= covered:
        width //= 2
    return width


def _settle_schedule(state: State, header: Header) -> None:
    is_assembly = state["KernelLanguage"] == "Assembly"
    for key in ("DelayRemainingArguments", "ForceStoreSC1"):
        if state[key] == "Auto":
            state[key] = False
    if state["ScheduleIterAlg"] == 2:
        state["InnerUnroll"] = state["DepthU"] // state["MatrixInstruction"][2]
        state["PrefetchLocalRead"] = state["ExpandPointerSwap"] = state["1LDSBuffer"] = 1
    if not state["MemoryModifierFormat"]:
        has_scope_bits = not is_assembly or header.architecture.startswith(("gfx94", "gfx12"))
        state["MemoryModifierFormat"] = "SC0" if has_scope_bits else "GLC"
    can_swap = (is_assembly and state["BufferLoad"]) or state["DirectToVgprA"] or state["DirectToVgprB"]
    if not (state["PrefetchGlobalRead"] and can_swap):
        state["ExpandPointerSwap"] = 0
    if not state["PrefetchAcrossPersistent"]:
        state["OptPreLoopVmcnt"] = 0


def _settle_vector_widths(state: State, header: Header, problem: Problem) -> None:
    instruction, element = state["MatrixInstruction"], int(problem.bytes("input"))
    inputs = None
    if instruction:
        m, n, k, blocks = instruction
        inputs = k if header.architecture.startswith("gfx11") else m * k * blocks // state["WavefrontSize"]
        if state["VectorWidthB"] == -1:
            reads_b_directly = state["DirectToVgprB"] and problem.tlu_b and state["SourceSwap"]
            follows_load = reads_b_directly and inputs == 1 and not state["UnrollMajorLDSB"]
            state["VectorWidthB"] = state["GlobalLoadVectorWidthB"] if follows_load else max(4 // element, 1)
        for key, wave_tile in (("VectorWidth", state["ThreadTile"][0]), ("VectorWidthB", state["ThreadTile"][1] // n)):
            if wave_tile % state[key] or state["StoreRemapVectorWidth"]:
                state[key] = 1
    else:
        state["VectorWidthB"] = state["VectorWidth"]
    state["_InputsPerThread"] = inputs
    width = state["VectorWidth"]
    state["AssertMinApproxSize"] = 0 if width == 1 else 3 if state["KernelLanguage"] == "Assembly" else 2
    if state["StoreVectorWidth"] == -1:
        state["StoreVectorWidth"] = min(4, 16 // element)
    if state["LocalReadVectorWidth"] == -1:
        state["LocalReadVectorWidth"] = inputs or width
    if state["VectorAtomicWidth"] == -1:
        state["VectorAtomicWidth"] = 2 if problem.bytes("compute") == 2 else 1


def _settle_lds(state: State, side: str, width_key: str, tile_key: str, tlu: bool, problem: Problem) -> None:
    unroll_major, pad, block = "UnrollMajorLDS" + side, "LdsPad" + side, "LdsBlockSizePerPad" + side
    if state["TransposeLDS"] and not tlu:
        state[unroll_major] = True
    if state[pad] == -1:
        state[pad] = state["VectorWidth"] if state["KernelLanguage"] == "Assembly" and not tlu else 0
    if state["DirectToVgpr" + side]:
        state[pad] = 0
        state["GlobalReadCoalesceGroup" + side] = tlu
    if not state[pad]:
        state[block] = 0
    elif state[block] == -1:
        length = 0
        if state["MatrixInstruction"] and state[unroll_major]:
            length = state["DepthU"] * state[width_key]
        elif state["MatrixInstruction"] and state["_InputsPerThread"] != 1:
            length = state[tile_key] * state["LocalReadVectorWidth"]
        state[block] = max(128, length * int(problem.bytes("input"))) if length.bit_count() == 1 else 0
