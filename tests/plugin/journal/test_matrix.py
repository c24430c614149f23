"""Every command that writes, through every fault at every step.

After the fault and one more command, the vault has all of the change or none of it, no text is
lost, and `git add -A` would take no scratch file.
"""

import errno
import io
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

import pytest

from fake_muse import FakeMuse, MuseFolder
from faults import Failure, FullDisk, Kill, KilledError, Meanwhile, unwatched, watching
from notetree_cli.commands import solve as solve_command
from notetree_plugin.journal import replace

FARM = "# Farm\n\n## Bees\n\nTwo hives by the hedge.\n\n## Hens\n\nFour eggs a day.\n"
VAULT = {
    "Farm.md": FARM,
    "Home.md": "# Home\n\nSee [[Farm#Bees]].\n\n## Door\n\nIt is red.\n",
    "Other.md": "Nothing changes here.\n",
}
SET = [
    {"op": "move", "from": "Farm.md#Bees", "to": "new/Hive.md"},
    {"op": "delete", "path": "Scratch.md"},
]


def move_section(repo, notetree):
    repo.commit(VAULT)
    return "mv", "Farm#Bees", "new/Hive.md"


def rename(repo, notetree):
    repo.commit({**VAULT, "Farm.md": FARM.replace("day.", "day, at [home](Home.md).")})
    return "mv", "Farm.md", "new/Ranch.md"


def move_folder(repo, notetree):
    repo.commit({**VAULT, "in/Shed.md": "[farm](../Farm.md)\n", "Map.md": "[shed](in/Shed.md)\n"})
    return "mv", "in", "new/in"


def restore(repo, notetree):
    repo.commit(VAULT)
    repo.write({"Farm.md": FARM.replace("Two", "Six")})
    return "restore", "Farm#Bees"


def restore_chosen(repo, notetree):
    repo.commit(VAULT)
    repo.write({"Farm.md": None, "Idea.md": "Keep goats.\n"})
    return "restore", "-p"


def fix(repo, notetree):
    repo.commit({**VAULT, "Shop.md": "From [[Farm#Bees]].\n"})
    repo.commit({"Farm.md": FARM.replace("Bees", "Hives")})
    return "check", "--fix"


def diverged(repo):
    """Commit two sides that both reword two notes, and return the three commits."""
    base = repo.commit(VAULT)
    repo.branch_off("side", base)
    reworded = {
        "Farm.md": FARM.replace("Two", "{}"),
        "Home.md": VAULT["Home.md"].replace("red", "{}"),
    }
    theirs = repo.commit({name: text.format("Ten") for name, text in reworded.items()})
    repo.branch_off("main", base)
    return base, repo.commit({name: text.format("Six") for name, text in reworded.items()}), theirs


def solve(repo, notetree):
    diverged(repo)
    assert repo.git("merge", "side", check=False).code == 1
    return "solve", "--theirs"


def solve_in_muse(repo, notetree):
    shutil.rmtree(repo.root / ".git")
    muse = MuseFolder(repo.root)
    state = dict(zip(("base_commit", "ours_commit", "theirs_commit"), diverged(muse), strict=True))
    muse.write({".muse/MERGE_STATE.json": json.dumps(state)})
    repo.git("init")
    repo.write({".git/info/exclude": ".muse\n"})
    return "solve", "--theirs"


def copies(repo, notetree):
    copy = "Farm.sync-conflict-20310407-093612-ABCDEFG.md"
    repo.commit({**VAULT, copy: FARM.replace("hedge.\n", "hedge.\n\nA third in May.\n")})
    return "solve", "--copies"


def undo(repo, notetree):
    assert notetree(*move_section(repo, notetree)).code == 0
    return "undo", "1"


class State(NamedTuple):
    files: dict[str, str]
    index: str


def state_of(root):
    """Return the vault's files less stamps and typed lines, with git's index and Muse's merge."""
    paths = [path for path in root.rglob("*.md") if path.parent.name != "approvals"]
    files = {
        path.relative_to(root).as_posix(): re.sub(
            r"(?s)\A---\n.*?---\n|\nTyped in \S+\n", "", path.read_text()
        )
        for path in (*paths, *root.glob(".muse/MERGE_STATE.json"))
        if "(recovered" not in path.name
    }
    return State(files, git(root, "ls-files", "--unmerged"))


def git(root, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=root, text=True)


class Editor:
    """It adds a line to each note, by turns in place and by renaming a new file over it."""

    def __init__(self, root, in_place):
        self._root, self._in_place, self.typed = root, in_place, []

    def save(self):
        for note in [*self._root.glob("*.md"), *self._root.glob("new/*.md")]:
            self.typed.append(f"Typed in {note.stem.replace(' ', '')}\n")
            file = note if self._in_place else note.with_suffix(".saving")
            file.write_text(f"{note.read_text()}\n{self.typed[-1]}")
            file.replace(note)


def faults_in_turn(kind, root):
    """Yield the fault for each step, with its editor, until one no longer strikes."""
    for step in range(1, 100):
        editor = Editor(root, in_place=step % 2)
        fault = Meanwhile(step, editor.save) if kind is Meanwhile else kind(step)
        yield fault, editor
        if not fault.has_struck:
            assert step > 2, "the seam saw the change"
            return
    pytest.fail("the steps never end")


def reset(root, template):
    for path in root.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(template, root, dirs_exist_ok=True)


def check_no_scratch_for_git(root):
    assert ".notetree" not in git(root, "ls-files", "--others", "--exclude-standard")


def check_whole(root, ends, editor):
    """Check what must hold in the end, and return whether the change was made."""
    state = state_of(root)
    assert state in ends
    text = "".join(path.read_text() for path in root.rglob("*.md"))
    assert all(line in text for line in editor.typed)
    assert editor.typed or not [*root.rglob("*(recovered*")]
    assert not [path for path in root.rglob(".notetree-*") if path.is_dir()]
    return state == ends[1]


def one_more_command(notetree):
    result = notetree("solve", "--copies", "Other.md")
    assert result.code == 0, result


COMMANDS = [
    move_section,
    rename,
    move_folder,
    restore,
    restore_chosen,
    fix,
    solve,
    solve_in_muse,
    copies,
    undo,
]
FAULTS = pytest.mark.parametrize("kind", [Failure, Kill, FullDisk, Meanwhile])


@FAULTS
@pytest.mark.parametrize("prepare", COMMANDS)
def test_a_command_makes_all_of_its_change_or_none(
    prepare, kind, repo, notetree, tmp_path, monkeypatch
):
    def run():
        monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 9))
        return notetree(*arguments)

    monkeypatch.setattr(solve_command, "Muse", FakeMuse)
    root, arguments = repo.root, prepare(repo, notetree)
    template, before = shutil.copytree(root, tmp_path / "template"), state_of(root)
    assert re.search(r"To undo this: notetree undo \d+\n\Z", run().err)
    ends = before, state_of(root)
    assert ends[0] != ends[1]
    for fault, editor in faults_in_turn(kind, root):
        reset(root, template)
        result = None
        with suppress(KilledError), watching(fault):
            result = run()
        check_no_scratch_for_git(root)
        if result and "nothing was changed" in result.err:
            assert state_of(root) == before
        if result and result.code == 2 and kind is FullDisk:
            assert "the disk is full; free some space" in result.err
        one_more_command(notetree)
        is_made = check_whole(root, ends, editor)
        assert not result or is_made == ("To undo this" in result.err), result


@pytest.mark.parametrize("has_swap", [True, False], ids=["system's swap", "swap by hand"])
@pytest.mark.parametrize("kind", [Failure, Kill])
@pytest.mark.parametrize("can_finish", [True, False])
def test_a_fault_in_the_recovery_from_a_kill_is_survived_too(
    kind, can_finish, has_swap, repo, notetree, tmp_path, monkeypatch
):
    if not has_swap:
        # As on Windows, and on network disks.
        monkeypatch.setattr(replace, "_SYSTEM", None)
    root, arguments = repo.root, move_section(repo, notetree)
    before = state_of(root)
    with suppress(KilledError), watching(Kill(lambda step: step.touches("Farm.md"))):
        notetree(*arguments)
    editor = Editor(root, in_place=True)
    editor.save()
    if not can_finish:
        repo.write({"Farm.md": repo.read("Farm.md").replace("Two", "Nine")})
    template = shutil.copytree(root, tmp_path / "template")
    one_more_command(notetree)
    end = state_of(root)
    assert ("new/Hive.md" in end.files, end == before) == (can_finish, False)
    for fault, _ in faults_in_turn(kind, root):
        reset(root, template)
        with suppress(KilledError), watching(fault):
            notetree("solve", "--copies", "Other.md")
        one_more_command(notetree)
        # A failure may turn finishing into taking back.
        check_whole(root, (before, end), editor)


@pytest.mark.parametrize("kind", [Failure, Kill])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_save_survives_a_swap_by_hand_that_is_cut_short(
    kind, in_place, repo, notetree, monkeypatch
):
    monkeypatch.setattr(replace, "_SYSTEM", None)
    arguments, editor = restore(repo, notetree), Editor(repo.root, in_place)
    saving = Meanwhile(lambda step: step.paths[1].endswith(".old"), editor.save)
    fault = kind(lambda step: step.kind == "rename" and step.paths[0].endswith(".old"))
    with suppress(KilledError), watching(saving), watching(fault):
        notetree(*arguments)
    one_more_command(notetree)
    assert saving.has_struck and fault.has_struck
    assert "Typed in Farm" in repo.read("Farm.md")


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("kind", [Failure, Kill, Meanwhile])
def test_a_disk_with_no_swap_loses_nothing(kind, has_links, repo, notetree, tmp_path, monkeypatch):
    def no_hard_links(step):
        if step.kind == "write" and len(step.paths) == 2 and not has_links:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(replace, "_SYSTEM", None)
    root, arguments = repo.root, rename(repo, notetree)
    template, before = shutil.copytree(root, tmp_path / "template"), state_of(root)
    notetree(*arguments)
    ends = before, state_of(root)
    for fault, editor in faults_in_turn(kind, root):
        reset(root, template)
        with watching(no_hard_links):
            with suppress(KilledError), watching(fault):
                notetree(*arguments)
            one_more_command(notetree)
        check_whole(root, ends, editor)


@FAULTS
def test_an_approval_makes_all_of_its_change_or_none(kind, repo, notetree, serve, tmp_path):
    repo.commit({**VAULT, "Scratch.md": "Odds and ends.\n"})
    root, api = repo.root, serve()
    before = state_of(root)
    assert api.approve(api.propose(operations=SET)).status_code == 200
    ends = before, state_of(root)
    for fault, editor in faults_in_turn(kind, root):
        repo.git("reset", "--hard")
        repo.git("clean", "-fd")
        proposal = api.propose(operations=SET)
        with watching(fault), unwatched():
            reply = api.approve(proposal)
            check_no_scratch_for_git(root)
            if kind is Kill:
                # A command comes first, while the server is still down.
                one_more_command(notetree)
                assert state_of(root) in ends
        if reply.status_code != 200 and kind is FullDisk:
            assert (reply.status_code, reply.json()["code"]) == (507, "WRITE_FAILED")
            assert "the disk is full; free some space" in reply.json()["error"]
        # To discard another proposal takes the server's lock, and so finishes what is open.
        api.post(f"/proposals/{api.propose(body='Other.')}/discard").raise_for_status()
        one_more_command(notetree)
        is_made = check_whole(root, ends, editor)
        assert api.record(proposal)["status"] == ("approved" if is_made else "proposed")
        assert is_made or reply.status_code != 200
        assert len([*root.glob("approvals/*.md")]) == is_made
