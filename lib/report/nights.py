"""The report's section on the history's nights: what they left open, and how their totals have moved."""

import base64
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
from msgspec.structs import asdict

from tunemerge.report.cells import size_cells
from tunemerge.report.frames import SIZE_COLUMNS
from tunemerge.review.nights import AcrossNights, State
from tunemerge.util.wording import counted

_ROWS_SHOWN = 20
_DELTAS = ["mean_delta_percent", "worst_delta_percent", "best_delta_percent"]


class NightsSection(NamedTuple):
    sentence: str
    has_backlog: bool
    backlog: object
    totals: object  # the latest night first
    figures: list[tuple[str, str]]  # each a caption, and SVG in base64


def backlog_table(nights: AcrossNights) -> pd.DataFrame:
    """The rows of backlog.csv, those that have been open for longest first."""
    lines = [
        (path, *size_cells(row.size, kind), str(row.state), since, row.reason, row.old_kernel, row.new_kernel, record)
        for path, kind, row, since, record in sorted(nights.backlog, key=lambda each: each.since)
    ]
    columns = ["file", *SIZE_COLUMNS, "state", "night", "reason", "old_kernel", "new_kernel", "record"]
    return pd.DataFrame(lines, columns=columns)


def backlog_sentence(nights: AcrossNights | None) -> str:
    """Empty unless there are earlier nights."""
    if not (nights and nights.totals[1:]):
        return ""
    counts = Counter(each.row.state for each in nights.backlog)
    still_open = ", ".join(f"{counts[state]:,} {state}" for state in State if counts[state])
    settled = f" Tonight settled {counted(nights.settled_tonight, 'row')}." if nights.settled_tonight else ""
    return f"Rows still open from {counted(len(nights.totals) - 1, 'earlier night')}: {still_open or 'none'}.{settled}"


def nights_section(nights: AcrossNights | None, as_table: Callable[..., object]) -> NightsSection | None:
    """`as_table` makes a table of the page from a frame, its columns and the most lines to show."""
    if not (nights and (sentence := backlog_sentence(nights))):
        return None
    from tunemerge.report.plots import night_plots  # Matplotlib is slow to import

    lines = [{"night": "tonight" if number is None else str(number)} | asdict(own) for number, own in nights.totals]
    totals = pd.DataFrame(lines).astype(dict.fromkeys(_DELTAS, float))
    figures = [(plot.caption, base64.b64encode(plot.svg).decode()) for plot in night_plots(totals)]
    backlog = as_table(backlog_table(nights), ["night", "state", "size", "file", "reason"], _ROWS_SHOWN)
    return NightsSection(sentence, bool(nights.backlog), backlog, as_table(totals.iloc[::-1]), figures)
