"""Finding a solution in an installed file with no logic, and the record for other launch settings."""

import random

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, needs_real_data, put, tuned
from tunemerge.api import load
from tunemerge.installed.recognise import Recogniser, SameSolution, Twinned, Waiting
from tunemerge.library import reader
from tunemerge.logic.kernels import kernels_of
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_named

SEVEN, ROCBLAS = "tensilelite-7.1", "tensile-4.43"
NEW = made.header("gfx950", dialect="tensilelite")


@pytest.fixture
def built(cli, tmp_path):
    """The part that a build gives these solutions."""

    def part_of(header, target, *changes):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        kernels = [made.kernel(header, **each) for each in changes]
        put(made.logic(header, kernels, [((at + 1,) * 4, at, 1.0) for at in range(len(kernels))]), folder / "in/a.yaml")
        cli("compile", folder / "in", folder / "library", "--target", target)
        (part,) = folder.rglob("*Contraction*")
        return reader.read_library(part)

    return part_of


def recognised(part, header, target, changes, has_logic=None):
    built_as = (lambda index: kernels_of(tuned(header=header, **has_logic))[0]) if has_logic is not None else None
    recogniser = Recogniser(part, target_named(target), CustomKernels(), built_as)
    return recogniser.recognise(kernels_of(tuned(header=header, **changes))[0])


@pytest.mark.parametrize(
    "changes",
    [
        {"NoTailLoop": True, "LdsInitCVgprs": True, "allowLRVWBforTLUandMI": True},
        {"MaxLDS": 65536, "MbskPrefetchMethod": 0, "SomethingNew": False},
        {"SolutionIndex": 9, "SolutionNameMin": "other", "MaxVgprNumber": 256},
    ],
)
def test_stale_and_derived_keys_do_not_count(built, changes):
    assert recognised(built(LITE, SEVEN, {"DepthU": 32}, {}), LITE, SEVEN, changes) == SameSolution(1)


@pytest.mark.parametrize(
    "changes", [{"ScheduleGlobalRead": 0}, {"NonTemporalE": 2}, {"LDSTrInst": True}, {"SomethingNew": 3}]
)
def test_a_parameter_that_names_do_not_spell_must_be_at_its_default(built, changes):
    found = recognised(built(LITE, SEVEN, {}), LITE, SEVEN, changes)
    assert isinstance(found, Waiting)
    assert f"it has {next(iter(changes))}" in found.reason


@pytest.mark.parametrize(
    "changes", [{"PrefetchGlobalRead": 2}, {"DepthU": 32}, {"GlobalSplitU": 0}, {"LdsPadB": 80}, {"DepthU": -1}]
)
def test_other_code_waits(built, changes):
    assert isinstance(recognised(built(LITE, SEVEN, {}), LITE, SEVEN, changes), Waiting)


def test_a_kernel_of_another_problem_type_is_not_taken(built):
    plain, grouped = LITE, made.header(dialect="tensilelite", GroupedGemm=True)  # their kernels have one name
    assert isinstance(recognised(built(plain, SEVEN, {}), grouped, SEVEN, {}), Waiting)


def test_a_record_with_another_condition_is_another_solution(built):
    stale = {"_GlobalAccumulation": "SingleBuffer", "_WorkspaceSizePerElemC": 0}
    part = built(CLASSIC, ROCBLAS, stale, {})
    assert len(set(part.kernel_names.values())) == 1
    first = min(part.packed)
    assert recognised(part, CLASSIC, ROCBLAS, stale, has_logic={}) == SameSolution(first)
    assert recognised(part, CLASSIC, ROCBLAS, {}, has_logic={}) == SameSolution(first + 1)


def test_one_token_for_two_parameters_of_one_abbreviation_settles_neither(built):
    part = built(CLASSIC, ROCBLAS, {"MinVgprNumber": 256}, {"MinVgprNumber": 0})
    as_built = {"MinVgprNumber": 256}  # MVN256, as the default MaxVgprNumber would be spelt
    assert isinstance(recognised(part, CLASSIC, ROCBLAS, as_built, has_logic=as_built), SameSolution)
    assert isinstance(recognised(part, CLASSIC, ROCBLAS, {"MinVgprNumber": 7}, has_logic=as_built), Waiting)
    part = built(CLASSIC, ROCBLAS, {"MinVgprNumber": 128}, {"MinVgprNumber": 0})
    both = {"MinVgprNumber": 128, "MaxVgprNumber": 128}
    assert isinstance(recognised(part, CLASSIC, ROCBLAS, both, has_logic={"MinVgprNumber": 128}), Waiting)


def test_a_condition_on_several_dimensions_is_spelt_whole(built):
    limits = {"AssertSizeLessThan": {1: 64, 3: 64}}
    assert isinstance(
        recognised(built(CLASSIC, ROCBLAS, limits, {}), CLASSIC, ROCBLAS, limits, has_logic={}), SameSolution
    )


def launch_settings(chance):
    return {
        "GlobalSplitU": chance.choice([1, 2, 5]),
        "StaggerU": chance.choice([0, 8, 32]),
        "StaggerUStride": chance.choice([128, 256, 1024]),
        "StaggerUMapping": chance.randrange(2),
        "WorkGroupMapping": chance.choice([1, 8, -4]),
        "WorkGroupMappingXCC": chance.choice([1, 8]),
        "WorkGroupMappingXCCGroup": chance.choice([-1, 304]),
        "GlobalSplitUCoalesced": chance.random() < 0.5,
    }


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("header", "target"), [(LITE, "tensilelite-6.4"), (LITE, SEVEN), (NEW, "tensilelite-2026")])
def test_a_new_record_is_the_one_that_a_rebuild_would_write(built, header, target, seed):
    chance = random.Random(seed)
    code = {"GlobalSplitUAlgorithm": ["SingleBuffer", "MultipleBuffer", "MultipleBufferSingleKernel"][seed % 3]}
    old, new = (code | launch_settings(chance) for _ in range(2))
    found = recognised(built(header, target, old), header, target, new, has_logic=old)
    assert isinstance(found, Twinned)
    assert found.record == built(header, target, new).solution(0)


def test_a_kernel_serves_other_hardware_under_a_new_record(built):
    other = replace(LITE, cu_count=80)
    assert recognised(built(LITE, SEVEN, {}), other, SEVEN, {}).record == built(other, SEVEN, {}).solution(0)


def test_a_name_that_leaves_out_plain_values_is_recognised_without_logic(built):
    part = built(NEW, "tensilelite-2026", {})
    assert recognised(part, NEW, "tensilelite-2026", {}) == SameSolution(0)
    assert isinstance(recognised(part, NEW, "tensilelite-2026", {"ScheduleGlobalRead": 0}), Waiting)


@needs_real_data
@pytest.mark.parametrize("path", sorted(REAL.glob("logic-2026/**/*.yaml")), ids=lambda path: path.name[:40])
def test_real_logic_of_2026_is_recognised_in_its_own_build(cli, tmp_path, path):
    cli("compile", path, tmp_path, "--target", "tensilelite-2026")
    (part,) = tmp_path.rglob("*Contraction*")
    recogniser = Recogniser(reader.read_library(part), target_named("tensilelite-2026"), CustomKernels())
    found = [recogniser.recognise(kernel) for kernel in kernels_of(load(path))]
    assert [each for each in found if not isinstance(each, SameSolution)] == []


@pytest.mark.parametrize("changes", [{"NoReject": True, "MACInstruction": "MAD"}, {"MACInstruction": "MAD"}])
def test_a_kernel_that_tensile_timed_again_is_the_shipped_one(built, changes):
    part = built(CLASSIC, ROCBLAS, {"MACInstruction": "MAC"}, {"MACInstruction": "MAD", "DepthU": 32})
    found = recognised(part, CLASSIC, ROCBLAS, changes, has_logic={"MACInstruction": "MAC"})
    assert isinstance(found, SameSolution)
    assert part.solution(found.solution_index)["sizeMapping"]["depthU"] == 64
    fused = changes | {"MACInstruction": "FMA"}
    assert isinstance(recognised(part, CLASSIC, ROCBLAS, fused, has_logic={"MACInstruction": "MAC"}), Waiting)
