"""Each predicate, on both sides of its boundary."""

import numpy as np
import pytest

import example_data as made
from helpers import CLASSIC, LITE, cube
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.predicates import UnknownPredicateError, holds
from tunemerge.targets.base import predicate
from tunemerge.targets.registry import target_for

UNKNOWN = predicate("FromTheFuture")


def call(header=LITE, **problem):
    usual = call_for(header, target_for(header))
    return usual._replace(problem=usual.problem | problem)


def accepted(condition, sizes, asking=None):
    verdict = holds(condition, asking or call(), np.array(sizes))
    assert np.asarray(verdict).dtype == bool
    return [size for size, fits in zip(sizes, np.broadcast_to(verdict, len(sizes)), strict=True) if fits]


def serves(asking, tag, value=None):
    return bool(accepted(predicate(tag, value), [cube(64)], asking))


@pytest.mark.parametrize(
    ("condition", "inside", "outside"),
    [
        (predicate("Free0SizeMultiple", 8, 0), [(16, 3, 3, 3)], [(17, 8, 8, 8), (4, 8, 8, 8)]),
        (predicate("FusedA2ATileDivisible", 8), [(16, 3, 3, 3)], [(17, 8, 8, 8)]),
        (predicate("Free1SizeMultiple", 8, 0), [(3, 16, 3, 3)], [(8, 17, 8, 8)]),
        (predicate("BoundSizeMultiple", 8, -1), [(3, 3, 3, 16)], [(8, 8, 8, 17)]),
        (predicate("BatchSizeEqual", 2, 0), [(1, 1, 2, 1)], [(2, 2, 1, 2), (2, 2, 3, 2)]),
        (predicate("LeadingFree0SizesGreaterOrEqual", 4), [(4, 1, 1, 1), (5, 1, 1, 1)], [(3, 9, 9, 9)]),
        (predicate("LeadingFree1SizesGreaterOrEqual", 4), [(1, 4, 1, 1), (1, 5, 1, 1)], [(9, 3, 9, 9)]),
        (predicate("SizeEqual", 4, 3), [(1, 1, 1, 4)], [(4, 4, 4, 5)]),
        (predicate("SizeEqual", 4), [(4, 1, 1, 1)], [(5, 4, 4, 4)]),
        (predicate("SizeGreaterThan", 4, 1), [(1, 5, 1, 1)], [(9, 4, 9, 9)]),
        (predicate("SizeLessThan", 4, 2), [(9, 9, 3, 9)], [(1, 1, 4, 1)]),
        (predicate("SizeMultiple", 4, 1), [(1, 8, 1, 1)], [(4, 9, 4, 4)]),
        (predicate("SizeInRange", {"min": 4, "max": 6}, 3), [(1, 1, 1, 4), cube(5)], [cube(3), cube(6)]),
        (predicate("StrideAEqual", 1, 0), [cube(5)], []),
        (predicate("StrideAEqual", 1), [cube(5)], []),
        (predicate("StrideAEqual", 2, 0), [], [cube(2)]),
        (predicate("StrideAEqual", 6, 1), [(6, 1, 1, 1)], [(5, 6, 6, 6)]),
        (predicate("StrideAEqual", 6, 2), [(2, 9, 1, 3)], [(6, 1, 1, 2)]),
        (predicate("StrideBEqual", 6, 1), [(1, 1, 1, 6)], [(6, 6, 6, 5)]),
        (predicate("StrideCEqual", 6, 1), [(6, 1, 1, 1)], [(5, 6, 6, 6)]),
        (predicate("StrideDEqual", 6, 2), [(2, 3, 1, 9)], [(2, 9, 1, 3)]),
        (predicate("BufferStoreOffsetLimitCheck", 128), [(2**24 - 1, 1, 1, 1)], [(2**24, 1, 1, 1)]),
        (predicate("BufferLoadOffsetLimitCheck_Beta", 128), [(2**24 - 1, 1, 1, 1)], [(2**24, 1, 1, 1)]),
        (predicate("GlobalSplitUCheckMinK", 64), [(1, 1, 1, 64)], [(99, 99, 99, 63)]),
        (predicate("GlobalSplitUCheckMinK", [32, 2]), [(1, 1, 1, 64)], [(99, 99, 99, 63)]),
        (predicate("GlobalSplitUCheckMinK", [32, 1]), [cube(1)], []),
        (predicate("WorkspaceCheck"), [cube(2**20)], []),
        (predicate("WorkspaceCheck", [4, 0, 1]), [cube(2**20)], []),
        (predicate("WorkspaceCheck", [4, 0, 2]), [(2**11, 2**11, 4, 9)], [(2**11, 2**11 + 1, 4, 1), cube(2**32)]),
        (predicate("WorkgroupNumberCheck", [16, 32, 2]), [(2**14, 2**16, 4, 1)], [(2**14 + 1, 2**16, 4, 1)]),
        (predicate("WorkgroupNumberCheck", [16, 32, 0]), [(2**14, 2**17, 4, 1)], [(2**14, 2**17 + 1, 4, 1)]),
        # 409,600 synchronizers, at 4 x 2 x 2 for a tile, are 160 x 160 tiles.
        (predicate("SynchronizerSizeCheck", [16, 32, 4, 2, 130]), [(2560, 5120, 9, 1)], [(2561, 5120, 1, 1)]),
        (predicate("SynchronizerSizeCheck", [16, 32, 2, 2, 2, 4]), [(2560, 5120, 2, 1)], [(2561, 5120, 2, 1)]),
        (predicate("SynchronizerSizeCheck", [16, 32, 2, 2, 2, 1]), [cube(2**20)], []),
        (predicate("SynchronizerSizeCheck", [16, 32, 2, 2, 2, -1]), [cube(2**20)], []),
        (predicate("And", [predicate("SizeEqual", 4, 0), predicate("SizeEqual", 4, 1)]), [cube(4)], [(4, 5, 1, 1)]),
        (predicate("Or", [predicate("SizeEqual", 4, 0), predicate("SizeEqual", 5, 0)]), [cube(4), cube(5)], [cube(6)]),
        (predicate("And", []), [cube(1)], []),
        (predicate("And", [predicate("CEqualsD"), UNKNOWN]), [], [cube(1)]),
        (predicate("And", [predicate("TruePred"), predicate("CEqualsD")]), [], [cube(1)]),
        (predicate("Or", [predicate("CEqualsD"), predicate("TruePred"), UNKNOWN]), [cube(1)], []),
    ],
    ids=lambda each: each["type"] if isinstance(each, dict) else "",
)
def test_limits_on_the_size(condition, inside, outside):
    assert accepted(condition, inside + outside) == inside


def test_transposing_changes_the_leading_dimensions():
    transposed = call(made.header(TransposeA=True, TransposeB=True))
    sizes = [(6, 1, 1, 1), (1, 6, 1, 1), (1, 1, 1, 6)]
    assert accepted(predicate("StrideAEqual", 6, 1), sizes, transposed) == [(1, 1, 1, 6)]
    assert accepted(predicate("StrideBEqual", 6, 1), sizes, transposed) == [(1, 6, 1, 1)]
    only_b = call(made.header(TransposeB=True))
    assert accepted(predicate("StrideAEqual", 6, 1), sizes, only_b) == [(6, 1, 1, 1)]
    assert accepted(predicate("StrideBEqual", 6, 1), sizes, only_b) == [(1, 6, 1, 1)]
    assert (transposed.transposes, only_b.transposes) == ((True, True), (False, True))


def test_loads_stay_within_32_bit_offsets():
    limit = predicate(
        "BufferLoadOffsetLimitCheck", {"DUorMT0": 4, "DUorMT1": 8, "ShiftPtrElemA": 4, "ShiftPtrElemB": 8}
    )
    inside, outside = [(2**29 - 2, 9, 9, 2**28 - 2)], [(2**29 - 1, 1, 1, 1), (1, 1, 1, 2**28 - 1)]
    assert accepted(limit, inside + outside) == inside


def test_arithmetic_intensity_counts_the_bytes_of_each_type():
    # 2 x 4 x 8 x (7 + 1) operations, for 4 x 7 + 8 x 7 bytes of input and 4 x 8 floats that are read and written.
    fp8, size, intensity = call(made.header(types="F8SS")), [(4, 8, 3, 7)], 512 / (84 + 256)
    for tag, too_strict in (("AIGreaterThanEqual", intensity + 1e-9), ("AILessThanEqual", intensity - 1e-9)):
        assert accepted(predicate(tag, intensity), size, fp8) == size
        assert accepted(predicate(tag, too_strict), size, fp8) == []
    assert accepted(predicate("AILessThanEqual", 0), [cube(0)]) == [cube(0)]
    assert accepted(predicate("AIGreaterThanEqual", 1 / 3), [cube(1)]) == [cube(1)]
    assert accepted(predicate("AIGreaterThanEqual", 0.6), [cube(1)]) == []


@pytest.mark.parametrize(
    ("tag", "problem", "served", "refused"),
    [
        ("Processor", {}, ["gfx942"], ["gfx90a"]),
        ("IsAPU", {}, [0], [1]),
        ("AlphaValue", {}, ["1", "Any"], ["-1"]),
        ("BetaValue", {}, ["1", "Any"], ["0"]),
        ("BetaZero", {}, [], [None]),
        ("BetaZero", {"useBeta": False}, [None], []),
        ("TypesEqual", {}, [["Half"] * 5], [["Half"] * 4, ["Half"] * 4 + ["Float"]]),
        ("HighPrecisionAccumulate", {}, [True], [False]),
        ("AmaxDCheck", {"outputAmaxD": True}, [True], [False]),
        ("Activation", {}, ["All", "Relu"], []),
        ("Activation", {"activationType": "Relu"}, ["All", "Relu"], ["Gelu", "None"]),
        ("ActivationComputeType", {}, ["Half"], []),
        ("ActivationComputeType", {"activationType": "All"}, ["Float"], ["Half"]),
        ("ActivationEnumWhiteList", {}, [["Gelu"]], []),
        ("ActivationEnumWhiteList", {"activationType": "All"}, [["None", "Gelu"]], [["Dgelu"]]),
        ("ActivationEnumWhiteList", {"activationType": "All", "useGradient": True}, [["Dgelu"]], [["None"]]),
        ("UseBias", {}, [0, 1], []),
        ("UseBias", {"useBias": 1}, [1, 3], [0]),
        ("BiasDataTypeWhiteList", {}, [[]], []),
        ("BiasDataTypeWhiteList", {"useBias": 1, "biasDataTypeWhiteList": ["Float", "Half"]}, [["Float"]], [["Half"]]),
        ("BiasSrcWhiteList", {}, [[0]], []),
        ("BiasSrcWhiteList", {"useBias": 1}, [[0, 3]], [[0]]),
        ("BiasSrcWhiteList", {"useBias": 1, "useScaleAlphaVec": 1}, [[3]], []),
        ("BiasSrcWhiteList", {"useBias": 1, "useScaleAlphaVec": 2}, [], [[3]]),
        ("UseScaleAB", {}, ["", "Scalar"], []),
        ("UseScaleAB", {"useScaleAB": "Vector"}, ["Vector"], ["", "Scalar"]),
        ("UseScaleCD", {}, [False, True], []),
        ("UseScaleCD", {"useScaleCD": True}, [True], [False]),
        ("UseScaleAlphaVec", {}, [0, 1], []),
        ("UseScaleAlphaVec", {"useScaleAlphaVec": 1}, [1, 3], [0, 2]),
        ("DataTypeE", {}, ["Float"], []),
        ("DataTypeE", {"useE": True}, ["Half"], ["Float"]),
        ("WorkgroupMappingXCCCheck", {}, [[-1, 7], [1, 7], [4, 8], [8, -1]], [[3, 9], [4, 9], [0, 8]]),
    ],
)
def test_what_a_kernel_must_offer(tag, problem, served, refused):
    assert [value for value in served + refused if serves(call(**problem), tag, value)] == served


def test_a_gradient_of_b_needs_a_bias_of_n_elements():
    square, oblong = (8, 8, 1, 4), (8, 4, 1, 4)
    gradient = call(useBias=1, biasSrcWhiteList=[1])
    of_b, of_d = predicate("BiasSrcWhiteList", [1]), predicate("BiasSrcWhiteList", [3])
    assert accepted(of_b, [square, oblong], gradient) == [square]
    assert accepted(of_b, [oblong], gradient._replace(bias_has_m_elements=False)) == [oblong]
    assert accepted(of_d, [oblong], call(useBias=1)) == [oblong]


def test_the_gpu_is_the_headers_unless_another_is_named():
    header = made.header(cu_count=228, is_apu=True)
    own, other = call(header), call_for(header, target_for(header), cu_count=80, is_apu=False)
    for tag, of_own, of_other in (
        ("CUCount", 228, 80),
        ("IsAPU", 1, 0),
        ("WorkgroupMappingXCCCheck", [4, -1], [8, -1]),
    ):
        assert serves(own, tag, of_own) and serves(other, tag, of_other) and not serves(own, tag, of_other)
    chips = call(made.header("gfx950", dialect="tensilelite", devices=("Device 75a3", "Device 75a2")))
    assert [serves(chips, "PciChipId", chip) for chip in (0x75A2, 0x75A3)] == [False, True]


@pytest.mark.parametrize(
    ("tag", "changes"),
    [
        ("CUEfficiency", {"metric": "CUEfficiency"}),
        ("Fp16AltImpl", {"fp16_alt": True}),
        ("Fp16AltImpl", {"Fp16AltImpl": True}),
        ("Fp16AltImplRound", {"fp16_alt_round": True}),
        ("Fp16AltImplRound", {"Fp16AltImplRound": True}),
    ],
)
def test_special_logic_serves_only_calls_that_ask_for_it(tag, changes):
    assert serves(call(made.header(**changes)), tag)
    assert not serves(call(CLASSIC), tag)


@pytest.mark.parametrize("condition", [UNKNOWN, predicate("SynchronizerSizeCheck", [16, 16, 1, 1, 4, 2, 0])])
def test_what_is_not_modelled_is_not_guessed(condition):
    with pytest.raises(UnknownPredicateError, match=condition["type"]):
        accepted(condition, [cube(1)])
