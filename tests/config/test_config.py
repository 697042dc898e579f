import json

import pytest
import yaml

from helpers import ROOT
from tunemerge.config.choice import choose_config
from tunemerge.config.reader import json_schema, read_config
from tunemerge.config.schema import Config
from tunemerge.merging.holds import Hold
from tunemerge.util.errors import Faults


def read(text):
    faults = Faults()
    return read_config(yaml.safe_load(text), "c.yaml", faults), faults.messages


def test_the_starter_config_states_the_defaults_and_keeps_a_history(cli, tmp_path):
    cli("init", tmp_path / "c.yaml")
    assert read((tmp_path / "c.yaml").read_text()) == (Config(base="Logic/asm_full", history="history"), [])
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


def chosen(tmp_path, monkeypatch, text, **given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tunemerge.yaml").write_text(text)
    faults = Faults()
    return choose_config(given, [], faults), faults.messages


def test_a_hold_goes_by_the_path_as_the_config_spells_it(tmp_path, monkeypatch):
    (tmp_path / "hot").mkdir()
    monkeypatch.chdir(tmp_path / "hot")
    holds = [Hold(reason="-", source=name) for name in ("hot", "node?", str(tmp_path / "hot/night"))]
    assert [hold.fits_source("night/node1/x.yaml") for hold in holds] == [False, True, True]


@pytest.mark.parametrize("name", ["gfx90a", "GFX90A", "gfx90a:xnack-", "gfx90a-xnack+", " gfx9* "])
def test_a_holds_architecture_as_people_type_it(name):
    hold = Hold(reason="-", architecture=name)
    assert (hold.fits_file("x.yaml", "gfx90a"), hold.fits_file("x.yaml", "gfx1100")) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hold: [{source: a, reason: b}]\nhold: []", "hold is given twice, on lines 2 and 3"),
        ("hold:\n- {source: a, source: c, reason: b}", "source is given twice"),
        ("hold:\nHold: [{source: a, reason: b}]", "hold is given twice"),
        ("overrides: {gfx942: {prune: all}, GFX942: {prune: none}}", "overrides has gfx942 twice"),
    ],
)
def test_a_key_that_is_given_twice_is_a_fault(tmp_path, monkeypatch, text, message):
    (fault,) = chosen(tmp_path, monkeypatch, f"base: x\n{text}\n")[1]
    assert message in fault


def test_dotted_keys_and_the_command_line_in_any_letter_case(tmp_path, monkeypatch):
    text = "base: x\nMerge.min_gain: 0.5\ngates: {max_loss: 0.1}\n"
    config, faults = chosen(tmp_path, monkeypatch, text, merge={"policy": "forced"}, gates={"max_loss": "null"})
    assert (faults, config.merge.policy, config.merge.min_gain, config.gates.max_loss) == ([], "forced", 0.5, None)


def test_a_sources_library_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/me")
    given = {"base": "logic", "partials": ["tuning", {"path": "offline", "library": "~/rocm"}]}
    config = choose_config(given, [], Faults())
    assert [source.library for source in config.sources] == [None, "/home/me/rocm"]
