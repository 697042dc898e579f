"""Which solutions accept a size, as `SingleSolutionLibrary` in SingleSolutionLibrary.hpp asks of each."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.library.reader import Library
from tunemerge.selection.predicates import Mask, Sizes, UnknownPredicateError, Verdict, holds
from tunemerge.selection.tables import Rows
from tunemerge.selection.workspace import SizeMapping, Task, fits_task

_Condition = bytes | SizeMapping  # a packed predicate, or the buffers that must fit the workspace


class _Predicate(msgspec.Struct):
    type: str
    value: msgspec.Raw = msgspec.Raw()


_decode_predicate = msgspec.msgpack.Decoder(_Predicate).decode
_decode_members = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


class _Record(Task, rename="camel", kw_only=True):
    problem_predicate: msgspec.Raw
    hardware_predicate: msgspec.Raw

    def conditions(self) -> list[_Condition]:
        of_problem = _decode_predicate(self.problem_predicate)
        members = _decode_members(of_problem.value) if of_problem.type == "And" else [self.problem_predicate]
        packed = map(bytes, (self.hardware_predicate, *members))
        return [*packed, self.size_mapping] if self.checks_workspace else [*packed]


class Conditions:
    """Those of some solutions, which are named by their positions. Most recur in many, and are asked once."""

    def __init__(self, library: Library, indices: Sequence[int]) -> None:
        self._count = len(indices)
        self._holders: dict[_Condition, list[int]] = defaultdict(list)
        for position, index in enumerate(indices):
            for condition in library.solution_as(index, _Record).conditions():
                self._holders[condition].append(position)

    def usable(self, call: Call, sizes: Sizes) -> Mask:
        """For each size, which of the solutions accept it."""
        sizes = np.asfortranarray(sizes)  # predicates read columns
        by_solution = np.ones((self._count, len(sizes)), np.bool_)
        for condition, holders in self._holders.items():
            verdict = _verdict(condition, call, sizes)
            if not np.all(verdict):
                for position in holders:
                    by_solution[position] &= verdict
        return np.ascontiguousarray(by_solution.T)

    def accept(self, call: Call, sizes: Sizes, solutions: Rows) -> Mask:
        """For each size, whether the one solution that is given for it accepts it."""
        order = np.argsort(solutions)
        by_solution = np.split(order, np.searchsorted(solutions[order], np.arange(1, self._count)))
        accepted = np.ones(len(sizes), np.bool_)
        for condition, holders in self._holders.items():
            own = np.concatenate([by_solution[position] for position in holders])
            accepted[own] &= _verdict(condition, call, sizes.take(own, axis=0))
        return accepted


def _verdict(condition: _Condition, call: Call, sizes: Sizes) -> Verdict:
    if isinstance(condition, bytes):
        return holds(msgspec.msgpack.decode(condition), call, sizes)
    verdict = fits_task(condition, call, sizes)
    if verdict is None:
        raise UnknownPredicateError("WorkspaceCheck of an automatic split, or of Stream-K with no CU count,")
    return verdict
