"""Editing the files of an installed library, so that each holds as much new tuning as its code object allows."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tunemerge.compiler import writer
from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import MODEL_KINDS, TABLE_KINDS
from tunemerge.gemm.size import Size
from tunemerge.installed.install import Install
from tunemerge.installed.recognise import BuiltAs, Recogniser, Record, SameSolution, Waiting
from tunemerge.installed.routes import Routes
from tunemerge.installed.tables import UNMEASURED, TableEditor
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.nodes import TableRow
from tunemerge.library.reader import Library, read_library
from tunemerge.library.symbols import CodeObjects, has_code_objects
from tunemerge.logic.kernels import Kernel, first_positions
from tunemerge.logic.model import Header, Row
from tunemerge.logic.table import Table
from tunemerge.merging.bans import Bans
from tunemerge.merging.ledger import Fitted
from tunemerge.runtime.calls import call_for
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack
from tunemerge.util.wording import counted

_MOST_ROUNDS = 8


class WaitingSizes(NamedTuple):
    """The sizes of one logic file that wait for a rebuild."""

    header: Header
    editor: TableEditor
    sizes: list[Size]


def _pin_sizes(
    held: Sequence[WaitingSizes], installed: Library, edited: Library, target: Target, banned: Collection[int]
) -> None:
    """Adds a row for each held size whose choice in `edited` is not the installed one, unless that is `banned`."""
    calls = [_call_with_workspace(each.header, target) for each in held]
    unpinned = [_chosen(installed, call, each.sizes) for each, call in zip(held, calls, strict=True)]
    unpinned = [{size: index for size, index in own.items() if index not in banned} for own in unpinned]
    for _ in range(_MOST_ROUNDS):  # a pin is a new row, which can capture another held size in its turn
        is_settled = True
        for each, call, wanted in zip(held, calls, unpinned, strict=True):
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
    def __init__(
        self,
        location: str,
        free_indices: Iterator[int],
        target: Target,
        custom_kernels: CustomKernels,
        built_as: BuiltAs | None,
    ) -> None:
        self._data = reader.read_packed(location)
        self.library = reader.load_library(self._data, location)  # its tree is edited in place
        self._installed_tree = pack(self.library.tree)
        self.places = Routes(self.library.tree)
        self.recogniser = Recogniser(self.library, target, custom_kernels, built_as)
        self._free_indices, self._target = free_indices, target
        self._held: list[WaitingSizes] = []
        self._banned: set[int] = set()  # indices
        self._sizes_of_banned: list[tuple[Header, list[Size]]] = []  # by the header of their file
        self._new_indices: dict[bytes, int] = {}  # by record, since several solutions may come to one
        self.added: dict[int, bytes] = {}  # the packed records of new solutions, by index
        self.removed: set[int] = set()  # the solutions that go, which no table may name any more

    def apply(self, change: TableChange) -> Fitted:
        header = change.new.header
        old, new = _IndexedTable(change.old, dict(enumerate(change.old_indices))), _IndexedTable(change.new, {})
        kinds = self.places.rows_by_kind(header, self._target)
        editor = None
        if kinds and header.kind not in MODEL_KINDS:
            editor = TableEditor(kinds, header, self._target, self.library.path)
        reused = self._give_indices(old, new, may_add=editor is not None)
        live: list[Size] = []
        held: list[Size] = []
        if header.kind in TABLE_KINDS:
            live, held = _edit_table(editor, old, new)
            if editor and held and header.size_length == len(nodes.SIZE_PROPERTIES):  # so not a range
                self._held.append(WaitingSizes(header, editor, held))
            if editor and change.bans:
                self._take_out_banned(change.bans, old, held, editor)
        elif editor:
            editor.replace_listed(list(old.indices.values()), list(new.indices.values()))
        waiting = [new.kernels[position].id for position in new.positions_in_use() if position not in new.indices]
        if old.table.logic_or_empty.model != new.table.logic_or_empty.model:
            waiting.append(f"the retrained {header.kind}")
        return Fitted(change.path, live, held, reused, waiting)

    def _take_out_banned(self, bans: Bans, old: _IndexedTable, held: list[Size], editor: TableEditor) -> None:
        """Removes the banned kernels' rows from the held sizes. The other sizes have lost them already."""
        positions = bans.reasons(old.kernels, bans.hits(old.kernels))
        self._banned.update(old.indices[position] for position in positions)
        left = [(size, row) for size in held for row in old.rows[size] if row.position in positions]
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
            if position < len(old.kernels) and old.kernels[position].identity == kernel.identity:
                new.indices[position] = old.indices[position]
            elif kernel.identity in old_positions:
                new.indices[position] = old.indices[old_positions[kernel.identity]]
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
        return self.add(found.record)

    def add(self, record: Record) -> int:
        """Adds a record, unless an equal one was added before. Returns its index."""
        content = pack(record | {"index": None, "libraryLogicIndex": None})
        if content not in self._new_indices:
            self._new_indices[content] = index = next(self._free_indices)
            self.added[index] = pack(record | {"index": index})
        return self._new_indices[content]

    def pin_held_sizes(self) -> None:
        if self._held:
            installed = reader.load_library(self._data, self.library.path)
            edited = self.library._replace(packed=self.library.packed | self.added)
            _pin_sizes(self._held, installed, edited, self._target, self._banned)
            for header, sizes in self._sizes_of_banned:
                require_still_served(header, sizes, installed, edited, self._target)

    def encode(self) -> bytes | None:
        """The edited file, or None if nothing changed. Whatever else the file holds passes through."""
        root: dict[str, Any] = reader.decode(self._data, dict[str, msgspec.Raw], self.library.path)
        tree = pack(self.library.tree)
        if not (self.added or self.removed) and tree == self._installed_tree:
            return None
        root["library"] = msgspec.Raw(tree)
        if "solutions_blob" in root:
            root |= _edited_blob(root, self.added, self.removed)
        else:
            kept = (record for index, record in self.library.packed.items() if index not in self.removed)
            root["solutions"] = [*kept, *map(msgspec.Raw, self.added.values())]
        return pack(root)


def _edit_table(editor: TableEditor | None, old: _IndexedTable, new: _IndexedTable) -> tuple[list[Size], list[Size]]:
    """Changes each size whole or not at all. Returns the sizes whose new tuning is live, and those that are held."""
    differing = {size for (size, _, _), _ in old.entries().items() ^ new.entries().items()}
    old.look_at(differing)
    new.look_at(differing)
    changed = sorted(differing)
    if editor is None:
        return [], changed
    # Sizes with one key, which differ only in batch, stand in for each other. So they wait together.
    waiting_keys = {editor.key_of(size) for size in changed if not new.is_in_library(size)}
    edited = [size for size in changed if editor.key_of(size) not in waiting_keys]
    held = [size for size in changed if editor.key_of(size) in waiting_keys]
    if edited:
        editor.replace_rows(old.table_rows(edited, editor), new.table_rows(edited, editor))
    # A row that pruning moved to a copy of its solution is edited too, but is no new tuning.
    return [size for size in edited if old.tuning(size) != new.tuning(size)], held


def _edited_blob(root: Mapping[str, msgspec.Raw], added: Mapping[int, bytes], removed: Set[int]) -> dict[str, Any]:
    """The solutions in the indexed format, which lists the index, offset and length of each record in one blob."""
    listed = msgspec.msgpack.decode(root["solutions_index"])
    spans = [number for at in range(0, len(listed), 3) if listed[at] not in removed for number in listed[at : at + 3]]
    blob = msgspec.msgpack.decode(root["solutions_blob"])
    offset = len(blob)
    for index, record in added.items():
        spans += [index, offset, len(record)]
        offset += len(record)
    return {"solutions_index": spans, "solutions_blob": b"".join([blob, *added.values()])}


class Fitting:
    """The edits of one install. Only the files that change are written into `folder`, each in its installed form."""

    def __init__(
        self,
        install: Install,
        target: Target,
        custom_kernels: CustomKernels,
        folder: str | Path,
        is_trial: bool = False,
    ) -> None:
        self._install, self._target, self._custom_kernels, self._folder = install, target, custom_kernels, folder
        self._free_indices = install.free_indices()
        self._new_runs: dict[int, str] = {}  # the first of each run of new indices, and the stem of its part
        # No runtime will load the files of a trial, so their kernels are not looked up in the code objects.
        self._looks_up_kernels = not is_trial and has_code_objects(install.folder)
        self.digests: dict[str, str] = {}  # of what is written

    @property
    def edited(self) -> Install:
        """The library with the edits so far."""
        return self._install.with_files({name: os.path.join(self._folder, name) for name in self.digests})

    @contextmanager
    def editing(self, name: str, built_as: BuiltAs | None = None) -> Iterator[Refit]:
        installed = self._install.files[name]
        location = os.path.join(self._folder, name) if name in self.digests else installed
        with reader.well_formed(installed):
            refit = Refit(location, self._free_indices, self._target, self._custom_kernels, built_as)
            yield refit
            refit.pin_held_sizes()
            if data := refit.encode():
                self._require_loadable(data, installed)
                self._write(name, data)
        if refit.added:
            self._new_runs[min(refit.added)] = file_names.base_stem(name)

    def extend_mappings(self) -> None:
        """Gives each run of new indices an entry in the Mapping files, which lead from an index to its part."""
        for name in self._install.mappings if self._new_runs else ():
            mapping = reader.read_mapping(self._install.files[name])
            if own_runs := {index: part for index, part in self._new_runs.items() if part in mapping.values()}:
                self._write(name, pack(dict(sorted((mapping | own_runs).items()))))

    def _require_loadable(self, data: bytes, location: str) -> None:
        library = reader.load_library(data, location)
        if (dangling := reader.first_dangling(library)) is not None:
            raise InputError(f"{location}: when edited, a table names solution {dangling}, which it lacks.")
        if self._looks_up_kernels and (missing := CodeObjects(os.path.dirname(location)).missing_kernels(library)):
            raise InputError(
                f"{location}: {counted(len(missing), 'kernel')} would not be found: {missing[0]}. Nothing was written. "
                f"Run `tunemerge check {self._install.folder}`, and install the library again if it is damaged."
            )

    def _write(self, name: str, data: bytes) -> None:
        if file_names.is_compressed(name):
            data = b"".join(writer.compress([data]))
        files.write_atomically(os.path.join(self._folder, name), data)
        self.digests[name] = files.digest(data)


def all_held(path: str, table: Table) -> Fitted:
    """The result for a table that the library has no place for."""
    sizes = sorted({row.size[: table.header.size_length] for row in table.rows})
    return Fitted(path, [], sizes, 0, [kernel.id for kernel in table.kernels])
