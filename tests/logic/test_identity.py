import pytest

import example_data as made
from helpers import CLASSIC, LITE, NAME, put, tuned
from tunemerge.api import load, merge
from tunemerge.logic.kernels import kernels_of


def kernel(header, **changes):
    return kernels_of(tuned(64, header=header, **changes))[0]


@pytest.mark.parametrize("header", [CLASSIC, LITE], ids=lambda header: header.dialect)
@pytest.mark.parametrize("changes", [{"ISA": [10, 3, 0]}, {"LVCA": 8}, {"LdsOffsetB_Blk": 64}, {"AssertNew": 0}])
def test_what_the_build_overwrites_makes_no_new_kernel(header, changes):
    assert kernel(header, **changes).id == kernel(header).id
    assert kernel(header, **changes).former_id != kernel(header).former_id
    assert len(merge(tuned(64, header=header), tuned(128, header=header, **changes)).logic.solutions) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"MIWaveTile": [4, 1]},
        {"MFMA_BF16_1K": True},
        {"NumLoadsCoalescedA": 2},
        {"ThreadTile": [2, 2]},
        {"AssertNew": 1},
        {"AssertBetaValue": 0},
        {"NewSetting": 0},
    ],
)
def test_any_other_difference_does(changes):
    assert kernel(CLASSIC, **changes).id != kernel(CLASSIC).id


def test_a_derived_member_does_not_take_the_uid_of_its_reference(cli, tmp_path):
    header = made.header(dialect="tensilelite")
    cli("convert", put(tuned(64, header=header, SolutionUID=7), tmp_path / "a" / NAME), tmp_path / "b")
    (member,) = (tmp_path / "b").iterdir()
    assert "SolutionUID" not in load(member).solutions[0].params
