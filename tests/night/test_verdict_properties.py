"""Random nights, checked against what `select` finds in the compiled libraries."""

import random
from itertools import product

import pytest

import example_data as made
from helpers import ledger_of, night_here, put
from tunemerge.api import load
from tunemerge.logic.kernels import kernels_of
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector
from tunemerge.targets.registry import target_for

SIZES = list(product((100, 256), (128, 256), (1, 64), (100, 512)))
KINDS = {"tensile": ("Equality", "Euclidean", "GridBased"), "tensilelite": ("Equality", "GridBased")}


def random_logic(chance, header, rows):
    """The last kernel cannot run half of the sizes."""
    kernels = [made.kernel(header, tile) for tile in made.WAVE_TILES[:4]]
    kernels.append(made.kernel(header, made.WAVE_TILES[4], AssertSummationElementMultiple=64))
    table = []
    for size in chance.sample(SIZES, rows):
        speed = 0.0 if chance.random() < 0.25 else round(chance.uniform(20, 90), 3)
        table.append((size, chance.randrange(len(kernels)), speed))
    return made.logic(header, kernels, table)


def random_night(seed, folder):
    """Writes a base and partials, and returns one of their headers."""
    chance = random.Random(seed)
    dialect = chance.choice(list(KINDS))
    kinds = chance.sample(KINDS[dialect], chance.randint(1, 2))
    if {"Euclidean", "GridBased"} == set(kinds):  # the runtime has one place for both
        kinds[0] = "Equality"
    for kind in kinds:
        header = made.header(dialect=dialect, kind=kind)
        put(random_logic(chance, header, chance.randint(1, 10)), folder / "base" / kind / "x.yaml")
        for node in range(chance.randint(1, 2)):
            put(random_logic(chance, header, chance.randint(1, 8)), folder / f"night/node{node}" / kind / "x.yaml")
    return header


class Built:
    """A tree with its compiled library."""

    def __init__(self, tree, library, header):
        self.files = {path.parent.name: load(path) for path in tree.glob("*/x.yaml")}
        target = target_for(header)
        choices = Selector.open(library, header.architecture).select(call_for(header, target), SIZES)
        self.choices = dict(zip(SIZES, choices, strict=True))

    def tile(self, size):
        """It tells the kernels apart."""
        choice = self.choices[size]
        if choice.index is None:
            return None
        return "{}x{}x64".format(*choice.library.solution(choice.index)["sizeMapping"]["macroTile"])

    def own_row(self, size):
        """The id and the efficiency of the size's own row, if that is what runs."""
        choice = self.choices[size]
        if choice.index is None or choice.row not in (size, (*size[:2], size[3])):
            return None
        logic = self.files[choice.table]
        kernels = kernels_of(logic)
        own = [row for row in logic.rows if row.size == size and kernels[row.position].tile == self.tile(size)]
        return max(((kernels[row.position].id, row.efficiency) for row in own), key=lambda row: row[1], default=None)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_no_tuned_size_gets_worse_and_served_is_right(tmp_path, cli, seed):
    header = random_night(seed, tmp_path)
    cli("compile", tmp_path / "base", tmp_path / "old")
    night_here(tmp_path)
    release = tmp_path / "results/current"
    old, new = Built(tmp_path / "base", tmp_path / "old", header), Built(release / "logic", release / "library", header)
    for size in SIZES:
        before = old.own_row(size)
        if before and before[1] > 0 and new.tile(size) != old.tile(size):
            after = new.own_row(size)
            assert after, size
            assert after[1] >= before[1], size
    for row in ledger_of(release).itertuples():
        size = (row.m, row.n, row.batch, row.k)
        if row.outcome in ("added", "replaced", "unchanged"):
            running = new.own_row(size)
            is_served = bool(running) and running[0] == row.new_kernel and row.file.startswith(new.choices[size].table)
            assert row.served == ("yes" if is_served else "no"), row
