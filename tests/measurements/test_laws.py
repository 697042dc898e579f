"""What no bias, history or failure may break: an estimate may object, and only a measurement approves."""

import os
import random
from statistics import geometric_mean

import pytest

import example_data as made
from helpers import contents, cube, put, table, toy
from tunemerge.api import Partial, prune
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.table import Table
from tunemerge.measurements.history import Past, Topic, run_name
from tunemerge.merge import Context, FileContext, merge_rivals
from tunemerge.merging.runs import FAILED, BenchmarkRun, Timings
from tunemerge.merging.screening import ReadPair
from tunemerge.util import files
from tunemerge.util.digests import File

LABELS, SIDES = "abcd", range(1, 25)
IDS = {label: kernels_of(toy([(1, label, 1.0)]))[0].id for label in LABELS}
SEEDS = 40 * int(os.environ.get("TUNEMERGE_FUZZ", 1))


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.true = {side: {label: 10 * side * chance.uniform(0.85, 1) for label in LABELS} for side in SIDES}
        stale = chance.choice([1, 1, 1.1])
        rows = [(side, chance.choice("aab")) for side in chance.sample(SIDES, 20)]
        self.base = toy([(side, label, round(self.true[side][label] * stale, 3)) for side, label in rows])

    def run(self, name, scale=1):
        """A machine with one bias for small sizes and one for large ones. Gives its partial, and all that it timed."""
        chance = self.chance
        small, large = chance.choice([(1, 1), (1.08, 1.08), (0.9, 0.9), (0.7, 1), (1.2, 0.95)])
        has_data, timed = chance.random() < 0.5, {}
        for side in chance.sample(SIDES, chance.randint(8, 20)):
            factor = scale * (small if side < 14 else large)
            tried = chance.sample(LABELS, chance.randint(1, 3))
            speeds = {label: round(self.true[side][label] * factor * chance.gauss(1, 0.01), 3) for label in tried}
            timed[side] = speeds | {label: FAILED for label in tried[1:] if chance.random() < 0.1}
        winners = {side: max(own, key=own.get) for side, own in timed.items()}
        logic = toy([(side, label, timed[side][label]) for side, label in winners.items()], path=name)
        if not has_data:
            return Partial(logic, name), {side: {label: timed[side][label]} for side, label in winners.items()}
        timings = {cube(side): (_timings(side, own, winners[side]),) for side, own in timed.items()}
        return Partial(logic, name, run=BenchmarkRun(timings, unit=1, noise=None)), timed


def _timings(side, speeds, winner):
    columns = {IDS[label]: at for at, label in enumerate(speeds)}
    return Timings(cube(side), columns, list(speeds.values()), IDS[winner], {IDS[winner]: speeds[winner]})


def merged_with(base, partials, history, folder):
    """Adds to `history`, which is None if there is none, and takes from it what a night does."""
    past = None
    if history is not None:
        runs = {each.source: (each.source, run_name([each.source])) for each in partials}
        own = tuple(f"{run}.parquet" for _, run in runs.values())
        measured = [file for file in history if file.path.endswith(".parquet") and not file.path.endswith(own)]
        past = Past(Topic.of(base.header), measured, {}, runs, [file for file in history if file.path.endswith("json")])
    context = Context(files={base.path: FileContext(data={}, past=past)})
    (merged,) = merge_rivals([ReadPair.of(Table.of(base), partials)], context)
    for name, data in merged.measured.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(data)
            history.append(File(name, str(folder / name), files.digest(data), len(data)))
    return prune(merged.logic)


@pytest.mark.parametrize("has_history", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_only_a_measurement_approves_and_merging_twice_is_merging_once(tmp_path, seed, has_history):
    world, history, earlier = World(seed), [] if has_history else None, ()
    if has_history:  # of another ROCm, or with a wrong scale
        partials, earlier = zip(
            *(world.run(f"old{at}", world.chance.choice([0.6, 1, 1.5])) for at in "123"), strict=True
        )
        merged_with(toy(), partials, history, tmp_path)
    partials, runs = zip(*(world.run(f"node{at}") for at in range(world.chance.randint(1, 4))), strict=True)
    once = merged_with(world.base, partials, history, tmp_path)
    before = {side: (label, figure) for side, label, figure in table(world.base)}
    for side, label, figure in table(once):
        if (label, figure) == before.get(side):
            continue
        assert any(run.get(side, {}).get(label) == figure for run in runs)
        assert not any(run.get(side, {}).get(label) == FAILED for run in (*earlier, *runs))
        old, old_figure = before.get(side, (label, 0))
        duels = [(own[old], own[label]) for run in runs if {old, label} <= (own := run.get(side, {})).keys()]
        if any(run.get(side, {}).get(old) == FAILED for run in (*earlier, *runs)):
            assert label != old
        elif duels and old != label:
            assert geometric_mean(ours / theirs for theirs, ours in duels) > 1.0199
        else:
            assert figure > old_figure
    assert table(merged_with(once, partials, history, tmp_path)) == table(once)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_merging_twice_is_merging_once_where_only_several_files_show_a_bias(tmp_path, cli, seed):
    chance = random.Random(seed)
    biases = chance.choices([1, 1.08, 0.9], k=chance.randint(1, 3))
    for number, header in enumerate([made.header(), made.header(TransposeA=True), made.header(TransposeB=True)]):
        true = {(side, label): side * chance.uniform(85, 100) for side in range(1, 9) for label in "abc"}
        base = [(side, label, round(speed, 3)) for (side, label), speed in true.items() if label == "a"]
        put(toy(base, header=header), tmp_path / f"base/{number}.yaml")
        for node, bias in enumerate(biases):
            tried = [(side, chance.choice("aabc")) for side in chance.sample(range(1, 9), 6)]
            rows = [(*key, round(true[key] * bias * chance.gauss(1, 0.01), 3)) for key in tried]
            put(toy(rows, header=header), tmp_path / f"night/{node}/3_LibraryLogic/{number}.yaml")
    cli("merge", tmp_path / "base", tmp_path / "night", tmp_path / "once")
    cli("merge", tmp_path / "once", tmp_path / "night", tmp_path / "twice")
    assert contents(tmp_path / "twice") == contents(tmp_path / "once")
