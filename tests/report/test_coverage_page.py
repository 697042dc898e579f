"""The page of `coverage`, in a browser."""

import pytest
from pages import assert_is_in_order
from playwright.sync_api import expect
from tuned_folders import SMALL, TunedSite, log_of

HOSTILE = "</script><img/src=x/onerror=alert(1)>"
LOG = log_of({32: 2, 20: 5, 8: 3}) + log_of({8: 1, 16: 1}, m=256)


@pytest.fixture
def site(cli, tmp_path):
    site = TunedSite(cli, tmp_path)
    site.tune(site.line(32, SMALL, 2), site.line((17, 32), SMALL, 1.25))
    return site


@pytest.fixture
def visit(site, open_report):
    def visit(log, library=None):
        site.coverage(log, "--html", site.folder / "page.html", library=library)
        return open_report(site.folder, "page.html")

    return visit


def shapes(page):
    return page.locator(".shape > summary strong").all_inner_texts()


def titles(page, marks):
    return page.locator(".shape").first.locator(marks).evaluate_all("all => all.map(each => each.title)")


@pytest.mark.slow
def test_a_shape_is_shown_over_its_tokens_before_and_after(site, visit):
    page = visit(LOG)
    assert shapes(page) == ["512x*x1x512", "256x*x1x512"]
    assert titles(page, ".install .block") == ["n=8..32: near 64x64 (0)"]
    after = ["n=8..8: near 64x64 (0)", "n=20..20: range 32x32 (1)", "n=32..32: exact 32x32 (1)"]
    assert titles(page, ".kernels .block") == after
    assert titles(page, ".speedup .measured") == ["n=32: 2.00x measured"]
    assert titles(page, ".speedup .estimated") == ["n=20..20: 1.25x estimated"]
    summary = page.locator(".shape > summary").first.inner_text()
    assert all(fact in summary for fact in ("(estimated)", "70% tuned", "about 1.25x, measured for 20%"))
    assert site.cli.out.splitlines()[1].split()[-2:] == ["1.25x", "20%"]
    assert page.inner_text("#gain .headline") in site.cli.out
    assert page.inner_text("#next pre").startswith("tunemerge tune ")


def test_an_install_has_no_before_and_no_gain(site, visit):
    page = visit(LOG, site.library)
    assert titles(page, ".kernels .block") and not page.locator(".install, .speedup, #gain").count()


@pytest.mark.slow
def test_the_filter_takes_sizes_shapes_and_words_and_is_kept_in_the_address(visit):
    page = visit(LOG)
    for text, count in {"256x*x1x512": 2, "n=8": 2, "512x20x512": 1, "range": 1, "hhs m=512": 3}.items():
        page.fill("#filter", text)
        expect(page.locator("#shown")).to_contain_text(f"{count} distinct call")
    page.fill("#filter", page.inner_text(".shape > summary"))
    assert shapes(page) == ["512x*x1x512"] and "passed over" in page.inner_text("#shown")
    page.fill("#filter", "hhs m=512")
    page.select_option("#show", "changed")
    page.reload()
    expect(page.locator("#shown")).to_contain_text("2 distinct calls in 1 shape")
    page.select_option("#show", "untuned")
    assert page.locator("tbody td:first-child").all_inner_texts() == ["512x8x1x512"]
    page.fill("#filter", "nothing")
    assert (page.inner_text("#shown"), shapes(page)) == ("No call fits the search under the filter “untuned”.", [])


def test_it_works_by_keyboard(visit):
    page = visit(log_of(dict.fromkeys(range(1, 31), 1)) + log_of({8: 1}, m=256))
    page.keyboard.press("Tab")
    page.keyboard.type("m=512")
    assert shapes(page) == ["512x*x1x512"]
    for key in ("Tab", "Tab", "Tab", "Enter"):  # the choice, the shape, and its calls
        page.keyboard.press(key)
    expect(page.locator("tbody tr:visible")).to_have_count(20)
    for _ in range(22):  # the table, each name, and the button
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr:visible")).to_have_count(30)
    expect(page.locator("tbody summary").nth(20)).to_be_focused()


@pytest.mark.slow
def test_it_fits_each_screen(site, on_both_screens):
    site.coverage(LOG, "--html", site.folder / "page.html")
    for page in on_both_screens(site.folder, "page.html"):
        assert_is_in_order(page)
        assert page.locator(".lane.speedup").bounding_box()["width"] > 250


def test_only_some_of_many_shapes_are_drawn_and_all_can_be_found(visit):
    page = visit("m,n,k\n" + "".join(f"{side},{side},{side}\n" for side in range(1, 101)))
    assert len(shapes(page)) == 30
    page.click("#shapes > .more")
    assert len(shapes(page)) == 60
    page.fill("#filter", "1x1x1x1")
    assert shapes(page) == ["1x1x1x1"]


def test_a_logs_text_stays_text(visit):
    page = visit(f"m,n,k,activation\n8,8,8,{HOSTILE}\n")
    assert HOSTILE in page.inner_text(".shape > summary") and not page.locator("img").count()
