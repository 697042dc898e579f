"""How the runtime searches each kind of table. Every search returns a row for each size, or -1."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunemerge.selection.load_order import load_order
from tunemerge.selection.predicates import Mask, Sizes

Rows = NDArray[np.intp]
_COLUMN_OF = {"FreeSizeA": 0, "FreeSizeB": 1, "BatchSize": 2, "BoundSize": 3}
_FIRST_NEIGHBOURS = 8
_PAIRS_WITHOUT_A_TREE = 100_000


class Table(NamedTuple):
    """A table in the order that the runtime gives it on loading: by key, then fastest first."""

    columns: list[int]  # of a size, for each number of a key
    keys: Sizes
    speeds: NDArray[np.float64]
    solutions: Rows  # each row's, as a position in `indices`
    indices: NDArray[np.int64]

    @classmethod
    def of(cls, node: dict[str, Any]) -> "Table":
        rows = node["table"]
        keys = np.array([row["key"] for row in rows], np.int64).reshape(len(rows), len(node["properties"]))
        speeds = np.array([row.get("speed", 0) for row in rows], np.float64)
        chosen = np.array([row["index"] for row in rows], np.int64)
        order = load_order(keys, speeds, chosen)
        indices, solutions = np.unique(chosen[order], return_inverse=True)
        return cls(
            [_COLUMN_OF[each["type"]] for each in node["properties"]], keys[order], speeds[order], solutions, indices
        )


def _if_usable(table: Table, rows: Rows, usable: Mask) -> Rows:
    return np.where((rows >= 0) & usable[np.arange(len(rows)), table.solutions[rows]], rows, -1)


def equality(table: Table, wanted: Sizes, usable: Mask) -> Rows:
    first = {tuple(key): row for row, key in reversed(list(enumerate(table.keys.tolist())))}
    return _if_usable(table, np.array([first.get(tuple(key), -1) for key in wanted.tolist()], np.intp), usable)


def ranges(table: Table, wanted: Sizes, usable: Mask) -> Rows:
    rows = np.full(len(wanted), -1, np.intp)
    for row, key in reversed(list(enumerate(table.keys))):
        rows[((wanted[:, ::2] >= key[::2]) & ((wanted[:, 1::2] <= key[1::2]) | (key[1::2] == -1))).all(axis=1)] = row
    return _if_usable(table, rows, usable)


def euclidean(table: Table, wanted: Sizes, usable: Mask) -> Rows:
    everything = np.arange(len(table.keys))
    rows, is_settled = _nearest(table, everything, wanted, usable, _FIRST_NEIGHBOURS)
    # The rest have unusable or tied neighbours. Sizes that can use the same solutions search the same rows.
    groups: dict[bytes, list[int]] = {}
    rest = np.flatnonzero(~is_settled)
    for at, signature in zip(rest.tolist(), np.packbits(usable[rest], axis=1), strict=True):
        groups.setdefault(signature.tobytes(), []).append(at)
    for group in groups.values():
        pending, count = np.array(group), _FIRST_NEIGHBOURS
        candidates = everything[usable[pending[0]][table.solutions]]
        rows[pending] = -1
        while len(pending) and len(candidates):
            rows[pending], is_settled = _nearest(table, candidates, wanted[pending], usable[pending], count)
            pending, count = pending[~is_settled], count * 8
    return rows


def _nearest(table: Table, candidates: Rows, wanted: Sizes, usable: Mask, count: int) -> tuple[Rows, Mask]:
    """The runtime's choice among the `count` nearest candidates, and whether a farther one could not change it."""
    keys = table.keys[candidates].astype(np.float64)
    if count >= len(candidates):
        near = np.broadcast_to(candidates, (len(wanted), len(candidates)))
    elif len(wanted) * len(candidates) < _PAIRS_WITHOUT_A_TREE:
        all_distances = sum((keys[:, axis] - wanted[:, axis, None]) ** 2 for axis in range(keys.shape[1]))
        near = candidates[np.argpartition(all_distances, count, axis=1)[:, :count]]
    else:
        from scipy.spatial import KDTree

        near = candidates[KDTree(keys, balanced_tree=False).query(wanted, count)[1]]
    gaps = (table.keys[near] - wanted[:, None, :]).astype(np.float64)
    distances = (gaps**2).sum(axis=2)
    can_serve = np.take_along_axis(usable, table.solutions[near], axis=1)
    best = np.where(can_serve, distances, np.inf).min(axis=1, keepdims=True)
    is_tied = can_serve & (distances == best)
    # The scan goes up from the size's place in the table, then down.
    first_gap = np.take_along_axis(gaps, (gaps != 0).argmax(axis=2)[:, :, None], axis=2)[:, :, 0]
    never = 3 * len(table.keys)
    turn = np.where(is_tied, np.where(first_gap >= 0, near, 2 * len(table.keys) - near), never)
    # After the first tie it stops at a row that is as far away in M alone, so such a row cannot win on speed.
    is_seen = is_tied & ((turn == turn.min(axis=1, keepdims=True)) | (gaps[:, :, 0] ** 2 < best) | (best == 0))
    speeds = np.where(is_seen, np.nan_to_num(table.speeds[near], nan=-1), -np.inf)
    winners = np.where(is_seen & (speeds == speeds.max(axis=1, keepdims=True)), turn, never).argmin(axis=1)
    rows = np.where(is_tied.any(axis=1), near[np.arange(len(wanted)), winners], -1)
    return rows, (best[:, 0] < distances.max(axis=1)) | (count >= len(candidates))


def grid(table: Table, wanted: Sizes, usable: Mask) -> Rows:
    columns, solutions = table.keys.T.tolist(), table.solutions.tolist()
    rows = [
        _grid_row(columns, solutions, key, own) if 1 in own else -1
        for key, own in zip(wanted.tolist(), map(bytes, usable), strict=True)
    ]
    return np.array(rows, np.intp)


def _grid_row(columns: list[list[int]], solutions: list[int], key: list[int], usable: bytes) -> int:
    """The next grid point up in M, N and batch, and there the nearest K. Or later cells, or earlier rows."""
    depths, end = columns[-1], len(solutions)
    start, is_first = 0, True
    while True:
        low, high = start, end
        for level, (column, value) in enumerate(zip(columns[:3], key, strict=False)):
            low = bisect_left(column, min(value, column[high - 1]), low, high)
            high = bisect_right(column, column[low], low, high)
            start = high if level == 1 else start
        found, nearest = -1, float("inf")
        for row in range(low, high):
            if usable[solutions[row]] and (gap := abs(key[-1] - depths[row])) <= nearest:
                found, nearest = row, gap
        if is_first and len(key) > 3 and key[2] != 1:
            m, n, batch, k = key
            key = [m * batch, n, 1, k] if m > n else [m, n * batch, 1, k]
            if columns[2][max(found, 0)] == 1:  # not tuned for batches: ask again for one large product
                start, is_first = 0, False
                continue
        is_first = False
        if found >= 0:
            return found
        if start == end:
            return next((row for row in reversed(range(low)) if usable[solutions[row]]), -1)


SEARCHES: dict[str, Callable[[Table, Sizes, Mask], Rows]] = {
    "Equality": equality,
    "Range": ranges,
    "Euclidean": euclidean,
    "GridBased": grid,
}
