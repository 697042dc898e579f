"""The gates that a night must pass to be published."""

from typing import Annotated

from msgspec import Meta, Struct

from tunemerge.analysis.review import Review
from tunemerge.merging.contest import Fraction
from tunemerge.merging.ledger import delta_percent
from tunemerge.util.wording import counted

_GATE_EXAMPLES = 5


class Gates(Struct, frozen=True, kw_only=True):
    max_loss: Fraction | None = None
    max_flagged: Annotated[int, Meta(ge=0)] | None = None  # workload sizes


def failed_gates(review: Review, gates: Gates) -> list[str]:
    failures = []
    if gates.max_loss is not None:
        deltas = (
            (delta_percent(entry.old_efficiency, entry.new_efficiency) or 0, change.path, entry.size)
            for change in review.changes
            for entry in change.entries
            if entry.outcome == "replaced"
        )
        losses = sorted(loss for loss in deltas if -loss[0] > gates.max_loss * 100 + 1e-9)
        if losses:
            worst = "; ".join(f"{path} {list(size)} {delta:.1f}%" for delta, path, size in losses[:_GATE_EXAMPLES])
            failures.append(
                f"gates.max_loss: more than {gates.max_loss * 100:g}% is lost on {counted(len(losses), 'size')} "
                f"({worst}). Hold them back with `hold`, or raise the gate."
            )
    flagged = [(each.path, move) for each in review.impacts for move in each.moves if move.flag and move.in_workload]
    if gates.max_flagged is not None and len(flagged) > gates.max_flagged:
        first = "; ".join(f"{path} {list(move.size)} moves to {move.flag}" for path, move in flagged[:_GATE_EXAMPLES])
        failures.append(
            f"gates.max_flagged: {counted(len(flagged), 'workload size')} flagged, "
            f"of {gates.max_flagged} allowed ({first}). "
            "Tune those sizes, hold back the new rows with `hold`, or raise the gate."
        )
    return failures
