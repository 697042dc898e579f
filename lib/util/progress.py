"""Progress bars. They are drawn only on a terminal, and leave nothing behind."""

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeVar

T = TypeVar("T")
_COUNTING = "{desc:20} {percentage:3.0f}% |{bar}| {n}/{total} {unit}s, {elapsed}"
_WAITING = "{desc:20} {elapsed}"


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
