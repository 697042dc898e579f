"""What the tests do with a report in a browser."""

import yaml
from playwright.sync_api import expect


def sizes(page):
    return page.locator("#rows tbody td:nth-child(2)").all_inner_texts()


def found(page, search):
    page.fill("#filter", search)
    return sizes(page)


def differences(page):
    return [line.split("\t") for line in page.locator("#differences tbody tr").all_inner_texts()]


def copied_holds(page, section):
    page.click(f"{section} .paste button")
    expect(page.locator(f"{section} .paste button")).to_have_text("Copied")
    return yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))


def assert_is_in_order(page):
    """Nothing is out of sight to the right, no backtick shows, and each link has its place."""
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert "`" not in page.inner_text("body")
    targets = page.eval_on_selector_all("a", "links => links.map(link => link.hash.slice(1).split('?')[0])")
    assert set(targets) <= {"top", *page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")}
