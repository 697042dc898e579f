"""Putting the groups of one benchmark run together: one speed for each size and kernel."""

import hashlib
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import islice
from statistics import median, median_high
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.size import Size
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import adopt, edit_solution
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.kernels import NAME_KEYS, Kernel, kernel_id
from tunemerge.logic.model import Header, Logic, Solution, is_measured
from tunemerge.measurements.benchmark_files import (
    DamagedError,
    SpeedTable,
    exact_sizes,
    parse_each,
    read_table,
    reading,
    solution_texts,
)
from tunemerge.merging.runs import ABSENT_DATA, FAILED, FOREIGN_DATA, MADE_UP_DATA, UNTIMED, BenchmarkRun, Gap, Timings
from tunemerge.targets.base import MALFORMED, NotCompilableError
from tunemerge.targets.choices import FOLLOWING_FROM_OTHERS, may_be_a_choice
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.frozen import FrozenMap

# A config gives these through the matrix instruction.
_TILES = frozenset({"MatrixInstruction", "MIBlock", "MIWaveGroup", "MIWaveTile"})
# The kernel writer's findings, the layout of the arguments, which a config cannot state, and what `retune` sets.
_NOT_TELLING = frozenset("CUOccupancy MathClocksUnrolledLoop MaxVgprNumber InternalSupportParams NoReject".split())
_NO_CUSTOM_KERNELS = CustomKernels()
_BATCH = 200  # solutions that are parsed together
_MOST_KNOWN = 100_000
_INDEX = re.compile(r"\n  SolutionIndex: \d+")
_LOST_DIGIT = 3  # a last number that is so many times below its size's best is taken to be cut off
_SAME_UNIT = 0.1  # repeats of one kernel differ by less than this fraction
# TensileLite's kernel writer reports these. Its data has what it found, and its logic has them reset to these values.
_WRITERS_FINDINGS = {"CUOccupancy": -1, "MathClocksUnrolledLoop": 0}
_ADDED_BY_ANALYSIS = frozenset({*NAME_KEYS, "SolutionIndex", "SolutionUID"})


# Knowing a stored kernel among those that a run timed, although a later Tensile wrote them. Tensile derives each
# solution anew, for a run as for a library, and adds and drops keys from release to release. So hardly a shipped
# kernel keeps its id in a run. What stays is the value that each choice has after the derivation.
class TimedKernels:
    """The ids of a run's kernels, by their likeness. Both headers are of one problem."""

    def __init__(self, run: Header, base: Header) -> None:
        self._header, self._target = run, target_for(run, base)
        self._ids: dict[str, tuple[str, ...]] = {}
        self._asked: WeakKeyDictionary[Kernel, Sequence[str]] = WeakKeyDictionary()

    def add(self, name: str, its_likeness: str) -> None:
        if name not in (names := self._ids.get(its_likeness, ())):
            self._ids[its_likeness] = (*names, name)

    def like(self, kernel: Kernel) -> Sequence[str]:
        if kernel not in self._asked:
            as_stored = self._ids.get(likeness(kernel))
            self._asked[kernel] = as_stored or self._ids.get(likeness(self._derived(kernel)), ())
        return self._asked[kernel]

    def _derived(self, kernel: Kernel) -> Kernel:
        header, target = self._header, self._target
        try:
            state = target.translate(kernel.solution.params, header, target.problem(header), _NO_CUSTOM_KERNELS).state
        except (NotCompilableError, *MALFORMED):  # a file that is not in the library is merged all the same
            return kernel
        # A target also leaves there what only names need: keys with an @, None, and a mapping's class for its value.
        settled = {key: value for key, value in state.items() if "@" not in key and value is not None}
        settled.pop("WorkGroupMappingXCC", None)
        return Kernel(Solution({**kernel.solution.params, **settled}), header)


def likeness(kernel: Kernel) -> str:
    """The likeness of a kernel that is derived already, as those of a run are."""
    dialect, params = kernel.header.dialect, kernel.solution.params
    if name := params.get("CustomKernelName"):
        return str(name)
    known = solution_defaults(dialect)
    choices = {key: value for key, value in kernel.identity if _counts(key, dialect) and (value or key in known)}
    if params.get("MatrixInstruction"):
        choices.pop("ThreadTile", None)  # the instruction's tiles take its place
    if choices.get("MACInstruction") == "MAC":  # the former name
        choices["MACInstruction"] = "MAD"
    return kernel_id(frozenset(choices.items()))


@cache
def _counts(key: str, dialect: Dialect) -> bool:
    if key in _TILES:
        return True
    is_choice = key in solution_defaults(dialect) or may_be_a_choice(key, dialect)
    return is_choice and key not in _NOT_TELLING and key not in FOLLOWING_FROM_OTHERS


class _BenchmarkGroup(NamedTuple):
    table_path: str
    solutions_path: str
    kernels: list[str]  # the id of each column
    table: SpeedTable


def read_run(paths: Sequence[str], partial: Logic, base: Logic) -> BenchmarkRun | Gap:
    """`paths` are the groups' files. Kernels get the ids that they would have in `base`."""
    by_name = {path.lower(): path for path in paths}
    reader = _RunReader(partial, base)
    groups = []
    try:
        for stem in sorted({os.path.splitext(name)[0] for name in by_name}):
            table, solutions = by_name.get(f"{stem}.csv"), by_name.get(f"{stem}.yaml")
            if not solutions:
                return Gap("lacks its solutions file (.yaml)", table or "")
            with reading(solutions):
                if reader.is_of_this_problem(solutions) and table:
                    groups.append(reader.group(table, solutions))
        with reading(""):
            return reader.run(groups) if groups else ABSENT_DATA
    except DamagedError as error:
        return error.gap


def timed_solutions(paths: Sequence[str], partial: Logic) -> Iterator[Solution]:
    """All that a run tried, one at a time. `read_run` must have found its files whole."""
    reader = _RunReader(partial, partial)
    for path in filter(files.is_yaml, paths):
        if reader.is_of_this_problem(path):
            for texts in _batches(path):
                yield from _parsed(texts)


def _batches(path: str) -> Iterator[list[str]]:
    texts = solution_texts(path)
    while batch := list(islice(texts, _BATCH)):
        yield batch


def _parsed(texts: list[str]) -> list[Solution]:
    return [_as_in_logic(Solution(each.params)) for each in parse_each(texts)]


@lru_cache(maxsize=1)
def _known_solutions(_dialect: Dialect, _defaults: FrozenMap) -> dict[bytes, tuple[str, str]]:
    """Each solution's id and its likeness in a base of this sort, by the digest of its text."""
    return {}


class _RunReader:
    def __init__(self, partial: Logic, base: Logic) -> None:
        self._partial, self._base = partial, base
        self._of_data = Logic(header=partial.header)  # the data has no DefaultSolution
        self._timed = TimedKernels(partial.header, base.header)

    def _kernel(self, solution: Solution, source: Logic) -> Kernel:
        if self._base.defaults:
            solution = adopt(Solution(solution.params), source, self._base)
        return Kernel(solution, source.header)

    def _enlist(self, texts: list[str]) -> list[str]:
        """The ids of these solutions. The shards of a run try the same kernels, so each is parsed only once."""
        known = _known_solutions(self._partial.header.dialect, self._base.defaults)
        if len(known) > _MOST_KNOWN:
            known.clear()
        digests = [hashlib.sha256(_INDEX.sub("", text).encode()).digest() for text in texts]
        new = {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in known}
        for digest, solution in zip(new, _parsed(list(new.values())), strict=True):
            kernel = self._kernel(solution, self._of_data)
            known[digest] = kernel.id, likeness(kernel)
        for digest in digests:
            self._timed.add(*known[digest])
        return [known[digest][0] for digest in digests]

    def is_of_this_problem(self, path: str) -> bool:
        first = parse_each(list(islice(solution_texts(path), 1)))
        return not foreign_solutions(Logic(header=self._partial.header, solutions=tuple(first)))

    def group(self, table_path: str, solutions_path: str) -> _BenchmarkGroup:
        with reading(table_path):
            if os.path.getsize(table_path) > files.MAX_FILE_BYTES:
                raise DamagedError("has a .csv of more than 256 MiB")
            table = read_table(table_path)
        kernels: list[str] = []
        texts: list[str] = []
        for texts in _batches(solutions_path):
            kernels += self._enlist(texts)
        if not texts or self._ends_early(*_parsed(texts[-1:])):
            raise DamagedError("is cut off before the end of its solutions")
        # Columns go by position, so one too few on either side would give every kernel its neighbour's speed.
        if len(kernels) < len(table.names):
            raise DamagedError("has fewer solutions than its table has columns")
        if len(kernels) > len(table.names):
            raise DamagedError("has fewer columns than the run has solutions", table_path)
        length = self._partial.header.size_length
        timed = {line.size[:length] for line in table.lines}
        if not timed or any(size[:length] not in timed for size in exact_sizes(solutions_path)):
            raise DamagedError("is cut off before the run's last size", table_path)
        return _BenchmarkGroup(table_path, solutions_path, kernels, table)

    def _ends_early(self, solution: Solution) -> bool:
        """Tensile sorts a solution's keys, so one that is cut off ends before those of the logic do."""
        return _last_key(solution) < min(map(_last_key, self._partial.solutions), default="")

    def run(self, groups: Sequence[_BenchmarkGroup]) -> BenchmarkRun | Gap:
        timings, spreads = _timings(groups, self._timed)
        for group in groups:
            if _has_lost_digits(group, timings):
                return Gap("is cut off within its last number", group.table_path)
        if _are_made_up(list(timings.values())):
            return MADE_UP_DATA
        partial = self._partial
        length = partial.header.size_length
        by_size = defaultdict(list)
        for size in sorted(timings):
            by_size[size[:length]].append(timings[size])
        noise = median(spreads) if spreads else None
        run = BenchmarkRun({size: tuple(own) for size, own in by_size.items()}, None, noise)
        kernels = [self._kernel(solution, partial) for solution in partial.solutions]
        timed = ((row, each) for row in partial.rows for each in run.at(row.size, length))
        rows = [(row, each.id_of(kernels[row.position]), each) for row, each in timed]
        rows = [(row, kernel, each) for row, kernel, each in rows if kernel in each.columns]
        if partial.rows and not rows:  # a run in which every kernel failed has none
            return FOREIGN_DATA
        unit = _unit([(row.efficiency, each.reported(kernels[row.position])) for row, _, each in rows])
        missed = {row.size: each for row, kernel, each in rows if _has_missed_the_fastest(kernel, each)}
        solutions = dict(_solutions(groups, {each.fastest for each in missed.values()}))
        fastest = {size: (solutions[each.fastest], each.speed(each.fastest)) for size, each in missed.items()}
        return BenchmarkRun(run.timings, unit, noise, fastest)


def _as_in_logic(solution: Solution) -> Solution:
    return edit_solution(solution, {key: value for key, value in _WRITERS_FINDINGS.items() if key in solution.params})


def _last_key(solution: Solution) -> str:
    return max(solution.params.keys() - _ADDED_BY_ANALYSIS, default="")


def _timings(groups: Sequence[_BenchmarkGroup], timed: TimedKernels) -> tuple[dict[Size, Timings], list[float]]:
    """A run's timings, and the typical difference between the repeats of each size that has any."""
    lines: dict[Size, list[tuple[int, array[float]]]] = defaultdict(list)
    for number, group in enumerate(groups):
        for line in group.table.lines:
            lines[line.size].append((number, line.speeds))
    layouts: dict[tuple[int, ...], _CellGrid] = {}
    timings, spreads = {}, []
    for size, own in lines.items():
        numbers = tuple(number for number, _ in own)
        if numbers not in layouts:
            layouts[numbers] = _CellGrid([groups[number].kernels for number in numbers])
        layout = layouts[numbers]
        speeds, spread = layout.medians([speeds for _, speeds in own])
        leaders = {}
        for number, repeat in own:
            column = int(np.argmax(repeat))
            if repeat[column] > 0:
                leaders[groups[number].kernels[column]] = float(f"{repeat[column]:.7g}")
        fastest = layout.kernels[int(speeds.argmax())] if speeds.max() > 0 else ""
        kept = own[0][1] if layout.is_one_line else array("f", speeds.tobytes())
        timings[size] = Timings(size, layout.columns, kept, fastest, leaders, timed.like)
        spreads += [] if spread is None else [spread]
    return timings, spreads


class _CellGrid:
    """Where the cells of a size's lines go, in a grid with a column for each kernel and a row for each repeat."""

    def __init__(self, lines: Sequence[Sequence[str]]) -> None:
        repeats: dict[str, int] = {}
        rows = []
        for kernels in lines:
            for kernel in kernels:
                rows.append(repeats.get(kernel, 0))
                repeats[kernel] = rows[-1] + 1
        self.kernels = list(repeats)
        self.columns = {kernel: column for column, kernel in enumerate(self.kernels)}
        self._places = np.array(rows), np.array([self.columns[kernel] for kernels in lines for kernel in kernels])
        self._depth = max(repeats.values())
        self.is_one_line = len(lines) == self._depth == 1

    def medians(self, lines: Sequence["array[float]"]) -> tuple[NDArray[np.float32], float | None]:
        cells = np.concatenate(lines)
        if self._depth == 1:
            return cells, None
        grid = np.zeros((self._depth, len(self.kernels)), np.float32)
        grid[self._places] = cells
        both = np.minimum(grid[0], grid[1]) > 0
        first, second = grid[0, both], grid[1, both]
        spread = float(np.median(2 * abs(first - second) / (first + second))) if both.any() else None
        grid.sort(axis=0)  # which puts a failure first, and the real speeds last
        counts = np.maximum((grid > 0).sum(axis=0), 1)
        columns = np.arange(len(self.kernels))
        start = self._depth - counts
        middle = grid[start + (counts - 1) // 2, columns] / 2 + grid[start + counts // 2, columns] / 2
        return np.where(grid[0] < UNTIMED, FAILED, middle).astype(np.float32), spread


def _has_lost_digits(group: _BenchmarkGroup, timings: Mapping[Size, Timings]) -> bool:
    """An editor may drop the last line end too, so that alone does not show a cut."""
    size, speeds = group.table.lines[-1]
    best = max(timings[size].leaders.values(), default=0)
    return not group.table.has_line_end and 0 <= speeds[-1] * _LOST_DIGIT < best


def _are_made_up(timings: Sequence[Timings]) -> bool:
    """A run without a GPU gives all kernels of a size one speed."""
    firsts = []
    has_ties = False
    for each in timings:
        speeds = np.asarray(each.speeds)
        speeds = speeds[speeds > 0]
        if len(speeds) and speeds.min() != speeds.max():
            return False
        firsts += speeds[:1].tolist()
        has_ties |= len(speeds) > 1
    return has_ties or (len(firsts) > 1 and len(set(firsts)) == 1)


def _unit(pairs: Sequence[tuple[float, float]]) -> float | None:
    """A run's unit, from the logic's and the data's figures. Logic rounds, so their larger half counts."""
    measured = sorted((figure, speed) for figure, speed in pairs if is_measured(figure) and speed > 0)
    if not measured:
        return None
    unit = median_high(figure / speed for figure, speed in measured[len(measured) // 2 :])
    return 1.0 if abs(unit - 1) < _SAME_UNIT else unit


def _has_missed_the_fastest(kernel: str, timings: Timings) -> bool:
    """Tensile takes the leader of one line, and TensileLite that of the last. Any other row was chosen by hand."""
    is_slower = bool(timings.fastest) and timings.speed(timings.fastest) > timings.speed(kernel)
    return is_slower and (kernel in timings.leaders or timings.speed(kernel) < UNTIMED)


def _solutions(groups: Sequence[_BenchmarkGroup], wanted: set[str]) -> Iterator[tuple[str, Solution]]:
    for group in groups:
        if not wanted.isdisjoint(group.kernels):
            for kernel, text in zip(group.kernels, solution_texts(group.solutions_path), strict=True):
                if kernel in wanted:
                    wanted = wanted - {kernel}
                    yield kernel, _as_in_logic(parse_each([text])[0])
