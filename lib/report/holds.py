"""Holds for the user to paste into the config."""

import glob
import json
from collections.abc import Iterable

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.merging.ledger import WINNING, Entry

_LONGEST_SIZE = 8  # four numbers and their leading dimensions, or both ends of four ranges


def is_brought_in(entry: Entry) -> bool:
    """Whether a source wrote this row tonight, so that a hold would keep it out."""
    return entry.outcome in WINNING and entry.cause is not None


def hold(path: str, reason: str, size: Size = (), kind: Kind | None = None) -> str:
    """One entry of `hold`, in YAML. It names no source, or another partial's row would take the place of this one."""
    has_leading_dimensions = len(size) == _LONGEST_SIZE and kind != Kind.RANGE
    size = size[: GEMM_SIZE_LENGTH if has_leading_dimensions else _LONGEST_SIZE]
    if 0 < len(size) < GEMM_SIZE_LENGTH:
        return ""  # a hold cannot name it
    pattern = json.dumps(glob.escape(path), ensure_ascii=False)
    return f"{{{f'size: {list(size)}, ' if size else ''}file: {pattern}, reason: {reason}}}"


def as_setting(holds: Iterable[str]) -> str:
    entries = [f"  - {each}" for each in dict.fromkeys(holds) if each]
    return "\n".join(["hold:", *entries]) if entries else ""
