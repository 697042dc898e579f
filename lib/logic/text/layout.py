"""Cutting YAML text into pieces at line starts, by indentation alone. The pieces join to the same text.

Nothing here interprets YAML: values come from the parser, and a piece that does not parse alone
sends the whole file to the parser.
"""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from io import BytesIO
from itertools import pairwise
from typing import Any

from msgspec import Struct

_ITEM_STARTS = ("- ", "-\n")
_ODD_LINE_BREAKS = "\x85\u2028\u2029"  # YAML 1.1 breaks lines at these too
_NOTHING = r"[ \t]*(?:#.*)?\n"
_PREAMBLE = re.compile(rf"(?:%.*\n|(?:---)?{_NOTHING})*+")
_LIST_ITEM = re.compile(r"\n[^ \t\n#]")
_BLOCK_LEAD = re.compile(rf" *(?:-|\w+:)(?:{_NOTHING})++(?=( *)-[ \n])")
_INLINE_BLOCK_LEAD = re.compile(r"- +(?=-[ \n])")
_GAP = re.compile(r" ++(?=[^#\n])")
_ITEM_LEAD = re.compile(rf"(?:{_NOTHING})*+ *")
_FILLED_LINE = re.compile(r"^(?=.)", re.MULTILINE)
_KEY = re.compile(r"(\w+):(?:\s|$)")
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|'[^']*'|"(?:[^"\\]|\\.)*"|(?<![ \t])#)*+""")
_BLANK_LINE = re.compile(r"[ \t]*(?:#.*)?|\.\.\.\s*")
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,])(?:'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+")|(?<!\S)#.*""")
_ANCHOR_OR_ALIAS = re.compile(r"(?:^|[-:?]\s|[\[{,]|!\S*\s|[\"']:)\s*[&*][^\s]")

Pieces = tuple[str, ...]  # a block's lead, its items with what stands between them, and its tail


class Document(Struct, frozen=True, eq=False):
    """A file as its top-level sections: by position in a list, by key in a mapping."""

    preamble: str
    # Without their final line break, and empty if the top level is not in block style. The solutions are nearly all of
    # a file, so their section is held in pieces, which they share.
    sections: Mapping[Any, str | Pieces]
    epilogue: str
    newline: str
    byte_order_mark: bool
    exact: bytes | None  # the file itself, where joining the pieces would not give it back
    margin: str = ""  # the indentation of the top level, which the sections have lost

    @property
    def texts(self) -> dict[Any, str]:
        """The sections that are not in pieces."""
        return {place: section for place, section in self.sections.items() if isinstance(section, str)}

    def encode(self, sections: Iterable[str | Pieces]) -> bytes:
        pieces: list[str] = []
        for section in sections:
            pieces += ("\n", section) if isinstance(section, str) else ("\n", *section)
        del pieces[:1]
        if self.margin:
            pieces = [_FILLED_LINE.sub(self.margin, "".join(pieces))]
        return self.encode_text(self.preamble, *pieces, self.epilogue)

    def encode_text(self, *pieces: str) -> bytes:
        data = BytesIO()  # joining would hold a large file twice
        data.write(codecs.BOM_UTF8 if self.byte_order_mark else b"")
        for piece in pieces:
            data.write((piece if self.newline == "\n" else piece.replace("\n", self.newline)).encode())
        return data.getvalue()


def split_document(data: bytes, text: str) -> Document:
    newline = "\n"
    has_returns = "\r" in text
    if has_returns:
        newline = "\r\n" if "\r\n" in text else "\r"
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    start = _PREAMBLE.match(text).end()  # type: ignore[union-attr]
    end = max(start, _content_end(text))
    body, margin = _without_margin(text[start:end]) if text.startswith(" ", start) else ("", "")
    if not text.isascii() and any(mark in text for mark in _ODD_LINE_BREAKS):
        sections = {}
    else:
        sections = _split_sections(body, 0, len(body)) if margin else _split_sections(text, start, end)
    exact = data if has_returns or not sections else None
    return Document(text[:start], sections, text[end:], newline, data.startswith(codecs.BOM_UTF8), exact, margin)


def _split_sections(text: str, start: int, end: int) -> dict[Any, str]:
    """The top-level sections. There are none if a line at the margin goes on with an open bracket."""
    is_list = text.startswith(_ITEM_STARTS, start, end)
    if not (is_list or _KEY.match(text, start, end)):
        return {}
    breaks = [found.start() for found in (_LIST_ITEM if is_list else _entry_start(0)).finditer(text, start, end)]
    parts = [text[after + 1 : until] for after, until in pairwise([start - 1, *breaks, end])]
    if is_list:
        return dict(enumerate(parts)) if all(item == "-" or item.startswith(_ITEM_STARTS) for item in parts) else {}
    sections = {key_of(entry): entry for entry in parts}
    return {} if None in sections or len(sections) < len(parts) else sections


def _without_margin(body: str) -> tuple[str, str]:
    """Takes the margin off a text. Some writers indent a list even at the top level."""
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


def has_anchors(text: str) -> bool:
    """Whether a text may have an anchor or an alias. An & or a * in a comment or within a string is neither."""
    for mark in "&*":
        end = 0
        while (at := text.find(mark, end)) >= 0:
            end = text.find("\n", at) + 1 or len(text)
            line = text[text.rfind("\n", 0, at) + 1 : end]
            if _ANCHOR_OR_ALIAS.search(_QUOTED_OR_COMMENT.sub("''", line)):
                return True
    return False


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

    section: str
    start: int  # after the first item's dash
    end: int  # comments after the last item come later
    indent: int  # the column of the items' dashes

    @classmethod
    def of(cls, lead: str, body: str = "", tail: str = "") -> "Block":
        return cls(lead + body + tail, len(lead), len(lead + body), len(lead.rpartition("\n")[2]) - 1)

    @property
    def body(self) -> str:
        return self.section[self.start : self.end]

    @property
    def separator(self) -> str:
        return "\n" + " " * self.indent + "-"

    @property
    def gap(self) -> str:
        """The spaces after the first item's dash, which new items copy."""
        match = _GAP.match(self.section, self.start, self.end)
        return match[0] if match else " "

    def items(self) -> list[str]:
        # Dashes are far rarer than line breaks, so the search is for those.
        dashes = re.compile(f"-(?<={self.separator})").finditer(self.section, 0, self.end)
        starts = [self.start, *(dash.end() for dash in dashes if dash.end() > self.start)]
        length = len(self.separator)
        return [self.section[start : after - length] for start, after in pairwise([*starts, self.end + length])]

    def headed_items(self) -> tuple[list[str], list[str]]:
        """The comment lines above each item, and the items without them. Those above the first stay in the lead."""
        items = self.items()
        headings = [""] * len(items)
        if "#" in self.section:
            for at, item in enumerate(items[:-1]):
                end = _heading_start(item, self.indent)
                items[at], headings[at + 1] = item[:end], item[end:]
        return headings, items

    def pieces(self, items: Sequence[str], headings: Sequence[str]) -> Pieces:
        """The section with these items in place of its own."""
        lead, separator = self.section[: self.start], self.separator
        pieces = [separator] * (2 * len(items) + 1)
        pieces[1::2] = items
        if any(headings):
            pieces[:-1:2] = [heading + separator for heading in headings]
            lead = lead[:-1].rstrip() + pieces[0] if headings[0] else lead
        pieces[0], pieces[-1] = lead, self.section[self.end :]
        return tuple(pieces)

    def join(self, items: Sequence[str], headings: Sequence[str]) -> str:
        return "".join(self.pieces(items, headings))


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


def find_block(section: str | Pieces) -> Block | None:
    """The list that is a section's value. Of one that is in pieces, it keeps only the first item."""
    if not isinstance(section, str):
        return Block.of(section[0], section[1], section[-1])
    if match := _INLINE_BLOCK_LEAD.match(section):
        indent, start = match.end(), match.end() + 1
    elif match := _BLOCK_LEAD.match(section):
        indent = len(match[1])
        start = match.end() + indent + 1
    else:
        return None
    return Block(section, start, _content_end(section), indent)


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
