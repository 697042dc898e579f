import random

import pytest
from snakemake.profiles import ProfileConfigFileParser

import example_data as made
from helpers import CLASSIC, ROOT, contents, cube, put, run_night, tuned
from tunemerge.logic import tree
from tunemerge.merging.pairing import Pair
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.night.shares import merge_memory_mb
from tunemerge.util.errors import Faults


@pytest.mark.slurm
def test_the_terminal_says_why_a_job_failed_on_the_cluster(example, cluster):
    options = ("--profile", "slurm", "--latency-wait", "5", "--until", "gather")
    printed = run_night(example, *options, "--default-resources", "slurm_partition=absent", status=1)
    assert "invalid partition specified: absent" in printed.splitlines()[0]


@pytest.mark.slurm
def test_slurm_gives_the_same_release(example, cluster):
    assert "submitted with SLURM jobid" in run_night(
        example, "--full-log", "--profile", "slurm", "--latency-wait", "5", output="cluster"
    )
    run_night(example, output="local")
    assert contents(example / "cluster/current") == contents(example / "local/current")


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
        return merge_memory_mb([Pair("x.yaml", file, [Incoming(file, SourceSettings())] * copies)]), file.size

    kernels = made.many_kernels(CLASSIC, 100, random.Random(1))
    megabytes, size = asked(made.logic(CLASSIC, kernels, [(cube(8), 0, 1.0)]), 48)
    assert megabytes << 20 > 6 * 48 * size
    assert asked(tuned(*range(1, 10_001)), 30)[0] > 400
