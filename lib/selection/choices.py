"""What the runtime picks for many sizes. They are kept as arrays, since most are only ever compared."""

from collections.abc import Iterator

import msgspec
import numpy as np

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.library.nodes import NodeType
from tunemerge.library.reader import Library
from tunemerge.selection.predicates import Mask, Sizes
from tunemerge.selection.tables import Rows

_NO_INDEX = -1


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
            return Choice(unknown=ending.unknown, passed=ending.passed)
        key = () if ending.keys is None else tuple(ending.keys[self._rows.item(at)].tolist())
        return Choice(index, ending.library, ending.table, key, "", ending.passed)

    def __iter__(self) -> Iterator[Choice]:
        return map(self.__getitem__, range(len(self._indices)))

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

    def give_up(self, positions: Rows, reason: str) -> None:
        """Those that have an answer keep it."""
        for own, earlier in self._by_ending(positions[self._indices[positions] == _NO_INDEX]):
            self._end(own, _Ending(unknown=reason, passed=earlier.passed))

    def differ_from(self, later: "Choices") -> Mask:
        """For each size, whether its index or its row's key is another in `later`, which may go on with more sizes."""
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
        """For each position, whether its choice is a row with that index and that key."""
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
    """They are small. `np.unique` would sort them, and import NumPy's masked arrays."""
    return [int(number) for number in np.flatnonzero(np.bincount(numbers))]
