"""What a library for ROCm 7.2 has that one for 7.1 has not."""

import pytest

import example_data as made
from helpers import LITE, put, tuned
from tunemerge.library import reader
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_named


def fields(name="tensilelite-7.2", header=LITE, **changes):
    target = target_named(name)
    params = tuned(64, header=header, **changes).solutions[0].params
    return target.translate(params, header, target.problem(header), CustomKernels()).fields


@pytest.fixture
def compiled_record(cli, tmp_path):
    def run(header, **changes):
        put(tuned(64, header=header, **changes), tmp_path / "logic/x.yaml")
        cli("compile", tmp_path / "logic", tmp_path / "out", "--target", "tensilelite-7.2")
        return reader.read_library(next((tmp_path / "out").glob("*Contraction*"))).solution(0)

    return run


def test_the_last_flag_tells_of_space_filling():
    assert list(fields()["internalArgsSupport"].items()) == [
        *fields("tensilelite-7.1")["internalArgsSupport"].items(),
        ("useSFC", False),
    ]
    assert fields(SpaceFillingAlgo=[1])["internalArgsSupport"]["useSFC"] is True


@pytest.mark.parametrize(("per_batch", "size"), [(0, 4 * 16 * 4), (3, 4 * 6 * 4)])
def test_the_synchronizer_size_is_the_product_of_tile_batches_and_waves(per_batch, size):
    assert fields(NumElementsPerBatchStore=per_batch)["sizeMapping"]["synchronizerSizePerWG"] == size


@pytest.mark.parametrize(("stream_k", "mapping"), [(0, 1), (3, 0)])
def test_only_stream_k_leaves_its_mapping_to_the_runtime(stream_k, mapping):
    assert fields(WorkGroupMapping=0, StreamK=stream_k)["sizeMapping"]["workGroupMapping"] == mapping


@pytest.mark.parametrize(
    ("changes", "tokens"),
    [
        ({}, ("_K1_LDSTI0_LBSPPA", "_SK0_SKFTR0_SKXCCM0_")),
        ({"StreamKFixupTreeReduction": 1, "LDSTrInst": True}, ("_LDSTI1_", "_SK0_SKFTR0_")),
        ({"StreamKFixupTreeReduction": 1, "StreamK": 3}, ("_SK3_SKFTR1_",)),
    ],
)
def test_names_spell_two_more_parameters(compiled_record, changes, tokens):
    name = compiled_record(LITE, **changes)["kernelName"]
    assert [token for token in tokens if token not in name] == []


def test_sigmoid_is_offered(compiled_record):
    header = made.header(dialect="tensilelite", Activation=True, ActivationType="hipblaslt_all")
    offered = {each["type"]: each.get("value") for each in compiled_record(header)["problemPredicate"]["value"]}
    assert offered["ActivationEnumWhiteList"] == ["None", "Gelu", "Relu", "Sigmoid", "Silu", "Clamp"]
