"""Writing a table. A row keeps its layout and its comments when its solution or its efficiency changes."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from tunemerge.logic.model import Row
from tunemerge.logic.text.layout import Block
from tunemerge.logic.text.yaml_text import render_number

_COMMENT = re.compile(r"[ \t]*#.*")
_COMMENT_OR_VALUE = re.compile(r"#.*|(?!-\s)[^\s\[\],#]+")
_BEFORE_SIZE = re.compile(r" +- +(?=\[)")
_SIZE_LENGTH = 4  # the rest are leading dimensions, which a changed row may lose


def table_text(block: Block, rows: Sequence[Row], old_rows: Sequence[Row]) -> str:
    """The text of a table with these rows. `old_rows` are the rows that `block` holds now."""
    headings, texts = block.headed_items()
    if len(texts) != len(old_rows):
        headings, texts, old_rows = [], [], ()
    body = block.body
    match = _BEFORE_SIZE.match(body)
    first_line = match[0] if match else " - "
    second_line = "\n" + " " * (block.indent + 1) + first_line

    def write(row: Row, size_comment: str = "", comment: str = "") -> str:
        choice = f"[{row.position}, {render_number(row.efficiency)}]"
        return f"{first_line}{list(map(int, row.size))}{size_comment}{second_line}{choice}{comment}"

    def rewrite(row: Row, number: int) -> str:
        text = texts[number]
        if edited := _with_new_values(text, old_rows[number], row):
            return edited
        size_line, _, rest = text.partition("\n")
        return write(row, "".join(_COMMENT.findall(size_line)), "\n".join(_COMMENT.findall(rest)))

    is_as_usual = "#" not in body and body.count(f"]{second_line}[") == len(old_rows)
    if is_as_usual:  # writing a changed row anew then loses nothing
        kept = dict(zip(map(id, old_rows), texts, strict=True))
        return block.join([kept.get(id(row)) or write(row) for row in rows], ())
    numbers = _old_numbers(rows, old_rows)
    return block.join(
        [write(row) if at is None else rewrite(row, at) for row, at in zip(rows, numbers, strict=True)],
        ["" if at is None else headings[at] for at in numbers],
    )


def _old_numbers(rows: Sequence[Row], old_rows: Sequence[Row]) -> list[int | None]:
    """The old row that each row stands for: itself, or its renumbered self, or the one that it replaced."""
    numbers: list[int | None] = [None] * len(rows)
    for key_of in (id, _size_and_efficiency, _size):
        taken = set(numbers)
        free: dict[Any, deque[int]] = defaultdict(deque)
        for number, row in enumerate(old_rows):
            if number not in taken:
                free[key_of(row)].append(number)
        for at, row in enumerate(rows):
            if numbers[at] is None and (waiting := free.get(key_of(row))):
                numbers[at] = waiting.popleft()
    return numbers


def _size(row: Row) -> tuple[int, ...]:
    return tuple(row.size[:_SIZE_LENGTH])


def _size_and_efficiency(row: Row) -> tuple[tuple[int, ...], str]:
    return _size(row), repr(row.efficiency)


def _with_new_values(text: str, old: Row, new: Row) -> str | None:
    """A row's text with its position and efficiency changed in place. None if there is more to change."""
    if old is new:
        return text
    values = [match for match in _COMMENT_OR_VALUE.finditer(text) if not match[0].startswith("#")]
    has_aliases = any(match[0].startswith(("&", "*")) for match in values)
    if has_aliases or old.size != new.size or len(values) != len(old.size) + 2:
        return None
    position, efficiency = values[-2:]
    if repr(old.efficiency) != repr(new.efficiency):
        text = text[: efficiency.start()] + render_number(new.efficiency) + text[efficiency.end() :]
    return text[: position.start()] + str(new.position) + text[position.end() :]
