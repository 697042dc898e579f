"""Tuning the real 7.2.4 libraries: as they are, with results of earlier builds, and as later releases change them."""

import random
import shutil

import index_results as written
import later_releases as later
import pytest
from msgspec.structs import replace
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_7_2, installed, launch, whole_logic

from helpers import ledger_of, put
from tunemerge.api import Row, load
from tunemerge.library import reader
from tunemerge.library.kernel_names import tokens_of

pytestmark = pytest.mark.rocm
TN = "HPA_Contraction_l_Alik_Bljk_Cijk_Dijk"
PARTS = {"hipblaslt": f"TensileLibrary_HH_HH_HA_Bias_SAV_UA_Type_HH_{TN}", "rocblas": f"TensileLibrary_Type_HH_{TN}"}
LOGIC = {
    HIPBLASLT_7_2: "navi31/GridBased/navi31_Cijk_Alik_Bljk_HHS_BH_Bias_HAS_SAV_UserArgs.yaml",
    ROCBLAS_7_2: "navi31/navi31_Cijk_Alik_Bljk_HHS_BH.yaml",
}


def part_of(build, architecture="gfx1100"):
    return reader.read_library(installed(build) / f"{PARTS[build.partition('-')[0]]}_{architecture}.dat")


def strided_in(part):
    return [index for index in part.packed if part.solution(index)["problemType"]["stridedBatched"]]


def cut_down(build, folder):
    """The tables for fp16 TN on two architectures."""
    folder.mkdir()
    for pattern in (
        "*lazy_gfx110[01].dat",
        "*Mapping.dat",
        "*Type_HH_*Alik_Bljk*gfx110[01].dat",
        "*_HH_*Alik_Bljk*fallback.dat",
    ):
        for path in installed(build).glob(pattern):
            shutil.copyfile(path, folder / path.name)
    return folder


def a_row_for_each_solution(logic):
    rows = [Row((768, 768, 1, 4096 + 256 * at), at, 1e5) for at in range(len(logic.solutions))]
    return replace(logic, header=replace(logic.header, kind="Equality"), rows=tuple(rows))


@pytest.mark.parametrize(
    ("build", "change"),
    [(HIPBLASLT_7_2, change) for change in (*later.CHANGES, "layout")]
    + [(ROCBLAS_7_2, change) for change in ("an unknown token", "an unknown feature", "unknown keys", "layout")],
)
def test_a_changed_library_is_still_tuned(cli, tmp_path, build, change):
    library = cut_down(build, tmp_path / "library")
    if change == "layout":
        later.in_a_folder_each(library)
    else:
        later.edit(library, later.CHANGES[change])
    put(a_row_for_each_solution(load(whole_logic(build) / LOGIC[build])), tmp_path / "partial.yaml")
    later.tune(cli, library, tmp_path, "gfx1100", min(strided_in(part_of(build))), tmp_path / "partial.yaml")


@pytest.mark.parametrize(
    ("old", "new", "architecture"), [(HIPBLASLT, HIPBLASLT_7_2, "gfx1100"), (ROCBLAS, ROCBLAS_7_2, "gfx908")]
)
def test_results_are_carried_to_7_2(cli, tmp_path, old, new, architecture):
    part = part_of(old, architecture)
    without_atomics = [index for index in strided_in(part) if b"DeterministicMode" not in bytes(part.packed[index])]
    chosen = random.Random(1).sample(without_atomics, 40)
    rows = [((256, 256, 1, 4096 + 256 * at), index + (old == ROCBLAS), 9.0) for at, index in enumerate(chosen)]
    (tmp_path / "old.csv").write_text(
        written.tunableop(rows, architecture, "Rocblas" if old == ROCBLAS else "Hipblaslt")
    )
    cli("apply", installed(new), tmp_path / "old.csv", tmp_path / "tuned", "--from", installed(old))
    assert list(ledger_of(tmp_path / "tuned")["library"]) == ["live"] * 40
    calls = launch(
        new, tmp_path / "tuned", [row[0] for row in rows], "--transposes", "TN", "--architecture", architecture
    )
    for index, call in zip(chosen, calls, strict=True):
        assert call["status"] == "0"
        assert set(tokens_of(part.kernel_names[index])) <= set(tokens_of(call["kernel"]))
