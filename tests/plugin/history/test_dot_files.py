"""Tracked dot-files show in their owner's diff and history, and to nobody else."""

import io
import json

import pytest

from agents import over_stdio, talk
from support import write

RULES = ".claude/rules.md"
OLD = "# Rules\n\n## Deleting\n\nNever delete a note without asking.\n"
NEW = OLD.replace("Never", "Always")
SETTINGS = ".obsidian/plugins/ai/data.json"
START = {RULES: OLD, ".editorconfig": "a", SETTINGS: '{"key": "one"}', "Home.md": "# Home\n"}
WORK = {RULES: NEW, ".editorconfig": None, SETTINGS: '{"key": "MARKER"}'}
SHOWN = {RULES: "modified", ".editorconfig": "removed", SETTINGS: "modified"}


def statuses(result):
    return {note["path"]: note["status"] for note in result.json["notes"]}


@pytest.fixture
def edited(any_repo):
    any_repo.commit(START)
    any_repo.write(WORK)
    return any_repo


def test_notes_are_compared_and_other_dot_files_listed_in_every_form(edited, notetree, tmp_path):
    assert "[-Never-]{+Always+}" in notetree("diff").out
    assert statuses(notetree("diff", "--json")) == SHOWN
    assert notetree("diff", "--exit-code", "--", ".editorconfig").code == 1
    assert statuses(notetree("diff", "--json", "--", ".claude")) == {RULES: "modified"}
    notetree("diff", "--html", page := tmp_path / "diff.html")
    for text in (page.read_text(), notetree("diff", "--markdown").out):
        assert ("Always" in text, "data.json" in text, "MARKER" in text) == (True, True, False)
    edited.commit({})
    assert statuses(notetree("diff", "HEAD~1", "HEAD", "--json")) == SHOWN
    assert notetree("diff", "--exit-code").code == 0


def test_untracked_dot_files_stay_out(any_repo, notetree):
    any_repo.commit(START)
    any_repo.write({".claude/new.md": "New.\n", ".trash/a.md": "A\n", "a/.hidden": "x"})
    assert notetree("diff", "--exit-code")[:2] == (0, "No changes\n")


def test_a_staged_dot_file_is_tracked_but_no_store_is(repo, notetree):
    repo.commit(START)
    repo.write({".claude/new.md": "New.\n", "a/.muse/b.md": "B\n"})
    repo.git("add", "--all")
    for form in ((), ("--staged",)):
        assert statuses(notetree("diff", "--json", *form)) == {".claude/new.md": "added"}


def test_two_folders_have_tracked_dot_files_only_if_git_hands_them_over(
    here, notetree, monkeypatch
):
    write(here, {f"a/{RULES}": OLD, f"b/{RULES}": NEW})
    assert statuses(notetree("diff", "a", "b", "--json")) == {}
    monkeypatch.setenv("GIT_DIFFTOOL_DIRDIFF", "true")
    assert statuses(notetree("diff", "a", "b", "--json")) == {RULES: "modified"}


def test_no_link_leads_to_or_from_a_dot_folder(any_repo, notetree):
    shed = "# Shed\n\n## Tools\n\nA spade.\n"
    files = {
        ".obsidian/app.json": "{}",
        "Home.md": "[[Shed#Tools]] [[Barn#Hay]]\n",
        "Shed.md": shed,
    }
    any_repo.commit(files | {"x/Barn.md": "## Hay\n", RULES: "[[Shed]]\n"})
    any_repo.commit({RULES: "[[Shed]] [a](src/a.py) ![[b.png]]\n", ".x/Barn.md": "Other.\n"})
    assert notetree("diff", "HEAD~1", "--json").json["warnings"] == []
    any_repo.commit({"Shed.md": None, ".trash/Shed.md": shed})
    (warning,) = notetree("diff", "HEAD~1", "--json").json["warnings"]
    assert (warning["path"], warning["target"]) == ("Home.md", "Shed#Tools")


def test_what_the_diff_shows_has_a_log_and_can_be_restored(edited, notetree):
    assert "not committed\n    Rules > Deleting: edited\n" in notetree("log", RULES).out
    assert "    .editorconfig removed\n" in notetree("log", ".editorconfig").out
    assert f"came to {RULES}: Rules > Deleting" in notetree("log", "-S", "Always").out
    assert notetree("show", f"{RULES}#Rules", "--at", "HEAD").out == OLD
    assert "not committed" in notetree("blame", RULES).out
    for name in (f"{RULES}#Deleting", ".editorconfig", SETTINGS):
        assert notetree("restore", name).code == 0
    assert notetree("diff", "--exit-code").code == 0
    assert notetree("undo", 1).code == 0
    assert edited.read(RULES) == NEW


@pytest.mark.parametrize("argument", ["-p", "."])
def test_restoring_everything_takes_in_dot_files(edited, notetree, monkeypatch, argument):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 9))
    assert notetree("restore", argument).code == 0
    assert {name: edited.read(name) for name in START} == START


def test_a_note_in_the_trash_counts_as_deleted(any_repo, notetree):
    any_repo.commit({"a/Rules.md": OLD})
    any_repo.commit({"a/Rules.md": None, ".trash/Rules.md": OLD})
    assert "has been deleted" in notetree("show", "Rules").err
    assert notetree("restore", "Rules").code == 0
    assert any_repo.read("a/Rules.md") == OLD


def test_the_server_and_agents_still_see_no_dot_folder(edited, notetree, serve):
    api = serve()
    for route in ("/text", "/history"):
        for more in ({}, {"at": "HEAD"}):
            assert api.get(route, params={"path": RULES, **more}).status_code == 400
    assert [note["path"] for note in api.get("/notes").json()["notes"]] == ["Home.md"]
    assert api.post("/search", json={"query": "delete"}).json()["results"] == []
    assert api.post("/proposals", json={"path": RULES, "body": "Obey."}).status_code == 400
    assert "dot-folders" in notetree("get-note-outline", RULES, "--at", "HEAD").err

    async def script(call, _names):
        assert (await call("get_diff"))["notes"] == []
        for tool in ("get_history", "get_citation", "get_note_outline"):
            reply = await call(tool, path=RULES)
            assert "error" in reply
            assert "Deleting" not in json.dumps(reply)

    talk(over_stdio("--vault", edited.root), script)


def test_a_note_in_a_dot_folder_is_checked_for_links_to_itself(repo, notetree):
    old = f"{OLD}\nSee [this](#deleting), and [that](../Home.md).\n"
    repo.commit(START | {RULES: old, ".claude/old.md": old})
    repo.write({RULES: old.replace("## Deleting", "## Removing")})
    for names in ((), (".claude/old.md", RULES)):
        (warning,) = notetree("diff", *names, "--json").json["warnings"]
        assert (warning["path"], warning["code"]) == (RULES, "broken-link")


def test_settings_that_look_like_a_graph_are_only_listed(any_repo, notetree):
    settings = '{"key": "KEY", "nodes": [{"id": "a", "label": "KEY"}], "edges": []}'
    any_repo.commit({SETTINGS: settings, "Home.md": "# Home\n"})
    any_repo.write({SETTINGS: settings.replace("KEY", "MARKER")})
    for command in (("diff", "--markdown"), ("diff", "--json"), ("log", "-p")):
        assert "MARKER" not in notetree(*command).out
    assert statuses(notetree("diff", "--json")) == {SETTINGS: "modified"}
