"""A proposal follows only what is recorded. In doubt, it writes no other note and no copy."""

import pytest

from farm import (
    BEES,
    FARM,
    HENS,
    HOME,
    MINE,
    MOVES,
    VAULT,
    by_hand,
    diff_of,
    notes_in,
    propose,
    replace,
    settled,
)
from notetree_bridge.search import index
from servers import session
from support import write

CHORE = "- [ ] Water the plants on the sill\n"
CLOSED = {"config/local.yaml": "ignore: [Private]\n"}


def restarted(api, serve):
    api.stop()
    return serve()


def assert_refused(api, proposal, root):
    before = notes_in(root)
    assert api.approve(proposal).status_code == 409
    assert settled(api, proposal, take="proposed").is_error
    assert notes_in(root) == before


@pytest.mark.parametrize("touch", ["edit", "chmod"])
def test_after_a_restart_an_untracked_copy_is_no_new_name(repo, serve, here, touch):
    repo.commit(VAULT)
    repo.write({"Copy.md": FARM})
    proposal = propose(api := serve())
    api.stop()
    repo.write({"Farm.md": None} | ({"Copy.md": FARM + MINE} if touch == "edit" else {}))
    (here / "Copy.md").chmod(0o600)
    assert_refused(serve(), proposal, here)


def test_after_a_restart_a_rename_is_followed_once_it_is_committed(repo, serve, here):
    repo.commit(VAULT)
    proposal = propose(api := serve())
    by_hand(here, "Farm.md", "Ranch.md")
    assert_refused(api := restarted(api, serve), proposal, here)
    repo.commit({})
    assert api.approve(proposal).json()["followed"] == {"Farm.md": "Ranch.md"}


def test_an_old_copy_that_is_committed_with_the_deletion_is_no_new_name(repo, serve):
    repo.commit(VAULT)
    repo.write({"Copy.md": FARM})
    proposal = propose(api := serve())
    repo.commit({"Farm.md": None})
    assert diff_of(api, proposal)["followed"] == {}


@pytest.mark.parametrize("way", ["hand", "mv"])
def test_an_old_copy_that_is_renamed_is_no_new_name(serve, here, notetree, way):
    write(here, VAULT | {"Copy.md": FARM})
    proposal = propose(api := serve())
    notetree("mv", "Copy.md", "Kept.md") if way == "mv" else by_hand(here, "Copy.md", "Kept.md")
    write(here, {"Farm.md": None})
    before = notes_in(here)
    assert (api.approve(proposal).status_code, notes_in(here)) == (409, before)


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("copies", [["Ranch.md"], ["Ranch.md", "old/Ranch.md"]])
def test_a_new_note_under_the_old_name_gets_nothing(serve, here, copies, is_restarted):
    write(here, VAULT)
    proposal = (api := serve()).propose(path="Farm.md", frontmatter={"kind": "land"})
    write(here, dict.fromkeys(copies, FARM) | {"Farm.md": "# Farm\n\nA game to buy.\n"})
    assert_refused(restarted(api, serve) if is_restarted else api, proposal, here)


@pytest.mark.parametrize("change", ["edited", "hand", "mv"])
def test_an_edit_does_not_go_to_a_note_that_had_its_line(repo, serve, here, notetree, change):
    repo.commit({"Home.md": HOME, "Monday.md": f"# Monday\n\nA quiet day.\n\n{CHORE}"})
    repo.write({"Home.md": f"{HOME}\n{CHORE}"})
    proposal = (api := serve()).propose(operations=[replace("[ ]", "[x]", "Monday.md")])
    if change == "edited":
        repo.write({"Home.md": f"{HOME}\n{CHORE}{MINE}"})
    elif change == "hand":
        by_hand(here, "Home.md", "House.md")
    else:
        notetree("mv", "Home.md", "House.md")
    repo.write({"Monday.md": "# Monday\n\nA quiet day.\n"})
    before = notes_in(here)
    assert (api.approve(proposal).status_code, notes_in(here)) == (409, before)


def test_a_later_approval_in_the_new_home_does_not_hide_a_move(serve, here):
    write(here, VAULT)
    proposal = propose(api := serve())
    write(here, MOVES["to another note"])
    api.approve(api.propose(operations=[replace("paint", "tar", "Home.md")])).raise_for_status()
    assert_refused(api, proposal, here)


@pytest.mark.parametrize(
    "moves",
    [
        [("Farm.md#Bees", "Private/Secret.md"), ("Farm.md", "Ranch.md")],
        [("Farm.md#Bees", "Home.md"), ("Home.md", "Private/Secret.md")],
        [("Farm.md#Bees", "Home.md"), ("Home.md#Bees", "Private/Secret.md")],
    ],
)
def test_what_several_moves_took_to_a_closed_folder_is_not_written_back(
    serve, here, notetree, moves
):
    write(here, VAULT | CLOSED)
    proposal = propose(api := serve())
    assert [notetree("mv", *one).code for one in moves] == [0, 0]
    assert_refused(api, proposal, here)
    assert "Secret" not in str(diff_of(api, proposal))


def test_a_section_that_mv_took_is_followed_after_a_restart(serve, here, notetree):
    write(here, VAULT)
    proposal = propose(api := serve())
    notetree("mv", "Farm.md#Bees", "Home.md")
    notetree("mv", "Home.md", "House.md")
    restarted(api, serve).approve(proposal).raise_for_status()
    assert "Three hives" in notes_in(here)["House.md"]


@pytest.mark.parametrize("left", [None, f"# Farm\n\n{HENS}"])
def test_the_page_warns_of_a_second_copy_whatever_a_closed_folder_has(serve, here, left):
    write(here, VAULT | CLOSED)
    proposal = propose(api := serve())
    for files in ({"Farm.md": left}, {"Private/Secret.md": BEES if left else FARM}):
        write(here, files)
        page = api.get(f"{api.origin}/review/proposals/{proposal}", headers=session(api)).text
        assert ("second copy" in page, "Secret" in page) == (True, False)


def test_nothing_is_written_back_until_every_note_has_been_searched(serve, here, monkeypatch):
    write(here, VAULT)
    proposal = propose(api := serve())
    monkeypatch.setattr(index.VaultIndex, "_read_some", lambda _: False)
    monkeypatch.setattr(index, "_MOST_AWAITED", 0)
    write(here, MOVES["to a new note"])
    assert api.approve(proposal).json()["code"] == "INDEX_BUILDING"


ELSEWHERE = {
    "renamed": {"Farm.md": None, "land/Ranch.md": FARM + MINE},
    **{name: files for name, files in MOVES.items() if name != "a block"},
}


@pytest.mark.parametrize("verdict", ["blocks", "edits", "both"])
@pytest.mark.parametrize("change", ELSEWHERE)
def test_a_block_is_chosen_and_reworded_where_it_is_now(repo, serve, here, change, verdict):
    repo.commit(VAULT)
    body = FARM.replace("Two", "Three").replace("four", "five")
    proposal = (api := serve()).propose(path="Farm.md", body=body)
    stale = diff_of(api, proposal)["choices"]["blocks"][1]["id"]
    repo.write(ELSEWHERE[change])
    wanted = notes_in(here)
    assert api.approve(proposal, blocks=[stale], edits={stale: "Gone."}).status_code == 409

    blocks = diff_of(api, proposal)["choices"]["blocks"]
    (hives,) = (one["id"] for one in blocks if "Three" in one["new_text"])
    given = {"blocks": [hives], "edits": {hives: "Six hives stand by the old hedge."}}
    given = given if verdict == "both" else {verdict: given[verdict]}
    api.approve(proposal, **given).raise_for_status()
    for path, text in wanted.items():
        wanted[path] = text.replace("Two", "Six" if "edits" in given else "Three").replace(
            "four", "four" if "blocks" in given else "five"
        )
    assert notes_in(here) == wanted


def test_a_part_is_approved_beside_text_that_cannot_be_followed(serve, here):
    write(here, VAULT)
    body = FARM.replace("Two", "Three").replace("four", "five")
    proposal = (api := serve()).propose(path="Farm.md", body=body)
    write(here, MOVES["to another note"])
    diff = diff_of(api, proposal)
    ((block,), (conflict,)) = diff["choices"]["blocks"], diff["conflicts"]
    given = {"blocks": [block["id"]], "edits": {block["id"]: "The hens lay no eggs."}}
    doubled = api.approve(proposal, **given, resolutions={conflict["id"]: {"take": "proposed"}})
    assert "moved to Home.md" in doubled.json()["error"]
    api.approve(proposal, **given).raise_for_status()
    notes = notes_in(here)
    assert ("no eggs" in notes["Farm.md"], "hives" in notes["Farm.md"]) == (True, False)
    assert notes["Home.md"] == f"{HOME}\n{BEES}"


@pytest.mark.parametrize("new", ["", "Wasps took over.\n\n"])
def test_the_removal_of_text_that_cannot_be_followed_is_not_passed_over(serve, here, new):
    write(here, VAULT)
    proposal = propose(api := serve(), "Two hives stand by the old hedge.\n\n", new)
    write(here, MOVES["a block"])
    assert "moved to Home.md" in api.approve(proposal).json()["error"]


def test_a_revert_follows_a_committed_rename_after_a_restart(repo, serve, here):
    repo.commit(VAULT)
    (api := serve()).approve(proposal := propose(api)).raise_for_status()
    by_hand(here, "Farm.md", "Ranch.md")
    repo.commit({})
    api = restarted(api, serve)
    api.approve(api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]).raise_for_status()
    assert notes_in(here)["Ranch.md"] == FARM


def test_each_note_of_a_renamed_folder_is_followed_with_a_small_edit(serve, here):
    write(here, {"a/Farm.md": FARM, "a/Home.md": HOME})
    edits = [replace("Two", "Six", "a/Farm.md"), replace("paint", "tar", "a/Home.md")]
    proposal = (api := serve()).propose(operations=edits)
    by_hand(here, "a", "b")
    write(here, {"b/Farm.md": FARM + MINE})
    api.approve(proposal).raise_for_status()
    assert notes_in(here) == {
        "b/Farm.md": FARM.replace("Two", "Six") + MINE,
        "b/Home.md": HOME.replace("paint", "tar"),
    }


def test_a_rename_by_hand_is_followed_although_an_empty_note_was_deleted(serve, here):
    write(here, VAULT | {"Untitled.md": ""})
    proposal = propose(api := serve())
    write(here, {"Farm.md": None, "Untitled.md": None, "Ranch.md": FARM + MINE})
    assert api.approve(proposal).json()["followed"] == {"Farm.md": "Ranch.md"}


def test_a_plain_rename_is_followed_although_a_note_of_its_size_was_deleted(serve, here):
    write(here, VAULT | {"Other.md": FARM.swapcase()})
    proposal = propose(api := serve())
    write(here, {"Farm.md": None, "Other.md": None, "Ranch.md": FARM})
    assert api.approve(proposal).json()["followed"] == {"Farm.md": "Ranch.md"}


def test_a_renamed_copy_that_an_editor_has_saved_is_not_taken_for_the_note(serve, here):
    write(here, VAULT | {"Copy.md": FARM})
    proposal = propose(api := serve())
    by_hand(here, "Copy.md", "Kept.md")
    write(here, {"Farm.md": None, ".saved": FARM + MINE})
    (here / ".saved").replace(here / "Kept.md")
    assert api.approve(proposal).status_code == 409
    assert notes_in(here)["Kept.md"] == FARM + MINE


def test_an_uncommitted_line_of_the_same_length_has_not_moved_there(repo, serve, here):
    chore, other = "- [ ] Water the plants on the sill\n", "- [ ] Order the hinges for the gate\n"
    other = other[: len(chore) - 1] + "\n"
    repo.commit({"Home.md": f"{HOME}\n{other}", "Monday.md": f"# Monday\n\nQuiet.\n\n{chore}"})
    repo.write({"Home.md": f"{HOME}\n{chore}"})
    proposal = (api := serve()).propose(operations=[replace("[ ]", "[x]", "Monday.md")])
    repo.write({"Home.md": f"{HOME}\n{chore}{MINE}", "Monday.md": "# Monday\n\nQuiet.\n"})
    assert api.approve(proposal).status_code == 409
    assert "[x]" not in repo.read("Home.md")
