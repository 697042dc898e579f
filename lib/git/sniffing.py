"""Telling logic from the other YAML of a repository."""

from tunemerge.logic.text.read import peek
from tunemerge.util.errors import InputError


def looks_like_logic(data: bytes) -> bool:
    """Also for logic that is damaged, which a text merge must not pass as clean."""
    if b"MinimumRequiredVersion" not in data or b"OperationType" not in data:
        return False
    try:
        return peek(data, "", allow_retired=True) is not None
    except InputError:
        return b"BenchmarkProblems" not in data  # a tuning config has those two keys as well
