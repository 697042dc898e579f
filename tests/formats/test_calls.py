"""The one reader of calls, on every format."""

import random
from collections import Counter

import pytest
from logged_calls import hipblaslt_line, rocblas_line

import example_data as made
from helpers import cube, tuned
from tunemerge.api import InputError, dumps
from tunemerge.formats.calls import read_workload

SIZE = (10, 20, 3, 40)
CONFIG = """# a tuning config
GlobalParameters: {MinimumRequiredVersion: 4.33.0}
BenchmarkProblems:
- - {OperationType: GEMM, DataType: b, ComputeDataType: s, HighPrecisionAccumulate: true, TransposeA: true,
    TransposeB: false, Batched: true}
  - BenchmarkFinalParameters:
    - ProblemSizes:
      - Exact: [10, 20, 3, 40, 10, 10, 40, 40]
      - Range: [[16, 16, 64], [1], [1], [8]]
      - Exact: {sizes: [10, 20, 3, 40]}
- - {OperationType: GEMM, DataType: s, TransposeA: false, TransposeB: true}
  - BenchmarkFinalParameters:
    - ProblemSizes: [Exact: [1, 2, 4]]
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "calls").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_workload(tmp_path / "calls")

    return read


def spelt(workload):
    counts = Counter()
    for call, count in workload.calls.items():
        counts[call.size, call.problem] += count
    return counts


@pytest.mark.parametrize(
    ("text", "problem", "count"),
    [
        (rocblas_line(SIZE, "bf16_r", "TN") * 2, "BBS TN", 2),
        (f"12:00:01 [rank 3] {hipblaslt_line(SIZE)}12:00:02 [rank 10] {hipblaslt_line(SIZE)}", "HHS NN", 2),
        (f"\x1b[36m{hipblaslt_line(SIZE).strip()}\x1b[0m\n", "HHS NN", 1),
        (f"{hipblaslt_line(SIZE)}# {hipblaslt_line(SIZE)}", "HHS NN", 1),
        (hipblaslt_line(SIZE, epilogue="--bias_vector --scaleA 2"), "HHS NN S bias + vector scales", 1),
        (
            "rocblas-bench -f gemm_batched -r d --transposeB T \\\n -m 10 -n 20 -k 40 --batch 3",
            "DDD NT pointer batch",
            1,
        ),
        (
            "- { function: matmul, M: 10, N: 20, K: 40, transA: T, transB: N, batch_count: 3, : , : , a_type: f32_r, "
            "b_type: f32_r, d_type: f32_r, compute_type: c_xf32_r, activation_type: gelu, call_count: 40 }",
            "XSS TN gelu",
            40,
        ),
        (
            "- { rocblas_function: \"rocblas_zgemm_strided_batched\", transA: 'C', transB: 'N', M: 10, N: 20,\n"
            "    K: 40, batch_count: 3, call_count: 7 }",
            "ZZZ CN",
            7,
        ),
        ("GemmStridedBatchedTunableOp_BFloat16_TN,tn_10_20_40_B_3_ld_40_40_10\n" * 3, "BBS TN", 3),
        ("N,T,10,20,3,40,1,0,10,20,10,f16_r,f16_r,f32_r,4546\n", "HHS NT", 1),
        ("m;n;batch;k;transposes;types;calls\n10;20;3;40;TN;HHS;4\n10;20;3;40;TN;HHS;4\n", "HHS TN", 8),
        ("GFlops, SizeI, SizeJ, SizeK, SizeL, Cijk_Alik_Bljk_BBS_BH_MT1, note\n0, 10, 20, 3, 40, 99,\n", "BBS TN", 1),
        ("GFlops, SizeI, SizeJ, SizeK, SizeL, Cijk_Ailk_Bjlk_HBH_MT1\n0, 10, 20, 3, 40, 99\n", "HHS NT", 1),
        ("GFlops, SizeI, SizeJ, SizeK, SizeL, Cijk_AlikC_Bljk_CB_MT1\n0, 10, 20, 3, 40, 99\n", "CCC CN", 1),
    ],
)
def test_a_call_keeps_its_problem_and_its_count(read, text, problem, count):
    assert spelt(read(text)) == {(SIZE, problem): count}


@pytest.mark.parametrize("header", ["layer,m,n,k,note", "gfx,M,N,K,scaleAB"])
def test_a_spreadsheets_total_is_no_call(read, header):
    assert read(f"{header}\na,1,2,3,\nb,1,2,4,\nTotal,2,4,7,\n").calls.total() == 2


def test_an_equal_line_under_another_header_is_another_size(read):
    assert list(spelt(read("m,n,k\n1,2,3\nk,n,m\n1,2,3\n"))) == [((1, 2, 1, 3), ""), ((3, 2, 1, 1), "")]


def test_a_solution_that_the_caller_names_is_beyond_selection(read):
    named = rocblas_line(SIZE).replace("--algo 0 --solution_index 0", "--algo 1 --solution_index 9")
    default = named.replace("--solution_index 9", "--solution_index 0")
    assert [bool(call.unusual) for call in read(named + default).calls] == [True, False]


def test_logic_is_the_calls_that_it_has_rows_for(read):
    logic = tuned(64, 128, header=made.header(types="F8SS", dialect="tensilelite"))
    assert spelt(read(dumps(logic))) == {(cube(64), "F8NSS NN"): 1, (cube(128), "F8NSS NN"): 1}


def test_a_tuning_config_is_the_calls_that_it_would_tune(read):
    workload = read(CONFIG)
    assert spelt(workload) == {(SIZE, "BBS TN"): 2, ((1, 2, 1, 4), "SSS NT"): 1}
    assert "passed over 1 range" in workload.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[1, 2, 4]", "[1, two, 4]", "has 'two' for n"),
        ("[1, 2, 4]", "7", "not as Tensile reads them"),
        ("DataType: s,", "DataType: q,", "is no data type"),
        ("OperationType: GEMM", "OperationType: TensorContraction", "no GEMM"),
        ("Exact", "Range", "Only exact sizes are calls"),
    ],
)
def test_a_config_that_cannot_be_read_says_why(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CONFIG.replace(old, new))


@pytest.mark.parametrize("line", [rocblas_line, hipblaslt_line])
def test_a_line_that_is_cut_anywhere_is_never_another_call(read, line):
    whole, cut = line(cube(8)), line((100, 200, 32, 400))
    allowed = set(spelt(read(whole + cut)))
    for end in range(cut.index(" -") + 4, len(cut)):
        workload = read(f"{whole}{cut[:end]}\n{whole}")
        assert set(spelt(workload)) <= allowed, cut[:end]
        assert workload.calls.total() == 3 or workload.notes, cut[:end]


@pytest.mark.parametrize("seed", range(10))
def test_formats_mix_in_any_order_among_other_text(read, seed):
    chance = random.Random(seed)
    writers = [
        rocblas_line,
        hipblaslt_line,
        lambda size: "GemmStridedBatchedTunableOp_Half_NN,nn_{0}_{1}_{3}_B_{2}\n".format(*size),
        lambda size: (
            "- {{ function: matmul, M: {}, N: {}, batch_count: {}, K: {}, a_type: f16_r, d_type: f16_r }}\n"
        ).format(*size),
    ]
    others = [b"step 3, loss 0.25\n", b"\xff\xfe\x00\n", b"\n", b"1 2 3 4\n", b'a "quote\n', b"| 50% |\r\n"]
    sizes = chance.choices([tuple(chance.randint(1, 999) for _ in range(4)) for _ in range(5)], k=40)
    lines = [chance.choice(writers)(size).encode() for size in sizes] + chance.choices(others, k=20)
    chance.shuffle(lines)
    assert spelt(read(b"".join(lines))) == Counter((size, "HHS NN") for size in sizes)


@pytest.mark.parametrize("text", ["m,n,k\n1,2,3\n", "hipblaslt-bench -m 1 -n 2 -k 3\n"])
def test_utf16_is_named_as_the_cause(tmp_path, text):
    (tmp_path / "calls").write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_workload(tmp_path / "calls")
