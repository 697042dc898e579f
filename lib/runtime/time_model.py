"""An estimate of a kernel's time on a size, from its tile, its depth and its split.

It knows no data type and no instruction, so only compare estimates for one problem on one GPU.
`benchmarks/flags.py` fits the costs to measured times, and says how far they can be trusted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunemerge.gemm.call import Call
from tunemerge.gemm.size import Size
from tunemerge.library.record import SizeMapping

AUTOMATIC_SPLIT, STREAM_K = -1, 0  # in place of a split
MUCH_SLOWER = 1.4  # half way to twice the time, as factors go, since an estimate is often off by a third
_STEPS_OF_A_PIECE = 3  # the fewest that an automatic split leaves
# Of the largest usual product: MI50, MI100, one die of MI250X, MI300X, MI350X, and the Radeon cards.
_CU_COUNTS = {
    "gfx906": 60,
    "gfx908": 120,
    "gfx90a": 110,
    "gfx942": 304,
    "gfx950": 256,
    "gfx1030": 80,
    "gfx1100": 96,
    "gfx1101": 60,
    "gfx1102": 32,
    "gfx1200": 32,
    "gfx1201": 64,
}
# What one CU of a recent GPU does in a second. They only set the scale of `estimated_seconds`.
_MULTIPLY_ADDS_OF_TWO_BYTES, _BYTES_MOVED = 1e12, 15e9
_USUAL_KERNEL = SizeMapping(macro_tile=(128, 128, 1), depth_u=64, stream_k=1)
_MI300A_CU_COUNT, _OTHER_CU_COUNT = 228, 64


class Costs(NamedTuple):
    """Each in the time that one CU takes for one multiply-add."""

    load: float  # of an element of A or B
    wait: float  # in each step of the loop over K
    store: float  # of an element of a tile
    launch: float
    reduction: float  # of an element of one piece of a split


FITTED = Costs(load=45, wait=55_000, store=110, launch=2_800_000, reduction=510)


def usual_cu_count(architecture: str, is_apu: bool = False) -> int:
    """The CU count to assume where none is stated."""
    if is_apu and architecture == "gfx942":
        return _MI300A_CU_COUNT
    return _CU_COUNTS.get(architecture, _OTHER_CU_COUNT)


def estimated_time(
    sizes: ArrayLike, tiles: ArrayLike, depths: ArrayLike, splits: ArrayLike, cu_count: int, costs: Costs = FITTED
) -> NDArray[np.float64]:
    """The time, in the unit of `Costs`. The last axis of `sizes` is M, N, batch and K, and that of `tiles` M and N.

    The other axes broadcast, so one call can rank many kernels on many sizes.
    """
    m, n, batch, k = np.moveaxis(np.asarray(sizes, np.float64), -1, 0)
    tile_m, tile_n = np.moveaxis(np.maximum(tiles, 1.0), -1, 0)  # a handwritten kernel may state none
    depth, split = np.maximum(depths, 1.0), np.asarray(splits)
    tile_count = np.maximum(np.ceil(m / tile_m) * np.ceil(n / tile_n) * batch, 1)
    # Follows `calculateAutoGSU` in TensileLite's ContractionSolution.cpp. Stream-K also fills the idle CUs.
    filling = np.maximum(np.minimum(cu_count // tile_count, k // (depth * _STEPS_OF_A_PIECE)), 1)
    pieces = np.where(split > 0, split, filling)
    rounds = tile_count * pieces / cu_count
    rounds = np.where(split == STREAM_K, np.maximum(rounds, 1), np.ceil(rounds))  # it shares the last round out
    steps = np.ceil(k / pieces / depth)
    # Loads run beside the arithmetic, so the slower of the two counts. In a small tile that is the loads.
    step = depth * np.maximum(tile_m * tile_n, costs.load * (tile_m + tile_n))
    # While one tile waits, a CU works on its others.
    loop = steps * np.maximum(rounds * step, step + costs.wait) + rounds * costs.store * tile_m * tile_n
    reduction = costs.launch + costs.reduction * pieces * m * n * batch / cu_count
    time: NDArray[np.float64] = costs.launch + loop + np.where(pieces > 1, reduction, 0)
    return time


def split_of(mapping: SizeMapping) -> int:
    """A solution's split, as `estimated_time` takes it."""
    is_stream_k = mapping.stream_k or mapping.tile_processing_strategy == "StreamK"
    return STREAM_K if is_stream_k else mapping.global_split_u or 1


def cu_count_of(call: Call) -> int:
    return call.cu_count or usual_cu_count(call.architecture, call.is_apu)


def bytes_moved(sizes: ArrayLike, call: Call) -> NDArray[np.float64]:
    """The bytes of A, B and D."""
    m, n, batch, k = np.moveaxis(np.asarray(sizes, np.float64), -1, 0)
    of_a, of_b, of_d = call.element_bytes
    moved: NDArray[np.float64] = batch * (m * k * of_a + k * n * of_b + m * n * of_d)
    return moved


def estimated_seconds(sizes: Sequence[Size], mappings: Sequence[SizeMapping | None], call: Call) -> list[float]:
    """Rough seconds for each size with its kernel, or with a usual one, to weigh the calls of a workload."""
    kernels, cu_count = [each or _USUAL_KERNEL for each in mappings], cu_count_of(call)
    tiles, depths = [each.macro_tile[:2] for each in kernels], [each.depth_u for each in kernels]
    time = estimated_time(sizes, tiles, depths, list(map(split_of, kernels)), cu_count)
    arithmetic = time * max(call.element_bytes[:2]) / 2 / _MULTIPLY_ADDS_OF_TWO_BYTES
    seconds: list[float] = np.maximum(arithmetic, bytes_moved(sizes, call) / _BYTES_MOVED / cu_count).tolist()
    return seconds
