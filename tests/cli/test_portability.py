"""What works alike on every system, though Windows has its own paths, pipes and disks."""

import ctypes
import errno
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from faults import Kill, KilledError, watching
from notetree.errors import AmbiguousError, InvalidPathError, NotetreeError
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import write_atomically
from notetree_plugin.disk.vault import Vault
from notetree_plugin.history.names import typed_name
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer
from support import files_in, write

VAULT = {
    "House/Roof.md": "# Roof\n\n## In\\out\n\nSlate.\n",
    "House/Wall.md": "Under the [roof](Roof.md).\n",
    "C#/Notes.md": "# Notes\n",
    "Today.md": "See [[Roof]].\n",
}


@pytest.fixture
def vault(here):
    write(here, {**VAULT, ".obsidian/app.json": "{}"})
    return here


def scratch_in(root):
    return [*root.rglob(".notetree-*")]


@pytest.mark.parametrize("path", VAULT)
@pytest.mark.parametrize("start", ["", f".{os.sep}", "{}" + os.sep])
def test_a_path_is_found_as_the_system_spells_it(vault, path, start):
    typed = start.format(vault) + str(Path(path)) + "#In\\out"
    assert typed_name(typed, vault).among(VAULT)[:2] == (path, "In\\out")


def test_a_note_moves_to_a_folder_as_the_system_spells_it(vault, notetree):
    assert notetree("mv", "Roof", Path("Archive/Roof.md")).code == 0
    assert notetree("mv", Path("C#/Notes.md"), f"New{os.sep}").code == 0
    assert {*files_in(vault)} == {"Archive/Roof.md", "House/Wall.md", "New/Notes.md", "Today.md"}


@pytest.mark.posix("backslash in a file's name")
def test_elsewhere_a_backslash_is_part_of_the_name(vault):
    assert typed_name("a\\b.md", vault).among(["a/b.md", "a\\b.md"]).path == "a\\b.md"


@pytest.mark.parametrize("suffix", [".markdown", ".mdx", ".qmd", ".Rmd"])
@pytest.mark.parametrize("typed", ["tour", "docs/tour"])
def test_any_notes_extension_is_optional(vault, typed, suffix):
    path = f"docs/tour{suffix}"
    assert typed_name(typed, vault).among([path, "docs/tour.png"]).path == path
    assert typed_name("docs/tour", vault).among([path, "docs/tour.md"]).path == "docs/tour.md"


def test_a_name_that_fits_notes_of_two_kinds_is_asked_about(vault):
    with pytest.raises(AmbiguousError):
        typed_name("tour", vault).among(["tour.mdx", "tour.qmd"])


def test_a_rename_of_case_alone_is_made_and_undone(vault, notetree):
    assert notetree("mv", "Roof", "roof").code == 0
    assert {*files_in(vault)} ^ {*VAULT} == {"House/Roof.md", "House/roof.md"}
    assert notetree("undo").code == 0
    assert files_in(vault) == VAULT


@pytest.mark.parametrize("is_one_step", [False, True])
def test_a_rename_of_a_folders_case_is_whole_wherever_it_is_killed(vault, is_one_step):
    def rename(names):
        folders = {was[:5]: now[:5] for was, now in names.items() if is_one_step}
        Writer(vault).write(JournalEntry(vault, "mv", VaultChange({}, names), folders=folders))

    roof = "house/Roof.md" if is_one_step else "house/roof.md"
    names = {"House/Roof.md": roof, "House/Wall.md": "house/Wall.md"}
    renamed = {names.get(path, path): text for path, text in VAULT.items()}
    for step in count(1):
        with suppress(KilledError), watching(Kill(step)) as fault:
            rename(names)
        Writer(vault).recover()
        assert files_in(vault) in (VAULT, renamed)
        assert not scratch_in(vault)
        if not fault.has_struck:
            break
        if files_in(vault) == renamed:
            rename({now: was for was, now in names.items()})
    assert files_in(vault) == renamed


def test_a_proposal_renames_a_note_by_case_alone(vault, serve):
    api = serve()
    moved = api.propose(operations=[{"op": "move", "from": "House/Roof.md", "to": "House/roof.md"}])
    assert api.approve(moved).status_code == 200
    assert {*files_in(vault / "House")} == {"roof.md", "Wall.md"}
    assert files_in(vault)["House/roof.md"] == VAULT["House/Roof.md"]
    assert api.approve(api.post(f"/proposals/{moved}/revert").json()["proposal_id"]).is_success
    assert files_in(vault).items() > VAULT.items()


def test_pipes_carry_utf8_whatever_the_locale(here):
    write(here, {"茶.md": "[[чай]]\n", "A.md": "a\r\n", "B.md": "茶\r\n"})
    # A locale in which Python takes names for UTF-8 and pipes for something else, as on Windows.
    start = "import sys; [one.reconfigure(encoding='cp1252') for one in (sys.stdout, sys.stderr)]"
    command = [sys.executable, "-c", f"{start}; from notetree_cli.app import main; main()"]

    def output(*arguments):
        done = subprocess.run([*command, *arguments], capture_output=True, check=False)
        return (done.stdout + done.stderr).decode()

    assert "茶.md:1" in (report := output("check")) and "чай" in report and "\r" not in report
    assert output("mv", "кофе", "x") == "notetree: the vault has no file 'кофе'\n"
    assert output("merge", "A.md", "A.md", "B.md") == "茶\r\n"


@pytest.mark.parametrize("held", ["House/Roof.md", "House/Wall.md", "Today.md"])
def test_a_file_that_is_open_elsewhere_stops_all_of_a_move_or_none(vault, notetree, held):
    with (vault / held).open():
        moved = notetree("mv", "Roof", "New/Top")
    if os.name == "nt":
        assert f"{held}" in moved.err and "another program has it open" in moved.err
    else:
        assert notetree("undo").code == 0
    assert files_in(vault) == VAULT
    assert not scratch_in(vault) and not (vault / "New").exists()


@contextmanager
def locked(file):
    """Let nobody read a file. Outside Windows, act as a network share does for a locked file."""
    if os.name == "nt":
        import _winapi

        handle = _winapi.CreateFile(str(file), _winapi.GENERIC_READ, 0, 0, 3, 0, 0)
        yield
        _winapi.CloseHandle(handle)
        return

    def open_unless_locked(path, *arguments):
        if Path(path) == file:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        return Path(path).open(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("notetree_plugin.disk.files.open", open_unless_locked, raising=False)
        yield


@pytest.mark.parametrize(
    "move",
    [("Roof", "Top"), ("House", "Home"), ("Roof#Roof", "#Top"), ("--merge", "Roof", "Wall")],
)
def test_nothing_moves_while_a_note_that_may_link_there_is_locked(vault, notetree, move):
    with locked(vault / "Today.md"):
        refused = notetree("mv", *move)
    assert refused.code and "Today.md cannot be read just now" in refused.err
    assert files_in(vault) == VAULT
    assert notetree("mv", *move).code == 0


def test_the_server_moves_nothing_past_a_locked_note_and_reads_it_later(vault, serve):
    draft = {"operations": [{"op": "move", "from": "House/Roof.md", "to": "Top.md"}]}
    os.utime(vault / "Today.md", (0, 0))
    with locked(vault / "Today.md"):
        api = serve()
        with (index := api.hub.indexes["default"]).complete():
            assert index.unreadable() == ["Today.md"]
        refused = api.post("/proposals", json=draft)
    assert refused.status_code == 409 and "Today.md cannot be read just now" in refused.text
    index._sweep()
    assert index.unreadable() == []
    assert api.approve(api.propose(**draft)).is_success
    assert "[[Top]]" in files_in(vault)["Today.md"]


def test_a_move_is_not_approved_while_a_note_that_came_to_link_there_is_locked(vault, serve):
    api = serve()
    moved = api.propose(operations=[{"op": "move", "from": "House/Roof.md", "to": "Top.md"}])
    write(vault, {"Later.md": "[[Roof]]\n"})
    with locked(vault / "Later.md"):
        assert api.approve(moved).status_code == 503
    assert api.approve(moved).is_success
    assert "[[Top]]" in files_in(vault)["Later.md"]


def test_a_file_that_a_scanner_has_open_for_a_moment_is_waited_for(vault, notetree):
    refusals = [PermissionError(13, "In use")]
    refusals[0].winerror = 32

    def scan(step):
        if step.kind == "remove" and refusals:
            raise refusals.pop()

    with watching(scan):
        assert notetree("mv", "Roof", "Top").code == 0
    assert not refusals and not scratch_in(vault)


def test_read_only_files_stay_so_and_leave_no_scratch_file(vault, notetree):
    for path in VAULT:
        (vault / path).chmod(0o444)
    assert (notetree("mv", "Roof", "Top").code, notetree("undo").code) == (0, 0)
    with suppress(NotetreeError):
        write_atomically(vault / "Today.md", VAULT["Today.md"].encode())
    assert files_in(vault) == VAULT and not scratch_in(vault)
    assert not any((vault / path).stat().st_mode & 0o222 for path in VAULT)


ALIASES = ["House./Roof.md", "House /Roof.md", "House::$INDEX_ALLOCATION/Roof.md", "Today.md:x.md"]
ALIASES += ["NUL/a.md", "CON.md"] if os.name == "nt" else []


@pytest.mark.parametrize("path", [*ALIASES, "a/C:Roof.md", "HOUSE/roof.md", "Why?.md"])
def test_no_spelling_of_windows_leads_into_a_closed_folder(vault, monkeypatch, path):
    monkeypatch.setattr("notetree_plugin.disk.vault.IS_WINDOWS", True)
    with pytest.raises(InvalidPathError):
        Vault(vault, FileFilter(["House"])).read_for_writing(path)


@pytest.mark.parametrize("path", [*ALIASES, "..\\Out.md", ".git./hooks/post-merge"])
def test_the_writer_refuses_a_path_that_windows_reads_as_another(vault, monkeypatch, path):
    monkeypatch.setattr("notetree_plugin.disk.vault.IS_WINDOWS", True)
    with pytest.raises(InvalidPathError):
        Writer(vault).write(
            JournalEntry(vault, "restore", VaultChange({path: FileChange(None, b"x")}))
        )
    assert files_in(vault) == VAULT


def test_a_short_name_leads_neither_into_a_closed_folder_nor_past_the_writer(vault):
    write(vault, {"Private notes/Pay.md": "Secret.\n"})
    short = ctypes.create_unicode_buffer("PRIVAT~1", 99)
    if os.name == "nt":
        ctypes.windll.kernel32.GetShortPathNameW("Private notes", short, 99)
    else:
        (vault / short.value).symlink_to("Private notes")
    for path in (f"{short.value}/Pay.md", f"{short.value}/New.md"):
        with pytest.raises(InvalidPathError):
            Vault(vault, FileFilter(["Private notes"])).read_for_writing(path)
    with pytest.raises(InvalidPathError):
        Writer(vault).write(
            JournalEntry(vault, "restore", VaultChange({path: FileChange(None, b"x")}))
        )
