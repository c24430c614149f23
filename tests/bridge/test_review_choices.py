"""Choosing and rewording on a proposal's page, in a real browser."""

import pytest
from playwright.sync_api import expect

from browser import PHONE, button, fits_the_screen, sign_in
from support import unstamped, write

NOTE = "---\nowner: Ann\n---\n# Trip\n\n## Gear\n\n- Tent\n\n## Food\n\nBring apples.\n"
PROPOSED = NOTE.replace("- Tent\n", "- Tent\n- Stove\n- Slepeing bag\n- Piano\n")
PROPOSED = PROPOSED.replace("apples", "figs").replace("Ann", "Bo")


@pytest.fixture
def reviewing(page, serve, here):
    def open_page(body=PROPOSED, base=NOTE, now=None):
        write(here, {"a.md": base})
        api = serve()
        proposal = api.propose(path="a.md", body=body)
        write(here, {"a.md": now or base})
        sign_in(page, f"{api.origin}/review/proposals/{proposal}")
        return api, proposal

    return open_page


def box(page, name):
    return page.get_by_role("checkbox", name=name, exact=True)


def reword(page, name, text):
    page.get_by_text(f"Reword {name}", exact=True).click()
    page.get_by_label(f"Your wording of {name}", exact=True).fill(text)


def test_one_bullet_of_three_is_taken_on_a_phone(page, reviewing, here):
    page.set_viewport_size(PHONE)
    reviewing()
    page.get_by_text("Choose or reword single blocks").click()
    box(page, "- Stove").check()
    assert fits_the_screen(page)
    button(page, "Take ticked").click()
    expect(page.locator("section h3", has_text="Gear").locator(".badge")).to_have_text(
        "taken in part"
    )
    expect(page.locator(".blocks .badge")).to_have_text(["taken", "left out", "left out"])
    assert unstamped(here / "a.md") == NOTE.replace("- Tent\n", "- Tent\n- Stove\n")


def test_a_typo_is_mended_and_all_else_is_approved(page, reviewing, here):
    odd = PROPOSED.replace("Piano", "Pia\u200bno </textarea> &amp;  ")
    reviewing(odd)
    page.get_by_text("Choose or reword single blocks").click()
    reword(page, "block 2 of Gear", "- Sleeping bag")
    reword(page, "owner", "owner: Bob")
    write(here, {"a.md": NOTE.replace("# Trip\n", "# Trip\n\nTyped meanwhile.\n")})
    button(page, "Approve all").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since it was viewed")
    expect(page.get_by_label("Your wording of block 2 of Gear")).to_have_value("- Sleeping bag")
    button(page, "Approve all").click()
    expect(page.get_by_role("status").locator("pre")).to_have_text(["owner: Bob", "- Sleeping bag"])
    assert unstamped(here / "a.md") == odd.replace("Slepeing", "Sleeping").replace(
        "Bo", "Bob"
    ).replace("# Trip\n", "# Trip\n\nTyped meanwhile.\n")


def test_the_warnings_are_for_what_is_about_to_be_written(page, reviewing, here):
    write(here, {"b.md": "[[a#Food]]\n"})
    reviewing(PROPOSED.replace("## Food", "## Meals"))
    expect(page.get_by_label("Warnings", exact=True)).to_contain_text("a#Food")
    box(page, "owner").check()
    button(page, "Preview").click()
    expect(page.get_by_role("alert").locator("ins")).to_have_text("Bo")
    expect(page.get_by_label("Warnings for what would be written")).to_have_count(0)
    page.get_by_text("Choose or reword single blocks of Gear").click()
    reword(page, "block 1 of Gear", "- Stove [[#Fuel]]")
    button(page, "Write this").click()
    expect(page.get_by_label("Warnings for what would be written")).to_contain_text("#Fuel")
    assert (here / "a.md").read_text() == NOTE
    button(page, "Write this").click()
    expect(page.get_by_label("Warnings for what was written")).to_contain_text("#Fuel")
    assert unstamped(here / "a.md") == NOTE.replace("Ann", "Bo").replace(
        "Tent", "Tent\n- Stove [[#Fuel]]"
    )


@pytest.mark.parametrize(("text", "said"), [("", "is empty"), ("See [[#Nowhere]].", "#Nowhere")])
def test_a_settled_conflict_that_deletes_or_breaks_is_asked_about(
    page, reviewing, here, text, said
):
    reviewing(now=(now := NOTE.replace("apples", "plums")))
    page.get_by_label("Write my own").check()
    page.get_by_label("Your text").fill(text)
    button(page, "Approve all").click()
    expect(page.get_by_role("alert")).to_contain_text(said)
    assert (here / "a.md").read_text() == now
    button(page, "Write this").click()
    expect(page.get_by_role("status")).to_contain_text("Approved")
    assert "Bring" not in (here / "a.md").read_text()


def test_a_section_ticked_with_only_some_of_its_blocks_is_asked_about(page, reviewing):
    reviewing()
    page.get_by_text("Choose or reword single blocks").click()
    for name in ("Gear", "- Stove"):
        box(page, name).check()
    button(page, "Take ticked").click()
    expect(page.get_by_role("alert")).to_contain_text("All of 'Trip > Gear' in a.md is ticked")


DAYS = "# Log\n\n## Day\n\nIt rained all morning long.\n\n## Day\n\nThe sun shone at the lake.\n"


@pytest.mark.parametrize("way", ["back", "refusal"])
@pytest.mark.parametrize("ticked", [0, 1])
def test_a_tick_stays_with_its_change_or_goes(page, reviewing, here, way, ticked):
    api, _ = reviewing(
        DAYS.replace("morning", "evening").replace("lake", "sea") + "\n# New\n", DAYS
    )
    box(page, "Log › Day").nth(ticked).check()
    # The first change is no change any more, so the second takes its place on the page.
    write(here, {"a.md": DAYS.replace("morning", "evening")})
    if way == "back":
        page.goto(f"{api.origin}/review")
        page.go_back()
        page.reload()
    else:
        button(page, "Take ticked").click()
        expect(page.get_by_role("alert")).to_contain_text("changed since it was viewed")
        expect(page.get_by_text("Look at your ticks again")).to_have_count(1 - ticked)
    expect(page.locator("section:has(:checked)", has_text="sea")).to_have_count(
        ticked * (way != "back")
    )


def test_another_choice_in_a_second_tab_is_not_reported_as_approved(page, reviewing, here):
    reviewing()
    expect(box(page, "owner")).to_be_visible()
    (other := page.context.new_page()).goto(page.url)
    for tab, names in ((page, ["owner", "Food"]), (other, ["Food"])):
        for name in names:
            box(tab, name).check()
        button(tab, "Take ticked").click()
        expect(tab.get_by_role("status")).to_be_visible()
    expect(other.get_by_role("alert")).to_contain_text("with another choice than this one")


def test_the_decision_is_a_few_tabs_away_and_its_buttons_differ(page, reviewing):
    page.set_viewport_size(PHONE)
    sections = "".join(f"\n## Part {n}\n\n- One of {n}\n- Two of {n}\n" for n in range(50))
    reviewing(PROPOSED + sections, now=NOTE.replace("apples", "plums"))
    expect(page.get_by_text("Discard…")).to_be_in_viewport()
    focused = []
    for _ in range(12):
        page.keyboard.press("Tab")
        focused.append(page.locator(":focus").inner_text())
    assert "Discard…" in focused
    box(page, "Part 3").check()
    names = page.locator("#decide > button:visible, #decide summary").all_inner_texts()
    assert len({name.split()[0] for name in names}) == len(names) == 5
    assert fits_the_screen(page)


def test_ticks_and_wording_outlast_a_rename_and_a_missing_part_is_marked(page, reviewing, here):
    reviewing(PROPOSED.replace("Stove", "Stove[^a]") + "\n[^a]: The red one.\n")
    page.get_by_text("Choose or reword single blocks of Gear").click()
    box(page, "- Stove[^a]").check()
    reword(page, "block 2 of Gear", "- Sleeping bag")
    (here / "a.md").rename(here / "Reise.md")
    button(page, "Take ticked").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since it was viewed")
    page.get_by_label("Rendered", exact=True).check()
    page.locator(".blocks li", has_text="your ticks need this").get_by_role("checkbox").check()
    button(page, "Take ticked").click()
    expect(page.get_by_role("status")).to_contain_text("Reise.md")
    wanted = NOTE.replace("Tent", "Tent\n- Stove[^a]\n- Sleeping bag") + "\n[^a]: The red one.\n"
    assert unstamped(here / "Reise.md") == wanted
