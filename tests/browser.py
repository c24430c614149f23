"""A real Chromium for the review pages. `conftest.py` loads the fixture."""

import os
import shutil

import pytest

from servers import bearer

PHONE = {"width": 390, "height": 844}


@pytest.fixture
def page(data):
    """Give a browser tab. The test fails if a page opens a dialog or breaks its security policy."""
    # Imported only now, so that the other tests start without it.
    from playwright.sync_api import sync_playwright

    if not (
        program := os.environ.get("NOTETREE_TEST_BROWSER")
        or shutil.which("chromium")
        or shutil.which("chromium-browser")
    ):
        pytest.skip("there is no Chromium on PATH, and NOTETREE_TEST_BROWSER names none")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        # `context.new_page()` opens a second tab with the same session.
        context, trouble = browser.new_context(), []
        context.on("dialog", lambda dialog: trouble.append(dialog.message))
        context.on(
            "console",
            lambda message: "Security Policy" in message.text and trouble.append(message.text),
        )
        yield context.new_page()
        browser.close()
    assert trouble == []


def token(role="admin"):
    return bearer(role)["Authorization"].split()[1]


def sign_in(page, url, role="admin"):
    page.goto(url)
    page.get_by_label("Token").fill(token(role))
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def fits_the_screen(page):
    return page.locator("html").evaluate("root => root.scrollWidth == root.clientWidth")
