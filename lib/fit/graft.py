"""A record for a new solution whose kernel is already installed under another."""

import re
from typing import Any

from tunemerge.compiler.unit import translate
from tunemerge.gemm.predicate import Predicate
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Logic
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError


class CannotGraftError(Exception):
    """The installed record is too unlike the target's to be edited safely."""


def graft(
    installed: dict[str, Any], twin: Kernel, new: Kernel, target: Target, custom_kernels: CustomKernels
) -> dict[str, Any]:
    """The twin's installed record, with whatever the target would write differently for the new solution."""
    record = dict(installed)
    is_same_hardware = (twin.header.cu_count, twin.header.chip_ids) == (new.header.cu_count, new.header.chip_ids)
    if twin.identity != new.identity or not is_same_hardware:
        before, old_tokens = _as_we_write(twin, target, custom_kernels)
        after, new_tokens = _as_we_write(new, target, custom_kernels)
        record = _carry_over(installed, before, after)
        for old_token, new_token in zip(old_tokens, new_tokens, strict=True):
            if old_token != new_token:
                whole_token = f"{re.escape(old_token)}(?=_|$)"
                record["name"] = re.sub(whole_token, new_token, record["name"], count=1)
    if "libraryLogicIndex" in record:
        record["libraryLogicIndex"] = new.solution.params.get("SolutionIndex", -1)
    return record


def _as_we_write(kernel: Kernel, target: Target, custom_kernels: CustomKernels) -> tuple[dict[str, Any], list[str]]:
    """The fields of a solution's record, and the tokens of its name."""
    try:
        unit, _ = translate(Logic(header=kernel.header, solutions=(kernel.solution,)), target, custom_kernels)
    except InputError:
        raise CannotGraftError from None
    fields = unit.fields_before_index(0)
    del fields["libraryLogicIndex"]
    return fields, list(map(str, unit.names.tokens))


def _carry_over(installed: Any, before: Any, after: Any) -> Any:
    """A three-way merge: the step from `before` to `after`, applied to `installed`."""
    if before == after:
        return installed
    if installed == before:
        return after
    if not all(isinstance(each, dict) for each in (installed, before, after)):
        raise CannotGraftError
    if installed.get("type") == before.get("type") == after.get("type") == "And":
        return installed | {"value": _carry_over_predicates(installed["value"], before["value"], after["value"])}
    return {key: _carry_over(value, before.get(key), after.get(key)) for key, value in installed.items()}


def _carry_over_predicates(
    installed: list[Predicate], before: list[Predicate], after: list[Predicate]
) -> list[Predicate]:
    gone = [each for each in before if each not in after]
    gone_tags = {each["type"] for each in gone}
    come = {each["type"]: each for each in after if each not in before}
    result = []
    for each in installed:
        if each["type"] not in gone_tags:
            result.append(each)
        elif each not in gone:  # it must change, but its installed value is not the one that we would write
            raise CannotGraftError
        elif each["type"] in come:
            result.append(come.pop(each["type"]))
    # A changed predicate that the installed record lacks stays out, since that release's reader would refuse it.
    return result + [each for tag, each in come.items() if tag not in gone_tags]
