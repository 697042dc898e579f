"""`tunemerge log`."""

import re

import pytest

import example_data as made
from helpers import toy
from tunemerge.api import dumps
from tunemerge.logic.kernels import kernels_of

KERNELS = {"a": {"MacroTile0": 64, "LdsNumElements": 5}, "b": {}}
A, B = kernels_of(toy(kernels=KERNELS))
OTHER = (2, "b", 2.0)


def toy_version(*rows, **more):
    return toy(rows, {label: KERNELS[label] for _, label, _ in rows}, **more)


def log(cli, path, *options):
    """Each line as its size, kernel, figure, change and subject."""
    cli("log", path, *options)
    cells = [re.split(r"  +", line) for line in cli.out.splitlines()[1:]]
    return [(size, kernel, *rest) for _, _, size, kernel, _, *rest in cells]


@pytest.fixture
def file(git):
    git.commit(
        "first",
        {
            "old/x.yaml": toy_version((1, "a", 10.0), OTHER),
            "old/y.yaml": toy_version(OTHER, header=made.header("gfx90a")),
        },
    )
    git.commit("renumber", {"old/x.yaml": toy_version(OTHER, (1, "a", 10.0))})
    git.commit("move", {"old/x.yaml": None, "old/y.yaml": None, "new dir/z.yaml": toy_version(OTHER, (1, "a", 8.0))})
    git.commit("retune", {"new dir/z.yaml": toy_version(OTHER, (1, "b", 12.0))})
    return git.top / "new dir/z.yaml"


def test_a_size_is_followed_across_renames_and_renumbering(file, cli):
    expected = [
        ("1x1x1x1", B.id, "12.0", f"replaces {A.id}, rose 50.0% from 8.0", "retune"),
        ("1x1x1x1", A.id, "8.0", "fell 20.0% from 10.0", "move"),
        ("1x1x1x1", A.id, "10.0", "added", "first"),
    ]
    assert log(cli, file, "--size", "1x1x1x1") == expected
    assert log(cli, file, "--size", "[1, 1, 1, 1]") == expected  # from the cache


@pytest.mark.parametrize("given", [A.id, A.former_id.upper()])
def test_a_kernel_is_found_by_either_id(file, cli, given):
    assert A.id != A.former_id
    lines = [(size, subject) for size, *_, subject in log(cli, file, "--kernel", given)]
    assert lines == [("-", "retune"), ("1x1x1x1", "retune"), ("1x1x1x1", "move"), ("-", "first"), ("1x1x1x1", "first")]


def test_a_name_that_comes_back_and_a_file_that_goes(file, git, cli):
    data = file.read_bytes()
    git.commit("back", {"new dir/z.yaml": None, "old/x.yaml": data})
    git.commit("drop", {"old/x.yaml": None})
    lines = log(cli, git.top / "old/x.yaml", "--size", "2x2x1x2")
    assert [line[-2:] for line in lines] == [("removed", "drop"), ("added", "first")]


def test_a_change_belongs_to_its_own_commit_and_not_to_the_merge(git, cli):
    git.diverge(
        "x.yaml",
        toy_version((1, "a", 1.0), OTHER),
        toy_version((1, "a", 5.0), OTHER),
        toy_version((1, "a", 1.0), (2, "b", 3.0)),
    )
    git("merge", "--no-commit", "--strategy", "ours", "side")
    git.commit("merge", {"x.yaml": toy_version((1, "a", 4.0), (2, "b", 3.0))})
    assert [line[-1] for line in log(cli, git.top / "x.yaml", "--size", "2x2x1x2")] == ["theirs", "old"]
    assert [line[-1] for line in log(cli, git.top / "x.yaml", "--size", "1x1x1x1")] == ["merge", "ours", "old"]


def test_a_damaged_version_and_uncommitted_changes_are_named(file, git, cli):
    git.commit("break", {"new dir/z.yaml": b"- oops\n"})
    git.commit("mend", {"new dir/z.yaml": toy_version(OTHER, (1, "b", 6.0))})
    file.write_bytes(dumps(toy_version(OTHER)))
    assert log(cli, file, "--size", "1x1x1x1")[0][-2:] == ("fell 50.0% from 12.0", "mend")
    assert "Passed over commit" in cli.err and "not committed" in cli.err


def test_a_shallow_clone_says_so(file, git, cli, tmp_path):
    git("clone", "--depth", "1", git.top.as_uri(), tmp_path / "shallow")
    assert "is shallow" in cli("log", tmp_path / "shallow/new dir/z.yaml", "--size", "1x1x1x1")


def test_questions_with_no_answer(file, cli):
    assert "has a row for 9x9x1x9" in cli("log", file, "--size", "9x9x1x9", status=1)
    assert "never had the kernel k0" in cli("log", file, "--kernel", "k0", status=1)
    assert "is in no commit" in cli("log", file.with_name("no.yaml"), "--size", "1x1x1x1", status=1)
    assert "Give one logic file" in cli("log", file.parent, "--size", "1x1x1x1", status=1)
    cli("log", file, status=2)
    cli("log", file, "--size", "big", status=2)


def test_a_rename_that_changes_the_header_too(file, git, cli):
    renamed = toy_version(OTHER, (1, "b", 12.0), header=made.header(cu_count=80))
    git.commit("split", {"new dir/z.yaml": None, "80cu/z.yaml": renamed})
    assert [line[-1] for line in log(cli, git.top / "80cu/z.yaml", "--size", "2x2x1x2")] == ["first"]


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_DIR": ".git"},
        {"GIT_DIR": "{top}/.git", "GIT_INDEX_FILE": ".git/index", "GIT_PREFIX": "new dir/"},
        {"GIT_DIR": ".git", "GIT_WORK_TREE": "."},
        {"GIT_DIR": "{other}/.git", "GIT_WORK_TREE": "{other}"},
        {"GIT_OBJECT_DIRECTORY": "{other}/.git/objects", "GIT_COMMON_DIR": "{other}/.git"},
        {"GIT_GLOB_PATHSPECS": "1"},
    ],
)
def test_the_variables_of_a_hook_change_nothing(file, git, cli, monkeypatch, tmp_path, variables):
    git("init", tmp_path / "other")
    monkeypatch.chdir(git.top)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(top=git.top, other=tmp_path / "other"))
    assert [line[-1] for line in log(cli, file, "--size", "1x1x1x1")] == ["retune", "move", "first"]


@pytest.mark.parametrize("variables", [{}, {"GIT_WORK_TREE": "."}])
def test_a_work_tree_without_a_git_folder_is_found_by_the_variables(file, git, cli, monkeypatch, tmp_path, variables):
    (git.top / ".git").rename(tmp_path / "apart")
    monkeypatch.chdir(git.top)
    for name, value in {"GIT_DIR": "../apart", **variables}.items():
        monkeypatch.setenv(name, value)
    assert len(log(cli, file, "--size", "1x1x1x1")) == 3
