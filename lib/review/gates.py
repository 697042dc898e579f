"""The gates that a night must pass to be published."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from tunemerge.merging.evidence import Fraction
from tunemerge.merging.ledger import Entry, Outcome
from tunemerge.review.records import Review
from tunemerge.util.wording import counted

_Count = Annotated[int, Meta(ge=0)]
_GATE_EXAMPLES = 5
_RETUNE = "Time them with `tunemerge retune` on the folder `rejected`"
_TAKE_OUT = "Take their rows out of the change"
_ROUNDING = 1e-9  # so that a loss of exactly the limit passes


class Gates(Struct, frozen=True, kw_only=True):
    max_loss: Fraction | None = None
    max_flagged: _Count | None = None  # workload sizes
    max_undecided: _Count | None = None
    max_unproven: _Count | None = None  # 0 where `max_loss` is set, since an unproven row may lose any amount
    max_removed: _Count | None = None  # 0 where `max_loss` is set, for the same reason
    max_new_kernels: _Count | None = None


def failed_gates(review: Review, gates: Gates) -> list[str]:
    def remedy(for_a_night: str, for_a_change: str) -> str:
        return f"{for_a_night if review.is_release else for_a_change}, or raise the gate."

    failures = []
    if gates.max_loss is not None:
        failures.append(_too_much_loss(review, gates.max_loss, remedy("Hold them back with `hold`", _TAKE_OUT)))
    if gates.max_flagged is not None:
        advice = remedy(f"{_RETUNE}, hold back the new rows with `hold`", _TAKE_OUT)
        failures.append(_too_many_flags(review, gates.max_flagged, advice))
    if gates.max_undecided is not None:
        undecided = _rows(review, lambda entry: entry.outcome == Outcome.UNDECIDED)
        advice = remedy(f"{_RETUNE}, correct or hold them", _TAKE_OUT)
        failures.append(_too_many_rows(undecided, "undecided", gates.max_undecided, advice))
    if gates.max_unproven is not None or gates.max_loss is not None:
        unproven = _rows(review, lambda entry: entry.is_unproven)
        advice = remedy(f"{_RETUNE}, set `merge.unproven: keep`", _TAKE_OUT)
        failures.append(_too_many_rows(unproven, "unproven", gates.max_unproven or 0, advice))
    if gates.max_removed is not None or gates.max_loss is not None:
        removed = _rows(review, lambda entry: entry.is_lost)
        advice = remedy("Offer other rows for those sizes", "Put those rows back")
        failures.append(_too_many_rows(removed, "removed", gates.max_removed or 0, advice))
    if gates.max_new_kernels is not None:
        advice = remedy("Set `merge.reuse_within` or `merge.min_gain`, hold back some sources", _TAKE_OUT)
        failures.append(_too_many_kernels(review, gates.max_new_kernels, advice))
    return [failure for failure in failures if failure]


def _rows(review: Review, counts: Callable[[Entry], bool]) -> list[str]:
    return [f"{each.path} {list(entry.size)}" for each in review.changes for entry in each.entries if counts(entry)]


def _too_many_rows(rows: list[str], what: str, most: int, remedy: str) -> str | None:
    if len(rows) <= most:
        return None
    return (
        f"gates.max_{what}: {counted(len(rows), 'row')} {what}, of {most} allowed "
        f"({'; '.join(rows[:_GATE_EXAMPLES])}). {remedy}"
    )


def _too_many_kernels(review: Review, most: int, remedy: str) -> str | None:
    added = Counter({change.path: len(change.kernels_added) for change in review.changes if change.kernels_added})
    if added.total() <= most:
        return None
    largest = "; ".join(f"{count:,} in {path}" for path, count in added.most_common(_GATE_EXAMPLES))
    return f"gates.max_new_kernels: {counted(added.total(), 'kernel')} added, of {most} allowed ({largest}). {remedy}"


def _too_much_loss(review: Review, max_loss: float, remedy: str) -> str | None:
    losses = []
    for change in review.changes:
        for entry in change.entries:
            delta = entry.gain_percent
            if delta is not None and -delta > max_loss * 100 + _ROUNDING:
                losses.append((delta, change.path, entry.size))
    if not losses:
        return None
    worst = "; ".join(f"{path} {list(size)} {delta:.1f}%" for delta, path, size in sorted(losses)[:_GATE_EXAMPLES])
    return (
        f"gates.max_loss: more than {max_loss * 100:g}% is lost on {counted(len(losses), 'size')} ({worst}). {remedy}"
    )


def _too_many_flags(review: Review, max_flagged: int, remedy: str) -> str | None:
    flagged = [move for move in review.flagged if move.in_workload]
    if len(flagged) <= max_flagged:
        return None
    first = "; ".join(f"{move.path} {list(move.size)}: {move.flag}" for move in flagged[:_GATE_EXAMPLES])
    return (
        f"gates.max_flagged: {counted(len(flagged), 'workload size')} flagged, of {max_flagged} allowed ({first}). "
        f"{remedy}"
    )
