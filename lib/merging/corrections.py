"""What rule 9 found, as records and in words."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from tunemerge.merging.ledger import Entry
from tunemerge.merging.noise import typical
from tunemerge.util.wording import counted, first_few, listed

_NAMED_IN_A_SENTENCE = 2
_NAMED_IN_NOTES = 10


class Corrected(Struct, frozen=True, order=True):
    source: str
    factor: float
    sizes: int  # that the factor rests on

    @property
    def words(self) -> str:
        return f"corrected by {self.factor:g}, from {counted(self.sizes, 'size')}"

    @property
    def reads_percent(self) -> float:
        """By how much the source's own figures were too high."""
        return (1 / self.factor - 1) * 100

    def __str__(self) -> str:
        return (
            f"{self.source}: reads {abs(self.reads_percent):.1f}% {'high' if self.factor < 1 else 'low'} "
            f"on the same kernels and sizes, so its figures were {self.words}."
        )


class Noise(Struct, frozen=True):
    corrections: list[Corrected] = []
    differences: list[float] = []  # the fractions between two measurements of one kernel and size, once corrected

    @classmethod
    def joined(cls, each: Sequence["Noise"]) -> "Noise":
        corrections = sorted({correction for own in each for correction in own.corrections})
        return cls(corrections, sorted(difference for own in each for difference in own.differences))

    @property
    def typical_percent(self) -> float | None:
        """By how much two measurements of one thing differ, at the median. None where too few were measured twice."""
        fraction = typical(self.differences)
        return None if fraction is None else fraction * 100

    def notes(self) -> list[str]:
        return first_few(list(map(str, self.corrections)), _NAMED_IN_NOTES, "{} more partials were corrected.")

    def summary(self, entries: Iterable[Entry]) -> list[str]:
        """One line on the noise and the corrections, or none if there is nothing to tell."""
        sentences = []
        if (noise := self.typical_percent) is not None:
            gains = [gain for entry in entries if (gain := entry.gain_percent) is not None]
            within = sum(abs(gain) <= noise for gain in gains)
            count = f"; replacements within that: {within:,} of {len(gains):,}" if gains else ""
            sentences.append(f"Noise: {noise:.2f}%, from {len(self.differences):,} repeated measurements{count}.")
        if self.corrections:
            named = listed([f"{each.source} ({each.words})" for each in self.corrections], _NAMED_IN_A_SENTENCE)
            sentences.append(f"Reading high or low: {named}.")
        return [" ".join(sentences)] if sentences else []
