"""What a history remembers of the kernels and sizes of one merge."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from tunemerge.gemm.size import Size, spell_size
from tunemerge.history.folder import run_in
from tunemerge.logic.model import is_measured
from tunemerge.merging.holds import Hold
from tunemerge.merging.readings import Key
from tunemerge.merging.weighing import Memory, Remembered
from tunemerge.util import cache as caching
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError

_SMALL_BYTES = 32 << 10


class _BundleKey(caching.Key, frozen=True):
    digests: list[str]


class Recaller:
    """For one logic file. It also finds out which files are bad, and which holds have an effect."""

    def __init__(
        self, history: Sequence[File], holds: Mapping[int, Hold], size_length: int, store: caching.Cache | None = None
    ) -> None:
        """`history` has the files of its topic, and `holds` those that fit it, by their number."""
        self._history, self._holds, self._length = history, holds, size_length
        self._cache = store
        self.faults = Faults()
        self.holds_used: set[int] = set()

    def recall(self, keys: Collection[Key]) -> Memory:
        from tunemerge.history.table import Wanted, find  # PyArrow is slow to import

        spelt = {(spell_size(size), kernel): (size, kernel) for size, kernel in keys}
        wanted = Wanted({size for size, _ in spelt}, {kernel for _, kernel in spelt}, spelt)
        fitting = cache(self._holds_on)
        by_run: dict[Key, dict[str, Remembered]] = defaultdict(dict)
        for name, data in self._contents() if keys else ():
            with self.faults.collect():
                for each in find(data, name, wanted):
                    key = spelt[each.size, each.kernel]
                    is_held = bool(self._holds) and self._is_held(fitting(each.source), key[0])
                    known = Remembered(each.value, each.figure if is_measured(each.figure) else 0, is_held)
                    # A run may have timed a size with several leading dimensions.
                    by_run[key][each.run] = max(known, by_run[key].get(each.run, known))
        return {key: list(own.values()) for key, own in by_run.items()}

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        """Opening a small file costs more than searching it, so the cache keeps them joined.

        They are bundled by the first digit of their run, so that a new file spoils one bundle of sixteen.
        """
        from tunemerge.history.table import joined

        bundles = defaultdict(list)
        for file in self._history:
            bundles[run_in(file.path)[0] if file.size < _SMALL_BYTES else file.path].append(file)
        for own in bundles.values():
            data = None
            if self._cache and len(own) > 1:
                with suppress(InputError):  # one by one, the good files are used and each bad one is named
                    key = _BundleKey([file.digest for file in own])
                    data = self._cache.memo(key, bytes, partial(joined, map(_content, own)))
            yield from [("", data)] if data else map(_content, own)

    def _holds_on(self, source: str) -> dict[int, Hold]:
        return {number: hold for number, hold in self._holds.items() if hold.fits_source(source)}

    def _is_held(self, holds: Mapping[int, Hold], size: Size) -> bool:
        used = {number for number, hold in holds.items() if hold.fits_size(size, self._length)}
        self.holds_used |= used
        return bool(used)


def _content(file: File) -> tuple[str, bytes]:
    return f"{file.path} in the history", file.read()
