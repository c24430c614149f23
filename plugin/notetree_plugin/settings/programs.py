"""Find programs, such as git, without ever running a file that a pull put into the vault."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from notetree_plugin.settings.local import is_vault_root


def find_program(name: str, folder: Path | None = None) -> str:
    """Return the absolute path of the program `name` on PATH, or raise `FileNotFoundError`.

    `folder` is where it will run. A file that a pull may have brought is skipped: one directly in
    `folder`, or anywhere in a vault or repository that contains `folder` or the working directory.
    On Windows only an `.exe` is accepted, since cmd.exe would execute the arguments of a `.bat`.
    """
    for program in _candidates(name, _absolute_entries()):
        is_program = os.access(program, os.X_OK) and program.is_file()
        if is_program and not _may_be_pulled(program, folder):
            return str(program)
    raise FileNotFoundError(errno.ENOENT, "not found outside the vault")


def program_environment() -> dict[str, str]:
    """Return an environment in which no program is looked up in the working directory.

    It is this process's environment, with the relative entries of PATH removed.
    """
    path = os.pathsep.join(_absolute_entries())
    return {**os.environ, "PATH": path, "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"}


@contextmanager
def safe_python_path() -> Iterator[None]:
    """Keep Python processes started in the block from importing from the working directory."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before


def _absolute_entries() -> tuple[str, ...]:
    """Return the folders in PATH that are absolute paths."""
    # `os.get_exec_path` swaps the warning filters, which is not safe in threads.
    return _split_path(os.environ.get("PATH", os.defpath))


# A sync starts git dozens of times, so the two steps that do not look at the disk are cached.
@lru_cache(maxsize=8)
def _split_path(value: str) -> tuple[str, ...]:
    """Return the absolute folders in `value`, which is a value of the variable PATH."""
    entries = (entry.strip('"') for entry in value.split(os.pathsep))
    return tuple(entry for entry in entries if Path(entry).is_absolute())


@lru_cache(maxsize=8)
def _candidates(name: str, folders: tuple[str, ...]) -> tuple[Path, ...]:
    """Return the path that the program `name` would have in each of `folders`."""
    return tuple(Path(folder, f"{name}.exe" if os.name == "nt" else name) for folder in folders)


def _may_be_pulled(program: Path, folder: Path | None) -> bool:
    """Return whether `program` is where a `git pull` could have put it, and so must not be run.

    `folder` is where it would run, if known. The unsafe places are:
    - Directly in `folder`.
    - Anywhere in a vault or repository that contains `folder` or the working directory. The home
      folder and notetree's own environment are trusted even so.
    """
    place = program.parent.resolve()
    # The environment that notetree runs from is trusted, even if it lies in the repository.
    environment = (
        _with_parents(sys.prefix) if place.is_relative_to(os.path.realpath(sys.prefix)) else []
    )
    # `~/bin` is trusted too, even if the whole home folder is a vault or a repository.
    trusted = {*environment, *_with_parents(os.path.expanduser("~"))}  # noqa: PTH111 - never raises
    run_in = _with_parents(folder) if folder else []
    around = {*run_in, *_with_parents(".")} & {place, *place.parents}
    return place in run_in[:1] or any(map(is_vault_root, around - trusted))


def _with_parents(folder: str | Path) -> list[Path]:
    """Return the real path of `folder` followed by each folder above it.

    Return [] if it cannot be resolved.
    """
    try:
        real = Path(folder).resolve()
    except FileNotFoundError:
        # A server may outlive its working directory.
        return []
    return [real, *real.parents]
