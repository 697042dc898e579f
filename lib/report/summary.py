"""The headline, and summary.md: short enough to be a pull request's description."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Outcome, Reason, Served, Status
from tunemerge.report.frames import SIZE_COLUMNS, Frames, geometric_mean
from tunemerge.util.wording import counted, first_few, listed

_ROWS_SHOWN = 10
_NAMED = 3
_LONGEST_LINE = 600
# Punctuation, an underscore at the edge of a word, and the colon of an address.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~#$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=\w):(?=//)")
_TITLES = {
    "mean_delta_percent": "mean delta",
    "worst_delta_percent": "worst",
    "best_delta_percent": "best",
    "delta_percent": "delta",
}


def verdict(frames: Frames) -> tuple[str, str]:
    """How the night went (good, check or stop), and a sentence that says so."""
    review = frames.review
    if review.failed_gates:
        return "stop", "Not published: a gate failed."
    # A night judges its rows by the library after a rebuild.
    is_waiting = (frames.written["library"] == "held") & (not review.is_release)
    concerns = {
        "faults in inputs that were skipped": len(review.skipped),
        "sizes that got slower": int((frames.measured["delta_percent"] < 0).sum()),
        "undecided rows": int((frames.ledger["outcome"] == Outcome.UNDECIDED).sum()),
        "unproven rows": len(frames.unproven),
        "rows whose kernels cannot run them": sum(entry.cause == Reason.CANNOT_RUN for entry in frames.entries),
        "new rows that the runtime does not pick": int((~is_waiting & (frames.written["served"] == Served.NO)).sum()),
        "sizes that wait for a rebuild": int(is_waiting.sum()),
        "new rows whose effect is not known": sum(map(_has_unknown_effect, frames.entries)),
        "sizes that are gone": len(frames.removed),
        "sizes that a ban moves to another row": sum(each.cause == Reason.REPLACES_BANNED for each in frames.entries),
        "files that lose a banned kernel": len({path for ban in review.bans for path in ban.files}),
        "files that are gone": sum(change.status == Status.REMOVED for change in review.changes),
        "files with another header": len(frames.header_changes),
        "files with no table that lose kernels": sum(map(_shortens_a_list, review.changes)),
        "conflicts that were settled for one side": len(review.settled_conflicts),
        "held rows that still ship": sum(entry.cause == Reason.HELD_IN_BASE for entry in frames.entries),
        "flagged choices for untuned sizes": int((frames.moves["flag"] != "").sum()),
        "faults that break a build": sum(finding.breaks_build for finding in review.findings),
    }
    if found := [f"{what}: {count:,}" for what, count in concerns.items() if count]:
        return "check", f"Check before signing off. {'; '.join(found).capitalize()}."
    if all(change.status == Status.UNCHANGED for change in review.changes):
        return "good", "No logic changed."
    return "good", "No size got slower, and nothing is flagged."


def _has_unknown_effect(entry: Entry) -> bool:
    return entry.outcome in WINNING and entry.cause is not None and entry.served == Served.UNKNOWN


def _shortens_a_list(change: FileChange) -> bool:
    return change.kind in TABLELESS_KINDS and change.status != Status.REMOVED and bool(change.kernels_removed)


def beyond_rows(frames: Frames) -> list[str]:
    """What no line of the ledger shows."""
    review = frames.review
    lines = [f"{change.path} is removed." for change in review.changes if change.status == Status.REMOVED]
    lines += [f"{path} has another header: {words}." for path, words in frames.header_changes.items()]
    return lines + [f"Conflict: {conflict}" for conflict in review.settled_conflicts]


def _refusals(frames: Frames) -> list[str]:
    """Why rows were not taken or are gone, and how to settle those that are open."""
    lines = []
    for outcome in (Outcome.REJECTED, Outcome.UNDECIDED, Outcome.REMOVED):
        if reasons := frames.reasons(outcome):
            lines.append(f"{outcome.capitalize()}: {'; '.join(f'{count:,} {words}' for words, count in reasons)}.")
    if len(frames.unproven):
        lines.append(
            f"Unproven: {len(frames.unproven):,} took a tuned size from its kernel, with no figures to compare."
        )
    if len(frames.unsettled) and not frames.review.is_release:
        lines.append(
            "To settle undecided and unproven rows, time both kernels in one run. "
            "To take the rows on trust, give --force_merge true."
        )
    elif len(frames.unsettled):
        lines.append(
            "To settle undecided and unproven rows, run the configs that `tunemerge retune` writes for this release, "
            "and merge the results. To take a source's rows on trust, give it `policy: forced`."
        )
    return lines


def _bans(frames: Frames) -> list[str]:
    """What each ban found, and what now serves the sizes that the banned kernels had."""
    lines = []
    for ban in frames.review.bans:
        effects = [
            f"{what} {counted(len(paths), 'file')} ({listed(paths, _NAMED)})"
            for what, paths in (("taken out of", ban.files), ("kept out of", ban.offered_for))
            if paths
        ]
        kernels = f"{counted(len(ban.kernels), 'kernel')} ({listed(ban.kernels, _NAMED)})"
        lines.append(f"{ban.title}: {kernels} {' and '.join(effects)}." if effects else f"{ban.title} matches nothing.")
    moves = [
        f"{change.path} {list(entry.size)}: {_successor(entry)}."
        for change in frames.review.changes
        for entry in change.entries
        if entry.cause == Reason.REPLACES_BANNED or entry.is_banned_row
    ]
    return lines + first_few(moves, _ROWS_SHOWN, "sizes.csv says what now serves {} more sizes of banned kernels.")


def _successor(entry: Entry) -> str:
    if entry.outcome == Outcome.REMOVED:
        return entry.reason.removesuffix(".")
    return f"its kernel is banned, and it takes the row of {entry.new_kernel} from {entry.source}"


def facts(frames: Frames) -> list[str]:
    review, counts, files = frames.review, frames.ledger["outcome"].value_counts(), frames.files
    lines = [
        f"Sizes: {', '.join(f'{counts.get(outcome, 0):,} {outcome}' for outcome in frames.outcomes)}.",
        *_refusals(frames),
        *_bans(frames),
        *_first(beyond_rows(frames)),
        f"Kernels: {files['kernels_added'].sum():,} added, {files['kernels_removed'].sum():,} removed. "
        f"Files changed: {(files['status'] != Status.UNCHANGED).sum():,}.",
    ]
    if len(deltas := frames.measured["delta_percent"]):
        lines.append(
            f"Efficiency of the {len(deltas):,} measured replacements: {geometric_mean(deltas):+.2f}% "
            f"(geometric mean), from {deltas.min():+.1f}% to {deltas.max():+.1f}%."
        )
    if review.impacts:
        impacts = frames.impacts
        selection = (
            f"Selection: {impacts['moved'].sum():,} of {impacts['sizes_tried'].sum():,} sizes tried "
            f"get another kernel, {impacts['flagged'].sum():,} flagged."
        )
        if impacts["workload_sizes"].sum():
            selection += f" Of the workload: {impacts['workload_moved'].sum():,}."
        lines.append(selection)
    if review.library_for:
        lines.append(f"The library is for {review.library_for}.")
    if review.fitted is not None:
        fitted = frames.fitted
        lines.append(
            f"Fitted to the installed code objects: {counted(fitted['sizes_live'].sum(), 'size')} live now; "
            f"{counted(fitted['sizes_held'].sum(), 'size')} and {counted(fitted['kernels_waiting'].sum(), 'kernel')} "
            "wait for a rebuild."
        )
    elif review.rebuild_reasons:
        first, *others = review.rebuild_reasons
        more = f" ({counted(len(others), 'more reason')}.)" if others else ""
        lines.append(f"The library needs new code objects. {first}{more}")
    elif review.rebuild_reasons is not None:
        lines.append("The library needs no new code objects: it names only kernels that a build of the base has.")
    if review.base_commit:
        lines.append(f"Base: {review.base_commit}.")
    return lines


def headline(frames: Frames) -> list[str]:
    review = frames.review
    return [
        *(f"skipped: {fault}" for fault in review.skipped),
        verdict(frames)[1],
        *(f"error: {failure}" for failure in _first(review.failed_gates)),
        *facts(frames),
        *(f"note: {note}" for note in _first(review.notes)),
    ]


def _first(lines: Sequence[str]) -> list[str]:
    return first_few(lines, _ROWS_SHOWN, "{} more are in report.html.")


def title(column: str) -> str:
    return _TITLES.get(column, column.removesuffix("_percent").replace("_", " "))


def cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return f"{value:+.2f}%" if column.endswith("_percent") else f"{value:,.6g}"
    return f"{value:,}" if isinstance(value, int) and column not in SIZE_COLUMNS else str(value)


def _escape(text: str) -> str:
    """Keeps a name from becoming markup, a link or a mention. An underscore within a word is safe as it is."""
    text = " ".join(text.split())
    text = text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "..."
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).replace("@", "&#64;")


def _table(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    if frame.empty:
        return []
    lines = ["| " + " | ".join(map(title, columns)) + " |", "|---" * len(columns) + "|"]
    for row in frame.head(_ROWS_SHOWN).to_dict("records"):
        lines.append("| " + " | ".join(_escape(cell(column, row[column])) for column in columns) + " |")
    if len(frame) > _ROWS_SHOWN:
        lines += ["", f"{len(frame) - _ROWS_SHOWN:,} more are in the full report."]
    return lines


def _bullets(lines: Sequence[str]) -> list[str]:
    return [f"- {_escape(line)}" for line in lines]


def summary(frames: Frames) -> str:
    review, measured = frames.review, frames.measured
    totals = [*frames.outcomes, "kernels_added", "kernels_removed", "mean_delta_percent"]
    rows_changed = frames.files[Outcome.ADDED] + frames.files[Outcome.REPLACED] + frames.files[Outcome.REMOVED]
    busiest = frames.files.loc[rows_changed.sort_values(ascending=False, kind="stable").index]
    losses = measured[measured["delta_percent"] < 0].sort_values("delta_percent", kind="stable")
    flagged = frames.moves[frames.moves["flag"] != ""]
    sections = {
        "Skipped": _bullets(_first(review.skipped)),
        "Verdict": [
            f"**{_escape(verdict(frames)[1])}**",
            "",
            *_bullets([*_first(review.failed_gates), *facts(frames)]),
        ],
        "By architecture": _table(frames.architectures, ["architecture", *totals]),
        "By file": _table(busiest, ["file", *totals]),
        "Largest losses": _table(losses, ["file", *SIZE_COLUMNS, "delta_percent"]),
        "Undecided and unproven rows": _table(frames.unsettled, ["file", *SIZE_COLUMNS, "outcome", "reason"]),
        "Removed rows": _table(frames.removed, ["file", *SIZE_COLUMNS, "old_kernel", "reason"]),
        "Flagged choices": _table(flagged, ["file", *SIZE_COLUMNS, "in_workload", "flag"]),
        "Notes": _bullets(
            _first([*review.notes, *(f"{each.path}: {each.message}" for each in review.findings if each.breaks_build)])
        ),
    }
    body = [line for heading, lines in sections.items() if lines for line in ("", f"## {heading}", "", *lines)]
    return "\n".join([f"# {_escape(review.title)}", *body, ""])
