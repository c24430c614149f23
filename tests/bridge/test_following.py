"""A proposal follows its note through renames, and its text into other notes."""

import os
import random
import threading
from collections import Counter

import pytest

from farm import (
    BEES,
    FARM,
    HEDGE,
    HENS,
    HOME,
    MINE,
    MOVES,
    VAULT,
    by_hand,
    diff_of,
    is_marked,
    move,
    notes_in,
    propose,
    replace,
    settled,
)
from notetree_bridge.proposals import later_changes
from servers import bearer, eventually, session
from support import forget_journal, write


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize(
    "ways", ["mv", "approval", "hand", "commit", "mv hand", "hand mv", "commit hand", "hand hand"]
)
def test_all_of_an_approval_is_about_the_renamed_note(repo, serve, notetree, here, ways, is_set):
    repo.commit(VAULT)
    api = serve(commit=True)
    proposal, name = propose(api, is_set=is_set), "Farm.md"
    for way, new in zip(ways.split(), ("Ranch.md", "old/Estate.md"), strict=False):
        if way == "mv":
            assert notetree("mv", name, new).code == 0
        elif way == "approval":
            api.approve(api.propose(operations=[move(name, new)])).raise_for_status()
        else:
            by_hand(here, name, new)
        if way == "commit":
            repo.commit({})
        name = new
    write(here, {name: FARM + MINE})

    diff = diff_of(api, proposal)
    assert (diff["mergeable"], diff["followed"], diff["path"]) == (True, {"Farm.md": name}, name)
    assert [(note["path"], note["status"]) for note in diff["notes"]] == [(name, "modified")]
    assert not is_marked(api)
    record = api.approve(proposal, base_state_id=diff["state_id"]).raise_for_status().json()
    rest = {path: text for path, text in VAULT.items() if path != "Farm.md"}
    assert notes_in(here) == rest | {name: FARM.replace("Two", "Three") + MINE}
    assert (record["path"], record["followed"]) == ("Farm.md", {"Farm.md": name})
    log = repo.read(record["approval_log_path"])
    assert (f"target_path: {name}" in log, "Farm.md" in log, "files:" in log) == (1, 0, is_set)

    ref = eventually(lambda: api.record(proposal).get("external_ref")).removeprefix("git:")
    shown = repo.git("show", ref, "--", name).out
    assert ("-Two hives" in shown, "+Three hives" in shown, "+They ate" in shown) == (1, 1, 0)
    assert "Farm.md" not in repo.git("ls-tree", "-r", ref).out
    events = [one for one in api.get("/events").json()["events"] if one["proposal_id"] == proposal]
    assert [one["path"] for one in events] == ["Farm.md", name, name]
    assert events[1]["notes"] == [{"path": name, "change": "changed"}]

    revert = api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]
    api.approve(revert).raise_for_status()
    assert notes_in(here) == rest | {name: FARM + MINE}


def test_commits_lead_to_a_note_that_was_renamed_and_then_rewritten(any_repo, serve, here):
    any_repo.commit(VAULT)
    proposal = (api := serve()).propose(path="Farm.md", frontmatter={"kind": "land"})
    any_repo.commit({"Farm.md": None, "Ranch.md": FARM})
    any_repo.commit({"Ranch.md": "# Ranch\n\nAll is new here.\n"})
    any_repo.commit({"Ranch.md": None, "Estate.md": "# Ranch\n\nAll is new here.\n"})
    api.approve(proposal).raise_for_status()
    assert notes_in(here)["Estate.md"] == "---\nkind: land\n---\n# Ranch\n\nAll is new here.\n"


@pytest.mark.parametrize("renamed", [("old/Shed.md", "Barn.md"), ("old", "new")])
def test_a_rename_is_followed_with_no_repository(any_database, serve, here, renamed):
    write(here, VAULT | {"old/Shed.md": FARM.replace("Farm", "Shed"), "Farm.md": "Sold.\n"})
    proposal = (api := serve()).propose(operations=[replace("Two", "Six", "old/Shed.md")])
    by_hand(here, *renamed)
    (name,) = api.approve(proposal).raise_for_status().json()["followed"].values()
    assert "Six hives" in notes_in(here)[name]
    assert "old/Shed.md" not in notes_in(here)


def test_each_of_two_proposals_follows_and_purge_finds_them(serve, here, notetree):
    write(here, VAULT)
    api = serve()
    proposals = [propose(api), propose(api, "four", "five")]
    by_hand(here, "Farm.md", "Ranch.md")
    for proposal in proposals:
        api.approve(proposal).raise_for_status()
    assert notes_in(here)["Ranch.md"] == FARM.replace("Two", "Three").replace("four", "five")
    notetree("purge", "--path", "Ranch.md")
    assert all(api.record(one).get("purged") for one in proposals)


def test_a_rename_after_viewing_changes_the_state(serve, here):
    write(here, VAULT)
    proposal = propose(api := serve())
    for old, new in (("Farm.md", "Ranch.md"), ("Ranch.md", "Estate.md")):
        seen = diff_of(api, proposal)
        by_hand(here, old, new)
        assert api.approve(proposal, base_state_id=seen["state_id"]).status_code == 409
        assert api.approve(proposal, sections=[seen["choices"]["sections"][0]["id"]]).is_error
    (section,) = diff_of(api, proposal)["choices"]["sections"]
    assert section["id"].partition("@")[0].isdigit()
    assert "@kn1_" in section["id"]
    api.approve(proposal, sections=[section["id"]]).raise_for_status()
    assert "Three hives" in notes_in(here)["Estate.md"]


def test_a_conflict_is_settled_in_the_renamed_note(serve, here):
    write(here, VAULT)
    proposal = propose(api := serve())
    write(here, {"Farm.md": None, "Ranch.md": FARM.replace("Two", "Ten")})
    assert [one["path"] for one in diff_of(api, proposal)["conflicts"]] == ["Ranch.md"]
    assert is_marked(api)
    settled(api, proposal, take="proposed").raise_for_status()
    assert notes_in(here)["Ranch.md"] == FARM.replace("Two", "Three")


@pytest.mark.parametrize("way", ["mv", "hand"])
def test_relative_links_lead_where_they_did(serve, here, notetree, way):
    farm = FARM.replace("hedge.", "hedge, see [home](Home.md).")
    write(here, VAULT | {"Farm.md": farm, "map.png": "PNG"})
    api = serve()
    added = "Ask at the [shed](old/Shed.md). ![map](map.png)"
    proposal = api.propose(
        operations=[
            replace("Two", "Three"),
            replace("August.", f"August.\n\n{added}"),
            replace("paint.", "paint.\n\nSee [[Farm#Bees]] and [hens](Farm.md).", "Home.md"),
        ]
    )
    if way == "mv":
        notetree("mv", "Farm.md", "old/Ranch.md")
    else:
        by_hand(here, "Farm.md", "old/Ranch.md")
    api.approve(proposal).raise_for_status()
    notes = notes_in(here)
    assert "Three hives stand by the old hedge, see [home](../Home.md)." in notes["old/Ranch.md"]
    assert "Ask at the [shed](Shed.md). ![map](../map.png)" in notes["old/Ranch.md"]
    assert "See [[Ranch#Bees]] and [hens](old/Ranch.md)." in notes["Home.md"]


@pytest.mark.parametrize("name", ["Ranch.md", "Estate.md"])
def test_a_rename_of_a_renamed_note_repairs_links_and_is_reverted(serve, here, notetree, name):
    write(here, VAULT | {"Home.md": "See [[Farm]].\n"})
    api = serve()
    proposal = api.propose(operations=[replace("Two", "Three"), move("Farm.md", "Estate.md")])
    notetree("mv", "Farm.md", name)
    before = notes_in(here)
    api.approve(proposal).raise_for_status()
    assert notes_in(here) == {
        "Estate.md": FARM.replace("Two", "Three"),
        "Home.md": "See [[Estate]].\n",
        "old/Shed.md": VAULT["old/Shed.md"],
    }
    api.approve(api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]).raise_for_status()
    assert notes_in(here) == before


@pytest.mark.parametrize("way", ["mv", "hand", "commit"])
def test_a_note_that_took_the_old_name_gets_nothing(repo, serve, here, notetree, way):
    repo.commit(VAULT)
    proposal = (api := serve()).propose(path="Farm.md", frontmatter={"kind": "land"})
    notetree("mv", "Farm.md", "Ranch.md") if way == "mv" else by_hand(here, "Farm.md", "Ranch.md")
    (repo.commit if way == "commit" else repo.write)({"Farm.md": "# Farm\n\nA game to buy.\n"})
    before = notes_in(here)
    assert (
        "now Ranch.md, and another note has its old name" in api.approve(proposal).json()["error"]
    )
    assert is_marked(api)
    assert settled(api, proposal, take="proposed").status_code == 400
    assert notes_in(here) == before


PERSON = "# {}\n\n## Role\n\n{}\n\n## Notes\n\nAsk how they would like to be reached.\n"
DOUBTS = {
    "a copy that was there before": ({"Copy.md": FARM}, {"Farm.md": None}),
    "that copy, edited": ({"Copy.md": FARM}, {"Farm.md": None, "Copy.md": FARM + MINE}),
    "two new copies": ({}, {"Farm.md": None, "a/Farm.md": FARM, "b/Farm.md": FARM}),
    "one template": (
        {"Farm.md": PERSON.format("Ann", "Plumber")},
        {"Farm.md": None, "Bob.md": PERSON.format("Bob", "Accountant")},
    ),
    "the trash": ({}, {"Farm.md": None, ".trash/Farm.md": FARM}),
}


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("doubt", DOUBTS)
def test_what_is_not_surely_a_rename_stays_a_conflict(serve, here, doubt, is_restarted):
    write(here, VAULT | DOUBTS[doubt][0])
    proposal = (api := serve()).propose(path="Farm.md", frontmatter={"kind": "land"})
    write(here, DOUBTS[doubt][1])
    diff = diff_of(serve() if is_restarted else api, proposal)
    assert (diff["mergeable"], diff["followed"]) == (False, {})


@pytest.mark.parametrize("way", ["commit", "section"])
@pytest.mark.parametrize("folder", ["Private", "Locked"])
def test_nothing_follows_into_a_closed_or_filtered_path_or_names_it(repo, serve, here, folder, way):
    settings = {"config/local.yaml": "ignore: [Private]\n", ".gitattributes": "Locked/* filter=x\n"}
    repo.commit(VAULT | settings)
    proposal = propose(api := serve())
    left, text = (None, FARM) if way == "commit" else (f"# Farm\n\n{HENS}", BEES)
    repo.commit({"Farm.md": left, f"{folder}/Secret.md": text})
    before = notes_in(here)
    page = api.get(f"{api.origin}/review/proposals/{proposal}", headers=session(api))
    replies = [page, api.get(f"/proposals/{proposal}/diff"), api.approve(proposal)]
    # Nothing is read in a closed folder, so a section that went there counts as deleted.
    if (folder, way) != ("Private", "section"):
        replies.append(settled(api, proposal, take="proposed"))
    assert [one.is_error for one in replies] == [False, False, True, True][: len(replies)]
    assert not any(word in one.text for one in replies for word in (folder, "Secret"))
    assert notes_in(here) == before


@pytest.mark.parametrize("source", ["Farm.md", "Farm.md#Bees"])
def test_what_mv_took_to_a_closed_folder_is_not_written_back(serve, here, notetree, source):
    write(here, VAULT | {"config/local.yaml": "ignore: [Private]\n"})
    proposal = propose(api := serve())
    assert notetree("mv", source, "Private/Secret.md").code == 0
    error = settled(api, proposal, take="proposed").json()["error"]
    assert ("cannot follow" in error, "Secret" in error) == (True, False)


def test_a_history_that_hangs_holds_up_no_approval(repo, serve, here, monkeypatch):
    repo.commit(VAULT)
    proposal, released = propose(api := serve()), threading.Event()

    def hang(*_):
        released.wait()
        raise OSError

    monkeypatch.setattr(later_changes, "open_vault_history", hang)
    monkeypatch.setattr(later_changes, "_PATIENCE_SECONDS", 0.01)
    by_hand(here, "Farm.md", "Ranch.md")
    reply = api.approve(proposal)
    released.set()
    assert reply.json()["followed"] == {"Farm.md": "Ranch.md"}


def test_a_token_that_may_only_propose_is_not_told_the_new_name(serve, here):
    write(here, VAULT)
    api, own = serve(), bearer("editor", scopes=["proposals:write"])
    made = api.post("/proposals", json={"path": "Farm.md", "frontmatter": {"a": 1}}, headers=own)
    by_hand(here, "Farm.md", "Ranch.md")
    api.approve(proposal := made.json()["proposal_id"]).raise_for_status()
    assert "Ranch" not in api.get(f"/proposals/{proposal}", headers=own).raise_for_status().text


def test_the_queue_sees_a_note_come_back_under_another_name(serve, here):
    write(here, VAULT)
    propose(api := serve())
    for files, wanted in (({"Farm.md": None}, 1), ({"Ranch.md": FARM}, 0), ({"Ranch.md": None}, 1)):
        write(here, files)
        assert is_marked(api) == wanted


def test_no_other_note_and_no_history_is_read_for_a_note_in_place(repo, serve, monkeypatch):
    repo.commit(VAULT)
    proposal = propose(api := serve())
    for name in ("notes_with", "_ask_history"):
        monkeypatch.setattr(
            later_changes.LaterChanges, name, lambda *_, name=name, **__: pytest.fail(name)
        )
    repo.write({"Farm.md": FARM.replace("four", "nine"), "Home.md": "Changed.\n"})
    api.approve(proposal).raise_for_status()


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize("change", MOVES)
def test_an_edit_follows_its_text(repo, serve, here, change, is_committed):
    repo.commit(VAULT)
    proposal = propose(api := serve(commit=True))
    (repo.commit if is_committed else repo.write)(MOVES[change])
    before = notes_in(here)
    assert not is_marked(api)
    api.approve(proposal, base_state_id=diff_of(api, proposal)["state_id"]).raise_for_status()
    assert notes_in(here) == {path: text.replace("Two", "Three") for path, text in before.items()}
    ref = eventually(lambda: api.record(proposal).get("external_ref")).removeprefix("git:")
    assert "+Three hives" in repo.git("show", ref).out
    api.approve(api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]).raise_for_status()
    assert notes_in(here) == before


def test_a_part_follows_a_section_that_mv_took_to_another_folder(serve, here, notetree):
    write(here, VAULT)
    api = serve()
    body = FARM.replace("four", "five").replace("August.", "August, at [home](Home.md).")
    proposal = api.propose(path="Farm.md", body=body)
    assert notetree("mv", "Farm.md#Bees", "old/Shed.md").code == 0
    sections = {one["path"]: one["id"] for one in diff_of(api, proposal)["choices"]["sections"]}
    api.approve(proposal, sections=[sections["old/Shed.md"]]).raise_for_status()
    assert "August, at [home](../Home.md)." in notes_in(here)["old/Shed.md"]
    assert notes_in(here)["Farm.md"] == f"# Farm\n\n{HENS}"


def test_a_conflict_in_a_moved_section_is_settled_where_that_is_now(serve, here):
    write(here, VAULT)
    proposal = propose(api := serve())
    write(here, {"Farm.md": f"# Farm\n\n{HENS}", "Bees.md": BEES.replace("Two", "Ten")})
    settled(api, proposal, take="proposed").raise_for_status()
    assert notes_in(here) == VAULT | {
        "Farm.md": f"# Farm\n\n{HENS}",
        "Bees.md": BEES.replace("Two", "Three"),
    }


@pytest.mark.parametrize("new", [HEDGE.replace("Two", "Three"), "Wasps took over.\n"])
@pytest.mark.parametrize("change", ["to another note", "a block", "a join"])
def test_text_that_may_have_moved_is_not_written_back(serve, here, change, new):
    """With no history, nothing says that Home.md did not have the text all along."""
    write(here, VAULT)
    proposal = propose(api := serve(), HEDGE, new)
    write(here, MOVES[change])
    before = notes_in(here)
    assert "moved to Home.md" in api.approve(proposal).json()["error"]
    if not diff_of(api, proposal)["conflicts"]:
        # Other words in the place of a block are a removal and an addition, with nothing to settle.
        assert (change, "hives" in new) == ("a block", False)
        return
    for way in ({"take": "proposed"}, {"text": HEDGE.replace("Two", "Six")}):
        assert "moved to Home.md" in settled(api, proposal, **way).json()["error"]
    settled(api, proposal, take="current").raise_for_status()
    assert notes_in(here) == before


def test_a_section_that_both_moved_is_not_doubled(serve, here):
    write(here, VAULT)
    proposal = (api := serve()).propose(operations=[move("Farm.md#Bees", "Hive.md")])
    write(here, MOVES["to another note"])
    assert "moved to Home.md" in settled(api, proposal, take="proposed").json()["error"]


def test_a_line_from_a_template_is_not_followed(repo, serve, here):
    chore, call = "- [ ] Water the plants on the sill\n", "- [ ] Call Ann about the roof\n"
    repo.commit({"Sunday.md": chore, "Monday.md": f"# Monday\n\n{chore}{call}"})
    proposal = (api := serve()).propose(operations=[replace("[ ] W", "[x] W", "Monday.md")])
    repo.write({"Monday.md": "# Monday\n", "Tuesday.md": f"# Tuesday\n\n{chore}{call}"})
    assert api.approve(proposal).status_code == 409
    assert "[x]" not in repo.read("Tuesday.md")


def test_an_edit_follows_a_section_that_also_has_a_common_line(serve, here):
    common = "\n> [!tip] Wear gloves\n"
    write(here, {"Farm.md": FARM + common, "Home.md": HOME + common})
    proposal = propose(api := serve(), is_set=True)
    write(here, {"Farm.md": f"# Farm\n\n{HENS}", "Bees.md": BEES + common})
    api.approve(proposal).raise_for_status()
    assert notes_in(here)["Bees.md"] == BEES.replace("Two", "Three") + common


def test_a_revert_follows_what_moved_before_it_was_made(serve, here):
    write(here, VAULT)
    (api := serve()).approve(proposal := propose(api)).raise_for_status()
    by_hand(here, "Farm.md", "Ranch.md")
    forget_journal(here)
    api.approve(api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]).raise_for_status()
    assert notes_in(here)["Ranch.md"] == FARM


class Household:
    """Notes of paragraphs that each have a mark, such as `p12`, and a person who moves them."""

    def __init__(self, seed, root, notetree, repo):
        self.random, self.root, self.notetree, self.repo = random.Random(seed), root, notetree, repo
        self.numbers, self.folder = iter(range(1000)), f"s{seed}"
        sections = ([self.section() for _ in range(3)] for _ in range(3))
        write(root, {self.new_name(): "\n".join(some) for some in sections})
        self.maybe_commit(1)

    def word(self):
        return "".join(self.random.choices("bcdfghklmnrstvaeiou", k=6))

    def paragraph(self):
        return f"{' '.join(self.word() for _ in range(9))} p{next(self.numbers)}.\n"

    def section(self):
        return f"## {self.word()}\n\n{self.paragraph()}\n{self.paragraph()}"

    def new_name(self):
        return f"{self.folder}/{self.random.choice(['', 'sub/'])}{self.word()}.md"

    def notes(self):
        return {
            p: text
            for p, text in sorted(notes_in(self.root).items())
            if p.startswith(f"{self.folder}/")
        }

    def marks(self):
        return Counter(w for text in self.notes().values() for w in text.split() if w.endswith("."))

    def maybe_commit(self, chance):
        if self.repo and self.random.random() < chance and self.repo.git("status", "-s").out:
            self.repo.commit({})

    def move_something(self, wanted):
        notes = self.notes()
        own = [path for path in notes if wanted in notes[path]]
        path = self.random.choice([*own, *own, *notes])
        text, other = notes[path], self.random.choice([self.new_name(), *notes])
        way = self.random.choice(["mv", "rename", "reuse", "section", "block", "join", "add"])
        if way == "mv":
            assert self.notetree("mv", path, self.new_name()).code == 0
        elif way in ("rename", "reuse"):
            by_hand(self.root, path, self.new_name())
            write(self.root, {path: self.section()} if way == "reuse" else {})
        elif way == "add" or other == path:
            write(self.root, {path: f"{text}\n{self.paragraph()}"})
        else:
            sections = [f"## {one}" for one in text.split("## ")[1:]]
            blocks = [f"{line}\n" for line in text.splitlines() if line.endswith(".")]
            pieces = {"section": sections, "block": blocks, "join": []}[way] or [text]
            piece = self.random.choice([one for one in pieces if wanted in one] or pieces)
            left = text.replace(piece, "")
            joined = f"{notes.get(other, '')}\n{piece}".lstrip()
            write(self.root, {other: joined, path: left if left.strip() else None})
        self.maybe_commit(0.4)


@pytest.mark.parametrize("has_history", [False, True])
def test_no_approval_after_renames_and_moves_doubles_or_loses_text(
    request, serve, here, notetree, has_history
):
    repo = request.getfixturevalue("repo") if has_history else None
    api, written = serve(), 0
    runs = int(os.environ.get("NOTETREE_HOUSEHOLDS", "15"))
    for seed in range(runs):
        home = Household(seed, here, notetree, repo)
        path, text = home.random.choice([*home.notes().items()])
        line = home.random.choice([line for line in text.splitlines() if line.endswith(".")])
        mark, is_added = line.split()[-1], home.random.random() < 0.3
        new = f"{line}\n\nA fresh thought." if is_added else f"Reworded {line.partition(' ')[2]}"
        draft = {"path": path, "body": text.replace(line, new)}
        is_set = home.random.random() < 0.5
        proposal = api.propose(**({"operations": [draft | {"op": "write"}]} if is_set else draft))
        for _ in range(home.random.randint(1, 3)):
            home.move_something(mark)
        before, notes = home.marks(), home.notes()
        reply = api.approve(proposal)
        if reply.is_error and diff_of(api, proposal)["conflicts"]:
            reply = settled(api, proposal, take="proposed")
        assert reply.status_code in (200, 400, 409), seed
        if reply.is_error:
            assert home.notes() == notes, seed
            continue
        written += 1
        assert home.notes().keys() == notes.keys(), seed
        assert home.marks() == before + Counter(["thought."] * is_added), seed
        assert is_added or new in "".join(home.notes().values()), seed
    assert written > runs / 2
