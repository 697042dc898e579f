"""The files of a plan."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tunemerge.planning.configs import TensileConfig
from tunemerge.planning.record import CONFIGS, LEFT_OUT, RESULTS, TASKS, UNTUNED
from tunemerge.planning.scripts import ARRAY_SCRIPT, SHARD_SCRIPT, array_script, shard_script
from tunemerge.planning.tasks import LeftOut, Task
from tunemerge.planning.untuned import UntunedFile
from tunemerge.runtime.coverage import Covered
from tunemerge.util.wording import as_cell

_CALL_COLUMNS = ("m", "n", "batch", "k", "transposes", "types", "features", "calls", "share")


class Plan(NamedTuple):
    shards: list[list[Task]]
    left_out: list[LeftOut]
    configs: list[TensileConfig]

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.shards for task in tasks]

    def configs_of(self, shard: int) -> list[TensileConfig]:
        return [config for config in self.configs if config.shard == shard]


def plan_files(plan: Plan, folder: str, results: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each file's name and text. `folder` is the plan's full path, and `results` are those that exist."""
    yield TASKS, _table(("shard", *_CALL_COLUMNS, "range", "cost", "result", "config"), _task_rows(plan, results))
    rows = ([*_call_cells([each.line]), each.omission, as_cell(each.detail)] for each in plan.left_out)
    yield LEFT_OUT, _table((*_CALL_COLUMNS, "why", "detail"), rows)
    for number in range(len(plan.shards)):
        yield f"{number}/{SHARD_SCRIPT}", shard_script()
    if untuned := UntunedFile.of(plan.tasks).text:
        yield UNTUNED, untuned
    for config in plan.configs:
        yield _path_of(config), config.text
    if plan.shards:
        yield ARRAY_SCRIPT, array_script(len(plan.shards), folder)


def _path_of(config: TensileConfig) -> str:
    return f"{config.shard}/{CONFIGS}/{config.name}"


def _task_rows(plan: Plan, results: Mapping[str, str]) -> Iterator[list[object]]:
    total = sum(task.cost for task in plan.tasks)
    configs = {task.name: _path_of(config) for config in plan.configs for task in config.tasks}
    for number, tasks in enumerate(plan.shards):
        for task in tasks:
            result = results.get(task.result_name, f"{number}/{RESULTS}/{task.result_name}")
            cost = f"{task.cost / total:.6g}"
            yield [number, *_call_cells(task.lines), task.range, cost, result, configs.get(task.name, "")]


def _call_cells(lines: Sequence[Covered]) -> list[object]:
    first = lines[0]
    words = map(as_cell, (first.transposes, first.types, first.call.features))
    return [*first.call.size, *words, sum(line.calls for line in lines), f"{sum(line.share for line in lines):.6g}"]


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue()
