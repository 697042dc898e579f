"""`tunemerge apply`: partials into an installed library, with no logic."""

import os
import random
import shutil

import msgspec
import pytest
from installs import ABSENT, DEEP, SHALLOW, Site, logic
from msgspec.structs import replace

import example_data as made
from code_objects import add_code_objects
from helpers import CLASSIC, LITE, REAL, ROOT, contents, ledger_of, needs_real_data, put, tuned
from tunemerge.api import Logic, Row, load
from tunemerge.library import reader
from tunemerge.release.applied import AppliedFolder
from tunemerge.util.frozen import FrozenMap

GRID = replace(LITE, kind="GridBased")


@pytest.fixture
def site(cli, tmp_path):
    return Site(cli, tmp_path)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize("header", [CLASSIC, replace(CLASSIC, kind="Equality"), LITE])
def test_the_installed_figures_are_the_bases(site, header, layout):
    site.install(logic(header, (64, {}, 50.0), (128, {}, 50.0), (1024, DEEP, 50.0)), options=["--layout", layout])
    site.apply(logic(header, (64, DEEP, 60.0), (128, DEEP, 40.0), (256, DEEP, 9.0), (1024, DEEP, 50.0)))
    assert sorted(site.rows("m", "outcome", "library", "served")) == [
        (64, "replaced", "live", "yes"),
        (128, "rejected", "", "no"),
        (256, "added", "live", "yes"),
        (1024, "unchanged", "", "yes"),
    ]
    assert min(site.rows("m", "old_kernel"))[1] == f"index {site.records(header, 64, library=site.library)[0]['index']}"
    assert site.depths(header, 64, 128, 256, 1024) == [128, 64, 128, 128]
    site.cli("check", site.output)


@pytest.mark.parametrize(("figure", "verdict", "opening"), [(60.0, "ready", "Ready."), (40.0, "check", "Check before")])
def test_the_verdict_is_printed_and_kept_with_its_totals(site, figure, verdict, opening):
    site.install(logic(LITE, (64, {}, 50.0), (1024, DEEP, 50.0)))
    site.apply(logic(LITE, (64, DEEP, figure), (256, DEEP, 9.0)), options=["--force-merge", "true"])
    assert opening in site.cli.out and "1 not compared" in site.cli.out
    manifest = AppliedFolder.load(site.output)
    assert manifest.verdict == verdict
    assert {"sizes_slower": figure < 50, "sizes_not_compared": 1, "rows_added": 1}.items() <= manifest.totals.items()


@pytest.mark.parametrize("header", [LITE, CLASSIC], ids=["one table", "the row moves to Equality"])
def test_a_source_that_reads_high_is_corrected_and_reported(site, header):
    sides = range(64, 64 * 7, 64)
    site.install(logic(header, *((side, {}, 50.0) for side in sides), (1024, {}, 50.0), (2048, DEEP, 50.0)))
    site.apply(logic(header, *((side, {}, 54.0) for side in sides), (1024, DEEP, 52.0)))
    assert site.depths(header, 1024) == [64]
    assert "0.9259" in (site.output / "reports/report.html").read_text()


def test_the_merge_options_hold(site):
    site.install(logic(LITE, (64, {}, 50.0), (128, DEEP, 50.0)))
    site.apply(logic(LITE, (64, DEEP, 51.0)), options=["--min-gain", 0.05])
    assert site.depths(LITE, 64) == [64]
    site.apply(logic(LITE, (64, DEEP, 40.0)), options=["--force-merge", "true"])
    assert site.depths(LITE, 64) == [128]
    assert "the units differ" in site.apply(logic(LITE, (64, DEEP, 51000.0)), status=1)
    site.apply(logic(LITE, (64, DEEP, 49000.0)), options=["--efficiency-scale", 0.001])
    assert site.rows("outcome") == [("rejected",)]


def test_a_grid_has_no_figures_so_a_new_kernel_is_unproven(site):
    site.install(logic(GRID, (64, {}, 50.0), (128, DEEP, 50.0)))
    partial = logic(GRID, (64, DEEP, 1.0), (128, DEEP, 2.0))
    assert "Unproven: 1" in site.apply(partial)
    assert site.rows("outcome", "proof") == [("replaced", "none"), ("unchanged", "same-kernel")]
    site.apply(partial, options=["--unproven", "keep"])
    assert site.depths(GRID, 64) == [64]


def test_launch_settings_go_live_and_other_code_waits_with_its_old_choice(site):
    site.install(logic(GRID, (64, {}, 0.0), (4096, DEEP, 0.0)))
    rows = [(1024, {"GlobalSplitU": 4}, 5.0), (512, ABSENT, 5.0), (256, {"ScheduleGlobalRead": 0}, 5.0)]
    assert "1 size live, 2 waiting" in site.apply(logic(GRID, *rows))
    reasons = [reason for (reason,) in site.rows("reason")]
    assert "waits for a rebuild: it has ScheduleGlobalRead 0" in reasons[0]
    assert "waits for a rebuild: its kernel is not installed" in reasons[1]
    assert site.records(GRID, 256, 512) == site.records(GRID, 256, 512, library=site.library)
    (record,) = site.records(GRID, 1024)
    assert (record["index"], record["sizeMapping"]["globalSplitU"]) == (2, 4)
    assert 2 in reader.read_mapping(next(site.output.glob("*Mapping*")))
    site.cli("check", site.output)


def test_a_row_must_beat_the_sizes_row_in_another_table(site):
    site.install(logic(CLASSIC, (64, {}, 50.0), (128, {}, 50.0), (1024, DEEP, 50.0)))
    site.apply(logic(replace(CLASSIC, kind="Equality"), (64, DEEP, 40.0), (128, DEEP, 60.0)))
    assert site.rows("outcome") == [("rejected",), ("replaced",)]
    assert site.depths(CLASSIC, 64, 128) == [64, 128]


def test_an_installed_row_without_its_batch_must_be_beaten_and_keeps_its_other_batches(site):
    eight, four = (64, 64, 8, 64), (64, 64, 4, 64)
    site.install(logic(CLASSIC, (64, {}, 50.0), (eight, SHALLOW, 70.0), (1024, DEEP, 50.0)))
    site.apply(logic(CLASSIC, (four, DEEP, 60.0), (64, DEEP, 65.0), (eight, SHALLOW, 70.0)))
    assert sorted(site.rows("batch", "outcome", "old_efficiency")) == [
        (1, "rejected", 70.0),
        (4, "rejected", 70.0),
        (8, "unchanged", 70.0),
    ]
    site.apply(logic(CLASSIC, (four, DEEP, 80.0), ((1024, 1024, 2, 1024), {}, 80.0)))
    assert site.rows("outcome", "library") == [("replaced", "live")] * 2
    assert site.depths(CLASSIC, 64, four, eight, 1024, (1024, 1024, 2, 1024)) == [32, 128, 32, 128, 64]


def test_forcing_the_installed_rows_again_changes_nothing(site):
    installed = logic(CLASSIC, (64, {}, 50.0), ((64, 64, 8, 64), SHALLOW, 70.0))
    site.install(installed)
    site.apply(replace(installed, rows=installed.rows[:1]), options=["--force-merge", "true"])
    assert site.rows("outcome") == [("unchanged",)]


def test_a_narrower_installed_kernel_stays_beside_a_new_one(site):
    narrow = SHALLOW | {"AssertBetaValue": 1, "AssertCEqualsD": True, "AssertStrideAEqual": {0: 1, 1: 64}}
    site.install(logic(CLASSIC, (64, {}, 50.0), (64, narrow, 90.0), (1024, DEEP, 50.0)))
    site.apply(logic(CLASSIC, (64, DEEP, 60.0)))
    assert site.rows("outcome", "old_efficiency") == [("replaced", 50.0)]


def test_the_rows_of_another_problem_in_the_table_are_no_base_and_stay(site):
    pointers = made.header(StridedBatched=False)
    site.install(logic(CLASSIC, (1024, DEEP, 50.0), (8, {}, 50.0)), logic(pointers, (64, {}, 90.0)))
    site.apply(logic(CLASSIC, (64, DEEP, 60.0)), logic(pointers, (1024, {}, 10.0)))
    assert site.rows("outcome", "served") == [("added", "yes")] * 2
    assert (site.depths(CLASSIC, 64, 1024), site.depths(pointers, 64, 1024)) == ([128, 128], [64, 64])


def test_a_row_that_would_hide_another_problems_row_is_not_taken(site):
    exact = replace(CLASSIC, kind="Equality")
    pointers = replace(made.header(StridedBatched=False), kind="Equality")
    site.install(logic(exact, (1024, DEEP, 50.0)), logic(pointers, (64, {}, 50.0)))
    site.apply(logic(exact, (64, DEEP, 60.0)))
    assert site.rows("outcome") == [("rejected",)]


def test_a_part_that_the_runtime_tries_first_makes_a_row_unserved(site):
    with_bias = made.header(dialect="tensilelite", kind="GridBased", UseBias=1, BiasDataTypeList=[0])
    site.install(logic(GRID, (64, {}, 0.0)), logic(with_bias, (64, {}, 0.0)))
    path = site.library / "TensileLibrary_lazy_gfx942.dat"
    master = reader.decode(path.read_bytes(), dict, "")
    (by_type,) = [each["rows"][0]["library"] for each in master["library"]["rows"][0]["library"]["map"].values()]
    by_type["rows"].reverse()
    path.write_bytes(msgspec.msgpack.encode(master))
    site.apply(logic(GRID, (128, {}, 5.0)))
    ((served, library, reason),) = site.rows("served", "library", "reason")
    assert (served, library, "_Bias_" in reason) == ("no", "", True)


def test_a_row_that_needs_more_than_rocblas_default_workspace_is_not_live(site):
    split = {"GlobalSplitU": 4, "GlobalSplitUAlgorithm": "MultipleBuffer"}
    site.install(logic(CLASSIC, (64, {}, 50.0), (2048, split, 50.0)))
    site.apply(logic(CLASSIC, (2560, split, 50.0), (4096, split, 50.0)))
    assert site.rows("library", "served") == [("live", "yes"), ("", "no")]


def test_hardware_that_the_library_tells_apart_must_be_stated(site):
    small = replace(GRID, cu_count=80)
    site.install(*(logic(header, (64, {}, 0.0), (4096, DEEP, 0.0)) for header in (GRID, small)))
    partial = logic(GRID, (64, DEEP, 5.0))
    assert "(--cu-count 80)" in site.apply(partial, status=1)
    for stated, depths in (("80", [64, 128]), ("any", [128, 64]), ("304", [128, 64])):
        printed = site.apply(partial, options=["--cu-count", stated])
        assert [site.depths(header, 64)[0] for header in (GRID, small)] == depths
        assert ("no part for just this" in printed) == (stated == "304")
    site.apply(logic(replace(GRID, cu_count=304), (64, DEEP, 5.0)))
    assert site.rows("library") == [("held",)]


def test_a_problem_that_the_library_lacks_waits(site):
    site.install(tuned(64, header=LITE))
    site.apply(tuned(64, header=made.header(dialect="tensilelite", TransposeA=True)))
    assert "no part for this problem" in site.rows("reason")[0][0]


def test_results_for_other_architectures_and_libraries_are_named(site):
    site.install(tuned(64, header=LITE))
    own, other = tuned(128, header=LITE), tuned(128, header=replace(LITE, architecture="gfx90a"))
    assert "The results are for gfx90a" in site.apply(other, status=1)
    assert "1 partial for gfx90a, which the library does not serve" in site.apply(own, other)
    assert "1 partial for gfx90a, which --architecture leaves out" in site.apply(
        own, other, options=["--architecture", "GFX942"]
    )
    assert "has no library for gfx90a" in site.apply(other, options=["--architecture", "gfx90a"], status=1)
    assert "is tensile logic" in site.apply(tuned(64), status=1)


def test_free_size_logic_gains_its_installed_kernels(site):
    site.install(tuned(64, header=LITE))
    header = replace(LITE, kind="FreeSize")
    printed = site.apply(made.logic(header, [made.kernel(header, **each) for each in ({"GlobalSplitU": 2}, ABSENT)]))
    assert "Waiting for a rebuild: 1 kernel." in printed
    assert len(reader.read_library(next(site.output.glob("*Contraction*.dat"))).packed) == 2


def test_output_is_a_whole_folder_that_knows_its_install(site):
    site.install(tuned(64, header=LITE))
    (site.library / "hipblasltExtOpLibrary.dat").write_bytes(b"other")
    assert f"export HIPBLASLT_TENSILE_LIBPATH={site.output}\n" in site.apply(tuned(128, header=LITE))
    own = {path.name for path in site.output.iterdir() if not path.is_symlink()}
    assert own == {"applied.json", "tuning.csv", "reports", next(site.library.glob("*Contraction*.dat")).name}
    assert contents(site.library).keys() <= contents(site.output).keys()
    assert "has not changed" in site.cli("verify", site.output)
    code_object = next(site.library.glob("*.co"))
    os.utime(code_object, (1, 1))
    site.cli("verify", site.output)
    code_object.write_bytes(code_object.read_bytes() + b"\0")
    for command in ("verify", "check"):
        assert f"has changed since ({code_object.name})" in site.cli(command, site.output, status=1)
    shutil.rmtree(site.library)
    for command in ("verify", "check"):
        assert "which is gone" in site.cli(command, site.output, status=1)


def test_a_second_run_replaces_the_first_and_only_that(site):
    site.install(tuned(64, header=LITE), tuned(64, header=GRID, DepthU=32))
    (site.library / "old.co").write_bytes(b"")
    site.apply(tuned(128, header=LITE))
    (site.library / "old.co").unlink()
    (site.output / "notes.txt").write_text("mine")
    (part,) = site.library.glob("*Contraction*.dat")
    part.chmod(0o444)
    site.apply(tuned(64, header=LITE))
    assert (site.output / part.name).is_symlink()
    assert part.stat().st_mode & 0o777 == 0o444
    assert not os.path.lexists(site.output / "old.co")
    assert (site.output / "notes.txt").exists()
    (site.output / "reports/summary.md").write_text("edited")
    assert "reports/summary.md" in site.cli("verify", site.output, status=1)
    assert "which `apply` did not write" in site.apply(tuned(128, header=LITE), status=1)
    site.apply(tuned(128, header=LITE), options=["--overwrite"])


def test_a_folder_of_other_files_or_the_install_is_no_output(site):
    site.install(tuned(64, header=LITE))
    put(tuned(8, header=LITE), site.output / "forgotten.yaml")
    assert "Check that OUTPUT was not left out" in site.apply(tuned(128, header=LITE), status=1)
    site.output = site.library / "inside"
    assert "never written to" in site.apply(tuned(128, header=LITE), status=1)


def test_tuning_can_be_applied_on_top_of_tuning(site):
    site.install(logic(LITE, (64, {}, 50.0)))
    site.apply(logic(LITE, (128, {"GlobalSplitU": 2}, 50.0)))
    site.library, site.output = site.output, site.folder / "more"
    site.apply(logic(LITE, (256, {"GlobalSplitU": 4}, 50.0)), is_fresh=False)
    assert [record["index"] for record in site.records(LITE, 64, 128, 256)] == [0, 1, 2]
    site.cli("verify", site.output)


def test_a_missing_symbol_or_an_unknown_release_writes_nothing(site):
    site.install(tuned(64, header=LITE))
    (part,) = site.library.glob("*Contraction*.dat")
    add_code_objects(site.library, without=reader.read_library(part).kernel_names.values())
    assert "lacks the kernel" in site.apply(tuned(128, header=LITE), status=1)
    assert not site.output.exists()


@pytest.mark.parametrize("seed", range(12))
def test_apply_chooses_as_a_merge_and_a_fit_do(site, seed):
    chance = random.Random(seed)
    header = chance.choice([LITE, CLASSIC])
    installed = [{}, DEEP, SHALLOW]

    def rows(kernels, count):
        sides = chance.sample(range(64, 1024, 64), count)
        return [(side, chance.choice(kernels), float(chance.randint(40, 60))) for side in sides]

    tuned_sizes = [(2048 + 64 * at, kernel, 50.0) for at, kernel in enumerate(installed)] + rows(installed, 6)
    site.install(logic(header, *tuned_sizes))
    partials = [logic(header, *rows([*installed, ABSENT, {"WorkGroupMapping": 2}], 6)) for _ in range(2)]
    site.apply(*partials)
    source, merged, fitted = (site.folder / name for name in ("source", "merged", "fitted"))
    shutil.copytree(source, merged)
    site.cli("merge", merged, site.folder / "night", merged)
    site.cli("compile", merged, fitted, "--fit", site.library, "--fit-logic", source)
    sides = {row[0] for row in tuned_sizes} | {row.size[0] for partial in partials for row in partial.rows}
    sides = sorted(sides & {m for m, _ in site.rows("m", "library")} | {row[0] for row in tuned_sizes})
    served = [side for side in sides if header is CLASSIC or (side, "held") not in site.rows("m", "library")]
    names = [[each["name"] for each in site.records(header, *served, library=path)] for path in (site.output, fitted)]
    assert names[0] == names[1]


def test_the_manifest_of_an_earlier_version_opens():
    applied = AppliedFolder.load(ROOT / "tests/stored/applied-1")
    assert (applied.format, applied.target) == (1, "tensilelite-7.1")
    assert applied.written.keys() - applied.installed.keys() >= {"reports/sizes.csv"}


@needs_real_data
@pytest.mark.parametrize("build", ["rocblas-6.4.4", "hipblaslt-7.1.1"])
def test_a_real_install_has_all_of_its_own_logic_and_takes_more(cli, tmp_path, build):
    folder = REAL / "installed" / build
    cli("apply", folder / "library", folder / "logic", tmp_path / "same")
    assert "held" not in set(ledger_of(tmp_path / "same")["library"])
    assert all(path.is_symlink() for path in (tmp_path / "same").glob("*.dat"))
    base = load(max((folder / "logic").rglob("*.yaml"), key=os.path.getsize))
    rows = [Row((512 + 256 * at, 768, 1, 5120), at, 1.0) for at in range(10)]
    put(Logic(header=replace(base.header, kind="Equality"), solutions=base.solutions, rows=rows), tmp_path / "a.yaml")
    assert "10 sizes live, 0 waiting" in cli("apply", folder / "library", tmp_path / "a.yaml", tmp_path / "more")


def test_a_result_finds_the_part_of_logic_from_before_user_arguments(site):
    older = replace(GRID, problem=FrozenMap({k: v for k, v in GRID.problem.items() if k != "SupportUserArgs"}))
    site.install(logic(older, (64, DEEP, 50.0), (1024, {}, 50.0)))
    site.apply(logic(LITE, (900, DEEP, 50.0)))
    assert site.depths(older, 900, 901) == [128, 64]
