import tracemalloc
import zlib

import msgspec
import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, contents, cube, needs_real_data, put
from tunemerge.api import InputError
from tunemerge.compiler import pieces, writer
from tunemerge.compiler.build import Compiler
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic import tree
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults
from tunemerge.util.frozen import freeze

NEW = made.header("gfx950", dialect="tensilelite")
CUSTOM_SOURCE = """.amdgpu_metadata
---
custom.config:
  ProblemType: {OperationType: GEMM, DataType: h, DestDataType: h, ComputeDataType: s, HighPrecisionAccumulate: True,
    TransposeA: False, TransposeB: False, Batched: True}
  MatrixInstruction: [16, 16, 16, 1, 1, 4, 16, 4, 1]
  InternalSupportParams: {KernArgsVersion: 0}
...
"""


def simple(header, *kernels, **parts):
    kernels = [made.kernel(header, **changes) for changes in kernels or [{}]]
    size = (1, 64, 1, -1, 1, 1, 1, 64) if header.kind == "Range" else None
    rows = (
        [(size or cube(64 << at), at, 50.0) for at in range(len(kernels))]
        if header.kind in ("Euclidean", "Equality", "GridBased", "Range")
        else []
    )
    return replace(made.logic(header, kernels, rows), **parts)


@pytest.fixture
def build(cli, tmp_path):
    """Compiles path -> logic, and returns the decoded files by their names without ending."""

    def run(files, *options, status=0):
        for path, logic in files.items():
            put(logic, tmp_path / "logic" / path)
        printed = cli("compile", tmp_path / "logic", tmp_path / "out", *options, status=status)
        if status:
            assert not (tmp_path / "out").exists()
            return printed
        return {
            file_names.stem(name): msgspec.msgpack.decode(reader.read_packed(path))
            for name, path in reader.list_library(tmp_path / "out").items()
        }

    return run


def solutions(library):
    return [record for name in library if "Mapping" not in name for record in library[name]["solutions"]]


def leaves(file):
    return [leaf for _, leaf in nodes.walk(file["library"])]


@needs_real_data
@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
@pytest.mark.parametrize("name", ["rocblas", "hipblaslt"])
def test_real_logic_compiles_to_upstreams_bytes(cli, tmp_path, name, layout):
    folder = REAL / "compile" / name
    options = ["--custom-kernels", folder / "custom_kernels"] if name == "hipblaslt" else []
    cli("compile", folder / "logic", tmp_path, "--layout", layout, *options)
    assert contents(tmp_path) == contents(folder / "expected" / layout)


def test_a_rocblas_part_to_the_byte(build, tmp_path):
    (record,) = solutions(build({"a.yaml": simple(CLASSIC)}))
    part = (tmp_path / "out/TensileLibrary_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk_gfx942.dat").read_bytes()
    assert part.startswith(b"\x82\xa9solutions\x91\x8b\xa4name\xd9\x33Cijk_Ailk_Bljk_HHS_BH")
    assert part.endswith(
        b"\xa5table\x91\x83\xa3key\x93\x40\x40\x40\xa5index\xce\x25\x08\x00\x00\xa5speed\xcb\x40\x49"
        + bytes(6)
        + b"\xa8distance\xa9Euclidean"
    )
    assert record["name"] == "Cijk_Ailk_Bljk_HHS_BH_MT64x64x64_MI16x16x16x1_SN_K1"
    assert record["sizeMapping"]["staggerStrideShift"] == 1


def test_names_spell_whatever_varies_anywhere_in_the_build(build):
    other = simple(
        made.header("gfx90a"),
        {"WorkGroupMapping": -4, "AssertSizeEqual": {1: 8, 0: 2}},
        {"AssertSizeEqual": {0: 2, 1: 8}},
    )
    names = [
        record["name"].partition("_SN_")[2] for record in solutions(build({"a.yaml": simple(CLASSIC), "b.yaml": other}))
    ]
    assert names == ["ASE18_02_ISA90a_K1_MMFGLC_WGMn4", "ASE02_18_ISA90a_K1_MMFGLC_WGM8", "ASE_ISA942_K1_MMFSC_WGM8"]


def test_fallback_logic_serves_every_architecture_last(build):
    files = {
        "a.yaml": simple(CLASSIC),
        "b.yaml": simple(replace(CLASSIC, cu_count=80)),
        "hip.yaml": simple(made.header("fallback")),
    }
    library = build(files, "--architecture", "gfx942;gfx1030:xnack-")
    assert [leaf["value"].rpartition("Dijk_")[2] for leaf in leaves(library["TensileLibrary_lazy_gfx942"])] == [
        "CU80_gfx942",
        "gfx942",
        "fallback",
    ]
    assert len(leaves(library["TensileLibrary_lazy_gfx1030"])) == 1


def test_hipblaslt_kernel_names_leave_out_launch_settings(build):
    first, second = solutions(build({"a.yaml": simple(LITE, {}, {"GlobalSplitU": 4, "StaggerU": 0})}))
    assert (
        first["kernelName"]
        == second["kernelName"]
        == "Cijk_Ailk_Bljk_HHS_BH_UserArgs_MT64x64x64_MI16x16x1_SN_K1_MIWT2_2"
    )
    assert "_GSU4_" in second["name"]
    assert "_SU0_SUM0_SUS0_" in second["name"]


@pytest.mark.parametrize("header", [CLASSIC, LITE, NEW])
def test_fields_get_the_type_that_the_reader_demands(build, header):
    swapped = {"GlobalSplitU": True, "PersistentKernelAlongBatch": 0, "ActivationFused": 1, "StreamKAtomic": False}
    problem = freeze(header.problem | {"HighPrecisionAccumulate": 1, "UseBeta": 1})
    (record,) = solutions(build({"a.yaml": simple(replace(header, problem=problem), swapped)}))
    assert repr([record["sizeMapping"][key] for key in ("globalSplitU", "streamKAtomic")]) == "[1, 0]"
    assert record["problemType"]["useBeta"] is record["problemType"]["highPrecisionAccumulate"] is True
    assert all(
        type(record["sizeMapping"].get(key, True)) is bool for key in ("persistentKernelAlongBatch", "activationFused")
    )


@pytest.mark.parametrize("header", [CLASSIC, LITE, NEW])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"DepthU": -1}, "has DepthU: -1"),
        ({"AssertMoonPhase": 1}, "has AssertMoonPhase"),
        ({"WorkGroup": "big"}, "has a value of the wrong form"),
    ],
)
def test_what_needs_upstreams_derivation_is_refused_by_file_and_position(build, header, changes, message):
    assert f"a.yaml: solution 1 {message}" in build({"a.yaml": simple(header, {}, changes)}, status=1)


def test_a_tree_has_one_dialect(build):
    assert "keep them in separate trees" in build({"a.yaml": simple(CLASSIC), "b.yaml": simple(LITE)}, status=1)


def test_an_unknown_architecture_is_an_error(build):
    assert "Use some of gfx942" in build({"a.yaml": simple(LITE)}, "--architecture", "gfx924", status=1)


def test_custom_kernels_without_their_folder_are_one_fault(build):
    def custom(header, prefix):
        kernels = [made.kernel(header, CustomKernelName=f"{prefix}{number}") for number in range(5)]
        return made.logic(header, kernels, [((64, 64, 1, 64), 0, 1.0)])

    printed = build(
        {f"{kind}.yaml": custom(replace(LITE, kind=kind), kind) for kind in ("Equality", "GridBased", "Euclidean")},
        status=1,
    )
    assert printed.count("error:") == 1 and "That holds for 4 more solutions. Likewise for 2 more files" in printed


def test_a_custom_kernel_takes_its_settings_from_its_source(build, tmp_path):
    files = {"a.yaml": simple(LITE, {"CustomKernelName": "Mine"})}
    assert "Mine.s was not found. Name hipBLASLt's CustomKernels folder with --custom-kernels" in build(files, status=1)
    source = tmp_path / "tensilelite/Tensile/CustomKernels/Mine.s"
    source.parent.mkdir(parents=True)
    source.write_text(CUSTOM_SOURCE.replace("DataType: h", "DataType: b"))
    assert "written for another problem type" in build(files, status=1)
    source.write_text(CUSTOM_SOURCE)
    (record,) = solutions(build(files))
    assert (record["kernelName"], record["sizeMapping"]["macroTile"], record["internalArgsSupport"]["version"]) == (
        "Mine",
        [256, 256, 1],
        0,
    )


def test_a_quoted_architecture_stays_out_and_is_named(build, cli):
    quoted = replace(LITE, quoted_architecture="{Architecture: gfx942, CUCount: 80}")
    assert len(solutions(build({"a.yaml": simple(LITE), "quoted.yaml": simple(quoted)}))) == 1
    assert "quoted.yaml: not in the library" in cli.err
    assert "check --fix" in cli.err


def test_decision_trees_keep_their_regions(build):
    region = {
        "features": [],
        "region": [{"index": 2, "type": "SizeEqual", "value": 1}],
        "trees": [{"solution": 0, "tree": []}],
    }
    trees = simple(replace(CLASSIC, format="dict", kind="DecisionTree"), model=freeze([region]))
    (leaf,) = leaves(build({"a.yaml": trees}, "--layout", "merged")["TensileLibrary"])
    assert leaf["trees"] == [{"tree": [], "value": {"type": "Single", "index": 0}}]
    assert leaf["nullValue"]["index"] == -1


def test_2026_has_every_kind_of_library_in_its_order(build, tmp_path):
    kinds = ["Equality", "Range", "Prediction", "GridBased", "FreeSize"]
    files = {f"{5 - at}.yaml": simple(replace(NEW, kind=kind)) for at, kind in enumerate(kinds)}
    model = freeze({"table": [0, 1], "mlp": {"layers": []}, "problemFeatures": []})
    files["0.yaml"] = simple(replace(NEW, format="dict", kind="MLPClassification"), model=model)
    library = build(files)
    name = "TensileLibrary_HH_HH_UA_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk_ID75a0_gfx950"
    part = library[f"gfx950/{name}"]
    assert [row["predicate"]["type"] for row in part["library"]["rows"]] == [f"{kind}Matching" for kind in kinds] + [
        "TruePred"
    ]
    assert [leaf["table"] for leaf in leaves(part)] == [
        [{"key": [64, 64, 1, 64], "index": 5, "speed": 50.0}],
        [{"key": [1, 64, 1, -1, 1, 1, 1, 64], "index": 4, "speed": 50.0}],
        [3],
        [{"key": [64, 64, 1, 64], "index": 2}],
        [{"index": 1}],
        [0],
    ]
    assert library["gfx950/TensileLiteLibrary_lazy_gfx950_Mapping"] == {0: name}
    master = zlib.decompress((tmp_path / "out/gfx950/TensileLibrary_lazy_gfx950.dat.zlib").read_bytes())
    assert msgspec.msgpack.decode(master)["version"] == "4"
    build({}, "--no-compress")
    assert all(name.endswith(".dat") for name in contents(tmp_path / "out"))


@pytest.mark.parametrize(
    ("settings", "piece"),
    [
        ({"Activation": True, "ActivationType": "all"}, "_HH_HH_A_UA"),
        ({"Activation": True, "ActivationType": "hipblaslt_all", "UseE": True}, "_HA_Aux_"),
        ({"Activation": True, "ActivationType": "hipblaslt_all", "Gradient": True, "UseBias": 1}, "_HA_Bias_Grad_"),
        (
            {
                "DataType": 21,
                "DataTypeA": 20,
                "DataTypeB": 21,
                "MacDataTypeA": 20,
                "MXBlockA": 32,
                "MXBlockB": 16,
                "DataTypeMXSB": 23,
            },
            "_B6F4_HB6F4_MXAE8B32_MXBE5M3B16_",
        ),
        ({"DataType": 13, "DataTypeA": 13, "DataTypeB": 13}, "_F8NB8N_HF8NB8N_"),
        ({"DataType": 15, "DataTypeA": 15, "DataTypeB": 15}, "_F8F8_HF8_"),
        ({"SwizzleTensorA": True, "SwizzleTensorB": True}, "_STA_STB_"),
        ({"GroupedGemm": True, "UseScaleAB": "Scalar"}, "_GG_SAB_"),
        (
            {"StridedBatched": False, "UseScaleAB": "Vector", "UseScaleCD": True, "UseScaleAlphaVec": 1},
            "_GB_SABV_SCD_SAV_",
        ),
        ({"Sparse": 1}, "_SPAML0_"),
        ({"Sparse": 2, "MetadataLayout": 1}, "_SPBML1_"),
        ({"DataType": 0, "DataTypeA": 0, "DataTypeB": 0, "F32XdlMathOp": 10}, "_MX_UA_"),
        ({"UseGateResidual": True}, "_UA_GateRes_Type"),
        ({"SupportUserArgs": False}, "_HH_HH_Type_HH_HPA_"),
        (
            {"metric": "ExperimentalStreamK", "cu_count": 128, "devices": ("Device 75a3", "Device 75a2")},
            "_HPA_ExperimentalStreamK_Contraction_l_Ailk_Bljk_Cijk_Dijk_CU128_ID75a3-75a2_gfx950",
        ),
    ],
)
def test_each_suffix_of_a_2026_part(build, settings, piece):
    assert any(
        piece in name for name in build({"a.yaml": simple(made.header("gfx950", dialect="tensilelite", **settings))})
    )


def test_2026_orders_chips_and_numbers_solutions_by_name(build):
    chips = [("75a0",), ("75a2", "75a3"), ("75a2",), ("ffff",), ("75a3",)]
    files = {
        f"{at}.yaml": simple(replace(NEW, devices=tuple(f"Device {chip}" for chip in own)))
        for at, own in enumerate(chips)
    }
    library = build(files | {"z.yaml": simple(LITE)})
    parts = [leaf["value"].partition("_ID")[2] for leaf in leaves(library["gfx950/TensileLibrary_lazy_gfx950"])]
    assert parts == [f"{ids}_gfx950" for ids in ("75a3", "75a2", "75a2-75a3", "75a0", "ffff")]
    assert [record["index"] for record in solutions(library)] == list(range(6))


def test_2026_fallback_parts_are_each_architectures_own(build):
    fallback = replace(NEW, architecture="fallback", devices=())
    source = replace(
        simple(fallback), solutions=made.logic(fallback, [made.kernel(NEW, KernelLanguage="Source")]).solutions
    )
    assert any(name.endswith("_fallback_gfx950") for name in build({"a.yaml": simple(NEW), "hip.yaml": source}))


def test_two_placeholders_in_one_place_name_both_files(build, cli, tmp_path):
    files = {"a.yaml": simple(NEW), "b.yaml": simple(replace(NEW, devices=("Device 75a0", "Device ffff")))}
    printed = build(files, status=1)
    assert "a.yaml and " in printed
    assert "b.yaml collide" in printed
    assert "[collision]" in cli("check", tmp_path / "logic", status=1)


def test_the_benchmarking_library_offers_each_solution_under_its_own_predicate(build):
    file = build({"a.yaml": simple(NEW, {}, {"AssertFree0ElementMultiple": 8})}, "--layout", "benchmark")[
        "TensileLibrary"
    ]
    assert file["library"]["rows"] == [
        {"predicate": record["problemPredicate"], "library": {"type": "Single", "index": at}}
        for at, record in enumerate(file["solutions"])
    ]
    assert len(file["solutions"]) == 2


def test_a_2026_record(build):
    inline = {"name": "Mine", "args": [], "macrotile": [64, 64, 64], "threads": [256, 1, 1], "grid": ["X", "Y", "Z"]}
    kernels = (
        {},
        {"StreamK": 4, "GlobalSplitU": 0},
        {"SpaceFillingAlgo": [1], "SFCWGM": [[1, 2], [3, 200]], "CustomKernel": inline},
    )
    plain, streaming, custom = solutions(build({"a.yaml": simple(NEW, *kernels)}))
    assert list(plain) == (
        "name kernelName problemType hardwarePredicate problemPredicate taskPredicate sizeMapping customKernel "
        "internalArgsSupport debugKernel libraryLogicIndex index ideals linearModel".split()
    )
    assert (len(plain["sizeMapping"]), plain["sizeMapping"]["synchronizerSizePerWG"]) == (69, 4 * 16 * 4)
    assert plain["taskPredicate"] == {"type": "And", "value": [{"type": "WorkspaceCheck"}, {"type": "LaunchLimits"}]}
    assert streaming["taskPredicate"] == {"type": "WorkspaceCheck"}
    assert [
        streaming["sizeMapping"][key] for key in ("tileProcessingStrategy", "workAssignment", "globalAccumulation")
    ] == ["StreamK", "DynamicWorkQueue", 4]
    assert (custom["name"], custom["customKernel"]["workspaceType"]) == ("Mine", "None")
    assert custom["sizeMapping"]["workGroupMapping"] == 0xC8030201 - 2**32


def test_reading_back_catches_a_lost_row(tmp_path, monkeypatch):
    put(simple(CLASSIC, {}, {"DepthU": 32}), tmp_path / "logic/a.yaml")
    files = tree.scan(tmp_path / "logic", Faults())
    monkeypatch.setattr(writer.branches, "_RowWithSpeed", lambda key, index, speed: {"key": (1, 1, 1), "index": index})
    with pytest.raises(InputError, match="when read back, its rows are not those of the logic"):
        Compiler.for_tree(files, Cache.at(tmp_path / "cache")).compile(files, tmp_path / "out", Faults())


def test_a_library_past_the_limit_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_LIBRARY_BYTES", 8 << 20)
    monkeypatch.setattr(reader, "_PIECE_BYTES", 1 << 18, raising=False)
    fits, packed, plain = tmp_path / "fits.dat.zlib", tmp_path / "large.dat.zlib", tmp_path / "large.dat"
    fits.write_bytes(zlib.compress(bytes(8 << 20)))
    assert reader.read_packed(fits) == bytes(8 << 20)
    plain.write_bytes(bytes((8 << 20) + 1))
    packed.write_bytes(zlib.compress(plain.read_bytes()))
    for path in (packed, plain):
        tracemalloc.start()
        with pytest.raises(InputError, match=f"{path}: is past the limit of 8 MiB"):
            reader.read_packed(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 << 20


@pytest.mark.parametrize("count", [0, 15, 16, 2**16 - 1, 2**16])
def test_a_container_packed_in_pieces_equals_one_packed_whole(count):
    fields, nil = dict.fromkeys(map(str, range(count))), msgspec.msgpack.encode(None)
    assert pieces.map_header(count) + pieces.pack_entries(fields) == msgspec.msgpack.encode(fields)
    assert pieces.array_header(count) + nil * count == msgspec.msgpack.encode([None] * count)
