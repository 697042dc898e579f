"""The folder in which a partial that belongs to no base file becomes a new one."""

import posixpath

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE
from tunemerge.merging.folders import folder_kind
from tunemerge.merging.pairing import pair

GRID = replace(LITE, kind="GridBased")
GFX950 = made.header("gfx950", dialect="tensilelite")
STREAM_K = replace(LITE, metric="ExperimentalStreamK")
ALT = replace(LITE, fp16_alt=True)


@pytest.fixture
def folder(listed, incoming):
    """Takes a partial's header, and a folder and a header for each base file. Those get problem types of their own."""

    def find(header, *base):
        others = [
            listed(posixpath.join(place, f"{number}.yaml"), replace(own, problem=own.problem | {"DataType": 7}))
            for number, (place, own) in enumerate(base)
        ]
        (new,), faults = pair(others, [incoming("new.yaml", header)])
        assert (new.base, faults) == (None, {})
        return posixpath.dirname(new.path)

    return find


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("gfx942/Equality", "Equality"),
        ("aldebaran/gridbased", "GridBased"),
        ("gfx950/Origami", "Prediction"),
        ("Equality/gfx942", None),
        ("", None),
    ],
)
def test_the_last_name_of_a_folder_gives_its_kind(name, kind):
    assert folder_kind(name) == kind


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (CLASSIC, "aquavanjaram942"),
        (replace(CLASSIC, kind="GridBased"), "aquavanjaram942/gridbased"),
        (replace(CLASSIC, cu_count=80, is_apu=True), "aquavanjaram942_80cu_apu"),
        (replace(CLASSIC, schedule="two words"), "gfx942"),
        (LITE, "gfx942/Equality"),
        (replace(LITE, is_apu=False), "gfx942_xpu/Equality"),
        (replace(LITE, kind="Prediction"), "gfx942/Origami"),
        (STREAM_K, "gfx942/StreamK"),
        (replace(LITE, metric="two words"), "gfx942/Equality"),
        (GFX950, "gfx950/Equality"),
        (replace(GFX950, devices=("Device 75a0", "Device 75a3")), "gfx950/Equality"),
        (replace(GFX950, devices=("Device 75a3", "Device 75a8", "Device 75a2")), "gfx950_id75a8/Equality"),
    ],
)
def test_in_an_empty_base_the_header_names_the_folder(folder, header, expected):
    assert folder(header) == expected


def test_a_flat_base_stays_flat(folder):
    assert folder(LITE, ("", GRID), ("", GFX950)) == ""
    assert folder(LITE, ("", GFX950), ("old", GFX950)) == "gfx942/Equality"


@pytest.mark.parametrize(
    "other", [replace(LITE, architecture="gfx90a"), replace(LITE, cu_count=80), replace(LITE, is_apu=True)]
)
def test_the_folders_of_other_hardware_do_not_count(folder, other):
    assert folder(LITE, ("other/Equality", other)) == "gfx942/Equality"


def test_the_folder_with_the_most_such_files_wins_and_then_the_first_by_name(folder):
    assert folder(LITE, ("a", LITE), ("b", LITE), ("b", LITE)) == "b"
    assert folder(LITE, ("b", LITE), ("a", LITE)) == "a"


@pytest.mark.parametrize(("header", "expected"), [(LITE, "plain"), (ALT, "alt"), (GRID, "grid"), (STREAM_K, "stream")])
def test_a_new_file_joins_those_of_its_kind_metric_and_fp16_flag(folder, header, expected):
    assert folder(header, ("plain", LITE), ("alt", ALT), ("grid", GRID), ("stream", STREAM_K)) == expected


def test_the_first_file_with_an_fp16_flag_joins_those_of_its_kind_and_metric(folder):
    assert folder(ALT, ("plain", LITE), ("grid", GRID), ("beta", STREAM_K)) == "plain"


def test_a_new_kind_gets_a_folder_beside_the_other_kinds_or_under_the_hardwares(folder):
    assert folder(LITE, ("aqua/GridBased", GRID)) == "aqua/Equality"
    assert folder(LITE, ("aqua", GRID)) == "aqua/Equality"
    assert folder(CLASSIC, ("aqua/equality", replace(CLASSIC, kind="Equality"))) == "aqua"


def test_a_new_kind_goes_by_the_files_of_its_metric_if_there_are_any(folder):
    assert folder(GRID, ("aqua/Equality", LITE), *[("aqua/StreamK", STREAM_K)] * 2) == "aqua/GridBased"
    assert folder(STREAM_K, ("aqua/Equality", LITE)) == "aqua/StreamK"


def test_strays_in_the_folder_of_another_kind_are_not_followed(folder):
    strays = [("aqua/GridBased", LITE)] * 2
    assert folder(LITE, *strays) == "aqua/Equality"
    assert folder(LITE, *strays, ("tuned", LITE)) == "tuned"


def with_cus(header, count, **more):
    return replace(header, cu_count=count, **more)


@pytest.mark.parametrize(
    ("header", "base", "expected"),
    [
        (LITE, [("aqua/gfx942_80cu/Equality", with_cus(LITE, 80))], "aqua/gfx942_64cu/Equality"),
        (GRID, [("aqua/gfx942_80cu/Equality", with_cus(LITE, 80))], "aqua/gfx942_64cu/GridBased"),
        (LITE, [("aldebaran/104CU/Equality", with_cus(LITE, 104))], "aldebaran/64CU/Equality"),
        (CLASSIC, [("aldebaran", CLASSIC), ("aldebaran_104cu", with_cus(CLASSIC, 104))], "aldebaran_64cu"),
        (
            replace(CLASSIC, is_apu=False),
            [("aqua", CLASSIC), ("aquaX_80CU", with_cus(CLASSIC, 80, is_apu=False))],
            "aquaX_64CU",
        ),
        (LITE, [("aqua/gfx942/Equality", LITE), ("other/gfx950/Equality", GFX950)], "aqua/gfx942_64cu/Equality"),
        (LITE, [("aqua/80cu/Equality", with_cus(LITE, 80, is_apu=True))], "aqua/gfx942_64cu/Equality"),
        (LITE, [("other/128cu/Equality", with_cus(GFX950, 128))], "gfx942_64cu/Equality"),
    ],
)
def test_a_port_to_another_cu_count_lands_beside_the_other_counts(folder, header, base, expected):
    assert folder(with_cus(header, 64), *base) == expected


def test_a_port_keeps_out_of_a_folder_that_holds_the_files_for_any_count(folder):
    base = [("aldebaran/104CU/Equality", with_cus(LITE, 104)), ("aldebaran/110CU/Equality", LITE)]
    assert folder(with_cus(LITE, 110), *base) == "aldebaran/gfx942_110cu/Equality"
