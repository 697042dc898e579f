"""Releases share their unchanged files with each other, and never with the inputs."""

import os
import random
import shutil

import pytest

from helpers import NAME, contents, night_here, put, run_night, tuned
from tunemerge.release.manifest import faults_of
from tunemerge.release.output import OutputFolder
from tunemerge.util import files
from tunemerge.util.errors import RunError

UNTOUCHED = f"logic/hip/hip{NAME[15:]}"


def inodes(*folders):
    return {path.stat().st_ino for folder in folders for path in folder.rglob("*") if path.is_file()}


def publish(site, number, **settings):
    night_here(site, merge={"min_gain": number / 1e6}, **settings)
    return (site / "results/current").resolve()


def edit_in_place(path, *, keeps_mtime=True):
    status = path.stat()
    path.chmod(0o644)
    with path.open("r+b") as stream:
        stream.write(os.urandom(8))
    if keeps_mtime:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("way", ["cached", "without a cache", "fitted"])
def test_all_that_is_unchanged_is_shared_and_read_only(example, cli, way):
    cli("compile", example / "base", example / "installed")
    settings = {"compile": {"fit": "installed"}} if way == "fitted" else {}
    first = publish(example, 1, **settings)
    assert not any(path.stat().st_mode & 0o222 for path in first.glob("l*/**/*") if path.is_file())
    if way == "without a cache":
        shutil.rmtree(example / "results/cache")
    (example / "base/README.txt").write_text("new")
    second = publish(example, 1, **settings)
    own = inodes(second / "logic", second / "library") - inodes(first)
    assert own == {(second / "logic/README.txt").stat().st_ino}
    assert not inodes(first, second) & inodes(example / "base", example / "night", example / "installed")
    assert faults_of(first) == faults_of(second) == []


@pytest.mark.parametrize("base", ["results/current/logic", "linked"])
def test_a_release_that_is_an_input_is_not_shared(example, base):
    first = publish(example, 1)
    shutil.copytree(first / "logic", example / "linked", copy_function=os.link)
    assert not inodes(first / "logic") & inodes(publish(example, 2, base=base))


@pytest.mark.slow
def test_an_edit_is_told_with_all_that_it_reached_and_is_never_carried_on(example, capsys):
    first, second = publish(example, 1), publish(example, 2)
    library = f"library/{min(os.listdir(second / 'library'))}"
    for path in (UNTOUCHED, library):
        edit_in_place(first / path)
    third = publish(example, 3)
    printed = capsys.readouterr().err
    assert (
        f"was edited in {library}, {UNTOUCHED}. Releases share files, so that edit is also in {first.name}." in printed
    )
    assert [len(faults_of(release)) for release in (first, second, third)] == [2, 2, 0]


def test_verify_names_the_other_releases_that_an_edit_has_reached(example, cli):
    first, second = publish(example, 1), publish(example, 2)
    edit_in_place(second / "reports/summary.md")
    assert "also in" not in cli("verify", second, status=1)
    edit_in_place(first / UNTOUCHED)
    assert f"that edit is also in {second.name}." in cli("verify", first, status=1)


def test_an_edit_during_the_night_is_not_shared(example):
    first = publish(example, 1)

    def edit(night):
        edit_in_place(first / UNTOUCHED, keeps_mtime=False)
        return night

    assert faults_of(publish(example, 2, adjust=edit)) == []


def test_an_edit_to_a_file_that_is_already_shared_stops_the_night(example, monkeypatch):
    def link_and_edit(source, target):
        link(source, target)
        if source == str(first / UNTOUCHED):
            edit_in_place(target, keeps_mtime=False)

    first, link = publish(example, 1), os.link
    monkeypatch.setattr(os, "link", link_and_edit)
    with pytest.raises(RunError, match="was edited while tunemerge ran"):
        publish(example, 2)
    assert (example / "results/current").resolve() == first


@pytest.mark.slow
def test_work_that_shares_an_altered_file_is_not_resumed(example):
    first = publish(example, 1)
    run_night(example, "logic")
    edit_in_place(first / UNTOUCHED)
    assert "was edited" in run_night(example)
    assert faults_of(example / "results/current") == []


def test_without_hard_links_the_release_is_the_same(example, monkeypatch):
    def refuse(*_):
        raise PermissionError

    first = publish(example, 1)
    monkeypatch.setattr(os, "link", refuse)
    second = publish(example, 2)
    assert (inodes(first) & inodes(second), contents(second / "logic")) == (set(), contents(first / "logic"))


def test_an_untouched_release_is_not_hashed_after_an_older_one_has_expired(example, monkeypatch):
    for number in (1, 2):
        publish(example, number, keep_releases=1)
    monkeypatch.setattr(files, "file_digest", None)
    assert OutputFolder(example / "results").inspect_current([]).is_whole


@pytest.mark.slow
def test_a_new_release_is_whole_whatever_happened_to_the_older_ones(tmp_path):
    def replace_with_link(path):
        shutil.copyfile(path, outside := tmp_path / f"outside-{chance.random()}")
        path.unlink()
        path.symlink_to(outside)

    chance = random.Random(18)
    put(tuned(64), tmp_path / "base" / NAME)
    for number in range(12):
        put(tuned(chance.choice([128, 256])), tmp_path / "night" / NAME)
        release = publish(tmp_path, number, keep_releases=2)
        assert faults_of(release) == []
        assert not any(path.is_symlink() for path in release.rglob("*"))
        victim = chance.choice(sorted(path for path in release.glob("l*/**/*") if path.is_file()))
        chance.choice([edit_in_place, os.unlink, os.utime, replace_with_link])(victim)
