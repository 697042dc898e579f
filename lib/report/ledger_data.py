"""The ledger as the page's script reads it. It has every row, and all the details of the most telling."""

import base64
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunemerge.merging.ledger import Reason
from tunemerge.report import cells
from tunemerge.report.frames import SIZE_COLUMNS, STORED_WAITING, Frames, Mask
from tunemerge.report.remedies import EXPLAINED, GROUP_TITLES, totals

MOST_DETAILED_ROWS = 20_000
_MOST_KERNEL_PAIRS = 5_000
_DETAILS = ("old_efficiency", "new_efficiency", "old_kernel", "new_kernel")
_Rows = NDArray[np.intp]


def ledger_data(frames: Frames, short_paths: dict[str, str]) -> str:
    """The ledger as JSON, deflated, in base 64. A column has each of its texts once, and a code for each row."""
    ledger, detailed = frames.ledger, _detailed_rows(frames)
    is_detailed = np.zeros(len(ledger), bool)
    is_detailed[detailed] = True
    columns = {name: _column(ledger[name], str) for name in ("file", "architecture", *SIZE_COLUMNS, "outcome")}
    columns |= {name: _column(ledger[name], str) for name in ("source", "proof", "served")}
    columns["library"] = _column(ledger["library"], lambda text: "waiting" if text == STORED_WAITING else text)
    columns |= {name: _column(ledger[name].where(is_detailed), partial(cells.cell, name)) for name in _DETAILS}
    deltas = ledger["delta_percent"].map(cells.percent, na_action="ignore")
    columns["delta_percent"] = _column(deltas, str)
    columns["reason"] = _column(_reasons(frames, is_detailed), str)
    classes, views = _views(frames)
    data = {
        "count": len(ledger),
        "columns": columns,
        "flagged": _flagged(frames),
        "shortPaths": dict(sorted(short_paths.items())),
        "classes": classes.tolist(),
        "views": views,
        "detailed": np.sort(detailed).tolist(),
        "compared": _compared(frames, detailed),
        **_kernel_pairs(frames, detailed),
        "holds": holds_for_losses(frames, frames.losses.head(MOST_DETAILED_ROWS)),
    }
    return base64.b64encode(zlib.compress(msgspec.json.encode(data), 4)).decode()


def _flagged(frames: Frames) -> dict[str, Any]:
    """The flagged sizes, in the ledger's form, so that a search finds them. Most have no row of their own."""
    rows = []
    for cause in frames.flag_causes:
        subject, search = cause.subject, cause.search if cause.entries else ""
        rows += [(move.path, *move.size, move.flag, subject, search) for move in cause.flagged]
    frame = pd.DataFrame(rows, columns=["file", *SIZE_COLUMNS, "flag", "cause", "search"])
    return {"count": len(frame), "columns": {name: _column(frame[name], str) for name in frame.columns}}


def _detailed_rows(frames: Frames) -> _Rows:
    """The rows that get details: losses, then those that someone must settle, then the largest changes."""
    groups = frames.groups
    is_open = np.logical_or.reduce([groups[name] for name in EXPLAINED if name != "rejected"])
    changes_nothing = groups["rejected"] | groups["unchanged"]
    change = frames.ledger["delta_percent"].abs().fillna(0)
    return np.lexsort((-change, changes_nothing, ~is_open, ~groups["slower"]))[:MOST_DETAILED_ROWS]


def _column(values: "pd.Series[Any]", spell: Callable[[Any], str]) -> msgspec.Raw:
    codes, distinct = pd.factorize(values)  # a missing value has the code -1
    return msgspec.Raw(msgspec.json.encode({"texts": ["", *map(spell, distinct)], "codes": (codes + 1).tolist()}))


def _reasons(frames: Frames, is_detailed: Mask) -> "pd.Series[Any]":
    """Each row's reason. Without details it is cut before any size or partial, so that rows can share it."""
    causes = frames.ledger["cause"]
    cut = {text: Reason(text).format("…") for text in causes.unique() if text}
    general = causes.astype(object).map(cut)
    return frames.ledger["reason"].astype(object).where(is_detailed | general.isna(), general)


def _views(frames: Frames) -> tuple[_Rows, list[dict[str, Any]]]:
    """The groups that the page can show alone. Rows that are in the same groups form a class, which a group lists."""
    groups = list(_groups(frames))
    classes = np.zeros(len(frames.ledger), np.intp)
    for _, _, rows in groups:
        classes = pd.factorize(2 * classes + rows)[0]
    views = [
        {"name": name, "title": title, "classes": pd.unique(classes[rows]).tolist()} for name, title, rows in groups
    ]
    return classes, views


def _groups(frames: Frames) -> Iterator[tuple[str, str, Mask]]:
    for name, rows in frames.groups.items():
        if rows.any():
            yield name, GROUP_TITLES[name], rows
            for total in totals(frames, name) if name in EXPLAINED else ():
                if total.name != name:
                    yield total.name, f"{GROUP_TITLES[name]}: {total.reason}", total.rows


def _compared(frames: Frames, rows: _Rows) -> dict[int, list[str]]:
    """The figures that decided, where they are not the stored ones."""
    pairs = ((row, frames.entries[row].compared) for row in rows.tolist())
    return {row: [cells.cell("figure", float(each)) for each in pair] for row, pair in pairs if pair}


def _kernel_pairs(frames: Frames, rows: _Rows) -> dict[str, Any]:
    """How the two kernels of these rows differ. Each line of a difference is stored once."""
    swaps = {(each.old_kernel, each.new_kernel): each for change in frames.review.changes for each in change.swaps}
    wanted = dict.fromkeys((frames.entries[row].old_kernel, frames.entries[row].new_kernel) for row in rows.tolist())
    lines: dict[tuple[str, str, str], int] = {}
    pairs = {}
    for swap in [swaps[pair] for pair in wanted if pair in swaps][:_MOST_KERNEL_PAIRS]:
        own = [("tile", *swap.tiles), *((key, *values) for key, values in swap.parameters.items())]
        pairs[f"{swap.old_kernel} {swap.new_kernel}"] = [lines.setdefault(line, len(lines)) for line in own]
    return {"kernelPairs": pairs, "differences": list(lines)}


def holds_for_losses(frames: Frames, losses: pd.DataFrame) -> dict[int, str]:
    """The hold that would keep out each loss, by its row in the ledger."""
    if not frames.review.is_release:
        return {}
    kinds = {change.path: change.kind for change in frames.review.changes}
    return {
        row: cells.hold(path, "slower than the base", frames.entries[row].size, kinds[path])
        for row, path in zip(losses.index.tolist(), losses["file"], strict=True)
        if cells.is_brought_in(frames.entries[row])
    }
