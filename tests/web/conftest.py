"""Real Chromium, for the tests of the page."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import need

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = need("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or the page breaks its own Content-Security-Policy."""
    tab, faults = browser.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    yield tab
    tab.close()
    assert faults == []
