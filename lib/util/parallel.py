"""Running one function over many files, on all cores where that pays, with progress on a terminal."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from tunemerge.util.errors import Faults, InputError, RunError
from tunemerge.util.progress import with_progress

T = TypeVar("T")
R = TypeVar("R")
_WORTH_A_POOL = 12 << 20  # bytes of input; below this, starting processes costs more than it saves


def run_each(
    work: Callable[[T], R], items: Sequence[T], weight: int, label: str, faults: Faults
) -> Iterator[tuple[T, R]]:
    """Yields each item with its result, in order. An item with bad input goes to `faults` instead."""
    cores = min(len(items), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    attempt = partial(_attempt, work)
    results: Iterable[R | InputError] = map(attempt, items)
    if weight > _WORTH_A_POOL:
        if cores > 1:
            results = _in_pool(attempt, items, cores)
        results = with_progress(results, label, len(items))
    for item, result in zip(items, results, strict=True):
        if isinstance(result, InputError):
            faults.messages += result.faults
        else:
            yield item, result


def _in_pool(work: Callable[[T], R], items: Sequence[T], cores: int) -> Iterator[R]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        with ProcessPoolExecutor(cores, get_context("fork")) as pool:
            yield from pool.map(work, items, chunksize=max(1, min(8, len(items) // (16 * cores))))
    except BrokenExecutor:
        raise RunError("A worker process was killed, perhaps for want of memory. Run again.") from None


def _attempt(work: Callable[[T], R], item: T) -> R | InputError:
    try:
        return work(item)
    except InputError as error:
        return error


def share_out(items: Sequence[T], weights: Sequence[int], shares: int) -> list[list[T]]:
    """Splits items into shares of about equal weight, each in its original order."""
    totals = [0] * shares
    owner = [0] * len(items)
    for at in sorted(range(len(items)), key=lambda at: -weights[at]):
        owner[at] = lightest = totals.index(min(totals))
        totals[lightest] += weights[at]
    groups: list[list[T]] = [[] for _ in range(shares)]
    for item, share in zip(items, owner, strict=True):
        groups[share].append(item)
    return groups
