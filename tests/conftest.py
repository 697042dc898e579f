import shutil
import subprocess

import pytest

from helpers import ROOT, Command


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def all_files_are_large(monkeypatch):
    """Every file is read as one of many megabytes would be, with two solutions to a batch."""
    monkeypatch.setattr("tunemerge.util.cache.WORTH_A_CACHE", 0)
    monkeypatch.setattr("tunemerge.logic.text.read.WORTH_A_CACHE", 0)
    monkeypatch.setattr("tunemerge.logic.text.batches.BATCH_LENGTH", 2)


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture
def example(tmp_path):
    """A folder with the example's logic as base/ and its partials, without their benchmark data, as night/."""
    shutil.copytree(ROOT / "config/example/logic", tmp_path / "base")
    shutil.copytree(
        ROOT / "config/example/tuning", tmp_path / "night", ignore=shutil.ignore_patterns("2_BenchmarkData")
    )
    return tmp_path


@pytest.fixture
def cluster():
    if not shutil.which("sinfo") or subprocess.run(["scontrol", "ping"], capture_output=True).returncode:
        pytest.skip("no Slurm is running; `make test-slurm` starts one")
