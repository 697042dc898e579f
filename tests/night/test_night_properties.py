"""A release is a function of its inputs: shares, the cache and earlier nights never change a byte of it."""

import os
import random

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import NAME, contents, cube, night_here, put, tuned
from tunemerge.families.convert import Conversion
from tunemerge.families.table import FAMILIES, MemberTypes
from tunemerge.night.plan import Shares

NIGHTS = int(os.environ.get("TUNEMERGE_NIGHTS", "4"))
HEADERS = {
    f"a/{NAME}": made.header(),
    f"a/{NAME.replace('HHS', 'F8SS')}": made.header(types="F8SS"),
    f"a/{NAME.replace('Ailk', 'Alik')}": made.header(TransposeA=True),
    f"a/equality/{NAME}": made.header(kind="Equality"),
    f"b/{NAME}": made.header("gfx90a"),
}
# A parameter that starts to vary renames the kernels of files that did not change.
PARAMETERS = {"DepthU": 32, "WorkGroupMapping": 4, "StaggerU": 8, "NonTemporalC": 1, "PrefetchGlobalRead": 2}
SETTINGS = {
    "merge": [{"policy": "forced"}, {"min_gain": 0.2}, {"keep_efficiency": False}, {"trim": False}, {}],
    "prune": ["all", "none", "touched"],
    "convert": [{"create": "all"}, {"create": ["BBS"]}, {}],
    "compile": [{"layout": "per-arch"}, {}],
    "architectures": [["gfx942"], "all"],
    "hold": [[{"source": "node0", "reason": "hot"}], [{"size": list(cube(128)), "reason": "odd"}], []],
}


def random_logic(chance, header, varying):
    kernels = [made.kernel(header), made.kernel(header, (4, 2), **varying)]
    rows = [
        (cube(side), chance.randrange(2), chance.randrange(40, 60)) for side in chance.sample(range(64, 512, 64), 4)
    ]
    return made.logic(header, kernels, rows)


def write_base(chance, folder):
    for path, header in HEADERS.items():
        put(random_logic(chance, header, {}), folder / path)
    put(tuned(8, header=made.header("fallback")), folder / "hip/hip.yaml")
    fp8 = tuned(64, header=made.header(types="F8SS", TransposeB=True))
    int8 = Conversion(fp8.header, MemberTypes("I8", "I", "I")).apply(fp8, FAMILIES[0])
    put(int8, folder / "a" / NAME.replace("Bljk_HHS", "Bjlk_I8II"))  # alone in its family, and so in a share


def write_partials(chance, folder):
    key = chance.choice(list(PARAMETERS))
    for node in range(3):
        header = chance.choice([*HEADERS.values(), replace(made.header("gfx90a"), kind="Equality")])
        put(random_logic(chance, header, {key: PARAMETERS[key]}), folder / f"node{node}/x.yaml")
    (folder / "node0/bad.yaml").write_text("- [")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(NIGHTS))
def test_the_same_inputs_always_give_the_same_bytes(tmp_path, request, seed):
    if seed % 2:
        request.getfixturevalue("all_files_are_large")
    chance = random.Random(seed)
    write_base(chance, tmp_path / "base")
    settings = {"on_bad_input": "skip", "convert": {"create": "all"}}
    for step in range(6):
        if step % 3 == 0:
            write_partials(chance, tmp_path / "night")
        else:
            for key in ("merge", chance.choice(list(SETTINGS))):
                settings[key] = chance.choice(SETTINGS[key])
        many = Shares(*(chance.randrange(2, 9) for _ in range(3)))
        warm, cold = chance.sample([Shares(), many], 2)
        night_here(tmp_path, warm, output="used", **settings)
        night_here(tmp_path, cold, output=f"fresh{step}", **settings)
        assert contents(tmp_path / "used/current") == contents(tmp_path / f"fresh{step}/current"), (step, settings)


def test_two_families_that_derive_onto_one_path_give_the_same_in_one_share_and_in_two(tmp_path):
    put(tuned(64, header=made.header(types="F8SS")), tmp_path / "base/x_F8SS_BH.yaml")
    put(tuned(32, header=made.header(types="F8SS", kind="Equality", DataType=11)), tmp_path / "base/x_B8SS_BH.yaml")
    for count in (1, 2):
        printed = night_here(tmp_path, Shares(count), partials=[], output=f"out{count}", convert={"create": ["F8B8SS"]})
        assert "x_F8B8SS_BH.yaml is taken" in printed
    assert contents(tmp_path / "out1/current") == contents(tmp_path / "out2/current")


def test_a_night_gives_the_same_bytes_when_its_solutions_stay_text(tmp_path, request):
    chance = random.Random(0)
    write_base(chance, tmp_path / "base")
    write_partials(chance, tmp_path / "night")
    settings = {"on_bad_input": "skip", "convert": {"create": "all"}, "merge": {"policy": "forced"}}
    night_here(tmp_path, output="parsed", **settings)
    request.getfixturevalue("all_files_are_large")
    night_here(tmp_path, output="as text", **settings)
    assert contents(tmp_path / "parsed/current") == contents(tmp_path / "as text/current")
