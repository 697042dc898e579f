"""The Python API. `docs/python-api.md` shows it in use; anything else in the package may change."""

from tunemerge.contest import MergeSettings
from tunemerge.errors import InputError
from tunemerge.ledger import Entry
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.read import load, loads
from tunemerge.logic.write import dumps, save
from tunemerge.merge import Merged, combine, merge
from tunemerge.partials import Partial
from tunemerge.prune import prune, remove_sizes, trim

__all__ = [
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
    "prune",
    "remove_sizes",
    "save",
    "trim",
]
