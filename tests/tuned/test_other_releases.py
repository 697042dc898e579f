"""Tuning libraries of releases that have no target, or that have changed since theirs."""

import shutil

import index_results as written
import later_releases as later
import pytest
from installs import DEEP, SHALLOW, Site, logic, varied
from msgspec.structs import replace

import example_data as made
from helpers import ledger_of, put
from tunemerge.installed.install import Install
from tunemerge.library import reader
from tunemerge.tuned.placing import Placer
from tunemerge.util.errors import InputError

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
EXACT = replace(GRID, kind="Equality")
ROCBLAS = made.header(TransposeA=True)
ROWS = [(64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0)]
SIZE = (900, 800, 1, 700)
SPLIT = {"GlobalSplitU": 2}


def installed(cli, folder, *files, target="tensilelite-7.2"):
    """Without code objects, since the tests rename kernels."""
    site = Site(cli, folder)
    for number, each in enumerate(files or [logic(GRID, *ROWS)]):
        put(each, folder / f"source/{number}.yaml")
    cli("compile", folder / "source", site.library, "--target", target)
    return site


@pytest.fixture
def site(cli, tmp_path):
    return installed(cli, tmp_path)


def result(site, side):
    return written.tuning_file([(SIZE, site.index(GRID, side), 5.0)], "gfx942")


def reason(site):
    (text,) = ledger_of(site.output)["reason"]
    return text


def without_a_target(root):
    for record in root["solutions"]:
        record["sizeMapping"] = {key: record["sizeMapping"][key] for key in ("macroTile", "depthU", "globalSplitU")}


@pytest.mark.parametrize("change", later.CHANGES)
@pytest.mark.parametrize("target", ["tensilelite-7.2", "tensilelite-2026"])
def test_a_later_release_is_tuned(cli, tmp_path, target, change):
    site = installed(cli, tmp_path, target=target)
    index = site.index(GRID, 64)
    later.edit(site.library, later.CHANGES[change])
    put(logic(GRID, (256, SHALLOW, 9.0), (512, DEEP | SPLIT, 9.0)), tmp_path / "partial.yaml")
    later.tune(cli, site.library, tmp_path, "gfx942", index, tmp_path / "partial.yaml")
    assert site.depths(GRID, 256, 512) == [32, 128]
    twin, grafted = site.records(GRID, 64, 512)
    tags = [{each["type"] for each in own["problemPredicate"]["value"]} for own in (twin, grafted)]
    assert tags[0] == tags[1]  # a runtime crashes on a predicate of another release


@pytest.mark.parametrize("header", [GRID, ROCBLAS], ids=["hipblaslt", "rocblas"])
def test_a_folder_for_each_architecture_is_tuned(cli, tmp_path, header):
    files = [logic(header, *ROWS), logic(replace(header, architecture="gfx90a"), *ROWS)]
    if header is ROCBLAS:
        files += [varied(), logic(made.header("fallback", TransposeA=True), (64, {"KernelLanguage": "Source"}, 1.0))]
    site = installed(cli, tmp_path, *files, target="auto" if header is ROCBLAS else "tensilelite-7.2")
    index = site.index(header, 64)
    later.in_a_folder_each(site.library)
    put(logic(header, (256, SHALLOW | (SPLIT if header is GRID else {}), 90.0)), tmp_path / "partial.yaml")
    later.tune(cli, site.library, tmp_path, "gfx942", index, tmp_path / "partial.yaml")
    assert all(path.is_symlink() for path in (site.output / "gfx90a").iterdir())


@pytest.mark.parametrize("change", later.CHANGES)
def test_a_record_is_carried_to_a_later_release(site, change):
    site.apply(logic(EXACT, (256, DEEP | SPLIT, 9.0)))
    site.apply_files(result(site, 4096), is_fresh=False)
    later.edit(site.library, later.CHANGES[change])
    assert "To tune again" not in site.cli("apply", site.library, site.output)
    assert site.depths(GRID, 256, SIZE) == [128, 32]


def test_results_are_carried_between_targets(cli, tmp_path, site):
    old = installed(cli, tmp_path / "old", logic(GRID, *ROWS[::-1]), target="tensilelite-7.1")
    site.apply_files(result(old, 64), options=["--from", old.library])
    assert site.depths(GRID, SIZE) == [128]


def test_results_bans_and_records_need_no_target_but_logic_does(site):
    text, banned = result(site, 64), site.index(GRID, 4096)
    later.edit(site.library, without_a_target)
    site.apply_files(text, options=["--ban", banned])
    site.cli("apply", site.library, site.output / "tuning.csv", site.folder / "again")
    assert site.depths(GRID, SIZE, 4096, library=site.folder / "again") == [128, 64]
    assert "there is no target" in site.apply(logic(EXACT, (256, DEEP, 9.0)), status=1)


def test_a_library_from_before_equality_tables_is_refused(site):
    def flatten(root):
        if root["solutions"]:
            root["library"] = root["library"]["rows"][0]["library"]

    Placer(Install(str(site.library))).require_tunable()
    later.edit(site.library, flatten)
    with pytest.raises(InputError, match="from before Equality tables"):
        Placer(Install(str(site.library))).require_tunable()


def with_a_varying_token(root):
    later.renaming(r"(x(\d+)_MI.*)_SIA", r"\1_QZ\2_SIA")(root)


@pytest.mark.parametrize("change", [with_a_varying_token, later.renaming("_UserArgs", "_UserArgs_New")])
def test_where_one_kernel_could_be_taken_for_another_the_release_is_called_unknown(site, change):
    old, text = shutil.copytree(site.library, site.folder / "old"), result(site, 64)
    later.edit(site.library, change)
    site.apply(logic(EXACT, (256, DEEP, 9.0)))
    assert "release is unknown" in reason(site)
    site.apply_files(text, options=["--from", old])
    assert "release is unknown" in reason(site)
    assert site.depths(GRID, SIZE) == [64]


def test_an_unknown_token_is_compared_with_the_parameter_that_it_abbreviates(site):
    later.edit(site.library, with_a_varying_token)
    site.apply(logic(EXACT, (256, DEEP | {"QuietZone": 128}, 9.0), (512, DEEP | {"QuietZone": 0}, 9.0)))
    assert site.rows("m", "library") == [(256, "live"), (512, "held")]
    assert "not installed" in ledger_of(site.output)["reason"][1]


def test_a_known_token_counts_though_it_does_not_vary(site):
    old, text = shutil.copytree(site.library, site.folder / "old"), result(site, 64)
    later.edit(site.library, later.renaming("_GSUA[A-Z]+", "_GSUAXY"))
    site.apply(logic(EXACT, (256, DEEP, 9.0)))
    assert "not installed" in reason(site)
    site.apply_files(text, options=["--from", old])
    assert "no solution with its parameters" in reason(site)


def test_a_token_that_the_new_build_lacks_must_be_off(site):
    old, text = shutil.copytree(site.library, site.folder / "old"), result(site, 64)
    later.edit(old, later.CHANGES["an unknown token"])
    site.apply_files(text, options=["--from", old])
    assert "release is unknown" in reason(site)


def test_an_unknown_feature_that_is_on_is_another_kernel(site):
    later.edit(site.library, later.with_features(UseNewThing=True))
    site.apply(logic(EXACT, (256, DEEP, 9.0)))
    assert "(UseNewThing), as it may in an unknown release" in reason(site)


def test_logic_with_a_later_feature_does_not_get_the_kernel_without_it(site):
    later.edit(site.library, later.with_features(UseNewThing=False))
    site.apply(logic(made.header(dialect="tensilelite", TransposeA=True, UseNewThing=True), (256, DEEP, 9.0)))
    assert site.rows("library") == [("held",)]


@pytest.mark.parametrize(("settings", "is_live"), [({"StreamKXCCMapping": 8}, True), ({"StreamKXCCMapping": 4}, False)])
def test_names_from_before_stream_k_was_renamed_are_read(cli, tmp_path, settings, is_live):
    stream_k = {"StreamK": 3, "StreamKXCCMapping": 8, "GlobalSplitU": 0}
    site = installed(cli, tmp_path, logic(GRID, (64, stream_k, 9.0), (512, DEEP, 9.0)), target="tensilelite-2026")
    later.edit(site.library, later.renaming(r"_PXCCM8(.*)_TPSSK(.*)_WASG", r"\1_SK3_SKFDPO0_SKXCCM8\2"))
    later.edit(site.library, later.renaming("_TPSN", "_SK0_SKFDPO0_SKXCCM0"))
    (part,) = site.library.rglob("*Contraction*")
    assert all("_SKFDPO0" in name for name in reader.read_library(part).kernel_names.values())
    site.apply(logic(EXACT, (256, stream_k | settings, 9.0), (1024, DEEP, 9.0)))
    assert site.rows("library") == [("live" if is_live else "held",), ("live",)]


@pytest.mark.parametrize("kind", ["Prediction", "Equality"])
def test_a_result_wins_over_prediction_and_over_the_search_of_all(cli, tmp_path, kind):
    site = installed(cli, tmp_path, logic(replace(GRID, kind=kind), *ROWS))
    site.apply_files(written.tuning_file([(SIZE, 2, 5.0)], "gfx942"))
    assert site.rows("library", "served") == [("live", "yes")]
    assert site.records(GRID, SIZE)[0]["index"] == 2


def test_a_fitted_record_keeps_the_conditions_of_its_release(site):
    later.edit(site.library, later.CHANGES["an unknown feature"])
    old, new = site.folder / "source", site.folder / "new"
    put(logic(GRID, *ROWS, (512, DEEP | SPLIT, 9.0)), new / "0.yaml")
    site.cli("compile", new, site.output, "--fit", site.library, "--fit-logic", old)
    (record,) = site.records(GRID, 512)
    assert record["sizeMapping"]["globalSplitU"] == 2
    assert {"type": "UseNewThing", "value": False} in record["problemPredicate"]["value"]
