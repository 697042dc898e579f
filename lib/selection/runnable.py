"""Whether a solution can run a size at all, whatever else the caller chooses."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.gemm.predicate import Predicate
from tunemerge.selection.predicates import Mask, Sizes, UnknownPredicateError, holds
from tunemerge.selection.workspace import SizeMapping, Task, fits_task
from tunemerge.util.packing import pack, unpack

# The predicates that the size and the GPU settle. Any other may hold for one call of a size and fail for the next.
OF_THE_SIZE = frozenset(
    "AIGreaterThanEqual AILessThanEqual BatchSizeEqual BoundSizeMultiple BufferLoadOffsetLimitCheck "
    "BufferLoadOffsetLimitCheck_Beta BufferStoreOffsetLimitCheck Free0SizeMultiple Free1SizeMultiple "
    "FusedA2ATileDivisible GlobalSplitUCheckMinK LeadingFree0SizesGreaterOrEqual LeadingFree1SizesGreaterOrEqual "
    "SizeEqual SizeGreaterThan SizeInRange SizeLessThan SizeMultiple SynchronizerSizeCheck WorkgroupMappingXCCCheck "
    "WorkgroupNumberCheck WorkspaceCheck".split()
)


def can_run(record: Mapping[str, Any], call: Call, sizes: Sizes) -> Mask:
    """A condition that is not modelled is taken to hold, so a False is certain."""
    verdicts = np.ones(len(sizes), np.bool_)
    if mapping := checked_mapping(pack(record)):
        verdicts = can_hold_buffers(mapping, call, sizes)
    for condition in record["problemPredicate"].get("value", ()):
        if tag_of(condition) in OF_THE_SIZE:
            with suppress(UnknownPredicateError):
                verdicts &= holds(condition, call, sizes)
    return verdicts


def checked_mapping(packed_record: bytes) -> SizeMapping | None:
    """The size mapping of a solution whose task predicate limits its buffers."""
    try:
        task = unpack(packed_record, Task)
    except msgspec.ValidationError:  # a hand-edited kernel may have any value
        return None
    return task.size_mapping if task.checks_workspace else None


def can_hold_buffers(mapping: SizeMapping, call: Call, sizes: Sizes) -> Mask:
    """As `can_run`, for a `checked_mapping` alone."""
    verdict = fits_task(mapping, call, sizes)
    return np.full(len(sizes), True if verdict is None else verdict)


def tag_of(predicate: Predicate) -> str:
    """An `And` here joins predicates of one sort, one for each dimension."""
    return tag_of(predicate["value"][0]) if predicate["type"] == "And" else predicate["type"]
