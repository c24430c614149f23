"""A proposal is merged from the version that its author read, so later edits stay."""

import pytest

from notetree.contracts.source import state_id
from servers import bearer
from support import write

ROUTE = "We walk north along the river until the old mill.\n"
FOOD = "We pack apples, bread and a flask of tea for the day.\n"
NOTE = f"# Trip\n\n## Route\n\n{ROUTE}\n## Food\n\n{FOOD}"
LINE = "\nThe owner adds that the ferry leaves at nine.\n"
EDITED = NOTE.replace(ROUTE, ROUTE + LINE)


def read(api, path="a.md", **options):
    return api.get(f"/notes/{path}", **options).json()["state_id"]


def figs(state, path="a.md"):
    return {"path": path, "body": NOTE.replace("apples", "figs"), "base_state_id": state}


def body_of(file):
    return file.read_bytes().decode().rpartition("---\n")[2]


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("known_by", ["reading", "history"])
def test_a_copy_that_is_written_back_keeps_the_owners_line(serve, any_repo, here, known_by, is_set):
    any_repo.commit({"a.md": NOTE if known_by == "history" else "Another text.\n"})
    write(here, {"a.md": NOTE})
    api = serve()
    state = read(api, headers=bearer(sub="other" if known_by == "history" else None))
    any_repo.commit({"a.md": EDITED})
    draft = {"operations": [figs(state) | {"op": "write"}]} if is_set else figs(state)
    made = api.post("/proposals", json=draft).json()
    assert (made["base"], made["warnings"]) == ("named", [])
    assert made["summary"]["notes"][0]["changes"] == ["Trip > Food: edited"]
    api.approve(made["proposal_id"]).raise_for_status()
    assert body_of(here / "a.md") == EDITED.replace("apples", "figs")


@pytest.mark.parametrize(
    ("operation", "holder"),
    [
        ({"op": "replace", "path": "a.md", "old": "apples", "new": "figs"}, "a.md"),
        ({"op": "write", "path": "a.md", "add": {"tags": ["trip"]}}, "a.md"),
        ({"op": "move", "from": "a.md", "to": "c.md"}, "c.md"),
        ({"op": "move", "from": "a.md#Route", "to": "c.md"}, "c.md"),
        ({"op": "move", "from": "a.md", "to": "d.md", "merge": True}, "d.md"),
    ],
)
def test_every_operation_is_merged_from_its_version(serve, here, operation, holder):
    write(here, {"a.md": NOTE, "d.md": "# Diary\n\nRain all week.\n"})
    state = read(api := serve())
    write(here, {"a.md": EDITED})
    api.approve(api.propose(operations=[operation | {"base_state_id": state}])).raise_for_status()
    assert [file.name for file in here.glob("*.md") if LINE in file.read_text()] == [holder]


def test_the_version_counts_though_an_earlier_operation_opens_the_note(serve, here):
    write(here, {"a.md": NOTE + "\nSee [[b]].\n", "b.md": "B.\n"})
    state = read(api := serve())
    write(here, {"a.md": EDITED + "\nSee [[b]].\n"})
    edit = {"op": "replace", "path": "a.md", "old": "apples", "new": "figs", "base_state_id": state}
    made = api.propose(operations=[{"op": "move", "from": "b.md", "to": "c.md"}, edit])
    api.approve(made).raise_for_status()
    assert body_of(here / "a.md") == EDITED.replace("apples", "figs") + "\nSee [[c]].\n"


@pytest.mark.parametrize(
    "operation",
    [{"op": "delete"}, {"op": "write", "body": NOTE.replace("apples", "figs")}],
)
def test_what_the_owner_changed_since_the_reading_is_a_conflict(serve, here, operation):
    write(here, {"a.md": NOTE})
    state = read(api := serve())
    write(here, {"a.md": (mine := NOTE.replace("apples", "pears"))})
    made = api.propose(operations=[operation | {"path": "a.md", "base_state_id": state}])
    refused = api.approve(made)
    assert (refused.status_code, len(refused.json()["conflicts"])) == (409, 1)
    assert (here / "a.md").read_text() == mine


@pytest.mark.parametrize(("source", "goal"), [("a.md", "b.md"), ("a#Food", "b.md")])
def test_what_moved_since_the_reading_is_followed(serve, repo, here, notetree, source, goal):
    repo.commit({"a.md": NOTE})
    state = read(api := serve())
    assert notetree("mv", source, goal).code == 0
    api.approve(api.propose(**figs(state))).raise_for_status()
    assert [file.name for file in here.glob("*.md") if "flask" in file.read_text()] == ["b.md"]
    assert "figs" in (here / "b.md").read_text()


def test_a_version_in_history_is_followed_through_a_committed_rename(serve, repo, here):
    repo.commit({"a.md": NOTE})
    repo.commit({"a.md": None, "b.md": EDITED})
    api = serve()
    api.approve(api.propose(**figs(state_id(NOTE)))).raise_for_status()
    assert body_of(here / "b.md") == EDITED.replace("apples", "figs")
    assert not (here / "a.md").exists()


def test_a_comment_in_the_frontmatter_stays_though_it_leaves_the_id_alone(serve, here):
    write(here, {"a.md": (text := f"---\nowner: Ann\n---\n{NOTE}")})
    state = read(api := serve())
    write(here, {"a.md": text.replace("owner:", "# Ask first.\nowner:")})
    draft = {"path": "a.md", "body": text.replace("apples", "figs"), "base_state_id": state}
    api.approve(api.propose(**draft)).raise_for_status()
    assert all(words in (here / "a.md").read_text() for words in ("# Ask first.", "figs"))


@pytest.mark.parametrize("state", ["kn1_0", state_id(None), state_id(NOTE)])
def test_a_version_whose_text_is_not_known_is_stale(serve, here, state):
    write(here, {"a.md": NOTE})
    read(api := serve(), headers=bearer(sub="another account"))
    write(here, {"a.md": "Nothing.\n"})
    draft = {"path": "a.md", "body": "x", "base_state_id": state}
    assert "river" not in api.post("/proposals/preview", json=draft).text
    assert api.get("/notes/a.md", params={"state_id": state}).status_code == 404
    made = api.propose(**draft)
    assert (api.record(made)["base"], api.approve(made).status_code) == ("stale", 409)


@pytest.mark.parametrize("hiding", [{"a.md": None}, {"a.md": None, "templates/a.md": NOTE}])
def test_history_gives_no_version_of_a_note_that_is_gone_or_closed(serve, repo, hiding):
    repo.commit({"a.md": NOTE})
    repo.commit(hiding)
    repo.commit({"a.md": "A new note.\n"})
    api, state = serve(), state_id(NOTE)
    assert api.get("/notes/a.md", params={"state_id": state}).status_code == 404
    shown = api.post("/proposals/preview", json=figs(state) | {"body": "x"})
    assert (shown.json()["base"], "river" in shown.text) == ("stale", False)


def test_a_known_version_can_be_read_again(serve, here):
    write(here, {"a.md": NOTE})
    state = read(api := serve())
    write(here, {"a.md": EDITED})
    again = api.get("/notes/a.md", params={"state_id": state}).json()
    assert (again["state_id"], again["body"]) == (state, NOTE.rstrip())


@pytest.mark.parametrize("is_set", [False, True])
def test_a_copy_that_is_written_back_with_no_id_keeps_the_owners_line(serve, here, is_set):
    write(here, {"a.md": NOTE})
    read(api := serve())
    write(here, {"a.md": EDITED})
    draft = {"path": "a.md", "body": NOTE.replace("apples", "figs")}
    made = api.propose(**({"operations": [draft | {"op": "write"}]} if is_set else draft))
    assert api.approve(made).json()["base"] == "assumed"
    assert body_of(here / "a.md") == EDITED.replace("apples", "figs")


def test_an_author_who_read_once_can_go_on_overwriting_with_no_id(serve, here):
    write(here, {"a.md": NOTE})
    read(api := serve())
    for fruit in ("figs", "pears", "apples"):
        api.approve(api.propose(path="a.md", body=NOTE.replace("apples", fruit))).raise_for_status()
        assert body_of(here / "a.md") == NOTE.replace("apples", fruit)
