"""Knowing a stored kernel among those that a run timed, although a later Tensile wrote them.

Tensile derives each solution anew, for a run as for a library, and adds and drops keys from release to release. So
hardly a shipped kernel keeps its id in a run. What stays is the value that each choice has after the derivation.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from tunemerge.gemm.datatypes import Dialect
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.identity import identity, kernel_id
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Solution
from tunemerge.targets.base import MALFORMED, NotCompilableError
from tunemerge.targets.choices import FOLLOWING_FROM_OTHERS, may_be_a_choice
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for

# A config gives these through the matrix instruction.
_TILES = frozenset({"MatrixInstruction", "MIBlock", "MIWaveGroup", "MIWaveTile"})
# The kernel writer's findings, and the layout of the arguments, which a config cannot state.
_SET_BY_TENSILE = frozenset({"CUOccupancy", "MathClocksUnrolledLoop", "InternalSupportParams", "MaxVgprNumber"})
_NO_CUSTOM_KERNELS = CustomKernels()


class TimedKernels:
    """The ids of a run's kernels, by their likeness. Both headers are of one problem."""

    def __init__(self, run: Header, base: Header) -> None:
        self._header, self._target = run, target_for(run, base)
        self._ids: dict[str, list[str]] = defaultdict(list)
        self._asked: WeakKeyDictionary[Kernel, Sequence[str]] = WeakKeyDictionary()

    def add(self, kernel: Kernel, name: str) -> None:
        if name not in (names := self._ids[self._likeness(kernel)]):
            names.append(name)

    def like(self, kernel: Kernel) -> Sequence[str]:
        if kernel not in self._asked:
            self._asked[kernel] = self._ids.get(self._likeness(kernel), ())
        return self._asked[kernel]

    def _likeness(self, kernel: Kernel) -> str:
        params, dialect = kernel.solution.params, self._header.dialect
        if name := params.get("CustomKernelName"):
            return str(name)
        known = solution_defaults(dialect)
        state = dict(self._derived(params))
        state.pop("NoReject", None)  # `retune` sets it, and it never reaches the kernel
        if dialect == "tensile" and state.get("MatrixInstruction"):
            state.pop("MACInstruction", None)
        elif state.get("MACInstruction") == "MAC":  # the former name
            state["MACInstruction"] = "MAD"
        derived = identity(Solution(state), dialect)
        choices = (item for item in derived if _counts(item[0], dialect) and (item[1] or item[0] in known))
        return kernel_id(frozenset(choices))

    def _derived(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            problem = self._target.problem(self._header)
            return self._target.translate(params, self._header, problem, _NO_CUSTOM_KERNELS).state
        except (NotCompilableError, *MALFORMED):  # a file that is not in the library is merged all the same
            return params


@cache
def _counts(key: str, dialect: Dialect) -> bool:
    if key in _TILES:
        return True
    is_choice = key in solution_defaults(dialect) or may_be_a_choice(key, dialect)
    return is_choice and key not in _SET_BY_TENSILE and key not in FOLLOWING_FROM_OTHERS
