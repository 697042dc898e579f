"""Which solutions accept a call, and whether one can run a size at all.

The first is what `SingleSolutionLibrary` in SingleSolutionLibrary.hpp asks of each.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from tunemerge.gemm.call import Call, Predicate
from tunemerge.library.reader import Library, well_formed
from tunemerge.library.record import RecordView, SizeMapping
from tunemerge.runtime.predicates import Mask, Sizes, UnknownPredicateError, Verdict, holds
from tunemerge.runtime.tables import Rows
from tunemerge.runtime.workspace import fits_task
from tunemerge.util.packing import pack, unpack

_Condition = bytes | SizeMapping  # a packed predicate, or the buffers that must fit the workspace
_Terms = tuple[bytes, bytes, bytes, SizeMapping]  # the three predicates of a record, and its mapping
_NOT_DETERMINISTIC = {"type": "DeterministicMode", "value": False}
# The predicates that the size and the GPU settle. Any other may hold for one call of a size and fail for the next.
OF_THE_SIZE = frozenset(
    "AIGreaterThanEqual AILessThanEqual BatchSizeEqual BoundSizeMultiple BufferLoadOffsetLimitCheck "
    "BufferLoadOffsetLimitCheck_Beta BufferStoreOffsetLimitCheck Free0SizeMultiple Free1SizeMultiple "
    "FusedA2ATileDivisible GlobalSplitUCheckMinK LeadingFree0SizesGreaterOrEqual LeadingFree1SizesGreaterOrEqual "
    "SizeEqual SizeGreaterThan SizeInRange SizeLessThan SizeMultiple SynchronizerSizeCheck WorkgroupMappingXCCCheck "
    "WorkgroupNumberCheck WorkspaceCheck".split()
)


class Conditions:
    """The conditions of some solutions, which are known by position.

    Many solutions have the same ones, and form a group. Most conditions recur in many groups, and are asked once.
    """

    def __init__(self, library: Library, indices: Sequence[int]) -> None:
        numbers: dict[_Terms, int] = {}
        by_record: dict[bytes, int] = {}  # a library in memory repeats its records
        groups = []
        self._holders: dict[_Condition, list[int]] = defaultdict(list)  # the groups that have each
        with well_formed(library.path):
            for index in indices:
                if (record := bytes(library.packed.get(index, b""))) not in by_record:
                    by_record[record] = numbers.setdefault(_terms_of(library.record(index)), len(numbers))
                groups.append(by_record[record])
            for terms, group in numbers.items():
                for condition in _conditions_of(*terms):
                    self._holders[condition].append(group)
        self.groups: Rows = np.array(groups, np.intp)  # of each solution
        self._count = len(numbers)

    def usable(self, call: Call, sizes: Sizes) -> Mask:
        """Which of the groups accept each size."""
        sizes = np.asfortranarray(sizes)  # predicates read columns
        by_group = np.ones((self._count, len(sizes)), np.bool_)
        for condition, holders in self._holders.items():
            verdict = _verdict(condition, call, sizes)
            if not np.all(verdict):
                by_group[holders] &= verdict
        return np.ascontiguousarray(by_group.T)

    def any_accepts(self, call: Call, sizes: Sizes) -> Mask:
        """Whether some solution accepts each size. A condition that is not modelled matters only where none does."""
        by_group = np.ones((self._count, len(sizes)), np.bool_)
        is_known, unknown = np.ones(self._count, np.bool_), ""
        for condition, holders in self._holders.items():
            try:
                by_group[holders] &= _verdict(condition, call, sizes)
            except UnknownPredicateError as error:
                is_known[holders], unknown = False, str(error)
        accepted: Mask = np.logical_or.reduce(by_group[is_known])
        if (by_group.any(axis=0) & ~accepted).any():
            raise UnknownPredicateError(unknown)
        return accepted

    def may_accept(self, call: Call, sizes: Sizes) -> Mask:
        """Which of the solutions accept each size, if each condition that is not modelled holds."""
        by_group = np.ones((self._count, len(sizes)), np.bool_)
        for condition, holders in self._holders.items():
            with suppress(UnknownPredicateError):
                by_group[holders] &= _verdict(condition, call, sizes)
        return by_group[self.groups].T

    def accept(self, call: Call, sizes: Sizes, groups: Rows) -> Mask:
        """Whether each size is accepted by the one group that is given for it."""
        order = np.argsort(groups)
        by_group = np.split(order, np.searchsorted(groups[order], np.arange(1, self._count)))
        accepted = np.ones(len(sizes), np.bool_)
        for condition, holders in self._holders.items():
            own = np.concatenate([by_group[group] for group in holders])
            if len(own):  # a condition that is not modelled matters only where its solution is tried
                accepted[own] &= _verdict(condition, call, sizes.take(own, axis=0))
        return accepted


def _terms_of(record: RecordView) -> _Terms:
    return (
        bytes(record.hardware_predicate),
        bytes(record.problem_predicate),
        bytes(record.task_predicate),
        record.mapping(),
    )


def _conditions_of(hardware: bytes, problem: bytes, task: bytes, mapping: SizeMapping) -> list[_Condition]:
    if not hardware:
        raise KeyError("hardwarePredicate")
    record = RecordView(problem_predicate=msgspec.Raw(problem), task_predicate=msgspec.Raw(task))
    predicates = [hardware, *record.problem_conditions()]
    return [*predicates, mapping] if record.checks_workspace() else [*predicates]


def _verdict(condition: _Condition, call: Call, sizes: Sizes) -> Verdict:
    if isinstance(condition, bytes):
        return holds(msgspec.msgpack.decode(condition), call, sizes)
    verdict = fits_task(condition, call, sizes)
    if verdict is None:
        raise UnknownPredicateError("WorkspaceCheck of an automatic split, or of Stream-K with no CU count,")
    return verdict


def needs_atomics(record: RecordView) -> bool:
    return any(msgspec.msgpack.decode(each) == _NOT_DETERMINISTIC for each in record.problem_conditions())


def can_run(record: Mapping[str, Any], call: Call, sizes: Sizes) -> Mask:
    """Whether a solution can run each size. What is not modelled is taken to hold, so a False is certain."""
    verdicts = np.ones(len(sizes), np.bool_)
    if mapping := checked_mapping(unpack(pack(record), RecordView)):
        verdicts = can_hold_buffers(mapping, call, sizes)
    for condition in record["problemPredicate"].get("value", ()):
        if tag_of(condition) in OF_THE_SIZE:
            with suppress(UnknownPredicateError):
                verdicts &= holds(condition, call, sizes)
    return verdicts


def checked_mapping(record: RecordView) -> SizeMapping | None:
    """The size mapping of a solution whose task predicate limits its buffers."""
    try:
        return record.mapping() if record.checks_workspace() else None
    except msgspec.ValidationError:  # a hand-edited kernel may have any value
        return None


def can_hold_buffers(mapping: SizeMapping, call: Call, sizes: Sizes) -> Mask:
    """Whether the workspace holds the buffers of a `checked_mapping` at each size. True where that is not known."""
    verdict = fits_task(mapping, call, sizes)
    return np.full(len(sizes), True if verdict is None else verdict)


def tag_of(predicate: Predicate) -> str:
    """A predicate's tag. An `And` here joins predicates of one sort, one for each dimension, and has theirs."""
    return tag_of(predicate["value"][0]) if predicate["type"] == "And" else predicate["type"]
