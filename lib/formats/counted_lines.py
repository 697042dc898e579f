"""Logs that were reduced to their distinct lines, each with its count."""

import re
from typing import Literal, NamedTuple

from tunemerge.formats.call_fields import count_of
from tunemerge.formats.cells import SEPARATORS, cells_in, plain_name
from tunemerge.formats.log_lines import logged_part

LeadingNumber = Literal["count", "rank"]
_COUNT_NAMES = frozenset({"count", "counts", "callcount", "calls"})
_NAME_OF_LINES = re.compile(r".*bench.*|(?:name|line|command|cmd|gemm)s?|call")
_MAY_NAME_COUNT = re.compile(r"count|calls", re.IGNORECASE)
_LONGEST_HEADER = 4096  # PowerShell pads a name to the width of its column
_UNIQ_WIDTH = 7
# As `uniq -c` pads a number, before any text. Or a number with no more than a path or a dash before the call.
LEADING_NUMBER = re.compile(
    rf" +(?P<padded>\d+)(?<=^.{{{_UNIQ_WIDTH}}}) "
    r'| *"?(?P<plain>\d{1,9})"?(?P<mark>[:,;\t ])\s*"?(?:- *\{|[\w./\\-]*(?:-bench|rocblas_))'
)


class CountHeader(NamedTuple):
    """The header of a table that has a log's lines in one column, and their counts in another."""

    separator: str
    position: int  # of the count
    width: int

    def as_uniq_prints(self, line: str) -> str:
        """A row with its count in front. Empty for any other line."""
        cells = cells_in(line, self.separator)
        if len(cells) < self.width:
            return ""
        # Cells that are too many are pieces of the log's line, which has separators of its own.
        is_split = len(cells) > self.width
        count = cells.pop(self.position - self.width if is_split and self.position else self.position)
        text = self.separator.join(cells) if is_split else next(filter(logged_part, cells), "")
        return f"{count_of({'count': count or ' '}):{_UNIQ_WIDTH}} {text}\n" if logged_part(text) else ""


def count_header_in(line: str) -> CountHeader | None:
    if len(line) > _LONGEST_HEADER or not _MAY_NAME_COUNT.search(line):
        return None
    for separator in SEPARATORS:
        names = [plain_name(cell) for cell in cells_in(line, separator)]
        positions = [at for at, name in enumerate(names) if name in _COUNT_NAMES]
        is_prose = separator == " " and len(set(names) - {"group"}) > 2
        if len(positions) == 1 and any(map(_NAME_OF_LINES.fullmatch, names)) and not is_prose:
            return CountHeader(separator, positions[0], len(names))
    return None


class LeadingNumbers:
    """What the numbers before one file's calls are. A launcher puts a rank where `uniq -c` puts a count."""

    def __init__(self, chosen: LeadingNumber | None) -> None:
        self._is_stated = chosen is not None
        self.may_be_counts = chosen != "rank"
        self.first_line = 0  # that has such a number
        self._only_line_numbers = True

    def state_counts(self) -> None:
        self._is_stated = self.may_be_counts = True

    def take(self, found: re.Match[str], line: int, is_repeat: bool) -> int:
        """The number of a match of LEADING_NUMBER. `is_repeat` says that an earlier line had the same call."""
        number = int(found["padded"] or found["plain"])
        self.first_line = self.first_line or line
        self._only_line_numbers &= number == line and found["mark"] == "\t"  # as `cat -n` prints them
        if not self._is_stated and (number == 0 or found["mark"] == ":" or (is_repeat and not found["padded"])):
            self.may_be_counts = False
        return number

    @property
    def are_counts(self) -> bool:
        return self.may_be_counts and (self._is_stated or not self._only_line_numbers)

    def notes(self, path: str) -> list[str]:
        if self._is_stated or not self.first_line:
            return []
        taken, other = ("count", "rank") if self.are_counts else ("rank", "count")
        return [
            f"{path}: took the number before each call, from line {self.first_line} on, for a {taken}. "
            f"If it is a {other}, give --leading-number {other} to coverage or plan."
        ]
