"""Reading a logic file into records."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import MAX_NUMBER, is_valid_size
from tunemerge.logic.edit import other_references
from tunemerge.logic.model import Header, Logic, Origin, Row, Solution, SolutionText
from tunemerge.logic.text import fields as schema
from tunemerge.logic.text import json_text, whole
from tunemerge.logic.text.batches import LargeFile
from tunemerge.logic.text.layout import (
    Block,
    Document,
    find_block,
    has_anchors,
    has_quoted_keys,
    key_of,
    split_document,
    split_entries,
)
from tunemerge.logic.text.pieces import parameter, parse_rows, parse_solutions
from tunemerge.logic.text.yaml_text import YamlError, parse, parse_file_text
from tunemerge.util import files
from tunemerge.util.cache import WORTH_A_CACHE, Cache
from tunemerge.util.errors import InputError, UnknownKindError
from tunemerge.util.frozen import FrozenMap
from tunemerge.util.wording import first_few

_FAULTS_SHOWN = 5
_SHORT_SECTION = 5000  # characters
_parse_short = lru_cache(maxsize=2000)(parse)  # the files of a tree repeat most of their headers


def load(path: str | Path) -> Logic:
    """Reads one logic file. Raises `InputError` unless it is whole and each reference has its solution."""
    return loads(files.read_bytes(path), str(path))


def load_header(path: str | Path) -> Header:
    """Reads only the header of a logic file."""
    return peek(files.read_bytes(path), str(path)) or load(path).header  # which says why it is no logic


def loads(
    data: bytes,
    path: str = "<logic>",
    *,
    allow_dangling: bool = False,
    allow_retired: bool = False,
    cache: Cache | None = None,
    digest: str = "",
) -> Logic:
    """Reads a file's bytes. With a cache, the solutions of a large file stay text until they are needed.

    A caller that has the bytes' `digest` gives it, to spare hashing them again.
    """
    large = None
    if cache and len(data) > WORTH_A_CACHE and not json_text.is_json_name(path):
        large = LargeFile(data, digest or files.digest(data), cache)
    reader = _Reader(large.to_parse() if large else data, path)
    header = schema.read_header(reader.fields, path, allow_retired=allow_retired)
    try:
        solutions, rows = reader.solutions(large), reader.rows(header.kind)
    except YamlError:
        reader.parse_whole()
        header = schema.read_header(reader.fields, path, allow_retired=allow_retired)
        solutions, rows = reader.solutions(large), reader.rows(header.kind)
    parts = schema.read_other_parts(reader.fields, header, path)
    logic = Logic(header=header, solutions=solutions, rows=rows, path=path, **parts)
    whole.require_end(logic, reader.fields, reader.document)
    whole.require_table(logic, reader.fields)
    _require_whole_sizes(logic)
    if not allow_dangling and (faults := dangling_references(logic)):
        raise InputError(*(f"{path}: {fault}" for fault in _first_few(faults)))
    if large and reader.regular:
        large.remember(reader.document, reader.at.solutions)
    return replace(logic, origin=Origin(reader.document, reader.fields, logic, reader.regular, reader.is_json))


def peek(data: bytes, path: str, *, allow_retired: bool = False) -> Header | None:
    """The header alone, at a fraction of the cost of loading. None for a document of another sort, such as a config."""
    reader = _Reader(data, path, header_only=True)
    is_logic = schema.has_marks(reader.fields) if reader.is_json else not schema.is_other_document(reader.fields)
    if not is_logic:
        return None
    header = schema.read_header(reader.fields, path, allow_retired=allow_retired)
    if header.kind == Kind.MESH_BASED and not reader.has_table():
        raise UnknownKindError(
            f"{path}: is MeshBased logic whose rows are kept in a file beside it, which tunemerge cannot read."
        )
    return header


def dangling_references(logic: Logic) -> list[str]:
    count = len(logic.solutions)
    valid = f"positions 0 to {count - 1}" if count else "no solutions"
    remedy = f"but the file has {valid}. Correct the position, or restore the solution."
    faults = [
        f"the range rules, tile selection or decision trees point at solution {position}, {remedy}"
        for position in dict.fromkeys(other_references(logic))
        if type(position) is not int or not 0 <= position < count
    ]
    if not set(map(attrgetter("position"), logic.rows)).issubset(range(count)):
        faults += [
            f"row {number} (size {list(row.size)}) points at solution {row.position}, {remedy}"
            for number, row in enumerate(logic.rows, 1)
            if not 0 <= row.position < count
        ]
    return faults


def _first_few(faults: list[str]) -> list[str]:
    return first_few(faults, _FAULTS_SHOWN, "{} more rows have such a fault.")


def _require_whole_sizes(logic: Logic) -> None:
    length = logic.header.size_length
    if min(map(len, map(attrgetter("size"), logic.rows)), default=length) < length:
        number, row = next((number, row) for number, row in enumerate(logic.rows, 1) if len(row.size) < length)
        raise InputError(f"{logic.path}: row {number} has the size {list(row.size)}. Give it {length} numbers.")


class _Reader:
    """Parses the small sections at once, and the solutions and rows on demand.

    Text that does not come apart cleanly is parsed whole, which is also what gives an error its line number.
    """

    def __init__(self, data: bytes, path: str, *, header_only: bool = False) -> None:
        self.path, self._data = path, data
        text = files.decode(data, path)
        self.document: Document = split_document(data, text)
        self.fields: dict[Any, Any] = {}
        self.blocks: dict[Any, Block] = {}
        self.regular = True
        self.is_json = self._parse_json(data, header_only)
        if self.is_json:
            return
        sections = self.document.texts
        self.at = schema.places(sections)
        for place in (self.at.solutions, self.at.table):
            if place in sections and (block := find_block(sections[place])):
                self.blocks[place] = block
        try:
            if not sections or (not header_only and has_anchors(text)):
                raise YamlError("no pieces that stand alone")
            later = {*self.blocks, *(schema.bulky_places(sections) if header_only else ())}
            self.fields = {at: None if at in later else self._section(at, own) for at, own in sections.items()}
        except YamlError:
            self.parse_whole()

    @cached_property
    def text(self) -> str:
        """The whole text. It is decoded again for the few files that need it, so that the others do not hold it."""
        return files.decode(self._data, self.path)

    def _parse_json(self, data: bytes, header_only: bool) -> bool:
        """Parses the text as JSON, and returns False where it is left to the YAML parser."""
        is_named_json = json_text.is_json_name(self.path)
        if not is_named_json and (self.document.sections or not json_text.may_be_json(self.text)):
            return False
        try:
            value = json_text.parse_json(self.text)
        except json_text.JsonError as error:
            if not is_named_json:
                return False
            if not header_only or json_text.mentions_any(self.text, schema.MARKS):
                raise InputError(
                    f"{self.path}: unreadable JSON: {error}. Mend the file, or copy it again if it is cut off."
                ) from None
            value = None  # such as settings with comments, or one record on each line
        self.document = replace(self.document, sections={}, exact=data)
        self._take_whole(value)
        if isinstance(value, dict) and not header_only:
            self._require_once(json_text.top_level_keys(self.text))
        return True

    def has_table(self) -> bool:
        """False where the table is null."""
        return schema.places(self.fields).table in self.blocks or schema.stored_table(self.fields) is not None

    def _section(self, place: Any, text: str) -> Any:
        value = (_parse_short if len(text) < _SHORT_SECTION else parse)(text + "\n")
        if isinstance(place, int) and isinstance(value, tuple) and len(value) == 1 and text[0] == "-":
            return value[0]
        if isinstance(value, dict) and list(value) == [place]:
            return value[place]
        raise YamlError("not one section")

    def parse_whole(self) -> None:
        value = parse_file_text(self.text, self.path)
        self._take_whole(value)
        if isinstance(value, dict):
            self._require_once([key for key in map(key_of, split_entries(self.text, 0)) if key])
        if list(self.fields) != list(self.document.sections):
            self.document = replace(self.document, sections={}, exact=self.document.exact or self._joined())
            self.blocks = {}

    def _take_whole(self, value: Any) -> None:
        self.regular = False
        self.fields = dict(enumerate(value)) if isinstance(value, tuple) else {}
        if isinstance(value, dict):
            self.fields = {str(key): item for key, item in value.items()}
        self.at = schema.places(self.fields)

    def _require_once(self, keys: list[str]) -> None:
        for key, count in Counter(keys).items():
            if count > 1:
                raise InputError(f"{self.path}: {key} stands twice, so one would be lost. Keep one to a file.")

    def _joined(self) -> bytes:
        return self.document.encode(self.document.sections.values())

    def solutions(self, large: LargeFile | None) -> tuple[Solution, ...]:
        block = self.blocks.get(self.at.solutions)
        defaults = schema.solution_defaults(self.fields)
        params: Sequence[Mapping[str, Any]]
        if block and self.regular and large:
            headings, params = large.solutions(block, defaults)
            texts = [each.text for each in params]
        elif block and self.regular:
            headings, texts = block.headed_items()
            params = parse_solutions(texts, block.indent, defaults)
        else:
            headings, texts = block.headed_items() if block else ([], [])
            stored = self.fields[self.at.solutions] or ()
            if not isinstance(stored, tuple) or not all(isinstance(item, dict) for item in stored):
                raise InputError(f"{self.path}: the solutions are not a list of mappings. Restore the file.")
            if not all(type(key) is str for key in set().union(*stored)):
                raise InputError(f"{self.path}: a solution has a parameter whose name is not text. Remove it.")
            params = [FrozenMap(defaults | item) if defaults else item for item in stored]
            if not self.is_json and has_quoted_keys(self.text):
                params = [FrozenMap({key: parameter(value) for key, value in each.items()}) for each in params]
        if block and len(texts) == len(params):
            sections = {**self.document.sections, self.at.solutions: block.pieces(texts, headings)}
            self.document = replace(self.document, sections=sections)
            return tuple(
                Solution(values, SolutionText(values, defaults, text, block.indent, heading))
                for values, text, heading in zip(params, texts, headings, strict=True)
            )
        return tuple(Solution(values, SolutionText(values, defaults, None, 0)) for values in params)

    def rows(self, kind: Kind) -> tuple[Row, ...]:
        block = self.blocks.get(self.at.table)
        if block and (rows := parse_rows(block, kind)) is not None:
            return rows
        if block and self.regular:
            stored = parse(" " * block.indent + "-" + block.body)
        else:
            stored = schema.stored_table(self.fields) or ()
        if not isinstance(stored, tuple):
            raise InputError(f"{self.path}: the table is {stored!r}, not a list of rows. Restore the file.")
        if self.is_json:
            stored = tuple(map(_with_nan_for_null, stored))
        faults = [f"row {number} {fault}" for number, row in enumerate(stored, 1) if (fault := _row_fault(row, kind))]
        if faults:
            raise InputError(*(f"{self.path}: {fault}" for fault in _first_few(faults)))
        return tuple(Row(size, position, efficiency) for size, (position, efficiency) in stored)


def _with_nan_for_null(row: Any) -> Any:
    """The row with NaN for null, which is how orjson, the writer that TensileLite prefers, spells NaN and infinity."""
    match row:
        case (size, (position, None)):
            return size, (position, math.nan)
    return row


def _row_fault(row: Any, kind: Kind) -> str | None:
    match row:
        case (tuple(size), tuple((position, efficiency))) if all(type(number) is int for number in (*size, position)):
            if not is_valid_size(size, kind):
                open_end = ", or -1 for no upper bound" if kind == Kind.RANGE else ""
                return f"has the size {list(size)}. Write numbers from 0 to 2^63 - 1{open_end}."
            if type(efficiency) is int and abs(efficiency) > MAX_NUMBER:
                return "has an efficiency past 2^63. Write the measured figure."
            if type(efficiency) in (int, float):
                return None
            return f"has the efficiency {efficiency!r}, which YAML reads as no number. Write it like 1000.0."
    return "is not of the form [[M, N, batch, K], [solution, efficiency]]. Mend it, or copy the file again."
