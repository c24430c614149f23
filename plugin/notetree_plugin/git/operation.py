"""Find the merge, rebase or stash pop that git is in, and which side is this device's work.

Git calls whatever HEAD is "ours". In a rebase or a stash pop, that is the other device's work.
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
    """One three-way merge by git, as part of a merge, rebase, cherry-pick, revert or stash pop."""

    # The base is None if the sides have no common ancestor.
    commits: Sides[str | None]
    # The side, OURS or THEIRS, that holds this device's work.
    device: int
    # The commit or tree that holds git's own merge result, if git kept that.
    written: str | None
    is_stash: bool = False


def stopped_operation(root: Path, unmerged: Unmerged) -> Operation | None:
    """Return the merge, rebase, cherry-pick, revert or stash pop that git has stopped in, or None.

    Git does not record which stash it applied, so the stash is found by the blobs of the `unmerged`
    files.
    """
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
    """Return a running rebase's `onto` commit and the branch's tip before the rebase, or None."""
    if folder := _rebase_folder(root):
        onto, before = ((folder / name).read_text().strip() for name in ("onto", "orig-head"))
        return onto, before
    # Unless it has stopped, `git rebase --apply` keeps only its pairs of an old and a new commit.
    if pairs := _read_state(root, "rebase-apply/rewritten").split():
        parent, tip = rev_parse(root, f"{pairs[1]}^"), rev_parse(root, "ORIG_HEAD")
        return (parent, tip) if parent and tip else None
    return None


def autostash(root: Path) -> str | None:
    """Return the stash commit that git will apply after the current merge or rebase, or None."""
    named = (_read_state(root, f"{folder}/autostash") for folder in _REBASE_FOLDERS)
    return next(filter(None, named), None) or rev_parse(root, "MERGE_AUTOSTASH")


def pending_autostash(root: Path) -> list[str]:
    """Return the paths that git's autostash may change when the current merge or rebase ends.

    Applying the stash fails if those files are edited first. If a stashed file is no longer in
    HEAD, it may have been renamed, so all files added since the stash are included too. With no
    autostash, the list is empty.
    """
    if not (stash := autostash(root)):
        return []
    paths = _changed_paths(root, f"{stash}^", stash)
    if set(paths).isdisjoint(_changed_paths(root, f"{stash}^", "HEAD", "--diff-filter=D")):
        return paths
    # Git follows a file that the pull has renamed, so the change may go to any new file.
    return paths + _changed_paths(root, f"{stash}^", "HEAD", "--diff-filter=A")


def options_for_driver(root: Path, their_file: str, options: MergeOptions) -> MergeOptions:
    """Return `options` with the conflict marker labels set, and which side is this device's work.

    This is for a merge driver. Git does not tell a driver whether a merge, a rebase or a stash pop
    is running. So that is inferred from the environment, from a rebase's folder, and from whether a
    stash holds the content of `their_file`.
    """
    merging = _commits_being_merged()
    version = line(try_git(root, "hash-object", "--no-filters", "--", their_file).stdout)
    stashes = filter(None, [rev_parse(root, "MERGE_AUTOSTASH")]) if merging else _stashes(root)
    if _rebase_folder(root) or any(version in _versions_in(root, stash) for stash in stashes):
        return _labelled(root, options, THEIRS, None)
    if merging or "GIT_REFLOG_ACTION" in os.environ:
        return _labelled(root, options, OURS, next(iter(merging), None))
    return options_for(root, None, options)


def is_changed_by_a_side(root: Path, path: str, *, if_unknown: bool) -> bool:
    """Return whether either side of the merge or rebase in progress has changed the file `path`.

    Return `if_unknown` where git names no other side, as in a stash pop.
    """
    folder = _rebase_folder(root)
    rebased = [(folder / "orig-head").read_text().strip()] if folder else []
    recorded = (rev_parse(root, name) for name in _OTHER_SIDES)
    other = next(filter(None, chain(_commits_being_merged(), rebased, recorded)), None)
    if not (other and (base := merge_base(root, "HEAD", other))):
        return if_unknown
    return len({rev_parse(root, f"{commit}:{path}") for commit in (base, "HEAD", other)}) > 1


def _commits_being_merged() -> list[str]:
    """Return the commits that a running `git merge` names in `GITHEAD_*` environment variables."""
    return [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]


def options_for(root: Path, operation: Operation | None, options: MergeOptions) -> MergeOptions:
    """Return `options` with the conflict marker labels and the local side set for `operation`.

    The local side, ours or theirs, is the one that has this device's work. If `operation` is None,
    as after `git checkout --merge`, that is unknown, so only git's `merge.conflictStyle` is
    applied.
    """
    if operation is None:
        return options._replace(markers=replace(options.markers, diff3=shows_base(root)))
    other = operation.commits[other_side(operation.device)]
    return _labelled(root, options, operation.device, other)


def commit_label(root: Path, commit: str) -> str:
    """Return a label for `commit`, such as `drafts` or `origin/main (Ann, 2031-04-07 09:36)`.

    The label is another local branch that points at the commit. Failing that it is the author and
    time, after the name of any remote branch there.
    """
    showing = ("rev-list", "--max-count=1", "--format=%aN, %ad", "--date=format:%Y-%m-%d %H:%M")
    who = line(try_git(root, *showing, commit, "--").stdout).partition("\n")[2]
    pointing = ("for-each-ref", f"--points-at={commit}", "--format=%(refname)")
    refs = os.fsdecode(try_git(root, *pointing, "refs/heads", "refs/remotes").stdout).split()
    checked_out = current_branch(root)
    ref = next((ref for ref in refs if ref != checked_out and not ref.endswith("/HEAD")), "")
    if ref.startswith("refs/heads/"):
        return ref.removeprefix("refs/heads/")
    return f"{ref.removeprefix('refs/remotes/')} ({who})" if ref else who


def _labelled(root: Path, options: MergeOptions, device: int, other: str | None) -> MergeOptions:
    """Return `options` with conflict marker labels set, and `device` as this device's side.

    `device` is ours or theirs, and is labelled with the current branch. The opposite side's label
    describes the commit `other`, or in a rebase the commit that is being rebased onto. The marker
    style is set from git's `merge.conflictStyle`.
    """
    branch = current_branch(root)
    if folder := _rebase_folder(root):
        branch = (folder / "head-name").read_text("utf-8", "replace").strip()
        other = (folder / "onto").read_text().strip()
    device_label = f"{branch.removeprefix('refs/heads/') or 'HEAD'} (this device)"
    if device == OURS:
        ours, theirs = device_label, commit_label(root, other) if other else options.markers.theirs
    else:
        ours, theirs = commit_label(root, other or "HEAD"), device_label
    markers = replace(options.markers, ours=ours, theirs=theirs, diff3=shows_base(root))
    return options._replace(markers=markers, device=device)


def _stash_operation(root: Path, stash: str) -> Operation:
    """Describe the three-way merge that git makes when it applies the commit `stash` to HEAD.

    The base is the stash's parent, ours is HEAD, and theirs is the stash.
    """
    commits = Sides(rev_parse(root, f"{stash}^"), rev_parse(root, "HEAD"), stash)
    return Operation(commits, THEIRS, rev_parse(root, "AUTO_MERGE"), is_stash=True)


def _stashes(root: Path) -> list[str]:
    """Return the commit ids of all stashes, the newest first."""
    return try_git(root, "rev-list", "--walk-reflogs", "refs/stash", "--").stdout.decode().split()


def _changed_paths(root: Path, old: str, new: str, *options: str) -> list[str]:
    """Return the paths that differ between two commits, or none if either does not exist."""
    listing = ("diff-tree", "-r", "-z", "--name-only", *options)
    return records(try_git(root, *listing, old, new, "--").stdout)


def _versions_in(root: Path, commit: str) -> set[str]:
    """Return the blob ids of the files that `commit` added or changed against its first parent."""
    listing = try_git(root, "diff-tree", "-r", "-z", f"{commit}^", commit, "--").stdout
    return {header.split()[3] for header in records(listing)[::2] if not header.endswith("D")}


def _has_rebase_stopped(root: Path) -> bool:
    """Return whether a rebase is paused at a commit.

    REBASE_HEAD alone does not show that, since an earlier rebase may have left it behind.
    """
    if not (folder := _rebase_folder(root)) or current_branch(root):
        return False
    return folder.name == "rebase-apply" or (folder / "stopped-sha").exists()


def _read_state(root: Path, name: str) -> str:
    """Return the stripped text of the file `name` in the `.git` folder, or "" if it is missing."""
    file = root / line(try_git(root, "rev-parse", "--git-path", name).stdout)
    return file.read_text().strip() if file.is_file() else ""


def _rebase_folder(root: Path) -> Path | None:
    """Return the folder in `.git` that holds a running rebase's state, or None if there is none."""
    private = line(try_git(root, "rev-parse", "--absolute-git-dir").stdout)
    folders = (Path(private, name) for name in _REBASE_FOLDERS if private)
    # `git am` uses one of these folders too, and has no `onto`.
    return next((folder for folder in folders if (folder / "onto").exists()), None)
