"""Commit a few files, and leave all other edits and staged work as they are.

The commit is made with git's plumbing commands, so no commit hook can add files or wait for a
person.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from notetree.errors import ConflictError, InputError, RepositoryError
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree.vault.applied import changed_sentences, file_sentences, has_change
from notetree.vault.change import FileChange
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.git.index import unmerged
from notetree_plugin.git.process import LockedError, current_branch, git, line, records, try_git
from notetree_plugin.git.snapshots import hash_files
from notetree_plugin.repository import StagedTextError

_MOVE_HEAD = (
    *("commit", "pull", "merge", "rebase", "cherry-pick", "revert", "am"),
    *("stash", "reset", "checkout", "switch"),
)
_OPTIONS_WITH_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")


def commit_files(
    root: Path,
    head: str | None,
    files: Mapping[str, bytes | None],
    message: str,
    author: str | None,
) -> str:
    """Commit `files` on top of `head`, update the index and HEAD, and return the new commit's id.

    `files` maps each path to its content, or to None to delete the file. If `head` has those
    contents already, return `head`. Raise `ConflictError` if HEAD has moved, another git is at
    work, the index has conflicts, or staged text would be lost.
    """
    if unmerged(root):
        raise ConflictError("git's index has conflicts, as after a stash was applied")
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(root, "read-tree", head or "--empty", env=index)
        committed = _entries(root, files, index)
        new = {
            path: f"{committed.get(path, '100644')[:6]} {_store_blob(root, path, data)} 0"
            for path, data in files.items()
            if data is not None
        }
        if new == committed and head:
            return head
        _set_entries(root, committed, new, index)
        tree = line(git(root, "write-tree", env=index))
    parent = ("-p", head) if head else ()
    names = identity_env(root, author)
    commit = line(git(root, "commit-tree", *parent, tree, stdin=message.encode(), env=names))
    staged = _entries(root, files, {})
    new_staged = {}
    for path in files:
        entries = Sides(committed.get(path), new.get(path), staged.get(path))
        if entry := _staged_after(root, path, entries, files):
            new_staged[path] = entry
    _require_idle(root, head)
    try:
        # Update the index first. If it lagged behind HEAD, the next commit would undo this one.
        _set_entries(root, staged, new_staged, {})
        git(root, "update-ref", "-m", "notetree: approval", "HEAD", commit, head or "")
    except RepositoryError as error:
        _require_idle(root, head)
        # Whoever held the lock may have let go of it by now.
        raise ConflictError(str(error)) if isinstance(error, LockedError) else error from None
    return commit


def identity_env(root: Path, author: str | None) -> dict[str, str]:
    """Return the `GIT_AUTHOR_*` and `GIT_COMMITTER_*` environment variables that a commit needs.

    `author`, unless None, is the author's name. If git has no user configured, the remaining names
    are "notetree". Each name that is set gets an empty email. The dict is empty if there is nothing
    to set.
    """
    names = {}
    if try_git(root, "var", "GIT_COMMITTER_IDENT").returncode:
        names = {"AUTHOR": "notetree", "COMMITTER": "notetree"}
    if author is not None:
        names["AUTHOR"] = author if re.search(r"\w", author) else "notetree"
    return {f"GIT_{role}_NAME": name for role, name in names.items()} | {
        f"GIT_{role}_EMAIL": "" for role in names
    }


def _staged_after(
    root: Path, path: str, entries: Sides[str | None], files: Mapping[str, bytes | None]
) -> str | None:
    """Return the index entry that `path` should have after a commit, so staged work stays staged.

    `entries` are the path's "MODE ID STAGE" in the old commit, the new commit and the index. None
    means no file. A staged edit is merged with the commit's if necessary. In a conflict the commit
    wins, but `StagedTextError` is raised if the staged text is neither on disk nor in any of the
    committed `files`.
    """
    old, new, staged = entries
    if staged in (old, new):
        return new
    if staged is None or (new and hash_files(root, [path])[path] == staged.split()[1]):
        return staged
    base, committed, in_index = (
        git(root, "cat-file", "blob", entry.split()[1]) if entry else b"" for entry in entries
    )
    if new and has_change(committed, path, FileChange(base, in_index)):
        return new
    if new and (merged := _merged_entry(root, path, new, Sides(base, committed, in_index), None)):
        return merged
    # The staged edit conflicts with the commit. Left as it is, the index would make the next commit
    # revert this commit.
    on_disk = read_note_bytes(root / path) if (root / path).is_file() else None
    elsewhere = {text for data in (on_disk, *files.values()) for text in file_sentences(data)}
    if not changed_sentences(FileChange(base, in_index))[1] <= elsewhere:
        raise StagedTextError(
            "the index has the only copy of a text that this commit would replace"
        )
    return new and (
        _merged_entry(root, path, new, Sides(base, committed, in_index), Take.OURS) or new
    )


def _merged_entry(
    root: Path, path: str, new: str, versions: Sides[bytes], take: Take | None
) -> str | None:
    """Merge three `versions` of a file, store the result in git, and return its index entry.

    An entry is "MODE ID STAGE", and the mode is copied from the entry `new`. `take` is the side
    that wins conflicts, if any. Return None if a conflict remains or the merge fails.
    """
    with suppress(InputError):
        merged, result = merge_bytes(versions, path, MergeOptions(take=take))
        if result.clean:
            return f"{new[:6]} {_store_blob(root, path, merged)} 0"
    return None


def _require_idle(root: Path, head: str | None) -> None:
    """Raise `ConflictError` if HEAD is no longer `head`, or another git process may be at work.

    The signs of one are a lock file, even a stale one, or a running command that moves HEAD.
    """
    if line(try_git(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout) != (head or ""):
        raise ConflictError("the branch moved while committing")
    for name in ("index.lock", "HEAD.lock", f"{current_branch(root)}.lock"):
        if (root / line(git(root, "rev-parse", "--git-path", name))).exists():
            raise ConflictError(f"another git holds {name}, or has left it behind")
    if command := next((name for name in _running_commands(root) if name in _MOVE_HEAD), None):
        raise ConflictError(f"git {command} is running in the repository")


def _running_commands(root: Path) -> Iterator[str]:
    """Yield the subcommand, such as `commit`, of each git process that is running in `root`.

    Lock files alone would not do: `git commit` holds no lock while it waits for an editor, and
    fails if HEAD has moved.
    """
    # Imported only now: psutil comes with the server extra, and only a server gets here.
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.name() in ("git", "git.exe") and root.samefile(process.cwd()):
                # The subcommand is the first word that is neither an option nor an option's value.
                for before, word in pairwise(process.cmdline()):
                    if not word.startswith("-") and before not in _OPTIONS_WITH_VALUE:
                        yield word
                        break


def _store_blob(root: Path, path: str, data: bytes) -> str:
    """Store `data` as a git blob, through any filter for `path`, and return the blob's id."""
    return line(git(root, "hash-object", "-w", "--stdin", f"--path={path}", stdin=data))


def _entries(
    root: Path, files: Mapping[str, bytes | None], env: Mapping[str, str]
) -> dict[str, str]:
    """Map each path of `files` that is in git's index to its entry, "MODE ID STAGE".

    `env` may select another index with `GIT_INDEX_FILE`.
    """
    paths = (f":(literal){path}" for path in files)
    listing = records(git(root, "ls-files", "--stage", "-z", "--", *paths, env=env))
    entries = (record.partition("\t") for record in listing)
    return {path: entry for entry, _, path in entries if path in files}


def _set_entries(
    root: Path, old: Mapping[str, str], new: Mapping[str, str], env: Mapping[str, str]
) -> None:
    """Remove the `old` entries from git's index and add the `new` entries, each given by its path.

    `env` may select another index with `GIT_INDEX_FILE`.
    """
    # The mode 0 removes an entry.
    entries = {path: f"0 {entry[7:]}" for path, entry in old.items()} | {**new}
    listing = "".join(f"{entry}\t{path}\0" for path, entry in entries.items())
    git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(listing), env=env)
