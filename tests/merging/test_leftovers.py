"""Notes on settings that new kernels bring along."""

import pytest
from msgspec.structs import replace

from helpers import LITE, REAL, needs_real_data, put, toy, tuned
from tunemerge.api import merge
from tunemerge.logic.table import Table
from tunemerge.merging.leftovers import notes_on_leftovers
from tunemerge.merging.neighbours import Surroundings
from tunemerge.targets.custom_kernels import CustomKernels

FOR_64 = replace(LITE, cu_count=64)
GROUP = "WorkGroupMappingXCCGroup"
FREE, STALE, CURRENT = (
    {"InternalSupportParams": {"UseUniversalArgs": True, **pin}}
    for pin in ({}, *({"KernArgsVersion": n} for n in (2, 3)))
)


def notes(old, new, header=LITE, target="tensilelite-2026", neighbour=None):
    """Each kernel is given by its parameters."""

    def logic(kernels, first):
        labelled = {f"k{at}": params for at, params in enumerate(kernels, first)}
        return toy([(at, label, 1.0) for at, label in enumerate(labelled, first)], labelled, header)

    base = logic(old, 1)
    near = [Table.of(logic([neighbour], 1))] if neighbour else []
    merged = merge(base, logic(new, 100)).table
    return notes_on_leftovers("x.yaml", Table.of(base), merged, Surroundings(target, CustomKernels(), near))


def test_a_port_is_told_the_settings_that_hold_the_old_cu_count():
    (note,) = notes([], [{GROUP: 80}, {GROUP: 80, "CUCount": 80}, {GROUP: 64}], FOR_64)
    assert (
        f"for 64 CUs, and its new kernels hold another count: CUCount: 80 in 1 kernel, {GROUP}: 80 in 2 kernels."
        in note
    )


def test_a_count_that_fits_or_that_the_base_has_already_is_not_noted():
    assert notes([], [{GROUP: value, "CUCount": None} for value in (-1, 0, 64)], FOR_64) == []
    assert notes([{GROUP: 304}], [{GROUP: 304}], FOR_64) == []
    assert notes([], [{GROUP: 304}]) == []


@pytest.mark.parametrize(
    ("old", "neighbour"), [([FREE], None), ([FREE, STALE | {"CustomKernelName": "x"}], None), ([], FREE)]
)
def test_a_pin_that_the_base_has_dropped_is_noted(old, neighbour):
    (note,) = notes(old, [STALE, FREE], neighbour=neighbour)
    assert "gets 1 kernel with an old KernArgsVersion" in note


@pytest.mark.parametrize(
    ("old", "new", "target"),
    [
        (STALE, STALE, "tensilelite-2026"),
        ({}, STALE, "tensilelite-2026"),
        (FREE, CURRENT, "tensilelite-2026"),
        (FREE, STALE | {"CustomKernelName": "by_hand"}, "tensilelite-2026"),
        (FREE, STALE, "tensilelite-7.1"),
    ],
)
def test_a_pin_that_is_usual_is_not_noted(old, new, target):
    assert notes([old], [new], target=target) == []


def test_merge_places_a_port_and_notes_its_old_count(cli, tmp_path):
    put(tuned(64, header=replace(LITE, cu_count=80), **{GROUP: 80}), tmp_path / "base/aqua/gfx942_80cu/Equality/x.yaml")
    put(tuned(64, header=LITE, **{GROUP: 80}), tmp_path / "port/x.yaml")
    printed = cli("merge", tmp_path / "base", tmp_path / "port", tmp_path / "out", "--cu-count", 64)
    assert "note: aqua/gfx942_64cu/Equality/x.yaml: is for 64 CUs" in printed and f"{GROUP}: 80 in 1 kernel" in printed


@needs_real_data
def test_merge_notes_the_real_stale_pin(cli, tmp_path):
    case = REAL / "field-cases/stale-kernargs-version"
    assert "an old KernArgsVersion" in cli("merge", case / "base", case / "inc", tmp_path / "out")
