"""Files that parse, but have lost their end or their rows, or hold sizes that no library can."""

import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, contents, cube, labels, put, table, toy
from tunemerge.api import InputError, dumps, loads, prune

DICTS = [replace(CLASSIC, format="dict"), replace(LITE, format="dict")]


def with_null_table(logic):
    text = dumps(logic)
    for empty in (b"[2, 3, 0, 1]\n- ", b"ExactLogic: ", b"table: "):
        text = text.replace(empty + b"[]", empty + b"null")
    return text


@pytest.mark.parametrize("header", [CLASSIC, LITE, *DICTS])
def test_solutions_with_a_null_table_are_refused(header):
    logic = toy(kernels={"a": {}}, header=header)
    with pytest.raises(InputError, match=r"^x\.yaml: .* table, (item 7|ExactLogic|Library.table).* is null.*csv\.gz"):
        loads(with_null_table(logic), "x.yaml")
    assert labels(prune(logic)) == []
    assert labels(loads(with_null_table(toy(header=header)))) == []


def test_no_command_takes_the_kernels_of_a_null_table(cli, tmp_path):
    good = put(toy([(1, "b", 1.0)]), tmp_path / "good" / NAME)
    bad = tmp_path / NAME
    bad.write_bytes(with_null_table(toy(kernels={"a": {}})))
    before, out = contents(tmp_path), tmp_path / "out"
    for words in (("merge", bad, good, out), ("merge", good, bad, out), ("prune", bad, out), ("check", bad, "--fix")):
        assert f"{bad}: has solutions, but" in cli(*words, status=1)
    assert contents(tmp_path) == before


def test_range_rules_excuse_a_null_table_if_they_use_every_solution():
    rules = ((-1, ((-1, 0),)),)
    assert labels(prune(loads(with_null_table(toy(kernels={"a": {}}, range_rules=rules))))) == ["a"]
    with pytest.raises(InputError, match="is null"):
        loads(with_null_table(toy(kernels={"a": {}, "b": {}}, range_rules=rules)))


def as_tensile_writes(header, **options):
    kernel = made.kernel(header, AssignedDerivedParameters=True, _staggerStrideShift=12)
    document = yaml.safe_load(dumps(made.logic(header, [kernel], [(cube(1), 0, 1.5)])))
    if header.format == "dict":
        document["Solutions"][0]["ProblemType"] = "derive"
    return yaml.dump(document, Dumper=yaml.CSafeDumper, default_flow_style=None, **options).encode()


def meaning(logic):
    return logic.header, logic.rows, [each.params for each in logic.solutions]


@pytest.mark.parametrize(
    ("header", "has_markers"),
    [
        (replace(CLASSIC, metric="CUEfficiency", kind="Equality", fp16_alt=True, fp16_alt_round=True), True),
        (LITE, True),
        *((header, has_markers) for header in DICTS for has_markers in (True, False)),
    ],
)
def test_a_cut_is_refused_or_loses_nothing(header, has_markers):
    data = as_tensile_writes(header, explicit_start=has_markers, explicit_end=has_markers)
    whole = meaning(loads(data))
    for length in range(len(data) - 300, len(data)) if header.format == "list" else range(0, len(data), 3):
        try:
            assert meaning(loads(data[:length], "cut.yaml")) == whole
        except InputError as error:
            assert str(error).startswith("cut.yaml: ")


def test_an_opening_marker_alone_is_accepted_where_nothing_can_follow():
    for data in (as_tensile_writes(LITE), dumps(toy([(1, "a", 1.0)], header=DICTS[0]))):
        assert meaning(loads(b"---\n" + data)) == meaning(loads(data))
    data = b"---\n" + dumps(toy([(1, "a", 1.0)]))
    with pytest.raises(InputError, match=r"opens with `---`.* after item 10.*end it with the line `\.\.\.`"):
        loads(data)
    assert table(loads(data + b"...\n")) == [(1, "a", 1.0)]


@pytest.mark.parametrize("size", [(-1, 1, 1, 1), (1, -1, 1, 1), (1, 1, 1, -5), (2**63, 1, 1, 1), (1, 1, 1, 2**64 + 1)])
def test_a_size_that_no_library_can_hold_is_refused(cli, tmp_path, size):
    path = put(made.logic(CLASSIC, [made.kernel(CLASSIC)], [(cube(1), 0, 1.0), (size, 0, 1.0)]), tmp_path / NAME)
    assert f"{path}: row 2 has the size {list(size)}" in cli("compile", path, tmp_path / "out", status=1)


def test_only_the_upper_end_of_a_range_may_be_open():
    ranges = replace(LITE, kind="Range")
    assert toy([((0, -1) * 4, "a", 1.0)], header=ranges).rows[0].size == (0, -1) * 4
    with pytest.raises(InputError, match="or -1 for no upper bound"):
        toy([((-1, 8) * 4, "a", 1.0)], header=ranges)
