"""Untuned calls whose kernel looks badly suited: the time model takes another installed one to be much faster."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tunemerge.gemm.call import Call
from tunemerge.library.reader import Library, well_formed
from tunemerge.runtime.conditions import Conditions
from tunemerge.runtime.coverage import Covered
from tunemerge.runtime.coverage_records import Rival
from tunemerge.runtime.predicates import Sizes
from tunemerge.runtime.time_model import MUCH_SLOWER, cu_count_of, estimated_time, split_of
from tunemerge.runtime.workspace import with_usual_workspace

_CELLS = 200_000  # sizes times solutions in one step, which bounds the memory
_SAMPLES = 128


def add_rivals(lines: Iterable[Covered]) -> None:
    """Gives such lines a `rival` from the part that has their own kernel. They come with the most time first."""
    groups: dict[tuple[int, int], tuple[Call, Library, list[Covered]]] = {}
    for line in lines:
        call, part = line.runtime_call, line.choice.library
        if call and part and line.choice.index is not None and not line.match.is_tuned:
            groups.setdefault((id(call), id(part)), (call, part, []))[2].append(line)
    for call, part, own in groups.values():
        with well_formed(part.path):
            _add_rivals(own, with_usual_workspace(call), part)


def _add_rivals(lines: Sequence[Covered], call: Call, part: Library) -> None:
    sizes = np.array([line.call.size for line in lines], np.int64)
    # Few solutions are ever the best, and a sample finds them: the heaviest calls, and some of all the others.
    sample = np.concatenate([sizes[:_SAMPLES], sizes[_SAMPLES :: len(sizes) // _SAMPLES + 1]])
    shortlist, _ = _fastest(sample, call, part, sorted(part.packed))
    indices, times = _fastest(sizes, call, part, sorted(set(shortlist.tolist())))
    present = [line.choice.index or 0 for line in lines]
    leads = _times(sizes, call, _kernels(part, present)) / times
    rivals = np.flatnonzero(leads >= MUCH_SLOWER)
    tiles = _kernels(part, indices[rivals].tolist())[:, :2].tolist()
    for at, tile in zip(rivals.tolist(), tiles, strict=True):
        lines[at].rival = Rival(indices.item(at), tuple(tile), leads.item(at))


def _fastest(
    sizes: Sizes, call: Call, part: Library, indices: Sequence[int]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For each size, the solution with the least estimated time and that time, which is endless if none accepts it."""
    conditions, kernels = Conditions(part, indices), _kernels(part, indices)
    positions, times = [], []
    for chunk in np.array_split(sizes, min(len(sizes), len(sizes) * len(indices) // _CELLS + 1)):
        own = np.where(conditions.may_accept(call, chunk), _times(chunk[:, None], call, kernels), np.inf)
        positions.append(own.argmin(axis=1))
        times.append(own.min(axis=1))
    return np.array(indices)[np.concatenate(positions)], np.concatenate(times)


def _kernels(part: Library, indices: Sequence[int]) -> NDArray[np.int64]:
    """For each solution, the two sides of its tile, its depth and its split."""
    mappings = {index: part.record(index).mapping() for index in set(indices)}
    kernels = {index: (*each.macro_tile[:2], each.depth_u, split_of(each)) for index, each in mappings.items()}
    return np.array([kernels[index] for index in indices], np.int64).reshape(-1, 4)


def _times(sizes: Sizes, call: Call, kernels: NDArray[np.int64]) -> NDArray[np.float64]:
    return estimated_time(sizes, kernels[:, :2], kernels[:, 2], kernels[:, 3], cu_count_of(call))
