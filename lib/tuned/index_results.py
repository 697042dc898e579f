"""Results that name a solution by its index: what each means in its library, as a line of a record."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.formats.index_results import (
    FIRST_NEGATIVE,
    Candidate,
    Flaw,
    IndexResult,
    Numbering,
    Tool,
    counts_downwards,
)
from tunemerge.gemm.datatypes import REDUCED_FLOAT, Dialect, half_names, usual_compute_inputs, without_fnuz
from tunemerge.gemm.workload import LIBRARY_NAMES, Epilogue, WorkloadCall
from tunemerge.installed.indices import Indices, Located
from tunemerge.installed.kernel_names import KernelName, is_same_kernel, symbol_of
from tunemerge.installed.records import Record
from tunemerge.runtime.requests import NotOffered, Request
from tunemerge.tuned.placing import Obstacle, Placer, refusing_condition
from tunemerge.tuned.record import EARLIER_BUILD, Line, LineKind, sides_of, switches_of
from tunemerge.tuned.result_files import Provenance, ResultFile, version_of
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, first_few

_FAULTS_SHOWN = 10
_BIAS_SOURCES = {0: "A", 1: "B", 3: "D"}
_BACKWARDS = {"Gelu": "Dgelu", "Relu": "Drelu"}
_SAME_LIBRARY = "An index holds only in the library that gave it: give that one, which for `apply` may be --from."
UNFIT = (Obstacle.BANNED, Obstacle.CANNOT_RUN, Obstacle.WORKSPACE)  # the search's next candidate may do


class StatedGpu(NamedTuple):
    """What the user says of the hardware and of the calls. A file's own word must agree."""

    architectures: Collection[str] = ()
    cu_count: int | None = None
    workspace: int | None = None


class SearchedLibrary(NamedTuple):
    """The library in which indices are read."""

    placer: Placer
    provenance: Provenance
    name: str  # what messages call it
    tuned: Indices | None = None  # a tuned folder of it, which may have added solutions

    def meanings(self, index: int) -> list[Located]:
        return self.placer.indices.meanings(index) or (self.tuned.meanings(index) if self.tuned else [])


class SearchResult(NamedTuple):
    """A search, with the fastest of its candidates that its call can have."""

    result: IndexResult
    line: Line
    candidate: Candidate
    meant: Located | None  # what the candidate's number or name means, where it was looked up
    solution: Located | Obstacle  # what the line means in the install, with the settings that the search overrode
    passed_over: Obstacle | None = None  # why the search's own winner is not taken

    @property
    def overrides(self) -> tuple[int, int]:
        return self.candidate.split_k, self.candidate.workgroup_mapping

    @property
    def is_found_by_name(self) -> bool:
        return self.line.build == EARLIER_BUILD


class Resolver:
    def __init__(self, placer: Placer, searched: SearchedLibrary, dialect: Dialect, gpu: StatedGpu) -> None:
        self._placer, self._searched, self._dialect, self._gpu = placer, searched, dialect, gpu
        self.defaults: list[Line] = []  # the searches that the library's own choice won; they have no kernel
        self.notes: list[str] = []

    def resolve(self, files: Sequence[ResultFile]) -> list[SearchResult]:
        """Raises `InputError` for each result that this library cannot have given, and that names no kernel."""
        wanted, faults, by_name = [], [], defaultdict(list)
        for file in sorted(files, key=lambda file: file.label):
            gpu = self._gpu_for(file)
            own = list(self._ours(file, gpu))
            timed = [result for result, _ in own] or [each for each in file.results if _is_default(each, self._dialect)]
            doubt = self._searched.provenance.doubt(file, timed, self._dialect) if timed else ""
            if doubt and not (own and all(result.as_candidate().name for result, _ in own)):
                faults.append(
                    f"{file.location}: {doubt}. {_SAME_LIBRARY} Or leave the file out: "
                    "a tuned folder's record keeps what was applied to it."
                )
                continue
            if doubt:
                by_name[doubt].append(file.label)
            wanted += [(result, index, file.label, gpu, bool(doubt)) for result, index in own]
            self.defaults += self._defaults_in(file, gpu)
        results = []
        # By problem, so that each part of the library is read once.
        for result, index, source, gpu, is_foreign in sorted(wanted, key=lambda each: each[0].call.problem):
            try:
                results.append(self._fastest_that_fits(result, index, source, gpu, is_foreign))
            except _NotOfThisLibrary as error:
                faults.append(f"{result.place}: {error}")
        if faults:
            raise InputError(*first_few(faults, _FAULTS_SHOWN, "{} more results are not of this library."))
        for doubt, (first, *others) in by_name.items():
            more = f" So are those of {counted(len(others), 'more file')}." if others else ""
            self.notes.append(f"{first}: {doubt}. Its kernels are looked up by name.{more}")
        return results

    def _gpu_for(self, file: ResultFile) -> StatedGpu:
        """A plan knows what its searches were for."""
        plan, gpu = file.plan, self._gpu
        if not (plan and plan.architecture):
            return gpu
        workspace = plan.workspace if gpu.workspace is None else gpu.workspace
        return StatedGpu(gpu.architectures or [plan.architecture], gpu.cu_count or plan.cu_count, workspace)

    def _ours(self, file: ResultFile, gpu: StatedGpu) -> Iterator[tuple[IndexResult, int]]:
        """The results that name a solution of this kind of library, each with its index."""
        counts_down = any(map(_shows_negative_numbering, file.results))
        # A table may hold results for several GPUs. One that has none for the chosen GPU is the wrong file.
        has_chosen_gpu = any(each.origin.architecture in gpu.architectures for each in file.results)
        passed_over: Counter[str] = Counter()
        for result in file.results:
            meaning, architecture = _meaning(result, counts_down, gpu), result.origin.architecture
            if result.flaw:
                passed_over[result.flaw] += result.flaw == Flaw.FAILED  # the reader has named any other
            elif isinstance(meaning, str):
                passed_over[meaning] += 1
            elif meaning[0] != self._dialect:
                passed_over[f"whose solution is {LIBRARY_NAMES[meaning[0]]}'s, for that library's own folder"] += 1
            elif architecture and has_chosen_gpu and architecture not in gpu.architectures:
                passed_over[f"for {architecture}"] += 1
            else:
                yield _on_the_planned_gpu(result, file), meaning[1]
        for why, count in (+passed_over).items():
            self.notes.append(f"{file.label}: passed over {counted(count, 'result')} {why}.")

    def _defaults_in(self, file: ResultFile, gpu: StatedGpu) -> Iterator[Line]:
        for result in file.results:
            if _is_default(result, self._dialect):
                with suppress(_NotOfThisLibrary):  # it is for another GPU
                    architecture = self._only_architecture(result, gpu)
                    cu_count = gpu.cu_count or result.origin.cu_count
                    yield self._line(result, result.call, file.label, Request(architecture, cu_count=cu_count))

    def _fastest_that_fits(
        self, result: IndexResult, index: int, source: str, gpu: StatedGpu, is_foreign: bool
    ) -> SearchResult:
        winner, *others = result.candidates()
        name = result.as_candidate().name
        if name and not any(name in _names(each.record) for each in self._searched.meanings(index)):
            is_foreign = True
        first = self._looked_up(result, winner, None if is_foreign else index, source, gpu)
        if not isinstance(first.solution, Obstacle) or first.solution not in UNFIT:
            return first
        for candidate in others:
            if candidate.name or not is_foreign:
                found = self._looked_up(result, candidate, None if is_foreign else candidate.number, source, gpu)
                if not isinstance(found.solution, Obstacle):
                    return found._replace(passed_over=first.solution)
        return first

    def _looked_up(
        self, result: IndexResult, candidate: Candidate, index: int | None, source: str, gpu: StatedGpu
    ) -> SearchResult:
        """A candidate with its solution, found by its index or, without one, by its name."""
        stated, chosen = result.origin.architecture, gpu.architectures
        if stated and chosen and stated not in chosen:
            raise _NotOfThisLibrary(f"was tuned on {stated}, and not on {', '.join(chosen)}. Name that architecture.")
        if gpu.cu_count and result.origin.cu_count not in (None, gpu.cu_count):
            raise _NotOfThisLibrary(
                f"was tuned on {result.origin.cu_count} CUs, and not on {gpu.cu_count}. Correct that."
            )
        if index is None:
            line, meant = self._by_name(result, candidate.name, source, gpu)
        else:
            line, meant = self._by_index(result, index, source, gpu)
        kernel = line.kernel.launched_with(globalSplitU=candidate.split_k, workGroupMapping=candidate.workgroup_mapping)
        line = replace(
            line, kernel=kernel if meant else line.kernel, efficiency=candidate.gflops, workspace=gpu.workspace
        )
        return SearchResult(result, line, candidate, meant, self._placer.place(line) if meant else self._why_not(line))

    def _why_not(self, line: Line) -> Obstacle:
        found = self._placer.place(line)
        return found if isinstance(found, Obstacle) else Obstacle.SEVERAL

    def _by_index(self, result: IndexResult, index: int, source: str, gpu: StatedGpu) -> tuple[Line, Located]:
        searched, stated = self._searched, result.origin.architecture
        if not (meanings := searched.meanings(index)):
            raise _NotOfThisLibrary(f"names solution {index}, which {searched.name} lacks. {_SAME_LIBRARY}")
        architecture, solutions = self._on_architecture(index, meanings, [stated] if stated else gpu.architectures)
        complaints = []
        for solution in solutions:
            line = self._line_for(
                solution, searched.placer, result, source, Request(architecture, cu_count=gpu.cu_count)
            )
            if isinstance(line, Line):
                return replace(line, build=searched.placer.install.build(architecture)), solution
            complaints.append(line)
        raise _NotOfThisLibrary(f"solution {index} of {searched.name} {complaints[0]}. {_SAME_LIBRARY}")

    def _by_name(self, result: IndexResult, name: str, source: str, gpu: StatedGpu) -> tuple[Line, Located | None]:
        request = Request(self._only_architecture(result, gpu), cu_count=gpu.cu_count or result.origin.cu_count)
        bare = replace(self._line(result, result.call, source, request), kernel=KernelName(name), build=EARLIER_BUILD)
        # The runtime tries the parts for the GPU's own CU count first.
        found = sorted(self._placer.find(bare), key=lambda each: each.place.hardware.get("CUCount") != bare.cu_count)
        lines = [(self._line_for(each, self._placer, result, source, request), each) for each in found]
        fitting = [(line, each) for line, each in lines if isinstance(line, Line)]
        if not fitting or not all(is_same_kernel(fitting[0][1].record, each.record) for _, each in fitting):
            return bare, None
        if not self._placer.kernels.is_surely(bare.kernel, fitting[0][1]):
            return bare, None
        return replace(fitting[0][0], build=EARLIER_BUILD), fitting[0][1]

    def _only_architecture(self, result: IndexResult, gpu: StatedGpu) -> str:
        stated = result.origin.architecture
        possible = [stated] if stated else sorted(gpu.architectures or self._placer.architectures)
        if len(possible) > 1:
            raise _NotOfThisLibrary("could be for several GPUs. Give the one with --architecture.")
        if possible[0] not in self._placer.architectures:
            raise _NotOfThisLibrary(
                f"was tuned on {possible[0]}, which the library does not serve. Give its own library."
            )
        return possible[0]

    def _on_architecture(
        self, index: int, meanings: Sequence[Located], wanted: Collection[str]
    ) -> tuple[str, list[Located]]:
        by_architecture = defaultdict(list)
        for each in meanings:
            for architecture in [each.place.architecture] if each.place.architecture else wanted:
                by_architecture[architecture].append(each)
        possible = sorted(name for name in by_architecture if name in wanted or not wanted)
        if len(possible) == 1:
            return possible[0], by_architecture[possible[0]]
        if possible or not by_architecture:
            raise _NotOfThisLibrary(f"solution {index} could be for several GPUs. Give the one with --architecture.")
        raise _NotOfThisLibrary(
            f"solution {index} of {self._searched.name} is for {', '.join(sorted(by_architecture))}, and not for "
            f"{', '.join(wanted)}. {_SAME_LIBRARY}"
        )

    def _line_for(self, solution: Located, owner: Placer, result: IndexResult, source: str, gpu: Request) -> Line | str:
        """Or why the solution, which is of the owner's library, cannot be the one that the result means."""
        record, own_count = solution.record, solution.place.hardware.get("CUCount")
        gpu = gpu._replace(cu_count=gpu.cu_count or result.origin.cu_count or own_count)
        if own_count not in (None, gpu.cu_count):
            return f"is for GPUs with {own_count} CUs"
        logged = _as_the_solution_shows(result, record)
        try:
            call = owner.call(logged, gpu)
        except NotOffered as error:
            return f"cannot be for this call, since the library {error}".rstrip(".")
        if refusing := refusing_condition(record, call, logged.size):
            return f"is for another problem type: its {refusing} does not fit the call"
        return replace(self._line(result, logged, source, gpu, owner), kernel=owner.kernels.name_of(solution))

    def _line(
        self, result: IndexResult, logged: WorkloadCall, source: str, gpu: Request, owner: Placer | None = None
    ) -> Line:
        """A line without a kernel. It has the call in the library's own words, so that all tools agree."""
        found = (owner or self._placer).installed(gpu).look_up(logged._replace(library=None))
        types, transposes = (
            (logged.types, logged.transposes)
            if isinstance(found, NotOffered)
            else (found[0].types, found[0].transposes)
        )
        if not (types and transposes):
            raise _NotOfThisLibrary("does not state its types and transposes. Give what the tuning tool wrote.")
        return Line(
            entry=LineKind.SEARCH,
            architecture=gpu.architecture,
            cu_count=gpu.cu_count,
            transposes=transposes,
            types=types,
            call=switches_of(logged),
            sides=sides_of(logged.size),
            kernel=KernelName(""),
            efficiency=result.gflops,
            source=source,
            tool=result.tool,
            version=str(version_of(result, self._dialect)),
        )


class _NotOfThisLibrary(Exception):
    pass


def _names(record: Record) -> tuple[str, str]:
    return record["name"], symbol_of(record)


def _on_the_planned_gpu(result: IndexResult, file: ResultFile) -> IndexResult:
    """Takes a plan's result as from the planned GPU, which its shard has checked."""
    plan, origin = file.plan, result.origin
    if not plan:
        return result
    architecture, cu_count = origin.architecture or plan.architecture, origin.cu_count or plan.cu_count
    return replace(result, origin=replace(origin, architecture=architecture, cu_count=cu_count))


def _is_default(result: IndexResult, dialect: Dialect) -> bool:
    """rocBLAS has numbers for its own choice, and for the kernels that are built into it."""
    is_built_in = result.numbering == Numbering.ROCBLAS and FIRST_NEGATIVE < (result.number or 0) <= 0
    return not result.flaw and (result.numbering == Numbering.DEFAULT or (is_built_in and dialect == "tensile"))


def _shows_negative_numbering(result: IndexResult) -> bool:
    is_negative = result.numbering == Numbering.ROCBLAS and (result.number or 0) <= FIRST_NEGATIVE
    return is_negative or counts_downwards(result.origin.rocblas_version)


def _meaning(result: IndexResult, counts_down: bool, gpu: StatedGpu) -> tuple[Dialect, int] | str:
    """The library and the index, or why there is none."""
    number = result.number
    if number is None or result.numbering in (Numbering.DEFAULT, Numbering.OTHER):
        return f"whose winner is of {result.backend}" if result.backend else "whose winner is the default"
    if result.numbering == Numbering.HIPBLASLT:
        return ("tensilelite", number) if number >= 0 else "whose winner is the default"
    if number <= FIRST_NEGATIVE:
        return "tensile", FIRST_NEGATIVE - number
    if number <= 0:
        return "whose winner is the default or a built-in kernel"
    # Where rocBLAS counts its own solutions downwards, or hands its calls on, a positive number is hipBLASLt's.
    architectures = [result.origin.architecture] if result.origin.architecture else gpu.architectures
    hands_on = bool(architectures) and all(name.startswith("gfx12") for name in architectures)
    is_handed_on = result.numbering == Numbering.ROCBLAS and (counts_down or hands_on)
    return "tensilelite" if is_handed_on else "tensile", number - 1


def _as_the_solution_shows(result: IndexResult, record: Record) -> WorkloadCall:
    """The result's call, with what its tool does not print.

    No column of hipblaslt-bench tells of --gradient, --bias_source, --use_e or --compute_input_type.
    """
    call, problem = result.call, record["problemType"]
    if call.is_strided is None:
        call = call._replace(is_strided=bool(problem["stridedBatched"]))
    if result.tool not in (Tool.HIPBLASLT_BENCH, Tool.TUNING_FILE):
        return call
    epilogue = (call.epilogue or Epilogue())._replace(aux=bool(problem.get("useE")))
    if problem.get("useGradient"):
        epilogue = epilogue._replace(
            bias_gradient=epilogue.bias and _BIAS_SOURCES[problem["biasSrcWhiteList"][0]],
            activation=_BACKWARDS.get(epilogue.activation or "", epilogue.activation),
        )
    inputs = call.compute_inputs
    if not inputs and problem.get("computeInputType", REDUCED_FLOAT) != REDUCED_FLOAT:
        own = half_names(without_fnuz(problem["computeInputType"]))
        inputs = None if own in usual_compute_inputs(problem["aType"], problem["bType"]) else own
    return call._replace(epilogue=epilogue, compute_inputs=inputs)
