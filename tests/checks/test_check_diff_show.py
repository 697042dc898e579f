import shutil

import pytest

import example_data as made
from helpers import LITE, NAME, cube, labels, put, table, toy, tuned
from tunemerge.api import load, merge, prune
from tunemerge.review.diff import compare


def test_diff_goes_by_meaning(cli, tmp_path):
    old = put(toy([(1, "a", 10.0), (2, "b", 10.0), (3, "b", 10.0)], {"a": {"DepthU": 16}}), tmp_path / "old/x.yaml")
    same = toy(
        [(3, "b", 10.0), ((*cube(2), 5, 5, 5, 5), "b", 10), (1, "a", 10.0)],
        {"b": {"SolutionNameMin": "other"}, "a": {"DepthU": 16}},
    )
    assert "No difference in meaning" in cli("diff", old, put(same, tmp_path / "same.yaml"))
    put(
        toy([(1, "c", 9.0), (2, "b", 10.0), (4, "b", 1.0)], {"c": {"Label": "a", "DepthU": 32}}),
        tmp_path / "new/x.yaml",
    )
    printed = cli("diff", tmp_path / "old", tmp_path / "new")
    assert "1 size added, 1 removed, 1 replaced (1 moved to another kernel); 1 kernel added, 1 removed" in printed
    assert "(-10.00%)" in printed
    assert "DepthU 16 -> 32" in printed


def test_the_position_map_follows_each_kernel():
    old = toy([(1, "a", 1.0), (2, "b", 1.0), (3, "c", 1.0)])
    new = prune(merge(old, toy([(1, "b", 2.0)])).logic)
    assert (labels(new), table(new)[2]) == (["c", "b"], (3, "c", 1.0))
    assert [place[1:] for place in compare(old, new, "x").positions] == [(0, None), (1, 1), (2, 0)]


def test_show_and_diff_work_on_libraries(cli, example):
    cli("compile", example / "base", example / "old")
    renaming = tuned(8, header=made.header("gfx90a", kind="Equality"), StaggerU=8)  # names now spell that parameter
    put(renaming, example / "night/more.yaml")
    cli("merge", example / "base", example / "night", example / "base")
    cli("compile", example / "base", example / "new")
    assert "No difference" in cli("diff", example / "old", example / "old")
    printed = cli("diff", example / "old", example / "new")
    fallback = next(line for line in printed.splitlines() if "_fallback" in line)
    assert "0 sizes added, 0 removed, 0 moved to another kernel" in fallback
    assert "1 renamed" in fallback
    logic = example / "base/aquavanjaram942" / NAME
    rows = len(load(logic).rows)
    assert f"{rows - 40} sizes added, 0 removed" in next(
        line for line in printed.splitlines() if "HH_HPA" in line and "gfx942" in line
    )
    assert f"rows:         {rows} for {rows} sizes" in cli("show", logic, "--solutions")
    in_the_part = rows + len(load(logic.parent / "Euclidean" / NAME).rows)
    assert f"rows:         {in_the_part}\n" in cli("show", next((example / "new").glob("*HH_HPA*gfx942.dat")))


@pytest.mark.parametrize("data", [b"", b"\x81\xa7library\x80", b"text"])
def test_a_damaged_library_is_bad_input(cli, tmp_path, data):
    for name in ("x.dat", "x.dat.zlib"):
        (tmp_path / name).write_bytes(data)
        assert name in cli("show", tmp_path / name, status=1)


def test_a_library_file_is_compared_by_content_only_if_more_than_its_indices_differ(cli, tmp_path, monkeypatch):
    def library(name, earlier_kernels, rows):
        later = made.header(dialect="tensilelite", TransposeA=True)
        for header, count, positions in ((LITE, earlier_kernels, [0]), (later, 2, rows)):
            kernels = [made.kernel(header, WorkGroupMapping=1 + at % 2, DepthU=32 << at // 2) for at in range(count)]
            logic = made.logic(header, kernels, [(cube(64 << at), own, 1.0) for at, own in enumerate(positions)])
            put(logic, tmp_path / f"{name}-logic" / f"{header is later}.yaml")
        cli("compile", tmp_path / f"{name}-logic", tmp_path / name)
        return next((tmp_path / name).glob("*Type*Alik*.dat"))

    old, shifted, swapped = library("old", 5, [0, 1]), library("shifted", 6, [0, 1]), library("swapped", 6, [1, 0])
    assert old.read_bytes() != shifted.read_bytes()
    assert "2 moved to another kernel" in cli("diff", old, swapped)
    monkeypatch.delattr("tunemerge.library.reader.load_library")
    assert "No difference in meaning" in cli("diff", old, shifted)
    monkeypatch.delattr("tunemerge.library.reader.read_packed")
    assert "No difference in meaning" in cli("diff", old.parent, shutil.copytree(old.parent, tmp_path / "copy"))
