import shutil

import pytest

from helpers import ROOT, Command


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture
def example(tmp_path):
    """A folder with the example's logic as base/ and its partial results as night/."""
    shutil.copytree(ROOT / "config/example/logic", tmp_path / "base")
    shutil.copytree(ROOT / "config/example/tuning", tmp_path / "night")
    return tmp_path
