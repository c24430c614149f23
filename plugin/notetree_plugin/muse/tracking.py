"""Warn of the ways in which a Muse repository can leak or lose a vault's files.

Muse may commit unshared files (Obsidian's workspace and plugin data, which may hold API keys),
silently leave notes untracked, or merge notes with its `code` domain, which drops edits.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from notetree.errors import ConflictError, NotetreeError, RepositoryError, SettingsError
from notetree.formats.format import Finding, Severity
from notetree.formats.registry import SETTINGS, format_by_name
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.parse import is_note_path
from notetree.text.words import nfc
from notetree.vault.findings import Located
from notetree_plugin.disk.file_filter import OWNER_IGNORE, FileFilter
from notetree_plugin.disk.snapshots import walk_files
from notetree_plugin.links.checking import CODE_DOMAIN, UNSHARED_FILE, UNTRACKED_NOTE
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import DOMAIN, Store
from notetree_plugin.muse.tree import path_list
from notetree_plugin.muse.working import SKIPPED_FOLDERS, tracking_rule
from notetree_plugin.settings.local import VAULT_SIGNS
from notetree_plugin.settings.museignore import ignore_rule, owners_ignore_rule, unshared_rule

ALLOW_UNSHARED = "--allow-unshared"

_WHY_UNSHARED = "Obsidian's workspace and its plugins' data may hold API keys or searches"
_REMEDY = "run notetree muse init again at the repository's root to add the patterns to .museignore"
# Folders of installed packages, in which nobody keeps their own notes.
_PACKAGE_FOLDERS = {"node_modules", "__pycache__", "site-packages"}
_CODE_DOMAIN_MESSAGE = (
    "these notes have Muse's domain 'code', whose merge can drop one side's edits without a "
    f'conflict; set "domain" to "{DOMAIN}" in .muse/repo.json'
)
_VISIBLE = FileFilter(OWNER_IGNORE)


def tracking_findings(store: Store, vault: Path) -> list[Located]:
    """Return warnings of private Obsidian files that would be committed, and notes that would not.

    `store` is a repository of Muse, a version control system. Each warning is paired with the
    file's path relative to `vault`. Files outside `vault` are left out. Return [] if the repository
    or the settings cannot be read.
    """
    try:
        files, notes = tracked_unshared_files(store), untracked_notes(store)
    except (RepositoryError, SettingsError):
        # Nothing can be committed either. The commands that need the repository say why.
        return []
    unshared = f"Muse would commit this file, but {_WHY_UNSHARED}; {_REMEDY}"
    found = [(path, UNSHARED_FILE, unshared) for path in files]
    found += [
        (path, UNTRACKED_NOTE, f"Muse does not track this, as {reason}")
        for path, reason in notes.items()
    ]
    return [
        (nfc(file.relative_to(vault).as_posix()), Finding(code, Severity.WARNING, message))
        for path, code, message in found
        if (file := store.root / path).is_relative_to(vault)
    ]


def warn_of_tracking(store: Store, warn: Callable[[str], None]) -> None:
    """Warn of private Obsidian files that would be committed, and of notes that would not.

    `store` is a repository of Muse, a version control system. There is one message for each cause,
    listing the files.
    """
    if unshared := tracked_unshared_files(store):
        warn(f"Muse would commit {path_list(unshared)}, but {_WHY_UNSHARED}; {_REMEDY}")
    notes = untracked_notes(store)
    for reason in dict.fromkeys(notes.values()):
        paths = (path for path in notes if notes[path] == reason)
        warn(f"Muse does not track {path_list(paths)}, as {reason}")


def refuse_unshared_commit(store: Store) -> None:
    """Raise `ConflictError` if a commit would include Obsidian's workspace or plugin data.

    Those files may hold API keys.
    """
    if unshared := tracked_unshared_files(store):
        raise ConflictError(
            f"this commit would hold {path_list(unshared)}, but {_WHY_UNSHARED}; {_REMEDY}"
        )


def refuse_unshared_push(store: Store, tip: str, known: Collection[str]) -> None:
    """Raise `ConflictError` if pushing `tip` would send Obsidian's workspace or plugin data.

    Only new commits are examined. `known` are the commits that the remote has, along with their
    ancestors.
    """
    is_unshared = unshared_rule(store.root, store.domain())
    repository = MuseRepository(store.root)
    tips = filter(None, map(repository.find_commit, known))
    pushed = {commit.id for known_tip in tips for commit in repository.commits(known_tip)}
    sent = (commit.id for commit in repository.commits(tip) if commit.id not in pushed)
    paths = {path for commit in sent for path in store.manifest(commit)}
    if unshared := sorted(filter(is_unshared, paths)):
        raise ConflictError(
            f"the commits to push hold {path_list(unshared)}, but {_WHY_UNSHARED}; if the remote's "
            f"readers may see them, or you have replaced the keys, push with {ALLOW_UNSHARED}"
        )


def tracked_unshared_files(store: Store) -> list[str]:
    """Return the Obsidian workspace and plugin data files on disk that a commit would include.

    `store` is a repository of Muse, a version control system like git.
    """
    is_unshared, is_tracked = unshared_rule(store.root, store.domain()), tracking_rule(store)
    paths = _walk(store.root, lambda folder: folder.name not in SKIPPED_FOLDERS)
    return sorted(
        path
        for path in paths
        if is_unshared(path) and is_tracked(path) and not (store.root / path).is_symlink()
    )


def untracked_notes(store: Store) -> dict[str, str]:
    """Map each note that Muse, a version control system, silently skips to the reason and remedy.

    Examples are notes in a folder called `build`, or behind a symlink. Notes that `.museignore`
    lists, or that are in hidden or package folders, are left out.
    """
    root, domain = store.root, store.domain()
    is_ignored, owner_ignores = ignore_rule(root, domain), owners_ignore_rule(root, domain)
    found = {}
    for path in sorted(_walk(root, _may_hold_notes)):
        *folders, name = path.split("/")
        skipped = next((folder for folder in folders if folder in SKIPPED_FOLDERS), None)
        if _links_to_outside_notes(root, path):
            reason = "it follows no symlink; move the notes into the vault"
            spellings = [path, f"{path}/note.md"]
        elif skipped and _is_note(path):
            reason = f"it skips every folder called {skipped}; rename the folder"
            # The pattern `build/` matches only the direct children of a nested folder, but the
            # owner means all of its files.
            spellings = [path, "/".join((*folders[: folders.index(skipped) + 1], name))]
        # Of Muse's built-in patterns, only `.env.*` can match a note's name.
        elif name.startswith(".") and _is_note(path) and is_ignored(path):
            reason, spellings = "it takes such a name for a secret's; rename the note", [path]
        else:
            continue
        if not any(map(owner_ignores, spellings)):
            found[path] = reason
    return found


def _walk(root: Path, enters: Callable[[Path], bool]) -> Iterator[str]:
    """Yield the paths of the files below `root`, entering only the folders that `enters` accepts.

    A folder that may not be read is skipped, as the version control system Muse skips it.
    """
    return walk_files(
        root, lambda folder: os.access(root / folder, os.R_OK | os.X_OK) and enters(root / folder)
    )


def _may_hold_notes(folder: Path) -> bool:
    """Return whether `folder` could have a person's notes: it is not hidden or for packages."""
    is_virtualenv = folder.name == "venv" and (folder / "pyvenv.cfg").exists()
    return not (folder.name.startswith(".") or folder.name in _PACKAGE_FOLDERS or is_virtualenv)


def _is_note(path: str) -> bool:
    """Return whether the name `path` shows a note, an Obsidian canvas or `.base`, or a mind map.

    A plain `.json` does not.
    """
    return format_by_name(path) not in (None, SETTINGS)


def _links_to_outside_notes(root: Path, path: str) -> bool:
    """Return whether `path` is a symlink to a note, or a folder of notes, outside `root`."""
    link = f"{root}/{path}"
    if not os.path.islink(link) or not _may_hold_notes(Path(link)):  # noqa: PTH114 - never raises
        return False
    target = Path(os.path.realpath(link))
    if target.is_relative_to(root) or not os.access(target, os.R_OK):
        return False
    return any(map(_is_note, _walk(target, _may_hold_notes) if target.is_dir() else [path]))


def domain_warning(root: Path) -> Finding | None:
    """Return a warning if `root` holds notes but is set up to merge them as source code, or None.

    This concerns only Muse, a version control system, whose `code` domain (merge mode) can drop one
    side's edits to a note without a conflict.
    """
    try:
        store = Store(root)
        if store.domain() != "code":
            return None
        paths = store.manifest(store.head()) or walk_files(root, _VISIBLE.holds)
    except NotetreeError:
        # There is no repository that we can read. The commands that need one say why.
        return None
    if not _is_vault(root, paths):
        return None
    return Finding(CODE_DOMAIN, Severity.WARNING, _CODE_DOMAIN_MESSAGE)


def _is_vault(root: Path, paths: Iterable[str]) -> bool:
    """Return whether the repository `root`, with the files `paths`, is a vault, not a program.

    It is if it has `.obsidian` or `.notetree.yaml`, or if most of its files other than attachments
    are notes.
    """
    if any((root / sign).exists() for sign in VAULT_SIGNS if not sign.startswith(".muse/")):
        return True
    written = [path for path in paths if _VISIBLE.holds(path) and not ATTACHMENT.search(path)]
    return sum(map(is_note_path, written)) * 2 > len(written)
