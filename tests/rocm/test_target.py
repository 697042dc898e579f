"""The targets tensilelite-7.1 and tensilelite-7.2 against Debian's builds, and under the real runtimes."""

import csv
import io
import random

import pytest
from built_7_1 import compare_parts, routes
from msgspec.structs import replace
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_5, ROCBLAS_7_2, installed, launch, whole_logic

import example_data as made
from helpers import put
from tunemerge.api import InputError, load
from tunemerge.compiler.installed_target import installed_target
from tunemerge.library import nodes, reader

pytestmark = pytest.mark.rocm
TARGETS = {HIPBLASLT: "tensilelite-7.1", HIPBLASLT_7_2: "tensilelite-7.2"}
ARCHITECTURES = {
    HIPBLASLT: "gfx908 gfx90a gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1200 gfx1201".split(),
    HIPBLASLT_7_2: "gfx908 gfx90a gfx1100 gfx1101 gfx1102 gfx1151 gfx1200 gfx1201".split(),
}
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

    def run(release, *architectures, logic=None):
        folder = tmp_path / "library"
        options = ["--target", TARGETS[release], "--architecture", "_".join(architectures)]
        cli("compile", logic or whole_logic(release), folder, *options)
        for path in installed(release).iterdir():
            if path.suffix != ".dat":
                (folder / path.name).symlink_to(path)
        return folder

    return run


@pytest.mark.parametrize(
    ("release", "name"), [*TARGETS.items(), (ROCBLAS, "tensile-4.43"), (ROCBLAS_7_2, "tensile-4.43")]
)
def test_each_install_tells_its_target(release, name):
    assert installed_target(installed(release)).name == name


def test_an_install_with_no_target_is_named():
    with pytest.raises(InputError, match=r"rocBLAS from ROCm 5, such as 5\.5\.1, for which there is no target"):
        installed_target(installed(ROCBLAS_5))


@pytest.mark.parametrize(("release", "parts"), [(HIPBLASLT, 590), (HIPBLASLT_7_2, 454)])
def test_records_and_names_are_debians(build, release, parts):
    ours = build(release, *ARCHITECTURES[release])
    compared = compare_parts(ours, installed(release))
    print(compared.parts, "parts and", compared.records, "records")
    assert compared.parts >= parts
    assert compared.differing == RETUNED


@pytest.mark.parametrize(("release", "architecture"), [(each, own) for each in TARGETS for own in ARCHITECTURES[each]])
def test_masters_lead_to_each_part_as_debians_do(build, release, architecture):
    ours = build(release, architecture)
    own, theirs = (routes(each / f"TensileLibrary_lazy_{architecture}.dat") for each in (ours, installed(release)))
    shared = own.keys() & theirs.keys()
    assert len(shared) > 0.9 * len(own)
    assert {part: own[part] for part in shared} == {part: theirs[part] for part in shared}


def sizes_for(library, architecture, transposes, parts="*"):
    """Sizes that are tuned in the parts with such names, and sizes from anywhere."""
    chance = random.Random(architecture + transposes)
    keys = set()
    for path in library.glob(f"{parts}{OPERANDS[transposes]}_*_{architecture}.dat"):
        for leaf in filter(nodes.is_table, nodes.leaves(reader.read_library(path).tree)):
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
@pytest.mark.parametrize(
    ("release", "architecture"),
    [
        *((HIPBLASLT, each) for each in ("gfx908", "gfx1100", "gfx1150")),
        *((HIPBLASLT_7_2, each) for each in ("gfx908", "gfx1100", "gfx1101")),
    ],
)
def test_the_runtime_launches_the_same_kernels_with_the_same_arguments(
    build, release, architecture, types, transposes, options
):
    ours = build(release, architecture)
    sizes = sizes_for(ours, architecture, transposes)
    options = ["--architecture", architecture, "--types", types, "--transposes", transposes, "--arguments", *options]
    own, theirs = (launch(release, library, sizes, *options) for library in (ours, installed(release)))
    launched = sum(bool(call["arguments"]) for call in theirs)
    print(launched, "of", len(sizes), "calls launch a kernel")
    assert launched > 0.9 * len(sizes)
    assert [call | {"index": None} for call in own] == [call | {"index": None} for call in theirs]


@pytest.mark.parametrize("release", TARGETS)
def test_the_runtime_reads_a_range_table(build, release, tmp_path):
    """Debian's build has none, so this one is made of two of its kernels."""
    (path,) = whole_logic(release).glob("arcturus/*/*_Ailk_Bljk_BBS_BH_Bias_HAS_SAV.yaml")
    logic = load(path)
    ranges = [((1, 99, 1, -1, 1, -1, 1, -1), 0, 0.0), ((100, -1, 1, -1, 1, -1, 1, -1), 1, 0.0)]
    kernels = [logic.solutions[0].params, logic.solutions[-1].params]
    put(made.logic(replace(logic.header, kind="Range"), kernels, ranges), tmp_path / "logic/range.yaml")
    library = build(release, "gfx908", logic=tmp_path / "logic")
    calls = launch(release, library, [(64, 64, 1, 64), (128, 64, 1, 64)], "--architecture", "gfx908", "--types", "bb")
    assert [(call["status"], call["index"]) for call in calls] == [("0", "0"), ("0", "1")]


@pytest.fixture
def build_gfx942(build, monkeypatch):
    """Debian's build has no gfx942, so one code object stands in for all."""

    def run(logic=None):
        library = build(HIPBLASLT_7_2, "gfx942", logic=logic)
        names = [f"{part.stem}.co" for part in library.glob("*Contraction*gfx942.dat")]
        for name in [*names, "Kernels.so-000-gfx942.hsaco"]:
            (library / name).symlink_to(library / "Kernels.so-000-gfx908.hsaco")
        return library

    monkeypatch.setenv("STAND_IN_ANY_SYMBOL", "1")
    return run


def launch_as_selected(cli, library, cu_count, types, transposes):
    """The kernels that the runtime launches for the calls that `select` answers. The two must agree."""
    sizes = sizes_for(library, "gfx942", transposes, f"*_UA_Type_{types.upper()}_*")
    table = library.with_name("sizes.csv")
    table.write_text("m,n,batch,k\n" + "".join(",".join(map(str, size)) + "\n" for size in sizes))
    options = ["--architecture", "gfx942", "--cu-count", str(cu_count), "--transposes", transposes]
    launched = launch(HIPBLASLT_7_2, library, sizes, "--types", types, *options)
    cli("select", library, "--sizes", table, "--types", f"{types}s".upper(), *options)
    chosen = list(csv.DictReader(io.StringIO(cli.out)))
    # The logic lacks its largest grids. Where no table answers, the runtime takes any solution that fits.
    answered = [(own["index"], call) for own, call in zip(chosen, launched, strict=True) if own["index"].isdigit()]
    assert [(index, "0") for index, _ in answered] == [(call["index"], call["status"]) for _, call in answered]
    return [call["kernel"] for _, call in answered]


def test_the_runtime_picks_what_select_names_on_gfx942(build_gfx942, cli, monkeypatch):
    library = build_gfx942()
    questions = [(304, "hh", "NN"), (304, "bb", "TN"), (304, "bb", "TT"), (80, "bb", "NN"), (80, "ss", "NT")]
    kernels = [kernel for question in questions for kernel in launch_as_selected(cli, library, *question)]
    print(len(kernels), "calls")
    assert len(kernels) > 400
    assert not any("_SK3_" in kernel for kernel in kernels)
    monkeypatch.setenv("TENSILE_SOLUTION_SELECTION_METHOD", "2")
    options = ["--architecture", "gfx942", "--cu-count", "304", "--transposes", "TN"]
    launched = launch(HIPBLASLT_7_2, library, sizes_for(library, "gfx942", "TN"), *options)
    assert all("_SK3_" in call["kernel"] and call["status"] == "0" for call in launched)


def test_the_runtime_picks_the_stream_k_kernels_that_select_names(build_gfx942, cli, tmp_path):
    """Their tables take the usual metric here, since `select` follows only the usual method."""
    for path in whole_logic(HIPBLASLT_7_2).glob("aquavanjaram/gfx942/StreamK/*.yaml"):
        logic = load(path)
        put(replace(logic, header=replace(logic.header, metric="DeviceEfficiency")), tmp_path / "logic" / path.name)
    library = build_gfx942(tmp_path / "logic")
    questions = [(304, "hh", "TN"), (304, "bb", "NN"), (304, "ss", "NT")]
    kernels = [kernel for question in questions for kernel in launch_as_selected(cli, library, *question)]
    print(len(kernels), "calls")
    assert len(kernels) > 800
    assert all("_SK3_" in kernel for kernel in kernels)
