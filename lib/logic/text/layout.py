"""Cutting YAML text into pieces at line starts, by indentation alone. The pieces join to the same text.

Nothing here interprets YAML: values come from the parser, and a piece that does not parse alone
sends the whole file to the parser.
"""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import Struct

_ITEM_STARTS = ("- ", "-\n")
_ODD_LINE_BREAKS = "\x85\u2028\u2029"  # YAML 1.1 breaks lines at these too
_NOTHING = r"[ \t]*(?:#.*)?\n"
_PREAMBLE = re.compile(rf"(?:%.*\n|(?:---)?{_NOTHING})*+")
_LIST_ITEM = re.compile(r"\n(?=[^ \t\n#])")
_BLOCK_LEAD = re.compile(rf" *(?:-|\w+:)(?:{_NOTHING})++(?=( *)-[ \n])")
_INLINE_BLOCK_LEAD = re.compile(r"- +(?=-[ \n])")
_GAP = re.compile(r" ++(?=[^#\n])")
_ITEM_LEAD = re.compile(rf"(?:{_NOTHING})*+ *")
_FILLED_LINE = re.compile(r"^(?=.)", re.MULTILINE)
_KEY = re.compile(r"(\w+):(?:\s|$)")
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|'[^']*'|"(?:[^"\\]|\\.)*"|(?<![ \t])#)*+""")
_BLANK_LINE = re.compile(r"[ \t]*(?:#.*)?|\.\.\.\s*")


class Document(Struct, frozen=True, eq=False):
    """A file as its top-level sections: by position in a list, by key in a mapping."""

    preamble: str
    sections: Mapping[Any, str]  # without their final line break; empty if the top level is not in block style
    epilogue: str
    newline: str
    byte_order_mark: bool
    exact: bytes | None  # the file itself, where joining the pieces would not give it back
    margin: str = ""  # the indentation of the top level, which the sections have lost

    def encode(self, sections: Iterable[str]) -> bytes:
        return self.encode_text(self.preamble + _indented("\n".join(sections), self.margin) + self.epilogue)

    def encode_text(self, text: str) -> bytes:
        if self.newline != "\n":
            text = text.replace("\n", self.newline)
        return text.encode("utf-8-sig" if self.byte_order_mark else "utf-8")


def split_document(data: bytes, text: str) -> Document:
    newline = "\n"
    has_returns = "\r" in text
    if has_returns:
        newline = "\r\n" if "\r\n" in text else "\r"
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    start = _PREAMBLE.match(text).end()  # type: ignore[union-attr]
    end = max(start, _content_end(text))
    body, margin = _without_margin(text[start:end])
    has_odd_breaks = not text.isascii() and any(mark in text for mark in _ODD_LINE_BREAKS)
    sections = {} if has_odd_breaks else _split_sections(body)
    exact = data if has_returns or not sections else None
    return Document(text[:start], sections, text[end:], newline, data.startswith(codecs.BOM_UTF8), exact, margin)


def _split_sections(body: str) -> dict[Any, str]:
    """The top-level sections. There are none if a line at the margin goes on with an open bracket."""
    if body.startswith(_ITEM_STARTS):
        items = _LIST_ITEM.split(body)
        return dict(enumerate(items)) if all(item == "-" or item.startswith(_ITEM_STARTS) for item in items) else {}
    entries = split_entries(body, 0) if key_of(body) else []
    sections = {key_of(entry): entry for entry in entries}
    return {} if None in sections or len(sections) < len(entries) else sections


def _indented(text: str, margin: str) -> str:
    return _FILLED_LINE.sub(margin, text) if margin else text


def _without_margin(body: str) -> tuple[str, str]:
    """Takes the margin off a text. Some writers indent a list even at the top level."""
    if not body.startswith(" "):
        return body, ""
    margin = body[: len(body) - len(body.lstrip(" "))]
    bare = body.removeprefix(margin).replace("\n" + margin, "\n")
    lines = body.split("\n")
    if all(not line or (line.startswith(margin) and line != margin) for line in lines):
        return bare, margin
    return body, ""


def _content_end(text: str) -> int:
    """Where the last line that holds a value ends."""
    end = len(text)
    while end > 0 and _BLANK_LINE.fullmatch(text, start := text.rfind("\n", 0, end) + 1, end):
        end = start - 1
    return max(end, 0)


def has_quoted_keys(text: str) -> bool:
    return any(quote in text and re.search(quote + ":", text) for quote in "'\"")


def key_of(entry: str) -> str | None:
    match = _KEY.match(entry)
    return match[1] if match else None


@cache
def _entry_start(indent: int) -> re.Pattern[str]:
    return re.compile("\n" + " " * indent + r"(?=[^ \t\n#-]|-[^ \n])")


def split_entries(mapping: str, indent: int) -> list[str]:
    """The entries of a block mapping whose first line has lost its indentation."""
    return _entry_start(indent).split(mapping)


def entry_end(mapping: str, start: int, indent: int) -> int:
    match = _entry_start(indent).search(mapping, start)
    return match.start() if match else len(mapping)


def join_entries(entries: Iterable[str], indent: int) -> str:
    return ("\n" + " " * indent).join(entries)


class Block(Struct, frozen=True, eq=False):
    """A section whose value is a list in block style."""

    lead: str  # up to and including the first item's dash
    body: str
    indent: int  # the column of the items' dashes
    tail: str  # comments after the last item

    @property
    def separator(self) -> str:
        return "\n" + " " * self.indent + "-"

    @property
    def gap(self) -> str:
        """The spaces after the first item's dash, which new items copy."""
        match = _GAP.match(self.body)
        return match[0] if match else " "

    def items(self) -> list[str]:
        return self.body.split(self.separator)

    def headed_items(self) -> tuple[list[str], list[str]]:
        """The comment lines above each item, and the items without them. Those above the first stay in the lead."""
        items = self.items()
        headings = [""] * len(items)
        if "#" in self.body:
            for at, item in enumerate(items[:-1]):
                end = _heading_start(item, self.indent)
                items[at], headings[at + 1] = item[:end], item[end:]
        return headings, items

    def join(self, items: Sequence[str], headings: Sequence[str]) -> str:
        if not any(headings):
            return self.lead + self.separator.join(items) + self.tail
        lead = self.lead[:-1].rstrip() + headings[0] + self.separator if headings[0] else self.lead
        rest = (heading + self.separator + item for heading, item in zip(headings[1:], items[1:], strict=True))
        return lead + items[0] + "".join(rest) + self.tail


def _heading_start(item: str, dash_column: int) -> int:
    """Where the comments at an item's end start to speak of the next item: they stand no deeper than its dash."""
    start = _content_end(item)
    blank_lines = 0
    for line in item[start:].split("\n")[1:]:
        if not line.strip():
            blank_lines += len(line) + 1
        elif 0 <= line.find("#") <= dash_column:
            return start
        else:
            start += blank_lines + len(line) + 1
            blank_lines = 0
    return len(item)


def split_item(item: str, dash_column: int) -> tuple[str, str, int]:
    """What stands between an item's dash and its value, the value, and the value's column."""
    lead = _ITEM_LEAD.match(item)[0]  # type: ignore[index]
    column = len(lead.rpartition("\n")[2]) if "\n" in lead else dash_column + 1 + len(lead)
    return lead, item[len(lead) :], column


def find_block(section: str) -> Block | None:
    if match := _INLINE_BLOCK_LEAD.match(section):
        indent, start = match.end(), match.end() + 1
    elif match := _BLOCK_LEAD.match(section):
        indent = len(match[1])
        start = match.end() + indent + 1
    else:
        return None
    end = _content_end(section)
    return Block(section[:start], section[start:end], indent, section[end:])


def trailing_comment(text: str) -> str:
    """The comment on the last line that holds a value, and the comment lines after it."""
    if "#" not in text:
        return ""
    end = _content_end(text)
    line = text[text.rfind("\n", 0, end) + 1 : end]
    value = _BEFORE_COMMENT.match(line)[0]  # type: ignore[index]
    comment = line[len(value.rstrip()) :] if line.startswith("#", len(value)) else ""
    return comment + text[end:]


def reindent(text: str, old: int, new: int) -> str:
    return text if old == new else text.replace("\n" + " " * old, "\n" + " " * new)
