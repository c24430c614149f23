"""Read from the `.git` folder which commit HEAD is on, and which git command is in progress.

An approval needs this, and a git that hangs must not hold it up. So git is run only for a
repository that keeps its refs in reftable, and then with a short timeout.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import RepositoryError

# The seconds that an approval waits for one answer of git's.
APPROVALS_PATIENCE = 0.1
# The file or folder in `.git` that shows each command to be in progress. The first match counts.
_SIGNS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/todo": "cherry-pick",
}
# The file in `.git` that the server which commits approvals, and `sync`, lock to move the branch.
BRANCH_LOCK = "notetree.lock"
_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


class GitState(NamedTuple):
    """The commit that git's HEAD is on, and the command, such as a rebase, that is in progress."""

    # The commit of HEAD. It is "" before the first commit, and None if it is not known.
    head: str | None = None
    # The command that waits for `--continue` or `--abort`, such as `rebase`.
    stopped: str | None = None


def working_tree_top(folder: Path) -> Path | None:
    """Return the root of the git working tree that contains `folder`, or None if there is none.

    That is the nearest folder with a `.git`, or else `folder` itself if `GIT_DIR` is set.
    """
    folders = (folder, *folder.parents)
    top = next((above for above in folders if os.path.exists(above / ".git")), None)  # noqa: PTH110 - never raises
    return top or (folder if os.environ.get("GIT_DIR") else None)


def git_folder(top: Path) -> Path:
    """Return the git directory of the working tree `top`, following `.git` if that is a file."""
    named = top / ".git"
    if named.is_file():
        return top / os.fsdecode(named.read_bytes()).removeprefix("gitdir:").strip()
    return named


def git_state(folder: Path, patience: float = APPROVALS_PATIENCE) -> GitState:
    """Return HEAD's commit and any git command in progress, for the repository around `folder`.

    This never raises: a field that cannot be found out is None. If git must be run, it gets
    `patience` seconds.
    """
    with suppress(OSError):
        if top := working_tree_top(folder):
            private = top / (os.environ.get("GIT_DIR") or git_folder(top))
            if (private / "reftable").is_dir():
                head, refs = _ask_reftable(top, patience)
            else:
                head, refs = _read_head(private), set()
            found = (
                command
                for sign, command in _SIGNS.items()
                if sign in refs or (private / sign).exists()
            )
            return GitState(head, next(found, None))
    return GitState()


def _read_head(private: Path) -> str | None:
    """Return HEAD's commit from the loose or packed refs in the git directory `private`.

    Return "" before the first commit, and None if the ref holds no valid id.
    """
    value = _text(private / "HEAD")
    if value.startswith("ref: "):
        branch, common = value.removeprefix("ref: "), private / _text(private / "commondir")
        if not (value := _text(common / branch)):
            rows = (row.partition(" ") for row in _text(common / "packed-refs").split("\n"))
            return next((commit for commit, _, name in rows if name == branch), "")
    return value if _ID.fullmatch(value) else None


def _ask_reftable(top: Path, patience: float) -> tuple[str | None, set[str]]:
    """Run git to return HEAD's commit, and a set of the names of the special refs that exist.

    The refs are HEAD, CHERRY_PICK_HEAD and REVERT_HEAD. The commit is "" before the first commit,
    and None if git fails or takes over `patience` seconds.
    """
    # Imported only now, as every command loads this module and `subprocess` starts slowly.
    from notetree_plugin.git.process import git

    names = ("HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
    try:
        question = "".join(f"{name}\n" for name in names).encode()
        answer = git(
            top, "cat-file", "--batch-check=%(objectname)", stdin=question, timeout=patience
        )
    except RepositoryError:
        return None, set()
    rows = zip(names, answer.decode(errors="replace").splitlines(), strict=False)
    found = {name: row for name, row in rows if _ID.fullmatch(row)}
    return found.get("HEAD", ""), set(found)


def _text(file: Path) -> str:
    """Return a file's stripped text, or "" if the file does not exist."""
    with suppress(FileNotFoundError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""
