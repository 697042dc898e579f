"""MeshBased logic, and logic of kinds that came after this version."""

import json
import shutil

import pytest
from msgspec.structs import replace

from helpers import LITE, contents, night_here, put, sides, tuned
from tunemerge.api import InputError, load, merge_tree
from tunemerge.library import reader
from tunemerge.logic.text.write import dumps
from tunemerge.util.errors import UnknownKindError

EXACT = replace(LITE, architecture="gfx950", version="5.0.0", format="dict", kind="Equality")
MESH = replace(EXACT, kind="MeshBased")
LACK = "The library lacks its tables and kernels"


def put_unknown(path, kind="Learned", header=EXACT, side=64):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(dumps(tuned(side, header=replace(header, kind="GridBased"))).replace(b"GridBased", kind.encode()))
    return path


def put_split_mesh(path):
    """As upstream's script leaves a file whose rows it has moved into one beside it."""
    path.parent.mkdir(parents=True)
    empty = dumps(replace(tuned(64, header=MESH), rows=()))
    path.write_bytes(empty.replace(b"ExactLogic: []", b"ExactLogic: null"))
    path.with_name(f"{path.name}.csv.gz").write_bytes(b"rows")


@pytest.fixture
def site(tmp_path):
    put(tuned(64, header=EXACT), tmp_path / "base/Equality/x.yaml")
    put(tuned(128, header=EXACT), tmp_path / "night/x.yaml")
    return tmp_path


def verdict(site):
    return json.loads((site / "results/current/manifest.json").read_text())["verdict"]


def rows_of(library):
    (part,) = library.rglob("*Contraction*")
    return {row["predicate"]["type"]: row["library"] for row in reader.read_library(part).tree["rows"]}


@pytest.mark.parametrize("form", ["list", "dict"])
def test_mesh_logic_merges_checks_and_compiles(cli, site, form):
    put(tuned(32, header=replace(MESH, format=form)), site / "base/MeshBased/x.yaml")
    put(tuned(header=replace(EXACT, kind="Prediction")), site / "base/Origami/x.yaml")
    put(tuned(48, header=MESH, DepthU=32), site / "night/mesh/x.yaml")
    shutil.copytree(site / "base", site / "merged")
    assert "TENSILE_USE_MESHBASED=1" in cli("merge", site / "merged", site / "night", site / "merged", "-v2")
    assert (sides(site / "merged/MeshBased/x.yaml"), sides(site / "merged/Equality/x.yaml")) == ([32, 48], [64, 128])
    assert "3 files: 0 faults" in cli("check", site / "merged")
    assert "MeshBased/x.yaml: the predicate that leads" in cli("compile", site / "merged", site / "library")
    rows = rows_of(site / "library")
    assert list(rows) == ["EqualityMatching", "MeshBasedMatching", "PredictionMatching"]
    mesh = rows["MeshBasedMatching"]
    assert (mesh["distance"], [row["key"] for row in mesh["table"]]) == (
        "MeshBased",
        [[32, 32, 1, 32], [48, 48, 1, 48]],
    )
    assert "0 faults" in cli("check", site / "library")
    night_here(site)
    assert rows_of(site / "results/current/library") == rows


def test_a_target_without_mesh_tables_leaves_them_out_and_says_so(cli, site):
    put(tuned(32, header=MESH), site / "base/MeshBased/x.yaml")
    printed = cli("compile", site / "base", site / "library", "--target", "tensilelite-7.2")
    assert "MeshBased/x.yaml: not in the library: the runtime of ROCm 7.2 has no MeshBased tables" in printed
    put(tuned(48, header=MESH), site / "night/mesh/x.yaml")
    assert LACK in night_here(site, compile={"target": "tensilelite-7.2"})
    assert (verdict(site), list(rows_of(site / "results/current/library"))) == ("check", ["EqualityMatching"])
    assert sides(site / "results/current/logic/MeshBased/x.yaml") == [32, 48]


@pytest.mark.parametrize("put_other", [put_unknown, put_split_mesh])
def test_a_night_publishes_such_a_file_unchanged_and_says_what_the_library_lacks(site, put_other):
    put_other(site / "base/Other/y.yaml")
    put(tuned(256, header=replace(EXACT, kind="GridBased")), site / "night/y.yaml")  # a new file of the same name
    for _ in range(2):
        printed = night_here(site)
        assert "skipped: Other/y.yaml: is " in printed
        assert LACK in printed
        assert verdict(site) == "check"
    logic = site / "results/current/logic"
    assert contents(logic / "Other") == contents(site / "base/Other")
    assert (sides(logic / "Equality/x.yaml"), sides(logic / "GridBased/y.yaml")) == ([64, 128], [256])
    assert str(site) not in (site / "results/current/reports/summary.md").read_text()


def test_a_new_file_never_takes_the_place_of_such_a_file(site):
    put_unknown(site / "base/GridBased/y.yaml")
    put(tuned(256, header=replace(EXACT, kind="GridBased")), site / "night/y.yaml")
    with pytest.raises(InputError, match=r"its place GridBased/y\.yaml is taken"):
        night_here(site)


def test_such_a_partial_is_skipped_even_where_bad_input_stops(cli, site):
    put_unknown(site / "night/y.yaml")
    assert "Learned, which this version of tunemerge cannot read. It is not merged." in night_here(site)
    assert (verdict(site), sides(site / "results/current/logic/Equality/x.yaml")) == ("check", [64, 128])
    assert "Check before signing off" in cli("merge", site / "base", site / "night", site / "merged")
    assert len(merge_tree(site / "base", site / "night").skipped) == 1


def test_an_edit_that_changes_such_a_file_is_left_out_whole(site):
    put_unknown(site / "base/Other/y.yaml")
    for name in ("old", "edited"):
        shutil.copytree(site / "base", site / name)
    put(tuned(64, 96, header=EXACT), site / "edited/Equality/x.yaml")
    sources = ["night", {"path": "edited", "since": "old"}]
    night_here(site, partials=sources)
    assert sides(site / "results/current/logic/Equality/x.yaml") == [64, 96, 128]
    put_unknown(site / "edited/Other/y.yaml", side=32)
    assert "nothing of that edit is brought over" in night_here(site, partials=sources)
    assert sides(site / "results/current/logic/Equality/x.yaml") == [64, 128]


def test_commands_go_on_with_the_other_files(cli, site):
    other = put_unknown(site / "base/Other/x.yaml")
    assert "Other/x.yaml: [unknown-kind] is logic of the kind Learned" in cli("check", site / "base")
    cli("check", site / "base", "--strict", status=1)
    assert LACK in cli("compile", site / "base", site / "library")
    shutil.copytree(site / "base", site / "merged")
    assert "It stays as it is" in cli("merge", site / "merged", site / "night", site / "merged")
    assert (site / "merged/Other/x.yaml").read_bytes() == other.read_bytes()
    assert "Learned" not in cli("diff", site / "base", site / "merged")
    put_unknown(other, side=32)
    assert "It is not compared" in cli("diff", site / "base", site / "merged")
    assert "Learned" in cli("compile", other.parent, site / "nothing", status=1)


@pytest.mark.parametrize("form", ["list", "dict"])
@pytest.mark.parametrize(
    ("word", "is_new"),
    [
        ("Learned", True),
        ("GridBasedV2", True),
        ("GridBa", False),
        ("Equalty", False),
        ("EQUALITY", False),
        ("7", False),
    ],
)
def test_a_slip_or_a_cut_is_no_new_kind(tmp_path, form, word, is_new):
    with pytest.raises(InputError) as raised:
        load(put_unknown(tmp_path / "x.yaml", word, replace(EXACT, format=form)))
    assert isinstance(raised.value, UnknownKindError) == is_new
