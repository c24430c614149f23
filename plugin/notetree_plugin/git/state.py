"""Read from git's own files which commit a working tree is on, and which command has stopped.

An approval asks this, and a git that hangs must not hold it up. So git is run only for a
repository that keeps its refs in reftable, and then only for a moment.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import RepositoryError

# The seconds that an approval waits for one answer of git's.
APPROVALS_PATIENCE = 0.1
# The file or folder that each command keeps while it has stopped. The first that exists counts.
_SIGNS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/todo": "cherry-pick",
}
# In git's folder, the file that the adapter and `sync` lock while they move the branch.
BRANCH_LOCK = "notetree.lock"
_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


class GitState(NamedTuple):
    # The commit of HEAD. It is "" before the first commit, and None if it is not known.
    head: str | None = None
    # The command that waits for `--continue` or `--abort`, such as `rebase`.
    stopped: str | None = None


def working_tree_top(folder: Path) -> Path | None:
    """Return the top of the git working tree around `folder`, if there is one."""
    top = next((one for one in (folder, *folder.parents) if os.path.exists(one / ".git")), None)  # noqa: PTH110 - never raises
    return top or (folder if os.environ.get("GIT_DIR") else None)


def git_folder(top: Path) -> Path:
    """Return where git keeps its files for the working tree `top`. Its `.git` may name that."""
    named = top / ".git"
    if named.is_file():
        return top / os.fsdecode(named.read_bytes()).removeprefix("gitdir:").strip()
    return named


def git_state(folder: Path, patience: float = APPROVALS_PATIENCE) -> GitState:
    """Return what can be found out about the git repository around `folder`. It never raises."""
    with suppress(OSError):
        if top := working_tree_top(folder):
            private = top / (os.environ.get("GIT_DIR") or git_folder(top))
            if (private / "reftable").is_dir():
                head, refs = _ask_reftable(top, patience)
            else:
                head, refs = _read_head(private), set()
            found = (
                one for sign, one in _SIGNS.items() if sign in refs or (private / sign).exists()
            )
            return GitState(head, next(found, None))
    return GitState()


def _read_head(private: Path) -> str | None:
    """Return HEAD's commit as `GitState` has it, from a loose ref or a packed one."""
    value = _text(private / "HEAD")
    if value.startswith("ref: "):
        branch, common = value.removeprefix("ref: "), private / _text(private / "commondir")
        if not (value := _text(common / branch)):
            rows = (row.partition(" ") for row in _text(common / "packed-refs").split("\n"))
            return next((commit for commit, _, name in rows if name == branch), "")
    return value if _ID.fullmatch(value) else None


def _ask_reftable(top: Path, patience: float) -> tuple[str | None, set[str]]:
    """Return HEAD's commit as `GitState` has it, and those of the signs that exist as refs."""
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
    with suppress(FileNotFoundError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""
