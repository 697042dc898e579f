"""Telling whether a library was built from some logic, and which record is which solution."""

import pickle

import msgspec
import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, contents, cube, put, tuned
from tunemerge.installed.match import NotBuiltFromError, match
from tunemerge.installed.routes import Routes
from tunemerge.library import nodes, reader
from tunemerge.logic import tree
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import Faults

SOURCE = made.header("fallback")


def matched(site, claimed=None):
    """The indices of each file's solutions, or the first difference. `claimed` replaces files of the old tree."""
    for name, each in (claimed or {}).items():
        put(each, site.folder / "old" / name)
    files = tree.scan(site.folder / "old", Faults())
    (part,) = site.library.rglob("*Contraction*")
    try:
        return match(reader.read_library(part), files, target_for(files[0].header))
    except NotBuiltFromError as error:
        assert str(error).startswith(f"{part}: was not built from the given logic.")
        assert str(pickle.loads(pickle.dumps(error))) == str(error)  # as when it comes from another process
        return str(error).partition("The first difference: ")[2].partition(". Give")[0]


def unused(header, *depths):
    """Solutions that have the same rows, which is none."""
    return made.logic(header, [made.kernel(header, DepthU=depth) for depth in depths])


@pytest.mark.parametrize(
    ("header", "claimed", "difference"),
    [
        (LITE, {"SolutionIndex": 7}, "has SolutionIndex 7, against 0 installed"),
        (LITE, {"WorkGroup": [64, 4, 1]}, "has WorkGroup (64, 4, 1), against [32, 8, 1] installed"),
        (LITE, {"MacroTile0": 32}, "has MacroTile0 32, against 64 installed"),
        (LITE, {"MacroTile1": 32}, "has MacroTile1 32, against 64 installed"),
        (LITE, {"GlobalSplitU": 2}, "has GlobalSplitU 2, against 1 installed"),
        (LITE, {"WorkGroupMapping": 3}, "has WorkGroupMapping 3, against 8 installed"),
        (SOURCE, {"ThreadTile": [2, 2]}, "has ThreadTile (2, 2), against [4, 4] installed"),
        (LITE, {"speed": 51}, "has the row [64, 64, 1, 64] at 51.0 only in the logic"),
    ],
)
def test_a_solution_that_differs_is_named(site, header, claimed, difference):
    site.install({"a.yaml": tuned(64, header=header)})
    assert matched(site, {"a.yaml": tuned(64, header=header, **claimed)}) == f"solution 0 of a.yaml {difference}"


@pytest.mark.parametrize(
    ("header", "claimed"),
    [
        (LITE, {"WorkGroupMapping": -8}),
        (LITE, {"WorkGroupMapping": 0}),
        (LITE, {"WorkGroupMapping": 3, "StreamK": 1}),
        (LITE, {"WorkGroupMapping": 3, "SpaceFillingAlgo": [1]}),
        (LITE, {"WorkGroupMapping": 3, "TileProcessingStrategy": "StreamK"}),
        (LITE, {"ThreadTile": [9, 9]}),
        (LITE, {"speed": 50}),
        (SOURCE, {"MacroTile0": 1}),
    ],
)
def test_what_a_build_derives_need_not_agree(site, header, claimed):
    site.install({"a.yaml": tuned(64, header=header)})
    assert matched(site, {"a.yaml": tuned(64, header=header, **claimed)}) == {"a.yaml": [0]}


@pytest.mark.parametrize(
    ("token", "stored", "agrees"),
    [
        ("_SRVW4_X1", 4, True),
        ("_SRVW4", 0, False),
        ("_SRVW4_SRVW8", 8, False),
        ("_SRVW4", -1, True),
        ("_SRVWn1", 4, True),
    ],
)
def test_a_name_must_spell_the_stored_value_unless_that_was_left_to_the_build(site, token, stored, agrees):
    site.install({"a.yaml": tuned(64, header=LITE)})
    with site.editing() as part:
        part["solutions"][0]["name"] += token
    difference = f"solution 0 of a.yaml has StoreRemapVectorWidth {stored}, against 4 in the installed name"
    claimed = {"a.yaml": tuned(64, header=LITE, StoreRemapVectorWidth=stored)}
    assert matched(site, claimed) == ({"a.yaml": [0]} if agrees else difference)


def test_a_custom_kernel_is_known_by_its_name_alone(site):
    site.install({"a.yaml": tuned(64, header=LITE)})
    with site.editing() as part:
        part["solutions"][0]["name"] = "Mine"
    assert matched(site, {"a.yaml": tuned(64, header=LITE, CustomKernelName="Mine", DepthU=8)}) == {"a.yaml": [0]}
    difference = matched(site, {"a.yaml": tuned(64, header=LITE, CustomKernelName="Yours")})
    assert difference == "solution 0 of a.yaml is the custom kernel Yours, against Mine installed"


def test_a_missing_row_is_shown_from_the_record_that_is_most_alike(site):
    kernels = [made.kernel(LITE), made.kernel(LITE, DepthU=32)]
    rows = [(cube(8), 0, 1.0), (cube(16), 1, 1.0), (cube(32), 1, 2.0)]
    site.install({"a.yaml": made.logic(LITE, kernels, rows)})
    difference = matched(site, {"a.yaml": made.logic(LITE, kernels[1:], [(cube(16), 0, 1.0)])})
    assert difference == "solution 0 of a.yaml has the row [32, 32, 1, 32] at 2.0 only in the library"


def test_what_only_one_side_has_is_named(site):
    header = replace(LITE, kind="FreeSize")
    site.install({"a.yaml": unused(header, 32, 64)})
    assert matched(site, {"a.yaml": unused(header, 32, 64, 128)}) == "solution 2 of a.yaml has no record"
    assert matched(site, {"a.yaml": unused(header, 32)}).startswith("its solution 1 (Cijk_Ailk_Bljk_HHS_BH")
    assert matched(site, {"a.yaml": tuned(64, header=LITE)}) == "it has no Equality table for a.yaml"
    assert matched(site, {"a.yaml": unused(header, 32, 64), "b.yaml": unused(LITE)}) == {"a.yaml": [0, 1], "b.yaml": []}


def test_the_same_row_in_another_table_is_another_solutions(site):
    kinds = {"a.yaml": "FreeSize", "b.yaml": "Prediction"}
    site.install(
        {name: unused(made.header("gfx950", dialect="tensilelite", kind=kind), 32) for name, kind in kinds.items()}
    )
    (site.folder / "old/a.yaml").rename(site.folder / "old/c.yaml")
    assert matched(site) == {"c.yaml": [0], "b.yaml": [1]}


def test_files_that_share_a_table_are_told_apart_by_their_problem(site):
    site.install(
        {"a.yaml": tuned(64, header=SOURCE), "b.yaml": tuned(64, header=made.header("fallback", StridedBatched=False))}
    )
    (site.folder / "old/a.yaml").rename(site.folder / "old/c.yaml")
    assert matched(site) == {"c.yaml": [0], "b.yaml": [1]}


@pytest.mark.parametrize("depths", [(16, 64, 32), (16, 64)])
def test_of_equal_records_a_file_takes_those_that_follow_each_other(site, depths):
    site.install({"a.yaml": unused(SOURCE, 16, 8, 16), "b.yaml": unused(SOURCE, *depths)})
    with site.editing() as part:
        for record in part["solutions"]:
            del record["libraryLogicIndex"]  # as in older libraries
    (site.folder / "old/a.yaml").rename(site.folder / "old/c.yaml")
    assert matched(site) == {"c.yaml": [0, 1, 2], "b.yaml": [3, 4, 5][: len(depths)]}


def test_of_two_equal_records_the_one_that_starts_the_longer_run_is_taken(site):
    site.install({"a.yaml": unused(SOURCE, 16, 8), "b.yaml": unused(SOURCE, 16, 32)})
    (site.folder / "old/a.yaml").rename(site.folder / "old/c.yaml")
    assert matched(site) == {"c.yaml": [0, 1], "b.yaml": [2, 3]}


def test_a_files_last_record_is_the_one_after_its_others(site):
    site.install({"a.yaml": unused(SOURCE, 8, 16), "b.yaml": unused(SOURCE, 32, 16)})
    (site.folder / "old/a.yaml").rename(site.folder / "old/c.yaml")
    assert matched(site) == {"c.yaml": [0, 1], "b.yaml": [2, 3]}


def test_records_may_be_in_any_order(site):
    site.install({"a.yaml": unused(SOURCE, 8, 16, 32)})
    with site.editing() as part:
        part["solutions"].reverse()
    assert matched(site) == {"a.yaml": [0, 1, 2]}


def test_a_match_is_remembered_only_for_the_same_library_and_logic(site):
    site.install({"a.yaml": tuned(64)})
    site.fit({"a.yaml": tuned(8)})
    put(tuned(128), site.folder / "old/a.yaml")
    assert "only in the logic" in site.fit({}, status=1)
    put(tuned(64), site.folder / "old/a.yaml")
    with site.editing() as part:
        nodes.leaves(part["library"])[0]["table"][0]["speed"] = 1.0
    assert "only in the logic" in site.fit({}, status=1)


def test_a_library_whose_fp8_types_were_renamed_still_fits(site):
    header = made.header(types="F8SS", dialect="tensilelite")
    site.install({"a.yaml": tuned(64, header=header)}, "--target", "tensilelite-2026", "--layout", "per-arch")
    assert "Float8_fnuz" in str(msgspec.msgpack.decode(reader.read_packed(next(site.library.rglob("*.dat.zlib")))))
    assert "1 size live" in site.fit({"a.yaml": tuned(64, 128, header=header)}, "--target", "tensilelite-6.4")


@pytest.mark.parametrize("layout", ["lazy", "merged"])
def test_each_problem_and_hardware_has_its_own_place(site, layout):
    headers = [
        CLASSIC,
        replace(CLASSIC, cu_count=80),
        replace(CLASSIC, is_apu=True),
        replace(CLASSIC, fp16_alt=True),
        made.header(TransposeB=True),
        made.header(types="F8SS"),
        made.header(HighPrecisionAccumulate=False, ComputeDataType=4),
    ]
    site.install({f"{at}.yaml": tuned(8 << at, header=each) for at, each in enumerate(headers)}, "--layout", layout)
    site.fit({f"{at}.yaml": tuned(9 << at, header=each) for at, each in enumerate(headers)})
    site.cli("compile", site.folder / "new", site.folder / "rebuilt", "--layout", layout)
    assert contents(site.fitted) == contents(site.folder / "rebuilt")


def test_a_mixed_type_is_found_under_its_two_halves_and_chips_under_their_own_ids(site):
    types = {"DataType": 13, "DataTypeA": 13, "DataTypeB": 13}
    mixed = made.header(types="F8SS", dialect="tensilelite", **types)
    chips = made.header("gfx950", dialect="tensilelite", devices=("Device 75a2", "Device 75a3"))
    site.install({"a.yaml": tuned(64, header=mixed), "b.yaml": tuned(64, header=chips)})
    fewer_chips = replace(chips, devices=("Device 75a2", "Device 75a8"))
    printed = site.fit({"b.yaml": tuned(64, 128, header=chips), "c.yaml": tuned(8, header=fewer_chips)})
    assert "b.yaml: 1 size live" in printed
    assert "c.yaml: 0 sizes live, 1 waiting" in printed
    (master,) = site.library.rglob("TensileLibrary_lazy_gfx942*")
    assert Routes(reader.read_library(master).tree).find(mixed, target_for(mixed))["type"] == "Placeholder"
