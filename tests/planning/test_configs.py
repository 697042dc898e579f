"""The Tensile configs of a plan."""

import pytest
import yaml
from benchmark_runs import write_run
from installs import DEEP, SHALLOW, logic
from msgspec.structs import replace

import example_data as made
from helpers import cube, put
from tunemerge.logic.defaults import table
from tunemerge.util.frozen import thaw


def plan(site, *calls, neighbours=1, tree="source", options=(), **more):
    given = ["--share", 1, "--logic", site.folder / tree, "--neighbours", neighbours, *options]
    return site.plan(*calls, options=given, **more)


def config_of(site, task):
    return yaml.safe_load((site.tasks_folder / task["config"]).read_text())


def candidates(site):
    """For each task's M, the depths of the kernels that its config times on it."""
    found = {}
    for task in site.table():
        ((_, *groups),) = config_of(site, task)["BenchmarkProblems"]
        for group in groups:
            if {"Exact": list(task["size"])} in group["BenchmarkFinalParameters"][0]["ProblemSizes"]:
                forks = {key: values[0] for fork in group["ForkParameters"] for key, values in fork.items()}
                depth = forks.get("DepthU", table(site.header.dialect)["DepthU"])
                found.setdefault(task["size"][0], set()).add(depth)
    return found


def test_a_size_is_timed_with_its_present_kernel_and_those_of_the_nearest_sizes(either):
    plan(either, cube(80), cube(1300), cube(5000), shards=2)
    assert candidates(either) == {80: {128, 64}, 1300: {64, 32}, 5000: {32, 64}}
    plan(either, cube(80), neighbours=8)
    assert candidates(either) == {80: {128, 64, 32}}


def test_a_kernel_that_cannot_run_the_size_is_no_candidate(either):
    picky = {"AssertSummationElementMultiple": 64}
    either.install(logic(either.header, (64, DEEP, 50.0), (128, picky, 50.0), (4096, SHALLOW, 50.0)))
    plan(either, cube(72))
    assert candidates(either) == {72: {128, 32}}


@pytest.mark.parametrize(
    ("changes", "option"), [({"AssertBetaValue": 1}, "--beta 1"), ({"GlobalSplitU": 2}, "--atomics_not_allowed")]
)
def test_a_kernel_that_depends_on_the_caller_is_no_candidate(rocblas, changes, option):
    rocblas.install(logic(rocblas.header, (1024, DEEP, 50.0), (2048, changes, 50.0), (8192, SHALLOW, 50.0)))
    plan(rocblas, rocblas.line(cube(1152), option))
    assert candidates(rocblas) == {1152: {128, 32}}


def test_the_config_is_for_the_gpus_own_hardware_and_for_exact_sizes(site):
    rows = [(64, DEEP, 50.0), (1024, SHALLOW, 50.0)]
    site.install(logic(site.header, (64, {}, 50.0)), logic(replace(site.header, cu_count=80), *rows))
    for cu_count, hardware, depths in [
        (80, {"Architecture": "gfx942", "CUCount": 80}, {128, 32}),
        (304, "gfx942", {64}),
    ]:
        plan(site, cube(80), options=["--cu-count", cu_count])
        config = config_of(site, site.table()[0])
        assert (config["LibraryLogic"]["ArchitectureName"], candidates(site)) == (hardware, {80: depths})
        assert (config["LibraryLogic"]["LibraryType"], config["GlobalParameters"]["UseEffLike"]) == ("Equality", False)


def test_logic_for_another_metric_gives_no_candidates(rocblas):
    put(logic(replace(rocblas.header, metric="CUEfficiency"), (64, DEEP, 50.0)), rocblas.folder / "other/a.yaml")
    assert "has no gfx942 kernel for 1 task" in plan(rocblas, cube(80), tree="other")


def test_logic_that_a_build_leaves_out_gives_no_candidates(site):
    put(logic(site.header, (5008, DEEP, 50.0)), site.folder / "source/experimental/a.yaml")
    plan(site, cube(5000))
    assert candidates(site) == {5000: {32, 64}}


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_handwritten_kernel_is_timed_only_if_its_source_has_its_parameters(site, is_timed):
    settings = {"InternalSupportParams": {"KernArgsVersion": 2}}
    settings |= {"ProblemType": thaw(site.header.problem)} if is_timed else {}
    (site.folder / "kernels").mkdir()
    (site.folder / "kernels/Custom_a.s").write_text(f"---\n{yaml.safe_dump({'custom.config': settings})}...\n")
    put(logic(site.header, (80, {"CustomKernelName": "Custom_a"}, 50.0)), site.folder / "source/1.yaml")
    plan(site, cube(96), options=["--custom-kernels", site.folder / "kernels"])
    assert ("Custom_a" in (site.tasks_folder / site.table()[0]["config"]).read_text()) == is_timed


def test_logic_that_the_library_was_not_built_from_is_reported(site):
    put(logic(site.header, (64, SHALLOW, 50.0)), site.folder / "later/a.yaml")
    assert "the present kernel of 1 task (80x80x1x80" in plan(site, cube(80), tree="later")
    assert candidates(site) == {80: {32}}
    put(logic(made.header(dialect="tensilelite"), (64, {}, 50.0)), site.folder / "other type/a.yaml")
    assert "has no gfx942 kernel for 1 task" in plan(site, cube(80), tree="other type")
    assert [task["config"] for task in site.table()] == [""]


@pytest.mark.parametrize("header", [made.header("gfx90a", dialect="tensilelite"), made.header(TransposeA=True)])
def test_logic_for_another_gpu_or_library_is_refused(site, header):
    put(logic(header, (64, {}, 50.0)), site.folder / "other/a.yaml")
    assert "has no hipBLASLt logic for gfx942" in plan(site, cube(80), tree="other", status=1)


@pytest.mark.slow
def test_apply_and_a_merge_read_the_runs_as_evidence_of_one_run(either):
    plan(either, cube(1024), cube(900), shards=2, options=["--include-tuned"])
    header = replace(either.header, kind="Equality")
    for task in either.table():
        groups = [
            ([made.kernel(header, DepthU=depth)], [(task["size"], [speed])]) for depth, speed in [(64, 40), (32, 45)]
        ]
        write_run(either.tuners.folder / "runs" / task["config"], *groups, header=header)
    either.tuners.run_all(either.tasks_folder, "--tensile")
    either.tuners.run_all(either.tasks_folder, "--tensile")
    assert len(either.tuners.starts()) == 2
    either.cli("apply", either.library, either.tasks_folder, either.output)
    assert either.depths(either.header, 1024, 900, 1000) == [32, 32, 64]
    assert (1024, "same-run") in either.rows("m", "proof")
    assert "2 sizes added" in either.cli(
        "merge", either.folder / "source", either.tasks_folder, either.folder / "merged"
    )


def test_a_run_that_fails_leaves_no_result(site):
    plan(site, cube(900))
    assert "1 failed" in site.run("--tensile", status=1)
    (site.tuners.folder / "runs" / site.table()[0]["config"] / "2_BenchmarkData").mkdir(parents=True)
    assert "1 failed" in site.run("--tensile", status=1)
    assert site.results() == []
