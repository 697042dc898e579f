"""Walking a library as the runtime does, for many sizes at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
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
from tunemerge.logic.model import Header
from tunemerge.selection.predicates import Mask, Sizes, UnknownPredicateError, Verdict, holds
from tunemerge.selection.tables import NO_ROW, SEARCHES, Rows, Table
from tunemerge.selection.workspace import SizeMapping, Task, fits_task
from tunemerge.targets.base import Target
from tunemerge.targets.registry import target_of_record, target_of_types
from tunemerge.util.errors import InputError

_CHUNK = 25_000  # sizes at a time, which bounds the matrix of sizes against solutions


class Choice(msgspec.Struct, frozen=True, gc=False):
    """What the runtime picks for a size. Without an index it finds nothing or, given `unknown`, cannot be followed."""

    index: int | None = None
    library: Library | None = None
    table: Kind | NodeType | None = None  # the kind of the leaf that gave the answer
    row: Size = ()  # the key of the row
    unknown: str = ""  # the reason
    passed: tuple[Kind, ...] = ()  # the tables that were tried first and gave nothing

    @property
    def name(self) -> str:
        return self.library.names[self.index] if self.library and self.index is not None else ""


class _Predicate(msgspec.Struct):
    type: str
    value: msgspec.Raw = msgspec.Raw()


class _Conditions(Task, rename="camel", kw_only=True):
    problem_predicate: msgspec.Raw
    hardware_predicate: msgspec.Raw

    def packed(self) -> list[msgspec.Raw]:
        """Each condition apart, since most of them recur in many solutions."""
        of_problem = msgspec.msgpack.decode(self.problem_predicate, type=_Predicate)
        if of_problem.type == "And":
            return [self.hardware_predicate, *msgspec.msgpack.decode(of_problem.value, type=list[msgspec.Raw])]
        return [self.hardware_predicate, self.problem_predicate]


class Selector:
    def __init__(self, root: Library, open_part: Callable[[str], Library]) -> None:
        self.root = root
        self._open_part = cache(open_part)
        self._tables: dict[int, Table] = {}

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

    def select(self, call: Call, sizes: Sequence[Size]) -> list[Choice]:
        choices: list[Choice] = []
        for start in range(0, len(sizes), _CHUNK):
            search = _Search(self, call, np.array(sizes[start : start + _CHUNK], np.int64))
            search.visit(self.root.tree, self.root, np.arange(len(search.sizes)))
            choices += search.choices
        return choices

    def table(self, node: TableNode) -> Table:
        if id(node) not in self._tables:
            self._tables[id(node)] = Table.of(node)
        return self._tables[id(node)]

    def part(self, name: str) -> Library:
        return self._open_part(name)


def _root_in(folder: str | Path, architecture: str) -> str:
    paths = {file_names.base_stem(name): path for name, path in reader.list_library(folder).items()}
    for stem in file_names.root_stems(architecture):
        if stem in paths:
            return paths[stem]
    others = ", ".join(architectures_at(folder))
    remedy = f"It has {others}." if others else "Compile that architecture."
    raise InputError(f"{folder}: has no library for {architecture}. {remedy}")


def architectures_at(location: str | Path) -> list[str]:
    """Those that a library has a root for, or that the tree of a merged one asks for."""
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


class _Search:
    """One walk of a library. Each visit settles what it can of the sizes at `pending`, and returns the rest.

    The rule for a node is `findBestSolution` of the class that is named with it.
    """

    def __init__(self, selector: Selector, call: Call, sizes: Sizes) -> None:
        self.selector, self.call, self.sizes = selector, call, sizes
        self.choices = [Choice()] * len(sizes)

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
            if nodes.is_single(node):
                return self._visit_single(node, library, pending)
            if nodes.is_table(node):
                return self._visit_table(node, library, pending)
            if node["type"] == NodeType.FREE_SIZE:  # `ProblemFreeSizeLibrary` in FreeSizeLibrary.hpp never answers
                return pending
            return self._give_up(pending, f"{node['type']} logic decides")
        except UnknownPredicateError as error:
            return self._give_up(pending, f"the predicate {error} is not modelled")

    def _give_up(self, pending: Rows, reason: str) -> Rows:
        for at in pending.tolist():
            if self.choices[at].index is None:
                self.choices[at] = Choice(unknown=reason, passed=self.choices[at].passed)
        return pending[:0]

    def _visit_rows(self, node: RowsNode, library: Library, pending: Rows) -> Rows:
        """`ExactLogicLibrary` in ExactLogicLibrary.hpp: the first row that holds and has an answer."""
        sizes = self.sizes[pending]
        for row in node["rows"]:
            if not len(pending):
                break
            fits = np.broadcast_to(holds(row["predicate"], self.call, sizes), len(pending))
            if fits.any():
                unanswered = self.visit(row["library"], library, pending[fits])
                pending = np.concatenate((unanswered, pending[~fits]))
                sizes = self.sizes[pending]
        return pending

    def _visit_as_fallback_chip(self, node: RowsNode, library: Library, pending: Rows) -> Rows:
        """`ExactLogicLibrary` in rocm-libraries: rows that are an `isFallbackMatch` count only if no other answers."""
        if self.call.chip in (None, FALLBACK_CHIP):
            return pending
        self.call = self.call._replace(chip_ids=(f"{FALLBACK_CHIP:x}",))
        return self._visit_rows(node, library, pending)

    def _visit_single(self, node: SingleNode, library: Library, pending: Rows) -> Rows:
        """`SingleSolutionLibrary` in SingleSolutionLibrary.hpp."""
        fits = self._usable(library, [node["index"]], pending)[:, 0]
        for at in pending[fits].tolist():
            self.choices[at] = Choice(node["index"], library, NodeType.SINGLE)
        return pending[~fits]

    def _visit_table(self, node: TableNode, library: Library, pending: Rows) -> Rows:
        """`ProblemMatchingLibrary` in MatchingLibrary.hpp."""
        if node.get("useKdTree"):
            return self._give_up(pending, "k-d tree logic decides")
        searches = SEARCHES[self.call.dialect]
        if node["distance"] not in searches:
            return self._give_up(pending, f"{node['distance']} logic decides")
        if not node["table"]:
            return pending
        table, kind = self.selector.table(node), Kind(node["distance"])
        usable = self._usable(library, table.indices.tolist(), pending)
        rows = searches[kind](table, self.sizes[pending][:, table.columns], usable)
        indices, keys = table.indices[table.solutions[rows]].tolist(), table.keys[rows].tolist()
        for at, row, index, key in zip(pending.tolist(), rows.tolist(), indices, keys, strict=True):
            passed = self.choices[at].passed
            if row == NO_ROW:
                self.choices[at] = Choice(passed=(*passed, kind))
            else:
                self.choices[at] = Choice(index, library, kind, tuple(key), passed=passed)
        return pending[np.equal(rows, NO_ROW)]

    def _usable(self, library: Library, indices: list[int], pending: Rows) -> Mask:
        """For each size, which of these solutions accept it, as `SingleSolutionLibrary` asks of each."""
        sizes = self.sizes[pending]

        @cache
        def verdict_of(packed: bytes) -> Verdict:
            verdict = holds(msgspec.msgpack.decode(packed), self.call, sizes)
            return True if np.all(verdict) else verdict  # most hold for every size, and then cost nothing below

        @cache
        def workspace_verdict(mapping: SizeMapping) -> Verdict:
            verdict = fits_task(mapping, self.call, sizes)
            if verdict is None:
                raise UnknownPredicateError("WorkspaceCheck of an automatic split, or of Stream-K with no CU count,")
            return True if np.all(verdict) else verdict

        by_solution = np.ones((len(indices), len(pending)), np.bool_)
        for accepts, index in zip(by_solution, indices, strict=True):
            conditions = library.solution_as(index, _Conditions)
            verdicts = list(map(verdict_of, map(bytes, conditions.packed())))
            if conditions.checks_workspace:
                verdicts.append(workspace_verdict(conditions.size_mapping))
            for verdict in verdicts:
                if verdict is not True:
                    accepts &= verdict
        return np.ascontiguousarray(by_solution.T)
