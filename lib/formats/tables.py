"""Tables of sizes as people keep them, in which every row must be right."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tunemerge.formats.cells import (
    RECORD_CALLS,
    SEPARATORS,
    SIZE_COLUMNS,
    Unreadable,
    as_plain_table,
    plain_name,
    size_of,
    sums_up,
)
from tunemerge.gemm.size import Size
from tunemerge.util import files
from tunemerge.util.errors import InputError

HEADER_LINES = 100  # how far down the header may be
_REMEMBERED_ROWS = 50_000  # a list of calls repeats most of its lines
_REMEMBERED_LENGTH = 500  # a longer line names a kernel, and is no call
_KERNEL_NAME = re.compile(r"Cijk_A|Kernel_?Name")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/?[AVD]|[A-Z][A-Z/0]*[!?]|#{3,})")


class CellRow(NamedTuple):
    line: int
    fields: dict[str, str]  # by the plain name of the column; those of the size are m, n, batch and k
    first_line: int  # with the same text


class _TableStart(NamedTuple):
    start: int  # how many lines come before the rows
    separator: str
    names: list[str]


def has_column(path: str | Path, name: str) -> bool:
    return plain_name(name) in _find_header(as_plain_table(_lines(path)), str(path), ()).names


def rows_of(path: str | Path, extra: Sequence[str]) -> Iterator[CellRow]:
    return table_rows(_lines(path), str(path), extra)


def read_table(path: str | Path, extra: Sequence[str] = ()) -> list[tuple[Size, list[str]]]:
    """Each row's size, with its cells in the `extra` columns. With those, a range stands for its smallest size."""
    rows = []
    for line, fields, _ in rows_of(path, extra):
        cells = [fields.get(name, "1") for name in SIZE_COLUMNS]  # only the batch can have no column
        try:
            size = size_of(list(map(_lower_end, cells)) if extra else cells)
        except Unreadable as error:
            raise InputError(f"{path}: line {line} {error}") from None
        rows.append((size, [fields[plain_name(name)] for name in extra]))
    return rows


def _lines(path: str | Path) -> list[str]:
    """With their ends. Unlike `str.splitlines`, this splits only where CSV and editors do."""
    return io.StringIO(files.read_text(path), newline="").readlines()


def _lower_end(cell: str) -> str:
    """A ledger writes a range as `low..high`."""
    low, is_range, _ = cell.partition("..")
    return "1" if is_range and not low else low


def table_rows(lines: list[str], path: str, extra: Sequence[str] = ()) -> Iterator[CellRow]:
    lines = as_plain_table(lines)
    start, separator, names = _find_header(lines, path, extra)
    remaining = islice(lines, start, None)
    next_number = start + 1
    known: dict[str, CellRow] = {}
    for line in remaining:
        number = next_number
        if first := known.get(line):
            next_number += 1
            yield CellRow(number, first.fields, first.line)
            continue
        place = f"{path}: line {number}"
        try:
            cells, line_count = _cells(line, remaining, separator)
        except csv.Error as error:
            raise InputError(f"{place} is not CSV ({error}). Close its quotes, and double those in a cell.") from None
        next_number += line_count
        if not any(cells) or _is_comment(cells) or sums_up(cells):
            continue
        if not any(map(str.isdigit, cells)) and (other := _column_names(cells, place, extra)):
            names = other  # another table starts
            known.clear()
            continue
        if any(cells[len(names) :]):
            raise InputError(f"{place} has more cells than there are columns. Check its separators.")
        cells += [""] * (len(names) - len(cells))
        row = CellRow(number, dict(zip(names, cells, strict=False)), number)
        if line_count == 1 and len(known) < _REMEMBERED_ROWS and len(line) < _REMEMBERED_LENGTH:
            known[line] = row
        yield row


def _cells(line: str, following: Iterator[str], separator: str) -> tuple[list[str], int]:
    """The cells of a row and how many lines it has. A quoted cell with line breaks takes them from `following`."""
    if separator == " ":
        return line.split(), 1
    if '"' not in line or line.lstrip().startswith("#"):  # a quote in a comment opens no cell
        return [cell.strip() for cell in line.split(separator)], 1
    taken = [line]

    def more() -> Iterator[str]:
        for each in following:
            taken.append(each)
            yield each
        raise csv.Error("a quote is never closed")

    cells = next(csv.reader(chain([line], more()), delimiter=separator, skipinitialspace=True))
    if len(taken) > 1:  # a stray quote would swallow the rows up to the next one, unless that must end a cell
        next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
    return [cell.strip() for cell in cells], len(taken)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not (_SPREADSHEET_ERROR.fullmatch(cells[0]) and any(cells[1:]))


def _column_names(cells: list[str], place: str, extra: Sequence[str]) -> list[str] | None:
    """None if the cells are no header."""
    usual = {spelling: name for name, spellings in SIZE_COLUMNS.items() for spelling in spellings}
    names = [usual.get(name, name) for name in map(plain_name, cells)]
    if not {"m", "n", "k"} <= set(names):
        return None
    for key in (*SIZE_COLUMNS, *extra):
        count = names.count(plain_name(key))
        if count > 1 or (key in extra and not count):
            raise InputError(f"{place} has {count} columns for {key}. It needs one.")
    unknown_batch = [cell for cell, name in zip(cells, names, strict=True) if "batch" in name]
    if unknown_batch and "batch" not in names:
        raise InputError(f"{place} has the column {unknown_batch[0]!r}. If it is the batch count, name it batch.")
    return names


def _find_header(lines: list[str], path: str, extra: Sequence[str]) -> _TableStart:
    filled = (at for at, line in enumerate(lines) if line.strip())
    if any("\0" in line for line in lines[:2]):
        raise InputError(
            f"{path}: line 1 is not UTF-8 text. Unpack the file or, if it is UTF-16 as Windows PowerShell writes, "
            "save it as UTF-8 (Out-File -Encoding utf8)."
        )
    for at in islice(filled, HEADER_LINES):
        for separator in SEPARATORS:
            cells, line_count = _cells_if_any(lines[at : at + HEADER_LINES], separator)
            if names := _column_names(cells, f"{path}: line {at + 1}", extra):
                return _TableStart(at + line_count, separator, names)
    first = next((line for line in lines if line.strip(SEPARATORS + "\r\n") and not line.startswith("#")), "")
    for separator in SEPARATORS:
        cells, _ = _cells_if_any([first], separator)
        if len(cells) == 4 and all(cell.isdigit() for cell in cells) and not extra:
            return _TableStart(0, separator, list(SIZE_COLUMNS))
    if any(map(_KERNEL_NAME.search, lines)):
        raise InputError(f"{path}: has no GEMM call. It names kernels, which tell no sizes. {RECORD_CALLS}.")
    raise InputError(
        f"{path}: has no GEMM call, and no header with the columns m, n and k. "
        f"{RECORD_CALLS}, or start the table with the line m,n,batch,k."
    )


def _cells_if_any(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The first row of these lines, which may be a title with any quotes in it."""
    try:
        return _cells(lines[0], iter(lines[1:]), separator)
    except csv.Error:
        return [], 1
