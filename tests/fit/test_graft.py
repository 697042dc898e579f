"""The record of a new solution, made from the installed record of its twin."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import LITE, put, tuned
from tunemerge.fit.graft import CannotGraftError, graft
from tunemerge.library import reader
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Solution
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for

NEW = made.header("gfx950", dialect="tensilelite")
SPLIT = {"GlobalSplitU": 4, "GlobalSplitUAlgorithm": "MultipleBuffer"}
WHOLE = {"GlobalSplitU": 1, "GlobalSplitUAlgorithm": "MultipleBuffer"}


@pytest.fixture
def built(cli, tmp_path):
    """The record that a build gives the one solution of some logic."""

    def record_of(logic):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        cli("compile", put(logic, folder / "logic/a.yaml").parent, folder / "library")
        (part,) = folder.rglob("*Contraction*")
        return reader.read_library(part).solution(0)

    return record_of


def grafted(installed, twin, new):
    return graft(installed, kernels_of(twin)[0], kernels_of(new)[0], target_for(new.header), CustomKernels())


def conditions(record):
    return {each["type"]: each for each in record["problemPredicate"]["value"]}


@pytest.mark.parametrize(
    ("twin", "new"),
    [
        (tuned(header=LITE, **WHOLE), tuned(header=LITE, **SPLIT)),
        (tuned(header=LITE, **SPLIT), tuned(header=LITE, **WHOLE)),
        (tuned(header=LITE, GlobalSplitU=1), tuned(header=LITE, GlobalSplitU=2, GlobalSplitUAlgorithm="SingleBuffer")),
        (tuned(header=LITE), tuned(header=replace(LITE, cu_count=80))),
        (tuned(header=NEW), tuned(header=replace(NEW, devices=("Device 75a3",)))),
        (tuned(header=NEW), tuned(header=NEW, WorkGroupMapping=2, StaggerU=8)),
    ],
)
def test_a_grafted_record_is_the_one_that_a_rebuild_would_write(built, twin, new):
    record, rebuilt = grafted(built(twin), twin, new), built(new)
    assert conditions(record) == conditions(rebuilt)
    assert record | {"problemPredicate": None} == rebuilt | {"problemPredicate": None}


def test_only_the_first_whole_token_of_a_name_changes(built):
    twin, new = tuned(header=LITE, WorkGroupMapping=1), tuned(header=LITE, WorkGroupMapping=2)
    for name, expected in (("K_WGM16_WGM1_WGM1", "K_WGM16_WGM2_WGM1"), ("K_WGM1", "K_WGM2")):
        assert grafted(built(twin) | {"name": name}, twin, new)["name"] == expected


def test_the_place_in_the_logic_is_updated_only_where_the_release_has_it(built):
    twin, moved = tuned(header=LITE), tuned(header=LITE, SolutionIndex=5)
    installed = built(twin) | {"libraryLogicIndex": 9}
    assert grafted(installed, twin, moved) == installed | {"libraryLogicIndex": 5}
    assert grafted(installed, twin, tuned(header=LITE, SolutionIndex=6, **SPLIT))["libraryLogicIndex"] == 6
    unnumbered = replace(twin, solutions=[Solution(made.kernel(LITE))])
    assert grafted(installed, twin, unnumbered)["libraryLogicIndex"] == -1
    del installed["libraryLogicIndex"]
    assert grafted(installed, twin, moved) == installed


def test_a_condition_that_the_release_never_had_stays_out(built):
    twin, new = tuned(header=LITE, **WHOLE), tuned(header=LITE, **SPLIT)
    installed = built(twin)
    installed["problemPredicate"]["value"].remove(conditions(installed)["WorkgroupNumberCheck"])
    expected = conditions(built(new))
    del expected["WorkgroupNumberCheck"]
    assert conditions(grafted(installed, twin, new)) == expected


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_conditions_come_and_go_beside_unknown_ones(built, before, after):
    twin, new = (
        tuned(header=LITE, GlobalSplitU=each, GlobalSplitUAlgorithm="SingleBuffer") for each in (before, after)
    )
    installed, future = built(twin), {"type": "FromTheFuture"}
    installed["problemPredicate"]["value"].append(future)
    assert conditions(grafted(installed, twin, new)) == conditions(built(new)) | {"FromTheFuture": future}


def test_a_value_that_must_change_and_is_not_the_expected_one_is_refused(built):
    twin, new = tuned(header=LITE, **WHOLE), tuned(header=LITE, **SPLIT)
    other_condition, other_setting = built(twin), built(twin)
    conditions(other_condition)["WorkgroupNumberCheck"]["value"].append(7)
    other_setting["sizeMapping"]["globalSplitU"] = 7
    for installed in (other_condition, other_setting):
        with pytest.raises(CannotGraftError):
            grafted(installed, twin, new)


def test_a_solution_that_does_not_compile_is_refused(built):
    twin = tuned(header=LITE)
    with pytest.raises(CannotGraftError):
        grafted(built(twin), twin, tuned(header=LITE, AssertSomethingNew=1))
