"""Inputs for the benchmarks: made-up files of any size, and a night's partials for a real tree."""

import random
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

import example_data as made
from tunemerge.api import Logic, Row, load, save
from tunemerge.logic import tree
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.model import is_measured

NAME = "aquavanjaram942_Cijk_Ailk_Bljk_HHS_BH.yaml"


def write_pair(
    folder: Path, rows: int, incoming: int, kernels: int = 40, long_sizes: bool = False
) -> tuple[Path, Path]:
    """A base, and a partial of which half the sizes are new."""
    chance, header = random.Random(rows), made.header()
    pool, sizes = made.many_kernels(header, 2 * kernels, chance), made.many_sizes(rows + incoming // 2, chance)
    if long_sizes:
        sizes = [(m, n, batch, k, m, m, m, k) for m, n, batch, k in sizes]
    for name, own_kernels, own_sizes in (
        ("base", pool[:kernels], sizes[:rows]),
        ("incremental", pool[kernels:], sizes[-incoming:]),
    ):
        table = [(size, at % kernels, round(chance.uniform(40, 90), 3)) for at, size in enumerate(own_sizes)]
        save(made.logic(header, own_kernels, table), folder / name / NAME)
    return folder / "base", folder / "incremental"


def write_night(base: Path, folder: Path, files: int, seed: int, machines: int = 1) -> Path:
    """Partials for files drawn at random: ten rows each, half of them new sizes, with four new kernels."""
    chance = random.Random(seed)
    for _, (path, logic) in zip(range(files), _tuned_files(base, chance), strict=False):
        for machine in range(machines):
            save(_retune(logic, chance), folder / f"node{machine:02}" / path)
    return folder


def _tuned_files(base: Path, chance: random.Random) -> Iterator[tuple[str, Logic]]:
    found = tree.list_yaml(base)
    for path in chance.sample(list(found), len(found)):
        logic = load(found[path])
        if len(logic.rows) >= 10 and not logic.header.quoted_architecture:
            yield path, logic


def _retune(logic: Logic, chance: random.Random) -> Logic:
    solutions, rows = [], []
    for at, row in enumerate(chance.sample(logic.rows, 10)):
        changes = {"WorkGroupMapping": chance.choice((3, 5, 7))} if at % 4 == 0 else {}
        changes |= {"NonTemporalC": chance.choice((1, 2, 3))} if at == 5 else {}
        solutions.append(edit_solution(logic.solutions[row.position], changes | {"SolutionIndex": at}))
        speed = (row.efficiency if is_measured(row.efficiency) else 50) * chance.uniform(0.95, 1.1)
        rows.append(Row(row.size if at % 2 else (row.size[0] + 64, *row.size[1:]), at, round(speed, 3)))
    return replace(logic, solutions=tuple(solutions), rows=tuple(rows), range_rules=None)


def write_sizes(path: Path, count: int) -> Path:
    chance = random.Random(count)
    rows = (
        f"{m},{n},1,{k}" for m, n, k in ([round(2 ** chance.uniform(0, 14)) for _ in range(3)] for _ in range(count))
    )
    path.write_text("\n".join(["m,n,batch,k", *rows, ""]))
    return path


def multiply_tree(source: Path, folder: Path, copies: int) -> Path:
    """Copies of a tree, each for another CU count, so that all have other bytes and other parts."""
    for path, location in tree.list_yaml(source).items():
        logic = load(location)
        for copy in range(copies if logic.header.architecture != "fallback" else 1):
            count = (logic.header.cu_count or 0) + 1000 * copy or None
            save(replace(logic, header=replace(logic.header, cu_count=count)), folder / f"copy{copy}" / path)
    return folder
