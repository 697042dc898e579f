import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright

from helpers import cube
from tunemerge.analysis.review import Review
from tunemerge.merging.ledger import Entry, FileChange, KernelNote, Proof
from tunemerge.report.write import write_reports

HOSTILE = "=cmd|'x'</script><img src=x onerror=alert(1)>[a](b)*_@team"


def change(entries, path="a.yaml", **more):
    return FileChange(
        path=path,
        architecture="gfx942",
        kind="Equality",
        status="changed",
        entries=entries,
        rows=(1, 1),
        solutions=(1, 1),
        **more,
    )


def entry(side, outcome, old, new, source="node1/x.yaml"):
    proof = None if old is None or outcome == "derived" else Proof.of(False, old, new)
    return Entry(cube(side), outcome, "why", source, old, new, "kold", "knew", proof)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    context, problems = browser.new_context(offline=True), []

    def visit(folder):
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto((folder / "report.html").as_uri())
        return page

    yield visit
    context.close()
    assert problems == []


def test_unmeasured_and_derived_rows_never_count_as_gains(tmp_path):
    entries = [
        *(entry(1, "replaced", 10, 40), entry(2, "replaced", 10, 10 / 4 * 1.21), entry(3, "replaced", 0, 90)),
        *(entry(4, "derived", 1, 90), entry(5, "rejected", 1, 90), entry(6, "replaced", float("inf"), 90)),
    ]
    headline = write_reports(Review(changes=[change(entries)]), tmp_path)
    assert "Sizes that got slower: 1" in headline[0]
    assert "2 measured replacements: +10.00% (geometric mean)" in "\n".join(headline)


def test_sources_are_compared_where_they_share_a_size(tmp_path):
    entries = [
        entry(1, "added", None, 60, "night/node1/a/x.yaml"),
        entry(1, "rejected", None, 50, "night/node2/b/x.yaml"),
    ]
    write_reports(Review(changes=[change(entries)]), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<td>node2</td>" in page
    assert "lie 20.0% apart" in page


def test_names_stay_text(tmp_path, open_report):
    hostile = change([entry(1, "replaced", 2, 1, HOSTILE)], HOSTILE, kernels_added=[KernelNote("k", 0, HOSTILE, "")])
    write_reports(Review(changes=[hostile], skipped=[HOSTILE], notes=[HOSTILE]), tmp_path)
    for name in ("sizes.csv", "files.csv"):
        assert next(csv.DictReader((tmp_path / name).read_text().splitlines()))["file"] == f"'{HOSTILE}"
    summary = (tmp_path / "summary.md").read_text()
    assert not any(markup in summary for markup in ("<img", "[a](b)", "@team", "cmd|"))
    page = open_report(tmp_path)
    assert page.inner_text("#rows tbody td") == page.inner_text("#verdict li") == HOSTILE


def test_the_ledger_sorts_and_filters_offline(tmp_path, open_report):
    entries = [
        entry(side, "replaced" if side % 2 else "added", 50 if side % 2 else None, 40 + side) for side in range(1, 251)
    ]
    write_reports(Review(changes=[change(entries)]), tmp_path)
    page = open_report(tmp_path)

    def sides():
        return [int(text) for text in page.locator("#rows tbody td:nth-child(3)").all_inner_texts()]

    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 3
    page.click("#next")
    assert sides() == list(range(101, 201))
    for first in ([1, 3], [249, 247]):
        page.click("#rows th:has-text('delta')")
        assert sides()[:2] == first
    page.select_option("#outcome", "added")
    assert page.inner_text("#shown") == "1 to 100 of 125"
    page.fill("#filter", "NODE1 24")
    assert sides() == [24]


def test_a_huge_ledger_gives_a_small_page_with_the_worst_loss_in_it(tmp_path, open_report):
    entries = [
        entry(side, "replaced", 50.0, 50 + side / 7919, f"node{side % 2000}/x.yaml") for side in range(1, 300_000)
    ]
    write_reports(Review(changes=[change([*entries, entry(777_777, "replaced", 50.0, 49.999)])]), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert (tmp_path / "summary.md").stat().st_size < 10_000
    page = open_report(tmp_path)
    page.fill("#filter", "777777")
    assert page.inner_text("#shown") == "1 to 1 of 1"
