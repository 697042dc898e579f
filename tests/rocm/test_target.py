"""The target tensilelite-7.1 against Debian's build, and under the real runtime."""

import random

import pytest
from built_7_1 import compare_parts, routes
from msgspec.structs import replace
from real_rocm import HIPBLASLT, ROCBLAS, ROCBLAS_5, installed, launch, whole_logic

import example_data as made
from helpers import put
from tunemerge.api import InputError, load
from tunemerge.compiler.installed_target import installed_target
from tunemerge.library import nodes, reader

pytestmark = pytest.mark.rocm
ARCHITECTURES = "gfx908 gfx90a gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1200 gfx1201".split()
OPERANDS = {"NN": "Ailk_Bljk", "NT": "Ailk_Bjlk", "TN": "Alik_Bljk", "TT": "Alik_Bjlk"}
# Their one row agrees, but Debian's logic gives its kernel vectors of 4, and that of hipBLASLt 0.12.1 vectors of 2.
RETUNED = {
    f"TensileLibrary_SS_SS_UA_Type_SS_Contraction_l_{operands}_Cijk_Dijk_{architecture}"
    for operands in OPERANDS.values()
    for architecture in ("gfx1200", "gfx1201")
}


@pytest.fixture
def build(cli, tmp_path):
    """Compiles logic, by default the whole tree, and lays Debian's code objects beside it."""

    def run(*architectures, logic=None):
        folder = tmp_path / "library"
        options = ["--target", "tensilelite-7.1", "--architecture", "_".join(architectures)]
        cli("compile", logic or whole_logic(HIPBLASLT), folder, *options)
        for path in installed(HIPBLASLT).iterdir():
            if path.suffix != ".dat":
                (folder / path.name).symlink_to(path)
        return folder

    return run


def test_each_install_tells_its_target():
    assert installed_target(installed(ROCBLAS)).name == "tensile-4.43"
    assert installed_target(installed(HIPBLASLT)).name == "tensilelite-7.1"
    with pytest.raises(InputError, match=r"rocBLAS from ROCm 5, such as 5\.5\.1, for which there is no target"):
        installed_target(installed(ROCBLAS_5))


def test_records_and_names_are_debians(build):
    ours = build(*ARCHITECTURES)
    compared = compare_parts(ours, installed(HIPBLASLT))
    print(compared.parts, "parts and", compared.records, "records")
    assert compared.parts >= 590
    assert compared.differing == RETUNED


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_masters_lead_to_each_part_as_debians_do(build, architecture):
    ours = build(architecture)
    own, theirs = (routes(each / f"TensileLibrary_lazy_{architecture}.dat") for each in (ours, installed(HIPBLASLT)))
    shared = own.keys() & theirs.keys()
    assert len(shared) > 0.9 * len(own)
    assert {part: own[part] for part in shared} == {part: theirs[part] for part in shared}


def sizes_for(library, architecture, transposes):
    """Tuned sizes, and sizes from anywhere."""
    chance = random.Random(architecture + transposes)
    keys = set()
    for path in library.glob(f"*{OPERANDS[transposes]}_*_{architecture}.dat"):
        for leaf in nodes.leaves(reader.read_library(path).tree):
            keys.update(tuple(row["key"]) for row in leaf["table"] if max(row["key"]) < 40_000)

    def side():
        return int(2 ** chance.uniform(0, 11)) * chance.choice((1, 8))

    anywhere = [(side(), side(), chance.choice((1, 1, 3)), side()) for _ in range(200)]
    return chance.sample(sorted(keys), min(len(keys), 200)) + anywhere


@pytest.mark.parametrize(
    ("types", "transposes", "options"),
    [
        ("hh", "NT", []),
        ("hh", "TN", ["--bias"]),
        ("bb", "NN", []),
        ("hs", "TT", ["--workspace", "0"]),
        ("ss", "TN", []),
    ],
)
@pytest.mark.parametrize("architecture", ["gfx908", "gfx1100", "gfx1150"])
def test_the_runtime_launches_the_same_kernels_with_the_same_arguments(build, architecture, types, transposes, options):
    ours = build(architecture)
    sizes = sizes_for(ours, architecture, transposes)
    options = ["--architecture", architecture, "--types", types, "--transposes", transposes, "--arguments", *options]
    own, theirs = (launch(HIPBLASLT, library, sizes, *options) for library in (ours, installed(HIPBLASLT)))
    launched = sum(bool(call["arguments"]) for call in theirs)
    print(launched, "of", len(sizes), "calls launch a kernel")
    assert launched > 0.9 * len(sizes)
    assert [call | {"index": None} for call in own] == [call | {"index": None} for call in theirs]


def test_the_runtime_reads_a_range_table(build, tmp_path):
    """Debian's build has none, so this one is made of two of its kernels."""
    (path,) = whole_logic(HIPBLASLT).glob("arcturus/*/*_Ailk_Bljk_BBS_BH_Bias_HAS_SAV.yaml")
    logic = load(path)
    ranges = [((1, 99, 1, -1, 1, -1, 1, -1), 0, 0.0), ((100, -1, 1, -1, 1, -1, 1, -1), 1, 0.0)]
    kernels = [logic.solutions[0].params, logic.solutions[-1].params]
    put(made.logic(replace(logic.header, kind="Range"), kernels, ranges), tmp_path / "logic/range.yaml")
    library = build("gfx908", logic=tmp_path / "logic")
    calls = launch(HIPBLASLT, library, [(64, 64, 1, 64), (128, 64, 1, 64)], "--architecture", "gfx908", "--types", "bb")
    assert [(call["status"], call["index"]) for call in calls] == [("0", "0"), ("0", "1")]
