"""Writing a logic file. Whatever did not change keeps its text, byte for byte."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tunemerge import files
from tunemerge.errors import InputError
from tunemerge.logic import fields as schema
from tunemerge.logic.edit import edit_block_mapping, edit_entry, trailing_comment
from tunemerge.logic.layout import Block, find_block, join_entries, key_of, reindent, split_entries
from tunemerge.logic.model import Logic, Origin, Row, Solution
from tunemerge.logic.read import loads
from tunemerge.logic.values import freeze, identical
from tunemerge.logic.yaml_text import render, render_entry, render_number

_ANCHOR = re.compile(r"(?<![^\s\[{,])&([\w-]+)")
_ALIAS = re.compile(r"(?<![^\s\[{,])\*([\w-]+)")
_LEADING_KEYS = {"SolutionIndex": 0, "SolutionUID": 1, "KernelNameMin": 2, "SolutionNameMin": 3}


def save(logic: Logic, path: str | Path) -> None:
    """Writes the file in one step, so `path` may be the file that was loaded."""
    files.write_atomically(path, dumps(logic))


def dumps(logic: Logic) -> bytes:
    origin = logic.origin
    if origin is None or origin.logic.header.format != logic.header.format:
        return _dump_anew(logic)
    document = origin.document
    sections = _changed_sections(logic, origin)
    if sections == document.sections:
        return document.exact or document.encode(sections.values())
    if document.sections:
        data = document.encode(sections.values())
        if origin.regular or _reads_back(data, logic):
            return data
    return _dump_anew(logic)


def _dump_anew(logic: Logic) -> bytes:
    sections = {place: _render_section(place, value) for place, value in schema.to_fields(logic).items()}
    _write_solutions(sections, logic, anchors=False)
    if logic.rows:
        _write_rows(sections, logic, ())
    return "\n".join([*sections.values(), ""]).encode()


def _reads_back(data: bytes, logic: Logic) -> bool:
    """Aliases tie distant lines together, so an edit to such a file is trusted only once it is read again."""
    try:
        written = loads(data, allow_dangling=True)
    except InputError:
        return False
    return (
        written.header == logic.header
        and repr(written.rows) == repr(logic.rows)
        and [solution.params for solution in written.solutions] == [solution.params for solution in logic.solutions]
    )


def _changed_sections(logic: Logic, origin: Origin) -> dict[Any, str]:
    sections = dict(origin.document.sections)
    old, new = schema.to_fields(origin.logic), schema.to_fields(logic)
    at = schema.places(new)
    changed = [place for place in {**old, **new} if not identical(old.get(place), new.get(place))]
    rows_changed = _differ(origin.logic.rows, logic.rows) or schema.LIBRARY in changed
    solutions_changed = _differ(origin.logic.solutions, logic.solutions)
    if not sections:
        return {None: ""} if changed or rows_changed or solutions_changed else {}
    if "CUCount" in changed and isinstance(origin.fields[at.architecture], dict):
        changed.append(at.architecture)
    for place in changed:
        if isinstance(place, int):
            sections |= {gap: _render_section(gap, new.get(gap)) for gap in range(len(sections), place)}
        sections[place] = _edit_section(sections.get(place), place, origin.fields.get(place), new.get(place))
    if solutions_changed:
        _write_solutions(sections, logic, anchors=not origin.regular)
    if rows_changed or at.table in changed:
        _write_rows(sections, logic, origin.logic.rows)
    return sections


def _differ(old: tuple[Any, ...], new: tuple[Any, ...]) -> bool:
    return old is not new and list(map(id, old)) != list(map(id, new))


def _render_section(place: Any, value: Any) -> str:
    return render([value]) if isinstance(place, int) else render_entry(place, value)


def _edit_section(text: str | None, place: Any, old: Any, new: Any) -> str:
    if text is None:
        return _render_section(place, new)
    if isinstance(place, str):
        return edit_entry(text, 0, place, old, freeze(new))
    edited = edit_block_mapping(text[2:], 2, old, freeze(new))
    return "- " + edited if edited else _render_section(place, new) + trailing_comment(text)


def _block_for(section: str, place: Any, indent: int = 0) -> Block:
    if block := find_block(section):
        return block
    if isinstance(place, int):
        return Block("- -", "", 2, "")
    return Block(f"{place}:\n{' ' * indent}-", "", indent, "")


def _write_solutions(sections: dict[Any, str], logic: Logic, *, anchors: bool) -> None:
    place = schema.places(sections).solutions
    if not logic.solutions:
        sections[place] = _render_section(place, ())
        return
    block = _block_for(sections[place], place)
    texts = [_solution_text(solution, logic, block.indent) for solution in logic.solutions]
    if anchors:
        earlier = list(sections.values())[: list(sections).index(place)]
        defined = {name for section in earlier for name in _ANCHOR.findall(section)}
        texts = [
            _mend_anchors(text, solution, block.indent + 2, defined)
            for text, solution in zip(texts, logic.solutions, strict=True)
        ]
    elif logic.origin and not logic.origin.regular:
        texts = [_solution_text(replace(solution, text=None), logic, block.indent) for solution in logic.solutions]
    sections[place] = block.join(texts)


def _solution_text(solution: Solution, logic: Logic, indent: int) -> str:
    if solution.text is not None:
        return reindent(solution.text, solution.indent, indent)
    defaults = logic.defaults
    own = {k: v for k, v in solution.params.items() if k not in defaults or not identical(defaults[k], v)}
    leading = _LEADING_KEYS if (logic.header.dialect, logic.header.format) == ("tensilelite", "dict") else {}
    order = sorted(own, key=lambda key: (leading.get(key, len(leading)), key))
    return " " + render({key: own[key] for key in order}, indent + 2)


def _mend_anchors(text: str, solution: Solution, indent: int, defined: set[str]) -> str:
    """Has the first user of an anchor define it, now that solutions have moved or gone."""
    if "&" not in text and "*" not in text:
        return text
    entries = split_entries(text[1:], indent)
    for at, entry in enumerate(entries):
        key = key_of(entry)
        if key is None or ("&" not in entry and "*" not in entry):
            continue
        anchors, aliases = set(_ANCHOR.findall(entry)), set(_ALIAS.findall(entry))
        if anchors.isdisjoint(defined) and aliases <= defined | anchors:
            defined |= anchors
            continue
        entries[at] = render_entry(key, solution.params[key], indent)
        if whole := re.fullmatch(r"\w+: \*([\w-]+)", entry):
            entries[at] = f"{key}: &{whole[1]}{entries[at][len(key) + 1 :]}"
            defined.add(whole[1])
    return text[0] + join_entries(entries, indent)


def _write_rows(sections: dict[Any, str], logic: Logic, old_rows: tuple[Row, ...]) -> None:
    place = schema.places(sections).table
    if place in sections:
        sections[place] = _table_text(sections[place], place, 0, logic.rows, old_rows)
    elif logic.model is None and schema.LIBRARY in sections:
        sections[schema.LIBRARY] = _library_text(sections[schema.LIBRARY], logic, old_rows)


def _library_text(section: str, logic: Logic, old_rows: tuple[Row, ...]) -> str:
    nested = re.match(r"\w+:\n( +)(?=\w+:)", section)
    if nested is None:
        library = {"distance": logic.header.kind, "indexOrder": logic.header.index_order, schema.LIBRARY_TABLE: ()}
        return _library_text(render_entry(schema.LIBRARY, library), logic, ())
    indent = len(nested[1])
    entries = [
        _table_text(entry, schema.LIBRARY_TABLE, indent, logic.rows, old_rows)
        if key_of(entry) == schema.LIBRARY_TABLE
        else entry
        for entry in split_entries(section[nested.end() :], indent)
    ]
    return nested[0] + join_entries(entries, indent)


def _table_text(section: str, place: Any, indent: int, rows: tuple[Row, ...], old_rows: tuple[Row, ...]) -> str:
    if not rows:
        return _render_section(place, ())
    block = _block_for(section, place, indent)
    old_texts = block.items()
    if len(old_texts) != len(old_rows):
        old_texts, old_rows = [], ()
    kept = dict(zip(map(id, old_rows), old_texts, strict=True))
    commented = _commented_sizes(zip(old_rows, old_texts, strict=True)) if "#" in block.body else {}
    second_line = "\n" + " " * (block.indent + 2)

    def write(row: Row) -> str:
        size_comment, comment = commented.pop(row.size, ("", ""))
        choice = f"[{row.position}, {render_number(row.efficiency)}]"
        return f" - {list(row.size)}{size_comment}{second_line}- {choice}{comment}"

    return block.join([kept.get(id(row)) or write(row) for row in rows])


def _commented_sizes(rows: Iterable[tuple[Row, str]]) -> dict[tuple[int, ...], tuple[str, str]]:
    """The comments on the two lines of each row, which a row keeps when its solution changes."""
    return {
        row.size: (trailing_comment(text.partition("\n")[0]) if "\n" in text else "", trailing_comment(text))
        for row, text in rows
        if "#" in text
    }
