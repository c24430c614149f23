"""Through MCP, a note's body is replaced only from the version that was read."""

import pytest

from agents import over_http, talk
from notetree_bridge.agents.reading import PAGE
from servers import bearer
from support import write

NOTE = "---\ntags: [farm]\n---\n# Farm\n\n## Hens\n\nFour eggs.\n\n## Bees\n\nTwo hives.\n"
OWNERS = NOTE + "\nThe owner's line.\n"
WRITE = {"op": "write", "path": "Farm.md", "body": "# Farm\n\nMine.\n"}
DELETE = {"op": "delete", "path": "Farm.md"}


def move(source, to, **more):
    return {"op": "move", "from": source, "to": to, **more}


@pytest.fixture
def api(serve, mcp_server, here):
    write(here, {"Farm.md": NOTE, "Other.md": "# Other\n\nText.\n", "in/Farm.md": "# In\n"})
    api = serve()
    origin = mcp_server(api.origin).origin

    def call(tool, scopes=(), **given):
        connect = over_http(origin, bearer("editor", "bot", scopes))
        return talk(connect, lambda call, _names: call(tool, **given))

    api.call = call
    api.version = lambda path="Farm.md", **more: call("get_note", path=path, **more)["version"]
    api.change = lambda *operations, **more: call(
        "propose_changes", operations=operations, intent="Why", **more
    )
    api.count = lambda: api.get("/proposals").json()["total"]
    return api


def test_no_set_replaces_a_body_without_its_version(api):
    new = WRITE | {"path": "New.md"}
    for operations in (
        [WRITE],
        [WRITE | {"body": ""}],
        [WRITE | {"version": ""}],
        [WRITE | {"base_state_id": " "}],
        [WRITE | {"path": "./Farm.md", "body": NOTE.replace("Four", "Five")}],
        [DELETE, WRITE],
        [new | {"body": NOTE}, DELETE],
        [DELETE, {"op": "append", "path": "Other.md", "text": NOTE}],
        [move("Farm.md#Bees", "in/New.md"), move("in/", "out/"), new | {"path": "out/New.md"}],
        [DELETE, {"op": "write", "path": "Farm.md", "frontmatter": {"a": 1}}],
        [DELETE, {"op": "append", "path": "Farm.md", "text": "Mine."}],
        [new, DELETE, move("New.md", "Farm.md")],
        [DELETE | {"path": "in/Farm.md"}, move("Farm.md", "in/")],
        [DELETE, move("Other.md#Other", "Farm.md")],
        [move("Farm.md", "New.md"), new],
        [move("in/", "out/"), WRITE | {"path": "out/Farm.md"}],
        [move("Farm.md", "Old.md"), DELETE | {"path": "Old.md"}, WRITE],
        [move("Farm.md#Bees", "New.md"), new],
        [move("Farm.md#Bees", "Bees.md"), move("Bees.md", "New.md"), new],
    ):
        for preview in (False, True):
            reply = api.change(*operations, preview=preview)
            assert (reply.get("code"), "version" in reply["error"]) == ("CONFLICT", True), (
                operations
            )
    assert api.count() == 0


def test_nor_does_a_token_that_cannot_read_or_a_request_with_a_key(api):
    new = {"path": "Farm.md", "body": "Mine.", "intent": "Why"}
    assert api.call("propose_note", ["proposals:write"], **new)["code"] == "CONFLICT"
    assert "Farm.md exists" in api.change(WRITE, scopes=["proposals:write"])["error"]
    assert api.count() == 0
    assert api.change(WRITE, idempotency_key="k")["code"] == "CONFLICT"
    assert api.get("/proposals?status=proposed").json()["total"] == 0


def test_what_replaces_nothing_needs_no_version(api):
    for operations in (
        [WRITE | {"path": "New.md"}, WRITE | {"path": "New.md", "body": "Again."}],
        [{"op": "write", "path": "Farm.md", "frontmatter": {"done": True}}],
        [move("Farm.md", "Old.md"), WRITE],
        [move("Farm.md", "old/"), WRITE | {"path": "old/Index.md"}],
        [move("Farm.md#Bees", "Bees.md"), WRITE | {"path": "New.md"}],
        [DELETE, DELETE | {"path": "Other.md"}],
        [DELETE, move("Other.md", "Another.md")],
    ):
        assert api.change(*operations).get("status") == "proposed", operations


def test_a_merged_note_is_not_written_over_without_its_own_version(api):
    farm, other = (api.call("get_note", path=p)["version"] for p in ("Farm.md", "Other.md"))
    merge, tidied = move("Other.md", "Farm.md", merge=True), WRITE | {"version": farm}
    assert api.change(merge, tidied)["code"] == "CONFLICT"
    assert api.change(merge | {"version": other}, tidied)["status"] == "proposed"


@pytest.mark.parametrize("name", ["version", "base_state_id"])
@pytest.mark.parametrize("tool", ["get_note", "get_project_context"])
def test_the_owners_line_survives_a_copy_that_is_written_back(api, here, tool, name):
    read = api.call(tool, **{"path": "Farm.md"} if tool == "get_note" else {"tag": "farm"})
    read = read.get("notes", [read])[0]
    write(here, {"Farm.md": OWNERS})
    made = api.change(WRITE | {"body": read["text"].replace("Four", "Five"), name: read["version"]})
    api.approve(made["proposal_id"]).raise_for_status()
    assert (here / "Farm.md").read_text().endswith(OWNERS.replace("Four", "Five").split("---")[2])


def test_a_section_is_edited_in_the_version_that_was_read(api, here):
    read = api.call("get_note", path="Farm.md", heading="Hens")
    write(
        here, {"Farm.md": OWNERS.replace("## Hens", "## Hens\n\nA namesake.\n\n## Cows\n\n## Hens")}
    )
    edit = {key: read[key] for key in ("path", "section_id", "version")}
    made = api.call("propose_section_edit", **edit, text="Five eggs.", intent="Why")
    api.approve(made["proposal_id"]).raise_for_status()
    text = (here / "Farm.md").read_text()
    assert "A namesake.\n\n## Cows\n\n## Hens\n\nFive eggs." in text
    assert text.endswith("The owner's line.\n")


def test_an_agent_is_told_at_once_that_its_edit_conflicts(api, here):
    read = api.call("get_note", path="Farm.md")
    write(here, {"Farm.md": NOTE.replace("Four", "Six")})
    made = api.change(WRITE | {"body": NOTE.replace("Four", "Five"), "version": read["version"]})
    assert (made["mergeable"], made["conflicts"][0]["heading_path"]) == (False, ["Farm", "Hens"])


def test_the_version_of_a_part_replaces_no_body_but_serves_a_small_edit(api, here):
    write(here, {"Farm.md": NOTE + "Many words.\n\n" * (PAGE // 10)})
    first = api.call("get_note", path="Farm.md")
    skipped = api.call("get_note", path="Farm.md", offset=PAGE)
    for read in (
        first,
        skipped,
        api.call("get_note", path="Farm.md", heading="Hens"),
        api.call("get_section", path="Farm.md", section_id="preamble"),
        api.call("get_project_context", tag="farm")["notes"][0],
    ):
        assert "only a part" in api.change(WRITE | {"version": read["version"]})["error"]
        small = {"op": "replace", "path": "Farm.md", "old": "Four", "new": "Five"}
        assert api.change(small | {"version": read["version"]}, preview=True)["mergeable"]

    rest = {"path": "Farm.md", "offset": first["next_offset"], "version": first["version"]}
    whole = api.call("get_note", **rest)["version"]
    assert api.change(WRITE | {"version": whole})["status"] == "proposed"
    write(here, {"Farm.md": "A line on the first page.\n" + (here / "Farm.md").read_text()})
    assert api.call("get_note", **rest)["code"] == "CONFLICT"


def test_two_versions_in_one_operation_are_refused(api):
    reply = api.change(WRITE | {"version": "kn1_0", "base_state_id": "kn1_1"})
    assert reply["code"] == "USAGE_ERROR"


def test_a_retry_with_a_key_gives_the_same_proposal_after_its_approval(api):
    new = {"path": "New.md", "body": "New.", "intent": "Why", "idempotency_key": "k"}
    api.approve(made := api.call("propose_note", **new)["proposal_id"]).raise_for_status()
    again = api.call("propose_note", **new)
    assert (again["proposal_id"], again["status"]) == (made, "approved")


def test_a_refused_proposal_of_any_tool_can_be_sent_again_as_it_comes_back(api, here):
    read = api.call("get_note", path="Farm.md", heading="Hens")
    edit = {key: read[key] for key in ("path", "section_id", "version")}
    made = [
        api.call("propose_section_edit", **edit, text="Five eggs.", intent="Why"),
        api.call("propose_note", path="A.md", body="A.", frontmatter={"ids": [1]}, intent="Why"),
        api.change(WRITE | {"path": "B.md"}, move("Other.md", "C.md")),
    ]
    write(here, {"Farm.md": OWNERS})
    for proposal in (one["proposal_id"] for one in made):
        assert "operations" not in api.call("get_proposals", proposal_id=proposal)
        api.post(f"/proposals/{proposal}/discard")
        operations = api.call("get_proposals", proposal_id=proposal)["operations"]
        api.approve(api.change(*operations)["proposal_id"]).raise_for_status()
    assert (here / "Farm.md").read_text().endswith(OWNERS.replace("Four", "Five").split("---")[2])
    assert (here / "A.md").read_text().startswith("---\nids:\n  - 1\n")
    assert (here / "B.md").exists()
    assert (here / "C.md").exists()


def test_a_copy_and_a_delete_do_not_undo_the_owners_edit(api, here):
    version = api.version()
    write(here, {"Farm.md": OWNERS})
    made = api.change(WRITE | {"path": "New.md", "body": NOTE}, DELETE | {"version": version})
    if api.approve(made["proposal_id"]).is_success:
        assert "The owner's line." in (here / "New.md").read_text()
    else:
        assert (here / "Farm.md").read_text() == OWNERS


@pytest.mark.parametrize(
    ("old", "new"), [("price: 1 # ask 900", "price: 1 # ask 1200"), ("ver: 1.1", "ver: 1.10")]
)
def test_an_edit_that_the_version_ignores_stays_after_another_read(api, here, old, new):
    write(here, {"Farm.md": (copy := NOTE.replace("tags: [farm]", old))})
    version = api.version()
    write(here, {"Farm.md": copy.replace(old, new)})
    assert api.version() == version
    for body in (copy.replace("Four", "Five"), copy.replace(old, new).replace("Two", "Six")):
        made = api.change(WRITE | {"body": body, "version": version})
        api.approve(made["proposal_id"]).raise_for_status()
        assert f"{new}\n" in (here / "Farm.md").read_text()
    assert "Five eggs.\n\n## Bees\n\nSix hives." in (here / "Farm.md").read_text()


def test_a_body_changes_no_yaml_whose_served_text_is_forgotten(api, here):
    # To the server, a version that another account read is like one from before a restart.
    rewrite = WRITE | {"version": api.get("/notes/Farm.md").json()["state_id"]}
    write(here, {"Farm.md": (now := NOTE.replace("[farm]", "[farm] # keep"))})
    assert api.change(rewrite | {"body": NOTE.replace("Four", "Five")})["code"] == "CONFLICT"
    for safe in ({"frontmatter": {"done": True}}, {"body": now.replace("Four", "Five")}):
        assert api.change(rewrite | safe, preview=True)["mergeable"]
    api.version()
    assert api.change(rewrite | {"body": now.replace("[farm]", "[hens]")})["status"] == "proposed"
    comment = {"op": "replace", "path": "Farm.md", "old": "# keep", "new": "# mine"}
    assert api.change(comment)["status"] == "proposed"


@pytest.mark.parametrize("edited", ["v: 1.10", "v: 1.1 # ask first"])
def test_a_copy_from_before_a_restart_undoes_no_comment_or_spelling(api, here, edited):
    write(here, {"Farm.md": f"---\n{edited}\n---\nFour eggs.\n"})
    older = WRITE | {"version": api.version(), "body": "---\nv: 1.1\n---\nFive eggs.\n"}
    assert "change them with replace" in api.change(older)["error"]


@pytest.mark.parametrize(
    "operation",
    [
        WRITE | {"body": NOTE},
        {"op": "append", "path": "Farm.md", "text": "More."},
        {"op": "write", "path": "Farm.md", "frontmatter": {"done": True}},
        move("Other.md#Other", "Farm.md"),
    ],
)
def test_an_agent_is_told_once_that_a_note_which_it_read_has_moved(api, notetree, operation):
    api.version()
    notetree("mv", "Farm.md", "Ranch.md")
    # Another account has not read it, and plain HTTP creates it as ever.
    api.propose(operations=[operation], source="mcp")
    plain = api.post(
        "/proposals", json={"operations": [operation]}, headers=bearer("editor", "bot")
    )
    assert plain.status_code == 201
    reply = api.change(operation)
    assert (reply["code"], api.count()) == ("CONFLICT", 2)
    assert reply["error"].startswith("Farm.md has moved to Ranch.md since you read it")
    assert api.change(operation)["status"] == "proposed"


def test_it_is_not_told_the_name_of_a_note_that_has_moved_to_a_closed_folder(api, notetree, here):
    api.version()
    notetree("mv", "Farm.md", "meta/Secret.md")
    assert (here / "meta/Secret.md").exists()
    reply = api.call("propose_note", path="Farm.md", body=NOTE, intent="Why", idempotency_key="k")
    assert reply["error"].startswith("Farm.md has moved or gone since you read it")
    assert ("Secret" in str(reply), api.count()) == (False, 0)


def test_a_section_edit_follows_a_note_that_was_renamed_since_it_was_read(api, notetree, here):
    read = api.call("get_note", path="Farm.md", heading="Hens")
    notetree("mv", "Farm.md", "Ranch.md")
    edit = {key: read[key] for key in ("path", "section_id", "version")}
    edit |= {"text": "Five eggs.", "intent": "Why"}
    assert api.call("propose_section_edit", **edit | {"version": "kn1_0"})["code"] == "CONFLICT"
    api.approve(api.call("propose_section_edit", **edit)["proposal_id"]).raise_for_status()
    assert "Five eggs." in (here / "Ranch.md").read_text()
    assert not (here / "Farm.md").exists()
    # Only the account that read the text gets it again.
    state = read["version"].partition(".")[0]
    assert api.get(f"/notes/Farm.md?state_id={state}").status_code == 404


def test_a_part_never_earns_the_whole_version(api, here):
    write(here, {"Farm.md": NOTE + "Many words.\n\n" * (PAGE // 5)})
    first, section = api.version(), api.version(heading="Hens")
    second = api.version(offset=PAGE, version=first)
    for offset, version in (
        (10**6, first),
        (10**6, second),
        (2 * PAGE, first),
        (2 * PAGE, api.version(offset=PAGE, version=section)),
    ):
        assert api.version(offset=offset, version=version).endswith(".part")
    assert api.version(offset=2 * PAGE, version=second) == first.partition(".")[0]


def test_a_part_vouches_for_no_move_whose_text_is_then_replaced(api):
    split, new = move("Farm.md#Bees", "New.md"), WRITE | {"path": "New.md"}
    assert (
        "only a part" in api.change(split | {"version": api.version(heading="Hens")}, new)["error"]
    )
    assert (
        "on a new note"
        in api.change(*(one | {"version": api.version()} for one in (split, new)))["error"]
    )
    assert api.change(split | {"version": api.version()}, new)["status"] == "proposed"


def test_a_version_is_given_back_whole_only_where_the_set_needed_that(api):
    part, whole = api.version(heading="Hens"), api.version()
    small = {"op": "replace", "path": "Farm.md", "old": "Four", "new": "Five", "version": part}
    for operations in (
        [small],
        [DELETE | {"version": part}],
        [move("Farm.md", "Other.md", merge=True, version=part)],
        [move("Farm.md#Bees", "New.md", version=whole), WRITE | {"path": "New.md"}],
        [DELETE | {"version": whole}, WRITE | {"path": "New.md"}],
    ):
        made = api.change(*operations)["proposal_id"]
        api.post(f"/proposals/{made}/discard")
        assert api.call("get_proposals", proposal_id=made)["operations"] == operations


@pytest.mark.parametrize(
    ("moves", "path"),
    [
        ([move("in/Farm.md", "New.md")], "New.md"),
        ([move("in/Farm.md", "a/"), move("a/Farm.md", "New.md")], "New.md"),
        ([move("in/", "out/")], "out/Farm.md"),
        ([move("in/", "old/")], "old/in/Farm.md"),
    ],
)
def test_a_version_belongs_to_the_file_under_whichever_name(api, here, moves, path):
    write(here, {"in/Farm.md": NOTE, "old/A.md": "A.\n"})
    read = {"version": api.version("in/Farm.md")}
    write(here, {"in/Farm.md": OWNERS})
    rewrite = WRITE | {"path": path, "body": NOTE.replace("Four", "Five")}
    assert (
        f"{path} exists or is a note that the set renames" in api.change(*moves, rewrite)["error"]
    )
    small = {"op": "replace", "path": path, "old": "Four", "new": "Five"}
    assert api.change(*moves, small | read, preview=True)["mergeable"]
    if not moves[0]["from"].endswith("/"):
        assert api.change(moves[0] | read, *moves[1:], rewrite, preview=True)["mergeable"]
    api.approve(api.change(*moves, rewrite | read)["proposal_id"]).raise_for_status()
    assert (here / path).read_text().endswith(OWNERS.replace("Four", "Five").split("---")[2])
