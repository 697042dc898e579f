"""What a library for ROCm 7.1 has that one for 6.4 has not."""

import random

import pytest
from built_7_1 import compare_parts, routes
from msgspec.structs import replace

import example_data as made
from helpers import LITE, REAL, needs_real_data, put, tuned
from tunemerge.library import reader

MAPPING = "TensileLiteLibrary_lazy_Mapping.dat"
ACTIVATION = {"Activation": True, "ActivationType": "hipblaslt_all"}
NO_INSTRUCTION = {"MatrixInstruction": [], "WorkGroup": [16, 8, 1], "ThreadTile": [2, 4]}


def lite(architecture="gfx942", **changes):
    return made.header(architecture, dialect="tensilelite", **changes)


def typed(stored, dest, compute=0):
    stated = dict.fromkeys(("DataType", "DataTypeA", "DataTypeB"), stored)
    return stated | {"DestDataType": dest, "DataTypeE": dest, "ComputeDataType": compute}


@pytest.fixture
def build(cli, tmp_path_factory):
    def run(*files, target="tensilelite-7.1"):
        folder = tmp_path_factory.mktemp("build")
        for number, logic in enumerate(files):
            put(logic, folder / f"logic/{number}.yaml")
        cli("compile", folder / "logic", folder / "out", "--target", target)
        return folder / "out"

    return run


@pytest.fixture
def record(build):
    def run(header=LITE, target="tensilelite-7.1", **changes):
        (part,) = build(tuned(64, header=header, **changes), target=target).rglob("*Contraction*")
        return reader.read_library(part).solution(0)

    return run


def predicates(record):
    return {each["type"]: each.get("value") for each in record["problemPredicate"]["value"]}


@needs_real_data
def test_records_names_and_routes_are_debians(cli, tmp_path):
    folder = REAL / "installed/hipblaslt-7.1.1"
    cli("compile", folder / "logic", tmp_path, "--target", "tensilelite-7.1")
    compared = compare_parts(tmp_path, folder / "library")
    assert compared.parts >= 45
    assert compared.differing == set()
    own, theirs = (routes(each / "TensileLibrary_lazy_gfx908.dat") for each in (tmp_path, folder / "library"))
    assert own == theirs


def test_a_record_is_that_of_6_4_with_a_few_steps(record):
    changes = {"NonTemporalA": 1, "NonTemporalB": 3, "PrefetchGlobalRead": 2, "wave_tile": (2, 3)}
    old, new = record(target="tensilelite-6.4", **changes), record(**changes)
    assert list(new) == [*list(old)[:5], "taskPredicate", *list(old)[5:]]
    assert new["taskPredicate"] == {"type": "WorkspaceCheck"}
    assert list(new["sizeMapping"].items()) == [
        *old["sizeMapping"].items(),
        ("CUOccupancy", -1),
        ("PrefetchGlobalRead", 2),
        ("MathClocksUnrolledLoop", 0),
        ("synchronizerSizePerWG", 6),
        ("nonTemporalA", 1),
        ("nonTemporalB", 3),
    ]
    tags = [tag for tag in predicates(old) if tag != "WorkspaceCheck"]
    tags.insert(tags.index("UseE") + 1, "DataTypeE")
    assert list(predicates(new)) == tags
    assert (new["problemType"], new["internalArgsSupport"]) == (old["problemType"], old["internalArgsSupport"])


def test_names_spell_the_same_parameters_whatever_varies(record):
    own = record(lite(GroupedGemm=True, UseBias=1, BiasDataTypeList=[0], **ACTIVATION), StaggerU=0, DirectToLdsB=True)
    assert own["kernelName"] == (
        "Cijk_Ailk_Bljk_HHS_BH_Bias_S_HA_S_UserArgs_MT64x64x64_MI16x16x1_SN_LDSB0_AFC1_AFEM1_AFEM1_ASEM1_CLR1_CADS0_"
        "DTLA0_DTLB1_DTVA0_DTVB0_EPS1_FDSI0_GRPM1_GRVWA4_GRVWB4_GSUAMB_GLS0_ISA942_IU1_K1_LBSPPA0_LBSPPB128_LBSPPM0_"
        "LPA0_LPB8_LPM0_LRVW4_LWPMn1_MIAV0_MIWT2_2_MO40_NTn1_NTA0_NTB0_NTC0_NTD0_NTM0_NEPBS0_NLCA1_NLCB1_ONLL1_PGR1_"
        "PLR1_PKA1_SIA3_SS1_SPO0_SRVW0_SSO0_SVW1_SK0_SKXCCM0_TLDS1_ULSGRO0_USL1_UIOFGRO0_USFGROn1_VSn1_VWA1_VWB1_"
        "WSGRA0_WSGRB0_WS64_WG32_8_1"
    )
    more = [token for token in own["name"].split("_") if token not in own["kernelName"].split("_")]
    assert more == "GG GSU1 GSUC0 GSUWGMRR0 SU0 SUM0 SUS128 WGM8 WGMXCC1 WGMXCCGn1".split()


def test_in_2026_a_grouped_gemm_with_user_arguments_has_a_kernel_of_its_own(record):
    assert "_GG_" in record(lite(GroupedGemm=True), "tensilelite-2026")["kernelName"]
    assert "_GG" not in record(lite(GroupedGemm=True, SupportUserArgs=False), "tensilelite-2026")["kernelName"]


@pytest.mark.parametrize("target", ["tensilelite-7.1", "tensilelite-2026"])
@pytest.mark.parametrize(
    ("types", "letters"),
    [((0, 0), "S"), ((8, 8, 6), "I8"), ((8, 6, 6), "I8II"), ((16, 7), "B8"), ((12, 7), "B8N"), ((15, 7), "F8BS")],
)
def test_some_mixed_types_are_named_by_their_input_alone(record, target, types, letters):
    assert record(lite(**typed(*types)), target)["kernelName"].split("_")[3] == letters


@pytest.mark.parametrize(
    ("architecture", "code", "name"),
    [("gfx942", 11, "Float8_fnuz"), ("gfx950", 15, "Float8"), ("gfx1201", 15, "Float8"), ("gfx1201", 11, "Float8")],
)
def test_the_fp8_of_older_logic_is_the_one_that_the_gpu_has(record, architecture, code, name):
    assert record(lite(architecture, **typed(code, 0)))["problemType"]["aType"] == name


@pytest.mark.parametrize(
    ("types", "offered"), [((4, 4), ["None", "Gelu", "Relu", "Silu", "Clamp"]), ((8, 6, 6), ["None", "Relu", "Clamp"])]
)
def test_more_activations_are_offered(record, types, offered):
    header = lite(**typed(*types), **ACTIVATION, ActivationComputeDataType=typed(*types)["ComputeDataType"])
    assert predicates(record(header))["ActivationEnumWhiteList"] == offered


def test_the_synchronizer_check_counts_waves_and_knows_the_split(record):
    own = record(GlobalSplitU=3, GlobalSplitUAlgorithm="MultipleBufferSingleKernel", NumElementsPerBatchStore=2)
    assert predicates(own)["SynchronizerSizeCheck"] == [64, 64, 4, 8, 4, 3]


@pytest.mark.parametrize(("per_batch", "size"), [(0, 2), (3, 24)])
def test_the_synchronizer_size_without_matrix_instructions(record, per_batch, size):
    assert record(**NO_INSTRUCTION, NumElementsPerBatchStore=per_batch)["sizeMapping"]["synchronizerSizePerWG"] == size


@pytest.mark.parametrize(("has_dot_instruction", "token"), [(False, "_LRVW1_"), (True, "_LRVW4_")])
def test_plain_multiplication_reads_as_wide_as_its_vectors(record, has_dot_instruction, token):
    assert token in record(**NO_INSTRUCTION, UseDotInstruction=has_dot_instruction)["kernelName"]


def test_a_stagger_is_at_least_one_iteration(record):
    own = record(StaggerUStride=16, _staggerStrideShift=2)
    assert ("_SUS128_" in own["name"], own["sizeMapping"]["staggerStrideShift"]) == (True, 0)


def test_stream_k_takes_no_split_from_the_user(record):
    own = record(lite("gfx950"), StreamK=3)
    assert own["internalArgsSupport"]["gsu"] is False
    assert "_GSU0_" in own["kernelName"]
    assert "_PKA1_" in own["kernelName"]


def test_a_split_that_is_left_to_the_runtime_is_not_deterministic(record):
    assert predicates(record(GlobalSplitU=-1, GlobalSplitUAlgorithm="SingleBuffer"))["DeterministicMode"] is False


@pytest.mark.parametrize("seed", range(5))
def test_one_mapping_leads_to_every_index_of_every_architecture(build, seed):
    chance, files = random.Random(seed), []
    for _ in range(8):
        header = lite(chance.choice(["gfx90a", "gfx942", "gfx1100"]), TransposeA=chance.random() < 0.5)
        header = replace(header, kind=chance.choice(["Equality", "GridBased"]))
        kernels = [made.kernel(header, DepthU=32 << at) for at in range(chance.randint(1, 3))]
        files.append(made.logic(header, kernels, [((64, 64, 1, 64), 0, 1.0)]))
    folder = build(*files)
    assert [path.name for path in folder.rglob("*Mapping*")] == [MAPPING]
    mapping = reader.read_mapping(folder / MAPPING)
    part_of = {index: path.stem for path in folder.glob("*Contraction*") for index in reader.read_library(path).packed}
    assert sorted(part_of) == list(range(sum(len(logic.solutions) for logic in files)))
    assert part_of == {index: mapping[max(start for start in mapping if start <= index)] for index in part_of}


def test_bias_types_that_are_not_stated_are_those_wider_than_a_byte(record):
    header = lite(**typed(15, 4), UseBias=1)
    header = replace(header, problem={key: value for key, value in header.problem.items() if key != "BiasDataTypeList"})
    assert record(header)["problemType"]["biasDataTypeWhiteList"] == ["Float", "Half"]


def test_a_swizzled_tensor_asks_for_no_multiples(record):
    assert list(predicates(record(lite(SwizzleTensorB=True))))[-1] == "WorkgroupMappingXCCCheck"
    assert record(lite(SwizzleTensorB=True))["problemPredicate"]["value"][-1] == {
        "type": "SwizzleTensorB",
        "value": True,
    }


def test_tables_are_tried_in_the_order_of_their_predicates_names(build):
    ranges = made.logic(lite(kind="Range"), [made.kernel(LITE)], [((1, 64, 1, -1, 1, 1, 1, 64), 0, 1.0)])
    files = [tuned(64, header=lite(kind="GridBased")), ranges, tuned(header=lite(kind="Prediction"))]
    (part,) = build(*files, tuned(64, header=LITE)).glob("*Contraction*")
    tags = [row["predicate"]["type"] for row in reader.read_library(part).tree["rows"]]
    assert tags == ["EqualityMatching", "FreeSizeMatching", "RangeMatching", "TruePred"]
