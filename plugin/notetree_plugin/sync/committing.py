"""Stage and commit the vault's uncommitted changes, and write the messages of sync's commits."""

import codecs
import os
import posixpath
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from notetree.errors import ConflictError, NotetreeError, RepositoryError
from notetree.markdown.parse import is_note_path
from notetree.text.lines import counted, printable
from notetree.vault.copy_names import find_copies
from notetree_plugin.disk.files import read_file, write_atomically
from notetree_plugin.git.commit import identity_env
from notetree_plugin.git.process import (
    config_value,
    git,
    line,
    merge_base,
    records,
    try_git,
    writing_git,
)
from notetree_plugin.git.snapshots import hash_files, parse_versions
from notetree_plugin.history.approval_logs import LOG_PATH
from notetree_plugin.journal.writer import Writer
from notetree_plugin.repository import Trailer
from notetree_plugin.settings.special_files import (
    BUILT_IN_PATTERNS,
    SECRET_PATTERNS,
    UNSHARED_PATTERNS,
)
from notetree_plugin.sync.clone import UNATTENDED, Clone, GitStatus
from notetree_plugin.sync.rules import (
    exclude_file,
    no_longer_shared,
    rules_folder,
)
from notetree_plugin.sync.trees import read_tree

# How long a sync waits for a server to commit new approvals, each with its own author.
APPROVALS_WAIT_SECONDS = 15
# How often the files are staged anew because they changed while they were being staged.
_STAGINGS = 3
_MOST_LISTED = 100
_VERBS = {"A": "Add", "D": "Delete", "R": "Move"}
_IGNORE_COMMENT = "# What stays on each device: open files, and settings that may hold keys."


def commit_changes(
    clone: Clone,
    writer: Writer,
    tell: Callable[[str], None],
    trailers: Sequence[str],
    theirs: str | None,
) -> None:
    """Stage and commit the vault's changes for a sync, except in files that must not be shared.

    If a server has just approved a proposal, first wait a while for it to commit that itself. Stage
    again if files changed during staging. With `trailers` for the message, a commit is made even if
    no file has changed. `theirs` is the upstream's commit, if that is known.
    """
    deadline = time.monotonic() + APPROVALS_WAIT_SECONDS

    def is_waiting(status: GitStatus) -> bool:
        """Return whether a sync should still wait for a server to commit an approved proposal.

        It should until the deadline, while `status` shows a new, uncommitted log file of an
        approval.
        """
        new = (path for path, state in status.changes.items() if state[0] == "A" or "?" in state)
        return time.monotonic() < deadline and any(map(LOG_PATH.fullmatch, new))

    untracked = set[str]()
    for staging in count(1):
        while is_waiting(clone.status()):
            time.sleep(0.2)
        with clone.moving_branch() as scratch:
            if not (status := clone.status()).head:
                ignore_unshared(clone, tell)
                status = clone.status()
            _require_the_vault(clone, status)
            untracked |= {path for path, state in status.changes.items() if "?" in state}
            env = clone.filter_env(status.changes)
            left_out = _left_out(clone, status, theirs, scratch)
            changes = {p: s for p, s in status.changes.items() if p not in left_out}
            _require_no_new_keys(clone.root, status.head, changes, scratch)
            _stage(clone, changes, env)
            # Wait for any write that is under way. If half of it was staged, the next status shows
            # the rest as not staged.
            with writer.locked():
                pass
            status = clone.status()
            is_whole = all(state[1] == "." or p in left_out for p, state in status.changes.items())
            if is_waiting(status) or not (is_whole or staging >= _STAGINGS):
                continue
            try:
                _commit_staged(clone, env, tell, trailers, scratch, is_first=not status.head)
            except NotetreeError:
                # A hook may have found a key. Left staged, its file could no longer be ignored.
                added = {path for path, state in clone.status().changes.items() if state[0] == "A"}
                _unstage(clone, added & untracked)
                raise
            return


def _stage(clone: Clone, changes: Mapping[str, str], env: Mapping[str, str]) -> None:
    """Stage `changes`, which maps each path to its two status letters from `git status`."""
    _unstage(clone, (path for path, state in changes.items() if state[1] == "D"))
    paths = _listing(path for path, state in changes.items() if state[1] not in ".D")
    options = ("--add", "--remove", "--replace", "-z", "--stdin")
    writing_git(clone.root, "update-index", *options, stdin=paths, env=env)


def _left_out(clone: Clone, status: GitStatus, theirs: str | None, scratch: Path) -> set[str]:
    """Return the changed paths that a sync must not commit, although `git status` lists them.

    - Untracked paths that a line starting with `/` in `.git/info/exclude` ignores, but that a `!`
      in `.gitignore` includes again.
    - Paths that the upstream's commit `theirs` ignores and does not track, but that the merge base
      tracked or did not ignore.

    `scratch` is a temporary folder.
    """
    root, left_out = clone.root, set[str]()
    # A `!` in `.gitignore`, which any device can add, overrules `info/exclude`. So the lines of
    # `info/exclude` that start with `/` or `!` are applied again, on their own.
    excludes = exclude_file(root)
    lines = read_file(excludes).splitlines() if excludes.is_file() else []
    if paths := [pattern for pattern in lines if pattern.startswith((b"/", b"!"))]:
        (scratch / "paths").write_bytes(b"\n".join(paths))
        listing = ("ls-files", "-z", "--others", "--ignored", f"--exclude-from={scratch}/paths")
        left_out |= status.changes.keys() & records(git(root, *listing))
    if status.head and theirs and (base := merge_base(root, status.head, theirs)) != theirs:
        head_tree, was, now = (read_tree(root, commit) for commit in (status.head, base, theirs))
        folders = [rules_folder(root, head_tree, tree, scratch) for tree in (was, now)]
        left_out |= no_longer_shared(status.changes, (was, folders[0]), (now, folders[1]))
    return left_out


def _require_no_new_keys(
    root: Path, head: str | None, changes: Mapping[str, str], scratch: Path
) -> None:
    """Raise `ConflictError` if `changes` would add an untracked file that is named like a secret.

    `changes` maps each path to its letters from `git status`. A repository that sync did not start
    may not ignore such files. One passes if it is a note, is a tracked file that only moved, or is
    named after a `!` in `.gitignore`. `scratch` is a temporary folder.
    """
    if not (untracked := {path for path, state in changes.items() if "?" in state}):
        return
    (patterns := scratch / "secrets").write_text("\n".join(SECRET_PATTERNS))
    listing = git(root, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}")
    found = sorted(untracked.intersection(records(listing)))
    suspects = [path for path in found if not (is_note_path(path) or _is_included(root, path))]
    if not suspects:
        return
    committed = read_tree(root, head)
    moved = {entry.version for path, entry in committed.items() if "D" in changes.get(path, "")}
    if new := [path for path, blob in hash_files(root, suspects).items() if blob not in moved]:
        raise ConflictError(
            f"nothing was synced, as {', '.join(new)} may hold keys or private data; to keep such "
            f"a file on this device, list it in {root / '.gitignore'}; to share it, run: "
            + shlex.join(["git", "-C", str(root), "add", new[0]])
        )


def _is_included(root: Path, path: str) -> bool:
    """Return whether a `!` rule in `.gitignore` names `path`, a file that git does not ignore.

    A rule with a wildcard in the file's name, such as `!*.json`, does not count.
    """
    asked = try_git(root, "check-ignore", "--verbose", "-z", "--stdin", stdin=_listing([path]))
    # The answer is the last matching rule's file, its line, its pattern and the path; or nothing.
    return bool(asked.stdout) and b"*" not in posixpath.basename(asked.stdout.split(b"\0")[2])


def _commit_staged(
    clone: Clone,
    env: dict[str, str],
    tell: Callable[[str], None],
    trailers: Sequence[str],
    scratch: Path,
    *,
    is_first: bool,
) -> None:
    """Commit the vault's staged files with a generated message, and `tell` the user its subject.

    If nothing is staged, make an empty commit only if there are `trailers` or `is_first` is set.
    Files staged outside the vault are left out, using a copy of the index in the folder `scratch`.
    This runs `git commit`, so that the user's hooks, such as a scan for secrets, run too.
    """
    listing = ("diff", "--cached", "--name-status", "--find-renames", "--no-relative", "-z", "--")
    staged = records(git(clone.root, *listing, *clone.pathspec))
    if not (staged or trailers or is_first):
        return
    if clone.pathspec and staged != records(git(clone.root, *listing)):
        # What a person has staged outside the vault is left out, through a copy of the index.
        env = env | {"GIT_INDEX_FILE": str(shutil.copy2(clone.private / "index", scratch))}
        not_the_vault = f":(exclude,literal){clone.vault.relative_to(clone.root).as_posix()}"
        git(clone.root, "reset", "--quiet", "--", ".", not_the_vault, env=env)
    lines = [*_described(staged)]
    subject = lines[0] if len(lines) == 1 else _overview(lines)
    if not subject:
        subject = "Start the vault" if is_first else "Settle a dispute"
    message = commit_message(clone, subject, _shortened(lines) if len(lines) > 1 else [], trailers)
    options = ("--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-")
    try:
        writing_git(
            clone.root, "commit", *options, stdin=message, env=env | identity_env(clone.root, None)
        )
    except RepositoryError as error:
        raise error.adding(
            "a commit hook may be the cause; to see, git add your new files and run git commit"
        ) from None
    tell(f"Committed: {subject}")


def _unstage(clone: Clone, paths: Iterable[str]) -> None:
    """Remove `paths` from git's index, and leave the files on disk."""
    writing_git(
        clone.root, "update-index", "--force-remove", "-z", "--stdin", stdin=_listing(paths)
    )


def _listing(paths: Iterable[str]) -> bytes:
    """Return `paths` as NUL-terminated bytes, for the input of a git command with `-z`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def commit_tree(clone: Clone, tree: str, parents: Sequence[str], message: bytes) -> str:
    """Create a commit of `tree`, signed if so configured, and return its id. Move no branch."""
    is_signed = config_value(clone.root, "commit.gpgSign", "--type=bool") == "true"
    options = ["-S"] if is_signed else []
    for parent in parents:
        options += ["-p", parent]
    env = UNATTENDED | identity_env(clone.root, None)
    return line(writing_git(clone.root, "commit-tree", *options, tree, stdin=message, env=env))


def commit_message(
    clone: Clone, subject: str, lines: Sequence[str], trailers: Sequence[str]
) -> bytes:
    """Return a commit message: `subject`, `lines` as bullets, a `Device` trailer and `trailers`."""
    body = "\n".join(printable(f"- {text}") for text in lines)
    footer = "".join([Trailer.DEVICE.line(clone.device), *trailers])
    return "\n\n".join(filter(None, (subject, body, footer))).encode()


def _described(fields: list[str]) -> Iterator[str]:
    """Yield a line such as `Add Plan.md` for each file that `git diff --name-status -z` listed."""
    remaining = iter(fields)
    for state in remaining:
        paths = [next(remaining) for _ in range(2 if state.startswith("R") else 1)]
        yield printable(f"{_VERBS.get(state[0], 'Change')} {' to '.join(paths)}")


def _overview(lines: list[str]) -> str:
    """Summarise lines such as `Add Plan.md` in a subject such as `Change 2 files, add 1 file`."""
    verbs = Counter(text.partition(" ")[0] for text in lines)
    return ", ".join(f"{verb} {counted(n, 'file')}" for verb, n in verbs.most_common()).capitalize()


def _shortened(lines: list[str]) -> list[str]:
    """Return the first hundred `lines`, followed by a line that counts any others."""
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"And {more:,} more"] if more > 0 else lines


def _require_the_vault(clone: Clone, status: GitStatus) -> None:
    """Raise `ConflictError` if committing looks like an accident.

    That is so if over half of the tracked files are gone, or if the vault lies inside a repository
    that has none of its files.
    """
    if not status.head:
        return
    inner = clone.vault.relative_to(clone.root).as_posix()
    listing = git(clone.root, "ls-tree", "-r", "-z", status.head, "--", *clone.pathspec)
    committed = parse_versions(listing, id_column=2)
    if clone.pathspec and not committed:
        raise ConflictError(
            f"the vault {inner} lies in the repository {clone.root}, which has none of its files; "
            "run git init in the vault, or commit it there yourself"
        )
    deleted = [path for path, state in status.changes.items() if "D" in state]
    # Settling disputes removes their copies, which in a small vault may be most of the files.
    copies = {copy.path for copy in find_copies(deleted) if copy.is_sure}
    deleted = [path for path in deleted if path not in copies]
    if 2 * len(deleted) <= len(committed):
        return
    # A file that was only moved has kept its name or its content.
    added = [path for path, state in status.changes.items() if {*state} & {"A", "?"}]
    arrived = {*map(posixpath.basename, added), *hash_files(clone.root, added).values()}
    gone = [p for p in deleted if arrived.isdisjoint((posixpath.basename(p), committed.get(p)))]
    if 2 * len(gone) > len(committed):
        raise ConflictError(
            f"more than half of the tracked files are gone ({len(gone):,} of {len(committed):,}), "
            "as if a disk were not mounted; bring them back, or confirm it with: "
            "git ls-files --deleted | git update-index --remove --stdin && git commit"
        )


def ignore_unshared(clone: Clone, tell: Callable[[str], None]) -> None:
    """Add to `.gitignore` any missing patterns for per-device and secret files, and `tell` of it.

    They go first, so that the owner's own lines override them. Newly added files that git now
    ignores are unstaged.
    """
    file = clone.vault / ".gitignore"
    existing = read_file(file).removeprefix(codecs.BOM_UTF8) if file.exists() else b""
    present = os.fsdecode(existing).splitlines()
    if missing := [
        pattern for pattern in (*UNSHARED_PATTERNS, *BUILT_IN_PATTERNS) if pattern not in present
    ]:
        write_atomically(file, "\n".join([_IGNORE_COMMENT, *missing, ""]).encode() + existing)
        tell(
            "Wrote .gitignore: Obsidian's workspace, plugins' settings and keys stay on this device"
        )
    # Someone may have run `git add` already.
    ignored = git(clone.root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    added = {path for path, state in clone.status().changes.items() if state[0] == "A"}
    _unstage(clone, added.intersection(records(ignored)))
