"""`tuning.csv`, the record of a tuned folder. It holds no index, so it is valid for any build."""

import csv
import io
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tunemerge.formats.cells import SIZE_COLUMNS, Unreadable, figure, plain_name, whole_number
from tunemerge.formats.tables import rows_of
from tunemerge.gemm.datatypes import Types, parse_types, without_fnuz
from tunemerge.gemm.hardware import is_architecture, plain_architecture
from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.gemm.shape import LARGEST_SIDE
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import Epilogue, Operands, WorkloadCall
from tunemerge.installed.kernel_names import Graft, KernelName
from tunemerge.runtime.requests import OPERATIONS
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import as_cell, listed

T = TypeVar("T")
Sides = tuple[Size, ...]  # for each of m, n, batch and k: its value, both ends of a range, or nothing
NO_SIDES: Sides = ((),) * len(SIZE_COLUMNS)
COLUMNS = (
    "entry architecture cu_count transposes types call m n batch k table workspace efficiency efficiency_before "
    "source tool version build revision kernel settings kernel_hardware kernel_problem graft"
).split()
EARLIER_BUILD = "earlier"  # as the build of a line, where all that is known is that it is not the install's
OWN_SEARCH = "tunemerge"  # as the tool of a line
_REQUIRED = ("entry", "architecture", "transposes", "types", "kernel")
_PLAIN_CALL = WorkloadCall((), epilogue=Epilogue(), is_strided=True)
_SWITCHES = ("compute_inputs", "is_strided", "is_grouped", "swizzled", "flags")  # of a call, besides its epilogue
_SNIFFED_BYTES = 16 << 10
_OPEN_END = -1  # of a range


class LineKind(StrEnum):
    SEARCH = "search"  # the winner for one call, which gets an exact row and a way to it
    RANGE = "range"  # a winner for the sizes of a call whose one side lies between two values
    ROW = "row"  # a row of one table. The lines with its key take the place of the installed rows with it
    BAN = "ban"


class Line(Struct, frozen=True, kw_only=True):
    entry: LineKind
    architecture: str
    cu_count: int | None = None
    transposes: str
    types: Types
    call: WorkloadCall = _PLAIN_CALL  # only for its epilogue and its switches
    sides: Sides = NO_SIDES
    table: Kind = Kind.EQUALITY
    workspace: int | None = None  # that the call has, in bytes; None is the library's usual one
    kernel: KernelName
    efficiency: float | None = None  # GFLOPS for a search, and in the table's unit for a row
    efficiency_before: float | None = None  # of the kernel that the size had
    source: str = ""
    tool: str = ""
    version: str = ""  # of the library, as the result states it
    build: str = ""  # in which it was timed
    revision: int = 1  # of the lines for one size, a later one has a higher revision

    @property
    def size(self) -> Size:
        """The size as a ledger gives it."""
        if self.entry == LineKind.RANGE:
            return tuple(number for side in self.sides for number in (side[0], side[-1]))
        return tuple(number for side in self.sides for number in side)

    @property
    def ends(self) -> tuple[Size, Size]:
        """The first and the last size of a range, or twice that of a search."""
        return tuple(side[0] for side in self.sides), tuple(side[-1] for side in self.sides)

    @property
    def free_side(self) -> int:
        """The side that varies in a range."""
        return [len(side) for side in self.sides].index(2)

    @property
    def is_for_a_call(self) -> bool:
        return self.entry in (LineKind.SEARCH, LineKind.RANGE)

    @property
    def logged(self) -> WorkloadCall:
        return self.call._replace(size=self.ends[0], transposes=self.transposes, types=self.types)

    @property
    def problem(self) -> tuple[object, ...]:
        """The same in every build, whichever fp8 types it calls FNUZ."""
        return _problem(self.architecture, self.transposes, self.types)

    @property
    def subject(self) -> tuple[object, ...]:
        """A key that is equal for lines of which a newer one replaces an older."""
        if self.is_for_a_call:
            return self.entry, self.problem, self.sides, self.cu_count, self.call
        if self.entry == LineKind.BAN or self.table in TABLELESS_KINDS:
            return self.entry, self.problem, self.table, self.kernel
        return self.entry, self.problem, self.sides, self.table, self.kernel.hardware, self.kernel.problem


@cache
def _problem(architecture: str, transposes: str, types: Types) -> tuple[object, ...]:
    return architecture, transposes, *(without_fnuz(name or "") for name in types)


def sides_of(size: Size) -> Sides:
    return tuple((number,) for number in size)


def switches_of(logged: WorkloadCall) -> WorkloadCall:
    """A call as a line has it: its epilogue and its switches."""
    call = logged._replace(size=(), transposes=None, types=None, library=None, unusual="", operands=Operands())
    return call._replace(epilogue=call.epilogue or Epilogue(), is_strided=call.is_strided is not False)


def over_range(line: Line, side: int, first: int, last: int) -> Line:
    """A search's line, for the sizes whose side is from `first` to `last`."""
    sides = (*line.sides[:side], (first, last), *line.sides[side + 1 :])
    return msgspec.structs.replace(line, entry=LineKind.RANGE, table=Kind.RANGE, sides=sides)


def by_subject(lines: Iterable[Line]) -> dict[object, list[Line]]:
    groups: dict[object, list[Line]] = defaultdict(list)
    for line in lines:
        groups[line.subject].append(line)
    return dict(groups)


def joined(earlier: Sequence[Line], later: Sequence[Line]) -> tuple[list[Line], list[Line]]:
    """The lines of both, and those that give way. Of two revisions the higher stays, and of equal ones the later."""
    groups, dropped = by_subject(earlier), []
    for subject, ours in by_subject(later).items():
        theirs = groups.get(subject, [])
        if theirs and _revision(theirs) > _revision(ours):
            ours, theirs = theirs, ours
        groups[subject] = ours
        dropped += [line for line in theirs if all(line.kernel != own.kernel for own in ours)]
    return in_order(line for own in groups.values() for line in own), dropped


def as_newest(lines: Iterable[Line], earlier: Sequence[Line]) -> list[Line]:
    """The lines, each with a revision above that of every earlier line for its size."""

    def size_key(line: Line) -> object:
        if line.entry == LineKind.RANGE:  # ranges may overlap
            return line.problem
        m, n, _, k = line.sides  # some tables have no batch
        return line.problem, m, n, k

    revisions: dict[object, int] = defaultdict(int)
    for line in earlier:
        revisions[size_key(line)] = max(revisions[size_key(line)], line.revision)
    return [msgspec.structs.replace(line, revision=revisions[size_key(line)] + 1) for line in lines]


def _revision(lines: Sequence[Line]) -> int:
    return max(line.revision for line in lines)


def in_order(lines: Iterable[Line]) -> list[Line]:
    """The rows of one key keep their order, which the runtime may go by."""
    return sorted(lines, key=lambda line: (line.entry, line.problem, line.sides, repr(line.subject)))


def dumps(lines: Iterable[Line]) -> bytes:
    text = io.TextIOWrapper(data := io.BytesIO(), "utf-8", newline="", write_through=True)
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for line in in_order(lines):
        writer.writerow({name: as_cell(str(value)) for name, value in _cells(line).items() if value is not None})
    return data.getvalue()


def _cells(line: Line) -> dict[str, object]:
    kernel = line.kernel
    sides = ("..".join("" if number == _OPEN_END else str(number) for number in side) for side in line.sides)
    return {
        **{name: getattr(line, name) for name in COLUMNS if name in line.__struct_fields__},
        **dict(zip(SIZE_COLUMNS, sides, strict=True)),
        "call": _call_words(line.call),
        "table": line.table if line.entry == LineKind.ROW else None,
        "kernel": kernel.name,
        "settings": kernel.settings,
        "kernel_hardware": kernel.hardware,
        "kernel_problem": kernel.problem,
        "graft": kernel.graft,
    }


def _switches(call: WorkloadCall) -> dict[str, Any]:
    return (call.epilogue or Epilogue())._asdict() | {name: getattr(call, name) for name in _SWITCHES}


def _call_words(call: WorkloadCall) -> str:
    plain = _switches(_PLAIN_CALL)
    asked = {name: value for name, value in _switches(call).items() if value != plain[name]}
    return " ".join(f"{name}={'+'.join(value) if isinstance(value, tuple) else value}" for name, value in asked.items())


def is_record(path: str | Path) -> bool:
    """Whether a file is a record, by its header, whatever the file is called."""
    try:
        with open(path, encoding="utf-8", errors="replace") as stream:
            start = stream.read(_SNIFFED_BYTES).lower()
    except OSError:
        return False
    return any(all(name in line for name in _REQUIRED) for line in start.splitlines())


def read_record(path: str | Path, notes: list[str]) -> list[Line]:
    lines, faults, unknown = [], Faults(), set()
    for row in rows_of(path, _REQUIRED):
        # Many lines have one kernel, whose name and settings fill a kilobyte.
        cells = {name: sys.intern(row.fields.get(plain_name(name), "").removeprefix("'")) for name in COLUMNS}
        unknown |= {name for name, cell in row.fields.items() if cell} - set(map(plain_name, COLUMNS))
        try:
            lines.append(_line(cells))
        except Unreadable as error:
            faults.messages.append(f"{path}: line {row.line} {error}")
    faults.raise_any()
    if unknown:
        notes.append(f"{path}: the record has no column {listed(sorted(unknown), None)}, so those cells are not kept.")
    return in_order(dict.fromkeys(lines))


def whole_record(path: str | Path) -> list[Line] | None:
    """The lines of a record that no person edits, or None if it is damaged."""
    with suppress(InputError):
        if files.read_bytes(path).endswith(b"\n"):
            return read_record(path, [])
    return None


def _line(cells: Mapping[str, str]) -> Line:
    def read(name: str, parse: Callable[[str], T | None], remedy: str) -> T:
        try:
            value = parse(cells[name])
        except (ValueError, LookupError, msgspec.MsgspecError):
            value = None
        if value is None:
            raise Unreadable(f"has {cells[name][:40]!r} for {name}. Write {remedy}.")
        return value

    def optional(name: str, parse: Callable[[str], T | None], remedy: str) -> T | None:
        return read(name, parse, f"{remedy}, or nothing") if cells[name] else None

    entry = read("entry", lambda cell: LineKind(cell.lower()), "search, range, row or ban")
    table = read("table", _table, "a kind of table, such as GridBased") if entry == LineKind.ROW else Kind.EQUALITY
    optional("graft", lambda cell: msgspec.json.decode(cell, type=Graft), "what `apply` wrote")
    line = Line(
        entry=entry,
        architecture=read("architecture", _architecture, "one such as gfx942"),
        cu_count=optional("cu_count", whole_number, "a whole number"),
        transposes=read(
            "transposes", lambda cell: cell.upper() if cell.upper() in OPERATIONS else None, "one such as TN"
        ),
        types=read("types", parse_types, "letters such as HHS"),
        call=read("call", _call, "words such as bias=Float, or nothing"),
        sides=tuple(read(name, _side, "a whole number, or for a range one such as 65..96") for name in SIZE_COLUMNS),
        table=table,
        workspace=optional("workspace", whole_number, "a number of bytes"),
        kernel=KernelName(
            read("kernel", lambda cell: cell or None, "the kernel's name"),
            *(cells[name] for name in ("settings", "kernel_hardware", "kernel_problem", "graft")),
        ),
        efficiency=optional("efficiency", figure, "a number"),
        efficiency_before=optional("efficiency_before", figure, "a number"),
        source=cells["source"],
        tool=cells["tool"],
        version=cells["version"],
        build=cells["build"],
        revision=optional("revision", whole_number, "a whole number") or 1,
    )
    if entry == LineKind.RANGE:
        return _as_range(line)
    if entry == LineKind.SEARCH and any(len(side) > 1 for side in line.sides):
        raise Unreadable("is a search, which has one size. For sizes such as 65..96, write range as its entry.")
    if not _has_the_sides_of_its_table(line):
        raise Unreadable(f"has the wrong cells for the size of a {line.entry}. Restore its m, n, batch and k.")
    return line


def _as_range(line: Line) -> Line:
    if sorted(map(len, line.sides)) == [1, 1, 1, 2] and (0,) not in line.sides:
        first, last = line.sides[line.free_side]
        first, last = max(first, 1), LARGEST_SIDE if last == _OPEN_END else last
        if first <= last <= LARGEST_SIDE:
            return over_range(line, line.free_side, first, last)
    raise Unreadable(
        "has no range. Write one of m, n, batch and k as 65..96, the lower first, and the others as numbers above 0."
    )


def _table(cell: str) -> Kind:
    return {kind.lower(): kind for kind in (*TABLE_KINDS, *TABLELESS_KINDS)}[cell.lower()]


def _architecture(cell: str) -> str | None:
    return plain_architecture(cell) if is_architecture(plain_architecture(cell)) else None


def _side(cell: str) -> Size | None:
    ends = [whole_number(end) if end else _OPEN_END for end in map(str.strip, cell.split(".."))] if cell else []
    return None if None in ends else tuple(end or 0 for end in ends)


@cache
def _call(cell: str) -> WorkloadCall:
    values = _switches(_PLAIN_CALL)
    for name, _, word in (each.partition("=") for each in cell.split()):
        if isinstance(values[name], bool):
            values[name] = {"true": True, "false": False}[word.lower()]
        else:
            values[name] = tuple(word.split("+")) if name in ("compute_inputs", "flags") else word
    switches = {name: values.pop(name) for name in _SWITCHES}
    return WorkloadCall((), epilogue=Epilogue(**values), **switches)


def _has_the_sides_of_its_table(line: Line) -> bool:
    lengths = [len(side) for side in line.sides]
    if line.entry == LineKind.BAN or line.table in TABLELESS_KINDS:
        return not any(lengths)
    if line.table == Kind.RANGE:
        return lengths == [2, 2, 2, 2]
    return lengths == [1, 1, 1, 1] or (lengths == [1, 1, 0, 1] and line.entry == LineKind.ROW)
