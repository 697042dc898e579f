"""Real files of each tool, against what a few patterns find in them."""

import csv
import re
from collections import Counter

import pytest

from helpers import REAL, needs_real_data
from tunemerge.formats.calls import read_workload

pytestmark = needs_real_data
FOLDER = REAL / "user-files"
BOTH_RUNS = {"hipblaslt": {"BBS TN S bias": 8, "HHS NN": 8}, "rocblas": {"BBS TN": 8, "SSS NT": 8}}


def in_log(text):
    def value(names, line):
        found = re.search(rf"(?<![\w-])(?:{names})'?:? (\d+)", line)
        return int(found[1]) if found else 1

    for line in text.splitlines():
        if "-bench " in line or "function" in line:
            size = tuple(value(names, line) for names in ("-m|M", "-n|N", "--batch|(?:--)?batch_count", "-k|K"))
            yield from [size] * value("call_count", line)


def in_tunableop(text):
    for m, n, k, batch in re.findall(r",[nt]{2}_(\d+)_(\d+)_(\d+)(?:_B_(\d+))?", text):
        yield int(m), int(n), int(batch or 1), int(k)


def in_columns(*names):
    def sizes(text):
        for row in csv.DictReader(text.removeprefix("Winner: \n").splitlines(), skipinitialspace=True):
            yield tuple(int(row[name]) if name else 1 for name in names)

    return sizes


def in_yaml(text):
    for numbers in re.findall(r"(?:Exact:|^[ -] - -) \[(\d+), (\d+), (\d+), (\d+)", text, re.MULTILINE):
        yield tuple(map(int, numbers))


in_aiter, in_data = in_columns("N", "M", None, "K"), in_columns("SizeI", "SizeJ", "SizeK", "SizeL")
# How to find the sizes, and the calls of each problem. A lone problem has them all.
EXPECTED = {
    "aiter/*": (in_aiter, "BBS TN"),
    "benchmark-data/classic-2021/*/*.csv": (in_data, "SSS NN"),
    "benchmark-data/classic-2021/**/*.yaml": (in_yaml, "SSS NN"),
    "benchmark-data/lite-2023/*/*.csv": (in_data, "HHS NN"),
    "benchmark-data/lite-2023/*/*.yaml": (in_yaml, "HHS NN"),
    "hipblaslt-bench-output/*": (in_columns("m", "n", "batch_count", "k"), "HHS NN"),
    "hipblaslt-log32/*": (in_log, "HHS NN"),
    "hipblaslt-profile64/2026-*": (in_log, "SSS NN"),
    "hipblaslt-profile64/geko-*": (in_log, "BBS TN"),
    **{f"real-runtime/{name}-*": (in_log, problems) for name, problems in BOTH_RUNS.items()},
    "rocblas-bench/*": (in_log, "SSS NN"),
    "rocblas-gemm-tune/*": (in_columns("M", "N", "batch_count", "K"), {"SSS NN": 1, "HHS NN": 1}),
    "rocblas-profile/ext2.yaml": (in_log, "SSS NN"),
    "rocblas-profile/gemm-tune-input.yaml": (in_log, {"SSS NN": 1, "HHS NN": 1}),
    "rocblas-profile/onnx-bert.yaml": (in_log, {"SSS NT": 11760, "SSS TN": 11772, "SSS NN": 12924}),
    "tunableop-results/gfx1151-*": (
        in_tunableop,
        {"SSS TT": 4, "SSS TN": 85, "SSS NN": 85, "HHS TN": 36, "HHS NN": 6, "SSS TN S bias": 24, "HHS TN H bias": 12},
    ),
    "tunableop-results/gfx942-*": (in_tunableop, "HHS TN"),
    "tuning-config/*": (in_yaml, "HHS NN"),
}


def as_saved(text, suffix):
    yield text
    yield "\ufeff" + text.replace("\n", "\r\n").rstrip()
    if suffix == ".csv":
        rows = list(csv.reader(text.splitlines(), skipinitialspace=True))
        width = max(map(len, rows))
        spreadsheet = "".join(";".join(row + [""] * (width - len(row))) + "\r\n" for row in rows)
        yield re.sub(r"(?<=\d)\.(?=\d)", ",", spreadsheet).replace("False", "FALSE")


@pytest.mark.parametrize("pattern", EXPECTED)
def test_sizes_types_and_counts(pattern, tmp_path):
    sizes_in, expected = EXPECTED[pattern]
    paths = sorted(FOLDER.glob(pattern))
    assert paths
    for path in paths:
        wanted = Counter(sizes_in(path.read_text()))
        for text in as_saved(path.read_text(), path.suffix):
            (tmp_path / path.name).write_bytes(text.encode())
            workload = read_workload(tmp_path / path.name)
            assert Counter(call.size for call in workload.calls.elements()) == wanted, path
            problems = Counter(call.problem for call in workload.calls.elements())
            assert problems == ({expected: wanted.total()} if isinstance(expected, str) else expected), path
            assert workload.unread == []
