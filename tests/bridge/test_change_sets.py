"""Proposals of several operations: what they mean, how they merge, and their parts."""

import posixpath
import random
import re
from itertools import count

import pytest

from notetree.vault.parts import ChangeParts
from notetree_bridge.proposals import draft_files, operations
from notetree_plugin.journal.writer import folders_above, remove_if_empty
from servers import eventually
from support import files_in, write

BEES = "## Bees\n\nTwo hives stand by the hedge.\n\nThey swarm in May, most years.\n"
VAULT = {
    "Farm.md": f"# Farm\n\n## Hens\n\nThey lay four eggs.\n\n{BEES}",
    "Home.md": "# Home\n\nSee [[Farm#Bees]].\n\nWelcome.\n",
    "Scratch.md": "Odds and ends.\n",
}


def move(source, to):
    return {"op": "move", "from": source, "to": to}


def replace(path, old, new):
    return {"op": "replace", "path": path, "old": old, "new": new}


def put(path, **parts):
    return {"op": "write", "path": path, **parts}


def delete(path):
    return {"op": "delete", "path": path}


SET = [
    move("Farm.md#Bees", "Hive.md"),
    replace("Farm.md", "four eggs", "five eggs"),
    put("Hive.md", frontmatter={"tags": ["bees"]}),
    delete("Scratch.md"),
]
APPROVED = {
    "Farm.md": "# Farm\n\n## Hens\n\nThey lay five eggs.\n",
    "Hive.md": BEES,
    "Home.md": VAULT["Home.md"].replace("Farm#", "Hive#"),
}


@pytest.fixture
def api(serve, here):
    write(here, VAULT)
    return serve()


def bodies(root):
    files = files_in(root).items()
    return {
        path: re.sub(r"(?s)\A---\n.*?\n---\n", "", text)
        for path, text in files
        if not path.startswith("approvals/")
    }


def test_a_set_is_one_record_one_log_and_one_event(any_database, api, here):
    made = api.post("/proposals", json={"operations": SET, "intent": "Split [[Farm]]"}).json()
    assert (made["path"], made["operations"]) == ("Farm.md", SET)
    assert [(one["code"], one["path"]) for one in made["warnings"]] == [("lost-text", "Scratch.md")]
    assert "Move `Farm.md#Bees` to `Hive.md`" in made["body"]
    assert "hives" not in str(made["summary"])
    assert bodies(here) == VAULT
    api.approve(made["proposal_id"]).raise_for_status()
    assert bodies(here) == APPROVED
    assert (here / "Home.md").read_text() == APPROVED["Home.md"]
    (log,) = (here / "approvals").iterdir()
    assert "[[" not in log.read_text()
    changes = {n["path"]: n["change"] for n in api.get("/events").json()["events"][1]["notes"]}
    assert changes == {
        **dict.fromkeys(("Farm.md", "Home.md"), "changed"),
        "Hive.md": "created",
        "Scratch.md": "deleted",
    }
    assert not [*here.glob(".*")]


def test_a_move_is_told_as_a_move_and_files_can_trade_names(api, here):
    swap = [move("Farm.md", "x.md"), move("Scratch.md", "Farm.md"), move("x.md", "Scratch.md")]
    api.approve(api.propose(operations=swap)).raise_for_status()
    assert bodies(here) == {
        "Farm.md": VAULT["Scratch.md"],
        "Scratch.md": VAULT["Farm.md"],
        "Home.md": VAULT["Home.md"].replace("Farm#", "Scratch#"),
    }
    notes = api.get("/events").json()["events"][1]["notes"]
    assert {"path": "Scratch.md", "change": "moved", "old_path": "Farm.md"} in notes


def test_an_attachment_moves_with_its_bytes_and_embeds(api, here):
    write(here, {"a.png": b"\x89PNG\0\xff", "Pictures.md": "![](a.png) ![[a.png]]\n"})
    api.approve(api.propose(operations=[move("a.png", "img/b.png")])).raise_for_status()
    assert (here / "img/b.png").read_bytes() == b"\x89PNG\0\xff"
    assert (here / "Pictures.md").read_text() == "![](img/b.png) ![[b.png]]\n"


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (replace("Farm.md", "six", "x"), "does not have"),
        (replace("Farm.md", "They", "x"), "more than once"),
        (replace("No.md", "a", "b"), "not found"),
        (move("Farm.md", "Home.md"), "in the way"),
        (move("Farm.md#Wasps", "Home.md"), "Wasps"),
        (move("a.png", "a.md"), "extension"),
        (move("Farm.md", "Farm.txt"), "with .md"),
        (put("No.md", add={"tags": ["x"]}), "not found"),
        (put("Farm.md"), "give a body"),
        (put("Farm.md", bdy="x"), "bdy"),
        (put("New.md/a.md", body="x"), "'New.md' is in the way"),
        (delete("a.png"), "can move such a file"),
        (move("templates", "old/"), "a slash at its end"),
        (put("farm.md", body="x"), "'Farm.md' is in the way"),
        (put("new.md", body="x"), "'New.md' is in the way"),
        *(
            (operation, "")
            for path in (".git/a.md", "templates/a.md", "config/a.md", "approvals/a.md", "../a.md")
            for operation in (put(path, body="x"), move("Farm.md", path), move(path, "b.md"))
        ),
    ],
    ids=str,
)
def test_a_bad_operation_is_refused_with_its_cause(api, here, operation, cause):
    write(here, dict.fromkeys(("a.png", "templates/a.md", "config/a.md", "approvals/a.md"), "x"))
    reply = api.post("/proposals", json={"operations": [put("New.md", body="x"), operation]})
    assert (reply.status_code in (400, 404, 409), cause in reply.json()["error"]) == (True, True)
    assert api.get("/proposals").json()["total"] == 0


def test_the_limit_counts_repairs(api, here, monkeypatch):
    for module in (operations, draft_files):
        monkeypatch.setattr(module, "MOST_FILES", 3)
    write(here, {f"{n}.md": "[[Farm]]" for n in range(3)})
    reply = api.post("/proposals", json={"operations": [move("Farm.md", "Ranch.md")]})
    assert reply.json()["code"] == "LIMIT_EXCEEDED"


@pytest.mark.parametrize(
    ("operation", "codes"),
    [
        (delete("Farm.md"), ["lost-text", "broken-link"]),
        (replace("Home.md", "Welcome.", ""), ["lost-text"]),
        (replace("Farm.md", "## Bees", "## Wasps"), ["broken-link"]),
        (replace("Farm.md", "eggs", "[[Eggs]]"), ["unwritten-note"]),
        (replace("Farm.md", "## Hens\n\nThey lay four eggs.\n\n", ""), ["deleted-section"]),
        (replace("Farm.md", "eggs.", "eggs.\n\n## Hens\n\nAgain."), ["doubled-heading"]),
    ],
    ids=str,
)
def test_create_and_preview_warn_alike(api, here, operation, codes):
    (here / ".obsidian").mkdir()
    for route in ("/proposals", "/proposals/preview"):
        reply = api.post(route, json={"operations": [operation]}).json()
        assert [warning["code"] for warning in reply["warnings"]] == codes


@pytest.mark.parametrize(("folder", "is_warned"), [("Open", False), ("templates", True)])
def test_the_warning_of_lost_text_tells_nothing_of_a_closed_note(serve, here, folder, is_warned):
    text = "The key is under the third stone."
    write(here, {"Farm.md": f"See [[Copy]].\n\n{text}\n", f"{folder}/Copy.md": f"[[Farm]] {text}"})
    reply = serve().post("/proposals", json={"operations": [replace("Farm.md", text, "")]}).json()
    assert [one["code"] for one in reply["warnings"]] == ["lost-text"] * is_warned
    assert "stone" not in str((reply["warnings"], reply["summary"]))


def test_later_edits_follow_their_text_and_later_links_are_repaired(api, here):
    proposal = api.propose(operations=SET)
    edited = {
        "Farm.md": VAULT["Farm.md"].replace("May", "June"),
        "Home.md": "# Home\n\nVisit the hives: [[Farm#Bees]].\n\nWelcome.\n",
        "Later.md": "[[Farm#Bees]] [[Farm#Hens]]\n",
    }
    write(here, edited)
    api.approve(proposal).raise_for_status()
    assert bodies(here) == APPROVED | {
        "Hive.md": APPROVED["Hive.md"].replace("May", "June"),
        "Home.md": edited["Home.md"].replace("Farm#", "Hive#"),
        "Later.md": "[[Hive#Bees]] [[Farm#Hens]]\n",
    }


def test_an_edit_never_lands_on_like_text_in_a_note_that_only_links_here(api, here):
    diary = "# Diary\n\n[[Farm#Hens]]\n\nThey lay four eggs.\n"
    write(here, {"Diary.md": diary})
    proposal = api.propose(operations=SET)
    write(here, {"Farm.md": VAULT["Farm.md"].replace("They lay four eggs.\n\n", "")})
    assert (api.approve(proposal).status_code, bodies(here)["Diary.md"]) == (409, diary)


@pytest.mark.parametrize(
    "edit",
    [
        {"Farm.md": VAULT["Farm.md"].replace("four", "six")},
        {"Farm.md": None},
        {"Scratch.md": "Odds and ends.\n\nA thought worth keeping.\n"},
        {"Renamed.md": "Another note.\n"},
    ],
    ids=["clash", "gone", "deleted and edited", "name taken"],
)
def test_one_obstacle_keeps_all_of_it_out(api, here, edit):
    proposal = api.propose(operations=[*SET, move("Home.md", "Renamed.md")])
    write(here, edit)
    before, refused = files_in(here), api.approve(proposal)
    assert (refused.status_code, next(iter(edit)) in refused.json()["error"]) == (409, True)
    assert files_in(here) == before


def test_parts_are_approved_by_note_section_or_field_but_never_half_a_move(api, here):
    proposal = api.propose(operations=SET)
    bees, hens = ({"path": "Farm.md", "heading_path": ["Farm", one]} for one in ("Bees", "Hens"))
    for half in ({"notes": ["Hive.md"]}, {"notes": ["Farm.md"]}, {"sections": [bees]}):
        assert "half of a move" in api.approve(proposal, **half).json()["error"]
    assert "go with their move" in api.approve(proposal, notes=["Home.md"]).json()["error"]
    api.approve(proposal, sections=[hens], notes=["Scratch.md"]).raise_for_status()
    farm = VAULT["Farm.md"].replace("four", "five")
    assert bodies(here) == {"Farm.md": farm, "Home.md": VAULT["Home.md"]}

    write(here, VAULT)
    proposal = api.propose(operations=SET)
    together = api.get(f"/proposals/{proposal}/diff").json()["choices"]["together"]
    api.approve(proposal, sections=[part["section"] for part in together[0]]).raise_for_status()
    assert bodies(here) == VAULT | APPROVED | {
        "Farm.md": APPROVED["Farm.md"].replace("five", "four")
    }
    assert "tags" not in (here / "Hive.md").read_text()

    proposal = api.propose(operations=[put(path, add={"tags": ["x"]}) for path in VAULT])
    api.approve(proposal, fields=[{"path": "Home.md", "field": "tags"}]).raise_for_status()
    assert [path for path in VAULT if "tags" in (here / path).read_text()] == ["Home.md"]


CODES = "## Codes\n\n- 门 4711\n"


@pytest.mark.parametrize(
    "steps",
    [
        [replace("Farm.md", BEES, ""), put("Hive.md", body=BEES)],
        [replace("Farm.md", "- 门 4711\n", ""), replace("Home.md", "Welcome.", "门 4711")],
        [move("Farm.md#Codes", "Hive.md"), move("Hive.md#Codes", "#Door")],
        [move("Farm.md#Codes", "Hive.md"), put("Hive.md", body="## Door\n\nIt is 4711.\n")],
        [move("Farm.md#Codes", "Hive.md"), move("Hive.md#Codes", "Home.md")],
        [delete("Farm.md"), put("Hive.md", body="# Hive\n\nMore.\n\n- 门 4711\n")],
    ],
    ids=range(6),
)
def test_a_move_is_not_halved_however_it_is_spelled(api, here, steps):
    write(here, {"Farm.md": f"{VAULT['Farm.md']}\n{CODES}"})
    proposal = api.propose(operations=steps)
    assert api.get(f"/proposals/{proposal}/diff").json()["choices"]["together"]
    assert "half of a move" in api.approve(proposal, notes=["Farm.md"]).json()["error"]


@pytest.mark.parametrize("half", ["Farm.md", "Hive.md"])
def test_half_of_a_move_is_refused_even_if_no_tie_was_found(api, monkeypatch, half):
    monkeypatch.setattr(ChangeParts, "ties", [])
    proposal = api.propose(operations=SET)
    assert "half of a move" in api.approve(proposal, notes=[half]).json()["error"]


@pytest.mark.parametrize("target", ["Hive.md", "Home.md"])
def test_a_section_that_is_chosen_brings_its_subsections(api, here, target):
    queen = "\n### Queen\n\nMarked blue.\n"
    write(here, {"Farm.md": VAULT["Farm.md"] + queen})
    steps = [move("Farm.md#Bees", target), put(target, add={"tags": ["bees"]})]
    proposal = api.propose(operations=steps)
    sections = api.get(f"/proposals/{proposal}/diff").json()["choices"]["sections"]
    api.approve(proposal, sections=[one["id"] for one in sections]).raise_for_status()
    assert bodies(here)[target].endswith(BEES + queen)


@pytest.mark.parametrize("seed", range(4))
def test_whichever_part_is_approved_each_paragraph_is_there_once(serve, here, seed):
    chance, numbers, api = random.Random(seed), count(), serve()
    names, headings = ("A.md", "B.md", "C.md", "N.md"), ("One", "Two", "Three", "Four")

    def section(heading):
        words = " ".join(f"w{chance.randrange(999)}" for _ in range(chance.choice((0, 6))))
        return f"{heading}\n\nmark{next(numbers)}x {words}\n\n"

    def step():
        note, other = chance.choices(names, k=2)
        heading, mark = chance.choice(headings), chance.choice(marks)
        return chance.choice(
            (
                move(note, other),
                move(f"{note}#{heading}", other),
                move(f"{note}#{heading}", f"#{chance.choice(headings)}"),
                replace(note, mark, f"{mark} more"),
            )
        )

    approved = 0
    for _ in range(8):
        vault = {
            name: section(f"# {name[0]}")
            + "".join(section(f"## {h}") + section("### Sub") for h in chance.sample(headings, 2))
            for name in names[:3]
        }
        write(here, dict.fromkeys(bodies(here)) | vault)
        marks, steps = sorted(re.findall(r"mark\d+x", str(vault))), []
        while len(steps) < 3:
            tried = [*steps, step()]
            if api.post("/proposals/preview", json={"operations": tried}).is_success:
                steps = tried
        proposal = api.propose(operations=steps)
        choices = api.get(f"/proposals/{proposal}/diff").json()["choices"]
        for _ in range(10):
            notes = [one["path"] for one in choices["notes"] if chance.random() < 0.2]
            sections = [one["id"] for one in choices["sections"] if chance.random() < 0.6]
            if api.approve(proposal, notes=notes, sections=sections).is_success:
                approved += 1
                break
        assert sorted(re.findall(r"mark\d+x", str(bodies(here)))) == marks
    assert approved > 3


@pytest.mark.parametrize(
    ("target", "use", "end"),
    [
        ("# Hive\n\nBuzz[^1].\n\n[^1]: Another source.\n", "[^1]", "[^1]: My source.\n\n"),
        (None, "[^1]", "[^1]: My source.\n\n"),
        ("# Hive\n\n[b][s]\n\n[s]: https://b.example\n", " [a][s]", "[s]: https://a.example\n\n"),
        ("# Hive\n\nBuzz. ^id\n", " ^id", ""),
    ],
    ids=["another footnote", "no footnote", "another link", "a doubled id"],
)
def test_a_later_label_that_would_mean_something_else_is_a_conflict(api, here, target, use, end):
    write(here, {"Hive.md": target} if target else {})
    proposal = api.propose(operations=[move("Farm.md#Bees", "Hive.md")])
    edited = VAULT["Farm.md"].replace("hedge.", f"hedge.{use}").replace("## Hens", f"{end}## Hens")
    write(here, {"Farm.md": edited})
    assert api.approve(proposal).status_code == 409


@pytest.mark.posix("file modes")
def test_a_private_note_stays_private_under_its_new_name(api, here):
    (here / "Farm.md").chmod(0o600)
    swap = [move("Farm.md", "x.md"), move("Scratch.md", "Farm.md"), move("x.md", "Scratch.md")]
    for steps, path in ((swap, "Scratch.md"), ([move("Scratch.md", "Ranch.md")], "Ranch.md")):
        api.approve(api.propose(operations=steps)).raise_for_status()
        assert (here / path).stat().st_mode & 0o777 == 0o600


def test_operations_fit_the_spelling_of_the_note(api, here):
    write(here, {"a.md": "---\nTags: [one]\n---\nAt the cafe\u0301.\n"})
    steps = [replace("a.md", "caf\xe9", "inn"), put("a.md", add={"tags": ["two"]})]
    api.approve(api.propose(operations=steps)).raise_for_status()
    assert "Tags: [one, two]\n" in (here / "a.md").read_text()
    assert bodies(here)["a.md"] == "At the inn.\n"


def test_a_move_warns_of_what_it_leaves_behind(api, here):
    write(here, {"Old.md": b"caf\xe9 [[Farm]]"})
    steps = [move("Farm.md#Bees", "Home.md"), delete("Farm.md")]
    warnings = api.post("/proposals", json={"operations": steps}).json()["warnings"]
    assert [(one["path"], one["code"]) for one in warnings] == [
        ("Farm.md", "deleted-section"),
        ("Old.md", "unreadable-note"),
    ]


def test_a_renamed_note_keeps_its_history_and_leaves_no_twin_in_the_commit(
    any_repo, serve, adapter, notetree
):
    any_repo.commit({"Cafe\u0301.md": "# Plan\n\nPlant potatoes in April.\n"})
    api = serve()
    steps = [move("Caf\xe9.md", "Done.md"), put("Done.md", add={"tags": ["old"]})]
    api.approve(proposal := api.propose(operations=steps)).raise_for_status()
    adapter().ask(proposal).raise_for_status()
    assert notetree("diff", "--json").json["notes"] == []
    assert len(api.get("/history?path=Done.md").json()["entries"]) == 2


@pytest.mark.parametrize(
    ("steps", "what"),
    [
        ([move("Scratch.md", "Odds.md")], "Odds.md"),
        ([move("Farm.md", "Ranch.md"), move("Scratch.md", "Odds.md")], "3 files, among them "),
        ([move("Scratch.md", "Odds.md"), put("Scratch.md", body="New.")], "2 files, among them "),
        ([move("Scratch.md", "Home.md") | {"merge": True}], "2 files, among them "),
    ],
)
def test_a_commits_title_counts_a_renamed_file_once(repo, serve, adapter, steps, what):
    repo.commit(VAULT)
    api = serve()
    api.approve(proposal := api.propose(operations=steps)).raise_for_status()
    adapter().ask(proposal).raise_for_status()
    assert repo.git("log", "-1", "--format=%s").out.startswith(f"Approve a change to {what}")


def test_purge_erases_each_closed_set_that_touches_a_path(any_database, api, notetree, data):
    proposal = api.propose(operations=SET)
    api.post(f"/proposals/{proposal}/discard", json={"reason": "The hives are sold."})
    assert api.record(proposal)["reason"] == "The hives are sold."
    assert "of 1 closed" in notetree("purge", "--path", "Home.md").out
    assert api.record(proposal).keys().isdisjoint({"reason", "operations"})
    assert not any(b"hives" in file.read_bytes() for file in data.iterdir())


def test_the_adapter_commits_a_set_whole_or_not_at_all(any_repo, serve, adapter, notetree, here):
    any_repo.commit(VAULT)
    api = serve()
    proposals = []
    for one_set in (SET, [replace("Hive.md", "Two", "Three"), put("Shop.md", body="Honey.")]):
        proposals.append(api.propose(operations=one_set))
        api.approve(proposals[-1]).raise_for_status()
    end = adapter()
    hive = (here / "Hive.md").rename(here.parent / "away.md")
    assert end.ask(proposals[0]).json()["reason"] == "NOTE_MISSING"
    hive.rename(here / "Hive.md")
    refs = {eventually(lambda p=p: end.ask(p).json().get("external_ref")) for p in proposals}
    assert len(refs) == 2
    assert notetree("diff", "--json").json["notes"] == []
    assert "Two hives" in notetree("show", "Hive", "--at", f"proposal:{proposals[0]}").out


@pytest.mark.parametrize("dialect", ["obsidian", "github", "logseq"])
def test_a_move_gives_what_mv_gives_on_the_whole_vault(serve, here, notetree, dialect):
    """The server reads only the notes around it. Names repeat, so that links can be captured."""
    chance, names, folders = random.Random(dialect), "abcde", ("", "x/", "y/", "x/z/")
    paths = [f"{folder}{name}.md" for folder in folders for name in names]

    def link(source):
        target, anchor = chance.choice(paths), chance.choice(("", "#one", "#two"))
        relative = posixpath.relpath(target, posixpath.dirname(source) or ".")
        wiki = chance.choice((target, posixpath.basename(target))).removesuffix(".md")
        return chance.choice((f"[[{wiki}{anchor}]]", f"[it]({relative}{anchor})"))

    write(here, {".notetree.yaml": f"dialect: {dialect}\n"})
    for path in chance.sample(paths, 12):
        write(here, {path: f"## one\n\nOf {path}: {link(path)}\n\n## two\n\n{link(path)}\n"})
    api, moved = serve(), 0
    for step in range(25):
        before = bodies(here)
        source, target = chance.choice(sorted(before)), chance.choice(paths)
        *ends, merge = chance.choice(
            (
                (source, target, False),
                (f"{source}#one", target, False),
                (f"{source}#two", f"{source}#two{step}", False),
                (posixpath.dirname(source) + "/", chance.choice(("y/", f"new{step}/in/")), False),
                (source, chance.choice(sorted(before)), step % 2 == 0),
            )
        )
        made = api.post("/proposals", json={"operations": [move(*ends) | {"merge": merge}]})
        if made.is_success:
            api.approve(made.json()["proposal_id"]).raise_for_status()
            moved += 1
        by_server = bodies(here)
        write(here, dict.fromkeys(files_in(here)) | before)
        remove_if_empty(here, folders_above(by_server))
        done = notetree("mv", *["--merge"] * merge, *(f"./{end}" for end in ends))
        assert (done.code == 0) == made.is_success, ends
        assert bodies(here) == by_server, ends
    assert moved > 8
