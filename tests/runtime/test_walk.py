"""The way through a library's tree, on libraries that are put together here."""

import pytest

from helpers import CLASSIC, cube
from tunemerge.library.nodes import list_node, single_node, table_node
from tunemerge.library.reader import load_library, read_library
from tunemerge.runtime import select
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector
from tunemerge.targets.base import ALWAYS, predicate
from tunemerge.targets.registry import target_for
from tunemerge.util.packing import pack

CALL = call_for(CLASSIC, target_for(CLASSIC))
SMALL = predicate("SizeLessThan", 100, 0)
# The conditions of each solution, on the hardware and on the problem.
CONDITIONS = {
    "any": (ALWAYS, ALWAYS),
    "even": (ALWAYS, predicate("Free0SizeMultiple", 2, 0)),
    "elsewhere": (predicate("AMDGPU", predicate("Processor", "gfx90a")), predicate("And", [ALWAYS])),
    "odd one": (ALWAYS, predicate("And", [predicate("FromTheFuture")])),
}
ANY, EVEN, ELSEWHERE, UNMODELLED = range(len(CONDITIONS))


def rows(*pairs):
    return {"type": "Problem", "rows": [{"predicate": condition, "library": node} for condition, node in pairs]}


def in_turn(*leaves):
    return rows(*((ALWAYS, leaf) for leaf in leaves))


def table(kind, *entries):
    return table_node(kind, [{"type": "FreeSizeA"}], [{"key": [m], "index": index} for m, index in entries])


def choose(tree, *sides, call=CALL):
    solutions = [
        {"index": index, "name": name, "hardwarePredicate": hardware, "problemPredicate": problem}
        for index, (name, (hardware, problem)) in enumerate(CONDITIONS.items())
    ]
    library = load_library(pack({"library": tree, "solutions": solutions}), "made.dat")
    return Selector(library, read_library).select(call, list(map(cube, sides)))


def names(choices):
    return [choice.unknown or choice.name for choice in choices]


def test_a_size_goes_on_to_the_next_row_that_holds():
    large = predicate("SizeGreaterThan", 200, 0)
    tree = rows((SMALL, single_node(EVEN)), (large, single_node(EVEN)), (SMALL, single_node(ANY)))
    choices = choose(tree, 202, 3, 150, 2, 203)
    assert names(choices) == ["even", "any", "", "even", ""]
    assert (choices[0].index, choices[0].table, choices[2].index) == (EVEN, "Single", None)


@pytest.mark.parametrize(
    ("condition", "answer"),
    [
        (predicate("FusedA2A", False), "even"),
        (predicate("FusedA2A", "Disabled"), "even"),
        (predicate("FusedA2A", "GemmA2A"), "any"),
        (predicate("FusedGemmA2A", False), "even"),
        (predicate("MXBlockFreeA", 1), "even"),
        (predicate("MXBlockFreeB", 0), "even"),
        (predicate("MXBlockFreeB", 128), "any"),
        (predicate("Later", False), "even"),
        (predicate("Later", 0), "even"),
        (predicate("Later", "None"), "even"),
        (predicate("Later", True), "the predicate Later is not modelled"),
        (predicate("Later", 0, 1), "the predicate Later is not modelled"),
        (predicate("And", [predicate("Later", True), predicate("FusedA2A", True)]), "any"),
        (predicate("And", [predicate("Later", True), predicate("SizeLessThan", 2, 0)]), "any"),
        (predicate("And", [predicate("Later", True), SMALL]), "the predicate Later is not modelled"),
    ],
)
def test_a_later_feature_changes_nothing_while_it_is_off(condition, answer):
    assert names(choose(rows((condition, single_node(EVEN)), (ALWAYS, single_node(ANY))), 2)) == [answer]


def test_a_call_with_a_later_feature_meets_the_predicate_of_its_own_value():
    call = CALL._replace(problem={**CALL.problem, "laterOn": 2})
    answers = [names(choose(rows((predicate("LaterOn", value), single_node(ANY))), 2, call=call)) for value in (2, 0)]
    assert answers == [["any"], ["the predicate LaterOn is not modelled"]]


def test_an_unknown_predicate_of_another_row_does_not_hide_a_size_s_own():
    assert names(choose(table("Equality", (2, EVEN), (4, UNMODELLED)), 2)) == ["even"]


@pytest.mark.parametrize("mesh", [table("MeshBased", (2, EVEN)), {"type": "MeshBased", "table": [EVEN]}])
def test_a_mesh_is_passed_over(mesh):
    assert names(choose(rows((predicate("MeshBasedMatching"), mesh), (ALWAYS, single_node(ANY))), 2)) == ["any"]


def test_a_solution_for_other_hardware_is_passed_over():
    assert names(choose(in_turn(single_node(ELSEWHERE), single_node(ANY)), 8)) == ["any"]


def test_a_chips_own_rows_come_first_wherever_they_stand():
    by_chip = rows(
        (predicate("PciChipId", 0x75A0), single_node(ANY)), (predicate("PciChipId", 0x75A3), single_node(EVEN))
    )
    tree = by_chip | {"type": "Hardware"}
    assert names(choose(tree, 8, 9, call=CALL._replace(chip_ids=("75a3",)))) == ["even", "any"]
    assert names(choose(tree, 8)) == [""]


def test_a_map_serves_only_its_operations():
    for operation, name in ((CALL.problem["operationIdentifier"], "even"), ("another", "any")):
        by_operation = {"type": "ProblemMap", "map": {operation: single_node(EVEN)}}
        assert names(choose(in_turn(by_operation, single_node(ANY)), 8)) == [name]


def test_free_size_logic_and_empty_tables_never_answer():
    assert names(choose(in_turn(list_node("FreeSize", [EVEN]), table("Euclidean"), single_node(ANY)), 8)) == ["any"]


def test_a_choice_tells_its_row_and_the_tables_that_gave_nothing():
    tree = in_turn(table("Equality", (8, ANY)), table("Euclidean", (16, EVEN), (64, EVEN)))
    assert [(choice.name, choice.table, choice.row, choice.passed) for choice in choose(tree, 8, 50, 9)] == [
        ("any", "Equality", (8,), ()),
        ("even", "Euclidean", (64,), ("Equality",)),
        ("", None, (), ("Equality", "Euclidean")),
    ]


@pytest.mark.parametrize(
    ("leaf", "reason"),
    [
        (table("Manhattan", (8, ANY)), "Manhattan logic decides"),
        (table("GridBased", (8, ANY)) | {"useKdTree": True}, "k-d tree logic decides"),
        (list_node("Prediction", [ANY]), "Prediction logic decides"),
        (single_node(UNMODELLED), "the predicate FromTheFuture is not modelled"),
    ],
)
def test_what_cannot_be_followed_is_unknown_and_goes_no_further(leaf, reason):
    known, unknown = choose(in_turn(table("Equality", (8, EVEN)), leaf, single_node(ANY)), 8, 16)
    assert (known.name, unknown.index, unknown.unknown, unknown.passed) == ("even", None, reason, ("Equality",))


def test_an_unknown_predicate_matters_only_to_sizes_that_reach_it():
    tree = rows((SMALL, single_node(ANY)), (predicate("FromTheFuture"), single_node(ANY)))
    assert names(choose(tree, 8, 800)) == ["any", "the predicate FromTheFuture is not modelled"]


def test_many_sizes_are_answered_in_their_order(monkeypatch):
    monkeypatch.setattr(select, "_CHUNK", 2)
    assert names(choose(in_turn(single_node(EVEN), single_node(ANY)), 2, 3, 5, 4, 6)) == [
        "even",
        "any",
        "any",
        "even",
        "even",
    ]


def test_a_list_with_an_unknown_predicate_is_unknown_only_where_no_other_solution_accepts():
    tree = list_node("Prediction", [EVEN, UNMODELLED])
    assert names(choose(tree, 2)) == ["Prediction logic decides"]
    assert names(choose(tree, 3)) == ["the predicate FromTheFuture is not modelled"]
