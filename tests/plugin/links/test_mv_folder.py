"""`notetree mv` of a folder."""

import os
import stat
from unicodedata import normalize

import pytest

from support import write

VAULT = {
    ".obsidian/app.json": "{}",
    "P/Roof.md": "![](r.png) [plan](../Plan.md) [up](../) [sub](sub/) [page](./a.html)\n",
    "P/r.png": b"\0PNG",
    "P/sub/Tiles.md": "[[Roof]] [all](..)\n",
    "P/.hidden/a.txt": "x",
    "Plan.md": "[a](P/Roof.md) [[P/sub/Tiles]] [b](P) [c](./P/sub/) [d](/P/) "
    "[e](P/.hidden/a.txt)\n",
    "Old/Shed.md": "[p](../P/)\n",
}


def tree(root):
    """Every file with its bytes, and every folder."""
    found = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {p.relative_to(root).as_posix(): p.is_file() and p.read_bytes() for p in found}


@pytest.mark.parametrize("goal", ["Old/P", "Old", "Old/"])
def test_all_of_a_folder_moves_and_undo_takes_it_back(notetree, here, goal):
    write(here, VAULT)
    (here / "P/empty").mkdir()
    (here / "P").chmod(0o700)
    before = tree(here)
    assert "Old/P/Roof.md" in notetree("mv", "--dry-run", "P", goal).out
    assert tree(here) == before
    assert notetree("mv", "P", goal).out.startswith("P/ → Old/P/, 4 files\nLinks repaired in 2")
    want = {f"Old/{path}" if path[:2] in ("P", "P/") else path: one for path, one in before.items()}
    assert tree(here) == want | {
        "Old/P/Roof.md": b"![](r.png) [plan](../../Plan.md) [up](../../) [sub](sub/) "
        b"[page](./a.html)\n",
        "Plan.md": b"[a](Old/P/Roof.md) [[P/sub/Tiles]] [b](Old/P) [c](./Old/P/sub/) [d](/Old/P/) "
        b"[e](Old/P/.hidden/a.txt)\n",
        "Old/Shed.md": b"[p](P/)\n",
    }
    if os.name == "posix":
        assert stat.S_IMODE((here / "Old/P").stat().st_mode) == 0o700
    after = tree(here)
    assert notetree("undo").code == 0
    assert tree(here) == before
    assert notetree("undo").code == 0
    assert tree(here) == after


def test_undo_leaves_a_file_that_came_since(notetree, here):
    write(here, VAULT)
    before = tree(here)
    notetree("mv", "P", "Q")
    write(here, {"Q/New.md": "x"})
    assert notetree("undo").code == 0
    assert tree(here) == before | {"Q": False, "Q/New.md": b"x"}


def test_a_folder_can_change_only_its_case(notetree, here):
    write(here, {"Pics/a.png": "x", "a.md": "![](Pics/a.png)\n"})
    assert notetree("mv", "Pics", "pics").code == 0
    assert tree(here) == {"pics": False, "pics/a.png": b"x", "a.md": b"![](pics/a.png)\n"}


def test_a_folder_that_is_closed_only_by_default_moves(notetree, here):
    write(here, {"Templates/Day.md": "x", "P/meta/a.md": "y"})
    assert notetree("mv", "Templates", "Forms").code == notetree("mv", "P/meta", "P/b").code == 0


@pytest.mark.parametrize("source", ["Private/Old", "Private/Old/k.md"])
def test_no_repair_gives_away_the_name_of_a_closed_folder(notetree, here, source):
    files = {"config/local.yaml": "ignore: [Private]\n", "Private/Old/k.md": "x"}
    write(here, files | {"a.md": "[k](Private/Old/k.md)\n"})
    before, refused = tree(here), notetree("mv", source, "Private/My secret/")
    assert (refused.code, "closed to agents" in refused.err, tree(here)) == (2, True, before)
    write(here, {"a.md": "[[k]]\n", "Private/b.md": "[k](Old/k.md)\n"})
    assert notetree("mv", source, "Private/My secret/").code == 0


@pytest.mark.posix("question mark in a file's name")
def test_bad_names_inside_a_folder_do_not_hold_it_back(notetree, here):
    names = {"a.md", "A.md", "Why?.md"}
    write(here, {f"P/{name}": name for name in names})
    assert notetree("mv", "P", "Q").code == 0
    assert {file.name for file in (here / "Q").iterdir()} == names


def test_names_keep_their_unicode_form(notetree, here):
    name = normalize("NFD", "Été/Café.md")
    write(here, {name: "[a](../a.md)\n", "a.md": ""})
    assert notetree("mv", "Été", "x/y").code == 0
    assert (here / normalize("NFD", "x/y/Café.md")).read_text() == "[a](../../a.md)\n"
    assert notetree("undo").code == 0
    assert set(tree(here)) == {name, name.partition("/")[0], "a.md"}


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({}, ("P", "P/sub"), "into itself"),
        ({}, ("P", "."), "has that name already"),
        ({}, (".", "Old"), "the whole vault"),
        ({}, ("P", "Plan.md"), "in the way"),
        ({}, ("P", "Plan.md/P"), "in the way"),
        ({}, ("P", ".trash/P"), "dot-folder"),
        ({}, ("P", "a:b"), "allows no ':'"),
        ({}, ("P", "old"), "differ only in case"),
        ({}, ("P", "../P"), "leave the vault"),
        ({}, ("Plan/", "Q"), "no file in 'Plan/'"),
        ({"Old/P/x.md": ""}, ("P", "Old"), "'Old/P' is in the way"),
        ({"P.md": ""}, ("P", "Q"), "may be P.md or P/"),
        ({"P/P.md": ""}, ("P", "Q"), "may be P/P.md or P/"),
        ({"P/lib/.git": "gitdir: x"}, ("P", "Q"), "P/lib is a repository"),
        ({".gitignore": "/P/r.png"}, ("P", "Q"), "P/r.png is ignored by git"),
        ({".gitattributes": "P/** filter=crypt"}, ("P", "Q"), "another filter"),
        ({"config/local.yaml": "ignore: [P/sub]"}, ("P", "Q"), "Tiles.md is closed to agents"),
        ({"config/local.yaml": "ignore: [P/sub]"}, ("config", "Q"), "settings need config/"),
    ],
)
def test_what_cannot_be_done_changes_nothing(notetree, repo, files, arguments, cause):
    repo.write(VAULT | files)
    before = tree(repo.root)
    for options in ([], ["--dry-run"]):
        result = notetree("mv", *options, *arguments)
        assert (bool(result.code), cause in result.err) == (True, True), result.err
    assert tree(repo.root) == before


def test_a_folder_note_and_its_folder_are_told_apart_by_their_endings(notetree, here):
    write(here, {"P.md": "", "P/a.md": ""})
    assert notetree("mv", "P/", "Q").code == notetree("mv", "P.md", "R").code == 0
    assert set(tree(here)) == {"R.md", "Q", "Q/a.md"}


def test_files_that_stay_hidden_move(notetree, repo):
    rules = {".gitignore": "*.png\n", "P/.gitignore": "*.txt", "config/local.yaml": "ignore: [sub]"}
    repo.commit(VAULT | rules)
    assert notetree("mv", "P", "Q").code == 0
    repo.git("add", "-A")
    assert repo.git("ls-files", "Q").out.split() == ["Q/.gitignore", "Q/Roof.md", "Q/sub/Tiles.md"]


def test_a_folder_that_is_partly_not_checked_out_stays(notetree, repo):
    repo.commit(VAULT)
    repo.git("update-index", "--skip-worktree", "P/.hidden/a.txt")
    (repo.root / "P/.hidden/a.txt").unlink()
    assert "is not checked out" in notetree("mv", "P", "Q").err


@pytest.mark.parametrize(
    ("link", "target", "moves"),
    [("P/l", "sub", True), ("P/l", "gone", True), ("P/l", "../Old", False), ("l", "P/sub", False)],
)
def test_a_symlink_must_lead_where_it_led(notetree, here, link, target, moves):
    write(here, VAULT)
    (here / link).symlink_to(target)
    assert ("would lead elsewhere" not in notetree("mv", "P", "x/P").err) == moves
    assert (here / "x/P/l").is_symlink() == moves
    notetree("undo")
    assert (here / link).is_symlink()
    assert not (here / "x").exists()
