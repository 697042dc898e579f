"""A release's patch, on a base that has moved since the night read it."""

import pytest

from helpers import put, table, toy
from tunemerge.api import dumps
from tunemerge.review.patch import file_patch

FILE = "Logic/x.yaml"
FILLER = [(side, "a", 10.0) for side in range(2, 12)]
OLD = toy([(1, "a", 1.0), *FILLER, (20, "b", 20.0)])
# The night gives a size the kernel at position 1. A colleague's merge gives that position to another kernel.
NIGHT = toy([(1, "b", 2.0), *FILLER, (20, "b", 20.0)], {"a": {}})
MOVED = toy([(1, "a", 1.0), *FILLER, (20, "c", 30.0)])


@pytest.fixture
def apply(git, tmp_path):
    def run(new, *options, status=0):
        (tmp_path / "changes.patch").write_bytes(file_patch("x.yaml", dumps(OLD), dumps(new)))
        return git("apply", "--directory=Logic", *options, tmp_path / "changes.patch", status=status)

    git.commit("old", {FILE: OLD})
    return run


@pytest.mark.parametrize("options", [[], ["--index"], ["--3way"]])
def test_the_patch_applies_to_the_base_of_its_night_and_can_be_reversed(git, apply, options):
    apply(NIGHT, *options)
    assert (git.top / FILE).read_bytes() == dumps(NIGHT)
    apply(NIGHT, "--reverse", *options)
    assert (git.top / FILE).read_bytes() == dumps(OLD)


@pytest.mark.parametrize(
    ("night", "moved"),
    [(NIGHT, MOVED), (MOVED, NIGHT)],
    ids=["the base has reused a position", "the patch reuses a position"],
)
def test_git_refuses_the_patch_on_a_file_that_has_moved_and_the_driver_merges_it(git, cli, apply, night, moved):
    git.commit("colleague", {FILE: moved})
    assert "does not match the current contents" in apply(night, status=1)
    assert git("status", "--porcelain") == ""
    cli("git-setup", git.top)
    apply(night, "--3way")
    assert table(git.load(FILE)) == [(1, "b", 2.0), *FILLER, (20, "c", 30.0)]
    git("hash-object", "-w", put(night, git.top.parent / "night.yaml"))
    apply(night, "--3way", "--reverse")
    assert table(git.load(FILE)) == table(moved)


def test_a_file_of_more_than_16_mib_is_pinned_too(git, tmp_path):
    old = (b"#" * 1023 + b"\n") * 17_000
    (git.top / "x.yaml").write_bytes(old)
    patch = file_patch("x.yaml", old, old + b"- new\n")
    (tmp_path / "changes.patch").write_bytes(patch)
    git("apply", tmp_path / "changes.patch")
    assert (git.top / "x.yaml").read_bytes() == old + b"- new\n" and len(patch) < 4000
