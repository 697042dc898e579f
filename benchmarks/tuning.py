"""Tunes one day of a made-up Llama-3-8B serving log with the real hipBLASLt, and judges it on another day.

The runtime and its bench run on a stand-in for the GPU, whose times are made up. So this judges the search, and says
nothing of a real GPU's gain. The reference searches all kernels, without noise, on a sample of the second day's calls.
"""

import argparse
import csv
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

Size = tuple[int, int, int, int]
WEIGHTS = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))  # M and K
DECODE_STEPS, PREFILLS, LONGEST = 20_000, 1_200, 8192
WORKSPACE, START_SECONDS = 76 << 20, 2
TYPES = "--transA T --transB N --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --compute_type f32_r"


def serving_day(seed: int) -> Counter[Size]:
    """Decode steps have as many tokens as there are requests, and a prefill has a prompt's on top."""
    chance = random.Random(seed)
    tokens = [min(max(round(chance.lognormvariate(3.3, 0.8)), 1), 256) for _ in range(DECODE_STEPS)]
    tokens += [min(max(round(chance.lognormvariate(6.9, 1)), 16), LONGEST) for _ in range(PREFILLS)]
    return Counter((m, n, 1, k) for n in tokens for m, k in WEIGHTS)


def bench_words(size: Size) -> list[str]:
    m, n, _, k = size
    return f"-m {m} -n {n} -k {k} {TYPES}".split()


def write_log(path: Path, calls: Counter[Size]) -> None:
    path.write_text(
        "".join(f"hipblaslt-bench {' '.join(bench_words(size))}\n" * count for size, count in calls.items())
    )


class PretendGpu:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.install = args, args.rocm / "hipblaslt-7.2.4"
        self.options = ["--architecture", args.architecture, "--cu-count", str(args.cu_count)]
        gpu = {"FOLDER": args.rocm, "ARCH": args.architecture, "CUS": args.cu_count}
        self.variables = os.environ | {f"STAND_IN_{name}": str(value) for name, value in gpu.items()}

    def tune(self, log: Path, tuned: Path, seed: int) -> list[float]:
        """The pretend seconds of each start of the bench."""
        spent = log.with_name("spent")
        own = {"STAND_IN_NOISE": "0.03", "STAND_IN_SEED": str(seed), "STAND_IN_SPENT": str(spent)}
        own["TUNEMERGE_BENCH"] = str(self.args.stand_in / "bench")
        command = [sys.executable, "-m", "tunemerge", "tune", self.install, log, tuned, *self.options]
        subprocess.run(command, env=self.variables | own, stdout=sys.stderr, check=True)
        return list(map(float, spent.read_text().split()))

    def times(self, library: Path, sizes: list[Size]) -> dict[Size, float]:
        command = [sys.executable, self.args.stand_in / "launch", self.args.rocm, "hipblaslt", library, *self.options]
        command += ["--transposes", "TN", "--types", "bb", "--workspace", str(WORKSPACE), "--time"]
        lines = "".join(",".join(map(str, size)) + "\n" for size in sizes)
        done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
        return {
            size: float(row["us"]) for size, row in zip(sizes, csv.DictReader(done.stdout.splitlines()), strict=True)
        }

    def best_time(self, size: Size) -> float:
        command = [self.args.stand_in / "bench", *bench_words(size), "--workspace", str(WORKSPACE)]
        command += ["--algo_method", "all", "--iters", "1", "--cold_iters", "0"]
        done = subprocess.run(command, env=self.variables, capture_output=True, text=True, check=True)
        return min(map(float, re.findall(r"(?m)^ +T,N,.*,([\d.e+]+)$", done.stdout)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stand_in", type=lambda path: Path(path).absolute(), help="the folder of `launch` and `bench`")
    parser.add_argument("rocm", type=lambda path: Path(path).absolute(), help="the folder of the 7.2.4 builds")
    parser.add_argument("--architecture", required=True)
    parser.add_argument("--cu-count", type=int, required=True)
    parser.add_argument("--sample", type=int, default=120, help="how many calls the reference searches")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    gpu, second = PretendGpu(args), serving_day(args.seed + 1000)
    with tempfile.TemporaryDirectory() as scratch:
        write_log(log := Path(scratch, "calls.log"), serving_day(args.seed))
        starts = gpu.tune(log, tuned := Path(scratch, "tuned"), args.seed)
        before, after = (gpu.times(library, list(second)) for library in (gpu.install, tuned))
    weights = [count * before[size] for size, count in second.items()]
    sample, best_time = random.Random(args.seed).choices(list(second), weights, k=args.sample), cache(gpu.best_time)
    ours, theirs = (sum(1 - time(size) / before[size] for size in sample) for time in (after.__getitem__, best_time))
    saved = 1 - sum(count * after[size] for size, count in second.items()) / sum(weights)
    slower = sum(count for size, count in second.items() if after[size] >= 1.1 * before[size]) / second.total()
    minutes = (sum(starts) + START_SECONDS * len(starts)) / 60
    print("| GPU | Starts | Pretend minutes | Time saved next day | Of a search of each call | Calls 10% slower |")
    print("|---|--:|--:|--:|--:|--:|")
    print(
        f"| {args.architecture} | {len(starts):,} | {minutes:.0f} | {saved:.1%} | {ours / theirs:.1%} | {slower:.2%} |"
    )


if __name__ == "__main__":
    main()
