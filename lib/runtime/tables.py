"""How the runtime searches each kind of table.

Each search follows a form of `DistanceMatchingTable` in PropertyMatching.hpp. It takes the keys that are wanted and,
for each, which of the table's solutions can run it. It returns a row for each, or `NO_ROW`.
"""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import NO_BOUND
from tunemerge.library.nodes import SIZE_PROPERTIES, TableNode, TableRow
from tunemerge.runtime.load_order import load_order
from tunemerge.runtime.predicates import Mask, Sizes

Rows = NDArray[np.intp]
NO_ROW = -1
_N, _BATCH = 1, 2  # columns of a grid's key
_FIRST_NEIGHBOURS = 8
_WIDENING = 8
_GRID_EDGE = 32_768
# Up to so many pairs of a size and a row, trying all is quicker than building a k-d tree, or than importing it.
_PAIRS_WITHOUT_A_TREE, _PAIRS_WITHOUT_AN_IMPORT = 100_000, 10_000_000
_PAIRS_AT_ONCE = 50_000  # which fit into the processor's cache


class Columns(Struct):
    """The rows of a table as arrays."""

    keys: Sizes
    speeds: NDArray[np.float64]
    indices: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[TableRow], key_length: int) -> "Columns":
        return cls(
            np.array([row["key"] for row in rows], np.int64).reshape(len(rows), key_length),
            np.array([row.get("speed", 0) for row in rows], np.float64),
            np.array([row["index"] for row in rows], np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence["Columns"]) -> "Columns":
        """The rows of several tables in the order of a library's file: by key, and else as they come."""
        keys, speeds, indices = map(np.concatenate, zip(*map(astuple, parts), strict=True))
        del parts
        order = np.argsort(_as_text(keys), kind="stable")
        return cls(keys[order], speeds[order], indices[order])


class LoadedTable(NamedTuple):
    """A table in the order that the runtime gives it on loading: by key, then fastest first.

    A library that is made in memory may have one in place of a node's list of rows.
    """

    columns: list[int]  # of a size, for each number of a key
    keys: Sizes
    speeds: NDArray[np.float64]
    solutions: Rows  # each row's, as a position in `indices`
    indices: NDArray[np.int64]

    @classmethod
    def of(cls, node: TableNode) -> "LoadedTable":
        rows: LoadedTable | list[TableRow] = node["table"]
        return rows if isinstance(rows, LoadedTable) else cls.loaded(node, Columns.of(rows, len(node["properties"])))

    @classmethod
    def loaded(cls, node: TableNode, rows: Columns) -> "LoadedTable":
        keys, speeds, chosen = astuple(rows)
        order = load_order(keys, speeds, chosen)
        indices, solutions = np.unique(chosen[order], return_inverse=True)
        columns = [SIZE_PROPERTIES.index(each["type"]) for each in node["properties"]]
        return cls(columns, keys[order], speeds[order], solutions, indices)


def put_in_place(node: TableNode, rows: Columns) -> None:
    """Gives a node of a library in memory its `LoadedTable`, which is far smaller than a list of rows."""
    cast(dict[str, object], node)["table"] = LoadedTable.loaded(node, rows)


def _if_usable(table: LoadedTable, rows: Rows, usable: Mask) -> Rows:
    can_serve = usable[np.arange(len(rows)), table.solutions[rows]]
    return np.where(can_serve, rows, NO_ROW)


def equality(table: LoadedTable, wanted: Sizes, usable: Mask) -> Rows:
    """Tries only the first row with the very key. Follows `findBestKeyMatch` for `Equality`."""
    return _if_usable(table, _first_with_key(table, wanted), usable)


def _first_with_key(table: LoadedTable, wanted: Sizes) -> Rows:
    return _if_same_key(table, wanted, _places(table, wanted, "left"))


def _last_with_key(table: LoadedTable, wanted: Sizes) -> Rows:
    return _if_same_key(table, wanted, _places(table, wanted, "right") - 1)


def _places(table: LoadedTable, wanted: Sizes, side: Literal["left", "right"]) -> Rows:
    """Where each key would stand in the table. In order of M, one search finds the last one's rows in the cache."""
    order = np.argsort(wanted[:, 0])
    places = np.empty_like(order)
    places[order] = np.searchsorted(_as_text(table.keys), _as_text(wanted)[order], side)
    return places


def _if_same_key(table: LoadedTable, wanted: Sizes, rows: Rows) -> Rows:
    return np.where((table.keys.take(rows, axis=0, mode="clip") == wanted).all(axis=1), rows, NO_ROW)


def _as_text(keys: Sizes) -> NDArray[Any]:
    """The keys as big-endian bytes, which sort as the table does, so NumPy can search them whole."""
    return np.ascontiguousarray(keys, ">i8").view(np.dtype((np.bytes_, keys.shape[1] * keys.itemsize))).ravel()


def ranges(table: LoadedTable, wanted: Sizes, usable: Mask) -> Rows:
    """Tries only the first row that covers the size. Follows `findBestKeyMatch` for `Range` (rocm-libraries)."""
    sizes = wanted[:, ::2]  # a key has each number twice, once for either end
    rows = np.full(len(wanted), NO_ROW)
    for row in reversed(range(len(table.keys))):  # so that an earlier row overwrites a later one
        lowest, highest = table.keys[row, ::2], table.keys[row, 1::2]
        is_within = (sizes >= lowest) & ((sizes <= highest) | (highest == NO_BOUND))
        rows[is_within.all(axis=1)] = row
    return _if_usable(table, rows, usable)


def euclidean(table: LoadedTable, wanted: Sizes, usable: Mask) -> Rows:
    """The nearest usable row. Gives the answer of `findBestKeyMatch_BinSearch`, from a few neighbours of each key."""
    rows = equality(table, wanted, usable)  # nothing is nearer than the very key, nor faster than its first row
    others = np.flatnonzero(np.equal(rows, NO_ROW))
    if not len(others):
        return rows
    all_rows = np.arange(len(table.keys))
    rows[others], is_settled = _nearest(table, all_rows, wanted[others], usable[others], _FIRST_NEIGHBOURS)
    # The other sizes have unusable or tied neighbours, so they look at more and more of the rows that they can use.
    for pending in _grouped_by_usable(others[~is_settled], usable):
        candidates = all_rows[usable[pending[0]][table.solutions]]
        rows[pending] = NO_ROW
        count = _FIRST_NEIGHBOURS
        while len(pending) and len(candidates):
            rows[pending], is_settled = _nearest(table, candidates, wanted[pending], usable[pending], count)
            pending = pending[~is_settled]
            count *= _WIDENING
    return rows


def _grouped_by_usable(positions: Rows, usable: Mask) -> list[Rows]:
    """Positions of sizes, in groups that can use the same solutions."""
    groups: dict[bytes, list[int]] = {}
    for at, signature in zip(positions.tolist(), np.packbits(usable[positions], axis=1), strict=True):
        groups.setdefault(signature.tobytes(), []).append(at)
    return [np.array(group) for group in groups.values()]


def _neighbours(table: LoadedTable, candidates: Rows, wanted: Sizes, count: int) -> Rows:
    """The `count` nearest candidates of each key, in any order."""
    if count >= len(candidates):
        return np.broadcast_to(candidates, (len(wanted), len(candidates)))
    keys = table.keys[candidates].astype(np.float64)
    pairs = len(wanted) * len(candidates)
    if pairs < (_PAIRS_WITHOUT_A_TREE if "scipy.spatial" in sys.modules else _PAIRS_WITHOUT_AN_IMPORT):
        columns, pieces = np.ascontiguousarray(keys.T), np.array_split(wanted, 1 + pairs // _PAIRS_AT_ONCE)
        positions: Rows = np.concatenate([_nearest_of_all(columns, piece, count) for piece in pieces])
        return candidates[positions]
    from scipy.spatial import KDTree  # slow to import

    _, nearest = KDTree(keys, leafsize=32, compact_nodes=False, balanced_tree=False).query(wanted, count)
    return candidates[np.asarray(nearest, np.intp)]


def _nearest_of_all(columns: NDArray[np.float64], wanted: Sizes, count: int) -> Rows:
    distances = sum((column - wanted[:, axis, None]) ** 2 for axis, column in enumerate(columns))
    order: Rows = np.argpartition(distances, count, axis=1)
    return order[:, :count].copy()  # a view would keep all of it


def _nearest(table: LoadedTable, candidates: Rows, wanted: Sizes, usable: Mask, count: int) -> tuple[Rows, Mask]:
    """The runtime's choice among the `count` nearest candidates, and whether a farther one could not change it."""
    near = _neighbours(table, candidates, wanted, count)
    gaps = (table.keys[near] - wanted[:, None, :]).astype(np.float64)  # by key, neighbour and dimension
    distances = (gaps**2).sum(axis=2)
    can_serve = np.take_along_axis(usable, table.solutions[near], axis=1)
    best = np.where(can_serve, distances, np.inf).min(axis=1, keepdims=True)
    is_tied = can_serve & (distances == best)
    turns = np.where(is_tied, _scan_turns(near, gaps, len(table.keys)), np.inf)
    # Once the scan has a match, it stops at a row that is as far away in M alone, unless that row has the very key.
    # See `EuclideanDistance::improvementPossible` in Distance.hpp.
    is_first = turns == turns.min(axis=1, keepdims=True)
    is_seen = is_tied & (is_first | (gaps[:, :, 0] ** 2 < best) | (best == 0))
    # Of the rows that it sees, it keeps the first of the fastest.
    speeds = np.where(is_seen, np.nan_to_num(table.speeds[near], nan=-1), -np.inf)
    is_fastest = is_seen & (speeds == speeds.max(axis=1, keepdims=True))
    winners = np.where(is_fastest, turns, np.inf).argmin(axis=1)
    rows = np.where(is_tied.any(axis=1), near[np.arange(len(wanted)), winners], NO_ROW)
    is_settled = (best[:, 0] < distances.max(axis=1)) | (count >= len(candidates))
    return rows, is_settled


def _scan_turns(near: Rows, gaps: NDArray[np.float64], row_count: int) -> Rows:
    """Numbers that order the neighbours as the scan meets them: up from the key's place in the table, then down."""
    first_differing = (gaps != 0).argmax(axis=2, keepdims=True)
    is_upwards = np.take_along_axis(gaps, first_differing, axis=2)[:, :, 0] >= 0
    return np.where(is_upwards, near, 2 * row_count - near)


def grid(table: LoadedTable, wanted: Sizes, usable: Mask) -> Rows:
    """Follows `findBestKeyMatch_GridBased` in TensileLite, when it is asked for one solution and has no k-d tree."""
    return _one_by_one(_Grid(table).row_for, wanted, usable)


def tensile_grid(table: LoadedTable, wanted: Sizes, usable: Mask) -> Rows:
    """Follows `findBestKeyMatch_GridBased` in Tensile, which knows no batch and weighs the gap in K by its size."""
    return _one_by_one(_TensileGrid(table).row_for, wanted, usable)


def _one_by_one(row_for: Callable[[list[int], bytes], int], wanted: Sizes, usable: Mask) -> Rows:
    keys = zip(wanted.tolist(), map(bytes, usable), strict=True)
    return np.array([row_for(key, own) if True in own else NO_ROW for key, own in keys])


class _Grid:
    """A table as lists, for one key at a time. A cell is the rows that share M, N and batch."""

    def __init__(self, table: LoadedTable) -> None:
        columns: list[list[int]] = table.keys.T.tolist()
        self._cell_columns = list(enumerate(columns[: _BATCH + 1]))
        self._columns = columns
        self._solutions: list[int] = table.solutions.tolist()

    def row_for(self, key: list[int], usable: bytes) -> int:
        """Tries the key's own cell, then later cells, and then the rows before the last cell that it tried."""
        found, cell_start, next_start = self._search_cell(key, usable, 0)
        if len(key) == len(SIZE_PROPERTIES) and key[_BATCH] != 1:
            key = _as_one_product(key)
            consulted = 0 if found == NO_ROW else found
            if self._columns[_BATCH][consulted] == 1:  # that row was not tuned for batches, so the search starts over
                found, cell_start, next_start = self._search_cell(key, usable, 0)
        while found == NO_ROW and next_start < len(self._solutions):
            found, cell_start, next_start = self._search_cell(key, usable, next_start)
        if found != NO_ROW:
            return found
        return next((row for row in reversed(range(cell_start)) if usable[self._solutions[row]]), NO_ROW)

    def _search_cell(self, key: list[int], usable: bytes, start: int) -> tuple[int, int, int]:
        """Rounds M, N and batch up to the grid from `start` on, and in that cell takes the usable row nearest in K.

        Returns that row, the cell's first row, and the first row past the cell's M and N.
        """
        solutions, depths = self._solutions, self._columns[-1]
        low, high = start, len(solutions)
        next_start = high
        for axis, column in self._cell_columns:
            low = bisect_left(column, min(key[axis], column[high - 1]), low, high)
            high = bisect_right(column, column[low], low, high)
            if axis == _N:
                next_start = high
        found, nearest = NO_ROW, math.inf
        for row in range(low, high):
            if usable[solutions[row]] and (gap := abs(key[-1] - depths[row])) <= nearest:
                found, nearest = row, gap
        return found, low, next_start


def _as_one_product(key: list[int]) -> list[int]:
    """The batch, folded into the larger of M and N."""
    m, n, batch, k = key
    return [m * batch, n, 1, k] if m > n else [m, n * batch, 1, k]


class _TensileGrid:
    """A table as lists, for one key at a time. A cell is the rows that share M and N."""

    def __init__(self, table: LoadedTable) -> None:
        self._columns: list[list[int]] = table.keys.T.tolist()
        self._keys: list[list[int]] = table.keys.tolist()
        self._solutions: list[int] = table.solutions.tolist()

    def row_for(self, key: list[int], usable: bytes) -> int:
        """Tries the key's own cell, then later cells, and then the rows before the last cell that it tried."""
        cell = range(0)
        while cell.stop < len(self._keys):
            cell = self._cell(key, cell.stop)
            rows = [row for row in cell if usable[self._solutions[row]]]
            if rows:
                return min(rows, key=lambda row: _grid_distance(key, self._keys[row]))
        return next((row for row in reversed(range(cell.start)) if usable[self._solutions[row]]), NO_ROW)

    def _cell(self, key: list[int], start: int) -> range:
        """Rounds M and N up to the grid from `start` on."""
        low, high = start, len(self._keys)
        for wanted, column in zip(key[: _N + 1], self._columns, strict=False):
            low = bisect_left(column, min(wanted, column[high - 1]), low, high)
            high = bisect_right(column, column[low], low, high)
        return range(low, high)


def _grid_distance(key: list[int], row: list[int]) -> float:
    """Follows `GridBasedDistance` in Distance.hpp.

    The part for M and N is the same throughout a cell. It still counts, since a large one swallows gaps in K.
    """
    (m, n, k), (row_m, row_n, row_k) = key[:3], row[:3]
    if 0 in (m, n, row_m, row_n, k + row_k):  # an empty product, which is never launched
        return math.inf
    steps_m = math.ceil(m / row_m) if m <= _GRID_EDGE else 1
    steps_n = math.ceil(n / row_n) if n <= _GRID_EDGE else 1
    if max(m, n) <= _GRID_EDGE:
        across = 100 * steps_m * steps_n / (m * n / (steps_m * row_m * steps_n * row_n)) ** 2
    else:
        across = 10_000 * steps_m * steps_n * math.hypot(m - row_m, n - row_n)
    return math.floor(across + 0.5) + abs(row_k - k) / (row_k + 8 * k)


_Search = Callable[[LoadedTable, Sizes, Mask], Rows]


def first_tries(search: _Search, table: LoadedTable, wanted: Sizes) -> Rows:
    """The row that the search is sure to give each key if that row's solution is usable, or else `NO_ROW`."""
    if search in (equality, euclidean):
        return _first_with_key(table, wanted)
    if search is grid:
        return _last_with_key(table, wanted)
    return np.full(len(wanted), NO_ROW)


_IN_BOTH: dict[Kind, _Search] = {Kind.EQUALITY: equality, Kind.RANGE: ranges, Kind.EUCLIDEAN: euclidean}
SEARCHES: dict[Dialect, dict[Kind, _Search]] = {
    "tensile": _IN_BOTH | {Kind.GRID_BASED: tensile_grid},
    "tensilelite": _IN_BOTH | {Kind.GRID_BASED: grid},
}
