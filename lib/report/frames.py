"""The tables behind every report."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from tunemerge.analysis.review import Review
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Outcome, Proof, Served, Status
from tunemerge.util.frozen import thaw

SIZE_COLUMNS = ["m", "n", "batch", "k"]
OUTCOMES = [outcome.value for outcome in Outcome]
_ALWAYS_SHOWN = (Outcome.ADDED, Outcome.REPLACED, Outcome.REJECTED)
LEDGER_COLUMNS = (
    "file architecture m n batch k outcome reason source "
    "old_efficiency new_efficiency delta_percent old_kernel new_kernel library proof served"
).split()


def _size_cells(size: Size, kind: Kind) -> Sequence[Any]:
    if kind == Kind.RANGE:
        return [f"{low}..{high}".replace("-1", "") for low, high in zip(size[::2], size[1::2], strict=False)]
    has_no_batch = len(size) in (3, 7)  # with or without four leading dimensions
    return (size[0], size[1], 1, size[2]) if has_no_batch else size[:4]


def _is_measured(efficiencies: "pd.Series[float]") -> "pd.Series[bool]":
    return (efficiencies > 0) & (efficiencies < np.inf)


def geometric_mean(deltas: "pd.Series[float]") -> float:
    """Of changes in percent, as a change in percent. NaN if there is none."""
    return float(np.expm1(np.log1p(deltas.dropna() / 100).mean()) * 100)


class Frames:
    def __init__(self, review: Review) -> None:
        self.review = review
        self.entries = [entry for change in review.changes for entry in change.entries]

    @cached_property
    def ledger(self) -> pd.DataFrame:
        changes = self.review.changes
        frame = pd.DataFrame(list(map(astuple, self.entries)), columns=list(Entry.__struct_fields__))
        words = {word: word.value for word in (*Outcome, *Proof, *Served)}
        for column in ("outcome", "proof", "served"):
            frame[column] = frame[column].map(words).fillna("")
        counts = [len(change.entries) for change in changes]
        frame["file"] = np.repeat(np.array([change.path for change in changes], object), counts)
        frame["architecture"] = np.repeat(np.array([change.architecture for change in changes], object), counts)
        cells = [_size_cells(entry.size, change.kind) for change in changes for entry in change.entries]
        frame[SIZE_COLUMNS] = pd.DataFrame(cells, columns=SIZE_COLUMNS)
        for column in ("old_efficiency", "new_efficiency"):
            frame[column] = frame[column].astype(float)
        frame["delta_percent"] = np.array([entry.delta_percent for entry in self.entries], float)
        frame["library"] = [status for change in changes for status in self._fit_statuses(change)]
        return frame[LEDGER_COLUMNS]

    def _fit_statuses(self, change: FileChange) -> list[str]:
        fitted = next((each for each in self.review.fitted or () if each.path == change.path), None)
        if fitted is None:
            return [""] * len(change.entries)
        statuses = dict.fromkeys(fitted.live, "live") | dict.fromkeys(fitted.held, "held")
        length = 8 if change.kind == Kind.RANGE else 4
        not_written = (Outcome.REJECTED, Outcome.UNDECIDED, Outcome.UNCHANGED)
        return ["" if each.outcome in not_written else statuses.get(each.size[:length], "") for each in change.entries]

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The rows that are gains or losses."""
        return self._where(entry.gain_percent is not None for entry in self.entries)

    @cached_property
    def unproven(self) -> pd.DataFrame:
        return self._where(entry.is_unproven for entry in self.entries)

    @cached_property
    def unsettled(self) -> pd.DataFrame:
        """The undecided rows, and then the unproven ones."""
        return pd.concat([self.ledger[self.ledger["outcome"] == Outcome.UNDECIDED], self.unproven])

    @cached_property
    def removed(self) -> pd.DataFrame:
        return self.ledger[self.ledger["outcome"] == Outcome.REMOVED]

    @cached_property
    def header_changes(self) -> dict[str, str]:
        """By file, in words. The minimum version is left out, since any merge may raise it."""
        by_file = {
            change.path: {key: values for key, values in change.header_changes.items() if key != "version"}
            for change in self.review.changes
        }
        return {
            path: ", ".join(f"{key} {thaw(old)} -> {thaw(new)}" for key, (old, new) in own.items())
            for path, own in by_file.items()
            if own
        }

    @cached_property
    def written(self) -> pd.DataFrame:
        """The rows that partials brought in."""
        return self._where(entry.outcome in WINNING and entry.cause is not None for entry in self.entries)

    def _where(self, flags: Iterable[bool]) -> pd.DataFrame:
        return self.ledger.loc[np.fromiter(flags, bool)]

    def reasons(self, outcome: Outcome) -> list[tuple[str, int]]:
        """Why rows had this outcome, the commonest reason first."""
        causes = Counter(entry.cause for entry in self.entries if entry.outcome == outcome)
        return [(cause.in_general(), count) for cause, count in causes.most_common() if cause]

    @cached_property
    def outcomes(self) -> list[str]:
        """Those worth a column."""
        present = set(self.ledger["outcome"])
        return [outcome for outcome in OUTCOMES if outcome in present or outcome in _ALWAYS_SHOWN]

    def _counts(self, keys: "pd.Series[Any]", labels: list[str]) -> pd.DataFrame:
        """Outcomes and deltas for each label, where `keys` gives each ledger row's label."""
        counts = self.ledger.groupby([keys, "outcome"]).size().unstack(fill_value=0)
        counts = counts.reindex(index=labels, columns=OUTCOMES, fill_value=0).astype(int)
        deltas = self.measured["delta_percent"].groupby(keys[self.measured.index])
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
        """For each incoming row, the first folder in which its source differs from the others."""
        is_incoming = (self.ledger["outcome"] != Outcome.DERIVED) & (self.ledger["source"] != "")
        sources = self.ledger["source"].where(is_incoming)
        parts = {source: source.split("/") for source in sources.dropna().unique()}
        shared = len(posixpath.commonprefix([own[:-1] for own in parts.values()]))
        only_one = len({tuple(own[:-1]) for own in parts.values()}) == 1
        return sources.map({source: own[0 if only_one else shared] for source, own in parts.items()}).rename("source")

    @cached_property
    def sources(self) -> pd.DataFrame:
        return self._counts(self._machines, sorted(self._machines.dropna().unique())).reset_index()

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """For each size that several sources measured, how far their best results lie apart."""
        rows = self.ledger.assign(source=self._machines)
        rows = rows[rows["source"].notna() & _is_measured(rows["new_efficiency"])]
        keys = ["file", *SIZE_COLUMNS]
        best = rows.groupby([*keys, "source"], sort=False)["new_efficiency"].max()
        spread = best.groupby(level=keys, sort=False).agg(sources="size", slowest="min", fastest="max")
        spread = spread[spread["sources"] > 1].reset_index()
        spread["spread_percent"] = (spread["fastest"] / spread["slowest"] - 1) * 100
        return pd.DataFrame(spread).sort_values("spread_percent", ascending=False, kind="stable")

    @cached_property
    def moves(self) -> pd.DataFrame:
        """Flagged ones first, and among those the workload's. Files take turns, so that a short list shows each."""
        rows = [
            (
                impact.path,
                *move.size,
                move.in_workload,
                move.flag,
                *map(spell, (move.old_row, move.new_row, move.old_tile, move.new_tile)),
            )
            for impact in self.review.impacts
            for move in impact.moves
        ]
        columns = ["file", *SIZE_COLUMNS, "in_workload", "flag", "old_row", "new_row", "old_tile", "new_tile"]
        moves = pd.DataFrame(rows, columns=columns)
        urgency = 2 * (moves["flag"] != "") + moves["in_workload"].astype(int)
        turn = moves.groupby([moves["file"], urgency]).cumcount()
        return moves.iloc[np.lexsort((turn, -urgency))].reset_index(drop=True)

    @cached_property
    def impacts(self) -> pd.DataFrame:
        rows = []
        for each in self.review.impacts:
            flagged = sum(bool(move.flag) for move in each.moves)
            in_workload = sum(move.in_workload for move in each.moves)
            rows.append(
                (each.path, each.sizes, len(each.moves), flagged, each.workload_sizes, in_workload, each.unknown)
            )
        return pd.DataFrame(
            rows, columns=["file", "sizes_tried", "moved", "flagged", "workload_sizes", "workload_moved", "not_known"]
        )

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
    def swaps(self) -> pd.DataFrame:
        rows = [
            (change.path, swap.sizes, swap.old_kernel, swap.new_kernel, swap.describe())
            for change in self.review.changes
            for swap in change.swaps
        ]
        rows.sort(key=lambda row: -row[1])
        return pd.DataFrame(rows, columns=["file", "sizes", "old_kernel", "new_kernel", "parameters"])

    @cached_property
    def fitted(self) -> pd.DataFrame:
        rows = [
            (each.path, len(each.live), len(each.held), each.kernels_reused, len(each.kernels_waiting))
            for each in self.review.fitted or ()
        ]
        return pd.DataFrame(rows, columns=["file", "sizes_live", "sizes_held", "kernels_reused", "kernels_waiting"])


def spell(numbers: Size) -> str:
    return "x".join(map(str, numbers))
