"""What a history remembers of the kernels and sizes of one merge."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.model import is_measured
from tunemerge.logic.tree import File
from tunemerge.merging.holds import Hold
from tunemerge.merging.readings import Key
from tunemerge.merging.weighing import Memory, Remembered
from tunemerge.util.errors import Faults


class Recaller:
    """For one logic file. It also finds out which files are bad, and which holds have an effect."""

    def __init__(self, history: Sequence[File], holds: Mapping[int, Hold], size_length: int) -> None:
        """`history` has the files of its topic, and `holds` those that fit it, by their number."""
        self._history, self._holds, self._length = history, holds, size_length
        self.faults = Faults()
        self.holds_used: set[int] = set()

    def recall(self, keys: Collection[Key]) -> Memory:
        from tunemerge.history.table import find  # PyArrow is slow to import

        wanted = {(spell_size(size), kernel): (size, kernel) for size, kernel in keys}
        sizes, kernels = {size for size, _ in wanted}, {kernel for _, kernel in wanted}
        fitting = cache(self._holds_on)
        memory = defaultdict(list)
        for file in self._history if wanted else ():
            of_run: dict[Key, Remembered] = {}  # a run may have timed a size with several leading dimensions
            with self.faults.collect():
                for each in find(file.read(), f"{file.path} in the history", sizes, kernels):
                    key = wanted.get((each.size, each.kernel))
                    if key and (key not in of_run or each.value > of_run[key].value):
                        is_held = bool(self._holds) and self._is_held(fitting(each.source), key[0])
                        of_run[key] = Remembered(each.value, each.figure if is_measured(each.figure) else 0, is_held)
            for key, remembered in of_run.items():
                memory[key].append(remembered)
        return dict(memory)

    def _holds_on(self, source: str) -> dict[int, Hold]:
        return {number: hold for number, hold in self._holds.items() if hold.fits_source(source)}

    def _is_held(self, holds: Mapping[int, Hold], size: Size) -> bool:
        used = {number for number, hold in holds.items() if hold.fits_size(size, self._length)}
        self.holds_used |= used
        return bool(used)
