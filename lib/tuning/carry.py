"""Results whose solution must be found by its parameters: those of another library, and those with overrides."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from tunemerge.fit.counterparts import Counterparts
from tunemerge.fit.indices import Indices, Located
from tunemerge.tuning.named import Named


class Unplaced(NamedTuple):
    """A result whose solution the library does not have."""

    named: Named
    why: str


def carried_over(named: Sequence[Named], indices: Indices) -> tuple[list[Named], list[Unplaced]]:
    """The results with the library's own solutions, in place of those of the library that gave them.

    A search may also have overridden a solution's launch settings. It then timed another solution than it names.
    """
    wanted = [(_as_timed(each), each.architecture) for each in named]
    carried, unplaced = [], []
    for each, found in zip(named, Counterparts(indices).of(wanted), strict=True):
        found = [own for own in found if own.place.hardware.get("CUCount") in (None, each.cu_count)]
        if len(found) == 1:
            carried.append(each._replace(solution=found[0]))
        elif found:
            unplaced.append(Unplaced(each, "several kernels of this library could be the one that was timed"))
        else:
            what = " and the splitK or wgm that the search set" if has_overrides(each) else ""
            unplaced.append(Unplaced(each, f"this library has no solution with its parameters{what}"))
    return carried, unplaced


def has_overrides(named: Named) -> bool:
    return _as_timed(named) != named.solution


def _as_timed(named: Named) -> Located:
    record, result = named.solution.record, named.result
    overrides = {"globalSplitU": result.split_k, "workGroupMapping": result.workgroup_mapping}
    mapping = record["sizeMapping"] | {key: value for key, value in overrides.items() if value}
    return named.solution._replace(record=record | {"sizeMapping": mapping})


def calls_to_tune_again(unplaced: Sequence[Unplaced]) -> str:
    """A table that `coverage` and `plan` take as a workload."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["m", "n", "batch", "k", "transposes", "types", "bias", "why"])
    for each in unplaced:
        call = each.named.result.call
        has_bias = bool(call.epilogue and call.epilogue.bias)
        writer.writerow([*call.size, call.transposes, call.types, str(has_bias).lower(), each.why])
    return text.getvalue()
