"""A workload's coverage in two versions of a tree, on each GPU that the tree has logic for."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.hardware import FALLBACK, without_revision
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.runtime.coverage import each_covered
from tunemerge.runtime.coverage_records import CallChange, GpuCoverage, Match, Service
from tunemerge.runtime.in_memory import selector_of_tree
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import NOTHING_STATED, Program, Request, problems_in
from tunemerge.targets.base import MALFORMED
from tunemerge.targets.rocblas_defaults import BEFORE_ROCM_7
from tunemerge.util.cache import Key
from tunemerge.util.errors import InputError


class Gpu(NamedTuple):
    revision: str
    cu_count: int  # 0 for any that has no tables of its own
    is_apu: bool
    chip_id: str

    @classmethod
    def of(cls, header: Header) -> "Gpu":
        return cls(header.revision, header.cu_count or 0, bool(header.is_apu), min(header.real_chips, default=""))

    def __str__(self) -> str:
        details = [self.cu_count and f"{self.cu_count} CUs", self.is_apu and "APU", self.chip_id]
        return f"{self.revision} ({', '.join(map(str, filter(None, details)))})" if any(details) else self.revision

    def request(self, program: Program) -> Request:
        return Request(
            without_revision(self.revision),
            cu_count=self.cu_count or None,
            is_apu=self.is_apu,
            chip_id=self.chip_id or None,
            workspace=program.workspace,
            allows_atomics=program.allows_atomics,
            rocblas=program.rocblas or BEFORE_ROCM_7,  # logic has no install, and is judged as Tensile tunes it
        )

    def may_use(self, header: Header) -> bool:
        return (
            header.revision in (self.revision, FALLBACK)
            and header.cu_count in (None, self.cu_count)
            and header.is_apu in (None, self.is_apu)
        )


class _CoverageKey(Key, frozen=True):
    gpu: Gpu
    trees: list[list[tuple[str, str]]]  # the paths and digests of the GPU's files, before and after
    calls: list[tuple[WorkloadCall, int]]
    program: Program
    target: str
    custom_kernels: str


class _ServedCall(NamedTuple):
    """What one version of a tree gives a call."""

    service: Service
    kernel: str = ""  # its name, which spells every parameter
    problem: str = ""


class CoverageChange:
    """Compares a workload's coverage in two versions of a tree, given the files that each builds."""

    def __init__(
        self,
        compiler: Compiler,
        old: Sequence[LogicFile],
        new: Sequence[LogicFile],
        calls: Mapping[WorkloadCall, int],
        program: Program = NOTHING_STATED,
    ) -> None:
        self._compiler, self._trees, self._calls, self._program = compiler, (old, new), calls, program
        self.gpus = sorted({Gpu.of(file.header) for file in (*old, *new) if file.header.architecture != FALLBACK})

    def on(self, gpus: Iterable[Gpu]) -> list[GpuCoverage]:
        """The coverage on each of these GPUs, but for those that have a kernel for no call."""
        compiler, found = self._compiler, []
        for gpu in gpus:
            old, new = ([file for file in tree if gpu.may_use(file.header)] for tree in self._trees)
            versions = [_versions(old), _versions(new)]
            calls = list(self._calls.items())
            key = _CoverageKey(
                gpu, versions, calls, self._program, compiler.target_name, compiler.custom_kernels.digest
            )
            found.append(compiler.cache.memo(key, GpuCoverage, partial(self._on, gpu, old, new)))
        return [each for each in found if each.calls or each.unknown]

    def _on(self, gpu: Gpu, old: list[LogicFile], new: list[LogicFile]) -> GpuCoverage:
        try:
            calls = self._with_problems(gpu, old, new)
            before, after = (self._served_calls(gpu, tree, list(calls)) for tree in (old, new))
        except (InputError, *MALFORMED):  # an installed release may hold what no target can compile
            return GpuCoverage(str(gpu), [], f"its logic is beyond {self._compiler.target_name}")
        if not any(served.problem for served in (*before, *after)):
            return GpuCoverage(str(gpu), [])
        lines: dict[tuple[object, ...], CallChange] = {}
        for (call, count), was, now in zip(calls.items(), before, after, strict=True):
            problem = now.problem or was.problem or call.problem
            is_known = all(each.service.match.is_followed for each in (was, now))
            line = CallChange(call.size, problem, 0, 0, was.service, now.service, is_known and was.kernel != now.kernel)
            line = lines.setdefault((call.size, problem, was, now), line)
            line.calls += count
            line.work += float(call.flops * count)
        return GpuCoverage(str(gpu), sorted(lines.values(), key=lambda line: (-line.work, line.size, line.problem)))

    def _with_problems(self, gpu: Gpu, old: list[LogicFile], new: list[LogicFile]) -> Counter[WorkloadCall]:
        """The calls. One that states no types or no transposes counts for each changed problem that it fits."""
        unchanged = set(_versions(old)) & set(_versions(new))
        changed = {file.path: file for file in (*old, *new) if (file.path, file.digest) not in unchanged}
        calls = Counter({call: count for call, count in self._calls.items() if call.types and call.transposes})
        bare = {call: count for call, count in self._calls.items() if call not in calls}
        offers = []
        if changed and bare:
            offers = problems_in(selector_of_tree(self._compiler, list(changed.values())).root)
        problems = list(dict.fromkeys((offer.types, offer.transposes) for offer in offers))
        for call, count in bare.items():
            for types, transposes in problems:
                if call.transposes in (None, transposes) and types.fits(call.types or types):
                    calls[call._replace(types=types, transposes=transposes)] += count
        return calls

    def _served_calls(self, gpu: Gpu, tree: list[LogicFile], calls: list[WorkloadCall]) -> list[_ServedCall]:
        """What a tree gives each call. The results hold on to no library, so that only one version is in memory."""
        if not tree or not calls:
            return [_ServedCall(Service(Match.NONE))] * len(calls)
        installed = LibraryOnGpu(selector_of_tree(self._compiler, tree), gpu.request(self._program))
        return [
            _ServedCall(
                Service(line.match, line.choice.row, line.tile, line.fill),
                line.choice.name,
                line.problem if line.offer else "",
            )
            for line in each_covered(installed, calls)
        ]


def _versions(tree: Iterable[LogicFile]) -> list[tuple[str, str]]:
    return [(file.path, file.digest) for file in tree]
