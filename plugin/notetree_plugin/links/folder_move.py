"""Plan `notetree mv` for a whole folder, and refuse a move that would break something."""

import os
from pathlib import Path

from notetree.errors import ConflictError, UsageError
from notetree.paths import moved_path
from notetree.text.words import nfc
from notetree.vault.change import VaultChange
from notetree.vault.names import require_free
from notetree.vault.rearrange import folder_renames, move_files
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.folders import files_below, require_still_hidden
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.settings.local import settings_path


def plan_folder_move(vault: LinkedVault, old: str, new: str) -> JournalEntry:
    """Return the journal entry that moves the folder `old` to `new` and repairs the affected links.

    Nothing is written here. Raise `NotetreeError` if the move is not safe.
    """
    root, files = vault.root, vault.current
    renames = folder_renames(files.versions, old, new)
    source, target = (on_disk(root, path) for path in (old, new))
    was, now = (place.relative_to(root).as_posix() for place in (source, target))
    _require_checked_out(vault, old)
    stored = folder_renames(files_below(root, was), was, now)
    is_taken = os.path.lexists(target) and not (target.is_dir() and target.samefile(source))
    if is_taken and (not target.is_dir() or files_below(root, now)):
        raise ConflictError(
            f"'{new}' is in the way; choose another name, or move the files in {old}/ one by one"
        )
    # Only the folder's name is checked, as the move makes name clashes among its files no worse.
    require_free(files.versions, [f"{new}/any"], leaving=renames)
    _require_movable(vault, old, [*stored])
    _require_same_symlinks(vault, source, target, [*stored])
    require_still_hidden(root, stored, whole=was)
    if sites := vault.scanner.dialect.other_sites:
        sites.expect_move(old, new)
    change = move_files(files, vault.scanner, renames, lambda path: moved_path(path, old, new))
    # Also record the files that no link can reach, such as dot-files, so that `undo` knows of them.
    unlinked = {nfc(before): nfc(after) for before, after in stored.items()}
    change = VaultChange(change.files, unlinked | renames)
    return JournalEntry(root, "mv", change, f"{old}/ → {new}/", folders={was: now})


def _require_movable(vault: LinkedVault, folder: str, paths: list[str]) -> None:
    """Raise `UsageError` if the settings rely on where `folder` is, or it has a git repository.

    `paths` are all files inside the folder.
    """
    dialect, start = vault.scanner.dialect, f"{folder}/"
    settings = settings_path(vault.root).resolve()
    is_set = any(setting.startswith(start) for setting in (dialect.site, *dialect.own_folder))
    if is_set or (settings.is_file() and settings.is_relative_to(vault.root / folder)):
        raise UsageError(
            f"the vault's settings need {start} where it is; "
            "move it by hand, change them, and run notetree check --fix"
        )
    if nested := next((path for path in paths if "/.git/" in f"{path}/"), None):
        name = f"{nested}/".partition("/.git/")[0]
        raise UsageError(f"{name} is a repository; use git mv, and then notetree check --fix")


def _require_checked_out(vault: LinkedVault, folder: str) -> None:
    """Raise `ConflictError` if part of `folder` is not checked out, as in a sparse checkout."""
    absent = vault.git and vault.git.absent_snapshot(vault.scope.with_tracked_dot_files())
    if not absent:
        return
    for path in absent.versions:
        if path.startswith(f"{folder}/") and not on_disk(vault.root, path).is_file():
            raise ConflictError(
                f"{path} would have to move, and is not checked out; check it out first"
            )


def _require_same_symlinks(vault: LinkedVault, old: Path, new: Path, inside: list[str]) -> None:
    """Raise `ConflictError` if moving the folder `old` to `new` would redirect a symlink.

    The symlink may be among the folder's files, which `inside` lists, or anywhere else in the
    vault.
    """

    def moved(path: Path) -> Path:
        """Return where `path` will be after the folder has moved.

        A path outside the folder is unchanged.
        """
        return new / path.relative_to(old) if path.is_relative_to(old) else path

    for path in sorted({*vault.disk.versions, *inside}):
        if (link := vault.root / path).is_symlink():
            was, now = (
                os.path.normpath(place.parent / link.readlink()) for place in (link, moved(link))
            )
            if moved(Path(was)) != Path(now):
                raise ConflictError(f"the symlink {path} would lead elsewhere; change it first")
