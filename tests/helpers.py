import os
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import pytest
import yaml
from msgspec.structs import replace
from workflow_here import run_rules

import example_data as made
from tunemerge.api import Logic, dumps, load, loads, save
from tunemerge.cli import main
from tunemerge.config.reader import read_config
from tunemerge.night.run import inspect_current
from tunemerge.night.state import VERDICT, GateResult
from tunemerge.night.survey import survey
from tunemerge.release.output import PLAN, OutputFolder
from tunemerge.util import files, packing
from tunemerge.util.cache import Cache
from tunemerge.util.digests import Digests
from tunemerge.util.errors import Faults

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="AMD's logic files are not in ../shared/data")
CLASSIC = made.header()
LITE = made.header(dialect="tensilelite")
NAME = "aquavanjaram942_Cijk_Ailk_Bljk_HHS_BH.yaml"


def cube(side):
    return (side, side, 1, side)


def toy(rows=(), kernels=None, header=CLASSIC, path="toy.yaml", **parts):
    """Logic as if read from a file. A row is (side or size, kernel's label, efficiency); `kernels` adds parameters."""
    kernels = dict(kernels or {})
    for _, label, _ in rows:
        kernels.setdefault(label, {})
    solutions = [{"Label": label, "SolutionNameMin": f"name_{label}", **more} for label, more in kernels.items()]
    table = [
        (cube(size) if isinstance(size, int) else size, list(kernels).index(label), speed)
        for size, label, speed in rows
    ]
    logic = made.logic(header, solutions, table)
    return loads(dumps(Logic(header=header, solutions=logic.solutions, rows=logic.rows, **parts)), path)


def tuned(*sides, header=CLASSIC, speed=50.0, **changes):
    """Logic that compiles: one kernel, with a row for each cube."""
    return made.logic(header, [made.kernel(header, **changes)], [(cube(side), 0, speed) for side in sides])


def sides(path):
    return sorted(row.size[0] for row in load(path).rows)


def table(logic):
    """The rows in the form that `toy` takes."""
    return [
        (
            row.size[0] if row.size == cube(row.size[0]) else row.size,
            logic.solutions[row.position].params["Label"],
            row.efficiency,
        )
        for row in logic.rows
    ]


def labels(logic):
    return [solution.params["Label"] for solution in logic.solutions]


def outcomes(merged):
    return [entry.outcome for entry in merged.ledger]


def put(logic, path):
    save(logic, path)
    return path


def contents(folder):
    return {name: Path(path).read_bytes() for name, path in files.list_files(folder).items()}


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words, status=0):
        """Runs tunemerge, checks its exit status unless that is None, and returns all that it printed."""
        try:
            actual = main(list(map(str, words)))
        except SystemExit as error:
            actual = error.code
        self.out, self.err = self.capsys.readouterr()
        self.status = actual
        assert status in (actual, None), self.out + self.err
        return self.out + self.err


def start_night(folder, *options, cores=2, environment=None, **settings):
    config = {"base": "base", "partials": ["night"], **settings}
    files.write_atomically(folder / "tunemerge.yaml", yaml.safe_dump(config).encode())
    return subprocess.Popen(
        [sys.executable, "-m", "tunemerge", "run", "--cores", str(cores), *options],
        cwd=folder,
        env=os.environ | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run_night(folder, *options, status=0, **settings):
    process = start_night(folder, *options, **settings)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def ledger_of(release):
    return pd.read_csv(Path(release, "reports", "sizes.csv"), keep_default_na=False)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def fill(disk, leaving):
    room = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize - leaving))


def night_here(folder, shares=None, adjust=None, **settings):
    """Runs the rules of a night in this process, which is far quicker than Snakemake. Returns the verdict's lines."""
    with chdir(folder):
        faults = Faults()
        config = read_config({"base": "base", "partials": ["night"], **settings}, "config", faults)
        night = survey(config, Digests(Cache.at(OutputFolder(config.output).cache)), faults)
        faults.raise_any()
        night = replace(night, shares=shares or night.shares)
        current = inspect_current(night)
        night.output.discard_work(night.digest)
        packing.write(night.folder / PLAN, night)
        current.save(night.folder)
        run_rules(adjust(night) if adjust else night)
        return "\n".join(packing.read(night.folder / VERDICT, GateResult).headline)
