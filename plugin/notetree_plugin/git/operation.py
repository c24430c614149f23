"""Which merge git is in the middle of, or made last; and which of its sides is this device's.

Git calls "ours" whatever HEAD is. In a rebase or a stash pop that is the other device's work.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from notetree.merge.options import MergeOptions
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS
from notetree_plugin.git.process import (
    current_branch,
    git,
    line,
    merge_base,
    object_id,
    records,
    shows_base,
    try_git,
)

_REBASE_FOLDERS = ("rebase-merge", "rebase-apply")
_FINISHED_REBASE = r"(?:\(finish\)|finished): \S+ onto (\w+)"


class Operation(NamedTuple):
    """The base is None where the sides have no common ancestor."""

    commits: Sides[str | None]
    device: int
    # The commit or the tree that holds what git made of it, if git kept that.
    written: str | None
    is_stash: bool = False


def stopped_operation(root: Path, their_versions: set[str]) -> Operation | None:
    """`their_versions` are those of the unmerged files. Only they tell which stash was applied."""
    head, written = object_id(root, "HEAD"), object_id(root, "AUTO_MERGE")
    # While git runs its hooks, the merge is committed and still has its MERGE_HEAD.
    if (other := object_id(root, "MERGE_HEAD")) and other != object_id(root, "HEAD^2"):
        return Operation(Sides(merge_base(root, "HEAD", other), head, other), OURS, written)
    is_rebase = _rebase_folder(root) and not current_branch(root)
    if other := object_id(root, "REBASE_HEAD" if is_rebase else "CHERRY_PICK_HEAD"):
        commits = Sides(object_id(root, f"{other}^"), head, other)
        return Operation(commits, THEIRS if is_rebase else OURS, written)
    if other := object_id(root, "REVERT_HEAD"):
        return Operation(Sides(other, head, object_id(root, f"{other}^")), OURS, written)
    for stash in _stashes(root) if their_versions else ():
        if their_versions & _versions_in(root, stash):
            return _stash_operation(root, stash)
    return None


def finished_operations(root: Path) -> Iterator[Operation]:
    """The last merge and the last rebase of this branch, and a stash that was just applied."""
    last = try_git(root, "rev-list", "--first-parent", "--merges", "--max-count=1", "HEAD", "--")
    if (merge := line(last.stdout)) and (operation := committed_merge(root, merge)):
        yield operation
    log = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs")
    rows = try_git(root, *log, current_branch(root) or "HEAD", "--").stdout.splitlines()
    entries = (os.fsdecode(row).partition(" ") for row in rows)
    for (tip, _, said), (before, *_) in pairwise(entries):
        if found := re.search(_FINISHED_REBASE, said):
            if merge_base(root, tip, "HEAD") == tip:
                base = merge_base(root, found[1], before)
                yield Operation(Sides(base, found[1], before), THEIRS, tip)
            break
    if stash := _applied_stash(root):
        yield _stash_operation(root, stash)


def committed_merge(root: Path, commit: str) -> Operation | None:
    """None for a merge of more than two."""
    parents = git(root, "rev-parse", f"{commit}^@").decode().split()
    if len(parents) != 2:
        return None
    return Operation(Sides(merge_base(root, *parents), *parents), OURS, commit)


def pending_autostash(root: Path) -> list[str]:
    """The files of a stash that git is about to apply. It fails to if they change meanwhile."""
    folder = _rebase_folder(root)
    named = folder / "autostash" if folder else None
    stash = named.read_text().strip() if named and named.exists() else "MERGE_AUTOSTASH"
    return _changed_paths(root, f"{stash}^", stash)


def options_in_driver(root: Path, their_file: str, options: MergeOptions) -> MergeOptions:
    """Git tells a driver nothing of the operation, and has not recorded it yet."""
    merging = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    version = line(try_git(root, "hash-object", "--no-filters", "--", their_file).stdout)
    stashes = filter(None, [object_id(root, "MERGE_AUTOSTASH")]) if merging else _stashes(root)
    if _rebase_folder(root) or any(version in _versions_in(root, stash) for stash in stashes):
        return _labelled(root, options, THEIRS, None)
    return _labelled(root, options, OURS, next(iter(merging), None))


def options_for(root: Path, operation: Operation | None, options: MergeOptions) -> MergeOptions:
    if operation is None:
        return _labelled(root, options, OURS, None)
    other = operation.commits[OURS + THEIRS - operation.device]
    return _labelled(root, options, operation.device, other)


def describe(root: Path, commit: str) -> str:
    """A branch that is at it; or, as a remote one says little, its author and time too."""
    said = ("rev-list", "--max-count=1", "--format=%aN, %ad", "--date=format:%Y-%m-%d %H:%M")
    who = line(try_git(root, *said, commit, "--").stdout).partition("\n")[2]
    pointing = ("for-each-ref", f"--points-at={commit}", "--format=%(refname)")
    refs = os.fsdecode(try_git(root, *pointing, "refs/heads", "refs/remotes").stdout).split()
    own = current_branch(root)
    ref = next((ref for ref in refs if ref != own and not ref.endswith("/HEAD")), "")
    if ref.startswith("refs/heads/"):
        return ref.removeprefix("refs/heads/")
    return f"{ref.removeprefix('refs/remotes/')} ({who})" if ref else who


def _labelled(root: Path, options: MergeOptions, device: int, other: str | None) -> MergeOptions:
    branch = current_branch(root)
    if folder := _rebase_folder(root):
        branch = (folder / "head-name").read_text("utf-8", "replace").strip()
        other = (folder / "onto").read_text().strip()
    own = f"{branch.removeprefix('refs/heads/') or 'HEAD'} (this device)"
    if device == OURS:
        ours, theirs = own, describe(root, other) if other else options.markers.theirs
    else:
        ours, theirs = describe(root, other or "HEAD"), own
    markers = replace(options.markers, ours=ours, theirs=theirs, diff3=shows_base(root))
    return options._replace(markers=markers, device=device)


def _stash_operation(root: Path, stash: str) -> Operation:
    commits = Sides(object_id(root, f"{stash}^"), object_id(root, "HEAD"), stash)
    return Operation(commits, THEIRS, object_id(root, "AUTO_MERGE"), is_stash=True)


def _stashes(root: Path) -> list[str]:
    return try_git(root, "rev-list", "--walk-reflogs", "refs/stash", "--").stdout.decode().split()


def _applied_stash(root: Path) -> str | None:
    """Until the next commit, AUTO_MERGE holds what came of it. A popped stash is only dangling."""
    if not (paths := set(_changed_paths(root, "HEAD", "AUTO_MERGE"))):
        return None
    found = try_git(root, "fsck", "--dangling", "--connectivity-only", "--no-progress").stdout
    commits = [*_stashes(root), *re.findall(r"dangling commit (\w+)", os.fsdecode(found))]
    newest_first = ("rev-list", "--no-walk", "--merges", "--grep=^\\(WIP on\\|On\\) ", "--stdin")
    stashes = try_git(root, *newest_first, stdin="\n".join([*commits, ""]).encode()).stdout
    written = _versions_in(root, "AUTO_MERGE", "HEAD")
    for stash in stashes.decode().split():
        if paths & {*_changed_paths(root, f"{stash}^", stash)} or written & _versions_in(
            root, stash
        ):
            return stash
    return None


def _changed_paths(root: Path, old: str, new: str) -> list[str]:
    """Nothing, if either does not exist."""
    return records(try_git(root, "diff-tree", "-r", "-z", "--name-only", old, new, "--").stdout)


def _versions_in(root: Path, new: str, old: str | None = None) -> set[str]:
    """The versions that a commit brought."""
    listing = try_git(root, "diff-tree", "-r", "-z", old or f"{new}^", new, "--").stdout
    return {header.split()[3] for header in records(listing)[::2] if not header.endswith("D")}


def _rebase_folder(root: Path) -> Path | None:
    private = line(try_git(root, "rev-parse", "--absolute-git-dir").stdout)
    folders = (Path(private, name) for name in _REBASE_FOLDERS if private)
    # `git am` uses one of these folders too, and has no `onto`.
    return next((folder for folder in folders if (folder / "onto").exists()), None)
