"""rocBLAS's defaults for atomics and gemv: how they are told, and what they change."""

import csv
import io

import pytest
from logged_calls import rocblas_line

import example_data as made
from helpers import cube, put
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.library.reader import read_library
from tunemerge.planning.record import PlanRecord
from tunemerge.release.applied import FORMAT, AppliedFolder
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import Request
from tunemerge.targets.rocblas_defaults import BEFORE_ROCM_7, SINCE_ROCM_7, RocblasDefaults, defaults_of_install

DEEP, COLUMN = (64, 64, 1, 4096), (512, 1, 1, 512)
NT = {"TransposeB": True, "IndexAssignmentsB": [1, 3, 2]}
HEADER = made.header("gfx90a", **NT)


@pytest.mark.parametrize(
    ("folder", "beside", "defaults"),
    [
        ("lib/rocblas/library", {"lib/librocblas.so.5": "", "lib/librocblas.so.5.2.70204": ""}, SINCE_ROCM_7),
        ("lib/rocblas/library/gfx90a", {"lib/librocblas.so.10": ""}, SINCE_ROCM_7),
        ("lib/rocblas/library", {"lib/librocblas.so.4": "", "lib/librocblas.so": ""}, BEFORE_ROCM_7),
        ("lib/rocblas/5/library", {"lib/librocblas.so.4": ""}, SINCE_ROCM_7),
        ("lib/rocblas/4.4.1/library", {"lib/librocblas.so.5": ""}, BEFORE_ROCM_7),
        ("torch/lib/rocblas/library", {"torch/version.py": "hip: Optional[str] = '7.0.51831'\n"}, SINCE_ROCM_7),
        ("torch/lib/rocblas/library", {"torch/version.py": "cuda = None\nhip = '6.4.43482'\n"}, BEFORE_ROCM_7),
        ("lib/rocblas/library", {"lib/librocblas.so.4": "", "lib/librocblas.so.5": ""}, RocblasDefaults()),
        ("lib/rocblas/library", {"lib/librocblas.so": ""}, RocblasDefaults()),
        ("lib/built", {"lib/librocblas.so.5": ""}, RocblasDefaults()),
    ],
)
def test_the_install_tells_them_also_through_links(tmp_path, folder, beside, defaults):
    master = tmp_path / folder / "TensileLibrary_lazy_gfx90a.dat"
    master.parent.mkdir(parents=True)
    master.touch()
    for name, text in beside.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / master.name).symlink_to(master)
    (tmp_path / "link").symlink_to(master.parent)
    places = (master, master.parent, tmp_path / "tuned", tmp_path / "link")
    assert set(map(defaults_of_install, places)) == {defaults}


def logic(atomic_tile=(2, 2)):
    atomic = made.kernel(HEADER, atomic_tile, GlobalSplitU=2, GlobalSplitUAlgorithm="SingleBuffer")
    kernels = [atomic, made.kernel(HEADER, (1, 1), GlobalSplitU=1, GlobalReadVectorWidth=1)]
    return made.logic(HEADER, kernels, [(DEEP, 0, 50.0), (cube(512), 1, 50.0)])


@pytest.fixture
def library(cli, tmp_path):
    """A library whose release is not known. Its row for DEEP needs atomics."""
    folder = tmp_path / "lib/rocblas/library"
    cli("compile", put(logic(), tmp_path / "logic/a.yaml").parent, folder)
    return folder


@pytest.fixture
def matches(cli, tmp_path, library):
    def run(text, *options, folder=library):
        (tmp_path / "calls.log").write_text(text)
        cli("coverage", folder, tmp_path / "calls.log", "--csv", *options)
        return [line["match"] for line in csv.DictReader(io.StringIO(cli.out))]

    return run


def line(size, more=""):
    return f"{rocblas_line(size, transposes='NT').strip()} {more}\n"


def test_only_a_choice_that_needs_atomics_is_asked_about(cli, matches):
    assert matches(line(cube(512)) + line(DEEP)) == ["unknown", "exact"]
    assert "give --rocm" in cli.err
    assert matches(line(DEEP, "--atomics_not_allowed")) == ["near"]
    options = [["--rocm", "6.4.4"], ["--rocm", "7"], ["--rocm", "10.2"], ["--atomics"], ["--no-atomics"]]
    assert [matches(line(DEEP), *each)[0] for each in options] == ["exact", "near", "near", "exact", "near"]
    assert "is no release of ROCm" in cli("coverage", "a", "b", "--rocm", "new", status=2)


def test_the_install_s_default_holds_unless_it_is_overruled(tmp_path, library, matches):
    (tmp_path / "lib/librocblas.so.5").touch()
    assert [matches(line(DEEP), *each)[0] for each in ([], ["--atomics"], ["--rocm=6"])] == ["near", "exact", "exact"]
    logged = WorkloadCall(DEEP, flags=("atomics_allowed",))
    for stated, allows in ((None, True), (False, False)):
        _, call = LibraryOnGpu.open(library, Request("gfx90a", allows_atomics=stated)).resolve(logged)
        assert call.allows_atomics is allows


def test_a_tuned_copy_has_the_defaults_of_the_install_that_it_names(cli, tmp_path, library, matches):
    (tmp_path / "lib/librocblas.so.5").touch()
    cli("compile", tmp_path / "logic", tmp_path / "copy")
    AppliedFolder(format=FORMAT, library=str(library), target="", installed={}, written={}).save(tmp_path / "copy")
    assert matches(line(DEEP), folder=tmp_path / "copy") == ["near"]


def test_logic_is_asked_with_atomics_unless_the_release_is_known(cli, tmp_path, library):
    (tmp_path / "calls.log").write_text(line(DEEP))
    words = ["select", library, "--sizes", tmp_path / "calls.log", "--problem", tmp_path / "logic/a.yaml", "--explain"]
    assert "row [64, 64," in cli(*words)
    assert "give --rocm" in cli.err
    (tmp_path / "lib/librocblas.so.5").touch()
    assert "row [512, 512," in cli(*words)
    assert not cli.err


def test_a_report_of_diff_is_for_the_stated_program(cli, tmp_path):
    old, new = put(logic(), tmp_path / "old/a.yaml").parent, put(logic((2, 1)), tmp_path / "new/a.yaml").parent
    (tmp_path / "calls.log").write_text(line(DEEP))
    words = ["diff", old, new, "--report", tmp_path / "report", "--workload", tmp_path / "calls.log"]
    summaries = []
    for options in ([], ["--rocm", "7.2"]):
        cli(*words, *options)
        summaries.append((tmp_path / "report/summary.md").read_text())
    assert "on gfx90a, 100.0% of the calls" in summaries[0]
    assert "on gfx90a, 0.0% of the calls" in summaries[1]
    assert "--rocm has an effect only with --report" in cli("diff", old, new, "--rocm", "7.2", status=2)


@pytest.mark.parametrize(
    ("options", "match", "note"),
    [
        ("--rocm 7 --in-place", "gemv", "gemv kernels"),
        ("--rocm 7", "unknown", "give --in-place"),
        ("--rocm 7 --no-in-place", "near", ""),
        ("--rocm 6 --in-place", "near", ""),
        ("--in-place", "unknown", "give --rocm"),
    ],
)
def test_gemv_takes_a_logged_call_only_in_place_and_in_its_releases(cli, matches, options, match, note):
    assert matches(line(COLUMN), "--no-atomics", *options.split()) == [match]
    assert note in cli.err


def test_gemv_leaves_plain_functions_other_layouts_and_listed_sizes(cli, matches):
    plain = line(COLUMN).replace("gemm_strided_batched_ex", "gemm_strided_batched")
    other_ldd = line(COLUMN).replace("--ldd 512", "--ldd 640")
    conjugate = line(COLUMN).replace("--transposeB T", "--transposeB C")
    for text in (plain, other_ldd, conjugate):
        assert matches(text, "--rocm=7", "--in-place") == ["near"]
    assert matches("m,n,batch,k\n512,1,1,512\n", "--rocm=7") == ["near"]
    assert "rocBLAS gives 1 size to its gemv kernels" in cli.err


def test_plan_leaves_out_what_gemv_takes_and_searches_as_the_release_calls(cli, tmp_path, library):
    (tmp_path / "calls.log").write_text(line(COLUMN) + line(DEEP))
    cli("plan", library, tmp_path / "calls.log", tmp_path / "plan", "--shards=1", "--rocm=7.2", "--in-place")
    assert "gemv kernels" in (tmp_path / "plan/left_out.csv").read_text()
    assert [job.allows_atomics for job in PlanRecord.load(tmp_path / "plan").jobs.values()] == [False]


def test_a_line_that_allows_atomics_has_them_whatever_the_release(matches):
    assert matches(line(DEEP, "--atomics_allowed"), "--rocm=7") == ["exact"]


@pytest.mark.parametrize(("options", "served"), [("", "unknown"), ("--rocm=7", "no"), ("--rocm=7 --atomics", "yes")])
def test_apply_tells_whether_a_kernel_that_needs_atomics_is_launched(cli, tmp_path, library, options, served):
    (part,) = library.glob("*Contraction*")
    index, results = min(read_library(part).packed), tmp_path / "results.csv"
    results.write_text(f"GemmTunableOp_Half_NT,nt_96_96_4096,Gemm_Rocblas_{-11 - index},0.1\n")
    cli("apply", library, results, tmp_path / "tuned", *options.split())
    (row,) = csv.DictReader((tmp_path / "tuned/reports/sizes.csv").read_text().splitlines())
    assert row["served"] == served
    assert ("0 sizes live" in cli.out) == (served == "no")
