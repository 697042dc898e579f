"""Which calls of a workload to tune next, and how to share them among GPUs."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.planning.bench_options import CannotSearch, search_arguments
from tunemerge.planning.extract import TIMED_CALLS, WARM_UP_CALLS
from tunemerge.runtime.coverage import Covered, Match
from tunemerge.runtime.requests import ServedProblem
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.util import files

# A typical GPU. The shards depend only on the ratios between these.
_FLOPS_PER_SECOND, _BYTES_PER_SECOND = 100e12, 1e12
_LAUNCH_SECONDS, _START_SECONDS = 10e-6, 1.0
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
    """One search, for the calls that one row of the library would serve."""

    lines: list[Covered]  # the first has the most work, and is the one that is timed
    offer: ServedProblem
    call: Call
    arguments: list[str]
    search_id: str  # a digest of them, without a workspace that the user did not state

    @property
    def line(self) -> Covered:
        return self.lines[0]

    @property
    def work(self) -> int:
        return sum(line.work for line in self.lines)

    @property
    def name(self) -> str:
        """A name that is the same in every plan with this very search, so that its result is found again."""
        size = "x".join(map(str, self.line.call.size))
        return f"{size}-{self.offer.types}-{self.offer.transposes}-{self.search_id}"

    @property
    def result_name(self) -> str:
        return f"{self.name}.txt"

    @property
    def cost(self) -> float:
        """A guess at the seconds that the search takes. How often the workload makes the call plays no part."""
        m, n, batch, k = self.line.call.size
        of_a, of_b, of_d = self.call.element_bytes
        moved = batch * (m * k * of_a + k * n * of_b + m * n * of_d)
        one_call = _LAUNCH_SECONDS + max(self.line.call.flops / _FLOPS_PER_SECOND, moved / _BYTES_PER_SECOND)
        part = self.line.choice.library
        kernels = len(part.packed) if part else _USUAL_KERNEL_COUNT
        return _START_SECONDS + kernels * (WARM_UP_CALLS + TIMED_CALLS) * one_call


def short_digest(text: str) -> str:
    return files.digest(text.encode())[:8]


def choose_tasks(
    lines: Sequence[Covered], share: float, workspace: int | None = None, *, includes_tuned: bool = False
) -> tuple[list[Task], list[LeftOut]]:
    """The fewest tasks that hold `share` of the work that could be tuned. `lines` have the most work first."""
    by_row: dict[object, Task] = {}
    left_out = []
    for line in lines:
        if line.match == Match.EXACT and not includes_tuned:
            left_out.append(LeftOut(line, Omission.TUNED))
        elif line.match == Match.GEMV:
            left_out.append(LeftOut(line, Omission.NOT_SEARCHABLE, line.reason))
        elif line.match == Match.NONE or not (line.offer and line.runtime_call):
            omission = Omission.NO_KERNEL if line.match == Match.NONE else Omission.UNKNOWN
            left_out.append(LeftOut(line, omission, line.reason))
        else:
            try:
                task = _task(line, line.offer, line.runtime_call._replace(workspace=workspace))
            except CannotSearch as error:
                left_out.append(LeftOut(line, Omission.NOT_SEARCHABLE, str(error)))
                continue
            by_row.setdefault(_row_of(line), task).lines.append(line)
    tasks = sorted(by_row.values(), key=lambda task: -task.work)
    count = _count_holding(share, [task.work for task in tasks])
    left_out += [LeftOut(line, Omission.BELOW_SHARE) for task in tasks[count:] for line in task.lines]
    return tasks[:count], left_out


def _task(line: Covered, offer: ServedProblem, call: Call) -> Task:
    stated = search_arguments(line.call, offer, call)
    call = with_usual_workspace(call)
    return Task([], offer, call, search_arguments(line.call, offer, call), short_digest(" ".join(stated)))


def _row_of(line: Covered) -> object:
    """A key that calls share if they would compete for one row, such as one size with and without a bias."""
    choice = line.choice
    if choice.library is None or choice.index is None:
        return line.call.size, line.types, line.transposes, line.call.features
    return line.call.size, bytes(choice.library.record(choice.index).problem_type)


def _count_holding(share: float, amounts: Sequence[int]) -> int:
    """How many of the first amounts it takes. Counting from the end keeps a share of 1 free of rounding."""
    spare, count = (1 - share) * sum(amounts), len(amounts)
    while count > 1 and amounts[count - 1] <= spare:
        count -= 1
        spare -= amounts[count]
    return count


def in_shards(tasks: Sequence[Task], count: int) -> list[list[Task]]:
    """Gives each task, the dearest first, to the shard that has the least so far. No shard is empty.

    Within a shard the most work comes first, so that one that is stopped early has done what matters most.
    """
    loads = [(0.0, number) for number in range(min(count, len(tasks)))]
    shards = defaultdict(list)
    for task in sorted(tasks, key=lambda task: -task.cost):
        load, number = loads[0]
        shards[number].append(task)
        heapq.heapreplace(loads, (load + task.cost, number))
    return [sorted(shards[number], key=lambda task: -task.work) for number in sorted(shards)]
