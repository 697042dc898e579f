"""A table: a header and rows of kernels, whether they were read from logic or from an installed library."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Header, Logic, Row, Solution

ANY_BATCH = -1  # of a row whose table does not tell batches apart
_BATCH = 2  # its place in a size


class IncomingRow(NamedTuple):
    size: Size  # without leading dimensions
    solution: Solution
    efficiency: float


class Table(Struct, frozen=True, eq=False):
    path: str  # for messages
    header: Header
    kernels: Sequence[Kernel]
    rows: Sequence[Row]
    logic: Logic | None = None  # that it was read from. A library keeps too little to write logic back
    has_batches: bool = True
    has_figures: bool = True
    is_of_another_problem: bool = False  # its rows only share an installed table with those of the header's

    @classmethod
    def of(cls, logic: Logic) -> "Table":
        return cls(logic.path, logic.header, kernels_of(logic), logic.rows, logic)

    @property
    def logic_or_empty(self) -> Logic:
        """The logic in whose manner an incoming solution is written."""
        return self.logic or Logic(header=self.header, path=self.path)

    def facing(self, incoming: Sequence[IncomingRow]) -> "Table":
        """The table with what it lacks filled in from the incoming rows, as far as those tell.

        A row that one of them repeats is for that one's size, and has its figure. Any other size meets all rows of
        its key.
        """
        if self.has_batches and self.has_figures:
            return self
        by_key = defaultdict(list)
        for each in incoming:
            if len(each.size) == self.header.size_length:  # a range is no rival of a size
                by_key[each.size if self.has_batches else with_batch(each.size, ANY_BATCH)].append(each)
        rows: list[Row] = []
        contested: dict[Size, list[Row]] = defaultdict(list)
        for row in self.rows:
            (contested[row.size] if row.size in by_key else rows).append(row)
        for key, own in contested.items():
            rows += self._filled_in(own, by_key[key])
        return replace(self, rows=rows)

    def _filled_in(self, rows: list[Row], incoming: Sequence[IncomingRow]) -> list[Row]:
        repeated, others = [], []
        for row in rows:
            sizes = {each.size: each.efficiency for each in incoming if self._is_repeated(row, each)}
            repeated += [Row(size, row.position, efficiency) for size, efficiency in sizes.items()]
            others += [] if sizes else [row]
        new_sizes = sorted({each.size for each in incoming} - {row.size for row in repeated})
        if self.has_batches or not new_sizes:
            return repeated + others
        return repeated + [replace(row, size=size) for size in new_sizes for row in rows]

    def _is_repeated(self, row: Row, incoming: IncomingRow) -> bool:
        has_its_figure = incoming.efficiency == row.efficiency or not self.has_figures
        return has_its_figure and incoming.solution is self.kernels[row.position].solution


def with_batch(size: Size, batch: int) -> Size:
    return (*size[:_BATCH], batch, *size[_BATCH + 1 :])


def has_any_batch(size: Size) -> bool:
    return len(size) == _BATCH + 2 and size[_BATCH] == ANY_BATCH
