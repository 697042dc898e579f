"""Logs for `plan`, its folder, and mock programs for its scripts."""

import csv
import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec
from installs import DEEP, SHALLOW, Site, logic

import example_data as made

MOCK = Path(__file__).with_name("mock_tuners.py")
TUNEMERGE = [sys.executable, "-m", "tunemerge"]
HEADERS = {
    "hipBLASLt": made.header(
        dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4]
    ),
    "rocBLAS": made.header(TransposeA=True),
}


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


def winners_in(plan):
    """By size, the name of the solution that a plan's search found."""
    rows = (row for path in plan.glob("*/results/*.csv") for row in csv.DictReader(path.read_text().splitlines()))
    sides = ("m", "n", "batch", "k")
    return {tuple(int(row[side]) for side in sides): row["kernel"] for row in rows if row["entry"] == "search"}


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
        packages = f"PYTHONPATH={Path(msgspec.__file__).parents[1]}"  # without `site`, a start is quick
        for name in ("hipblaslt-bench", "rocblas-bench", "Tensile"):
            write_program(folder / name, "env", packages, sys.executable, "-uS", MOCK, name, folder)
        self.environment = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
        self.environment |= {"PATH": f"{folder}{os.pathsep}{os.defpath}", "ROCM_PATH": str(folder)}
        self.behave()

    def behave(self, **changes):
        """`kernels` gives a fault by depth, and `calls` by M: crash, hang, wrong, nan or refused."""
        settings = {"architecture": "gfx942", "rocblas": "4.4.1", "has_generator": True}
        settings |= {"kernels": {}, "calls": {}, "microseconds": {}}
        settings |= {name: str(self.folder / name) for name in ("runs", "hanging")}
        (self.folder / "settings.json").write_text(json.dumps(settings | changes))

    def list_gpus(self, *gpus):
        """Each is an architecture and a CU count."""
        agents = (
            f"Agent {number}\n  Name: {name}\n  Compute Unit: {cu_count}\n"
            for number, (name, cu_count) in enumerate([("EPYC", 64), *gpus], 1)
        )
        write_program(self.folder / "rocminfo", "echo", "".join(agents))

    def starts(self):
        """Since this was last asked, without those that ask for the version."""
        path = self.folder / "starts"
        lines = path.read_text().splitlines() if path.exists() else []
        path.write_text("")
        return [start for start in map(json.loads, lines) if start["arguments"] != ["--version"]]

    def timed(self):
        """The values of M that were timed, in the order of their first starts. A check may be of a smaller size."""
        timings = (start for start in self.starts() if not {"--verify", "--test"} & {*start["arguments"]})
        return list(dict.fromkeys(start["m"] for start in timings))

    @contextmanager
    def until_a_bench_hangs(self, *command):
        """Gives the command's process, and the bench's id."""
        mark = self.folder / "hanging"
        mark.write_text("")
        with subprocess.Popen(list(map(str, command)), env=self.environment, start_new_session=True) as process:
            try:
                while not mark.read_text():
                    assert process.poll() is None
                    time.sleep(0.02)
                yield process, int(mark.read_text())
            finally:
                process.terminate()

    def run(self, script, *arguments, status=0, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        command = list(map(str, [script, *arguments]))
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def run_all(self, plan, *arguments, **variables):
        for script in sorted(plan.glob("*/run.sh")):
            self.run(script, *arguments, **variables)


class PlanSite(Site):
    """A library for fp16 TN calls, whose three tuned cubes have kernels of depth 128, 64 and 32."""

    def __init__(self, cli, folder, library):
        super().__init__(cli, folder)
        self.header, self.line = HEADERS[library], hipblaslt_line if library == "hipBLASLt" else rocblas_line
        self.log, self.tasks_folder, self.tuners = folder / "model.log", folder / "plan", Tuners(folder / "mocks")
        self.install(logic(self.header, (64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0)))

    def write_log(self, *calls):
        """A call is a size or a line."""
        self.log.write_text("".join(each if isinstance(each, str) else self.line(each) for each in calls))

    def plan(self, *calls, shards=1, options=("--share", 1), status=0):
        self.write_log(*calls)
        return self.cli("plan", self.library, self.log, self.tasks_folder, "--shards", shards, *options, status=status)

    def table(self, name="tasks.csv"):
        return rows_of(self.tasks_folder / name)

    def run(self, *arguments, **more):
        return self.tuners.run(self.tasks_folder / "0/run.sh", *arguments, **more)

    def apply_plan(self):
        return self.cli("apply", self.library, self.tasks_folder, self.output)

    def results(self):
        return sorted(path.name.partition("-")[0] for path in self.tasks_folder.glob("*/results/*"))

    def tune_command(self, *options):
        return [*TUNEMERGE, "tune", self.library, self.log, self.output, "--share", 1, *options]

    def tune(self, *calls, options=(), **more):
        self.write_log(*calls)
        return self.tuners.run(*self.tune_command(*options), **more)
