"""What messages call a file: its name in the release where they are published, and else its location."""

import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, NAME, contents, night_here, put, tuned
from tunemerge.util.errors import InputError


def dangle(path):
    path.write_text(path.read_text().replace("    - [0, ", "    - [9, ", 1))


@pytest.fixture
def site(tmp_path):
    """Bad input for each stage that reads logic."""
    put(tuned(64), tmp_path / "base" / NAME)
    dangle(put(tuned(64, header=replace(CLASSIC, architecture="gfx90a")), tmp_path / "base/dangling.yaml"))
    put(tuned(128), tmp_path / "night" / NAME)
    (tmp_path / "night/unreadable.yaml").write_text("- [")
    dangle(put(tuned(256), tmp_path / "night/dangling.yaml"))
    put(tuned(512, header=LITE), tmp_path / "night/other_library.yaml")
    put(tuned(64), tmp_path / "old" / NAME)
    dangle(put(tuned(64, 32), tmp_path / "edited" / NAME))
    return tmp_path


def settings_for(site):
    edit = {"path": str(site / "edited"), "since": str(site / "old")}
    return {"base": str(site / "base"), "partials": [str(site / "night"), edit], "output": str(site / "results")}


def test_a_release_names_what_was_skipped_and_holds_no_location(site):
    (site / "base/dangling.yaml").unlink()
    night_here(site, on_bad_input="skip", **settings_for(site))
    release = contents(site / "results/current")
    summary = release["reports/summary.md"].decode().replace("\\", "")
    for name in ("dangling.yaml", "unreadable.yaml", "other_library.yaml", f"source-2/{NAME}"):
        assert f" {name}: " in summary
    assert not any(str(site).encode() in data for data in release.values())


def test_a_night_that_stops_tells_where_each_file_lies(site):
    with pytest.raises(InputError) as refusal:
        night_here(site, **settings_for(site))
    named = {fault.partition(": ")[0] for fault in refusal.value.faults}
    places = ("base/dangling.yaml", "night/dangling.yaml", "night/unreadable.yaml", "night/other_library.yaml")
    assert named == {str(site / place) for place in (*places, f"edited/{NAME}")}


def test_a_fitted_night_that_stops_tells_the_folders_that_its_names_are_in(tmp_path, cli):
    put(tuned(64), tmp_path / "base" / NAME)
    cli("compile", tmp_path / "base", tmp_path / "installed")
    dangle(put(tuned(128), tmp_path / "night/node" / NAME))
    with pytest.raises(InputError, match=f"^node/{NAME}: .*\n.* below base, night.$"):
        night_here(tmp_path, compile={"fit": "installed"})


def test_a_release_names_a_skipped_file_of_results_by_its_path(tmp_path, cli):
    put(tuned(64), tmp_path / "base" / NAME)
    cli("compile", tmp_path / "base", tmp_path / "installed")
    (tmp_path / "results.csv").touch()
    source = {"path": str(tmp_path / "results.csv"), "library": "installed"}
    assert "skipped: results.csv: is empty" in night_here(tmp_path, partials=[source], on_bad_input="skip")
