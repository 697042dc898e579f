"""A patch between two versions of a logic file, for `git apply`, in time proportional to their length.

General diff algorithms take minutes on files whose lines repeat thousands of times. Here whole solutions and rows
are aligned first, and lines only within those that differ.
"""

import hashlib
import re
import zlib
from array import array
from base64 import b85encode
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

_CONTEXT = 3
_LONGEST_COPY = 0xFFFFFF  # of one instruction in a delta
_BYTES_IN_A_LINE = 24  # of a binary patch, where a capital letter gives their number
_DASH_OF_AN_ITEM = re.compile(rb"-(?:(?<=\n-)|(?<=\n  -))(?=[ \r\n])")  # dashes are far rarer than line breaks
_Edit = tuple[int, int, int, int]  # old start and end, new start and end


def file_patch(path: str, old: bytes | None, new: bytes | None) -> bytes:
    if old == new:
        return b""
    old_lines, new_lines = _Lines(old or b""), _Lines(new or b"")
    edits = list(_edits(old_lines, new_lines))
    before, after = _quote(f"a/{path}"), _quote(f"b/{path}")
    head = f"diff --git {before} {after}\n"
    if old and new:
        old_id = _blob_id(old)
        head += f"index {old_id}..{old_id}\n{_binary_patch_that_keeps(len(old))}{head}index {old_id}..{_blob_id(new)}\n"
    if new is None:
        head, after = f"{head}deleted file mode 100644\n", "/dev/null"
    head += "new file mode 100644\n--- /dev/null\n" if old is None else f"--- {before}\n"
    pieces = [f"{head}+++ {after}\n".encode()]
    for group in _near_each_other(edits):
        start, end = max(group[0][0] - _CONTEXT, 0), min(group[-1][1] + _CONTEXT, len(old_lines))
        new_start, new_end = group[0][2] - (group[0][0] - start), group[-1][3] + (end - group[-1][1])
        first_line = start + 1 if end > start else start  # an empty range names the line before it
        new_first_line = new_start + 1 if new_end > new_start else new_start
        pieces.append(f"@@ -{first_line},{end - start} +{new_first_line},{new_end - new_start} @@\n".encode())
        for old_from, old_to, new_from, new_to in group:
            pieces += (_marked(b" ", old_lines[start:old_from]), _marked(b"-", old_lines[old_from:old_to]))
            pieces.append(_marked(b"+", new_lines[new_from:new_to]))
            start = old_to
        pieces.append(_marked(b" ", old_lines[start:end]))
    return b"".join(pieces)


def _blob_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def _binary_patch_that_keeps(size: int) -> str:
    """A binary patch that changes nothing in a file of this size, so that git checks the whole file against its id.

    Git applies lines wherever their context fits. But a row names its kernel by a position, which may have gone to
    another kernel anywhere in the file. The delta is that of gitformat-pack(5): both sizes, and then what to copy.
    """
    sevens = [size >> shift & 0x7F for shift in range(0, size.bit_length(), 7)]
    delta = 2 * bytes([*(0x80 | each for each in sevens[:-1]), sevens[-1]])
    for start in range(0, size, _LONGEST_COPY):
        delta += b"\xff" + start.to_bytes(4, "little") + min(size - start, _LONGEST_COPY).to_bytes(3, "little")
    packed = zlib.compress(delta, level=0)  # so that every build of zlib gives the same bytes
    pieces = (packed[at : at + _BYTES_IN_A_LINE] for at in range(0, len(packed), _BYTES_IN_A_LINE))
    lines = "".join(f"{chr(ord('A') + len(piece) - 1)}{b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return "GIT binary patch\n" + 2 * f"delta {len(delta)}\n{lines}\n"  # forwards and in reverse


class _Lines:
    """A file as its items, which are cut into lines only where those are asked for."""

    def __init__(self, data: bytes) -> None:
        breaks = [data.rfind(b"\n", 0, dash.start()) for dash in _DASH_OF_AN_ITEM.finditer(data)]
        self.items = [data[after + 1 : until] for after, until in pairwise([-1, *breaks, len(data)])]
        self._last = self.items[-1].split(b"\n")
        if unended := self._last.pop():  # marked as git marks it
            self._last.append(unended + b"\n\\ No newline at end of file")
        counts = [item.count(b"\n") + 1 for item in self.items[:-1]]
        self.starts = array("q", accumulate([*counts, len(self._last)], initial=0))  # of each item, and then the end
        self.items[-1] += b"\0"  # it holds the final line break, or lacks it, so it matches only the other last

    def __len__(self) -> int:
        return self.starts[-1]

    def of(self, item: int) -> list[bytes]:
        """An item's lines, without their breaks."""
        return self._last if item == len(self.items) - 1 else self.items[item].split(b"\n")

    def __getitem__(self, span: slice) -> list[bytes]:
        first, after = bisect_right(self.starts, span.start) - 1, bisect_left(self.starts, span.stop)
        lines = list(chain.from_iterable(map(self.of, range(first, after))))
        return lines[span.start - self.starts[first] : span.stop - self.starts[first]]


def _marked(mark: bytes, lines: Sequence[bytes]) -> bytes:
    return mark + (b"\n" + mark).join(lines) + b"\n" if lines else b""


def _quote(path: str) -> str:
    if re.fullmatch(r"[\w./+=,@-]+", path, re.ASCII):
        return path
    spelt = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in path.encode())
    return '"' + "".join(spelt) + '"'


def _edits(old: _Lines, new: _Lines) -> Iterator[_Edit]:
    old_starts, new_starts = old.starts, new.starts
    for old_from, old_to, new_from, new_to in _align(old.items, new.items):
        paired = min(old_to - old_from, new_to - new_from)
        for i, j in zip(range(old_from, old_to), range(new_from, new_to), strict=False):
            a, b, was, now = old_starts[i], new_starts[j], old.of(i), new.of(j)
            if len(was) == len(now) == 2 and was[0] == now[0] and was[1] != now[1]:
                yield a + 1, a + 2, b + 1, b + 2  # a row with another kernel, which is most edits
            else:
                for edit in _align(was, now):
                    yield a + edit[0], a + edit[1], b + edit[2], b + edit[3]
        if old_to - old_from != new_to - new_from:
            yield old_starts[old_from + paired], old_starts[old_to], new_starts[new_from + paired], new_starts[new_to]


def _first_places(items: Sequence[bytes]) -> dict[bytes, int]:
    return dict(zip(reversed(items), reversed(range(len(items))), strict=True))


def _align(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[_Edit]:
    """The runs that differ, in one pass. Near the fewest when things are replaced in place, added or removed."""
    old_places, new_places = _first_places(old), _first_places(new)
    i = j = 0
    while i < len(old) or j < len(new):
        start = i, j
        while (i < len(old) or j < len(new)) and (i == len(old) or j == len(new) or old[i] != new[j]):
            # How far ahead each side's item turns up on the other side; never, if it is negative.
            kept_ahead = new_places.get(old[i], -1) - j if i < len(old) else len(new)
            taken_ahead = old_places.get(new[j], -1) - i if j < len(new) else len(old)
            if j == len(new) or (i < len(old) and (kept_ahead < 0 or 0 <= taken_ahead < kept_ahead)):
                i += 1
            else:
                j += 1
        if (i, j) != start:
            yield start[0], i, start[1], j
        while i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1


def _near_each_other(edits: list[_Edit]) -> Iterator[list[_Edit]]:
    group: list[_Edit] = []
    for edit in edits:
        if group and edit[0] - group[-1][1] > 2 * _CONTEXT:
            yield group
            group = []
        group.append(edit)
    if group:
        yield group
