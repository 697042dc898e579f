"""How sizes, figures, paths and holds are spelt for a reader. Every report spells them alike."""

import glob
import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tunemerge.gemm.hardware import architectures_in
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.merging.ledger import WINNING, Entry, Outcome

_GAP = "…"
_FOLDERS_KEPT = 2
_SCHEDULE = re.compile(r"^.*_Cijk_")  # all before the problem, in a logic file's name
_TITLES = {
    "mean_delta_percent": "mean delta",
    "worst_delta_percent": "worst",
    "best_delta_percent": "best",
    "old_efficiency": "old figure",
    "new_efficiency": "new figure",
    "none_calls": "calls with no kernel",
    "size": "M x N x batch x K",
    **{outcome.value: f"rows {outcome}" for outcome in Outcome},
}
_LONGEST_SIZE = 8  # four numbers and their leading dimensions, or both ends of four ranges


def title(column: str) -> str:
    return _TITLES.get(column, column.removesuffix("_percent").replace("_", " "))


def size_cells(size: Size, kind: Kind) -> Sequence[Any]:
    if kind == Kind.RANGE:
        return [f"{low}..{high}".replace("-1", "") for low, high in zip(size[::2], size[1::2], strict=False)]
    has_no_batch = len(size) in (3, 7)  # with or without four leading dimensions
    return (size[0], size[1], 1, size[2]) if has_no_batch else size[:4]


def percent(value: float) -> str:
    return f"{value:+.2f}%"


def cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return percent(value) if column.endswith("_percent") else f"{value:.7g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def short_files(paths: Iterable[str]) -> dict[str, str]:
    """A short name for each file. One that would then look like another keeps its whole path."""
    short = {path: _short_file(path) for path in paths}
    counts = Counter(short.values())
    return {path: text if counts[text] == 1 else path for path, text in short.items()}


def _short_file(path: str) -> str:
    """A file's name after its last folders, which tell its hardware and its kind. What both say is said once."""
    *folders, name = path.removesuffix(".yaml").split("/")
    folders = [folder for folder in folders[-_FOLDERS_KEPT:] if not name.startswith(folder)]
    if any(map(architectures_in, folders)):
        name = _SCHEDULE.sub(_GAP, name)
    return "/".join([*folders, name])


def machines(sources: Iterable[str]) -> dict[str, str]:
    """The first folder in which each source differs from the others."""
    parts = {source: source.split("/") for source in sources}
    folders = {tuple(own[:-1]) for own in parts.values()}
    shared = 0 if len(folders) == 1 else len(posixpath.commonprefix(list(folders)))
    return {source: own[shared] for source, own in parts.items()}


def short_sources(sources: Iterable[str]) -> dict[str, str]:
    return {
        source: machine.removesuffix(".yaml") if posixpath.basename(source) == machine else f"{machine}/{_GAP}"
        for source, machine in machines(sources).items()
    }


def is_brought_in(entry: Entry) -> bool:
    """Whether a source wrote this row tonight, so that a hold would keep it out."""
    return entry.outcome in WINNING and entry.cause is not None and bool(entry.source)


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
