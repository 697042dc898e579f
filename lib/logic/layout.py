"""Cutting YAML text into pieces at line starts, by indentation alone. The pieces join to the same text.

Nothing here interprets YAML: values come from the parser, and a piece that does not parse alone
sends the whole file to the parser.
"""

import codecs
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from msgspec import Struct

_NOTHING = r"[ \t]*(?:#.*)?\n"
_PREAMBLE = re.compile(rf"(?:%.*\n|(?:---)?{_NOTHING})*+")
_LIST_ITEM = re.compile(r"\n(?=[^ \t\n#])")
_BLOCK_LEAD = re.compile(rf" *(?:-|\w+:)(?:{_NOTHING})++(?=( *)-[ \n])")
_KEY = re.compile(r"(\w+):(?:\s|$)")
_BLANK_LINE = re.compile(r"[ \t]*(?:#.*)?|\.\.\.\s*")


class Document(Struct, frozen=True, eq=False):
    """A file as its top-level sections: by position in a list, by key in a mapping."""

    preamble: str
    sections: Mapping[Any, str]  # without their final line break; empty if the top level is not in block style
    epilogue: str
    newline: str
    byte_order_mark: bool
    exact: bytes | None  # the file itself, where joining the pieces would not give it back

    def encode(self, sections: Iterable[str]) -> bytes:
        text = self.preamble + "\n".join(sections) + self.epilogue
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
    body = text[start:end]
    sections: dict[Any, str] = {}
    if body.startswith(("- ", "-\n")):
        sections = dict(enumerate(_LIST_ITEM.split(body)))
    elif key_of(body):
        entries = split_entries(body, 0)
        sections = {key_of(entry): entry for entry in entries}
        if None in sections or len(sections) < len(entries):
            sections = {}
    exact = data if has_returns or not sections else None
    return Document(text[:start], sections, text[end:], newline, data.startswith(codecs.BOM_UTF8), exact)


def _content_end(text: str) -> int:
    """Where the last line that holds a value ends."""
    end = len(text)
    while end > 0 and _BLANK_LINE.fullmatch(text, start := text.rfind("\n", 0, end) + 1, end):
        end = start - 1
    return max(end, 0)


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

    def items(self) -> list[str]:
        return self.body.split(self.separator)

    def join(self, items: Iterable[str]) -> str:
        return self.lead + self.separator.join(items) + self.tail


def find_block(section: str) -> Block | None:
    if section.startswith("- - "):
        indent, start = 2, 3
    elif match := _BLOCK_LEAD.match(section):
        indent = len(match[1])
        start = match.end() + indent + 1
    else:
        return None
    end = _content_end(section)
    return Block(section[:start], section[start:end], indent, section[end:])


def reindent(text: str, old: int, new: int) -> str:
    return text if old == new else text.replace("\n" + " " * old, "\n" + " " * new)
