"""The review page of a proposal whose note was renamed, in a real browser."""

from playwright.sync_api import expect

from browser import button, sign_in
from support import unstamped, write

TRIP = "# Trip\n\n## Route\n\nDrive north along the coast.\n\n## Food\n\nBring apples.\n"


def test_a_proposal_is_approved_into_its_renamed_note(page, serve, here):
    write(here, {"Trip.md": TRIP, "Home.md": "# Home\n"})
    api = serve()
    proposal = api.propose(path="Trip.md", body=TRIP.replace("apples", "figs"))
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    expect(button(page, "Approve all")).to_be_visible()

    write(here, {"Trip.md": None, "plans/Journey.md": TRIP.replace("north", "south")})
    button(page, "Approve all").click()
    expect(page.get_by_role("alert")).to_contain_text("the note has changed since it was viewed")
    expect(page.get_by_text("Trip.md is now plans/Journey.md.")).to_be_visible()

    button(page, "Approve all").click()
    expect(page.get_by_role("status")).to_contain_text("Approved by test:admin")
    expect(page.get_by_text("Trip.md had become plans/Journey.md.")).to_be_visible()
    wanted = TRIP.replace("north", "south").replace("apples", "figs")
    assert (unstamped(here / "plans/Journey.md"), (here / "Trip.md").exists()) == (wanted, False)
