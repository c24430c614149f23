"""Which merge git is in the middle of, and which of its sides is this device's.

Git calls "ours" whatever HEAD is. In a rebase or a stash pop that is the other device's work.
"""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from notetree.merge.options import MergeOptions
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS, other_side
from notetree_plugin.git.index import Unmerged
from notetree_plugin.git.process import (
    current_branch,
    line,
    merge_base,
    records,
    rev_parse,
    shows_base,
    try_git,
)

_REBASE_FOLDERS = ("rebase-merge", "rebase-apply")
_OTHER_SIDES = ("MERGE_HEAD", "CHERRY_PICK_HEAD")


class Operation(NamedTuple):
    """The base is None where the sides have no common ancestor."""

    commits: Sides[str | None]
    device: int
    # The commit or the tree that holds what git made of it, if git kept that.
    written: str | None
    is_stash: bool = False


def stopped_operation(root: Path, unmerged: Unmerged) -> Operation | None:
    """Only the versions of the `unmerged` files tell which stash was applied."""
    head, written = rev_parse(root, "HEAD"), rev_parse(root, "AUTO_MERGE")
    # While git runs its hooks, the merge is committed and still has its MERGE_HEAD.
    if (other := rev_parse(root, "MERGE_HEAD")) and other != rev_parse(root, "HEAD^2"):
        return Operation(Sides(merge_base(root, "HEAD", other), head, other), OURS, written)
    is_rebase = _has_rebase_stopped(root)
    if other := rev_parse(root, "REBASE_HEAD" if is_rebase else "CHERRY_PICK_HEAD"):
        commits = Sides(rev_parse(root, f"{other}^"), head, other)
        return Operation(commits, THEIRS if is_rebase else OURS, written)
    if other := rev_parse(root, "REVERT_HEAD"):
        return Operation(Sides(other, head, rev_parse(root, f"{other}^")), OURS, written)
    their_versions = {stages.theirs.version for stages in unmerged.values() if stages.theirs}
    if not their_versions:
        return None
    for stash in _stashes(root):
        if their_versions & _versions_in(root, stash):
            return _stash_operation(root, stash)
    return None


def rebase_under_way(root: Path) -> tuple[str, str] | None:
    """Return the commit that a rebase builds on, and the tip that the branch had before it."""
    if folder := _rebase_folder(root):
        onto, before = ((folder / name).read_text().strip() for name in ("onto", "orig-head"))
        return onto, before
    # Unless it has stopped, `git rebase --apply` keeps only its pairs of an old and a new commit.
    if pairs := _read_state(root, "rebase-apply/rewritten").split():
        parent, tip = rev_parse(root, f"{pairs[1]}^"), rev_parse(root, "ORIG_HEAD")
        return (parent, tip) if parent and tip else None
    return None


def autostash(root: Path) -> str | None:
    """Return the stash that git will apply when the merge or rebase under way ends."""
    named = (_read_state(root, f"{folder}/autostash") for folder in _REBASE_FOLDERS)
    return next(filter(None, named), None) or rev_parse(root, "MERGE_AUTOSTASH")


def pending_autostash(root: Path) -> list[str]:
    """Return the files that an autostash is about to change. It fails if they change meanwhile."""
    if not (stash := autostash(root)):
        return []
    paths = _changed_paths(root, f"{stash}^", stash)
    if set(paths).isdisjoint(_changed_paths(root, f"{stash}^", "HEAD", "--diff-filter=D")):
        return paths
    # Git follows a file that the pull has renamed, so the change may go to any new file.
    return paths + _changed_paths(root, f"{stash}^", "HEAD", "--diff-filter=A")


def options_for_driver(root: Path, their_file: str, options: MergeOptions) -> MergeOptions:
    """Git tells a driver nothing of the operation, and has not recorded it yet."""
    merging = _commits_being_merged()
    version = line(try_git(root, "hash-object", "--no-filters", "--", their_file).stdout)
    stashes = filter(None, [rev_parse(root, "MERGE_AUTOSTASH")]) if merging else _stashes(root)
    if _rebase_folder(root) or any(version in _versions_in(root, stash) for stash in stashes):
        return _labelled(root, options, THEIRS, None)
    if merging or "GIT_REFLOG_ACTION" in os.environ:
        return _labelled(root, options, OURS, next(iter(merging), None))
    return options_for(root, None, options)


def is_changed_by_a_side(root: Path, path: str, *, if_unknown: bool) -> bool:
    """Say whether a side of the merge under way has changed a file.

    The answer is `if_unknown` where git names no other side, as in a stash pop.
    """
    folder = _rebase_folder(root)
    rebased = [(folder / "orig-head").read_text().strip()] if folder else []
    recorded = (rev_parse(root, name) for name in _OTHER_SIDES)
    other = next(filter(None, chain(_commits_being_merged(), rebased, recorded)), None)
    if not (other and (base := merge_base(root, "HEAD", other))):
        return if_unknown
    return len({rev_parse(root, f"{commit}:{path}") for commit in (base, "HEAD", other)}) > 1


def _commits_being_merged() -> list[str]:
    """Return the commits that `git merge` names to the drivers which it runs."""
    return [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]


def options_for(root: Path, operation: Operation | None, options: MergeOptions) -> MergeOptions:
    """With no operation, as after `git checkout --merge`, nothing says whose each side is."""
    if operation is None:
        return options._replace(markers=replace(options.markers, diff3=shows_base(root)))
    other = operation.commits[other_side(operation.device)]
    return _labelled(root, options, operation.device, other)


def commit_label(root: Path, commit: str) -> str:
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
        ours, theirs = own, commit_label(root, other) if other else options.markers.theirs
    else:
        ours, theirs = commit_label(root, other or "HEAD"), own
    markers = replace(options.markers, ours=ours, theirs=theirs, diff3=shows_base(root))
    return options._replace(markers=markers, device=device)


def _stash_operation(root: Path, stash: str) -> Operation:
    commits = Sides(rev_parse(root, f"{stash}^"), rev_parse(root, "HEAD"), stash)
    return Operation(commits, THEIRS, rev_parse(root, "AUTO_MERGE"), is_stash=True)


def _stashes(root: Path) -> list[str]:
    return try_git(root, "rev-list", "--walk-reflogs", "refs/stash", "--").stdout.decode().split()


def _changed_paths(root: Path, old: str, new: str, *options: str) -> list[str]:
    """Return the paths that differ between two commits, or none if either does not exist."""
    listing = ("diff-tree", "-r", "-z", "--name-only", *options)
    return records(try_git(root, *listing, old, new, "--").stdout)


def _versions_in(root: Path, new: str) -> set[str]:
    """The versions that a commit brought."""
    listing = try_git(root, "diff-tree", "-r", "-z", f"{new}^", new, "--").stdout
    return {header.split()[3] for header in records(listing)[::2] if not header.endswith("D")}


def _has_rebase_stopped(root: Path) -> bool:
    """Say whether a rebase waits at a commit. REBASE_HEAD may be left from an earlier one."""
    if not (folder := _rebase_folder(root)) or current_branch(root):
        return False
    return folder.name == "rebase-apply" or (folder / "stopped-sha").exists()


def _read_state(root: Path, name: str) -> str:
    """Return the text of a file in git's private folder, which is empty if there is none."""
    file = root / line(try_git(root, "rev-parse", "--git-path", name).stdout)
    return file.read_text().strip() if file.is_file() else ""


def _rebase_folder(root: Path) -> Path | None:
    private = line(try_git(root, "rev-parse", "--absolute-git-dir").stdout)
    folders = (Path(private, name) for name in _REBASE_FOLDERS if private)
    # `git am` uses one of these folders too, and has no `onto`.
    return next((folder for folder in folders if (folder / "onto").exists()), None)
