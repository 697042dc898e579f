"""Inputs for the benchmarks: made-up files of any size, and a night's partials for a real tree."""

import pickle
import random
import shutil
import subprocess
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path

import yaml
from msgspec.structs import replace

import example_data as made
from tunemerge.api import Logic, MergeSettings, Row, dumps, load, merge, prune, save
from tunemerge.gemm.kind import Kind
from tunemerge.library import nodes, reader
from tunemerge.logic import tree
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.model import is_measured
from tunemerge.util.files import write_atomically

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


def write_large(source: Path, path: Path, kernels: int = 10_000) -> Path:
    """A file with that many kernels, varied from those of a real one, and two rows for each."""
    chance, logic = random.Random(kernels), load(source)
    real = prune(logic).solutions
    solutions = []
    for at in range(kernels):
        variant, original = divmod(at, len(real))
        # No tuning run chooses such a mapping, so all kernels differ.
        changes = {"SolutionIndex": at, "WorkGroupMapping": real[original].params["WorkGroupMapping"] + 100 * variant}
        solutions.append(edit_solution(real[original], changes | {"SolutionNameMin": f"{real[original].name}_{at}"}))
    sizes = made.many_sizes(2 * kernels, chance)
    rows = (Row(size, at % kernels, round(chance.uniform(40, 90), 3)) for at, size in enumerate(sizes))
    save(replace(logic, solutions=tuple(solutions), rows=tuple(rows)), path)
    return path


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


def write_edits(base: Path, folder: Path, count: int) -> list[Path]:
    """Copies of a file, each with another ten rows retuned."""
    logic, paths = load(base), [folder / f"edit{seed}" / base.name for seed in range(count)]
    for seed, path in enumerate(paths):
        save(_edited(logic, seed), path)
    return paths


def _edited(logic: Logic, seed: int) -> Logic:
    return prune(merge(logic, _retune(logic, random.Random(seed)), settings=MergeSettings(policy="forced")).logic)


def write_commits(base: Path, folder: Path, count: int) -> Path:
    """A git repository in which each commit retunes ten rows of one file. Returns that file."""
    git = ["git", "-C", str(folder), "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    folder.mkdir(parents=True)
    path = Path(shutil.copyfile(base, folder / base.name))
    subprocess.run([*git, "init", "--quiet"], check=True)
    for seed in range(count):
        save(_edited(load(path), seed), path)
        subprocess.run([*git, "add", path.name], check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", f"Retune {seed}"], check=True)
    return path


def write_pickled(source: Path, path: Path) -> Path:
    path.write_bytes(pickle.dumps(yaml.load(source.read_text(), yaml.CSafeLoader)))
    return path


def write_tuning(logic_file: Path, part: Path, kind: Kind, count: int, folder: Path) -> Path:
    """A partial with a logic file's kernels. Up to half of its sizes have a row in the installed part."""
    chance, logic = random.Random(count), load(logic_file)
    tables = filter(nodes.is_table, nodes.leaves(reader.read_library(part).tree))
    tuned = sorted({tuple(row["key"]) for table in tables for row in table["table"]})
    sizes = dict.fromkeys(chance.sample(tuned, min(count // 2, len(tuned))) + made.many_sizes(2 * count, chance))
    rows = tuple(
        Row(size, chance.randrange(len(logic.solutions)), round(chance.uniform(40, 90), 3))
        for size in list(sizes)[:count]
    )
    save(replace(logic, header=replace(logic.header, kind=kind), rows=rows), folder / logic_file.name)
    return folder


def write_anchors(path: Path, part: Path, shapes: int, anchors: int) -> Path:
    """TunableOp's results for bf16 TN on gfx90a: several N of each shape, won by 16 of an installed part's kernels."""
    chance = random.Random(shapes)
    winners = chance.sample(sorted(reader.read_library(part).packed), 16)
    lines = ["Validator,GCN_ARCH_NAME,gfx90a:xnack-\n"]
    for m, n in product(range(1024, 1024 + 256 * shapes, 256), range(32, 32 * (anchors + 1), 32)):
        call = f"tn_{m}_{n}_4096_ld_4096_4096_{m}"
        lines.append(f"GemmTunableOp_BFloat16_TN,{call},Gemm_Hipblaslt_{chance.choice(winners)},0.1\n")
    path.write_text("".join(lines))
    return path


def _random_sides(count: int) -> list[list[int]]:
    chance = random.Random(count)
    return [[round(2 ** chance.uniform(0, 14)) for _ in "mnk"] for _ in range(count)]


def write_sizes(path: Path, count: int) -> Path:
    path.write_text("".join(["m,n,batch,k\n", *(f"{m},{n},1,{k}\n" for m, n, k in _random_sides(count))]))
    return path


def write_log(path: Path, lines: int, distinct: int) -> Path:
    """A log of fp16 and bf16 calls, NN and TN, as hipBLASLt writes it."""
    types = [" ".join(f"--{matrix}_type {name}" for matrix in "abcd") for name in ("f16_r", "bf16_r")]
    problems = cycle(product("NT", types))
    calls = [
        f"hipblaslt-bench --api_method c -m {m} -n {n} -k {k} --lda {m if a == 'N' else k} --ldb {k} --ldc {m} "
        f"--ldd {m} --stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0 --alpha 1.000000 --beta 0.000000 --transA {a} "
        f"--transB N --batch_count 1 --scaleA 0 --scaleB 0 {own_types} --scale_type f32_r --bias_type f32_r "
        "--compute_type f32_r --algo_method index --solution_index 1 --activation_type none\n"
        for (m, n, k), (a, own_types) in zip(_random_sides(distinct), problems, strict=False)
    ]
    with path.open("w") as stream:
        stream.writelines(calls[number % distinct] for number in range(lines))
    return path


def multiply_tree(source: Path, folder: Path, copies: int) -> Path:
    """Copies of a tree, each for another CU count, so that all have other bytes and other parts."""
    for path, location in tree.list_yaml(source).items():
        logic = load(location)
        for copy in range(copies if logic.header.architecture != "fallback" else 1):
            count = (logic.header.cu_count or 0) + 1000 * copy or None
            save(replace(logic, header=replace(logic.header, cu_count=count)), folder / f"copy{copy}" / path)
    return folder


def write_copies(source: Path, folder: Path, copies: int) -> Path:
    """A tree of copies of one file, for eight architectures in turn and then for other CU counts."""
    logic = load(source)
    names = [logic.header.architecture, "gfx906", "gfx908", "gfx90a", "gfx1030", "gfx1100", "gfx1101", "gfx1102"]
    for copy in range(copies):
        turn, at = divmod(copy, len(names))
        header = replace(logic.header, architecture=names[at], cu_count=1000 * turn or logic.header.cu_count)
        # A comment of its own on each solution keeps the cache from taking one copy for another.
        data = dumps(replace(logic, header=header)).replace(
            b"\n    SolutionIndex:", b"  # %d\n    SolutionIndex:" % copy
        )
        write_atomically(folder / f"copy{copy:03}" / source.name, data)
    return folder
