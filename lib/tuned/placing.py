"""What an install makes of the lines of a record: which of its solutions each means, and which calls it is for."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.installed.indices import Indices, Located, Place, unpacked
from tunemerge.installed.install import Install
from tunemerge.installed.kernel_names import KernelFinder, is_for_its_hardware, is_same_kernel, symbol_of
from tunemerge.installed.records import Record
from tunemerge.library import file_names, nodes
from tunemerge.runtime.conditions import OF_THE_SIZE, can_run
from tunemerge.runtime.coverage import Match, match_of
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.predicates import UnknownPredicateError, holds
from tunemerge.runtime.requests import NotOffered, Program, Request, call_from
from tunemerge.runtime.select import Selector
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.tuned.record import Line, LineKind
from tunemerge.util.errors import InputError

# These depend on the caller's scalars and strides, of which a result says too little.
_OF_THE_CALLER = frozenset(
    "AlphaValue BetaValue BetaOne BetaZero CDStridesEqual CEqualsD DeterministicMode StrideAEqual StrideBEqual "
    "StrideCEqual StrideDEqual".split()
)


class Obstacle(StrEnum):
    """Why a line is not in the library."""

    OTHER_GPU = "this library does not serve its architecture"
    GONE = "this library has no solution with its parameters"
    SEVERAL = "several kernels of this library could be the one that was timed"
    UNKNOWN_RELEASE = "a release is unknown: this library has a like kernel, and names or describes it otherwise"
    NO_TABLE = "this library keeps its sizes in another kind of table"
    BANNED = "its kernel is banned"
    CANNOT_RUN = "its kernel cannot run this size"
    WORKSPACE = "its kernel needs more workspace than the call has"
    GIVES_WAY = "another line has the one row that serves both"
    COVERED = "rows and other ranges have all its sizes"
    SLOWER = "this library has a faster row for its size"


class Answer(NamedTuple):
    """What a library gives one call."""

    packed: bytes | None  # the solution
    has_own_row: bool
    unknown: str  # why it cannot be told

    @property
    def record(self) -> Record | None:
        return unpacked(self.packed) if self.packed else None

    @property
    def kernel(self) -> str:
        """The kernel as a ledger names it."""
        return f"index {self.record['index']}" if self.record else ""

    def is_of(self, solution: Located) -> bool:
        return self.record is not None and is_same_kernel(self.record, solution.record)


class Placer:
    def __init__(self, install: Install, program: Program | None = None) -> None:
        """Of `program`, the workspace is not used, since each line has its own."""
        self.install, self.indices, self._program = install, Indices(install), program or Program()
        self.kernels = KernelFinder(self.indices)
        self.banned: dict[Line, list[Located]] = {}
        self._banned_symbols: set[tuple[str, str]] = set()  # each with its file
        self._installed: dict[Request, LibraryOnGpu] = {}
        self._solutions: dict[object, list[Located] | Obstacle] = {}
        self._places: dict[str, list[Place]] = {}

    @property
    def architectures(self) -> set[str]:
        return {place.architecture for place in self.indices.places if place.architecture}

    @cached_property
    def dialect(self) -> Dialect:
        return next(place.offer.dialect for place in self.indices.places if place.offer)

    def require_tunable(self) -> None:
        """Refuses a library whose tables cannot take a result. No release is refused for its records."""
        folder, gemms = self.install.folder, [place for place in self.indices.places if place.offer]
        if not any(map(file_names.as_root, self.install.files)):
            wanted = f"{file_names.MERGED_STEM}*{file_names.PLAIN_ENDING}"
            raise InputError(f"{folder}: has no {wanted} at its root. Give the installed library's folder.")
        if not gemms:
            raise InputError(f"{folder}: holds no solutions of a GEMM that can be read. Give a whole build's folder.")
        smallest = min(gemms, key=lambda place: os.path.getsize(self.install.files[place.file_name]))
        if not nodes.has_rows(self.indices.tables(smallest)):
            raise InputError(
                f"{folder}: is from before Equality tables, so no size can have a row of its own. Use a later ROCm."
            )

    def ban(self, lines: Iterable[Line]) -> None:
        """A ban is of a kernel, with whatever launch settings, in each part that has it."""
        for line in lines:
            self.banned[line] = found = self.find(line)
            self._banned_symbols.update((each.place.file_name, symbol_of(each.record)) for each in found)

    def is_banned(self, file_name: str, record: Record) -> bool:
        return (file_name, symbol_of(record)) in self._banned_symbols

    def find(self, line: Line) -> list[Located]:
        return self.kernels.find(line.kernel, line.architecture, line.transposes, line.types)

    def place(self, line: Line) -> Located | Obstacle:
        """The solution that the line means here, if its size can have it."""
        # Thousands of lines have a few kernels and calls.
        key = line.entry, line.kernel, line.problem, line.types, line.cu_count, line.call, line.workspace, line.build
        if key not in self._solutions:
            self._solutions[key] = self._solutions_of(line)
        found = self._solutions[key]
        if isinstance(found, Obstacle):
            return found
        if self.is_banned(found[0].place.file_name, found[0].record):
            return Obstacle.BANNED
        return self._one_that_can_run(line, found) if line.entry == LineKind.SEARCH else found[0]

    def _solutions_of(self, line: Line) -> list[Located] | Obstacle:
        """The copies of the line's kernel that are for its call, whatever its size."""
        found = self.find(line)
        if line.entry == LineKind.ROW:
            found = [each for each in found if is_for_its_hardware(each, line.kernel)]
        else:
            found = [each for each in found if self._is_for_the_call(each, line)]
        if not found:
            return self._why_not_found(line)
        if not all(is_same_kernel(found[0].record, each.record) for each in found):
            return Obstacle.SEVERAL
        if not self.kernels.is_surely(line.kernel, found[0]):
            return Obstacle.UNKNOWN_RELEASE
        return found

    def _why_not_found(self, line: Line) -> Obstacle:
        if line.architecture not in self.architectures:
            return Obstacle.OTHER_GPU
        is_carried = line.build != self.install.build(line.architecture) and not self.find(line)
        may_have = is_carried and self.kernels.may_have(line.kernel, line.architecture, line.transposes, line.types)
        return Obstacle.UNKNOWN_RELEASE if may_have else Obstacle.GONE

    def _is_for_the_call(self, solution: Located, line: Line) -> bool:
        if line.cu_count and solution.place.hardware.get("CUCount") not in (None, line.cu_count):
            return False
        try:
            return not refusing_condition(solution.record, self.calls(line, solution)[0], line.logged.size)
        except NotOffered:
            return False

    def _one_that_can_run(self, line: Line, solutions: Sequence[Located]) -> Located | Obstacle:
        obstacle, sizes = Obstacle.CANNOT_RUN, np.array([line.size], np.int64)
        for each in solutions:
            call = self.calls(line, each)[0]
            if can_run(each.record, call, sizes)[0]:
                return each
            if can_run(each.record, call._replace(workspace=None), sizes)[0]:
                obstacle = Obstacle.WORKSPACE
        return obstacle

    def calls(self, line: Line, solution: Located) -> list[Call]:
        """A line's calls. Without a CU count there is one for each count that the library tells apart.

        A row stands for the call that asks for all that its solution offers.
        """
        hardware, offer = solution.place.hardware, solution.place.offer
        cu_count = line.cu_count or hardware.get("CUCount")
        request = Request(line.architecture, cu_count=cu_count, workspace=line.workspace, **_other_details(hardware))
        if not line.is_for_a_call and offer:
            call = call_from(self.installed(request).defaults, offer)
            return [with_usual_workspace(call._replace(problem=solution.record["problemType"]))]
        requests = [request]
        if cu_count is None:
            offers = (each for each in self.installed(request).offers if each.architecture == line.architecture)
            requests += [request._replace(cu_count=n) for n in sorted({each.cu_count or 0 for each in offers} - {0})]
        return [with_usual_workspace(self.call(line.logged, each)) for each in requests]

    def call(self, logged: WorkloadCall, request: Request) -> Call:
        """Raises `NotOffered`."""
        return self.installed(request).resolve(logged._replace(library=None))[1]

    def installed(self, request: Request) -> LibraryOnGpu:
        """The installed library, asked only for its offers, which no tuning changes."""
        if request not in self._installed:
            selector = self.install.selector(self.install.root_for(request.architecture))
            stated = request._replace(allows_atomics=self._program.allows_atomics, rocblas=self._program.rocblas)
            self._installed[request] = LibraryOnGpu(selector, stated)
        return self._installed[request]

    def places_for(self, call: Call) -> list[Place]:
        """The places that the runtime may try for a call of any size, in its order."""
        if (key := repr(call)) not in self._places:
            self._places[key] = self.indices.places_for(call, (1, 1, 1, 1))
        return self._places[key]

    def picks_by_line(self, library: Install, placed: Mapping[Line, Located]) -> dict[Line, list[Answer]]:
        return dict(zip(placed, self.picks(library, list(placed.items())), strict=True))

    def picks(self, library: Install, placed: Sequence[tuple[Line, Located]]) -> list[list[Answer]]:
        """What a library, which is the install or an edit of it, gives each line's calls."""
        groups: dict[tuple[str, object], dict[str, tuple[Call, list[tuple[int, int]]]]] = defaultdict(dict)
        picks: list[list[Answer]] = []
        for at, (line, solution) in enumerate(placed):
            calls = self.calls(line, solution) if len(line.size) in (3, 4) else []
            picks.append([Answer(None, False, "")] * len(calls))
            for number, call in enumerate(calls):
                groups[solution.place.root, line.problem].setdefault(repr(call), (call, []))[1].append((at, number))
        for (root, _), calls_of_a_problem in groups.items():
            selector = library.selector(root)  # a new one for each problem, so that its parts are let go
            for call, places in calls_of_a_problem.values():
                sizes = [whole_size(placed[at][0].size) for at, _ in places]
                for (at, number), pick in zip(places, answers_for(selector, call, sizes), strict=True):
                    picks[at][number] = pick
        return picks


def whole_size(key: Size) -> Size:
    """A batch of 1 stands for any, in a table without batches."""
    return key if len(key) == 4 else (key[0], key[1], 1, key[2])


def answers_for(selector: Selector, call: Call, sizes: Sequence[Size]) -> list[Answer]:
    choices = selector.select(call, sizes)
    if any(choice.unknown for choice in choices):  # a split that the runtime works out needs an unknown workspace
        unlimited = selector.select(call._replace(workspace=None), sizes)
        choices = [other if choice.unknown else choice for choice, other in zip(choices, unlimited, strict=True)]
    found = {choice.index: choice.library for choice in choices}
    packed = {index: bytes(part.packed[index]) for index, part in found.items() if part and index is not None}
    return [
        Answer(
            None if choice.index is None else packed[choice.index],
            match_of(size, choice) == Match.EXACT,
            choice.unknown,
        )
        for size, choice in zip(sizes, choices, strict=True)
    ]


def _other_details(hardware: dict[str, Any]) -> dict[str, Any]:
    chip = hardware.get("PciChipId") or next((each["value"] for each in hardware.get("Or", ())), None)
    return {"is_apu": bool(hardware.get("IsAPU")), "chip_id": chip and f"{chip:x}"}


def refusing_condition(record: Record, call: Call, size: Size) -> str | None:
    """The tag of a condition on the problem type that the call does not meet."""
    sizes = np.array([size], np.int64)
    for condition in nodes.conditions_in(record["problemPredicate"]):
        if condition["type"] not in OF_THE_SIZE and condition["type"] not in _OF_THE_CALLER:
            with suppress(UnknownPredicateError):
                if not np.all(holds(condition, call, sizes)):
                    return condition["type"]
    return None


def depends_on_the_caller(record: Record) -> bool:
    """Whether a solution asks for more than a first stride of 1, which every call has."""
    conditions = nodes.conditions_in(record["problemPredicate"])
    return any(each["type"] in _OF_THE_CALLER - {"DeterministicMode"} and each.get("index") != 0 for each in conditions)
