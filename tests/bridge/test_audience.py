"""A proposal's stored text is for admins, its proposer, and those who may read its notes now."""

import os

import pytest

from notetree.contracts.source import state_id
from notetree_bridge.search import closed_notes
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault
from servers import bearer, session
from support import write

NOTE = "# Will\n\nThe house goes to the MARKER trust.\n\nThe boat goes to whoever mends it.\n"
EDIT = {"path": "Family/Will.md", "body": NOTE.replace("boat", "MARKER canoe"), "intent": "MARKER"}
OPERATION = {"op": "replace", "path": "Family/Will.md", "old": "boat", "new": "MARKER canoe"}
AUTHOR, OTHER = ("editor", "author"), ("evaluator", "other")


@pytest.fixture
def vault(repo, monkeypatch):
    monkeypatch.setenv("HUB_EVALUATOR_MAY_APPROVE", "1")
    repo.commit({"Family/Will.md": NOTE, "Home.md": "# Home\n", "Private/Other.md": "Other.\n"})
    repo.write({"config/local.yaml": "ignore: [Private]\n"})
    return repo


def propose(api, draft, verb=None, **verdict):
    made = api.post("/proposals", json=draft, headers=bearer(*AUTHOR)).json()["proposal_id"]
    if verb:
        api.post(f"/proposals/{made}/{verb}", json=verdict).raise_for_status()
    return made


def surfaces(api, proposal, caller):
    """Return what each route and page that can show a proposal says to a caller."""
    token = bearer(*caller)
    cookie, status = session(api, token), api.record(proposal)["status"]
    routes = ("", "?text=false", f"/{proposal}", f"/{proposal}/diff")
    pages = (f"?status={status}", f"/proposals/{proposal}")
    replies = [api.get(f"/proposals{end}", headers=token) for end in routes]
    replies += [api.get(f"{api.origin}/review{end}", headers=cookie) for end in pages]
    assert max(reply.status_code for reply in replies) < 500
    found = api.get(f"{api.origin}/review?status={status}&q=marker", headers=cookie).text
    return ["MARKER" in reply.text for reply in replies] + [proposal in found]


def text_now(vault):
    return (vault.root / "Family/Will.md").read_text()


HIDINGS = {
    "moved by hand": lambda v, _: v.write({"Private/W.md": text_now(v), "Family/Will.md": None}),
    "moved in a commit": lambda v, _: v.commit(
        {"Private/W.md": text_now(v), "Family/Will.md": None}
    ),
    "moved by mv": lambda _, notetree: notetree("mv", "Family/Will.md", "Private/"),
    "moved, and made anew": lambda v, _: v.write(
        {"Private/W.md": text_now(v) + "\nSigned.\n", "Family/Will.md": "# Will\n\nTo do.\n"}
    ),
    "moved, retitled, and made anew": lambda v, _: v.write(
        {"Private/W.md": text_now(v).replace("# Will", "# Mine"), "Family/Will.md": "# Will\n"}
    ),
    "moved with its folder, and made anew": lambda v, _: (
        (v.root / "Family").rename(v.root / "Private/Family"),
        v.write({"Family/Will.md": "# Will\n"}),
    ),
    "deleted": lambda v, _: v.write({"Family/Will.md": None}),
    "deleted in a commit, and made anew": lambda v, _: (
        v.commit({}),
        v.commit({"Family/Will.md": None}),
        v.commit({"Family/Will.md": "# Will\n\nOf another person.\n"}),
    ),
    "closed": lambda v, _: v.write({"config/local.yaml": "ignore: [Private, Family]\n"}),
}


@pytest.mark.parametrize("verb", [None, "approve", "discard"])
@pytest.mark.parametrize("hiding", HIDINGS)
def test_the_text_goes_with_its_note(serve, vault, notetree, hiding, verb):
    api = serve()
    made = propose(api, {"operations": [OPERATION], "intent": "MARKER"} if verb else EDIT, verb)
    assert all(surfaces(api, made, OTHER))
    HIDINGS[hiding](vault, notetree)
    if hiding == "closed":
        api.stop()
        api = serve()
    for role in ("viewer", "editor", "evaluator"):
        assert not any(surfaces(api, made, (role, "other")))
    # An agent's token does not get an admin's view, whatever its role.
    assert not any(surfaces(api, made, ("admin", "other", ["notes:read"])))
    assert all(surfaces(api, made, ("admin", "other")) + surfaces(api, made, AUTHOR))
    record = api.get(f"/proposals/{made}", headers=bearer(*OTHER)).json()
    assert (record["withheld"], "purged" in record, "files" in record) == (True, False, False)
    for action in ("approve", "revert"):
        assert api.post(f"/proposals/{made}/{action}", headers=bearer(*OTHER)).status_code == 403
    cookie = session(api, bearer(*OTHER))
    assert (
        "MARKER" not in api.get(f"{api.origin}/review/approve?tick-{made}=on", headers=cookie).text
    )


CHANGES = {
    "renamed by hand": lambda v, _: v.write({"Will.md": text_now(v), "Family/Will.md": None}),
    "renamed in a commit": lambda v, _: v.commit({"Will.md": text_now(v), "Family/Will.md": None}),
    "renamed by mv": lambda _, notetree: notetree("mv", "Family/Will.md", "Testament.md"),
    "rewritten": lambda v, _: v.write({"Family/Will.md": "All is sold.\n"}),
    "grown": lambda v, _: v.write({"Family/Will.md": text_now(v) + "\nAnd much more. " * 50}),
    "copied": lambda v, _: v.write({"Private/Copy.md": text_now(v)}),
}


@pytest.mark.parametrize("verb", [None, "approve"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_text_is_seen_while_its_note_can_be_read(serve, vault, notetree, change, verb):
    made = propose(api := serve(), EDIT, verb)
    CHANGES[change](vault, notetree)
    assert all(surfaces(api, made, ("viewer", "other")))


def test_a_new_note_is_seen_by_those_who_could_read_it(serve, vault):
    made = propose(api := serve(), EDIT | {"path": "Drafts/New.md"})
    assert all(surfaces(api, made, OTHER))
    api.stop()
    vault.write({"config/local.yaml": "ignore: [Drafts]\n"})
    assert not any(surfaces(serve(), made, OTHER))


def test_a_copy_of_a_note_that_was_hidden_meanwhile_is_no_new_note(serve, vault):
    api = serve()
    state = api.get("/notes/Family/Will.md").json()["state_id"]
    HIDINGS["moved by hand"](vault, None)
    assert not any(surfaces(api, propose(api, EDIT | {"base_state_id": state}), OTHER))


def test_text_that_is_cut_and_pasted_later_is_withheld_at_once(serve, vault):
    made = propose(api := serve(), EDIT, "approve")
    text = text_now(vault)
    vault.write({"Family/Will.md": "# Will\n"})
    assert all(surfaces(api, made, OTHER))
    vault.write({"Private/W.md": text})
    assert not any(surfaces(api, made, OTHER))


def test_a_refused_draft_goes_with_the_note_that_it_became(serve, vault):
    api, draft = serve(), EDIT | {"path": "New.md"}
    refused = propose(api, draft, "discard")
    assert all(surfaces(api, refused, OTHER))
    propose(api, draft | {"body": draft["body"] + "\nRevised.\n"}, "approve")
    (vault.root / "New.md").rename(vault.root / "Private/New.md")
    assert not any(surfaces(api, refused, OTHER))


def test_a_stale_copy_of_a_hidden_note_is_withheld_though_its_name_is_in_use(serve, vault):
    HIDINGS["moved, and made anew"](vault, None)
    api = serve()
    copy = EDIT | {"body": NOTE, "base_state_id": "kn1_0"}
    assert not any(surfaces(api, propose(api, copy), OTHER))


def test_an_attachment_that_was_replaced_is_not_shown_again(serve, vault):
    attach = {"op": "attach", "path": "scan.pdf", "base64": "JVBERi0xLjQK"}
    made = propose(api := serve(), {"operations": [attach], "intent": "MARKER"}, "approve")
    assert all(surfaces(api, made, OTHER)[:3])
    vault.write({"scan.pdf": "%PDF-1.4 redacted"})
    assert not any(surfaces(api, made, OTHER))


@pytest.mark.posix("the time of a file's last change")
def test_a_note_is_not_taken_for_the_closed_template_that_it_came_from(serve, vault):
    vault.write({"Private/Template.md": NOTE})
    made = propose(api := serve(), EDIT)
    vault.write({"Family/Will.md": NOTE.replace("whoever mends it", "Ann")})
    assert all(surfaces(api, made, OTHER))


def test_a_template_that_a_commit_already_had_hides_no_history(serve, vault):
    first = vault.commit({"Private/Template.md": NOTE})
    made = propose(api := serve(), EDIT)
    vault.write({"Family/Will.md": NOTE.replace("whoever mends it", "Ann"), "Private/New.md": "."})
    assert all(surfaces(api, made, OTHER))
    assert api.get("/text", params={"path": "Family/Will.md", "at": first}).status_code == 200


def test_a_note_that_was_reworded_before_it_was_hidden_stays_hidden(serve, vault):
    made = propose(api := serve(), EDIT, "discard")
    reworded = NOTE.replace("house", "barn").replace("mends", "paints")
    vault.write({"Private/W.md": reworded, "Family/Will.md": "# Will\n"})
    assert not any(surfaces(api, made, OTHER))


def test_a_deleted_note_stays_hidden_though_the_new_one_is_much_like_it(serve, vault):
    made = propose(api := serve(), EDIT)
    vault.commit({"Family/Will.md": None})
    vault.commit({"Family/Will.md": NOTE.replace("MARKER", "other")})
    assert not any(surfaces(api, made, OTHER))


def test_an_approved_deletion_is_withheld_and_a_merge_is_not(serve, vault):
    vault.commit({"Old.md": "The MARKER was here.\n"})
    api = serve()
    merge = {"op": "move", "from": "Family/Will.md", "to": "Home.md", "merge": True}
    deleted, merged = (
        propose(api, {"operations": [one]}, "approve")
        for one in ({"op": "delete", "path": "Old.md"}, merge)
    )
    replies = [api.get(f"/proposals/{p}/diff", headers=bearer(*OTHER)) for p in (deleted, merged)]
    assert [reply.status_code for reply in replies] == [403, 200]


def test_a_revert_that_would_restore_a_deleted_note_is_withheld(serve, vault):
    api = serve()
    deleted = propose(api, {"operations": [{"op": "delete", "path": "Family/Will.md"}]}, "approve")
    revert = api.post(f"/proposals/{deleted}/revert").json()["proposal_id"]
    assert not any(surfaces(api, revert, OTHER))
    api.approve(revert).raise_for_status()
    assert "MARKER" in api.get(f"/proposals/{revert}/diff", headers=bearer(*OTHER)).text


def test_a_partial_approval_is_withheld_too(serve, vault):
    made = propose(api := serve(), EDIT, "approve", sections=[["Will"]])
    HIDINGS["deleted"](vault, None)
    assert not any(surfaces(api, made, OTHER))


@pytest.mark.parametrize("is_committed", [False, True])
def test_history_does_not_give_a_note_that_was_hidden_and_made_anew(serve, vault, is_committed):
    first = vault.commit({})
    HIDINGS["moved, and made anew"](vault, None)
    if is_committed:
        vault.commit({})
    api = serve()
    replies = (
        api.get("/text", params={"path": "Family/Will.md", "at": first}),
        api.get("/notes/Family/Will.md", params={"state_id": state_id(NOTE)}),
    )
    assert [reply.status_code for reply in replies] == [404, 404]


def test_what_a_partial_approval_left_out_hides_nothing(serve, vault):
    others = [
        {"op": "write", "path": "New.md", "body": "New."},
        {"op": "delete", "path": "Home.md"},
    ]
    draft = {"operations": [OPERATION, *others], "intent": "MARKER"}
    made = propose(api := serve(), draft, "approve", notes=["Family/Will.md"])
    assert all(surfaces(api, made, OTHER))


LINKS = {
    "Roof.md": "# Roof\n\nSlates from the quarry.\n\n## Cost\n\nAbout nine thousand.\n",
    "Walls.md": "# Walls\n",
    "templates/Day.md": "[[Roof]], [[Roof#Cost]], [[Walls]] and [[Missing]]\n",
    "Work/meta/Index.md": "[roof](../../Roof.md)\n",
    "Private/Bills.md": "[[Roof#Cost]]\n",
    "config/local.yaml": "ignore: [templates, meta, Private]\n",
}


def closed_warnings(reply):
    return [one["message"] for one in reply.json()["warnings"] if one["code"] == "closed-links"]


@pytest.mark.parametrize(
    ("operation", "count"),
    [
        ({"op": "move", "from": "Roof.md", "to": "Slates.md"}, "4 links"),
        ({"op": "move", "from": "Roof.md", "to": "House/"}, "1 link"),
        ({"op": "move", "from": "Roof.md#Cost", "to": "#Price"}, "2 links"),
    ],
)
def test_the_reviewer_is_told_of_broken_links_in_closed_folders(
    serve, repo, notetree, operation, count
):
    repo.commit(LINKS)
    api = serve()
    created = api.post("/proposals", json={"operations": [operation]}, headers=bearer(*AUTHOR))
    made = created.json()["proposal_id"]
    [message] = closed_warnings(api.get(f"/proposals/{made}/diff"))
    assert f"breaks {count} in closed folders" in message
    assert "notetree check --fix" in message
    for address in (f"/proposals/{made}", f"/approve?tick-{made}=on"):
        assert (
            f"breaks {count}" in api.get(f"{api.origin}/review{address}", headers=session(api)).text
        )
    own = api.get(f"/proposals/{made}/diff", headers=bearer(*AUTHOR))
    assert closed_warnings(created) == closed_warnings(own) == []

    api.approve(made).raise_for_status()
    assert notetree("check", "--fix").err.count(": repaired: ") == int(count[0])


def test_the_folders_that_are_closed_by_default_count_too(serve, here):
    write(here, {path: text for path, text in LINKS.items() if "config" not in path})
    api = serve()
    deleting, editing = (
        api.get(f"/proposals/{api.propose(operations=[one])}/diff")
        for one in (
            {"op": "delete", "path": "Walls.md"},
            {"op": "replace", "path": "Roof.md", "old": "nine", "new": "ten"},
        )
    )
    assert ["1 link" in one for one in closed_warnings(deleting)] == [True]
    assert closed_warnings(editing) == []


def test_links_in_ignored_folders_that_cannot_be_repaired_are_listed(repo, notetree):
    repo.commit(LINKS)
    repo.write({"Walls.md": None})
    said = notetree("check", "--fix").err.replace("\\", "/")
    assert said.splitlines() == ["templates/Day.md:1: not repaired: Walls"]


def test_a_remembered_listing_gives_way_when_its_folder_changes(here, monkeypatch):
    monkeypatch.setattr(closed_notes, "TICK_SECONDS", -60)
    write(here, {"a.md": "", "Private/b.md": "", "Private/.c.md": "", "node_modules/d.md": ""})
    os.utime(here / "Private", (0, 0))
    vault = Vault(here, FileFilter(["Private", "*.secret.md"]))
    assert closed_notes.ClosedNotes(vault).paths == {"Private/b.md"}
    write(here, {"Private/e/f.md": "", "Private/g.md": ""})
    assert closed_notes.ClosedNotes(vault).paths == {f"Private/{n}.md" for n in ("b", "e/f", "g")}
