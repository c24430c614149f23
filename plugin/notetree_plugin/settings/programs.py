"""Find the programs that notetree starts. A pulled file must never be taken for one of them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from notetree_plugin.settings.local import is_vault_root


def find_program(name: str, folder: Path = Path()) -> str:
    """Return the absolute path of a program on PATH, or raise `FileNotFoundError`.

    One in `folder` or the working directory is passed over, and so is any in a vault or repository
    around those, unless that is the whole home folder. On Windows only an `.exe` will do, since
    cmd.exe would read the arguments of a `.bat` as commands.
    """
    for entry in _absolute_entries():
        program = Path(entry, f"{name}.exe" if os.name == "nt" else name)
        is_program = os.access(program, os.X_OK) and program.is_file()
        if is_program and not any(_holds(one, program) for one in {folder, Path()}):
            return str(program)
    raise FileNotFoundError(errno.ENOENT, "not found outside the vault and the working directory")


def program_environment() -> dict[str, str]:
    """Return an environment in which a program finds no other in its working directory."""
    path = os.pathsep.join(_absolute_entries())
    return {**os.environ, "PATH": path, "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"}


@contextmanager
def safe_python_path() -> Iterator[None]:
    """Keep the Pythons that start in this block from importing from the working directory."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before


def _absolute_entries() -> list[str]:
    # `os.get_exec_path` swaps the warning filters, which is not safe in threads.
    entries = (entry.strip('"') for entry in os.environ.get("PATH", os.defpath).split(os.pathsep))
    return [entry for entry in entries if Path(entry).is_absolute()]


def _holds(folder: Path, program: Path) -> bool:
    try:
        folder, place = folder.resolve(), program.parent.resolve()
    except FileNotFoundError:
        # A server may outlive its working directory.
        return False
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - never raises
    shared = {folder, *folder.parents} & {place, *place.parents} - {home, *home.parents}
    return place == folder or any(map(is_vault_root, shared))
