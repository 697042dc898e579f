"""From a 2026 solution's stored parameters to the effective ones.

Upstream's 2026 derivation asks the assembler what it can do, so derived values are taken as tuning stored them.
Citations are of tensilelite/ExecutionPolicy.py in hipBLASLt's tensilelite folder.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunemerge.gemm.problem import Problem
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.derivation import DERIVE, require_settled, stagger_shift
from tunemerge.targets.tensilelite.derivation import accumulation, start, widest_read
from tunemerge.targets.tensilelite.record import elements_per_thread
from tunemerge.util.frozen import EMPTY, frozen_table

# The values of PersistentLoopArgsVersion, besides 0. Both need the KernArgsVersion below.
_DATA_PARALLEL_ARGUMENTS, CLUSTERED_ARGUMENTS = 1, 2
_PERSISTENT_KERNEL_ARGUMENTS = 3

_DEFAULTS = {**solution_defaults("tensilelite"), **frozen_table(Path(__file__).with_name("v2026.json"), "derived")}
_ASSIGNMENT_OF_MODE = {0: "StaticGrid", 3: "StaticGrid", 4: "DynamicWorkQueue", 5: "Hybrid"}
_OLD_NAMES = {"PersistentXCCMapping": "StreamKXCCMapping", "WorkQueueStealing": "StreamKWorkStealing"}


def effective(params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels) -> State:
    state = start(params, _DEFAULTS, header, custom_kernels)
    _settle_read_widths(state, problem)
    _settle_execution(state)
    if not is_handwritten(state):
        _settle_argument_layout(state)
    derived = accumulation(state, problem) | {
        "NumElementsPerThread": elements_per_thread(state),
        "LocalSplitU": state["WorkGroup"][2],
        "_staggerStrideShift": max(stagger_shift(state, problem.input_bytes), 0) if state["StaggerU"] else 0,
    }
    for key, value in derived.items():
        state.setdefault(key, value)
    return state


def _settle_read_widths(state: State, problem: Problem) -> None:
    """A width that is left open is chosen as in ROCm 6.4, but each side may have a local read width of its own."""
    for side in "AB":
        key = "GlobalReadVectorWidth" + side
        if state[key] == DERIVE and state["MatrixInstruction"]:
            require_settled(state, ("TransposeLDS",))
            own_width = state["LocalReadVectorWidth" + side]
            local_width = state["LocalReadVectorWidth"] if own_width == DERIVE else own_width
            state[key] = widest_read(state, side, problem, local_width)
        require_settled(state, (key,))


def is_persistent(state: State) -> bool:
    """Follows `isPersistent`."""
    return bool(state["TileProcessingStrategy"] != "None")


def _settle_execution(state: State) -> None:
    """Late files name a strategy and an assignment where earlier ones give a StreamK mode. Sets both spellings.

    Follows `normalize_execution_policy`.
    """
    if state["StreamK"] or "TileProcessingStrategy" not in state:
        _translate_mode(state)
    state["TileProcessingStrategy"] = str(state["TileProcessingStrategy"])
    for new, old in _OLD_NAMES.items():
        state[new] = state[old] or state.get(new, 0)
    if state["TileProcessingStrategy"] != "StreamK":
        state["StreamKAtomic"] = state["DebugStreamK"] = 0
    if not is_persistent(state):
        state.update(WorkAssignment="StaticGrid", PrefetchAcrossPersistent=0, ReuseAcrossPersistent=0)
    state.setdefault("WorkAssignment", "StaticGrid")
    state["StreamK"] = int(is_persistent(state))


def _translate_mode(state: State) -> None:
    """Follows `_translate_legacy_streamk_selectors`."""
    mode = state["StreamK"]
    if mode not in _ASSIGNMENT_OF_MODE:
        raise NotCompilableError(f"has StreamK: {mode}, a mode that upstream has retired")
    if not mode:
        state["TileProcessingStrategy"] = "None"
    elif state["StreamKForceDPOnly"]:
        state["TileProcessingStrategy"] = "DataParallel"
    else:
        state["TileProcessingStrategy"] = "StreamK"
    state["WorkAssignment"] = _ASSIGNMENT_OF_MODE[mode]


def is_handwritten(state: Mapping[str, Any]) -> bool:
    if inline := state.get("CustomKernel"):
        return not (isinstance(inline, Mapping) and inline.get("generated"))
    return bool(state.get("CustomKernelName"))


def _settle_argument_layout(state: State) -> None:
    """A generated kernel gets the arguments that its strategy needs. Follows `normalize_execution_policy`."""
    strategy = state["TileProcessingStrategy"]
    if strategy == "StreamK" and state["WorkAssignment"] == "StaticGrid" and state["ClusterDim"][0] > 1:
        layout = CLUSTERED_ARGUMENTS
    elif strategy == "DataParallel":
        layout = _DATA_PARALLEL_ARGUMENTS
    else:
        return
    state["InternalSupportParams"] = {
        **state.get("InternalSupportParams", EMPTY),
        "PersistentLoopArgsVersion": layout,
        "KernArgsVersion": _PERSISTENT_KERNEL_ARGUMENTS,
    }
