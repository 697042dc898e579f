"""Reading which kernels a code object holds: a plain ELF file, an offload bundle of them, or a compressed bundle.

A bundle may unpack to hundreds of megabytes, of which only the symbols matter. So it is never held whole.
"""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard

from tunemerge.util.errors import InputError, describe_os_error

MAGIC = b"CCOB"
MAX_UNPACKED_BYTES = 4 << 30
_PIECE_BYTES = 1 << 18
_START = struct.Struct("<4xHH")  # the version and the method
# What follows in each version: the size of the file (not in version 1), the unpacked size, and a hash.
_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}
ELF_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
AMDGPU_MACHINE = 224
MAX_TABLE_BYTES = 128 << 20  # of symbols, or of their names
MAX_BUNDLE_ENTRIES = 64
# The low byte of an ELF header's flags: EF_AMDGPU_MACH in LLVM's ELF.h.
ARCHITECTURE_CODES = {
    0x2A: "gfx803", 0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x32: "gfx90c", 0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031",
    0x38: "gfx1032", 0x39: "gfx1033", 0x3D: "gfx1035", 0x3E: "gfx1034", 0x3F: "gfx90a", 0x40: "gfx940",
    0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150", 0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101",
    0x47: "gfx1102", 0x48: "gfx1200", 0x49: "gfx1250", 0x4A: "gfx1151", 0x4B: "gfx941", 0x4C: "gfx942",
    0x4E: "gfx1201", 0x4F: "gfx950", 0x55: "gfx1152", 0x58: "gfx1153",
}  # fmt: skip
_ENTRY_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")  # offset, size, and the length of the id that follows
_ELF_HEADER = struct.Struct("<18xH20xQI8xH2x")  # machine, offset of the sections, flags, number of sections
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I2xH16x")  # offset of the name, and the section that defines it
_DYNAMIC_SYMBOLS = 11  # SHT_DYNSYM
_DESCRIPTOR_ENDING = b".kd"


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


class Image(NamedTuple):
    """The code for one GPU."""

    architecture: str | None  # None for one that is not listed above, such as a generic one
    kernels: frozenset[str]


class _ElfSection(NamedTuple):
    type: int
    offset: int
    size: int
    link: int  # for symbols, the section that holds their names


class _Span(NamedTuple):
    """A stretch of a file, or of what it unpacks to. Nothing outside it can be read."""

    read_at: Callable[[int, int], bytes]
    start: int
    size: int

    def within(self, offset: int, size: int) -> "_Span":
        if offset + size > self.size:
            raise Damaged("it is cut off, or points past its end")
        return _Span(self.read_at, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        wanted = self.within(offset, size)
        if size > MAX_TABLE_BYTES:
            raise Damaged(f"a table in it is past the limit of {MAX_TABLE_BYTES >> 20} MiB")
        return self.read_at(wanted.start, size)

    def fields(self, offset: int, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size))

    def starts_with(self, magic: bytes) -> bool:
        return self.size >= len(magic) and self.read(0, len(magic)) == magic


def read_code_object(path: str | Path) -> list[Image]:
    try:
        with open(path, "rb") as file:
            return [_read_elf(span) for span in _elf_files(file)]
    except OSError as error:
        raise InputError(describe_os_error(error)) from None
    except Damaged as error:
        raise InputError(f"{path}: cannot be read as a code object: {error}. Copy or install it again.") from None


def _elf_files(file: BinaryIO) -> list[_Span]:
    whole = _Span(lambda offset, size: os.pread(file.fileno(), size, offset), 0, os.fstat(file.fileno()).st_size)
    if whole.starts_with(MAGIC):
        unpacked = PackedBundle(file)
        whole = _Span(unpacked.read, 0, unpacked.size)
    return list(_gpu_entries(whole)) if whole.starts_with(BUNDLE_MAGIC) else [whole]


def _gpu_entries(bundle: _Span) -> Iterator[_Span]:
    (count,) = bundle.fields(len(BUNDLE_MAGIC), _ENTRY_COUNT)
    if count > MAX_BUNDLE_ENTRIES:
        raise Damaged(f"it has more than the limit of {MAX_BUNDLE_ENTRIES} entries")
    position = len(BUNDLE_MAGIC) + _ENTRY_COUNT.size
    for _ in range(count):
        offset, size, id_length = bundle.fields(position, _ENTRY)
        entry_id = bundle.read(position + _ENTRY.size, id_length)
        position += _ENTRY.size + id_length
        if size and b"amdgcn" in entry_id:
            yield bundle.within(offset, size)


def _read_elf(elf: _Span) -> Image:
    if not elf.starts_with(ELF_MAGIC):
        raise Damaged("it is no 64-bit ELF file, and no bundle of them")
    machine, sections_offset, flags, count = elf.fields(0, _ELF_HEADER)
    if machine != AMDGPU_MACHINE:
        raise Damaged("it is not for an AMD GPU")
    headers = elf.read(sections_offset, count * _SECTION.size)
    sections = [_ElfSection(*fields) for fields in _SECTION.iter_unpack(headers)]
    table = next((section for section in sections if section.type == _DYNAMIC_SYMBOLS), None)
    if table is None or table.link >= count or table.size % _SYMBOL.size:
        raise Damaged("it has no sound table of dynamic symbols")
    symbols = elf.read(table.offset, table.size)
    names = elf.read(sections[table.link].offset, sections[table.link].size)
    return Image(ARCHITECTURE_CODES.get(flags & 0xFF), frozenset(_kernel_names(symbols, names)))


def _kernel_names(symbols: bytes, names: bytes) -> Iterator[str]:
    """The kernels that the symbols define. The runtime finds one by the symbol of its descriptor."""
    total = 0
    for start, section in _SYMBOL.iter_unpack(symbols):
        end = names.find(b"\0", start)
        total += end - start  # names may overlap, so they can add up to far more than their table
        if end < 0 or total > MAX_TABLE_BYTES:
            raise Damaged("the names of its symbols run on")
        if section and names.endswith(_DESCRIPTOR_ENDING, start, end):
            yield names[start : end - len(_DESCRIPTOR_ENDING)].decode(errors="replace")
