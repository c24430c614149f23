"""Commit a few files, leaving all other edits and staged work as they are.

Git's plumbing runs no commit hook, which could add files or wait for a person.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from notetree.errors import ConflictError, InputError, NotetreeError, RepositoryError
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions
from notetree.threeway import Sides
from notetree_plugin.git.process import LockedError, current_branch, git, line, records, try_git
from notetree_plugin.repository import unsettled

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_MOVE_HEAD = (
    *("commit", "pull", "merge", "rebase", "cherry-pick", "revert", "am"),
    *("stash", "reset", "checkout", "switch"),
)
_OPTIONS_WITH_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")


def private_folder(root: Path) -> Path:
    return Path(line(git(root, "rev-parse", "--absolute-git-dir")))


def is_settled(root: Path) -> bool:
    folder = private_folder(root)
    return bool(current_branch(root)) and not any((folder / name).exists() for name in _UNFINISHED)


def commit_files(
    root: Path, head: str | None, files: Mapping[str, bytes | None], message: str, author: str
) -> str:
    """`head` itself, if it has these files already."""
    if not is_settled(root):
        raise unsettled()
    names = b"".join(os.fsencode(f"./{path}\0") for path in files)
    if try_git(root, "check-ignore", "-z", "--stdin", stdin=names).returncode != 1:
        raise NotetreeError("git ignores the note or its log", "IGNORED")
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(root, "read-tree", head or "--empty", env=index)
        committed, staged = _entries(root, files, index), _entries(root, files, {})
        new = {
            path: f"{committed.get(path, '100644')[:6]} {_stored(root, path, data)} 0"
            for path, data in files.items()
            if data is not None
        }
        if new == committed and head:
            return head
        mergeable = new.keys() & committed.keys() & staged.keys()
        # The mode 0 removes an entry.
        new |= {p: f"0 {one[7:]}" for p, one in (staged | committed).items() if p not in new}
        _set_entries(root, new, index)
        tree = line(git(root, "write-tree", env=index))
    identity = {
        "GIT_AUTHOR_NAME": author if re.search(r"\w", author) else "notetree",
        "GIT_AUTHOR_EMAIL": "",
    }
    if try_git(root, "var", "GIT_COMMITTER_IDENT").returncode:
        identity |= {"GIT_COMMITTER_NAME": "notetree", "GIT_COMMITTER_EMAIL": ""}
    parent = ("-p", head) if head else ()
    commit = line(git(root, "commit-tree", *parent, tree, stdin=message.encode(), env=identity))
    # The index goes first: left behind HEAD, it would undo this commit with the next one.
    for path in mergeable:
        if staged[path] != committed[path]:
            # What is staged of the note, and is not on disk, stays staged.
            with suppress(InputError):
                blobs = (
                    git(root, "cat-file", "blob", side[path].split()[1])
                    for side in (committed, new, staged)
                )
                merged, result = merge_bytes(Sides(*blobs), path, MergeOptions(always_joins=True))
                new[path] = (
                    f"{new[path][:6]} {_stored(root, path, merged)} 0"
                    if result.clean
                    else new[path]
                )
    _stand_back(root, head)
    try:
        _set_entries(root, new, {})
        git(root, "update-ref", "-m", "notetree: approval", "HEAD", commit, head or "")
    except RepositoryError as error:
        _stand_back(root, head)
        # Whoever held the lock may have let go of it by now.
        raise ConflictError(str(error)) if isinstance(error, LockedError) else error from None
    return commit


def _stand_back(root: Path, head: str | None) -> None:
    """A `CONFLICT` if someone else is changing the repository, or has done so since `head`."""
    if line(try_git(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout) != (head or ""):
        raise ConflictError("the branch moved while committing")
    for name in ("index.lock", "HEAD.lock", f"{current_branch(root)}.lock"):
        if (root / line(git(root, "rev-parse", "--git-path", name))).exists():
            raise ConflictError(f"another git holds {name}, or has left it behind")
    if command := next((name for name in _running_commands(root) if name in _MOVE_HEAD), None):
        raise ConflictError(f"git {command} is running in the repository")


def _running_commands(root: Path) -> Iterator[str]:
    """`git commit` holds no lock while it waits for an editor, and fails if HEAD has moved."""
    # Only the adapter commits, so only the server extra brings this.
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.name() in ("git", "git.exe") and root.samefile(process.cwd()):
                # Only git's own options, some with a value, stand before the command.
                for before, word in pairwise(process.cmdline()):
                    if not word.startswith("-") and before not in _OPTIONS_WITH_VALUE:
                        yield word
                        break


def _stored(root: Path, path: str, data: bytes) -> str:
    return line(git(root, "hash-object", "-w", "--stdin", f"--path={path}", stdin=data))


def _entries(
    root: Path, files: Mapping[str, bytes | None], env: Mapping[str, str]
) -> dict[str, str]:
    paths = (f":(literal){path}" for path in files)
    listing = records(git(root, "ls-files", "--stage", "-z", "--", *paths, env=env))
    entries = (record.partition("\t") for record in listing)
    return {path: entry for entry, _, path in entries if path in files}


def _set_entries(root: Path, entries: Mapping[str, str], env: Mapping[str, str]) -> None:
    listing = "".join(f"{entry}\t{path}\0" for path, entry in entries.items())
    git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(listing), env=env)
