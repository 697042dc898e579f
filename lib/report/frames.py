"""The tables behind every report."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunemerge.gemm.size import spell_size
from tunemerge.merging.ledger import WINNING, FileChange, Outcome, Reason, Served, Status
from tunemerge.report.cells import machines, size_cells
from tunemerge.report.flags import FlagCause, flag_causes
from tunemerge.review.records import CHANGING, Review, size_of
from tunemerge.review.verdict import Verdict, telling_header_changes, verdict_on
from tunemerge.util.frozen import thaw

Mask = NDArray[np.bool_]
SIZE_COLUMNS = ["m", "n", "batch", "k"]
OUTCOMES = [outcome.value for outcome in Outcome]
STORED_WAITING = "held"  # in the column `library` of sizes.csv, which programs read. People read "waiting"
_ALWAYS_SHOWN = (Outcome.ADDED, Outcome.REPLACED, Outcome.REJECTED)
LEDGER_COLUMNS = (
    "file architecture m n batch k outcome reason source "
    "old_efficiency new_efficiency delta_percent old_kernel new_kernel library proof served"
).split()


def with_size(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with a column that has the size as people type it. It is slow, and meant for a few rows."""
    return frame.assign(size=list(map(spell_size, frame[SIZE_COLUMNS].itertuples(index=False))))


def _is_measured(efficiencies: "pd.Series[float]") -> "pd.Series[bool]":
    return (efficiencies > 0) & (efficiencies < np.inf)


def _words(texts: Iterable[str | None]) -> "pd.Categorical[str]":
    """A column that holds each text once, since a ledger repeats a few of them very often. None becomes ""."""
    codes, distinct = pd.factorize(np.fromiter(texts, object), use_na_sentinel=False)
    words = [str(text) if isinstance(text, str) else "" for text in distinct]
    return pd.Categorical.from_codes(codes, pd.Index(words, dtype=object))


def geometric_mean(deltas: "pd.Series[float]") -> float:
    """The mean of changes in percent, as a change in percent. NaN if there is none."""
    return float(np.expm1(np.log1p(deltas.dropna() / 100).mean()) * 100)


class Frames:
    def __init__(self, review: Review) -> None:
        self.review = review
        self.entries = [entry for change in review.changes for entry in change.entries]

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """A line for each of `entries`, with `LEDGER_COLUMNS`, and with `cause` and `gain_percent`."""
        changes = self.review.changes
        cells = [size_cells(entry.size, change.kind) for change in changes for entry in change.entries]
        frame = pd.DataFrame(cells, columns=SIZE_COLUMNS)
        counts = [len(change.entries) for change in changes]
        frame["file"] = _words(change.path for change in changes).repeat(counts)
        frame["architecture"] = _words(change.architecture for change in changes).repeat(counts)
        frame["library"] = _words(chain.from_iterable(map(self._fit_statuses, changes)))
        for name in ("outcome", "reason", "source", "old_kernel", "new_kernel", "proof", "served", "cause"):
            frame[name] = _words(map(attrgetter(name), self.entries))
        for name in ("old_efficiency", "new_efficiency", "delta_percent", "gain_percent"):
            frame[name] = np.array(list(map(attrgetter(name), self.entries)), float)
        return frame

    def _fit_statuses(self, change: FileChange) -> list[str]:
        fitted = next((each for each in self.review.fitted or () if each.path == change.path), None)
        if fitted is None:
            return [""] * len(change.entries)
        statuses = dict.fromkeys(fitted.live, "live") | dict.fromkeys(fitted.waiting, STORED_WAITING)
        return [statuses.get(size_of(each, change), "") if each.outcome in CHANGING else "" for each in change.entries]

    def has(self, column: str, *values: str) -> Mask:
        return self.ledger[column].isin(values).to_numpy()

    @cached_property
    def groups(self) -> dict[str, Mask]:
        """The sets of ledger rows that a report counts, and that the page can show alone."""
        gains = self.ledger["gain_percent"].to_numpy()
        is_written = self.has("outcome", *WINNING) & ~self.has("cause", "")
        is_waiting = self.has("library", STORED_WAITING)
        is_unbuilt = is_waiting & (not self.review.is_release)  # a night judges its rows by the library after a rebuild
        return {
            **{outcome: self.has("outcome", outcome) for outcome in OUTCOMES},
            "slower": gains < 0,
            "faster": gains > 0,
            "unproven": np.fromiter((entry.is_unproven for entry in self.entries), bool),
            "not-picked": is_written & ~is_unbuilt & self.has("served", Served.NO),
            "not-known": is_written & self.has("served", Served.UNKNOWN),
            "live": self.has("library", "live"),
            "waiting": is_waiting,
            "failing": self.has("cause", Reason.FAILED_AND_SHIPS),
            "moved-by-ban": self.has("cause", Reason.REPLACES_BANNED),
        }

    def count(self, group: str) -> int:
        return int(self.groups[group].sum())

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.review)

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The rows that are gains or losses."""
        return self.ledger[self.ledger["gain_percent"].notna()]

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The rows that got slower, the largest loss first."""
        return self.ledger[self.groups["slower"]].sort_values("delta_percent", kind="stable")

    @cached_property
    def flag_causes(self) -> list[FlagCause]:
        return flag_causes(self.review)

    @cached_property
    def header_changes(self) -> dict[str, str]:
        """The changes of each file's header, in words."""
        by_file = {change.path: telling_header_changes(change) for change in self.review.changes}
        return {
            path: ", ".join(f"{key} {thaw(old)} -> {thaw(new)}" for key, (old, new) in own.items())
            for path, own in by_file.items()
            if own
        }

    @cached_property
    def outcomes(self) -> list[str]:
        """The outcomes that are worth a column."""
        return [outcome for outcome in OUTCOMES if self.count(outcome) or outcome in _ALWAYS_SHOWN]

    def _counts(self, keys: "pd.Series[Any]", labels: list[str]) -> pd.DataFrame:
        """Outcomes and deltas for each label, where `keys` gives each ledger row's label."""
        counts = pd.DataFrame(
            {outcome: keys[self.groups[outcome]].value_counts().reindex(labels, fill_value=0) for outcome in OUTCOMES}
        ).set_axis(pd.Index(labels, dtype=object))
        deltas = self.measured["delta_percent"].groupby(keys[self.measured.index].astype(object))
        counts["mean_delta_percent"] = deltas.agg(geometric_mean).astype(float)
        counts["worst_delta_percent"], counts["best_delta_percent"] = deltas.min(), deltas.max()
        return pd.DataFrame(counts).rename_axis(index=str(keys.name), columns=None)

    @cached_property
    def files(self) -> pd.DataFrame:
        changes = self.review.changes
        facts = pd.DataFrame(
            {
                "file": [change.path for change in changes],
                "architecture": [change.architecture for change in changes],
                "kind": [str(change.kind) for change in changes],
                "status": [str(change.status) for change in changes],
                "rows_before": [change.rows[0] for change in changes],
                "rows_after": [change.rows[1] for change in changes],
                "kernels_before": [change.solutions[0] for change in changes],
                "kernels_after": [change.solutions[1] for change in changes],
                "kernels_added": [len(change.kernels_added) for change in changes],
                "kernels_removed": [len(change.kernels_removed) for change in changes],
            },
            dtype=None if changes else object,
        )
        return facts.join(self._counts(self.ledger["file"], [change.path for change in changes]), on="file")

    @cached_property
    def architectures(self) -> pd.DataFrame:
        kernels = self.files.groupby("architecture")[["kernels_added", "kernels_removed"]].sum()
        return self._counts(self.ledger["architecture"], list(kernels.index)).join(kernels).reset_index()

    @cached_property
    def _machines(self) -> "pd.Series[Any]":
        """The first folder in which each incoming row's source differs from the others."""
        sources = self.ledger["source"].where(~self.groups[Outcome.DERIVED] & ~self.has("source", ""))
        return sources.map(machines(sources.dropna().unique())).astype("category")

    @cached_property
    def sources(self) -> pd.DataFrame:
        return self._counts(self._machines, sorted(self._machines.dropna().unique())).reset_index()

    @cached_property
    def corrections(self) -> pd.DataFrame:
        rows = [(each.source, each.reads_percent, each.factor, each.sizes) for each in self.review.noise.corrections]
        return pd.DataFrame(rows, columns=["source", "reads_percent", "corrected_by", "sizes_compared"])

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """The spread of the sources' best results, for each size that several measured."""
        keys = ["file", *SIZE_COLUMNS]
        rows = self.ledger[[*keys, "new_efficiency"]].assign(source=self._machines)
        rows = rows[rows["source"].notna() & _is_measured(rows["new_efficiency"]) & rows.duplicated(keys, keep=False)]
        best = rows.groupby([*keys, "source"], sort=False, observed=True)["new_efficiency"].max()
        spread = best.groupby(level=keys, sort=False, observed=True).agg(sources="size", slowest="min", fastest="max")
        spread = spread[spread["sources"] > 1].reset_index()
        spread["spread_percent"] = (spread["fastest"] / spread["slowest"] - 1) * 100
        return pd.DataFrame(spread).sort_values("spread_percent", ascending=False, kind="stable")

    @cached_property
    def moves(self) -> pd.DataFrame:
        """The sizes that get another kernel: flagged ones first, and then the workload's."""
        others = (move for impact in self.review.impacts for move in impact.moves if not move.estimates)
        rows = [
            (
                move.path,
                *move.size,
                move.in_workload,
                move.flag,
                *map(spell_size, (move.old.row, move.new.row, move.old.tile, move.new.tile)),
                round(move.estimated_slowdown, 2) if move.new.path else np.nan,
                *move.kernels,
            )
            for move in (*self.review.flagged, *sorted(others, key=lambda move: not move.in_workload))
        ]
        details = "in_workload flag old_row new_row old_tile new_tile estimated_slowdown old_kernel new_kernel"
        return pd.DataFrame(rows, columns=["file", *SIZE_COLUMNS, *details.split()])

    @cached_property
    def impacts(self) -> pd.DataFrame:
        rows = []
        for each in self.review.impacts:
            flagged = sum(bool(move.estimates) for move in each.moves)
            in_workload = sum(move.in_workload for move in each.moves)
            rows.append(
                (each.paths[0], each.sizes, each.sizes_moved, flagged, each.workload_sizes, in_workload, each.unknown)
            )
        counts = ["sizes_tried", "sizes_moved", "sizes_flagged", "workload_sizes", "workload_sizes_moved"]
        return pd.DataFrame(rows, columns=["file", *counts, "not_known"])

    @cached_property
    def positions(self) -> pd.DataFrame:
        changed = [change for change in self.review.changes if change.status != Status.UNCHANGED]
        rows = [(change.path, *place) for change in changed for place in change.positions]
        return pd.DataFrame(rows, columns=["file", "kernel", "old_position", "new_position"]).astype(
            {"new_position": "Int64"}
        )

    @cached_property
    def kernels(self) -> pd.DataFrame:
        rows = [
            (change.path, what, kernel.id, kernel.position, kernel.tile, kernel.name)
            for change in self.review.changes
            for what, kernels in (("added", change.kernels_added), ("removed", change.kernels_removed))
            for kernel in kernels
        ]
        return pd.DataFrame(rows, columns=["file", "change", "kernel", "position", "tile", "name"])

    @cached_property
    def fitted(self) -> pd.DataFrame:
        rows = [
            (each.path, len(each.live), len(each.waiting), each.kernels_reused, len(set(each.kernels_waiting)))
            for each in self.review.fitted or ()
        ]
        return pd.DataFrame(rows, columns=["file", "sizes_live", "sizes_waiting", "kernels_reused", "kernels_to_build"])
