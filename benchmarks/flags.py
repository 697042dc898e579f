"""Fits the time model to measured times, and judges its flags on each GPU with costs that were fitted on the others.

A matrix is a CSV with a row for each kernel, a column for each size, and microseconds in its cells. In a made-up
change of a table, a size goes from the kernel of one row to that of another, as when a row is added or removed.
"""

import argparse
import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunemerge.runtime.time_model import FITTED, MUCH_SLOWER, Costs, estimated_time

Array = NDArray[Any]
CU_COUNTS = {"mi250x-hhs-nn": 110, "mi100-sgemm-nn": 120, "vega20-hgemm-nn": 60}
# These are judged, but teach nothing: the first has one tile, and the second grouped kernels that are not Tensile's.
ONLY_JUDGED = {"gfx906-step1-nn": 60, "gfx950-moe-run1": 256}
DRAWS = 20_000  # for each matrix
WINNERS_WITHIN = 1.03  # noise can make any of these a row's kernel
SLOWER, FAR_SLOWER = 1.2, 2
START = Costs(load=32, wait=65_536, store=32, launch=1_000_000, reduction=256)
FACTORS = (2, 2, 2, 2, 1.41, 1.41, 1.19)
M_N_K = [0, 1, 3]


class Changes(NamedTuple):
    """Made-up changes on one GPU. A pair is the old and the new."""

    cu_count: int
    sizes: Array
    rows: tuple[Array, Array]
    kernels: tuple[Array, Array]  # the tile's two sides, the depth and the split
    slowdowns: Array  # as measured

    def estimated_slowdowns(self, costs: Costs) -> Array:
        old, new = (
            estimated_time(self.sizes, each[:, :2], each[:, 2], each[:, 3], self.cu_count, costs)
            for each in self.kernels
        )
        return new / old

    def flagged_by_shape(self) -> Array:
        """The rule to beat: a row that is far from the size in shape, or a much smaller tile."""
        old_far, new_far = (np.maximum(row / self.sizes, self.sizes / row)[:, M_N_K].max(axis=1) for row in self.rows)
        old_area, new_area = (np.minimum(self.sizes[:, :2], each[:, :2]).prod(axis=1) for each in self.kernels)
        flagged: Array = (new_far >= np.maximum(8, 2 * old_far)) | (4 * new_area <= old_area)
        return flagged


def kernel_in(name: str) -> list[int] | None:
    split = re.search(r"_(?:GSU|kb)(\d+)", name)
    tile = re.search(r"(?:^MT|_t)(\d+)x(\d+)x(\d+)", name)
    if not tile:
        return None
    m, n, depth = map(int, tile.groups())
    sides = [m, n] if name.startswith("MT") else [n, m]  # FlyDSL names the tokens first
    return [*sides, depth, int(split[1]) if split else 1]


def made_up_changes(path: Path, cu_count: int) -> Changes:
    header, *lines = csv.reader(path.read_text().splitlines())
    lines = [line for line in lines if kernel_in(line[0])]
    sizes = np.array([name.split("x") for name in header[1:]], float)
    kernels = np.array([kernel_in(line[0]) for line in lines])
    times = np.array([[cell or "nan" for cell in line[1:]] for line in lines], float)
    winners = [np.flatnonzero(column <= WINNERS_WITHIN * np.nanmin(column)) for column in times.T]
    chance = np.random.default_rng(0)
    size, old_row, new_row = chance.integers(len(sizes), size=(3, DRAWS))
    old, new = (np.array([chance.choice(winners[row]) for row in rows]) for rows in (old_row, new_row))
    slowdowns = times[new, size] / times[old, size]
    # A size that gets a row of its own was measured, and needs no flag.
    kept = (new_row != old_row) & (new_row != size) & (new != old) & np.isfinite(slowdowns)
    rows = sizes[old_row[kept]], sizes[new_row[kept]]
    return Changes(cu_count, sizes[size[kept]], rows, (kernels[old[kept]], kernels[new[kept]]), slowdowns[kept])


def fit(gpus: Sequence[Changes]) -> Costs:
    """Changes one cost at a time, by ever smaller factors. A cost that the data say nothing about keeps its start."""

    def error(costs: Costs) -> float:
        misses = (np.log(gpu.estimated_slowdowns(costs) / gpu.slowdowns) for gpu in gpus)
        return sum(np.minimum(miss**2, 1).mean() for miss in misses)  # capped, since some timings are stalls

    best = START
    for factor in FACTORS:
        for name in Costs._fields:
            tries = (best._replace(**{name: getattr(best, name) * each}) for each in (1, factor, 1 / factor))
            best = min(tries, key=error)
    return best


def scores(flagged: Array, slowdowns: Array) -> str:
    """The flags, how many of them are real slow-downs, and how many of the slow-downs and the large ones they catch."""
    shares = (slowdowns[flagged] > SLOWER, flagged[slowdowns > SLOWER], flagged[slowdowns > FAR_SLOWER])
    return " | ".join([f"{flagged.sum():,}", *(f"{each.mean():.1%}" if len(each) else "" for each in shares)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, help="the folder of the matrices")
    folder = parser.parse_args().timings
    matrices = CU_COUNTS | ONLY_JUDGED
    if missing := [name for name in matrices if not (folder / f"{name}.csv").is_file()]:
        parser.error(f"{folder} has no {missing[0]}.csv. Give the folder of the timing matrices.")
    gpus = {name: made_up_changes(folder / f"{name}.csv", cu_count) for name, cu_count in matrices.items()}
    results = {}
    for name, gpu in gpus.items():
        others = [gpus[other] for other, cu_count in CU_COUNTS.items() if cu_count != gpu.cu_count]  # Vega 20 is gfx906
        by_model = gpu.estimated_slowdowns(fit(others)) >= MUCH_SLOWER
        results[name] = np.array([gpu.slowdowns, gpu.flagged_by_shape(), by_model])
    results["the first three"] = np.hstack([results[name] for name in CU_COUNTS])
    results["all five"] = np.hstack([results[name] for name in matrices])
    print("| Matrix | Changes | Over 2x | Rule | Flags | Precision | Recall over 20% | Recall over 2x |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    for name, (slowdowns, *flags) in results.items():
        for rule, flagged in zip(("shape", "model"), flags, strict=True):
            counts = f"{len(slowdowns):,} | {(slowdowns > FAR_SLOWER).sum():,}"
            print(f"| {name} | {counts} | {rule} | {scores(flagged > 0, slowdowns)} |")
    fitted = fit([gpus[name] for name in CU_COUNTS])
    print(f"\nFitted on the first three: {Costs(*map(round, fitted))}\nIn the code: {FITTED}")


if __name__ == "__main__":
    main()
