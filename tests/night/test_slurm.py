"""What a night asks of Slurm, without a Slurm. The tests with one are in tests/slurm."""

import random
import subprocess

import numpy as np
import pytest
from snakemake.profiles import ProfileConfigFileParser

import example_data as made
from helpers import CLASSIC, ROOT, cube, put, tuned
from tunemerge import slurm
from tunemerge.logic import tree
from tunemerge.measurements.history import Past, Topic
from tunemerge.measurements.history_files import MeasurementBlock, Texts, dump
from tunemerge.merging.pairing import Pair
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.night.shares import merge_memory_mb
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults


@pytest.mark.parametrize(
    ("storage", "age", "expected"),
    [("slurmdbd", 2, "sacct"), ("none", 300, "squeue"), ("none", 0, "squeue"), ("none", 30, "its MinJobAge is 30 s")],
)
def test_the_profile_uses_squeue_only_where_it_cannot_miss_a_job(tmp_path, monkeypatch, storage, age, expected):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text(
        f"#!/bin/sh\necho 'AccountingStorageType   = accounting_storage/{storage}'\necho 'MinJobAge = {age} sec'\n"
    )
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    try:
        with open(ROOT / "config/slurm/config.yaml") as profile:
            answer = ProfileConfigFileParser().parse(profile)["slurm-status-command"]
    except SystemExit as refusal:
        answer = str(refusal)
    assert expected in answer


def test_memory_is_asked_for_all_the_partials_of_a_file_and_for_a_long_ledger(tmp_path):
    def asked(logic, copies):
        (file,) = tree.scan(put(logic, tmp_path / "x.yaml"), Faults())
        return merge_memory_mb(
            [Pair("x.yaml", file, [Incoming(file, SourceSettings())] * copies)], lambda _: None
        ), file.size

    kernels = made.many_kernels(CLASSIC, 100, random.Random(1))
    megabytes, size = asked(made.logic(CLASSIC, kernels, [(cube(8), 0, 1.0)]), 48)
    assert megabytes << 20 > 6 * 48 * size
    assert asked(tuned(*range(1, 10_001)), 30)[0] > 400


def test_memory_is_asked_for_as_much_of_a_history_as_tonights_rows_can_recall(tmp_path):
    def asked(rows, runs, sizes):
        (file,) = tree.scan(put(tuned(*range(1, rows + 1)), tmp_path / "x.yaml"), Faults())
        topic, speeds = Topic("a", "b", "c"), np.random.default_rng(1).normal(100, 1, sizes).round(3)
        spelt = Texts.of(f"{side}x{side}x1x{side}" for side in range(sizes))
        data = dump(topic, "node", "run", [MeasurementBlock(spelt, Texts.of(["k"] * sizes), speeds, "", speeds)])
        past = Past(topic, [File("run", "run", "", len(data))] * runs, {}, {})
        return merge_memory_mb([Pair("x.yaml", file, [Incoming(file, SourceSettings())])], lambda _: past)

    assert 700 < asked(rows=2000, runs=1000, sizes=2000) < 2000
    assert asked(rows=10, runs=1000, sizes=2000) < 20
    assert asked(rows=2000, runs=1000, sizes=10) < 100


def test_the_check_of_paths_names_each_that_is_missing_and_runs_none(tmp_path):
    odd = tmp_path / "it's $(touch oops) `touch oops` %s"
    for name in (odd.name, "seen", "target"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("target")
    roles = {"seen": "the base", odd.name: "a source", "link": "a library", "not made yet": "the history"}
    script = slurm.path_check({str(tmp_path / name): role for name, role in roles.items()})

    def check():
        return subprocess.run(["sh"], input=script.replace("sleep", ":"), cwd=tmp_path, capture_output=True, text=True)

    assert (check().returncode, check().stdout) == (0, "")
    odd.rmdir()
    (tmp_path / "target").rmdir()
    first, second = check().stdout.splitlines()
    assert f"cannot see a source, {odd}. " in first
    assert f"cannot see a library, {tmp_path}/link, which leads to {tmp_path}/target. " in second
    assert check().returncode == 1 and not (tmp_path / "oops").exists()


def test_a_failed_job_is_told_with_its_remedy_and_the_end_of_its_log(tmp_path):
    log = tmp_path / "7.log"
    assert slurm.describe_failure("7", "CANCELLED", log) == ["error: Slurm's job 7 ended as CANCELLED."]
    log.write_text("".join(f"line {number}\n\n" for number in range(100)))
    opening, *shown = slurm.describe_failure("7", "OUT_OF_MEMORY", log)
    assert "mem_mb" in opening and opening.endswith(str(log))
    assert shown == [f"  line {number}" for number in range(88, 100)]
