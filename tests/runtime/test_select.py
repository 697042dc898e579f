import csv
import io
from itertools import groupby

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, cube, needs_real_data, put, sides, tuned
from tunemerge.runtime.select import Selector
from tunemerge.util.errors import InputError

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


def test_the_explanation_says_how_the_row_was_found(select):
    files = [(CLASSIC, [(cube(64), 1)], {1: {"AssertFree0ElementMultiple": 8}})]
    near, none = select(files, [cube(72), cube(65)], "--explain")
    assert near["how"].startswith(
        "the nearest usable row [64, 64, 64] of the Euclidean table in TensileLibrary_Type_HH"
    )
    assert (none["index"], none["name"], none["how"]) == ("", "", "no usable row in the Euclidean table")


def test_the_fallback_chip_serves_only_what_the_chips_own_logic_does_not(select):
    chip = replace(NEW, devices=("Device 75a3",))
    files = [(chip, [(cube(64), 1)]), (NEW, [(cube(64), 2), (cube(128), 3)])]
    assert select(files, [cube(64), cube(128), cube(256)]) == [1, 3, 0]


def test_the_lazy_library_is_preferred_to_the_others(cli, tmp_path):
    for side, layout in ((64, "merged"), (128, "per-arch"), (256, "lazy")):
        logic = put(tuned(side), tmp_path / layout / "a.yaml")
        cli("compile", logic.parent, tmp_path / "library" / layout, "--layout", layout)
        (answer,) = ask(cli, tmp_path, tmp_path / "library", logic, [cube(8)], "--explain")
        assert f"row [{side}, {side}, {side}]" in answer["how"]
    (answer,) = ask(cli, tmp_path, tmp_path / "library/merged/TensileLibrary.dat", logic, [cube(8)], "--explain")
    assert "row [64, 64, 64]" in answer["how"]


def test_a_library_that_cannot_serve_the_logic_is_refused(cli, tmp_path):
    library = tmp_path / "library"
    cli("compile", put(tuned(64), tmp_path / "logic/a.yaml").parent, library)
    (part,) = library.glob("*Contraction*")
    for location, header, fault in (
        (library, made.header("gfx90a"), f"{library}: has no library for gfx90a"),
        (library, LITE, "lazy_gfx942.dat: is not a tensilelite library"),
        (part, CLASSIC, f"{part}: is empty or only a part of a library"),
    ):
        with pytest.raises(InputError, match=fault):
            Selector.open(location, header.architecture).target(header)


def test_a_rocblas_grid_is_searched_as_tensile_does(select):
    rows = [((64, 64, 1, 100), 1), ((64, 64, 1, 1000), 2)]
    assert select([(replace(CLASSIC, kind="GridBased"), rows)], [(64, 64, 1, 110), (64, 64, 1, 540)]) == [1, 2]


@pytest.mark.parametrize(
    ("header", "algorithm", "option", "chosen"),
    [
        (CLASSIC, "MultipleBuffer", "--workspace=32K", 1),
        (CLASSIC, "MultipleBuffer", "--workspace=32767", 2),
        (CLASSIC, "MultipleBuffer", "--no-atomics", 1),
        (CLASSIC, "SingleBuffer", "--no-atomics", 2),
        (GRID, "MultipleBuffer", "--workspace=32KiB", 1),
        (GRID, "MultipleBuffer", "--workspace=0", 2),
        (replace(NEW, kind="GridBased"), "MultipleBuffer", "--workspace=1G", 1),
        (replace(NEW, kind="GridBased"), "MultipleBuffer", "--workspace=0", 2),
    ],
)
def test_a_split_kernel_needs_a_workspace_or_atomics(select, header, algorithm, option, chosen):
    size = (64, 64, 1, 4096)
    split = {1: {"GlobalSplitU": 2, "GlobalSplitUAlgorithm": algorithm}, 2: {"GlobalSplitU": 1}}
    assert select([(header, [(size, 1), (cube(8192), 2)], split)], [size], option) == [chosen]


def test_a_logged_call_counts_only_for_its_own_type_and_transposes(cli, tmp_path):
    logic, log = tmp_path / "logic/x.yaml", tmp_path / "calls.log"
    put(tuned(64, 128, 256), logic)
    options = {64: "--a_type f16_r", 128: "--a_type bf16_r", 256: "--a_type f16_r --transposeA T"}
    log.write_text("".join(f"rocblas-bench -m {n} -n {n} -k {n} {more}\n" for n, more in options.items()))
    cli("compile", logic.parent, tmp_path / "library")
    assert "no answer for 2 calls" in cli("select", tmp_path / "library", "--problem", logic, "--sizes", log)
    assert [bool(line["name"]) for line in csv.DictReader(io.StringIO(cli.out))] == [True, False, False]
    assert "no file of its type" in cli("prune", logic.parent, tmp_path / "pruned", "--remove-sizes", log)
    assert sides(tmp_path / "pruned/x.yaml") == [128, 256]


def test_logic_with_placeholder_devices_is_asked_for_on_a_real_chip(select):
    assert select([(replace(NEW, devices=("Device 0049",)), [(cube(64), 1)]), (NEW, [(cube(64), 2)])], [cube(64)]) == [
        2
    ]
