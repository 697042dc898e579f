import csv
import io
import random
from bisect import bisect_left
from itertools import groupby

import numpy as np
import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, cube, needs_real_data, put
from tunemerge.selection.tables import Table, euclidean

GRID = replace(LITE, kind="GridBased")
NEW = made.header("gfx950", dialect="tensilelite")


def ask(cli, folder, library, problem, sizes, *options):
    (folder / "sizes.csv").write_text("\n".join(["m,n,batch,k", *(",".join(map(str, size)) for size in sizes)]))
    cli("select", library, "--problem", problem, "--sizes", folder / "sizes.csv", *options)
    return list(csv.DictReader(io.StringIO(cli.out)))


@pytest.fixture
def select(cli, tmp_path):
    """Takes (header, rows, changes by mapping), where a row's kernel is known by its WorkGroupMapping."""

    def run(files, sizes, *options):
        for number, (header, rows, *special) in enumerate(files):
            kernels = [
                made.kernel(header, WorkGroupMapping=mapping, **dict(*special).get(mapping, {})) for _, mapping in rows
            ]
            table = [(size, at, 50.0) for at, (size, _) in enumerate(rows) if size]
            put(made.logic(header, kernels, table), tmp_path / "logic" / f"{number}.yaml")
        cli("compile", tmp_path / "logic", tmp_path / "library")
        answers = ask(cli, tmp_path, tmp_path / "library", tmp_path / "logic/0.yaml", sizes, *options)
        return (
            answers
            if "--explain" in options
            else [int(each["name"].partition("_WGM")[2].partition("_")[0] or 0) for each in answers]
        )

    return run


@needs_real_data
@pytest.mark.parametrize(("name", "count"), [("rocblas", 1086), ("hipblaslt", 1186)])
def test_the_real_runtimes_answers(cli, tmp_path, name, count):
    folder = REAL / "compile" / name
    lines = list(csv.DictReader((folder / "selections.csv").read_text().splitlines()))
    answers = []
    for (logic, cus, apu), group in groupby(lines, lambda line: (line["logic"], line["cu_count"], line["apu"])):
        sizes = [[line[key] for key in ("m", "n", "batch", "k")] for line in group]
        answers += ask(
            cli,
            tmp_path,
            folder / "expected/lazy",
            folder / "logic" / logic,
            sizes,
            "--cu-count",
            cus,
            *["--apu"] * int(apu),
        )
    assert [each["index"] for each in answers] == [line["index"] for line in lines]
    assert len(answers) == count


def test_equality_then_the_nearest_usable_row_then_fallback(select):
    picky = {"AssertFree0ElementMultiple": 8}
    files = [
        (CLASSIC, [(cube(64), 1), (cube(512), 2)], {1: picky, 2: {"AssertFree0ElementMultiple": 2}}),
        (replace(CLASSIC, kind="Equality"), [((64, 64, 2, 64), 3)]),
        (made.header("fallback"), [(cube(8), 4)]),
    ]
    assert select(files, [(64, 64, 2, 64), cube(72), cube(66), cube(65)]) == [3, 1, 2, 4]


def test_the_cu_count_picks_the_table(select):
    files = [(CLASSIC, [(cube(64), 1)]), (replace(CLASSIC, cu_count=80), [(cube(64), 2)])]
    assert select(files, [cube(64)]) + select(files, [cube(64)], "--cu-count", 80) == [1, 2]


def test_a_grid_rounds_up_and_folds_the_batch(select):
    rows = [((64, 64, 1, 64), 1), ((64, 64, 1, 192), 2), ((64, 512, 1, 64), 3), ((512, 64, 1, 64), 4)]
    sizes = [(8, 8, 1, 100), (8, 8, 1, 128), (64, 72, 1, 8), (72, 8, 1, 8), (9000, 9000, 1, 8), (32, 16, 8, 64)]
    assert select([(GRID, rows)], sizes) == [1, 2, 3, 4, 4, 4]


def test_ranges_chips_and_what_cannot_be_known(select):
    chip = replace(NEW, devices=("Device 75a3",))
    files = [
        (replace(chip, kind="Range"), [((8, 64, 8, -1, 1, 1, 1, 64), 1)]),
        (NEW, [(cube(128), 2)]),
        (replace(NEW, kind="Prediction"), [(None, 3)]),
    ]
    own, fallen_back, predicted = select(files, [(64, 9000, 1, 8), cube(128), cube(256)], "--explain")
    assert ("_WGM1_" in own["name"], "_WGM2_" in fallen_back["name"], predicted["index"]) == (True, True, "unknown")
    assert fallen_back["how"].startswith("no usable row in the Range table; then the exact row [128, 128, 1, 128]")
    assert "Prediction logic decides" in predicted["how"]


def scan(keys, speeds, is_usable, wanted):
    """The runtime's two-way scan, one row at a time."""
    start, best, nearest, fastest = bisect_left(keys, wanted), -1, float("inf"), 0
    for rows in (range(start, len(keys)), reversed(range(start))):
        for row in rows:
            if best >= 0 and (keys[row][0] - wanted[0]) ** 2 >= nearest and keys[row] != wanted:
                break
            distance = sum((a - b) ** 2 for a, b in zip(keys[row], wanted, strict=True))
            if is_usable[row] and (distance < nearest or (distance == nearest and speeds[row] > fastest)):
                best, nearest, fastest = row, distance, speeds[row]
    return best


@pytest.mark.parametrize("seed", range(8))
def test_the_fast_search_equals_the_scan_even_among_ties(seed):
    chance = random.Random(seed)
    points = [[chance.randrange(0, 12, 2 if at < 300 else 1) for _ in range(3)] for at in range(700)]
    rows = [
        {"key": key, "index": chance.randrange(9), "speed": chance.choice([0, 1, 2])}
        for key in points[: chance.choice([5, 300])]
    ]
    table = Table.of(
        {"table": rows, "properties": [{"type": name} for name in ("FreeSizeA", "FreeSizeB", "BoundSize")]}
    )
    usable = np.array([[chance.random() < 0.3 for _ in table.indices] for _ in points[300:]])
    expected = [
        scan(table.keys.tolist(), table.speeds, own[table.solutions], key)
        for key, own in zip(points[300:], usable, strict=True)
    ]
    assert euclidean(table, np.array(points[300:]), usable).tolist() == expected
