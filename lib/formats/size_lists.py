"""Lists of sizes as people keep them: a table, or a log of rocblas-bench or hipblaslt-bench calls."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tunemerge.formats.bench_logs import is_log, is_logged_call, logged_calls
from tunemerge.formats.markdown import as_plain_table
from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import name_in_library, without_fnuz
from tunemerge.gemm.size import Size
from tunemerge.util import files
from tunemerge.util.errors import InputError

MAX_DIMENSION = 2**31 - 1
_COLUMNS = {
    "m": ("m", "sizem"),
    "n": ("n", "sizen"),
    "batch": ("batch", "b", "batchcount", "batchsize"),
    "k": ("k", "sizek"),
}
_HEADER_LINES = 100  # how far down the header may be
_SEPARATORS = ",;\t| "
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,15})(?:[.,]0{1,2})?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/?[AVD]|[A-Z][A-Z/0]*[!?]|#{3,})")


class WorkloadCall(NamedTuple):
    """One size of a workload. What a list does not say is None."""

    size: Size  # m, n, batch, k
    transposes: tuple[bool, bool] | None = None
    input_type: str | None = None  # as the bench programs spell it, such as f16_r

    @property
    def is_typed(self) -> bool:
        return self.transposes is not None or self.input_type is not None

    def is_for(self, call: Call) -> bool:
        """What a workload does not say, or says in a way that is not known, fits any call."""
        own_type = name_in_library(self.input_type) if self.input_type else None
        return self.transposes in (None, call.transposes) and own_type in (None, without_fnuz(call.problem["aType"]))


def read_sizes(path: str | Path) -> list[Size]:
    return [call.size for call in read_calls(path)]


def read_calls(path: str | Path) -> list[WorkloadCall]:
    text = files.read_text(path)
    # A table can quote a call in a note, as a ledger does in the reason of a hold.
    if is_log(text) and not _starts_with_header(text):
        calls = _read_log(text, str(path))
        if calls or not any(map(_starts_with_header, as_plain_table(_lines(text)))):  # prose may name the program
            return calls
    return [WorkloadCall(size) for size, _ in read_table(path)]


def _lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, this splits only where CSV and editors do."""
    return io.StringIO(text, newline="").readlines()


def _starts_with_header(text: str) -> bool:
    first = _lines(text)[0]
    names = set(map(_plain, re.split(f"[{_SEPARATORS}]", first)))
    return {"m", "n", "k"} <= names and not is_logged_call(first)


def _read_log(text: str, path: str) -> list[WorkloadCall]:
    return [
        WorkloadCall(_size(each.size, f"{path}: line {each.line}"), each.transposes, each.input_type)
        for each in logged_calls(_lines(text))
    ]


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


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _header_columns(cells: list[str], place: str, extra: Sequence[str]) -> list[int | None] | None:
    names = list(map(_plain, cells))
    spellings = _COLUMNS | {key: (_plain(key),) for key in extra}
    found = {key: [at for at, name in enumerate(names) if name in spellings[key]] for key in spellings}
    if not (found["m"] and found["n"] and found["k"]):
        return None
    for key, columns in found.items():
        if len(columns) > 1 or (key in extra and not columns):
            raise InputError(f"{place} has {len(columns)} columns for {key}. It needs one.")
    unknown_batch = [cell for cell, name in zip(cells, names, strict=True) if "batch" in name]
    if unknown_batch and not found["batch"]:
        raise InputError(f"{place} has the column {unknown_batch[0]!r}. If it is the batch count, name it batch.")
    return [columns[0] if columns else None for columns in found.values()]


def has_column(path: str | Path, name: str) -> bool:
    return name in _find_header(as_plain_table(_lines(files.read_text(path))), str(path), ()).header


def read_table(path: str | Path, extra: Sequence[str] = ()) -> list[tuple[Size, list[str]]]:
    """Each row's size, with its cells in the `extra` columns. With those, a range stands for its smallest size."""
    lines = as_plain_table(_lines(files.read_text(path)))
    start, separator, header, columns = _find_header(lines, str(path), extra)
    rows = []
    remaining = islice(lines, start, None)
    next_number = start + 1
    for line in remaining:
        place = f"{path}: line {next_number}"
        try:
            cells, line_count = _cells(line, remaining, separator)
        except csv.Error as error:
            raise InputError(f"{place} is not CSV ({error}). Close its quotes, and double those in a cell.") from None
        next_number += line_count
        if not any(cells) or _is_comment(cells) or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) if header else 4 :]):
            raise InputError(f"{place} has more cells than there are columns. Check its separators.")
        cells += [""] * (len(header or columns) - len(cells))
        picked = ["1" if at is None else cells[at] for at in columns]  # only the batch can have no column
        size = list(map(_lower_end, picked[:4])) if extra else picked[:4]
        rows.append((_size(size, place), picked[4:]))
    return rows


def _lower_end(cell: str) -> str:
    """A ledger writes a range as `low..high`."""
    low, is_range, _ = cell.partition("..")
    return "1" if is_range and not low else low


class _Layout(NamedTuple):
    start: int  # how many lines come before the rows
    separator: str
    header: list[str]  # in lower case; empty where there is none
    columns: list[int | None]  # of m, n, batch, k and the extra ones


def _find_header(lines: list[str], path: str, extra: Sequence[str]) -> _Layout:
    for at in range(min(len(lines), _HEADER_LINES)):
        for separator in _SEPARATORS:
            cells, line_count = _cells_if_any(lines[at:_HEADER_LINES], separator)
            if columns := _header_columns(cells, f"{path}: line {at + 1}", extra):
                return _Layout(at + line_count, separator, [cell.lower() for cell in cells], columns)
    first = next((line for line in lines if line.strip(_SEPARATORS + "\r\n")), "")
    for separator in _SEPARATORS:
        cells, _ = _cells_if_any([first], separator)
        if len(cells) == 4 and all(cell.isdigit() for cell in cells) and not extra:
            return _Layout(0, separator, [], [0, 1, 2, 3])
    raise InputError(f"{path}: has no header with the columns m, n and k. Start it with the line m,n,batch,k.")


def _cells_if_any(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The first row of these lines, which may be a title with any quotes in it."""
    try:
        return _cells(lines[0], iter(lines[1:]), separator)
    except csv.Error:
        return [], 1


def _size(cells: list[str], place: str) -> Size:
    if all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return tuple(map(int, cells))
    size = []
    for name, cell in zip(_COLUMNS, cells, strict=True):
        match = _WHOLE_NUMBER.fullmatch(re.sub(r"\D", "", cell) if _GROUPED_NUMBER.fullmatch(cell) else cell)
        if not match or int(match[1]) > MAX_DIMENSION:
            raise InputError(f"{place} has {cell!r} for {name}. Write a whole number below 2^31 in plain digits.")
        size.append(int(match[1]))
    return tuple(size)
