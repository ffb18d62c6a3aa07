import shutil
from pathlib import Path

import pytest

from proctor.render import render

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


# Playwright keeps an event loop on this thread while it is open, so it must not outlive the module.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a report's page. The test fails if the page logs an error or asks for anything but its own file."""
    page = browser.new_context(offline=True).new_page()
    page.set_default_timeout(15_000)
    path = Path("report.html").resolve()
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url))

    def visit(report, fragment=""):
        """`report` may be the text of a page, which several tests can then share."""
        path.write_text(report if isinstance(report, str) else "".join(render(report, "html")), encoding="utf-8")
        page.goto(path.as_uri() + fragment)
        return page

    yield visit
    page.context.close()
    assert trouble == []
