"""An engineer's jobs, done in a browser."""

import base64
import csv
import re

import pytest
from installs import ABSENT, DEEP, Site, logic
from msgspec.structs import replace
from pages import assert_is_in_order, copied_holds, differences, found, sizes
from playwright.sync_api import expect
from reviews import change, entry

import example_data as made
from helpers import CLASSIC, LITE, NAME, cube, ledger_of, night_here, put, tuned
from tunemerge.merging.ledger import KernelNote, Reason, Remark, Swap
from tunemerge.report.write import write_reports
from tunemerge.review.records import Review
from tunemerge.util.errors import InputError

pytestmark = pytest.mark.slow

HOSTILE = "=cmd|'x'</script><img src=x onerror=alert(1)>[a](b)*_@team"


def test_a_night_with_nothing_in_it_has_a_working_page(tmp_path, open_report):
    write_reports(Review(), tmp_path)
    page = open_report(tmp_path)
    assert_is_in_order(page)
    assert (page.inner_text(".sentence"), found(page, "8x8")) == ("Ready.\nNo logic changed.", [])


def test_names_stay_text(tmp_path, open_report):
    swap = Swap("kold", "knew", 1, {HOSTILE: (HOSTILE, "")})
    row = entry(1, "replaced", 2, 1, HOSTILE, reason=HOSTILE, cause=Reason.FORCED)
    hostile = change([row], HOSTILE, kernels_added=[KernelNote("k", 0, HOSTILE, "")], swaps=[swap])
    write_reports(Review(changes=[hostile], skipped=[HOSTILE], notes=[HOSTILE]), tmp_path)
    for name in ("sizes.csv", "files.csv"):
        assert next(csv.DictReader((tmp_path / name).read_text().splitlines()))["file"] == f"'{HOSTILE}"
    summary = (tmp_path / "summary.md").read_text()
    assert not any(markup in summary for markup in ("<img", "[a](b)", "@team", "cmd|"))
    page = open_report(tmp_path)
    page.click("#losses td a")
    assert page.get_attribute("#rows .path", "title") == page.inner_text("#skipped p") == HOSTILE
    assert page.inner_text("#row dd") == differences(page)[1][0] == HOSTILE


def test_a_size_is_found_as_people_type_it(tmp_path, open_report):
    own = [(4096, 4096, 1, 4096), (4096, 4096, 1, 64), (4096, 4096, 8, 32), (4096, 64, 1, 4096), (64, 4096, 1, 4096)]
    rows = [entry(size, "replaced", 50, 50.61748, f"night/node{at}/x.yaml") for at, size in enumerate(own)]
    ranged = change([entry((1, 8, 16, -1, 1, 1, 5, 7))], "range.yaml", "Range")
    write_reports(Review(changes=[change(rows, "gfx942/Equality/a_HHS.yaml"), ranged]), tmp_path)
    page = open_report(tmp_path)
    spelt = sizes(page)
    assert spelt[0] == "4096x4096x1x4096" and spelt[5] == "1..8x16..x1..1x5..7"
    page.locator("#rows tbody tr").nth(1).select_text()
    copied = page.evaluate("getSelection().toString()")
    searches = {
        (0, 1, 2): ["4096x4096", "4096 4096", "4096 \u00d7 4096", "4096X4096x", "[4096, 4096", "m=4096 n=4096"],
        (0,): [spelt[0], "[4096, 4096, 1, 4096]", "4096,4096,4096", "(4096, 4096, 1, 4096, 64, 64, 64, 64)"],
        (1,): [copied, (tmp_path / "sizes.csv").read_text().splitlines()[2], "-m 4096 -k 64", "NODE1 hhs 4096"],
        (2,): ["4096x4096x8", "hhs 4096x4096x32"],
        (4,): ["64 4096", "gfx942/Equality/a_HHS.yaml [64, 4096, 1, 4096] +1.2%"],
        (1, 3, 4): ["64 hhs"],
        (5,): [spelt[5], "4x9000x1x6", "[1, 8, 16, -1, 1, 1, 5, 7]"],
        (): ["409x4096", "4096x4096x64x1", "9x16"],
    }
    for numbers, texts in searches.items():
        for text in texts:
            assert found(page, text) == [spelt[at] for at in numbers], text
    assert page.inner_text("#shown") == "No rows with M = 9, N = 16"
    assert "+1.23%" in copied  # 1.23496, which would be 1.24 if it were rounded twice


def test_back_restores_the_filter_with_its_rows(tmp_path, open_report):
    long_name = "Equality/aquavanjaram_Cijk_Ailk_Bljk_F8NB8NS_BH_BiasSHB_HAS_SAB_SABV_SCD_SAV_UserArgs.yaml"
    rows = [entry(side, "replaced", 50, 40 + side) if side % 2 else entry(side) for side in range(1, 251)]
    rows[0] = replace(rows[0], remarks=(Remark.RIVAL_ELSEWHERE.made(f"some/other/folder/{long_name}"),))
    write_reports(Review(changes=[change(rows, long_name)]), tmp_path)
    page = open_report(tmp_path)
    assert_is_in_order(page)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 3
    figure = base64.b64decode(page.locator("figure img").nth(1).get_attribute("src").split(",")[1]).decode()
    low, middle, high = map(int, re.findall(r">(\d+)</text>", figure)[:3])
    assert middle / low == high / middle  # figures, whose units differ, lie on a logarithmic axis
    page.click("#next")
    assert sizes(page)[0] == "101x101x1x101"
    page.locator("#rows tbody tr").last.scroll_into_view_if_needed()
    for always_seen in ("#filter", "#shown", "#rows th:has-text('delta')"):
        expect(page.locator(always_seen)).to_be_in_viewport(ratio=1)
    for first in ("1x1x1x1", "249x249x1x249"):
        page.click("#rows th:has-text('delta')")
        assert sizes(page)[0] == first
    page.select_option("#show", "added")
    page.locator("#filter").press_sequentially("24x24")
    page.goto("about:blank")
    steps = [("24x24", "added", "1 row with"), ("", "added", "1 to 100 of 125"), ("", "", "1 to 100 of 250")]
    for search, group, shown in steps:
        page.go_back()
        expect(page.locator("#shown")).to_contain_text(shown)
        assert (page.input_value("#filter"), page.input_value("#show")) == (search, group)


def test_a_hold_from_the_page_makes_the_flag_go(tmp_path, open_report):
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, (8, 4))], [(cube(1024), 0, 90.0)]), tmp_path / "base" / NAME)
    for node, speed in (("node1", 20.0), ("node2", 19.0)):
        kernels = [made.kernel(CLASSIC, (1, 1)), made.kernel(CLASSIC, (8, 4))]
        rows = [((4, 8192, 3, 8192), 0, speed), (cube(1000), 1, speed)]
        put(made.logic(CLASSIC, kernels, rows), tmp_path / "night" / node / NAME)
    night_here(tmp_path)
    release = tmp_path / "results/current"
    page = open_report(release / "reports")
    assert re.fullmatch(rf"Release {release.resolve().name}, on base \w{{12}} \(1 file\)", page.title())
    page.click("#verdict a:has-text('flagged')")
    expect(page.locator(".cause h3")).to_be_in_viewport()
    assert "added row 4x8192x3x8192" in page.inner_text(".cause h3")
    setting = copied_holds(page, "#flags")
    page.click(".cause h3 a")
    assert sizes(page) == ["4x8192x3x8192"] * 2

    night_here(tmp_path, **setting)
    page = open_report(release / "reports")
    assert page.inner_text(".sentence").startswith("Ready.")
    assert list(ledger_of(release)["outcome"]).count("added") == 1
    page.click("#rejected tr:has-text('held back') a")
    assert sizes(page) == ["4x8192x3x8192"] * 2


def test_a_failed_gate_leads_to_the_kernels_and_to_holds_that_pass_it(tmp_path, open_report):
    """The old kernel lies in another file than the row that takes its size."""
    many = {f"Option{at:03}": at + 1 for at in range(60)}
    put(tuned(64, 128, header=replace(LITE, kind="GridBased"), **many), tmp_path / "base/GridBased" / NAME)
    put(tuned(512, header=LITE), tmp_path / "base/Equality" / NAME)
    rows = [(cube(64), 0, 40.0), (cube(128), 0, 49.0)]
    put(made.logic(LITE, [made.kernel(LITE, (1, 1), DepthU=32)], rows), tmp_path / "night" / NAME)
    settings = {"merge": {"policy": "forced"}, "gates": {"max_loss": 0.05}}
    with pytest.raises(InputError):
        night_here(tmp_path, **settings)
    page = open_report(tmp_path / "results/rejected/reports")
    assert page.title().startswith("Rejected release")
    assert_is_in_order(page)
    page.click("#verdict a:has-text('slower')")
    page.click("#losses tr:has-text('-20.00%') a")
    tile, *parameters = differences(page)
    assert tile[0] == "tile" and tile[1].endswith("x64") and tile[2].endswith("x32")
    assert parameters[0] == ["DepthU", "64", "32"] and parameters[-1] == ["Option059", "60", "absent"]
    own = copied_holds(page, "#row")
    page.keyboard.press("Escape")
    assert copied_holds(page, "#losses") == own
    assert "Sizes that got slower: 1" in night_here(tmp_path, **settings, **own)


def test_a_fitted_release_and_an_applied_folder_lead_to_the_rows_that_wait(tmp_path, cli, open_report):
    site = Site(cli, tmp_path)
    site.install(logic(LITE, (64, {}, 50.0), (128, DEEP, 50.0)))
    site.apply(logic(LITE, (64, DEEP, 40.0), (256, ABSENT, 60.0)), options=["--force_merge", "true"])
    fit = {"fit": "installed", "target": "tensilelite-7.1"}
    night_here(tmp_path, base="source", compile=fit, merge={"policy": "forced"})
    for folder, has_holds in (("results/current", True), ("tuned", False)):
        page = open_report(tmp_path / folder / "reports")
        assert_is_in_order(page)
        page.click("#verdict li:has-text('Live now') a")
        page.click("#fitted a:has-text('wait')")
        assert sizes(page) == ["256x256x1x256"]
        assert page.locator("#losses .paste").count() == has_holds
        page.click("#losses td a")
        tile, depth, *_ = differences(page)
        assert tile[2].endswith("x128") and depth[1:] == ["64", "128"]
