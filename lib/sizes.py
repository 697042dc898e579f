"""Lists of sizes as people keep them: a CSV, or a log of rocblas-bench or hipblaslt-bench calls."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tunemerge import files
from tunemerge.errors import InputError
from tunemerge.logic.model import Size

MAX_DIMENSION = 2**31 - 1
_COLUMNS = {
    "m": ("m", "sizem"),
    "n": ("n", "sizen"),
    "batch": ("batch", "b", "batchcount", "batchsize"),
    "k": ("k", "sizek"),
}
_SEPARATORS = ",;\t| "
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,15})(?:[.,]0{1,2})?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/?[AVD]|[A-Z][A-Z/0]*[!?]|#{3,})")
_BENCH_CALL = re.compile(r"(?:rocblas|hipblaslt)-bench\s")
_BENCH_OPTION = re.compile(r"(?<!\S)--?(\w+)[ =]+(?!-)(\S+)")
_BENCH_RECORD = re.compile(r"^\s*- \{.*(?:rocblas_)?function:", re.MULTILINE)
_BENCH_FIELD = re.compile(r"(\w+):\s*['\"]?([\w.]+)")


class WorkloadCall(NamedTuple):
    """One size of a workload. What a list does not say is None."""

    size: Size  # m, n, batch, k
    transposes: tuple[bool, bool] | None = None
    input_type: str | None = None  # as the bench programs spell it, such as f16_r


def read_sizes(path: str | Path) -> list[Size]:
    return [call.size for call in read_calls(path)]


def read_calls(path: str | Path) -> list[WorkloadCall]:
    text = files.read_text(path)
    if _BENCH_CALL.search(text) or _BENCH_RECORD.search(text):
        return _read_log(text, str(path))
    return [WorkloadCall(size) for size, _ in read_table(path)]


def _read_log(text: str, path: str) -> list[WorkloadCall]:
    calls = []
    for number, line in enumerate(text.splitlines(), 1):
        pattern = _BENCH_OPTION if _BENCH_CALL.search(line) else _BENCH_FIELD if _BENCH_RECORD.match(line) else None
        options = {name.lower(): value for name, value in pattern.findall(line)} if pattern else {}
        function = options.get("f") or options.get("function") or options.get("rocblas_function") or "gemm"
        if options and ("gemm" in function or "matmul" in function):
            cells = [next((options[name] for name in (key, f"size{key}") if name in options), "") for key in "mnk"]
            cells.insert(2, options.get("batch_count", "1"))
            transposes = [options.get(f"transpose{side}") or options.get(f"trans{side}", "N") for side in "ab"]
            kind = options.get("a_type") or options.get("r") or options.get("precision")
            is_transposed = (transposes[0].upper() != "N", transposes[1].upper() != "N")
            calls.append(WorkloadCall(_size(cells, f"{path}: line {number}"), is_transposed, kind))
    return calls


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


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


def read_table(path: str | Path, extra: Sequence[str] = ()) -> list[tuple[Size, list[str]]]:
    """Each row's size, with its cells in the `extra` columns. With those, a range stands for its smallest size."""
    lines = files.read_text(path).splitlines()
    rows = []
    try:
        start, separator, columns = _find_header(lines, str(path), extra)
        header = [cell.lower() for cell in _cells(lines[start - 1], separator)] if start else None
        for number, line in enumerate(lines[start:], start + 1):
            cells = _cells(line, separator)
            if not any(cells) or _is_comment(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) if header else 4 :]):
                raise InputError(f"{path}: line {number} has more cells than there are columns. Check its separators.")
            picked = ["1" if at is None else cells[at] if at < len(cells) else "" for at in columns]
            size = [cell.partition("..")[0] or "1" if extra and ".." in cell else cell for cell in picked[:4]]
            rows.append((_size(size, f"{path}: line {number}"), picked[4:]))
    except csv.Error as error:
        raise InputError(f"{path}: is not CSV ({error}). Save it as CSV with the columns m,n,batch,k.") from None
    return rows


def _find_header(lines: list[str], path: str, extra: Sequence[str]) -> tuple[int, str, list[int | None]]:
    """The line after the header, the separator, and the columns of m, n, batch, k and `extra`."""
    for number, line in enumerate(lines[:100], 1):
        for separator in _SEPARATORS:
            if columns := _header_columns(_cells(line, separator), f"{path}: line {number}", extra):
                return number, separator, columns
    first = next((line for line in lines if line.strip(_SEPARATORS)), "")
    for separator in _SEPARATORS:
        cells = _cells(first, separator)
        if len(cells) == 4 and all(cell.isdigit() for cell in cells) and not extra:
            return 0, separator, [0, 1, 2, 3]
    raise InputError(f"{path}: has no header with the columns m, n and k. Start it with the line m,n,batch,k.")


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
