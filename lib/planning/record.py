"""What a plan's folder says of itself, to a later plan in the same folder and to `apply`."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from tunemerge.gemm.datatypes import Types
from tunemerge.gemm.hardware import REAL_CHIP_IDS, is_selected_by_chip
from tunemerge.gemm.workload import Epilogue, Operands, WorkloadCall
from tunemerge.installed.install import Install
from tunemerge.library import reader
from tunemerge.planning.tasks import Task
from tunemerge.runtime.requests import Request
from tunemerge.runtime.select import architectures_at
from tunemerge.util import files
from tunemerge.util.wording import counted, listed

RECORD, RESULTS, TIMINGS = "plan.json", "results", "timings.csv"
TASKS, LEFT_OUT, UNTUNED = "tasks.csv", "left_out.csv", "tunableop_untuned.csv"
CONFIGS = "configs"
FORMAT = 3
_SHARDS_NAMED = 8
_MOST_CUS = 512
_PARTS_OF_A_CALL: dict[str, Any] = {"types": Types, "epilogue": Epilogue, "operands": Operands}

_Gpu = tuple[str, int | None, bool, str | None]  # its architecture, CU count, whether it is an APU, and its chip


class Job(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a shard is told of a task."""

    call: dict[str, Any]  # the anchor's, by the names of its fields, so that a later release can read it
    allows_atomics: bool | None
    cost: float  # estimated seconds
    is_exhaustive: bool = False
    free_side: int | None = None
    range: tuple[int, int] | None = None  # the first and the last value of that side, if a range is to be tuned
    share: float = 0  # of the workload's time, that lies in that range
    logged: list[int] = []  # the workload's values in that range, with the most time first

    @classmethod
    def of(cls, task: Task) -> "Job":
        logged, side = task.line.call, task.free_side
        stated = logged._replace(
            transposes=logged.transposes or task.offer.transposes,
            types=logged.types or task.offer.types,
            operands=logged.operands._replace(is_in_place=logged.operands.is_in_place or task.call.is_in_place),
        )
        job = cls(
            call=_by_name(stated),
            allows_atomics=task.call.allows_atomics,
            cost=round(task.cost, 1),
            is_exhaustive=task.is_exhaustive,
            free_side=side,
        )
        if task.span and side is not None:
            lines = sorted(task.lines, key=lambda line: -line.seconds)
            job.range, job.share = task.span, float(f"{task.share:.3g}")
            job.logged = list(dict.fromkeys(line.call.size[side] for line in lines))
        return job

    def anchor(self) -> WorkloadCall:
        """Raises `ValueError` or `TypeError` if the plan was edited."""
        parts = {name: kind(**self.call[name]) for name, kind in _PARTS_OF_A_CALL.items() if name in self.call}
        return msgspec.convert(msgspec.to_builtins(WorkloadCall(**self.call | parts)), WorkloadCall)


def _by_name(record: Any) -> dict[str, Any]:
    own = {name: value for name, value in record._asdict().items() if value != record._field_defaults.get(name)}
    return {name: _by_name(value) if name in _PARTS_OF_A_CALL else value for name, value in own.items()}


class PlanRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    library: str = ""  # that is searched: an install, or a tuned folder of it
    build: str = ""  # of that install
    architecture: str | None = None
    cu_count: int | None = None
    is_apu: bool = False
    chip_id: str | None = None
    workspace: int | None = None  # if the user stated one
    searched: str = ""  # format 1 has only this digest, of the GPU and of the sizes of the library's files
    files: dict[str, str]  # the digest of each file that `plan` wrote
    searches: list[list[str]]  # for each shard, the names of the results of its searches
    configs: list[list[str]]  # and of its Tensile configs
    jobs: dict[str, Job] = {}  # by the name of the result. Before format 3, the scripts held the searches
    config_files: dict[str, str] = {}  # likewise

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @classmethod
    def load(cls, folder: str | Path) -> "PlanRecord | None":
        path = Path(folder, RECORD)
        return files.read_versioned(path, cls, FORMAT, "Move it away.") if path.is_file() else None

    def is_for(self, library: Install, gpu: Request | None = None) -> bool:
        """Whether its searches are of this build and, if one is given, on this GPU."""
        stated = gpu and (gpu.architecture, gpu.cu_count, gpu.is_apu, gpu.chip_id)
        if self.architecture:
            own = (self.architecture, self.cu_count, self.is_apu, self.chip_id)
            return self.build == library.build(self.architecture) and stated in (None, own)
        gpus = [stated] if stated else _all_gpus(architectures_at(library.folder))
        sizes = cache(lambda architecture: _sizes(os.path.dirname(library.files[library.root_for(architecture)])))
        return any(files.digest(f"{ascii(each)[:-1]}, {sizes(each[0])})".encode()) == self.searched for each in gpus)


def _sizes(folder: str) -> str:
    return ascii(sorted((name, os.path.getsize(path)) for name, path in reader.list_library(folder).items()))


def _all_gpus(architectures: Iterable[str]) -> Iterator[_Gpu]:
    for architecture in architectures:
        chips = (None, *REAL_CHIP_IDS) if is_selected_by_chip(architecture) else (None,)
        yield from product([architecture], (None, *range(1, _MOST_CUS + 1)), (False, True), chips)


def plan_around(location: str) -> Path | None:
    """Where the plan lies, if the file is where a shard would put a result."""
    folder = Path(os.path.abspath(location)).parent
    return folder.parent.parent if folder.name == RESULTS else None


def is_of_a_plan(location: str) -> bool:
    folder = plan_around(location)
    return bool(folder and (folder / RECORD).is_file())


def is_no_result(location: str) -> bool:
    """Whether a file is one of a plan's own tables."""
    path = Path(os.path.abspath(location))
    plan = path.parent.parent if path.name == TIMINGS else path.parent
    return path.name in (TASKS, LEFT_OUT, UNTUNED, TIMINGS) and (plan / RECORD).is_file()


def results_in(folder: str | Path) -> dict[str, str]:
    """The paths of a plan's results, by name. A result stays where it is when its task goes to another shard."""
    return {path.name: path.relative_to(folder).as_posix() for path in sorted(Path(folder).glob(f"*/{RESULTS}/*"))}


def notes_on_unfinished(sources: Iterable[str], damaged: Collection[str] = ()) -> Iterator[str]:
    """Notes on the sources that are unfinished plans. A user may run only the searches, or only the configs."""
    for folder in sources:
        if not (record := PlanRecord.load(folder)):
            continue
        done = results_in(folder).keys() - set(damaged)
        for what, shards in (("task", record.searches), ("Tensile config", record.configs)):
            missing = [number for number, names in enumerate(shards) for name in names if name not in done]
            if 0 < len(missing) < (planned := sum(map(len, shards))):
                where = [os.path.join(folder, str(number)) for number in sorted(set(missing))]
                yield (
                    f"No result yet for {len(missing):,} of {counted(planned, what)}, in "
                    f"{listed(where, _SHARDS_NAMED)}. Run the script there again, and then apply again."
                )
