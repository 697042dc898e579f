"""What the base and the edit both changed, and the three-way merge of plain values."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.merging.ledger import Reason
from tunemerge.util.frozen import FrozenMap, thaw

T = TypeVar("T")
R = TypeVar("R")
OnConflict = Literal["stop", "base", "edited"]
ABSENT: Any = object()  # the value of a key that a mapping lacks


class ThreeVersions(NamedTuple, Generic[T]):
    """One thing, as each of the three versions of a file has it."""

    base: T
    edited: T
    old: T

    def map(self, function: Callable[[T], R]) -> "ThreeVersions[R]":
        return ThreeVersions(function(self.base), function(self.edited), function(self.old))


class Conflict(Struct, frozen=True):
    path: str
    subject: str  # such as "size 128x128x1x128"
    base: str  # what the base has made of it
    edited: str
    size: Size | None = None

    def __str__(self) -> str:
        return f"{self.path}: {self.subject}: the base has {self.base}, and the edit has {self.edited}."


class Conflicts:
    """Gathers the conflicts of one file. Under `stop` the merge goes on with the base's side, to find them all."""

    def __init__(self, path: str, on_conflict: OnConflict) -> None:
        self.path = path
        self.takes_edit = on_conflict == "edited"
        self.reason = Reason.CONFLICT_TAKEN if self.takes_edit else Reason.CONFLICT_KEPT
        self.found: list[Conflict] = []

    def add(self, subject: str, base: str, edited: str, size: Size | None = None) -> None:
        self.found.append(Conflict(self.path, subject, base, edited, size))

    def side(self, values: ThreeVersions[T]) -> T:
        return values.edited if self.takes_edit else values.base

    def merged(self, subject: str, values: ThreeVersions[Any]) -> Any:
        """The value with the changes of both sides."""

        def settle(keys: tuple[Any, ...], clash: ThreeVersions[Any]) -> Any:
            self.add(" ".join([subject, *map(str, keys)]), spell_value(clash.base), spell_value(clash.edited))
            return self.side(clash)

        return merge_values(values, settle)


def is_same(first: Any, second: Any) -> bool:
    """Equality that tells true from 1, as the runtime's reader does, and ignores the order of keys."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(is_same(value, second[key]) for key, value in first.items())
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return repr(first) == repr(second)


def merge_values(
    values: ThreeVersions[Any], settle: Callable[[tuple[Any, ...], ThreeVersions[Any]], Any], keys: tuple[Any, ...] = ()
) -> Any:
    """Merges a value, and mappings key by key.

    `settle` gets the keys that lead to a clash, and gives the value to take.
    """
    base, edited, old = values
    if is_same(edited, old) or is_same(edited, base):
        return base
    if not all(isinstance(value, Mapping) for value in values):
        return edited if is_same(base, old) else settle(keys, values)
    merged = dict(base)
    for key in {**old, **edited}:
        if edited.get(key, ABSENT) is not old.get(key, ABSENT):  # the reader shares equal values, so few get further
            own = ThreeVersions(*(value.get(key, ABSENT) for value in values))
            merged[key] = merge_values(own, settle, (*keys, key))
    return FrozenMap({key: value for key, value in merged.items() if value is not ABSENT})


def spell_value(value: Any) -> str:
    return "none" if value is ABSENT or value is None else str(thaw(value))


def spell_kernel(kernel: Kernel) -> str:
    return f"{kernel.id} ({kernel.tile})" if kernel.tile else kernel.id
