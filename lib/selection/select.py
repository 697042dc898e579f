"""Walking a library as the runtime does, for many sizes at once."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.gemm.size import Size
from tunemerge.library import reader
from tunemerge.library.reader import Library, Node
from tunemerge.logic.model import Header
from tunemerge.selection.predicates import Call, Evaluator, Mask, Sizes, UnknownPredicateError
from tunemerge.selection.tables import SEARCHES, Rows, Table
from tunemerge.targets.base import Target
from tunemerge.targets.registry import target_of_types
from tunemerge.util.errors import InputError

_CHUNK = 25_000  # sizes at a time, which bounds the matrix of sizes against solutions


class Choice(msgspec.Struct, frozen=True, gc=False):
    """What the runtime picks for a size. Without an index it finds nothing or, given `unknown`, cannot be followed."""

    index: int | None = None
    library: Library | None = None
    table: str = ""  # its kind
    row: Size = ()  # the key of the row
    unknown: str = ""
    passed: tuple[str, ...] = ()  # the tables that were tried first and gave nothing

    @property
    def name(self) -> str:
        return self.library.names[self.index] if self.library and self.index is not None else ""


class _Predicate(msgspec.Struct):
    type: str
    value: msgspec.Raw = msgspec.Raw()


class _Conditions(msgspec.Struct, rename="camel"):
    problem_predicate: msgspec.Raw
    hardware_predicate: msgspec.Raw


class Selector:
    def __init__(self, root: Library, open_part: Callable[[str], Library]) -> None:
        self.root = root
        self._open_part = cache(open_part)
        self._tables: dict[int, Table] = {}

    @classmethod
    def open(cls, location: str | Path, architecture: str) -> "Selector":
        """The library that a GPU of this architecture would load from a folder, or the named file."""
        path = str(location)
        if not os.path.isfile(path):
            found = {reader.stem(os.path.basename(name)): at for name, at in reader.list_library(location).items()}
            names = (f"TensileLibrary_lazy_{architecture}", f"TensileLibrary_{architecture}", "TensileLibrary")
            path = next((found[name] for name in names if name in found), "")
            if not path:
                raise InputError(f"{location}: has no library for {architecture}. Compile that architecture.")

        def open_part(name: str) -> Library:
            plain = os.path.join(os.path.dirname(path), f"{name}.dat")
            return reader.read_library(f"{plain}.zlib" if os.path.exists(f"{plain}.zlib") else plain)

        return cls(reader.read_library(path), open_part)

    def target(self, header: Header) -> Target:
        """The target that wrote the library, told from its type predicates."""
        for route, _ in reader.walk(self.root.tree):
            for step in route:
                for member in step["value"] if isinstance(step, dict) and step["type"] == "And" else ():
                    if member["type"] == "TypesEqual" and (target := target_of_types(member["value"])):
                        if target.dialect != header.dialect:
                            raise InputError(
                                f"{self.root.path}: is not a {header.dialect} library. Give its own logic."
                            )
                        return target
        raise InputError(f"{self.root.path}: is empty or only a part of a library. Give the library's folder.")

    def select(self, call: Call, sizes: Sequence[Size]) -> list[Choice]:
        choices: list[Choice] = []
        for start in range(0, len(sizes), _CHUNK):
            search = _Search(self, call, np.array(sizes[start : start + _CHUNK], np.int64))
            search.visit(self.root.tree, self.root, np.arange(len(search.sizes)))
            choices += search.choices
        return choices

    def table(self, node: Node) -> Table:
        if id(node) not in self._tables:
            self._tables[id(node)] = Table.of(node)
        return self._tables[id(node)]

    def part(self, name: str) -> Library:
        return self._open_part(name)


class _Search:
    def __init__(self, selector: Selector, call: Call, sizes: Sizes) -> None:
        self.selector, self.call, self.sizes = selector, call, sizes
        self.choices = [Choice()] * len(sizes)
        self._chip = Evaluator(call, sizes).chip

    def _evaluator(self, pending: Rows) -> Evaluator:
        evaluator = Evaluator(self.call, self.sizes[pending])
        evaluator.chip = self._chip
        return evaluator

    def visit(self, node: Node, library: Library, pending: Rows) -> Rows:
        """Settles what it can of the sizes at `pending`, and returns the rest."""
        kind = node["type"]
        try:
            if kind == "Placeholder":
                part = self.selector.part(node["value"])
                return self.visit(part.tree, part, pending)
            if kind == "ProblemMap":
                below = node["map"].get(self.call.problem["operationIdentifier"])
                return self.visit(below, library, pending) if below else pending
            if "rows" in node:
                pending = self._visit_rows(node, library, pending)
                if kind == "Hardware" and self._chip not in (None, FALLBACK_CHIP):
                    self._chip = FALLBACK_CHIP  # a chip's own rows come first, then those that it falls back to
                    pending = self._visit_rows(node, library, pending)
                return pending
            if kind == "FreeSize":  # it never answers a request for the best solution
                return pending
            if kind == "Single":
                fits = self._usable(library, [node["index"]], pending)[:, 0]
                for at in pending[fits].tolist():
                    self.choices[at] = Choice(node["index"], library, kind)
                return pending[~fits]
            if node.get("distance") in SEARCHES and not node.get("useKdTree"):
                return self._search_table(node, library, pending)
            unknown = f"{'k-d tree' if node.get('useKdTree') else node.get('distance', kind)} logic decides"
        except UnknownPredicateError as error:
            unknown = f"the predicate {error} is not modelled"
        for at in pending.tolist():
            if self.choices[at].index is None:
                self.choices[at] = Choice(unknown=unknown, passed=self.choices[at].passed)
        return pending[:0]

    def _visit_rows(self, node: Node, library: Library, pending: Rows) -> Rows:
        evaluator = self._evaluator(pending)
        for row in node["rows"]:
            if not len(pending):
                break
            fits = np.broadcast_to(evaluator.holds(row["predicate"]), len(pending))
            if fits.any():
                pending = np.concatenate((self.visit(row["library"], library, pending[fits]), pending[~fits]))
                evaluator = self._evaluator(pending)
        return pending

    def _search_table(self, node: Node, library: Library, pending: Rows) -> Rows:
        if not node["table"]:
            return pending
        table, kind = self.selector.table(node), node["distance"]
        usable = self._usable(library, table.indices.tolist(), pending)
        rows = SEARCHES[kind](table, self.sizes[pending][:, table.columns], usable)
        indices, keys = table.indices[table.solutions[rows]].tolist(), table.keys[rows].tolist()
        for at, row, index, key in zip(pending.tolist(), rows.tolist(), indices, keys, strict=True):
            passed = self.choices[at].passed
            found = row >= 0
            self.choices[at] = (
                Choice(index, library, kind, tuple(key), "", passed) if found else Choice(passed=(*passed, kind))
            )
        return pending[rows < 0]

    def _usable(self, library: Library, indices: list[int], pending: Rows) -> Mask:
        """For each size, which of these solutions accept it."""
        evaluator = self._evaluator(pending)

        @cache
        def holds(packed: bytes) -> Any:
            result = evaluator.holds(msgspec.msgpack.decode(packed))
            return result if isinstance(result, bool) else True if result.all() else result

        usable = np.ones((len(indices), len(pending)), np.bool_)
        for own, index in zip(usable, indices, strict=True):
            conditions = library.solution_as(index, _Conditions)
            members = [conditions.problem_predicate]
            whole = msgspec.msgpack.decode(members[0], type=_Predicate)
            if whole.type == "And":
                members = msgspec.msgpack.decode(whole.value, type=list[msgspec.Raw])
            for result in map(holds, map(bytes, (conditions.hardware_predicate, *members))):
                if result is not True:
                    own &= result
        return np.ascontiguousarray(usable.T)
