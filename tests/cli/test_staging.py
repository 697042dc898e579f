"""A command changes all of its files or none, and replaces only what it may."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from helpers import NAME, contents, fill, put, sides, small_disk, tuned
from tunemerge.cli.staging import Staging
from tunemerge.util import files
from tunemerge.util.locking import locked

PAUSED_BEFORE_COMMIT = """
import sys, time
from tunemerge.cli import staging
from tunemerge import cli
staging.Output.commit = lambda *_, **__: (print("ready", flush=True), time.sleep(60))
cli.main(sys.argv[1:])
"""


def everything(folder):
    return files.list_files(folder, skip=lambda name: False)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tuned(64), tmp_path / "base" / NAME)
    for node in (1, 2):
        put(tuned(64, 64 + node, speed=50.0 + node), tmp_path / f"node{node}" / NAME)
    return tmp_path


@pytest.mark.parametrize("suffix", ["", f"/{NAME}"])
def test_a_forgotten_output_costs_no_partial(cli, site, suffix):
    words, before = [folder + suffix for folder in ("base", "node1", "node2")], contents(site)
    assert "Check that OUTPUT was not left out" in cli("merge", *words, status=1)
    assert contents(site) == before
    cli("merge", *words, "--overwrite")
    assert sides(site / "node2" / NAME) == [64, 65]


def test_a_tuning_run_is_no_output(cli, example):
    assert "holds results of a tuning run" in cli("merge", example / "base", *sorted(example.glob("night/*")), status=1)
    cli("merge", example / "base", example / "night", example / "night/merged")
    assert "12 sizes added" in cli("merge", example / "base", example / "night", example / "night/merged")
    assert "0 unchanged" in cli.out


@pytest.mark.parametrize("command", [["merge", f"base/{NAME}", "node1"], ["prune", f"base/{NAME}"]])
def test_a_file_is_replaced_only_if_we_wrote_it_or_it_is_a_copy(cli, site, command):
    (site / "out.yaml").write_text("unrelated: true\n")
    assert "out.yaml: would be overwritten" in cli(*command, "out.yaml", status=1)
    assert (site / "out.yaml").read_text() == "unrelated: true\n"
    shutil.copy(site / "base" / NAME, site / "out.yaml")
    cli(*command, "out.yaml")
    put(tuned(32), site / "base" / NAME)
    cli(*command, "out.yaml")
    assert 32 in sides(site / "out.yaml")
    put(tuned(7), site / "out.yaml")
    cli(*command, "out.yaml", status=1)


def test_a_config_never_replaces_logic(cli, site):
    assert "is a logic file" in cli("extract", f"base/{NAME}", 0, f"node1/{NAME}", status=1)
    assert sides(site / "node1" / NAME) == [64, 65]


def test_links_in_the_output_never_lead_into_the_base(cli, example):
    before = contents(example / "base")
    shutil.copytree(example / "base", example / "farm", copy_function=os.symlink)
    cli("merge", example / "base", example / "night", example / "farm")
    assert contents(example / "farm") != before
    (example / "folders").mkdir()
    (example / "folders/aquavanjaram942").symlink_to(example / "base/aquavanjaram942")
    assert "leads into" in cli("merge", example / "base", example / "night", example / "folders", status=1)
    assert "leads into" in cli("convert", example / "base", example / "folders", status=1)
    assert contents(example / "base") == before
    assert os.listdir(example / "folders") == ["aquavanjaram942"]


def test_two_merges_in_place_both_keep_their_rows(site):
    with locked(site / "base/.tunemerge.lock", is_removed=True):
        words = ([sys.executable, "-m", "tunemerge", "merge", "base", node, "base"] for node in ("node1", "node2"))
        runs = [subprocess.Popen(each, stderr=subprocess.PIPE, text=True) for each in words]
        assert all("Another run is using" in run.stderr.readline() for run in runs)
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert sides(site / "base" / NAME) == [64, 65, 66]
    assert os.listdir(site / "base") == [NAME]


def test_a_file_that_someone_else_changed_meanwhile_is_not_replaced(cli, site, monkeypatch):
    def save_after_an_edit(self, name, logic, save=Staging.save):
        put(tuned(7), site / "base" / NAME)
        save(self, name, logic)

    monkeypatch.setattr(Staging, "save", save_after_an_edit)
    assert "changed while tunemerge ran" in cli("merge", "base", "node1", "base", status=1)
    assert sides(site / "base" / NAME) == [7]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["merge", "check"])
def test_on_a_full_disk_all_files_change_or_none(cli, example, command):
    for path in (example / "base").rglob("*.yaml") if command == "check" else ():
        path.write_text(path.read_text().replace("SolutionIndex: 0", "SolutionIndex: 9"))
    with small_disk(example / "disk") as disk:
        words = ["merge", disk / "base", example / "night", disk / "base"]
        words = words if command == "merge" else ["check", disk / "base", "--fix"]
        states = set()
        for room in range(0, 240_000, 8192):
            shutil.copytree(example / "base", disk / "base")
            fill(disk, leaving=room)
            cli(*words, status=None)
            states.add((cli.status, tuple(map(files.file_digest, everything(disk / "base").values()))))
            shutil.rmtree(disk / "base")
            (disk / "filler").unlink()
    assert sorted(status for status, _ in states) == [0, 1]
    assert (1, tuple(map(files.file_digest, everything(example / "base").values()))) in states


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_command_leaves_no_yaml_behind(site, number):
    words = [sys.executable, "-c", PAUSED_BEFORE_COMMIT, "merge", "base", "node1", "base"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(number)
    left = list(everything(site / "base"))
    assert (list(filter(files.is_yaml, left)) if number == signal.SIGKILL else left) == [NAME]


@pytest.mark.parametrize("options", [["--layout", "per-arch"], ["--architecture", "gfx942"]])
def test_compiling_into_a_used_folder_leaves_no_stale_file(cli, example, options):
    cli("compile", example / "base", example / "used")
    shutil.copytree(example / "used", example / "foreign")
    (example / "used/Kernels.hsaco").write_bytes(b"code")
    cli("compile", example / "base", example / "fresh", *options)
    assert "of an earlier build" in cli("compile", example / "base", example / "used", *options)
    assert contents(example / "used") == contents(example / "fresh") | {"Kernels.hsaco": b"code"}


def test_another_builds_files_are_removed_only_on_request(cli, example):
    cli("compile", example / "base", example / "built")
    foreign = shutil.copytree(example / "built", example / "foreign")
    words = ["compile", example / "base", foreign, "--layout", "per-arch", "--architecture", "gfx942"]
    assert "left from another build" in cli(*words, status=1)
    assert contents(foreign) == contents(example / "built")
    assert "for other architectures" in cli(*words, "--overwrite")
    assert [name for name in contents(foreign) if "gfx942" in name] == ["TensileLibrary_gfx942.dat"]
    assert "TensileLibrary_lazy_gfx90a.dat" in contents(foreign)


def test_the_outputs_name_decides_between_yaml_and_json(cli, site):
    cli("merge", f"base/{NAME}", "node1", "out.json")
    assert (site / "out.json").read_text().startswith("[")
    assert sides(site / "out.json") == [64, 65]
