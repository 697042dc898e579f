"""Rule 9 for one file: each partial's correction and, with a history, the median figure of each kernel."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Row, is_measured
from tunemerge.measurements.history import Key, Memory, Recaller, Remembered
from tunemerge.measurements.noise import (
    MIN_SIZES,
    Corrected,
    Factor,
    Measured,
    Noise,
    calibrate,
    differences,
    margin_for,
)
from tunemerge.measurements.units import is_same_unit
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.offers import Estimate, Evidence
from tunemerge.merging.partials import Correction, KernelsOfMerge, Partial
from tunemerge.merging.runs import FAILED, Timings
from tunemerge.merging.screening import Screened

_ByPosition = Sequence[Kernel] | Mapping[int, Kernel]
_ROUNDING = 1e-5  # format 1 of the history has figures of six digits
_Figures = dict[Key, list[float]]


class Reading(NamedTuple):
    value: float  # as its source gave it
    figure: float  # in the file's unit, before any correction; 0 where that unit is not known
    timed_as: str = ""  # the kernel's id in the benchmark data, if the value comes from there and so is in GFLOPS


class Readings:
    """The readings of each kernel with a row in the base or a partial. A figure that repeats the base's is none."""

    def __init__(self, kernels: KernelsOfMerge, partials: Sequence[Partial], trim: bool, *, only_shared: bool) -> None:
        """To save time and memory, `only_shared` leaves out the sizes and the kernels that nobody else has."""
        base = kernels.base
        self._short = base.header.size_length
        self.length = length = self._short if trim else None
        partials = [partial for partial in partials if not partial.held]
        runs = [partial for partial in partials if partial.run]
        offers = Counter(size for each in partials for size in {row.size[:length] for row in each.logic.rows})
        base_rows = [row for row in base.rows if row.size[:length] in offers]
        rows = {partial: partial.logic.rows for partial in partials}
        if only_shared:
            offers.update(row.size[:length] for row in base_rows)
            rows = {each: tuple(row for row in own if offers[row.size[:length]] > 1) for each, own in rows.items()}
        if only_shared and not runs:  # a run may have timed any kernel
            parties = Counter(_ids(base_rows, base.kernels))
            parties.update(name for each, own in rows.items() for name in _ids(own, kernels.of(each)))
            base_rows = list(_with_shared_kernels(base_rows, base.kernels, parties))
            rows = {each: _with_shared_kernels(own, kernels.of(each), parties) for each, own in rows.items()}
        self.kernels: dict[Key, Kernel] = {}
        self.stored: dict[Key, list[float]] = {}  # the base's figures
        for row in base_rows:
            size, kernel = row.size[:length], base.kernels[row.position]
            self.kernels[size, kernel.id] = kernel
            if is_measured(row.efficiency):
                self.stored.setdefault((size, kernel.id), []).append(row.efficiency)
        self.copied: dict[Partial, dict[Row, Key]] = {partial: {} for partial in partials}
        self.of = {partial: self._of_rows(partial, rows[partial], kernels.of(partial)) for partial in partials}
        self.timed: dict[Partial, dict[Key, Reading]] = {partial: {} for partial in partials}
        if runs:
            by_size = defaultdict(list)
            for (size, _), kernel in self.kernels.items():
                by_size[size].append(kernel)
            for partial in runs:
                self._add_timings(partial, by_size)

    def shared(self, earlier: Collection[Key]) -> set[Key]:
        """What a partial has measured, and another partial or an earlier night too."""
        counts = Counter(key for own in self.of.values() for key in own)
        return {key for key, count in counts.items() if count > 1 or key in earlier}

    def _of_rows(self, partial: Partial, rows: Sequence[Row], kernels: _ByPosition) -> dict[Key, Reading]:
        found: dict[Key, Reading] = {}
        for row in rows:
            size = row.size[: self.length]
            if size[: self._short] in partial.held_sizes:
                continue
            kernel, figure = kernels[row.position], partial.efficiency(row)
            key = size, kernel.id
            self.kernels[key] = kernel
            stored = self.stored.get(key, ())
            if figure in stored or row.efficiency in stored:
                self.copied[partial][row] = key
            elif is_measured(figure) and (key not in found or figure > found[key].figure):
                found[key] = Reading(row.efficiency, figure)
        return found

    def _add_timings(self, partial: Partial, kernels: dict[Size, list[Kernel]]) -> None:
        """The data knows more than the rows: the kernels that lost, and those that failed."""
        own, copied = self.of[partial], set(self.copied[partial].values())
        for size in {row.size[: self.length] for row in partial.logic.rows}:
            if not partial.run or size[: self._short] in partial.held_sizes:
                continue
            timings = partial.run.at(size, self._short)
            for kernel in kernels.get(size, ()) if timings else ():
                key, speeds = (size, kernel.id), [(each.speed_of(kernel), each.id_of(kernel)) for each in timings]
                speed, name = max(speeds)
                if min(speeds)[0] < 0:
                    own.pop(key, None)
                    self.timed[partial][key] = Reading(FAILED, 0, min(speeds)[1])
                elif speed:
                    self.timed[partial][key] = reading = Reading(speed, partial.figure(speed), name)
                    if reading.figure and key not in copied:
                        own[key] = reading


def _ids(rows: Sequence[Row], kernels: _ByPosition) -> set[str]:
    return {kernels[position].id for position in {row.position for row in rows}}


def _with_shared_kernels(rows: Sequence[Row], kernels: _ByPosition, parties: Counter[str]) -> tuple[Row, ...]:
    return tuple(row for row in rows if parties[kernels[row.position].id] > 1)


class Calibrated(Struct, frozen=True):
    """The partials of a file as they take part, and what is known of them besides their figures."""

    partials: list[Partial]
    evidence: Evidence
    noise: Noise = Noise()
    readings: Readings | None = None
    given: list[Partial] = []  # `partials` before any correction, which is how `readings` knows them
    memory: Memory = {}
    earlier: Mapping[Key, float] = {}  # the figures that partials were held against
    settled: list[str] = []  # the partials that share enough sizes with those


def calibrate_partials(
    screened: Screened, settings: MergeSettings, pooled: Mapping[str, Factor], recaller: Recaller
) -> Calibrated:
    """`pooled` has, by a partial's name, the factor that all the files of its machine give together.

    A forced partial is taken on trust: it is not corrected, and no other is corrected by it.
    """
    partials, header, has_history = screened.partials, screened.base.header, recaller.past is not None
    compared = compared_partials(partials, settings)
    if header.kind not in TABLE_KINDS or not (compared or has_history):
        return Calibrated(partials, Evidence(partials, header.size_length))
    readings = Readings(
        screened.kernels, partials if has_history else compared, settings.trim, only_shared=not has_history
    )
    memory = recaller.recall(_keys_to_recall(readings, screened, settings)) if has_history else {}
    earlier = _earlier_figures(readings, memory)
    shared = readings.shared(earlier)
    standard = {key: median(earlier[key]) for key in shared if key in earlier}
    factors = calibrate({partial: measured_by(partial, readings, shared) for partial in compared}, standard)
    settled = {partial for partial, factor in factors.items() if factor.is_held_against_base}
    corrections = {}
    for partial in compared:
        factor = factors[partial] if partial in settled else pooled.get(partial.source, factors.get(partial))
        if factor and factor.value != 1 and len(readings.copied[partial]) < len(partial.logic.rows):
            corrections[partial] = factor
    tonight = _tonights_figures(readings, corrections, readings.kernels if has_history else shared)
    apart = {key: list(differences(earlier.get(key, ()), figures)) for key, figures in tonight.items()}
    told = {each: Corrected(each.source, factor.value, factor.sizes) for each, factor in corrections.items()}

    def as_it_takes_part(partial: Partial) -> Partial:
        is_decided = not has_history and _was_merged_before(partial, readings)
        if factor := corrections.get(partial):
            copied = frozenset(readings.copied[partial])
            partial = replace(partial, correction=Correction(factor.value, told[partial].remark, factor.margin, copied))
        if is_decided:
            partial = replace(partial, decided={row.size[: readings.length] for row in partial.logic.rows})
        return partial

    taking_part = list(map(as_it_takes_part, partials))
    estimates = _medians(readings, memory, earlier, tonight) if has_history else _shipped_low(readings, corrections)
    repeated = memory if has_history else apart if any(partial.run for partial in compared) else {}
    margin = margin_for([each for key in repeated for each in apart.get(key, ())])
    return Calibrated(
        partials=taking_part,
        evidence=Evidence(taking_part, header.size_length, estimates, margin, _failures(memory)),
        noise=Noise(list(told.values()), sorted(chain(*apart.values(), *map(_between_repeats, compared)))),
        readings=readings,
        given=partials,
        memory=memory,
        earlier=standard,
        settled=sorted(map(_name, settled)),
    )


def _was_merged_before(partial: Partial, readings: Readings) -> bool:
    """Whether the base has taken figures from this very run, and so has lost rows that showed how the run reads.

    A figure of few digits may be the same by chance.
    """
    if not (partial.run and partial in readings.of):
        return False
    copies = len(readings.copied[partial])
    shared = copies + len(readings.stored.keys() & readings.of[partial].keys())
    return shared >= MIN_SIZES and copies >= max(2, shared / 4)


def _keys_to_recall(readings: Readings, screened: Screened, settings: MergeSettings) -> Collection[Key]:
    """Under `reuse_within` a size may get any kernel of the merge, unless that has failed there."""
    if not settings.reuse_within:
        return readings.kernels
    kernels = {kernel.id for kernel in (*screened.base.kernels, *readings.kernels.values())}
    return {*readings.kernels, *product({size for own in readings.timed.values() for size, _ in own}, kernels)}


def _failures(memory: Memory) -> Iterator[Timings]:
    for (size, kernel), known in sorted(memory.items()):
        if sources := [each.source for each in known if each.value == FAILED and not each.is_held]:
            yield Timings(size, {kernel: 0}, [FAILED], "", {}, remembered_from=min(sources))


def _shipped_low(readings: Readings, corrections: Mapping[Partial, Factor]) -> dict[Key, Estimate]:
    """The estimates of the base's rows that come from a source which reads low."""
    return {
        key: Estimate(float(f"{max(readings.stored[key]) * factor.value:.6g}"), 0)
        for partial, factor in corrections.items()
        for key in readings.copied[partial].values()
        if factor.value > 1
    }


def compared_partials(partials: Iterable[Partial], settings: MergeSettings) -> list[Partial]:
    return sorted((each for each in partials if not (each.held or each.is_forced(settings))), key=_name)


def measured_by(partial: Partial, readings: Readings, keys: Collection[Key]) -> Measured:
    figures = {key: each.figure for key, each in readings.of[partial].items() if key in keys}
    return Measured(figures, len(readings.copied[partial]))


def _name(partial: Partial) -> str:
    return partial.source


def _earlier_figures(readings: Readings, memory: Memory) -> _Figures:
    """What was known before tonight. A measurement counts once, though the base or a partial may repeat it."""
    earlier = {key: [max(figures)] for key, figures in readings.stored.items()}
    if not memory:
        return earlier
    at_hand: dict[Size, float] = {}  # a figure of each size, which shows the file's unit
    again = defaultdict(set)
    for own in readings.of.values():
        for key, reading in own.items():
            again[key].add(reading.value)
            at_hand[key[0]] = max(at_hand.get(key[0], 0), reading.figure)
    for (size, _), figures in sorted(earlier.items()):
        at_hand[size] = figures[0]
    for key, known in memory.items():
        usable = (each for each in known if each.figure and not each.is_held and each.value not in again[key])
        by_value = {each.value: each.figure * each.correction for each in sorted(usable, key=astuple)}
        figures = [figure for figure in by_value.values() if is_same_unit(figure, at_hand.get(key[0], figure))]
        if figures:
            earlier[key] = figures + [figure for figure in earlier.get(key, ()) if not _is_among(figure, known)]
    return earlier


def _is_among(figure: float, known: Iterable[Remembered]) -> bool:
    return any(abs(figure - each.figure) <= figure * _ROUNDING for each in known)


def _tonights_figures(readings: Readings, corrections: Mapping[Partial, Factor], keys: Collection[Key]) -> _Figures:
    by_value: dict[Key, dict[float, float]] = defaultdict(dict)
    for partial in sorted(readings.of, key=_name):
        factor = corrections[partial].value if partial in corrections else 1
        for key, reading in readings.of[partial].items():
            if key in keys:
                by_value[key].setdefault(reading.value, reading.figure * factor)
    return {key: list(own.values()) for key, own in by_value.items()}


def _medians(readings: Readings, memory: Memory, earlier: _Figures, tonight: _Figures) -> dict[Key, Estimate]:
    medians = {}
    for key in readings.kernels:
        before, now = earlier.get(key, []), tonight.get(key, [])
        if now and before == readings.stored.get(key) and _is_among(before[0], memory.get(key, ())):
            before = []  # the base took it from a partial that is merged again, or from a source that is now held
        if figures := before + [figure for figure in now if not before or is_same_unit(figure, before[0])]:
            figure = figures[0] if len(figures) == 1 else float(f"{median(figures):.7g}")
            medians[key] = Estimate(figure, len(figures))
    return medians


def _between_repeats(partial: Partial) -> list[float]:
    """A run's own noise counts once for each of its sizes."""
    run = partial.run
    return [run.noise] * len(run.timings) if run and run.noise is not None else []
