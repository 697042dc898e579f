"""Comparing the records of one solution as two releases write them. Each has keys and conditions of its own."""

from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.call import Predicate
from tunemerge.installed.routes import agree, is_switched_off
from tunemerge.library import nodes
from tunemerge.targets.base import ALWAYS

Record = dict[str, Any]
SETTINGS = ("problemType", "sizeMapping", "internalArgsSupport")
CONDITIONS = ("problemPredicate", "taskPredicate")
# Of a size mapping. These follow from the kernel, by its generation or by a rule that releases change.
GENERATED = ("CUOccupancy", "MathClocksUnrolledLoop", "synchronizerSizePerWG")


def without_generated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in GENERATED}


def is_of_the_release(condition: Predicate) -> bool:
    """Whether a condition tells only which features and activations a release has, and nothing of one solution."""
    tag = condition["type"]
    if tag in (ALWAYS["type"], "ActivationEnumWhiteList"):
        return True
    return "index" not in condition and tag != "DeterministicMode" and is_switched_off(tag, condition.get("value"))


def differences(ours: Record, theirs: Record) -> list[str]:
    """What keeps the two from launching alike for the same calls. The hardware is not compared."""
    found = [key for key in SETTINGS if not agree(without_generated(ours.get(key, {})), theirs.get(key, {}))]
    for key in CONDITIONS:
        first, second = (list(nodes.conditions_in(each.get(key, ALWAYS))) for each in (ours, theirs))
        if first != second:
            unshared = [each for each in (*first, *second) if not (each in first and each in second)]
            found += [each["type"] for each in unshared if not is_of_the_release(each)]
    return list(dict.fromkeys(found))


def unknown_settings_in_use(ours: Record, theirs: Record) -> int:
    known, settings = ours["sizeMapping"], without_generated(theirs["sizeMapping"])
    return sum(bool(value) for key, value in settings.items() if key not in known)


def with_the_change(installed: Predicate, before: Predicate, after: Predicate) -> Predicate:
    """An installed predicate, changed as the target's own changes. The conditions of its release stay."""
    if installed == before:
        return after
    own, old, new = (list(nodes.conditions_in(each)) for each in (installed, before, after))
    kept = [each for each in own if each in new or each not in old]
    return {"type": "And", "value": [*kept, *(each for each in new if each not in old)]}
