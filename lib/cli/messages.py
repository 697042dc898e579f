"""What the commands print besides their results."""

import sys
from collections.abc import Iterable

from tunemerge.logic import tree
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults
from tunemerge.util.wording import said_once


def tell(label: str, messages: Iterable[str], *, in_full: bool = False) -> None:
    for message in messages if in_full else said_once(messages):
        print(f"{label}: {message}", file=sys.stderr)


def tell_foreign(paths: Iterable[str]) -> None:
    tell("note", (f"{path}: passed over, since the runtime does not read it as a solution library." for path in paths))


def tell_unknown(unknown: tree.UnknownKinds, consequence: str) -> None:
    tell("warning", (f"{message} {consequence}" for message in unknown.values()))


def scan_logic(
    root: str, faults: Faults, cache: Cache | None = None, *, unknown: tree.UnknownKinds | None = None
) -> list[tree.LogicFile]:
    """The logic under a folder, with a note on any that is passed over. A caller with `unknown` tells of those."""
    own: tree.UnknownKinds = {}
    found = tree.scan_some(root, faults, cache, unknown=own if unknown is None else unknown)
    tell_unknown(own, "It is passed over.")
    tell("note", tree.notes_on_json(files.list_files(root).keys() - {file.path for file in found}))
    return found
