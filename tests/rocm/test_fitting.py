"""What the real runtimes launch from a whole install, after `compile --fit` and after `apply`."""

import os
import random
import shutil
from typing import NamedTuple

import pandas as pd
import pytest
from msgspec.structs import replace
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_5, ROCBLAS_7_2, installed, launch, whole_logic

from helpers import put
from tunemerge.api import Logic, Row, load
from tunemerge.logic.edit import edit_solution

pytestmark = pytest.mark.rocm


class Case(NamedTuple):
    build: str
    path: str  # of the logic file that is tuned further
    options: str  # of the call
    kind: str | None = None  # of the partial, where it is not the file's


NAVI31 = "navi31/GridBased/navi31_Cijk_Ailk_Bljk_HHS_BH_Bias_HAS_SAV_UserArgs.yaml"
AQUA = "aquavanjaram942X/aquavanjaram942_Cijk_Ailk_Bljk_HHS_BH.yaml"
CASES = [
    Case(HIPBLASLT, NAVI31, "--architecture gfx1100 --bias"),
    Case(HIPBLASLT, NAVI31, "--architecture gfx1100 --bias", "Equality"),
    Case(ROCBLAS, "arcturus/arcturus_Cijk_Ailk_Bljk_HHS_BH.yaml", "--architecture gfx908"),
    Case(ROCBLAS, "navi31/navi31_Cijk_Alik_Bljk_BBS_BH.yaml", "--architecture gfx1100 --types bb --transposes TN"),
    Case(
        ROCBLAS, "navi21/navi21_Cijk_Ailk_Bjlk_SB.yaml", "--architecture gfx1030 --types ss --transposes NT", "Equality"
    ),
    Case(HIPBLASLT_7_2, NAVI31, "--architecture gfx1100 --bias"),
    Case(ROCBLAS_7_2, "arcturus/arcturus_Cijk_Ailk_Bljk_HHS_BH.yaml", "--architecture gfx908"),
    Case(ROCBLAS_7_2, AQUA, "--architecture gfx942 --cu-count 304"),
]


def partial_for(case, base, count):
    """New sizes and tuned ones. A third of the kernels have other launch settings, and a sixth are new code."""
    chance = random.Random(1)
    tuned = sorted({row.size[:4] for row in base.rows if min(row.size[:4:3]) >= 64 <= row.size[1] and row.size[2] == 1})
    sizes = {tuple(64 * chance.randint(2, 90) if axis != 2 else 1 for axis in range(4)) for _ in range(count)}
    sizes |= set(chance.sample(tuned, min(len(tuned), count) // 4))
    solutions = []
    for number, solution in enumerate(chance.sample(base.solutions, min(30, len(base.solutions)))):
        changes = {"SolutionIndex": number}
        if number % 3 == 1:
            changes |= {"WorkGroupMapping": 5, "GlobalSplitU": 2} if case.build.startswith("hipblaslt") else {}
        elif number % 6 == 2:
            changes |= {"ScheduleGlobalRead": 0} if number % 12 == 2 else {"NonTemporalA": 3}
        solutions.append(edit_solution(solution, changes))
    speeds = {row.size[:4]: row.efficiency for row in sorted(base.rows, key=lambda row: row.efficiency)}
    rows = [Row(size, chance.randrange(len(solutions)), 1.5 * speeds.get(size, 10.0)) for size in sorted(sizes)]
    header = replace(base.header, kind=case.kind or base.header.kind)
    return Logic(header=header, solutions=solutions, rows=rows, defaults=base.defaults)


def tile_of(solution):
    return "_MT{MacroTile0}x{MacroTile1}x{DepthU}_".format(**solution.params)


def check_launches(case, tuned_folder, base, partial, statuses, but=frozenset()):
    """A live size launches one kernel for each solution, with that solution's tile. The rest are as before."""
    tuned = {row.size[:4] for row in base.rows if 0 not in row.size[:4]}
    statuses = {size: status for size, status in statuses.items() if status}
    others = sorted(tuned - statuses.keys() - but)
    sizes = [*statuses, *others]
    options = [*case.options.split(), "--arguments"]
    before, after = (launch(case.build, folder, sizes, *options) for folder in (installed(case.build), tuned_folder))
    wanted = {row.size: partial.solutions[row.position] for row in partial.rows}
    launched = {}
    for size, old, new in zip(sizes, before, after, strict=True):
        if statuses.get(size) == "live":
            assert new["status"] == "0"
            assert tile_of(wanted[size]) in new["kernel"], size
            assert launched.setdefault(wanted[size], new["kernel"]) == new["kernel"]
        elif statuses.get(size) != "needs workspace":
            assert (new["status"], new["kernel"], new["grid"]) == (old["status"], old["kernel"], old["grid"]), size
    counts = pd.Series(statuses.values()).value_counts()
    print(case.path, case.kind, dict(counts), len(others), "others")
    assert counts["live"] > 100
    assert counts["held"] > 10
    return dict(zip(sizes, after, strict=True))


def statuses_in(ledger):
    frame = pd.read_csv(ledger, keep_default_na=False)
    needs_workspace = frame["reason"].str.contains("more workspace")
    statuses = frame["library"].mask(needs_workspace, "needs workspace")
    return dict(zip(frame[["m", "n", "batch", "k"]].itertuples(index=False, name=None), statuses, strict=True))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.build}-{case.path.partition('/')[0]}-{case.kind}")
def test_apply_and_fit_make_the_runtime_launch_the_tuned_kernels(cli, tmp_path, case):
    tree, library = whole_logic(case.build), installed(case.build)
    base = load(tree / case.path)
    partial = partial_for(case, base, 1000)
    put(partial, tmp_path / "night" / "partial.yaml")
    cli("apply", library, tmp_path / "night", tmp_path / "applied", "--efficiency-scale", 1)
    statuses = statuses_in(tmp_path / "applied/reports/sizes.csv")
    applied = check_launches(case, tmp_path / "applied", base, partial, statuses)

    shutil.copytree(tree, tmp_path / "new", copy_function=os.symlink)
    cli("merge", tree, tmp_path / "night", tmp_path / "new", "--efficiency-scale", 1, "--overwrite")
    cli("compile", tmp_path / "new", tmp_path / "fitted", "--fit", library, "--fit-logic", tree)
    for path in library.iterdir():
        if not (tmp_path / "fitted" / path.name).exists():
            (tmp_path / "fitted" / path.name).symlink_to(path)
    # A merge knows the batches, and leaves a row undecided that would take another batch's size.
    unguarded = {(m, n, 1, k) for m, n, batch, k, *_ in (row.size for row in base.rows) if batch != 1}
    if case.build == ROCBLAS_7_2:  # nor does it know that this runtime passes over a row whose kernel needs atomics
        unguarded |= {row.size[:4] for row in base.rows if base.solutions[row.position].params["GlobalSplitU"] > 1}
    statuses = {size: status for size, status in statuses.items() if size not in unguarded}
    fitted = check_launches(case, tmp_path / "fitted", base, partial, statuses, but=unguarded)
    for size, call in fitted.items():
        assert statuses.get(size) == "needs workspace" or call | {"index": ""} == applied[size] | {"index": ""}
    shutil.rmtree(tmp_path / "fitted")


def test_logic_for_the_oldest_build_is_refused_by_name(cli, tmp_path):
    partial = whole_logic(ROCBLAS) / "arcturus/arcturus_Cijk_Ailk_Bljk_HHS_BH.yaml"
    assert "5.5.1" in cli("apply", installed(ROCBLAS_5), partial, tmp_path / "applied", status=1)
