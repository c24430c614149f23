"""Change sets that move a folder, merge two notes, or rename many files."""

import pytest
import sqlalchemy as sa

from farm import diff_of, move, notes_in
from notetree.vault import rearrange
from notetree_bridge.store.schema import edits
from servers import session
from support import files_in, write

VAULT = {
    "F/Roof.md": "![](r.png) [plan](../Plan.md)\n",
    "F/r.png": "x",
    "F/sub/Tiles.md": "Red ones.\n",
    "Plan.md": "[roof](F/Roof.md)\n",
    "Map.md": "[all](F/sub/)\n",
}
MOVED = {
    "archive/F/Roof.md": "![](r.png) [plan](../../Plan.md)\n",
    "archive/F/r.png": "x",
    "archive/F/sub/Tiles.md": "Red ones.\n",
    "Plan.md": "[roof](archive/F/Roof.md)\n",
    "Map.md": "[all](archive/F/sub/)\n",
}
FOLDER = move("F/", "archive/F/")
MERGE = move("A.md", "B.md") | {"merge": True}


def revert(api, proposal):
    made = api.post(f"/proposals/{proposal}/revert").raise_for_status()
    api.approve(made.json()["proposal_id"]).raise_for_status()


def page_of(api, proposal):
    return api.get(f"{api.origin}/review/proposals/{proposal}", headers=session(api)).text


def test_a_folder_moves_whole_and_is_reverted(serve, here):
    write(here, VAULT)
    proposal = (api := serve()).propose(operations=[FOLDER])
    assert "archive/F/sub/Tiles.md" in page_of(api, proposal)
    assert api.approve(proposal, notes=["archive/F/r.png"]).status_code == 400
    api.approve(proposal).raise_for_status()
    assert notes_in(here) == MOVED
    assert not (here / "F").exists()
    revert(api, proposal)
    assert notes_in(here) == VAULT
    assert not (here / "archive").exists()


def test_a_folder_is_as_the_earlier_operations_left_it(serve, here):
    write(here, VAULT)
    first = [
        move("Map.md", "archive/"),
        move("Plan.md", "F/"),
        {"op": "delete", "path": "F/Roof.md"},
    ]
    api = serve()
    api.approve(api.propose(operations=[*first, move("F/", "archive/")])).raise_for_status()
    notes = notes_in(here)
    assert notes.pop("archive/Map.md") == "[all](F/sub/)\n"
    assert set(notes) == {f"archive/F/{name}" for name in ("Plan.md", "r.png", "sub/Tiles.md")}


def test_what_the_caller_may_not_see_is_neither_moved_nor_named(serve, here):
    hidden = {"F/templates/Secret.md": "[[Roof]]", "F/.Secret.md": "x", "F/Secret.key": "x"}
    write(here, VAULT | hidden)
    (here / "F/Secret link.md").symlink_to("templates/Secret.md")
    made = (api := serve()).post("/proposals", json={"operations": [FOLDER]})
    proposal = made.json()["proposal_id"]
    told = made.text + page_of(api, proposal) + api.get(f"/proposals/{proposal}/diff").text
    assert "Secret" not in told + api.approve(proposal).raise_for_status().text
    assert all((here / path).read_text() == text for path, text in (MOVED | hidden).items())
    assert len(files_in(here / "archive")) == 3


def test_a_folder_of_closed_notes_looks_like_none(serve, here):
    write(here, {"A/templates/Secret.md": "x", **VAULT})
    api = serve()
    replies = [api.post("/proposals", json={"operations": [move(f, "G/")]}) for f in ("A/", "B/")]
    assert [one.status_code for one in replies] == [404, 404]
    assert replies[0].json()["error"].replace("A/", "B/") == replies[1].json()["error"]


@pytest.mark.parametrize("closed", ["Only/templates/S.md", "Only/F/templates/S.md", "Only/.S.md"])
def test_a_move_to_a_folder_of_closed_notes_is_as_to_none(serve, here, closed):
    write(here, VAULT)
    api = serve()
    steps = [
        *(move(source, to) for source in ("F/", "Plan.md", "F/r.png") for to in ("Only/", "only/")),
        *(move("F/", to) for to in ("Only", "Only/F/", "Only/templates/")),
        *(move("Plan.md", to) for to in ("Only", "Only/P.md", "Only/F/", closed)),
        MERGE | {"from": "Plan.md", "to": closed},
    ]

    def replies():
        return [api.post("/proposals/preview", json={"operations": [one]}).json() for one in steps]

    before = replies()
    write(here, {closed: "x"})
    assert replies() == before
    api.approve(api.propose(operations=[move("F/", "Only/")])).raise_for_status()
    assert [(here / path).read_text() for path in (closed, "Only/r.png")] == ["x", "x"]


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (move("F/", "F/sub/"), "into itself"),
        (move("F/", "Plan.md/"), "no note can be there"),
        (move("F/", "templates/F/"), "not read"),
        (move("F/", "config/F/"), "settings"),
        (move("F/", "G/"), "F/r.png is ignored by git"),
        (FOLDER | {"merge": True}, "not for a folder"),
        (move("Map.md", "New.md") | {"merge": True}, "not found"),
        (move("Map.md", "Plan.md#H") | {"merge": True}, "two whole notes"),
    ],
)
def test_a_bad_move_is_refused_with_its_cause(serve, repo, operation, cause):
    repo.commit(VAULT | {"F/.gitignore": "*.png" * ("ignored" in cause)})
    assert cause in serve().post("/proposals", json={"operations": [operation]}).json()["error"]


def test_a_merge_is_approved_whole_and_reverted(serve, here):
    vault = {"A.md": "Bees hum in the lime trees.\n", "B.md": "Mud.\n", "C.md": "![[A]]\n"}
    write(here, vault)
    proposal = (api := serve()).propose(operations=[move("A.md", "B.md") | {"merge": True}])
    assert "Merge `A.md` into `B.md`" in api.get(f"/proposals/{proposal}").json()["body"]
    assert "lime trees" in page_of(api, proposal)
    assert api.approve(proposal, notes=["A.md"]).status_code == 400
    api.approve(proposal).raise_for_status()
    assert notes_in(here) == {"B.md": f"Mud.\n\n# A\n\n{vault['A.md']}", "C.md": "![[B#A]]\n"}
    revert(api, proposal)
    assert notes_in(here) == vault


LEAVES = "Gutters fill with leaves every autumn.\n"


@pytest.mark.parametrize(
    "start",
    [
        "---\ntags: [new]\n---\n# A\n\n",
        "---\ntags: [roof]\ncreated: 2022-01-01\n---\n# A\n\n",
        "---\ntitle: Gutters\nid: g1\n---\n",
        "This note is all about the gutters.\n\n# A\n\n",
        "Hello.\n\n## Leaves\n\n",
        "Here is [the plan](../B.md) for them: ![](r.png)\n\n# A\n\n",
    ],
)
def test_a_merge_is_warned_of_only_if_text_is_lost(serve, here, start):
    target = "---\ntags: [roof]\ncreated: 2021-01-01\n---\nMud.\n"
    write(here, {"F/A.md": start + LEAVES, "F/r.png": "x", "B.md": target})
    api, merge = serve(), MERGE | {"from": "F/A.md"}
    cut = {"op": "replace", "path": "B.md", "old": LEAVES, "new": ""}
    whole, lossy = (api.propose(operations=steps) for steps in ([merge], [merge, cut]))
    for text in (target, target.replace("Mud", "Wet mud")):
        write(here, {"B.md": text})
        assert diff_of(api, whole)["warnings"] == []
        assert [one["path"] for one in diff_of(api, lossy)["warnings"]] == ["F/A.md"]


def test_purge_erases_the_heading_that_a_merge_recorded(any_database, serve, notetree, here, data):
    write(here, {"A.md": "# Diagnosis\n\nHum.\n", "B.md": "Mud.\n"})
    proposal = (api := serve()).propose(operations=[MERGE])
    api.post(f"/proposals/{proposal}/discard").raise_for_status()

    def recorded():
        with api.hub.database.reading() as connection:
            return [*filter(None, connection.execute(sa.select(edits.c.redirects)).scalars())]

    assert recorded() == [{"A.md": "Diagnosis"}]
    notetree("purge", "--path", "A.md")
    assert recorded() == []
    assert not any(b"Diagnosis" in file.read_bytes() for file in data.rglob("*.sqlite3*"))


def test_many_renames_repair_their_index_once_and_can_be_chosen_singly(serve, here, monkeypatch):
    names = [f"n{number}" for number in range(8)]
    write(here, {f"{name}.md": f"Of {name}.\n" for name in names})
    write(here, {"Index.md": (index := "".join(f"[[{name}]]\n" for name in names))})
    repaired, with_links = [], rearrange.with_links
    monkeypatch.setattr(rearrange, "with_links", lambda *a: repaired.append(a[1]) or with_links(*a))
    proposal = (api := serve()).propose(operations=[move(f"{n}.md", f"{n}x.md") for n in names])
    assert repaired in (["Index.md"], ["Index.md"] * 2)
    api.approve(proposal, notes=["n3x.md"]).raise_for_status()
    assert (here / "Index.md").read_text() == index.replace("n3", "n3x")


@pytest.mark.parametrize(
    ("operation", "link"),
    [
        (lambda n: move(f"{n}.md#H", "#G"), "n3#G"),
        (lambda n: move(f"{n}.md#H", f"{n}x.md"), "n3x#H"),
        (lambda n: move(f"{n}.md", f"{n}b.md") | {"merge": True}, "n3b#H"),
    ],
)
def test_many_moves_of_text_share_a_pass_too(serve, here, monkeypatch, operation, link):
    names = [f"n{number}" for number in range(6)]
    write(here, {f"{n}.md": f"Top of {n}.\n\n## H\n\nAll about {n}.\n" for n in names})
    write(here, {f"{n}b.md": f"Beside {n}.\n" for n in names})
    write(here, {"Index.md": (index := "".join(f"[[{n}#H]]\n" for n in names))})
    repaired, with_links = [], rearrange.with_links
    monkeypatch.setattr(rearrange, "with_links", lambda *a: repaired.append(a[1]) or with_links(*a))
    proposal = (api := serve()).propose(operations=[*map(operation, names)])
    assert repaired in (["Index.md"], ["Index.md"] * 2)
    api.approve(proposal, notes=["n3.md", f"{link[:-2]}.md"]).raise_for_status()
    assert (here / "Index.md").read_text() == index.replace("n3#H", link)


def test_moves_of_text_between_notes_that_link_to_each_other(serve, here):
    write(here, {"a.md": "## H\n\n[[b#H]]\n", "b.md": "## H\n\n[[a#H]]\n"})
    moves = [move("a.md#H", "#G"), move("b.md#H", "#K")]
    (api := serve()).approve(api.propose(operations=moves)).raise_for_status()
    assert notes_in(here) == {"a.md": "## G\n\n[[b#K]]\n", "b.md": "## K\n\n[[a#G]]\n"}


def test_two_renames_that_one_path_joins_are_approved_together(serve, here):
    write(here, {"a.md": "[b](b.md)\n", "b.md": "Bees.\n"})
    proposal = (api := serve()).propose(operations=[move("a.md", "x/"), move("b.md", "x/")])
    assert api.approve(proposal, notes=["x/a.md"]).status_code == 400


@pytest.mark.parametrize(
    ("operations", "freeing"),
    [
        ([move("f.md", "w/c.md"), move("c.md", "g.md")], "g.md"),
        ([move("c.md", "g.md"), move("f.md", "w/c.md")], "g.md"),
        ([{"op": "delete", "path": "c.md"}, move("f.md", "w/c.md")], "c.md"),
    ],
)
def test_a_rename_needs_the_operation_that_frees_its_name(serve, here, operations, freeing):
    write(here, vault := {"f.md": "Bees hum.\n", "c.md": "Goats eat.\n", "i.md": "[[f]]\n"})
    proposal = (api := serve()).propose(operations=operations)
    assert api.approve(proposal, notes=["w/c.md"]).status_code == 400
    assert notes_in(here) == vault
    api.approve(proposal, notes=[freeing]).raise_for_status()
    assert (notes_in(here)["i.md"], "c.md" in notes_in(here)) == ("[[f]]\n", False)


def test_the_first_rename_that_fails_is_named(serve, here):
    write(here, {"a.md": "", "b.md": "", "c.md": "[[b]]", "d.md": ""})
    moves = [move("a.md", "e.md"), move("b.md", "f|g.md"), move("c.md", "d.md"), move("x.md", "y")]
    assert serve().post("/proposals", json={"operations": moves}).json()["operation"] == 2


def test_what_a_person_wrote_since_a_merge_was_proposed_is_not_lost(serve, here):
    text = "# Bees\n\nThey hum in the lime trees.\n\nThey swarm in May, most years.\n"
    write(here, {"A.md": text, "B.md": "# Farm\n\nMud.\n"})
    proposal = (api := serve()).propose(operations=[move("A.md", "B.md") | {"merge": True}])
    write(here, {"A.md": text.replace("May", "June"), "C.md": "[[A#Bees]] [[A]]\n"})
    assert diff_of(api, proposal)["warnings"] == []
    api.approve(proposal).raise_for_status()
    assert "June" in notes_in(here)["B.md"]
    assert notes_in(here)["C.md"] == "[[B#Bees]] [[B#Bees]]\n"


@pytest.mark.parametrize(
    ("operations", "link", "want"),
    [
        ([MERGE], "![[A]] [[A#Kit]] [[A#^s]] [[A#No]]", "![[B#A]] [[B#A#Kit]] [[B#^s]] [[A#No]]"),
        ([MERGE, move("B.md", "x/D.md")], "[a](A.md#kit)", "[a](x/D.md#kit-1)"),
        ([MERGE, move("B.md", "Map.md") | {"merge": True}], "[[A]]", "[[Map#A]]"),
        ([move("Stub.md", "B.md") | {"merge": True}], "[[Stub]]", "[[B]]"),
        ([FOLDER], "[f](F/) [s](F/sub) [x](F/x/)", "[f](archive/F/) [s](archive/F/sub) [x](F/x/)"),
        ([FOLDER, move("archive/F/", "G/")], "[s](F/sub/)", "[s](G/sub/)"),
        ([FOLDER, move("archive/F/sub/", "G/")], "[s](F/sub/) [f](F/)", "[s](G/) [f](archive/F/)"),
        ([MERGE, move("B.md#A", "#Z")], "![[A]] [[A#Kit]]", "![[B#Z]] [[B#Z#Kit]]"),
        ([MERGE, move("B.md#A", "Map.md")], "![[A]] [[A#Kit]]", "![[Map#A]] [[Map#Kit]]"),
    ],
)
@pytest.mark.parametrize("note", ["New.md", "Plan.md"])
def test_a_link_written_since_follows(serve, here, operations, link, want, note):
    write(here, VAULT | {"A.md": "Hum. ^s\n\n## Kit\n", "B.md": "## Kit\n", "F/x/run.py": ""})
    write(here, {"Stub.md": ""})
    proposal = (api := serve()).propose(operations=operations)
    write(here, {note: f"{VAULT.get(note, '')}\n{link}\n"})
    api.approve(proposal).raise_for_status()
    assert notes_in(here)[note].endswith(f"\n{want}\n")


@pytest.mark.parametrize(("to", "want"), [("#Z", "[[B#Z]]"), ("D.md", "[[D#Kit]]")])
def test_a_link_written_since_is_not_led_to_a_namesake_of_its_heading(serve, here, to, want):
    kit = "## Kit\n\nA veil, a smoker and a hive tool hang on the hook behind the shed door.\n"
    write(here, {"A.md": f"Hum.\n\n{kit}", "B.md": "Mud.\n", "C.md": "## Kit\n\nSpades.\n"})
    operations = [MERGE, move("B.md#A#Kit", to), move("C.md", "B.md") | {"merge": True}]
    proposal = (api := serve()).propose(operations=operations)
    write(here, {"New.md": "[[A#Kit]]\n"})
    api.approve(proposal).raise_for_status()
    assert notes_in(here)["New.md"] == f"{want}\n"


def test_a_link_written_since_follows_only_a_merge_that_is_approved(serve, here):
    write(here, VAULT | {"A.md": "Hum.\n", "B.md": "Mud.\n"})
    proposal = (api := serve()).propose(operations=[MERGE, FOLDER])
    write(here, {"New.md": "[[A]] [f](F/)\n"})
    api.approve(proposal, notes=["A.md", "B.md"]).raise_for_status()
    assert notes_in(here)["New.md"] == "[[B#A]] [f](F/)\n"


def test_links_to_what_a_folder_leaves_behind_still_lead_there(serve, here):
    links = "[d]({0}data/) [t]({0}templates/t.md) [m]({1}meta/m.png)"
    write(here, {"F/a.md": links.format("", "../"), "F/data/run.py": "", "i.md": "[d](F/data/)"})
    (api := serve()).approve(api.propose(operations=[FOLDER])).raise_for_status()
    assert notes_in(here)["archive/F/a.md"] == links.format("../../F/", "../../")
    assert notes_in(here)["i.md"] == "[d](F/data/)"
