"""A real Chromium for the review pages. `conftest.py` loads the fixture."""

import asyncio
import os
import shutil

import pytest

from servers import bearer

PHONE = {"width": 390, "height": 844}
PROGRAM = (
    os.environ.get("NOTETREE_TEST_BROWSER")
    or shutil.which("chromium")
    or shutil.which("chromium-browser")
)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """Start one Chromium for all tests of this process. Give the browser and Playwright's loop.

    Playwright marks its event loop as running in this thread, and `asyncio.run` would then refuse
    to work in other tests. So the mark is set only while a test uses the browser.
    """
    # Imported only now, so that the other tests start without it.
    from playwright.sync_api import sync_playwright

    if not PROGRAM:
        pytest.skip("there is no Chromium on PATH, and NOTETREE_TEST_BROWSER names none")
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env["HOME"] = str(tmp_path_factory.mktemp("browser"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=PROGRAM, args=["--disable-quic"], env=env
        )
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)
        browser.close()


@pytest.fixture
def page(data, chromium):
    """Give a tab in a new browser profile, with no cookies, storage or cache.

    The test fails if a page opens a dialog or breaks its security policy.
    """
    browser, loop = chromium
    asyncio._set_running_loop(loop)
    try:
        # `context.new_page()` opens a second tab with the same session.
        with browser.new_context() as context:
            trouble = []
            context.on("dialog", lambda dialog: trouble.append(dialog.message))
            context.on(
                "console",
                lambda message: "Security Policy" in message.text and trouble.append(message.text),
            )
            yield context.new_page()
    finally:
        asyncio._set_running_loop(None)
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
    """Return whether `page` needs no sideways scrolling."""
    return page.locator("html").evaluate("root => root.scrollWidth == root.clientWidth")
