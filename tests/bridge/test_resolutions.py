"""Settling conflicts, approving the rest, and proposals that change nothing."""

import random

import pytest

from servers import bearer, eventually
from support import files_in, unstamped, write

NOTE = "---\nowner: Ann\n---\n# Trip\n\n## Route\n\nDrive north.\n\nRest at noon.\n\n"
NOTE += "## Food\n\nBring apples.\n\n## Gear\n\nPack a tent.\n"
PROPOSED = NOTE.replace("north", "east").replace("apples", "figs").replace("a tent", "a tarp")
CURRENT = NOTE.replace("north", "west")
BEES = "## Bees\n\nThe hives stand behind the barn.\n\nWe take honey in August.\n"
FARM = f"# Farm\n\n## Hens\n\nFour eggs a day.\n\n{BEES}"


def diff_of(api, proposal, **params):
    return api.get(f"/proposals/{proposal}/diff", params=params).json()


def settle(api, proposal, *ways, **more):
    ids = [one["id"] for one in diff_of(api, proposal)["conflicts"]]
    given = [{"take": way} if way in ("current", "proposed") else {"text": way} for way in ways]
    return api.approve(proposal, resolutions=dict(zip(ids, given, strict=True)), **more)


@pytest.fixture
def clash(serve, here):
    def make(base=NOTE, proposed=PROPOSED, current=CURRENT):
        write(here, {"a.md": base})
        api = serve()
        proposal = api.propose(path="a.md", body=proposed)
        write(here, {"a.md": current})
        return api, proposal

    return make


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("way", "wanted"),
    [
        ("current", "Drive west.\n\n"),
        ("proposed", "Drive east.\n\n"),
        ("Go west,\r\nthen east.", "Go west,\nthen east.\n\n"),
        ("", ""),
    ],
)
def test_a_conflict_is_settled_and_the_rest_goes_with_it(clash, here, way, wanted, ending):
    api, proposal = clash(*(text.replace("\n", ending) for text in (NOTE, PROPOSED, CURRENT)))
    assert settle(api, proposal, way).json()["reviewer_edited"] is True
    assert unstamped(here / "a.md") == PROPOSED.replace("Drive east.\n\n", wanted).replace(
        "\n", ending
    )


def test_the_record_and_the_log_say_so_and_a_purge_erases_the_text(
    any_database, clash, here, notetree
):
    api, proposal = clash()
    (shown,) = diff_of(api, proposal)["conflicts"]
    assert (shown["current"], shown["proposed"]) == ("Drive west.\n", "Drive east.\n")
    assert "Drive" not in str(diff_of(api, proposal, text=False))
    record = settle(api, proposal, "Mine.").json()
    assert [(one["heading_path"], one["text"]) for one in record["resolutions"]] == [
        (["Trip", "Route"], "Mine.")
    ]
    assert "reviewer_edited: true" in (here / record["approval_log_path"]).read_text()
    own = bearer(scopes=["proposals:write"])
    assert "Mine." not in api.get(f"/proposals/{proposal}", headers=own).text
    notetree("purge", "--path", "a.md")
    assert api.record(proposal).keys() & {"resolutions", "reviewer_edited"} == {"reviewer_edited"}
    assert "reviewer_edited" not in api.approve(api.propose(body="New.")).json()


def test_a_resolution_holds_only_for_its_state_and_all_are_needed(clash, here):
    api, proposal = clash(current=CURRENT.replace("apples", "plums"))
    first, second = (one["id"] for one in diff_of(api, proposal)["conflicts"])
    take = {"take": "proposed"}
    reply = api.approve(proposal, resolutions={first: take})
    assert (reply.status_code, [one["heading_path"] for one in reply.json()["conflicts"]]) == (
        409,
        [["Trip", "Food"]],
    )
    for bad in ({"c9": take}, {first: {}}, {first: take | {"text": ""}}, {first: {"take": "both"}}):
        assert api.approve(proposal, resolutions=bad | {second: take}).status_code == 400
    write(here, {"a.md": (later := CURRENT.replace("apples", "pears"))})
    assert api.approve(proposal, resolutions={first: take, second: take}).status_code == 409
    assert (here / "a.md").read_text() == later


def test_parts_are_approved_beside_a_conflict_or_with_it(clash, here):
    api, proposal = clash()
    choices = diff_of(api, proposal)["choices"]["sections"]
    assert [one["heading_path"][-1] for one in choices] == ["Food", "Gear"]
    assert api.approve(proposal, sections=[["Trip", "Route"]]).status_code == 409
    assert "reviewer_edited" not in api.approve(proposal, sections=[choices[0]["id"]]).json()
    assert unstamped(here / "a.md") == CURRENT.replace("apples", "figs")

    api, proposal = clash()
    reply = settle(api, proposal, "proposed", sections=[["Trip", "Route"], ["Trip", "Gear"]])
    assert sorted(reply.json()["partial"]["sections"]) == [["Trip", "Gear"], ["Trip", "Route"]]
    assert unstamped(here / "a.md") == PROPOSED.replace("figs", "apples")


def test_a_settled_conflict_takes_no_unchosen_change_of_its_section_along(clash, here):
    api, proposal = clash(proposed=PROPOSED.replace("noon", "dusk"))
    settle(api, proposal, "Fly.", sections=[["Trip", "Food"]]).raise_for_status()
    assert unstamped(here / "a.md") == NOTE.replace("Drive north", "Fly").replace("apples", "figs")


@pytest.mark.parametrize("text", ["owner: [Cy", "owner: Bo\nowner: Cy", "owner: Bo\n---\nx"])
def test_own_text_may_not_break_the_frontmatter(clash, here, text):
    api, proposal = clash(NOTE, NOTE.replace("Ann", "Bo"), NOTE.replace("Ann", "Cy"))
    assert "frontmatter" in settle(api, proposal, text).json()["error"]
    settle(api, proposal, "owner: Di").raise_for_status()
    assert unstamped(here / "a.md") == NOTE.replace("Ann", "Di")


@pytest.mark.parametrize("edit", ["", " at once"])
def test_two_ends_of_a_move_are_settled_alike(clash, here, edit):
    def note(place, more=""):
        lists = {name: f"- Stay in {name}\n" for name in "ABC"}
        lists[place] += f"- Call the roofer about the gutter{more}\n"
        return "".join(f"# {name}\n\n{items}\n" for name, items in lists.items()).strip() + "\n"

    api, proposal = clash(note("A"), note("B"), note("C", edit))
    for ways in (("current", "proposed"), ("proposed", "current")):
        assert "move" in settle(api, proposal, *ways).json()["error"]
    settle(api, proposal, "proposed", "proposed").raise_for_status()
    assert unstamped(here / "a.md") in (note("B"), note("B", edit))


@pytest.mark.parametrize(
    ("way", "wanted"), [("current", None), ("proposed", PROPOSED), ("Anew.", "Anew.\n")]
)
def test_a_note_that_is_gone(clash, here, way, wanted):
    api, proposal = clash()
    (file := here / "a.md").unlink()
    settle(api, proposal, way).raise_for_status()
    assert (unstamped(file) if file.exists() else None) == wanted


@pytest.mark.parametrize(
    ("way", "wanted"), [("current", CURRENT), ("proposed", None), ("Less.", "Less.\n")]
)
def test_a_note_that_a_set_deletes_was_edited(serve, here, way, wanted):
    write(here, {"a.md": NOTE, "b.md": "Old.\n"})
    api = serve()
    operations = [{"op": "delete", "path": "a.md"}, {"op": "write", "path": "b.md", "body": "New."}]
    proposal = api.propose(operations=operations)
    write(here, {"a.md": CURRENT})
    settle(api, proposal, way).raise_for_status()
    assert (unstamped(file) if (file := here / "a.md").exists() else None) == wanted
    assert unstamped(here / "b.md") == "New.\n"


def test_a_conflict_in_a_moving_section_is_settled_in_its_new_note(serve, here):
    write(here, {"Farm.md": FARM, "Home.md": "[[Farm#Bees]]\n"})
    api = serve()
    proposal = api.propose(
        operations=[
            {"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"},
            {"op": "replace", "path": "Hive.md", "old": "August", "new": "July"},
        ]
    )
    write(here, {"Farm.md": FARM.replace("August", "June")})
    settle(api, proposal, "We take honey twice.").raise_for_status()
    assert unstamped(here / "Hive.md").endswith("behind the barn.\n\nWe take honey twice.\n")
    assert ("Bees" in unstamped(here / "Farm.md"), unstamped(here / "Home.md")[:6]) == (
        False,
        "[[Hive",
    )


@pytest.mark.parametrize("gone", ["Hive.md", "Farm.md"])
def test_a_move_is_left_out_whole_with_a_note_that_is_gone(serve, here, gone):
    farm = "# Farm\n\n## Hens\n\nFour.\n\n## Bees\n\nSee [[#Hens]].\n"
    files = {"Farm.md": farm, "Hive.md": "# Hive\n", "Home.md": "[[Farm#Bees]]\n"}
    write(here, files | {"b.md": "Old.\n"})
    api = serve()
    move = {"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"}
    proposal = api.propose(operations=[move, {"op": "write", "path": "b.md", "body": "New."}])
    (here / gone).unlink()
    del files[gone]
    (recorded,) = settle(api, proposal, "current").json()["resolutions"]
    assert {gone, *recorded["left_out"]} == {"Farm.md", "Hive.md"}
    assert {file.name: unstamped(file) for file in here.glob("*.md")} == files | {"b.md": "New.\n"}


def test_an_answer_is_not_dropped_with_a_move_that_is_left_out(serve, here):
    write(here, {"Farm.md": FARM, "Hive.md": "# Hive\n"})
    api = serve()
    move = {"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"}
    edit = {"op": "replace", "path": "Farm.md", "old": "Four", "new": "Six"}
    proposal = api.propose(operations=[move, edit])
    (here / "Hive.md").unlink()
    write(here, {"Farm.md": FARM.replace("Four", "Five")})
    for ways in (("current", "Seven eggs."), ("current", "proposed"), ("", "proposed")):
        reply = settle(api, proposal, *ways)
        assert (reply.status_code, "left out with" in reply.text) == (400, True)
    settle(api, proposal, "proposed", "Seven eggs.").raise_for_status()
    assert unstamped(here / "Farm.md") == "# Farm\n\n## Hens\n\nSeven eggs.\n"
    assert "honey" in unstamped(here / "Hive.md")


def test_text_that_two_writes_moved_is_not_lost_with_a_note_that_is_gone(serve, here):
    write(here, {"Farm.md": FARM, "Hive.md": "# Hive\n"})
    api = serve()
    bodies = {"Farm.md": FARM.replace(BEES, ""), "Hive.md": f"# Hive\n\n{BEES}"}
    proposal = api.propose(
        operations=[{"op": "write", "path": p, "body": bodies[p]} for p in bodies]
    )
    (here / "Hive.md").unlink()
    before = files_in(here)
    assert "would lose text" in settle(api, proposal, "current").json()["error"]
    assert "would lose text" in api.approve(proposal, notes=["Farm.md"]).json()["error"]
    assert files_in(here) == before


@pytest.mark.parametrize(
    ("way", "link"), [("current", "Bees"), ("## Bees", "Bees"), ("proposed", "Hives")]
)
def test_links_follow_a_heading_only_if_it_is_renamed(serve, here, way, link):
    write(here, {"Farm.md": FARM, "Home.md": "[[Farm#Bees]]\n"})
    api = serve()
    proposal = api.propose(operations=[{"op": "move", "from": "Farm.md#Bees", "to": "#Hives"}])
    write(here, {"Farm.md": FARM.replace("## Bees", "## Honey")})
    settle(api, proposal, way).raise_for_status()
    assert (here / "Home.md").read_text() == f"[[Farm#{link}]]\n"


def test_a_section_that_was_deleted_since_need_not_move(serve, here):
    write(here, {"Farm.md": FARM, "Home.md": "[[Farm#Hens]] [[Farm#Bees]]\n"})
    api = serve()
    proposal = api.propose(operations=[{"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"}])
    write(here, {"Farm.md": FARM.replace(f"\n{BEES}", "")})
    before = {file: file.read_text() for file in here.glob("*.md")}
    settle(api, proposal, "current").raise_for_status()
    assert {file: file.read_text() for file in here.glob("*.md")} == before
    assert not api.get("/events").json()["events"][-1].get("notes")


def test_a_line_that_one_moved_and_the_other_edited_is_not_lost(clash, here):
    call = "- Call the roofer about the gutter today\n"
    api, proposal = clash(
        f"# A\n\n- one\n- two\n\n# B\n\n- three\n{call}",
        f"# B\n\n- three\n{call.replace('today', 'soon')}",
        f"# A\n\n- one more\n- two\n{call}\n# B\n\n- three\n",
    )
    assert settle(api, proposal, "proposed", "current").status_code == 400
    settle(api, proposal, "proposed", "proposed").raise_for_status()
    assert unstamped(here / "a.md") == f"# B\n\n- three\n{call.replace('today', 'soon')}"


def test_a_rename_whose_name_is_taken_is_left_out_with_its_repairs_and_followers(serve, here):
    files = {"a.md": "Alpha.\n", "c.md": "Gamma.\n", "Home.md": "[[a]] [[c]]\n"}
    write(here, files | {"d.md": "Old.\n"})
    api = serve()
    moves = [{"op": "move", "from": f"{old}.md", "to": f"{new}.md"} for old, new in ("ab", "ca")]
    proposal = api.propose(operations=[*moves, {"op": "write", "path": "d.md", "body": "New."}])
    write(here, {"b.md": "Mine.\n"})
    assert settle(api, proposal, "proposed", "current").status_code == 400
    settle(api, proposal, "current", "current").raise_for_status()
    wanted = files | {"b.md": "Mine.\n", "d.md": "New.\n"}
    assert {name: unstamped(here / name) for name in wanted} == wanted


def test_any_mix_of_answers_gives_just_those_lines(serve, here):
    api, chance = serve(), random.Random(15)
    for case in range(25):
        kinds = chance.choices(["same", "ours", "theirs", "both"], k=8)

        def note(word_of, kinds=kinds):
            lines = (
                f"## Part {n}\n\nLine {n} is {word_of(n, k)} today.\n" for n, k in enumerate(kinds)
            )
            return "\n".join(lines)

        write(here, {(path := f"{case}.md"): note(lambda *_: "old")})
        body = note(lambda _, kind: "proposed" if kind in ("theirs", "both") else "old")
        proposal = api.propose(path=path, body=body)
        write(here, {path: note(lambda _, kind: "current" if kind in ("ours", "both") else "old")})
        words = {"same": "old", "ours": "current", "theirs": "proposed"}
        ways = {n: chance.choice(["current", "proposed", "own"]) for n in range(8)}
        given = [
            f"Line {n} is own today." if ways[n] == "own" else ways[n]
            for n, kind in enumerate(kinds)
            if kind == "both"
        ]
        settle(api, proposal, *given).raise_for_status()
        assert unstamped(here / path) == note(lambda n, kind, w=words, a=ways: w.get(kind, a[n]))


@pytest.mark.parametrize("has_conflict", [False, True])
def test_an_approval_that_changes_nothing_leaves_the_note_alone_and_gets_a_ref(
    serve, any_repo, adapter, monkeypatch, here, has_conflict
):
    any_repo.commit({"a.md": (text := NOTE.replace("owner: Ann", "author_kind: human"))})
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    api = serve()
    proposal = api.propose(
        path="a.md", body=text.replace("north", "east") if has_conflict else text
    )
    write(here, {"a.md": (mine := text.replace("north", "west"))})
    before = (here / "a.md").stat()
    settle(api, proposal, *["current"] * has_conflict).raise_for_status()
    assert eventually(lambda: api.record(proposal).get("external_ref"))
    assert ((here / "a.md").read_text(), (here / "a.md").stat().st_mtime_ns) == (
        mine,
        before.st_mtime_ns,
    )
