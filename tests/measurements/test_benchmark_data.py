import random
import re
from statistics import median

import pytest
import yaml
from benchmark_runs import LAYOUTS, toy_kernel, write_group, write_run

import example_data as made
from helpers import CLASSIC, LITE, REAL, cube, needs_real_data, toy
from tunemerge.api import load, loads
from tunemerge.logic.kernels import kernels_of
from tunemerge.measurements import benchmark_files, benchmark_run
from tunemerge.measurements.benchmark_files import read_table
from tunemerge.measurements.benchmark_run import TimedKernels, read_run
from tunemerge.merging.runs import ABSENT_DATA, FAILED, FOREIGN_DATA, MADE_UP_DATA, UNTIMED, Gap, notes_on_gaps

LINES = [(64, [100, 120.5, -1]), (128, [1.29292e06, 0, 900000])]


def read(path):
    logic = load(path)
    return read_run(list(map(str, (path.parents[1] / "2_BenchmarkData").iterdir())), logic, logic)


def speeds(run, side, labels, header=CLASSIC):
    (timings,) = run.at(cube(side), 4)
    kernels = kernels_of(toy([], {label: {} for label in labels}, header))
    return [timings.speed(timings.id_of(kernel)) for kernel in kernels]


def data_file(folder, suffix):
    return next(folder.glob(f"2_BenchmarkData/*_00*.{suffix}"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_speeds(tmp_path, layout):
    header = LITE if "lite" in layout else CLASSIC
    run = read(write_run(tmp_path, ("abc", LINES), header=header, layout=layout))
    assert speeds(run, 64, "abcd", header) == [100, 120.5, FAILED, UNTIMED]
    assert speeds(run, 128, "abc", header) == [1292920, UNTIMED, 900000]
    assert (run.unit, run.noise, run.passed_over) == (1, None, {})


def test_empty_cells_and_nan_are_no_timings(tmp_path):
    path = write_run(tmp_path, ("abcd", [(64, [100, "", 7777, 90])]))
    table = data_file(tmp_path, "csv")
    table.write_text(table.read_text().replace("7777", "-nan"))
    assert speeds(read(path), 64, "abcd") == [100, UNTIMED, UNTIMED, 90]


def test_repeats_give_their_median_and_the_noise_and_one_failure_fails_the_size(tmp_path):
    lines = [(64, [99, 50, 200]), (64, [101, 0, -1]), (64, [130, 52, 200])]
    run = read(write_run(tmp_path, ("abc", lines)))
    assert speeds(run, 64, "abc") == [101, 51, FAILED]
    assert run.noise == pytest.approx(0.02)
    assert [each.params["Label"] for each, _ in run.passed_over.values()] == ["a"]


@pytest.mark.parametrize("seed", range(10))
def test_groups_may_share_kernels_and_sizes_in_any_way(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(benchmark_files, "_CHUNK", 7 + seed)
    rng = random.Random(seed)
    groups, cells = [], {}
    for _ in range(4):
        labels = rng.sample("abcde", rng.randint(1, 4))
        lines = [(rng.choice([64, 128, 256]), [rng.randint(100, 999) for _ in labels]) for _ in range(4)]
        groups.append((labels, lines))
        for side, own in lines:
            for label, speed in zip(labels, own, strict=True):
                cells.setdefault((side, label), []).append(speed)
    run = read(write_run(tmp_path, *groups))
    assert {key: speeds(run, *key)[0] for key in cells} == {key: median(own) for key, own in cells.items()}


def test_the_unit_is_the_logics_figure_for_one_gflops(tmp_path):
    lines = [(64, [30, 20]), (4096, [1289180, 5]), (4096, [1292920, 5])]
    assert 1 / read(write_run(tmp_path, ("ab", lines), header=LITE, clock=2200)).unit == pytest.approx(2200, abs=0.1)


def test_what_the_kernel_writer_found_and_features_that_are_off_do_not_make_another_kernel(tmp_path):
    path = write_run(tmp_path, ([toy_kernel("a") | {"CUOccupancy": -1}, "b"], [(64, [100, 90])]))
    found = [toy_kernel("a") | {"CUOccupancy": 2}, toy_kernel("b") | {"NewFeature": 0}, toy_kernel("c") | {"New": 1}]
    write_group(tmp_path / "2_BenchmarkData", 0, found, [(64, [100, 90, 80])])
    run = read(path)
    assert speeds(run, 64, "abc") == [100, 90, UNTIMED]
    assert run.at(cube(64), 4)[0].fastest == kernels_of(load(path))[0].id


# What Tensile's derivation settles in the example's kernel.
DERIVED = {"VectorWidthB": 2, "VectorAtomicWidth": 1, "GlobalLoadVectorWidthA": 4, "GlobalLoadVectorWidthB": 4}
DERIVED |= dict.fromkeys(("ForceStoreSC1", "DelayRemainingArguments", "OptPreLoopVmcnt"), False)
DERIVED |= {"MemoryModifierFormat": "SC0", "UnrollMajorLDSB": True}
DERIVED |= {f"AssertStride{tensor}Equal": {0: 1} for tensor in "ABCD"}
OLD_AND_REBUILT = [
    (CLASSIC, {"LdsBlockSizePerPad": 128}, DERIVED | {"VectorWidthA": 1}),
    (CLASSIC, {"MACInstruction": "MAC"}, DERIVED | {"NoReject": True, "MACInstruction": "MAD"}),
    (LITE, {"InternalSupportParams": {"KernArgsVersion": 1}, "VectorWidth": 8}, {"_GlobalAccumulation": "Multiple"}),
    (LITE, {"ThreadTile": [1, 96]}, {}),
    (LITE, {"CustomKernelName": "x", "StaggerU": 4}, {"CustomKernelName": "x"}),
]


@pytest.mark.parametrize(("header", "old", "rebuilt"), OLD_AND_REBUILT)
def test_a_kernel_is_known_again_when_a_later_tensile_has_rebuilt_it(tmp_path, header, old, rebuilt):
    kernels = [made.kernel(header, (4, 2)), made.kernel(header, DepthU=32), made.kernel(header, **rebuilt)]
    (timings,) = read(write_run(tmp_path, (kernels, [(64, [100, 90, 80])]), header=header)).at(cube(64), 4)
    (stored,) = kernels_of(made.logic(header, [made.kernel(header, **old)]))
    assert stored.id not in timings.columns and timings.speed_of(stored) == 80


@pytest.mark.parametrize(
    "other",
    [{"VectorWidthB": 1}, {"MIWaveGroup": [4, 1]}, {"NewFeature": 1}, {"StaggerU": 4}, {"MACInstruction": "MAD"}],
)
def test_a_near_relative_is_not_taken_for_the_stored_kernel(tmp_path, other):
    kernels = [made.kernel(CLASSIC, **DERIVED | other)]
    (timings,) = read(write_run(tmp_path, (kernels, [(64, [100])]))).at(cube(64), 4)
    assert timings.speed_of(*kernels_of(made.logic(CLASSIC, [made.kernel(CLASSIC, VectorWidthB=-1)]))) == UNTIMED


def test_a_launch_setting_that_no_name_spells_makes_another_kernel(tmp_path):
    header = made.header("gfx950", dialect="tensilelite")
    (as_tuned,) = kernels_of(made.logic(header, [made.kernel(header, WorkGroupMappingXCC=1)]))
    timed = dict(TimedKernels(header, header)._derived(as_tuned).solution.params)
    (timings,) = read(write_run(tmp_path, ([timed], [(64, [100])]), header=header)).at(cube(64), 4)
    stored = kernels_of(made.logic(header, [timed | {"WorkGroupMappingXCC": 8}, timed | {"TotalVgprNumber": 512}]))
    assert list(map(timings.speed_of, stored)) == [UNTIMED, 100]


def test_values_that_solutions_share_are_written_once_and_read_for_each(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark_run, "_BATCH", 2)
    flat, order = {"KernArgsVersion": 2, "Text": "a, b"}, [0, 3, 2]
    nested = {"Order": order, "More": [order]}
    kernels = [toy_kernel(label) | {"Flat": flat, "Nested": nested, "Order": order} for label in "abc"]
    path = write_run(tmp_path, (kernels, LINES))
    plain = read(path)
    file = data_file(tmp_path, "yaml")
    file.write_text(file.read_text().partition("- Flat")[0] + yaml.dump(kernels, default_flow_style=None))
    assert file.read_text().count("*id0") == 8
    assert read(path).at(cube(64), 4)[0].columns == plain.at(cube(64), 4)[0].columns


def test_aliases_that_multiply_are_refused(tmp_path):
    path = write_run(tmp_path, ("abc", LINES))
    levels = (f"- Label: a\n  Z: &id{at + 1} [{', '.join([f' *id{at}'] * 9)}]\n" for at in range(30))
    data_file(tmp_path, "yaml").write_text("- Label: a\n  Z: &id0 [1]\n" + "".join(levels))
    assert "aliases" in read(path).fault


@pytest.mark.parametrize("suffix", ["csv", "yaml"])
def test_a_cut_at_any_byte_is_noticed_or_changes_no_order(tmp_path, suffix):
    path = write_run(tmp_path, ("ab", [(64, [100, 120]), (128, [300, 450])]))
    file = data_file(tmp_path, suffix)
    whole = file.read_bytes()
    for end in range(len(whole)):
        file.write_bytes(whole[:end])
        run = read(path)
        assert (
            run.file == str(file) if isinstance(run, Gap) else speeds(run, 128, "ab") in ([300, 450], [300, UNTIMED])
        ), whole[:end]


@pytest.mark.parametrize(
    "save", [lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), bytes.rstrip, lambda data: data + b"\n\n"]
)
def test_files_as_an_editor_saves_them(tmp_path, save):
    path = write_run(tmp_path, ("abc", LINES))
    for file in (tmp_path / "2_BenchmarkData").iterdir():
        file.write_bytes(save(file.read_bytes()))
    assert speeds(read(path), 128, "abc") == [1292920, UNTIMED, 900000]


@pytest.mark.parametrize(("separator", "point", "quote"), [(";", ",", ""), ("\t", ".", ""), (",", ".", '"')])
def test_a_table_as_a_spreadsheet_saves_it(tmp_path, separator, point, quote):
    path = write_run(tmp_path, ("abc", LINES))
    file = data_file(tmp_path, "csv")
    lines = [line.replace(".", point).split(", ") for line in file.read_text().splitlines()]
    saved = [separator.join(f"{quote}{cell}{quote}" for cell in line) for line in lines]
    file.write_text("\n".join([*saved, separator * 3, ""]))
    assert speeds(read(path), 64, "abc") == [100, 120.5, FAILED]


def test_data_that_cannot_be_used_says_why(tmp_path):
    path = write_run(tmp_path, ("abc", LINES))
    write_group(tmp_path / "2_BenchmarkData", 0, list(map(toy_kernel, "xyz")), LINES)
    assert read(path) == FOREIGN_DATA
    data_file(tmp_path, "yaml").unlink()
    assert read(path) == Gap("lacks its solutions file (.yaml)", str(data_file(tmp_path, "csv")))


@pytest.mark.parametrize(
    ("suffix", "damage", "fault", "line"),
    [
        ("csv", lambda data: b"", "an empty table", 0),
        ("csv", lambda data: b"My results\n" + data, "Tensile's titles", 0),
        ("csv", lambda data: data[:-20], "cut off within a line", 3),
        ("csv", lambda data: data.replace(b"120.5", b"120,5"), "more cells than titles", 2),
        ("csv", lambda data: data.replace(b"120.5", b"fast"), "no number", 2),
        ("csv", lambda data: data[: data.rindex(b"\n1, ")], "before the run's last size", 0),
        ("csv", lambda data: data[:-5], "within its last number", 0),
        ("csv", lambda data: re.sub(rb",[^,]*\n", b"\n", data), "fewer columns", 0),
        ("csv", lambda data: data.decode().encode("utf-16"), "not UTF-8", 0),
        ("yaml", lambda data: data[: data.rindex(b"- {Label")], "fewer solutions", 0),
        ("yaml", lambda data: data[: data.index(b"- {Label")], "before the end of its solutions", 0),
        ("yaml", lambda data: data[:-5], "YAML that is cut off", 0),
    ],
)
def test_damaged_data_is_named_by_file_and_fault(tmp_path, suffix, damage, fault, line):
    path = write_run(tmp_path, ("abc", LINES), ("d", [(32, [5])]))
    file = data_file(tmp_path, suffix)
    file.write_bytes(damage(file.read_bytes()))
    gap = read(path)
    assert (fault in gap.fault, gap.file, gap.line) == (True, str(file), line), gap


@pytest.mark.parametrize(
    ("group", "is_made_up"),
    [
        (("ab", [(64, [7, 7]), (128, [56, 56])]), True),
        (("a", [(64, [7]), (128, [7])]), True),
        (("a", [(64, [7]), (64, [7]), (128, [9])]), False),
        (("ab", [(64, [7, 7]), (128, [56, 57])]), False),
    ],
)
def test_timings_that_are_all_equal_are_made_up(tmp_path, group, is_made_up):
    assert (read(write_run(tmp_path, group)) == MADE_UP_DATA) == is_made_up


def test_many_gaps_make_one_note():
    (note,) = notes_on_gaps((ABSENT_DATA, f"task{at}") for at in range(500))
    assert note.startswith("Benchmark data is absent for 500 partials: task0, task1 and 498 more.")


@needs_real_data
@pytest.mark.parametrize("name", ["classic-2021", "lite-2023"])
def test_the_fastest_of_each_real_size_is_the_figure_of_the_runs_logic(name):
    folder = REAL / "user-files/benchmark-data" / name
    best = {}
    for path in folder.glob("2_BenchmarkData/*.csv"):
        for size, own in read_table(str(path)).lines:
            best[size] = max(best.get(size, 0), *own)
    logic = loads(next(folder.glob("3_LibraryLogic/*")).read_bytes(), allow_retired=True)
    assert {row.size: row.efficiency for row in logic.rows} == pytest.approx(best, rel=1e-6)
