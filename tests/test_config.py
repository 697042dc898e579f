import json

import pytest
import yaml

from helpers import ROOT
from tunemerge.cache import Cache
from tunemerge.config import Config, Hold
from tunemerge.config_reader import json_schema, read_config
from tunemerge.errors import Faults


def read(text):
    faults = Faults()
    return read_config(yaml.safe_load(text), "c.yaml", faults), faults.messages


def test_the_starter_config_states_the_defaults(cli, tmp_path):
    cli("init", tmp_path / "c.yaml")
    assert read((tmp_path / "c.yaml").read_text()) == (Config(base="Logic/asm_full"), [])
    assert "exists already" in cli("init", tmp_path / "c.yaml", status=1)


def test_the_schema_file_is_current():
    assert json.loads((ROOT / "config/config.schema.json").read_text()) == json.loads(json.dumps(json_schema())), (
        "run `make schema`"
    )


def test_every_fault_gets_its_own_message():
    config, faults = read(
        "{base: x, partial: [], merge: {polcy: winner, min_gain: 2}, prune: some, convert: {create: [F9]}}"
    )
    assert config.base == "x"
    assert [fault.removeprefix("c.yaml: ").partition(".\x20")[0] for fault in faults] == [
        "partial is not a setting",
        "merge.polcy is not a setting",
        "merge.min_gain is 2",
        "prune is 'some'",
        "'F9' is no family member",
    ]
    assert "The nearest is merge.policy" in faults[1]
    assert "Write all or none or touched" in faults[3]


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "{base: x, hold: [{reason: why}]}",
        "{base: x, gates: {max_flagged: 0}}",
        "{base: x, partials: [{cu_count: 8}]}",
    ],
)
def test_what_makes_no_sense_is_a_fault(text):
    assert len(read(text)[1]) == 1


def test_a_config_as_people_type_it():
    config, faults = read(
        "{Base: x, partials: one, Merge: {Policy: Forced, min-gain: 1e-2},"
        " architectures: GFX90A, prune: None, compile: }"
    )
    assert faults == []
    assert (config.merge.policy, config.merge.min_gain, config.prune, config.partials) == (
        "forced",
        0.01,
        "none",
        ("one",),
    )
    assert config.chosen_architectures == ("gfx90a",)


def test_an_override_changes_only_what_it_states():
    config, _ = read("{base: x, merge: {policy: forced}, overrides: {gfx942: {merge: {min_gain: 0.02}, prune: all}}}")
    own = config.for_architecture("gfx942")
    assert (own.merge.policy, own.merge.min_gain, own.prune) == ("forced", 0.02, "all")
    assert config.for_architecture("gfx90a") == config


def test_the_cache_ignores_damage_and_stays_within_its_bound(tmp_path):
    cache = Cache(str(tmp_path))
    for key in range(10):
        cache.put(key, bytes(10_000))
    first, second, *_ = tmp_path.glob("*/*")
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-1])
    assert sum(cache.get(key, bytes) is None for key in range(10)) == 2
    cache.trim(35_000)
    assert len(list(tmp_path.glob("*/*"))) == 3


def test_a_hold_does_not_match_the_folders_above_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "hot").mkdir()
    monkeypatch.chdir(tmp_path / "hot")
    partial = str(tmp_path / "hot/night/node1/x.yaml")
    held = [Hold(reason="-", source=name).covers(partial, "x.yaml", "gfx942") for name in ("hot", "node?", partial)]
    assert held == [False, True, True]
