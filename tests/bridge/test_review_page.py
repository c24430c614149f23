"""The review page, in a real browser where there is one."""

import re
import time

import pytest
from playwright.sync_api import expect

from browser import button, fits_the_screen, sign_in, token
from servers import bearer, eventually, form_of, session
from support import unstamped, write

NOTE = "---\ntags: [a]\nowner: Ann\n---\n"
NOTE += "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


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

    write(here, {"a.md": NOTE.replace("# Trip\n", "# Trip\n\nTyped meanwhile.\n\n## First\n")})
    for label in ("tags", "Food"):
        page.get_by_label(label, exact=True).press("Space")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the note has changed since it was viewed")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
    page.get_by_label("Food", exact=True).press("Enter")
    expect(page.get_by_role("status")).to_contain_text("A part of this was approved")
    expect(page.get_by_role("status")).to_contain_text(re.compile("muse:abc|pending"))
    assert unstamped(here / "a.md") == NOTE.replace("[a]", "[a, b]").replace(
        "apples", "figs"
    ).replace("# Trip\n", "# Trip\n\nTyped meanwhile.\n\n## First\n")
    for name, mark in (("Food", "taken"), ("New", "left out")):
        expect(page.locator("section h3", has_text=name).locator(".badge")).to_have_text(mark)


def clashing(serve, here, page):
    write(here, {"a.md": NOTE})
    api = serve()
    proposal = api.propose(
        path="a.md", body=NOTE.replace("north", "east").replace("apples", "figs")
    )
    write(here, {"a.md": NOTE.replace("north", "west\u200b")})
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    return api, proposal


@pytest.mark.parametrize(
    ("way", "pressed", "wanted"),
    [
        ("Keep the note’s text", "Approve all", "Drive west\u200b."),
        ("Take the proposed text", "Approve all", "Drive east."),
        ("Write my own", "Approve all", "Drive west\u200b.\nThen <east> & on."),
        (None, "Approve the rest", "Drive west\u200b."),
    ],
)
def test_a_conflict_is_settled_and_just_that_is_in_the_vault(
    page, serve, here, way, pressed, wanted
):
    clashing(serve, here, page)
    expect(page.locator("mark").last).to_have_text("east")
    button(page, "Approve all").click()
    expect(page.get_by_role("alert")).to_contain_text("conflict 1 is not settled")
    if way:
        page.get_by_label(way).check()
    if way == "Write my own":
        page.get_by_label("Your text").press("Control+End")
        page.keyboard.type("\nThen <east> & on.")
    button(page, pressed).click()
    expect(page.get_by_role("status")).to_contain_text("Approved by test:admin, who edited it")
    assert unstamped(here / "a.md") == NOTE.replace("Drive north.", wanted).replace(
        "apples", "figs"
    )


def test_a_refusal_keeps_what_was_typed(page, serve, here):
    clashing(serve, here, page)
    page.get_by_label("Write my own").check()
    page.get_by_label("Your text").fill("Fly.")
    page.get_by_label("Food", exact=True).check()
    page.get_by_label("Write my own").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was approved")
    page.get_by_label("Food", exact=True).uncheck()
    write(here, {"a.md": (here / "a.md").read_text() + "\n## Later\n"})
    button(page, "Approve all").click()
    expect(page.get_by_label("Your text")).to_have_value("Fly.")
    write(here, {"a.md": NOTE.replace("north", "south")})
    button(page, "Approve all").click()
    button(page, "Approve all").click()
    expect(page.locator(".question")).to_contain_text("Fly.")
    # The address bar now has the form's address.
    page.goto(page.url)
    expect(page.get_by_role("group", name="Conflict 1")).to_contain_text("Drive south.")


def test_a_part_of_a_change_set_is_approved_and_just_that_is_in_the_vault(page, serve, here):
    files = {
        "a.md": NOTE,
        "b.md": NOTE.replace("Trip", "Walk"),
        "c.md": "Old.\n",
        "d.md": "[[c]]\n",
    }
    write(here, files)
    api = serve()
    changes = [{"op": "replace", "path": f"{n}.md", "old": "apples", "new": "figs"} for n in "ab"]
    api.propose(operations=[*changes, {"op": "move", "from": "c.md", "to": "e.md"}])
    sign_in(page, api.origin)
    page.get_by_role("link", name="a.md and 3 more").click()
    expect(page.get_by_role("navigation", name="Index").get_by_role("listitem")).to_have_text(
        ["a.md modified", "b.md modified", "e.md renamed from c.md", "Links repaired in 1 note"]
    )
    expect(page.get_by_role("heading", name="d.md")).to_be_hidden()
    page.get_by_label("Food", exact=True).last.check()
    page.get_by_label("All of e.md").check()
    button(page, "Approve all").click()
    expect(page.get_by_role("alert")).to_contain_text("Some boxes are ticked")
    button(page, "Only the ticked parts").click()
    expect(page.locator("section h3 .badge")).to_have_text(["left out", "taken"])
    assert {file.name: unstamped(file) for file in here.glob("*.md")} == {
        "a.md": NOTE,
        "b.md": files["b.md"].replace("apples", "figs"),
        "d.md": "[[e]]\n",
        "e.md": "Old.\n",
    }


def test_markup_stays_inert_in_the_rendered_view(page, serve, here, muse):
    table = f"| Hen | {'Eggs' * 30} |\n|---|---|\n| Ada {' ' * 90}| 4 |\n"
    write(here, {"a.md": f"---\nauthor_kind: human\n---\n{table}"})
    api, requests = serve(), []
    body = f"{table.replace('4', '5')}\n{MARKUP}\n\n![x]({muse.url}/x.png) [y](javascript:alert(3))"
    body += f"\n\n<style>*{{display:none}}</style>\n\n<form action={muse.url}><button>Go"
    proposal = api.propose(path="a.md", body=body)
    page.set_viewport_size({"width": 360, "height": 700})
    page.on("request", lambda request: requests.append(request.url))
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(page.locator(".stamps")).to_contain_text("replaces author_kind: human")
    assert fits_the_screen(page)
    page.get_by_label("Rendered", exact=True).check()
    note = page.get_by_role("article")
    expect(note.locator("tr.changed").get_by_role("cell").last).to_have_text("45")
    expect(note).to_contain_text(MARKUP)
    assert note.locator("img, script, style, a, form, button").count() == 0
    assert fits_the_screen(page)
    assert all(url.startswith(f"{api.origin}/review") for url in requests)


def test_a_link_signs_in_once_and_a_cookie_is_dead_after_signing_out(page, serve, notetree):
    api = serve()
    proposal = api.propose(body="x")
    link = notetree("token", "--link", "--url", api.origin).out.strip()
    page.goto(link)
    expect(page.get_by_role("heading")).to_have_text("1 open proposal")
    page.goto(url := f"{api.origin}/review/proposals/{proposal}")
    form = {name: page.locator(f"[name={name}]").first.input_value() for name in ("csrf", "state")}
    cookies = page.context.cookies()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.context.add_cookies(cookies)
    page.goto(url)
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    replayed = {"Cookie": f"notetree_session={cookies[0]['value']}"}
    api.post(f"{url}/approve", headers=replayed, data=form | {"extent": "all"})
    assert api.record(proposal)["status"] == "proposed"
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("used before")


def test_the_queue_is_filtered_paged_and_decided_several_at_once(page, serve, here):
    write(here, {"a.md": NOTE})
    api = serve()
    for old, new in (("north", "east"), ("apples", "figs"), ("north", "west")):
        api.propose(path="a.md", body=NOTE.replace(old, new), labels=["Trip"])
    api.propose(path="a.md", body="x", base_state_id="kn1_0", labels=["trip"])
    for number in range(105):
        api.propose(path=f"inbox/{number}.md", body=f"Über {number}")
    sign_in(page, api.origin)
    rows = page.locator(".queue > li a")
    for name, first in (("Next", 46), ("Next", 96), ("Previous", 46), ("Next", 96)):
        page.get_by_role("link", name=name).click()
        expect(rows.first).to_have_text(f"inbox/{first}.md")
    rows.first.click()
    button(page, "Approve all").click()
    expect(page.get_by_role("link", name="Next: inbox/97.md")).to_be_focused()
    page.get_by_role("link", name="Back to the queue").click()
    expect(page.locator(":target a")).to_have_text("inbox/97.md")
    page.get_by_label("Search").fill("über 104")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(["inbox/104.md"])

    page.get_by_role("link", name="Clear").click()
    page.get_by_label("Path starts with").fill("A.")
    page.get_by_label("Label").select_option("trip")
    button(page, "Filter").click()
    page.get_by_role("link", name="Tick all 4").click()
    button(page, "Approve…").click()
    button(page, "Approve ticked").click()
    expect(page.get_by_role("status")).to_have_text("2 proposals approved")
    assert unstamped(here / "a.md") == NOTE.replace("north", "east").replace("apples", "figs")
    page.keyboard.press("Enter")
    expect(page.locator(".queue a + .badge")).to_have_text(["conflict", "stale"])
    button(page, "Discard…").click()
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    page.get_by_role("link", name="Tick all 2").click()
    button(page, "Discard…").click()
    page.get_by_label("Why").fill("Outdated")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Back to the queue").click()
    page.get_by_role("link", name="Discarded").click()
    expect(page.locator(".queue blockquote")).to_have_text(["Outdated"] * 2)


def test_on_a_phone_a_conflict_is_discarded_and_reopened_and_the_url_is_set(
    page, serve, here, muse, monkeypatch
):
    monkeypatch.delenv("MUSE_URL")
    write(here, {"a.md": NOTE})
    api = serve()
    proposal = api.propose(path="a.md", body=NOTE.replace("north", "east" * 40))
    write(here, {"a.md": NOTE.replace("north", "west")})
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(page.get_by_role("group", name="Conflict 1")).to_contain_text("Drive west.")
    assert fits_the_screen(page)
    page.get_by_text("Discard…").click()
    button(page, "Discard").click()
    expect(page.get_by_role("status")).to_contain_text("Discarded by test:admin")
    button(page, "Reopen").click()
    expect(button(page, "Approve all")).to_be_visible()
    assert api.get("/proposals?status=proposed").json()["total"] == 1
    assert api.get("/events").json()["events"][-1]["type"] == "proposal.reopened.v1"
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Muse URL").fill("ftp://127.0.0.1:1")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("URL is invalid")
    expect(page.get_by_label("Muse URL")).to_have_value("ftp://127.0.0.1:1")
    page.get_by_label("Muse URL").fill(muse.url)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text(f"{muse.url}. Muse answers")
    muse.behave = lambda request: request.reply(401, {})
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Muse refused the key")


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


def test_a_session_is_shared_by_replicas_and_ends_with_its_token(
    any_database, serve, notetree, monkeypatch
):
    one, other = serve(), serve()

    def works(cookie):
        return other.get(f"{other.origin}/review", headers=cookie).status_code == 200

    tokens = [bearer(sub=name) for name in ("ann", "bob", "cy")]
    cookies = [session(one, headers) for headers in tokens]
    assert all(map(works, cookies))
    assert not works({"Cookie": f"notetree_session={token()}"})
    notetree("revoke", tokens[0]["Authorization"].split()[1])
    notetree("revoke", "--sub", "bob")
    assert [*map(works, cookies)] == [False, False, True]

    assert "(admin)" in notetree("token", "--link").err
    made = notetree("token", "--link", "--sub", "di")
    assert "(viewer)" in made.err
    code = made.out.strip().partition("code=")[2]
    assert one.get("/settings", headers={"Authorization": f"Bearer {code}"}).status_code == 401
    assert one.get(f"{one.origin}/review/link", params={"code": token()}).status_code == 401
    later = time.time_ns() + 16 * 60 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert not works(cookies[2])
    assert one.get(f"{one.origin}/review/link", params={"code": code}).status_code == 401


def test_a_second_click_is_no_refusal_but_a_late_one_is(serve):
    api = serve()
    url = f"{api.origin}/review/proposals/{api.propose(body='x')}"
    ann, bob = (session(api, bearer(sub=name)) for name in ("ann", "bob"))
    forms = [form_of(api, url, cookie) | {"extent": "all"} for cookie in (ann, bob)]
    for _ in range(2):
        assert api.post(f"{url}/approve", headers=ann, data=forms[0]).status_code == 303
    other_tab = forms[0] | {"conflict": "c1 k", "take-k": "text", "text-k": "My words."}
    assert "My words." in api.post(f"{url}/approve", headers=ann, data=other_tab).text
    assert "ann has approved it" in api.post(f"{url}/approve", headers=bob, data=forms[1]).text


def test_several_are_not_approved_past_a_change_that_was_not_shown(serve, here):
    write(here, {"a.md": NOTE})
    api = serve()
    proposal, cookie = api.propose(path="a.md", body=NOTE.replace("north", "east")), session(api)
    form = form_of(api, f"{api.origin}/review", cookie) | {"id": proposal, "sure": "yes"}
    form[f"state-{proposal}"] = api.get("/notes/a.md").json()["state_id"]
    write(here, {"a.md": NOTE + "More.\n"})
    assert "look again" in api.post(f"{api.origin}/review/approve", headers=cookie, data=form).text
    assert api.record(proposal)["status"] == "proposed"


def test_the_queue_says_why_a_ref_is_pending_and_asks_again(muse, serve):
    muse.behave = lambda request: request.reply(409, {"reason": "IGNORED"})
    api = serve()
    api.approve(proposal := api.propose(body="x"))
    eventually(lambda: api.record(proposal)["lineage_detail"]["error"])
    url, cookie = f"{api.origin}/review?status=approved", session(api)
    assert "the repository ignores the note" in api.get(url, headers=cookie).text
    muse.behave = lambda request: request.reply(200, {"external_ref": "muse:abc"})
    retry = f"{api.origin}/review/proposals/{proposal}/lineage"
    api.post(retry, headers=cookie, data=form_of(api, url, cookie))
    assert "muse:abc" in api.get(url, headers=cookie).text


@pytest.mark.parametrize("address", ["/nowhere", "/proposals/x/y", "?status=odd", "?q=%00"])
def test_a_wrong_address_gives_a_page(serve, address):
    api = serve()
    reply = api.get(f"{api.origin}/review{address}", headers=session(api))
    assert (reply.status_code in (400, 404), reply.text[:15]) == (True, "<!doctype html>")


def test_the_page_tells_of_provenance_and_of_what_became_of_each_conflict(serve, here):
    human = "---\nauthor_kind: human\n---\n# A\n\nIt is two.\n"
    write(here, {"a.md": human, "d.md": "Doomed.\n"})
    api = serve()
    edit = {"op": "replace", "path": "a.md", "old": "two", "new": "three"}
    proposal = api.propose(operations=[edit, {"op": "delete", "path": "d.md"}])
    write(here, {"a.md": human.replace("two", "five"), "d.md": "Saved.\n"})
    url, cookie = f"{api.origin}/review/proposals/{proposal}", session(api)
    shown = api.get(url, headers=cookie).text
    assert ("replaces <b>author_kind: human" in shown, "Delete the note" in shown) == (True, True)
    found = api.get(f"/proposals/{proposal}/diff").json()["conflicts"]
    ways = {one["id"]: {"take": "current" if one["whole_file"] else "proposed"} for one in found}
    api.approve(proposal, resolutions=ways)
    marks = re.findall(r'class="badge \w+">([\w ]+)<', api.get(url, headers=cookie).text)
    assert marks == ["conflict taken", "conflict left out"]
