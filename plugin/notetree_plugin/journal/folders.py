"""Rename a whole folder in one step, and refuse renames that would expose ignored files.

A single rename keeps the folder's permissions, symlinks and empty subfolders.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from notetree.errors import ConflictError
from notetree_plugin.disk.snapshots import walk_files
from notetree_plugin.git.filters import ignored_among, ignoring_files
from notetree_plugin.git.state import working_tree_top
from notetree_plugin.journal.replace import Rename
from notetree_plugin.settings.local import closing_rule
from notetree_plugin.settings.museignore import ignore_rule


class FolderRename(Rename):
    """The step of a journaled change that renames a whole folder. Its methods raise `OSError`."""

    def _exists(self, path: Path) -> bool:
        return path.is_dir()

    def was_tried(self) -> bool:
        """Return whether this rename of a folder may already have happened, as before a crash.

        The rename must have been started, and a folder with files in it must have the new name.
        """
        is_there = super().was_tried() and _is_listed(self.file)
        return is_there and any(walk_files(self.file, lambda _: True))

    # The step counts as made even if the old folder exists: an editor that saves an open note
    # may have created it again.
    is_made = was_tried


def _is_listed(folder: Path) -> bool:
    """Return whether `folder` exists under exactly this name, even on a disk that ignores case."""
    return folder.is_dir() and any(entry.name == folder.name for entry in folder.parent.iterdir())


def files_below(root: Path, folder: str) -> list[str]:
    """Return the sorted paths of all files and symlinks below `folder`, even if hidden."""
    return sorted(walk_files(root, lambda _: True, f"{folder}/"))


def can_move_back(root: Path, old: str, new: str, files: Iterable[str]) -> bool:
    """Return whether the folder `old` can be renamed whole to `new`, to undo a move.

    It can if the name `new` is free, and `old` contains exactly the given `files`.
    """
    is_free = not os.path.lexists(root / new) or (
        (root / new).is_dir() and not _is_listed(root / new)
    )
    return is_free and _is_listed(root / old) and files_below(root, old) == sorted(files)


def require_still_hidden(root: Path, renames: Mapping[str, str], whole: str | None = None) -> None:
    """Raise `ConflictError` if a rename would take a file out of a rule that hides it.

    Such rules are the ignore rules of git and of Muse (another version control system), and the
    setting that hides files from agents. `renames` maps old paths to new paths. `whole` is a folder
    that moves with all its files, and so takes its own `.gitignore` along.
    """
    if found := next(_exposed(root, renames, whole), None):
        path, rule = found
        raise ConflictError(
            f"{path} is {rule}, and {renames[path]} would not be; "
            "first add the new name to that rule, or take the old one out"
        )


def _exposed(
    root: Path, renames: Mapping[str, str], whole: str | None
) -> Iterator[tuple[str, str]]:
    """Yield each file that an ignore rule hides now, but would not hide after `renames`.

    The rules are those of git, of Muse (another version control system), and of the `ignore`
    setting that hides files from agents. Each item is the old path and a phrase such as "ignored by
    git". `whole` is a folder that moves with its own `.gitignore`, if any.
    """
    inside = root / whole if whole else None
    if top := working_tree_top(root):
        rules = ignoring_files(root, renames)
        hidden = [p for p in rules if not (inside and (top / rules[p]).is_relative_to(inside))]
        still = ignored_among(root, [renames[path] for path in hidden], even_if_tracked=True)
        yield from ((path, "ignored by git") for path in hidden if renames[path] not in still)
    # Any folder above a file may be the root of a vault, with settings of its own.
    moved = [whole] if whole else renames
    above = {parent for path in moved for parent in (root / path).parents}
    for folder in sorted(parent for parent in above if parent.is_relative_to(root)):
        start = f"{folder.relative_to(root).as_posix()}/".removeprefix("./")
        kinds = {"ignored by Muse": ignore_rule(folder)} if (folder / ".muse").is_dir() else {}
        # Only what the user listed counts. A folder that is closed by default is theirs to rename.
        kinds["closed to agents by `ignore` in the settings"] = closing_rule(
            root, folder, with_defaults=False
        )
        for rule, hides in kinds.items():
            for was, now in renames.items():
                old, new = (p.startswith(start) and hides(p[len(start) :]) for p in (was, now))
                if old and not new:
                    yield was, rule
