"""What a merge has learnt from each of its partials, as files for a history."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.size import spell_size
from tunemerge.history.folder import Topic
from tunemerge.history.table import GROUP_ROWS, Block, Texts, dump
from tunemerge.merging.partials import Partial
from tunemerge.merging.readings import Key, Reading, Readings
from tunemerge.merging.runs import Timings
from tunemerge.merging.weighing import Weighed

GFLOPS = "GFLOPS"
AS_IN_LOGIC = "logic"  # the unit of a row's figure, which a logic file does not record


def new_files(weighed: Weighed, topic: Topic, runs: Mapping[str, tuple[str, str]]) -> dict[str, bytes]:
    """By name. `runs` has, for each partial that may be remembered, its source and its run as the history has them."""
    readings = weighed.readings
    written: dict[str, bytes] = {}
    seen = {(key, each.value) for key, known in weighed.memory.items() for each in known}

    def unseen(own: Mapping[Key, Reading]) -> dict[Key, Reading]:
        found = {key: each for key, each in own.items() if (key, each.value) not in seen}
        seen.update((key, each.value) for key, each in found.items())
        return found

    for given, partial in sorted(zip(weighed.given, weighed.partials, strict=False), key=lambda both: both[0].source):
        if readings and given in readings.of and partial.source in runs:
            source, run = runs[partial.source]
            timed = readings.timed[given]
            rows = unseen({key: each for key, each in readings.of[given].items() if not each.timed_as})
            # A run whose logic was saved again has another name, and the same timings.
            has_timings = bool(unseen(timed))
            if rows or has_timings:
                blocks = _blocks(partial, rows, timed if has_timings else {}, readings)
                written.setdefault(topic.file_name(run), dump(topic, source, run, blocks))
    return written


def _blocks(
    partial: Partial, rows: Mapping[Key, Reading], timed: Mapping[Key, Reading], readings: Readings
) -> Iterator[Block]:
    factor = partial.correction.factor if partial.correction else None
    listed = sorted(rows.items())
    for start in range(0, len(listed), GROUP_ROWS):
        own = listed[start : start + GROUP_ROWS]
        yield Block(
            sizes=Texts.of(spell_size(size) for (size, _), _ in own),
            kernels=Texts.of(kernel for (_, kernel), _ in own),
            values=np.array([each.value for _, each in own], np.float64),
            unit=AS_IN_LOGIC,
            figures=np.array([float(f"{each.figure * factor:.6g}") if factor else each.figure for _, each in own]),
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
            yield _timed(waiting, ids, readings.length, partial)
            waiting, cells = [], 0
    if waiting:
        yield _timed(waiting, ids, readings.length, partial)


def _timed(timings: list[Timings], ids: Mapping[str, str], length: int | None, partial: Partial) -> Block:
    """`ids` has the id in logic of a kernel that the data knows by another. A kernel that failed is left out."""
    numbers: dict[str, int] = {}
    layouts: dict[int, tuple[NDArray[np.int32], NDArray[np.intp]]] = {}  # sizes share their columns
    kernels, speeds = [], []
    for each in timings:
        if id(each.columns) not in layouts:
            own = [numbers.setdefault(ids.get(name, name), len(numbers)) for name in each.columns]
            layouts[id(each.columns)] = np.array(own, np.int32), np.array(list(each.columns.values()))
        named, columns = layouts[id(each.columns)]
        kernels.append(named)
        speeds.append(np.asarray(each.speeds)[columns])
    sizes = Texts.of(spell_size(each.size[:length]) for each in timings)
    cells = np.concatenate(speeds)
    is_timed = (cells > 0) & np.isfinite(cells)
    values = _seven_digits(cells[is_timed])
    unit = partial.run.unit if partial.run and partial.run.unit else math.nan
    factor = (partial.efficiency_scale or 1) * (partial.correction.factor if partial.correction else 1)
    return Block(
        sizes=Texts(sizes.texts, np.repeat(sizes.indices, list(map(len, speeds)))[is_timed]),
        kernels=Texts(list(numbers), np.concatenate(kernels)[is_timed]),
        values=values,
        unit=GFLOPS,
        figures=values * math.nan if math.isnan(unit) else _seven_digits(values * unit * factor),
    )


def _seven_digits(numbers: NDArray[np.floating]) -> NDArray[np.float64]:
    """As `Timings.speed` gives them, without the noise of single precision."""
    numbers = numbers.astype(np.float64)
    exponents = 6 - np.floor(np.log10(numbers))
    up, down = 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)
    rounded: NDArray[np.float64] = np.round(numbers * up / down) * down / up
    return rounded
