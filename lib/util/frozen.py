"""Immutable, hashable forms of YAML values."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import msgspec


class FrozenMap(dict[Any, Any]):
    """A mapping that many records can share, and that can be part of a key."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is shared and cannot be changed. Make a changed copy with `mapping | changes`.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class LazyMap(Mapping[Any, Any]):
    """A mapping that works out its values, which are frozen, when it is asked. `freeze` leaves it as it is."""

    __slots__ = ()


EMPTY = FrozenMap()
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_SCALARS = (int, str, float, type(None))


def freeze(value: Any) -> Any:
    """The value with tuples for lists and `FrozenMap`s for mappings, at every depth."""
    if type(value) is FrozenMap:
        return value
    if isinstance(value, _SCALARS):  # before the slow test for a mapping
        return value
    if isinstance(value, Mapping):
        return value if isinstance(value, LazyMap) else FrozenMap({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return tuple(map(freeze, value))
    return value


def with_number_keys(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """The mapping with numbers for keys such as `"0"`, since JSON has only text for keys."""
    if not any(type(key) is str and key[-1:].isdigit() and _NUMBER.fullmatch(key) for key in mapping):
        return mapping
    return {int(key) if _NUMBER.fullmatch(str(key)) else key: item for key, item in mapping.items()}


def thaw(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(thaw, value))
    return value


def identical(first: Any, second: Any) -> bool:
    """Equality that tells true from 1 and 1 from 1.0, as the runtime's reader does."""
    return first is second or (first == second and repr(first) == repr(second))


def frozen_table(path: Path, name: str) -> FrozenMap:
    """One of the named mappings in a JSON file of the package."""
    table: FrozenMap = freeze(msgspec.json.decode(path.read_bytes())[name])
    return table
