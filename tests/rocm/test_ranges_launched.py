"""The real runtimes launch a range's kernel for each of its sizes, and the kernel that they had for all others."""

import csv
import random

import index_results as written
import numpy as np
import pytest
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_7_2, installed, launch

from tunemerge.gemm.datatypes import parse_types
from tunemerge.gemm.workload import Epilogue, WorkloadCall
from tunemerge.installed.install import Install
from tunemerge.library import nodes
from tunemerge.runtime.conditions import can_run
from tunemerge.runtime.requests import Request
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.tuned.placing import Placer

pytestmark = pytest.mark.rocm
CALL = WorkloadCall((), "TN", parse_types("HHS"), epilogue=Epilogue(), is_strided=True)
LAST = 400  # of the values of N that are launched


def solutions_and_shapes(library, request, chance):
    """Some solutions of each part that the call may reach, and the M and K of shapes that have rows of their own."""
    placer = Placer(Install(str(library)))
    call, solutions, keys = with_usual_workspace(placer.call(CALL, request)), [], set()
    for place in placer.places_for(call):
        part, indices = placer.indices.library(place.file_name), sorted(placer.indices.in_tables(place))
        records = (part.solution(index) for index in chance.sample(indices, min(len(indices), 60)))
        records = [each for each in records if each["problemType"]["stridedBatched"]]
        runnable = [each for each in records if can_run(each, call, np.array([(1024, 256, 1, 1024)]))[0]]
        solutions += [(each, part.kernel_names[each["index"]]) for each in runnable[:6]]
        tables = filter(nodes.is_table, nodes.leaves(placer.indices.tables(place)))
        keys |= {tuple(row["key"]) for table in tables for row in table["table"]}
    shapes = sorted(
        {(m, k) for m, n, *batch, k in keys if n < LAST and batch in ([], [1]) and 256 <= min(m, k) <= 8192}
    )
    return call, solutions, [(1024, 1024), *chance.sample(shapes, min(len(shapes), 2))]


@pytest.mark.parametrize(
    ("build", "architecture", "cu_count"),
    [
        (HIPBLASLT, "gfx90a", 104),
        (HIPBLASLT, "gfx1100", 48),
        (HIPBLASLT_7_2, "gfx90a", 104),
        (HIPBLASLT_7_2, "gfx1201", 32),
        (ROCBLAS, "gfx90a", 104),
        (ROCBLAS, "gfx908", 120),
        (ROCBLAS_7_2, "gfx942", 304),
        (ROCBLAS_7_2, "gfx90a", 110),
    ],
)
def test_ranges_are_launched_as_select_and_coverage_say(cli, tmp_path, build, architecture, cu_count):
    library, tuned, chance = installed(build), tmp_path / "tuned", random.Random(build + architecture)
    gpu = ["--architecture", architecture, "--cu-count", str(cu_count)]
    call, solutions, shapes = solutions_and_shapes(library, Request(architecture, cu_count=cu_count), chance)
    as_launched = [*gpu, "--transposes", "TN", "--workspace", str(call.workspace)]
    inside = [(m, n, 1, k) for m, k in shapes for n in range(2, LAST)]
    sizes = [
        *inside,
        *(each for m, n, _, k in inside[::9] for each in ((m + 8, n, 1, k), (m, n, 2, k), (m, n, 1, k + 8))),
    ]
    (tmp_path / "sizes.csv").write_text("m,n,batch,k\n" + "".join(",".join(map(str, size)) + "\n" for size in sizes))

    def table(*command):
        cli(*command, *gpu, "--types", "HHS", "--transposes", "TN", "--workspace", call.workspace)
        return {
            tuple(int(row[side]) for side in ("m", "n", "batch", "k")): row
            for row in csv.DictReader(cli.out.splitlines())
        }

    def launched(folder):
        return dict(zip(sizes, launch(build, folder, sizes, *as_launched), strict=True))

    expected = {size: each["kernel"] for size, each in launched(library).items()}
    installed_kernels = dict(expected)
    with_rows = {
        size
        for size, row in table("coverage", library, tmp_path / "sizes.csv", "--csv").items()
        if row["match"] == "exact"
    }
    for low, high in ((3, 300), (150, 380)):  # the second lies over a part of the first
        winners = {
            (m, n, 1, k): chance.choice(solutions) for m, k in shapes for n in chance.sample(range(low + 1, high), 9)
        }
        winners = {
            size: each
            for size, each in sorted(winners.items())
            if can_run(each[0], call, np.array([size]))[0] and size not in with_rows
        }
        number = {ROCBLAS: lambda index: index + 1, ROCBLAS_7_2: lambda index: -11 - index}.get(build, int)
        results = [(size, number(record["index"]), 9.0) for size, (record, _) in winners.items()]
        backend = "Rocblas" if build in (ROCBLAS, ROCBLAS_7_2) else "Hipblaslt"
        (tmp_path / f"{low}.csv").write_text(written.tunableop(results, architecture, backend))
        cli("apply", library, tmp_path / f"{low}.csv", tuned, *gpu, "--spread", f"n={low}..{high}")
        for size in (size for size in inside if low <= size[1] <= high and size not in with_rows):
            own = [each for each in winners if each[::3] == size[::3]]
            record, kernel = winners[next((each for each in own if each >= size), own[-1])]
            expected[size] = kernel if can_run(record, call, np.array([size]))[0] else expected[size]
        with_rows.update(winners)
    after = launched(tuned)
    assert {size: each["kernel"] for size, each in after.items()} == expected
    assert sum(expected[size] != installed_kernels[size] for size in inside) > len(inside) / 2
    covered = table("coverage", tuned, tmp_path / "sizes.csv", "--csv")
    assert all(
        covered[size]["match"] in ("range", "exact") for size in sizes if expected[size] != installed_kernels[size]
    )
    kernels = {}
    for size, row in table("select", tuned, "--sizes", tmp_path / "sizes.csv").items():
        assert after[size]["index"] in ("", row["index"]), size
        assert kernels.setdefault(row["index"], after[size]["kernel"]) == after[size]["kernel"], size
        assert covered[size]["index"] == row["index"]
    cli("check", tuned)
