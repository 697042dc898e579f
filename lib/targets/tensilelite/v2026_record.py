"""What a 2026 solution's record has beyond that of ROCm 6.4.

Citations are of tensilelite/Contractions.py in hipBLASLt's tensilelite folder.
"""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.problem import Problem
from tunemerge.targets.base import State, join, predicate
from tunemerge.targets.tensilelite import record
from tunemerge.targets.tensilelite.features import splice
from tunemerge.targets.tensilelite.v2026_derivation import is_persistent
from tunemerge.util.frozen import thaw

_CUSTOM_KERNEL_DEFAULTS = {"workspaceType": "None", "workspaceSizePerElemC": 0, "workspaceSizePerElemBias": 0}
_MAPPING_BYTES = 4  # the kernel takes its work group mapping as one int32
_NOT_STATED = -1


def custom_kernel(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Follows `CustomKernel.FromOriginalState`."""
    fields = {key: thaw(stored[key]) for key in ("name", "args", "macrotile", "threads", "grid")}
    fields |= {key: stored.get(key, default) for key, default in _CUSTOM_KERNEL_DEFAULTS.items()}
    return fields | {"generated": bool(stored.get("generated"))}


def task_predicate(state: State) -> Predicate:
    """Follows `TaskPredicate.FromOriginalState`."""
    members = []
    if state["_WorkspaceSizePerElemC"] > 0:
        members.append(predicate("WorkspaceCheck"))
    if not is_persistent(state):
        members.append(predicate("LaunchLimits"))
    return join("And", members)


def synchronizer(state: State) -> list[int] | None:
    """What `SynchronizerSizeCheck` needs besides the macro tile. Follows `ProblemPredicate.CompoundPredicates`."""
    if not state.get("SynchronizerSizeCheck"):
        return None
    batches = state["NumElementsPerThread"] // (state["NumElementsPerBatchStore"] or 1)
    return [state["_TileArea"], batches, record.wave_count(state), state["GlobalSplitU"]]


def size_predicates(state: State, problem: Problem) -> list[Predicate]:
    """The limits of a kernel that is right for some sizes only. Follows `ProblemPredicate.CompoundPredicates`."""
    predicates = []
    if problem.flag("FusedGemmA2A"):
        predicates.append(predicate("FusedA2ATileDivisible", state["MacroTile0"]))
    for bound in state.get("CustomKernelSizePredicate") or ():
        predicates.append(predicate(bound["tag"], index=bound["index"], value=bound["value"]))
    if state.get("ReuseAcrossPersistent"):
        depth, index_of_k = state["DepthU"], len(problem.output_letters)
        predicates += [
            predicate("SizeEqual", state["MacroTile0"], index=0),
            predicate("SizeMultiple", state["MacroTile1"], index=1),
            predicate("SizeMultiple", depth, index_of_k),
            predicate("SizeGreaterThan", depth - 1, index_of_k),
            predicate("SizeLessThan", state["_RAPNumResidentKTiles"] * depth + 1, index_of_k),
        ]
    return predicates


def size_mapping(state: State) -> dict[str, Any]:
    """Follows `SizeMapping.FromOriginalState`."""
    last = _last_fields(state)
    inserted: dict[str, Mapping[str, Any]] = {
        "waveNum": {"WavefrontSize": int(state["WavefrontSize"])},
        "streamK": {
            "tileProcessingStrategy": state["TileProcessingStrategy"],
            "workAssignment": state["WorkAssignment"],
        },
        "streamKAtomic": {"prefetchAcrossPersistent": int(state["PrefetchAcrossPersistent"])},
        "globalAccumulation": {"adaptiveGemmGSUA": int(state["AdaptiveGemmGSUA"])},
    }
    fields = record.size_mapping(state, state["_GlobalAccumulation"])
    if state["SpaceFillingAlgo"]:
        fields["workGroupMapping"] = _space_filling_mapping(state)
    return splice(fields, after=inserted, drop=("streamK", "CustomKernelName")) | last


def _last_fields(state: State) -> dict[str, Any]:
    """The fields of a size mapping that come after all those of ROCm 6.4."""
    return {
        **record.fields_since_7_1(state, record.synchronizer_size(state, state["NumElementsPerThread"])),
        "temporalHintA": int(state["TemporalHintA"]),
        "temporalHintB": int(state["TemporalHintB"]),
        "hasTemporalHint": bool(state.get("_HasTemporalHint")),
        "adaptiveGemmNTAB": int(state["AdaptiveGemmNTAB"]),
        "customMainLoopScheduling": max(int(state["UseCustomMainLoopSchedule"]), 0),
        "useSubtileImpl": bool(state["UseSubtileImpl"]),
        "NonTemporalD": int(state["NonTemporalD"]),
        "WaveSeparateGlobalReadA": int(state["WaveSeparateGlobalReadA"]),
        "WaveSeparateGlobalReadB": int(state["WaveSeparateGlobalReadB"]),
        "UnrollLoopSwapGlobalReadOrder": int(state["UnrollLoopSwapGlobalReadOrder"]),
        "DirectToVgprA": bool(state["DirectToVgprA"]),
        "DirectToVgprB": bool(state["DirectToVgprB"]),
        "NumLoadsCoalescedA": int(state["NumLoadsCoalescedA"]),
        "NumLoadsCoalescedB": int(state["NumLoadsCoalescedB"]),
        "WaveGroup": list(map(int, state.get("MIWaveGroup", (0, 0)))),
        "VectorWidthA": int(state["VectorWidthA"]),
        "VectorWidthB": int(state["VectorWidthB"]),
        "LocalSplitU": int(state["LocalSplitU"]),
        "DirectToLdsA": bool(state["DirectToLdsA"]),
        "DirectToLdsB": bool(state["DirectToLdsB"]),
        "OneLDSBuffer": state["1LDSBuffer"] == 1,
        "SourceSwap": bool(state["SourceSwap"]),
        "UnrollMajorLDSA": _flag_if_stated(state, "UnrollMajorLDSA"),
        "UnrollMajorLDSB": _flag_if_stated(state, "UnrollMajorLDSB"),
        "enableLDSTrA": bool(state["enableLDSTrA"]),
        "enableLDSTrB": bool(state["enableLDSTrB"]),
        "ExpertSchedulingMode": int(state["ExpertSchedulingMode"]),
        "clusterDim": list(map(int, state["ClusterDim"])),
        "BufferLoad": bool(state["BufferLoad"]),
        "BufferStore": bool(state["BufferStore"]),
    }


def _flag_if_stated(state: State, key: str) -> int:
    return int(bool(state[key])) if key in state else _NOT_STATED


def _space_filling_mapping(state: State) -> int:
    """Packs the grid sizes of all levels, a byte for each. Follows `convertSFCWGMListToHex` in `SizeMapping`."""
    sizes = bytes(size for level in state["SFCWGM"] for size in level)
    return int.from_bytes(sizes[:_MAPPING_BYTES].ljust(_MAPPING_BYTES, b"\0"), "little", signed=True)
