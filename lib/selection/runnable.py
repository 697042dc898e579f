"""Whether a solution can run a size at all, whatever else the caller chooses."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.gemm.predicate import Predicate
from tunemerge.selection.predicates import Mask, Sizes, UnknownPredicateError, holds

# A kernel that asks for one of these serves the callers who give it.
_UP_TO_THE_CALLER = frozenset(
    {"AlphaValue", "BetaValue", "BetaZero", "CEqualsD", "StrideAEqual", "StrideBEqual", "StrideCEqual", "StrideDEqual"}
    | {"Fp16AltImpl", "Fp16AltImplRound"}
)


def can_run(record: Mapping[str, Any], call: Call, sizes: Sizes) -> Mask:
    """A condition that is not modelled is taken to hold, so a False is certain."""
    verdicts = np.ones(len(sizes), np.bool_)
    for condition in (*_conditions(record["hardwarePredicate"]), *_conditions(record["problemPredicate"])):
        if condition["type"] not in _UP_TO_THE_CALLER:
            with suppress(UnknownPredicateError):
                verdicts &= holds(condition, call, sizes)
    return verdicts


def _conditions(predicate: Predicate) -> Iterator[Predicate]:
    if predicate["type"] == "And":
        for member in predicate["value"]:
            yield from _conditions(member)
    else:
        yield predicate
