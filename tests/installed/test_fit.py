import msgspec
import pytest
from msgspec.structs import replace

import example_data as made
from code_objects import add_code_objects
from helpers import CLASSIC, LITE, REAL, contents, cube, needs_real_data, put, tuned
from tunemerge.compiler.build import Compiler
from tunemerge.installed.fit import fit
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of
from tunemerge.merging.ledger import Fitted
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults
from tunemerge.util.files import digest

GRID = replace(LITE, kind="GridBased")
NEW = made.header("gfx950", dialect="tensilelite", kind="GridBased")


def logic(header, *rows):
    """A row is a side and its kernel's changes."""
    kernels = [made.kernel(header, **changes) for _, changes in rows]
    return made.logic(header, kernels, [(cube(side), at, 50.0) for at, (side, _) in enumerate(rows)])


@needs_real_data
@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
@pytest.mark.parametrize("name", ["rocblas", "hipblaslt"])
def test_no_change_gives_upstreams_files_back(cli, tmp_path, name, layout):
    folder = REAL / "compile" / name
    cli("compile", folder / "logic", tmp_path, "--fit", folder / "expected" / layout, "--fit-logic", folder / "logic")
    assert contents(tmp_path) == contents(folder / "expected" / layout)


def test_the_order_in_which_the_library_was_built_does_not_matter(site, tmp_path):
    site.install({"a.yaml": logic(GRID, (64, {}), (128, {"DepthU": 32})), "b.yaml": logic(GRID, (256, {}))})
    for folder in ("old", "new"):
        (tmp_path / folder / "a.yaml").rename(tmp_path / folder / "z.yaml")
    site.fit({})
    assert contents(site.fitted) == contents(site.library)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize("header", [GRID, NEW])
def test_launch_settings_go_live_and_new_kernels_wait(site, tmp_path, header, layout):
    old = [(64, {}), (1024, {"DepthU": 32})]
    site.install({"a.yaml": logic(header, *old)}, "--layout", layout)
    launch = {"GlobalSplitU": 4, "WorkGroupMapping": 2}
    printed = site.fit({"a.yaml": logic(header, *old, (512, launch), (256, {"DepthU": 128}))})
    assert "1 size live, 1 waiting" in printed
    live, held = site.records(site.fitted, header, [512, 256])
    assert held == site.records(site.library, header, [256])[0]  # although the live row is now its neighbour
    site.cli("compile", tmp_path / "new", tmp_path / "rebuilt")
    rebuilt = site.records(tmp_path / "rebuilt", header, [512])[0]
    assert (live["sizeMapping"], live["problemPredicate"]) == (rebuilt["sizeMapping"], rebuilt["problemPredicate"])
    assert (live["index"], "_GSU4_" in live["name"]) == (2, True)


def test_pruning_a_duplicate_is_no_new_tuning(site):
    site.install({"a.yaml": logic(CLASSIC, (64, {}), (128, {}))})
    pruned = made.logic(CLASSIC, [made.kernel(CLASSIC)], [(cube(64), 0, 50.0), (cube(128), 0, 50.0)])
    assert "0 sizes live now, 0 waiting" in site.fit({"a.yaml": pruned})


def test_a_siblings_kernel_serves_a_new_file_of_the_same_part(site):
    site.install({"a.yaml": logic(CLASSIC, (64, {}), (1024, {"DepthU": 32}))})
    equality, elsewhere = replace(CLASSIC, kind="Equality"), made.header(TransposeA=True)
    files = {
        "b.yaml": logic(equality, (72, {"DepthU": 32}), (80, {"WorkGroupMapping": 2})),
        "c.yaml": logic(elsewhere, (64, {})),
    }
    assert "1 size live now, 2 waiting" in site.fit(files)  # in rocBLAS the mapping is part of the kernel
    assert [record["sizeMapping"]["depthU"] for record in site.records(site.fitted, CLASSIC, [72, 80])] == [32, 64]


def test_unknown_keys_and_generated_values_pass_through(site):
    site.install({"a.yaml": logic(NEW, (64, {}))})
    with site.editing() as part:
        part["future"] = part["solutions"][0]["future"] = part["library"]["rows"][0]["library"]["future"] = [1]
        part["solutions"][0]["sizeMapping"] |= {"CUOccupancy": 3, "future": 7}
    (path,) = site.library.rglob("*Contraction*")
    site.fit({"a.yaml": logic(NEW, (64, {}), (512, {"GlobalSplitU": 2}))})
    fitted = msgspec.msgpack.decode(reader.read_packed(site.fitted / "gfx950" / path.name))
    new = fitted["solutions"][1]
    assert fitted["future"] == new["future"] == fitted["library"]["rows"][0]["library"]["future"] == [1]
    assert [new["sizeMapping"][key] for key in ("CUOccupancy", "future", "globalSplitU")] == [3, 7, 2]
    mapping = msgspec.msgpack.decode(reader.read_packed(next(site.fitted.rglob("*Mapping*"))))
    assert mapping == dict.fromkeys((0, 1), file_names.stem(path.name))


def test_free_size_logic_gains_only_installed_kernels(site):
    header = replace(LITE, kind="FreeSize")
    kernels = [made.kernel(header, **changes) for changes in ({}, {"GlobalSplitU": 8}, {"DepthU": 128})]
    site.install({"a.yaml": made.logic(header, kernels[:1])})
    assert "1 kernel to build" in site.fit({"a.yaml": made.logic(header, kernels)})
    (part,) = site.fitted.glob("*Contraction*")
    assert [nodes.indices_in(leaf) for _, leaf in nodes.walk(reader.read_library(part).tree)] == [[0, 1]]


@pytest.mark.parametrize(
    ("claimed", "difference"),
    [
        (
            {"a.yaml": logic(GRID, (64, {"DepthU": 32}), (128, {}))},
            "solution 0 of a.yaml has DepthU 32, against 64 installed",
        ),
        (
            {"a.yaml": logic(GRID, (64, {}), (128, {"ScheduleIterAlg": 2}))},
            "ScheduleIterAlg 2, against 1 in the installed name",
        ),
        ({"a.yaml": logic(GRID, (65, {}))}, "has the row [65, 65, 1, 65] only in the logic"),
        ({"a.yaml": logic(GRID, (64, {}))}, "its solution 1"),
    ],
)
def test_a_library_of_other_logic_is_refused(site, tmp_path, claimed, difference):
    site.install({"a.yaml": logic(GRID, (64, {}), (128, {"ScheduleIterAlg": 1}))})
    for name, each in claimed.items():
        put(each, tmp_path / "old" / name)
    printed = site.fit({}, status=1)
    assert difference in printed
    assert str(site.library) in printed
    assert not site.fitted.exists()


def test_the_installed_library_is_never_the_output(site):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    site.fitted = site.library / "new"
    assert "never written to" in site.fit({}, status=1)


@pytest.mark.parametrize("damaged", ["TensileLibrary_lazy_*.dat", "*Contraction*.dat"])
def test_a_damaged_library_is_named(site, damaged):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    (path,) = site.library.glob(damaged)
    root = msgspec.msgpack.decode(path.read_bytes())
    del root["library"]["rows"][0]["library"]
    path.write_bytes(msgspec.msgpack.encode(root))
    assert f"{path}: is not laid out as a solution library" in site.fit({"a.yaml": tuned(8, header=GRID)}, status=1)


def test_a_library_that_lacks_a_file_is_refused(site):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    (part,) = site.library.glob("*Contraction*")
    part.rename(site.library / "TensileLibrary_other.dat")
    assert "No logic for this library differs" in site.fit({})
    assert f"{site.library}: lacks the part {part.name}" in site.fit({"a.yaml": tuned(8, header=GRID)}, status=1)
    (site.library / "TensileLibrary_lazy_gfx942.dat").unlink()
    assert f"{site.library}: has no TensileLibrary*.dat at its root" in site.fit({}, status=1)


def test_logic_of_other_architectures_is_passed_over_unless_it_is_all(site):
    site.install({"a.yaml": logic(CLASSIC, (64, {}))})
    other = logic(made.header("gfx90a"), (64, {}))
    assert "b.yaml" not in site.fit({"b.yaml": other})
    refusal = site.fit({"a.yaml": None}, status=1)
    assert f"{site.library}: was not built from" in refusal
    assert "it serves fallback, gfx942, and the logic none of them" in refusal


@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
def test_fallback_logic_is_fitted_for_every_architecture(site, layout):
    fallback, other = made.header("fallback"), made.header("gfx90a")
    files = {
        "a.yaml": logic(replace(CLASSIC, kind="Equality"), (8, {})),
        "b.yaml": logic(replace(other, kind="Equality"), (8, {})),
    }
    kernels = [made.kernel(fallback), made.kernel(fallback, DepthU=16)]
    site.install(
        files | {"hip.yaml": made.logic(fallback, kernels, [(cube(64), 0, 1), (cube(512), 1, 1)])}, "--layout", layout
    )
    printed = site.fit({"hip.yaml": made.logic(fallback, kernels, [(cube(64), 1, 1), (cube(512), 0, 1)])})
    assert "hip.yaml: 2 sizes live, 0 waiting" in printed
    for header in (CLASSIC, other):
        assert [each["sizeMapping"]["depthU"] for each in site.records(site.fitted, header, [64, 512])] == [16, 8]


def test_only_the_named_architectures_and_their_fallback_are_fitted(site):
    headers = {"a.yaml": made.header("gfx90a"), "b.yaml": CLASSIC, "hip.yaml": made.header("fallback")}
    site.install({name: tuned(64, header=header) for name, header in headers.items()})
    printed = site.fit(
        {name: tuned(64, 128, header=each) for name, each in headers.items()}, "--architecture", "gfx942"
    )
    assert [name for name in headers if f"{name}: 1 size live" in printed] == ["b.yaml", "hip.yaml"]


def test_rows_are_added_moved_retimed_and_removed(site):
    kernels = [made.kernel(LITE), made.kernel(LITE, DepthU=32)]
    old = [(cube(8), 0, 1.0), (cube(16), 0, 1.0), (cube(32), 0, 1.0), (cube(64), 1, 1.0)]
    site.install({"a.yaml": made.logic(LITE, kernels, old)})
    new = [(cube(64), 0, 1.0), (cube(32), 1, 2.0), (cube(16), 0, 1.0), (cube(4), 1, 3.0)]
    printed = site.fit({"a.yaml": made.logic(LITE, kernels[::-1], new)})
    assert "live: [4, 4, 1, 4] [8, 8, 1, 8] [16, 16, 1, 16] [32, 32, 1, 32]\n" in printed
    (part,) = site.fitted.glob("*Contraction*")
    (table,) = nodes.leaves(reader.read_library(part).tree)
    rows = [(4, 0, 3.0), (16, 1, 1.0), (32, 0, 2.0), (64, 1, 1.0)]
    assert table["table"] == [{"key": list(cube(side)), "index": index, "speed": speed} for side, index, speed in rows]


def test_a_fitted_part_is_the_rebuilt_one_where_only_rows_changed(site, tmp_path):
    site.install({"a.yaml": tuned(64, 256, header=GRID)})
    site.fit({"a.yaml": tuned(128, 64, header=GRID)})
    site.cli("compile", tmp_path / "new", tmp_path / "rebuilt")
    assert contents(site.fitted) == contents(tmp_path / "rebuilt")


def test_leading_dimensions_are_no_part_of_a_size(site):
    def with_dimensions(leading):
        return made.logic(LITE, [made.kernel(LITE)], [((*cube(64), *[leading] * 4), 0, 50.0)])

    site.install({"a.yaml": with_dimensions(64)})
    assert "0 sizes live, 0 waiting" in site.fit({"a.yaml": with_dimensions(128)})


@pytest.mark.parametrize(("layout", "live"), [("merged", "1 size"), ("per-arch", "0 sizes")])
def test_a_quoted_architecture_counts_only_where_the_build_reads_it(site, layout, live):
    quoted = replace(GRID, quoted_architecture="{Architecture: gfx942, CUCount: 80}", cu_count=80)
    site.install({"a.yaml": tuned(8, header=LITE), "b.yaml": tuned(64, header=quoted)}, "--layout", layout)
    assert f"{live} live now, 0 waiting" in site.fit({"b.yaml": tuned(64, 128, header=quoted)})


def test_a_held_range_is_not_pinned(site):
    header = replace(NEW, kind="Range")
    kernels = [made.kernel(header), made.kernel(header, DepthU=32)]
    small, large = (8, 16) * 4, (32, 64) * 4
    site.install({"a.yaml": made.logic(header, kernels[:1], [(small, 0, 1.0)])})
    assert "1 size live, 1 waiting" in site.fit({"a.yaml": made.logic(header, kernels, [(large, 1, 1.0)])})
    assert site.tables() == {}


def test_reordered_rows_are_no_change(site):
    kernels = [made.kernel(LITE), made.kernel(LITE, DepthU=32)]
    rows = [(cube(64), 0, 1.0), (cube(64), 1, 2.0)]
    site.install({"a.yaml": made.logic(LITE, kernels, rows)})
    assert "a.yaml: 0 sizes live, 0 waiting" in site.fit({"a.yaml": made.logic(LITE, kernels, rows[::-1])})
    assert contents(site.fitted) == contents(site.library)


def test_a_size_with_one_new_kernel_among_its_rows_waits_whole(site):
    site.install({"a.yaml": logic(LITE, (64, {}))})
    assert "0 sizes live, 1 waiting; 1 kernel" in site.fit(
        {"a.yaml": logic(LITE, (64, {}), (8, {}), (8, {"DepthU": 32}))}
    )
    assert site.tables() == {"Equality": [(64, 0)]}


def test_of_equal_rows_only_those_of_the_changed_size_leave(site):
    def batches(*counts):
        return made.logic(CLASSIC, [made.kernel(CLASSIC)], [((64, 64, count, 64), 0, 50) for count in counts])

    site.install({"a.yaml": batches(1, 2, 3)})  # Euclidean keys have no batch, so the three rows are equal
    site.fit({"a.yaml": batches(1)})
    assert [side for side, _ in site.tables()["Euclidean"]] == [64]


def test_tables_come_and_go_in_the_order_that_the_runtime_tries_them(site):
    site.install({"a.yaml": tuned(64, header=replace(NEW, kind="Equality")), "b.yaml": tuned(128, header=NEW)})
    kernels = [made.kernel(NEW)]
    covering = made.logic(replace(NEW, kind="Range"), kernels, [((8, 16, 8, 16, 1, 1, 8, 16), 0, 1.0)])
    listed = {f"{kind}.yaml": made.logic(replace(NEW, kind=kind), kernels) for kind in ("FreeSize", "Prediction")}
    site.fit({"c.yaml": covering, **listed})
    assert list(site.tables()) == ["Equality", "Range", "Prediction", "GridBased", "FreeSize"]
    site.cli("compile", site.folder / "new", site.folder / "rebuilt")
    fitted, rebuilt = (next(folder.rglob("*Contraction*")) for folder in (site.fitted, site.folder / "rebuilt"))
    routes = [[route for route, _ in nodes.walk(reader.read_library(part).tree)] for part in (fitted, rebuilt)]
    assert routes[0] == routes[1]
    assert site.records(site.fitted, NEW, [12])[0]["index"] == site.tables()["Range"][0][1]
    site.fit({"a.yaml": None})
    assert list(site.tables()) == ["Range", "Prediction", "GridBased", "FreeSize"]


def test_a_list_loses_only_its_own_files_solutions(site):
    header = replace(LITE, kind="FreeSize")
    first, second, third = (made.kernel(header, DepthU=depth) for depth in (32, 64, 128))
    files = {"a.yaml": made.logic(header, [first, second]), "b.yaml": made.logic(header, [third])}
    site.install(files | {"c.yaml": tuned(64, header=LITE)})
    site.fit({"a.yaml": made.logic(header, [second])})
    assert site.tables()["FreeSize"] == [1, 2]
    site.fit({"a.yaml": None, "b.yaml": None})
    assert list(site.tables()) == ["Equality"]


def test_a_file_that_changes_its_kind_moves_to_that_table(site):
    site.install({"a.yaml": tuned(64, header=GRID), "b.yaml": tuned(8, header=GRID, DepthU=32)})
    site.fit({"a.yaml": tuned(64, header=LITE)})
    assert site.tables() == {"Equality": [(64, 0)], "GridBased": [(8, 1)]}


def test_a_file_that_moves_to_hardware_without_a_part_is_held_and_not_live(site):
    site.install({"a.yaml": tuned(8, 64)})
    printed = site.fit({"a.yaml": tuned(64, 128, header=replace(CLASSIC, cu_count=80))})
    assert "a.yaml: 1 size live, 2 waiting; 1 kernel to build" in printed
    assert "live: [8, 8, 1, 8]\n" in printed  # its row is gone, as after a rebuild


def test_a_retrained_model_waits_for_a_rebuild(site):
    header = replace(NEW, format="dict", kind="MLPClassification")

    def classifier(weights, *changes):
        model = {"table": [0, len(changes)], "mlp": {"layers": weights}, "problemFeatures": []}
        return replace(made.logic(header, [made.kernel(header, **each) for each in changes]), model=model)

    site.install({"a.yaml": classifier([1], {})})
    assert "0 sizes live, 0 waiting; 2 kernels to build" in site.fit(
        {"a.yaml": classifier([2], {}, {"GlobalSplitU": 2})}
    )
    assert contents(site.fitted) == contents(site.library)


def test_the_result_names_what_is_reused_and_what_waits(site, tmp_path):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    new = {
        "a.yaml": logic(GRID, (64, {}), (128, {"GlobalSplitU": 2}), (256, {"DepthU": 32})),
        "b.yaml": logic(LITE, (8, {"GlobalSplitU": 4})),
        "c.yaml": logic(replace(GRID, cu_count=80), (32, {}), (16, {})),
    }
    site.fit(new)
    old_tree, new_tree = (tree.scan(tmp_path / name, Faults()) for name in ("old", "new"))
    compiler = Compiler.for_tree(new_tree, Cache.at(tmp_path / "cache"))
    results, digests = fit(site.library, old_tree, new_tree, compiler, tmp_path / "again")
    usual, _, deeper = (kernel.id for kernel in kernels_of(new["a.yaml"]))
    assert [replace(each, part="") for each in results] == [
        Fitted("a.yaml", live=[cube(128)], waiting=[cube(256)], kernels_reused=1, kernels_waiting=[deeper]),
        Fitted("b.yaml", live=[cube(8)], waiting=[], kernels_reused=1, kernels_waiting=[]),
        Fitted("c.yaml", live=[], waiting=[cube(16), cube(32)], kernels_reused=0, kernels_waiting=[usual, usual]),
    ]
    assert digests == {name: digest(data) for name, data in contents(site.fitted).items()}


def test_a_whole_library_holds_a_problem_that_it_has_no_place_for(site):
    site.install({"a.yaml": logic(GRID, (64, {}))}, "--layout", "merged")
    assert "b.yaml: 0 sizes live, 1 waiting" in site.fit({"b.yaml": logic(replace(GRID, cu_count=80), (64, {}))})
    assert contents(site.fitted) == contents(site.library)


def test_a_pin_that_captures_another_held_size_gets_that_pinned_too(site):
    kernels = [made.kernel(CLASSIC, DepthU=depth) for depth in (32, 64, 128)]

    def by_m(*rows):
        return made.logic(
            CLASSIC, kernels[: max(at for _, at in rows) + 1], [((m, 8, 1, 8), at, 5.0) for m, at in rows]
        )

    site.install({"a.yaml": by_m((100, 0), (1000, 1))})
    # 400 captures 500, whose pin then captures 720. Nothing captures 990.
    site.fit({"a.yaml": by_m((100, 0), (1000, 1), (400, 1), (500, 2), (720, 2), (990, 2))})
    (part,) = site.fitted.glob("*Contraction*")
    (table,) = nodes.leaves(reader.read_library(part).tree)
    first = table["table"][0]["index"]
    rows = [(row["key"][0], row["index"] - first, row["speed"]) for row in table["table"]]
    assert rows == [(100, 0, 5.0), (400, 1, 5.0), (500, 0, 0.0), (720, 1, 0.0), (1000, 1, 5.0)]


def test_each_mapping_file_gains_the_new_runs_of_its_own_parts(site):
    headers = {"a.yaml": NEW, "b.yaml": made.header("gfx942", dialect="tensilelite", kind="GridBased")}
    site.install({name: logic(header, (64, {})) for name, header in headers.items()})
    more = [(64, {}), (128, {"GlobalSplitU": 2}), (256, {"GlobalSplitU": 4})]
    site.fit({name: logic(header, *more) for name, header in headers.items()})
    for architecture, starts in (("gfx942", [0, 2]), ("gfx950", [1, 4])):
        (mapping,), (part,) = (site.fitted.glob(f"{architecture}/{name}") for name in ("*Mapping*", "*Contraction*"))
        assert list(reader.read_mapping(mapping).items()) == [(at, file_names.stem(part.name)) for at in starts]


def test_a_compressed_file_hides_a_plain_one(site):
    site.install({"a.yaml": logic(NEW, (64, {}))})
    expected = contents(site.library)
    (part,) = site.library.rglob("*Contraction*")
    part.with_suffix("").write_bytes(b"left over")
    site.cli("compile", site.folder / "new", site.fitted, "--fit", site.library, "--fit-logic", site.folder / "old")
    assert contents(site.fitted) == expected


def test_the_indexed_format_gains_records_in_its_blob(site):
    site.install({"a.yaml": logic(NEW, (64, {}))})
    with site.editing() as part:
        record = msgspec.msgpack.encode(*part.pop("solutions"))
        part |= {"solutions_index": [0, 0, len(record)], "solutions_blob": record}
    site.fit({"a.yaml": logic(NEW, (64, {}), (128, {"GlobalSplitU": 2}), (256, {"GlobalSplitU": 4}))})
    records = site.records(site.fitted, NEW, [64, 128, 256])
    assert [(each["index"], each["sizeMapping"]["globalSplitU"]) for each in records] == [(0, 1), (1, 2), (2, 4)]
    fitted = msgspec.msgpack.decode(reader.read_packed(next(site.fitted.rglob("*Contraction*"))))
    assert list(fitted) == list(part)


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [({"GlobalSplitU": 0}, {"GlobalSplitU": 2}), ({}, {"GlobalSplitU": 0}), ({}, {"PrefetchGlobalRead": 2})],
)
def test_other_code_is_no_twin(site, installed, wanted):
    site.install({"a.yaml": logic(GRID, (64, installed))})
    assert "0 sizes live, 1 waiting" in site.fit({"a.yaml": logic(GRID, (64, installed), (128, wanted))})


def test_a_twin_may_be_in_any_file_of_the_part_and_differ_in_derived_values(site):
    site.install(
        {"a.yaml": logic(GRID, (64, {})), "b.yaml": logic(LITE, (8, {"DepthU": 32, "_staggerStrideShift": 2}))}
    )
    staggered = {"DepthU": 32, "StaggerUStride": 512, "_staggerStrideShift": 3}
    site.fit({"a.yaml": logic(GRID, (64, {}), (128, staggered))})
    (record,) = site.records(site.fitted, GRID, [128])
    assert (record["sizeMapping"]["depthU"], record["sizeMapping"]["staggerStrideShift"]) == (32, 3)


def test_a_record_that_cannot_be_edited_safely_leaves_the_size_held(site):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    with site.editing() as part:
        part["solutions"][0]["problemPredicate"]["value"].append({"type": "HoldsTheSplit", "value": 1})
    assert "0 sizes live, 1 waiting" in site.fit({"a.yaml": logic(GRID, (64, {}), (128, {"StaggerUMapping": 1}))})


def test_only_the_parts_that_change_must_agree_with_the_logic(site):
    other = made.header(TransposeA=True)
    site.install({"a.yaml": tuned(64), "b.yaml": tuned(64, header=other)})
    dropped = {"c.yaml": tuned(64, header=made.header(TransposeB=True)), "b.yaml": tuned(8, header=other, DepthU=32)}
    for name, each in dropped.items():
        put(each, site.folder / "old" / name)
    assert "1 size live now, 0 waiting" in site.fit(dropped | {"a.yaml": tuned(64, 128)})
    assert "was not built from" in site.fit({"b.yaml": tuned(16, header=other)}, status=1)


def test_a_file_that_the_build_dropped_may_belong_to_a_part_that_changes(site):
    site.install({"b.yaml": logic(CLASSIC, (64, {}), (128, {"DepthU": 32}))})
    dropped = logic(CLASSIC, (64, {}), (256, {"DepthU": 16}))  # it starts as the built file does
    for folder in ("old", "new"):
        put(dropped, site.folder / folder / "a.yaml")
    assert "1 size live now, 0 waiting" in site.fit(
        {"b.yaml": logic(CLASSIC, (64, {}), (128, {"DepthU": 32}), (8, {}))}
    )


def test_a_file_that_is_no_solution_library_is_copied(site):
    site.install({"a.yaml": tuned(64, header=LITE)})
    (site.library / "hipblasltExtOpLibrary.dat").write_bytes(b"anything")
    site.fit({"a.yaml": tuned(64, 128, header=LITE)})
    assert (site.fitted / "hipblasltExtOpLibrary.dat").read_bytes() == b"anything"


@pytest.mark.parametrize("target", ["tensilelite-6.4", "tensilelite-7.1"])
@pytest.mark.parametrize("is_installed", [True, False])
def test_new_indices_lie_above_those_of_every_architecture(site, target, is_installed):
    later = replace(GRID, architecture="gfx950")
    files = {
        "a.yaml": logic(GRID, (64, {})),
        "b.yaml": logic(later, (8, {}), (16, {"DepthU": 32}), (32, {"DepthU": 128})),
    }
    site.install(files, "--target", target)
    (part,) = site.library.glob("*Contraction*gfx950*")
    highest = max(reader.read_library(part).packed)
    if not is_installed and target == "tensilelite-7.1":  # its Mapping still names the part
        part.unlink()
    site.fit({"a.yaml": logic(GRID, (64, {}), (128, {"GlobalSplitU": 2}))}, "--architecture", "gfx942")
    assert site.records(site.fitted, GRID, [128])[0]["index"] > highest


def test_a_kernel_that_its_code_object_lacks_stops_the_fit(site):
    site.install({"a.yaml": logic(GRID, (64, {}), (128, {"DepthU": 32}))})
    (part,) = site.library.glob("*Contraction*")
    lacking = reader.read_library(part).kernel_names[1]
    add_code_objects(site.library, without=[lacking])
    assert f"lacks the kernel {lacking}" in site.fit({"a.yaml": tuned(8, header=GRID, DepthU=32)}, status=1)
    assert not site.fitted.exists()
    assert "no code objects" not in site.fit({"a.yaml": tuned(8, header=GRID)})


def test_sizes_that_differ_only_in_batch_wait_together(site):
    kernels = [made.kernel(CLASSIC, DepthU=depth) for depth in (64, 32, 16)]
    installed = [(cube(64), 0, 50.0), (cube(8), 1, 50.0)]
    site.install({"a.yaml": made.logic(CLASSIC, kernels[:2], installed)})
    rows = [(cube(64), 2, 90.0), ((64, 64, 8, 64), 1, 70.0), installed[1]]
    assert "0 sizes live, 2 waiting" in site.fit({"a.yaml": made.logic(CLASSIC, kernels, rows)})
    assert site.records(site.fitted, CLASSIC, [64]) == site.records(site.library, CLASSIC, [64])


def test_with_logic_an_unspelt_parameter_must_be_as_it_was_built(site):
    built = {"ScheduleGlobalRead": 0}
    site.install({"a.yaml": logic(GRID, (64, built))}, "--target", "tensilelite-7.1")
    rows = [(64, built), (128, built | {"GlobalSplitU": 2}), (256, {"GlobalSplitU": 2})]
    assert "live: [128, 128, 1, 128]\n  waiting: [256" in site.fit({"a.yaml": logic(GRID, *rows)})


def test_a_second_table_that_the_runtime_would_never_reach_is_refused(site):
    site.install({"a.yaml": tuned(64)})
    refusal = site.fit({"b.yaml": tuned(8, header=replace(CLASSIC, kind="Manhattan"))}, status=1)
    assert "in a Euclidean table, beside which a Manhattan one would not be used" in refusal
