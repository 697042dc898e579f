"""The list of targets, and telling which of them some logic or a library is for."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from tunemerge.gemm.datatypes import Dialect
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target, field_at
from tunemerge.targets.names import AUTO, MODULES
from tunemerge.util.errors import InputError


@cache
def target_named(name: str) -> Target:
    target: Target = import_module(f"tunemerge.targets.{MODULES[name]}").TARGET
    return target


def targets_of(dialect: Dialect) -> list[Target]:
    """Oldest first."""
    return [target_named(name) for name, module in MODULES.items() if module.startswith(f"{dialect}.")]


def target_for(first: Header, *more: Header) -> Target:
    """A target that can build these files, which are of one dialect, in memory.

    It is the oldest if that knows them all, and otherwise the newest, which knows all logic. Which runtime a library
    is to be written for is another question: see `evidence.py`.
    """
    targets = targets_of(first.dialect)
    return targets[0] if all(map(targets[0].knows, (first, *more))) else targets[-1]


def choose_target(name: str, headers: Mapping[str, Header]) -> Target:
    """The named target, or for `auto` the one that `target_for` gives for the files (path -> header)."""
    examples: dict[Dialect, str] = {}  # the first file of each dialect
    for path, header in headers.items():
        examples.setdefault(header.dialect, path)
    if len(examples) > 1:
        raise InputError(
            f"{examples['tensile']} is rocBLAS (Tensile) logic and {examples['tensilelite']} is hipBLASLt "
            "(TensileLite) logic. One library cannot hold both: keep them in separate trees."
        )
    if name == AUTO:
        return target_for(*headers.values()) if headers else targets_of("tensile")[0]
    target = target_named(name)
    for dialect, path in examples.items():
        if dialect != target.dialect:
            raise InputError(f"{path}: is {dialect} logic, which the target {name} cannot hold. Use the target auto.")
    return target


def target_of_record(record: Mapping[str, Any]) -> Target | None:
    """The newest target that could have written this solution of a library. Later releases may add keys."""
    return next((target for target in map(target_named, reversed(MODULES)) if target.could_write(record)), None)


def describe_unknown_record(record: Mapping[str, Any]) -> str:
    """Where a record that has no target seems to come from, to continue "is a library of ..."."""
    if field_at(record, "sizeMapping.persistentKernel") is not None:
        is_early = field_at(record, "problemType.f32XdlMathOp") is None
        return "rocBLAS from ROCm 5, such as 5.5.1" if is_early else "rocBLAS from before ROCm 6.4"
    if field_at(record, "sizeMapping.activationFused") is not None:
        is_later = "taskPredicate" in record
        return "hipBLASLt from between ROCm 6.4 and 7.1" if is_later else "hipBLASLt from before ROCm 6.4"
    return "an unknown kind"


def target_of_types(types: Sequence[str]) -> Target | None:
    """The oldest target whose libraries have a `TypesEqual` predicate with this value."""
    for name in MODULES:
        target = target_named(name)
        if target.compares(types):
            return target
    return None


def types_by_field(types: Sequence[str]) -> dict[str, str]:
    """The value of any target's `TypesEqual` predicate, as the fields of a problem type that it is compared with."""
    target = target_of_types(types)
    if target is None:
        raise ValueError(f"no target compares the types {list(types)}")
    return dict(zip(target.type_fields, types, strict=True))
