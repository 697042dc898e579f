"""How much timing a search does. A plan's estimate of its time comes from the same figures."""

from math import ceil
from typing import NamedTuple

FEWEST_CANDIDATES, MOST_CANDIDATES = 32, 96  # of a size
_KERNELS_FOR_A_CANDIDATE = 24
FINALISTS = 4
REPEATS = 7  # of each finalist, in turn
ROTATING_MIB = 512  # of copies of the matrices, so that no call finds its input in a cache
START_SECONDS = 2.0  # of the bench
_SEARCH_SECONDS, _CONFIRM_SECONDS = 0.002, 0.005  # of one timing
_FEWEST_CALLS, _MOST_CALLS = 3, 1000
_STARTS_OF_A_SIZE, _STARTS_OF_A_PIECE = 3, 3  # on average
_SHARE_OF_A_PIECE, _MOST_PIECES = 0.01, 8  # a range is cut about once for each such part of the workload's time


class Calls(NamedTuple):
    """The calls of one timing."""

    warm_up: int
    timed: int


def candidates_among(kernel_count: int) -> int:
    """How many kernels are timed on a size near one that was searched."""
    return min(max(kernel_count // _KERNELS_FOR_A_CANDIDATE, FEWEST_CANDIDATES), MOST_CANDIDATES)


def calls_for(seconds: float, moved_bytes: float, is_confirming: bool) -> Calls:
    """Enough to outlast the timer's jitter, and to use all copies: the bench makes no more copies than calls."""
    wanted = max((_CONFIRM_SECONDS if is_confirming else _SEARCH_SECONDS) / seconds, (ROTATING_MIB << 20) / moved_bytes)
    timed = min(max(ceil(wanted), _FEWEST_CALLS * (1 + is_confirming)), _MOST_CALLS)
    return Calls(ceil(timed / 3), timed)


def task_seconds(seconds: float, moved_bytes: float, share_of_range: float | None, candidates: int) -> float:
    """An estimate of the time for an anchor, whose one call takes `seconds`, and for its range if it has one."""
    pieces = 0 if share_of_range is None else min(1 + share_of_range / _SHARE_OF_A_PIECE, _MOST_PIECES)
    starts = _STARTS_OF_A_SIZE + pieces * _STARTS_OF_A_PIECE
    confirmations = REPEATS * 2 * FINALISTS * (1 + 2 * pieces)
    searching, confirming = (sum(calls_for(seconds, moved_bytes, each)) for each in (False, True))
    return starts * START_SECONDS + seconds * (candidates * (1 + pieces) * searching + confirmations * confirming)
