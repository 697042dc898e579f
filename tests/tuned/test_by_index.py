"""Results that name a solution by its index, in `apply` and in a night."""

import shutil

import index_results as written
import pytest
from installs import DEEP, SHALLOW, Site, logic
from msgspec.structs import replace

import example_data as made
from helpers import contents, cube, ledger_of, night_here, put
from tunemerge.api import load
from tunemerge.formats.calls import read_workload
from tunemerge.library import reader
from tunemerge.util.errors import InputError

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
WITH_BIAS = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4])
OTHER_TRANSPOSES = made.header(dialect="tensilelite", kind="GridBased")
ROCBLAS = made.header(TransposeA=True)
SIZE, NEIGHBOUR = (512, 256, 1, 128), (512, 256, 1, 192)
ROWS = [(64, DEEP, 50.0), (1024, {}, 50.0), (2048, {"GlobalSplitU": 2}, 50.0)]


@pytest.fixture
def site(cli, tmp_path):
    return Site(cli, tmp_path)


@pytest.mark.parametrize("write", [written.bench_output, written.tuning_file, written.tunableop, written.aiter])
def test_each_format_gives_its_size_the_named_solution_and_no_other(site, write):
    site.install(logic(GRID, *ROWS))
    index = site.index(GRID, 64)
    site.apply_files(write([(SIZE, index, 10.0), (cube(1024), index, 10.0), (cube(64), index, 1.0)], "gfx942"))
    assert site.rows("m", "outcome", "library", "proof") == [
        (64, "unchanged", "", "same-kernel"),
        (512, "added", "live", ""),
        (1024, "replaced", "live", "none"),
    ]
    assert site.depths(GRID, SIZE, 1024, NEIGHBOUR, 1000) == [128, 128, 64, 64]
    site.cli("check", site.output)


@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
@pytest.mark.parametrize(
    "write",
    [
        lambda index: written.gemm_tune([(SIZE, index + 1, 0)]),
        lambda index: written.gemm_tune([(SIZE, -index - 11, 0)]),
        lambda index: written.tunableop([(SIZE, index + 1, 5.0)], "gfx942", "Rocblas"),
        lambda index: written.tunableop([(SIZE, -index - 11, 5.0)], "gfx942", "Rocblas"),
    ],
)
def test_rocblas_numbers_count_from_one_or_downwards(site, write, layout):
    site.install(logic(ROCBLAS, *ROWS[:2]), options=["--layout", layout])
    site.apply_files(write(site.index(ROCBLAS, 64)))
    assert site.depths(ROCBLAS, SIZE, 1024) == [128, 64]


def test_beside_negative_numbers_a_positive_one_is_hipblaslts(site):
    site.install(logic(GRID, *ROWS))
    rows = [(SIZE, site.index(GRID, 64) + 1, 5.0), (NEIGHBOUR, -20, 5.0), (cube(8), -9, 1.0), (cube(16), None, 1.0)]
    printed = site.apply_files(written.tunableop(rows, "gfx942", "Rocblas"))
    assert site.rows("m", "k", "library") == [(512, 128, "live")]
    for words in (
        "1 result whose solution is rocBLAS's",
        "or a built-in kernel",
        "1 result whose winner is the default.",
    ):
        assert words in printed
    assert "No result names" in site.apply_files(written.tunableop(rows[:1], "gfx942", "Rocblas"), status=1)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
def test_a_solution_of_a_part_that_is_tried_later_gets_a_shortcut(site, layout):
    site.install(logic(GRID, *ROWS), logic(WITH_BIAS, (64, SHALLOW, 0.0)), options=["--layout", layout])
    site.apply_files(written.tuning_file([(SIZE, site.index(WITH_BIAS, 64), 5.0)], "gfx942"))
    assert site.rows("library", "served") == [("live", "yes")]
    assert site.depths(GRID, SIZE, NEIGHBOUR) == [32, 64]
    site.cli("check", site.output)


def test_calls_with_and_without_a_bias_keep_their_own_solutions(site):
    site.install(logic(GRID, *ROWS), logic(WITH_BIAS, (64, SHALLOW, 0.0), (1024, {"DepthU": 16}, 0.0)))
    plain = written.tuning_file([(SIZE, site.index(GRID, 64), 5.0)], "gfx942")
    site.apply_files(plain, written.tuning_file([(SIZE, site.index(WITH_BIAS, 64), 5.0)], "gfx942", bias=True))
    assert (site.depths(GRID, SIZE), site.depths(WITH_BIAS, SIZE)) == ([128], [32])


def test_a_fallback_solution_is_reached_and_the_row_of_another_problem_stays(site):
    source, pointers = made.header("fallback", TransposeA=True), made.header(TransposeA=True, StridedBatched=False)
    exact = [replace(each, kind="Equality") for each in (ROCBLAS, pointers)]
    site.install(logic(exact[0], *ROWS[:2]), logic(exact[1], (SIZE, SHALLOW, 50.0)), logic(source, (64, {}, 1.0)))
    (part,) = site.library.glob("*fallback.dat")
    rows = [(SIZE, site.index(ROCBLAS, 64) + 1, 0), (cube(1024), min(reader.read_library(part).packed) + 1, 0)]
    assert "Give the one with --architecture" in site.apply_files(written.gemm_tune(rows), status=1)
    site.apply_files(written.gemm_tune(rows), options=["--architecture", "gfx942"])
    assert (site.depths(ROCBLAS, SIZE, 1024, 64), site.depths(pointers, SIZE)) == ([128, 8, 128], [32])


def test_a_result_with_no_cu_count_is_reached_on_each_gpu(site):
    small = replace(GRID, cu_count=80)
    site.install(logic(GRID, *ROWS), logic(small, (64, SHALLOW, 0.0)))
    site.apply_files(written.tunableop([(SIZE, site.index(GRID, 64), 5.0)], "gfx942"))
    assert (site.depths(GRID, SIZE), site.depths(small, SIZE, NEIGHBOUR)) == ([128], [128, 32])
    for_80 = written.tuning_file([(SIZE, site.index(small, 64), 5.0)], "gfx942", cu_count=304)
    assert "is for GPUs with 80 CUs" in site.apply_files(for_80, status=1)


def test_an_index_of_another_problem_architecture_or_library_is_an_error(site):
    elsewhere = replace(GRID, architecture="gfx90a")
    site.install(logic(GRID, *ROWS), logic(OTHER_TRANSPOSES, *ROWS), logic(elsewhere, *ROWS))
    own = site.index(GRID, 64)
    cases = {
        "is for another problem type": written.tunableop([(SIZE, site.index(OTHER_TRANSPOSES, 64), 5.0)], "gfx942"),
        "is for gfx90a, and not for gfx942": written.tunableop([(SIZE, site.index(elsewhere, 64), 5.0)], "gfx942"),
        "names solution 999, which": written.tunableop([(SIZE, 999, 5.0)], "gfx942"),
        "does not fit the call": written.tuning_file([(SIZE, own, 5.0)], "gfx942", bias=True),
        "no result that names a solution": "m,n,k\n1,2,3\n",
    }
    for words, text in cases.items():
        printed = site.apply_files(text, status=1)
        assert words in printed
        assert "0.csv" in printed
    tuned_elsewhere = written.tunableop([(SIZE, own, 5.0)], "gfx942")
    assert "was tuned on gfx942" in site.apply_files(tuned_elsewhere, options=["--architecture", "gfx90a"], status=1)
    assert not site.output.exists()


def test_only_the_timings_of_one_tool_compete(site):
    site.install(logic(GRID, *ROWS))
    deep, usual = site.index(GRID, 64), site.index(GRID, 1024)
    site.apply_files(*(written.tuning_file([(SIZE, *each)], "gfx942") for each in ((usual, 9.0), (deep, 5.0))))
    assert (site.rows("outcome"), site.depths(GRID, SIZE)) == ([("rejected",), ("added",)], [128])
    for times in ((9.0, 5.0), (5.0, 9.0)):
        texts = (
            written.tuning_file([(SIZE, usual, times[0])], "gfx942"),
            written.aiter([(SIZE, deep, times[1])], "gfx942"),
        )
        site.apply_files(*texts)
        assert (sorted(site.rows("outcome")), site.depths(GRID, SIZE)) == ([("added",), ("undecided",)], [128])


def test_a_failed_or_unfinished_search_names_no_winner(site):
    site.install(logic(GRID, *ROWS))
    whole = written.bench_output([(SIZE, site.index(GRID, 64), 5.0)], "gfx942")
    failed = whole.replace(",us\n", ",us,atol\n").replace(",5.0\n", ",5.0,failed\n")
    assert "whose solution failed verification" in site.apply_files(failed, status=1)
    unfinished = whole.replace("supported 1 / Total solutions: 1", "supported 9 / Total solutions: 9")
    assert "whose search did not finish" in site.apply_files(unfinished, status=1)


def test_where_rocblas_hands_its_calls_on_a_positive_number_is_hipblaslts(site):
    header = replace(GRID, architecture="gfx1201")
    site.install(logic(header, *ROWS))
    site.apply_files(written.tunableop([(SIZE, site.index(header, 64) + 1, 5.0)], "gfx1201", "Rocblas"))
    assert site.depths(header, SIZE) == [128]


def test_calls_that_share_a_row_cannot_have_two_solutions(site):
    site.install(logic(WITH_BIAS, *ROWS))
    plain = written.tuning_file([(SIZE, site.index(WITH_BIAS, 64), 5.0)], "gfx942")
    site.apply_files(plain, written.tuning_file([(SIZE, site.index(WITH_BIAS, 1024), 5.0)], "gfx942", bias=True))
    assert sorted(site.rows("outcome")) == [("added",), ("undecided",)]


def test_a_solution_that_cannot_run_its_size_is_rejected(site):
    site.install(logic(GRID, *ROWS))
    site.apply_files(written.tuning_file([((512, 256, 1, 8), site.index(GRID, 2048), 5.0)], "gfx942"))
    assert site.rows("outcome") == [("rejected",)]


def test_an_overridden_split_is_another_solution(site):
    site.install(logic(GRID, *ROWS))
    index = site.index(GRID, 1024)
    site.apply_files(written.bench_output([(SIZE, index, 5.0)], "gfx942", split_k=2))
    assert site.records(GRID, SIZE) == site.records(GRID, 2048)
    assert "To tune again: 1 size" in site.apply_files(written.bench_output([(SIZE, index, 5.0)], "gfx942", split_k=3))


def test_a_folder_may_mix_partials_results_and_other_files(site):
    site.install(logic(GRID, *ROWS))
    put(logic(replace(GRID, kind="Equality"), (SIZE, {}, 5.0), (256, DEEP, 5.0)), site.folder / "night/a.yaml")
    (site.folder / "night/b.log").write_text(written.bench_output([(SIZE, site.index(GRID, 64), 5.0)], "gfx942"))
    (site.folder / "night/tasks.csv").write_text("m,n,k\n1,2,3\n")
    (site.folder / "night/notes.txt").write_text("anything")
    site.cli("apply", site.library, site.folder / "night", site.output)
    assert sorted(site.rows("m", "source", "library")) == [
        (256, "a.yaml", "live"),
        (512, "a.yaml", ""),
        (512, "b.log", "live"),
    ]


def test_options_without_effect_are_named(site):
    site.install(logic(GRID, *ROWS))
    text = written.tuning_file([(SIZE, site.index(GRID, 64), 5.0)], "gfx942")
    assert "--min-gain has no effect" in site.apply_files(text, options=["--min-gain", 0.1])
    assert "--from has no effect" in site.apply(logic(GRID, (256, {}, 1.0)), options=["--from", site.library])


def test_results_are_carried_over_an_update_by_their_parameters(site):
    gone, old = {"DepthU": 16}, site.folder / "old"
    put(logic(GRID, (8, gone, 0.0), *ROWS), site.folder / "old-logic/a.yaml")
    site.cli("compile", site.folder / "old-logic", old, "--target", "tensilelite-6.4")
    site.install(logic(OTHER_TRANSPOSES, *ROWS), logic(GRID, *ROWS[::-1]))
    sizes = {SIZE: 64, NEIGHBOUR: 8, (640, 256, 1, 4096): 2048}
    text = written.tunableop([(size, site.index(GRID, side, old), 5.0) for size, side in sizes.items()], "gfx942")
    assert "Unproven: 2" in site.apply_files(text, options=["--from", old])
    assert site.rows("library") == [("held",), ("live",), ("live",)]
    carried = [record["sizeMapping"] for record in site.records(GRID, *sizes)]
    assert [(each["depthU"], each["globalSplitU"]) for each in carried] == [(128, 1), (64, 1), (64, 2)]
    (call,) = read_workload(site.output / "reports/tune-again.csv").calls
    assert (call.size, call.transposes, str(call.types)) == (NEIGHBOUR, "TN", "HHS")


def test_a_kernel_that_could_be_several_is_not_carried(site):
    old = site.folder / "old"
    put(logic(GRID, (64, {}, 0.0)), site.folder / "old-logic/a.yaml")  # its names spell next to nothing
    site.cli("compile", site.folder / "old-logic", old, "--target", "tensilelite-6.4")
    site.install(logic(GRID, (64, {"LdsPadB": 4}, 0.0), (128, {"LdsPadB": 16}, 0.0)))
    site.apply_files(written.tunableop([(SIZE, 0, 5.0)], "gfx942"), options=["--from", old])
    assert "several kernels" in site.rows("reason")[0][0]


def night(site, text, source=None, **settings):
    (site.folder / "offline").mkdir(exist_ok=True)
    (site.folder / "offline/a.csv").write_text(text)
    partials = [{"path": "offline/*.csv", "library": "installed", **(source or {})}]
    night_here(site.folder, base="source", partials=partials, compile={"target": "tensilelite-7.1"}, **settings)
    return ledger_of(site.folder / "results/current")


def test_a_night_turns_results_into_rows_of_the_base(site):
    site.install(logic(GRID, *ROWS))
    text = written.bench_output([(SIZE, site.index(GRID, 64), 5.0), (SIZE, site.index(GRID, 1024), 9.0)], "gfx942")
    text += written.bench_output([(NEIGHBOUR, site.index(GRID, 1024), 5.0)], "gfx942", split_k=3)
    ledger = night(site, text)
    assert list(ledger["outcome"]) == ["added", "added"]
    assert set(ledger["source"]) == {"a.csv/0_Equality.yaml"}
    merged = load(site.folder / "results/current/logic" / ledger["file"][0])
    params = [merged.solutions[row.position].params for row in merged.rows]
    assert [(each["DepthU"], each["GlobalSplitU"]) for each in params] == [(128, 1), (64, 3)]
    assert (merged.header.kind, {row.efficiency for row in merged.rows}) == ("Equality", {0.0})


def test_in_a_night_another_tools_timing_never_beats_a_figure(site):
    site.install(logic(replace(GRID, kind="Equality"), *ROWS))
    text = written.tuning_file([(cube(1024), site.index(GRID, 64), 0.001)], "gfx942")
    assert list(night(site, text)["outcome"]) == ["undecided"]
    assert list(night(site, text, {"policy": "forced"})["outcome"]) == ["replaced"]
    hold = [{"source": "offline/a.csv", "reason": "doubt"}]
    assert list(night(site, text, {"policy": "forced"}, hold=hold)["outcome"]) == ["rejected"]


def test_in_a_night_the_library_is_an_input_and_the_base_must_have_the_solution(site):
    site.install(logic(GRID, *ROWS))
    text = written.tuning_file([(SIZE, site.index(GRID, 64), 5.0)], "gfx942")
    night(site, text)
    first = contents(site.folder / "results/current")
    assert b"library_of_source_1" in first["manifest.json"]
    assert str(site.folder).encode() not in b"".join(first.values())
    shutil.rmtree(site.folder / "source")
    put(logic(GRID, *ROWS[1:]), site.folder / "source/0.yaml")
    with pytest.raises(InputError, match=r"a.csv: line \d+: the base has no logic for gfx942 with solution"):
        night(site, text)


def test_what_hipblaslt_bench_does_not_print_is_taken_from_its_winner(site):
    gradient = {"UseBias": 1, "BiasDataTypeList": [0], "Gradient": True, "BiasSrc": "A"}
    header = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True, **gradient)
    site.install(logic(header, *ROWS))
    site.apply_files(written.bench_output([(SIZE, site.index(header, 64), 10.0)], "gfx942", bias=True))
    assert site.depths(header, SIZE, NEIGHBOUR) == [128, 64]
