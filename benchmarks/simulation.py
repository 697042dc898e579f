"""Thirty nights of tuning with known true speeds, merged by today's rules and by the highest figure alone."""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "config" / "example"))

import example_data as made
from tunemerge.api import Logic, Partial, prune
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.table import Table as LogicTable
from tunemerge.measurements.history import Past, Topic, run_name
from tunemerge.merge import Context, FileContext, merge_rivals
from tunemerge.merging.runs import BenchmarkRun, Timings
from tunemerge.merging.screening import ReadPair
from tunemerge.util import files
from tunemerge.util.digests import File

NIGHTS, NODES, SIZES, SIZES_A_RUN, KERNELS = 30, 4, 200, 40, 24
NOISE = 0.01
HEADER = made.header(kind="Equality")
POOL = [{"Label": number, "SolutionNameMin": f"kernel_{number}"} for number in range(KERNELS)]
IDS = [kernel.id for kernel in kernels_of(made.logic(HEADER, POOL))]

Table = dict[Size, tuple[int, float]]  # each size's kernel and figure
Measured = dict[Size, dict[int, float]]  # what one node timed


class Night(NamedTuple):
    table: Table
    undecided: int = 0  # rows


class Scenario(NamedTuple):
    name: str
    bias: float  # of the first node
    drift: float  # by what fraction the base's figures are too high. All kernels lose as much again over the nights
    small_sizes: float = 0  # the first node's further bias on the smaller half of the sizes


SCENARIOS = (
    Scenario("Bias and drift", 0.08, 0.05),
    Scenario("Bias", 0.08, 0),
    Scenario("Neither", 0, 0),
    Scenario("Bias by size", 0, 0, -0.3),
)


class World:
    """A third of the kernels exist at first, and the rest come one by one. A run tries some of those that exist."""

    def __init__(self, scenario: Scenario, seed: int, share_tried: float, spread: float) -> None:
        chance = random.Random(seed)
        sizes: list[Size] = [(64 * number, 64, 1, 64) for number in range(1, SIZES + 1)]
        peaks = {size: chance.uniform(1e4, 1e5) for size in sizes}
        self.true = {size: [peak * chance.uniform(1 - spread, 1) for _ in POOL] for size, peak in peaks.items()}

        def run(own: Sequence[Size], night: int, factor: Callable[[Size], float]) -> Measured:
            known = KERNELS // 3 + (KERNELS - KERNELS // 3) * night // NIGHTS
            tried = chance.sample(range(known), max(round(known * share_tried), 1))
            return {
                size: {at: round(self.true[size][at] * factor(size) * chance.gauss(1, NOISE), 1) for at in tried}
                for size in own
            }

        self.base = winners(run(sizes, 0, lambda _: chance.gauss(1 + scenario.drift, scenario.drift / 4)))

        def reading(night: int, node: int, size: Size) -> float:
            bias = scenario.bias + scenario.small_sizes * (size <= sizes[SIZES // 2]) if node == 0 else 0
            return (1 - scenario.drift * night / NIGHTS) * (1 + bias)

        self.nights = [
            [run(chance.sample(sizes, SIZES_A_RUN), night, partial(reading, night, node)) for node in range(NODES)]
            for night in range(1, NIGHTS + 1)
        ]


def winners(measured: Measured) -> Table:
    return {size: max(own.items(), key=lambda item: item[1]) for size, own in measured.items()}


def highest_figure(world: World) -> Iterator[Night]:
    """The rule of version 0.1.0."""
    table = world.base
    for runs in world.nights:
        table = dict(table)
        for size, row in (item for run in runs for item in winners(run).items()):
            table[size] = max(table[size], row, key=lambda each: each[1])
        yield Night(table)


def by_evidence(world: World, *, has_data: bool, has_history: bool) -> Iterator[Night]:
    logic = as_logic(world.base)
    history: list[File] = []
    with tempfile.TemporaryDirectory() as folder:
        for night, runs in enumerate(world.nights):
            partials = [
                Partial(as_logic(winners(run)), f"{night}/node{node}", run=_as_run(run) if has_data else None)
                for node, run in enumerate(runs)
            ]
            names = {each.source: (each.source, run_name([each.source])) for each in partials}
            past = Past(Topic.of(HEADER), list(history), {}, names) if has_history else None
            context = Context(files={logic.path: FileContext(data={}, past=past)})
            (merged,) = merge_rivals([ReadPair.of(LogicTable.of(logic), partials)], context)
            for name, data in merged.measured.items():
                if name.endswith(".parquet"):  # no partial comes twice, so the decisions are not needed
                    Path(folder, name).write_bytes(data)
                    history.append(File(name, f"{folder}/{name}", files.digest(data), len(data)))
            logic = prune(merged.logic)
            table = {row.size: (logic.solutions[row.position].params["Label"], row.efficiency) for row in logic.rows}
            yield Night(table, sum(each.outcome == "undecided" for each in merged.decisions))


def as_logic(table: Table) -> Logic:
    return made.logic(HEADER, POOL, [(size, *row) for size, row in table.items()])


def _as_run(measured: Measured) -> BenchmarkRun:
    timings = {}
    for size, (winner, speed) in winners(measured).items():
        columns = {IDS[kernel]: column for column, kernel in enumerate(measured[size])}
        timings[size] = (Timings(size, columns, list(measured[size].values()), IDS[winner], {IDS[winner]: speed}),)
    return BenchmarkRun(timings, unit=1, noise=None)


RULES: dict[str, Callable[[World], Iterator[Night]]] = {
    "The highest figure": highest_figure,
    "Logic alone": partial(by_evidence, has_data=False, has_history=False),
    "With a history": partial(by_evidence, has_data=False, has_history=True),
    "With benchmark data": partial(by_evidence, has_data=True, has_history=False),
    "With both": partial(by_evidence, has_data=True, has_history=True),
}


class Score(NamedTuple):
    slower: int  # how often a size got a kernel that is truly slower than the one it had
    clearly_slower: int  # those of them that lost more than the noise
    lost: float  # the true speed by which a size is behind the best kernel yet offered, averaged over all nights
    undecided: float  # rows a night


def score(world: World, nights: Iterator[Night]) -> Score:
    before = {size: world.true[size][kernel] for size, (kernel, _) in world.base.items()}
    best, steps, losses, undecided = dict(before), [], [], 0
    for runs, (table, open_rows) in zip(world.nights, nights, strict=True):
        undecided += open_rows
        for size, (kernel, _) in (item for run in runs for item in winners(run).items()):
            best[size] = max(best[size], world.true[size][kernel])
        now = {size: world.true[size][kernel] for size, (kernel, _) in table.items()}
        steps += [1 - now[size] / before[size] for size in now]
        losses += [1 - now[size] / best[size] for size in now]
        before = now
    return Score(
        sum(step > 0 for step in steps), sum(step > NOISE for step in steps), fmean(losses), undecided / NIGHTS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="how many worlds each line sums up")
    parser.add_argument("--first-seed", type=int, default=200)
    parser.add_argument("--tried", type=float, default=0.5, help="the share of the kernels that one run tries")
    # In real benchmark data the middle one of twelve kernels is 35% to 45% behind the fastest.
    parser.add_argument("--spread", type=float, default=0.75, help="how far a kernel may be behind the best possible")
    args = parser.parse_args()
    print("| Scenario | Rule | Slower kernels shipped | By more than 1% | True speed lost | Undecided a night |")
    print("|---|---|--:|--:|--:|--:|")
    for scenario in SCENARIOS:
        worlds = [World(scenario, args.first_seed + at, args.tried, args.spread) for at in range(args.seeds)]
        old = None
        for name, rule in RULES.items():
            scores = [score(world, rule(world)) for world in worlds]
            slower, clearly_slower, lost, undecided = zip(*scores, strict=True)
            total = Score(sum(slower), sum(clearly_slower), fmean(lost), fmean(undecided))
            old = old or total
            print(
                f"| {scenario.name} | {name} | {total.slower} ({total.slower / old.slower:.2f}) "
                f"| {total.clearly_slower} | {total.lost:.3%} ({total.lost / old.lost:.2f}) | {total.undecided:.1f} |"
            )


if __name__ == "__main__":
    main()
