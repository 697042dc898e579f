"""The scripts that try the merge on AMD's history, here on a made-up one."""

import json
import subprocess
import sys
from pathlib import Path

from helpers import toy

FILE = "library/Logic/x.yaml"
ROWS = [(1, "a", 1.0), (2, "b", 2.0)]
OURS, THEIRS = (3, "m", 3.0), (4, "e", 4.0)


def run(script, *words):
    command = [sys.executable, Path(__file__).with_name("upstream") / script, *words]
    return list(map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines()))


def test_replay_and_reorder(git, tmp_path):
    for subject, rows in (("old", ROWS), ("monday", [*ROWS, OURS]), ("tuesday", [THEIRS, OURS, ROWS[1]])):
        git.commit(subject, {FILE: toy(rows)})
    results = tmp_path / "results.jsonl"
    run("replay.py", git.top, results, "old..main")
    lines = list(map(json.loads, results.read_text().splitlines()))
    assert [(sum(line["same bytes"] + line["same meaning"]), line["other"]) for line in lines] == [(2, [])] * 2
    assert [(line["git"], line["driver"]) for line in run("reorder.py", git.top, "main")] == [(None, [])]


def test_redo_tells_a_merge_that_lost_a_row(git):
    git.diverge(FILE, toy(ROWS), toy([*ROWS, OURS]), toy([*ROWS, THEIRS]))
    git("merge", "--strategy", "ours", "side")
    (case,) = run("redo.py", git.top)
    assert ("conflict" in case["git"], case["driver"]["differs"]) == (True, ["rows"])
