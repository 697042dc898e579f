"""The parameters of a solution that leave no trace in an installed library.

Two kernels that differ only in such a parameter have one name and one record. So without the install's logic, a
solution can be told to be an installed one only if all of them are at their default.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

from tunemerge.fit.written import Written, launch_keys
from tunemerge.logic.defaults import solution_defaults
from tunemerge.targets.base import Target
from tunemerge.targets.choices import FOLLOWING_FROM_OTHERS, may_be_a_choice

# The record or the start of the name gives these, or the header decides them.
_IN_THE_RECORD = frozenset(
    "CustomKernelName DepthU Fp16AltImpl Fp16AltImplRound GlobalSplitU ISA Kernel KernelLanguage LdcEqualsLdd "
    "MagicDivAlg MatrixInstruction PackBatchDims PackSummationDims PersistentKernel PersistentKernelAlongBatch "
    "PreloadKernelArguments StaggerU StaggerUStride StreamK StreamKAtomic ThreadTile WorkGroup WorkGroupMapping "
    "ActivationFused GlobalReadVectorWidthA GlobalReadVectorWidthB InternalSupportParams".split()
)
# Names that have the first of these give the others under new names, or as a piece of their stem.
_RENAMED = ("PersistentXCCMapping", "StreamKXCCMapping", "StreamKWorkStealing", "UseCustomMainLoopSchedule")
_LEFT_TO_THE_BUILD = (-1, "Auto")


def unspelt_choices(written: Written, spelt: Collection[str], target: Target) -> dict[str, Any]:
    """The parameters that are off their default, and that neither the record nor a name with these keys shows."""
    if not written.symbol.tokens:  # a custom kernel's name stands for its whole source
        return {}
    defaults, choices = solution_defaults(target.dialect), {}
    for key in _invisible_keys(target, tuple(spelt)):
        value, default = written.values.get(key), defaults.get(key)
        is_off = not value and default in ("Auto", None)
        if value not in (default, None) and not is_off:  # a target writes None for what does not apply
            choices[key] = value
    for key, value in written.kernel.identity:
        if _is_from_a_later_release(key, target) and (value or defaults.get(key, -1) not in _LEFT_TO_THE_BUILD):
            choices[key] = value
    return choices


@cache
def _parameters(target: Target) -> frozenset[str]:
    return frozenset(target.solution_defaults).union(column.key.partition("@")[0] for column in target.name_columns)


@cache
def _invisible_keys(target: Target, spelt: tuple[str, ...]) -> list[str]:
    in_symbols = {column.key for column in target.name_columns if column.in_kernel_name}
    # Of two parameters with one abbreviation, a name that spells just one could mean either.
    left_out = {target.abbreviate(key) for key in in_symbols.difference(spelt) if "@" not in key}
    visible = {key.partition("@")[0] for key in spelt if target.abbreviate(key) not in left_out}
    visible |= launch_keys(target) | target.known_asserts | _IN_THE_RECORD
    if _RENAMED[0] in in_symbols:
        visible.update(_RENAMED[1:])
    return sorted(_parameters(target) - visible - FOLLOWING_FROM_OTHERS)


@cache
def _is_from_a_later_release(key: str, target: Target) -> bool:
    """Whether a key may be a choice that the target's release knows nothing of."""
    if key in _parameters(target) | target.known_asserts | _IN_THE_RECORD:
        return False
    return may_be_a_choice(key, target.dialect)
