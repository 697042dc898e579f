"""Parsing solutions and rows piece by piece, since most of a file's text repeats."""

import re
from collections.abc import Iterator
from functools import cache
from sys import intern
from typing import Any

import msgspec

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import is_valid_size
from tunemerge.logic.model import Row
from tunemerge.logic.text.layout import Block, entry_end, key_of, split_entries
from tunemerge.logic.text.yaml_text import YamlError, parse
from tunemerge.util.frozen import FrozenMap, with_number_keys

_ENTRIES_PER_RUN = 12
_MEMO_LIMIT = 40_000
_LONG_TABLE = 2 << 20  # characters, or some 50,000 rows
_EXPONENT_IN_YAML = re.compile(r"\.\d+e[-+]")  # to YAML, 1e3 and 1.0e3 are text
# These differ in every solution, so no memo spares their parsing.
_LABEL = re.compile(r"(SolutionIndex): (0|[1-9]\d{0,8})|(\w+NameMin|BaseName): (Cijk_\w+)", re.ASCII)
_ROWS = msgspec.json.Decoder(tuple[Row, ...])
_ROWS_WITH_TEXT_NUMBERS = msgspec.json.Decoder(tuple[Row, ...], strict=False)


def parameter(value: Any) -> Any:
    """A solution's value. YAML that was converted from JSON has its number keys in quotes."""
    if type(value) is FrozenMap and (mended := with_number_keys(value)) is not value:
        return FrozenMap(mended)
    return value


class _Entries(dict[str, tuple[str, Any]]):
    """The text of one `key: value` -> the pair."""

    def __init__(self, indent: int) -> None:
        self.margin = " " * indent

    def __missing__(self, text: str) -> tuple[str, Any]:
        if label := _LABEL.fullmatch(text):
            return intern(label[1] or label[3]), label[4] or int(label[2])
        key = key_of(text)
        value = parse(f"{self.margin}{text}\n")
        if key is None or not isinstance(value, dict) or list(value) != [key]:
            raise YamlError("not one entry")
        if parameter(value[key]) is not value[key]:
            raise YamlError("quoted number keys, which no other file may be given")
        if len(self) > _MEMO_LIMIT:
            self.clear()
        self[text] = pair = (intern(key), value[key])  # which makes every later comparison a pointer test
        return pair


class _Runs(dict[str, dict[str, Any]]):
    """The text of some neighbouring entries -> their mapping. One look-up here saves a dozen of entries."""

    def __init__(self, indent: int) -> None:
        self.indent = indent
        self.entries = _Entries(indent)

    def __missing__(self, text: str) -> dict[str, Any]:
        if len(self) > _MEMO_LIMIT:
            self.clear()
        self[text] = run = dict(map(self.entries.__getitem__, split_entries(text, self.indent)))
        return run


_runs_at = cache(_Runs)


def find_entry(item: str, dash_column: int, key: str) -> tuple[str, Any] | None:
    """One entry of an item that `parse_solutions` takes. Of a repeated key, the last counts."""
    indent = dash_column + 2
    start = item.rfind(f"\n{' ' * indent}{key}:") + 1
    if not (start or item.startswith(f" {key}:")):
        return None
    start += indent if start else 1
    return _runs_at(indent).entries[item[start : entry_end(item, start, indent)]]


def parse_solutions(items: list[str], dash_column: int, defaults: dict[str, Any]) -> list[FrozenMap]:
    """Parses the solutions, and raises `YamlError` unless every item is a plain block mapping."""
    indent = dash_column + 2
    runs = _runs_at(indent)
    margin = "\n" + " " * indent
    margin_length = len(margin)
    cuts: list[str] = []
    solutions = []
    fill = dict.update  # a FrozenMap is filled in place, since copying each one would slow loading
    for item in items:
        if not item.startswith(" "):
            raise YamlError("not a block mapping")
        params = FrozenMap(defaults)
        start = 1
        misses = 0
        for cut in cuts:
            end = item.find(cut, start)
            if end < 0:
                misses += 1
                continue
            fill(params, runs[item[start:end]])
            start = end + margin_length
        fill(params, runs[item[start:]])
        if misses > 1 or not cuts:
            keys = [key_of(entry) for entry in split_entries(item[1:], indent)]
            cuts = [f"{margin}{key}:" for key in _cut_keys(keys)]
        solutions.append(params)
    return solutions


def _cut_keys(keys: list[str | None]) -> list[str | None]:
    """Every twelfth key, and those around the long problem type and the name that never repeats."""
    alone = {at for at, key in enumerate(keys) if key in ("ProblemType", "SolutionIndex", "SolutionNameMin")}
    return [key for at, key in enumerate(keys) if at and (at % _ENTRIES_PER_RUN == 0 or {at, at - 1} & alone)]


def parse_rows(block: Block, kind: Kind) -> tuple[Row, ...] | None:
    """Rows as upstream writes them differ from JSON only in their dashes. None for any other table."""
    body = block.body
    if not body.startswith(" - [") or "E" in body or '"' in body:
        return None
    if "e" in body and body.count("e") != len(_EXPONENT_IN_YAML.findall(body)):
        return None
    margin = "\n" + " " * block.indent
    shared = _Numbers().__getitem__
    rows: list[Row] = []
    for piece in _pieces(body, f"{margin}- - ["):
        if (own := _decode_rows(piece, margin, kind)) is None:
            return None
        if len(body) > _LONG_TABLE:
            rows += [Row(tuple(map(shared, row.size)), shared(row.position), row.efficiency) for row in own]
        else:
            rows += own
    return tuple(rows) if body.count("\n") == 2 * len(rows) - 1 else None


class _Numbers(dict[int, int]):
    """One object for each number. A long table repeats them, and they would be nearly half of its memory."""

    def __missing__(self, number: int) -> int:
        self[number] = number
        return number


def _pieces(body: str, row_start: str) -> Iterator[str]:
    """Runs of whole rows, each from the first number of its first size."""
    start = len(" - [")
    while (end := body.find(row_start, start + _LONG_TABLE)) >= 0:
        yield body[start:end]
        start = end + len(row_start)
    yield body[start:]


def _decode_rows(piece: str, margin: str, kind: Kind) -> tuple[Row, ...] | None:
    text = "[[[" + piece.replace(f"]{margin}- - [", "],[[").replace(f"]{margin}  - [", "],") + "]"
    try:
        if "n" in text:
            rows = _ROWS_WITH_TEXT_NUMBERS.decode(text.replace(" .inf]", '"inf"]').replace(" .nan]", '"nan"]'))
        else:
            rows = _ROWS.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    return None if "-" in text and not all(is_valid_size(row.size, kind) for row in rows) else rows
