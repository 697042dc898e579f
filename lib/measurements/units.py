"""The units of figures: converting a partial's where its benchmark data shows how, and refusing any that still differ.

A unit is the figure for one GFLOPS. A run gives its partial's unit exactly. The base records none, so its figures tell.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from statistics import median, median_low

from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Row, is_measured
from tunemerge.logic.table import Table
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import MAX_RATIO, Remark
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import BenchmarkRun
from tunemerge.merging.screening import Screened
from tunemerge.util.wording import counted, listed

UNIT_RATIO = 10  # figures that lie further apart, at the median, are in different units
_GFLOPS = 1.0
_Speeds = dict[Size, float]
_SOURCES_NAMED = 2


def in_one_unit(screened: Screened, settings: MergeSettings) -> Screened:
    """Brings the partials into the unit of their file, and leaves out each that stays in another."""
    partials = _converted(screened.base, screened.partials)
    compared = [each for each in partials if not each.held and not each.is_forced(settings)]
    return screened._replace(partials=partials).without(_in_other_units(screened.base, compared))


def is_same_unit(first: float, second: float) -> bool:
    return first <= second * UNIT_RATIO and second <= first * UNIT_RATIO


def _converted(base: Table, partials: Sequence[Partial]) -> list[Partial]:
    """A partial without data, or whose source states a scale, stays as it is."""
    runs = {each: each.run for each in partials if each.run and each.efficiency_scale is None and not each.held}
    if not runs:
        return list(partials)
    figures = _Figures(base, [each for each in partials if each not in runs and not each.held])
    speeds = {partial: _row_speeds(partial, run) for partial, run in runs.items()}
    units = {each: figures.unit_for(run, speeds[each]) for each, run in runs.items()}
    common = _common_unit(list(filter(None, units.values())), [run.unit for run in runs.values() if run.unit])
    converted = {}
    for partial, run in runs.items():
        if unit := units[partial]:
            converted[partial] = _in_unit(partial, run, speeds[partial], unit)
        elif run.unit and common and not _agree(run.unit / common) and not figures.shares_sizes(speeds[partial]):
            converted[partial] = _in_unit(partial, run, speeds[partial], common)
    return [converted.get(partial, partial) for partial in partials]


def notes_on_units(path: str, partials: Iterable[Partial]) -> list[str]:
    sources = defaultdict(list)
    for partial in partials:
        if partial.conversion:
            sources[str(partial.conversion)].append(partial.source)
    return [
        f"{path}: by their benchmark data, the figures of {counted(len(own), 'partial')} were {conversion}: "
        f"{listed(sorted(own), _SOURCES_NAMED)}."
        for conversion, own in sorted(sources.items())
    ]


def _row_speeds(partial: Partial, run: BenchmarkRun) -> dict[Row, float]:
    """Each row's GFLOPS. The data comes first, since a figure for each MHz has only two decimals."""
    logic = partial.logic
    kernels = kernels_of(logic)
    speeds = {}
    for row in logic.rows:
        timed = [each.reported(kernels[row.position]) for each in run.at(row.size, logic.header.size_length)]
        speed = max(timed, default=0)
        if speed <= 0 and run.unit:
            speed = row.efficiency / run.unit
        if is_measured(speed):
            speeds[row] = speed
    return speeds


class _Figures:
    """The figures of the base and, for other sizes, of the partials whose unit is taken as it comes."""

    def __init__(self, base: Table, others: Sequence[Partial]) -> None:
        self._base, self._length = base, base.header.size_length
        self._in_base = _best_speeds(((row.size, row.efficiency) for row in base.rows), self._length)
        self._of_others = _typical_speeds(_speeds_of(each, self._length) for each in others)
        self._others, self._kernels = others, base.kernels

    def shares_sizes(self, speeds: Mapping[Row, float]) -> bool:
        return any(row.size[: self._length] in self._in_base for row in speeds)

    def unit_for(self, run: BenchmarkRun, speeds: Mapping[Row, float]) -> float | None:
        """The unit in which the run's rows belong in the file. None if nothing shows it."""
        by_size = _best_speeds(((row.size, speed) for row, speed in speeds.items()), self._length)
        shared = _seeming_unit(self._in_base, by_size) or _seeming_unit(self._of_others, by_size)
        if shared is None:
            alike = self._unit_of_alike_sizes(by_size)
            is_far_off = run.unit and alike and not _agree(run.unit / alike, MAX_RATIO)
            return _GFLOPS if is_far_off and alike and _agree(alike) else None
        if run.unit and _agree(run.unit / shared):
            return run.unit
        retimed = self._unit_of_retimed_rows(run)
        if not (retimed or self.shares_sizes(speeds) or _agree(shared)):
            return self._unit_of_retimed_partials(run)
        if run.unit and retimed:
            rest = self._unit_of_alike_sizes(by_size) or self._unit_of_other_sizes(by_size)
            if rest and _agree(run.unit / rest):
                return run.unit  # the shared rows are the odd ones in their file
        return _GFLOPS if _agree(shared) else retimed

    @cached_property
    def _measured_rows(self) -> dict[Size, list[Row]]:
        rows = defaultdict(list)
        for row in self._base.rows:
            if is_measured(row.efficiency):
                rows[row.size[: self._length]].append(row)
        return rows

    def _unit_of_retimed_rows(self, run: BenchmarkRun) -> float | None:
        return _middle(
            row.efficiency / speed
            for size, own in run.timings.items()
            for row in self._measured_rows.get(size, ())
            for timings in own
            if (speed := timings.speed_of(self._kernels[row.position])) > 0
        )

    def _unit_of_retimed_partials(self, run: BenchmarkRun) -> float | None:
        """A run of `retune` times the kernels of other partials, where the base may have no figure at all."""
        return _middle(
            figure / speed
            for other, kernels in zip(self._others, self._kernels_of_others, strict=True)
            for row in other.logic.rows
            for timings in run.timings.get(row.size[: self._length], ())
            if is_measured(figure := other.efficiency(row)) and (speed := timings.speed_of(kernels[row.position])) > 0
        )

    @cached_property
    def _kernels_of_others(self) -> list[list[Kernel]]:
        return [kernels_of(each.logic) for each in self._others]

    @cached_property
    def _by_scale(self) -> dict[Size, list[Size]]:
        sizes = defaultdict(list)
        for size in self._in_base:
            sizes[_scale_of(size)].append(size)
        return sizes

    def _unit_of_alike_sizes(self, speeds: Mapping[Size, float]) -> float | None:
        own = {_scale_of(size): speed for size, speed in sorted(speeds.items())}
        return _middle(
            self._in_base[other] / speed
            for scale, speed in own.items()
            for other in self._by_scale.get(scale, ())
            if other not in speeds
        )

    def _unit_of_other_sizes(self, speeds: Mapping[Size, float]) -> float | None:
        figure = _middle(figure for size, figure in self._in_base.items() if size not in speeds)
        return figure and figure / median_low(speeds.values())


def _scale_of(size: Size) -> Size:
    """The same for sizes whose numbers lie within four times of each other, and so have speeds of one order."""
    return tuple(number.bit_length() // 2 for number in size)


def _seeming_unit(figures: Mapping[Size, float], speeds: Mapping[Size, float]) -> float | None:
    return _middle(figures[size] / speed for size, speed in speeds.items() if size in figures)


def _middle(values: Iterable[float]) -> float | None:
    listed_values = list(values)
    return median_low(listed_values) if listed_values else None


def _agree(ratio: float, limit: float = UNIT_RATIO) -> bool:
    return 1 / limit <= ratio <= limit


def _common_unit(settled: Sequence[float], own: Sequence[float]) -> float | None:
    """The unit of partials that nothing ties to the file: the others', or GFLOPS if they differ."""
    if settled:
        return median_low(settled)
    return _GFLOPS if own and not _agree(max(own) / min(own)) else None


def _in_unit(partial: Partial, run: BenchmarkRun, speeds: Mapping[Row, float], unit: float) -> Partial:
    if unit == run.unit:
        return replace(partial, efficiency_scale=1)
    rows = tuple(
        replace(row, efficiency=float(f"{speeds[row] * unit:.7g}")) if row in speeds else row
        for row in partial.logic.rows
    )
    how = (
        Remark.UNIT_CONVERTED.made(_spell(run.unit), _spell(unit))
        if run.unit
        else Remark.UNIT_FILLED_IN.made(_spell(unit))
    )
    return replace(
        partial,
        logic=replace(partial.logic, rows=rows),
        run=replace(run, unit=unit),
        efficiency_scale=1,
        conversion=how,
    )


def _spell(unit: float) -> str:
    """A unit in words. GFLOPS per MHz is GFLOPS / 2200 on a GPU with that clock."""
    if unit == _GFLOPS:
        return "GFLOPS"
    return f"GFLOPS / {float(f'{1 / unit:.3g}'):g}" if unit < 1 else f"GFLOPS x {float(f'{unit:.3g}'):g}"


def _best_speeds(rows: Iterable[tuple[Size, float]], length: int) -> _Speeds:
    speeds: _Speeds = {}
    for size, speed in rows:
        if is_measured(speed) and speed > speeds.get(size[:length], 0):
            speeds[size[:length]] = speed
    return speeds


def _speeds_of(partial: Partial, length: int) -> _Speeds:
    return _best_speeds(((row.size, partial.efficiency(row)) for row in partial.logic.rows), length)


def _typical_speeds(group: Iterable[_Speeds]) -> _Speeds:
    by_size = defaultdict(list)
    for speeds in group:
        for size, speed in speeds.items():
            by_size[size].append(speed)
    return {size: median_low(values) for size, values in by_size.items()}


def _in_other_units(base: Table, partials: Sequence[Partial]) -> dict[Partial, list[str]]:
    """Compares each partial with the base or, where they share no size, with the other partials."""
    length = base.header.size_length
    speeds = {partial: _speeds_of(partial, length) for partial in partials}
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
        typical = _typical_speeds(speeds[partial] for partial in unsettled) | _typical_speeds(trusted)
        for partial in unsettled:
            if fault := _unit_fault(partial, speeds[partial], typical, "the other partials"):
                faults[partial] = [fault]
    return faults


def _unit_fault(partial: Partial, speeds: _Speeds, reference: _Speeds, whose: str) -> str | None:
    ratios = [speed / reference[size] for size, speed in speeds.items() if size in reference]
    if not ratios or _agree(ratio := median(ratios)):
        return None
    return (
        f"{partial.logic.path}: its efficiencies are {ratio:.3g} times those of {whose} (the median over "
        f"{counted(len(ratios), 'shared size')}), so the units differ. Give efficiency_scale for its source, or "
        "--efficiency-scale; 1 says that the units are the same."
    )
