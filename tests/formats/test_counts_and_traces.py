"""Logs with counts, traces, several layers at once, and the tables of profilers."""

import csv
import io
import random
from collections import Counter

import pytest
from logged_calls import hipblaslt_line, rocblas_line

from tunemerge.api import InputError
from tunemerge.formats.calls import read_workload

SIZE, OTHER = (10, 20, 3, 40), (50, 60, 1, 70)
FIRST, SECOND = hipblaslt_line(SIZE).strip(), hipblaslt_line(OTHER).strip()
PROFILE = "- {{ function: matmul, M: 10, N: 20, K: 40, batch_count: 3, a_type: f16_r, {}call_count: 2 }}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="calls", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_workload(tmp_path / name, **options)

    return read


def spelt(workload):
    return Counter((call.size, call.problem) for call in workload.calls.elements())


def rocblas_trace(address=1):
    a, b, c = (f"{address + offset:#x}" for offset in (0, 256, 512))
    return (
        f"rocblas_gemm_strided_batched_ex,N,N,10,20,40,1,{a},f16_r,10,400,{b},f16_r,40,800,0,{c},f16_r,10,200,"
        f"{c},f16_r,10,200,3,f32_r,0,0,none,atomics_allowed\n"
    )


def hipblaslt_trace(epilogue="DEFAULT", given="R_16F", output="R_16F", compute="32F", address=1):
    def matrix(name, kind, rows, columns):
        layout = f"type={kind} rows={rows} cols={columns} ld={rows} batch_count=3 batch_stride=0"
        return f"{name}={address:#x} {name}desc=[{layout}]"

    return (
        f"[2026-01-01 00:00:00][HIPBLASLT][7][Trace][rocblaslt_matmul] {matrix('A', given, 10, 40)} "
        f"{matrix('B', given, 40, 20)} {matrix('C', output, 10, 20)} {matrix('D', output, 10, 20)} "
        f"computeDesc=[computeType=COMPUTE_{compute} scaleType=R_32F transA=OP_N transB=OP_N "
        f"epilogue=EPILOGUE_{epilogue} biasPointer=0x0] workSpace=0 workSpaceSizeInBytes=0 alpha=1 beta=0 stream=0\n"
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{count:7} {line}"),
        ("", "{count:7} [rank 3] {line}"),
        ("", "{count} {line}"),
        ("", "{count}\t/opt/bin/{line}"),
        ("\ufeff\r\nCount Name\r\n----- ----\r\n", "{count:5} {line}   \r"),
        ("Name     Count\n----     -----\n", "{line} {count:5}"),
        ('#TYPE GroupInfo\n"Values","Count","Name"\n', '"System.Collections.ArrayList","{count}","{line}"'),
        ("hipblaslt-bench,call_count\n", "{line},{count}"),
        ("Our calls\n\ncommand;Count;share\n", "{line};{count};0,5"),
        ("| command | calls |\n|---|---|\n", "| `{line}` | {count} |"),
    ],
)
def test_distinct_lines_keep_their_counts(read, header, row):
    workload = read(header + "".join(row.format(count=n, line=line) + "\n" for n, line in [(900, FIRST), (1, SECOND)]))
    assert spelt(workload) == {(SIZE, "HHS NN"): 900, (OTHER, "HHS NN"): 1}
    assert sum(ran.total() for ran in workload.ran.values()) == 901
    assert any("for a count" in note for note in workload.notes) == (not header)


@pytest.mark.parametrize("seed", range(5))
def test_a_log_and_its_counted_form_are_one_workload(read, seed):
    chance = random.Random(seed)
    lines = [hipblaslt_line(OTHER), rocblas_line(OTHER), *map(rocblas_trace, range(3)), hipblaslt_trace(), "step 2\n"]
    log = chance.choices(lines, k=200)
    halves = [*Counter(log[:100]).items(), *Counter(log[100:]).items()]
    assert read("".join(f"{count:7} {line}" for line, count in halves)).calls == read("".join(log)).calls
    assert read("line,count\n" + "".join(f"{line[:-1]},{n}\n" for line, n in halves)).calls == read("".join(log)).calls


@pytest.mark.parametrize(
    ("text", "as_counts"),
    [
        (f"3 {FIRST}\n0 {SECOND}\n", 3),
        (f"3: {FIRST}\n4: {SECOND}\n", 7),
        (f"3 {FIRST}\n3 {FIRST}\n", 6),
        (f"1234567 {FIRST}\n1234567 {FIRST}\n", 2469134),
        (f"     1\t{FIRST}\n     2\t{SECOND}\n", 3),
    ],
)
def test_a_rank_is_no_count_unless_the_user_says_so(read, text, as_counts):
    workload = read(text)
    assert workload.calls.total() == 2
    assert "--leading-number count" in workload.notes[0]
    chosen = read(text, leading_number="count")
    assert (chosen.calls.total(), chosen.notes) == (as_counts, [])


def test_a_count_is_a_rank_if_the_user_says_so(read):
    assert read(f"      5 {FIRST}\n", leading_number="rank").calls.total() == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{FIRST},900\n", "header command,count"),
        (f"command,count\n{FIRST},n/a\n", "'n/a' for the count"),
        (f"command,count\n{FIRST},\n", "for the count"),
        (f"Count Name\n  900 {FIRST[:58]}...\n", "is shortened"),
        ("Kind,Kernel_Name\nKERNEL_DISPATCH,Cijk_Ailk_Bjlk_BBS_BH\n", "tell no sizes.*HIPBLASLT_LOG_MASK=32"),
        ("some text\n", "HIPBLASLT_LOG_MASK=32 or ROCBLAS_LAYER=2"),
    ],
)
def test_what_cannot_be_read_says_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_trace_has_the_calls_of_the_bench_log(read):
    traced = read(rocblas_trace(1) + rocblas_trace(2)).calls
    assert traced == read(rocblas_line(SIZE).replace("\n", " --atomics_allowed\n") * 2).calls
    assert [call.flags for call in traced] == [("atomics_allowed",)]
    assert read(hipblaslt_trace(address=1) + hipblaslt_trace(address=2)).calls == read(f"{FIRST}\n" * 2).calls


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            "rocblas_zgemm_batched,C,N,10,20,40,(1,2),0,40,0,40,(0,0),0,10,3,atomics_allowed",
            "ZZZ CN pointer batch",
        ),
        (hipblaslt_trace("GELU_AUX_BIAS"), "HHS NN H bias + gelu + aux"),
        (hipblaslt_trace("DGELU_BGRAD"), "HHS NN H bias + gradient of D + dgelu + aux"),
        (hipblaslt_trace("DGELU_BGRADB"), "HHS NN H bias + gradient of B"),
        (hipblaslt_trace("SWISH_EXT", "R_8F_E5M2_FNUZ", "R_16BF"), "B8NBS NN silu"),
        (hipblaslt_trace(given="R_8I", output="Invalid", compute="32I"), "I8II NN"),
        (hipblaslt_trace(given="R_32F", output="R_32F", compute="32XF"), "XSS NN"),
        (hipblaslt_trace(given="R_32F", output="R_32F", compute="32F_16BF"), "SSS NN as B"),
    ],
)
def test_a_traced_call_keeps_its_problem(read, text, problem):
    workload = read(text)
    assert spelt(workload) == {(SIZE, problem): 1}
    assert any("scales" in note for note in workload.notes) == ("R_8F" in text)


def test_a_traced_call_without_a_batch_is_one_matrix(read):
    line = "rocblas_sgemm,T,N,10,20,40,1,0x1,40,0x2,40,0,0x3,10,atomics_allowed"
    assert spelt(read(line)) == {((10, 20, 1, 40), "SSS TN"): 1}


def test_flags_that_a_trace_does_not_name_are_beyond_selection(read):
    (call,) = read(rocblas_trace().replace("none", "invalid")).calls
    assert "flags" in call.unusual


def test_the_traced_alpha_of_doubles_is_not_believed(read):
    (call,) = read(hipblaslt_trace(given="R_64F", output="R_64F", compute="64F").replace("alpha=1", "alpha=0")).calls
    assert call.operands.alpha is None


@pytest.mark.parametrize("line", [rocblas_trace(), hipblaslt_trace("RELU_BIAS")])
def test_a_trace_that_is_cut_anywhere_is_never_another_call(read, line):
    allowed = set(spelt(read(line)))
    assert all(set(spelt(read(f"{line}{line[:end]}\n"))) == allowed for end in range(len(line)))


def test_several_layers_count_once_and_the_richest_tells_the_call(read):
    bench = hipblaslt_line(SIZE, epilogue="--scaleA 1")
    text = (hipblaslt_trace() + bench) * 2 + PROFILE.format("") + PROFILE.format("kernel_name: K, ")
    workload = read(f"{text}{SECOND}\n", keep_order=True)
    assert spelt(workload) == {(SIZE, "HHS NN scalar scales"): 2, (OTHER, "HHS NN"): 1}
    assert len(workload.in_order) == 3
    assert "several layers" in workload.notes[0]
    assert read(bench + PROFILE.format("")).calls.total() == 2


def as_csv(*rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


LINEAR = {"M": 20, "N": 10, "K": 40, "bias": True, "dtype_A_B": ("c10::BFloat16",) * 2, "B": 1}
LINEAR |= {"stride_A": (40, 1), "stride_B": (1, 40), "transpose": (True, False)}


def tracelens_row(name="aten::addmm", kernel="Cijk_Alik_Bljk", dims="[[10], [20, 40]]", **changes):
    details = [{"name": kernel, "gpu_op_uids": list(range(30_000))}]
    parameters = {f"param: {key}": value for key, value in (LINEAR | changes).items()}
    measured = {"Kernel Time (µs)_sum": "4 000,0", "name_count": 24}
    return {"name": name, **parameters, "kernel_details__summary": details, "Input Dims_first": dims, **measured}


@pytest.mark.parametrize(
    ("changes", "size", "problem"),
    [
        ({}, (10, 20, 1, 40), "BBS TN B bias"),
        ({"transpose": (None, None), "kernel": "other"}, (10, 20, 1, 40), "BBS TN B bias"),
        ({"dims": "[[20, 10], [20, 40]]", "dtype_A_B": ("float", "float")}, (10, 20, 1, 40), "SSS TN"),
        ({"name": "aten::baddbmm", "B": 3, "transpose": (False, True)}, SIZE, "BBS NT"),
        ({"dtype_A_B": ("c10::Float8_e5m2", "c10::Float8_e4m3fn")}, (10, 20, 1, 40), "F8B8 TN"),
        ({"name": "tex_ts::te_gemm_ts", "bias": False}, (20, 10, 1, 40), "BBS TN"),
    ],
)
def test_tracelens_has_pytorchs_sizes_with_counts_and_times(read, changes, size, problem):
    row = tracelens_row(**changes)
    workload = read(as_csv(row, tracelens_row("aiter::gemm", "its_own_kernel"), row))
    assert spelt(workload) == {(size, problem): 48}
    (call,) = workload.calls
    assert (workload.timed, workload.seconds) == ({call: 48}, {call: pytest.approx(8000e-6)})


def test_tracelenss_table_of_all_operators_gives_its_gemms(read):
    row = {"name": "aten::addmm", "op category": "GEMM", "operation_count": 4, "Kernel Time (µs)_mean": 5}
    row["perf_params"] = LINEAR
    workload = read(as_csv(row | {"name": "moe", "op category": "MoE"}, row, row | {"perf_params": ""}))
    assert spelt(workload) == {((10, 20, 1, 40), "BBS TN B bias"): 4}
    assert list(workload.seconds.values()) == [pytest.approx(20e-6)]


TUNED = "GemmTunableOp_Half_TN,tn_10_20_40_ld_40_40_10,Gemm_Hipblaslt_7,0.25"


@pytest.mark.parametrize("parameters", ["", "- { function: matmul, M: 10, N: 20, K: 40, transA: t, transB: n }"])
def test_blas_params_change_no_result(read, parameters):
    plain, logged = read(f"{TUNED}\n"), read(f"{TUNED},BLAS_PARAMS: {parameters}\n")
    assert logged == plain
    assert [(result.number, result.gflops) for result in logged.results] == [(7, pytest.approx(0.064))]


@pytest.mark.parametrize("signature", ["tn_10_*_40_ld_40_40_10", "tn_*_20_40", "tn_10_20_40_B_*"])
def test_a_wildcard_is_called_one(read, signature):
    workload = read(f"{TUNED}\nGemmTunableOp_Half_TN,{signature},Gemm_Hipblaslt_7,0.25\n")
    assert len(workload.results) == 1
    assert "Line 2 has a wildcard" in workload.unread[0]


@pytest.mark.parametrize(
    ("name", "text", "call", "note"),
    [
        ("a8w8_untuned_gemm.csv", "M,N,K\n20, 10, 40\n", ((10, 20, 1, 40), "TN"), "swapped"),
        ("bf16_untuned_batched_gemm.csv", "B,M,N,K\n3, 20, 10, 40\n", (SIZE, "TN"), "swapped"),
        ("llama.csv", "M,N,K\n20,10,40\n", ((20, 10, 1, 40), ""), "took M and N for BLAS's"),
        ("llama.csv", "N,M,K\n20,10,40\n", ((10, 20, 1, 40), ""), ""),
        ("llama.csv", "m,n,k\n20,10,40\n", ((20, 10, 1, 40), ""), ""),
    ],
)
def test_bare_sizes_are_aiters_by_the_files_name_and_never_in_silence(read, name, text, call, note):
    workload = read(text, name)
    assert spelt(workload) == {call: 1}
    assert [note in each for each in workload.notes] == [True] * bool(note)
