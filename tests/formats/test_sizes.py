import pytest

from tunemerge.api import InputError
from tunemerge.formats.calls import read_workload
from tunemerge.formats.tables import read_table

EXPECTED = [(1024, 2, 3, 4), (5, 6, 7, 8)]


def read_calls(path):
    return [(call.size, call.transposes, call.types.a) for call in read_workload(path).calls]


def read_sizes(path):
    return [call.size for call in read_workload(path, keep_order=True).in_order]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "sizes.csv").write_bytes(text.encode())
        return tmp_path / "sizes.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "m,n,batch,k\n1024,2,3,4\n5,6,7,8\n",
        "\ufeffM;N;Batch;K\r\n1024;2;3;4\r\n;;;\r\n5;6;7;8",
        "Sizes of the model\n\nk\tBatch Count\tn\tm\tnote\n4\t3\t2\t1024\tattention\n8\t7\t6\t5\t\n",
        '"m", "n", "batch", "k"\n"1,024", "2", "3", "4"\n# a comment\n5.0, 6, 7, 8,,\n',
        "1024 2 3 4\n5 6 7 8\n",
    ],
)
def test_a_list_as_people_save_it(saved, text):
    assert read_sizes(saved(text)) == EXPECTED


def test_without_a_batch_column_the_batch_is_one(saved):
    assert read_sizes(saved("m,n,k\n2,3,4\n")) == [(2, 3, 1, 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m;n;batch;k\n1.024;2;3;4\n", "line 2 has '1.024' for m"),
        ("m,n,batch,k\n1,024,2,3,4\n", "line 2 has more cells"),
        ("m,n,batch,k\n1,2,3\n", "line 2 has '' for k"),
        ("m,n,batch,k\n-1,2,3,4\n", "has '-1' for m"),
        ("m,n,batch,k\n#N/A,2,3,4\n", "line 2 has '#N/A' for m"),
        ("m,n,n,k\n1,2,3,4\n", "2 columns for n"),
        ("rows,columns\n1,2\n", "no header"),
    ],
)
def test_what_is_ambiguous_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_sizes(saved(text))


def test_bench_logs(saved):
    log = (
        "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 1 -n 2 -k 3 --alpha -1 --a_type f16_r --lda 3\n"
        "./rocblas-bench -f axpy -r f32_r -n 100\n"
        "some other output\n"
        "hipblaslt-bench --api_method c -m 4 -n 5 -k 6 --transA N --transB T --batch_count 7 --a_type bf16_r\n"
        "- { rocblas_function: \"rocblas_sgemm\", transA: 'N', transB: 'N', M: 8, N: 9, K: 10, call_count: 2 }\n"
    )
    assert read_calls(saved(log)) == [
        ((1, 2, 1, 3), "TN", "Half"),
        ((4, 5, 7, 6), "NT", "BFloat16"),
        ((8, 9, 1, 10), "NN", "Float"),
    ]


@pytest.mark.parametrize(
    "mark", ["\n", "\r\n", "\r", "\n\n# not a comment\n", "\x0b", "\x0c", "\x1c", "\x85", "\u2028"]
)
def test_a_quoted_cell_may_hold_any_line_break(saved, mark):
    path = saved(f'm,n,k,reason\n1,2,3,"see{mark}rocblas-bench -f gemm"\n4,5,6,plain\n')
    reasons = [((1, 2, 1, 3), [f"see{mark}rocblas-bench -f gemm"]), ((4, 5, 1, 6), ["plain"])]
    assert read_table(path, ["reason"]) == reasons
    assert read_sizes(path) == [size for size, _ in reasons]


def test_only_line_ends_end_a_row_and_a_quote_in_a_comment_opens_nothing(saved):
    text = 'm,n,k,"batch\ncount",note\n# old, "odd\n1024,2,4,3,a\u2028b\n5,6,8,7,"c"\n'
    assert read_sizes(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,2,3,"a\nb\x0cc"\nx,2,3,d\n', "line 4 has 'x' for m"),
        ('1,2,3,a\n1,2,3,"b\n4,5,6,c\n', "line 3 is not CSV .a quote is never closed"),
        ('1,2,3,"a\n4,5,6,"b"\n', "line 2 is not CSV"),
    ],
)
def test_a_fault_near_a_cell_of_several_lines_has_its_line_number(saved, rows, message):
    with pytest.raises(InputError, match=message):
        read_sizes(saved("m,n,k,note\n" + rows))


RESULT_HEADER = "transA,transB,batch_count,m,n,k,us\n"


@pytest.mark.parametrize(
    "text",
    [
        "| M | N | B | K |\n|---|:-:|---|--:|\n| **1024** | 2 | 3 | `4` |\n| 5 | 6 | 7 | 8 |\n\nThat is all.\n",
        "hipblaslt-bench gave:\n\nM | N | B | K\n- | - | - | -\n1,024 | 2 | 3 | 4\n5 | 6 | 7 | 8\n",
        "| Size (M, N, B, K) | gain |\n|--|--|\n| [1024, 2, 3, 4] | 2x |\n| 5x6x7x8 | 1% |\n",
        f"[0]:{RESULT_HEADER} N,N,3,1024,2,4,9\n[1]:{RESULT_HEADER} N,N,3,1024,2,4,8\n"
        f"Is supported 1\n[0]:{RESULT_HEADER} N,N,7,5,6,8,9\n",
        f"$ hipblaslt-bench --yaml a.yaml\n[0]:{RESULT_HEADER} N,N,3,1024,2,4,9\n"
        f"$ rocblas-bench -m 5 -n 6 -k 8 --batch_count 7\n{RESULT_HEADER}N,N,7,5,6,8,9\n",
    ],
)
def test_a_list_as_people_post_it(saved, text):
    assert read_sizes(saved(text)) == EXPECTED


def test_the_first_profile_format_has_its_type_in_the_function(saved):
    record = '{ rocblas_function: "rocblas_sgemm", transA: "N", transB: "T", M: 64, N: 32, K: 16 }\n'
    assert read_calls(saved(record)) == [((64, 32, 1, 16), "NT", "Float")]


@pytest.mark.parametrize("text", ["m|n|k\n1|2|3\n-|-|-\n", "|m|n|k|\n|-|-|-|\n|1|two|3|\n"])
def test_a_bad_row_between_bars_is_named_by_its_line(saved, text):
    with pytest.raises(InputError, match="line 3 has"):
        read_sizes(saved(text))
