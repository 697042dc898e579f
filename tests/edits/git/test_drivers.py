"""git-setup, and git's own commands after it."""

import re
import shlex
import subprocess
import sys

import pytest
from msgspec.structs import replace

from helpers import LITE, labels, table, toy
from tunemerge.api import dumps, loads
from tunemerge.edits.git.readable import readable
from tunemerge.logic.kernels import kernels_of

FILE = "logic dir/it's 100%.yaml"
ROWS = [(side, "a", 10.0) for side in range(1, 6)]
OLD, OURS, THEIRS = toy(ROWS), toy([*ROWS, (6, "m", 6.0)]), toy([*ROWS, (7, "e", 7.0)])
BOTH = [*ROWS, (6, "m", 6.0), (7, "e", 7.0)]


@pytest.fixture
def set_up(git, cli):
    cli("git-setup", git.top)
    return git


@pytest.mark.parametrize("command", ["merge", "cherry-pick", "rebase"])
def test_what_conflicts_as_text_merges_by_meaning(git, cli, command):
    git.diverge(FILE, OLD, OURS, THEIRS)
    git(command, "side", status=1)
    git(command, "--abort")
    assert "1 tracked file" in cli("git-setup", git.top / "logic dir")
    assert git("status", "--porcelain") == ""
    git(command, "side")
    assert sorted(table(git.load(FILE))) == BOTH


@pytest.mark.parametrize("comment", [b"", b"  # only git's own merge would keep this"])
def test_a_clean_text_merge_with_a_wrong_row_comes_out_right(git, cli, comment):
    rows = [(1, "a", 1.0), (2, "b", 2.0), (3, "c", 3.0), (4, "c", 4.0)]
    theirs = dumps(toy([*rows, (9, "a", 9.0)])).replace(b"[9, 9, 1, 9]", b"[9, 9, 1, 9]" + comment)
    git.diverge(FILE, toy(rows), toy(rows, {"b": {}, "a": {}}), theirs)
    git("merge", "side")
    assert (9, "b", 9.0) in table(git.load(FILE))
    git("reset", "--hard", "ours")
    cli("git-setup", git.top)
    git("merge", "side")
    assert (9, "a", 9.0) in table(git.load(FILE))


def test_one_night_of_several_is_reverted(set_up):
    for subject, logic in (("old", OLD), ("monday", OURS), ("tuesday", toy(BOTH))):
        set_up.commit(subject, {FILE: logic})
    set_up("revert", "monday")
    assert (set_up.top / FILE).read_bytes() == dumps(THEIRS)


def conflicted(git):
    ours, theirs = (
        toy([(1, f"{side}1", 0.0), *ROWS[1:4], (5, f"{side}5", 0.0), (new, side, 1.0)])
        for side, new in (("m", 6), ("e", 7))
    )
    git.diverge(FILE, OLD, ours, theirs)
    said = git("merge", "side", status=1)
    assert all(word in said for word in (FILE, "1x1x1x1", kernels_of(ours)[0].id, kernels_of(theirs)[0].id))
    assert git("status", "--porcelain").startswith("UU")
    return said


@pytest.mark.parametrize(("side", "label"), [("theirs", "e1"), ("ours", "m1")])
def test_the_hinted_command_finishes_a_conflict_and_keeps_the_rest_of_both(set_up, side, label):
    command = conflicted(set_up).split("hint:   ")[1].splitlines()[0].replace("=theirs", f"={side}")
    subprocess.run(command, shell=True, cwd=set_up.top, check=True)
    set_up("commit", "--no-edit")
    rows = table(set_up.load(FILE))
    assert (rows[0], rows[-2:]) == ((1, label, 0.0), [(6, "m", 1.0), (7, "e", 1.0)])


def test_any_choice_between_the_markers_points_at_the_right_kernels(set_up):
    set_up("config", "merge.conflictStyle", "diff3")
    conflicted(set_up)
    assert len(set_up("diff").splitlines()) < 60
    text, hunk = (set_up.top / FILE).read_text(), re.compile(r"<{7} ours\n(.*?)={7}\n(.*?)>{7} theirs\n", re.DOTALL)
    mixed = hunk.sub(r"\2", hunk.sub(r"\1", text, count=1))
    assert [label for _, label, _ in table(loads(mixed.encode()))] == ["m1", "a", "a", "a", "e5", "m", "e"]


def test_the_policy_settles_measured_rows_and_says_so(set_up):
    set_up.diverge(FILE, OLD, toy([(1, "m", 30.0), *ROWS[1:]]), toy([(1, "e", 20.0), *ROWS[1:], (7, "a", 7.0)]))
    assert "size 1x1x1x1 rejected" in set_up("merge", "side")
    assert table(set_up.load(FILE))[0] == (1, "m", 30.0)
    set_up("reset", "--hard", "ours")
    set_up("-c", "tunemerge.policy=forced", "merge", "side")
    assert table(set_up.load(FILE))[0] == (1, "e", 20.0)
    set_up("reset", "--hard", "ours")
    assert "'fastest', which is not understood" in set_up("-c", "tunemerge.policy=fastest", "merge", "side", status=1)


def test_a_file_that_both_sides_add(set_up):
    set_up.diverge(FILE, None, OURS, THEIRS)
    set_up("merge", "side")
    assert table(set_up.load(FILE)) == BOTH


def test_several_common_ancestors(set_up):
    set_up.diverge(FILE, OLD, OURS, THEIRS)
    set_up("merge", "theirs")
    set_up.commit("ours2", {FILE: toy([*BOTH[:-1], (8, "x", 8.0)])})
    set_up("switch", "side")
    set_up("merge", "ours")
    set_up.commit("theirs2", {FILE: toy([*BOTH, (9, "y", 9.0)])})
    set_up("merge", "main")
    assert sorted(labels(set_up.load(FILE))) == ["a", "m", "x", "y"]


def test_a_comment_survives_where_git_alone_would_be_right(set_up):
    commented = dumps(OLD).replace(b"- - - [1, 1, 1, 1]", b"- - - [1, 1, 1, 1]  # checked")
    set_up.diverge(FILE, OLD, toy([*ROWS, (6, "a", 6.0)]), commented)
    set_up("merge", "side")
    assert "# checked" in (set_up.top / FILE).read_text()


def test_damaged_logic_never_merges_cleanly(set_up):
    set_up.diverge(FILE, OLD, toy([*ROWS, (6, "a", 6.0)]), dumps(OLD).replace(b"[0, 10.0]", b"[3, 10.0]", 1))
    assert "points at solution 3" in set_up("merge", "side", status=1)


@pytest.mark.parametrize("is_known", [True, False])
def test_other_yaml_gets_gits_own_merge_and_diff(git, cli, is_known):
    cli("git-setup", git.top)
    lines = b"a: 1\nb: 1\nc: 1\nd: 1\ne: 1\n"
    git.diverge("ci [x].yml", lines, lines.replace(b"a: 1", b"a: 2"), lines.replace(b"e: 1", b"e: 3"))
    if is_known:
        cli("git-setup", git.top)
    assert ("tunemerge" in git("check-attr", "merge", "ci [x].yml")) != is_known
    assert git("diff", "old") == git("diff", "--no-textconv", "old")
    git("merge", "side")
    assert (git.top / "ci [x].yml").read_text() == "a: 2\nb: 1\nc: 1\nd: 1\ne: 3\n"
    git("switch", "side")
    git.commit("clash", {"ci [x].yml": lines.replace(b"a: 1", b"a: 4")})
    git("merge", "main", status=1)
    assert "a: 4\n=======\na: 2\n" in (git.top / "ci [x].yml").read_text()


def test_the_diff_shows_meaning_and_no_numbering(set_up):
    set_up.commit("old", {FILE: OURS})
    set_up.commit("renumbered", {FILE: toy(table(OURS)[::-1])})
    assert "@@" not in set_up("diff", "old")
    set_up.commit("retuned", {FILE: toy([*ROWS, (6, "a", 8.0)])})
    changed = re.findall(r"(?m)^[-+](?:size|kernel) \w+.*", set_up("show"))
    first, second = (kernel.id for kernel in kernels_of(OURS))
    assert changed[:2] == [f"-size 6x6x1x6: {second} at 6.0", f"+size 6x6x1x6: {first} at 8.0"]
    assert [line.split()[:2] for line in changed[2:]] == [["-kernel", second]]


def test_the_diff_hides_no_change_of_a_value():
    free = replace(LITE, kind="FreeSize")
    versions = [
        OLD,
        toy(ROWS, {"a": {"Valid": 1}}),
        toy(ROWS, {"a": {"Valid": True}}),
        toy(ROWS, tile_selection=[0]),
        toy(ROWS, range_rules=[[-1, 0]]),
        toy(ROWS, header=LITE),
        toy(kernels={"a": {}, "b": {}}, header=free),
        toy(kernels={"b": {}, "a": {}}, header=free),
    ]
    assert len({readable(dumps(logic)) for logic in versions}) == len(versions)


def test_setup_repeats_keeps_the_users_attributes_and_is_undone(git, cli):
    git.commit("old", {FILE: OLD, 'own "1".yaml': OLD, ".gitattributes": b"own*.yaml merge=union\n"})
    attributes, config = git.top / ".git/info/attributes", git.top / ".git/config"
    attributes.write_text("mine.yaml -diff")
    before = attributes.read_text(), config.read_text()
    assert 'own "1".yaml: keeps' in cli("git-setup", git.top)
    once = attributes.read_text(), config.read_text()
    cli("git-setup", git.top)
    assert (attributes.read_text(), config.read_text()) == once
    told = git("check-attr", "merge", "diff", "--", 'own "1".yaml', "mine.yaml")
    assert [line.split()[-1] for line in told.splitlines()] == ["union", "tunemerge", "tunemerge", "unset"]
    cli("git-setup", git.top, "--undo")
    assert (attributes.read_text(), config.read_text()) == before
    assert "nothing was set up" in cli("git-setup", git.top, "--undo")


def test_setup_in_a_worktree_holds_for_the_clone(git, cli, tmp_path):
    git.diverge(FILE, OLD, OURS, THEIRS)
    (git.top / "tunemerge.py").write_text("raise SystemExit(3)")
    git("worktree", "add", tmp_path / "other tree", "side")
    cli("git-setup", tmp_path / "other tree")
    git("-C", tmp_path / "other tree/logic dir", "cherry-pick", "ours")
    git("cherry-pick", "theirs")
    assert table(git.load(FILE)) == BOTH


def test_setup_outside_a_clone(git, cli, tmp_path):
    assert "git finds no repository" in cli("git-setup", tmp_path, status=1)


def test_common_ancestors_that_conflict_with_each_other(set_up):
    ours, theirs = (toy([(1, label, 0.0), *ROWS[1:]]) for label in "me")
    set_up.diverge(FILE, OLD, ours, theirs)
    set_up("-c", "tunemerge.onConflict=ours", "merge", "theirs")
    set_up.commit("ours2", {FILE: toy([*table(ours), (8, "x", 8.0)])})
    set_up("switch", "side")
    set_up("-c", "tunemerge.onConflict=theirs", "merge", "ours")
    set_up.commit("theirs2", {FILE: toy([*table(ours), (9, "y", 9.0)])})
    set_up("merge", "main")
    assert sorted(labels(set_up.load(FILE))) == ["a", "m", "x", "y"]


def test_blame_names_the_commit_of_each_size(set_up):
    for subject, logic in (("old", OLD), ("monday", OURS), ("renumber", toy(table(OURS)[::-1]))):
        set_up.commit(subject, {FILE: logic})
    assert set_up("blame", "-l", "-L", "/size 6x6x1x6/,+1", "--", FILE).startswith(
        set_up("rev-parse", "monday").strip()
    )


def replace_python(git, script):
    """Makes git run a script in place of the Python that git-setup named. None leaves nothing there."""
    python = git.top.parent / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    for key in ("merge.tunemerge.driver", "merge.tunemerge-ancestor.driver"):
        git("config", key, git("config", key).strip().replace(shlex.quote(sys.executable), shlex.quote(str(python))))


@pytest.mark.parametrize(
    "script", [None, "exit 1", "kill -9 $$", "kill -9 $PPID"], ids=["missing", "broken", "killed", "its shell killed"]
)
def test_a_driver_that_does_not_finish_leaves_markers_that_say_how_to_go_on(set_up, cli, script):
    git = set_up
    git.diverge(FILE, OLD, OURS, THEIRS)
    replace_python(git, script)
    git("merge", "side", status=None)
    if not git("ls-files", "--unmerged"):
        pytest.skip("this git gives up the whole merge")
    assert re.search(r"^<{7} .*only our side.*^>{7} ", (git.top / FILE).read_text(), re.MULTILINE | re.DOTALL)
    cli("check", git.top / FILE, status=1)
    cli("git-setup", git.top)
    git("checkout", "--merge", "--", FILE)
    assert sorted(table(git.load(FILE))) == BOTH


def test_a_setting_that_the_driver_refuses_leaves_markers_too(set_up):
    set_up.diverge(FILE, OLD, OURS, THEIRS)
    assert "not understood" in set_up("-c", "tunemerge.policy=best", "merge", "side", status=1)
    assert "\n<<<<<<< " in (set_up.top / FILE).read_text()


def test_a_clone_that_an_earlier_version_set_up_still_merges_and_is_told_to_renew_that(set_up):
    set_up.diverge(FILE, OLD, OURS, THEIRS)
    assert "git-setup" not in set_up("merge", "side")
    set_up("reset", "--hard", "ours")
    set_up("config", "merge.tunemerge.driver", set_up("config", "merge.tunemerge.driver").partition(" && ")[2].strip())
    assert "Run `tunemerge git-setup` again" in set_up("merge", "side")
    assert sorted(table(set_up.load(FILE))) == BOTH
