"""Comparing a solution's record with an installed one, and making a record for other launch settings."""

from collections.abc import Collection, Mapping
from typing import Any

from tunemerge.fit.places import agree
from tunemerge.fit.written import Written, launch_keys
from tunemerge.gemm.predicate import Predicate
from tunemerge.library import nodes
from tunemerge.targets.base import ALWAYS, Target

Record = dict[str, Any]
_GENERATED = ("CUOccupancy", "MathClocksUnrolledLoop")  # of a size mapping: only generating the kernel gives these
_SETTINGS = ("problemType", "sizeMapping", "internalArgsSupport")
_CONDITIONS = ("problemPredicate", "taskPredicate")


def is_record_of(written: Written, record: Record) -> bool:
    """Whether the two launch alike, for the same calls. The hardware is not compared."""
    ours = written.fields
    return all(agree(without_generated(ours.get(key, {})), record.get(key, {})) for key in _SETTINGS) and all(
        _are_same(ours.get(key, ALWAYS), record.get(key, ALWAYS)) for key in _CONDITIONS
    )


def without_generated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _GENERATED}


def _are_same(first: Predicate, second: Predicate) -> bool:
    ours, theirs = (
        [each for each in nodes.conditions_in(whole) if each["type"] != ALWAYS["type"]] for whole in (first, second)
    )
    return ours == theirs or (all(each in theirs for each in ours) and all(each in ours for each in theirs))


def launch_settings(record: Record, like: Written, target: Target) -> dict[str, Any]:
    """The parameters that a record passes to its kernel at launch. `like` has the same kernel."""
    mapping = record["sizeMapping"]
    fields = {key: key[0].lower() + key[1:] for key in launch_keys(target)}
    settings = {key: mapping[field] for key, field in fields.items() if field in mapping}
    if settings:  # the record has the stride only as a number of iterations
        shift = mapping["staggerStrideShift"]
        settings["StaggerUStride"] = int(mapping["depthU"] * like.input_bytes) << shift
        settings["_staggerStrideShift"] = shift
    return settings


def grafted(twin: Record, as_twin: Written, written: Written, spelt: Collection[str]) -> Record:
    """A record for a solution that has the twin's kernel, whose name spells the keys `spelt`.

    `as_twin` is the solution with the twin's launch settings. Whatever the target writes differently for the two
    changes, so a launch setting reaches each field and predicate that holds it. The rest stays as the build left it.
    """
    record = dict(twin)
    for key in twin.keys() & written.fields.keys():
        before, after = as_twin.fields[key], written.fields[key]
        if key in _SETTINGS:
            changed = [name for name in twin[key] if before.get(name) != after.get(name)]
            record[key] = twin[key] | {name: after[name] for name in changed}
        elif before != after or key == "hardwarePredicate":
            record[key] = after
    only_in_the_name = written.name.tokens.keys() - written.symbol.tokens.keys()
    record["name"] = written.name.spelling({*spelt, *only_in_the_name})
    if "libraryLogicIndex" in record:
        record["libraryLogicIndex"] = written.kernel.solution.params.get("SolutionIndex", -1)
    return record
