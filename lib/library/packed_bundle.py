"""The compressed wrapping of an offload bundle, as `CompressedOffloadBundle` in LLVM's OffloadBundler.cpp lays it out.

A bundle may unpack to hundreds of megabytes, of which only the symbols matter. So it is never held whole.
"""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import zstandard

MAGIC = b"CCOB"
MAX_UNPACKED_BYTES = 4 << 30
_PIECE_BYTES = 1 << 18
_START = struct.Struct("<4xHH")  # the version and the method
# What follows in each version: the size of the file (not in version 1), the unpacked size, and a hash.
_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}


class Damaged(Exception):
    """Why a code object cannot be read, as a clause about it."""


def _zlib_pieces(file: BinaryIO) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    while not stream.eof:
        packed = stream.unconsumed_tail or file.read(_PIECE_BYTES)
        piece = stream.decompress(packed, _PIECE_BYTES)
        if not packed and not piece:
            return
        yield piece


def _zstd_pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(zstandard.ZstdDecompressor().read_to_iter(file, write_size=_PIECE_BYTES))


_METHODS: dict[int, Callable[[BinaryIO], Iterator[bytes]]] = {0: _zlib_pieces, 1: _zstd_pieces}


def _read_fields(file: BinaryIO, layout: struct.Struct) -> tuple[int, ...]:
    data = file.read(layout.size)
    if len(data) < layout.size:
        raise Damaged("it is cut off")
    return layout.unpack(data)


class PackedBundle:
    """The unpacked bytes of a file. Reading further on is cheap, and reading further back unpacks from the start."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        version, method = _read_fields(file, _START)
        if version not in _SIZES:
            raise Damaged(f"it is a compressed bundle of version {version}, and only 1 to {max(_SIZES)} are known")
        if method not in _METHODS:
            raise Damaged(f"it is compressed by method {method}, which is neither zlib nor zstd")
        *file_size, self.size = _read_fields(file, _SIZES[version])
        if file_size and file_size[0] > os.fstat(file.fileno()).st_size:
            raise Damaged("it is cut off")
        if self.size > MAX_UNPACKED_BYTES:
            raise Damaged(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        self._file, self._data_offset, self._unpack = file, file.tell(), _METHODS[method]
        self._rewind()

    def read(self, offset: int, length: int) -> bytes:
        if offset < self._piece_offset:
            self._rewind()
        found = bytearray()
        while True:
            start = offset + len(found) - self._piece_offset
            found += self._piece[start : start + length - len(found)]
            if len(found) == length:
                return bytes(found)
            self._advance()

    def _rewind(self) -> None:
        self._file.seek(self._data_offset)
        self._pieces = self._unpack(self._file)
        self._piece, self._piece_offset = b"", 0

    def _advance(self) -> None:
        self._piece_offset += len(self._piece)
        try:
            self._piece = next(self._pieces)
        except StopIteration:
            raise Damaged("it unpacks to less than its header says") from None
        except (zlib.error, zstandard.ZstdError) as error:
            raise Damaged(f"it does not unpack: {error}") from None
