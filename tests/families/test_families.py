import shutil

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, REAL, contents, cube, needs_real_data, put
from tunemerge.api import load
from tunemerge.families.derive import same_tuning
from tunemerge.logic.headers import header_differences

FP8_NAME = NAME.replace("HHS", "F8SS")


def one_kernel(header, speed=50.0, **changes):
    return made.logic(header, [made.kernel(header, **changes)], [(cube(64), 0, speed)])


@pytest.mark.parametrize("format_", ["list", "dict"])
@pytest.mark.parametrize("dialect", ["tensile", "tensilelite"])
@pytest.mark.parametrize(("types", "count"), [("HHS", 1), ("F8SS", 3)])
def test_there_and_back_gives_the_first_file(cli, tmp_path, types, count, dialect, format_):
    first = put(
        one_kernel(made.header("gfx942", types, dialect, format=format_)), tmp_path / "a" / NAME.replace("HHS", types)
    )
    cli("convert", first, tmp_path / "b")
    members = list((tmp_path / "b").iterdir())
    assert len(members) == count + (types == "F8SS" and dialect == "tensile")
    for member in members:
        cli("convert", member, tmp_path / member.stem)
        assert (tmp_path / member.stem / first.name).read_bytes() == first.read_bytes()
    cli("check", tmp_path / "b")
    cli("compile", tmp_path / "b", tmp_path / "library")


@pytest.mark.parametrize(("architecture", "flag"), [("gfx90a", True), ("gfx1100", False)])
def test_bf16_sets_everything_that_depends_on_the_type(cli, tmp_path, architecture, flag):
    header = made.header(architecture, dialect="tensilelite", UseBias=1, BiasDataTypeList=[0, 4])
    name = "Cijk_Ailk_Bljk_HHS_BH_BiasSH_AuxH_HAS_MT64x64x64_SN"
    put(one_kernel(header, KernelNameMin=name), tmp_path / "x_Cijk_Ailk_Bljk_HHS_BH_BiasSH.yaml")
    cli("convert", tmp_path, tmp_path)
    derived = load(tmp_path / "x_Cijk_Ailk_Bljk_BBS_BH_BiasSB.yaml")
    params = derived.solutions[0].params
    assert [derived.header.problem[f"DataType{key}"] for key in ("", "A", "B", "E")] == [7] * 4
    assert params["ProblemType"] == derived.header.problem
    assert params["ProblemType"]["BiasDataTypeList"] == (0, 7)
    assert (params["KernelNameMin"], params["MFMA_BF16_1K"]) == (
        "Cijk_Ailk_Bljk_BBS_BH_BiasSB_AuxB_HAS_MT64x64x64_SN",
        flag,
    )


@pytest.mark.parametrize(("code", "spelling", "mixed"), [(11, "F8NSS", "F8B8NSS"), (15, "F8SS", "F8B8SS")])
def test_fnuz_and_ocp_each_stay_within_themselves(cli, tmp_path, code, spelling, mixed):
    types = dict.fromkeys(("DataType", "DataTypeA", "DataTypeB", "MacDataTypeA", "MacDataTypeB"), code)
    put(
        one_kernel(made.header("gfx950" if code == 15 else "gfx942", "F8SS", "tensilelite", **types)),
        tmp_path / f"x_{spelling}_BH.yaml",
    )
    cli("convert", tmp_path, tmp_path, "--members", "f8b8ss")
    problem = load(tmp_path / f"x_{mixed}_BH.yaml").header.problem
    assert [problem[key] for key in types] == [code + 2, code, code + 1, code, code + 1]


def test_a_name_that_does_not_spell_its_types_is_rebuilt(cli, tmp_path):
    cli("convert", put(one_kernel(CLASSIC), tmp_path / "mine.yaml"), tmp_path / "out")
    assert list(contents(tmp_path / "out")) == ["mine_Cijk_Ailk_Bljk_BBS_BH.yaml"]


@pytest.mark.parametrize(
    ("logic", "reason"),
    [
        (one_kernel(made.header("gfx908")), "gfx908 has no instructions"),
        (one_kernel(LITE, CustomKernelName="Mine"), "solution 0 is a custom kernel"),
        (one_kernel(CLASSIC, MatrixInstruction=[]), "uses no matrix instruction"),
        (one_kernel(CLASSIC, MatrixInstruction=[32, 32, 2, 2]), "32x32x2x2, which gfx942 lacks"),
        (one_kernel(replace(CLASSIC, fp16_alt=True)), "alternative fp16"),
    ],
)
def test_a_refusal_has_its_reason_and_does_not_stop_the_others(cli, tmp_path, logic, reason):
    put(logic, tmp_path / "in" / NAME)
    put(one_kernel(made.header("gfx942", "F8SS", logic.header.dialect)), tmp_path / "in" / FP8_NAME)
    assert reason in cli("convert", tmp_path / "in", tmp_path / "out")
    assert NAME.replace("HHS", "BBS") not in contents(tmp_path / "out")
    assert NAME.replace("HHS", "B8SS") in contents(tmp_path / "out")


def test_tuning_of_its_own_is_never_overwritten(cli, tmp_path):
    cli("convert", put(one_kernel(CLASSIC, 70.0), tmp_path / "a" / NAME), tmp_path / "b")
    put(one_kernel(CLASSIC), tmp_path / "b" / NAME)
    before = contents(tmp_path / "b")
    assert "2 kept for their own tuning" in cli("convert", tmp_path / "b", tmp_path / "b")
    assert "tuning of its own" in cli("convert", tmp_path / "b" / NAME, tmp_path / "b")
    assert contents(tmp_path / "b") == before


def test_an_unknown_member_lists_the_valid_ones(cli, tmp_path):
    assert "B8SS, BBS" in cli("convert", tmp_path, tmp_path, "--members", "F7SS", status=1)


@needs_real_data
def test_rocblas_members_equal_the_shipped_files(cli, tmp_path):
    shipped = REAL / "family/rocblas"
    (tmp_path / "in").mkdir()
    for member in ("F8SS", "F8HS", "F8F8S"):
        for path in shipped.glob(f"*_{member}_BH*"):
            shutil.copy(path, tmp_path / "in")
    cli("convert", tmp_path / "in", tmp_path / "out")
    differing = [
        name.partition("Bjlk_")[2]
        for name, data in contents(tmp_path / "out").items()
        if data != (shipped / name).read_bytes()
    ]
    assert len(contents(tmp_path / "out")) == 13
    assert differing == ["B8F8B8S_BH_SR.yaml", "F8B8B8S_BH_SR.yaml"]  # AMD tuned these apart


@needs_real_data
def test_hipblaslt_members_have_the_shipped_types_and_kernels(cli, tmp_path):
    shipped = REAL / "family/hipblaslt"
    for member in ("F8SS", "F8HS", "F8F8S", "HHS", "HSS"):
        cli("convert", next(shipped.glob(f"*_{member}_BH*")), tmp_path)
    assert len(list(tmp_path.iterdir())) == 19
    for path in tmp_path.iterdir():
        ours, theirs = load(path), load(shipped / path.name)
        assert same_tuning(ours, theirs)
        # AMD's two bf16 files kept fp16 as a bias type.
        expected = {"BiasDataTypeList": ((0, 7), (0, 4))} if "_BBS_" in path.name or "_BSS_" in path.name else {}
        assert header_differences(ours.header, theirs.header) == expected
