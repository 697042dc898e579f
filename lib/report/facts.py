"""The facts below the verdict. The terminal, summary.md and the page all say these."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tunemerge.merging.ledger import Entry, Outcome, Reason, Status
from tunemerge.report.cells import percent
from tunemerge.report.coverage_change import coverage_sentence
from tunemerge.report.frames import Frames, geometric_mean
from tunemerge.report.nights import backlog_sentence
from tunemerge.report.remedies import filled_remedy, totals
from tunemerge.util.wording import counted, first_few, listed

_LINES_OF_A_KIND = 10
_NAMED = 3
_MINOR = 3


class Statement(NamedTuple):
    text: str
    link: str = ""  # the place in the page that says more
    rank: float = 0  # where there is no room for all lines, the highest ranks go first


def whole_file_changes(frames: Frames) -> list[str]:
    """What no line of the ledger shows."""
    review = frames.review
    lines = [f"{change.path} is removed." for change in review.changes if change.status == Status.REMOVED]
    lines += [f"{path} has another header: {words}." for path, words in frames.header_changes.items()]
    return lines + [f"Conflict: {conflict}" for conflict in review.settled_conflicts]


def ranked(texts: Iterable[str], link: str = "", step: float = 1) -> list[Statement]:
    """Lines of one kind. Each ranks after the one before, so that a long list leaves room for the other kinds."""
    return [Statement(text, link, at * step) for at, text in enumerate(texts)]


def first_lines(lines: list[str]) -> list[str]:
    return first_few(lines, _LINES_OF_A_KIND, "{} more are in report.html.")


def facts(frames: Frames) -> list[Statement]:
    review, files = frames.review, frames.files
    kernels = (
        f"Kernels: {files['kernels_added'].sum():,} added, {files['kernels_removed'].sum():,} removed. "
        f"Files changed: {(files['status'] != Status.UNCHANGED).sum():,}."
    )
    return [
        Statement(
            f"Rows: {', '.join(f'{frames.count(outcome):,} {outcome}' for outcome in frames.outcomes)}.", "totals"
        ),
        *_refusals(frames),
        *ranked(filter(None, [backlog_sentence(review.nights)]), "nights"),
        *ranked(_bans(frames)),
        *ranked(first_lines(whole_file_changes(frames)), "whole-files"),
        Statement(kernels, "kernels", _MINOR),
        *_efficiency(frames),
        *ranked(review.noise.summary(frames.entries), "corrections" if review.noise.corrections else ""),
        *_selection(frames),
        *ranked(coverage_sentence(review.coverage), "coverage" if review.coverage else ""),
        *_library(frames),
        *([Statement(f"Base: {review.base_commit}.", rank=_MINOR)] if review.base_commit else []),
    ]


def _refusals(frames: Frames) -> Iterator[Statement]:
    """Why rows were not taken or are gone, and how to settle those that are open."""
    for outcome in (Outcome.REJECTED, Outcome.UNDECIDED, Outcome.REMOVED):
        if own := totals(frames, outcome):
            reasons = "; ".join(f"{total.row_count:,} {total.reason}" for total in own)
            yield Statement(f"{outcome.capitalize()} rows: {reasons}.", outcome, _MINOR * (outcome == Outcome.REJECTED))
    undecided, unproven = frames.count("undecided"), frames.count("unproven")
    if unproven:
        text = f"Unproven: {counted(unproven, 'row')} took a tuned size from its kernel, with no figures to compare."
        yield Statement(text, "unproven")
    if undecided or unproven:
        remedy = "To settle undecided and unproven rows, {time}."
        remedy += " To take undecided rows on trust, {force}." if undecided else ""
        yield Statement(filled_remedy(frames.review, remedy), rank=_MINOR)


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
    is_moved = frames.groups["moved-by-ban"] | (frames.groups["removed"] & frames.has("cause", Reason.BANNED))
    moves = [
        f"{path} {list(frames.entries[at].size)}: {_successor(frames.entries[at])}."
        for at, path in zip(is_moved.nonzero()[0], frames.ledger["file"][is_moved], strict=True)
    ]
    return lines + first_few(moves, _LINES_OF_A_KIND, "sizes.csv says what now serves {} more sizes of banned kernels.")


def _successor(entry: Entry) -> str:
    if entry.outcome == Outcome.REMOVED:
        return entry.reason.removesuffix(".")
    return f"its kernel is banned, and it takes the row of {entry.new_kernel} from {entry.source}"


def _efficiency(frames: Frames) -> Iterator[Statement]:
    if len(deltas := frames.measured["delta_percent"]):
        yield Statement(
            f"Efficiency of the {counted(len(deltas), 'row')} measured against another kernel: "
            f"{percent(geometric_mean(deltas))} (geometric mean), "
            f"from {percent(deltas.min())} to {percent(deltas.max())}.",
            "figures",
        )


def _selection(frames: Frames) -> Iterator[Statement]:
    if not frames.review.impacts:
        return
    sums = frames.impacts.sum(numeric_only=True)
    text = f"Selection: {sums['sizes_moved']:,} of {sums['sizes_tried']:,} sizes tried get another kernel"
    if sums["workload_sizes"]:
        text += f", among them {sums['workload_sizes_moved']:,} of the workload's {sums['workload_sizes']:,}"
    if causes := frames.flag_causes:
        text += f". Flagged: {counted(sums['sizes_flagged'], 'size')}, with {counted(len(causes), 'cause')}"
        text += f" (the worst: {max(frames.review.flagged, key=lambda move: move.estimated_slowdown).flag})"
    yield Statement(f"{text}.", "flags" if causes else "selection")


def _library(frames: Frames) -> Iterator[Statement]:
    review = frames.review
    if review.library_for:
        yield Statement(f"The library is for {review.library_for}.")
    if review.fitted is not None:
        sums = frames.fitted[["sizes_live", "sizes_held", "kernels_waiting"]].sum().astype(int)
        yield Statement(
            f"Fitted to the installed code objects: {counted(sums['sizes_live'], 'size')} live now; "
            f"{counted(sums['sizes_held'], 'size')} and {counted(sums['kernels_waiting'], 'kernel')} "
            "wait for a rebuild.",
            "fitted",
        )
    elif review.rebuild_reasons:
        first, *others = review.rebuild_reasons
        more = f" ({counted(len(others), 'more reason')}.)" if others else ""
        yield Statement(f"The library needs new code objects. {first}{more}", "kernels")
    elif review.rebuild_reasons is not None:
        yield Statement("The library needs no new code objects: it names only kernels that a build of the base has.")
