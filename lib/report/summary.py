"""The headline for the terminal, and summary.md, which is short enough to be a pull request's description."""

import re
from collections.abc import Sequence

import pandas as pd

from tunemerge.merging.ledger import Outcome
from tunemerge.report.cells import cell, title
from tunemerge.report.coverage_change import coverage_totals
from tunemerge.report.facts import deciding_facts, facts, first_lines, ranked
from tunemerge.report.frames import Frames, with_size
from tunemerge.report.remedies import EXPLAINED, GROUP_TITLES, totals
from tunemerge.report.skipped import skip_causes
from tunemerge.util.wording import counted, said_once, split_code

HEADLINE_LINES = 15
_ROWS_SHOWN = 10
_LONGEST_LINE = 600
_LONGEST_SUMMARY = 60_000  # GitHub refuses a comment of more than 65,536 characters
_ZERO_WIDTH_SPACE = "&#8203;"
_PLAIN_CODE = re.compile(r"`[\w .:-]+`")
# A host finds mentions, issues and addresses in the rendered text, where an escape no longer shows.
_LINKED_BY_A_HOST = re.compile(r"&#64;|\\#(?=\d)|\bwww(?=\.)|\\:(?=//)", re.IGNORECASE)
# Punctuation, an underscore at the edge of a word, and the colon of an address.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~#$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=\w):(?=//)")


def headline(frames: Frames) -> list[str]:
    """The verdict, and as many of the other lines as fit."""
    review = frames.review
    lines = [
        *ranked((f"error: {failure}" for failure in review.failed_gates), step=0.1),
        *ranked((f"skipped: {cause}" for cause in skip_causes(review)), step=0.5),
        *deciding_facts(frames),
        *facts(frames),
        *ranked(f"note: {note}" for note in said_once(review.notes)),
    ]
    texts = [line.text for line in lines]
    if len(lines) >= HEADLINE_LINES:
        kept = sorted(sorted(range(len(lines)), key=lambda at: lines[at].rank)[: HEADLINE_LINES - 2])
        texts = [*(texts[at] for at in kept), f"report.html has {counted(len(lines) - len(kept), 'more line')}."]
    return [" ".join(text.splitlines()) for text in (str(frames.verdict), *texts)]


def _escape(text: str) -> str:
    """Text as Markdown. Only a plain setting or command keeps its backticks, and so shows as code."""
    text = " ".join(text.split())
    parts = split_code(text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "...")
    spans = (f"`{part}`" if at % 2 else part for at, part in enumerate(parts))
    return "".join(span if _PLAIN_CODE.fullmatch(span) else _as_text(span) for span in spans)


def _as_text(text: str) -> str:
    """Keeps a name from becoming markup, a link or a mention. An underscore within a word is safe as it is."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).replace("@", "&#64;")
    return _LINKED_BY_A_HOST.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _table(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    if frame.empty:
        return []
    shown = frame.head(_ROWS_SHOWN)
    lines = ["| " + " | ".join(map(title, columns)) + " |", "|---" * len(columns) + "|"]
    for row in (with_size(shown) if "size" in columns else shown).to_dict("records"):
        lines.append("| " + " | ".join(_escape(cell(column, row[column])) for column in columns) + " |")
    if len(frame) > _ROWS_SHOWN:
        lines += ["", f"The full report has {len(frame) - _ROWS_SHOWN:,} more."]
    return lines


def _bullets(lines: Sequence[str]) -> list[str]:
    return [f"- {_escape(line)}" for line in lines]


def _remedies(frames: Frames) -> list[str]:
    """A line for each remedy. They are our own words, and keep their markup."""
    return [
        f"- {GROUP_TITLES[group]}, {counted(total.row_count, 'row')}: {total.reason}. {total.remedy}"
        for group in EXPLAINED
        for total in totals(frames, group)
    ]


def _flags(frames: Frames) -> list[str]:
    rows = [
        (cause.change.path, cause.subject, len(cause.flagged), cause.workload_sizes, cause.worst_flag)
        for cause in frames.flag_causes
    ]
    columns = ["file", "cause", "sizes_flagged", "of_the_workload", "the_worst"]
    return _table(pd.DataFrame(rows, columns=columns), columns)


def summary(frames: Frames) -> str:
    review, ledger, groups = frames.review, frames.ledger, frames.groups
    counts = [*frames.outcomes, "kernels_added", "kernels_removed", "mean_delta_percent"]
    rows_changed = frames.files[Outcome.ADDED] + frames.files[Outcome.REPLACED] + frames.files[Outcome.REMOVED]
    busiest = frames.files.loc[rows_changed.sort_values(ascending=False, kind="stable").index]
    unsettled = pd.concat([ledger[groups["undecided"]], ledger[groups["unproven"]]])
    faults = [f"{each.path}: {each.message}" for each in review.findings if each.breaks_build]
    coverage = coverage_totals(review.coverage or [])
    sections = {
        "Skipped": _bullets(first_lines(list(map(str, skip_causes(review))))),
        "Verdict": [
            f"**{_escape(str(frames.verdict))}**",
            "",
            *_bullets([*first_lines(review.failed_gates), *(line.text for line in deciding_facts(frames))]),
        ],
        "To use it": [f"    {line}" for export in review.exports for line in export.splitlines()],
        "Overview": _bullets([line.text for line in facts(frames)]),
        "By architecture": _table(frames.architectures, ["architecture", *counts]),
        "By file": _table(busiest, ["file", *counts]),
        "Largest losses": _table(frames.losses, ["file", "size", "delta_percent"]),
        "Flagged choices": _flags(frames),
        "What to do": _remedies(frames),
        "Undecided and unproven rows": _table(unsettled, ["file", "size", "outcome", "reason"]),
        "Removed rows": _table(ledger[groups["removed"]], ["file", "size", "old_kernel", "reason"]),
        "Corrected sources": _table(frames.corrections, list(frames.corrections.columns)),
        "Coverage of the workload": _table(coverage, list(coverage.columns)),
        "Notes": _bullets(first_lines(said_once([*faults, *review.notes]))),
    }
    body = [line for heading, lines in sections.items() if lines for line in ("", f"## {heading}", "", *lines)]
    text = "\n".join([f"# {_escape(review.title)}", *body, ""])
    if len(text) <= _LONGEST_SUMMARY:
        return text
    return text[:_LONGEST_SUMMARY].rpartition("\n")[0] + "\n\nThe rest is in the full report.\n"
