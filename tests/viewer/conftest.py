import os
import shutil

import pytest


@pytest.fixture
def page():
    """A browser tab. An error in the page's scripts, or a request to another host, fails the test."""
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    browser_path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--disable-gpu", "--disable-background-networking"]
        )
        tab, faults = browser.new_page(viewport={"width": 1100, "height": 720}), []
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield tab
        browser.close()
    assert not faults
