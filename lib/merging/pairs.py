"""Merging the partials of one base file from disk. The command and the workflow both come through here."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from tunemerge.logic.model import Logic, Size, Solution
from tunemerge.merge import Merged, empty_like, merge
from tunemerge.merging.contest import MergeSettings
from tunemerge.merging.pairing import Incoming, Pair
from tunemerge.merging.partials import Partial
from tunemerge.util.errors import InputError

# For a partial: a reason to hold all of it back, and reasons for single sizes.
Holds = Callable[[Incoming], tuple[str | None, Mapping[Size, str]]]


def merge_pair(
    pair: Pair, settings: MergeSettings, holds: Holds | None = None, vet: Callable[[Logic], object] | None = None
) -> tuple[Merged, bool]:
    """The merge, with each bad partial in its `skipped`; and whether any partial brought something to merge.

    `vet` raises `InputError` for a partial that is bad input for the caller's own reasons.
    """
    partials = []
    skipped = {}
    seen: dict[str, Solution] = {}
    for incoming in pair.partials:
        file = incoming.file
        try:
            logic = _without_bulk(replace(file.load(), header=file.header), seen)
            if vet:
                vet(logic)
        except InputError as error:
            skipped[file.path] = list(error.faults)
            continue
        held, held_sizes = holds(incoming) if holds else (None, {})
        partials.append(Partial(logic, file.path, incoming.settings.efficiency_scale, held, held_sizes))
    if pair.base:
        try:
            base = pair.base.load()
        except InputError as error:
            raise InputError(*error.faults, *(fault for found in skipped.values() for fault in found)) from None
    else:
        base = empty_like([partial.logic for partial in partials] or [Logic(header=pair.header)], pair.path)
    merged = merge(base, *partials, settings=settings, skip_bad=True)
    is_touched = merged.logic is not base or any(not d.reason.startswith("held back") for d in merged.decisions)
    return Merged(merged.logic, merged.decisions, skipped | merged.skipped), is_touched


def _without_bulk(logic: Logic, seen: dict[str, Solution]) -> Logic:
    """All partials of a file are held at once, so they share their equal solutions and let go of their text."""
    if logic.origin is None or not logic.origin.regular or logic.defaults:
        return logic
    solutions = [seen.setdefault(each.text, each) if each.text else each for each in logic.solutions]
    return replace(logic, solutions=tuple(solutions), origin=None)


def settings_without_effect(settings: MergeSettings) -> list[str]:
    if settings.policy == "forced" and settings.min_gain:
        return ["min_gain has no effect, since the policy is forced."]
    return []
