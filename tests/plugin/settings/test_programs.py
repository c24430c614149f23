"""A file that was pulled into the vault is never run, or imported."""

import os
import subprocess
import sys

import pytest

from notetree_plugin.settings.programs import find_program, program_environment
from support import write

EXE = ".exe" * (os.name == "nt")
TRAP = "open('trapped', 'w').close()\n"


def install(folder, name):
    write(folder, {name: "#!/bin/sh\n: > trapped\n"})
    (folder / name).chmod(0o755)
    return str(folder / name)


def put_on_path(monkeypatch, *entries):
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, entries)))


@pytest.mark.parametrize("entry", [".", "", "bin", "{}", "{}/bin", "{}/../my vault/bin"])
def test_a_program_in_the_vault_is_passed_over(here, tmp_path, monkeypatch, entry):
    write(here, {".obsidian/app.json": "{}"})
    for folder in (here, here / "bin"):
        install(folder, f"tool{EXE}")
    real = install(tmp_path / "bin", f"tool{EXE}")
    put_on_path(monkeypatch, entry.format(here), tmp_path / "bin")
    assert find_program("tool") == real
    monkeypatch.chdir(tmp_path / "home")
    assert find_program("tool", here) == real


def test_a_batch_file_is_no_program(here, tmp_path, monkeypatch):
    install(tmp_path / "bin", "tool.bat")
    put_on_path(monkeypatch, tmp_path / "bin")
    with pytest.raises(FileNotFoundError):
        find_program("tool")


def test_a_home_folder_under_version_control_keeps_its_programs(here, tmp_path, monkeypatch):
    write(home := tmp_path / "home", {".git/HEAD": ""})
    own = install(home / "bin", f"tool{EXE}")
    put_on_path(monkeypatch, home / "bin")
    assert find_program("tool", home) == own


def test_a_folder_of_programs_may_be_the_working_directory(here, tmp_path, monkeypatch):
    own = install(tmp_path / "bin", f"tool{EXE}")
    put_on_path(monkeypatch, tmp_path / "bin")
    monkeypatch.chdir(tmp_path / "bin")
    assert find_program("tool", here) == own


def test_of_the_environments_in_a_repository_only_our_own_is_trusted(here, monkeypatch):
    write(here, {".git/HEAD": ""})
    install(here / "other/bin", f"tool{EXE}")
    own = install(here / ".pixi/bin", f"tool{EXE}")
    put_on_path(monkeypatch, here / "other/bin", here / ".pixi/bin")
    monkeypatch.setattr(sys, "prefix", str(here / ".pixi"))
    assert find_program("tool", here) == own
    # As when Python is in /usr/local, and the vault in /usr/local/notes.
    monkeypatch.setattr(sys, "prefix", str(here.parent))
    with pytest.raises(FileNotFoundError):
        find_program("tool", here)


def test_git_is_given_no_path_into_its_working_directory(tmp_path, monkeypatch):
    put_on_path(monkeypatch, ".", "", tmp_path, "bin")
    assert program_environment()["PATH"] == str(tmp_path)


def test_a_command_runs_no_git_that_lies_in_the_vault(here, notetree, monkeypatch):
    install(here, "git")
    write(here, {"git.bat": "@echo x > trapped\r\n", "A.md": "a\n"})
    put_on_path(monkeypatch, ".", "", os.environ["PATH"])
    assert [notetree(*words).code for words in (["check"], ["mv", "A", "B"], ["log"])] == [0, 0, 2]
    assert not (here / "trapped").exists()


def test_the_workers_of_a_first_check_import_nothing_from_the_vault(here, notetree, monkeypatch):
    write(here, {"multiprocessing.py": TRAP, **{f"{n}.md": f"Note {n}.\n" for n in range(6)}})
    monkeypatch.setattr("notetree_plugin.links.cache._NOTES_FOR_A_WORKER", 2)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert notetree("check").code == 0
    assert not (here / "trapped").exists()


def test_run_as_a_module_it_imports_no_library_from_the_vault(here):
    write(here, {"typer.py": TRAP})
    subprocess.run([sys.executable, "-m", "notetree_cli", "-h"], check=True, capture_output=True)
    assert not (here / "trapped").exists()


@pytest.mark.posix("way to remove the working directory")
def test_a_program_is_found_after_the_working_directory_is_gone(here, tmp_path, monkeypatch):
    real = install(tmp_path / "bin", "tool")
    put_on_path(monkeypatch, tmp_path / "bin")
    here.rmdir()
    assert find_program("tool", tmp_path / "home") == real
