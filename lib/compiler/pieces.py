"""MessagePack in pieces: a container is its header followed by its items, so items can be packed beforehand."""

import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

from tunemerge.util.packing import pack


@cache
def map_header(count: int) -> bytes:
    return _header(count, tiny=0x80, short=0xDE, long=0xDF)


def array_header(count: int) -> bytes:
    return _header(count, tiny=0x90, short=0xDC, long=0xDD)


def _header(count: int, *, tiny: int, short: int, long: int) -> bytes:
    """The shortest of the three forms, given the first byte of each."""
    if count < 2**4:
        return bytes([tiny + count])
    if count < 2**16:
        return struct.pack(">BH", short, count)
    return struct.pack(">BI", long, count)


def pack_entries(fields: Mapping[str, Any]) -> bytes:
    """A packed map without its header."""
    return pack(fields).removeprefix(map_header(len(fields)))
