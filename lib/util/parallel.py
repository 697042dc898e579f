"""Running work in several processes, with its progress on the terminal."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TextIO, TypeVar

from tunemerge.util.errors import Faults, InputError, RunError

T = TypeVar("T")
_COUNTING = "{desc:20} {percentage:3.0f}% |{bar}| {n}/{total} {unit}s, {elapsed}"
_WAITING = "{desc:20} {elapsed}"
R = TypeVar("R")
_WORTH_A_POOL = 12 << 20  # bytes of input; below this, starting processes costs more than it saves
_INHERITED: list[Callable[[Any], Any]] = []  # in a pool's process, its work


def with_progress(items: Iterable[T], label: str, total: int, unit: str = "file") -> Iterable[T]:
    """The same items. Call it only for work that may be long, so that a short run does not pay for the bar."""
    return _counted(items, label, total, unit) if sys.stderr.isatty() else items


def _counted(items: Iterable[T], label: str, total: int, unit: str) -> Iterator[T]:
    from tqdm import tqdm  # slow to import

    yield from tqdm(items, desc=label, total=total, unit=unit, leave=False, delay=0.5, bar_format=_COUNTING)


class JobBar:
    """A bar whose clock runs on while a long job does. Any thread may call it."""

    def __init__(self, label: str, stream: TextIO) -> None:
        from tqdm import tqdm  # slow to import

        self._stream = stream
        self._bar = tqdm(desc=label, unit="job", file=stream, leave=False, dynamic_ncols=True, bar_format=_WAITING)
        self._is_closed = threading.Event()
        self._clock = threading.Thread(target=self._tick, daemon=True)
        self._clock.start()

    def expect(self, job_count: int) -> None:
        self._bar.total, self._bar.bar_format = job_count, _COUNTING

    def name(self, label: str) -> None:
        self._bar.set_description_str(label)

    def reach(self, jobs_done: int) -> None:
        self._bar.n = jobs_done
        self._bar.refresh()

    def print_above(self, line: str) -> None:
        self._bar.write(line, file=self._stream)

    def close(self) -> None:
        self._is_closed.set()
        self._clock.join()
        self._bar.close()

    def _tick(self) -> None:
        while not self._is_closed.wait(1):
            self._bar.refresh()


def run_each(
    work: Callable[[T], R], items: Sequence[T], weight: int, label: str, faults: Faults, cores: int | None = None
) -> Iterator[tuple[T, R]]:
    """Yields each item with its result, in order. An item with bad input goes to `faults` instead."""
    cores = min(len(items), cores or _all_cores())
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


def _all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_pool(work: Callable[[T], R], items: Sequence[T], cores: int) -> Iterator[R]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        # The processes inherit `work`, which may hold a whole tree. `map` would pickle it for each item.
        with ProcessPoolExecutor(cores, get_context("fork"), _INHERITED.append, (work,)) as pool:
            yield from pool.map(_do_inherited, items, chunksize=max(1, min(8, len(items) // (16 * cores))))
    except BrokenExecutor:
        raise RunError("A worker process was killed, perhaps for want of memory. Run again.") from None


def _do_inherited(item: object) -> Any:
    return _INHERITED[-1](item)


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
