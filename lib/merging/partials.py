"""A partial result, and the reasons for which one cannot be merged at all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median, median_low

from msgspec import Struct

from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.problem import describe
from tunemerge.gemm.size import Size
from tunemerge.logic.headers import foreign_solutions, header_differences
from tunemerge.logic.model import Logic, Row, is_measured
from tunemerge.merging.evidence import MergeSettings, Policy

_UNIT_RATIO = 10
_Speeds = dict[Size, float]


class Partial(Struct, frozen=True, eq=False):
    logic: Logic
    source: str  # its name in the ledger
    efficiency_scale: float | None = None  # giving one, even 1, vouches for the units
    held: str | None = None  # a reason to reject all its rows
    held_sizes: Mapping[Size, str] = {}
    policy: Policy | None = None  # in place of the merge's own
    banned: Mapping[int, str] = {}  # by position, the reason for which a solution is banned

    def is_forced(self, settings: MergeSettings) -> bool:
        return (self.policy or settings.policy) == "forced"

    def efficiency(self, row: Row) -> int | float:
        if self.efficiency_scale is None or self.efficiency_scale == 1:
            return row.efficiency
        return float(f"{row.efficiency * self.efficiency_scale:.12g}")  # without the noise of binary fractions


def unusable(base: Logic, partials: Sequence[Partial], settings: MergeSettings) -> dict[Partial, list[str]]:
    """The partials that are bad input, each with its faults."""
    faults = {partial: found for partial in partials if (found := _faults(base, partial.logic))}
    compared = [each for each in partials if each not in faults and not each.held and not each.is_forced(settings)]
    return faults | _in_other_units(base, compared)


def _faults(base: Logic, logic: Logic) -> list[str]:
    if differences := header_differences(logic.header, base.header):
        return [f"{logic.path}: does not belong to {base.path} ({describe(differences)}). Merge it into its own file."]
    if logic.header.kind in MODEL_KINDS:
        return [f"{logic.path}: a {logic.header.kind} cannot be merged. Replace the base's file with it by hand."]
    return [f"{logic.path}: {fault}" for fault in foreign_solutions(logic)[:3]]


def _best_speeds(rows: Iterable[tuple[Size, float]], length: int) -> _Speeds:
    speeds: _Speeds = {}
    for size, speed in rows:
        if is_measured(speed) and speed > speeds.get(size[:length], 0):
            speeds[size[:length]] = speed
    return speeds


def _typical(group: Iterable[_Speeds]) -> _Speeds:
    by_size = defaultdict(list)
    for speeds in group:
        for size, speed in speeds.items():
            by_size[size].append(speed)
    return {size: median_low(values) for size, values in by_size.items()}


def _in_other_units(base: Logic, partials: Sequence[Partial]) -> dict[Partial, list[str]]:
    """Compares each partial with the base or, where they share no size, with the other partials."""
    length = base.header.size_length
    speeds = {
        partial: _best_speeds(((row.size, partial.efficiency(row)) for row in partial.logic.rows), length)
        for partial in partials
    }
    offered = set().union(*speeds.values())
    known = _best_speeds(((row.size, row.efficiency) for row in base.rows if row.size[:length] in offered), length)
    faults: dict[Partial, list[str]] = {}
    trusted, unsettled = [], []
    for partial, own in speeds.items():
        if partial.efficiency_scale is not None:
            trusted.append(own)
        elif own.keys().isdisjoint(known):
            unsettled.append(partial)
        elif fault := _unit_fault(partial, own, known, base.path):
            faults[partial] = [fault]
        else:
            trusted.append(own)
    if unsettled and len(partials) > 1:
        typical = _typical(speeds[partial] for partial in unsettled) | _typical(trusted)
        for partial in unsettled:
            if fault := _unit_fault(partial, speeds[partial], typical, "the other partials"):
                faults[partial] = [fault]
    return faults


def _unit_fault(partial: Partial, speeds: _Speeds, reference: _Speeds, whose: str) -> str | None:
    ratios = [speed / reference[size] for size, speed in speeds.items() if size in reference]
    if not ratios or 1 / _UNIT_RATIO <= (ratio := median(ratios)) <= _UNIT_RATIO:
        return None
    return (
        f"{partial.logic.path}: its efficiencies are {ratio:.3g} times those of {whose} (the median over "
        f"{len(ratios)} shared sizes), so the units differ. Give efficiency_scale for its source, or "
        "--efficiency-scale; 1 says that the units are the same."
    )
