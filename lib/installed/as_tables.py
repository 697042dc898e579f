"""Reading an installed file's leaves as tables, which the merge takes as its base."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from tunemerge.compiler.keys import key_function
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.installed.tables import UNMEASURED
from tunemerge.library import nodes
from tunemerge.library.nodes import Node
from tunemerge.library.reader import Library
from tunemerge.library.record import RecordView
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Row, Solution
from tunemerge.logic.table import ANY_BATCH, Table
from tunemerge.targets.base import Target

Figures = Mapping[tuple[int, Size], float | None]  # of rows that a table has none for, by their index and key


class InstalledKernel(Kernel):
    """A kernel that only its record tells of. Its solution has just the conditions that it sets for a call."""

    def __init__(self, conditions: Solution, header: Header, index: int, record: bytes) -> None:
        super().__init__(conditions, header)
        self.index, self.record = index, record
        self.id = f"index {index}"
        self.identity, self.fingerprint = frozenset([("index", index)]), self.id.encode()


class TableReader:
    """Reads the tables of one installed file. Records that differ only in their index are one kernel."""

    def __init__(self, library: Library, target: Target, figures: Figures) -> None:
        self._library, self._target, self._figures = library, target, figures
        self._view: Callable[[int], RecordView] = cache(library.record)
        self._known: dict[tuple[object, ...], Solution] = {}
        self._unknown: dict[tuple[object, ...], tuple[Solution, int]] = {}  # with the first index of each

    def know(self, index: int, solution: Solution) -> Solution:
        """A partial has the whole solution for this index. Returns the first that became known."""
        return self._known.setdefault(self._content(index), solution)

    def problem_type(self, index: int) -> bytes:
        return bytes(self._view(index).problem_type)

    def table(self, path: str, header: Header, leaf: Node | None, indices: Sequence[int]) -> Table:
        """The part of a leaf that belongs to these solutions, whose kernels it has in their order."""
        columns = key_function(header, self._target)(range(header.size_length))
        positions = {index: position for position, index in enumerate(indices)}
        rows = []
        for row in leaf["table"] if leaf and nodes.is_table(leaf) else ():
            if (index := row["index"]) in positions:
                key = tuple(row["key"])
                figure = row["speed"] if "speed" in row else self._figures.get((index, key)) or UNMEASURED
                size = key if len(columns) == header.size_length else _size_of(key, columns, header.size_length)
                rows.append(Row(size, positions[index], figure))
        kernels = [self._kernel(index, header) for index in indices]
        has_batches, has_figures = len(columns) == header.size_length, header.kind != Kind.GRID_BASED
        return Table(path, header, kernels, rows, has_batches=has_batches, has_figures=has_figures)

    def _kernel(self, index: int, header: Header) -> Kernel:
        content = self._content(index)
        if content in self._known:
            return Kernel(self._known[content], header)
        if content not in self._unknown:
            conditions = nodes.conditions_in(msgspec.msgpack.decode(self._view(index).problem_predicate))
            self._unknown[content] = Solution(_needs(list(conditions))), index
        solution, first = self._unknown[content]
        return InstalledKernel(solution, header, first, self._library.packed[first])

    def _content(self, index: int) -> tuple[object, ...]:
        record = self._view(index)
        return record.name, *map(bytes, (record.problem_type, record.problem_predicate, record.size_mapping))


def _size_of(key: Size, columns: Size, length: int) -> Size:
    size = [ANY_BATCH] * length
    for column, number in zip(columns, key, strict=True):
        size[column] = number
    return tuple(size)


def _needs(conditions: Sequence[Predicate]) -> dict[str, Any]:
    """The parameters that `logic.kernels.needs` reads, from the predicates that they gave."""
    params: dict[str, Any] = {}
    for condition in conditions:
        tag = condition["type"]
        if tag in ("AlphaValue", "BetaValue"):
            params[f"Assert{tag}"] = condition["value"]
        elif tag == "CEqualsD":
            params["AssertCEqualsD"] = True
        elif tag.startswith("Stride") and tag.endswith("Equal"):
            params.setdefault(f"Assert{tag}", {})[condition["index"]] = condition["value"]
        elif tag == "ArithmeticUnitCompatible":
            params["EnableMatrixInstruction"] = condition["value"] == "MFMA"
    return params
