"""Asking rocblas-bench. One start times a list of records, each of which names a solution by its number."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple

from tunemerge.formats.bench_output import fails_verification
from tunemerge.formats.cells import figure
from tunemerge.formats.index_results import counts_downwards, rocblas_number
from tunemerge.planning.bench_options import rocblas_bench_record
from tunemerge.planning.effort import ROTATING_MIB
from tunemerge.runtime.time_model import bytes_moved
from tunemerge.search.bench import BenchFailed, BenchProgram, Ending, Reading, Start, cells_by_name, last_words
from tunemerge.search.timings import Step
from tunemerge.util.errors import RunError

_BY_NUMBER, _OWN_CHOICE = 1, 0  # a `rocblas_gemm_algo`, and a solution's number
# The bench of ROCm 6.4 also times a solution that the runtime refuses, and that looks very fast.
# So Tensile is told to name each kernel that it launches: see `printWinningKernelName` in its Debug.cpp.
_VARIABLES = {"TENSILE_DB": "0x8000", "ROCBLAS_USE_HIPBLASLT": "0"}
_LAUNCH = "Running kernel: "
_GENERATOR = "rocblas_gentest.py"


class _Row(NamedTuple):
    launched: str  # the kernel's name
    cells: dict[str, str]
    differs: bool  # whether the check of each element found a difference


class RocblasBench(BenchProgram):
    def own_choice(self, start: Start) -> int | None:
        launched = [row.launched for row in _rows(self._run(start, [_OWN_CHOICE]).output)]
        return next((at for at, kernel in enumerate(self.candidates.kernels) if kernel.name in launched), None)

    def read(self, start: Start) -> tuple[list[Reading], Ending]:
        # The bench does not keep to the call's conditions, such as its workspace, and a check stops at a refusal.
        usable = set(self.candidates.usable(start.logged))
        kernels = [kernel for kernel in start.kernels if kernel in usable]
        if not kernels:
            return [], Ending("", "")
        indices = [self.candidates.solutions[kernel].solution_index for kernel in kernels]
        ending = self._run(start, [rocblas_number(index, self._counts_downwards) for index in indices])
        # A row does not say which record it is for, and a record that fails may have none.
        names, position, readings = [self.candidates.kernels[kernel].name for kernel in kernels], 0, []
        for row in _rows(ending.output):
            if row.launched in names[position:]:
                position = names.index(row.launched, position) + 1
                if (microseconds := figure(row.cells.get("us", "")) or 0) > 0:
                    readings.append(Reading(kernels[position - 1], microseconds, _check(row, start)))
        return readings, ending

    @cached_property
    def _counts_downwards(self) -> bool:
        ending = self.runner.run(["--version"], 0, {})
        if not (found := re.search(r"rocBLAS version: *(\S+)", ending.output)):
            raise BenchFailed(last_words(ending._replace(fault=ending.fault or "told no version")))
        return counts_downwards(found[1])

    def _run(self, start: Start, numbers: Sequence[int]) -> Ending:
        call, path = self.candidates.call, self.runner.scratch / "records.yaml"
        copies = ceil((ROTATING_MIB << 20) / float(bytes_moved(start.logged.size, call)))
        record = rocblas_bench_record(start.logged, self.candidates.offer, call) | {
            "algo": _BY_NUMBER,
            "cold_iters": start.calls.warm_up,
            "iters": start.calls.timed,
            "flush_batch_count": min(copies, start.calls.timed),
            # Small integers give exact sums, but a GPU that multiplies them stays cooler and runs faster.
            "initialization": "rand_int" if start.is_checked else "hpl",
            "norm_check": int(start.is_checked),
        }
        # The names differ because equal records would be run only once.
        records = (record | {"name": f"timing{at}", "solution_index": number} for at, number in enumerate(numbers))
        path.write_text("".join(f"- {json.dumps(each)}\n" for each in records))
        arguments = ["--yaml", str(path), *["--test", "1"] * start.is_checked]
        ending = self.run(arguments, start, _VARIABLES | {"ROCBLAS_TENSILE_LIBPATH": self.folder})
        if ending.fault and _GENERATOR in ending.output and "Device ID" not in ending.output:
            raise RunError(
                f"{self.runner.program} cannot read YAML: {last_words(ending)}. It needs {_GENERATOR}, "
                "rocblas_common.yaml and rocblas_template.yaml of its own version beside it, and a python3 with PyYAML."
            )
        return ending


def _rows(output: str) -> Iterator[_Row]:
    launched, names, differs = "", "", False
    for line in output.split("\n")[:-1]:  # a crash may have cut off the last
        if line.startswith(_LAUNCH):
            launched = line.removeprefix(_LAUNCH).strip()
        elif line.startswith("transA,"):
            names = line
        elif names:
            yield _Row(launched, cells_by_name(names, line), differs)
            launched, names, differs = "", "", False
        else:
            differs = differs or line.endswith(": Failure")


def _check(row: _Row, start: Start) -> Step | None:
    if not start.is_checked or "normerror1" not in row.cells:
        return None
    # An error that is no number is printed as 0. A difference alone may be a matter of rounding.
    if row.differs and figure(row.cells["normerror1"]) == 0:
        return Step.UNVERIFIABLE
    return Step.WRONG if fails_verification({"normerror": row.cells["normerror1"]}, start.logged) else Step.VERIFIED
