"""A partial result, and the reasons for which one cannot be merged at all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median, median_low

from msgspec import Struct

from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.problem import describe
from tunemerge.gemm.size import Size
from tunemerge.logic.headers import foreign_solutions, header_differences
from tunemerge.logic.model import Logic, Row, is_measured
from tunemerge.merging.contest import MergeSettings

_UNIT_RATIO = 10


class Partial(Struct, frozen=True, eq=False):
    logic: Logic
    source: str  # its name in the ledger
    efficiency_scale: float | None = None  # giving one, even 1, vouches for the units
    held: str | None = None  # a reason to reject all its rows
    held_sizes: Mapping[Size, str] = {}

    def efficiency(self, row: Row) -> int | float:
        if self.efficiency_scale in (None, 1):
            return row.efficiency
        return float(f"{row.efficiency * (self.efficiency_scale or 1):.12g}")


def unusable(base: Logic, partials: Sequence[Partial], settings: MergeSettings) -> dict[Partial, list[str]]:
    """The partials that are bad input, each with its faults."""
    faults = {partial: found for partial in partials if (found := _faults(base, partial.logic))}
    if settings.policy == "winner":
        faults |= _in_other_units(base, [each for each in partials if each not in faults and not each.held])
    return faults


def _faults(base: Logic, logic: Logic) -> list[str]:
    if differences := header_differences(logic.header, base.header):
        return [f"{logic.path}: does not belong to {base.path} ({describe(differences)}). Merge it into its own file."]
    if logic.header.kind in MODEL_KINDS:
        return [f"{logic.path}: a {logic.header.kind} cannot be merged. Replace the base's file with it by hand."]
    return [f"{logic.path}: {fault}" for fault in foreign_solutions(logic)[:3]]


def _speeds(rows: Sequence[Row], length: int, partial: Partial | None = None) -> dict[Size, float]:
    speeds: dict[Size, float] = {}
    for row in rows:
        if is_measured(row.efficiency):
            size, speed = row.size[:length], partial.efficiency(row) if partial else row.efficiency
            if speed > speeds.get(size, 0):
                speeds[size] = speed
    return speeds


def _in_other_units(base: Logic, partials: Sequence[Partial]) -> dict[Partial, list[str]]:
    """Compares each partial with the base or, where they share no size, with the other partials."""
    length = base.header.size_length
    speeds = {partial: _speeds(partial.logic.rows, length, partial) for partial in partials}
    wanted = set().union(*speeds.values())
    known = _speeds([row for row in base.rows if row.size[:length] in wanted], length)
    faults: dict[Partial, list[str]] = {}

    def judge(reference: Mapping[Size, float], whose: str) -> list[Partial]:
        """Takes out of `speeds` each partial that `reference` settles, and returns those that passed."""
        passed = []
        for partial, own in speeds.items():
            ratios = [speed / reference[size] for size, speed in own.items() if size in reference]
            ratio = median(ratios) if ratios else 1
            if partial.efficiency_scale is None and not 1 / _UNIT_RATIO <= ratio <= _UNIT_RATIO:
                faults[partial] = [
                    f"{partial.logic.path}: its efficiencies are {ratio:.3g} times those of {whose} (the median over "
                    f"{len(ratios)} shared sizes), so the units differ. Give efficiency_scale for its source, or "
                    "--efficiency-scale; 1 says that the units are the same."
                ]
            elif ratios or partial.efficiency_scale is not None:
                passed.append(partial)
        for partial in faults:
            speeds.pop(partial, None)
        return passed

    def typical(group: Sequence[Mapping[Size, float]]) -> dict[Size, float]:
        by_size = defaultdict(list)
        for own in group:
            for size, speed in own.items():
                by_size[size].append(speed)
        return {size: median_low(values) for size, values in by_size.items()}

    trusted = [speeds.pop(partial) for partial in judge(known, base.path)]
    if speeds and len(partials) > 1:
        judge(typical(list(speeds.values())) | typical(trusted), "the other partials")
    return faults
