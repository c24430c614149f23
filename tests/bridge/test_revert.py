"""Taking an approval back, by a proposal with the inverse change."""

import re

import pytest

from servers import bearer, eventually, form_of, session
from support import files_in, forget_journal, unstamped, write

BEES = "## Bees\n\nTwo hives stand by the hedge.\n"
VAULT = {
    "Farm.md": f"---\ntags: [land]\n---\n# Farm\n\n## Hens\n\nThey lay four eggs.\n\n{BEES}",
    "Home.md": "# Home\n\nSee [[Farm#Bees]] and [[Shed]].\n\n![[plan.png]]\n",
    "Shed.md": "# Shed\r\n\r\nThe roof leaks.\r\n",
    "Odd.md": "---\nkey: [\n---\nOdds and ends.\n",
    "plan.png": "\x00PNG",
}


def move(source, to):
    return {"op": "move", "from": source, "to": to}


def replace(old, new, path="Farm.md"):
    return {"op": "replace", "path": path, "old": old, "new": new}


CHANGES = {
    "an edit": [replace("four", "five")],
    "a field": [{"op": "write", "path": "Farm.md", "add": {"tags": ["hens"]}}],
    "crlf": [replace("leaks", "holds", "Shed.md")],
    "invalid frontmatter": [replace("ends", "sods", "Odd.md")],
    "a new note": [{"op": "write", "path": "New.md", "body": "Fresh."}],
    "a deletion": [{"op": "delete", "path": "Shed.md"}],
    "a rename": [move("Shed.md", "old/Barn.md"), move("plan.png", "map.png")],
    "a moved section": [move("Farm.md#Bees", "Hive.md"), replace("Two", "Six", "Hive.md")],
    "a name that is reused": [
        move("Shed.md", "Barn.md"),
        {"op": "write", "path": "Shed.md", "body": "New."},
    ],
}


def notes_in(root):
    return {path: unstamped(root / path) for path in files_in(root) if "approvals/" not in path}


def approved(api, *operations, **verdict):
    api.approve(proposal := api.propose(operations=operations), **verdict).raise_for_status()
    return proposal


def revert(api, proposal, **headers):
    return api.post(f"/proposals/{proposal}/revert", headers=headers)


@pytest.mark.parametrize("source", ["journal", "history", "proposal"])
@pytest.mark.parametrize("change", CHANGES)
def test_an_approved_revert_leads_back(repo, serve, notetree, here, change, source):
    repo.commit(VAULT)
    api = serve(commit=source == "history")
    proposal = approved(api, *CHANGES[change])
    if source == "history":
        eventually(lambda: api.record(proposal).get("external_ref"))
        notetree("purge", "--path", api.record(proposal)["path"])
        assert api.record(proposal)["purged"]
    if source != "journal":
        forget_journal(here)
    changed = files_in(here)
    made = revert(api, proposal)
    assert (made.status_code, made.json()["status"], made.json()["reverts"]) == (
        201,
        "proposed",
        proposal,
    )
    assert files_in(here) == changed
    api.approve(made.json()["proposal_id"]).raise_for_status()
    assert notes_in(here) == VAULT
    assert "knowtation" not in repo.read("Home.md")


def test_it_leaves_the_stamps_alone_and_merges_with_later_edits(any_database, serve, here):
    write(here, VAULT)
    api = serve()
    proposal = approved(api, replace("four", "five"))
    approved(api, replace("Two", "Six"))
    made = revert(api, proposal).json()
    write(here, {"Farm.md": (here / "Farm.md").read_text() + "\nMine.\n"})
    (note,) = api.get(f"/proposals/{made['proposal_id']}/diff").json()["notes"]
    assert [change["heading_path"] for change in note["changes"]] == [["Farm", "Hens"]]
    api.approve(made["proposal_id"]).raise_for_status()
    assert unstamped(here / "Farm.md") == VAULT["Farm.md"].replace("Two", "Six") + "\nMine.\n"


@pytest.mark.parametrize("change", ["an edit", "a new note", "invalid frontmatter"])
def test_a_later_edit_of_the_same_text_is_a_conflict(serve, here, change):
    write(here, VAULT)
    proposal = approved(api := serve(), *CHANGES[change])
    path = CHANGES[change][0]["path"]
    write(here, {path: (mine := re.sub("five|Fresh|sods", "nine", (here / path).read_text()))})
    assert api.approve(revert(api, proposal).json()["proposal_id"]).json()["conflicts"]
    assert (here / path).read_text() == mine


def test_edits_and_links_that_came_since_follow_a_rename_back(serve, here):
    write(here, VAULT)
    proposal = approved(api := serve(), move("Shed.md", "Barn.md"))
    write(here, {"Barn.md": VAULT["Shed.md"] + "\r\nMine.\r\n", "Late.md": "See [[Barn]].\n"})
    eventually(lambda: api.get("/notes/Late.md").is_success)
    api.approve(revert(api, proposal).json()["proposal_id"]).raise_for_status()
    later = {"Shed.md": VAULT["Shed.md"] + "\r\nMine.\r\n", "Late.md": "See [[Shed]].\n"}
    assert notes_in(here) == VAULT | later


def test_half_of_a_move_cannot_be_reverted(serve, here):
    write(here, VAULT)
    proposal = approved(api := serve(), move("Farm.md#Bees", "Hive.md"))
    api.approve(revert(api, proposal).json()["proposal_id"], notes=["Hive.md"])
    assert "".join(notes_in(here).values()).count("Two hives") == 1


def test_of_a_partial_approval_only_that_part_is_reverted(repo, serve, here):
    repo.commit(VAULT)
    api = serve()
    proposal = approved(api, replace("four", "five"), move("Shed.md", "Barn.md"), notes=["Farm.md"])
    assert revert(api, proposal).json()["files"] == [{"path": "Farm.md", "change": "changed"}]
    # A person's commit may hold edits of their own, so it cannot say what was approved.
    repo.commit({"Farm.md": repo.read("Farm.md") + "\nMine.\n"})
    forget_journal(here)
    assert "no commit has its change alone" in revert(api, proposal).json()["error"]


def test_what_cannot_be_reverted_says_why(serve, here):
    write(here, VAULT)
    api = serve()
    assert revert(api, api.propose(body="x")).status_code == 400
    assert revert(api, "unknown").status_code == 404
    api.approve(idle := api.propose(path="Home.md", body=VAULT["Home.md"]))
    assert "changed nothing" in revert(api, idle).json()["error"]


def test_a_revert_shows_no_text_that_was_closed_or_purged(repo, serve, notetree, here):
    repo.commit({"Diary/a.md": "Old secret.\n", "b.md": "Old words.\n"})
    api = serve(commit=True)
    closed, purged = (approved(api, replace("Old", "New", path)) for path in ("Diary/a.md", "b.md"))
    eventually(lambda: api.record(purged).get("external_ref"))
    api.stop()
    notetree("purge", "--path", "b.md")
    write(here, {"config/local.yaml": "ignore: [Diary]\n"})
    api = serve()
    assert revert(api, closed).status_code == 400
    assert revert(api, purged, **bearer("editor")).status_code == 403


def test_the_button_makes_one_proposal_however_often_it_is_pressed(serve, here):
    write(here, VAULT)
    proposal = approved(api := serve(), replace("four", "five"))
    url, cookie = f"{api.origin}/review/proposals/{proposal}", session(api)
    key = re.search(r'name="key" value="(\w+)"', api.get(url, headers=cookie).text)[1]
    form = form_of(api, url, cookie) | {"key": key}
    (place,) = {
        api.post(f"{url}/revert", data=form, headers=cookie).headers["location"] for _ in "12"
    }
    page = api.get(api.origin + place, headers=cookie).text
    assert (f'/review/proposals/{proposal}"' in page, "Approve all" in page) == (True, True)
    assert "A revert of it is open" in api.get(url, headers=cookie).text
    assert "Revert…" not in api.get(url, headers=session(api, bearer("viewer"))).text


def test_what_a_person_amended_into_the_commit_is_not_reverted(repo, serve, here):
    repo.commit(VAULT)
    proposal = approved(api := serve(commit=True), replace("four", "five"))
    eventually(lambda: api.record(proposal).get("external_ref"))
    repo.write({"Thesis.md": "Mine.\n", "Farm.md": repo.read("Farm.md") + "\nMine.\n"})
    repo.git("add", "--all")
    repo.git("commit", "--amend", "--no-edit")
    forget_journal(here)
    api.approve(revert(api, proposal).json()["proposal_id"]).raise_for_status()
    assert notes_in(here) == VAULT | {
        "Thesis.md": "Mine.\n",
        "Farm.md": VAULT["Farm.md"] + "\nMine.\n",
    }


def test_a_revert_follows_the_renames_that_notetree_has_made_since(repo, serve, notetree, here):
    repo.commit(VAULT)
    proposal = approved(api := serve(), replace("four", "five"))
    approved(api, move("Farm.md", "Ranch.md"))
    assert notetree("mv", "Ranch", "Estate").code == 0
    api.approve(revert(api, proposal).json()["proposal_id"]).raise_for_status()
    assert (unstamped(here / "Estate.md"), (here / "Farm.md").exists()) == (VAULT["Farm.md"], False)
