"""`apply --ban`."""

import index_results as written
import pytest
from installs import DEEP, SHALLOW, Site, logic
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, contents, cube
from tunemerge.installed.tables import take_out
from tunemerge.library import nodes, reader
from tunemerge.util.errors import InputError

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
EXACT = replace(GRID, kind="Equality")
ROWS = [(64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0)]
SIZE = (900, 800, 1, 700)


@pytest.fixture
def site(cli, tmp_path):
    return Site(cli, tmp_path)


def ban(site, kernel, *options, status=0):
    return site.cli("apply", site.library, site.output, "--ban", kernel, *options, status=status)


def depths_in(folder):
    parts = [reader.read_library(path) for path in folder.glob("*.dat") if "Mapping" not in path.name]
    return {part.solution(index)["sizeMapping"]["depthU"] for part in parts for index in part.packed}


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize("header", [GRID, CLASSIC])
@pytest.mark.parametrize("key", ["index", "name", "pattern"])
def test_a_banned_kernel_is_in_no_table_and_has_no_record(site, header, layout, key):
    site.install(
        logic(header, *ROWS), logic(replace(header, kind="Equality"), (32, DEEP, 5.0)), options=["--layout", layout]
    )
    (record,) = site.records(header, 64, library=site.library)
    assert "taken out of 1 file" in ban(site, record.get(key, "*x128_*"))
    assert 128 not in depths_in(site.output)
    assert site.depths(header, 32, 64, 4096) == [64, 64, 32]
    assert sorted(site.rows("m", "outcome")) == [(32, "removed"), (64, "removed")]
    site.cli("check", site.output)


def test_a_ban_covers_other_launch_settings_and_parts_and_lasts_over_an_update(site):
    files = [logic(GRID, *ROWS, (8, DEEP | {"GlobalSplitU": 2}, 5.0)), logic(replace(GRID, cu_count=80), *ROWS)]
    site.install(*files)
    ban(site, site.index(GRID, 64))
    assert 128 not in depths_in(site.output)
    assert "Check before" not in site.cli("apply", site.library, site.output)
    site.update(logic(GRID, *ROWS[::-1]))
    site.cli("apply", site.library, site.output)
    assert 128 not in depths_in(site.output)


@pytest.mark.slow
def test_no_result_brings_a_banned_kernel_back_and_the_record_keeps_its_lines(site):
    site.install(logic(GRID, *ROWS))
    site.apply_files(written.tunableop([(cube(512), 0, 5.0)], "gfx942"))
    assert "To tune again: 1 size" in ban(site, 0)
    site.apply_files(written.search(SIZE, [(1, 9.0), (0, 5.0), (2, 6.0)]), is_fresh=False)
    site.apply(logic(EXACT, (256, DEEP | {"GlobalSplitU": 2}, 9.0), (256, SHALLOW, 8.0)), is_fresh=False)
    assert (site.depths(GRID, SIZE, 256), 128 in depths_in(site.output)) == ([32, 32], False)
    record = site.output / "tuning.csv"
    record.write_text("".join(line for line in record.read_text().splitlines(True) if not line.startswith("ban")))
    site.cli("apply", site.library, site.output)
    assert site.depths(GRID, 512) == [128]


@pytest.mark.parametrize("header", [GRID, CLASSIC])
def test_a_ban_that_leaves_a_call_with_no_kernel_is_refused(site, header):
    site.install(logic(header, (64, DEEP, 50.0), (1024, {"AssertSummationElementMultiple": 8}, 50.0)))
    ban(site, site.index(header, 1024))
    before = contents(site.output)
    for options in ([], ["--fresh"]):
        assert "with no kernel" in ban(site, site.index(header, 64), *options, status=1)
    assert contents(site.output) == before


def test_hipblaslt_needs_no_table_for_a_call_that_some_solution_accepts(site):
    site.install(logic(EXACT, *ROWS[:2]))
    assert "no table serves it now" in ban(site, site.index(EXACT, 64))
    assert "with no kernel" in ban(site, site.index(EXACT, 1024), status=1)


def test_a_ban_that_matches_nothing_is_refused_and_one_architecture_may_be_chosen(site):
    other = replace(GRID, architecture="gfx90a")
    site.install(logic(GRID, *ROWS), logic(other, *ROWS))
    for kernel in ("999", "Cijk_none"):
        assert "has no such solution" in ban(site, kernel, status=1)
    ban(site, "*x128_*", "--architecture", "gfx90a")
    assert (site.depths(GRID, 64), site.depths(other, 64)) == ([128], [64])


def test_a_decision_tree_loses_a_banned_kernel_and_a_classifier_cannot():
    trees = [{"tree": [], "value": nodes.single_node(index)} for index in (1, 2)]
    forest = {"type": "DecisionTree", "trees": trees, "nullValue": nodes.single_node(1)}
    assert (take_out(forest, {1}, ""), nodes.indices_in(forest)) == (True, [2])
    assert not take_out(forest, {2}, "")
    with pytest.raises(InputError, match="trained model"):
        take_out({"type": "MLPClassification", "table": [1, 2]}, {1}, "")
