import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import example_data as made
from tunemerge import files
from tunemerge.api import Logic, dumps, loads, save
from tunemerge.cli import main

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
        """Runs tunemerge, checks its exit status, and returns all that it printed."""
        try:
            actual = main(list(map(str, words)))
        except SystemExit as error:
            actual = error.code
        self.out, self.err = self.capsys.readouterr()
        assert actual == status, self.out + self.err
        return self.out + self.err


def start_night(folder, *options, cores=2, environment=None, **settings):
    config = {"base": "base", "partials": ["night"], **settings}
    (folder / "tunemerge.yaml").write_text(yaml.safe_dump(config))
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
