"""Find the folder of a vault's journal. Read-only commands use this too, so it imports little."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree_plugin.git.state import git_folder
from notetree_plugin.settings.local import data_folder

UNFINISHED, SETTLED = "unfinished", "settled"


class JournalPlace(NamedTuple):
    """Where a vault's undo journal is: its `folder`, and the folder `top` to lock while writing.

    The journal's entries give their vault's path relative to `base`.
    """

    folder: Path
    # The folder whose lock guards the vault: the top of its repository, or else its root.
    top: Path
    # Entries store their root relative to this folder. In a repository it is the top, so that the
    # journal of a copied repository refers to the copy.
    base: Path


def place_of_journal(root: Path, data: Path | None = None) -> JournalPlace:
    """Return where this user's undo journal for the vault in `root` is stored.

    That is inside the repository's private folder (`.git` or `.muse`), if that is writable or has
    the journal already. Otherwise it is in `data`, or by default the user's data folder.
    """
    top, private = _repository_around(root)
    name = f"journal-{os.geteuid()}" if hasattr(os, "geteuid") else "journal"
    if top and private:
        own = private / "notetree"
        if os.path.isdir(own / name) or os.access(own if os.path.isdir(own) else private, os.W_OK):  # noqa: PTH112 - never raises
            return JournalPlace(own / name, top, top)
    return JournalPlace((data or data_folder()).expanduser() / name, top or root, Path(root.anchor))


def has_unfinished_change(root: Path) -> bool:
    """Return whether the vault's undo journal has a write in progress or interrupted."""
    with suppress(OSError):
        return bool(list_folder(place_of_journal(root).folder / UNFINISHED))
    return False


def _repository_around(root: Path) -> tuple[Path, Path] | tuple[None, None]:
    """Return (top folder, `.git` or `.muse` folder) of the repository around `root`, or two Nones.

    No program is run, so a git that hangs blocks no write. A repository that belongs to neither
    this user nor the vault's owner is skipped, since its owner could read the undo journal there.
    """
    for top in (root, *root.parents):
        with suppress(OSError):
            private = git_folder(top)
            if not (private / "HEAD").exists():
                private = top / ".muse"
            if (private / "HEAD").exists() and _is_trusted(private, root):
                return top, private
    return None, None


def _is_trusted(folder: Path, root: Path) -> bool:
    """Return whether `folder` is owned by the current user or by the owner of the vault `root`.

    The undo journal is kept in a `.git` or `.muse` folder only if so.
    """
    user = os.geteuid() if hasattr(os, "geteuid") else None
    return folder.stat().st_uid in (user, root.stat().st_uid)


def list_folder(folder: Path) -> list[str]:
    """Return the names of the entries in `folder`, or an empty list if there is no such folder."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)  # noqa: PTH208 - several times as fast
    return []
