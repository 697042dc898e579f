"""`coverage` of the logs that the real runtimes write, against what they launched."""

import csv
import io
import random
import subprocess
from collections import Counter
from itertools import product

import pytest
import real_rocm
from msgspec.structs import replace
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_7_2, installed, launch, whole_logic

from helpers import put
from tunemerge.api import load
from tunemerge.library import nodes, reader

pytestmark = pytest.mark.rocm
LETTERS = {"hh": "HHS", "hs": "HSS", "bb": "BBS", "bs": "BSS", "ss": "SSS"}
HIPBLASLTS = [HIPBLASLT, HIPBLASLT_7_2]
ANSWERS = ("exact", "near", "none", "gemv")
# The variables that choose each kind of log, and that name its file.
LOGS = {
    "layer-2": ("ROCBLAS_LAYER", "2", "ROCBLAS_LOG_BENCH_PATH"),
    "layer-4": ("ROCBLAS_LAYER", "4", "ROCBLAS_LOG_PROFILE_PATH"),
    "mask-32": ("HIPBLASLT_LOG_MASK", "32", "HIPBLASLT_LOG_FILE"),
    "mask-64": ("HIPBLASLT_LOG_MASK", "64", "HIPBLASLT_LOG_FILE"),
    "mask-128": ("HIPBLASLT_LOG_MASK", "128", "HIPBLASLT_LOG_FILE"),
}


# The stand-in is no APU. This sets `directManagedMemAccessFromHost`, by which Tensile tells one.
AS_APU = """
#include <dlfcn.h>
int hipGetDevicePropertiesR0600(char *properties, int device) {
    int (*fill)(char *, int) = dlsym(dlopen("libamdhip64.so.7", RTLD_NOW), "hipGetDevicePropertiesR0600");
    int status = fill(properties, device);
    *(int *)(properties + 708) = 1;
    return status;
}
"""


def tuned_sizes(library, architecture, step=3):
    keys = set()
    for path in sorted(library.glob(f"*_Contraction_*_{architecture}.dat"))[::step]:
        for leaf in filter(nodes.is_table, nodes.leaves(reader.read_library(path).tree)):
            keys.update(tuple(key) if len(key := row["key"]) == 4 else (*key[:2], 1, key[-1]) for row in leaf["table"])
    return sorted(key for key in keys if min(key) > 0 and max(key) < 40_000)


def some_calls(tuned, chance):
    """Tuned sizes, their neighbours, sizes from anywhere, and repeats."""

    def side():
        return int(2 ** chance.uniform(0, 11)) * chance.choice((1, 8, 16))

    own = chance.choices(tuned, k=100)
    near = [(m + chance.choice((0, 1, 8)), n + chance.choice((0, 3, 64)), batch, k + 16) for m, n, batch, k in own]
    sizes = own + near + [(side(), side(), chance.choice((1, 1, 1, 2, 24)), side()) for _ in range(200)]
    return sizes + chance.choices(sizes, k=100)


@pytest.fixture
def compare(cli, tmp_path, monkeypatch):
    """Launches calls, and checks the coverage of their log. It returns the lines, each with the `kernel` that ran."""

    def run(build, library, log, gpu, problems, sizes_of, *options):
        gpu = ["--architecture", gpu[0], "--cu-count", str(gpu[1])]
        switch, value, destination = LOGS[log]
        monkeypatch.setenv(switch, value)
        is_rocblas, ran, counts = build.startswith("rocblas"), {}, Counter()
        for number, (types, transposes, *more) in enumerate(map(str.split, problems)):
            monkeypatch.setenv(destination, str(tmp_path / f"{number}.log"))
            sizes = sizes_of()
            launched = launch(build, library, sizes, "--types", types, "--transposes", transposes, *gpu, *more)
            for size, call in zip(sizes, launched, strict=True):
                if call["status"] != "none":  # where hipBLASLt offers no solution, there is no call to log
                    ran[*size, LETTERS[types], transposes] = call["kernel" if is_rocblas else "index"]
                    counts[*size, LETTERS[types], transposes] += 1

        cli("coverage", library, *sorted(tmp_path.glob("*.log")), *gpu, "--csv", *options)
        lines = {
            (*(int(line[name]) for name in ("m", "n", "batch", "k")), line["types"], line["transposes"]): line
            for line in csv.DictReader(io.StringIO(cli.out))
        }
        assert {call: int(line["calls"]) for call, line in lines.items()} == counts
        column = "name" if is_rocblas else "index"
        answers = {call: line[column] for call, line in lines.items() if line[column] or line["match"] in ANSWERS}
        assert [(call, kernel, ran[call]) for call, kernel in answers.items() if kernel != ran[call]] == []
        print(f"{len(ran)} distinct calls: {dict(Counter(line['match'] for line in lines.values()))}")
        return [line | {"kernel": ran[call]} for call, line in lines.items()]

    return run


def matches(lines):
    return Counter(line["match"] for line in lines)


@pytest.mark.parametrize(
    ("build", "log", "gpu", "problems"),
    [
        *product([ROCBLAS, ROCBLAS_7_2], ["layer-2"], [("gfx90a", 104)], [["hh NN", "ss NT", "bb TN", "hs TT"]]),
        *product([ROCBLAS, ROCBLAS_7_2], ["layer-4"], [("gfx908", 120)], [["hh NT", "bs TN", "ss NN"]]),
        *product([ROCBLAS, ROCBLAS_7_2], ["layer-2"], [("gfx1100", 96)], [["hh TN", "bb NN", "ss NN"]]),
        *product(
            [ROCBLAS_7_2], ["layer-2"], [("gfx942", 304), ("gfx942", 228)], [["hh NN", "ss NT", "bb TN", "bs TT"]]
        ),
        *product(HIPBLASLTS, ["mask-32"], [("gfx90a", 110)], [["hh NN", "bb TN --bias", "ss TN", "hs NT"]]),
        *product(HIPBLASLTS, ["mask-64"], [("gfx1100", 96)], [["hh TN --bias", "bb NN", "hh NT"]]),
        *product(HIPBLASLTS, ["mask-128"], [("gfx1201", 64)], [["bb TN", "hh NT --bias", "hh TT"]]),
    ],
)
def test_each_logged_call_gets_the_kernel_that_ran(compare, build, log, gpu, problems):
    chance, tuned = random.Random(log + gpu[0]), tuned_sizes(installed(build), gpu[0])
    lines = compare(build, installed(build), log, gpu, problems, lambda: some_calls(tuned, chance), "--no-in-place")
    assert sum(bool(line["index"]) for line in lines) >= 0.99 * len(lines) > 1000
    names_its_solution = log in ("mask-32", "mask-128") or build == HIPBLASLT_7_2
    assert {line["agrees"] for line in lines} == {"yes" if names_its_solution else ""}


def test_an_apu_has_its_own_tables(compare, cli, tmp_path, monkeypatch):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "apu.so"], input=AS_APU, text=True, check=True
    )
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "apu.so"))
    library, chance = installed(ROCBLAS_7_2), random.Random(1)
    tuned, problems = tuned_sizes(library, "gfx942"), ["hh NN", "ss NT", "bb TN", "hh TN", "ss NN"]
    lines = compare(
        ROCBLAS_7_2, library, "layer-2", ("gfx942", 228), problems, lambda: some_calls(tuned, chance), "--apu"
    )
    assert all(line["name"] for line in lines)
    cli.capsys.readouterr()
    cli("coverage", library, *tmp_path.glob("*.log"), "--architecture", "gfx942", "--cu-count", "228", "--csv")
    assert sorted(line["index"] for line in csv.DictReader(io.StringIO(cli.out))) != sorted(
        each["index"] for each in lines
    )


@pytest.mark.parametrize("mode", ["0", "1"])
@pytest.mark.parametrize("gpu", [("gfx90a", 104), ("gfx942", 304)])
def test_deep_calls_get_the_kernel_that_ran(compare, monkeypatch, gpu, mode):
    chance = random.Random(gpu[0])
    sizes = [
        (chance.randint(2, 1024), chance.randint(2, 1024), 1, int(2 ** chance.uniform(10, 18))) for _ in range(300)
    ]
    monkeypatch.setenv("ROCBLAS_DEFAULT_ATOMICS_MODE", mode)
    options = ["--atomics"] * int(mode)
    lines = compare(ROCBLAS_7_2, installed(ROCBLAS_7_2), "layer-2", gpu, ["ss NT", "ss NN"], lambda: sizes, *options)
    assert all(line["name"] for line in lines)


@pytest.mark.parametrize(
    ("build", "gpu", "has_gemv"),
    [
        *((ROCBLAS_7_2, gpu, True) for gpu in [("gfx906", 60), ("gfx90a", 104), ("gfx1030", 72), ("gfx1100", 96)]),
        (ROCBLAS_7_2, ("gfx942", 304), False),
        (ROCBLAS, ("gfx90a", 104), False),
    ],
)
def test_gemv_takes_the_calls_in_place_that_the_runtime_gives_it(compare, tmp_path, monkeypatch, build, gpu, has_gemv):
    in_place = tmp_path / "launch"
    in_place.write_text(real_rocm.LAUNCH.read_text().replace("zip((A, B, C, D), (given", "zip((A, B, C, C), (given"))
    monkeypatch.setattr(real_rocm, "LAUNCH", in_place)
    sizes = list(product((1, 4, 300), (1, 4, 300), (1, 3), (1, 8, 9, 500)))
    problems = map(" ".join, product(("ss", "hh", "bs"), ("NN", "NT", "TN", "TT")))
    lines = compare(build, installed(build), "layer-2", gpu, problems, lambda: sizes, "--in-place")
    assert all((line["match"] == "gemv") == (not line["kernel"]) for line in lines)
    assert bool(matches(lines)["gemv"]) == has_gemv


@pytest.mark.parametrize("build", HIPBLASLTS)
def test_a_call_that_no_table_answers_has_an_arbitrary_kernel(compare, build):
    chance, tuned = random.Random(1), tuned_sizes(installed(build), "gfx1151")
    lines = compare(build, installed(build), "mask-32", ("gfx1151", 40), ["ss TN"], lambda: some_calls(tuned, chance))
    assert matches(lines)["arbitrary"] > 300
    assert all(line["index"] for line in lines)


@pytest.mark.parametrize(("added", "match"), [(None, "arbitrary"), ("GridBased", "near"), ("Prediction", "predicted")])
def test_gfx942_logic_that_we_compile(compare, cli, tmp_path, monkeypatch, added, match):
    source, library = whole_logic(HIPBLASLT_7_2) / "aquavanjaram/gfx942", tmp_path / "library"
    equality = load(source / "Equality/aquavanjaram_Cijk_Alik_Bljk_HHS_BH_UserArgs.yaml")
    stream_k = load(source / "StreamK/aquavanjaram942_Cijk_Alik_Bljk_HHS_BH_UserArgs.yaml")
    put(equality, tmp_path / "logic/equality.yaml")
    put(stream_k, tmp_path / "logic/stream_k.yaml")
    if added:
        like = equality if added == "GridBased" else replace(stream_k, rows=[])
        put(replace(like, header=replace(equality.header, kind=added)), tmp_path / "logic/added.yaml")
    cli("compile", tmp_path / "logic", library, "--target", "tensilelite-7.2")
    any_code = next(installed(HIPBLASLT_7_2).glob("*_Contraction_*_gfx90a.co"))
    for name in [*(part.stem + ".co" for part in library.glob("*_Contraction_*")), "Kernels.so-000-gfx942.hsaco"]:
        (library / name).symlink_to(any_code)
    monkeypatch.setenv("STAND_IN_ANY_SYMBOL", "1")
    chance, tuned = random.Random(1), tuned_sizes(library, "gfx942", step=1)
    lines = compare(HIPBLASLT_7_2, library, "mask-32", ("gfx942", 304), ["hh TN"], lambda: some_calls(tuned, chance))
    assert set(matches(lines)) == {"exact", match}
    assert all(line["index"] for line in lines)
    assert "TENSILE_SOLUTION_SELECTION_METHOD=2" in cli.err
