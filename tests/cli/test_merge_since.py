"""`tunemerge merge --since`, on files and trees."""

import shutil

import pytest

import example_data as made
from helpers import contents, put, table, toy
from tunemerge.api import dumps, load

ROWS = [(1, "a", 10.0), (2, "a", 20.0)]
MORE = [*ROWS, (3, "b", 30.0)]
NT, TN = made.header(TransposeB=True), made.header(TransposeA=True)


@pytest.fixture
def trees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(**trees):
        for root, own in trees.items():
            (tmp_path / root).mkdir()
            for name, logic in own.items():
                put(logic, tmp_path / root / name)

    return make


def since(cli, output, *options, status=0):
    return cli("merge", "base", "edited", output, "--since", "old", *options, status=status)


def tables(folder):
    return {name: table(load(f"{folder}/{name}")) for name in contents(folder) if name.endswith(".yaml")}


def test_files_are_added_removed_and_renamed_and_all_is_undone(trees, cli):
    old = {"d/nn.yaml": toy(ROWS), "d/nt.yaml": toy(ROWS, header=NT)}
    edited = {"e/renamed.yaml": toy(MORE), "d/tn.yaml": toy(ROWS, header=TN)}
    trees(old=old, edited=edited, base=old | {"d/nn.yaml": toy(ROWS[1:])})
    before = contents("base")
    assert "e/renamed.yaml (renamed from d/nn.yaml): 1 size added" in since(cli, "out")
    assert "2 solutions, from 1" in cli.out
    assert contents("out")["removed-files.txt"] == b"d/nt.yaml\nd/nn.yaml\n"
    assert contents("base") == before
    shutil.copytree("base", "copy")
    since(cli, "copy")
    since(cli, "base")
    assert tables("base") == tables("out") == {"e/renamed.yaml": MORE[1:], "d/tn.yaml": ROWS}
    assert contents("copy") == contents("base")
    cli("merge", "base", "old", "base", "--since", "edited")
    assert contents("base") == before


def test_a_part_of_a_tree_whose_folder_the_base_has_moved(trees, cli):
    base = {"gfx/moved/nn.yaml": toy(ROWS), "gfx/Grid/nn.yaml": toy(ROWS, header=made.header(kind="GridBased"))}
    trees(old={"d/nn.yaml": toy(ROWS)}, edited={"d/nn.yaml": toy(MORE), "d/nt.yaml": toy(ROWS, header=NT)}, base=base)
    since(cli, "out")
    assert tables("out") == {"gfx/moved/nn.yaml": MORE, "gfx/moved/nt.yaml": ROWS}


@pytest.mark.parametrize("base", ["base", "base/d/nn.yaml"])
@pytest.mark.parametrize("old", ["old", "old/d/nn.yaml"])
def test_one_edited_file_neither_removes_nor_renames(trees, cli, base, old):
    both = {"d/nn.yaml": toy(ROWS), "d/nt.yaml": toy(ROWS, header=NT)}
    trees(old=both, base=both, edited={"mine.yaml": toy(MORE)})
    cli("merge", base, "edited/mine.yaml", base, "--since", old)
    assert tables("base") == {"d/nn.yaml": MORE, "d/nt.yaml": ROWS}


def test_a_conflict_writes_nothing_until_a_side_is_taken(trees, cli, tmp_path):
    trees(
        old={"x.yaml": toy(ROWS)},
        base={"x.yaml": toy([(1, "m", 0.0), ROWS[1]])},
        edited={"x.yaml": toy([(1, "e", 0.0), *MORE[1:]]), "new.yaml": toy(ROWS, header=NT)},
    )
    assert "x.yaml: size 1x1x1x1: the base has k" in since(cli, "out", status=1)
    assert not (tmp_path / "out").exists()
    for side, label in (("base", "m"), ("edited", "e")):
        assert "settled for" in since(cli, "out", "--on-conflict", side)
        assert tables("out")["x.yaml"] == [(1, label, 0.0), *MORE[1:]]


@pytest.mark.parametrize(
    ("base", "edited"),
    [
        ({"x.yaml": toy(MORE)}, {}),
        ({}, {"x.yaml": toy(MORE)}),
        ({"y.yaml": toy(ROWS)}, {"z.yaml": toy(ROWS)}),
    ],
)
@pytest.mark.parametrize("side", ["base", "edited"])
def test_conflicts_of_whole_files(trees, cli, base, edited, side):
    trees(old={"x.yaml": toy(ROWS)}, base=base, edited=edited)
    expected = contents(side)
    since(cli, "base", status=1)
    since(cli, "base", "--on-conflict", side)
    assert contents("base") == expected


def test_a_file_that_both_add_is_merged(trees, cli):
    trees(old={}, base={"x.yaml": toy(ROWS)}, edited={"x.yaml": toy(MORE[1:])})
    since(cli, "out")
    assert tables("out") == {"x.yaml": MORE}


@pytest.mark.parametrize("tree", ["base", "edited", "old"])
@pytest.mark.parametrize("damage", [b"", b"key: value\n", dumps(toy(ROWS))[:-60]])
def test_a_damaged_file_is_never_taken_for_a_removed_one(trees, cli, tmp_path, tree, damage):
    trees(old={"x.yaml": toy(ROWS)}, base={"x.yaml": toy(ROWS)}, edited={"x.yaml": toy(MORE)})
    (tmp_path / tree / "x.yaml").write_bytes(damage)
    before = contents("base")
    assert f"{tree}/x.yaml" in since(cli, "base", "--on-conflict", "edited", status=1)
    assert contents("base") == before


def test_other_files_are_named_and_a_users_file_in_output_is_kept(trees, cli, tmp_path):
    trees(old={"x.yaml": toy(ROWS)}, base={"x.yaml": toy(ROWS)}, edited={}, out={"x.yaml": toy(MORE)})
    (tmp_path / "edited/notes.txt").write_text("why")
    assert "--overwrite" in since(cli, "out", status=1)
    assert "not brought over: notes.txt" in since(cli, "out", "--overwrite")
    assert contents("out") == {}


def test_options_without_effect_are_refused(trees, cli):
    trees(old={"x.yaml": toy(ROWS)}, base={"x.yaml": toy(ROWS)}, edited={"x.yaml": toy(MORE)})
    since(cli, "out", "--cu-count", "80", status=2)
    cli("merge", "base", "edited", "out", "--on-conflict", "base", status=2)
    cli("merge", "base", "edited", "old", "out", "--since", "old", status=2)


def test_a_whole_copy_without_since_is_pointed_to_it(trees, cli):
    trees(
        base={"x.yaml": toy([*ROWS, (3, "fixed", 25.0)])},
        edited={"x.yaml": toy(MORE)},
        run={"x.yaml": toy([(1, "c", 11.0)])},
    )
    assert "--since" in cli("merge", "base", "edited", "out")
    assert "--since" not in cli("merge", "base", "run", "out")
    put(toy([*MORE, (4, "a", 4.0)]), "run/x.yaml")
    assert "--since" not in cli("merge", "edited", "run", "out")


def test_a_run_that_repeats_few_of_the_bases_rows_is_no_copy(trees, cli):
    rows = [(side, "a", 10.0) for side in range(1, 5)]
    trees(base={"x.yaml": toy(rows)}, run={"x.yaml": toy([rows[0], (2, "c", 11.0), (3, "c", 11.0)])})
    assert "--since" not in cli("merge", "base", "run", "out")


def test_an_edit_may_mend_a_row_that_points_nowhere_but_not_make_one(trees, cli, tmp_path):
    trees(old={}, base={}, edited={"x.yaml": toy(ROWS)})
    for tree in ("old", "base"):
        (tmp_path / tree / "x.yaml").write_bytes(dumps(toy(ROWS)).replace(b"[0, 10.0]", b"[7, 10.0]"))
    assert "taken whole" in since(cli, "base")
    assert contents("base") == contents("edited")
    assert "points at solution 7" in cli("merge", "base", "old", "base", "--since", "edited", status=1)


def test_an_empty_edit_of_one_file_still_writes_the_base(trees, cli):
    trees(old={"x.yaml": toy(ROWS)}, base={"x.yaml": toy(MORE)})
    assert "makes no difference" in cli("merge", "base/x.yaml", "old/x.yaml", "out.yaml", "--since", "old/x.yaml")
    assert table(load("out.yaml")) == MORE


def test_a_new_file_never_takes_the_place_of_one_that_may_stay(trees, cli):
    trees(old={"x.yaml": toy(ROWS)}, base={"y.yaml": toy(MORE)}, edited={"y.yaml": toy(ROWS, header=NT)})
    assert "where the base has another file" in since(cli, "base", "--on-conflict", "base", status=1)


def test_a_namesake_of_another_kind_is_another_file(trees, cli):
    grid = toy(ROWS, header=made.header(kind="GridBased"))
    trees(old={"Exact/x.yaml": toy(ROWS)}, edited={"Exact/x.yaml": toy(ROWS[:1])}, base={"Grid/x.yaml": grid})
    assert "the base has no such file" in since(cli, "base", status=1)


def test_a_new_file_is_not_put_beside_a_damaged_namesake(trees, cli, tmp_path):
    trees(old={}, base={}, edited={"d/x.yaml": toy(ROWS)})
    (tmp_path / "base/x.yaml").write_text("- cut")
    assert "base/x.yaml: is not readable logic" in since(cli, "out", status=1)
