"""The facts that decide the verdict, and the others. The terminal, summary.md and the page all say these."""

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
_NO_REBUILD = "The library needs no new code objects: it names only kernels that a build of the base has."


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
    return first_few(lines, _LINES_OF_A_KIND, "report.html lists {} more.")


def deciding_facts(frames: Frames) -> list[Statement]:
    """What a reader needs besides the verdict's counts, to sign off or to act."""
    return [*_library_state(frames), *_flags(frames), *_open_rows(frames)]


def facts(frames: Frames) -> list[Statement]:
    review, files = frames.review, frames.files
    kernels = (
        f"Kernels: {files['kernels_added'].sum():,} added, {files['kernels_removed'].sum():,} removed. "
        f"Files changed: {(files['status'] != Status.UNCHANGED).sum():,}."
    )
    return [
        Statement(f"Rows: {', '.join(_outcome_count(frames, outcome) for outcome in frames.outcomes)}.", "totals"),
        *_refusals(frames),
        *ranked(filter(None, [backlog_sentence(review.nights)]), "nights"),
        *ranked(_bans(frames)),
        *ranked(first_lines(whole_file_changes(frames)), "whole-files"),
        Statement(kernels, "kernels", _MINOR),
        *_efficiency(frames),
        *ranked(review.noise.summary(frames.entries), "corrections" if review.noise.corrections else ""),
        *_selection(frames),
        *ranked(coverage_sentence(review.coverage), "coverage" if review.coverage else ""),
        *([Statement(f"The library is for {review.library_for}.")] if review.library_for else []),
        *([Statement(_NO_REBUILD)] if review.fitted is None and review.rebuild_reasons == [] else []),
        *([Statement(f"Base: {review.base_commit}.", rank=_MINOR)] if review.base_commit else []),
    ]


def _outcome_count(frames: Frames, outcome: str) -> str:
    waiting = int((frames.groups[outcome] & frames.groups["waiting"]).sum())
    return f"{frames.count(outcome):,} {outcome}" + (f" ({waiting:,} waiting)" if waiting else "")


def _refusals(frames: Frames) -> Iterator[Statement]:
    """Why rows were not taken or are gone."""
    for outcome in (Outcome.REJECTED, Outcome.UNDECIDED, Outcome.REMOVED):
        if own := totals(frames, outcome):
            reasons = "; ".join(f"{total.reason} ({counted(total.row_count, 'row')})" for total in own)
            yield Statement(f"{outcome.capitalize()}: {reasons}.", outcome, _MINOR * (outcome == Outcome.REJECTED))


def _open_rows(frames: Frames) -> Iterator[Statement]:
    undecided, unproven = frames.count("undecided"), frames.count("unproven")
    if unproven:
        text = f"Unproven: {counted(unproven, 'row')} changed the kernel of a tuned size, with no figures to compare."
        yield Statement(text, "unproven")
    if undecided or unproven:
        kinds = " and ".join(kind for kind in ("undecided", "unproven") if frames.count(kind))
        remedy = f"To settle {kinds} rows, {{time}}."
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
        spread = f" (geometric mean). The worst is {percent(deltas.min())}, and the best {percent(deltas.max())}"
        yield Statement(
            f"Efficiency of the {counted(len(deltas), 'row')} measured against another kernel: "
            f"{percent(geometric_mean(deltas))}{spread if len(deltas) > 1 else ''}.",
            "figures",
        )


def _selection(frames: Frames) -> Iterator[Statement]:
    if not frames.review.impacts:
        return
    sums = frames.impacts.sum(numeric_only=True)
    text = f"Selection: the kernel changes for {sums['sizes_moved']:,} of {counted(sums['sizes_tried'], 'size')} tried"
    if sums["workload_sizes"]:
        text += f", and for {sums['workload_sizes_moved']:,} of the workload's {sums['workload_sizes']:,}"
    yield Statement(f"{text}.", "selection")


def _flags(frames: Frames) -> Iterator[Statement]:
    if causes := frames.flag_causes:
        flagged = frames.review.flagged
        worst = max(flagged, key=lambda move: move.estimated_slowdown).flag
        text = f"Flagged: {counted(len(flagged), 'size')}, with {counted(len(causes), 'cause')} (the worst: {worst})."
        yield Statement(text, "flags")


def _library_state(frames: Frames) -> Iterator[Statement]:
    """Whether the change works with the code objects that there are."""
    review = frames.review
    if review.fitted is not None:
        live, waiting = (int(frames.fitted[name].sum()) for name in ("sizes_live", "sizes_waiting"))
        kernels = {(each.part or each.path, kernel) for each in review.fitted for kernel in each.kernels_waiting}
        text = f"Live now, with the installed code objects: {counted(live, 'size')}."
        if amounts := [counted(count, noun) for count, noun in ((waiting, "size"), (len(kernels), "kernel")) if count]:
            text += f" Waiting for a rebuild: {' and '.join(amounts)}."
        yield Statement(text, "fitted")
    elif review.rebuild_reasons:
        first, *others = review.rebuild_reasons
        more = f" That is one of {len(others) + 1:,} reasons." if others else ""
        yield Statement(f"The library needs new code objects. {first}{more}", "kernels")
