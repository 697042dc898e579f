"""The two files that Tensile leaves for each benchmark group: a table of speeds, and the solutions of its columns.

Both can be far larger than logic, so they are read piece by piece.
"""

import math
import re
import sys
from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from tunemerge.gemm.size import Size
from tunemerge.logic.model import Solution, SolutionText
from tunemerge.logic.text.pieces import parse_solutions
from tunemerge.logic.text.yaml_text import YamlError, parse
from tunemerge.merging.runs import UNTIMED, Gap
from tunemerge.util.frozen import EMPTY, FrozenMap, thaw

# ResultFileReporter.cpp of the client writes these before the kernels. Which ones, and in what order, varies.
_SIZE_COLUMN = re.compile(r"Size[A-Z]|LD[A-D]")
_OTHER_COLUMN = re.compile(r"TotalFlops|DeviceMaxFreq|TilesPerCu|TotalGranularity|Winner\w+")
_FIRST_CELL = re.compile(r'"?GFlops(?:PerCU)?"?(?P<separator>[,;\t])')
_PREAMBLE_KEY = re.compile(r" (?:MinimumRequiredVersion|ProblemSizes|\w+Args):")
_EXACT = re.compile(r"Exact: *\[([\d, ]+)\]")
_ITEM_START = re.compile(r"\n-(?=[ \n])")
_ENTRY_START = re.compile(r"\n  (?=\w)")
_ANCHOR = re.compile(r" &(id\d+)\b")
_ALIAS = re.compile(r" \*(id\d+)\b")
_MOST_SHARED = 1 << 14  # characters that a solution's aliases may stand for; a problem type has about 2,000
_CHUNK = 1 << 20
_NOT_SOLUTIONS = "has YAML that is cut off or is no list of solutions"
_NO_TITLES = "does not start with Tensile's titles (GFlops, SizeI, ...)"


class DamagedError(ValueError):
    """A file is not as Tensile writes it."""

    def __init__(self, fault: str, path: str = "", line: int = 0) -> None:
        super().__init__(fault)
        self.gap = Gap(fault, path, line)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns whatever goes wrong into a `DamagedError` that names a file."""
    try:
        yield
    except DamagedError as error:
        raise DamagedError(error.gap.fault, error.gap.file or path, error.gap.line) from None
    except UnicodeError:
        raise DamagedError("is not UTF-8 text", path) from None
    except (ValueError, OverflowError):
        raise DamagedError(_NOT_SOLUTIONS, path) from None
    except OSError:
        raise DamagedError("cannot be read", path) from None


class SpeedLine(NamedTuple):
    size: Size  # with its leading dimensions
    speeds: "array[float]"  # one for each kernel


class SpeedTable(NamedTuple):
    names: list[str]  # of the columns after the last that is known to be no kernel's
    lines: list[SpeedLine]
    has_line_end: bool  # without one, the last number may have lost digits


def read_table(path: str) -> SpeedTable:
    with open(path, encoding="utf-8-sig") as stream:
        text = stream.readline()
        if not (start := _FIRST_CELL.match(text)):
            raise DamagedError(_NO_TITLES if text else "has an empty table")
        separator = start["separator"]
        header = [cell.strip() for cell in _cells(text, separator)]
        size_end = 1 + len(list(takewhile(_SIZE_COLUMN.fullmatch, header[1:])))
        if size_end == 1:
            raise DamagedError(_NO_TITLES)
        first = max([size_end, *(at + 1 for at, name in enumerate(header) if _OTHER_COLUMN.fullmatch(name))])
        lines = []
        for number, text in enumerate(stream, 2):
            if not text.strip(f"{separator} \n"):
                continue
            cells = _cells(text, separator)
            if len(cells) != len(header):
                fault = "is cut off within a line" if len(cells) < len(header) else "has more cells than titles"
                raise DamagedError(fault, path, number)
            try:
                lines.append(SpeedLine(tuple(map(int, cells[1:size_end])), _speeds(cells[first:])))
            except (ValueError, OverflowError):
                raise DamagedError("has a cell that is no number", path, number) from None
    return SpeedTable(header[first:], lines, text.endswith("\n"))


def _cells(line: str, separator: str) -> list[str]:
    """A spreadsheet may have saved the table with quotes, or with another separator and a decimal comma."""
    line = line.replace('"', "")  # no cell holds a separator
    return (line if separator == "," else line.replace(",", ".")).split(separator)


def _speeds(cells: list[str]) -> "array[float]":
    try:
        speeds = array("f", map(float, cells))
    except ValueError:
        speeds = array("f", [float(cell) if cell.strip() else UNTIMED for cell in cells])
    if math.isfinite(sum(speeds)):
        return speeds
    return array("f", [speed if math.isfinite(speed) else UNTIMED for speed in speeds])


def exact_sizes(path: str) -> list[Size]:
    """The sizes that the group was to run, apart from ranges."""
    preamble = "".join(takewhile(_PREAMBLE_KEY.match, _items(path)))
    return [tuple(map(int, numbers.split(","))) for numbers in _EXACT.findall(preamble)]


def solution_texts(path: str) -> Iterator[str]:
    """Each can be parsed alone. Tensile writes a value that solutions share only once, and then aliases of it."""
    shared: dict[str, str] = {}
    for item in _items(path):
        if not _PREAMBLE_KEY.match(item):
            text = _without_aliases(item, shared)
            if names := _ANCHOR.findall(text):
                shared |= _anchored_values(text, names)
                text = _without_aliases(_ANCHOR.sub("", text), shared)
            yield text


def _without_aliases(text: str, shared: Mapping[str, str]) -> str:
    if sum(len(shared.get(name, "")) for name in _ALIAS.findall(text)) > _MOST_SHARED:
        raise DamagedError("has YAML aliases that stand for too much")
    return _ALIAS.sub(lambda alias: f" {shared[alias[1]]}" if alias[1] in shared else alias[0], text)


def _anchored_values(text: str, names: list[str]) -> dict[str, str]:
    """Each on one line, so that it fits any indentation."""
    import yaml  # few runs need it

    entries = "".join(f"  {entry}\n" for entry in _ENTRY_START.split(text[1:]) if _ANCHOR.search(entry))
    _, *values = parse(f"-\n{entries}" + "".join(f"- *{name}\n" for name in names))
    lines = (yaml.safe_dump([thaw(value)], default_flow_style=True, width=_MOST_SHARED) for value in values)
    return {name: sys.intern(line.strip()[1:-1]) for name, line in zip(names, lines, strict=True)}


def parse_each(texts: list[str]) -> list[Solution]:
    try:
        params = parse_solutions(texts, 0, {})
    except YamlError:
        return [Solution(_mapping(text)) for text in texts]
    return [Solution(values, SolutionText(values, EMPTY, text, 0)) for values, text in zip(params, texts, strict=True)]


def _mapping(text: str) -> FrozenMap:
    match parse(f"-{text}\n"):
        case (FrozenMap() as params,) if all(type(key) is str for key in params):
            return params
    raise DamagedError(_NOT_SOLUTIONS)


def _items(path: str) -> Iterator[str]:
    """The text after each dash of the top-level list."""
    with open(path, encoding="utf-8-sig") as stream:
        rest, has_begun = "\n", False
        while chunk := stream.read(max(_CHUNK, len(rest))):
            *items, rest = _ITEM_START.split(rest + chunk)
            yield from items if has_begun else items[1:]
            has_begun = has_begun or bool(items)
        if has_begun:
            yield rest.rstrip().removesuffix("\n...")
