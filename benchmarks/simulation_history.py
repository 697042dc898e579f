"""What a history of ten million measurements adds to a usual night, which changes 20 files of a real tree."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "config" / "example"))

import inputs
import numpy as np
from msgspec.structs import replace
from timing import Timing, measure, median_of

from tunemerge.api import Logic, load, save
from tunemerge.gemm.size import spell_size
from tunemerge.logic.kernels import kernels_of
from tunemerge.measurements.history import Topic, run_name
from tunemerge.measurements.history_files import MeasurementBlock, Texts, dump

MEASUREMENTS, FILES_A_NIGHT, KERNELS_A_RUN, REPEATS = 10_000_000, 20, 100, 3


def write_history(folder: Path, partials: list[Logic], runs: int) -> None:
    """The hardest case: every run is for one of tonight's files, and has timed all of tonight's sizes and kernels."""
    folder.mkdir()
    chance = np.random.default_rng(runs)
    for number in range(runs):
        logic, run = partials[number % len(partials)], run_name([str(number)])
        topic, blocks = Topic.of(logic.header), _blocks(logic, MEASUREMENTS // runs // KERNELS_A_RUN, chance)
        (folder / topic.file_name(run)).write_bytes(dump(topic, f"night{number}/{logic.path}", run, blocks))


def _blocks(logic: Logic, size_count: int, chance: np.random.Generator) -> Iterator[MeasurementBlock]:
    kernels = [kernel.id for kernel in kernels_of(logic)]
    kernels = list(dict.fromkeys([*kernels, *(f"k{number:012x}" for number in range(KERNELS_A_RUN))]))[:KERNELS_A_RUN]
    speeds = {spell_size(row.size[:4]): row.efficiency for row in logic.rows}
    speeds |= {f"{number}x1x1x1": 50 for number in range(size_count - len(speeds))}
    sizes = np.arange(len(speeds), dtype=np.int32).repeat(KERNELS_A_RUN)
    values = (np.array(list(speeds.values()))[sizes] * chance.normal(1, 0.01, len(sizes))).round(4)
    in_turn = np.tile(np.arange(KERNELS_A_RUN, dtype=np.int32), len(speeds))
    yield MeasurementBlock(Texts(list(speeds), sizes), Texts(kernels, in_turn), values, "GFLOPS", values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logic", type=lambda path: Path(path).absolute(), help="rocBLAS's Logic/asm_full")
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000, 10_000], help="over which they are spread")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        first = inputs.write_night(args.logic, scratch / "first", FILES_A_NIGHT, seed=11)
        partials = [load(path) for path in sorted(first.rglob("*.yaml"))]
        started = 0

        def night(history: object) -> Timing:
            """Each has new figures for the same files, so that no merge comes from the cache and the history grows."""
            nonlocal started
            started += 1
            for logic in partials:
                rows = (replace(row, efficiency=round(row.efficiency * (1 + started / 1e4), 6)) for row in logic.rows)
                save(replace(logic, rows=tuple(rows)), logic.path)
            settings = [f"base={args.logic}", f"partials={first}", f"history={history}"]
            return measure([sys.executable, "-m", "tunemerge", "run", "--cores", 2, "--config", *settings], scratch)

        print("| History | CPU, s | Wall, s | Largest process, MiB |\n|---|--:|--:|--:|")
        for runs in (0, *args.runs):
            history = scratch / "history"
            if runs:
                shutil.rmtree(history, ignore_errors=True)
                write_history(history, partials, runs)
            run = partial(night, history if runs else "null")
            run()  # fills the cache
            cpu, wall, peak = median_of(REPEATS, run)
            print(f"| {f'In {runs:,} runs' if runs else 'None'} | {cpu:.2f} | {wall:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
