"""An installed table as logic, so that the merge rules can take it as their base.

A library keeps too little of a solution to write it back. So each has a stand-in, which holds just what the rules
ask of it: whether it is the same as another, and which calls it serves.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from tunemerge.compiler.keys import key_function
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.library import nodes
from tunemerge.library.nodes import Node, TableNode
from tunemerge.library.reader import Library
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.merging.partials import Partial
from tunemerge.targets.base import Target

_INDEX = "InstalledIndex"
_USUAL_BATCH = 1
_UNMEASURED = 0.0
Figures = Mapping[tuple[int, Size], float | None]  # of rows that a table has none for, by their index and key


class _Record(msgspec.Struct, rename="camel"):
    name: str
    problem_type: msgspec.Raw
    problem_predicate: msgspec.Raw
    size_mapping: msgspec.Raw


class InstalledTable(NamedTuple):
    logic: Logic
    indices: list[int]  # of each solution


class Offered(NamedTuple):
    """An incoming row."""

    size: Size
    solution: Solution
    efficiency: float


class StandIns:
    """For the solutions of one installed file. Records that differ only in their index share one."""

    def __init__(self, library: Library, figures: Figures) -> None:
        self._library, self._figures = library, figures
        self._record: Callable[[int], _Record] = cache(lambda index: library.solution_as(index, _Record))
        self._solutions: dict[tuple[object, ...], Solution] = {}
        self.records: dict[Solution, bytes] = {}  # of each stand-in, packed

    def know(self, index: int, solution: Solution) -> Solution:
        """A partial has this installed solution, which then needs no stand-in. The first to be known is kept."""
        return self._solutions.setdefault(self._content(index), solution)

    def solution(self, index: int) -> Solution:
        content = self._content(index)
        if content not in self._solutions:
            conditions = nodes.conditions_in(msgspec.msgpack.decode(self._record(index).problem_predicate))
            self._solutions[content] = stand_in = Solution({_INDEX: index, **_needs(list(conditions))})
            self.records[stand_in] = self._library.packed[index]
        return self._solutions[content]

    def _content(self, index: int) -> tuple[object, ...]:
        record = self._record(index)
        return record.name, *map(bytes, (record.problem_type, record.problem_predicate, record.size_mapping))

    def problem_type(self, index: int) -> bytes:
        return bytes(self._record(index).problem_type)

    def table(
        self, leaf: Node | None, indices: Sequence[int], header: Header, target: Target, offered: Sequence[Offered]
    ) -> InstalledTable:
        """The part of a leaf that belongs to these solutions."""
        solutions = [self.solution(index) for index in indices]
        rows: list[Row] = []
        if leaf and nodes.is_table(leaf):
            positions = {index: position for position, index in enumerate(indices)}
            rows = _Rows(header, target, solutions, offered).of(leaf, positions, self._figures)
        return InstalledTable(Logic(header=header, solutions=tuple(solutions), rows=tuple(rows)), list(indices))


def index_of(stand_in: Solution) -> int | None:
    """None for any other solution."""
    return cast(int | None, stand_in.params.get(_INDEX))


def _needs(conditions: Sequence[Predicate]) -> dict[str, Any]:
    """The parameters that `logic.identity.needs` reads, from the predicates that they gave."""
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


class _Rows:
    """Gives a table's rows what the library lost of them: in some tables the batch, and in a grid the figure."""

    def __init__(self, header: Header, target: Target, solutions: list[Solution], offered: Sequence[Offered]) -> None:
        key_of = key_function(header, target)
        self._solutions, self._length = solutions, header.size_length
        self._columns = key_of(range(self._length))
        self._is_whole = self._columns == tuple(range(self._length))
        self._has_figures = header.kind != Kind.GRID_BASED
        self._offered: dict[Size, list[Offered]] = defaultdict(list)
        for each in offered:
            if len(each.size) == self._length:  # a range is no offer for a table of sizes
                self._offered[key_of(each.size)].append(each)

    def of(self, table: TableNode, positions: Mapping[int, int], figures: Figures) -> list[Row]:
        rows: list[Row] = []
        contested: dict[Size, list[Row]] = defaultdict(list)
        for row in table["table"]:
            if row["index"] in positions:
                key = tuple(row["key"])
                figure = row["speed"] if "speed" in row else figures.get((row["index"], key)) or _UNMEASURED
                own = Row(self._size(key), positions[row["index"]], figure)
                (contested[key] if key in self._offered else rows).append(own)
        for key, own_rows in contested.items():
            rows += self._against_offers(key, own_rows)
        return rows

    def _size(self, key: Size, batch: int = _USUAL_BATCH) -> Size:
        if self._is_whole:
            return key
        size = [batch] * self._length
        for column, number in zip(self._columns, key, strict=True):
            size[column] = number
        return tuple(size)

    def _against_offers(self, key: Size, rows: list[Row]) -> list[Row]:
        """A row that a partial repeats is for that partial's size. Any other size meets all rows of its key."""
        offers = self._offered[key]
        repeated, others = [], []
        for row in rows:
            sizes = {offer.size: offer.efficiency for offer in offers if self._repeats(offer, row)}
            repeated += [Row(size, row.position, efficiency) for size, efficiency in sizes.items()]
            others += [] if sizes else [row]
        if self._is_whole:
            return repeated + others
        spare = self._size(key, batch=max(max(offer.size) for offer in offers) + 1)
        new_sizes = sorted({offer.size for offer in offers} - {row.size for row in repeated})
        if not new_sizes:
            return repeated + [Row(spare, row.position, row.efficiency) for row in others]
        return repeated + [Row(size, row.position, row.efficiency) for size in new_sizes for row in rows]

    def _repeats(self, offer: Offered, row: Row) -> bool:
        has_its_figure = offer.efficiency == row.efficiency or not self._has_figures
        return has_its_figure and offer.solution is self._solutions[row.position]


def keeps_whole_sizes(header: Header, target: Target) -> bool:
    return header.kind == Kind.RANGE or header.kind in target.kinds_with_batch


def split_exact_rows(partial: Partial, installed: Logic) -> tuple[Partial, Partial]:
    """The rows that stay, and as Equality logic those that bring another kernel to an installed row.

    `installed` has each row under the sizes on offer that it could be for. The units of both have been checked.
    """
    logic, length = partial.logic, installed.header.size_length
    on_offer = {row.size[:length] for row in logic.rows}
    solutions_at = defaultdict(set)
    repeats = set()
    for row in installed.rows:
        if row.size in on_offer:
            repeats.add((row.size, installed.solutions[row.position], row.efficiency))
            solutions_at[row.size].add(installed.solutions[row.position])
    staying: list[Row] = []
    exact: list[Row] = []
    for row in logic.rows:
        size, solution = row.size[:length], logic.solutions[row.position]
        is_harmless = solutions_at[size] <= {solution} or (size, solution, partial.efficiency(row)) in repeats
        (staying if is_harmless else exact).append(row)
    checked = replace(partial, efficiency_scale=partial.efficiency_scale or 1)
    as_equality = replace(logic, header=replace(logic.header, kind=Kind.EQUALITY), rows=tuple(exact))
    return replace(checked, logic=replace(logic, rows=tuple(staying))), replace(checked, logic=as_equality)
