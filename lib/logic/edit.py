"""Changing a file's solutions with the least change to its text: editing, moving and renumbering them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Logic, Row, Solution, SolutionText
from tunemerge.logic.text.layout import (
    entry_end,
    has_anchors,
    has_quoted_keys,
    join_entries,
    key_of,
    split_entries,
    split_item,
    trailing_comment,
)
from tunemerge.logic.text.yaml_text import render_entry
from tunemerge.util.frozen import FrozenMap, freeze, identical

_NESTED_MAPPING = re.compile(r"\w+:\n( +)(?=\w+:)")
_UNTIDY = ("&", "*", "#", " \n", "\n\n", "\t")
_EDITED_MAPPINGS: dict[tuple[str, int, int], tuple[Any, str]] = {}


def other_references(logic: Logic) -> Iterator[Any]:
    """The positions that anything but the table refers to."""
    yield from logic.tile_selection
    yield from _rule_targets(logic.range_rules or ())
    if logic.header.kind == Kind.DECISION_TREE:
        for region in logic.model if isinstance(logic.model, tuple) else (None,):
            if not isinstance(region, dict) or not isinstance(region.get("trees"), tuple):
                yield None
                continue
            if "fallback" in region:
                yield region["fallback"]
            yield from (tree.get("solution") if isinstance(tree, dict) else None for tree in region["trees"])


def _rule_targets(rules: tuple[Any, ...]) -> Iterator[Any]:
    for rule in rules:
        target = rule[1] if isinstance(rule, tuple) and len(rule) == 2 else None
        yield from _rule_targets(target) if isinstance(target, tuple) else (target,)


def used_positions(logic: Logic) -> set[int]:
    kind = logic.header.kind
    if kind not in TABLE_KINDS and kind != Kind.DECISION_TREE:
        return set(range(len(logic.solutions)))
    return {row.position for row in logic.rows}.union(other_references(logic))


def renumber(logic: Logic, new_positions: Sequence[int]) -> Logic:
    """Points each reference to position p at `new_positions[p]`. Rows that do not move stay the same objects."""

    def move(rules: Any) -> Any:
        return tuple((bound, move(to) if isinstance(to, tuple) else new_positions[to]) for bound, to in rules)

    rows = [
        row
        if new_positions[row.position] == row.position
        else Row(row.size, new_positions[row.position], row.efficiency)
        for row in logic.rows
    ]
    return replace(
        logic,
        rows=tuple(rows),
        tile_selection=tuple(new_positions[position] for position in logic.tile_selection),
        range_rules=logic.range_rules and move(logic.range_rules),
    )


def edit_solution(solution: Solution, changes: Mapping[str, Any], remove: Collection[str] = ()) -> Solution:
    """A copy with some parameters set or removed. Only their lines change."""
    old = solution.params
    changes = {key: freeze(value) for key, value in changes.items()}
    changes = {key: value for key, value in changes.items() if key not in old or not identical(old[key], value)}
    if not changes and not any(key in old for key in remove):
        return solution
    params = FrozenMap(old)
    dict.update(params, changes)  # nothing shares it yet
    for key in remove:
        dict.pop(params, key, None)
    written = solution.written
    if written is None or written.params is not old:
        return Solution(params, written)  # `written_for` catches up with all changes at once
    text = _edit_text(written, changes, remove)
    return Solution(params, SolutionText(params, written.defaults, text, written.indent, written.heading))


def _edit_text(written: SolutionText, changes: Mapping[str, Any], remove: Collection[str]) -> str | None:
    if written.text is None:
        return None
    lead, mapping, column = split_item(written.text, written.indent)
    text = edit_mapping(mapping, column, written.params, changes, remove)
    return text and lead + text


def written_for(solution: Solution, home: Logic) -> SolutionText:
    """The solution's text as far as it is true in `home`, whatever was replaced in either since it was read."""
    params, written, defaults = solution.params, solution.written, home.defaults
    if written is None:
        return SolutionText(params, defaults, None, 0)
    has_same_defaults = identical(written.defaults, defaults)
    if written.params is params and has_same_defaults:
        return written
    params = _with_program_defaults(params, defaults, home.header.dialect)
    text = None
    if has_same_defaults:
        old = written.params
        changes = {key: value for key, value in params.items() if key not in old or not identical(old[key], value)}
        text = _edit_text(written, changes, old.keys() - params.keys())
    return SolutionText(params, defaults, text, written.indent, written.heading)


def _with_program_defaults(params: Mapping[str, Any], defaults: FrozenMap, dialect: Dialect) -> FrozenMap:
    """The parameters with the program's default for each absent key that the file's own default would change."""
    known = solution_defaults(dialect)
    return FrozenMap({key: known.get(key, value) for key, value in defaults.items()} | dict(params))


def edit_mapping(
    text: str, indent: int, old: Mapping[Any, Any], changes: Mapping[Any, Any], remove: Collection[Any] = ()
) -> str | None:
    """The text of a block mapping with entries set or removed. None where it is no plain block mapping."""
    if not key_of(text):
        return None
    margin = "\n" + " " * indent
    text = margin + text
    repeats = [key for key in remove for _ in range(text.count(f"{margin}{key}:"))]
    for key in (*repeats, *changes):
        start = text.rfind(f"{margin}{key}:")  # of a repeated key, the last counts
        if start >= 0:
            end = entry_end(text, start + 1, indent)
            entry = text[start + len(margin) : end]
            new = "" if key in remove else margin + _edit_entry_once(entry, indent, key, old.get(key), changes[key])
            text = text[:start] + new + text[end:]
        elif key not in remove:
            entries = split_entries(text[len(margin) :], indent)
            if not all(map(key_of, entries)):
                return None
            before = next((at for at in reversed(range(len(entries))) if entries[at] < f"{key}:"), -1)
            entries.insert(before + 1, render_entry(key, changes[key], indent))
            text = margin + join_entries(entries, indent)
    return text[len(margin) :] or None


def _edit_entry_once(entry: str, indent: int, key: Any, old: Any, new: Any) -> str:
    """Edits an entry, and remembers the result: every solution of a file gets the same new problem type."""
    if not isinstance(new, dict):
        return edit_entry(entry, indent, key, old, new)
    if (entry, indent, id(new)) not in _EDITED_MAPPINGS:
        _EDITED_MAPPINGS.clear()
        _EDITED_MAPPINGS[entry, indent, id(new)] = new, edit_entry(entry, indent, key, old, new)  # keeps the id alive
    return _EDITED_MAPPINGS[entry, indent, id(new)][1]


def edit_entry(entry: str, indent: int, key: Any, old: Any, new: Any) -> str:
    nested = _NESTED_MAPPING.match(entry)
    if nested and (text := edit_block_mapping(entry[nested.end() :], len(nested[1]), old, new)):
        return nested[0] + text
    return render_entry(key, new, indent) + trailing_comment(entry)


def edit_block_mapping(text: str, indent: int, old: Any, new: Any) -> str | None:
    if not (isinstance(old, dict) and isinstance(new, dict)) or has_anchors(text):
        return None
    changes = {key: value for key, value in new.items() if key not in old or not identical(old[key], value)}
    return edit_mapping(text, indent, old, changes, old.keys() - new.keys())


def _is_tidy(text: str) -> bool:
    """Whether a solution's text is laid out as upstream writes it, so that any file can take it."""
    if not text.startswith(" ") or text.startswith("  ") or text.endswith((" ", "\n")):
        return False
    return not any(mark in text for mark in _UNTIDY)


def adopt(solution: Solution, source: Logic, home: Logic) -> Solution:
    """A solution of `source` as it must be written in `home` to mean the same."""
    params, text = solution.params, None
    written = written_for(solution, source)
    is_regular = source.origin is not None and source.origin.regular  # then it has no quoted number keys
    if written.text is not None and _is_tidy(written.text) and (is_regular or not has_quoted_keys(written.text)):
        text = written.text
    if not identical(source.defaults, home.defaults):
        params, text = _with_program_defaults(params, home.defaults, home.header.dialect), None
    moved = Solution(params, SolutionText(params, home.defaults, text, written.indent))
    if home.header.format == "list":
        has_own_type = isinstance(params.get("ProblemType"), dict)
        is_as_usual = has_own_type or source.header.format == "list"
        return moved if is_as_usual else edit_solution(moved, {"ProblemType": home.header.problem})
    if home.header.dialect == "tensile":
        return edit_solution(moved, {"ProblemType": "derive"})
    return edit_solution(moved, {}, remove=("ProblemType",))
