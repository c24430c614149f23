"""The review page, in a real browser where there is one."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from servers import bearer
from support import write

NOTE = "---\ntags: [a]\nowner: Ann\n---\n"
NOTE += "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def token(role="admin"):
    return bearer(role)["Authorization"].split()[1]


@pytest.fixture
def page(data):
    if not (
        program := os.environ.get("NOTETREE_TEST_BROWSER")
        or shutil.which("chromium")
        or shutil.which("chromium-browser")
    ):
        pytest.skip("there is no Chromium on PATH, and NOTETREE_TEST_BROWSER names none")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page, trouble = browser.new_page(), []
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and trouble.append(message.text),
        )
        yield page
        browser.close()
    assert trouble == []


def sign_in(page, url):
    page.goto(url)
    page.get_by_label("Token").fill(token())
    page.keyboard.press("Enter")


def test_a_part_is_approved_by_keyboard_and_just_that_is_in_the_vault(page, muse, serve, here):
    write(here, {"a.md": NOTE, "b.md": "[[a#Route]]\n"})
    api = serve()
    body = f"# Trip\n\n## Way \\{MARKUP}\n\nDrive north.\n\n## Food\n\nBring figs.\n"
    body += f"\n## New\n\n[{MARKUP}](javascript:alert(3))"
    api.propose(
        path="a.md",
        body=body,
        frontmatter={"tags": ["a", "b"], "owner": MARKUP},
        intent=MARKUP,
        labels=[MARKUP],
    )
    sign_in(page, api.origin)
    page.get_by_role("link", name="a.md").click()
    expect(page.locator("blockquote")).to_have_text(MARKUP)
    expect(page.get_by_label("Warnings")).to_contain_text("a#Route")
    assert page.locator("img, script, a[href^=javascript]").count() == 0

    def approve_part():
        for label in ("tags", "Food"):
            page.get_by_label(label, exact=True).press("Space")
        page.keyboard.press("Enter")

    write(here, {"a.md": NOTE.replace("# Trip\n", "# Trip\n\nTyped meanwhile.\n")})
    approve_part()
    expect(page.get_by_role("alert")).to_contain_text("the note has changed since it was viewed")
    approve_part()
    expect(page.get_by_role("status")).to_contain_text("A part of this was approved")
    expect(page.get_by_role("status")).to_contain_text(re.compile("muse:abc|pending"))
    written = re.sub(r"(?m)^(author_kind|knowtation_).*\n", "", (here / "a.md").read_text())
    assert written == NOTE.replace("[a]", "[a, b]").replace("apples", "figs").replace(
        "# Trip\n", "# Trip\n\nTyped meanwhile.\n"
    )


def test_on_a_phone_a_conflict_is_shown_and_discarded_and_the_url_is_set(page, serve, here):
    write(here, {"a.md": NOTE})
    api = serve()
    proposal = api.propose(path="a.md", body=NOTE.replace("north", "east" * 40))
    write(here, {"a.md": NOTE.replace("north", "west")})
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(page.get_by_role("alert")).to_contain_text("Drive west.")
    assert page.locator("html").bounding_box()["width"] == 360
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.get_by_role("button", name="Discard").click()
    expect(page.get_by_role("status")).to_contain_text("Discarded by test:admin")
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Muse URL").fill("http://127.0.0.1:1")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("http://127.0.0.1:1")


def test_another_site_cannot_use_the_session(serve):
    api = serve()
    proposal, review = api.propose(body="x"), f"{api.origin}/review"
    del api.headers["Authorization"]
    assert (
        api.post(
            f"{review}/sign-in", data={"token": token()}, headers={"Origin": "http://a.example"}
        ).status_code
        == 403
    )
    entered = api.post(f"{review}/sign-in", data={"token": token(), "next": "//a.example"})
    assert (entered.headers["location"], "HttpOnly" in entered.headers["set-cookie"]) == (
        "/review",
        True,
    )
    shown = api.get(url := f"{review}/proposals/{proposal}")
    assert "default-src 'none'" in shown.headers["content-security-policy"]
    form = {"csrf": re.search(r'name="csrf" value="(\w+)"', shown.text)[1]}
    assert api.post(f"{url}/discard").status_code == 403
    assert (
        api.post(f"{url}/discard", data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code
        == 403
    )
    assert (
        api.post(
            f"/proposals/{proposal}/discard", headers={"Cookie": f"notetree_session={token()}"}
        ).status_code
        == 401
    )
    assert api.post(f"{url}/discard", data=form).status_code == 303
