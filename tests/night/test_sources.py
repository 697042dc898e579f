"""What a night takes for its partials, and that nothing which it passes over goes unsaid."""

import os
import shutil

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import LITE, NAME, contents, cube, ledger_of, night_here, put, run_night, sides, tuned
from tunemerge.api import InputError, load

MI200 = made.header("gfx90a")
F8SS, B8SS = (f"aquavanjaram942/{NAME.replace('HHS', types)}" for types in ("F8SS", "B8SS"))


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night/node1" / NAME)
    return tmp_path


def merged_sides(site):
    return sides(site / "results/current/logic" / NAME)


@pytest.mark.parametrize("source", ["results", "results/*", "results/**/*.yaml", ".", "*"])
def test_partials_may_lie_in_the_output_and_our_own_files_are_never_partials(site, source):
    shutil.move(site / "night", site / "results")
    night_here(site, partials=[source])
    first = (site / "results/current").resolve()
    assert merged_sides(site) == [64, 128]
    shutil.copytree(first, first.with_name("signed-off"))
    night_here(site, partials=[source])
    assert (site / "results/current").resolve() == first
    put(tuned(256), site / "results/node1" / NAME)
    night_here(site, partials=[source])
    assert merged_sides(site) == [64, 256]


def test_another_outputs_releases_count_only_when_they_are_named(site):
    night_here(site, output="other")
    shutil.rmtree(site / "night")
    assert "Passed over releases and work folders" in night_here(site, partials=["."])
    assert merged_sides(site) == [64]
    night_here(site, partials=["other/current/logic"])
    assert merged_sides(site) == [64, 128]


def test_a_source_inside_the_base_is_refused(site, cli):
    shutil.move(site / "night", site / "base")
    with pytest.raises(InputError, match="lies inside the base"):
        night_here(site, partials=["base/night"])
    assert "lies inside the base" in cli("merge", site / "base", site / "base/night", site / "out", status=1)


@pytest.mark.parametrize("source", ["night/*/*.yaml", "night/**", "night/*/Results", "night"])
def test_a_folder_that_cannot_be_read_is_a_fault(site, monkeypatch, source):
    def refusing(function):
        def call(path, *more, **options):
            if "node2" in str(path) and (function.__name__ != "stat" or not str(path).endswith("node2")):
                raise PermissionError(13, "Permission denied", path)
            return function(path, *more, **options)

        return call

    (site / "night/node2/Results").mkdir(parents=True)
    for name in ("listdir", "scandir", "stat"):  # as root, no real folder is unreadable
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    with pytest.raises(InputError, match=r"node2.*Permission denied"):
        night_here(site, partials=[source])


def test_json_logic_is_merged_and_anything_else_among_the_results_is_named(site):
    put(tuned(256), site / "night/node2/3_LibraryLogic/x.json")
    put(tuned(8, header=MI200), site / "night/node2/3_LibraryLogic/new.json")
    put(tuned(512), site / "base" / NAME.replace(".yaml", ".json"))
    (site / "night/node2/3_LibraryLogic/y.yaml.gz").write_text("")
    (site / "night/node2/log.json").write_text("{not json")
    (site / "night/node3").symlink_to("/no/such/share")
    printed = night_here(site)
    assert merged_sides(site) == [64, 128, 256]
    assert (site / "results/current/logic/new.yaml").read_text().startswith("- ")
    assert "neither .yaml nor .json: node2/3_LibraryLogic/y.yaml.gz" in printed
    assert "links that lead nowhere: node3" in printed
    assert "Passed over logic in JSON" in printed


@pytest.mark.slow
def test_a_glob_whose_folder_is_not_there_yet_is_an_idle_night(site):
    printed = run_night(site, partials=["tonight/*/Results"])
    assert "source 1, tonight/*/Results, has no files tonight" in printed
    assert "Source 1 matches nothing" in (site / "results/current/reports/summary.md").read_text()


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"hold": [{"source": "node9", "reason": "hot"}]}, "Hold 1 (source node9, reason hot) matches nothing"),
        (
            {"hold": [{"size": list(cube(64)), "reason": "-"}]},
            "Hold 1 (size [64, 64, 1, 64], reason -) matches nothing",
        ),
        ({"partials": ["night", {"path": "night", "cu_count": 80}]}, "Source 2 matches nothing"),
        ({"partials": [{"path": "night", "chip_ids": ["75a3"]}]}, "Source 1: chip_ids has no effect"),
        ({"architectures": ["gfx942"], "overrides": {"gfx90a": {"prune": "all"}}}, "overrides.gfx90a has no effect"),
        ({"merge": {"policy": "forced", "min_gain": 0.1}}, "min_gain has no effect"),
        ({"convert": {"create": ["B8SS"]}}, "No B8SS is written"),
    ],
)
def test_a_setting_with_no_effect_is_reported(site, settings, note):
    assert note in night_here(site, **settings)


def test_settings_that_have_an_effect_get_no_note(site):
    holds = [{"architecture": "GFX942:xnack-", "reason": "a\r\nb\rc"}, {"size": list(cube(128)), "reason": "-"}]
    assert "note:" not in night_here(site, hold=holds, convert={"create": ["BBS"]})
    assert merged_sides(site) == [64]
    assert "held back: a\nb\nc" in list(ledger_of(site / "results/current")["reason"])


def test_a_command_reports_what_has_no_effect(site, cli):
    put(tuned(8, header=replace(LITE, kind="FreeSize")), site / "free/x.yaml")
    (site / "empty").mkdir()
    printed = cli("merge", site / "free", site / "free", site / "empty", site / "out", "--kind", "Equality")
    assert "kind has no effect" in printed
    assert "empty: matches nothing" in printed
    assert "only with --report" in cli("diff", site / "base", site / "night", "--workload", "x", status=2)


def test_a_release_is_named_for_what_its_holds_match(site):
    names = set()
    for folder in ("hot", "cold"):
        shutil.copytree(site / "night", site / folder)
        night_here(site, partials=[f"{folder}/node1"], hold=[{"source": "hot", "reason": "throttled"}])
        names.add((site / "results/current").resolve().name)
        assert merged_sides(site) == ([64] if folder == "hot" else [64, 128])
    assert len(names) == 2


@pytest.mark.parametrize("folder", ["base", "night"])
def test_a_cut_off_file_stops_only_a_night_for_its_architecture(site, folder):
    cut = put(tuned(8, header=MI200), site / folder / "cut.yaml")
    cut.write_bytes(cut.read_bytes()[:900])
    assert "cut.yaml is damaged. It was not needed" in night_here(site, architectures=["gfx942"])
    with pytest.raises(InputError, match=r"cut\.yaml"):
        night_here(site)


def test_a_name_that_is_not_utf8_gets_a_message(site, cli):
    os.rename(site / "night/node1", os.fsencode(site / "night") + b"/n\xe9ud")
    assert "n\\xe9ud" in run_night(site, status=1)
    os.rename(site / "base" / NAME, os.fsencode(site / "base") + b"/caf\xe9.yaml")
    assert "1 size added" in cli("merge", site / "base", site / "night", site / "out")


@pytest.mark.slow
def test_dotted_settings_on_the_command_line(site):
    put(tuned(64, speed=40.0, DepthU=32), site / "night/node1" / NAME)
    printed = run_night(site, "--config", "merge.policy=forced", "overrides.gfx942.convert.create=[BBS]")
    assert "1 replaced, 0 rejected, 1 derived" in printed


def test_a_member_that_follows_keeps_its_devices_and_a_held_partial_does_not_stop_it(example):
    member = load(example / "base" / B8SS)
    put(replace(member, header=replace(member.header, devices=("Device 74a1",))), example / "base" / B8SS)
    put(replace(member, rows=member.rows[:1]), example / "night/hot" / B8SS)
    night_here(example, hold=[{"source": "hot", "reason": "throttled"}])
    release = example / "results/current"
    followed = load(release / "logic" / B8SS)
    assert (followed.header.devices, followed.rows) == (("Device 74a1",), load(release / "logic" / F8SS).rows)
    assert set(ledger_of(release).query("file == @B8SS")["outcome"]) == {"rejected", "derived"}


def test_a_derived_file_never_takes_the_place_of_another(site):
    taken = site / "base" / NAME.replace("HHS", "BBS")
    taken.write_text("notes: not logic\n")
    assert "is taken" in night_here(site, convert={"create": ["BBS"]})
    assert contents(site / "results/current/logic")[taken.name] == taken.read_bytes()
