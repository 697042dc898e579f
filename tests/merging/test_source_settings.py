"""What a source's settings do to the headers of its partials."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import LITE
from tunemerge.api import InputError
from tunemerge.merging.source import SourceSettings

GFX950 = made.header("gfx950", dialect="tensilelite")
RANGE, FREE_SIZE = replace(LITE, kind="Range"), replace(LITE, kind="FreeSize")
NO_CHIPS = "chip_ids has no effect, since the runtime does not select these partials by chip id."


@pytest.mark.parametrize(
    ("header", "stated", "changes"),
    [
        (LITE, {"cu_count": 80}, {"cu_count": 80}),
        (LITE, {"apu": True}, {"is_apu": True}),
        (LITE, {"apu": False}, {"is_apu": False}),
        (LITE, {"kind": "GridBased"}, {"kind": "GridBased"}),
        (GFX950, {"chip_ids": ("75A3", "75a2")}, {"devices": ("Device 75a3", "Device 75a2")}),
        (
            LITE,
            {"cu_count": 80, "apu": True, "kind": "Euclidean"},
            {"cu_count": 80, "is_apu": True, "kind": "Euclidean"},
        ),
    ],
)
def test_a_setting_goes_into_the_header(incoming, header, stated, changes):
    assert incoming("x.yaml", header, **stated).file.header == replace(header, **changes)


@pytest.mark.parametrize(
    ("header", "stated"),
    [
        (replace(GFX950, cu_count=80, is_apu=False), {}),
        (replace(LITE, cu_count=80, is_apu=False), {"cu_count": 80, "apu": False}),
        (LITE, {"cu_count": "any", "apu": "any"}),
        (LITE, {"chip_ids": ("75a3",)}),
        (RANGE, {"kind": "Equality"}),
        (FREE_SIZE, {"kind": "Equality"}),
    ],
)
def test_a_setting_that_agrees_or_does_not_apply_leaves_the_header(incoming, header, stated):
    assert incoming("x.yaml", header, **stated).file.header == header


@pytest.mark.parametrize(
    ("own", "stated", "clash"),
    [
        ({"cu_count": 80}, {"cu_count": 64}, "cu_count 80, but its source states 64"),
        ({"cu_count": 80}, {"cu_count": "any"}, "cu_count 80, but its source states any"),
        ({"is_apu": False}, {"apu": True}, "apu False, but its source states True"),
        ({"is_apu": True}, {"apu": False}, "apu True, but its source states False"),
    ],
)
def test_a_setting_must_not_contradict_the_header(incoming, own, stated, clash):
    with pytest.raises(InputError) as caught:
        incoming("x.yaml", replace(LITE, **own), **stated)
    assert str(caught.value) == (
        f"night/x.yaml: its header has {clash}. Correct the setting, or give the file a source of its own."
    )


@pytest.mark.parametrize(
    ("stated", "headers", "notes"),
    [
        ({}, [LITE], []),
        ({"chip_ids": ("75a3",), "kind": "Equality"}, [], []),
        ({"chip_ids": ("75a3",)}, [LITE, GFX950], []),
        ({"chip_ids": ("75a3",)}, [LITE], [NO_CHIPS]),
        ({"kind": "Equality"}, [RANGE, LITE], []),
        ({"kind": "Equality"}, [RANGE], ["kind has no effect, since these partials are Range logic."]),
    ],
)
def test_a_setting_that_applies_to_no_partial_is_pointed_out(stated, headers, notes):
    assert SourceSettings(**stated).without_effect(headers) == notes
