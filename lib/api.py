"""The Python API. `docs/python-api.md` shows it in use; anything else in the package may change."""

from tunemerge.edits.conflicts import Conflict
from tunemerge.edits.file import Edited, merge_edit
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.text.read import load, loads
from tunemerge.logic.text.write import dumps, save
from tunemerge.merge import combine, merge
from tunemerge.merging.draft import Merged
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import Entry
from tunemerge.merging.partials import Partial
from tunemerge.merging.prune import prune, remove_sizes, trim
from tunemerge.util.errors import InputError
from tunemerge.util.locations import snakefile

__all__ = [
    "Conflict",
    "Edited",
    "Entry",
    "Header",
    "InputError",
    "Logic",
    "MergeSettings",
    "Merged",
    "Partial",
    "Row",
    "Solution",
    "combine",
    "dumps",
    "load",
    "loads",
    "merge",
    "merge_edit",
    "prune",
    "remove_sizes",
    "save",
    "snakefile",
    "trim",
]
