import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Opens a folder's report offline, on a laptop's screen. Any error, dialog or request fails the test."""
    screen = {"width": 1280, "height": 720}
    context = browser.new_context(offline=True, viewport=screen, permissions=["clipboard-read", "clipboard-write"])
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
