"""`check`, `show` and `diff` on whole real builds."""

import pytest
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_5, ROCBLAS_7_2, installed

from code_objects import write_code_object
from tunemerge.library.code_objects import read_code_object

pytestmark = pytest.mark.rocm
CODE_OBJECTS = {
    ROCBLAS_5: "TensileLibrary_gfx90[68].co",
    ROCBLAS: "*_HH_HPA_Contraction_l_A*_Bljk_*_gfx908.co",
    HIPBLASLT: "*_BB_HA_Bias_SAV_Type_*_Bljk_*_gfx908.co",
}
CODE_OBJECTS |= {ROCBLAS_7_2: CODE_OBJECTS[ROCBLAS], HIPBLASLT_7_2: CODE_OBJECTS[HIPBLASLT]}


def linked(build, folder):
    for path in installed(build).iterdir():
        (folder / path.name).symlink_to(path)
    return folder


@pytest.mark.parametrize("build", [ROCBLAS_5, ROCBLAS, HIPBLASLT, ROCBLAS_7_2, HIPBLASLT_7_2, "hipsparselt-7.2.4"])
def test_a_real_build_passes(cli, tmp_path, build):
    assert "has no code objects" not in cli("check", installed(build))
    assert "solutions:" in cli("show", installed(build))
    assert "No difference" in cli("diff", installed(build), linked(build, tmp_path))


@pytest.mark.parametrize("build", [ROCBLAS_5, ROCBLAS, HIPBLASLT, ROCBLAS_7_2, HIPBLASLT_7_2])
def test_a_swapped_code_object_and_a_missing_symbol_are_named(cli, tmp_path, build):
    swapped, thinned = sorted(linked(build, tmp_path).glob(CODE_OBJECTS[build]))
    swapped.unlink()
    swapped.symlink_to(installed(build) / thinned.name)
    kernels = sorted(read_code_object(thinned)[0].kernels)
    thinned.unlink()
    write_code_object(thinned, kernels[1:])
    faults = [line for line in cli("check", tmp_path, status=1).splitlines() if line.startswith("error: ")]
    assert len(faults) == 2
    assert f"] {swapped.name} " in faults[0]
    assert f"] {thinned.name} lacks 1 kernel that its tables name: {kernels[0]}." in faults[1]


@pytest.mark.parametrize("build", [ROCBLAS, HIPBLASLT])
def test_a_missing_part_is_named(cli, tmp_path, build):
    part = min(linked(build, tmp_path).glob("*Type*gfx1100.dat"))
    part.unlink()
    assert f"TensileLibrary_lazy_gfx1100.dat: [missing-part] names the part {part.stem}" in cli(
        "check", tmp_path, status=1
    )
