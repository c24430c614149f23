"""`notetree undo`, and how long the journal keeps what it needs."""

import io
import os
import random
import re
import shutil
import time

import pytest

from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.discovery import tidy_journal
from notetree_plugin.journal import entries
from notetree_plugin.journal.entries import Journal, JournalEntry
from support import files_in, unstamped, write

BEES = "## Bees\n\nTwo hives stand by the hedge.\n\nThe honey is ready in June.\n"
FARM = f"# Farm\n\n## Hens\n\nFour eggs a day.\n\n{BEES}"
VAULT = {"Farm.md": FARM, "Home.md": "See [[Farm#Bees]].\n\nThe door is red.\n"}
MOVE = ("mv", "Farm#Bees", "new/Hive.md")


def edit(root, name, old, new):
    write(root, {name: (root / name).read_text().replace(old, new)})


def everything(root):
    """Each file's bytes and mode, and each folder."""
    paths = (path for path in root.rglob("*") if path.relative_to(root).parts[0] != ".git")
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in paths}


def random_command(choose, root, number):
    notes = sorted(
        name for name in files_in(root) if name.endswith(".md") and "conflict" not in name
    )
    note, other = choose.choice(notes), choose.choice(notes)
    headings = re.findall(r"(?m)^#+ (\w+)", (root / note).read_text()) or ["None"]
    section, new = f"{note}#{choose.choice(headings)}", f"{choose.choice('ab')}/{number}/New.md"
    return choose.choice(
        [
            ("mv", note, new),
            ("mv", section, new),
            ("mv", section, other),
            ("mv", section, f"#Name{number}"),
            ("mv", next(iter(root.rglob("*.png")), "none"), f"media/{number}.png"),
            ("restore", choose.choice([note, section, "Gone.md"])),
            ("restore", "-p"),
            ("check", "--fix"),
            ("solve", choose.choice(["--ours", "--theirs", "--both"])),
            ("solve", "--copies", "--both"),
            ("undo",),
            ("undo", choose.randint(1, number + 1)),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTETREE_EXAMPLES", "300")) // 20))
def test_undoing_any_commands_in_reverse_gives_the_first_bytes(
    merging, notetree, monkeypatch, seed
):
    repo, choose = merging.repo, random.Random(seed)
    base = {
        **VAULT,
        "Shop.md": "\ufeff# Shop\r\n\r\n## Stock\r\n\r\nJam from [[Farm]]. ![[p.png]]",
        "Gone.md": "# Gone\n\nSee [[Tools#Spade]].\n",
        "Tools.md": "# Tools\n\n## Spade\n\nIt hangs behind the door of the shed.\n",
        "p.png": b"\0PNG",
    }
    merging.pull(base, *({"Farm.md": FARM.replace("Four", word)} for word in ("Six", "Ten")))
    copy = "Home.sync-conflict-20310407-093612-ABCDEFG.md"
    repo.write({"Gone.md": None, "Idea.md": "# Idea\n\n[[Tools#Spade]]\n", copy: "Only here.\n"})
    edit(repo.root, "Tools.md", "Spade", "Shovel")
    (repo.root / "Idea.md").chmod(0o600)
    first, made = (everything(repo.root), repo.git("ls-files", "--stage").out), []
    for number in range(12):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(choose.choices("yn", k=9))))
        result = notetree(*random_command(choose, repo.root, number))
        made += re.findall(r"To undo this: notetree undo (\d+)", result.err)
    assert len(made) > 1
    for number in reversed(made):
        assert notetree("undo", number).code == 0
    assert (everything(repo.root), repo.git("ls-files", "--stage").out) == first


def test_later_edits_stay_and_follow_the_text_back(any_repo, notetree):
    any_repo.commit(VAULT)
    notetree(*MOVE)
    edit(any_repo.root, "new/Hive.md", "June", "July")
    edit(any_repo.root, "Home.md", "red", "blue")
    any_repo.write({"Later.md": "See [[Hive]].\n"})
    assert "warning: Later.md → Hive" in notetree("undo").err
    assert files_in(any_repo.root) == {
        "Farm.md": FARM.replace("June", "July"),
        "Home.md": VAULT["Home.md"].replace("red", "blue"),
        "Later.md": "See [[Hive]].\n",
    }
    assert not (any_repo.root / "new").exists()


def test_a_renamed_note_takes_its_edits_back_and_undo_undoes_an_undo(here, notetree):
    write(here, VAULT)
    notetree("mv", "Farm", "Ranch")
    edit(here, "Ranch.md", "Four", "Five")
    moved = files_in(here)
    assert notetree("undo").out.startswith("Undid 1: mv Farm.md → Ranch.md\n")
    assert files_in(here) == VAULT | {"Farm.md": FARM.replace("Four", "Five")}
    assert notetree("undo", "1").out == "1 is undone already\n"
    notetree("undo")
    assert files_in(here) == moved


@pytest.mark.parametrize(
    ("arguments", "later", "problem"),
    [
        (MOVE, {"Home.md": "See [[Shop]] instead.\n\nThe door is red.\n"}, "Home.md was edited"),
        (MOVE, {"Farm.md": None}, "Farm.md was deleted or renamed"),
        (("mv", "Farm", "Ranch"), {"Farm.md": "Another."}, "taken the name Farm.md"),
        (("mv", "Farm", "Ranch"), {"Ranch.md": None}, "Ranch.md was deleted or renamed"),
    ],
)
def test_a_conflict_writes_nothing(here, notetree, arguments, later, problem):
    write(here, VAULT)
    notetree(*arguments)
    write(here, later)
    before, result = files_in(here), notetree("undo")
    assert (result.code, files_in(here)) == (2, before)
    assert problem in result.err


def test_a_solve_is_undone_with_its_conflict_while_the_merge_lasts(devices, notetree):
    text = "The roof leaks.\n\nThe door is {}.\n\nThe wall stands.\n"
    devices.pull(*({"a.md": text.format(word)} for word in ("red", "blue", "green")))
    marked = devices.repo.read("a.md")
    notetree("solve", "--theirs")
    assert "The door is blue." in notetree("undo", "--show").out
    edit(devices.repo.root, "a.md", "stands", "leans")
    notetree("undo")
    assert (devices.repo.read("a.md"), devices.unmerged) == (
        marked.replace("stands", "leans"),
        ["a.md"],
    )
    assert notetree("solve", "--ours").code == 0
    devices.repo.git("commit", "-m", "Merged")
    assert "committed or aborted since" in notetree("undo").err


def test_a_solve_that_was_undone_can_be_made_again(merging, notetree):
    moved = {"Farm.md": FARM.replace(f"\n{BEES}", ""), "Hive.md": BEES.replace("June", "May")}
    merging.pull({"Farm.md": FARM}, {"Farm.md": FARM.replace("June", "July")}, moved)
    first, solved = notetree("solve"), files_in(merging.repo.root)
    assert merging.unmerged == ["Hive.md"]
    notetree("undo")
    assert merging.unmerged == ["Farm.md"]
    assert (notetree("solve").out, files_in(merging.repo.root)) == (first.out, solved)


def test_keeping_both_after_a_finished_merge_is_asked_again_once_it_is_undone(merging, notetree):
    rest = FARM.replace(f"\n{BEES}", "")
    base = {"Farm.md": FARM, "A.md": "# A\n", "B.md": "# B\n"}
    here = {"Farm.md": rest, "A.md": f"# A\n\nSee [[Farm#Hens]].\n\n{BEES}"}
    there = {"Farm.md": rest.replace("Hens", "Chickens"), "B.md": f"# B\n\n{BEES}"}
    assert merging.pull(base, here, there).code == 0
    first = notetree("solve")
    assert (first.code, "To undo" in notetree("solve", "--both").err) == (1, True)
    assert notetree("solve").code == 0
    notetree("undo")
    assert notetree("solve")[:2] == first[:2]


@pytest.mark.parametrize("operation", [{"op": "delete"}, {"op": "write", "body": "Only this."}])
def test_an_approval_is_listed_with_the_text_that_it_replaced(repo, serve, notetree, operation):
    repo.commit(VAULT)
    api = serve()
    proposal = api.propose(operations=[{"path": "Farm.md", **operation}])
    edit(repo.root, "Farm.md", "Four eggs", "Never committed eggs")
    mine = repo.read("Farm.md")
    conflicts = api.get(f"/proposals/{proposal}/diff").json()["conflicts"]
    taken = {conflict["id"]: {"take": "proposed"} for conflict in conflicts}
    assert api.approve(proposal, resolutions=taken).status_code == 200
    assert "Never" not in "".join(files_in(repo.root).values())
    listed = notetree("undo", "--list").out
    assert all(words in listed for words in (proposal, "test:admin", "- Never committed eggs"))
    assert "Never committed" in notetree("undo", "--list", "1").out
    assert notetree("undo", "--show", "1").out == mine
    assert "reverted through the server" in notetree("undo", "1").err
    assert "has no mv" in notetree("undo").err


def test_a_copy_of_a_repository_undoes_only_itself(repo, notetree, tmp_path, monkeypatch):
    repo.commit(VAULT)
    notetree(*MOVE)
    moved = files_in(repo.root)
    monkeypatch.chdir(copy := shutil.copytree(repo.root, tmp_path / "copy"))
    notetree("undo")
    assert (files_in(copy), files_in(repo.root)) == (VAULT, moved)


def test_vaults_with_no_repository_keep_their_changes_apart(here, notetree, monkeypatch):
    write(here, {f"{vault}/{name}": VAULT[name] for vault in "ab" for name in VAULT})
    write(here, {f"{vault}/.obsidian/app.json": "{}" for vault in "ab"})
    assert "cd " in notetree("mv", "a/Farm.md", "a/Ranch.md").err
    monkeypatch.chdir(here / "b")
    assert [notetree("undo", *number).code for number in ([], ["1"])] == [2, 2]
    monkeypatch.chdir(here / "a")
    notetree("undo")
    assert files_in(here / "a") == VAULT


def test_text_of_notes_stays_text_in_the_list(repo, serve, notetree):
    repo.commit({"a.md": "An \x1b[31malarm\x07.\n"})
    api = serve()
    api.approve(api.propose(path="a.md", body="Calm."))
    assert unstamped(repo.root / "a.md").startswith("Calm.")
    shown = notetree("undo", "--list").out + notetree("undo", "--list", "1").out
    assert ("alarm" in shown, "\x1b" in shown) == (True, False)


def numbers_in(journal):
    return [entry.number for entry in journal.entries()]


def age(journal, days):
    for file in journal.folder.iterdir():
        os.utime(file, (then := time.time() - days * 86_400, then))


def test_an_entry_goes_after_30_days_unless_it_is_an_approval_with_no_commit(repo, serve, notetree):
    repo.commit(VAULT)
    api, journal = serve(), Journal(repo.root)
    api.approve(api.propose(path="a.md", body="Committed."))
    repo.commit({})
    api.approve(api.propose(path="b.md", body="Not yet."))
    api.stop()
    notetree(*MOVE)
    for days, kept in ((29, [3, 2, 1]), (31, [2])):
        age(journal, days)
        tidy_journal(journal)
        assert numbers_in(journal) == kept
    assert "undo 4" in notetree("mv", "Home", "House").err


def test_the_journals_size_is_bounded_and_a_huge_entry_goes_first(repo, monkeypatch):
    monkeypatch.setattr(entries, "MOST_BYTES", 4_000_000)
    journal = Journal(repo.root)
    for size in [*[300_000] * 5, 2_000_000, *[300_000] * 20]:
        change = VaultChange({"a.md": FileChange(b"x" * size, None)})
        newest = journal.add_finished(JournalEntry(repo.root, "restore", change))
        tidy_journal(journal)
        assert sum(file.stat().st_size for file in journal.folder.glob("[0-9]*")) <= 4_000_000
        if newest.number == 10:
            assert numbers_in(journal) == [10, 9, 8, 7, 5, 4, 3, 2, 1]
    assert numbers_in(journal)[0] == 26


@pytest.mark.parametrize("has_server", [True, False])
def test_purge_erases_entries(repo, notetree, request, has_server):
    repo.commit({**VAULT, "Other.md": "Words."})
    if has_server:
        request.getfixturevalue("serve")()
    notetree(*MOVE)
    notetree("mv", "Other", "Else")
    assert notetree("purge", "--older-than", "1d").code == 0
    assert "Erased 1 entry of the journal" in notetree("purge", "--path", "new").out
    journal = Journal(repo.root)
    assert numbers_in(journal) == [2]
    assert not any(b"hives" in p.read_bytes() for p in journal.folder.iterdir() if p.is_file())
    notetree("purge", "--all")
    assert numbers_in(journal) == []


def test_purge_follows_a_rename_in_a_vault_inside_a_repository(repo, notetree, monkeypatch):
    repo.commit({"v/.obsidian/app.json": "{}", "v/Farm.md": FARM})
    repo.write({"v/Farm.md": "A secret.\n"})
    monkeypatch.chdir(repo.root / "v")
    notetree("restore", "Farm.md")
    notetree("mv", "Farm", "Ranch")
    assert "Erased 2 entries" in notetree("purge", "--path", "Ranch.md").out
    repo.write({"w/.obsidian/app.json": "{}", "w/a.md": "Of another vault."})
    notetree("mv", "../w/a.md", "../w/b.md")
    assert "Erased 0 entries" in notetree("purge", "--all").out
    assert len(numbers_in(Journal(repo.root))) == 1


def test_a_damaged_entry_stops_nothing(repo, notetree):
    repo.commit(VAULT)
    notetree(*MOVE)
    entry = Journal(repo.root).folder / "1"
    entry.write_bytes(entry.read_bytes()[:-9])
    assert "has no entry 1" in notetree("undo", "1").err
    assert notetree("mv", "Home", "House").code == notetree("undo").code == 0
