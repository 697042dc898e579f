import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, contents, cube, labels, put, table, toy
from tunemerge.analysis.diff import compare
from tunemerge.api import dumps, load, merge, prune

ROW = [(1, "a", 1.0)]


@pytest.mark.parametrize(
    ("tree", "code", "status"),
    [
        ({"x.yaml": toy(ROW, {"a": {"ProblemType": made.header(DataType=7).problem}})}, "foreign-solution", 1),
        (
            {"x.yaml": toy(ROW, header=replace(LITE, quoted_architecture="{Architecture: gfx942, CUCount: 80}"))},
            "quoted-architecture",
            1,
        ),
        ({"x.yaml": toy(ROW), "y.yaml": toy(ROW, header=LITE)}, "mixed-dialects", 1),
        ({"x.yaml": toy(ROW, {"a": {}, "idle": {}})}, "unused-solution", 0),
        ({"x.yaml": toy([*ROW, (2, "b", 1.0)], {"b": {"Label": "a"}})}, "duplicate-solution", 0),
        ({"x.yaml": toy([*ROW, (2, "b", 1.0)], {"b": {"Label": "a", "StaggerU": 32}})}, "equivalent-solution", 0),
        ({"x.yaml": toy([*ROW, (2, "b", 1.0)], {"a": {"DepthU": 8}, "b": {"DepthU": 8}})}, "near-duplicate", 0),
        ({"x.yaml": toy(ROW, {"a": {"SolutionIndex": 4}})}, "misplaced-index", 0),
        ({"x.yaml": toy([*ROW, (2, "b", 1.0)], {"a": {"SourceSwap": 0}, "b": {"SourceSwap": True}})}, "mixed-types", 0),
        ({"GridBased/x.yaml": toy(ROW, header=LITE)}, "folder-kind", 0),
        ({"gfx942_80cu/x.yaml": toy(ROW)}, "folder-hardware", 0),
        (
            {"a/x.yaml": toy(ROW), "b/x.yaml": toy(ROW, header=replace(CLASSIC, devices=("Device 9",)))},
            "sibling-devices",
            0,
        ),
        ({"x.yaml": toy(ROW), "y.yaml": toy(ROW, header=made.header(StridedBatched=False))}, "shared-output", 0),
    ],
)
def test_check_finds_each_fault_and_fails_only_on_those_that_break_a_build(cli, tmp_path, tree, code, status):
    for path, logic in tree.items():
        put(logic, tmp_path / path)
    assert f"[{code}]" in cli("check", tmp_path, status=status)
    cli("check", tmp_path, "--strict", status=1)


def test_check_reports_dangling_rows_and_unreadable_files_together(cli, tmp_path):
    (tmp_path / "x.yaml").write_bytes(dumps(toy(ROW)).replace(b"[0, 1.0]", b"[3, 1.0]"))
    (tmp_path / "y.yaml").write_text("- [")
    printed = cli("check", tmp_path, "--fix", status=1)
    assert "[dangling-row] row 1" in printed
    assert "y.yaml: unreadable YAML" in printed


def test_fix_makes_the_smallest_edit(cli, tmp_path):
    rows, header = [*ROW, (2, "b", 1.0)], replace(LITE, cu_count=80)
    faulty = {"a": {"SourceSwap": 0, "SolutionIndex": 5}, "b": {"SourceSwap": True}, "idle": {}}
    path = put(
        toy(rows, faulty, replace(header, quoted_architecture="{Architecture: gfx942, CUCount: 80}")),
        tmp_path / "x.yaml",
    )
    cli("check", path, "--fix", "--strict")
    assert path.read_bytes() == dumps(toy(rows, {"a": {"SourceSwap": False}, "b": {"SourceSwap": True}}, header))


def test_the_example_is_clean(cli, example):
    before = contents(example / "base")
    cli("check", example / "base", "--strict", "--fix")
    assert contents(example / "base") == before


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
    assert f"rows:         {rows}\n" in cli("show", next((example / "new").glob("*HH_HPA*gfx942.dat")))


@pytest.mark.parametrize("data", [b"", b"\x81\xa7library\x80", b"text"])
def test_a_damaged_library_is_bad_input(cli, tmp_path, data):
    for name in ("x.dat", "x.dat.zlib"):
        (tmp_path / name).write_bytes(data)
        assert name in cli("show", tmp_path / name, status=1)
