"""What the review pages do when things are missing, and beside another server."""

import errno
import os
import re

import pytest
from playwright.sync_api import expect

from browser import button, sign_in
from notetree_plugin.disk import files
from servers import batch_form, bearer, session, signed_in
from support import write

NOTE = "# Trip\n\n## Route\n\nDrive north.\n"


@pytest.fixture
def spoil(here, notetree, monkeypatch):
    """Give a function that makes one thing go wrong under a running server."""

    def refusing_open(path, *arguments):
        if str(path).endswith(f"{os.sep}a.md"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return open(path, *arguments)  # noqa: PTH123 - it stands in for `open`

    faults = {
        "purged": lambda: notetree("purge", "--all"),
        "no text": lambda: write(here, {"a.md": b"\xff\x00\xfe"}),
        # Permissions would not stop root.
        "forbidden": lambda: monkeypatch.setattr(files, "open", refusing_open, raising=False),
        "gone": lambda: here.rename(here.with_name("away")),
        "unmounted": lambda: (here.rename(here.with_name("away")), here.mkdir()),
        "settings": lambda: write(here, {".notetree.yaml": "a: ["}),
    }
    write(here, {"a.md": NOTE, "b.md": "[[a#Route]]\n"})
    if os.name == "nt":
        reason = "Windows has no way to move a folder that is in use"
        faults |= dict.fromkeys(("gone", "unmounted"), lambda: pytest.skip(reason))
    return lambda fault: faults[fault]()


CAUSES = {
    "no text": "save it as UTF-8",
    # Windows gives the same error for a file that another program has open.
    "forbidden": "may be locked" if os.name == "nt" else "check its permissions",
    "gone": "folder is gone",
    "unmounted": "folder is gone",
    "settings": "a file of settings cannot be used",
}


@pytest.mark.parametrize("fault", ["purged", *CAUSES])
def test_every_page_of_every_status_is_shown_whatever_is_missing(serve, spoil, fault):
    api, proposals = serve(), []
    for verb in (None, "discard", "approve"):
        rename = {"op": "move", "from": "a.md#Route", "to": "#Way"}
        for draft in ({"path": "a.md", "frontmatter": {"k": 1}}, {"operations": [rename]}):
            proposals.append(api.propose(**draft))
            if verb:
                api.post(f"/proposals/{proposals[-1]}/{verb}").raise_for_status()
    cookie, ticks = session(api), "&".join(f"tick-{one}=on" for one in proposals)
    spoil(fault)
    for address in (
        *("", "?status=approved", "?status=discarded", "?q=trip", "/settings"),
        *(f"/proposals/{one}" for one in proposals),
        *(f"/{verb}?{ticks}" for verb in ("approve", "discard")),
    ):
        assert api.get(f"{api.origin}/review{address}", headers=cookie).status_code == 200, address
    for verb in ("approve", "discard"):
        form = batch_form(api, cookie, verb, proposals)
        sent = api.post(f"{api.origin}/review/{verb}", headers=cookie, data=form)
        result = api.get(api.origin + sent.headers["location"], headers=cookie)
        assert result.status_code == 200
        assert verb == "discard" or CAUSES.get(fault, "") in result.text


@pytest.mark.parametrize("fault", ["no text", "forbidden", "gone"])
def test_a_proposal_that_cannot_be_shown_says_why(page, serve, spoil, fault):
    api = serve()
    api.propose(path="a.md", body=NOTE.replace("north", "east"))
    spoil(fault)
    sign_in(page, api.origin)
    if fault == "gone":
        expect(page.get_by_role("alert")).to_contain_text("Nothing can be approved now")
    page.get_by_role("link", name="a.md").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("a.md")
    expect(page.get_by_role("alert")).to_contain_text(CAUSES[fault])


@pytest.mark.parametrize("fault", ["forbidden", "gone", "settings"])
def test_an_approval_that_must_wait_for_the_owner_is_unavailable(serve, spoil, fault):
    api = serve()
    proposal = api.propose(path="a.md", body=NOTE.replace("north", "east"))
    spoil(fault)
    reply = api.post(f"/proposals/{proposal}/approve")
    assert (reply.status_code, reply.json()["code"]) == (503, "UNAVAILABLE")
    assert CAUSES[fault] in reply.json()["error"]


def test_a_purged_proposal_says_so(page, serve, spoil):
    api = serve()
    api.approve(proposal := api.propose(body="New."))
    spoil("purged")
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(page.get_by_role("main")).to_contain_text("Its text was purged")


def test_an_admin_who_may_use_no_vault_is_given_the_entry_that_mends_it(page, serve, data):
    api = serve()
    proposal = api.propose(body="New.")
    write(data, {"hub_vault_access.json": '{"test:admin": ["old"]}'})
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(page.get_by_role("main")).to_contain_text("hub_vault_access.json")
    page.get_by_role("link", name="Back to the queue").click()
    expect(page.get_by_role("alert")).to_contain_text("hub_vault_access.json")
    write(data, {"hub_vault_access.json": page.locator("pre").inner_text()})
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("1 open proposal")


def test_nobody_else_learns_the_names_of_vaults(serve, data, tmp_path):
    write(tmp_path, {"x/a.md": NOTE, "data/hub_vault_access.json": '{"ann": []}'})
    api = serve(payroll=tmp_path / "x")
    for headers in (bearer("editor", "ann"), signed_in(role="admin", vault_ids=["old"])):
        shown = api.get(f"{api.origin}/review", headers=session(api, headers)).text
        assert ("hub_vault_access.json" in shown, "payroll" in shown) == (True, False)


def test_two_servers_on_one_host_keep_their_sessions_apart(page, serve, tmp_path, monkeypatch):
    def expect_heading(api, text):
        page.goto(api.origin)
        expect(page.get_by_role("heading")).to_have_text(re.compile(text))

    one, replica = serve(), serve()
    monkeypatch.setenv("NOTETREE_DATA_DIR", str(tmp_path / "other data"))
    other = serve()
    for api in (one, other):
        sign_in(page, api.origin)
        expect(page.get_by_role("heading")).to_have_text("0 open proposals")
    for api in (one, replica, other):
        expect_heading(api, "open")
    button(page, "Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    for api, text in ((other, "Sign in"), (one, "open"), (replica, "open")):
        expect_heading(api, text)
