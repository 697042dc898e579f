"""Logs for `plan`, its folder, and mock programs for its scripts."""

import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

MOCK = Path(__file__).with_name("mock_tuners.py")


def hipblaslt_line(size, more="", transposes="TN", types=("f16_r", "f16_r", "f16_r", "f32_r")):
    (m, n, batch, k), (a, b, output, compute) = size, types
    return (
        f"hipblaslt-bench -m {m} -n {n} -k {k} --batch_count {batch} --transA {transposes[0]} --transB {transposes[1]} "
        f"--a_type {a} --b_type {b} --c_type {output} --d_type {output} --compute_type {compute} {more}\n"
    )


def rocblas_line(size, more="", transposes="TN", types=("f16_r", "f16_r", "f32_r"), form="_strided_batched"):
    (m, n, batch, k), (given, output, compute) = size, types
    return (
        f"./rocblas-bench -f gemm{form}_ex -m {m} -n {n} -k {k} --batch_count {batch} --transposeA {transposes[0]} "
        f"--transposeB {transposes[1]} --a_type {given} --b_type {given} --c_type {output} --d_type {output} "
        f"--compute_type {compute} {more}\n"
    )


def rows_of(path):
    with open(path, newline="") as table:
        rows = list(csv.DictReader(table))
    return [row | {"size": tuple(int(row[side]) for side in ("m", "n", "batch", "k"))} for row in rows]


def write_program(path, *command):
    """A program that runs the command with its own arguments at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


class Tuners:
    """Upstream's three programs as mocks, and an environment that has them."""

    def __init__(self, folder):
        self.folder = folder
        for name in ("hipblaslt-bench", "rocblas-gemm-tune", "Tensile"):
            write_program(folder / name, sys.executable, "-IS", MOCK, name, folder)
        self.environment = {"PATH": f"{folder}{os.pathsep}{os.defpath}"}

    def find(self, *indices, architecture="gfx942", faults=None):
        settings = {"indices": indices, "architecture": architecture, "faults": faults or {}}
        (self.folder / "settings.json").write_text(json.dumps(settings | {"runs": str(self.folder / "runs")}))

    def starts(self):
        """Since this was last asked."""
        path = self.folder / "starts"
        lines = path.read_text().splitlines() if path.exists() else []
        path.write_text("")
        return list(map(json.loads, lines))

    def run(self, script, *arguments, status=0, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        done = subprocess.run([script, *arguments], env=environment, capture_output=True, text=True, timeout=1800)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def run_all(self, plan, *arguments, **variables):
        for script in sorted(plan.glob("*/run.sh")):
            self.run(script, *arguments, **variables)
