import os
import subprocess

import pytest

from tunemerge.api import Logic, dumps, load


class Clone:
    """A repository whose commits are made from values."""

    def __init__(self, top):
        self.top = top

    def __call__(self, *words, status=0):
        done = subprocess.run(["git", *map(str, words)], cwd=self.top, capture_output=True, text=True)
        assert status in (done.returncode, None), done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def commit(self, subject, files):
        """None removes a file. The subject also becomes a tag."""
        for name, content in files.items():
            path = self.top / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(dumps(content) if isinstance(content, Logic) else content)
        self("add", "--all")
        self("commit", "--message", subject)
        self("tag", subject)

    def diverge(self, name, old, ours, theirs):
        """Leaves main with our commit, and the branch `side` with theirs."""
        self.commit("old", {name: old} if old else {"README": b""})
        self("switch", "--create", "side")
        self.commit("theirs", {name: theirs})
        self("switch", "main")
        self.commit("ours", {name: ours})

    def load(self, name):
        return load(self.top / name)


@pytest.fixture
def git(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("GIT_EDITOR", "true")
    clone = Clone(tmp_path / "a user's clone")
    clone.top.mkdir()
    clone("init", "--initial-branch", "main")
    clone("config", "user.name", "Tuner")
    clone("config", "user.email", "tuner@example.com")
    return clone
