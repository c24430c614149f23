"""The queue and its batches, in a real browser where there is one."""

import pytest
from playwright.sync_api import expect

from browser import PHONE, button, fits_the_screen, sign_in
from faults import FullDisk, Meanwhile, watching
from servers import batch_form, bearer, session
from support import unstamped, write

NOTE = "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"
DELETE_NOTE = {"op": "delete", "path": "a.md"}
DELETE_HEADING = {"op": "replace", "path": "a.md", "old": "## Food\n\nBring apples.\n", "new": ""}
RENAME_NOTE = {"op": "move", "from": "a.md", "to": "c.md"}
RENAME_HEADING = {"op": "move", "from": "a.md#Food", "to": "#Meals"}
ADD_LINK = {"op": "replace", "path": "b.md", "old": "See.", "new": "See [[a#Food]]."}


def propose_notes(api, count):
    return [api.propose(path=f"n{number}.md", body="New.") for number in range(count)]


def expect_ticked(page, *paths):
    expect(page.locator(".queue > li:has(:checked) > div > a")).to_have_text([*paths])


def ask_about_all(page, name="Approve…"):
    page.get_by_role("link", name="Tick all").click()
    button(page, name).click()


def statuses(api, proposals):
    return [api.record(proposal)["status"] for proposal in proposals]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def send(api, cookie, form, verb="approve"):
    """Send a batch's form, and return the page that it leads to."""
    url = f"{api.origin}/review/{verb}"
    return api.get(
        api.origin + api.post(url, headers=cookie, data=form).headers["location"], headers=cookie
    ).text


def test_after_back_a_tick_is_still_on_its_own_proposal(page, serve):
    api = serve()
    proposals = propose_notes(api, 5)
    sign_in(page, api.origin)
    page.get_by_label("Tick n2.md").check()
    button(page, "Approve…").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Approve 1 proposal?")
    api.approve(proposals[0])
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("4 open proposals")
    expect_ticked(page, "n2.md")

    button(page, "Approve…").click()
    page.get_by_role("link", name="Back to the queue").click()
    expect_ticked(page, "n2.md")
    button(page, "Approve…").click()
    button(page, "Approve ticked").click()
    expect(page.get_by_role("status")).to_have_text("1 proposal approved")
    page.go_back()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("3 open proposals")
    expect_ticked(page)


def test_after_back_an_unticked_proposal_is_still_left_out_of_its_batch(page, serve):
    api = serve()
    proposals = propose_notes(api, 4)
    sign_in(page, api.origin)
    ask_about_all(page)
    page.get_by_label("Tick n1.md").uncheck()
    page.get_by_role("link", name="n0.md").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("n0.md")
    api.approve(proposals[0])
    page.go_back()
    expect_ticked(page, "n2.md", "n3.md")


def test_tick_all_ticks_none_that_came_later_and_a_refusal_ticks_none(page, serve):
    api = serve()
    propose_notes(api, 2)
    sign_in(page, api.origin)
    page.get_by_role("link", name="Tick all 2").click()
    expect_ticked(page, "n0.md", "n1.md")
    api.propose(path="late.md", body="Unseen.")
    page.reload()
    expect_ticked(page, "n0.md", "n1.md")
    for path in ("n0.md", "n1.md"):
        page.get_by_label(f"Tick {path}").uncheck()
    button(page, "Discard…").click()
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    expect_ticked(page)


def test_ticks_outlast_the_end_of_a_session(page, serve):
    api = serve()
    propose_notes(api, 3)
    sign_in(page, api.origin)
    page.get_by_label("Tick n1.md").check()
    page.context.clear_cookies()
    button(page, "Approve…").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    sign_in(page, page.url)
    expect_ticked(page, "n1.md")


@pytest.mark.parametrize(
    "operations",
    [
        *((one, ADD_LINK) for one in (DELETE_NOTE, DELETE_HEADING, RENAME_NOTE, RENAME_HEADING)),
        *((ADD_LINK, one) for one in (DELETE_NOTE, DELETE_HEADING)),
    ],
)
def test_a_batch_approves_no_link_that_it_breaks(page, serve, here, notetree, operations):
    write(here, {"a.md": NOTE, "b.md": "See.\n"})
    api = serve()
    proposals = [api.propose(operations=[one]) for one in operations] + propose_notes(api, 1)
    sign_in(page, api.origin)
    ask_about_all(page)
    button(page, "Approve ticked").click()
    expect(page.get_by_role("status")).to_have_text("2 of 3 proposals approved")
    left = page.get_by_role("alert")
    expect(left.get_by_role("link")).to_have_text(operations[1]["path"])
    expect(left.get_by_label("Warnings")).to_contain_text("b.md → a")
    assert statuses(api, proposals) == ["approved", "proposed", "approved"]
    assert notetree("check", "--json").json["findings"] == []

    # Back asks anew, now with the warning. A reviewer who has seen it may approve.
    page.go_back()
    expect(page.get_by_label("Warnings")).to_contain_text("b.md → a")
    button(page, "Approve ticked").click()
    expect(page.get_by_role("status")).to_have_text("3 proposals approved")


@pytest.mark.parametrize(("rename", "link"), [(RENAME_NOTE, "c#Food"), (RENAME_HEADING, "a#Meals")])
def test_a_rename_repairs_the_link_that_its_batch_has_just_added(serve, here, rename, link):
    write(here, {"a.md": NOTE, "b.md": "See.\n"})
    api = serve()
    proposals, cookie = [api.propose(operations=[one]) for one in (ADD_LINK, rename)], session(api)
    send(api, cookie, batch_form(api, cookie, "approve", proposals))
    assert statuses(api, proposals) == ["approved"] * 2
    assert unstamped(here / "b.md") == f"See [[{link}]].\n"


def test_the_warnings_of_a_proposal_too_large_to_show_are_shown(page, serve, here):
    write(here, {"a.md": NOTE, "b.md": "[[a]]\n"})
    api = serve()
    new = [{"op": "write", "path": f"{number}.md", "body": "New."} for number in range(6)]
    api.propose(operations=[DELETE_NOTE, *new])
    sign_in(page, api.origin)
    ask_about_all(page)
    expect(page.get_by_label("Warnings")).to_contain_text("b.md → a: the note that this link")


def test_the_result_names_all_that_was_not_approved_and_is_never_sent_again(page, serve, here):
    write(here, {"a.md": NOTE, "b.md": NOTE})
    api, posts = serve(), []
    for path in ("a.md", "b.md"):
        api.propose(path=path, body=NOTE.replace("north", "east"))
    discarded, partly, *_ = [
        *propose_notes(api, 1),
        api.propose(path="p.md", body=NOTE, frontmatter={"k": 1}),
    ]
    for path in ("unticked.md", "good.md"):
        api.propose(path=path, body="New.")
    write(here, {"a.md": NOTE.replace("north", "west")})
    sign_in(page, api.origin)
    ask_about_all(page)
    page.get_by_label("Tick unticked.md").uncheck()
    write(here, {"b.md": NOTE + "\nTyped meanwhile.\n"})
    api.post(f"/proposals/{discarded}/discard", headers=bearer(sub="bob"))
    api.approve(partly, fields=["k"]).raise_for_status()
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    button(page, "Approve ticked").click()
    for move in (page.reload, lambda: (page.go_back(), page.go_forward()), lambda: None):
        expect(page.get_by_role("status")).to_have_text("1 of 6 proposals approved")
        expect(page.locator(".queue a")).to_have_text(["good.md"])
        expect(page.get_by_role("alert").get_by_role("listitem")).to_contain_text(
            [
                "a.md: the note has changed since the proposal",
                "b.md: the note has changed since it was viewed",
                "n0.md: bob has discarded it",
                "p.md: test:admin has approved a part of it",
                "unticked.md: it was not ticked",
            ]
        )
        move()
    assert len(posts) == 1


@pytest.mark.parametrize(("verb", "goal"), [("approve", "approved"), ("discard", "discarded")])
def test_each_step_of_a_batch_can_meet_another_replica(any_database, serve, notetree, verb, goal):
    one, other = serve(), serve()
    proposals, cookie = propose_notes(one, 2), session(one)
    form = batch_form(one, cookie, verb, proposals)
    # The second is a double click.
    for first, second in ((other, one), (one, other)):
        sent = first.post(f"{first.origin}/review/{verb}", headers=cookie, data=form)
        url = second.origin + sent.headers["location"]
        assert f">2 proposals {goal}</h1>" in second.get(url, headers=cookie).text
    assert "not kept" in other.get(url, headers=session(other, bearer(sub="bob"))).text
    notetree("purge", "--all")
    assert "not kept" in other.get(url, headers=cookie).text


def test_an_edit_during_a_batch_keeps_the_proposal_for_that_note_open(serve, here):
    write(here, {"a.md": NOTE})
    api = serve()
    proposals = [
        *propose_notes(api, 1),
        api.propose(path="a.md", body=NOTE.replace("north", "east")),
    ]
    form = batch_form(api, cookie := session(api), "approve", proposals)
    edit = Meanwhile(
        lambda step: step.touches("n0.md"), lambda: write(here, {"a.md": f"{NOTE}\nMore.\n"})
    )
    with watching(edit):
        assert "look again" in send(api, cookie, form)
    assert statuses(api, proposals) == ["approved", "proposed"]


def test_the_result_says_why_a_write_failed(serve):
    api = serve()
    form = batch_form(api, cookie := session(api), "approve", propose_notes(api, 1))
    with watching(FullDisk(1)):
        assert "is full" in send(api, cookie, form)


@pytest.mark.parametrize(("tabs", "name"), [(["Tab"], "Approve"), (["Tab", "Tab"], "Discard")])
def test_the_decision_is_a_few_keys_away_however_long_the_queue(page, serve, tabs, name):
    api = serve()
    propose_notes(api, 50)
    sign_in(page, api.origin)
    expect(page.get_by_role("heading")).to_have_text("50 open proposals")
    press(page, "Tab", "Enter", *tabs)
    expect(button(page, f"{name}…")).to_be_focused()
    page.get_by_label("Tick n20.md").press("Space")
    press(page, "Tab", "Enter", *tabs)
    expect(button(page, f"{name}…")).to_be_focused()

    ask_about_all(page, f"{name}…")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name} 50 proposals?")
    press(page, "Tab", "Enter", *tabs)
    expect(button(page, f"{name} ticked")).to_be_focused()
    page.get_by_label("Tick n20.md").press("Space")
    press(page, "Tab", "Enter", *tabs)
    expect(button(page, f"{name} ticked")).to_be_focused()


def test_on_a_phone_all_fits_and_no_two_buttons_start_alike(page, serve, here):
    def check(heading):
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        assert fits_the_screen(page)
        words = [name.split()[0] for name in page.get_by_role("button").all_inner_texts()]
        assert len(words) == len({*words})
        for one in page.locator(".actions > *").all():
            expect(one).to_be_in_viewport(ratio=1)

    write(here, {"a.md": NOTE, "b.md": "See.\n"})
    api = serve()
    page.set_viewport_size(PHONE)
    sign_in(page, api.origin)
    check("0 open proposals")
    for operation in (DELETE_NOTE, ADD_LINK):
        api.propose(operations=[operation], intent="why" * 60, labels=["label" * 12])
    api.propose(path=f"{'long' * 40}.md", body="New.")
    propose_notes(api, 12)
    page.reload()
    check("15 open proposals")
    ask_about_all(page, "Discard…")
    check("Discard 15 proposals?")
    page.go_back()
    button(page, "Approve…").click()
    check("Approve 15 proposals?")
    button(page, "Approve ticked").click()
    check("14 of 15 proposals approved")


def test_an_empty_queue_says_what_to_do_next(page, serve, data, tmp_path):
    write(
        tmp_path,
        {"work/a.md": NOTE, "data/hub_vault_access.json": '{"test:admin": ["default", "work"]}'},
    )
    api = serve(work=tmp_path / "work")
    api.post("/proposals", json={"body": "New."}, headers={"X-Vault-Id": "work"})
    sign_in(page, api.origin)
    expect(page.locator("pre")).to_contain_text(["notetree token", f"mcp --hub {api.origin}"])
    page.get_by_role("link", name="1 open proposal in the vault work").click()
    expect(page.get_by_role("heading")).to_have_text("1 open proposal")


def test_a_search_finds_a_field_and_leads_to_an_id_under_another_status(page, serve):
    api = serve()
    api.propose(path="a.md", frontmatter={"owner": "Zoë"})
    api.approve(approved := api.propose(path="b.md", body="New."))
    sign_in(page, api.origin)
    page.get_by_label("Search").fill("owner: zoë")
    press(page, "Enter")
    expect(page.get_by_role("heading")).to_have_text("1 open proposal found")
    page.get_by_label("Search").fill(approved)
    press(page, "Enter")
    page.get_by_role("link", name="1 approved proposal found").click()
    expect(page.locator(".queue a")).to_have_text(["b.md"])
