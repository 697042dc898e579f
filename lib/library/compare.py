"""Comparing two compiled libraries by meaning. Indices, order and the keys that names happen to spell do not count."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tunemerge.library import reader
from tunemerge.library.reader import Library
from tunemerge.util.packing import pack

_TOKEN_START = re.compile(r"_(?=\d?[A-Z])")
_TOKEN_KEY = re.compile(r"\d?[A-Z]+(?:\d[A-Z]+)?")
_NOT_CONTENT = ("name", "kernelName", "index", "libraryLogicIndex")


class LibraryChange(NamedTuple):
    file: str
    status: str  # new, removed or changed
    added: list[Any]  # the keys of rows
    removed: list[Any]
    moved: list[Any]
    retimed: list[Any]
    solutions_added: int
    solutions_removed: int
    kernels_renamed: int
    are_routes_changed: bool


def compare_libraries(old: str | Path, new: str | Path) -> Iterator[LibraryChange]:
    sides = [
        {reader.stem(name): at for name, at in reader.list_library(each).items() if not reader.is_mapping(name)}
        for each in (old, new)
    ]
    if Path(old).is_file() and Path(new).is_file():
        sides[0] = dict(zip(sides[1], sides[0].values(), strict=False))
    for name in sorted({*sides[0], *sides[1]}):
        packed = [reader.read_packed(side[name]) if name in side else None for side in sides]
        if packed[0] != packed[1]:
            libraries = [
                reader.load_library(data, side[name]) if data is not None else None
                for data, side in zip(packed, sides, strict=True)
            ]
            change = _compare(name, *libraries)
            if change.status != "changed" or any(change[2:]):
                yield change


@cache
def _key_of(token: str) -> str:
    match = _TOKEN_KEY.match(token)
    return match[0] if match else token


def _compare(name: str, old: Library | None, new: Library | None) -> LibraryChange:
    tokens = [
        {index: _TOKEN_START.split(own) for index, own in each.names.items()} if each else {} for each in (old, new)
    ]
    spelt = [{_key_of(token) for own in side.values() for token in own} for side in tokens]
    shared = spelt[0] & spelt[1] if old and new else spelt[0] | spelt[1]
    meanings: list[dict[int, Any]] = [{}, {}]
    rows: list[dict[Any, Counter[Any]]] = [defaultdict(Counter), defaultdict(Counter)]
    routes: list[set[bytes]] = [set(), set()]
    for side, library in enumerate((old, new)):
        for index in library.packed if library else ():
            record = {key: value for key, value in library.solution(index).items() if key not in _NOT_CONTENT}  # type: ignore[union-attr]
            meanings[side][index] = (
                pack(record),
                *(token for token in tokens[side][index] if _key_of(token) in shared),
            )
        for route, leaf in reader.walk(library.tree) if library else ():
            routes[side].add(place := pack([route, leaf["type"], leaf.get("value"), leaf.get("distance")]))
            for row in leaf["table"] if "distance" in leaf else ():
                rows[side][place, tuple(row["key"])][
                    meanings[side].get(row["index"]), repr(float(row.get("speed", 0)))
                ] += 1
    differing = [key for key in rows[0] if key in rows[1] and rows[0][key] != rows[1][key]]
    moved = {key for key in differing if {m for m, _ in rows[0][key]} != {m for m, _ in rows[1][key]}}
    symbols = [
        {meaning: each.kernel_names[index] for index, meaning in own.items()} if each else {}
        for each, own in zip((old, new), meanings, strict=True)
    ]
    return LibraryChange(
        name,
        "changed" if old and new else "new" if new else "removed",
        added=[key for place, key in rows[1] if (place, key) not in rows[0]],
        removed=[key for place, key in rows[0] if (place, key) not in rows[1]],
        moved=[key[1] for key in differing if key in moved],
        retimed=[key[1] for key in differing if key not in moved],
        solutions_added=len(symbols[1].keys() - symbols[0].keys()),
        solutions_removed=len(symbols[0].keys() - symbols[1].keys()),
        kernels_renamed=sum(symbols[1].get(meaning, symbol) != symbol for meaning, symbol in symbols[0].items()),
        are_routes_changed=bool(old and new) and routes[0] != routes[1],
    )
