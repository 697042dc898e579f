"""`select` from options, with no logic file."""

import csv
import io

import pytest

import example_data as made
from helpers import put, tuned
from tunemerge.gemm.datatypes import Types, parse_types

HALF, FLOAT, BFLOAT, INT32, INT8, FNUZ, OCP = 4, 0, 7, 6, 8, 11, 15
COMPLEX, XFLOAT = 2, 9
TRANSPOSED = {"TransposeA": True, "IndexAssignmentsA": [3, 0, 2]}
EXTRAS = {"UseBias": 1, "BiasDataTypeList": [FLOAT], "Activation": True, "ActivationType": "hipblaslt_all"}


def lite(given=HALF, architecture="gfx942", **changes):
    types = {"DataType": given, "DataTypeA": given, "DataTypeB": given}
    return made.header(architecture, dialect="tensilelite", **types | changes)


class Library:
    """Each file has one kernel, which is known by the file's position."""

    def __init__(self, cli, folder, headers, *options, **changes):
        self.cli, self.folder = cli, folder
        for number, header in enumerate(headers):
            put(tuned(512, header=header, WorkGroupMapping=number + 1, **changes), folder / f"logic/{number}.yaml")
        cli("compile", folder / "logic", folder / "library", *options)
        (folder / "sizes.csv").write_text("m,n,batch,k\n512,512,1,512\n")

    def run(self, options, status=0):
        words = ("select", self.folder / "library", "--sizes", self.folder / "sizes.csv", *options.split())
        return self.cli(*words, status=status)

    def picks(self, options):
        self.run(options)
        (answer,) = csv.DictReader(io.StringIO(self.cli.out))
        return int(answer["name"].partition("_WGM")[2].partition("_")[0]) - 1 if answer["index"] else None


@pytest.fixture(params=["lazy", "per-arch", "merged"])
def rocblas(cli, tmp_path, request):
    headers = [
        made.header(),
        made.header(**TRANSPOSED),
        made.header(DestDataType=FLOAT),
        made.header(ComputeDataType=HALF, HighPrecisionAccumulate=False),
        made.header(cu_count=80),
        made.header("gfx90a"),
        made.header(DataType=BFLOAT, DestDataType=BFLOAT, cu_count=80),
        made.header(StridedBatched=False),
        made.header(DataType=INT8, DestDataType=INT32, ComputeDataType=INT32),
    ]
    return Library(cli, tmp_path, headers, "--layout", request.param)


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("HHS", ("Half", "Half", "Half", "Float")),
        ("hhs_bh", ("Half", "Half", "Half", "Float")),
        ("F16_R, f32_r", ("Half", "Half", "Float")),
        ("bf16", ("BFloat16", "BFloat16")),
        ("BB", ("BFloat16", "BFloat16", "BFloat16")),
        ("SB", ("Float",) * 4),
        ("hgemm", ("Half",) * 4),
        ("I8II", ("Int8", "Int8", "Int32", "Int32")),
        ("F8B8HS", ("Float8", "BFloat8", "Half", "Float")),
        ("F8NB8NS", ("Float8_fnuz", "Float8_fnuz", "BFloat8_fnuz", "Float")),
        ("f8_r,f16_r,half,fp16,float", ("Float8", "Half", "Half", "Float")),
    ],
)
def test_the_spellings_of_types(text, types):
    assert parse_types(text) == Types(*types)


def test_the_options_pick_the_table(rocblas):
    expected = {
        "--types HHS --transposes NN": 0,
        "--types f16,f16,f32 --transposes tn": 1,
        "--types HHS --transposes CN": 1,
        "--types f16_r,f32_r": 2,
        "--types hgemm": 3,
        "--types HHS --transposes NN --cu-count 80": 4,
        "--types HHS --transposes NN --cu-count 304": 0,
        "--types bf16 --cu-count 80": 6,
        "--types HHS --transposes NN --pointer-batch": 7,
        "--types i8": 8,
    }
    assert {options: rocblas.picks(f"--architecture gfx942 {options}") for options in expected} == expected
    assert rocblas.picks("--architecture GFX90A:xnack-") == 5
    assert "the call is HHS NN on gfx90a" in rocblas.cli.err
    assert "80 CUs has tables of its own" in rocblas.run("--architecture gfx942 --types HHS --transposes NN")


def test_a_refusal_says_what_the_library_offers(rocblas):
    expected = {
        "": "has gfx90a, gfx942. Give the GPU's with --architecture",
        "--architecture gfx942 --types f16": "Give HHH or HHS",
        "--architecture gfx942 --types f32": "has no S for gfx942. Give BBS, HHH, HHS, HSS or I8II",
        "--architecture gfx942 --types bf16": "only for 80 CUs",
        "--architecture gfx942 --types HHS": "several transposes for HHS on gfx942. Give NN or TN",
        "--architecture gfx942 --types HHS --transposes TT": "has no TT for HHS on gfx942. Give NN or TN",
        "--architecture gfx90a --bias": "is a rocBLAS library",
        "--architecture gfx1100": "gfx90a",
    }
    for options, message in expected.items():
        assert message in rocblas.run(options, status=1)


@pytest.mark.parametrize(
    "options",
    ["--types f17", "--types HHHHHH", "--transposes N", "--architecture mi300", "--bias-type HHS", "--chip-id 1"],
)
def test_a_wrong_value_is_a_usage_error(cli, options):
    assert repr(options.split()[1]) in cli("select", "library", "--sizes", "x", *options.split(), status=2)


@pytest.mark.parametrize("options", ["--types HHS", "--architecture gfx942", "--bias"])
def test_a_logic_file_leaves_no_room_for_the_options(cli, tmp_path, options):
    assert "give either" in Library(cli, tmp_path, [made.header()]).run(f"--problem x.yaml {options}", status=2)


@pytest.mark.parametrize("target", ["tensilelite-6.4", "tensilelite-7.1", "tensilelite-2026"])
def test_the_epilogue_picks_the_part(cli, tmp_path, target):
    headers = [
        lite(),
        lite(**EXTRAS),
        lite(**EXTRAS, UseE=True),
        lite(**EXTRAS, UseE=True, Gradient=True),
        lite(FNUZ, UseScaleAB="Scalar", UseScaleCD=True, UseScaleAlphaVec=1),
        lite(FNUZ, UseScaleAB="Vector"),
        lite(BFLOAT, DataTypeA=HALF, DataTypeB=HALF),
    ]
    library = Library(cli, tmp_path, headers, "--target", target)
    expected = {
        "f16": 0,
        "f16 --activation none": 0,
        "f16 --bias": 1,
        "f16 --activation GELU": 1,
        "f16 --activation swish": None if target == "tensilelite-6.4" else 1,
        "f16 --bias-type bf16": None,
        "f16 --activation gelu --aux": 2,
        "f16 --activation dgelu --bias-gradient d": 3,
        "f16 --activation dgelu --bias-gradient a": None,
        "f16 --amax": None,
        "f8 --scale-ab scalar --scale-cd --scale-alpha-vector": 4,
        "f8_fnuz_r --scale-ab vector": 5,
        "f8 --scale-ab vector --scale-cd": None,
        "f8 --scale-ab vector --scale-alpha-vector": None,
        "f16 --compute-input bf16": 6,
    }
    assert {options: library.picks(f"--types {options}") for options in expected} == expected
    assert "HHS or HHS (compute input B)" in library.run("--types f32", status=1)
    assert "whose batches are strided" in library.run("--types f16 --pointer-batch", status=1)


def test_a_logic_file_is_read_as_the_librarys_own_target_reads_it(cli, tmp_path):
    library = Library(cli, tmp_path, [lite(FNUZ), lite(OCP)], "--target", "tensilelite-7.1")
    assert [library.picks(f"--problem {tmp_path}/logic/{number}.yaml") for number in (0, 1)] == [0, 1]
    assert [library.picks(f"--types {types}") for types in ("F8NHS", "F8HS")] == [0, 1]


def test_the_chip_picks_the_table(cli, tmp_path):
    library = Library(cli, tmp_path, [lite(HALF, "gfx950"), lite(HALF, "gfx950", devices=("Device 75a3",))])
    assert [library.picks(options) for options in ("", "--chip-id 0x75A3", "--chip-id 75a2")] == [0, 1, 0]


def test_rocblas_has_its_own_workspace_unless_one_is_given(cli, tmp_path):
    split = {"GlobalSplitU": 2, "GlobalSplitUAlgorithm": "MultipleBuffer"}
    library = Library(cli, tmp_path, [made.header("gfx90a"), made.header("gfx942")], **split)
    (tmp_path / "sizes.csv").write_text("m,n,batch,k\n4096,2048,1,4096\n")  # 64 MiB of partial results
    asked = ("--architecture gfx90a", "--architecture gfx90a --workspace 64M", "--architecture gfx942")
    assert [library.picks(options) for options in asked] == [None, 0, 1]


def test_a_gpu_on_which_rocblas_prefers_hipblaslt_gets_a_note(cli, tmp_path):
    library = Library(cli, tmp_path, [made.header("fallback")], "--architecture", "gfx1201")
    assert "ROCBLAS_USE_HIPBLASLT" in library.run("")
    assert "only fallback logic for gfx1201" in cli.err


def test_a_gradient_of_b_has_n_elements_unless_told_otherwise(cli, tmp_path):
    library = Library(
        cli, tmp_path, [lite(UseBias=1, BiasDataTypeList=[FLOAT], Gradient=True, BiasSrc="B", kind="GridBased")]
    )
    (tmp_path / "sizes.csv").write_text("m,n,batch,k\n512,256,1,512\n")
    assert [library.picks(f"--bias-gradient b {more}") for more in ("", "--bias-length m")] == [0, None]


def test_conjugates_reduced_floats_and_apus_have_tables_of_their_own(cli, tmp_path):
    def plain(code, **more):
        types = {"DataType": code, "DestDataType": code, "ComputeDataType": code}
        return made.header(**types, HighPrecisionAccumulate=False, **more)

    headers = [
        plain(COMPLEX, **TRANSPOSED),
        plain(COMPLEX, **TRANSPOSED, ComplexConjugateA=True),
        plain(FLOAT),
        plain(FLOAT, F32XdlMathOp=XFLOAT),
        plain(FLOAT, is_apu=True),
    ]
    library = Library(cli, tmp_path, headers)
    asked = ("C --transposes TN", "f32_c --transposes CN", "f32", "tf32", "f32 --apu")
    assert [library.picks(f"--types {options}") for options in asked] == [0, 1, 2, 3, 4]
