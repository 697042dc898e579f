"""A release records where its base stands in git."""

import json
import os
import subprocess

import pytest

from helpers import NAME, contents, night_here, put, tuned


def git(folder, *words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def recorded(folder):
    printed = night_here(folder, partials=[])
    manifest = json.loads((folder / "results/current/manifest.json").read_text())
    return manifest["base_commit"], manifest["release"], printed


@pytest.fixture
def clone(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    git(tmp_path, "init")
    assert recorded(tmp_path)[0] is None
    git(tmp_path, "add", "base")
    git(tmp_path, "commit", "-m", "logic")
    return tmp_path


def test_a_commit_elsewhere_makes_no_new_release(clone):
    head = git(clone, "rev-parse", "HEAD")
    os.utime(clone / "base" / NAME, (0, 0))  # so that git would bring its index up to date
    before = contents(clone / ".git")
    commit, release, printed = recorded(clone)
    assert commit == {"id": head, "is_modified": False} and f"Base: commit {head}." in printed
    assert contents(clone / ".git") == before
    (clone / "README").write_text("words")
    git(clone, "add", "README")
    git(clone, "commit", "-m", "words")
    assert recorded(clone)[:2] == (commit, release)


def test_changes_that_are_not_committed_are_told(clone):
    put(tuned(64, 128), clone / "base" / NAME)
    commit, release, printed = recorded(clone)
    assert commit["is_modified"] and "with changes that are not committed" in printed
    git(clone, "commit", "-am", "more")
    assert recorded(clone)[0] == {"id": git(clone, "rev-parse", "HEAD"), "is_modified": False}
    assert recorded(clone)[1] != release  # one name never stands for two manifests


def test_a_machine_without_git_has_a_night_too(clone, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert recorded(clone)[0] is None
