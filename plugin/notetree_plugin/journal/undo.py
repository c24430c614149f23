"""Plan the undoing of a journal entry's change, keeping any edits that were made since."""

import os
from itertools import islice
from pathlib import Path

from notetree.errors import ConflictError, NotFoundError, UsageError
from notetree.merge.options import MergeOptions
from notetree.vault.change import VaultChange
from notetree.vault.rebase import rebased
from notetree_plugin.journal.entries import APPROVAL, KEPT_DAYS, Journal, JournalEntry
from notetree_plugin.journal.folders import can_move_back
from notetree_plugin.journal.replace import content_of
from notetree_plugin.settings.merging import load_merge_settings

# Given no number, `undo` picks the newest entry of one of these commands.
_BY_DEFAULT = ("mv", "restore", "check --fix", "solve", "undo")
# How many recent entries `paths_put_back` searches.
_RECENT = 100


def find_entry(journal: Journal, number: int | None) -> JournalEntry:
    """Return the recorded change `number` for `notetree undo` to revert, or raise `NotFoundError`.

    `journal` records notetree's writes to the vault. With no `number`, return the newest change by
    one of the commands `mv`, `restore`, `check --fix`, `solve` and `undo`.
    """
    if number is None:
        undoable = (entry for entry in journal.entries() if entry.command in _BY_DEFAULT)
        if last := next(undoable, None):
            return last
        raise NotFoundError(
            f"the journal has no {', '.join(_BY_DEFAULT[:-1])} or undo to take back"
        )
    if entry := journal.get(number):
        return entry
    raise NotFoundError(
        f"this vault's journal has no entry {number}; it keeps them for {KEPT_DAYS} days, "
        "and notetree undo --list shows them"
    )


def undoing(entry: JournalEntry) -> JournalEntry:
    """Plan the undo of the recorded change `entry` in the vault as it is now, without writing it.

    Return a new entry, whose change is empty if `entry` is undone already. Raise `ConflictError` if
    later edits conflict with the undo, or `entry` belongs to a merge that has ended. Raise
    `UsageError` if `entry` is an approved proposal, or changed nothing.
    """
    root, number, inverse = entry.root, entry.number, entry.change.inverse()
    show = f"notetree undo --show {number}"
    if entry.command == APPROVAL:
        raise UsageError(
            f"{number} is an approval, which is reverted through the server: press Revert at "
            f"/review/proposals/{entry.token}. {show} prints the old text"
        )
    if not (entry.change or entry.index or entry.settles):
        raise UsageError(f"{number} only holds what was set aside. {show} prints it")
    try:
        if _is_merge_over(entry):
            raise ConflictError("the merge that it settled has been committed or aborted since")
        # If files have come into a folder since, they stay, and the others go back one by one.
        folders = {now: was for was, now in entry.folders.items()}
        folders = {a: b for a, b in folders.items() if can_move_back(root, a, b, inverse.renames)}
        renames = inverse.renames if folders else _still_to_rename(entry, inverse)
        renaming = VaultChange(renames=renames)
        current = {path: content_of(root / renaming.old_path(path)) for path in inverse.files}
        options = MergeOptions(field_rules=load_merge_settings(root).fields)
        files = rebased(inverse.files, current, options)
    except ConflictError as error:
        advice = f"nothing was changed; notetree undo --list {number} shows what it did"
        raise error.about(f"cannot undo {number}").adding(advice) from None
    change = VaultChange(
        {path: file for path, file in files.items() if file.before != file.after}, renames
    )
    subject = f"{number} ({entry.command})"
    settled = Journal(root).settled()
    settles = {key: not is_so for key, is_so in entry.settles.items() if (key in settled) == is_so}
    index = entry.index and entry.index.inverse(root)
    return JournalEntry(
        root, "undo", change, subject, settles=settles, index=index, folders=folders
    )


def paths_put_back(root: Path) -> set[str]:
    """Return the paths whose git index entries `notetree undo` restored in the current merge."""
    paths: set[str] = set()
    for entry in islice(Journal(root).entries(), _RECENT):
        if entry.index and not entry.index.is_current(root):
            break
        if entry.index and entry.command == "undo":
            paths.update(entry.index.after)
    return paths


def _is_merge_over(entry: JournalEntry) -> bool:
    """Return whether the recorded change `entry` was made during a merge that has since ended.

    The merge is one by git, or by Muse, another version control system.
    """
    if entry.index:
        return not entry.index.is_current(entry.root)
    return any(
        path.startswith(".muse/") and not (entry.root / path).exists() for path in entry.paths
    )


def _still_to_rename(entry: JournalEntry, inverse: VaultChange) -> dict[str, str]:
    """Map current path to old path for each file that an undo must still rename back.

    `entry` records the change to undo, and `inverse` is its reverse. Files that were already
    renamed back by hand are left out. Raise `ConflictError` if a file is gone, or another file has
    taken its old name.
    """
    renames = {}
    for now, was in inverse.renames.items():
        file, goal = entry.root / now, entry.root / was
        if not (file.is_file() or goal.is_file()):
            raise ConflictError(f"{now} was deleted or renamed since")
        # On a disk that ignores case, the two names may be one file's.
        if file.is_file() and os.path.lexists(goal) and not (goal.exists() and goal.samefile(file)):
            raise ConflictError(f"another file has taken the name {was}")
        if file.is_file():
            renames[now] = was
    return renames
