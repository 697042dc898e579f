"""A record for a new solution whose kernel is already installed under another."""

import re
from typing import Any

import msgspec

from tunemerge.compiler.unit import translate
from tunemerge.gemm.problem import problem_key
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Logic
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError

_FOLLOW_LAUNCH_SETTINGS = frozenset({"_staggerStrideShift", "WorkspaceCheck"})


class CannotGraftError(Exception):
    """The installed record is too unlike the target's to be edited safely."""


def code_key(kernel: Kernel, target: Target) -> tuple[Any, ...]:
    """Equal for solutions that launch the same code."""
    header = kernel.header
    launch = {column.key for column in target.name_columns if not column.in_kernel_name}
    ignored = launch | _FOLLOW_LAUNCH_SETTINGS if launch else launch
    code = frozenset(item for item in kernel.identity if item[0] not in ignored)
    is_unsplit = kernel.solution.params.get("GlobalSplitU") == 0
    return header.architecture, problem_key(header.problem, header.dialect), header.fp16_alt, code, is_unsplit


def graft(
    installed: dict[str, Any], twin: Kernel, new: Kernel, target: Target, custom_kernels: CustomKernels
) -> dict[str, Any]:
    """The twin's installed record, with whatever the target would write differently for the new solution."""
    record = dict(installed)
    if (
        twin.identity != new.identity
        or twin.header.cu_count != new.header.cu_count
        or twin.header.chip_ids != new.header.chip_ids
    ):
        (before, old_tokens), (after, new_tokens) = (_ours(kernel, target, custom_kernels) for kernel in (twin, new))
        record = _carry_over(installed, before, after)
        for old, token in zip(old_tokens, new_tokens, strict=True):
            if old != token:
                record["name"] = re.sub(f"{re.escape(old)}(?=_|$)", token, record["name"], count=1)
    if "libraryLogicIndex" in record:
        record["libraryLogicIndex"] = new.solution.params.get("SolutionIndex", -1)
    return record


def _ours(kernel: Kernel, target: Target, custom_kernels: CustomKernels) -> tuple[dict[str, Any], list[str]]:
    try:
        unit, _ = translate(Logic(header=kernel.header, solutions=(kernel.solution,)), target, custom_kernels)
    except InputError:
        raise CannotGraftError from None
    field_count = unit.field_count - len(target.name_keys) - 3
    fields: dict[str, Any] = msgspec.msgpack.decode(bytes([0x80 | field_count]) + unit.before_index[0])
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


def _carry_over_predicates(installed: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
    gone = [each for each in before if each not in after]
    new = {each["type"]: each for each in after if each not in before}
    result = []
    for each in installed:
        if each in gone:
            result += [new.pop(each["type"])] if each["type"] in new else []
        elif any(other["type"] == each["type"] for other in gone):
            raise CannotGraftError
        else:
            result.append(each)
    # A predicate that the installed release never had stays out, since its reader would refuse it.
    return result + [each for tag, each in new.items() if all(other["type"] != tag for other in gone)]
