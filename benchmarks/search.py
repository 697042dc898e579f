"""Replays the search on matrices of measured times, starting from nothing, and says what it timed and what it lost.

A matrix is a CSV with a row for each kernel, a column for each size, and microseconds in its cells. A size's present
kernel is drawn at random. The last column says how often a present kernel that is the best is replaced, under noise.
"""

import argparse
import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from flags import CU_COUNTS, ONLY_JUDGED, Array, kernel_in

from tunemerge.gemm.size import Size
from tunemerge.merging.evidence import TIE_IN_ONE_RUN
from tunemerge.search.bench import typical
from tunemerge.search.method import Search, Service
from tunemerge.search.ranking import Kernel
from tunemerge.search.timings import Knowledge, Step

NOISE = 0.02


class Matrix:
    """A GPU whose times are the cells of a matrix."""

    def __init__(self, times: dict[Size, Array], presents: dict[Size, int], noise: float, seed: int) -> None:
        self.times, self.presents, self.noise, self.chance = times, presents, noise, np.random.default_rng(seed)
        self.cells: set[tuple[Size, int]] = set()

    def services(self, sizes: Sequence[Size]) -> list[Service]:
        return [Service(self.presents[size], False) for size in sizes]

    def present(self, size: Size) -> int:
        return self.presents[size]

    def usable(self, size: Size) -> list[int]:
        return np.flatnonzero(np.isfinite(self.times[size])).tolist()

    def time(self, size: Size, kernels: Sequence[int], repeats: int) -> tuple[dict[int, float], list[int]]:
        self.cells.update((size, kernel) for kernel in kernels)
        factors = np.exp(self.chance.normal(0, self.noise, (len(kernels), repeats)))
        return {each: typical(self.times[size][each] * own) for each, own in zip(kernels, factors, strict=True)}, []

    def verify(self, size: Size, kernel: int, present: int) -> Step:
        return Step.VERIFIED


def read_matrix(path: Path) -> tuple[list[Kernel], dict[Size, Array]]:
    header, *lines = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    if header[0] != "kernel" or not all(re.fullmatch(r"\d+(x\d+){3}", name) for name in header[1:]):
        return [], {}
    kernels, rows = [], []
    for number, (name, *cells) in enumerate(lines):
        if found := kernel_in(name):
            m, n, depth, split = found
            kernels.append(Kernel(str(number), name, name, (m, n), depth, split))
            rows.append([cell or "nan" for cell in cells])
    columns = zip(header[1:], np.array(rows, float).T, strict=True)
    return kernels, {tuple(map(int, name.split("x"))): own for name, own in columns if np.isfinite(own).any()}


def replay(kernels: list[Kernel], gpu: Matrix, cu_count: int) -> dict[Size, int]:
    """The kernel that each size ends with. The sizes come in a random order."""
    search = Search(gpu, Knowledge("", kernels, cu_count, lambda timings: None), TIE_IN_ONE_RUN)
    sizes = list(gpu.times)
    winners = (search.tune(sizes[at]) for at in gpu.chance.permutation(len(sizes)))
    return {winner.low: winner.kernel for winner in winners if winner}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path, nargs="+", help="files; those that are no matrix are passed over")
    parser.add_argument("--cu-count", type=int, default=104, help="of a matrix whose GPU is not known by its name")
    parser.add_argument("--runs", type=int, default=3, help="each with other draws")
    args = parser.parse_args()
    print("| Matrix | Kernels x sizes | Timed a size | Of the cells | Mean loss | Worst size | Best default replaced |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for path in args.matrices:
        kernels, times = read_matrix(path)
        if not kernels:
            continue
        cu_count = (CU_COUNTS | ONLY_JUDGED).get(path.stem, args.cu_count)
        best = {size: int(np.nanargmin(own)) for size, own in times.items()}
        losses, replaced, cells = [], [], 0
        for seed in range(args.runs):
            chance = np.random.default_rng(seed)
            drawn = {size: int(chance.choice(np.flatnonzero(np.isfinite(own)))) for size, own in times.items()}
            gpu = Matrix(times, drawn, 0, seed)
            found = replay(kernels, gpu, cu_count)
            losses += [own[found[size]] / own[best[size]] - 1 for size, own in times.items()]
            cells += len(gpu.cells)
            found = replay(kernels, Matrix(times, best, NOISE, seed), cu_count)
            replaced += [found[size] != best[size] for size in times]
        each_size = cells / args.runs / len(times)
        print(
            f"| {path.stem} | {len(kernels):,} x {len(times)} | {each_size:.0f} | {each_size / len(kernels):.1%} "
            f"| {np.mean(losses):.2%} | {max(losses):.1%} | {np.mean(replaced):.1%} of {len(replaced):,} |"
        )


if __name__ == "__main__":
    main()
