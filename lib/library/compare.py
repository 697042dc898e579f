"""Comparing two compiled libraries by meaning. Indices, order and the keys that names happen to spell do not count."""

import filecmp
import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from tunemerge.gemm.size import Size
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.kernel_names import key_of, tokens_of
from tunemerge.library.reader import Library
from tunemerge.util.packing import pack

_NOT_CONTENT = ("name", "kernelName", "index", "libraryLogicIndex")
_INDEX_KEY = pack("index")
# The key with an unsigned number, in each of MessagePack's widths up to 32 bits.
_INDEX_ENTRY = re.compile(b"(" + _INDEX_KEY + rb"(?:[\x00-\x7f]|\xcc.|\xcd..|\xce....))", re.DOTALL)
_ABSENT = Library("", nodes.empty_tree(), {}, {}, {}, None)  # stands for a file that only the other side has

_Meaning = tuple[bytes | str, ...]  # the digest of a solution's record, and the tokens of its name that count
_Place = tuple[bytes, Size]  # a table's packed route, and a key in it


class PartStatus(StrEnum):
    NEW = "new"
    REMOVED = "removed"
    CHANGED = "changed"


class LibraryChange(NamedTuple):
    file: str
    status: PartStatus
    added: list[Size]  # the keys of rows
    removed: list[Size]
    moved: list[Size]
    retimed: list[Size]
    solutions_added: int
    solutions_removed: int
    kernels_renamed: int
    are_routes_changed: bool

    @property
    def is_difference(self) -> bool:
        rows = (self.added, self.removed, self.moved, self.retimed)
        solutions = (self.solutions_added, self.solutions_removed, self.kernels_renamed)
        return self.status != PartStatus.CHANGED or any(rows) or any(solutions) or self.are_routes_changed


def compare_libraries(old: str | Path, new: str | Path) -> Iterator[LibraryChange]:
    old_paths, new_paths = _paths_by_stem(old), _paths_by_stem(new)
    if Path(old).is_file() and Path(new).is_file():  # two files are compared whatever their names
        old_paths = dict(zip(new_paths, old_paths.values(), strict=False))
    for name in sorted({*old_paths, *new_paths}):
        if name not in old_paths:
            yield _compare(name, PartStatus.NEW, _ABSENT, reader.read_library(new_paths[name]))
        elif name not in new_paths:
            yield _compare(name, PartStatus.REMOVED, reader.read_library(old_paths[name]), _ABSENT)
        elif change := _compare_files(name, old_paths[name], new_paths[name]):
            yield change


def _paths_by_stem(location: str | Path) -> dict[str, str]:
    paths = reader.list_library(location)
    return {file_names.stem(name): path for name, path in paths.items() if not file_names.is_mapping(name)}


def _compare_files(name: str, old: str, new: str) -> LibraryChange | None:
    if os.path.samefile(old, new) or filecmp.cmp(old, new, shallow=False):  # releases share files as hard links
        return None
    old_data, new_data = reader.read_packed(old), reader.read_packed(new)
    if _is_only_renumbered(reader.packed_parts(old_data, old), reader.packed_parts(new_data, new)):
        return None
    change = _compare(name, PartStatus.CHANGED, reader.load_library(old_data, old), reader.load_library(new_data, new))
    return change if change.is_difference else None


def _is_only_renumbered(old: reader.PackedParts, new: reader.PackedParts) -> bool:
    """Whether two files differ in their indices alone, as most do once an earlier file has gained a solution.

    It goes by the bytes, which is far quicker than comparing the contents. False leaves the question to that.
    """
    if len(old.records) != len(new.records):
        return False
    renumbering = {}
    for (old_index, old_record), (new_index, new_record) in zip(old.records, new.records, strict=True):
        was, now = (_INDEX_KEY + pack(index) for index in (old_index, new_index))
        # A predicate has an index too, which may happen to be the solution's.
        if old_record.count(was) != 1 or old_record.replace(was, now) != new_record:
            return False
        renumbering[was] = now
    pieces = _INDEX_ENTRY.split(old.tree)
    pieces[1::2] = map(renumbering.get, pieces[1::2], pieces[1::2])
    return b"".join(pieces) == new.tree


def _digest(record: object) -> bytes:
    return hashlib.sha256(pack(record)).digest()


def _name_tokens(library: Library) -> dict[int, list[str]]:
    return {index: tokens_of(name) for index, name in library.names.items()}


def _keys_spelt(tokens: Mapping[int, list[str]]) -> set[str]:
    return {key_of(token) for own in tokens.values() for token in own}


class _Contents:
    """What a file says, without its indices."""

    def __init__(self, library: Library, tokens: Mapping[int, list[str]], keys_that_count: set[str]) -> None:
        self.symbols: dict[_Meaning, str] = {}
        self.routes: set[bytes] = set()
        self.rows: dict[_Place, list[tuple[_Meaning | None, str]]] = defaultdict(list)
        meanings: dict[int, _Meaning] = {}
        for index, symbol in library.kernel_names.items():
            record = {key: value for key, value in library.solution(index).items() if key not in _NOT_CONTENT}
            meanings[index] = (
                _digest(record),
                *(token for token in tokens[index] if key_of(token) in keys_that_count),
            )
            self.symbols[meanings[index]] = symbol
        for route, leaf in nodes.walk(library.tree):
            part = leaf["value"] if nodes.is_placeholder(leaf) else None
            packed_route = pack([route, leaf["type"], nodes.kind_of(leaf), part])
            self.routes.add(packed_route)
            if nodes.is_table(leaf):
                for row in leaf["table"]:
                    entry = (meanings.get(row["index"]), nodes.spelt_speed(row))
                    self.rows[packed_route, tuple(row["key"])].append(entry)

    def solutions_at(self, place: _Place) -> set[_Meaning | None]:
        return {meaning for meaning, _ in self.rows[place]}

    def keys_not_in(self, other: "_Contents") -> list[Size]:
        return [key for route, key in self.rows if (route, key) not in other.rows]


def _compare(name: str, status: PartStatus, old_library: Library, new_library: Library) -> LibraryChange:
    old_tokens, new_tokens = _name_tokens(old_library), _name_tokens(new_library)
    old_keys, new_keys = _keys_spelt(old_tokens), _keys_spelt(new_tokens)
    keys_that_count = old_keys & new_keys if status == PartStatus.CHANGED else old_keys | new_keys
    old = _Contents(old_library, old_tokens, keys_that_count)
    new = _Contents(new_library, new_tokens, keys_that_count)
    moved, retimed = [], []
    for place, rows in old.rows.items():
        new_rows = new.rows.get(place, rows)
        if new_rows != rows and Counter(new_rows) != Counter(rows):
            _, key = place
            if old.solutions_at(place) == new.solutions_at(place):
                retimed.append(key)
            else:
                moved.append(key)
    return LibraryChange(
        name,
        status,
        added=new.keys_not_in(old),
        removed=old.keys_not_in(new),
        moved=moved,
        retimed=retimed,
        solutions_added=len(new.symbols.keys() - old.symbols.keys()),
        solutions_removed=len(old.symbols.keys() - new.symbols.keys()),
        kernels_renamed=sum(new.symbols.get(meaning, symbol) != symbol for meaning, symbol in old.symbols.items()),
        are_routes_changed=status == PartStatus.CHANGED and old.routes != new.routes,
    )
