"""A changed copy of a record saves as changed, and nothing that was loaded can be changed in place."""

import operator
import pickle

import numpy as np
import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, cube, table, toy
from tunemerge.api import InputError, Logic, Row, dumps, loads, merge, prune
from tunemerge.util.frozen import freeze

KERNELS = {"a": {"DepthU": 16, "StaggerU": 4, "ProblemType": CLASSIC.problem}}
WITH_DEFAULTS = {"header": replace(LITE, format="dict"), "defaults": freeze({"StaggerU": 4})}


def saved(logic):
    return loads(dumps(logic))


def with_params(logic, params):
    return replace(logic, solutions=[replace(logic.solutions[0], params=params)])


def test_replaced_params_are_saved_and_only_their_lines_change():
    old = dumps(toy([(1, "a", 1.0)], KERNELS)).replace(b"DepthU: 16", b"DepthU: 16 # measured")
    logic = loads(old)
    changed = with_params(logic, logic.solutions[0].params | {"DepthU": 32})
    assert dumps(changed) == old.replace(b"DepthU: 16", b"DepthU: 32")
    assert dumps(pickle.loads(pickle.dumps(changed))) == dumps(changed)


def test_replaced_params_reach_a_merge_and_are_frozen():
    logic = toy([(1, "a", 1.0)], KERNELS)
    params = {"Label": "a", "WorkGroup": [8, 8, 1]}
    partial = with_params(logic, params)
    params["WorkGroup"][0] = 99
    merged = saved(prune(merge(toy([(1, "z", 0.5)]), partial).logic))
    assert [each.params for each in merged.solutions] == [{"Label": "a", "WorkGroup": (8, 8, 1), "SolutionIndex": 0}]


@pytest.mark.parametrize(
    "change",
    [
        lambda mapping: mapping.update(DataType=1),
        lambda mapping: mapping.setdefault("New", 1),
        lambda mapping: mapping.pop("DataType", None),
        lambda mapping: mapping.popitem(),
        lambda mapping: mapping.clear(),
        lambda mapping: operator.ior(mapping, {"DataType": 1}),
        lambda mapping: operator.setitem(mapping, "DataType", 1),
        lambda mapping: operator.delitem(mapping, "DataType"),
    ],
)
def test_loaded_mappings_refuse_every_change(change):
    logic = toy([(1, "a", 1.0)], KERNELS)
    adopted = merge(toy(), logic).logic.solutions[0].params
    for mapping in (logic.solutions[0].params, logic.solutions[0].params["ProblemType"], logic.header.problem, adopted):
        with pytest.raises(TypeError, match="Make a changed copy"):
            change(mapping)


def test_a_solution_keeps_its_meaning_under_other_defaults():
    logic = toy([(1, "a", 1.0)], **WITH_DEFAULTS)
    for changed in (
        replace(logic, defaults={"StaggerU": 8}),
        replace(logic, defaults={}),
        replace(toy(header=LITE), solutions=logic.solutions),
    ):
        assert saved(changed).solutions[0].params["StaggerU"] == 4


def test_a_removed_key_does_not_take_the_files_default():
    logic = toy([(1, "a", 1.0)], **WITH_DEFAULTS)
    assert saved(with_params(logic, {"Label": "a"})).solutions[0].params["StaggerU"] == 32


def test_a_solution_with_an_alias_can_move_to_another_file():
    text = dumps(toy(kernels={"a": {"WorkGroup": [8, 8, 1]}, "b": {"WorkGroup": [8, 8, 1]}}))
    logic = loads(text.replace(b"[8, 8, 1]", b"*id001").replace(b"*id001", b"&id001 [8, 8, 1]", 1))
    moved = Logic(header=CLASSIC, solutions=logic.solutions[1:])
    assert saved(moved).solutions[0].params["WorkGroup"] == (8, 8, 1)


def test_a_replaced_header_is_saved_or_refused():
    logic = loads(dumps(toy()).replace(b"- gfx942", b"- '{Architecture: gfx942, CUCount: 80}'"))
    header = replace(logic.header, cu_count=64, devices=["Device 1"], problem=CLASSIC.problem | {"TransposeA": True})
    assert saved(replace(logic, header=header)).header == replace(header, quoted_architecture=None)
    lite = toy(header=LITE)
    with pytest.raises(InputError, match=r"toy\.yaml: .* cannot hold the new fp16_alt"):
        dumps(replace(lite, header=replace(LITE, fp16_alt=True)))
    with pytest.raises(InputError, match="cannot hold the new defaults"):
        dumps(replace(toy(), defaults={"StaggerU": 4}))


def test_replaced_rows_are_saved_whatever_type_their_numbers_have():
    logic = toy([(1, "a", 1.0)])
    rows = [replace(logic.rows[0], efficiency=np.float64(1e-7)), Row(tuple(np.array(cube(2))), 0, np.float64(2.5))]
    assert table(saved(replace(logic, rows=rows))) == [(1, "a", 1e-7), (2, "a", 2.5)]
