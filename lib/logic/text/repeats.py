"""Keys that a solution or a problem type gives twice. Reading keeps the last value, as upstream does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from tunemerge.logic.model import Logic, Solution
from tunemerge.logic.text.batches import recall
from tunemerge.logic.text.fields import name, places
from tunemerge.logic.text.layout import key_of, split_entries, split_item
from tunemerge.logic.text.yaml_text import YamlError, parse

_FIRST_KEY = re.compile(r"^(- +|  +)(?=\w+:)", re.MULTILINE)


def contradictions(logic: Logic) -> Iterator[tuple[str, str]]:
    """The place and the name of each key that is given twice, with different values."""
    if logic.origin:
        sections = logic.origin.document.texts
        at = places(sections)
        for place in (at.problem, at.defaults):
            if first := _FIRST_KEY.search(text := sections.get(place, "")):
                yield from ((name(place), key) for key in _in_mapping(text[first.end() :], len(first[1])))
    for position, solution in enumerate(logic.solutions):
        repeated = recall(solution, "repeated keys", list[str], _in_solution)
        yield from ((f"solution {position}", key) for key in repeated)


def _in_solution(solution: Solution) -> list[str]:
    written = solution.written
    if written is None or written.text is None:
        return []
    _, text, column = split_item(written.text, written.indent)
    margin = "\n" + " " * column
    entry_count = 1 + text.count(margin) - text.count(margin + " ") - text.count(margin + "-")
    if entry_count == len(written.params) and not written.defaults:  # counting is far quicker than cutting
        return []
    return _in_mapping(text, column)


def _in_mapping(text: str, indent: int) -> list[str]:
    entries = defaultdict(list)
    for entry in split_entries(text, indent):
        if key := _key_of(entry):
            entries[key].append(" " * indent + entry + "\n")
    return [key for key, texts in entries.items() if len(texts) > 1 and _differ(texts)]


_key_of = lru_cache(maxsize=20_000)(key_of)


def _differ(texts: list[str]) -> bool:
    try:
        first, *others = map(parse, texts)
    except YamlError:  # such as an alias, which does not stand alone
        return len(set(texts)) > 1
    return any(other != first for other in others)
