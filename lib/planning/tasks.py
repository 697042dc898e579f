"""Which sizes of a workload to time, and how to share them among GPUs."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.gemm.shape import SIDES, Shape, shapes_of, with_side
from tunemerge.planning.bench_options import CannotSearch, search_arguments
from tunemerge.planning.effort import CANDIDATES, task_seconds
from tunemerge.runtime.coverage import Covered, Match
from tunemerge.runtime.requests import ServedProblem
from tunemerge.runtime.time_model import bytes_moved, estimated_seconds
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.util import files

# Two anchors an octave, at 1, 2, 3, 4, 6, 8, 12 and so on, since tiles end at such numbers.
_RUNGS = sorted({factor << power for factor in (1, 3) for power in range(64)})
_HEAVY_VALUE, _HEAVY_RANGE = 0.1, 0.1  # of a shape's time: such a value is an anchor, and such a range gets another
_WIDEST_RANGE = 2  # as a factor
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
    """The search of one anchor and, if it has a `low` one, of the range from there."""

    lines: list[Covered]  # the calls that it is for. The first is the anchor's
    offer: ServedProblem
    call: Call
    search_id: str  # a digest of what the bench is told, without a workspace that the user did not state
    is_exhaustive: bool
    free_side: int | None = None
    low: Covered | None = None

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
        if self.low is None or (side := self.free_side) is None:
            return ""
        return f"{SIDES[side]}={self.low.call.size[side] + 1}..{self.line.call.size[side]}"

    @property
    def name(self) -> str:
        """A name that is the same in every plan with this very search, so that its result is found again."""
        size = "x".join(map(str, self.line.call.size))
        digest = short_digest(f"{self.search_id} {self.range} {self.is_exhaustive}")
        return f"{size}-{self.offer.types}-{self.offer.transposes}-{digest}"

    @property
    def result_name(self) -> str:
        return f"{self.name}.csv"

    @property
    def cost(self) -> float:
        """An estimate of the seconds that the search takes. How often the workload makes the call plays no part."""
        size, part = self.line.call.size, self.line.choice.library
        candidates = (len(part.packed) if part else _USUAL_KERNEL_COUNT) if self.is_exhaustive else CANDIDATES
        (seconds,) = estimated_seconds([size], [None], self.call)
        return task_seconds(seconds, float(bytes_moved(size, self.call)), bool(self.low), candidates)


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
    tasks.sort(key=lambda task: -task.seconds)
    count = _count_holding(share, [task.seconds for task in tasks])
    left_out += [LeftOut(line, Omission.BELOW_SHARE) for task in tasks[count:] for line in task.lines]
    return tasks[:count], left_out


def _anchored(shape: Shape[Task]) -> Iterator[Task]:
    """A task for each anchor, from a task for each size."""
    sizes, side = shape.members, shape.free_side
    if side is None:
        yield from sizes
        return
    values = [task.line.call.size[side] for task in sizes]
    anchors = _anchors(values, [task.seconds for task in sizes])
    yield sizes[0]._replace(free_side=side)
    for low, high in pairwise(anchors):
        lines = [line for task in reversed(sizes[low + 1 : high + 1]) for line in task.lines]
        has_a_range = values[low] + 1 < values[high] <= _WIDEST_RANGE * values[low]
        yield sizes[high]._replace(lines=lines, free_side=side, low=sizes[low].line if has_a_range else None)


def _anchors(values: Sequence[int], seconds: Sequence[float]) -> list[int]:
    """The positions of the values that are timed. The values rise."""
    total, last_by_rung = sum(seconds), {bisect_left(_RUNGS, value): at for at, value in enumerate(values)}
    anchors = {0, *last_by_rung.values(), *(at for at, own in enumerate(seconds) if own > _HEAVY_VALUE * total)}
    spans = list(pairwise(sorted(anchors)))
    while spans:
        low, high = spans.pop()
        if high > low + 1 and values[high] > _WIDEST_RANGE * values[low]:
            middle = low + 1
        elif high > low + 1 and sum(seconds[low + 1 : high]) > _HEAVY_RANGE * total:
            middle = (low + high) // 2
        else:
            continue
        anchors.add(middle)
        spans += [(low, middle), (middle, high)]
    return sorted(anchors)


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
