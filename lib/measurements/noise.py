"""The statistics of rule 9: the factor by which a source must be corrected, and the noise that is left.

Sources are first brought into line with one another. Each group that results is then held against the base as one,
so sources that agree are never set apart by a base that has drifted.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median, median_high
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from tunemerge.measurements.units import is_same_unit
from tunemerge.merging.contest import Decision
from tunemerge.merging.ledger import Entry, MadeRemark, Outcome, Proof, Reason, Remark
from tunemerge.util.wording import counted, first_few, listed

MIN_SIZES = 5
_TOLERANCE = 0.01  # figures that differ by no more than this agree
_MAJORITY, _MINORITY = 4 / 5, 1 / 5
_STANDS_OUT = 0.03  # a source that reads so much higher than the rest, or on part of the base, is corrected too
_CLEARANCE = 3  # a difference counts once it is so many times the scatter
_NOISE_MARGIN = 1.25  # times the noise, which a lead must exceed with a history or benchmark data
_MAX_NOISE = 0.02  # more than this is rather a change of software, and must not block real gains
Place = Any  # a size; where several files are taken together, with its file
Figures = Mapping[tuple[Place, str], float]  # by place and kernel id
_Ratios = dict[Place, float]
Name = TypeVar("Name", bound=Hashable)
_NAMED_IN_A_SENTENCE = 2
_NAMED_IN_NOTES = 10
_FEWEST_OUTDONE = 3  # rows


class Measured(Struct, frozen=True):
    """What one source brings."""

    figures: Figures
    copies: int = 0  # how many of its figures are the base's own, and so are left out


class Factor(Struct, frozen=True):
    value: float  # 1.0 for a source that was compared, and needs no correction
    sizes: int  # that it rests on
    is_held_against_base: bool
    margin: float = 0  # the fraction by which a corrected figure may still be wrong


class _Shift(NamedTuple):
    factor: float = 1.0
    margin: float = 0.0


def calibrate(sources: Mapping[Name, Measured], base: Figures) -> dict[Name, Factor]:
    """The factor of each source that shares enough sizes. The order of `sources` settles only exact ties."""
    factors = {}
    for group in _groups({name: source.figures for name, source in sources.items()}):
        ratios = _against(base, group.figures())
        shift = _correction(ratios.values())
        # The base keeps the higher figure of a kernel. Against a base that has already taken a source's high
        # figures, the rest of them would all look low.
        if shift.factor > 1:
            shift = _correction([*ratios.values(), *[1.0] * sum(sources[name].copies for name in group.members)])
        shift = _against_a_mixed_base(ratios.values(), shift)
        is_held_against_base = len(ratios) >= MIN_SIZES
        if is_held_against_base or len(group.members) > 1:
            for name, (own, places) in group.members.items():
                both = own.factor * shift.factor
                value = float(f"{both:.4g}") if abs(both - 1) > _TOLERANCE else 1.0
                sizes = len({*places, *ratios}) if shift.factor != 1 else len(places)
                factors[name] = Factor(value, sizes, is_held_against_base, round(max(own.margin, shift.margin), 6))
    above = _above_the_others(sources, base)
    return factors | {name: own for name, own in above.items() if own.value < factors[name].value - _TOLERANCE}


def _above_the_others(sources: Mapping[Name, Measured], base: Figures) -> dict[Name, Factor]:
    """The sources that read higher against the base than most do. Any row of the base may come from one of the rest."""
    ratios = {name: _against(base, source.figures.items()).values() for name, source in sources.items()}
    levels = {name: median(own) for name, own in ratios.items() if len(own) >= MIN_SIZES}
    usual = median_high(levels.values()) if levels else 1
    found = {}
    for name, level in levels.items():
        scatter = _scatter(ratios[name]) / level
        if level / usual - 1 > max(_STANDS_OUT, scatter):
            found[name] = Factor(float(f"{usual / level:.4g}"), len(ratios[name]), True, round(scatter, 6))
    return found


def _scatter(ratios: Collection[float]) -> float:
    middle = median(ratios)
    return median(abs(ratio - middle) for ratio in ratios)


def _against(base: Figures, figures: Iterable[tuple[tuple[Place, str], float]]) -> _Ratios:
    return _by_size((key, figure / base[key]) for key, figure in figures if key in base)


def _by_size(ratios: Iterable[tuple[tuple[Place, str], float]]) -> _Ratios:
    """A size counts once, however many kernels were timed on it."""
    found = defaultdict(list)
    for (place, _), ratio in ratios:
        if is_same_unit(ratio, 1):
            found[place].append(ratio)
    return {place: median(own) for place, own in found.items()}


def _correction(ratios: Collection[float]) -> _Shift:
    high = sum(ratio > 1 + _TOLERANCE for ratio in ratios)
    low = sum(ratio < 1 - _TOLERANCE for ratio in ratios)
    if len(ratios) < MIN_SIZES or max(high, low) / len(ratios) < _MAJORITY:
        return _Shift()
    middle, doubt = median(ratios), _CLEARANCE * _scatter(ratios)
    return _Shift(1 / middle, doubt / middle) if abs(middle - 1) > doubt else _Shift()


def _against_a_mixed_base(ratios: Collection[float], overall: _Shift) -> _Shift:
    """The base keeps what a source that reads high has brought, so that source stands out only on the other rows."""
    high = [ratio for ratio in ratios if ratio * min(overall.factor, 1) > 1 + _STANDS_OUT]
    shift = _correction(high) if len(high) >= _MINORITY * len(ratios) else _Shift()
    return shift if shift.factor < 1 else overall


class _SourceGroup(Struct):
    """Sources on one scale."""

    members: dict[Any, tuple[_Shift, Collection[Place]]] = {}  # each with its factor, and the sizes behind that
    corrected: dict[tuple[Place, str], dict[float, float]] = {}  # by the figure as given, so that a copy counts once

    def add(self, name: object, figures: Figures, ratios: _Ratios) -> None:
        shift = _correction(ratios.values())
        self.members[name] = shift, ratios.keys()
        for key, figure in figures.items():
            self.corrected.setdefault(key, {}).setdefault(figure, figure * shift.factor)

    def figures(self) -> Iterator[tuple[tuple[Place, str], float]]:
        return ((key, median(known.values())) for key, known in self.corrected.items())

    def compare(self, figures: Figures) -> _Ratios:
        """A source that brings nothing but copies goes by those, and so is corrected as its original is."""
        shared = [(key, figure, self.corrected[key]) for key, figure in figures.items() if key in self.corrected]
        own = _by_size((key, figure / median(known.values())) for key, figure, known in shared if figure not in known)
        if len(own) >= MIN_SIZES:
            return own
        return own | _by_size((key, figure / known[figure]) for key, figure, known in shared if figure in known)


def _groups(sources: Mapping[Name, Figures]) -> Iterator[_SourceGroup]:
    """Each grows from its most typical source. In each round all join that share enough sizes with it."""
    measured_by = defaultdict(list)
    for name, figures in sources.items():
        for key in figures:
            measured_by[key].append(name)
    waiting = {name: rank for rank, name in enumerate(_most_typical_first(sources, measured_by))}
    for first in list(waiting):
        if first not in waiting:
            continue
        group = _SourceGroup()
        joining: dict[Name, _Ratios] = {first: {}}
        while joining:
            for name, ratios in joining.items():
                group.add(name, sources[name], ratios)
                del waiting[name]
            keys = {key for name in joining for key in sources[name]}
            near = {other for key in keys for other in measured_by[key] if other in waiting}
            compared = {name: group.compare(sources[name]) for name in sorted(near, key=waiting.__getitem__)}
            joining = {name: ratios for name, ratios in compared.items() if len(ratios) >= MIN_SIZES}
        yield group


def _most_typical_first(
    sources: Mapping[Name, Figures], measured_by: Mapping[tuple[Place, str], Sequence[Name]]
) -> list[Name]:
    """Of two that disagree the lower comes first, since a figure that is too high keeps faster kernels out."""
    middles = {}
    for key, names in measured_by.items():
        if len(distinct := {sources[name][key] for name in names}) > 1:
            middles[key] = median(map(math.log, distinct))

    def strangeness(name: Name) -> tuple[float, float]:
        offsets = [math.log(figure) - middles[key] for key, figure in sources[name].items() if key in middles]
        return (round(fmean(map(abs, offsets)), 9), fmean(offsets)) if offsets else (math.inf, 0)

    return sorted(sources, key=strangeness)


def differences(earlier: Sequence[float], tonight: Sequence[float]) -> Iterator[float]:
    """By what fraction each of tonight's measurements of one thing differs from the one before."""
    pairs = pairwise(dict.fromkeys([*([median(earlier)] if earlier else []), *tonight]))
    return (round(2 * abs(one - other) / (one + other), 6) for one, other in pairs if is_same_unit(one, other))


def typical(fractions: Collection[float]) -> float | None:
    """The noise, from what `differences` gives. None where there are too few to tell."""
    return median(fractions) if len(fractions) >= MIN_SIZES else None


def margin_for(fractions: Collection[float]) -> float:
    return _NOISE_MARGIN * min(typical(fractions) or 0, _MAX_NOISE)


class Corrected(Struct, frozen=True, order=True):
    source: str
    factor: float
    sizes: int  # that the factor rests on

    @property
    def remark(self) -> MadeRemark:
        return Remark.CORRECTED.made(f"{self.factor:g}", counted(self.sizes, "size"))

    @property
    def reads_percent(self) -> float:
        """By how much the source's own figures were too high."""
        return (1 / self.factor - 1) * 100

    def __str__(self) -> str:
        return (
            f"{self.source}: reads {abs(self.reads_percent):.1f}% {'high' if self.factor < 1 else 'low'} "
            f"on the same kernels and sizes. Its figures are stored as measured, and its {self.remark}."
        )


class Noise(Struct, frozen=True):
    corrections: list[Corrected] = []
    differences: list[float] = []  # the fractions between two measurements of one kernel and size, once corrected
    outdone: list[str] = []  # the sources whose rows mostly lose to nothing but stored figures

    @classmethod
    def joined(cls, each: Sequence["Noise"]) -> "Noise":
        corrections = sorted({correction for own in each for correction in own.corrections})
        apart = sorted(difference for own in each for difference in own.differences)
        return cls(corrections, apart, sorted({source for own in each for source in own.outdone}))

    @property
    def typical_percent(self) -> float | None:
        """By how much two measurements of one thing differ, at the median. None where too few were measured twice."""
        fraction = typical(self.differences)
        return None if fraction is None else fraction * 100

    def notes(self) -> list[str]:
        corrected = first_few(list(map(str, self.corrections)), _NAMED_IN_NOTES, "{} more partials were corrected.")
        return corrected + self._on_the_outdone()

    def _on_the_outdone(self) -> list[str]:
        sources = f"{counted(len(self.outdone), 'partial')} ({listed(self.outdone, _NAMED_IN_A_SENTENCE)})"
        sentence = (
            f"Most rows of {sources} lose only to stored figures, which may be stale. To time both kernels in one run, "
            "give a night's release to `tunemerge retune --outcome rejected`, with the partials as --base."
        )
        return [sentence] if self.outdone else []

    def summary(self, entries: Iterable[Entry]) -> list[str]:
        """A line on the noise and the corrections, and one on the outdone, where there is something to tell."""
        sentences = []
        if (noise := self.typical_percent) is not None:
            gains = [gain for entry in entries if (gain := entry.gain_percent) is not None]
            within = sum(abs(gain) <= noise for gain in gains)
            count = f"; replacements within that: {within:,} of {len(gains):,}" if gains else ""
            sentences.append(f"Noise: {noise:.2f}%, from {len(self.differences):,} repeated measurements{count}.")
        if self.corrections:
            sources = listed([f"{each.source} ({each.remark})" for each in self.corrections], _NAMED_IN_A_SENTENCE)
            sentences.append(f"Reading high or low: {sources}.")
        return ([" ".join(sentences)] if sentences else []) + self._on_the_outdone()


def outdone_sources(decisions: Iterable[Decision]) -> list[str]:
    rows: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for each in decisions:
        if each.outcome != Outcome.UNCHANGED:
            rows[each.offer.source] += 1
        if each.reason in (Reason.SLOWER, Reason.FASTER_AS_ESTIMATED) and each.proof == Proof.FIGURES:
            lost[each.offer.source] += 1
    return [source for source, count in lost.items() if count >= _FEWEST_OUTDONE and 2 * count > rows[source]]
