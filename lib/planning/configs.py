"""Tensile configs that time a call's present kernel against those of the nearest tuned sizes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tunemerge.compiler.unit import SOLUTION_ERRORS
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.installed.recognise import RecordWriter, WrittenSolution, is_record_of
from tunemerge.installed.records import Record
from tunemerge.installed.routes import agree
from tunemerge.logic.headers import subject_of
from tunemerge.logic.kernels import Kernel, canonical, kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.planning.extract import Benchmark, handwritten_kernel
from tunemerge.planning.retune import timed_config
from tunemerge.planning.tasks import Task, short_digest
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.conditions import can_run
from tunemerge.runtime.predicates import Mask, UnknownPredicateError, holds
from tunemerge.runtime.select import Choice
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError

_NEAREST_ROWS = 2000  # that are looked at for the kernels of one size


class TensileConfig(NamedTuple):
    shard: int
    name: str  # of its file
    text: str
    tasks: list[Task]

    @property
    def result_name(self) -> str:
        return f"{self.name.removesuffix('.yaml')}-{short_digest(self.text)}"


class Configs(NamedTuple):
    configs: list[TensileConfig]
    without_config: list[Task]
    without_present_kernel: list[Task]  # of those that have a config


def configs_for(
    shards: Sequence[Sequence[Task]],
    tree: Sequence[LogicFile],
    target: Target,
    custom_kernels: CustomKernels,
    neighbours: int,
) -> Configs:
    """One config for each shard and problem. The logic of one problem is held at a time."""
    subjects = _Subjects(tree, target)
    found = Configs([], [], [])
    by_subject = defaultdict(list)
    for shard, tasks in enumerate(shards):
        for task in tasks:
            if (subject := subjects.find(task)) is None:
                found.without_config.append(task)
            else:
                by_subject[subject].append((shard, task))
    for subject, own in by_subject.items():
        name = subjects.config_name(subject)
        _add_configs(found, own, name, _Candidates(subjects.files[subject], target, custom_kernels), neighbours)
    return found


def _add_configs(
    found: Configs, tasks: Sequence[tuple[int, Task]], name: str, pool: "_Candidates", neighbours: int
) -> None:
    """Adds the configs of one problem. `tasks` has its tasks, each with its shard."""
    sizes: dict[int, dict[Kernel, list[Size]]] = defaultdict(lambda: defaultdict(list))
    served: dict[int, list[Task]] = defaultdict(list)
    runnable = _KernelsThatRun(task for _, task in tasks)
    for shard, task in tasks:
        present = pool.present(task.line.choice)
        candidates = [*filter(None, [present]), *islice(pool.nearest(task, present, runnable), neighbours)]
        for kernel in candidates:
            sizes[shard][kernel].append(task.line.call.size)
        (served[shard] if candidates else found.without_config).append(task)
        if candidates and not present:
            found.without_present_kernel.append(task)
    found.configs.extend(TensileConfig(shard, name, pool.config(sizes[shard]), own) for shard, own in served.items())


class _KernelsThatRun:
    """Which kernels can run which tasks. Each kernel is asked about all their sizes at once."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._rows = {size: at for at, size in enumerate(dict.fromkeys(task.line.call.size for task in tasks))}
        self._sizes = np.array(list(self._rows), np.int64)
        self._verdicts: dict[tuple[Kernel, int], Mask] = {}

    def can_run_task(self, written: WrittenSolution, task: Task) -> bool:
        key = (written.kernel, id(task.call))  # tasks of one kind share their `Call`
        if key not in self._verdicts:
            verdicts = can_run(written.fields, task.call, self._sizes)
            with suppress(UnknownPredicateError):
                verdicts = verdicts & holds(written.fields["problemPredicate"], task.call, self._sizes)
            self._verdicts[key] = verdicts
        return bool(self._verdicts[key][self._rows[task.line.call.size]])


class _Subjects:
    """The problems of a logic tree, each on one sort of hardware. They are known by their positions."""

    def __init__(self, tree: Sequence[LogicFile], target: Target) -> None:
        by_subject = defaultdict(list)
        for file in tree:
            by_subject[subject_of(file.header)].append(file)
        self.files, self._target = list(by_subject.values()), target
        self._calls = [ordinary_call(own[0].header, target) for own in self.files]
        self._found: dict[object, int | None] = {}

    def find(self, task: Task) -> int | None:
        choice = task.line.choice
        key = (task.line.call.kind, choice.index)
        if key not in self._found:
            fitting = [subject for subject in range(len(self.files)) if self._serves(subject, task)]
            self._found[key] = max(fitting, key=lambda subject: self._rank(subject, choice), default=None)
        return self._found[key]

    def _serves(self, subject: int, task: Task) -> bool:
        own, gpu = self.files[subject][0].header, task.call
        asked = task.line.call._replace(
            types=task.offer.types, transposes=task.offer.transposes, is_strided=gpu.problem["stridedBatched"]
        )
        return (
            (own.metric, own.fp16_alt) == (gpu.metric, gpu.fp16_alt)
            and own.cu_count in (None, gpu.cu_count)
            and own.is_apu in (None, gpu.is_apu)
            and (not own.real_chips or gpu.chip_ids[-1] in own.real_chips)
            and asked.is_for(self._calls[subject])
        )

    def _rank(self, subject: int, choice: Choice) -> tuple[bool, ...]:
        """How well a subject suits a choice: by its kernel's problem, then by the hardware that is asked first."""
        header, problem = self.files[subject][0].header, self._calls[subject].problem
        record = choice.library.solution(choice.index) if choice.library and choice.index is not None else None
        is_present = record is not None and agree(problem, record["problemType"])
        return is_present, header.cu_count is not None, header.is_apu is not None

    def config_name(self, subject: int) -> str:
        header = self.files[subject][0].header
        subject_digest = short_digest(repr(canonical(subject_of(header))))  # logic mixes 0 and false
        return f"{self._target.problem_name(self._target.problem(header))}-{subject_digest}.yaml"


class _Candidates:
    """The kernels and the tuned sizes of one problem on one sort of hardware."""

    def __init__(self, files: Sequence[LogicFile], target: Target, custom_kernels: CustomKernels) -> None:
        self._writer, self._custom_kernels = RecordWriter(target, custom_kernels), custom_kernels
        self._header: Header = replace(files[0].header, kind=Kind.EQUALITY)  # so that no other size changes
        self._places: dict[Kernel, tuple[Logic, int]] = {}
        self._row_kernels: list[Kernel] = []
        sizes = []
        for logic in map(LogicFile.load, files):
            kernels = kernels_of(logic)
            as_exact = replace(logic, header=self._header)
            for position, kernel in enumerate(kernels):
                self._places[kernel] = (as_exact, position)
            if logic.header.kind in TABLE_KINDS and logic.header.size_length == 4:
                sizes += [row.size[:4] for row in logic.rows]
                self._row_kernels += [kernels[row.position] for row in logic.rows]
        self._logarithms = np.log2(np.array(sizes, np.float32).reshape(-1, 4).clip(1))
        self._present: dict[int, Kernel | None] = {}
        self._written: dict[Kernel, WrittenSolution | None] = {}
        self._stated: dict[Kernel, bool] = {}

    def present(self, choice: Choice) -> Kernel | None:
        """The logic's solution that the library's choice was built from."""
        library, index = choice.library, choice.index
        if library is None or index is None:
            return None
        if index not in self._present:
            self._present[index] = self._built_as(library.solution(index), library.kernel_names[index], choice.row)
        return self._present[index]

    def _built_as(self, record: Record, symbol: str, key: Size) -> Kernel | None:
        """The kernel of a record. It is most likely at the row that gave the choice, whose key may lack the batch.

        That row also settles the parameters that neither a symbol nor a record shows.
        """
        size = (*key[:2], 1, key[2]) if len(key) == 3 else key
        for kernel in chain(self._by_distance(size) if len(size) == 4 else (), self._places):
            written = self._write(kernel)
            if written and written.symbol.keys_spelt_in(symbol) is not None and is_record_of(written, record):
                return kernel if self._can_be_stated(kernel) else None
        return None

    def nearest(self, task: Task, besides: Kernel | None, runnable: _KernelsThatRun) -> Iterator[Kernel]:
        """The kernels that can run the call, by the nearest size of each.

        One run has the same scalars for all its sizes, so kernels that ask for certain scalars or strides are left out.
        """
        for kernel in self._by_distance(task.line.call.size):
            written = None if kernel is besides or kernel.needs.conditions else self._write(kernel)
            if written and runnable.can_run_task(written, task) and self._can_be_stated(kernel):
                yield kernel

    def _by_distance(self, size: Size) -> list[Kernel]:
        """The kernels of the nearest rows, nearest first. Sizes are near where their sides have ratios near 1."""
        offsets = self._logarithms - np.log2(np.array(size, np.float32).clip(1))
        distances = np.einsum("ij,ij->i", offsets, offsets)
        rows = np.arange(len(distances))
        if len(rows) > _NEAREST_ROWS:
            rows = rows[distances <= np.partition(distances, _NEAREST_ROWS)[_NEAREST_ROWS]]
        rows = rows[np.argsort(distances[rows], kind="stable")]
        return list(dict.fromkeys(self._row_kernels[row] for row in rows.tolist()))

    def _write(self, kernel: Kernel) -> WrittenSolution | None:
        """A solution as a build writes it, or None if it does not compile."""
        if kernel not in self._written:
            self._written[kernel] = None
            with suppress(*SOLUTION_ERRORS):
                self._written[kernel] = self._writer.write(kernel)
        return self._written[kernel]

    def _can_be_stated(self, kernel: Kernel) -> bool:
        """Whether a config can give this very solution again."""
        if name := handwritten_kernel(kernel.solution.params):
            # Tensile takes all of such a kernel's parameters from its source, and stops where that lacks them.
            return "ProblemType" in (self._custom_kernels.settings(name) or ())
        if kernel not in self._stated:
            self._stated[kernel] = False
            with suppress(InputError):
                self._stated[kernel] = bool(self.config({kernel: []}))
        return self._stated[kernel]

    def config(self, sizes: dict[Kernel, list[Size]]) -> str:
        benchmarks = [Benchmark(*self._places[kernel], list(dict.fromkeys(own))) for kernel, own in sizes.items()]
        return timed_config(benchmarks)
