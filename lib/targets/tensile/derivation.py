"""From a Tensile solution's stored parameters to the effective ones.

Upstream derives each solution again when it builds. These rules are the part of that derivation which changes
anything in tuned logic; what they cannot settle is refused. Citations are of Tensile/SolutionStructs.py.
"""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.datatypes import HALF
from tunemerge.gemm.problem import Problem
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State
from tunemerge.targets.derivation import (
    CONFIG_INSTRUCTION_FAULT,
    DERIVE,
    SHORT_INSTRUCTION,
    isa_of,
    require_settled,
    stagger_shift,
)
from tunemerge.util.frozen import FrozenMap

_FIRST_STRIDE_ONE = FrozenMap({0: 1})
_PACKED_HALF_LOADS = frozenset({"gfx906", "gfx908", "gfx90a", "gfx942"})
_DEFAULTS = dict(solution_defaults("tensile"), DelayRemainingArguments=False)
_LDS_KEYS = {
    "A": ("UnrollMajorLDSA", "LdsPadA", "LdsBlockSizePerPadA"),
    "B": ("UnrollMajorLDSB", "LdsPadB", "LdsBlockSizePerPadB"),
}
_REGISTER_BYTES = 4
_WIDEST_STORE_BYTES = 16
_WIDEST_STORE_ELEMENTS = 4
_LEAST_PAD_BLOCK_BYTES = 128
_MIN_K_WITHOUT_SPLIT = 256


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
    """Refuses tiles that `Solution.assignProblemIndependentDerivedParameters` would change."""
    instruction = state["MatrixInstruction"]
    if len(instruction) not in (0, SHORT_INSTRUCTION):
        raise NotCompilableError(CONFIG_INSTRUCTION_FAULT)
    group, tile = state["WorkGroup"], state["ThreadTile"]
    if not instruction and (state["MacroTile0"], state["MacroTile1"]) != (group[0] * tile[0], group[1] * tile[1]):
        raise NotCompilableError("has a macro tile that is not its WorkGroup times its ThreadTile")


def _settle_strides(state: State, problem: Problem) -> None:
    """Follows `Solution.assignDerivedParameters`."""
    for setting, keys in (
        ("UseInitialStridesAB", ("AssertStrideAEqual", "AssertStrideBEqual")),
        ("UseInitialStridesCD", ("AssertStrideCEqual", "AssertStrideDEqual")),
    ):
        if not problem[setting]:
            for key in keys:
                if state[key].get(0) != 1:
                    state[key] = FrozenMap(state[key] | _FIRST_STRIDE_ONE)


def _settle_accumulation(state: State, problem: Problem) -> None:
    """Follows `Solution.assignDerivedParameters`."""
    split = state["GlobalSplitU"]
    if "_GlobalAccumulation" not in state or "_WorkspaceSizePerElemC" not in state:
        size = int(problem.compute_bytes)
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
        state["MinKForGSU"] = _MIN_K_WITHOUT_SPLIT
        state["GlobalSplitUAlgorithm"] = "SingleBuffer"


def _settle_launch(state: State, problem: Problem) -> None:
    """Follows `Solution.assignDerivedParameters`."""
    is_assembly = state["KernelLanguage"] == "Assembly"
    if is_assembly and not state["BufferLoad"]:
        state["StaggerU"] = 0
    if not state["StaggerU"]:
        state["StaggerUStride"] = state["StaggerUMapping"] = 0
    state["_staggerStrideShift"] = stagger_shift(state, problem.input_bytes)
    if not is_assembly or state["WorkGroupMapping"] == -1:
        state["WorkGroupMapping"] = abs(state["WorkGroupMapping"])
    if not (is_assembly and state["BufferLoad"]):
        state["FractionalLoad"] = state["SuppressNoLoadLoop"] = 0
    if state["UnrollIncIsDepthU"] or state["PackSummationDims"]:
        state["AssertSummationElementMultiple"] = state["DepthU"]
        state["StaggerU"] = 0


def _load_width(state: State, side: str, tile: int, tlu: bool, header: Header, problem: Problem) -> int:
    """Follows `Solution.assignDerivedParameters` and `Solution.setGlobalLoadVectorWidth`."""
    width: int = state["GlobalReadVectorWidth"]
    if width == DERIVE:
        width = state["GlobalLoadVectorWidth" + side]
    if width < 1:
        raise NotCompilableError("has no global read width, which leaves the choice to upstream's derivation")
    threads, depth = state["NumThreads"], state["DepthU"]
    if state["FractionalLoad"]:
        along, across = (tile, depth) if tlu else (depth, tile)
        packs_halves = problem.code("input") == HALF and header.architecture in _PACKED_HALF_LOADS
        return _fractional_load_width(width, threads, along, across, least=2 if packs_halves else 1)
    if state["DirectToLds" + side] and not (side == "B" and state["DirectToVgprB"]):
        per_register = max(int(_REGISTER_BYTES // problem.input_bytes), 1)
        width = min(width, per_register)
    per_thread = int(tile * depth // threads)
    return max(min(width, per_thread), 1)


def _fractional_load_width(width: int, threads: int, along: int, across: int, least: int) -> int:
    """`along` is the tile's length in its contiguous direction. Follows `Solution.setGlobalLoadTileDimFractional`."""
    while min(along, threads * width) % width:
        width //= 2
    reach = threads * width
    covered = reach if along >= reach else along * min(across, reach // along)
    while width > least and threads * width // 2 >= covered:
        width //= 2
    return width


def _settle_schedule(state: State, header: Header) -> None:
    """Follows `Solution.assignDerivedParameters`."""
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
    """Follows `Solution.assignDerivedParameters`."""
    element_bytes = int(problem.input_bytes)
    if state["MatrixInstruction"]:
        _settle_instruction_widths(state, header, problem, element_bytes)
    else:
        state["VectorWidthB"] = state["VectorWidth"]
        state["_InputsPerThread"] = None
    width = state["VectorWidth"]
    # AssertMinApproxSize gives no predicate, but names spell it.
    if width == 1:
        state["AssertMinApproxSize"] = 0
    elif state["KernelLanguage"] == "Assembly":
        state["AssertMinApproxSize"] = 3
    else:
        state["AssertMinApproxSize"] = 2
    if state["StoreVectorWidth"] == DERIVE:
        state["StoreVectorWidth"] = min(_WIDEST_STORE_ELEMENTS, _WIDEST_STORE_BYTES // element_bytes)
    if state["LocalReadVectorWidth"] == DERIVE:
        state["LocalReadVectorWidth"] = state["_InputsPerThread"] or width
    if state["VectorAtomicWidth"] == DERIVE:
        computes_in_16_bits = problem.compute_bytes == 2
        state["VectorAtomicWidth"] = 2 if computes_in_16_bits else 1


def _settle_instruction_widths(state: State, header: Header, problem: Problem, element_bytes: int) -> None:
    """The widths of a kernel with a matrix instruction. Follows `Solution.assignDerivedParameters`."""
    rows, columns, depth, blocks = state["MatrixInstruction"]
    inputs = depth if header.architecture.startswith("gfx11") else rows * depth * blocks // state["WavefrontSize"]
    state["_InputsPerThread"] = inputs
    if state["VectorWidthB"] == DERIVE:
        reads_b_directly = state["DirectToVgprB"] and problem.tlu_b and state["SourceSwap"]
        if reads_b_directly and inputs == 1 and not state["UnrollMajorLDSB"]:
            state["VectorWidthB"] = state["GlobalLoadVectorWidthB"]
        else:
            state["VectorWidthB"] = max(_REGISTER_BYTES // element_bytes, 1)
    thread_tile = state["ThreadTile"]
    for key, wave_tile in (("VectorWidth", thread_tile[0]), ("VectorWidthB", thread_tile[1] // columns)):
        if wave_tile % state[key] or state["StoreRemapVectorWidth"]:
            state[key] = 1


def _settle_lds(state: State, side: str, width_key: str, tile_key: str, tlu: bool, problem: Problem) -> None:
    """Follows `Solution.assignDerivedParameters` and `Solution.ldsPaddingAuto`."""
    unroll_major_key, pad_key, block_key = _LDS_KEYS[side]
    if state["TransposeLDS"] and not tlu:
        state[unroll_major_key] = True
    if state[pad_key] == DERIVE:
        needs_pad = state["KernelLanguage"] == "Assembly" and not tlu
        state[pad_key] = state["VectorWidth"] if needs_pad else 0
    if state["DirectToVgpr" + side]:
        state[pad_key] = 0
        state["GlobalReadCoalesceGroup" + side] = tlu
    if not state[pad_key]:
        state[block_key] = 0
    elif state[block_key] == DERIVE:
        length = 0
        if state["MatrixInstruction"] and state[unroll_major_key]:
            length = state["DepthU"] * state[width_key]
        elif state["MatrixInstruction"] and state["_InputsPerThread"] != 1:
            length = state[tile_key] * state["LocalReadVectorWidth"]
        is_power_of_two = length.bit_count() == 1
        state[block_key] = max(_LEAST_PAD_BLOCK_BYTES, length * int(problem.input_bytes)) if is_power_of_two else 0
