"""Telling an edited copy of a whole file from the result of a tuning run, when it comes without its ancestor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tunemerge.gemm.size import spell_size
from tunemerge.logic.model import Logic
from tunemerge.merging.contest import Decision
from tunemerge.merging.ledger import WINNING, Outcome, Proof
from tunemerge.util.wording import counted, listed

_SIZES_NAMED = 3


def notes_on_copies(base: Logic, decisions: Iterable[Decision]) -> Iterator[str]:
    """A note on each partial that is a copy of the base's file, and may be undoing what the base did since."""
    by_source = defaultdict(list)
    for decision in decisions:
        by_source[decision.offer.source].append(decision)
    for source, own in sorted(by_source.items()):
        shared = sum(decision.outcome == Outcome.UNCHANGED for decision in own)
        known = sum(decision.rival is not None for decision in own)
        if not shared or 2 * shared < known:  # a tuning run does not repeat the base's very figures
            continue
        taken = [each for each in own if each.outcome in WINNING and each.proof != Proof.SAME_KERNEL]
        only_adds_to_base = shared == len(base.rows)
        if taken and not only_adds_to_base:
            sizes = listed([spell_size(decision.offer.size) for decision in taken], _SIZES_NAMED)
            yield (
                f"{source}: looks like an edited copy of a whole file, since it repeats {counted(shared, 'row')} of "
                f"the base. It sets the kernel of {sizes}, which may bring back what the base has moved on from. "
                "To take only the edit, give the file that it was copied from as `since` (--since OLD)."
            )
