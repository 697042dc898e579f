"""Editing the files of an installed library, so that each holds as much new tuning as its code object allows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from operator import attrgetter
from typing import NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import MODEL_KINDS, TABLE_KINDS
from tunemerge.gemm.size import Size
from tunemerge.installed.editing import EditedFile
from tunemerge.installed.recognise import BuiltAs, Recogniser, SameSolution, Waiting
from tunemerge.installed.routes import Routes
from tunemerge.installed.tables import UNMEASURED, TableEditor
from tunemerge.library import nodes
from tunemerge.library.nodes import TableRow
from tunemerge.library.reader import Library, read_library
from tunemerge.logic.kernels import Kernel, first_positions
from tunemerge.logic.model import Header, Row
from tunemerge.logic.table import Table
from tunemerge.merging.bans import Bans
from tunemerge.merging.ledger import Fitted
from tunemerge.runtime.calls import call_for
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted

_MOST_ROUNDS = 8


class WaitingSizes(NamedTuple):
    """The sizes of one logic file that wait for a rebuild."""

    header: Header
    editor: TableEditor
    sizes: list[Size]


def _pin_sizes(
    waiting: Sequence[WaitingSizes], installed: Library, edited: Library, target: Target, banned: Collection[int]
) -> None:
    """Adds a row for each waiting size whose choice in `edited` is not the installed one, unless that is `banned`."""
    calls = [_call_with_workspace(each.header, target) for each in waiting]
    unpinned = [_chosen(installed, call, each.sizes) for each, call in zip(waiting, calls, strict=True)]
    unpinned = [{size: index for size, index in own.items() if index not in banned} for own in unpinned]
    for _ in range(_MOST_ROUNDS):  # a pin is a new row, which can capture another waiting size in its turn
        is_settled = True
        for each, call, wanted in zip(waiting, calls, unpinned, strict=True):
            chosen = _chosen(edited, call, list(wanted))
            captured = [size for size, index in wanted.items() if chosen.get(size) != index]
            if captured:
                pins = [each.editor.row(size, wanted.pop(size), UNMEASURED) for size in captured]
                each.editor.replace_rows([], pins)
                is_settled = False
        if is_settled:
            break


def require_still_served(
    header: Header, sizes: Sequence[Size], installed: Library, edited: Library, target: Target
) -> None:
    """Refuses a ban that leaves sizes with no kernel. The logic may have one for them that is not installed."""
    call = _call_with_workspace(header, target)
    if lost := sorted(_chosen(installed, call, sizes).keys() - _chosen(edited, call, sizes).keys()):
        raise InputError(
            f"{installed.path}: the ban leaves {counted(len(lost), 'size')}, such as {list(lost[0])}, with no kernel "
            "until a rebuild. Offer an installed kernel for them, or build the library anew without compile.fit."
        )


def _call_with_workspace(header: Header, target: Target) -> Call:
    """The header's call, with rocBLAS's own workspace. hipBLASLt's callers bring theirs."""
    from tunemerge.runtime.workspace import rocblas_workspace  # it brings NumPy too

    call = call_for(header, target)
    return call._replace(workspace=rocblas_workspace(call.architecture)) if call.dialect == "tensile" else call


def _chosen(library: Library, call: Call, sizes: Sequence[Size]) -> dict[Size, int]:
    """The index for each size that gets one. The selector is new each time, since one remembers its tables."""
    from tunemerge.runtime.select import Selector  # it brings NumPy, which most fits do without

    choices = Selector(library, read_library).select(call, sizes)
    return {size: choice.index for size, choice in zip(sizes, choices, strict=True) if choice.index is not None}


class TableChange(NamedTuple):
    """The change to one table. A file that comes or goes has an empty table on the other side."""

    path: str
    old: Table
    old_indices: Sequence[int]  # the installed index of each old solution
    new: Table
    bans: Bans = Bans()


class _IndexedTable:
    """A table before or after a change."""

    def __init__(self, table: Table, indices: Mapping[int, int]) -> None:
        self.table, self.kernels = table, table.kernels
        self.indices = dict(indices)  # by position, for the solutions that the library has
        self.rows: dict[Size, list[Row]] = defaultdict(list)  # of the sizes that `look_at` was given
        length = table.header.size_length
        self._sizes = [row.size[:length] for row in table.rows]

    def look_at(self, sizes: Set[Size]) -> None:
        for size, row in zip(self._sizes, self.table.rows, strict=True):
            if size in sizes:
                self.rows[size].append(row)

    def positions_in_use(self) -> Collection[int]:
        if self.table.header.kind in TABLE_KINDS:
            return sorted({row.position for row in self.table.rows})
        return range(len(self.kernels))

    def entries(self) -> Counter[tuple[Size, int | None, str]]:
        """What the library would say: the size, the index and the speed of each row."""
        indices = map(self.indices.get, map(attrgetter("position"), self.table.rows))
        speeds = map(repr, map(attrgetter("efficiency"), self.table.rows))
        return Counter(zip(self._sizes, indices, speeds, strict=True))

    def tuning(self, size: Size) -> Counter[tuple[str, str]]:
        """The `entries` of a size by kernel, so that equal solutions are not told apart."""
        return Counter((self.kernels[row.position].id, repr(row.efficiency)) for row in self.rows[size])

    def is_in_library(self, size: Size) -> bool:
        return all(row.position in self.indices for row in self.rows[size])

    def table_rows(self, sizes: Sequence[Size], editor: TableEditor) -> list[TableRow]:
        return [
            editor.row(size, self.indices[row.position], row.efficiency) for size in sizes for row in self.rows[size]
        ]


class Refit:
    """Puts tables of logic into one installed file. `pin_waiting_sizes` comes after the last."""

    def __init__(
        self, file: EditedFile, target: Target, custom_kernels: CustomKernels, built_as: BuiltAs | None = None
    ) -> None:
        self._file, self.library, self._target = file, file.library, target
        self.places = Routes(self.library.tree)
        self.recogniser = Recogniser(self.library, target, custom_kernels, built_as)
        self._waiting: list[WaitingSizes] = []
        self._banned: set[int] = set()  # indices
        self._sizes_of_banned: list[tuple[Header, list[Size]]] = []  # by the header of their file

    def apply(self, change: TableChange) -> Fitted:
        header = change.new.header
        old, new = _IndexedTable(change.old, dict(enumerate(change.old_indices))), _IndexedTable(change.new, {})
        kinds = self.places.rows_by_kind(header, self._target)
        editor = None
        if kinds and header.kind not in MODEL_KINDS:
            editor = TableEditor(kinds, header, self._target, self.library.path)
        reused = self._give_indices(old, new, may_add=editor is not None)
        live: list[Size] = []
        waiting: list[Size] = []
        if header.kind in TABLE_KINDS:
            live, waiting = _edit_table(editor, old, new)
            if editor and waiting and header.size_length == len(nodes.SIZE_PROPERTIES):  # so not a range
                self._waiting.append(WaitingSizes(header, editor, waiting))
            if editor and change.bans:
                self._take_out_banned(change.bans, old, waiting, editor)
        elif editor:
            editor.replace_listed(list(old.indices.values()), list(new.indices.values()))
        kernels = [new.kernels[position].id for position in new.positions_in_use() if position not in new.indices]
        if old.table.logic_or_empty.model != new.table.logic_or_empty.model:
            kernels.append(f"the retrained {header.kind}")
        return Fitted(change.path, live, waiting, reused, kernels, self._target.part_name(header))

    def _take_out_banned(self, bans: Bans, old: _IndexedTable, waiting: list[Size], editor: TableEditor) -> None:
        """Removes the banned kernels' rows from the waiting sizes. The other sizes have lost them already."""
        positions = bans.reasons(old.kernels, bans.hits(old.kernels))
        self._banned.update(old.indices[position] for position in positions)
        left = [(size, row) for size in waiting for row in old.rows[size] if row.position in positions]
        if left:
            editor.replace_rows([editor.row(size, old.indices[row.position], row.efficiency) for size, row in left], [])
        header = old.table.header
        if header.size_length == len(nodes.SIZE_PROPERTIES):
            sizes = {row.size[: header.size_length] for row in old.table.rows if row.position in positions}
            self._sizes_of_banned.append((header, sorted(sizes)))

    def _give_indices(self, old: _IndexedTable, new: _IndexedTable, may_add: bool) -> int:
        """Lets each solution keep its index, or gives it one if its kernel is installed. Returns how many got one."""
        old_positions = first_positions(old.kernels)
        reused = 0
        for position in new.positions_in_use():
            kernel = new.kernels[position]
            if position < len(old.kernels) and old.kernels[position].fingerprint == kernel.fingerprint:
                new.indices[position] = old.indices[position]
            elif kernel.fingerprint in old_positions:
                new.indices[position] = old.indices[old_positions[kernel.fingerprint]]
            elif may_add and (index := self._index_for(kernel)) is not None:
                new.indices[position] = index
                reused += 1
        return reused

    def _index_for(self, kernel: Kernel) -> int | None:
        found = self.recogniser.recognise(kernel)
        if isinstance(found, Waiting):
            return None
        if isinstance(found, SameSolution):
            return found.solution_index
        return self._file.add(found.record)

    def pin_waiting_sizes(self) -> None:
        if self._waiting:
            installed, edited = self._file.unedited(), self._file.with_the_added()
            _pin_sizes(self._waiting, installed, edited, self._target, self._banned)
            for header, sizes in self._sizes_of_banned:
                require_still_served(header, sizes, installed, edited, self._target)


def _edit_table(editor: TableEditor | None, old: _IndexedTable, new: _IndexedTable) -> tuple[list[Size], list[Size]]:
    """Changes each size whole or not at all. Returns the sizes whose new tuning is live, and those that wait."""
    differing = {size for (size, _, _), _ in old.entries().items() ^ new.entries().items()}
    old.look_at(differing)
    new.look_at(differing)
    changed = sorted(differing)
    if editor is None:
        return [], changed
    # Sizes with one key, which differ only in batch, stand in for each other. So they wait together.
    waiting_keys = {editor.key_of(size) for size in changed if not new.is_in_library(size)}
    edited = [size for size in changed if editor.key_of(size) not in waiting_keys]
    waiting = [size for size in changed if editor.key_of(size) in waiting_keys]
    if edited:
        editor.replace_rows(old.table_rows(edited, editor), new.table_rows(edited, editor))
    # A row that pruning moved to a copy of its solution is edited too, but is no new tuning.
    return [size for size in edited if old.tuning(size) != new.tuning(size)], waiting


def all_waiting(path: str, table: Table) -> Fitted:
    """The result for a table that the library has no place for."""
    sizes = sorted({row.size[: table.header.size_length] for row in table.rows})
    return Fitted(path, [], sizes, 0, [kernel.id for kernel in table.kernels])
