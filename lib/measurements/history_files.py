"""The Parquet files of a history: reading, searching and writing them. PyArrow is slow to import.

Arrays go in and out as buffers, since PyArrow's own conversions import pandas.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from numpy.typing import NDArray

from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.model import Header
from tunemerge.measurements.calibration import Calibrated, Reading, Readings
from tunemerge.measurements.history import Key, Listing, Past, Topic, topic_in
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import FAILED, Timings
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError

FORMAT = 2
GROUP_ROWS = 1 << 18  # a reader and a writer hold about one such group at a time
_FORMAT_KEY, _SCALE_KEY = b"tunemerge.history", b"tunemerge.efficiency_scale"
_COLUMNS = (*Topic._fields, "size", "kernel", "value", "unit", "figure", "source", "run", "correction")
_NUMBERS = ("value", "figure", "correction")
_TEXTS = [name for name in _COLUMNS if name not in _NUMBERS]
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema([pa.field(name, pa.float64() if name in _NUMBERS else _TEXT, nullable=False) for name in _COLUMNS])
_SCHEMAS = {b"1": _SCHEMA.remove(_COLUMNS.index("correction")), b"2": _SCHEMA}  # format 1 has corrected figures
_REMEDY = "Restore it, or move it out of the history."
_FOREIGN = f"is not a file of measurements that tunemerge wrote. {_REMEDY}"
GFLOPS = "GFLOPS"
FAILURE = "failed"  # stands for the unit of a kernel that gave wrong results, or refused the size
AS_IN_LOGIC = "logic"  # the unit of a row's figure, which a logic file does not record


class Measurement(NamedTuple):
    size: str
    kernel: str
    value: float
    unit: str
    figure: float  # NaN where the unit of the logic file was not known
    source: str
    run: str
    correction: float


class Wanted(NamedTuple):
    """The sizes and kernels to look for. None stands for all."""

    sizes: Container[str] | None = None
    kernels: Container[str] | None = None
    pairs: Container[tuple[str, str]] | None = None  # of a size and a kernel


class Texts(NamedTuple):
    """A column in which each distinct text stands once."""

    texts: Sequence[str]
    indices: NDArray[np.int32]

    @classmethod
    def of(cls, column: Iterable[str]) -> "Texts":
        numbers: dict[str, int] = {}
        indices = np.array([numbers.setdefault(text, len(numbers)) for text in column], np.int32)
        return cls(list(numbers), indices)

    def are_in(self, wanted: Container[str] | None) -> NDArray[np.bool_]:
        return np.array([wanted is None or text in wanted for text in self.texts], bool)[self.indices]

    def at(self, rows: NDArray[np.intp]) -> list[str]:
        return [self.texts[index] for index in self.indices[rows].tolist()]


class MeasurementBlock(NamedTuple):
    """Measurements in one unit."""

    sizes: Texts
    kernels: Texts
    values: NDArray[np.float64]
    unit: str
    figures: NDArray[np.float64]


def dump(
    topic: Topic, source: str, run: str, blocks: Iterable[MeasurementBlock], correction: float = 1, scale: float = 1
) -> bytes:
    def as_table(block: MeasurementBlock) -> Any:
        first = np.zeros(len(block.values), np.int32)
        constants = topic._asdict() | {"unit": block.unit, "source": source, "run": run}
        columns = {name: _text_array(Texts([text], first)) for name, text in constants.items()}
        columns |= {"size": _text_array(block.sizes), "kernel": _text_array(block.kernels)}
        columns |= {"value": _array(block.values, np.float64), "figure": _array(block.figures, np.float64)}
        columns["correction"] = _array(np.full(len(first), correction), np.float64)
        return pa.Table.from_arrays([columns[name] for name in _COLUMNS], schema=_SCHEMA)

    return _written((as_table(block) for block in blocks if len(block.values)), scale)


def scale_in(data: bytes) -> bytes | None:
    """The `efficiency_scale` behind a file's figures. None for format 1, and for a damaged file."""
    with suppress(InputError), _opened(data, "") as file:
        scale: bytes | None = file.metadata.metadata.get(_SCALE_KEY)
        return scale
    return None


def joined(contents: Iterable[tuple[str, bytes]]) -> bytes:
    """Several small files, each a name and its bytes, as one."""
    tables = []
    for name, data in contents:
        with _opened(data, name) as file:
            table = file.read(use_threads=False)
            if "correction" not in table.column_names:
                table = table.append_column(_SCHEMA.field("correction"), _array(np.ones(len(table)), np.float64))
            tables.append(table)
    return _written([pa.concat_tables(tables).unify_dictionaries().combine_chunks()])


def _written(tables: Iterable[Any], scale: float = 1) -> bytes:
    sink = pa.BufferOutputStream()
    # Without the stored schema, a text column is plain text to any reader.
    options = {"use_dictionary": _TEXTS, "write_statistics": False, "store_schema": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, _SCHEMA, compression="zstd", **options) as writer:
        for table in tables:
            writer.write_table(table, row_group_size=2 * GROUP_ROWS)
        writer.add_key_value_metadata({_FORMAT_KEY: str(FORMAT), _SCALE_KEY: repr(float(scale))})
    return bytes(sink.getvalue())


def _array(numbers: NDArray[Any], kind: type[Any]) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers, kind))
    return pa.Array.from_buffers(pa.from_numpy_dtype(kind), len(numbers), [None, buffer])


def _text_array(column: Texts) -> Any:
    encoded = [text.encode() for text in column.texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    texts = pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return pa.DictionaryArray.from_arrays(_array(column.indices, np.int32), texts)


def find(data: bytes, name: str, wanted: Wanted) -> list[Measurement]:
    """The wanted measurements in a file's bytes. `name` is for messages."""
    with _opened(data, name) as file:
        return [each for number in range(file.num_row_groups) for each in _in_group(file, number, wanted)]


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Any]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=_TEXTS, page_checksum_verification=True)
        _require_format(file, name)
        yield file
    except KeyError:  # it lacks a column
        raise InputError(f"{name}: {_FOREIGN}") from None
    except (pa.ArrowException, OSError, ValueError, IndexError):
        raise InputError(f"{name}: is cut off or damaged. {_REMEDY}") from None


def _require_format(file: Any, name: str) -> None:
    version = (file.metadata.metadata or {}).get(_FORMAT_KEY, b"")
    if version.isdigit() and int(version) > FORMAT:
        raise InputError(f"{name}: has format {int(version)}, which is newer than this tunemerge. Upgrade it.")
    if not (version in _SCHEMAS and file.schema_arrow.equals(_SCHEMAS[version])):
        raise InputError(f"{name}: {_FOREIGN}")


def _in_group(file: Any, number: int, wanted: Wanted) -> Iterator[Measurement]:
    """Columns are read as they are needed, so that a group with nothing to give costs little."""

    def read(*names: str) -> list[Any]:
        table = file.reader.read_row_group(number, list(map(_COLUMNS.index, names)), use_threads=False)
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    sizes = _texts(*read("size"))
    rows = np.flatnonzero(sizes.are_in(wanted.sizes))
    if not len(rows):
        return
    kernels = _texts(*read("kernel"))
    rows = rows[kernels.are_in(wanted.kernels)[rows]]
    if wanted.pairs is not None:
        count = len(kernels.texts)
        codes, indices = np.unique(
            sizes.indices[rows].astype(np.int64) * count + kernels.indices[rows], return_inverse=True
        )
        pairs = ((sizes.texts[code // count], kernels.texts[code % count]) for code in codes.tolist())
        rows = rows[np.array([pair in wanted.pairs for pair in pairs], bool)[indices]]
    if not len(rows):
        return
    value, unit, figure, source, run = read("value", "unit", "figure", "source", "run")
    values, figures = (_numbers(column, np.float64)[rows].tolist() for column in (value, figure))
    units, sources, runs = (_texts(column).at(rows) for column in (unit, source, run))
    has_corrections = file.metadata.num_columns == len(_COLUMNS)
    corrections = _shared(_numbers(read("correction")[0], np.float64)[rows]) if has_corrections else repeat(1.0)
    yield from map(Measurement, sizes.at(rows), kernels.at(rows), values, units, figures, sources, runs, corrections)


def _numbers(array: Any, kind: type[Any]) -> NDArray[Any]:
    return np.frombuffer(array.buffers()[1], kind, len(array))


def _shared(numbers: NDArray[np.float64]) -> list[float]:
    """A list with one object for equal numbers. A run has one correction, and a history millions of rows."""
    distinct, places = np.unique(numbers, return_inverse=True)
    return list(map(distinct.tolist().__getitem__, places.tolist()))


def _texts(array: Any) -> Texts:
    return Texts(array.dictionary.to_pylist(), _numbers(array.indices, np.int32))


def new_files(calibrated: Calibrated, past: Past) -> dict[str, bytes]:
    """What a merge has learnt from its partials, as files for the history, by name."""
    topic, runs = past.topic, past.runs
    readings = calibrated.readings
    written: dict[str, bytes] = {}
    seen: set[tuple[Key, float]] = set()

    def is_known(key: Key, value: float) -> bool:
        return (key, value) in seen or value in map(attrgetter("value"), calibrated.memory.get(key, ()))

    def unseen(own: Mapping[Key, Reading]) -> dict[Key, Reading]:
        found = {key: each for key, each in own.items() if not is_known(key, each.value)}
        seen.update((key, each.value) for key, each in found.items())
        return found

    for given, partial in sorted(
        zip(calibrated.given, calibrated.partials, strict=False), key=lambda both: both[0].source
    ):
        if readings and given in readings.of and partial.source in runs:
            source, run = runs[partial.source]
            timed = readings.timed[given]
            rows = unseen({key: each for key, each in readings.of[given].items() if not each.timed_as})
            # A run whose logic was saved again has another name, and the same timings.
            has_timings = bool(unseen(timed))
            if rows or has_timings:
                blocks = _blocks(partial, rows, timed if has_timings else {}, readings)
                correction = partial.correction.factor if partial.correction else 1
                data = dump(topic, source, run, blocks, correction, partial.efficiency_scale or 1)
                written.setdefault(topic.file_name(run), data)
    return written


def _blocks(
    partial: Partial, rows: Mapping[Key, Reading], timed: Mapping[Key, Reading], readings: Readings
) -> Iterator[MeasurementBlock]:
    listed = sorted(rows.items())
    for start in range(0, len(listed), GROUP_ROWS):
        own = listed[start : start + GROUP_ROWS]
        yield MeasurementBlock(
            sizes=Texts.of(spell_size(size) for (size, _), _ in own),
            kernels=Texts.of(kernel for (_, kernel), _ in own),
            values=np.array([each.value for _, each in own], np.float64),
            unit=AS_IN_LOGIC,
            figures=np.array([each.figure for _, each in own], np.float64),
        )
    if not (timed and partial.run):
        return
    ids = {reading.timed_as: kernel for (_, kernel), reading in sorted(timed.items())}
    waiting: list[Timings] = []
    cells = 0
    for size, timings in partial.run.timings.items():
        if size not in partial.held_sizes:
            waiting += timings
            cells += sum(len(each.speeds) for each in timings)
        if cells >= GROUP_ROWS:
            yield from _timed(waiting, ids, readings.length, partial)
            waiting, cells = [], 0
    if waiting:
        yield from _timed(waiting, ids, readings.length, partial)


def _timed(
    timings: list[Timings], ids: Mapping[str, str], length: int | None, partial: Partial
) -> Iterator[MeasurementBlock]:
    """`ids` has the id in logic of a kernel that the data knows by another."""
    numbers: dict[str, int] = {}
    layouts: dict[int, tuple[NDArray[np.int32], NDArray[np.intp]]] = {}  # sizes share their columns
    kernels, speeds = [], []
    for each in timings:
        if id(each.columns) not in layouts:
            own = [numbers.setdefault(ids.get(name, name), len(numbers)) for name in each.columns]
            layouts[id(each.columns)] = np.array(own, np.int32), np.array(list(each.columns.values()))
        kernel_ids, columns = layouts[id(each.columns)]
        kernels.append(kernel_ids)
        speeds.append(np.asarray(each.speeds)[columns])
    sizes = Texts.of(spell_size(each.size[:length]) for each in timings)
    cells, size_of, kernel_of = (
        np.concatenate(speeds),
        np.repeat(sizes.indices, list(map(len, speeds))),
        np.concatenate(kernels),
    )

    def block(
        chosen: NDArray[np.bool_], values: NDArray[np.float64], unit: str, figures: NDArray[np.float64]
    ) -> MeasurementBlock:
        return MeasurementBlock(
            Texts(sizes.texts, size_of[chosen]), Texts(list(numbers), kernel_of[chosen]), values, unit, figures
        )

    is_timed, has_failed = (cells > 0) & np.isfinite(cells), cells == FAILED
    values, nothing = _seven_digits(cells[is_timed]), np.full(has_failed.sum(), math.nan)
    unit = partial.run.unit * (partial.efficiency_scale or 1) if partial.run and partial.run.unit else None
    yield block(is_timed, values, GFLOPS, _seven_digits(values * unit) if unit else values * math.nan)
    yield block(has_failed, nothing, FAILURE, nothing)


def _seven_digits(numbers: NDArray[np.floating]) -> NDArray[np.float64]:
    """Speeds as `Timings.speed` gives them, without the noise of single precision."""
    numbers = numbers.astype(np.float64)
    exponents = 6 - np.floor(np.log10(numbers))
    up, down = 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)
    rounded: NDArray[np.float64] = np.round(numbers * up / down) * down / up
    return rounded


class _Sizes(Struct):
    """A size, with any leading dimensions."""

    spelt: str

    def __contains__(self, other: object) -> bool:
        return f"{other}x".startswith(f"{self.spelt}x")


def look_up(
    history: Listing, header: Header, size: Size | None, kernel: str | None, faults: Faults
) -> Iterator[Measurement]:
    topic = str(Topic.of(header))
    wanted = Wanted(_Sizes(spell_size(size)) if size else None, {kernel} if kernel else None)
    for name, location in history.locations.items():
        if topic_in(name) == topic:
            with faults.collect():
                yield from find(files.read_bytes(location), location, wanted)
