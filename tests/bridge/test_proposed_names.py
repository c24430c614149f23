"""Proposals make only names that work on every device."""

import os

import pytest

from notetree_bridge.proposals import drafting
from support import files_in, write

with_bad_names = pytest.mark.posix("question mark in a file's name, or twin folders")


@pytest.fixture
def api(serve, here):
    bad = ["Why?/How?.md", "Two/a.md", "two/b.md"] if os.name == "posix" else []
    write(here, dict.fromkeys(["a.md", "Inbox/deep/b.md", *bad], "# H\n"))
    return serve()


def ways_to_make(path):
    yield {"path": path, "body": "x"}
    yield {"operations": [{"op": "write", "path": path, "body": "x"}]}
    for source in ("a.md", "a.md#H"):
        yield {"operations": [{"op": "move", "from": source, "to": path}]}


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *((path, 400) for path in ("b?.md", "aux.md", "x /b.md", "Why?/b:.md")),
        *((path, 409) for path in ("inbox/c.md", "inbox/new/c.md", "Inbox/deep/B.md")),
        *(
            pytest.param(path, 201, marks=with_bad_names)
            for path in ("Why?/b.md", "Why?/new/b.md", "Two/c.md", "two/c.md")
        ),
    ],
)
def test_each_way_to_make_a_path_is_judged(api, path, status):
    assert {api.post("/proposals", json=one).status_code for one in ways_to_make(path)} == {status}


@with_bad_names
def test_a_badly_named_note_can_be_edited_and_renamed(api, here):
    api.approve(api.propose(path="Why?/How?.md", body="Edited.")).raise_for_status()
    move = {"op": "move", "from": "Why?/How?.md", "to": "Why?/How.md"}
    api.approve(api.propose(operations=[move])).raise_for_status()
    assert "Edited." in (here / "Why?/How.md").read_text()


@with_bad_names
@pytest.mark.parametrize("path", ["b?.md", "inbox/c.md"])
def test_a_stored_proposal_with_a_bad_name_still_works(api, here, monkeypatch, path):
    monkeypatch.setattr(drafting, "require_free", lambda *_: None)
    api.approve(api.propose(path=path, body="x")).raise_for_status()
    assert (here / path).exists()


@with_bad_names
@pytest.mark.parametrize("path", ["A.md", "Why?/How?.md", "two/b.md"])
def test_a_revert_brings_back_a_bad_name(api, here, path):
    write(here, {"A.md": "# Twin\n"})
    api.approve(move := api.propose(operations=[{"op": "move", "from": path, "to": "New.md"}]))
    revert = api.post(f"/proposals/{move}/revert").json()["proposal_id"]
    api.approve(revert).raise_for_status()
    assert ((here / path).exists(), (here / "New.md").exists()) == (True, False)


def test_no_refusal_tells_of_a_closed_file(serve, here):
    write(here, {"config/local.yaml": "ignore: [Private]", "a.md": "# H\n"})
    api, paths = serve(), ("private/s.md", "only/n.md", "Only/private/s.md")

    def replies():
        sent = (api.post("/proposals", json=one) for path in paths for one in ways_to_make(path))
        return [(reply.status_code, reply.json().get("error")) for reply in sent]

    before = replies()
    write(here, {"Private/S.md": "x", "Only/Private/S.md": "x"})
    assert replies() == before


def test_two_proposals_cannot_make_a_clash_between_them(api, here):
    first, second = (api.propose(path=path, body="x") for path in ("Ideas.md", "ideas.md"))
    api.approve(first).raise_for_status()
    assert "'Ideas.md' is in the way" in api.get(f"/proposals/{second}/diff").json()["obstacle"]
    assert (api.approve(second).status_code, "ideas.md" in files_in(here)) == (409, False)


def test_a_proposal_with_no_path_goes_to_the_inbox_that_is_there(api):
    assert api.post("/proposals", json={"body": "x"}).json()["path"].startswith("Inbox/")
    assert api.get("/vault/folders").json()["folders"][0] == "Inbox"
