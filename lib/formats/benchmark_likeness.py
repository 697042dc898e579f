"""Knowing a stored kernel among those that a run timed, although a later Tensile wrote them.

Tensile derives each solution anew, for a run as for a library, and adds and drops keys from release to release. So
hardly a shipped kernel keeps its id in a run. What stays is the value that each choice has after the derivation.
"""

from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

from tunemerge.gemm.datatypes import Dialect
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.identity import kernel_id
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Solution
from tunemerge.targets.base import MALFORMED, NotCompilableError
from tunemerge.targets.choices import FOLLOWING_FROM_OTHERS, may_be_a_choice
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for

# A config gives these through the matrix instruction.
_TILES = frozenset({"MatrixInstruction", "MIBlock", "MIWaveGroup", "MIWaveTile"})
# The kernel writer's findings, the layout of the arguments, which a config cannot state, and what `retune` sets.
_NOT_TELLING = frozenset("CUOccupancy MathClocksUnrolledLoop MaxVgprNumber InternalSupportParams NoReject".split())
_NO_CUSTOM_KERNELS = CustomKernels()


class TimedKernels:
    """The ids of a run's kernels, by their likeness. Both headers are of one problem."""

    def __init__(self, run: Header, base: Header) -> None:
        self._header, self._target = run, target_for(run, base)
        self._ids: dict[str, tuple[str, ...]] = {}
        self._asked: WeakKeyDictionary[Kernel, Sequence[str]] = WeakKeyDictionary()

    def add(self, name: str, its_likeness: str) -> None:
        if name not in (names := self._ids.get(its_likeness, ())):
            self._ids[its_likeness] = (*names, name)

    def like(self, kernel: Kernel) -> Sequence[str]:
        if kernel not in self._asked:
            as_stored = self._ids.get(likeness(kernel))
            self._asked[kernel] = as_stored or self._ids.get(likeness(self._derived(kernel)), ())
        return self._asked[kernel]

    def _derived(self, kernel: Kernel) -> Kernel:
        header, target = self._header, self._target
        try:
            state = target.translate(kernel.solution.params, header, target.problem(header), _NO_CUSTOM_KERNELS).state
        except (NotCompilableError, *MALFORMED):  # a file that is not in the library is merged all the same
            return kernel
        # A target also leaves there what only names need: keys with an @, None, and a mapping's class for its value.
        settled = {key: value for key, value in state.items() if "@" not in key and value is not None}
        settled.pop("WorkGroupMappingXCC", None)
        return Kernel(Solution({**kernel.solution.params, **settled}), header)


def likeness(kernel: Kernel) -> str:
    """Of a kernel that is derived already, as those of a run are."""
    dialect, params = kernel.header.dialect, kernel.solution.params
    if name := params.get("CustomKernelName"):
        return str(name)
    known = solution_defaults(dialect)
    choices = {key: value for key, value in kernel.identity if _counts(key, dialect) and (value or key in known)}
    if params.get("MatrixInstruction"):
        choices.pop("ThreadTile", None)  # the instruction's tiles take its place
    if choices.get("MACInstruction") == "MAC":  # the former name
        choices["MACInstruction"] = "MAD"
    return kernel_id(frozenset(choices.items()))


@cache
def _counts(key: str, dialect: Dialect) -> bool:
    if key in _TILES:
        return True
    is_choice = key in solution_defaults(dialect) or may_be_a_choice(key, dialect)
    return is_choice and key not in _NOT_TELLING and key not in FOLLOWING_FROM_OTHERS
