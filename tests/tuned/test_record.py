"""A tuned folder is a function of one install and its record, tuning.csv."""

import csv
import io
import os
import random
import shutil
import signal

import index_results as written
import msgspec
import pytest
from installs import ABSENT, DEEP, SHALLOW, Site, logic
from msgspec.structs import replace
from plans import rows_of

import example_data as made
from helpers import CLASSIC, contents, cube, put
from tunemerge.cli import main

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
EXACT = replace(GRID, kind="Equality")
WITH_BIAS = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4])
ROWS = [(64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0)]
FIRST, SECOND = (900, 800, 1, 700), (1200, 800, 1, 700)


@pytest.fixture
def site(cli, tmp_path):
    site = Site(cli, tmp_path)
    site.install(logic(GRID, *ROWS))
    return site


def result(site, size, side, microseconds=5.0, header=GRID, **more):
    """For the installed kernel of a cube."""
    return written.tuning_file([(size, site.index(header, side), microseconds)], "gfx942", **more)


def add(site, *texts, **more):
    return site.apply_files(*texts, is_fresh=False, **more)


def library_of(folder):
    """All but the reports, which tell of the last run, and the manifest, which lists them."""
    return {name: data for name, data in contents(folder).items() if not name.startswith(("reports/", "applied."))}


def test_a_second_apply_adds_to_the_first_unless_it_is_fresh(site):
    add(site, result(site, FIRST, 64))
    site.apply(logic(EXACT, (256, {"GlobalSplitU": 2}, 9.0)), is_fresh=False)
    add(site, result(site, SECOND, 4096))
    assert site.depths(GRID, FIRST, SECOND) == [128, 32]
    assert site.records(GRID, 256)[0]["sizeMapping"]["globalSplitU"] == 2
    assert sorted(site.rows("m", "outcome")) == [(256, "unchanged"), (900, "unchanged"), (1200, "added")]
    site.apply_files(result(site, SECOND, 4096))
    assert site.depths(GRID, FIRST, SECOND) == [64, 32]


def test_applying_twice_is_applying_once(site):
    inputs = [put(logic(GRID, (256, SHALLOW, 9.0)), site.folder / "a.yaml"), site.folder / "a.txt"]
    inputs[1].write_text(result(site, FIRST, 64))
    site.cli("apply", site.library, *inputs, site.output)
    once = library_of(site.output)
    site.cli("apply", site.library, *inputs, site.output)
    assert library_of(site.output) == once


def test_a_newer_search_replaces_an_older_one_whatever_its_time(site):
    add(site, result(site, FIRST, 64, 5.0))
    add(site, result(site, FIRST, 4096, 9.0))
    assert (site.depths(GRID, FIRST), site.rows("outcome", "proof")) == ([32], [("replaced", "none")])
    assert len(rows_of(site.output / "tuning.csv")) == 1


def test_a_newer_search_takes_the_row_that_another_call_shares_and_the_record_keeps_both(site):
    site.update(logic(WITH_BIAS, *ROWS))
    with_bias = result(site, FIRST, 64, header=WITH_BIAS, bias=True)
    add(site, with_bias)
    add(site, result(site, FIRST, 4096, header=WITH_BIAS))
    assert (site.depths(WITH_BIAS, FIRST), len(rows_of(site.output / "tuning.csv"))) == ([32], 2)
    assert any("gives way to the result from" in reason for (reason,) in site.rows("reason"))
    add(site, with_bias)
    assert site.depths(WITH_BIAS, FIRST) == [128]


def test_a_grid_row_keeps_its_figure_in_the_record(site):
    site.apply(logic(GRID, (256, SHALLOW, 9.0)))
    site.apply(logic(GRID, (256, {}, 8.0)), is_fresh=False)
    assert (site.rows("outcome", "old_efficiency"), site.depths(GRID, 256)) == ([("rejected", 9.0)], [32])


def test_folders_that_are_made_from_each_other_link_only_to_the_install(site):
    a, b = site.folder / "a", site.folder / "b"
    for number, (library, output, size, side) in enumerate(
        [
            (site.library, a, FIRST, 64),
            (a, b, SECOND, 64),
            (a, b, FIRST, 4096),
            (a, b, cube(8), 4096),
            (b, a, cube(16), 4096),
        ]
    ):
        (path := site.folder / f"{number}.txt").write_text(result(site, size, side))
        site.cli("apply", library, path, output)
    assert site.depths(GRID, FIRST, SECOND, 8, 16, library=a) == [32, 128, 32, 32]
    assert {path.readlink().parent for path in a.iterdir() if path.is_symlink()} == {site.library}
    site.cli("verify", a)


def test_links_into_the_output_are_no_install(site):
    add(site, result(site, FIRST, 64))
    (mirror := site.folder / "mirror").mkdir()
    for path in site.output.glob("Tensile*"):
        (mirror / path.name).symlink_to(path)
    assert "of the install" in site.cli("apply", mirror, site.output, status=1)


def test_the_record_names_no_index_and_is_carried_over_an_update(site):
    add(site, result(site, FIRST, 64), result(site, SECOND, 4096))
    site.apply(logic(EXACT, (256, {"GlobalSplitU": 2}, 9.0), (512, {}, 9.0)), is_fresh=False)
    site.update(logic(GRID, (8, ABSENT, 50.0), *ROWS[1::-1]), logic(EXACT, (512, DEEP, 10.0)))
    remedy = site.cli("verify", site.output, status=1).partition("run: tunemerge ")[2].split()
    assert "To tune again: 1 size" in site.cli(*remedy)
    assert site.depths(GRID, FIRST, SECOND, 512) == [128, 64, 128]
    assert site.records(GRID, 256)[0]["sizeMapping"]["globalSplitU"] == 2
    assert sorted(site.rows("m", "outcome", "library", "proof")) == [
        (256, "added", "live", "none"),
        (512, "rejected", "", ""),
        (900, "added", "live", "none"),
        (1200, "added", "held", ""),
    ]
    site.update(logic(GRID, *ROWS[::-1]))
    site.cli("apply", site.output, site.output)
    assert site.depths(GRID, FIRST, SECOND) == [128, 32]


def test_launch_settings_are_not_grafted_onto_a_kernel_with_other_conditions(site):
    site.apply(logic(EXACT, (256, {"GlobalSplitU": 2}, 9.0)))
    (part,) = site.library.glob("*Contraction*.dat")
    root = msgspec.msgpack.decode(part.read_bytes())
    for record in root["solutions"]:  # as a later release may add one that depends on the split
        record["problemPredicate"]["value"].insert(0, {"type": "SplitFits", "value": 1})
    part.write_bytes(msgspec.msgpack.encode(root))
    assert "To tune again: 1 size" in site.cli("apply", site.library, site.output)
    assert "a release is unknown" in (site.output / "reports/tune-again.csv").read_text()


def test_a_kernel_is_not_taken_for_its_namesake_of_another_problem(site):
    gradients = [
        made.header(dialect="tensilelite", UseBias=1, BiasDataTypeList=[0], Gradient=True, BiasSrc=side)
        for side in "AB"
    ]
    site.update(*(logic(header, *ROWS) for header in gradients))
    site.apply(logic(gradients[0], (512, DEEP, 60.0)))
    site.update(logic(gradients[1], *ROWS))
    assert "To tune again: 1 size" in site.cli("apply", site.library, site.output)


def test_rocblas_rows_without_a_batch_and_for_other_problems_are_recorded(site):
    pointers = made.header(StridedBatched=False)
    site.update(logic(CLASSIC, *ROWS), logic(pointers, *ROWS))
    site.apply(logic(CLASSIC, (512, DEEP, 60.0)), logic(pointers, (512, SHALLOW, 60.0)))
    site.cli("apply", site.library, site.output / "tuning.csv", again := site.folder / "again")
    assert library_of(again) == library_of(site.output)
    assert [site.depths(header, 512, 500, library=again) for header in (CLASSIC, pointers)] == [[128, 128], [32, 32]]


def test_a_range_and_a_list_of_kernels_are_recorded(site):
    ranges, listed = replace(GRID, kind="Range"), replace(GRID, kind="FreeSize")
    kernels = [made.kernel(GRID, **DEEP), made.kernel(GRID, GlobalSplitU=2)]
    site.apply(
        made.logic(ranges, kernels[:1], [((800, 999, 1, -1, 1, 1, 1, -1), 0, 5.0)]), made.logic(listed, kernels[1:])
    )
    site.cli("apply", site.library, site.output / "tuning.csv", again := site.folder / "again")
    assert library_of(again) == library_of(site.output)
    assert site.depths(GRID, FIRST, 1024, library=again) == [128, 64]
    assert b"FreeSize" in next(again.glob("*Contraction*.dat")).read_bytes()


def test_of_two_equal_solutions_the_named_one_is_taken(site):
    site.update(logic(GRID, *ROWS), logic(EXACT, (32, DEEP, 50.0)))
    for side in (32, 64):
        site.apply_files(result(site, FIRST, side))
        assert site.index(GRID, FIRST, site.output) == site.index(GRID, side)


def test_a_record_may_be_edited_and_saved_by_a_spreadsheet(site):
    add(site, result(site, FIRST, 64), result(site, SECOND, 4096))
    path = site.output / "tuning.csv"
    header, _, second = csv.reader(io.StringIO(path.read_text()))
    with open(path, "w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([["Ours"], [*map(str.upper, header), "Why"], [], [*second, "fast"]])
    assert "was edited" in site.cli("verify", site.output, status=1)
    assert "no column why" in site.cli("apply", site.library, site.output)
    assert site.depths(GRID, FIRST, SECOND) == [64, 32]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("search,", "span,", "'span' for entry"),
        (",900,", ",9oo,", "'9oo' for m"),
        (",900,", ",,", "wrong cells for the size"),
        (",HHS,", ",HHS,bais=1", "'bais=1' for call"),
        (",TN,", ",TX,", "'TX' for transposes"),
    ],
)
def test_a_bad_line_of_a_record_is_named_and_nothing_is_lost(site, old, new, words):
    add(site, result(site, FIRST, 64))
    path = site.output / "tuning.csv"
    path.write_text(path.read_text().replace(old, new, 1))
    before = contents(site.output)
    printed = site.cli("apply", site.library, site.output, status=1)
    assert "tuning.csv: line 2 has " in printed
    assert words in printed
    assert contents(site.output) == before


def test_a_lost_record_and_a_folder_without_one_are_refused(site):
    assert "is no tuned folder" in site.cli("apply", site.library, site.output, status=1)
    assert not site.output.exists()
    add(site, result(site, FIRST, 64))
    (site.output / "tuning.csv").unlink()
    assert "tuning.csv: is missing" in add(site, result(site, SECOND, 64), status=1)


def test_a_copy_has_no_links_and_only_the_named_architectures_and_stays_one(site):
    site.update(logic(GRID, *ROWS), logic(replace(GRID, architecture="gfx90a"), *ROWS))
    add(site, result(site, FIRST, 64))
    add(site, result(site, SECOND, 64), options=["--copy", "--architecture", "gfx942"])
    site.cli("apply", site.library, site.output)
    assert not [path for path in site.output.iterdir() if path.is_symlink() or "gfx90a" in path.name]
    shipped = shutil.copytree(site.output, site.folder / "shipped", copy_function=shutil.copyfile)
    moved = site.library.rename(site.folder / "elsewhere")
    assert "needs no install" in site.cli("verify", shipped)
    site.cli("check", shipped)
    assert site.depths(GRID, FIRST, SECOND, library=shipped) == [128, 128]
    assert "Give this machine's install" in site.cli("apply", shipped, shipped, status=1)
    site.cli("apply", moved, shipped)
    next(shipped.glob("*.co")).write_bytes(b"other")
    assert "is not as `apply` wrote it" in site.cli("verify", shipped, status=1)


def test_verify_goes_by_content(site):
    add(site, result(site, FIRST, 64))
    copy = shutil.copytree(site.output, site.folder / "copy", copy_function=shutil.copyfile)
    site.cli("verify", copy)
    site.cli("apply", site.library, copy)
    part = next(site.output.glob("*Contraction*.dat"))
    part.unlink()
    part.symlink_to(site.library / part.name)
    assert f"{part.name}: is not as" in site.cli("verify", site.output, status=1)
    (copy / "TensileLibrary_other.dat").touch()
    assert "is no part of the library" in site.cli("verify", copy, status=1)


def killed_apply(words, renames):
    """Runs `apply` in a child, which gets SIGKILL before it renames one more file. Returns whether it did."""
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1, -signal.SIGKILL)
        return os.WIFSIGNALED(status)
    rename, left = os.replace, iter(range(renames))

    def counted(source, target):
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        rename(source, target)

    status = 2
    try:
        os.replace = counted
        status = main(["apply", *map(str, words)])
    finally:
        os._exit(status)


@pytest.mark.slow
def test_a_kill_at_any_rename_loses_nothing(site):
    add(site, result(site, FIRST, 64))
    (path := site.folder / "second.txt").write_text(result(site, SECOND, 4096))
    start, renames = shutil.copytree(site.output, site.folder / "start", symlinks=True), 0
    while killed_apply([site.library, path, site.output], renames):
        site.cli("verify", site.output, status=None)
        is_whole = not site.cli.status
        assert not is_whole or contents(site.output) == contents(start)
        site.cli("apply", site.library, path, site.output)
        assert site.depths(GRID, FIRST, SECOND) == [128, 32]
        assert not list(site.output.glob(".tunemerge*"))
        shutil.rmtree(site.output)
        shutil.copytree(start, site.output, symlinks=True)
        renames += 1 + (renames < 7)
    assert renames > 15


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_after_any_runs_a_folder_equals_one_made_afresh_from_its_record(site, seed):
    chance = random.Random(seed)
    options = ["--layout", chance.choice(["lazy", "per-arch"])]
    shutil.rmtree(site.library)
    site.install(logic(GRID, *ROWS), logic(WITH_BIAS, (64, ABSENT, 0.0), (512, {"DepthU": 8}, 0.0)), options=options)
    kernels = {128: (GRID, 64), 32: (GRID, 4096), 16: (WITH_BIAS, 64), 8: (WITH_BIAS, 512)}
    sizes = [(256 * side, 768, 1, 1280) for side in range(1, 5)]
    searched = {site.folder / name: {} for name in "abc"}  # for each folder, the depths that a size may have
    for step in range(8):
        output, size, depth = chance.choice(list(searched)), chance.choice(sizes), chance.choice(list(kernels))
        whole = [
            each for each in searched if each.exists() and site.cli("verify", each, status=None) and not site.cli.status
        ]
        library = chance.choice([site.library, *whole])
        expected = {each: {*searched[output].get(each, ()), *searched.get(library, {}).get(each, ())} for each in sizes}
        if chance.random() < 0.7:
            (path := site.folder / f"{step}.txt").write_text(
                result(site, size, kernels[depth][1], header=kernels[depth][0])
            )
            expected[size] = {depth}
        else:
            rows = [(chance.randint(2, 9) * 100, chance.choice([DEEP, {"GlobalSplitU": 2}, ABSENT]), 5.0 + step)]
            path = put(logic(chance.choice([GRID, EXACT]), *rows), site.folder / f"{step}.yaml")
        words = [library, path, output, *["--copy"] * (chance.random() < 0.2)]
        if chance.random() < 0.3:
            killed_apply(words, chance.randint(0, 25))
        site.cli("apply", *words)
        site.cli("verify", output)
        searched[output] = {each: depths for each, depths in expected.items() if depths}
        for each, depths in searched[output].items():
            assert site.depths(GRID, each, library=output)[0] in depths
        site.cli("apply", site.library, output / "tuning.csv", afresh := site.folder / f"afresh{step}")
        assert library_of(output) == library_of(afresh)
        assert {path.readlink().parent for path in output.iterdir() if path.is_symlink()} <= {site.library}
