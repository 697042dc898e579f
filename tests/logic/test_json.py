"""Logic in JSON means the same as its twin in YAML."""

import json
import math

import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, contents, cube, table, toy
from tunemerge.api import InputError, dumps, load, loads, merge, prune, save
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.text.read import peek

KERNEL = made.kernel(CLASSIC, AssertStrideAEqual={0: 1}, AssertSizeLessThan={1: 64}, LinearModel={"slope": 1e-05})
ROWS = [(cube(1), 0, 1e-05), (cube(2), 0, math.nan), (cube(3), 0, math.inf), (cube(4), 0, 1e22), (cube(5), 0, 7)]
YAML = dumps(made.logic(CLASSIC, [KERNEL], ROWS))


def as_json(data):
    return json.dumps(yaml.safe_load(data), indent=2).encode()


def meaning(logic):
    return logic.header, repr(logic.rows), [(each.id, each.solution.params) for each in kernels_of(logic)]


@pytest.mark.parametrize("name", ["x.json", "x.yaml", "<logic>"])
def test_json_loads_as_its_twin_and_saves_unchanged(name):
    logic = loads(as_json(YAML), name)
    assert meaning(logic) == meaning(loads(YAML))
    assert peek(as_json(YAML), name) == CLASSIC
    assert dumps(logic) == as_json(YAML)


def test_json_compiles_to_the_bytes_of_its_twin(cli, tmp_path):
    for name, data in (("x.yaml", YAML), ("x.json", as_json(YAML))):
        (tmp_path / name).write_bytes(data)
        cli("compile", tmp_path / name, tmp_path / name[2:] / "library")
    assert contents(tmp_path / "json") == contents(tmp_path / "yaml")


@pytest.mark.parametrize("data", [as_json(YAML), YAML.replace(b"{0: 1}", b"{'0': 1}")], ids=["json", "converted"])
def test_a_yaml_base_gets_number_keys(data):
    merged = dumps(merge(toy(), loads(data)).logic)
    assert yaml.safe_load(merged)[5][0]["AssertStrideAEqual"] == {0: 1}


@pytest.mark.parametrize("header", [CLASSIC, replace(CLASSIC, format="dict"), replace(LITE, format="dict")])
def test_a_changed_json_base_stays_json(header):
    def edit(base):
        return dumps(prune(merge(base, toy([(1, "b", 2.0), (2, "c", 1.0)], header=header)).logic))

    base = toy([(1, "a", 1.0)], header=header)
    written = edit(loads(as_json(dumps(base)), "x.json"))
    assert json.loads(written) == yaml.safe_load(edit(base))
    assert written == json.dumps(json.loads(written), indent=2).encode()


def test_the_name_decides_the_syntax(tmp_path):
    save(loads(YAML), tmp_path / "x.json")
    save(load(tmp_path / "x.json"), tmp_path / "x.yaml")
    assert json.loads((tmp_path / "x.json").read_text())[5][0]["AssertStrideAEqual"] == {"0": 1}
    assert (tmp_path / "x.yaml").read_bytes() == YAML


def test_null_is_how_orjson_writes_nan():
    logic = loads(as_json(dumps(toy([(1, "a", math.nan)]))).replace(b"NaN", b"null"), "x.json")
    assert repr(table(logic)) == "[(1, 'a', nan)]"
    assert b"NaN" not in dumps(merge(logic, toy([(2, "a", 1.0)])).logic)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "{}",
            "[]",
            "null",
            "3",
            '"text"',
            "NaN",
            "[1, 2, 3]",
            '[{"m": 1}, {"m": 2}]',
            '{"0": 1}',
            '{"a": 1, "a": 2}',
        ),
        '{\n  // a comment\n  "editor.tabSize": 2\n}',
        '{"m": 1}\n{"m": 2}\n',
        '[{"MinimumRequiredVersion": "4.33.0"}, {"ProblemSizes": []}]',
    ],
)
def test_other_json_is_no_logic(text):
    assert peek(text.encode(), "x.json") is None
    with pytest.raises(InputError, match=r"^x\.json: "):
        loads(text.encode(), "x.json")


def test_cut_off_json_is_never_taken_for_another_document():
    data = as_json(dumps(toy([(1, "a", 1.0)])))
    for length in range(len(data)):
        with pytest.raises(InputError, match=r"^x\.json: unreadable JSON: .*line \d+"):
            peek(data[:length], "x.json")


def test_a_repeated_top_level_key_is_refused():
    data = as_json(dumps(toy(header=replace(LITE, format="dict")))).replace(b"{", b'{"Solutions": [],', 1)
    with pytest.raises(InputError, match="Solutions stands twice"):
        loads(data, "x.json")
