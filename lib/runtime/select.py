"""Walking a library as the runtime does, for many sizes at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.nodes import Node, NodeType, RowsNode, SingleNode, TableNode
from tunemerge.library.reader import Library
from tunemerge.library.record import RecordView
from tunemerge.logic.model import Header
from tunemerge.runtime.conditions import Conditions, needs_atomics
from tunemerge.runtime.predicates import Mask, Sizes, UnknownPredicateError, holds
from tunemerge.runtime.tables import NO_ROW, SEARCHES, LoadedTable, Rows, first_tries
from tunemerge.targets.base import Target
from tunemerge.targets.registry import target_of_record, target_of_types
from tunemerge.util.errors import InputError

_ATOMICS_NOT_KNOWN = "the kernel needs atomics, whose default differs among rocBLAS's releases: give --rocm"
_MESH_BASED = "MeshBased"
_NO_INDEX = -1
_CHUNK = 25_000  # sizes at a time, which bounds the matrix of sizes against groups of solutions
_FIRST_TRY_CHUNK = 50_000  # these need no matrix, only a few copies of the sizes


class Untabled(StrEnum):
    """How a call gets a kernel that no table names. The values are for `Choice.unknown`."""

    PREDICTED = "Prediction logic decides"
    ARBITRARY = "no table answers, so hipBLASLt searches all solutions and takes an arbitrary one that accepts the call"
    GEMV = "rocBLAS gives the call to its gemv kernels, which are not in the library and cannot be tuned"


class Choice(msgspec.Struct, frozen=True, gc=False):
    """What the runtime picks for a size. Without an index it finds nothing or, given `unknown`, cannot be followed."""

    index: int | None = None
    library: Library | None = None  # the part that has the solution, even where its index is not known
    table: Kind | NodeType | None = None  # the kind of the leaf that gave the answer
    row: Size = ()  # the key of the row
    unknown: str = ""  # the reason
    passed: tuple[Kind, ...] = ()  # the tables that were tried first and gave nothing

    @property
    def name(self) -> str:
        return self.library.names[self.index] if self.library and self.index is not None else ""


class _Ending(msgspec.Struct, frozen=True):
    """All that the sizes share whose searches took one course."""

    library: Library | None = None
    table: Kind | NodeType | None = None
    keys: Sizes | None = None  # of the table's rows
    unknown: str = ""
    passed: tuple[Kind, ...] = ()


class Choices:
    """A `Choice` for each size, by its position. At first nothing is found for any."""

    def __init__(self, count: int) -> None:
        self._endings = [_Ending()]
        self._ending_numbers = np.zeros(count, np.intp)
        self._indices = np.full(count, _NO_INDEX, np.int64)
        self._rows = np.zeros(count, np.intp)

    def __getitem__(self, at: int) -> Choice:
        ending, index = self._endings[self._ending_numbers.item(at)], self._indices.item(at)
        if index == _NO_INDEX:
            return Choice(library=ending.library, unknown=ending.unknown, passed=ending.passed)
        key = () if ending.keys is None else tuple(ending.keys[self._rows.item(at)].tolist())
        return Choice(index, ending.library, ending.table, key, "", ending.passed)

    def __iter__(self) -> Iterator[Choice]:
        return map(self.__getitem__, range(len(self._indices)))

    @property
    def indices(self) -> Rows:
        """Each size's index, or a negative number where it has none."""
        return self._indices

    def are_known(self) -> Mask:
        """Whether each size's search could be followed to its end."""
        return np.array([not ending.unknown for ending in self._endings])[self._ending_numbers]

    def take_single(self, positions: Rows, library: Library, index: int) -> None:
        self._indices[positions] = index
        self._end(positions, _Ending(library, NodeType.SINGLE))

    def take_rows(self, positions: Rows, library: Library, kind: Kind, keys: Sizes, rows: Rows, indices: Rows) -> None:
        self._indices[positions], self._rows[positions] = indices, rows
        for own, earlier in self._by_ending(positions):
            self._end(own, _Ending(library, kind, keys, passed=earlier.passed))

    def pass_table(self, positions: Rows, kind: Kind) -> None:
        for own, earlier in self._by_ending(positions):
            self._end(own, _Ending(passed=(*earlier.passed, kind)))

    def have_nothing(self) -> Mask:
        """Whether each size's search was followed to its end, and found no kernel."""
        found_nothing: Mask = self.are_known() & (self._indices == _NO_INDEX)
        return found_nothing

    def give_up(self, positions: Rows, reason: str, library: Library | None = None) -> None:
        """Marks the sizes as unknown. Those that have an answer keep it."""
        for own, earlier in self._by_ending(positions[self._indices[positions] == _NO_INDEX]):
            self._end(own, _Ending(library, unknown=reason, passed=earlier.passed))

    def doubt(self, is_doubtful: Callable[[RecordView], bool], reason: str) -> None:
        """Marks the sizes that have such a solution as unknown."""
        for own, ending in self._by_ending(np.flatnonzero(self._indices != _NO_INDEX)):
            if library := ending.library:
                doubtful = [index for index in set(self._indices[own].tolist()) if is_doubtful(library.record(index))]
                positions = own[np.isin(self._indices[own], doubtful)]
                self._indices[positions] = _NO_INDEX
                self._end(positions, _Ending(unknown=reason, passed=ending.passed))

    def differ_from(self, later: "Choices") -> Mask:
        """Whether each size has another index or another row's key in `later`, which may go on with more sizes."""
        count = len(self._indices)
        differs: Mask = self._indices != later._indices[:count]
        for with_ending, ending in self._by_ending(np.flatnonzero(~differs)):
            for own, other in later._by_ending(with_ending):
                if ending.keys is None or other.keys is None or ending.keys.shape[1] != other.keys.shape[1]:
                    differs[own] = ending.keys is not other.keys
                else:
                    differs[own] = (ending.keys[self._rows[own]] != other.keys[later._rows[own]]).any(axis=1)
        return differs

    def are_rows(self, positions: Rows, indices: Rows, keys: Sizes) -> Mask:
        """Whether the choice at each position is a row with that index and that key."""
        matches: Mask = self._indices[positions] == indices
        numbers = self._ending_numbers[positions]
        for number in _distinct(numbers[matches]):
            own, table_keys = np.flatnonzero(matches & (numbers == number)), self._endings[number].keys
            if table_keys is None or table_keys.shape[1] != keys.shape[1]:
                matches[own] = False
            else:
                matches[own] = (table_keys[self._rows[positions[own]]] == keys[own]).all(axis=1)
        return matches

    def _by_ending(self, positions: Rows) -> list[tuple[Rows, _Ending]]:
        numbers = self._ending_numbers[positions]
        return [(positions[numbers == number], self._endings[number]) for number in _distinct(numbers)]

    def _end(self, positions: Rows, ending: _Ending) -> None:
        self._ending_numbers[positions] = len(self._endings)
        self._endings.append(ending)


def _distinct(numbers: Rows) -> list[int]:
    """The distinct ones among small numbers. `np.unique` would sort them, and import NumPy's masked arrays."""
    return [int(number) for number in np.flatnonzero(np.bincount(numbers))]


class Selector:
    def __init__(self, root: Library, open_part: Callable[[str], Library]) -> None:
        self.root = root
        self._open_part = cache(open_part)
        self._tables: dict[int, tuple[LoadedTable, Conditions]] = {}

    @classmethod
    def open(cls, location: str | Path, architecture: str) -> "Selector":
        """The library that a GPU of this architecture would load from a folder, or the named file."""
        path = str(location) if os.path.isfile(location) else _root_in(location, architecture)

        def open_part(name: str) -> Library:
            stem = os.path.join(os.path.dirname(path), name)
            is_compressed = os.path.exists(stem + file_names.COMPRESSED_ENDING)
            return reader.read_library(stem + file_names.ending(is_compressed))

        return cls(reader.read_library(path), open_part)

    def target(self, header: Header) -> Target:
        """The target that wrote the library. Its type predicates tell it where its records do not."""
        for types in _types_compared(self.root.tree):
            if target := target_of_types(types):
                if target.dialect != header.dialect:
                    raise InputError(f"{self.root.path}: is not a {header.dialect} library. Give its own logic.")
                return target_of_record(self._any_record()) or target
        raise InputError(f"{self.root.path}: is empty or only a part of a library. Give the library's folder.")

    def _any_record(self) -> dict[str, Any]:
        if self.root.packed:
            return self.root.solution(next(iter(self.root.packed)))
        for name in nodes.parts_in(self.root.tree):
            with suppress(InputError):  # a part that is missing matters only to the calls that reach it
                part = self.part(name)
                if part.packed:
                    return part.solution(next(iter(part.packed)))
        return {}

    def select(self, call: Call, sizes: Sequence[Size], *, searches_all: bool = False) -> list[Choice]:
        return list(self.choices(call, np.array(sizes, np.int64), searches_all=searches_all))

    def choices(self, call: Call, sizes: Sizes, *, searches_all: bool = False) -> Choices:
        """What the tables give each size. `searches_all` goes on, where they give nothing, as hipBLASLt does."""
        choices = Choices(len(sizes))
        if len(sizes):
            _LibraryWalk(self, call, sizes, choices).visit(self.root.tree, self.root, np.arange(len(sizes)))
        if call.allows_atomics is None:
            choices.doubt(needs_atomics, _ATOMICS_NOT_KNOWN)
        if searches_all and call.dialect == "tensilelite" and len(bare := np.flatnonzero(choices.have_nothing())):
            _SearchOfAll(self, call, sizes, choices).visit(self.root.tree, self.root, bare)
        return choices

    def table(self, node: TableNode, library: Library) -> tuple[LoadedTable, Conditions]:
        if id(node) not in self._tables:
            table = LoadedTable.of(node)
            self._tables[id(node)] = table, Conditions(library, table.indices.tolist())
        return self._tables[id(node)]

    def part(self, name: str) -> Library:
        return self._open_part(name)

    def forget_parts(self) -> None:
        """Frees the parts' memory. A part is read again when a search next reaches it."""
        self._open_part.cache_clear()
        self._tables.clear()


def leads_there(route: nodes.Route, call: Call, size: Size) -> bool:
    """Whether the runtime may take a route for a call, as its own chip or as the one that it falls back to."""
    sizes = np.array([size], np.int64)

    def takes(turn: nodes.Turn, own: Call) -> bool:
        if isinstance(turn, str):
            return bool(turn == own.problem["operationIdentifier"])
        return bool(np.all(holds(turn, own, sizes)))

    calls = [call, call._replace(chip_ids=(f"{FALLBACK_CHIP:x}",))] if call.chip else [call]
    with suppress(UnknownPredicateError):
        return any(all(takes(turn, own) for turn in route) for own in calls)
    return False


def _root_in(folder: str | Path, architecture: str) -> str:
    paths = reader.list_library(folder)
    if root := file_names.root_among(paths, architecture):
        return paths[root]
    others = ", ".join(architectures_at(folder))
    remedy = f"It has {others}." if others else "Compile that architecture."
    raise InputError(f"{folder}: has no library for {architecture}. {remedy}")


def architectures_at(location: str | Path) -> list[str]:
    """The architectures that a library has a root for, or that the tree of a merged one asks for."""
    found = set()
    for name, path in reader.list_library(location).items():
        root = file_names.as_root(name)
        if root and root.architecture:
            found.add(root.architecture)
        elif root or os.path.isfile(location):
            with reader.well_formed(path):
                routes = nodes.walk(reader.read_library(path).tree)
                found.update(each for route, _ in routes for each in nodes.architectures_on(route))
    return sorted(found)


def _types_compared(tree: Node) -> Iterator[list[str]]:
    for route, _ in nodes.walk(tree):
        yield from (each["value"] for each in nodes.conditions_on(route) if each["type"] == "TypesEqual")


class _LibraryWalk:
    """One walk of a library. Each visit settles what it can of the sizes at `pending`, and returns the rest.

    The rule for a node is `findBestSolution` of the class that is named with it.
    """

    def __init__(self, selector: Selector, call: Call, sizes: Sizes, choices: Choices) -> None:
        self.selector, self.call, self.sizes, self.choices = selector, call, sizes, choices

    def visit(self, node: Node, library: Library, pending: Rows) -> Rows:
        try:
            if nodes.is_placeholder(node):  # `PlaceholderLibrary` in PlaceholderLibrary.hpp
                part = self.selector.part(node["value"])
                return self.visit(part.tree, part, pending)
            if nodes.is_map(node):  # `ProblemMapLibrary` in MapLibrary.hpp
                below = node["map"].get(self.call.problem["operationIdentifier"])
                return self.visit(below, library, pending) if below else pending
            if nodes.has_rows(node):
                pending = self._visit_rows(node, library, pending)
                if node["type"] == NodeType.HARDWARE:
                    return self._visit_as_fallback_chip(node, library, pending)
                return pending
            if nodes.kind_of(node) == _MESH_BASED:  # it answers only under TENSILE_USE_MESHBASED=1
                return pending
            return self._visit_leaf(node, library, pending)
        except UnknownPredicateError as error:
            return self._give_up(pending, f"the predicate {error} is not modelled")

    def _visit_leaf(self, node: Node, library: Library, pending: Rows) -> Rows:
        if nodes.is_single(node):
            return self._visit_single(node, library, pending)
        if nodes.is_table(node):
            return self._visit_table(node, library, pending)
        if node["type"] == NodeType.FREE_SIZE:  # `ProblemFreeSizeLibrary` in FreeSizeLibrary.hpp never answers
            return pending
        if node["type"] == NodeType.PREDICTION:  # `ProblemPredictionLibrary` in PredictionLibrary.hpp
            return self._take_any(node, library, pending, Untabled.PREDICTED)
        return self._give_up(pending, f"{node['type']} logic decides")

    def _take_any(self, leaf: Node, library: Library, pending: Rows, how: Untabled) -> Rows:
        """Settles the sizes that some solution of the leaf accepts."""
        indices, is_accepted = sorted(set(nodes.indices_in(leaf))), np.ones(len(pending), np.bool_)
        if all(index in library.packed for index in indices):  # a library in memory has no records for a plain list
            conditions = Conditions(library, indices)
            for chunk in _chunks(np.arange(len(pending)), _CHUNK):
                is_accepted[chunk] = conditions.any_accepts(self.call, self.sizes[pending[chunk]])
        self.choices.give_up(pending[is_accepted], how, library)
        return pending[~is_accepted]

    def _give_up(self, pending: Rows, reason: str) -> Rows:
        self.choices.give_up(pending, reason)
        return pending[:0]

    def _visit_rows(self, node: RowsNode, library: Library, pending: Rows) -> Rows:
        """Takes the first row that holds and has an answer. Follows `ExactLogicLibrary` in ExactLogicLibrary.hpp."""
        sizes = self.sizes[pending]
        for row in node["rows"]:
            if not len(pending):
                break
            fits = np.broadcast_to(holds(row["predicate"], self.call, sizes), len(pending))
            if fits.any():
                del sizes  # or every level of the tree would hold a copy
                unanswered = self.visit(row["library"], library, pending if fits.all() else pending[fits])
                pending = np.concatenate((unanswered, pending[~fits]))
                sizes = self.sizes[pending]
        return pending

    def _visit_as_fallback_chip(self, node: RowsNode, library: Library, pending: Rows) -> Rows:
        """Tries the `isFallbackMatch` rows, once no other answers. Follows `ExactLogicLibrary` in rocm-libraries."""
        if self.call.chip in (None, FALLBACK_CHIP):
            return pending
        self.call = self.call._replace(chip_ids=(f"{FALLBACK_CHIP:x}",))
        return self._visit_rows(node, library, pending)

    def _visit_single(self, node: SingleNode, library: Library, pending: Rows) -> Rows:
        """Follows `SingleSolutionLibrary` in SingleSolutionLibrary.hpp."""
        fits = Conditions(library, [node["index"]]).usable(self.call, self.sizes[pending])[:, 0]
        self.choices.take_single(pending[fits], library, node["index"])
        return pending[~fits]

    def _visit_table(self, node: TableNode, library: Library, pending: Rows) -> Rows:
        """Follows `ProblemMatchingLibrary` in MatchingLibrary.hpp."""
        if node.get("useKdTree"):
            return self._give_up(pending, "k-d tree logic decides")
        searches = SEARCHES[self.call.dialect]
        if node["distance"] not in searches:
            return self._give_up(pending, f"{node['distance']} logic decides")
        if not node["table"]:
            return pending
        (table, conditions), kind = self.selector.table(node, library), Kind(node["distance"])
        rows = self._rows_for(pending, table, conditions, kind)
        is_found = np.not_equal(rows, NO_ROW)
        rows = rows[is_found]
        self.choices.take_rows(pending[is_found], library, kind, table.keys, rows, table.indices[table.solutions[rows]])
        self.choices.pass_table(pending[~is_found], kind)
        return pending[~is_found]

    def _rows_for(self, pending: Rows, table: LoadedTable, conditions: Conditions, kind: Kind) -> Rows:
        """The row for each size. A tuned size most often gets its own, so only that row's solution is asked first."""
        search, rows = SEARCHES[self.call.dialect][kind], np.full(len(pending), NO_ROW)
        table = table._replace(solutions=conditions.groups[table.solutions])  # to a search, a group is one solution
        for chunk in _chunks(np.arange(len(pending)), _FIRST_TRY_CHUNK):
            sizes = self.sizes[pending[chunk]]
            first = first_tries(search, table, sizes[:, table.columns])
            tried = np.flatnonzero(np.not_equal(first, NO_ROW))
            accepted = tried[conditions.accept(self.call, sizes[tried], table.solutions[first[tried]])]
            rows[chunk[accepted]] = first[accepted]
        if kind == Kind.EQUALITY:  # it has no second try
            return rows
        for chunk in _chunks(np.flatnonzero(np.equal(rows, NO_ROW)), _CHUNK):
            sizes = self.sizes[pending[chunk]]
            rows[chunk] = search(table, sizes[:, table.columns], conditions.usable(self.call, sizes))
        return rows


class _SearchOfAll(_LibraryWalk):
    """The search that follows where no table answers. Its order is that of addresses in memory, so it names no index.

    It follows `rocblaslt_matmul_algo_get_heuristic` in rocblaslt_auxiliary.cpp, after `getBestSolutions`.
    """

    def _visit_leaf(self, node: Node, library: Library, pending: Rows) -> Rows:
        return self._take_any(node, library, pending, Untabled.ARBITRARY)


def _chunks(positions: Rows, length: int) -> Iterator[Rows]:
    return (positions[start : start + length] for start in range(0, len(positions), length))
