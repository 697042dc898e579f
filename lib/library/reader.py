"""Reading `.dat` and `.dat.zlib` files, whoever wrote them."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from tunemerge.library import file_names, nodes
from tunemerge.library.record import RecordView
from tunemerge.util import files
from tunemerge.util.errors import InputError, describe_os_error

T = TypeVar("T")
MAX_LIBRARY_BYTES = 1 << 30
_PIECE_BYTES = 16 << 20


def _dat_files(root: str | Path, *, foreign: bool) -> dict[str, str]:
    is_alone = os.path.isfile(root)
    return {
        name: path
        for name, path in files.list_files(root).items()
        if file_names.is_library_file(name) and file_names.is_foreign(name, is_alone) == foreign
    }


def library_files(root: str | Path) -> dict[str, str]:
    """The solution libraries and Mapping files under a folder, as relative path -> path."""
    return _dat_files(root, foreign=False)


def foreign_files(root: str | Path) -> dict[str, str]:
    """The .dat files that are no `library_files`, such as hipblasltExtOpLibrary.dat."""
    return _dat_files(root, foreign=True)


def list_library(folder: str | Path) -> dict[str, str]:
    """The `library_files` of a folder that must have some."""
    found = library_files(folder)
    if not found:
        raise InputError(
            f"{folder}: holds no .dat or .dat.zlib files of a solution library. Give the folder of a compiled library."
        )
    return found


def read_packed(path: str | Path) -> bytes:
    try:
        if os.path.getsize(path) > MAX_LIBRARY_BYTES:
            raise _too_large(path)
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(describe_os_error(error)) from None
    if not file_names.is_compressed(path):
        return data
    try:
        return _unpack(data, path)
    except zlib.error as error:
        raise InputError(f"{path}: is not zlib data ({error}). Copy the library again.") from None


def _too_large(path: str | Path) -> InputError:
    return InputError(
        f"{path}: is past the limit of {MAX_LIBRARY_BYTES >> 20:,} MiB for a library file, unpacked. "
        "Copy it again if it is damaged, or build the library in the lazy layout."
    )


def _unpack(data: bytes, path: str | Path) -> bytes:
    """Decompresses a file. A large one is measured before it is kept, so that refusing it takes little memory."""
    stream = zlib.decompressobj()
    piece = stream.decompress(data, _PIECE_BYTES)
    first, size = piece, len(piece)
    while piece and not stream.eof and size <= MAX_LIBRARY_BYTES:
        piece = stream.decompress(stream.unconsumed_tail, _PIECE_BYTES)
        size += len(piece)
    if size > MAX_LIBRARY_BYTES:
        raise _too_large(path)
    if not stream.eof or stream.unused_data:
        raise InputError(f"{path}: is cut off or has bytes left over. Copy the library again.")
    return first if size == len(first) else zlib.decompress(data, bufsize=size)


def decode(data: bytes | msgspec.Raw, kind: type[T], path: str | Path) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except MemoryError:
        raise InputError(f"{path}: holds more than fits in memory. Copy it again if it is damaged.") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a solution library ({error}). Give a .dat file of a whole build.") from None


@contextmanager
def well_formed(path: str | Path) -> Iterator[None]:
    """Turns errors into an `InputError`, around code that walks a library whose nodes may lack anything."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: is not laid out as a solution library ({error!r}). Give a whole build.") from None


class _LibraryFile(msgspec.Struct):
    library: msgspec.Raw
    solutions: list[msgspec.Raw] = []
    solutions_index: list[int] = []  # the indexed format: index, offset and length of each solution in the blob
    solutions_blob: bytes = b""
    version: str | None = None

    def packed_solutions(self) -> Sequence[Any]:
        if self.solutions:
            return self.solutions
        offsets, lengths = self.solutions_index[1::3], self.solutions_index[2::3]
        return [self.solutions_blob[offset : offset + length] for offset, length in zip(offsets, lengths, strict=False)]


class _Identity(msgspec.Struct):
    index: int
    name: str = ""
    kernel_name: str = msgspec.field(name="kernelName", default="")


class _Index(msgspec.Struct, gc=False):
    index: int


class _IndexList(msgspec.Struct):
    solutions: list[_Index] = []
    solutions_index: list[int] = []


class Library(NamedTuple):
    """One file. Its solutions stay packed until they are asked for."""

    path: str
    tree: nodes.Node
    packed: dict[int, Any]
    names: dict[int, str]
    kernel_names: dict[int, str]  # the symbols in the code object
    version: str | None

    def solution(self, index: int) -> dict[str, Any]:
        return self.solution_as(index, dict[str, Any])

    def record(self, index: int) -> RecordView:
        return self.solution_as(index, RecordView)

    def solution_as(self, index: int, kind: type[T]) -> T:
        if index not in self.packed:
            raise InputError(f"{self.path}: a table names solution {index}, which it lacks. Compile the library again.")
        return decode(self.packed[index], kind, self.path)


def read_mapping(path: str | Path) -> dict[int, str]:
    """Reads a Mapping file: the part in which each run of indices starts."""
    return decode(read_packed(path), dict[int, str], path)


def read_indices(path: str | Path) -> set[int]:
    """The indices of a file's solutions. It is quicker than reading the whole file."""
    found = decode(read_packed(path), _IndexList, path)
    return {*(each.index for each in found.solutions), *found.solutions_index[::3]}


class PackedParts(NamedTuple):
    tree: bytes
    records: list[tuple[int, bytes]]  # each with its index


def packed_parts(data: bytes, path: str | Path) -> PackedParts:
    """A file's tree and solutions, as they are stored."""
    root = decode(data, _LibraryFile, path)
    records = [(decode(record, _Index, path).index, bytes(record)) for record in root.packed_solutions()]
    return PackedParts(bytes(root.library), records)


def read_library(path: str | Path) -> Library:
    return load_library(read_packed(path), path)


def read_solutions(path: str | Path) -> Library:
    """Reads a file without its tree. A large table takes ten times its bytes to hold."""
    return load_library(read_packed(path), path, with_tree=False)


def load_library(data: bytes, path: str | Path, with_tree: bool = True) -> Library:
    root = decode(data, _LibraryFile, path)
    # Decoding it as a `Node` would drop the keys that that does not name.
    tree = decode(root.library, dict[str, Any], path) if with_tree else nodes.empty_tree()
    packed = root.packed_solutions()
    identities = [decode(record, _Identity, path) for record in packed]
    return Library(
        str(path),
        cast(nodes.Node, tree),
        {each.index: record for each, record in zip(identities, packed, strict=True)},
        {each.index: each.name for each in identities},
        {each.index: each.kernel_name or each.name for each in identities},
        root.version,
    )


def first_dangling(library: Library) -> int | None:
    """An index that a table names and the file has no solution for."""
    for leaf in nodes.leaves(library.tree):
        if dangling := set(nodes.indices_in(leaf)) - library.packed.keys():
            return min(dangling)
    return None
