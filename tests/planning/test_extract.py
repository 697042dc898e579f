import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, put
from tunemerge.logic.kernels import kernels_of
from tunemerge.util.frozen import freeze


def two_kernels(header, **changes):
    kernels = [made.kernel(header), made.kernel(header, (4, 2), **{"WorkGroupMapping": 4} | changes)]
    return made.logic(header, kernels, [(cube(1), 1, 5.0), (cube(2), 0, 5.0), (cube(3), 1, 5.0)])


@pytest.fixture
def extract(cli, tmp_path):
    def run(logic, *words, status=0):
        printed = cli(
            "extract", put(logic, tmp_path / "x.yaml"), words[0], tmp_path / "config.yaml", *words[1:], status=status
        )
        return printed if status else yaml.safe_load((tmp_path / "config.yaml").read_text())

    return run


def forks(config, group=1):
    return {
        key: value
        for entry in config["BenchmarkProblems"][0][group]["ForkParameters"]
        for key, (value,) in entry.items()
    }


@pytest.mark.parametrize("header", [CLASSIC, LITE, replace(CLASSIC, format="dict"), replace(LITE, format="dict")])
def test_a_config_has_the_problem_the_kernel_its_sizes_and_the_hardware(extract, header):
    config = extract(two_kernels(replace(header, cu_count=80)), 1)
    problem, group = config["BenchmarkProblems"][0]
    assert (problem["DataType"], problem["ComputeDataType"], problem["TransposeB"]) == ("h", "s", False)
    assert forks(config)["MatrixInstruction"] == [16, 16, 16, 1, 1, 4, 2, 2, 2]
    assert forks(config)["WorkGroupMapping"] == 4
    assert not {"StaggerU", "WorkGroup", "ThreadTile", "MacroTile0"} & forks(config).keys()
    assert group["BenchmarkFinalParameters"][0]["ProblemSizes"] == [{"Exact": [1] * 4}, {"Exact": [3, 3, 1, 3]}]
    assert config["LibraryLogic"]["ArchitectureName"] == {"Architecture": "gfx942", "CUCount": 80}


def test_without_the_matrix_instruction(extract):
    chosen = forks(extract(two_kernels(CLASSIC), 1, "--skipMI"))
    assert (chosen["ThreadTile"], chosen["WorkGroup"], "MatrixInstruction" in chosen) == ([4, 32], [32, 8, 1], False)


def test_a_files_own_defaults_are_spelt_out(extract):
    logic = replace(two_kernels(replace(LITE, format="dict"), StaggerU=4), defaults=freeze({"StaggerU": 4}))
    assert forks(extract(logic, 1))["StaggerU"] == 4


def test_values_that_only_derivation_reaches_are_left_to_it(extract):
    chosen = forks(
        extract(two_kernels(LITE, StaggerU=0, StaggerUStride=0, LdsBlockSizePerPadB=1536, WorkGroup=[32, 8, 2]), 1)
    )
    assert ("StaggerUStride" in chosen, chosen["LdsBlockSizePerPadB"], chosen["WorkGroup"]) == (False, -1, [32, 8, 2])


def test_choosing_by_size_by_id_and_several_at_once(extract):
    logic = two_kernels(LITE)
    assert extract(logic, "3x3x1x3") == extract(logic, kernels_of(logic)[1].id) == extract(logic, 1)
    assert extract(logic, "all") == extract(logic, "0,1")
    assert forks(extract(logic, "all"), 2) == forks(extract(logic, 1))


@pytest.mark.parametrize(
    ("choice", "valid"),
    [(-1, "positions are 0 to 1"), (2, "positions are 0 to 1"), ("9x9x1x9", "It has 1x1x1x1"), ("k0", "It has k")],
)
def test_a_wrong_choice_lists_the_valid_ones(extract, choice, valid):
    assert valid in extract(two_kernels(CLASSIC), choice, status=1)


@pytest.mark.parametrize("stale", [{"MacroTile0": 96}, {"ThreadTile": [4, 4]}, {"WorkGroup": [64, 4, 1]}])
def test_tiles_that_the_instruction_does_not_give_are_an_error(extract, stale):
    assert f"solution 1 has {next(iter(stale))}" in extract(two_kernels(CLASSIC, **stale), 1, status=1)


def test_a_kernel_with_a_matrix_instruction_keeps_its_mac_instruction(extract):
    config = extract(two_kernels(CLASSIC, MACInstruction="MAC"), 1)
    assert forks(config)["MACInstruction"] == "MAD"
    assert "MACInstruction" not in forks(extract(two_kernels(CLASSIC), 1))
