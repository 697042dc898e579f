"""`coverage`, and what a logged call means to `select` and `prune`."""

import csv
import io
import shlex

import pytest
from logged_calls import hipblaslt_line, rocblas_line
from manual import blocks, run_shell

import example_data as made
from helpers import CLASSIC, LITE, ROOT, cube, put, sides, tuned
from tunemerge.api import load
from tunemerge.cli.arguments import parser
from tunemerge.formats.calls import read_workload
from tunemerge.library.nodes import is_table, leaves, parts_in
from tunemerge.report.coverage import origin_of_time
from tunemerge.runtime.coverage import cover
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import Request

TN = {"TransposeA": True, "IndexAssignmentsA": [3, 0, 2]}
NT = {"TransposeB": True, "IndexAssignmentsB": [1, 3, 2]}
BF16 = {"DataType": 7, "DestDataType": 7}
BIAS = {"UseBias": 1, "BiasDataTypeList": [0]}
AITER = "M,N,K,bias,dtype,outdtype,scaleAB\n8,512,64,False,torch.float16,torch.float16,False\n"


def with_rows(header, *sizes):
    """Each size has a kernel of its own. The first has a tile of 64x64, and the second one of 32x32."""
    kernels = [made.kernel(header, tile) for tile in ((2, 2), (1, 1))[: len(sizes)]]
    return made.logic(header, kernels, [(size, position, 50.0) for position, size in enumerate(sizes)])


class Site:
    def __init__(self, cli, folder):
        self.cli, self.folder, self.library, self.calls = cli, folder, folder / "library", folder / "calls.log"

    def build(self, *files):
        for number, logic in enumerate(files):
            put(logic, self.folder / f"logic/{number}.yaml")
        self.cli("compile", self.folder / "logic", self.library)

    def run(self, text, *options, status=0):
        self.calls.write_text(text)
        return self.cli("coverage", self.library, self.calls, *options, status=status)

    def columns(self, text, names, *options):
        self.run(text, "--csv", *options)
        return [",".join(row[name] for name in names.split()) for row in csv.DictReader(io.StringIO(self.cli.out))]

    def prune(self, text, *files):
        """The sizes that each file keeps."""
        for number, logic in enumerate(files):
            put(logic, self.folder / f"logic/{number}.yaml")
        self.calls.write_text(text)
        self.cli("prune", self.folder / "logic", self.folder / "pruned", "--remove-sizes", self.calls)
        return [{row.size for row in load(self.folder / f"pruned/{at}.yaml").rows} for at in range(len(files))]


@pytest.fixture
def site(cli, tmp_path):
    return Site(cli, tmp_path)


@pytest.fixture
def rocblas(site):
    site.build(with_rows(CLASSIC, cube(512), cube(64)), with_rows(made.header(**TN), cube(100)))
    return site


def test_each_distinct_call_has_its_count_share_match_and_fill(rocblas):
    log = rocblas_line(cube(64)) * 64 + rocblas_line((480, 512, 1, 512)) + rocblas_line(cube(64), "bf16_r") * 8
    assert rocblas.columns(log, "m types calls match row tile fill seconds_are") == [
        "64,HHS,64,exact,64x64x64,32x32,1,estimated",  # with a seventh of the last one's operations
        "64,BBS,8,none,,,,estimated",
        "480,HHS,1,near,512x512x512,64x64,0.9375,estimated",
    ]
    assert rocblas.cli.out.startswith("m,n,batch,k,transposes,types,calls,share,match,index,name,")
    shares, seconds = (list(map(float, rocblas.columns(log, name))) for name in ("share", "seconds"))
    assert shares == pytest.approx([each / sum(seconds) for each in seconds], rel=1e-3)
    assert "73 calls, 3 distinct" in rocblas.cli.err
    assert f"exact: {shares[0]:.1%} of the time (64 calls, 1 distinct)" in rocblas.cli.err
    assert f"tiles are {(shares[0] + 0.9375 * shares[2]) / (shares[0] + shares[2]):.1%} full" in rocblas.cli.err
    assert "(8 calls, 1 distinct): the library has no BBS for gfx942\n" in rocblas.cli.err
    assert "Time is estimated by a model" in rocblas.cli.err


def test_a_profiles_time_comes_before_the_estimate(rocblas):
    rocblas.calls.write_text(rocblas_line(cube(512)) + rocblas_line(cube(64)))
    workload = read_workload(rocblas.calls)
    installed = LibraryOnGpu.open(rocblas.library, Request("gfx942"))
    large, small = workload.calls
    workload.timed[small], workload.seconds[small] = 1, 0.5
    lines = cover(installed, workload)
    assert [(line.call, line.is_timed) for line in lines] == [(small, True), (large, False)]
    assert origin_of_time(lines).endswith("for 100.0% of the time (1 call, 1 distinct), and estimated for the rest.")
    assert origin_of_time(lines[:1]) == "Time is as measured in the workload's profile."


def test_a_kernel_that_looks_much_slower_than_another_is_pointed_out(site):
    site.build(with_rows(CLASSIC, cube(64), cube(4096)))  # the large size has the small tile
    log = rocblas_line(cube(4000)) + rocblas_line(cube(4096)) + rocblas_line((60, 60, 1, 1))
    assert site.columns(log, "m match rival_tile") == ["4096,exact,", "4000,near,64x64", "60,near,"]
    assert site.columns(log, "rival_index")[1] == site.columns(log, "index")[2]
    table = site.run(log).split("\n\n")[1].splitlines()
    assert table[0].startswith("The ill-suited calls") and "estimated" in table[0]
    assert [line.split()[0] for line in table[2:]] == ["4000"]


def test_a_kernel_that_cannot_run_the_call_is_no_rival(site):
    kernels = [made.kernel(CLASSIC, (2, 2), AssertSummationElementMultiple=64), made.kernel(CLASSIC, (1, 1))]
    site.build(made.logic(CLASSIC, kernels, [(cube(64), 0, 50.0), (cube(4096), 1, 50.0)]))
    log = rocblas_line(cube(4032)) + rocblas_line(cube(4001))
    assert site.columns(log, "m rival_tile") == ["4032,64x64", "4001,"]


@pytest.mark.parametrize(
    "options",
    [
        "--architecture gfx942 --cu-count 80 --apu --workspace 0 --rocm 7.2 --no-atomics --no-in-place",
        "--types f16,f16 --transposes nn --atomics --in-place --leading-number count --bias-length m",
        "--bias-type bf16 --activation relu --scale-ab vector --compute-input f16 --pointer-batch --chip-id 75a3",
    ],
)
def test_the_next_command_tunes_the_same_calls(rocblas, options):
    rocblas.run(rocblas_line(cube(60)), "--all", *options.split())
    words = shlex.split(rocblas.cli.out.splitlines()[-1].removeprefix("To tune the rest: tunemerge "))
    typed = ["tune", str(rocblas.library), str(rocblas.calls), "tuned", *options.split()]
    arguments = parser()
    assert arguments.parse_args(words) == arguments.parse_args(typed)


def test_there_is_no_next_command_where_nothing_can_be_tuned(rocblas):
    assert "tunemerge tune" not in rocblas.run(rocblas_line(cube(64)) + rocblas_line(cube(60), "bf16_r"))


def test_it_names_the_kernel_that_select_does(rocblas):
    log = rocblas_line(cube(500)) + rocblas_line(cube(90), transposes="TN") + rocblas_line(cube(60))
    covered = rocblas.columns(log, "m n batch k index name")
    rocblas.cli("select", rocblas.library, "--sizes", rocblas.calls)
    assert covered == rocblas.cli.out.splitlines()[1:]
    assert len({line.split(",")[4] for line in covered}) == 3


def test_the_table_has_a_line_for_each_shape_with_the_most_time_first(rocblas):
    decode = "".join(rocblas_line((512, n, 1, 512)) * 50 for n in (1, 2, 8))
    log = decode + "".join(rocblas_line(cube(side)) * side for side in range(1, 32))
    lines = rocblas.run(log).splitlines()
    assert lines[0].split()[:7] == ["shape", "problem", "over", "sizes", "calls", "time", "tuned"]
    assert lines[1].split()[:6] == ["512x*x1x512", "HHS", "NN", "n=1..8", "3", "150"]
    assert [line.split()[0] for line in lines[2:5]] == ["31x31x1x31", "30x30x1x30", "29x29x1x29"]
    assert lines[31] == "and 2 more shapes (--all lists them, and every call)"
    shapes, calls, *_ = rocblas.run(log, "--all").split("\n\n")
    assert (len(shapes.splitlines()), len(calls.splitlines())) == (1 + 32, 2 + 34)


def test_several_files_add_up(rocblas):
    other = rocblas.folder / "other.csv"
    other.write_text("m,n,k,transposes,types,calls\n64,64,64,NN,HHS,5\n")
    rocblas.calls.write_text(rocblas_line(cube(64)) * 2)
    assert "7 calls, 1 distinct" in rocblas.cli("coverage", rocblas.library, rocblas.calls, other)


def test_bare_sizes_need_the_options_that_the_library_leaves_open(rocblas):
    assert "Use --types, --transposes" in rocblas.run("m,n,k\n100,100,100\n", status=1)
    assert rocblas.columns("m,n,k\n100,100,100\n", "types transposes match", "--transposes", "TN") == ["HHS,TN,exact"]
    assert "--transposes has no effect" in rocblas.run(rocblas_line(cube(64)), "--transposes", "TN")


def test_a_call_to_the_other_library_is_unknown(rocblas):
    assert rocblas.columns(hipblaslt_line(cube(64)), "match index agrees") == ["unknown,,"]
    assert "is a rocBLAS library, and the call is to hipBLASLt" in rocblas.cli.err


def test_an_empty_product_runs_no_kernel(rocblas):
    assert rocblas.columns(rocblas_line((0, 64, 1, 64)), "share match index") == ["0,none,"]


def test_a_cu_count_with_tables_of_its_own_is_named(site):
    site.build(with_rows(CLASSIC, cube(512)), with_rows(made.header(cu_count=80), cube(64)))
    assert site.columns(rocblas_line(cube(64)), "match") == ["near"]
    assert "80 CUs has tables of its own" in site.cli.err
    assert site.columns(rocblas_line(cube(64)), "match", "--cu-count", 80) == ["exact"]


def test_it_says_whether_the_logged_solution_is_ours(site):
    site.build(with_rows(LITE, cube(512), cube(64)))
    log = hipblaslt_line(cube(512), ran=0) + hipblaslt_line(cube(64), ran=1) + hipblaslt_line(cube(64), ran=0)
    assert site.columns(log, "index ran agrees") == ["0,0,yes", "1,0 1,no"]
    assert "what ran for 2 distinct calls; we agree on 1" in site.cli.err
    assert "another solution ran" in site.cli.err


def test_an_epilogue_makes_another_call(site):
    site.build(with_rows(LITE, cube(64)))
    log = hipblaslt_line(cube(64)) * 2 + hipblaslt_line(cube(64), epilogue="--bias_vector --bias_source d")
    assert site.columns(log, "features calls match") == [",2,exact", "S bias,1,none"]


def test_the_tables_of_a_problem_are_let_go(rocblas):
    rocblas.calls.write_text(rocblas_line(cube(64)))
    installed = LibraryOnGpu.open(rocblas.library, Request("gfx942"))
    (name, *_) = parts_in(installed.selector.root.tree)
    earlier = installed.selector.part(name)
    (line,) = cover(installed, read_workload(rocblas.calls))
    assert installed.selector.part(name) is not earlier
    assert line.choice.name and not any(map(is_table, leaves(line.choice.library.tree)))


def test_a_logs_text_stays_text(rocblas):
    page, named = rocblas.folder / "page.html", rocblas.folder / "<script>.log"
    hostile = hipblaslt_line(cube(64)).replace("activation_type none", "activation_type =1+1")
    named.write_text(rocblas_line(cube(64)) + hostile + "other\n")
    rocblas.cli("coverage", rocblas.library, named, "--html", page, "--csv")
    assert "'=1+1" in rocblas.cli.out
    text = page.read_text()
    assert "<script>.log" not in text and "&lt;script&gt;.log on gfx942" in text
    assert "% of the time is in tuned calls" in text and "_MT32x32x64_" in text


def test_the_page_overwrites_no_input(rocblas):
    for page in (rocblas.calls, rocblas.library / "page.html"):
        assert "would overwrite an input" in rocblas.run(rocblas_line(cube(64)), "--html", page, status=1)
    assert rocblas.calls.read_text() == rocblas_line(cube(64))


def test_cut_off_and_foreign_lines_are_counted(rocblas):
    whole = rocblas_line(cube(64))
    log = f"loading the model\n{whole}{whole[: whole.index('-k 64') + 4]}\n{whole}./rocblas-bench -f axpy -n 9\n"
    assert rocblas.columns(log, "m k calls") == ["64,64,2"]
    assert "1 line with a call that cannot be read. Line 3 is cut off" in rocblas.cli.err
    assert "2 lines with no GEMM call" in rocblas.cli.err
    assert "Line 3 is cut off" in rocblas.cli("select", rocblas.library, "--sizes", rocblas.calls)


def test_a_log_with_no_gemm_is_refused(rocblas):
    assert "has no GEMM call" in rocblas.run("./rocblas-bench -f axpy -r f32_r -n 9\n", status=1)


def test_a_call_removes_only_the_row_of_its_own_problem(site):
    headers = [made.header(**TN), made.header(**BF16, **NT), made.header(**BF16, **TN), made.header(**NT)]
    kept = site.prune(rocblas_line(cube(64), "f16_r", "TN"), *(tuned(64, 128, header=header) for header in headers))
    assert [cube(64) in each for each in kept] == [False, True, True, True]


def test_a_call_with_a_bias_removes_no_row_of_logic_without_one(site):
    files = tuned(64, 128, header=LITE), tuned(64, 128, header=made.header(dialect="tensilelite", **BIAS))
    site.prune(hipblaslt_line(cube(64), epilogue="--bias_vector"), *files)
    assert [sides(site.folder / f"pruned/{at}.yaml") for at in (0, 1)] == [[64, 128], [128]]


def test_the_old_option_for_the_batch(site):
    line = rocblas_line((64, 64, 32, 64), batch_option="--batch")
    assert site.prune(line, with_rows(CLASSIC, cube(64), (64, 64, 32, 64))) == [{cube(64)}]


def test_aiters_m_and_n_change_places(site):
    assert site.prune(AITER, with_rows(made.header(**TN), (8, 512, 1, 64), (512, 8, 1, 64))) == [{(8, 512, 1, 64)}]


def test_a_grouped_call_keeps_every_size(site):
    site.build(with_rows(LITE, cube(64)))
    assert site.columns(hipblaslt_line(cube(64), (32, 16, 1, 8)), "m n k features match") == [
        "64,64,64,grouped,unknown",
        "32,16,8,grouped,unknown",
    ]


def test_a_comment_that_names_a_bench_program_makes_no_log(site):
    table = "# from rocblas-bench -f gemm, last week\nm,n,batch,k\n64,64,1,64\n"
    assert site.prune(table, tuned(64, 128)) == [{cube(128)}]


def test_the_manuals_example(cli, tmp_path):
    cli("compile", ROOT / "config/example/logic", tmp_path / "results/current/library")
    (script,) = blocks(ROOT / "docs/workloads.md", "sh")
    assert "250 calls, 3 distinct" in run_shell(script, tmp_path)
    assert (tmp_path / "coverage.html").exists()
