"""The loop on AMD's own kernels, with upstream's Tensile between the two nights. Only its timings are made up."""

import subprocess
from itertools import pairwise

import pytest
from msgspec.structs import replace
from real_rocm import HIPBLASLT, ROCBLAS, upstream_tensile

from helpers import REAL, ledger_of, needs_real_data, night_here, put
from tunemerge.api import load

pytestmark = [pytest.mark.rocm, needs_real_data]
CLASSIC = "classic_retune_gfx942", "aquavanjaram942_Cijk_Ailk_Bljk_BBS_BH.yaml", ROCBLAS
LITE = "lite_equality", "aquavanjaram_Cijk_Ailk_Bljk_HHS_BH_UserArgs.yaml", HIPBLASLT


@pytest.mark.parametrize("unmeasured", ["base", "incremental"])
@pytest.mark.parametrize(("case", "name", "build"), [CLASSIC, LITE], ids=["tensile", "tensilelite"])
def test_upstream_runs_the_configs_and_no_row_stays_open(cli, tmp_path, case, name, build, unmeasured):
    tensile = upstream_tensile(build)
    logic = load(REAL / "merge" / case / "base" / name)
    with_other_kernels = [replace(row, position=other.position) for row, other in pairwise(logic.rows[:30])]
    for side, rows in (("base", logic.rows), ("incremental", with_other_kernels)):
        own = tuple(replace(row, efficiency=0.0 if side == unmeasured else row.efficiency or 50.0) for row in rows)
        put(replace(logic, rows=own), tmp_path / side / name)
    release = tmp_path / "results/current"
    night_here(tmp_path, partials=["incremental"])
    cli("retune", release, tmp_path / "retune")
    (config,) = (tmp_path / "retune").glob("*.yaml")
    subprocess.run([*tensile, config, config.with_suffix("")], check=True, capture_output=True)
    night_here(tmp_path, partials=["incremental", str(config.with_suffix(""))])
    ledger = ledger_of(release)
    assert {"replaced", "rejected"} <= set(ledger[ledger.proof == "same-run"].outcome)
    assert "for 0 rows" in cli("retune", release, tmp_path / "again")
