"""A file's distinct lines, and what only all of them together show: which are cut off, and which tell a call again."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tunemerge.formats.log_lines import Layer, LineEnding, Logged
from tunemerge.gemm.size import Size


@dataclass(eq=False, slots=True)
class DistinctLine:
    """A command, a record or a row, with the number of lines that are equal to it."""

    logged: Logged
    line: int
    repeats: int = 0
    further: int = 0  # repeats, if the numbers before those lines are counts

    @property
    def count(self) -> int:
        return self.repeats * self.logged.times


def cut_off(entries: list[DistinctLine]) -> set[DistinctLine]:
    """A short command may have been typed so. Among a runtime's whole lines, it has lost its end."""
    whole = {entry.logged.options for entry in entries if entry.logged.ending == LineEnding.WHOLE}
    if not whole:
        return set()
    # In hipBLASLt's lines the solution and the activation come after the types.
    starts = {
        options[:end]
        for options in whole
        if "solutionindex" in options and "activationtype" in options
        for end in range(options.index("activationtype"))
    }
    return {
        entry
        for entry in entries
        if entry.logged.ending == LineEnding.EARLY
        or (entry.logged.ending == LineEnding.WHOLE and entry.logged.options[:-1] in starts)
    }


def logged_twice(entries: list[DistinctLine]) -> set[tuple[DistinctLine, Size]]:
    """The calls that another layer of the same log has too. Of each size, the layer with the most calls counts.

    Layers differ in what else they say of a call, and in which calls they leave out.
    """
    if len({entry.logged.layer for entry in entries} - {None}) < 2:
        return set()
    layered = [
        (entry, layer, call) for entry in entries if (layer := entry.logged.layer) for call in entry.logged.calls
    ]
    totals: dict[object, Counter[Layer]] = defaultdict(Counter)
    for entry, layer, call in layered:
        totals[call.library, call.size][layer] += entry.count
    fullest = {key: max(Layer, key=own.__getitem__) for key, own in totals.items()}
    return {(entry, call.size) for entry, layer, call in layered if layer != fullest[call.library, call.size]}
