"""The library of a tree in memory, before and after merges that are still drafts, to ask what the runtime picks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tunemerge.compiler.keys import key_function
from tunemerge.compiler.unit import SOLUTION_ERRORS, describe_fault, problem_of, translation_key
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.problem import Problem
from tunemerge.gemm.size import Size
from tunemerge.library.record import SizeMapping
from tunemerge.logic.headers import subject_of
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Row, Solution
from tunemerge.logic.table import Table
from tunemerge.logic.text.batches import recall
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.contest import Decision
from tunemerge.merging.draft import Draft
from tunemerge.merging.evidence import Offer
from tunemerge.merging.neighbours import Surroundings, rivalry_of
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.conditions import can_run
from tunemerge.runtime.in_memory import Contents, FileInMemory, columns_of, index_of, place_of, selector_of
from tunemerge.runtime.predicates import Mask, Sizes
from tunemerge.runtime.select import Choice, Choices
from tunemerge.runtime.tables import Rows
from tunemerge.targets.base import ALWAYS
from tunemerge.util.packing import pack

_CONDITIONS = ("hardwarePredicate", "problemPredicate", "taskPredicate")
_READ_OF_A_MAPPING = frozenset(SizeMapping.__struct_encode_fields__)


class Pick(msgspec.Struct, frozen=True, gc=False):
    """What the runtime picks for a call. Without a table it finds nothing, or cannot be followed."""

    table: "FileInLibrary | None" = None
    position: int = -1
    key: Size = ()
    doubt: str = ""  # why this is not certain

    @property
    def is_unknown(self) -> bool:
        return self.table is None and bool(self.doubt)

    def has_kernel_of(self, other: "Pick") -> bool:
        if self.table is None or other.table is None:
            return False
        return self.table.kernels[self.position].is_same(other.table.kernels[other.position])


class FileInLibrary:
    """One table. Its kernels are the base's and then all that are on offer, so their positions never change."""

    def __init__(self, file: LogicFile | Table, draft: Draft | None, number: int, surroundings: Surroundings) -> None:
        self.path, self.header, self.draft = file.path, file.header, draft
        self.is_of_another_problem = isinstance(file, Table) and file.is_of_another_problem
        self.part = surroundings.target.part_name(file.header)
        self.first_index = index_of(number, 0)
        self._file = file
        self.name = file.name if isinstance(file, LogicFile) else file.path
        self.length = file.header.size_length
        self._surroundings = surroundings
        self._key_of = key_function(file.header, surroundings.target)
        self._is_merged = False
        self._winners: list[Decision] = []  # in order of size
        self._sizes: list[Size] = []  # of the winners
        self._by_key: dict[Size, list[Decision]] | None = None  # few merges ask by key
        self._records: dict[int, bytes] = {}
        self.doubts: dict[int, str] = {}  # by position, why a kernel's conditions are not known

    @cached_property
    def rivalry(self) -> tuple[object, ...]:
        return () if self.is_of_another_problem else rivalry_of(self.header)

    @cached_property
    def base(self) -> Table:
        file = self._file
        if isinstance(file, Table):
            return file
        return Table.of(replace(file.load(self._surroundings.cache), header=self.header, origin=None))

    @cached_property
    def kernels(self) -> Sequence[Kernel]:
        if self.draft is None:
            return self.base.kernels
        on_offer = dict.fromkeys(offer.kernel for offers in self.draft.offers.values() for offer in offers)
        return [*self.draft.kernels, *on_offer]

    @cached_property
    def _positions(self) -> dict[Kernel, int]:
        return {kernel: position for position, kernel in enumerate(self.kernels)}

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self.header, self._surroundings.target, self.path)

    def record(self, position: int) -> bytes:
        """As much of a kernel's record as the choice needs. One that cannot be compiled is taken to run anything."""
        if installed := self.kernels[position].record:
            return installed
        if position not in self._records:
            record = recall(self.kernels[position].solution, self._fact, Any, self._translate)
            if isinstance(record, str):
                self.doubts[position], record = record, pack(dict.fromkeys(_CONDITIONS, ALWAYS))
            self._records[position] = record
        return self._records[position]

    @cached_property
    def _fact(self) -> str:
        surroundings = self._surroundings
        return f"conditions, {translation_key(self.header, surroundings.target, surroundings.custom_kernels)}"

    def _translate(self, solution: Solution) -> bytes | str:
        """The record, or why there is none."""
        target, custom_kernels = self._surroundings.target, self._surroundings.custom_kernels
        try:
            fields = target.translate(solution.params, self.header, self._problem, custom_kernels).fields
        except SOLUTION_ERRORS as error:
            return f"A solution {describe_fault(error)}"
        # A task's WorkspaceCheck has no value of its own. Without the other settings, many kernels have one record.
        mapping = {key: value for key, value in fields["sizeMapping"].items() if key in _READ_OF_A_MAPPING}
        return pack({key: fields[key] for key in _CONDITIONS if key in fields} | {"sizeMapping": mapping})

    def contents(self) -> Contents:
        """What the file puts into the library: the base's rows, until `update` is called."""
        rows: Sequence[Row] = self.base.rows
        if self.draft and self._is_merged and self.header.kind in TABLE_KINDS:
            rows = self.draft.table(self._positions.__getitem__)
        columns = columns_of(rows, self.header, self._surroundings.target)
        return Contents(columns, len(self.kernels), self.record, model=self.base.logic_or_empty.model)

    def update(self) -> None:
        """Takes in the draft's present decisions."""
        self._is_merged = True
        self._winners = self.draft.winning if self.draft else []
        self._sizes = [each.offer.size[: self.length] for each in self._winners]
        self._by_key = None

    def forget_winners(self) -> None:
        self._winners, self._sizes, self._by_key = [], [], None

    def winners_at(self, key: Size) -> Sequence[Decision]:
        if self._by_key is None:
            self._by_key = defaultdict(list)
            for decision in self._winners:
                self._by_key[self._key_of(decision.offer.size)].append(decision)
        return self._by_key.get(key, ())

    def winners_of(self, size: Size) -> Sequence[Decision]:
        first = bisect_left(self._sizes, size)
        return self._winners[first : bisect_right(self._sizes, size, first)]

    def size_of(self, offer: Offer) -> Size:
        """An offer's size without leading dimensions."""
        return offer.size[: self.length]

    def is_picked(self, offer: Offer, pick: Pick) -> bool:
        if pick.table is not self or pick.key != self._key_of(offer.size):
            return False
        return self.kernels[pick.position].is_same(offer.kernel)

    def are_surely_picked(self, offers: Sequence[Offer], choices: Choices, places: Rows, calls: Sizes) -> Mask:
        """For each offer, whether the call at its place gets its very kernel, by its row and with no doubt."""
        positions = np.fromiter(map(self._positions.__getitem__, map(attrgetter("kernel"), offers)), np.intp)
        keys = calls[:, self._key_of(range(self.length))][places]
        return choices.are_rows(places, self.first_index + positions, keys) & ~np.isin(positions, list(self.doubts))

    def base_row(self, pick: Pick, size: Size) -> Offer | None:
        """The base's row of this size that a pick stands for. Of several with one kernel it is the fastest."""
        if len(size) != self.length or pick.key != self._key_of(size):
            return None
        kernel = self.kernels[pick.position]
        rows = (self.draft.rivals.get(size) if self.draft and self.draft.settings.trim else None) or self._rows_of(size)
        return max((row for row in rows if row.kernel.is_same(kernel)), key=attrgetter("speed"), default=None)

    @cached_property
    def _row_numbers(self) -> dict[Size, list[int]]:
        numbers = defaultdict(list)
        for number, row in enumerate(self.base.rows):
            numbers[row.size[: self.length]].append(number)
        return numbers

    def _rows_of(self, size: Size) -> Iterator[Offer]:
        for number in self._row_numbers.get(size, ()):
            row = self.base.rows[number]
            yield Offer(row.size, self.kernels[row.position], row.efficiency, number=number)

    def unable_to_run(self, probes: Mapping[Offer, Sequence[Size]]) -> set[Offer]:
        """The offers whose kernels can run none of their sizes."""
        call = ordinary_call(self.header, self._surroundings.target)
        by_kernel: dict[Kernel, list[tuple[Offer, Size]]] = defaultdict(list)
        for offer, sizes in probes.items():
            by_kernel[offer.kernel] += [(offer, size) for size in sizes]
        unable = set(probes)
        for kernel, tries in by_kernel.items():
            record = msgspec.msgpack.decode(self.record(self._positions[kernel]))
            verdicts = can_run(record, call, np.array([size for _, size in tries], np.int64))
            unable -= {offer for (offer, _), runs in zip(tries, verdicts, strict=True) if runs}
        return unable


class Runtime:
    """A file is read and translated only when a search reaches its part."""

    def __init__(self, drafts: Sequence[Draft], surroundings: Surroundings) -> None:
        by_path = {draft.path: draft for draft in drafts}
        files = {file.path: file for file in surroundings.files}
        files |= {draft.path: replace(draft.base, path=draft.path) for draft in drafts}
        for draft in drafts:
            problem_of(draft.base.header, surroundings.target, draft.path)  # raises if the target has no such problem
        self._surroundings = surroundings
        self._tables = [
            FileInLibrary(files[path], by_path.get(path), number, surroundings)
            for number, path in enumerate(sorted(files))
        ]
        self.drafted = [table for table in self._tables if table.draft]
        in_memory = [FileInMemory(table.name, table.header, table.contents) for table in self._tables]
        self._selector = selector_of(in_memory, surroundings.target)

    def tables_for(self, header: Header) -> list[FileInLibrary]:
        """The tables with rows for this problem and hardware."""
        subject = subject_of(header)
        ours = (table for table in self._tables if subject_of(table.header) == subject)
        return [table for table in ours if table.header.kind in TABLE_KINDS and not table.is_of_another_problem]

    def affected_headers(self) -> Iterator[Header]:
        """The drafts' headers, and those that share an Equality table with one, where a size has a single try."""
        for drafted in self.drafted:
            yield drafted.header
            for table in self._tables if drafted.header.kind == Kind.EQUALITY else ():
                if table.header.kind == Kind.EQUALITY and table.rivalry == drafted.rivalry:
                    yield table.header

    def update(self) -> None:
        """Takes in the drafts' present decisions."""
        for table in self.drafted:
            table.update()
        self._selector.forget_parts()

    def choices(self, header: Header, sizes: Sizes) -> Choices:
        """The runtime's choices: in the base's library, until `update` is called."""
        return self._selector.choices(ordinary_call(header, self._surroundings.target), sizes)

    def picks(self, header: Header, sizes: Sequence[Size]) -> list[Pick]:
        return list(map(self.pick, self.choices(header, np.array(sizes, np.int64))))

    def pick(self, choice: Choice) -> Pick:
        if choice.index is None:
            return Pick(doubt=choice.unknown and f"In its place {choice.unknown}.")
        number, position = place_of(choice.index)
        table = self._tables[number]
        return Pick(table, position, choice.row, table.doubts.get(position, ""))
