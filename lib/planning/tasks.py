"""Which sizes of a workload to time, and how to share them among GPUs."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from enum import StrEnum
from itertools import groupby, pairwise
from typing import NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.gemm.shape import SIDES, Shape, shapes_of, with_side
from tunemerge.planning.bench_options import CannotSearch, search_arguments
from tunemerge.planning.effort import candidates_among, task_seconds
from tunemerge.runtime.coverage import Covered, Match
from tunemerge.runtime.requests import ServedProblem
from tunemerge.runtime.time_model import bytes_moved, estimated_seconds
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.util import files

# Two anchors an octave, at 1, 2, 3, 4, 6, 8, 12 and so on, since tiles end at such numbers.
_RUNGS = sorted({factor << power for factor in (1, 3) for power in range(64)})
_HEAVY_VALUE = 0.1  # of a shape's time
_WIDEST_GAP = 2  # as a factor
_USUAL_KERNEL_COUNT = 300  # where it is not known which part of the library serves a call


class Omission(StrEnum):
    """Why a call has no task."""

    TUNED = "tuned already"
    UNKNOWN = "unknown"
    NO_KERNEL = "no kernel"
    NOT_SEARCHABLE = "cannot be searched"
    BELOW_SHARE = "below the share"


class LeftOut(NamedTuple):
    line: Covered
    omission: Omission
    detail: str = ""


class Task(NamedTuple):
    """The search of one anchor and, if it has a `span`, of the range around it."""

    lines: list[Covered]  # the calls that it is for. The first is the anchor's
    offer: ServedProblem
    call: Call
    search_id: str  # a digest of what the bench is told, without a workspace that the user did not state
    is_exhaustive: bool
    free_side: int | None = None
    span: tuple[int, int] | None = None  # the first and the last value of the free side
    share: float = 0  # of the time that could be tuned
    cost: float = 0  # an estimate of the seconds that the search takes

    @property
    def line(self) -> Covered:
        return self.lines[0]

    @property
    def seconds(self) -> float:
        """The time of the workload's calls that it may shorten."""
        return sum(line.seconds for line in self.lines)

    @property
    def range(self) -> str:
        """The range in words, such as n=65..96."""
        if self.span is None or self.free_side is None:
            return ""
        return f"{SIDES[self.free_side]}={self.span[0]}..{self.span[1]}"

    @property
    def name(self) -> str:
        """A name that is the same in every plan with this very search, so that its result is found again."""
        size = "x".join(map(str, self.line.call.size))
        digest = short_digest(f"{self.search_id} {self.range} {self.is_exhaustive}")
        return f"{size}-{self.offer.types}-{self.offer.transposes}-{digest}"

    @property
    def result_name(self) -> str:
        return f"{self.name}.csv"

    def with_share(self, share: float) -> "Task":
        """The task with its share and its cost. How often the workload makes the call plays no part in that."""
        size, part = self.line.call.size, self.line.choice.library
        kernel_count = len(part.packed) if part else _USUAL_KERNEL_COUNT
        candidates = kernel_count if self.is_exhaustive else candidates_among(kernel_count)
        (seconds,) = estimated_seconds([size], [None], self.call)
        cost = task_seconds(seconds, float(bytes_moved(size, self.call)), share if self.span else None, candidates)
        return self._replace(share=share, cost=cost)


def short_digest(text: str) -> str:
    return files.digest(text.encode())[:8]


def choose_tasks(
    lines: Sequence[Covered],
    share: float,
    workspace: int | None = None,
    *,
    includes_tuned: bool = False,
    is_exhaustive: bool = False,
) -> tuple[list[Task], list[LeftOut]]:
    """The fewest tasks that hold `share` of the time that could be tuned."""
    by_row: dict[object, Task] = {}
    left_out = []
    for line in sorted(lines, key=lambda line: -line.seconds):
        if line.match == Match.GEMV:
            left_out.append(LeftOut(line, Omission.NOT_SEARCHABLE, line.reason))
        elif line.match == Match.NONE or not (line.offer and line.runtime_call):
            omission = Omission.NO_KERNEL if line.match == Match.NONE else Omission.UNKNOWN
            left_out.append(LeftOut(line, omission, line.reason))
        else:
            call = line.runtime_call._replace(workspace=workspace)
            try:
                search_id = " ".join(search_arguments(line.call, line.offer, call))
            except CannotSearch as error:
                left_out.append(LeftOut(line, Omission.NOT_SEARCHABLE, str(error)))
                continue
            task = Task([], line.offer, with_usual_workspace(call), search_id, is_exhaustive)
            by_row.setdefault(_row_of(line), task).lines.append(line)
    tasks = []
    for shape in shapes_of(by_row.values(), lambda task: (task.line.problem, task.line.call.size)):
        for task in _anchored(shape):
            if includes_tuned or not all(line.match.is_tuned for line in task.lines):
                tasks.append(task)
            else:
                left_out += [LeftOut(line, Omission.TUNED) for line in task.lines]
    whole = sum(task.seconds for task in by_row.values()) or 1
    tasks = sorted((task.with_share(task.seconds / whole) for task in tasks), key=lambda task: -task.seconds)
    count = _count_holding(share, [task.seconds for task in tasks])
    left_out += [LeftOut(line, Omission.BELOW_SHARE) for task in tasks[count:] for line in task.lines]
    return tasks[:count], left_out


def _anchored(shape: Shape[Task]) -> Iterator[Task]:
    """A task for each anchor, from a task for each size. The largest value up to a rung is one, and a heavy one is."""
    side = shape.free_side
    if side is None:
        yield from shape.members
        return
    sizes = {task.line.call.size[side]: task._replace(free_side=side) for task in shape.members}
    heavy = _HEAVY_VALUE * sum(task.seconds for task in shape.members)
    spans = _spans(list(sizes))
    for rung, own in groupby(sizes, _rung_of):
        anchor, *lower = reversed(list(own))
        alone = [value for value in lower if sizes[value].seconds > heavy]
        yield from (sizes[value] for value in alone)
        lines = [line for value in (anchor, *lower) if value not in alone for line in sizes[value].lines]
        first, last = spans[rung]
        yield sizes[anchor]._replace(lines=lines, span=(first, last) if first < last else None)


def _rung_of(value: int) -> int:
    return bisect_left(_RUNGS, value)


def _spans(values: Sequence[int]) -> dict[int, tuple[int, int]]:
    """The range of each rung that has values, which rise. A wide gap between two values belongs to no range."""
    firsts, lasts = {_rung_of(values[0]): values[0]}, {_rung_of(values[-1]): values[-1]}
    for low, high in pairwise(values):
        if _rung_of(low) != _rung_of(high):
            edge, is_near = _RUNGS[_rung_of(low)], high <= _WIDEST_GAP * low
            lasts[_rung_of(low)], firsts[_rung_of(high)] = (edge, edge + 1) if is_near else (low, high)
    return {rung: (first, lasts[rung]) for rung, first in firsts.items()}


def _row_of(line: Covered) -> object:
    """A key that calls share if they would compete for one row, such as one size with and without a bias."""
    choice = line.choice
    if choice.library is None or choice.index is None:
        return line.call.size, line.types, line.transposes, line.call.features
    return line.call.size, bytes(choice.library.record(choice.index).problem_type)


def _count_holding(share: float, amounts: Sequence[float]) -> int:
    """How many of the first amounts it takes. Counting from the end keeps a share of 1 free of rounding."""
    spare, count = (1 - share) * sum(amounts), len(amounts)
    while count > 1 and amounts[count - 1] <= spare:
        count -= 1
        spare -= amounts[count]
    return count


def in_shards(tasks: Sequence[Task], count: int, done: Container[str] = ()) -> list[list[Task]]:
    """Cuts the tasks into shards of about equal cost. Neighbours stay together, as each one's search helps the next.

    Within a shard the most time for the cost comes first, so that one that is stopped early has done what matters most.
    `done` are the names of the results that exist.
    """

    def place(task: Task) -> tuple[object, ...]:
        size, side = task.line.call.size, task.free_side
        return task.line.problem, size if side is None else with_side(size, side, 0), size

    costs = {task.name: task.cost * (task.result_name not in done) for task in tasks}
    shards: list[list[Task]] = [[]]
    left, load = sum(costs.values()), 0.0  # the cost from the last shard on, and that shard's own
    for at, task in enumerate(sorted(tasks, key=place)):
        to_come = count - len(shards)
        is_full = load + costs[task.name] / 2 > left / (to_come + 1) or len(tasks) - at <= to_come
        if shards[-1] and to_come and is_full:
            shards.append([])
            left, load = left - load, 0
        shards[-1].append(task)
        load += costs[task.name]
    return [sorted(own, key=lambda task: -task.seconds / task.cost) for own in shards if own]
