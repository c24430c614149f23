"""`restore` of an attachment or a folder, and the `log` of an attachment."""

import os
import unicodedata

import pytest

from notetree.limits import MAX_NOTE_BYTES
from support import files_in

PNG, OTHER_PNG = b"\x89PNG\r\n\0one", b"\x89PNG\r\n\0two"
HOUSE = "# House\n\nSlates are loose above the porch, and the gutter is full of leaves.\n"
BARN = "# Barn\n\nThe hay is stacked to the rafters.\n"
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


def restored(notetree, *arguments):
    result = notetree("restore", *arguments)
    assert result.code == 0, result.err
    return result.err


@pytest.mark.parametrize("name", ["img/a.png", "a.png", "[[a.png]]"])
@pytest.mark.parametrize("now", [OTHER_PNG, None])
def test_an_attachment_comes_back(any_repo, notetree, name, now):
    any_repo.commit({"img/a.png": PNG})
    any_repo.write({"img/a.png": now})
    before = files_in(any_repo.root)
    assert "img/a.png restored from" in restored(notetree, name)
    assert (any_repo.root / "img/a.png").read_bytes() == PNG
    assert "is already as in" in restored(notetree, name)
    assert notetree("undo").code == 0
    assert files_in(any_repo.root) == before


def test_an_attachment_may_be_larger_than_a_note(any_repo, notetree):
    any_repo.commit({"film.mp4": (film := b"\0" * (MAX_NOTE_BYTES + 1))})
    any_repo.write({"film.mp4": film + b"cut"})
    restored(notetree, "film.mp4")
    assert (any_repo.root / "film.mp4").stat().st_size == len(film)


def test_what_head_lacks_too_comes_from_the_last_commit_that_had_it(any_repo, notetree):
    files = {"a.png": PNG, "data.json": "[1]", "old/b.md": BARN, "x/a.png": OTHER_PNG}
    any_repo.commit(files | {"a.png": b"first"}, "start")
    any_repo.commit(files, "redraw")
    any_repo.commit({"a.png": None, "data.json": None, "old/b.md": None}, "clear")
    any_repo.commit({"House.md": HOUSE})
    assert notetree("restore", "a.png", "--from", "HEAD").code == 2
    entries = notetree("log", "a.png", "--json").json["entries"]
    want = [("clear", True), ("redraw", False), ("start", False)]
    assert [(one["subject"], one["removed"]) for one in entries] == want
    for name in ("a.png", "data.json", "old"):
        restored(notetree, name)
    assert files_in(any_repo.root).keys() == {*files, "House.md"}
    assert (any_repo.root / "a.png").read_bytes() == PNG


def test_a_new_note_is_not_taken_for_a_deleted_folder_of_its_name(any_repo, notetree):
    any_repo.commit({"Barn/a.png": PNG, "House.md": HOUSE})
    any_repo.commit({"Barn/a.png": None})
    any_repo.write({"Barn.md": BARN})
    assert "has nothing that became Barn.md" in notetree("restore", "Barn").err
    assert "no such attachment or folder" in notetree("restore", "b.png").err


def test_an_attachment_is_followed_through_a_rename(any_repo, notetree):
    start = any_repo.commit({"a.png": PNG}, "start")
    any_repo.commit({"a.png": None, "b.png": PNG}, "rename")
    assert "a.png had been moved, and is still there too: b.png" in restored(notetree, "a.png")
    notetree("undo")
    any_repo.commit({"b.png": OTHER_PNG}, "redraw")
    assert "rename\n    b.png was a.png\n" in notetree("log", "b.png").out
    restored(notetree, "b.png", "--from", start)
    assert files_in(any_repo.root) == {"b.png": PNG.decode("latin-1")}


def test_a_folder_comes_back_as_it_was_and_undo_takes_that_back(any_repo, notetree):
    start = any_repo.commit(
        {
            "p/House.md": HOUSE,
            "p/Barn.md": BARN,
            "p/img/a.png": PNG,
            "p/b.png": b"b",
            "p2/x.md": "X",
        }
    )
    then = files_in(any_repo.root)
    any_repo.commit(
        {"p/House.md": None, "p/Home.md": f"{HOUSE}More.\n", "p/new/Draft.md": "A draft.\n"}
    )
    any_repo.write(
        {
            "p/Barn.md": "Gone.\n",
            "p/img/a.png": None,
            "p/b.png": None,
            "p/c.png": b"b",
            "p2/x.md": "Y",
        }
    )
    before = files_in(any_repo.root)
    assert restored(notetree, "p", "--from", start).splitlines() == [
        f"p/ restored from {start[:8]}",
        "  renamed p/Home.md → p/House.md",
        "  renamed p/c.png → p/b.png",
        "  changed p/Barn.md",
        "  changed p/House.md",
        "  created p/img/a.png",
        "  removed p/new/Draft.md",
        "To undo this: notetree undo 1",
    ]
    assert files_in(any_repo.root) == then | {"p2/x.md": "Y"}
    assert not (any_repo.root / "p/new").exists()
    assert "p/ is already as in" in restored(notetree, "p/", "--from", start)
    assert notetree("undo").code == 0
    assert files_in(any_repo.root) == before


def test_what_no_commit_has_or_what_came_from_elsewhere_stays(any_repo, notetree):
    start = any_repo.commit({"p/Barn.md": BARN, "House.md": HOUSE, "q/a.png": PNG})
    moves = {"p/Barn.md": None, "Barn.md": BARN, "House.md": None, "p/House.md": HOUSE}
    any_repo.commit(moves | {"q/a.png": None, "r/a.png": PNG, "p/a.png": PNG})
    any_repo.write({"p/Idea.md": "An idea.\n", "p/.secret": "s"})
    before = files_in(any_repo.root)
    said = restored(notetree, "p/", "--from", start)
    assert "passed over p/House.md: it was moved here from House.md" in said
    assert "passed over p/Idea.md: it is new, and not committed" in said
    assert "p/Barn.md had been moved, and is still there too: Barn.md" in said
    del before["p/a.png"]
    assert files_in(any_repo.root) == before | {"p/Barn.md": BARN}


def test_ignored_files_and_the_rules_that_ignore_them_stay(repo, notetree):
    start = repo.commit({"p/keys.txt": "sample", "p/a.md": "A\n"})
    repo.commit({"p/keys.txt": None, "p/.gitignore": "*.txt\n"})
    repo.write({"p/keys.txt": "real", "p/more.txt": "more"})
    before = files_in(repo.root)
    said = restored(notetree, ".", "--from", start)
    assert "Nothing in ./ was restored" in said
    assert "p/keys.txt: the file there now is not tracked" in said
    assert "p/.gitignore: it says which files are ignored" in said
    assert files_in(repo.root) == before


def test_a_file_and_a_folder_take_each_others_place(any_repo, notetree):
    start = any_repo.commit({"p/x": "file", "p/y/a.md": BARN})
    then = files_in(any_repo.root)
    any_repo.write({"p/x": None, "p/y/a.md": None})
    (any_repo.root / "p/y").rmdir()
    any_repo.write({"p/x/b.md": HOUSE, "p/y": "now a file"})
    said = restored(notetree, "p")
    assert "p/x: a folder has taken its name" in said
    assert "p/y/a.md: p/y is a file now" in said
    any_repo.commit({})
    before = files_in(any_repo.root)
    restored(notetree, "p", "--from", start)
    assert files_in(any_repo.root) == then
    assert notetree("undo").code == 0
    assert files_in(any_repo.root) == before


def test_nothing_is_written_through_a_symlink(any_repo, notetree, tmp_path):
    any_repo.commit({"p/a.png": PNG, "p/sub/b.md": BARN, "p/c.md": HOUSE})
    any_repo.write({"p/a.png": None, "p/sub/b.md": None, "p/c.md": None})
    (outside := tmp_path / "outside").mkdir()
    (any_repo.root / "p/sub").rmdir()
    (any_repo.root / "p/sub").symlink_to(outside)
    (any_repo.root / "p/a.png").symlink_to(outside / "a.png")
    assert "p/sub/b.md: it is a symlink, or lies behind one" in restored(notetree, "p")
    assert "cannot be restored: it is a symlink" in notetree("restore", "p/a.png").err
    assert (any_repo.read("p/c.md"), [*outside.iterdir()]) == (HOUSE, [])


def test_a_deleted_script_is_executable_again_and_other_modes_are_told(repo, notetree):
    repo.write({"p/a.sh": "a", "p/b.sh": "b"})
    for name in ("a.sh", "b.sh"):
        (repo.root / "p" / name).chmod(0o755)
    (repo.root / "p/link").symlink_to("a.sh")
    repo.commit({})
    repo.write({"p/a.sh": None, "p/link": None})
    (repo.root / "p/b.sh").chmod(0o644)
    said = restored(notetree, "p")
    assert os.access(repo.root / "p/a.sh", os.X_OK)
    assert "p/b.sh keeps its mode; to have it as it was, use chmod +x" in said
    assert "passed over p/link: it was a symlink" in said
    repo.git("config", "core.fileMode", "false")
    assert "chmod" not in restored(notetree, "p")


def test_a_folder_comes_back_through_its_own_filter_and_line_ends(repo, notetree):
    for step in ("clean", "smudge"):
        repo.git("config", f"filter.hide.{step}", ROT13)
    rules = "*.txt filter=hide\n*.md text eol=crlf\n"
    files = {"p/.gitattributes": rules, "p/a.txt": "Secret", "p/b.md": BARN.replace("\n", "\r\n")}
    repo.commit(files | {"c.md": "C"})
    assert repo.git("cat-file", "blob", "HEAD:p/a.txt").out == "Frperg"
    repo.commit(dict.fromkeys(files))
    restored(notetree, "p/")
    assert files_in(repo.root) == files | {"c.md": "C"}


def test_names_keep_their_spelling(any_repo, notetree):
    folder = unicodedata.normalize("NFD", "café")
    any_repo.commit(files := {f"{folder}/{folder}.txt": "one", f"{folder}/b.md": BARN})
    any_repo.write({f"{folder}/{folder}.txt": None, f"{folder}/b.md": "B"})
    restored(notetree, "café")
    assert files_in(any_repo.root) == files


def test_a_folder_is_never_taken_on_a_guess(any_repo, notetree, monkeypatch):
    any_repo.commit({"House/House.md": HOUSE, "Barn/a.md": "A", "Barn.md": BARN})
    any_repo.write({"Barn/a.md": "B", "Barn.md": "C", "new/a.md": "D"})
    assert "choose one: 'House/', 'House/House.md'" in notetree("restore", "House").err
    assert "has no folder 'new/'" in notetree("restore", "new").err
    restored(notetree, "Barn")
    assert (any_repo.read("Barn.md"), any_repo.read("Barn/a.md")) == (BARN, "B")
    any_repo.write({"Barn.md": "C"})
    (any_repo.root / "empty").mkdir()
    monkeypatch.chdir("empty")
    assert "has no folder '.'" in notetree("restore", ".").err
    monkeypatch.chdir("../Barn")
    restored(notetree, ".")
    assert (any_repo.read("Barn.md"), any_repo.read("Barn/a.md")) == ("C", "A")


def test_a_folder_leaves_an_uncommitted_note_that_has_a_deleted_ones_name(any_repo, notetree):
    start = any_repo.commit({"p/House.md": HOUSE, "p/Barn.md": BARN})
    any_repo.commit({"p/Barn.md": None})
    any_repo.write({"p/Barn.md": "In no commit.\n"})
    assert "p/Barn.md: it is new, and not committed" in restored(notetree, "p", "--from", start)
    assert any_repo.read("p/Barn.md") == "In no commit.\n"
    restored(notetree, "p/Barn.md", "--from", start)
    assert any_repo.read("p/Barn.md") == BARN
