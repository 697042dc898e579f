"""Debian's builds of rocBLAS and hipBLASLt, and their runtimes on a pretend GPU. `make test-rocm` uses them."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import REAL

LAUNCH = REAL.parent / "real-rocm" / "launch"
ROCBLAS_5, ROCBLAS, HIPBLASLT = "rocblas-5.5.1", "rocblas-6.4.4", "hipblaslt-7.1.1"
ROCBLAS_7_2, HIPBLASLT_7_2 = "rocblas-7.2.4", "hipblaslt-7.2.4"
_LOGIC_VARIABLES = {ROCBLAS: "TUNEMERGE_ROCBLAS_LOGIC", HIPBLASLT: "TUNEMERGE_HIPBLASLT_LOGIC"}
_LOGIC_VARIABLES |= {ROCBLAS_7_2: _LOGIC_VARIABLES[ROCBLAS], HIPBLASLT_7_2: _LOGIC_VARIABLES[HIPBLASLT]}
_SOURCE_VARIABLES = {ROCBLAS: "TUNEMERGE_TENSILE_SOURCE", HIPBLASLT: "TUNEMERGE_TENSILELITE_SOURCE"}


def _folder(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name {what}")
    return Path(os.environ[variable]).resolve()


def _builds(build):
    if build.endswith("-7.2.4"):
        return _folder("TUNEMERGE_ROCM_7_2", "the folder that `../shared/real-rocm/get FOLDER 7.2` filled")
    return _folder("TUNEMERGE_ROCM", "the folder that ../shared/real-rocm/get filled")


def installed(build):
    """The build's whole library folder."""
    return (_builds(build) / build).resolve()


def whole_logic(build):
    return _folder(_LOGIC_VARIABLES[build], f"the logic tree that pairs with {build}")


def upstream_tensile(build):
    """The command that runs this library's own Tensile without a GPU. A config and an output folder follow it."""
    source = _folder(_SOURCE_VARIABLES[build], "the folder that holds upstream's package")
    python = os.environ.get("TUNEMERGE_UPSTREAM_PYTHON", sys.executable)
    caps = REAL.parent / "upstream/tensilelite-assembler-caps.json"
    return [python, Path(__file__).parent / "rocm/tensile_without_gpu.py", source, caps]


def launch(build, library, sizes, *options):
    """What the real runtime launches: for each size, a dict with `status`, `index` and `kernel`."""
    command = [sys.executable, LAUNCH, _builds(build), build.partition("-")[0], library, *options]
    lines = "".join(",".join(map(str, size)) + "\n" for size in sizes)
    done = subprocess.run(command, input=lines, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-1000:]
    calls = list(csv.DictReader(line for line in done.stdout.splitlines() if line[:1].isdigit() or line[:2] == "m,"))
    assert len(calls) == len(sizes)
    return calls


def bench_variables(architecture, cu_count, build=HIPBLASLT):
    """What a plan's scripts need to run the real hipblaslt-bench, whose timings are then made up."""
    gpu = {"STAND_IN_FOLDER": _builds(build), "STAND_IN_ARCH": architecture, "STAND_IN_CUS": cu_count}
    return gpu | {"TUNEMERGE_BENCH": LAUNCH.with_name("bench")}
