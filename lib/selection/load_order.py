"""The order that the runtime gives a table when it loads it.

It sorts with `std::sort`, which is not stable. Where rows tie in key and speed but name different solutions,
the choice depends on how GNU's library partitions them, so those partitions are repeated here.
"""

import numpy as np
from numpy.typing import NDArray

_LEFT_TO_INSERTION = 16


def load_order(keys: NDArray[np.int64], speeds: NDArray[np.float64], indices: NDArray[np.int64]) -> NDArray[np.intp]:
    order = np.lexsort((-speeds, *keys.T[::-1]))
    is_tie = (keys[order][1:] == keys[order][:-1]).all(axis=1) & (speeds[order][1:] == speeds[order][:-1])
    if not (is_tie & (indices[order][1:] != indices[order][:-1])).any():
        return order
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.concatenate(([0], np.cumsum(~is_tie)))
    shuffled = np.array(_partition(ranks.tolist()))
    return shuffled[np.argsort(ranks[shuffled], kind="stable")]  # its last pass, an insertion sort, is stable


def _partition(ranks: list[int]) -> list[int]:
    rows = list(range(len(ranks)))

    def swap(one: int, other: int) -> None:
        ranks[one], ranks[other], rows[one], rows[other] = ranks[other], ranks[one], rows[other], rows[one]

    spans = [(0, len(ranks), 2 * (len(ranks).bit_length() - 1))]
    while spans:
        first, end, depth = spans.pop()
        if end - first <= _LEFT_TO_INSERTION or not depth:
            continue
        a, b, c = first + 1, (first + end) // 2, end - 1
        if ranks[a] < ranks[b]:
            swap(first, b if ranks[b] < ranks[c] else c if ranks[a] < ranks[c] else a)
        else:
            swap(first, a if ranks[a] < ranks[c] else c if ranks[b] < ranks[c] else b)
        pivot, low, high = ranks[first], first + 1, end - 1
        while True:
            while ranks[low] < pivot:
                low += 1
            while pivot < ranks[high]:
                high -= 1
            if low >= high:
                break
            swap(low, high)
            low, high = low + 1, high - 1
        spans += [(first, low, depth - 1), (low, end, depth - 1)]
    return rows
