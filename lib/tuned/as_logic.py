"""Results by index as rows of a tree's own solutions, so that they can be merged and sent upstream."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import problem_key
from tunemerge.installed.install import Install
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.recognise import Recogniser, SameSolution
from tunemerge.installed.records import Record
from tunemerge.installed.tables import UNMEASURED
from tunemerge.library import reader
from tunemerge.logic.edit import adopt, edit_solution
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import DEFAULT_METRIC, Header, Logic, Row, Solution
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tuned.record import Line
from tunemerge.tuned.searches import Winner
from tunemerge.util.errors import Faults
from tunemerge.util.packing import pack


class Converted(NamedTuple):
    """The results of one file for one table."""

    source: str
    like: LogicFile  # a base file of its problem, whose name suits it
    logic: Logic


class _InTheBase(NamedTuple):
    file: LogicFile
    logic: Logic
    solution: Solution


def as_logic(
    winners: Sequence[Winner],
    base: Sequence[LogicFile],
    install: Install,
    target: Target,
    custom_kernels: CustomKernels,
    faults: Faults,
) -> list[Converted]:
    """A result whose solution the base lacks goes to `faults`."""
    found = dict(_solutions(winners, base, install, target, custom_kernels))
    groups: dict[tuple[str, LogicFile, Header], list[tuple[Winner, _InTheBase]]] = defaultdict(list)
    for each in winners:
        own = found.get(_content(each.solution.record))
        like = own and _model_for(each.line, own.file, base)
        if own and like:
            header = replace(like.header, kind=Kind.EQUALITY, metric=DEFAULT_METRIC, uses_kd_tree=False)
            groups[each.line.source, like, header].append((each, own))
        else:
            faults.messages.append(
                f"{each.search.result.place}: the base has no logic for {each.line.architecture} with solution "
                f"{each.solution.solution_index} of the source's library. Use the base that the library was built "
                "from, or put the results into the library itself with `tunemerge apply`."
            )
    return [Converted(source, like, _logic(header, own)) for (source, like, header), own in groups.items()]


def _content(record: Record) -> bytes:
    """A key that is equal for the records of one solution in several files."""
    return pack(
        [record[key] for key in ("name", "problemType", "hardwarePredicate", "problemPredicate", "sizeMapping")]
    )


def _solutions(
    winners: Sequence[Winner],
    base: Sequence[LogicFile],
    install: Install,
    target: Target,
    custom_kernels: CustomKernels,
) -> Iterator[tuple[bytes, _InTheBase]]:
    """Each wanted record's content, with the first solution of the base that is built into it."""
    wanted = defaultdict(set)
    for each in winners:
        wanted[each.solution.place.file_name].add(_content(each.solution.record))
    parts, by_file = PartFinder(install, target), defaultdict(list)
    for file in base:
        if file.header.dialect == target.dialect:
            for file_name in wanted.keys() & parts.installed(file.header):
                by_file[file_name].append(file)
    for file_name, contents in sorted(wanted.items()):
        library = reader.read_library(install.files[file_name])
        recogniser = Recogniser(library, target, custom_kernels)
        for file in by_file[file_name]:
            logic = file.load() if contents else Logic(header=file.header)
            for kernel in kernels_of(logic):
                found = recogniser.recognise(kernel) if contents else None
                if isinstance(found, SameSolution):
                    content = _content(library.solution(found.solution_index))
                    if content in contents:
                        contents.remove(content)
                        yield content, _InTheBase(file, logic, kernel.solution)


def _model_for(line: Line, file: LogicFile, base: Sequence[LogicFile]) -> LogicFile | None:
    """The file whose hardware the row is for: the runtime tries the GPU's own CU count first."""
    header = file.header
    problem = problem_key(header.problem, header.dialect)
    alike = [
        other
        for other in (file, *base)
        if other.header.architecture == line.architecture
        and other.header.cu_count in (line.cu_count, None)
        and problem_key(other.header.problem, other.header.dialect) == problem
        and (other.header.fp16_alt, other.header.fp16_alt_round) == (header.fp16_alt, header.fp16_alt_round)
        and (header.architecture == FALLBACK or other.header.real_chips == header.real_chips)
    ]
    return min(alike, key=lambda other: other.header.cu_count is None, default=None)


def _logic(header: Header, results: Sequence[tuple[Winner, _InTheBase]]) -> Logic:
    empty = Logic(header=header)
    positions: dict[tuple[Solution, int, int], int] = {}
    solutions: list[Solution] = []
    rows = set()
    for winner, own in results:
        result = winner.search.candidate
        key = (own.solution, *winner.search.overrides)
        if key not in positions:
            positions[key] = len(solutions)
            # Where the search overrode a launch setting, that is the solution which it timed.
            overrides = {"GlobalSplitU": result.split_k, "WorkGroupMapping": result.workgroup_mapping}
            changes = {name: value for name, value in overrides.items() if value} | {"SolutionIndex": len(solutions)}
            solutions.append(edit_solution(adopt(own.solution, own.logic, empty), changes))
        rows.add((winner.line.size, positions[key]))
    return replace(empty, solutions=tuple(solutions), rows=tuple(Row(*row, UNMEASURED) for row in sorted(rows)))
