"""The order that the runtime gives a table when it loads it.

Follows `MappingTraits<DistanceMatchingTable>::mapping` in Serialization/MatchingLibrary.hpp, which sorts by key and
then by falling speed. It uses `std::sort`, which is not stable. Where rows tie in key and speed but name different
solutions, the choice depends on how GNU's library partitions them, so those partitions are repeated here.
"""

import numpy as np
from numpy.typing import NDArray

_LEFT_TO_INSERTION = 16


def load_order(keys: NDArray[np.int64], speeds: NDArray[np.float64], indices: NDArray[np.int64]) -> NDArray[np.intp]:
    order = np.lexsort((-speeds, *keys.T[::-1]))  # the last array counts most
    ties_with_previous = np.logical_and.reduce([_repeats(column[order]) for column in (*keys.T, speeds)])
    if not (ties_with_previous & ~_repeats(indices[order])).any():
        return order
    ranks = np.empty_like(order)  # equal for rows that tie
    ranks[order] = np.concatenate(([0], np.cumsum(~ties_with_previous)))
    partitioned = np.array(_partition(ranks.tolist()))
    return partitioned[np.argsort(ranks[partitioned], kind="stable")]  # the last pass is an insertion sort


def _repeats(column: NDArray[np.number]) -> NDArray[np.bool_]:
    is_as_before: NDArray[np.bool_] = column[1:] == column[:-1]
    return is_as_before


def _partition(ranks: list[int]) -> list[int]:
    """The order of the rows before the last pass. Follows `__introsort_loop` in libstdc++'s bits/stl_algo.h.

    That turns to a heap sort for a span that has been cut too often. Here the ties of such a span keep their order.
    """
    rows = list(range(len(ranks)))

    def swap(one: int, other: int) -> None:
        ranks[one], ranks[other] = ranks[other], ranks[one]
        rows[one], rows[other] = rows[other], rows[one]

    most_cuts = 2 * (len(ranks).bit_length() - 1)
    spans = [(0, len(ranks), most_cuts)]
    while spans:
        first, end, cuts_left = spans.pop()
        if end - first <= _LEFT_TO_INSERTION or not cuts_left:
            continue
        swap(first, _median(ranks, first + 1, (first + end) // 2, end - 1))
        pivot, low, high = ranks[first], first + 1, end - 1
        while True:  # `__unguarded_partition`
            while ranks[low] < pivot:
                low += 1
            while pivot < ranks[high]:
                high -= 1
            if low >= high:
                break
            swap(low, high)
            low, high = low + 1, high - 1
        spans += [(first, low, cuts_left - 1), (low, end, cuts_left - 1)]
    return rows


def _median(ranks: list[int], a: int, b: int, c: int) -> int:
    """Which of three places holds the middle rank. Ties go as in `__move_median_to_first`."""
    lower, higher = (a, b) if ranks[a] < ranks[b] else (b, a)
    if ranks[higher] < ranks[c]:
        return higher
    if ranks[lower] < ranks[c]:
        return c
    return lower
