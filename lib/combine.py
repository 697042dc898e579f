"""Folding partials into one, for the API. It is the contest of a merge, with no base."""

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.logic.headers import highest_version
from tunemerge.logic.model import Logic, Row
from tunemerge.measurements.units import in_one_unit
from tunemerge.merging.contest import best_offers, disputes, ranked
from tunemerge.merging.draft import Draft
from tunemerge.merging.evidence import MergeSettings, Offer
from tunemerge.merging.neighbours import Surroundings
from tunemerge.merging.offers import Evidence
from tunemerge.merging.open_rows import numbered
from tunemerge.merging.partials import Partial
from tunemerge.merging.screening import ReadPair, screen
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import InputError


def combine(first: Logic, second: Logic, *others: Logic, trim: bool = True) -> Logic:
    """Several partials as one that merges to the same bytes as all of them. It is associative and commutative.

    Give many in one call, since each call goes through all of its rows.
    Rule 9 needs to know who measured what, so it sees the result as one source.
    """
    from tunemerge.merging.guard import unable_to_run  # NumPy is slow to import

    settings, logics = MergeSettings(trim=trim), (first, second, *others)
    headers = [each.header for each in logics]
    surroundings = Surroundings(target_for(*headers).name, CustomKernels())
    read = ReadPair("", first.header, None, [Partial(each, "") for each in logics])
    screened = in_one_unit(screen(read), settings)
    if screened.skipped:
        raise InputError(*screened.skipped[""])
    empty = screened.base.logic_or_empty
    draft = Draft(empty.path, screened.kernels, screened.partials, Evidence([], empty.header.size_length), settings)
    unable = unable_to_run(draft, surroundings)
    kept: list[Offer] = []
    for offers in map(draft.offers.__getitem__, sorted(draft.offers)):
        best, beaten = best_offers([offer for offer in offers if offer not in unable], empty.header.kind)
        kept += best + [offer for offer, winner in beaten if disputes(offer, winner)]
        kept += ranked([offer for offer in offers if offer in unable])
    kernels = draft.listed_kernels() if empty.header.kind in TABLELESS_KINDS else [offer.kernel for offer in kept]
    positions = {kernel: position for position, kernel in enumerate(dict.fromkeys(kernels))}
    return replace(
        empty,
        header=replace(empty.header, version=highest_version(headers)),
        solutions=tuple(numbered(kernel.solution, position) for kernel, position in positions.items()),
        rows=tuple(Row(offer.size, positions[offer.kernel], offer.efficiency) for offer in kept),
    )
