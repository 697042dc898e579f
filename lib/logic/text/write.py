"""Writing a logic file. Whatever did not change keeps its text, byte for byte."""

import math
import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.logic.edit import edit_block_mapping, edit_entry, written_for
from tunemerge.logic.model import Logic, Origin, Row, Solution, SolutionText
from tunemerge.logic.text import fields as schema
from tunemerge.logic.text.json_text import is_json_name, render_json
from tunemerge.logic.text.layout import (
    Block,
    Document,
    Pieces,
    find_block,
    has_anchors,
    join_entries,
    key_of,
    reindent,
    split_entries,
    split_item,
    trailing_comment,
)
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.row_text import table_text
from tunemerge.logic.text.yaml_text import render, render_entry
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import freeze, identical

_ANCHOR = re.compile(r"(?<![^\s\[{,])&([\w-]+)")
_ALIAS = re.compile(r"(?<![^\s\[{,])\*([\w-]+)")
_LEADING_KEYS = {"SolutionIndex": 0, "SolutionUID": 1, "KernelNameMin": 2, "SolutionNameMin": 3}
_PLAIN = Document(preamble="", sections={}, epilogue="\n", newline="\n", byte_order_mark=False, exact=None)
_Sections = dict[Any, str | Pieces]


def save(logic: Logic, path: str | Path) -> None:
    """Writes the file in one step, so `path` may be the file that was loaded."""
    files.write_atomically(path, dumps(logic, path))


def dumps(logic: Logic, path: str | Path | None = None) -> bytes:
    """The bytes of the file at `path`, by default the logic's own. Upstream tells JSON from YAML by the name."""
    origin = logic.origin
    name = logic.path if path is None else str(path)
    if origin is not None:
        schema.require_writable(logic, origin.logic)
    if is_json_name(name) or (origin and origin.is_json and not files.is_yaml(name)):
        return _dump_json(logic)
    if origin is None or origin.logic.header.format != logic.header.format:
        return dump_anew(logic)
    if origin.is_json and not files.is_yaml(origin.logic.path):
        return dump_anew(logic)
    document = origin.document
    sections = _changed_sections(logic, origin)
    if sections == document.sections:
        return document.exact or document.encode(sections.values())
    if document.sections:
        data = document.encode(sections.values())
        if origin.regular or _reads_back(data, logic):
            return data
    return dump_anew(logic)


def dump_anew(logic: Logic) -> bytes:
    """YAML in upstream's layout, whatever the layout was."""
    if logic.origin and not logic.origin.regular:  # its pieces of text may not stand alone
        bare = [Solution(written_for(solution, logic).params) for solution in logic.solutions]
        logic = replace(logic, solutions=tuple(bare))
    sections: _Sections = {place: render_section(place, value) for place, value in _current_fields(logic).items()}
    _write_solutions(sections, logic, anchors=False)
    if logic.rows:
        _write_rows(sections, logic, ())
    return _PLAIN.encode(sections.values())


def _dump_json(logic: Logic) -> bytes:
    origin = logic.origin if logic.origin and logic.origin.is_json else None
    old_data = origin.document.exact if origin else None
    if origin and old_data and not _changed_sections(logic, origin):
        return old_data
    fields = _current_fields(logic)
    at = schema.places(fields)
    fields[at.solutions] = [_own_params(written_for(solution, logic), logic) for solution in logic.solutions]
    old_text = files.decode(old_data, logic.path) if old_data else None
    if logic.rows:
        # orjson refuses NaN, and the other readers hand null on as it is, so a file keeps its own spelling.
        not_a_number = math.nan if old_text and "NaN" in old_text else None
        table = []
        for row in logic.rows:
            efficiency = not_a_number if math.isnan(row.efficiency) else row.efficiency
            table.append([list(map(int, row.size)), [int(row.position), efficiency]])
        fields = schema.with_table(fields, table)
    try:
        text = render_json(list(fields.values()) if at is schema.LIST else fields, old_text)
    except TypeError as error:
        raise InputError(f"{logic.path}: has a value that JSON cannot hold ({error}). Put it in quotes.") from None
    return origin.document.encode_text(text) if origin else text.encode()


def _own_params(solution: SolutionText, logic: Logic) -> dict[str, Any]:
    defaults = logic.defaults
    return {k: v for k, v in solution.params.items() if k not in defaults or not identical(defaults[k], v)}


def _current_fields(logic: Logic) -> dict[Any, Any]:
    """The values of `to_fields`, with the order and the unknown keys of the file that was read."""
    new, origin = schema.to_fields(logic), logic.origin
    if origin is None or origin.logic.header.format != logic.header.format:
        return new
    old = schema.to_fields(origin.logic)
    fields = dict(origin.fields)
    for place in _changed_places(old, new, origin):
        if isinstance(place, int):
            fields |= {gap: new.get(gap) for gap in range(len(fields), place)}
        fields[place] = new.get(place)
    fields[schema.places(new).solutions] = ()
    return schema.with_table(fields, ()) if logic.header.kind in TABLE_KINDS or origin.logic.rows else fields


def _changed_places(old: dict[Any, Any], new: dict[Any, Any], origin: Origin) -> list[Any]:
    changed = [place for place in {**old, **new} if not identical(old.get(place), new.get(place))]
    if "CUCount" in changed and isinstance(origin.fields[schema.DICT.architecture], dict):
        changed.append(schema.DICT.architecture)
    return changed


def _reads_back(data: bytes, logic: Logic) -> bool:
    """Aliases tie distant lines together, so an edit to such a file is trusted only once it is read again."""
    try:
        written = loads(data, allow_dangling=True, allow_retired=True)
    except InputError:
        return False
    return (
        written.header == logic.header
        and repr(written.rows) == repr(logic.rows)
        and [solution.params for solution in written.solutions] == [solution.params for solution in logic.solutions]
    )


def _changed_sections(logic: Logic, origin: Origin) -> _Sections:
    sections, texts = dict(origin.document.sections), origin.document.texts
    old, new = schema.to_fields(origin.logic), schema.to_fields(logic)
    at = schema.places(new)
    changed = _changed_places(old, new, origin)
    rows_changed = _differ(origin.logic.rows, logic.rows) or schema.LIBRARY in changed
    solutions_changed = _differ(origin.logic.solutions, logic.solutions) or at.defaults in changed
    if not sections:
        return {None: ""} if changed or rows_changed or solutions_changed else {}
    for place in changed:
        if isinstance(place, int):
            sections |= {gap: render_section(gap, new.get(gap)) for gap in range(len(sections), place)}
        sections[place] = _edit_section(texts.get(place), place, origin.fields.get(place), new.get(place))
    if solutions_changed:
        _write_solutions(sections, logic, anchors=not origin.regular)
    if rows_changed or at.table in changed:
        _write_rows(sections, logic, origin.logic.rows)
    return sections


def _differ(old: tuple[Any, ...], new: tuple[Any, ...]) -> bool:
    return old is not new and list(map(id, old)) != list(map(id, new))


def render_section(place: Any, value: Any) -> str:
    return render([value]) if isinstance(place, int) else render_entry(place, value)


def _edit_section(text: str | None, place: Any, old: Any, new: Any) -> str:
    if text is None:
        return render_section(place, new)
    if isinstance(place, str):
        return edit_entry(text, 0, place, old, freeze(new))
    lead, value, column = split_item(text[1:], 0)
    if edited := edit_block_mapping(value, column, old, freeze(new)):
        return "-" + lead + edited
    return render_section(place, new) + trailing_comment(text)


def _block_for(section: str | Pieces, place: Any, indent: int = 0) -> Block:
    if block := find_block(section):
        return block
    return Block.of("- -" if isinstance(place, int) else f"{place}:\n{' ' * indent}-")


def _write_solutions(sections: _Sections, logic: Logic, *, anchors: bool) -> None:
    place = schema.places(sections).solutions
    if not logic.solutions:
        sections[place] = render_section(place, ())
        return
    block = _block_for(sections[place], place)
    gap = block.gap
    solutions = [written_for(solution, logic) for solution in logic.solutions]
    texts = [_solution_text(each, logic, block.indent, gap, anchors=anchors) for each in solutions]
    if anchors:
        earlier = list(sections.values())[: list(sections).index(place)]
        defined = {name for section in earlier for name in _ANCHOR.findall("".join(section))}
        texts = [_mend_anchors(text, each, block.indent, defined) for text, each in zip(texts, solutions, strict=True)]
    sections[place] = block.pieces(texts, [each.heading for each in solutions])


def _solution_text(solution: SolutionText, logic: Logic, dash_column: int, gap: str, *, anchors: bool) -> str:
    text = solution.text
    column = dash_column + 1 + len(gap)
    if text is not None and (anchors or not has_anchors(text)):
        if gap != " " and text.startswith(" ") and key_of(text[1:]):
            return gap + reindent(text[1:], solution.indent + 2, column)
        return reindent(text, solution.indent, dash_column)
    own = _own_params(solution, logic)
    leading = _LEADING_KEYS if (logic.header.dialect, logic.header.format) == ("tensilelite", "dict") else {}
    order = sorted(own, key=lambda key: (leading.get(key, len(leading)), key))
    return gap + render({key: own[key] for key in order}, column)


def _mend_anchors(text: str, solution: SolutionText, dash_column: int, defined: set[str]) -> str:
    """Has the first user of an anchor define it, now that solutions have moved or gone."""
    if not has_anchors(text):
        return text
    lead, mapping, indent = split_item(text, dash_column)
    entries = split_entries(mapping, indent)
    for at, entry in enumerate(entries):
        key = key_of(entry)
        if key is None or key not in solution.params or not has_anchors(entry):
            continue
        anchors, aliases = set(_ANCHOR.findall(entry)), set(_ALIAS.findall(entry))
        if anchors.isdisjoint(defined) and aliases <= defined | anchors:
            defined |= anchors
            continue
        entries[at] = render_entry(key, solution.params[key], indent)
        if whole := re.fullmatch(r"\w+: \*([\w-]+)", entry):
            entries[at] = f"{key}: &{whole[1]}{entries[at][len(key) + 1 :]}"
            defined.add(whole[1])
    return lead + join_entries(entries, indent)


def _write_rows(sections: _Sections, logic: Logic, old_rows: tuple[Row, ...]) -> None:
    place = schema.places(sections).table
    if place in sections:
        sections[place] = _table_text(sections[place], place, 0, logic.rows, old_rows)
    elif logic.model is None and schema.LIBRARY in sections:
        sections[schema.LIBRARY] = _library_text("".join(sections[schema.LIBRARY]), logic, old_rows)


def _library_text(section: str, logic: Logic, old_rows: tuple[Row, ...]) -> str:
    nested = re.match(r"\w+:\n( +)(?=\w+:)", section)
    if nested is None:
        return _library_text(render_entry(schema.LIBRARY, schema.empty_library(logic.header)), logic, ())
    indent = len(nested[1])
    entries = [
        _table_text(entry, schema.LIBRARY_TABLE, indent, logic.rows, old_rows)
        if key_of(entry) == schema.LIBRARY_TABLE
        else entry
        for entry in split_entries(section[nested.end() :], indent)
    ]
    return nested[0] + join_entries(entries, indent)


def _table_text(
    section: str | Pieces, place: Any, indent: int, rows: tuple[Row, ...], old_rows: tuple[Row, ...]
) -> str:
    if not rows:
        return render_section(place, ())
    return table_text(_block_for(section, place, indent), rows, old_rows)
