"""`coverage` of the logs that the real runtimes write, against what they launched."""

import csv
import io
import random
from collections import Counter

import pytest
from real_rocm import HIPBLASLT, ROCBLAS, installed, launch

from tunemerge.library import nodes, reader

pytestmark = pytest.mark.rocm
LETTERS = {"hh": "HHS", "hs": "HSS", "bb": "BBS", "bs": "BSS", "ss": "SSS"}
# The variables that choose each kind of log, and that name its file.
LOGS = {
    "layer-2": ("ROCBLAS_LAYER", "2", "ROCBLAS_LOG_BENCH_PATH"),
    "layer-4": ("ROCBLAS_LAYER", "4", "ROCBLAS_LOG_PROFILE_PATH"),
    "mask-32": ("HIPBLASLT_LOG_MASK", "32", "HIPBLASLT_LOG_FILE"),
    "mask-64": ("HIPBLASLT_LOG_MASK", "64", "HIPBLASLT_LOG_FILE"),
    "mask-128": ("HIPBLASLT_LOG_MASK", "128", "HIPBLASLT_LOG_FILE"),
}


def tuned_sizes(build, architecture):
    keys = set()
    for path in sorted(installed(build).glob(f"*_Contraction_*_{architecture}.dat"))[::3]:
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


@pytest.mark.parametrize(
    ("log", "architecture", "cu_count", "problems"),
    [
        ("layer-2", "gfx90a", 104, ["hh NN", "ss NT", "bb TN", "hs TT"]),
        ("layer-4", "gfx908", 120, ["hh NT", "bs TN", "ss NN"]),
        ("layer-2", "gfx1100", 96, ["hh TN", "bb NN", "ss NN"]),
        ("mask-32", "gfx90a", 110, ["hh NN", "bb TN --bias", "ss TN", "hs NT"]),
        ("mask-64", "gfx1100", 96, ["hh TN --bias", "bb NN", "hh NT"]),
        ("mask-128", "gfx1201", 64, ["bb TN", "hh NT --bias", "hh TT"]),
    ],
)
def test_each_logged_call_gets_the_kernel_that_ran(cli, tmp_path, monkeypatch, log, architecture, cu_count, problems):
    build = ROCBLAS if log.startswith("layer") else HIPBLASLT
    gpu = ["--architecture", architecture, "--cu-count", str(cu_count)]
    chance, tuned = random.Random(log + architecture), tuned_sizes(build, architecture)
    switch, value, destination = LOGS[log]
    monkeypatch.setenv(switch, value)
    ran, counts = {}, Counter()
    for number, (types, transposes, *options) in enumerate(map(str.split, problems)):
        monkeypatch.setenv(destination, str(tmp_path / f"{number}.log"))
        sizes = some_calls(tuned, chance)
        launched = launch(build, installed(build), sizes, "--types", types, "--transposes", transposes, *gpu, *options)
        for size, call in zip(sizes, launched, strict=True):
            if call["status"] != "none":  # where hipBLASLt offers no solution, there is no call to log
                ran[*size, LETTERS[types], transposes] = call["kernel" if build == ROCBLAS else "index"]
                counts[*size, LETTERS[types], transposes] += 1

    cli("coverage", installed(build), *sorted(tmp_path.glob("*.log")), *gpu, "--csv")
    lines = {
        (*(int(line[name]) for name in ("m", "n", "batch", "k")), line["types"], line["transposes"]): line
        for line in csv.DictReader(io.StringIO(cli.out))
    }
    assert {call: int(line["calls"]) for call, line in lines.items()} == counts
    column = "name" if build == ROCBLAS else "index"
    answers = {call: line[column] for call, line in lines.items() if line["match"] != "unknown"}
    assert [(call, kernel, ran[call]) for call, kernel in answers.items() if kernel != ran[call]] == []
    assert sum(map(bool, answers.values())) >= 0.99 * len(ran) > 1000
    assert {line["agrees"] for line in lines.values()} == {"yes" if log in ("mask-32", "mask-128") else ""}
    print(f"{len(ran)} distinct calls: {dict(Counter(line['match'] for line in lines.values()))}")
