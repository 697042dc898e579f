"""A library that is built in memory, as far as a search reaches, to ask what the runtime would pick from it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tunemerge.compiler import branches, writer
from tunemerge.compiler.keys import key_function, key_properties
from tunemerge.compiler.names import join_names
from tunemerge.compiler.outputs import Member
from tunemerge.compiler.unit import Unit, translate
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.library.nodes import NodeType, RowsNode, TableNode
from tunemerge.library.reader import Library
from tunemerge.logic.model import Header, Logic, Row
from tunemerge.logic.tree import LogicFile
from tunemerge.runtime.select import Selector
from tunemerge.runtime.tables import Columns, put_in_place
from tunemerge.targets.base import Step, Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.packing import pack

if TYPE_CHECKING:  # a merge does without it
    from tunemerge.compiler.build import Compiler

_INDICES_PER_FILE = 1 << 32  # so an index tells its file and its kernel's position there


class Contents(NamedTuple):
    """What one file puts into a library. Its kernels are known by their positions."""

    rows: Columns  # from `columns_of`
    kernel_count: int
    record: Callable[[int], bytes]  # packed; it is asked only for the kernels that rows name
    names: Sequence[str] = ()  # without these, a choice has no name
    model: Any = None  # of a decision tree or a classifier


class FileInMemory(NamedTuple):
    """A file of the library. It is read only when a search reaches its part."""

    location: str  # for messages
    header: Header
    read: Callable[[], Contents]


def index_of(number: int, position: int) -> int:
    """The index of a kernel in the library, from its file's number in the list of files and its position there."""
    return number * _INDICES_PER_FILE + position


def place_of(index: int) -> tuple[int, int]:
    """The inverse of `index_of`."""
    return divmod(index, _INDICES_PER_FILE)


def columns_of(rows: Sequence[Row], header: Header, target: Target) -> Columns:
    """A file's rows as arrays, with positions for indices. Only the kinds that have a table keep any."""
    rows = rows if header.kind in TABLE_KINDS else ()
    keys = map(key_function(header, target), map(attrgetter("size"), rows)) if rows else ()
    return _columns(keys, map(attrgetter("efficiency"), rows), map(attrgetter("position"), rows), header, target)


def _columns(
    keys: Iterable[Size], speeds: Iterable[float], positions: Iterable[int], header: Header, target: Target
) -> Columns:
    indices = np.fromiter(positions, np.int64)
    shape = (len(indices), len(key_properties(header, target)))
    return Columns(
        np.fromiter(chain.from_iterable(keys), np.int64, math.prod(shape)).reshape(shape),
        np.zeros(len(indices)) if header.kind == Kind.GRID_BASED else np.fromiter(speeds, np.float64),
        indices,
    )


def contents_of(unit: Unit, header: Header, target: Target) -> Contents:
    """The contents of a file that is translated. Names spell every parameter, so equal names mean equal kernels."""
    names = join_names(unit.names, target, {column.key for column in target.name_columns})[0]
    rows = _columns(unit.keys, unit.speeds, unit.positions, header, target)
    return Contents(rows, len(names), unit.record, names, unit.model)


def selector_of(files: Sequence[FileInMemory], target: Target) -> Selector:
    """A selector for the whole library. After `forget_parts` it reads the files again."""
    members = [Member(_as_logic_file(file), [], target.part_name(file.header)) for file in files]

    def open_part(name: str) -> Library:
        inside = [(number, files[number]) for number, member in enumerate(members) if member.part == name]
        return build_part(name, inside, target)

    return Selector(Library("master", writer.master_tree(members, target), {}, {}, {}, None), open_part)


def selector_of_tree(compiler: "Compiler", tree: Sequence[LogicFile]) -> Selector:
    """A selector for the library that these logic files would give. The compiler's cache spares translating them."""

    def read(file: LogicFile) -> Contents:
        return contents_of(compiler.unit(file), file.header, compiler.target)

    files = [FileInMemory(file.location, file.header, partial(read, file)) for file in tree]
    return selector_of(files, compiler.target)


def build_part(name: str, numbered_files: Iterable[tuple[int, FileInMemory]], target: Target) -> Library:
    """One part of a library, in which the files' tables are joined as the compiler joins them."""
    root = branches.Branch(NodeType.PROBLEM)
    records: dict[int, bytes] = {}
    names: dict[int, str] = {}
    tables: dict[bytes, list[Columns]] = defaultdict(list)  # by the row of the root that leads to them
    for number, file in numbered_files:
        contents, first_index = file.read(), index_of(number, 0)
        rows = contents.rows
        for position in np.flatnonzero(np.bincount(rows.indices)).tolist():
            records[first_index + position] = contents.record(position)
        names.update(enumerate(contents.names, first_index))
        for step, leaf in _leaves_without_rows(file, contents, first_index, target):
            root.add([step], leaf)
            if len(rows.indices):
                tables[pack(step.choice)].append(Columns(rows.keys, rows.speeds, first_index + rows.indices))
        del contents, rows  # the sorting below needs the memory
    tree = cast(RowsNode, root.node())
    for row in tree["rows"]:
        if (place := pack(row["predicate"])) in tables:
            put_in_place(cast(TableNode, row["library"]), Columns.joined(tables.pop(place)))
    return Library(name, tree, records, names, {}, None)


def _leaves_without_rows(
    file: FileInMemory, contents: Contents, first_index: int, target: Target
) -> list[tuple[Step, branches.Leaf]]:
    """The compiler's leaves, with empty tables. Its lists of rows cost far more than columns."""
    unit, _ = translate(Logic(header=file.header, model=contents.model, path=file.location), target, CustomKernels())
    unit.is_empty = not (len(contents.rows.indices) if file.header.kind in TABLE_KINDS else contents.kernel_count)
    indices = list(range(first_index, first_index + contents.kernel_count))
    return branches.leaves(Member(_as_logic_file(file), indices), unit, target)


def _as_logic_file(file: FileInMemory) -> LogicFile:
    """A file as the compiler's `Member` holds it. Only its header and its location are read."""
    return LogicFile(file.location, file.location, "", 0, file.header)
