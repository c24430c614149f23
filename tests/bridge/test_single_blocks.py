"""Approving single blocks, a reviewer's own wording, and the warnings for what is written."""

import random

import pytest

from reviewed_vaults import broken_links, changed_vault, sentence_counts
from servers import bearer
from support import files_in, unstamped, write

NOTE = "---\nowner: Ann\n---\n# Trip\n\n## Gear\n\n- Tent\n\n## Food\n\nBring apples.\n"
PROPOSED = NOTE.replace("- Tent\n", "- Tent\n- Stove\n- Slepeing bag\n- Piano\n").replace(
    "Ann", "Bo"
)


def choices_of(api, proposal, **params):
    return api.get(f"/proposals/{proposal}/diff", params=params).json()["choices"]


def block(choices, word):
    return next(
        one["id"] for one in choices["blocks"] if word in one.get("new_text", one.get("old_text"))
    )


@pytest.fixture
def proposed(serve, here):
    def make(body=PROPOSED, base=NOTE):
        write(here, {"a.md": base})
        api = serve()
        proposal = api.propose(path="a.md", body=body)
        return api, proposal, choices_of(api, proposal)

    return make


def test_one_block_is_taken_and_reworded(any_database, proposed, here, notetree):
    api, proposal, choices = proposed()
    assert "Stove" not in str(choices_of(api, proposal, text=False))
    bag = block(choices, "bag")
    record = api.approve(proposal, blocks=[bag], edits={bag: "- Sleeping bag"}).json()
    assert unstamped(here / "a.md") == NOTE.replace("- Tent\n", "- Tent\n- Sleeping bag\n")
    place = {"path": "a.md", "heading_path": ["Trip", "Gear"]}
    assert record["partial"] == {"sections": [], "fields": [], "blocks": [{"id": bag, **place}]}
    assert (record["edits"], record["warnings"]) == ([place | {"text": "- Sleeping bag"}], [])
    assert "reviewer_edited: true" in (here / record["approval_log_path"]).read_text()
    own = bearer(scopes=["proposals:write"])
    assert "Sleeping" not in api.get(f"/proposals/{proposal}", headers=own).text
    notetree("purge", "--path", "a.md")
    assert "Sleeping" not in str(api.record(proposal))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_with_edits_alone_all_is_approved(proposed, here, ending):
    api, proposal, choices = proposed(base=NOTE.replace("\n", ending))
    edits = {
        choices["sections"][0]["id"]: "- Tarp\n",
        choices["notes"][0]["field_ids"]["owner"]: "owner: Cy",
    }
    assert "partial" not in api.approve(proposal, edits=edits).json()
    assert unstamped(here / "a.md") == NOTE.replace("Tent", "Tarp").replace("Ann", "Cy").replace(
        "\n", ending
    )


def test_a_wrong_id_or_wording_writes_nothing(proposed, here):
    api, proposal, choices = proposed(PROPOSED.replace("\nBring apples.\n", ""))
    stove, apples = block(choices, "Stove"), block(choices, "apples")
    for verdict in (
        {"blocks": []},
        {"blocks": ["9.b9"]},
        {"edits": {"nothing": "x"}},
        {"edits": {apples: "Figs."}},
        {"edits": {stove: "```"}},
        {"edits": {stove: "x", choices["sections"][0]["id"]: "y"}},
    ):
        assert api.approve(proposal, **verdict).status_code == 400, verdict
    write(here, {"a.md": (later := NOTE + "\n## Later\n")})
    for verdict in ({"blocks": [stove]}, {"edits": {stove: "- Oven"}}):
        assert api.approve(proposal, **verdict).status_code == 409
    assert (here / "a.md").read_text() == later


def test_a_footnote_comes_with_its_definition(proposed, here):
    api, proposal, choices = proposed(
        NOTE.replace("Tent", "Tent[^a]") + "\nAnd figs.\n\n[^a]: The red one.\n"
    )
    refused = api.approve(proposal, sections=[["Trip", "Gear"]])
    assert (refused.status_code, "block 2 of 'Trip > Food'" in refused.text) == (400, True)
    definition = block(choices, "red one")
    assert choices["blocks"][0]["needs"] == [{"path": "a.md", "block": definition}]
    assert [[one["section"] for one in tie] for tie in choices["together"]] == [
        [one["id"] for one in choices["sections"]]
    ]
    api.approve(proposal, sections=[["Trip", "Gear"]], blocks=[definition]).raise_for_status()
    assert unstamped(here / "a.md") == NOTE.replace("Tent", "Tent[^a]") + "\n[^a]: The red one.\n"


def test_a_part_of_a_split_that_would_break_a_link_is_refused(serve, here):
    write(here, {"Home.md": "# Home\n"})
    api = serve()
    bodies = {
        "Home.md": "# Home\n\n- [[Bees]]\n- [[Hens]]\n",
        "Bees.md": "Hives.\n",
        "Hens.md": "Eggs.\n",
    }
    proposal = api.propose(
        operations=[{"op": "write", "path": p, "body": bodies[p]} for p in bodies]
    )
    assert "Hens.md" in api.approve(proposal, notes=["Home.md", "Bees.md"]).json()["error"]
    bees = block(choices_of(api, proposal), "[[Bees]]")
    api.approve(proposal, notes=["Bees.md"], blocks=[bees]).raise_for_status()
    assert {file.name: unstamped(file) for file in here.glob("*.md")} == {
        "Home.md": "# Home\n\n- [[Bees]]\n",
        "Bees.md": "Hives.\n",
    }


@pytest.mark.parametrize(("to", "home"), [("#Gaer", "a"), ("c.md", "c")])
@pytest.mark.parametrize(("text", "heading"), [("## Kit\n\n- Tent", "Kit"), ("- Tarp", None)])
def test_links_follow_a_section_that_the_reviewer_rewords(serve, here, to, home, text, heading):
    note = NOTE.replace("apples.", "apples, and see [[#Gear]].")
    write(here, {"a.md": note, "b.md": "[[a#Gear]]\n", "c.md": "# C\n", "d.md": "Old [[a#Gear]]\n"})
    api = serve()
    edit = {"op": "replace", "path": "d.md", "old": "Old", "new": "New"}
    proposal = api.propose(operations=[{"op": "move", "from": "a.md#Gear", "to": to}, edit])
    sections = choices_of(api, proposal)["sections"]
    moved = next(
        s for s in sections if s["path"] == f"{home}.md" and "Food" not in s["heading_path"]
    )
    api.approve(proposal, edits={moved["id"]: text}).raise_for_status()
    link = f"#{heading or ('Gaer' if home == 'a' else 'Gear')}]]"
    assert [(here / name).read_text().count(link) for name in ("a.md", "b.md", "d.md")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("moves", "chosen", "wanted"),
    [
        (("at", "ba", "tb"), "a.md", {"a.md": "Beta.\n", "b.md": "Alpha.\n"}),
        (("ac", "ba"), "c.md", {"a.md": "Beta.\n", "c.md": "Alpha.\n"}),
    ],
)
def test_renames_that_reuse_a_name_are_chosen_by_one_of_them(serve, here, moves, chosen, wanted):
    write(here, {"a.md": "Alpha.\n", "b.md": "Beta.\n"})
    api = serve()
    operations = [{"op": "move", "from": f"{old}.md", "to": f"{new}.md"} for old, new in moves]
    proposal = api.propose(operations=[*operations, {"op": "write", "path": "z.md", "body": "Z."}])
    api.approve(proposal, notes=[chosen]).raise_for_status()
    assert {file.name: unstamped(file) for file in here.glob("*.md")} == wanted


def test_an_edit_of_a_renamed_note_is_taken_without_the_rename(serve, here):
    write(here, {"a.md": NOTE, "b.md": "[[a]]\n"})
    api = serve()
    edits = [
        {"op": "replace", "path": "z.md", "old": old, "new": "Figs"} for old in ("Tent", "apples")
    ]
    proposal = api.propose(operations=[{"op": "move", "from": "a.md", "to": "z.md"}, *edits])
    api.approve(proposal, sections=[["Trip", "Gear"]]).raise_for_status()
    assert {file.name: unstamped(file) for file in here.glob("*.md")} == {
        "a.md": NOTE.replace("Tent", "Figs"),
        "b.md": "[[a]]\n",
    }


def test_the_reply_warns_of_what_was_written_and_of_nothing_else(proposed, here):
    write(here, {"b.md": "[[a#Food]]\n"})
    api, proposal, choices = proposed(PROPOSED.replace("## Food", "## Meals"))
    stove = block(choices, "Stove")
    reply = api.approve(proposal, blocks=[stove], edits={stove: "- Stove [[#Fuel]]"})
    assert [(one["code"], one["path"]) for one in reply.json()["warnings"]] == [
        ("broken-link", "a.md")
    ]


def test_a_block_is_reworded_beside_a_settled_conflict(proposed, here):
    api, proposal, _ = proposed(PROPOSED.replace("apples", "figs"))
    write(here, {"a.md": NOTE.replace("apples", "plums")})
    shown = api.get(f"/proposals/{proposal}/diff").json()
    bag, ways = block(shown["choices"], "bag"), {shown["conflicts"][0]["id"]: {"take": "proposed"}}
    api.approve(proposal, blocks=[], edits={bag: "- Bag"}, resolutions=ways).raise_for_status()
    assert unstamped(here / "a.md") == NOTE.replace("Tent", "Tent\n- Bag").replace("apples", "figs")


def test_text_that_was_moved_and_reworded_is_not_lost_with_a_note_that_is_gone(serve, here):
    moved = "The hives stand behind the old barn on the hill.\n"
    write(here, {"a.md": f"Hens.\n\n{moved}", "b.md": "# Hive\n"})
    api = serve()
    bodies = {"a.md": "Hens.\n", "b.md": f"# Hive\n\n{moved.replace('hill', 'slope')}"}
    proposal = api.propose(
        operations=[{"op": "write", "path": p, "body": bodies[p]} for p in bodies]
    )
    (here / "b.md").unlink()
    (conflict,) = api.get(f"/proposals/{proposal}/diff").json()["conflicts"]
    before, ways = files_in(here), {conflict["id"]: {"take": "current"}}
    assert "would lose text" in api.approve(proposal, resolutions=ways).json()["error"]
    assert files_in(here) == before


def test_any_blocks_with_what_they_need_lose_no_text_and_break_no_link(serve, here):
    api, approved = serve(), 0
    for seed in range(20):
        old, new = changed_vault(chance := random.Random(seed))
        for file in here.glob("*.md"):
            file.unlink()
        write(here, old)
        operations = [{"op": "delete", "path": path} for path in old if path not in new]
        operations += [{"op": "write", "path": p, "body": new[p].decode()} for p in new]
        choices = choices_of(api, proposal := api.propose(operations=operations))
        if not (needs := {one["id"]: one["needs"] for one in choices["blocks"]} if choices else {}):
            continue
        blocks, notes = chance.sample([*needs], (len(needs) + 2) // 3), []
        for name in blocks:
            notes += (one["path"] for one in needs[name] if "block" not in one)
            blocks += {one["block"] for one in needs[name] if "block" in one} - {*blocks}
        reply = api.approve(proposal, blocks=blocks, notes=notes)
        assert reply.status_code in (200, 400), reply.text
        approved += reply.status_code == 200
        files = {file.name: file.read_bytes() for file in here.glob("*.md")}
        before, after = sentence_counts(old), sentence_counts(new)
        assert before & after <= sentence_counts(files) <= before | after, seed
        assert not broken_links(files), seed
    assert approved >= 15
