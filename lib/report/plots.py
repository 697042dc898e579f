"""The report's figures, as SVG that is the same on every run."""

import io
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from tunemerge.merging.ledger import WINNING, Outcome
from tunemerge.report.cells import percent
from tunemerge.report.frames import Frames, geometric_mean

_MOST_POINTS = 1200  # of each colour
_FASTER, _SLOWER, _NEW, _OTHER = "#0072b2", "#d55e00", "#009e73", "#777777"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tunemerge",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    caption: str
    svg: bytes


def plots(frames: Frames) -> Iterator[Plot]:
    changed = frames.ledger.loc[frames.has("outcome", *WINNING), ["m", "n", "outcome", "delta_percent"]]
    changed = changed.assign(**{axis: pd.to_numeric(changed[axis], errors="coerce") for axis in "mn"})
    changed = changed[(changed["m"] > 0) & (changed["n"] > 0)]
    if len(frames.measured):
        yield Plot("Change in efficiency of the measured rows", _draw(_deltas, frames.measured))
        yield Plot("That change against the old figure", _draw(_against_old, frames.measured))
    if len(changed):
        yield Plot("Changed rows over M and N", _draw(_size_map, changed))


def _draw(paint: Callable[[Axes, pd.DataFrame], None], rows: pd.DataFrame) -> bytes:
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's matplotlibrc must not change a release
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        figure = Figure(figsize=(4.4, 3.3))
        axes = figure.add_axes((0.15, 0.15, 0.81, 0.75))
        paint(axes, rows)
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, handletextpad=0.2, columnspacing=1, borderaxespad=0.2
        )
        svg = io.BytesIO()
        FigureCanvasSVG(figure).print_svg(svg, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})  # type: ignore[no-untyped-call]
    return svg.getvalue()


def _deltas(axes: Axes, rows: pd.DataFrame) -> None:
    deltas = rows["delta_percent"]
    low, high = min(float(deltas.quantile(0.01)), 0), max(float(deltas.quantile(0.99)), 0)
    step = (high - low) / 30 or 1
    edges = np.arange(np.floor(low / step), np.floor(high / step) + 2) * step  # zero is an edge
    for colour, own in ((_SLOWER, deltas[deltas < 0]), (_FASTER, deltas[deltas >= 0])):
        counts, _ = np.histogram(own.clip(edges[0] + step / 2, edges[-1] - step / 2), edges)
        axes.stairs(counts, edges, fill=True, color=colour)
    mean = geometric_mean(deltas)
    axes.axvline(mean, color="black", linewidth=1, linestyle="--", label=f"geometric mean {percent(mean)}")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    axes.set(xlabel="delta, % (the outer bars hold the extremes)", ylabel="rows")


def _scatter(axes: Axes, rows: pd.DataFrame, x: str, y: str, colour: str, label: str) -> None:
    if len(rows):
        shown = rows.drop_duplicates([x, y])
        shown = shown.iloc[:: math.ceil(len(shown) / _MOST_POINTS)]
        axes.plot(shown[x], shown[y], "o", markersize=3.5, markeredgewidth=0, alpha=0.7, color=colour, label=label)


def _label_powers(axis: Axis) -> None:
    axis.set_major_locator(ticker.LogLocator(2, numticks=6))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:.7g}"))
    axis.set_minor_locator(ticker.NullLocator())


def _against_old(axes: Axes, rows: pd.DataFrame) -> None:
    """Files state no unit, and use several. So the figures' axis is logarithmic, and the other has no unit."""
    rows = rows[rows["old_efficiency"] > 0]  # a run may have timed a kernel whose row has no figure
    columns = ("old_efficiency", "delta_percent")
    _scatter(axes, rows[rows["delta_percent"] >= 0], *columns, _FASTER, "faster")
    _scatter(axes, rows[rows["delta_percent"] < 0], *columns, _SLOWER, "slower")
    axes.axhline(0, color=_OTHER, linewidth=0.8, label="no change")
    axes.set_xscale("log", base=2)
    low, high = axes.get_xlim()
    axes.set_xlim(2 ** math.floor(math.log2(low)), 2 ** math.ceil(math.log2(high)))  # so that both ends have a label
    _label_powers(axes.xaxis)
    axes.set(xlabel="old figure, in its file's unit (logarithmic)", ylabel="delta, %")


def _size_map(axes: Axes, rows: pd.DataFrame) -> None:
    is_new, deltas = rows["outcome"] == Outcome.ADDED, rows["delta_percent"]
    _scatter(axes, rows[is_new], "m", "n", _NEW, "added")
    _scatter(axes, rows[~is_new & deltas.isna()], "m", "n", _OTHER, "no delta")
    _scatter(axes, rows[~is_new & (deltas >= 0)], "m", "n", _FASTER, "faster")
    _scatter(axes, rows[~is_new & (deltas < 0)], "m", "n", _SLOWER, "slower")
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    _label_powers(axes.xaxis)
    _label_powers(axes.yaxis)
    axes.set(xlabel="M", ylabel="N")


def night_plots(totals: pd.DataFrame) -> Iterator[Plot]:
    """`totals` has a line for each night, oldest first."""
    yield Plot("Rows added and replaced, by night", _draw(_rows_by_night, totals))
    if totals["rows_measured"].any():
        yield Plot("Change in efficiency, by night", _draw(_deltas_by_night, totals))
    if totals["kernels"].notna().any():
        yield Plot("Kernels in the library, by night", _draw(_kernels_by_night, totals))


def _label_nights(axes: Axes, totals: pd.DataFrame) -> None:
    ticks = totals.index[:: -math.ceil(len(totals) / 6)]  # from the end, so that tonight has one
    axes.set_xticks(ticks, totals["night"][ticks])
    axes.set(xlabel="night", xlim=(-0.6, len(totals) - 0.4))


def _label_counts(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
    axis.set_major_formatter(ticker.EngFormatter(sep="") if axis.get_data_interval()[1] > 1e5 else "{x:.0f}")


def _rows_by_night(axes: Axes, totals: pd.DataFrame) -> None:
    axes.bar(totals.index, totals["rows_added"], color=_NEW, label="added")
    axes.bar(totals.index, totals["rows_replaced"], bottom=totals["rows_added"], color=_FASTER, label="replaced")
    axes.set_ylim(0, 1.05 * max(1, (totals["rows_added"] + totals["rows_replaced"]).max()))
    _label_counts(axes.yaxis)
    _label_nights(axes, totals)
    axes.set(ylabel="rows")


def _deltas_by_night(axes: Axes, totals: pd.DataFrame) -> None:
    own = totals.dropna(subset="mean_delta_percent")
    axes.vlines(own.index, own["worst_delta_percent"], own["best_delta_percent"], color=_OTHER, label="worst to best")
    axes.plot(own.index, own["mean_delta_percent"], "o", markersize=4, color=_FASTER, label="geometric mean")
    axes.axhline(0, color="black", linewidth=0.8)
    _label_nights(axes, totals)
    axes.set(ylabel="delta, %")


def _kernels_by_night(axes: Axes, totals: pd.DataFrame) -> None:
    axes.plot(totals.index, totals["kernels"].astype(float), "o-", markersize=3, color=_FASTER, label="kernels")
    _label_counts(axes.yaxis)
    _label_nights(axes, totals)
