"""A 2026 solution's effective parameters and launch fields.

Upstream's 2026 derivation asks the assembler what it can do, so derived values are taken as tuning stored them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunemerge.gemm.contraction import Problem
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State, require_settled, stagger_shift
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import v6_4 as tensilelite
from tunemerge.targets.tensilelite.derivation import accumulation, start
from tunemerge.targets.tensilelite.features import splice
from tunemerge.util.frozen import EMPTY, frozen_table, thaw

_DEFAULTS = {**solution_defaults("tensilelite"), **frozen_table(Path(__file__).with_name("v2026.json"), "derived")}
_ASSIGNMENTS = {0: "StaticGrid", 3: "StaticGrid", 4: "DynamicWorkQueue", 5: "Hybrid"}
_RENAMED = {"PersistentXCCMapping": "StreamKXCCMapping", "WorkQueueStealing": "StreamKWorkStealing"}
_CUSTOM_KERNEL_DEFAULTS = {"workspaceType": "None", "workspaceSizePerElemC": 0, "workspaceSizePerElemBias": 0}


def effective(params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels) -> State:
    state = start(params, _DEFAULTS, header, custom_kernels)
    require_settled(state, ("GlobalReadVectorWidthA", "GlobalReadVectorWidthB"))
    _settle_execution(state)
    derived = accumulation(state, problem) | {
        "NumElementsPerThread": tensilelite.elements_per_thread(state),
        "LocalSplitU": state["WorkGroup"][2],
        "_staggerStrideShift": max(stagger_shift(state, problem.bytes("input")), 0) if state["StaggerU"] else 0,
    }
    state.update({key: value for key, value in derived.items() if key not in state})
    return state


def is_persistent(state: State) -> bool:
    return bool(state["TileProcessingStrategy"] != "None")


def _settle_execution(state: State) -> None:
    """Late files name a strategy and an assignment where earlier ones give a StreamK mode. Sets both spellings."""
    mode = state["StreamK"]
    if mode or "TileProcessingStrategy" not in state:
        if mode not in _ASSIGNMENTS:
            raise NotCompilableError(f"has StreamK: {mode}, a mode that upstream has retired")
        strategy = "DataParallel" if mode and state["StreamKForceDPOnly"] else "StreamK" if mode else "None"
        state["TileProcessingStrategy"], state["WorkAssignment"] = strategy, _ASSIGNMENTS[mode]
    state["TileProcessingStrategy"] = str(state["TileProcessingStrategy"])
    for new, old in _RENAMED.items():
        state[new] = state[old] or state.get(new, 0)
    if state["TileProcessingStrategy"] != "StreamK":
        state["StreamKAtomic"] = state["DebugStreamK"] = 0
    if not is_persistent(state):
        state.update(WorkAssignment="StaticGrid", PrefetchAcrossPersistent=0, ReuseAcrossPersistent=0)
    state.setdefault("WorkAssignment", "StaticGrid")
    state["StreamK"] = int(is_persistent(state))
    inline = state.get("CustomKernel")
    if not (not inline.get("generated") if inline else state["CustomKernelName"]):
        is_clustered = state["TileProcessingStrategy"] == "StreamK" and state["WorkAssignment"] == "StaticGrid"
        layout = (
            2 if is_clustered and state["ClusterDim"][0] > 1 else int(state["TileProcessingStrategy"] == "DataParallel")
        )
        if layout:
            support = state.get("InternalSupportParams", EMPTY)
            state["InternalSupportParams"] = {**support, "PersistentLoopArgsVersion": layout, "KernArgsVersion": 3}


def custom_kernel(stored: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key: thaw(stored[key]) for key in ("name", "args", "macrotile", "threads", "grid")}
    fields |= {key: stored.get(key, default) for key, default in _CUSTOM_KERNEL_DEFAULTS.items()}
    return fields | {"generated": bool(stored.get("generated"))}


def size_mapping(state: State) -> dict[str, Any]:
    def numbers(*keys: str) -> dict[str, int]:
        return {key: int(state[key]) for key in keys}

    def flags(*keys: str) -> dict[str, bool]:
        return {key: bool(state[key]) for key in keys}

    batches = -(-state["NumElementsPerThread"] // (state["NumElementsPerBatchStore"] or 1))
    waves = -(-state["NumThreads"] // state["WavefrontSize"])
    last = {
        **numbers("CUOccupancy", "PrefetchGlobalRead", "MathClocksUnrolledLoop"),
        "synchronizerSizePerWG": int(state["_TileArea"] * batches * waves),
        **{f"nonTemporal{side}": int(state["NonTemporal" + side]) for side in "AB"},
        **{f"temporalHint{side}": int(state["TemporalHint" + side]) for side in "AB"},
        "hasTemporalHint": bool(state.get("_HasTemporalHint")),
        "adaptiveGemmNTAB": int(state["AdaptiveGemmNTAB"]),
        "customMainLoopScheduling": max(int(state["UseCustomMainLoopSchedule"]), 0),
        "useSubtileImpl": bool(state["UseSubtileImpl"]),
        **numbers(
            "NonTemporalD", "WaveSeparateGlobalReadA", "WaveSeparateGlobalReadB", "UnrollLoopSwapGlobalReadOrder"
        ),
        **flags("DirectToVgprA", "DirectToVgprB"),
        **numbers("NumLoadsCoalescedA", "NumLoadsCoalescedB"),
        "WaveGroup": list(map(int, state.get("MIWaveGroup", (0, 0)))),
        **numbers("VectorWidthA", "VectorWidthB", "LocalSplitU"),
        **flags("DirectToLdsA", "DirectToLdsB"),
        "OneLDSBuffer": state["1LDSBuffer"] == 1,
        **flags("SourceSwap"),
        **{key: int(bool(state[key])) if key in state else -1 for key in ("UnrollMajorLDSA", "UnrollMajorLDSB")},
        **flags("enableLDSTrA", "enableLDSTrB"),
        **numbers("ExpertSchedulingMode"),
        "clusterDim": list(map(int, state["ClusterDim"])),
        **flags("BufferLoad", "BufferStore"),
    }
    new: dict[str, Mapping[str, Any]] = {
        "waveNum": numbers("WavefrontSize"),
        "streamK": {
            "tileProcessingStrategy": state["TileProcessingStrategy"],
            "workAssignment": state["WorkAssignment"],
        },
        "streamKAtomic": {"prefetchAcrossPersistent": int(state["PrefetchAcrossPersistent"])},
        "globalAccumulation": {"adaptiveGemmGSUA": int(state["AdaptiveGemmGSUA"])},
    }
    fields = tensilelite.size_mapping(state, state["_GlobalAccumulation"])
    if state["SpaceFillingAlgo"]:
        grid = bytes(size for level in state["SFCWGM"] for size in level)
        fields["workGroupMapping"] = int.from_bytes(grid.ljust(4, b"\0")[:4], "little", signed=True)
    return splice(fields, new, drop=("streamK", "CustomKernelName")) | last
