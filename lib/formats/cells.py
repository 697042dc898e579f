"""The cells of a table, as people, spreadsheets and Markdown write them."""

import csv
import math
import re
from collections.abc import Container, Sequence
from functools import lru_cache

from tunemerge.gemm.size import Size

MAX_DIMENSION = 2**31 - 1
SEPARATORS = ",;\t| "
CUT_OFF = "is cut off. Log to a file, one for each process."
RECORD_CALLS = "Record the calls with HIPBLASLT_LOG_MASK=32 or ROCBLAS_LAYER=2"
SIZE_COLUMNS = {
    "m": ("m", "sizem"),
    "n": ("n", "sizen"),
    "batch": ("batchcount", "batch", "b", "batchsize"),
    "k": ("k", "sizek"),
}
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+")
_COMPLEX_NUMBER = re.compile(r"\(([-+\w.]+),[-+\w.]+\)")
_RULE = re.compile(r"\|?(?: *:?-+:? *\|)+(?: *:?-+:?)?")
_DIMENSION = r"(?:batch|[mnkb])"
_BETWEEN = re.compile(r" *[,x\u00d7] *", re.IGNORECASE)
_SEVERAL_NAMES = re.compile(rf"\b{_DIMENSION}(?:{_BETWEEN.pattern}{_DIMENSION}){{2,3}}\b", re.IGNORECASE)


class Unreadable(Exception):
    """A line holds a call that cannot be read. The message goes after the line's number, and has a remedy."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def sums_up(cells: Sequence[str]) -> bool:
    """Whether a row is a spreadsheet's total of those above it."""
    return next(filter(None, cells), "").lower().rstrip(":") in _TOTALS


def whole_number(cell: str) -> int | None:
    if cell.isdecimal() and len(cell) < 19:
        return int(cell)
    match = _WHOLE_NUMBER.fullmatch(re.sub(r"\D", "", cell) if _GROUPED_NUMBER.fullmatch(cell) else cell)
    return int(match[1]) if match else None


def figure(cell: str) -> float | None:
    """None for what is no finite number. The mark before the decimals may be a comma."""
    cell = "".join(cell.split())  # spaces may set thousands apart
    try:
        value = float(cell.replace(",", "" if "." in cell else "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def size_of(cells: Sequence[str]) -> Size:
    """From the cells for m, n, batch and k."""
    size = []
    for name, cell in zip(SIZE_COLUMNS, cells, strict=True):
        number = whole_number(cell)
        if number is None or number > MAX_DIMENSION:
            raise Unreadable(f"has {cell[:40]!r} for {name}. Write a whole number below 2^31 in plain digits.")
        size.append(number)
    return tuple(size)


def without_imaginary_parts(line: str) -> str:
    return _COMPLEX_NUMBER.sub(r"\1", line)


def cells_in(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    if separator == "|":
        return cells_of(line)
    line = without_imaginary_parts(line.strip(" \n"))
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    except csv.Error:
        cells = None
    return [cell.strip() for cell in cells or line.split(separator)]


def as_plain_table(lines: list[str]) -> list[str]:
    """The tables' rows between plain bars, with all else blank so that lines keep their numbers.

    A column such as `MxNxK` or `Size (M, N, B, K)` becomes one for each number. Other text comes back as it is.
    """
    headers = [at - 1 for at, line in enumerate(lines) if at and is_rule(line) and _is_header(lines[at - 1])]
    if not headers:
        return lines
    plain = ["\n"] * len(lines)
    for start in headers:
        names, joined = split_header(cells_of(lines[start]))
        plain[start] = "|".join(names) + "\n"
        for at in range(start + 2, len(lines)):
            if "|" not in lines[at] or at in headers:
                break
            plain[at] = "|".join(split_sizes(cells_of(lines[at]), joined)) + "\n"
    return plain


def is_rule(line: str) -> bool:
    return "|" in line and bool(_RULE.fullmatch(line.strip()))


def _is_header(line: str) -> bool:
    """A row of dashes below numbers is a row without values, and no reason to pass over those above it."""
    return "|" in line and not any(cell.isdigit() for cell in cells_of(line))


def cells_of(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip(" *`") for cell in inner.split("|")]


def split_header(names: list[str]) -> tuple[list[str], frozenset[int]]:
    """A name for each number, and the columns that hold several."""
    joined = {at: found[0] for at, name in enumerate(names) if (found := _SEVERAL_NAMES.search(name))}
    return split_sizes([joined.get(at, name) for at, name in enumerate(names)], joined), frozenset(joined)


def split_sizes(cells: list[str], joined: Container[int]) -> list[str]:
    return [
        part
        for at, cell in enumerate(cells)
        for part in (_BETWEEN.split(cell.strip("()[] ")) if at in joined else [cell])
    ]
