"""Whole merges: each size is decided by its own rows, and then by what the runtime would pick."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.logic.model import Header, Logic
from tunemerge.measurements.benchmark_data import with_data_beside
from tunemerge.merging.draft import Draft, Merged, as_partials, combined
from tunemerge.merging.evidence import MergeSettings, Offer
from tunemerge.merging.neighbours import Surroundings
from tunemerge.merging.partials import Partial
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.targets.base import MALFORMED
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import InputError

_DEFAULTS = MergeSettings()
SENSELESS = "A kernel has a condition that makes no sense, such as one on a dimension that no GEMM has."


def merge(
    base: Logic, *incoming: Logic | Partial, settings: MergeSettings = _DEFAULTS, skip_bad: bool = False
) -> Merged:
    """Merges any number of partials, in any order, into `base`. Solutions that lose their rows stay until `prune`.

    A partial that is bad input raises `InputError`, or with `skip_bad` is left out and listed in the result.
    One that was loaded from a tuning run's folder is judged with that run's benchmark data.
    """
    draft = Draft(base, [with_data_beside(each, base) for each in as_partials(incoming)], settings)
    if not skip_bad:
        draft.raise_any()
    judge([draft], _alone([base.header]))
    merged = draft.finish()
    notes = [*notes_on_gaps(merged.gaps), *notes_on_reuse([settings], merged.losses_by_reuse), *merged.noise.notes()]
    return replace(merged, notes=merged.notes + notes)


def combine(first: Logic, second: Logic, *, trim: bool = True) -> Logic:
    """Two partials as one that merges to the same bytes as both. It is associative and commutative.

    Rule 9 needs to know who measured what, so it sees the result as one source.
    """

    def unable_to_run(draft: Draft) -> set[Offer]:
        from tunemerge.merging import guard

        surroundings = _alone([first.header, second.header])
        if _has_rows(draft) and not beyond_reach(draft.path, draft.base.header, surroundings):
            with suppress(InputError, *MALFORMED):  # the merge that follows will say so
                return guard.unable_to_run(draft, surroundings)
        return set()

    return combined(first, second, trim, unable_to_run)


def _alone(headers: Iterable[Header]) -> Surroundings:
    return Surroundings(target_for(*headers).name, CustomKernels())


def judge(drafts: Sequence[Draft], surroundings: Surroundings) -> None:
    """Applies rule 4 to drafts that are rivals. Where the runtime cannot be asked, a draft is told why."""
    judged = []
    for draft in filter(_has_rows, drafts):
        draft.doubt = beyond_reach(draft.path, draft.base.header, surroundings)
        if not draft.doubt:
            judged.append(draft)
    if not judged:
        return
    from tunemerge.merging import guard  # NumPy is slow to import

    try:
        guard.settle(judged, surroundings)
    except (InputError, *MALFORMED) as error:
        for draft in judged:
            draft.doubt = error.faults[0] if isinstance(error, InputError) else SENSELESS


def _has_rows(draft: Draft) -> bool:
    return bool(draft.offers) and draft.base.header.kind in TABLE_KINDS


def beyond_reach(path: str, header: Header, surroundings: Surroundings) -> str:
    """Why the runtime cannot be asked about a file, if that is so."""
    if header.quoted_architecture or surroundings.target.reason_to_leave_out(path, header, "lazy"):
        return "It is not in the library."
    if (
        header.size_length < GEMM_SIZE_LENGTH
        or header.problem.get("TotalIndices", GEMM_SIZE_LENGTH) != GEMM_SIZE_LENGTH
    ):
        return "It is not for a batched GEMM."
    return ""
