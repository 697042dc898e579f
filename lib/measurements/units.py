"""Bringing partials into the unit of their file, where their benchmark data shows how.

A unit is the figure for one GFLOPS. A run gives its partial's unit exactly. The base records none, so its figures tell.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from statistics import median_low

from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Logic, Row, is_measured
from tunemerge.merging.ledger import MAX_RATIO, Remark
from tunemerge.merging.partials import UNIT_RATIO, Partial, best_speeds, speeds_of, typical_speeds
from tunemerge.merging.runs import BenchmarkRun
from tunemerge.util.wording import counted, listed

_GFLOPS = 1.0
_SOURCES_NAMED = 2


def in_one_unit(base: Logic, partials: Sequence[Partial]) -> list[Partial]:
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
    """In GFLOPS. The data comes first, since a figure for each MHz has only two decimals."""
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
    """Those of the base and, for other sizes, those of the partials whose unit is taken as it comes."""

    def __init__(self, base: Logic, others: Sequence[Partial]) -> None:
        self._base, self._length = base, base.header.size_length
        self._in_base = best_speeds(((row.size, row.efficiency) for row in base.rows), self._length)
        self._of_others = typical_speeds(speeds_of(each, self._length) for each in others)
        self._others, self._kernels = others, kernels_of(base)

    def shares_sizes(self, speeds: Mapping[Row, float]) -> bool:
        return any(row.size[: self._length] in self._in_base for row in speeds)

    def unit_for(self, run: BenchmarkRun, speeds: Mapping[Row, float]) -> float | None:
        """The unit in which the run's rows belong in the file. None if nothing shows it."""
        by_size = best_speeds(((row.size, speed) for row, speed in speeds.items()), self._length)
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
    """For partials that nothing ties to the file: that of the others, or GFLOPS if they differ among themselves."""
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
    """As for GFLOPS per MHz, which is GFLOPS / 2200 on a GPU with that clock."""
    if unit == _GFLOPS:
        return "GFLOPS"
    return f"GFLOPS / {float(f'{1 / unit:.3g}'):g}" if unit < 1 else f"GFLOPS x {float(f'{unit:.3g}'):g}"
