"""The rows that were not taken, or were taken on no evidence: their totals by reason, and what to do about each."""

from typing import NamedTuple

from tunemerge.merging.ledger import Outcome, Reason
from tunemerge.report.frames import Frames, Mask
from tunemerge.review.records import Review

_KEEPS_THE_BETTER = "Nothing. The size has a kernel that is at least as fast."
_NARROWER = "Tune again without the conditions on alpha, beta or strides that the size's present kernel does not have."
_ESTIMATED = "Nothing. If you doubt the estimate, time both kernels in one run, and merge that run."
_CONFLICT = "Check that this side is right. `on_conflict` in the source chooses it."
# `filled_remedy` fills in {time}, {force} and {keep}.
_BY_REASON = {
    Reason.SLOWER: "Nothing. If you doubt the stored figure, time both kernels in one run, and merge that run.",
    Reason.TIED: _KEEPS_THE_BETTER,
    Reason.SLOWER_THAN_PARTIAL: _KEEPS_THE_BETTER,
    Reason.TIED_WITH_PARTIAL: _KEEPS_THE_BETTER,
    Reason.NOTHING_NEW: "Nothing. The size has this kernel already.",
    Reason.SMALL_GAIN: "Nothing. To take smaller gains, lower the minimum gain.",
    Reason.WITHIN_NOISE: "Nothing, or measure both kernels again. With a history, a real lead wins once it repeats.",
    Reason.TIED_IN_ONE_RUN: "Nothing. One timing varies by more than that.",
    Reason.SLOWER_AS_ESTIMATED: _ESTIMATED,
    Reason.UNMEASURED_AND_SLOWER: _ESTIMATED,
    Reason.ESTIMATED_SLOWER_THAN_PARTIAL: _ESTIMATED,
    Reason.DECIDED_BEFORE: "Nothing. To reopen it, {time}. To take it on trust, {force}.",
    Reason.OLD: "Take these partials out of `partials`. To merge them anew, run a night with `history: null`.",
    Reason.FAILED_BEFORE: "Tune the size again without this kernel. If that run was at fault, hold its source.",
    Reason.NARROWER: _NARROWER,
    Reason.WOULD_HIDE: _NARROWER,
    Reason.NARROWER_THAN_PARTIAL: _NARROWER,
    Reason.OVERRIDDEN: "Nothing, if the other source is meant to be forced.",
    Reason.CANNOT_RUN: "Check that the partial was tuned for this hardware and problem. Then tune the size again.",
    Reason.FAILED: "Tune the size again without this kernel. If the kernel is wrong elsewhere too, ban it.",
    Reason.WOULD_EXPOSE: "Tune the size again, with its present kernel among the candidates.",
    Reason.WOULD_SLOW: "Nothing. One row serves both sizes, so it needs a kernel that suits both.",
    Reason.WOULD_CAPTURE: "One row would serve both sizes. Tune the other size too, with the new kernel. Or {force}.",
    Reason.HELD: "Nothing. Remove the hold when its reason has gone.",
    Reason.HELD_IN_BASE: "A hold only keeps rows from coming in. To take this kernel out, use `ban`.",
    Reason.BANNED: "Tune these sizes again without the banned kernel.",
    Reason.NO_TABLE: "Merge these rows into Equality logic, which has a table of sizes.",
    Reason.FAR_APART: (
        "The figures are in different units. If the partial's unit is wrong, state its efficiency scale. "
        "If not, {time}, and {force}."
    ),
    Reason.BASE_MOVED_ON: "Nothing. If the edit's row should win, {force}.",
    Reason.CONFLICT_KEPT: _CONFLICT,
    Reason.CONFLICT_TAKEN: _CONFLICT,
    Reason.EDIT_REMOVES: "Check that the edit means to remove these sizes.",
    Reason.REFERENCE_LOST_IT: "Tune the size again in the reference file.",
    Reason.DEFAULT_WON: _KEEPS_THE_BETTER,
    Reason.WORKSPACE: "Plan again. If your program gives more than PyTorch's 76 MiB, say so with `--workspace`.",
    Reason.GIVES_WAY: "Nothing. To give the row to this result, apply it again.",
    Reason.COVERED: "Delete its line from tuning.csv. To put it before the other ranges, raise its revision instead.",
}
_BY_OUTCOME = {
    "undecided": "To settle them, {time}. To take them on trust, {force}.",
    "removed": "Tune these sizes again, if they are still used.",
    "rejected": "Nothing. The size keeps its kernel.",
}
_MAY_BE_SLOWER = "They may be slower. To find out, {time}."
_CAN_BE_KEPT = f"{_MAY_BE_SLOWER} To leave unmeasured rows in place, {{keep}}."
_UNPROVEN = {
    None: ("no figures to compare", _MAY_BE_SLOWER),
    Reason.BASE_UNMEASURED: ("the base's row is unmeasured", _CAN_BE_KEPT),
    Reason.NEW_SIZE: ("a new size that takes other tuned sizes from their kernels", _MAY_BE_SLOWER),
}
_WITH_ONE_REASON = {
    "failing": (
        "the size's kernel failed validation, and no other was on offer",
        "They may give wrong results. Tune these sizes again among other kernels, or ban the kernel.",
    ),
    "not-picked": (
        "the runtime takes another row for the size",
        "They count as no gain. Ask `tunemerge select` which row serves the size, and tune that one.",
    ),
    "not-known": (
        "the runtime's choice cannot be followed here",
        "Run these sizes on a GPU, and see which kernel they get.",
    ),
    "waiting": (
        "the installed library cannot take the row",
        "Each row says why. Build the library from logic with these rows, or tune again among the installed kernels.",
    ),
}
GROUP_TITLES = {
    **{outcome.value: outcome.capitalize() for outcome in Outcome},
    "slower": "Slower",
    "faster": "Faster",
    "unproven": "Unproven",
    "not-picked": "Not picked",
    "not-known": "Effect not known",
    "failing": "Failed validation",
    "live": "Live now",
    "waiting": "Waiting for a rebuild",
    "moved-by-ban": "Moved by a ban",
}
EXPLAINED = ("undecided", "unproven", *_WITH_ONE_REASON, "removed", "rejected")  # the groups, the most urgent first


class ReasonTotal(NamedTuple):
    """The rows of one group that have one reason."""

    name: str
    reason: str
    remedy: str
    rows: Mask

    @property
    def row_count(self) -> int:
        return int(self.rows.sum())


def totals(frames: Frames, group: str) -> list[ReasonTotal]:
    """A group's rows by reason, the commonest first."""
    rows = frames.groups[group]
    if group in _WITH_ONE_REASON:
        return [ReasonTotal(group, *_WITH_ONE_REASON[group], rows)] if rows.any() else []
    found = []
    for text in frames.ledger["cause"][rows].unique():
        cause = Reason(text) if text else None
        reason, remedy = _explain(group, cause)
        name = group_name(group, cause)
        found.append(ReasonTotal(name, reason, filled_remedy(frames.review, remedy), rows & frames.has("cause", text)))
    return sorted(found, key=lambda total: -total.row_count)


def group_name(group: str, cause: Reason | None) -> str:
    return f"{group}-{cause.name.lower().replace('_', '-') if cause else 'other'}"


def _explain(group: str, cause: Reason | None) -> tuple[str, str]:
    reason = cause.in_general() if cause else "the new tree lacks it"  # only a comparison's rows have no cause
    if group == "unproven":
        return _UNPROVEN.get(cause, (reason, _MAY_BE_SLOWER))
    return reason, _BY_REASON[cause] if cause in _BY_REASON else _BY_OUTCOME[group]


def filled_remedy(review: Review, remedy: str) -> str:
    """A remedy with its blanks filled in. A night has settings where a command has options."""
    if not review.is_release:
        return remedy.format(
            time="time both kernels in one run", force="give `--force_merge true`", keep="give `--unproven keep`"
        )
    release = "the folder `rejected`" if review.failed_gates else "this release"
    return remedy.format(
        time=f"run the configs that `tunemerge retune` writes for {release}, and merge the results",
        force="give their source `policy: forced`",
        keep="set `merge.unproven: keep`",
    )
