"""Comparing a library that we compiled with Debian's build of hipBLASLt 7.1.1."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tunemerge.library import file_names, nodes, reader


class Compared(NamedTuple):
    parts: int  # those whose rows agree
    records: int
    differing: set[str]  # the parts with a record that is not Debian's


def compare_parts(ours, theirs):
    """Rows pair the records, since indices differ. Files that give a size the same row may come in either order."""
    parts, records, differing = 0, 0, set()
    for path in sorted(ours.glob("*Contraction*.dat")):
        if (theirs / path.name).exists():
            (own_rows, own), (their_rows, their) = _read(path), _read(theirs / path.name)
            if _sizes(own_rows) == _sizes(their_rows):
                parts += 1
                records += own.total()
                if (own_rows, own) != (their_rows, their):
                    differing.add(file_names.stem(path.name))
    return Compared(parts, records, differing)


def routes(master):
    """The predicates on the way to each part."""
    return {leaf["value"]: repr(turns) for turns, leaf in nodes.walk(reader.read_library(master).tree)}


def _sizes(rows):
    return {size: records.total() for size, records in rows.items()}


def _read(path):
    """The records that each size leads to, and all the records."""
    library = reader.read_library(path)
    texts = {index: _text(library.solution(index)) for index in library.packed}
    rows = defaultdict(Counter)
    for turns, leaf in nodes.walk(library.tree):
        for row in leaf["table"]:
            rows[repr(turns), leaf["distance"], tuple(row["key"])][texts[row["index"]]] += 1
    return rows, Counter(texts.values())


def _text(record):
    """It shows the order of the keys and the type of each value too."""
    record["index"] = record["sizeMapping"]["CUOccupancy"] = None
    return repr(record)
