"""How much timing a search does. A plan's estimate of its time comes from the same figures."""

from math import ceil
from typing import NamedTuple

CANDIDATES = 32  # in one start of the bench
ROUNDS_FROM_NOTHING = 3  # a size near one that was searched gets a single round
FINALISTS = 4
REPEATS = 7  # of each finalist, in turn
ROTATING_MIB = 512  # of copies of the matrices, so that no call finds its input in a cache
START_SECONDS = 2.0  # of the bench
_SEARCH_SECONDS, _CONFIRM_SECONDS = 0.002, 0.005  # of one timing
_FEWEST_CALLS, _MOST_CALLS = 3, 1000
_STARTS_OF_A_SIZE, _STARTS_OF_A_RANGE = 4, 3  # on average


class Calls(NamedTuple):
    """The calls of one timing."""

    warm_up: int
    timed: int


def calls_for(seconds: float, moved_bytes: float, is_confirming: bool) -> Calls:
    """Enough to outlast the timer's jitter, and to use all copies: the bench makes no more copies than calls."""
    wanted = max((_CONFIRM_SECONDS if is_confirming else _SEARCH_SECONDS) / seconds, (ROTATING_MIB << 20) / moved_bytes)
    timed = min(max(ceil(wanted), _FEWEST_CALLS * (1 + is_confirming)), _MOST_CALLS)
    return Calls(ceil(timed / 3), timed)


def task_seconds(seconds: float, moved_bytes: float, has_a_range: bool, candidates: int) -> float:
    """An estimate of the time that a size takes, whose one call takes `seconds`."""
    starts = _STARTS_OF_A_SIZE + has_a_range * _STARTS_OF_A_RANGE
    confirmations = REPEATS * (2 * FINALISTS + has_a_range * 2 * _STARTS_OF_A_RANGE)
    searching, confirming = (sum(calls_for(seconds, moved_bytes, each)) for each in (False, True))
    return starts * START_SECONDS + seconds * (candidates * searching + confirmations * confirming)
