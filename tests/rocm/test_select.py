"""`select` with no logic, against what the real runtimes launch."""

import csv
import io
import random

import pytest
from real_rocm import HIPBLASLT, ROCBLAS, ROCBLAS_5, ROCBLAS_7_2, installed, launch

from tunemerge.library import nodes, reader

pytestmark = pytest.mark.rocm
LETTERS = {"hh": "HHS", "hs": "HSS", "bb": "BBS", "bs": "BSS", "ss": "SSS"}
OPERANDS = {"NN": "Ailk_Bljk", "NT": "Ailk_Bjlk", "TN": "Alik_Bljk", "TT": "Alik_Bjlk"}


def sizes_for(build, architecture, transposes):
    """Tuned sizes, their neighbours, and sizes from anywhere."""
    chance = random.Random(architecture + transposes)
    keys = set()
    for path in installed(build).glob(f"*{OPERANDS[transposes]}_*_{architecture}.dat"):
        for leaf in filter(nodes.is_table, nodes.leaves(reader.read_library(path).tree)):
            keys.update((*row["key"][:2], 1, row["key"][-1]) for row in leaf["table"])
            keys.update(tuple(row["key"]) for row in leaf["table"] if len(row["key"]) == 4)
    tuned = chance.sample(sorted(key for key in keys if min(key) > 0 and max(key) < 40_000), min(len(keys) // 2, 150))
    near = [(m + chance.choice((0, 1, 8)), n + chance.choice((0, 3, 64)), batch, k + 16) for m, n, batch, k in tuned]

    def side():
        return int(2 ** chance.uniform(0, 11)) * chance.choice((1, 8, 16))

    return tuned + near + [(side(), side(), chance.choice((1, 1, 1, 2, 24)), side()) for _ in range(200)]


def select(cli, tmp_path, build, sizes, *options):
    (tmp_path / "sizes.csv").write_text("m,n,batch,k\n" + "".join(",".join(map(str, size)) + "\n" for size in sizes))
    cli("select", installed(build), "--sizes", tmp_path / "sizes.csv", *options)
    return list(csv.DictReader(io.StringIO(cli.out)))


def compare(cli, tmp_path, build, architecture, cu_count, types, transposes, *options):
    sizes = sizes_for(build, architecture, transposes)
    shared = ["--architecture", architecture, "--cu-count", str(cu_count), "--transposes", transposes, *options]
    launched = launch(build, installed(build), sizes, "--types", types, *shared)
    chosen = select(cli, tmp_path, build, sizes, "--types", LETTERS[types], *shared)
    ours, theirs = ("name", "kernel") if build == ROCBLAS else ("index", "index")
    assert sum(bool(each[theirs]) for each in launched) > len(sizes) / 2
    pairs = zip(sizes, chosen, launched, strict=True)
    assert [(size, one[ours], other[theirs]) for size, one, other in pairs if one[ours] != other[theirs]] == []


@pytest.mark.parametrize(
    ("architecture", "cu_count", "types", "transposes"),
    [
        ("gfx90a", 104, "hh", "NN"),
        ("gfx90a", 104, "ss", "NT"),
        ("gfx90a", 110, "hh", "TN"),
        ("gfx90a", 110, "bb", "NT"),
        ("gfx90a", 110, "ss", "TT"),
        ("gfx908", 120, "hh", "NT"),
        ("gfx908", 120, "bs", "TN"),
        ("gfx908", 120, "ss", "NN"),
        ("gfx906", 60, "ss", "TN"),
        ("gfx1030", 72, "hh", "NN"),
        ("gfx1100", 96, "hh", "TN"),
        ("gfx1100", 96, "hs", "NN"),
        ("gfx1101", 60, "bb", "TT"),
        ("gfx1010", 40, "ss", "NN"),
        ("gfx803", 64, "ss", "NT"),
    ],
)
def test_rocblas(cli, tmp_path, architecture, cu_count, types, transposes):
    compare(cli, tmp_path, ROCBLAS, architecture, cu_count, types, transposes)


@pytest.mark.parametrize("options", [[], ["--bias"], ["--workspace", "0"]], ids=["plain", "bias", "no-workspace"])
@pytest.mark.parametrize(
    ("architecture", "cu_count", "types", "transposes"),
    [
        ("gfx90a", 104, "hh", "NN"),
        ("gfx90a", 104, "ss", "TN"),
        ("gfx90a", 110, "bb", "TN"),
        ("gfx908", 120, "hs", "NT"),
        ("gfx1100", 96, "hh", "TN"),
        ("gfx1151", 40, "bb", "NN"),
        ("gfx1200", 32, "hh", "TT"),
        ("gfx1201", 64, "bb", "TN"),
        ("gfx1201", 64, "hh", "NT"),
    ],
)
def test_hipblaslt(cli, tmp_path, architecture, cu_count, types, transposes, options):
    compare(cli, tmp_path, HIPBLASLT, architecture, cu_count, types, transposes, *options)


@pytest.mark.parametrize(("build", "other_release"), [(ROCBLAS, "7.2"), (ROCBLAS_7_2, "6.4")])
@pytest.mark.parametrize(
    ("architecture", "cu_count", "transposes", "least_moved"),
    [("gfx90a", 104, "NT", 50), ("gfx908", 120, "NN", 50), ("gfx908", 120, "TN", 50)],
)
def test_deep_calls_follow_the_release_s_atomics(
    cli, tmp_path, build, other_release, architecture, cu_count, transposes, least_moved
):
    chance = random.Random(architecture + transposes)
    sizes = [
        (chance.randint(1, 1024), chance.randint(1, 1024), 1, int(2 ** chance.uniform(10, 18))) for _ in range(300)
    ]
    shared = ["--architecture", architecture, "--cu-count", str(cu_count), "--transposes", transposes]
    launched = [each["kernel"] for each in launch(build, installed(build), sizes, "--types", "ss", *shared)]
    own, other = (
        [each["name"] for each in select(cli, tmp_path, build, sizes, "--types", "SSS", *shared, *release)]
        for release in ([], ["--rocm", other_release])
    )
    assert own == launched
    assert sum(one != two for one, two in zip(own, other, strict=True)) >= least_moved


def test_a_merged_library_answers_from_its_own_rows(cli, tmp_path):
    options = ["--architecture", "gfx908", "--types", "f32", "--transposes", "NN", "--explain"]
    tuned, odd = select(cli, tmp_path, ROCBLAS_5, [(1024, 1024, 1, 1024), (1021, 7, 3, 19)], *options)
    assert "row [1024, 1024, 1024]" in tuned["how"]
    assert tuned["name"].startswith("Cijk_Ailk_Bljk_SB_") and "_ISA908_" in tuned["name"]
    assert odd["name"].startswith("Cijk_Ailk_Bljk_SB_")
