import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

SCREENS = {"desktop": {"width": 1280, "height": 720}, "phone": {"width": 390, "height": 800}}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def visitor(browser, screen):
    """Opens a folder's report offline. Any error, dialog or request fails the test."""
    context = browser.new_context(offline=True, viewport=screen, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(15_000)
    problems = []

    def visit(folder, name="report.html"):
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto((folder / name).as_uri())
        page.wait_for_selector("#shown:not(:empty)")
        return page

    yield visit
    context.close()
    assert problems == []


@pytest.fixture
def open_report(browser):
    with visitor(browser, SCREENS["desktop"]) as visit:
        yield visit


@pytest.fixture(params=SCREENS)
def on_each_screen(browser, request):
    """As `open_report`, for a test whose folder is made once for both screens."""
    with visitor(browser, SCREENS[request.param]) as visit:
        yield visit


@pytest.fixture
def on_both_screens(browser):
    """Gives a page for each screen in turn, for a test that makes its own folder."""

    def pages(folder, name="report.html"):
        for screen in SCREENS.values():
            with visitor(browser, screen) as visit:
                yield visit(folder, name)

    return pages
