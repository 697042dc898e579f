"""report.html: one file that works offline, and stays small however long the ledger is."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from tunemerge.merging.ledger import WINNING, Outcome
from tunemerge.report import summary
from tunemerge.report.frames import SIZE_COLUMNS, Frames

_MOST_LEDGER_ROWS = 20_000
_MOST_LINES = 200
_LONGEST_CELL = 500


class _Table(NamedTuple):
    columns: list[tuple[str, bool]]  # the title, and whether it holds numbers
    rows: list[list[str]]
    more: int


def _table(frame: pd.DataFrame, columns: list[str] | None = None, most: int = _MOST_LINES) -> _Table:
    columns = columns or list(frame.columns)
    rows = [
        [summary.cell(name, row[name])[:_LONGEST_CELL] for name in columns]
        for row in frame.head(most).to_dict("records")
    ]
    return _Table(
        [(summary.title(name), frame[name].dtype.kind in "iuf") for name in columns], rows, len(frame) - len(rows)
    )


def _ledger_data(frames: Frames) -> dict[str, Any]:
    """The most telling rows by column, with each text stored once."""
    ledger = frames.ledger.drop(columns=[] if frames.review.fitted is not None else ["library"])
    if len(ledger) > _MOST_LEDGER_ROWS:
        deltas = frames.measured["delta_percent"].reindex(ledger.index)
        is_change = ~ledger["outcome"].isin([Outcome.REJECTED, Outcome.UNCHANGED])
        order = np.lexsort((-deltas.abs().fillna(0), ~is_change, ~(deltas < 0)))
        ledger = ledger.iloc[np.sort(order[:_MOST_LEDGER_ROWS])]
    columns = []
    for name in ledger.columns:
        column: dict[str, Any] = {"name": name, "title": summary.title(name)}
        if ledger[name].dtype.kind in "iuf":
            values = ledger[name].round(3)
            column["values"] = values.astype(object).where(np.isfinite(values), None).tolist()
        else:
            codes, texts = pd.factorize(ledger[name].astype(str))
            column |= {"values": codes.tolist(), "texts": [text[:_LONGEST_CELL] for text in texts]}
        columns.append(column)
    return {"columns": columns, "count": len(ledger)}


def page(frames: Frames) -> str:
    review, measured = frames.review, frames.measured
    counts = [*frames.outcomes, "kernels_added", "kernels_removed", "mean_delta_percent"]
    extremes = ["file", *SIZE_COLUMNS, "old_efficiency", "new_efficiency", "delta_percent", "source"]
    figures = []
    if frames.ledger["outcome"].isin(WINNING).any():
        from tunemerge.report.plots import plots

        figures = [(plot.caption, base64.b64encode(plot.svg).decode()) for plot in plots(frames)]
    spreads = frames.disagreements["spread_percent"]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.jinja").render(
        review=review,
        verdict=summary.verdict(frames),
        facts=summary.facts(frames),
        beyond_rows=summary.beyond_rows(frames),
        most_lines=_MOST_LINES,
        figures=figures,
        architectures=_table(
            frames.architectures, ["architecture", *counts, "worst_delta_percent", "best_delta_percent"]
        ),
        files=_table(frames.files, ["file", "status", *counts]),
        gains=_table(measured[measured["delta_percent"] > 0].nlargest(10, "delta_percent"), extremes),
        losses=_table(measured[measured["delta_percent"] < 0].nsmallest(10, "delta_percent"), extremes),
        unsettled=_table(frames.unsettled, ["file", *SIZE_COLUMNS, "outcome", "reason", "source"]),
        removed=_table(frames.removed, ["file", *SIZE_COLUMNS, "old_kernel", "reason", "source"]),
        swaps=_table(frames.swaps),
        kernels=_table(frames.kernels),
        sources=_table(
            frames.sources,
            ["source", *(each for each in frames.outcomes if each != Outcome.DERIVED), "mean_delta_percent"],
        ),
        disagreements=_table(frames.disagreements, most=10),
        spread=(len(spreads), spreads.median()) if len(spreads) else None,
        impacts=_table(frames.impacts),
        flagged=_table(frames.moves[frames.moves["flag"] != ""]),
        workload_moves=_table(frames.moves[frames.moves["in_workload"].astype(bool) & (frames.moves["flag"] == "")]),
        fitted=_table(frames.fitted),
        ledger=_ledger_data(frames),
        ledger_rows=len(frames.ledger),
    )
