"""The section on earlier nights, in a browser."""

import pytest
from nightly import NEW, OLD, THIRD, Nightly

from helpers import LITE
from tunemerge.gemm.kind import Kind
from tunemerge.report.write import write_reports
from tunemerge.review.nights import AcrossNights, BacklogRow, OpenRow, State, Totals
from tunemerge.review.records import Review

HOSTILE = "=x</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def third_night(tmp_path_factory):
    base = (256, OLD, 0.0), (512, OLD, 2000.0), (1024, OLD, 100.0)
    tree = Nightly(tmp_path_factory.mktemp("nights"), *base, header=LITE)
    for rows in ([(256, NEW, 2500.0), (1024, NEW, 110.0)], [(512, NEW, 0.0), (2048, THIRD, 5.0)], [(1024, OLD, 132.0)]):
        tree.night(*rows)
        tree.commit()
    return tree.release / "reports"


def lines(page, table):
    return [line.split("\t") for line in page.locator(f"{table} tbody tr").all_inner_texts()]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_the_backlog_and_the_plots_are_reached_and_fit_the_screen(third_night, open_report, width):
    page = open_report(third_night)
    page.set_viewport_size({"width": width, "height": 720})
    page.click("nav a[href='#nights']")
    assert "Rows still open from 2 earlier nights: 1 unproven, 1 undecided." in page.inner_text("#nights")
    rows = [[cell.strip() for cell in line[:3]] for line in lines(page, "#backlog")]
    assert rows == [["1", "unproven", "256x256x1x256"], ["2", "undecided", "512x512x1x512"]]
    assert page.eval_on_selector_all("#nights img", "all => all.map(each => each.naturalWidth > 0)") == [True] * 3
    page.click("#nights summary")
    totals = [(line[0], line[1], line[2], line[5], line[-1]) for line in lines(page, "#night-totals")]
    assert totals == [("tonight", "0", "1", "+20.00%", "3"), ("2", "1", "0", "", "3"), ("1", "0", "2", "+10.00%", "2")]
    edges = "all => all.map(each => each.getBoundingClientRect().right + scrollX)"
    assert max(page.eval_on_selector_all("#nights > *, #nights img, #night-totals", edges)) <= width
    assert page.eval_on_selector("#nights", "section => section.scrollWidth <= section.clientWidth")


@pytest.mark.slow
def test_a_long_backlog_is_cut_and_its_names_stay_text(tmp_path, open_report):
    totals = Totals(**dict.fromkeys(Totals.__struct_fields__, 0) | {"kernels": None})
    rows = [OpenRow((side, 8, 1, 8), "ka", "kb", State.FLAGGED, HOSTILE, "") for side in range(1, 31)]
    backlog = [BacklogRow(HOSTILE, Kind.EQUALITY, row, 1, "") for row in rows]
    nights = AcrossNights([*((number, totals) for number in range(1, 400)), (None, totals)], backlog)
    write_reports(Review(nights=nights), tmp_path)
    page = open_report(tmp_path)
    assert "10 more lines in backlog.csv" in page.inner_text("#backlog")
    assert lines(page, "#backlog")[0][-1].strip() == HOSTILE
    assert (tmp_path / "backlog.csv").read_text().count(f"'{HOSTILE}") == 60


def test_a_first_night_has_no_such_section(tmp_path, open_report):
    tree = Nightly(tmp_path, (256, OLD, 0.0))
    tree.night((256, NEW, 2500.0))
    assert open_report(tree.release / "reports").locator("#nights, a[href='#nights']").count() == 0
