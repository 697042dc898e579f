"""A history's folder, and what it remembers of the kernels and sizes of one merge."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tunemerge.gemm.datatypes import TENSILE, TENSILELITE
from tunemerge.gemm.problem import problem_key, resolve
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.kernels import canonical
from tunemerge.logic.model import DEFAULT_METRIC, Header, is_measured
from tunemerge.merging.holds import Hold
from tunemerge.merging.runs import FAILED
from tunemerge.util import cache as caching
from tunemerge.util import files
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import listed

_STEM = r"\w+-\w+-\w+-[0-9a-f]{16}"
_NAME = re.compile(rf"{_STEM}\.parquet", re.ASCII)
DECIDED = "_decided"  # pandas passes over a folder whose name starts so
_DECIDED_PATH = re.compile(rf"(?:.*/)?({DECIDED}/[0-9a-f]{{16}}/{_STEM}\.json)", re.ASCII)
_NAMES_SHOWN = 3
_SMALL_BYTES = 32 << 10


class Topic(NamedTuple):
    """The columns that say which logic file a measurement is for, whatever that file is called."""

    hardware: str
    problem: str
    table: str

    @classmethod
    def of(cls, header: Header) -> "Topic":
        details = [f"{header.cu_count}cu" if header.cu_count else "", "apu" if header.is_apu else ""]
        hardware = "_".join(filter(None, [header.revision, *details, *header.real_chips]))
        table = header.kind if header.metric == DEFAULT_METRIC else f"{header.kind}_{header.metric}"
        return cls(*(re.sub(r"\W", "_", text, flags=re.ASCII) for text in (hardware, _problem_name(header), table)))

    def __str__(self) -> str:
        return "-".join(self)

    def file_name(self, run: str) -> str:
        return f"{self}-{run}.parquet"


def _problem_name(header: Header) -> str:
    """Such as NT_HHS_1f2e3d4c. The digits stand for all that tells one problem type from another."""
    problem = resolve(header.problem, header.dialect)
    transposes = "".join("T" if problem[key] else "N" for key in ("TransposeA", "TransposeB"))
    known = TENSILE if header.dialect == "tensile" else TENSILELITE
    types = "".join(known[problem[key]].letter for key in ("DataType", "DestDataType", "ComputeDataType"))
    settings = canonical(dict(problem_key(header.problem, header.dialect)))
    whole = msgspec.json.encode([header.dialect, header.fp16_alt, header.fp16_alt_round, settings])
    return f"{transposes}_{types}_{files.digest(whole)[:8]}"


def run_name(digests: Iterable[str]) -> str:
    """A run's name, from the digests of its partial and its data. So it is the same wherever it is merged."""
    return files.digest("".join(digests).encode())[:16]


def topic_in(file_name: str) -> str:
    return os.path.basename(file_name).rpartition("-")[0]


def run_in(file_name: str) -> str:
    return file_name.rpartition("-")[2].removesuffix(".parquet")


class Listing(NamedTuple):
    locations: dict[str, str]  # by the file's name. One that lies in two subfolders counts once
    notes: list[str]
    decided: dict[str, str]  # the locations in `DECIDED`, by their path from there on


def list_history(folder: str) -> Listing:
    """A history that is not there yet is empty."""
    if not os.path.lexists(folder):
        return Listing({}, [], {})
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: is not a folder. Give a folder as the history.")
    locations: dict[str, str] = {}
    decided: dict[str, str] = {}
    strays = []
    for path, location in files.list_files(folder).items():
        if _NAME.fullmatch(name := os.path.basename(path)):
            locations.setdefault(name, location)
        elif match := _DECIDED_PATH.fullmatch(path):
            decided.setdefault(match[1], location)
        elif name.endswith(".parquet"):
            strays.append(path)
    note = f"Passed over files in the history that lack the name that tunemerge gave: {listed(strays, _NAMES_SHOWN)}."
    return Listing(dict(sorted(locations.items())), [note] if strays else [], dict(sorted(decided.items())))


def add_to(folder: str, new_files: Iterable[Path], base: str) -> None:
    """Copies a night's files into the history. It needs no lock. `base` is the digest of the night's base."""
    known = list_history(folder).locations
    for path in new_files:
        data, is_measurements = path.read_bytes(), path.suffix == ".parquet"
        place = Path(known.get(path.name) or Path(folder, *(() if is_measurements else (DECIDED, base)), path.name))
        earlier = place.read_bytes() if place.exists() else None
        if earlier is None or (earlier != data and (not is_measurements or _is_rescaled(earlier, data))):
            files.write_atomically(place, data, durable=True)


def _is_rescaled(earlier: bytes, data: bytes) -> bool:
    """Whether a run is merged again with another `efficiency_scale`, so that its earlier figures were wrong."""
    from tunemerge.measurements.history_files import scale_in  # PyArrow is slow to import

    return scale_in(earlier) not in (None, scale_in(data))


Key = tuple[Size, str]  # a size as its rows compete, and a kernel's id


class Remembered(Struct, frozen=True, order=True, gc=False):
    value: float  # as its source gave it, or `FAILED`
    figure: float  # in the file's unit; 0 where that unit was not known
    correction: float  # of its source, on its night
    source: str
    is_held: bool


Memory = Mapping[Key, Sequence[Remembered]]


class Past(Struct, frozen=True):
    """All that a history adds to what the merge of one file depends on."""

    topic: Topic
    history: list[File]  # the files of that topic
    holds: dict[int, Hold]  # those that fit the file, by their number
    runs: dict[str, tuple[str, str]]  # by partial, its source and its run as the history will have them
    decided: list[File] = []  # what nights on other bases decided, for that topic
    place: str = ""  # the working directory, where that decides what a hold covers


class _BundleKey(caching.Key, frozen=True):
    digests: list[str]


class Recaller:
    """Reads the past of one logic file. It also finds out which files are bad, and which holds have an effect."""

    def __init__(self, past: Past | None, size_length: int, store: caching.Cache | None = None) -> None:
        self.past, self._length, self._cache = past, size_length, store
        self._history, self._holds = (past.history, past.holds) if past else ([], {})
        self.faults = Faults()
        self.holds_used: set[int] = set()

    @property
    def skipped(self) -> dict[str, list[str]]:
        return {"the history": self.faults.messages} if self.faults.messages else {}

    def recall(self, keys: Collection[Key]) -> Memory:
        from tunemerge.measurements.history_files import FAILURE, Wanted, find  # PyArrow is slow to import

        spelt = {(spell_size(size), kernel): (size, kernel) for size, kernel in keys}
        wanted = Wanted({size for size, _ in spelt}, {kernel for _, kernel in spelt}, spelt)
        fitting = cache(self._holds_on)
        memory: dict[Key, list[Remembered]] = defaultdict(list)
        for name, data in self._contents() if keys else ():
            by_run: dict[tuple[Key, str, bool], Remembered] = {}  # a run lies in one file
            with self.faults.collect():
                for each in find(data, name, wanted):
                    key = spelt[each.size, each.kernel]
                    is_held = bool(self._holds) and self._is_held(fitting(each.source), key[0])
                    value = FAILED if each.unit == FAILURE else each.value
                    figure = each.figure if is_measured(each.figure) else 0
                    known = Remembered(value, figure, each.correction, each.source, is_held)
                    # A run may have timed a size with several leading dimensions.
                    run = key, each.run, value == FAILED
                    by_run[run] = max(known, by_run[run]) if run in by_run else known
            for (key, _, _), known in by_run.items():
                memory[key].append(known)
        return dict(memory)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        """Opening a small file costs more than searching it, so the cache keeps them joined.

        They are bundled by the first digit of their run, so that a new file spoils one bundle of sixteen.
        """
        from tunemerge.measurements.history_files import joined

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
