"""When a partial's hardware must be stated, and how a source or a path states it."""

import re
import shutil

import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import LITE, night_here, put, sides, tuned
from tunemerge.api import InputError, load
from tunemerge.merging.pairing import pair
from tunemerge.merging.source import Incoming, SourceSettings

GRID = replace(LITE, kind="GridBased")
BIAS = made.header(dialect="tensilelite", UseBias=1)
CU80 = replace(LITE, cu_count=80)
MI350 = made.header("gfx950", dialect="tensilelite")
MI355 = replace(MI350, devices=("Device 75a3",))
RAW_950 = replace(MI350, devices=("Device 0049", "Device 0050"))
V1 = made.header("gfx1250", dialect="tensilelite")
V0 = replace(V1, schedule="gfx1250v0")
PLAIN_FILE, CU80_FILE = "aqua/gfx942/Equality/x.yaml", "aqua/gfx942_80cu/Equality/x.yaml"
TREE = {PLAIN_FILE: LITE, CU80_FILE: CU80}


@pytest.fixture
def place(listed):
    """Where one partial goes, or its fault."""

    def run(base, path, header, **settings):
        file = replace(listed(path, header, "night"), digest="tuned anew")
        partial = Incoming.of(file, SourceSettings(**settings))
        pairs, faults = pair([listed(*each) for each in base.items()], [partial])
        return pairs[0].path if pairs else faults[path][0]

    return run


def is_question(answer):
    return "does not state its hardware" in answer


def test_the_question_says_what_to_write_for_each_file(place):
    assert place(TREE | {"aqua/gfx942_20cu/GridBased/x.yaml": replace(GRID, cu_count=20)}, "x.yaml", LITE) == (
        "night/x.yaml: does not state its hardware, and the base tells gfx942 logic like it apart by cu_count. "
        "Give its source the hardware that it was tuned for: `cu_count: 20` (--cu-count 20) for a new file; "
        f"`cu_count: 80` (--cu-count 80) for {CU80_FILE}; `cu_count: any` (--cu-count any) for {PLAIN_FILE}. "
        "Other values make a new file."
    )


@pytest.mark.parametrize(
    "other", [CU80, replace(GRID, cu_count=80), replace(CU80, metric="CUEfficiency"), replace(LITE, is_apu=False)]
)
def test_other_hardware_counts_under_any_name_and_in_any_table(place, other):
    assert is_question(place({"a/x.yaml": LITE, "b/y.yaml": other}, "x.yaml", LITE))


@pytest.mark.parametrize("other", [replace(BIAS, cu_count=80), replace(CU80, architecture="gfx90a")])
def test_hardware_of_another_problem_or_architecture_raises_no_question(place, other):
    assert place({"a/x.yaml": LITE, "b/x.yaml": other}, "x.yaml", LITE) == "a/x.yaml"


@pytest.mark.parametrize(
    ("base", "header"),
    [
        ({"a/x.yaml": LITE, "b/x.yaml": replace(LITE, is_apu=False), "c/x.yaml": replace(CU80, is_apu=False)}, LITE),
        ({"a/x.yaml": replace(MI350, cu_count=256), "b/x.yaml": MI350, "c/x.yaml": MI355}, RAW_950),
        ({"a/x.yaml": replace(MI350, devices=("Device 0001",)), "b/x.yaml": MI350}, RAW_950),
        ({"a/x.yaml": replace(MI350, devices=("Device 75a2", "Device 75a3")), "b/x.yaml": MI350}, RAW_950),
    ],
)
def test_each_answer_that_the_question_offers_leads_to_its_file(place, base, header):
    offers = re.findall(r"`([^`]+)` \([^)]+\) for (\S+\.yaml)", place(base, "raw.yaml", header))
    assert sorted(path for _, path in offers) == list(base)
    for text, path in offers:
        settings = yaml.safe_load(f"{{{text}}}")
        if chips := settings.get("chip_ids"):
            settings["chip_ids"] = (chips,) if chips == "any" else tuple(chips)
        assert place(base, "raw.yaml", header, **settings) == path


def test_any_count_means_the_plain_file_and_a_header_may_state_a_count(place):
    base = TREE | {"apu/x.yaml": replace(LITE, is_apu=True)}
    assert place(base, "x.yaml", LITE, cu_count="any") == PLAIN_FILE
    assert place(base, "x.yaml", CU80) == CU80_FILE
    assert place(TREE, "x.yaml", replace(LITE, cu_count=64)) == "aqua/gfx942_64cu/Equality/x.yaml"


def test_placeholder_devices_state_no_chip(place):
    base = {"a/x.yaml": replace(MI350, cu_count=256), "a/Origami/x.yaml": replace(MI350, kind="Prediction")}
    assert "by cu_count and chip_ids. Its devices (0049, 0050) are no gfx950 ids." in place(base, "y.yaml", RAW_950)
    assert "apart by cu_count." in place(base, "y.yaml", RAW_950, chip_ids=("75a0",))
    assert "apart by chip_ids." in place(base, "y.yaml", RAW_950, cu_count=256)
    assert "apart by chip_ids." in place(base, "y.yaml", replace(RAW_950, problem=BIAS.problem))
    for chips in ("75a0", "0x75A0", "Any"):
        assert place(base, "y.yaml", RAW_950, cu_count=256, chip_ids=(chips,)) == "a/x.yaml"
    assert place({"a/x.yaml": RAW_950}, "x.yaml", replace(MI350, devices=("Device 0001",))) == "a/x.yaml"


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        (f"copy/{PLAIN_FILE}", PLAIN_FILE),
        (f"copy/{CU80_FILE}", CU80_FILE),
        ("gfx942_80cu/Equality/x.json", CU80_FILE),
        ("gfx942_80cu/Equality/raw.yaml", CU80_FILE),
    ],
)
def test_a_path_states_the_hardware(place, path, owner):
    assert place(TREE, path, LITE) == owner


@pytest.mark.parametrize("path", ["Equality/x.yaml", "StreamK/x.yaml", "gfx942/x.yaml", "gfx942/Equality/run/x.yaml"])
def test_a_path_that_ends_in_no_hardware_folder_states_nothing(place, path):
    base = {PLAIN_FILE: LITE, "aqua/gfx942_80cu/StreamK/x.yaml": replace(GRID, cu_count=80)}
    assert is_question(place(base, path, LITE))


def test_a_path_that_fits_two_files_states_nothing(place):
    assert is_question(place({"a/c/x.yaml": LITE, "b/c/x.yaml": CU80}, "c/x.yaml", LITE))
    assert place({"c/x.yaml": LITE, "b/c/x.yaml": CU80}, "c/x.yaml", LITE) == "c/x.yaml"


def test_the_source_and_the_header_outrank_the_path(place):
    assert place(TREE, PLAIN_FILE, LITE, cu_count=80) == place(TREE, PLAIN_FILE, CU80) == CU80_FILE
    assert place(TREE, CU80_FILE, LITE, cu_count="any") == PLAIN_FILE


def test_a_path_that_the_source_contradicts_states_nothing_else(place):
    base = {"a/x.yaml": LITE, "b/x.yaml": replace(CU80, is_apu=False)}
    assert "apart by apu." in place(base, "a/x.yaml", LITE, cu_count=80)


def test_a_new_file_takes_the_hardware_of_its_folder_and_stays_there(place):
    base = TREE | {f"aqua/more_80cu/Equality/{name}.yaml": CU80 for name in "ab"}
    assert place(base, "aqua/gfx942_80cu/Equality/new.yaml", BIAS) == "aqua/gfx942_80cu/Equality/new.yaml"
    assert place(TREE, "aqua/gfx942_80cu/GridBased/x.yaml", GRID) == "aqua/gfx942_80cu/GridBased/x.yaml"


def test_a_new_name_in_a_folder_of_files_with_one_header_is_one_more(place):
    base = {f"gfx942/Equality/{name}.yaml": LITE for name in "ab"}
    assert place(base, "gfx942/Equality/c.yaml", LITE) == "gfx942/Equality/c.yaml"
    assert "fits 2 base files" in place(base, "Equality/c.yaml", LITE)


def test_a_stray_keeps_its_own_hardware_and_is_no_example(place):
    base = {"80CU/stray.yaml": LITE, "80CU/x.yaml": replace(GRID, cu_count=80), "plain/y.yaml": GRID}
    assert place(base, "80CU/stray.yaml", LITE) == "80CU/stray.yaml"
    assert place(base, "80CU/raw.yaml", GRID) == "80CU/x.yaml"


def test_an_unchanged_copy_needs_no_folder(listed):
    base = [listed("x.yaml", LITE), listed("y.yaml", CU80)]
    assert pair(base, [Incoming(base[0], SourceSettings())])[0][0].base == base[0]


def test_a_silicon_revision_is_other_hardware(place):
    base = {"gfx1250/Equality/x.yaml": V1, "gfx1250v0/Equality/x.yaml": V0}
    assert V1.revision == "gfx1250"
    assert V0.revision == replace(V1, architecture="gfx1250v0").revision == "gfx1250v0"
    assert place(base, "x.yaml", V1) == "gfx1250/Equality/x.yaml"
    assert place(base, "x.yaml", V0) == place(base, "gfx1250v0/Equality/x.yaml", V1) == "gfx1250v0/Equality/x.yaml"
    assert place({"Equality/x.yaml": V1}, "x.yaml", V0) == "gfx1250v0/Equality/x.yaml"


@pytest.fixture
def site(tmp_path):
    for path, header in TREE.items():
        put(tuned(64, header=header), tmp_path / "base" / path)
    put(tuned(128, header=LITE), tmp_path / "new/gfx942_80cu/Equality/x.yaml")
    return tmp_path


def test_the_folders_that_decide_are_in_the_digest_and_no_others(site):
    current = site / "results/current"
    night_here(site, partials=["new/gfx942_80cu/Equality"])
    first = current.resolve()
    assert [sides(current / "logic" / path) for path in TREE] == [[64], [64, 128]]
    shutil.move(site / "new", site / "moved")
    night_here(site, partials=["moved/gfx942_80cu/Equality"])
    assert current.resolve() == first
    shutil.move(site / "moved/gfx942_80cu", site / "moved/gfx942")
    night_here(site, partials=["moved/gfx942/Equality"])
    assert current.resolve() != first
    assert [sides(current / "logic" / path) for path in TREE] == [[64, 128], [64]]


def test_the_command_pairs_as_the_workflow_does(site, cli):
    cli("merge", site / "base", site / "new/gfx942_80cu/Equality/x.yaml", site / "out")
    assert sides(site / "out" / CU80_FILE) == [64, 128]
    put(tuned(128, header=LITE), site / "raw/x.yaml")
    for base in (site / "base", site / "base" / CU80_FILE):
        assert "(--cu-count 80)" in cli("merge", base, site / "raw", site / "refused", status=1)


@pytest.mark.parametrize("chips", [["0049"], ["75a0", "any"], []])
def test_chip_ids_must_be_real(site, cli, chips):
    remedy = "Write some of 75a0, 75a2"
    assert remedy in cli("merge", site / "base", site / "new", site / "out", "--chip-ids", ",".join(chips), status=1)
    with pytest.raises(InputError, match=remedy):
        night_here(site, partials=[{"path": "new", "chip_ids": chips}])


def test_gfx000_is_no_architecture_even_where_others_are_left_out(site):
    path = site / "new/gfx942_80cu/Equality/x.yaml"
    path.write_text(path.read_text().replace("- gfx942\n", "- gfx000\n"))
    with pytest.raises(InputError, match="'gfx000' is not understood"):
        load(path)
    with pytest.raises(InputError, match="gfx000"):
        night_here(site, partials=["new"], architectures=["gfx942"])
