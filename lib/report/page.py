"""report.html: one file that works offline."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from tunemerge.gemm.size import spell_size
from tunemerge.merging.ledger import WINNING, Outcome
from tunemerge.report import cells
from tunemerge.report.cells import as_setting
from tunemerge.report.coverage_change import coverage_calls, coverage_totals
from tunemerge.report.facts import deciding_facts, facts, whole_file_changes
from tunemerge.report.frames import Frames, with_size
from tunemerge.report.ledger_data import MOST_DETAILED_ROWS, holds_for_losses, ledger_data
from tunemerge.report.nights import nights_section
from tunemerge.report.remedies import EXPLAINED, GROUP_TITLES, totals
from tunemerge.report.skipped import skip_causes
from tunemerge.report.templates import environment
from tunemerge.review.verdict import ledger_link

_MOST_LINES = 200
_MOST_HOLDS = 1000
_FEW = 10
_EXTREMES = ["file", "size", "delta_percent", "old_efficiency", "new_efficiency", "source"]


class _PageRow(NamedTuple):
    number: int  # its label in its frame, which for the ledger is its place there
    cells: dict[str, str]


class _PageTable(NamedTuple):
    columns: dict[str, bool]  # whether each holds numbers
    rows: list[_PageRow]
    more: int


def _table(frame: pd.DataFrame, columns: Sequence[str] = (), most: int = _MOST_LINES) -> _PageTable:
    if frame.empty:
        return _PageTable({}, [], 0)
    shown = with_size(frame.head(most)) if "size" in columns else frame.head(most)
    shown = shown[list(columns or frame.columns)]
    rows = [
        _PageRow(number, {str(name): cells.cell(str(name), value) for name, value in row.items()})
        for number, row in zip(shown.index, shown.to_dict("records"), strict=True)
    ]
    return _PageTable({name: shown[name].dtype.kind in "iuf" for name in shown.columns}, rows, len(frame) - len(rows))


def _short_paths(frames: Frames) -> dict[str, str]:
    files = {change.path for change in frames.review.changes}
    is_derived = frames.groups[Outcome.DERIVED]  # whose source is a file of the tree
    files.update(frames.ledger["source"][is_derived].unique())
    sources = set(frames.ledger["source"][~is_derived].unique()) - {""}
    return cells.short_sources(sources) | cells.short_files(files)


def _figures(frames: Frames) -> list[tuple[str, str]]:
    if not frames.has("outcome", *WINNING).any():
        return []
    from tunemerge.report.plots import plots  # Matplotlib is slow to import

    return [(plot.caption, base64.b64encode(plot.svg).decode()) for plot in plots(frames)]


@cache
def _template() -> jinja2.Template:
    own = environment()
    own.filters |= {"column_title": cells.title, "size": spell_size, "setting": as_setting}
    return own.get_template("report.html.jinja")


def page(frames: Frames) -> str:
    review, moves, spreads = frames.review, frames.moves, frames.disagreements["spread_percent"]
    counts = [*frames.outcomes, "kernels_added", "kernels_removed", "mean_delta_percent"]
    incoming = [outcome for outcome in frames.outcomes if outcome != Outcome.DERIVED]
    unflagged = moves[moves["in_workload"].astype(bool) & (moves["flag"] == "")]
    short_paths = _short_paths(frames)
    allowed = np.inf if review.max_loss is None or not review.failed_gates else 100 * review.max_loss
    past_the_gate = frames.losses[frames.losses["delta_percent"] < -allowed]
    to_hold = frames.losses if past_the_gate.empty else past_the_gate
    return _template().render(
        review=review,
        verdict=frames.verdict,
        deciding_facts=deciding_facts(frames),
        skip_causes=skip_causes(review),
        facts=facts(frames),
        whole_file_changes=whole_file_changes(frames),
        most_lines=_MOST_LINES,
        few=_FEW,
        short_paths=short_paths,
        ledger_link=ledger_link,
        losses=_table(frames.losses, _EXTREMES, _FEW),
        loss_holds=list(filter(None, holds_for_losses(frames, to_hold.head(_MOST_HOLDS)).values())),
        rows_to_hold=len(to_hold),
        fails_its_gate=not past_the_gate.empty,
        causes=frames.flag_causes,
        reasons=[(name, GROUP_TITLES[name], own) for name in EXPLAINED if (own := totals(frames, name))],
        architectures=_table(
            frames.architectures, ["architecture", *counts, "worst_delta_percent", "best_delta_percent"]
        ),
        files=_table(frames.files, ["file", "status", *counts]),
        figures=_figures(frames),
        gains=_table(frames.measured[frames.measured["delta_percent"] > 0].nlargest(_FEW, "delta_percent"), _EXTREMES),
        kernels=_table(frames.kernels),
        fitted=_table(frames.fitted),
        sources=_table(frames.sources, ["source", *incoming, "mean_delta_percent"]),
        corrections=_table(frames.corrections),
        disagreements=_table(
            frames.disagreements.head(_FEW), ["file", "size", "sources", "slowest", "fastest", "spread_percent"]
        ),
        spread=(len(spreads), spreads.median()) if len(spreads) else None,
        coverage_totals=_table(coverage_totals(review.coverage or [])),
        coverage_calls=_table(
            coverage_calls(review.coverage or []),
            "gpu size problem calls share_of_work another_kernel match row tile fill".split(),
        ),
        nights=nights_section(review.nights, _table),
        impacts=_table(frames.impacts),
        workload_moves=_table(unflagged, ["file", "size", "old_row", "new_row", "old_tile", "new_tile"]),
        ledger=ledger_data(frames, short_paths),
        ledger_rows=len(frames.ledger),
        detailed_rows=MOST_DETAILED_ROWS,
    )
