"""The binary form in which records pass between stages and into the cache."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tunemerge.util import files
from tunemerge.util.frozen import FrozenMap, freeze

T = TypeVar("T")
pack = msgspec.msgpack.Encoder().encode


def _revive(kind: type, value: Any) -> Any:
    if kind is FrozenMap:
        return _shared(pack(value))
    raise NotImplementedError(kind)


@lru_cache(maxsize=4096)
def _shared(packed: bytes) -> Any:
    """One object for equal mappings. A tree's headers repeat a few problem types, which are so hashed once.

    As one object each, they are frozen and hashed once.
    """
    return freeze(msgspec.msgpack.decode(packed))


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_revive)


def unpack(data: bytes, kind: type[T]) -> T:
    value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return value


def write(path: str | Path, record: object) -> None:
    files.write_atomically(path, pack(record))


def read(path: str | Path, kind: type[T]) -> T:
    return unpack(Path(path).read_bytes(), kind)
