"""The report on a laptop's screen and on a phone's. Most tests share one night."""

import pytest
from installs import ABSENT, DEEP, Site, logic
from msgspec.structs import replace
from pages import assert_is_in_order, copied_holds, differences, found, sizes
from playwright.sync_api import expect
from reviews import change, entry
from tuned_folders import SMALL, TunedSite

import example_data as made
from helpers import CLASSIC, LITE, NAME, cube, ledger_of, night_here, put, tuned
from tunemerge.merging.ledger import Reason, Swap
from tunemerge.report.write import write_reports
from tunemerge.review.records import Review

pytestmark = pytest.mark.slow

LONG = "aquavanjaram/gfx942/Equality/aquavanjaram_Cijk_Alik_Bljk_F8NB8NS_BH_BiasSHB_HAS_SAB_SABV_SCD_SAV_UserArgs.yaml"
SLOWER, CAUSE = "64x64x1x64", "4x8192x3x8192"


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """It has a loss, a flag, a ban, a source that reads high, a workload, and 22 inputs that are skipped."""
    folder = tmp_path_factory.mktemp("night")
    turned, twice_turned = made.header(TransposeA=True), made.header(TransposeA=True, TransposeB=True)
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, (8, 4))], [(cube(1024), 0, 90.0)]), folder / "base" / NAME)
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, (1, 1))], [((4, 8192, 3, 8192), 0, 20.0)]), folder / "night/a" / NAME)
    unstaggered = {"StaggerU": 0, "StaggerUStride": 0}
    put(logic(turned, (64, unstaggered, 50.0), (512, ABSENT, 50.0)), folder / "base" / LONG)
    put(logic(turned, (64, {"StaggerU": 16, "StaggerUStride": 512}, 40.0)), folder / "forced" / LONG)
    sides = range(2048, 2432, 64)
    put(tuned(*sides, header=twice_turned), folder / "base/tt.yaml")
    put(tuned(*sides, header=twice_turned, speed=54.0), folder / "night/hot/tt.yaml")
    for node in range(21):
        put(tuned(2048, 2112, header=twice_turned, speed=50_000.0 + 99 * node), folder / f"night/n{node}/tt.yaml")
    (folder / "night/cut.yaml").write_bytes((folder / "base/tt.yaml").read_bytes()[:2000])
    (folder / "calls.csv").write_text("m,n,batch,k\n4,8192,3,8192\n")
    night_here(
        folder,
        partials=["night", {"path": "forced", "policy": "forced"}],
        on_bad_input="skip",
        workload="calls.csv",
        ban=[{"where": ABSENT, "reason": "wrong results"}],
        hold=[{"size": [1, 2, 3, 4], "reason": "matches nothing"}],
    )
    return folder / "results/current/reports"


@pytest.fixture
def page(night, on_each_screen):
    return on_each_screen(night)


def is_wholly_in_sight(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"]


def has_the_focus(page, selector):
    return page.locator(selector).evaluate("each => each.contains(document.activeElement)")


def test_the_verdict_has_what_decides_and_the_rest_is_below_in_whole_sentences(page):
    deciding = [line.split()[0] for line in page.locator("#verdict li").all_inner_texts()]
    assert deciding == ["The", "Flagged:"] and "needs new code objects" in page.inner_text("#verdict li")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    overview = page.inner_text("#overview")
    assert "Removed: its kernel is banned (1 row)." in overview and "50.0% (was 0.0%) of the calls" in overview
    assert "Efficiency of the 1 row measured against another kernel: -20.00%." in overview
    assert page.inner_text("#notes code") == "ban"
    assert_is_in_order(page)


def test_skipped_inputs_have_their_number_cause_rows_and_remedy(page):
    page.click("#verdict a:has-text('Inputs that were skipped: 22')")
    expect(page.locator("#skipped")).to_be_in_viewport(ratio=1)
    units, cut = page.locator("#skipped .cause").all_inner_texts()
    assert all(words in units for words in ("21 inputs, with 42 rows", "units differ", "to do: Give efficiency_scale"))
    assert cut.startswith("1 input, with an unknown number of rows")
    page.click("#skipped summary")
    expect(page.locator("#skipped li:visible")).to_have_count(21)


def test_a_size_is_found_with_the_pages_words_and_by_its_hold(page):
    page.click("#losses summary")
    pasted = {
        CAUSE: [page.inner_text(".cause h3:has(a)"), page.inner_text("#flags pre")],
        SLOWER: [page.inner_text("#losses tbody tr"), page.inner_text("#losses pre")],
        "512x512x1x512": [page.inner_text("#overview li:has-text('[512, 512')")],
    }
    for size, texts in pasted.items():
        for text in texts:
            assert found(page, " ".join(text.split())) == [size], text
    assert found(page, f"the row {SLOWER}.") == [SLOWER]
    assert "passed over: the row" in page.inner_text("#remarks")
    assert found(page, "Rows 1 to 100 of 250 with M = 64, N = 64") == [SLOWER]
    assert found(page, f'{{file: "{LONG}", reason: slow}}') == [SLOWER, "512x512x1x512"]
    assert found(page, "no such words") == [] and is_wholly_in_sight(page, "#filter")


def test_a_search_names_the_filter_that_hides_its_rows(page):
    page.select_option("#show", "slower")
    assert found(page, CAUSE) == []
    assert page.inner_text("#shown").endswith("under the filter “Slower”")
    page.click("#remarks p:has-text('hides 1 row') a")
    assert sizes(page) == [CAUSE]


def test_a_flagged_size_is_found_and_leads_to_its_cause(page):
    flagged = page.locator(f"#flags .cause:has(h3:has-text('{CAUSE}')) td:nth-child(2)").last.text_content()
    assert found(page, flagged) == []
    assert page.inner_text("#shown").startswith("No rows and 1 flagged size with")
    expect(page.locator("#flagged-sizes")).to_be_in_viewport(ratio=1)
    assert "times as slow" in page.inner_text("#flagged-sizes")
    page.click("#flagged-sizes a")
    assert sizes(page) == [CAUSE]


def test_a_link_in_the_bar_keeps_the_search(page):
    found(page, SLOWER)
    page.click("nav a:has-text('Totals')")
    for _ in ("as it is", "after a reload"):
        expect(page.locator("#totals h2")).to_be_in_viewport()
        expect(page.locator("#filter")).to_have_value(SLOWER)
        page.reload()
    page.click("nav a:has-text('Ledger')")
    assert sizes(page) == [SLOWER]


def test_the_comparison_has_each_kernels_own_values_and_says_what_it_leaves_out(page):
    page.click("#losses td a")
    assert differences(page)[1:] == [["StaggerU", "0", "16"], ["StaggerUStride", "0", "512"]]
    assert "leaves out names, what the build derives" in page.inner_text("#comparison")
    assert all(is_wholly_in_sight(page, part) for part in ("#row", "#differences", "#close", "#row-hold button"))
    assert copied_holds(page, "#row")["hold"][0]["file"] == LONG


def test_the_keyboard_goes_on_from_a_count_a_search_and_a_dialog(page):
    page.press("#verdict a:has-text('slower')", "Enter")
    assert has_the_focus(page, "#losses")
    page.press("#removed a", "Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#show")).to_be_focused()
    page.select_option("#show", "")
    for key in ("Tab", "Enter"):
        found(page, SLOWER)
        page.keyboard.press(key)
        assert has_the_focus(page, "#ledger")
    for link in ("#rows td a", "#losses td a"):
        page.press(link, "Enter")
        page.keyboard.press("Escape")
        page.wait_for_url(lambda address: "row=" not in address)
        expect(page.locator(link)).to_be_focused()


def test_a_ban_and_a_corrected_source_lead_to_their_details(page):
    assert "wrong results): 1 kernel" in page.inner_text("#overview li:has-text('Ban 1')")
    page.click("#verdict a:has-text('gone')")
    page.click("#removed a")
    assert sizes(page) == ["512x512x1x512"] and "its kernel is banned: wrong results" in page.inner_text("#rows tbody")
    page.click("#overview li:has-text('Reading high or low') a")
    expect(page.locator("#corrections h2")).to_be_in_viewport()
    assert "hot" in page.inner_text("#corrections tbody") and "+8.00%" in page.inner_text("#corrections tbody")


@pytest.fixture(scope="module")
def long_ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    rows = [entry(side, "replaced", 50.0, 50 + side / 7919, f"node{side % 2000}/x.yaml") for side in range(1, 60_000)]
    rows += [entry(777_777, "replaced", 50.0, 49.999, new_kernel="kbad")]
    rows += [entry(888_888, "undecided", 50.0, 0, cause=Reason.UNMEASURED)]
    swap = Swap("kold", "kbad", 1, {}, ("8x8x8", "4x4x4"))
    write_reports(Review(changes=[change(rows, swaps=[swap])]), folder)
    return folder


def test_every_row_of_a_long_ledger_is_found_on_a_small_page(long_ledger, on_each_screen):
    assert (long_ledger / "report.html").stat().st_size < 2_000_000
    assert (long_ledger / "summary.md").stat().st_size < 10_000
    page = on_each_screen(long_ledger)
    page.click("#losses td a")
    assert differences(page) == [["tile", "8x8x8", "4x4x4"]]
    page.click("#close")
    assert found(page, "7x7") == ["7x7x1x7"]  # among the smallest changes
    page.click("#rows td a")
    assert "sizes.csv has" in page.inner_text("#row")
    page.go_back()
    page.click("#verdict a:has-text('undecided')")
    assert "tunemerge retune" in page.inner_text("#undecided")
    page.click("#undecided a")
    assert sizes(page) == ["888888x888888x1x888888"] and "50" in page.inner_text("#rows tbody")


def test_a_long_ledger_says_which_sorts_and_counts_are_incomplete(long_ledger, on_each_screen):
    page = on_each_screen(long_ledger)
    page.click("#rows th:has-text('new figure')")
    assert "order is incomplete" in page.inner_text("#remarks") and "40,001 rows" in page.inner_text("#remarks")
    page.click("#rows th:has-text('delta')")
    assert page.inner_text("#remarks") == ""
    found(page, "knew")
    assert "count may be too low" in page.inner_text("#remarks")
    page.select_option("#show", "undecided")
    assert (len(sizes(page)), "too low" in page.inner_text("#remarks")) == (1, False)


def test_a_tuned_folder_leads_with_what_is_live_and_counts_a_waiting_kernel_once(tmp_path, cli, on_both_screens):
    """One row goes into the installed table and one into Equality logic. Both need the same kernel."""
    site = Site(cli, tmp_path)
    site.install(logic(CLASSIC, (64, {}, 50.0), (128, DEEP, 50.0)))
    printed = site.apply(logic(CLASSIC, (64, ABSENT, 60.0), (256, ABSENT, 60.0)))
    assert printed.count("0 sizes live, 1 waiting") == 2 and "held" not in printed
    assert list(ledger_of(site.output)["library"]) == ["held", "held"]
    assert f"    {printed.splitlines()[-1].strip()}" in (site.output / "reports/summary.md").read_text()
    for page in on_both_screens(site.output / "reports"):
        assert page.inner_text("#verdict li").startswith(
            "Live now, with the installed code objects: 0 sizes. Waiting for a rebuild: 2 sizes and 1 kernel."
        )
        assert "1 added (1 waiting)" in page.inner_text("#overview")
        page.click("#use button")
        assert page.evaluate("navigator.clipboard.readText()") == f"export ROCBLAS_TENSILE_LIBPATH={site.output}\n"
        assert len(found(page, "waiting")) == 2
        assert_is_in_order(page)
        page.click("#rows td a")
        assert "held" not in page.inner_text("body")


def test_a_tuned_folders_range_is_found_by_a_size_in_it(tmp_path, cli, on_both_screens):
    site = TunedSite(cli, tmp_path)
    site.tune(site.line(32, SMALL, 2), site.line((17, 31), SMALL, 1.25))
    for page in on_both_screens(site.output / "reports"):
        assert_is_in_order(page)
        assert found(page, "512x20x1x512") == ["512..512x17..31x1..1x512..512"]


def test_a_diff_of_range_rows_fits_and_compares_its_kernels(tmp_path, cli, on_both_screens):
    header, size = replace(LITE, kind="Range"), (1, 4096, 16384, -1, 1, 1, 1024, 8192)
    put(logic(header, (size, {}, 50.0)), tmp_path / "old" / LONG)
    put(logic(header, (size, DEEP, 40.0)), tmp_path / "new" / LONG)
    cli("diff", tmp_path / "old", tmp_path / "new", "--report", tmp_path / "report")
    for page in on_both_screens(tmp_path / "report"):
        assert_is_in_order(page)
        for text in ("8x20000x1x2048", str(list(size)), page.inner_text("#losses tbody tr")):
            assert found(page, text) == ["1..4096x16384..x1..1x1024..8192"], text
        page.click("#rows td a")
        assert ["DepthU", "64", "128"] in differences(page) and is_wholly_in_sight(page, "#row-title")
