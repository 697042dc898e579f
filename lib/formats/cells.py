"""The names and numbers in a table's cells, as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from tunemerge.gemm.size import Size

MAX_DIMENSION = 2**31 - 1
SEPARATORS = ",;\t| "
SIZE_COLUMNS = {
    "m": ("m", "sizem"),
    "n": ("n", "sizen"),
    "batch": ("batchcount", "batch", "b", "batchsize"),
    "k": ("k", "sizek"),
}
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+")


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
