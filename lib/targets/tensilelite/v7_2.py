"""The `tensilelite-7.2` target, as what differs from ROCm 7.1.

Citations are of files in hipBLASLt's tensilelite/Tensile folder. The rules were compared with a build of ROCm 7.2.4.
"""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.problem import Problem
from tunemerge.logic.model import Header
from tunemerge.targets.base import SUPPORT, NameColumn, State
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features, naming, record
from tunemerge.targets.tensilelite.v7_1 import TensileLite71
from tunemerge.util.frozen import EMPTY

# Names spell these too. Each has its default here.
_NEWLY_SPELT: State = {"LDSTrInst": False, "StreamKFixupTreeReduction": 0}


class TensileLite72(TensileLite71):
    name = "tensilelite-7.2"
    releases = "ROCm 7.2"
    library_versions = (1, 2), True  # the records of the releases that followed may have the same keys
    name_columns = naming.in_name_order(
        [*TensileLite71.name_columns, *(NameColumn(key, always=True) for key in _NEWLY_SPELT)]
    )
    activations = features.offered_by_hipblaslt(TensileLite71.activations, "Sigmoid")
    record_keys: tuple[str, ...] = (*TensileLite71.record_keys, "internalArgsSupport.useSFC")

    def is_for_checkout(self, version: tuple[int, ...]) -> bool:
        return version[:2] == (1, 2)

    def effective(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> State:
        """Follows `Solution.assignDerivedParameters` in SolutionStructs/Solution.py."""
        state = _NEWLY_SPELT | super().effective(params, header, problem, custom_kernels)
        if not state["StreamK"]:
            state["StreamKFixupTreeReduction"] = 0
            # A mapping of 0 leaves the choice to the runtime, which makes it for stream-K alone.
            state["WorkGroupMapping"] = state["WorkGroupMapping"] or 1
        return state

    def argument_support(self, state: State) -> dict[str, int | bool]:
        """Follows `InternalArgsSupport.FromOriginalState` in Contractions.py."""
        fills_space = state.get(SUPPORT, EMPTY).get("UseSFC") or state.get("SpaceFillingAlgo")
        return super().argument_support(state) | {"useSFC": bool(fills_space)}

    def synchronizer_size(self, state: State) -> int:
        return record.synchronizer_size(state, record.elements_per_thread(state))


TARGET = TensileLite72()
