"""`timings.csv`: each timing of a shard, as it is made. A search that is started again goes on from these."""

import csv
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from tunemerge.gemm.size import Size
from tunemerge.search.ranking import Kernel, Ranking
from tunemerge.util import files


class Step(StrEnum):
    SEARCH = "search"
    CONFIRM = "confirm"
    VERIFIED = "verified"
    UNVERIFIABLE = "unverifiable"  # the check gave no answer, for the present kernel either
    WRONG = "wrong"
    CRASHED = "crashed"  # or hung


class Timing(msgspec.Struct, frozen=True, array_like=True):
    problem: str
    m: int
    n: int
    batch: int
    k: int
    step: Step
    kernel: str
    microseconds: float = 0  # 0 where the kernel did not run
    present: str = ""  # the kernel that it was timed in turn with
    present_microseconds: float = 0

    @property
    def size(self) -> Size:
        return self.m, self.n, self.batch, self.k


class Comparison(NamedTuple):
    """A kernel's time and the present kernel's, from one start of the bench. Whole runs shift by some percent."""

    microseconds: float
    present_microseconds: float

    @property
    def ratio(self) -> float:
        return self.microseconds / self.present_microseconds


def read_timings(paths: Iterable[Path]) -> Iterator[Timing]:
    """A line that a kill has cut off is passed over, and is simply timed again."""
    for path in paths:
        whole_lines = files.read_text(path).rpartition("\n")[0]
        for cells in csv.reader(whole_lines.splitlines()[1:]):
            try:
                timing = msgspec.convert(cells, Timing, strict=False)
            except msgspec.ValidationError:
                continue
            if len(cells) == len(Timing.__struct_fields__) and min(timing.size) > 0:
                yield timing


def append_timings(path: Path, timings: Sequence[Timing]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(msgspec.structs.astuple, timings))
    with open(path, "ab+") as stream:
        if not stream.tell():
            stream.write(",".join(Timing.__struct_fields__).encode() + b"\n")
        stream.seek(-1, os.SEEK_END)
        if stream.read(1) != b"\n":
            stream.write(b" cut off\n")
        stream.write(text.getvalue().encode())


class Knowledge:
    """All that has been timed for one problem. Kernels are known by their positions."""

    def __init__(
        self, problem: str, kernels: Sequence[Kernel], cu_count: int, keep: Callable[[Sequence[Timing]], None]
    ) -> None:
        self._problem, self._keep = problem, keep
        self._ids = [each.id for each in kernels]
        self._positions = {each: position for position, each in enumerate(self._ids)}
        self.ranking = Ranking(kernels, cu_count)
        self.searched: dict[Size, dict[int, float]] = defaultdict(dict)
        self.compared: dict[tuple[Size, int], dict[int, list[Comparison]]] = defaultdict(dict)  # by the present kernel
        self.checked: dict[tuple[Size, int], Step] = {}
        self.failed: dict[int, Timing] = {}  # these are out of every size

    def add(self, size: Size, step: Step, times: dict[int, float], present: int | None = None) -> None:
        rival = () if present is None else (self._ids[present], times[present])
        m, n, batch, k = size
        timings = [Timing(self._problem, m, n, batch, k, step, self._ids[at], us, *rival) for at, us in times.items()]
        self._keep(timings)
        self.recall(timings)

    def recall(self, timings: Iterable[Timing]) -> None:
        lessons: dict[Size, dict[int, float]] = defaultdict(dict)
        for each in timings:
            kernel = self._positions.get(each.kernel)
            if each.problem != self._problem or kernel is None:
                continue
            if each.microseconds > 0:
                lessons[each.size][kernel] = each.microseconds
            if each.step == Step.SEARCH:
                self.searched[each.size][kernel] = each.microseconds
            elif each.step in (Step.WRONG, Step.CRASHED):
                self.failed[kernel] = each
            elif each.step != Step.CONFIRM:
                self.checked[each.size, kernel] = each.step
            elif each.present in self._positions and min(each.microseconds, each.present_microseconds) > 0:
                own = self.compared[each.size, self._positions[each.present]].setdefault(kernel, [])
                own.append(Comparison(each.microseconds, each.present_microseconds))
        for size, times in lessons.items():
            self.ranking.learn(size, times)
