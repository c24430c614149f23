"""Which merge git is in the middle of, or made last; and which of its sides is this device's.

Git calls "ours" whatever HEAD is. In a rebase or a stash pop that is the other device's work.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from notetree.merge.options import MergeOptions
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS, other_side
from notetree_plugin.git.index import Unmerged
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
_OTHER_SIDES = ("MERGE_HEAD", "CHERRY_PICK_HEAD")
_FINISHED_REBASE = r"(?:\(finish\)|finished): \S+ onto (\w+)"
_MADE_A_MERGE = r"commit|.*: Merge made by"
# How many merges, and how many rebases, are looked at once git has finished.
_RECENT = 20


class Operation(NamedTuple):
    """The base is None where the sides have no common ancestor."""

    commits: Sides[str | None]
    device: int
    # The commit or the tree that holds what git made of it, if git kept that.
    written: str | None
    is_stash: bool = False


def stopped_operation(root: Path, unmerged: Unmerged) -> Operation | None:
    """Only the versions of the `unmerged` files tell which stash was applied."""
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
    their_versions = {stages.theirs.version for stages in unmerged.values() if stages.theirs}
    for stash in _stashes(root) if their_versions else ():
        if their_versions & _versions_in(root, stash):
            return _stash_operation(root, stash)
    return None


def finished_operations(root: Path) -> Iterator[Operation]:
    """A stash that was just applied, and the recent rebases and merges, on any device."""
    reflog = _reflog(root, "HEAD")
    if stash := _applied_stash(root, reflog):
        yield _stash_operation(root, stash)
    rebases = (
        (tip, found[1], before)
        for (tip, said), (before, _) in pairwise(_reflog(root, current_branch(root) or "HEAD"))
        if (found := re.search(_FINISHED_REBASE, said))
    )
    for tip, onto, before in islice(rebases, _RECENT):
        # A later rebase may have replaced its commits, which undoes nothing. A reset does.
        if merge_base(root, onto, "HEAD") == onto and merge_base(root, before, "HEAD") != before:
            yield Operation(Sides(merge_base(root, onto, before), onto, before), THEIRS, tip)
    for merge in recent_merges(root):
        yield from filter(None, [committed_merge(root, merge, reflog)])


def recent_merges(root: Path) -> list[str]:
    found = try_git(root, "rev-list", "--merges", f"--max-count={_RECENT}", "HEAD", "--")
    return found.stdout.decode().split()


def committed_merge(
    root: Path, commit: str, reflog: list[tuple[str, str]] | None = None
) -> Operation | None:
    """None for a merge of more than two."""
    parents = git(root, "rev-parse", f"{commit}^@").decode().split()
    if len(parents) != 2:
        return None
    reflog = _reflog(root, "HEAD") if reflog is None else reflog
    made_here = {tip for tip, said in reflog if re.match(_MADE_A_MERGE, said)}
    # Whoever pulls has their own work as the first parent.
    is_pulled_there = commit not in made_here and any(tip == parents[1] for tip, _ in reflog)
    commits = Sides(merge_base(root, *parents), *parents)
    return Operation(commits, THEIRS if is_pulled_there else OURS, commit)


def _reflog(root: Path, ref: str) -> list[tuple[str, str]]:
    """Where it has been and why, the latest first."""
    log = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", ref, "--")
    rows = (os.fsdecode(row).partition(" ") for row in try_git(root, *log).stdout.splitlines())
    return [(tip, said) for tip, _, said in rows]


def pending_autostash(root: Path) -> list[str]:
    """The files of a stash that git is about to apply. It fails to if they change meanwhile."""
    folder = _rebase_folder(root)
    named = folder / "autostash" if folder else None
    stash = named.read_text().strip() if named and named.exists() else "MERGE_AUTOSTASH"
    return _changed_paths(root, f"{stash}^", stash)


def options_in_driver(root: Path, their_file: str, options: MergeOptions) -> MergeOptions:
    """Git tells a driver nothing of the operation, and has not recorded it yet."""
    merging = _commits_being_merged()
    version = line(try_git(root, "hash-object", "--no-filters", "--", their_file).stdout)
    stashes = filter(None, [object_id(root, "MERGE_AUTOSTASH")]) if merging else _stashes(root)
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
    recorded = (object_id(root, name) for name in _OTHER_SIDES)
    other = next(filter(None, chain(_commits_being_merged(), rebased, recorded)), None)
    if not (other and (base := merge_base(root, "HEAD", other))):
        return if_unknown
    return len({object_id(root, f"{commit}:{path}") for commit in (base, "HEAD", other)}) > 1


def _commits_being_merged() -> list[str]:
    """Return the commits that `git merge` names to the drivers which it runs."""
    return [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]


def options_for(root: Path, operation: Operation | None, options: MergeOptions) -> MergeOptions:
    """With no operation, as after `git checkout --merge`, nothing says whose each side is."""
    if operation is None:
        return options._replace(markers=replace(options.markers, diff3=shows_base(root)))
    other = operation.commits[other_side(operation.device)]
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


def _applied_stash(root: Path, reflog: list[tuple[str, str]]) -> str | None:
    """Git keeps no record of one, and a popped stash is only a dangling commit.

    Finding those is slow, so it is tried only while there are changes that may have come of one.
    """
    has_moved = any(not said.startswith(("commit", "clone")) for _, said in reflog[:1])
    if not (has_moved or _changed_paths(root, "HEAD", "AUTO_MERGE")):
        return None
    if not try_git(root, "--no-optional-locks", "status", "--porcelain", "-unormal").stdout:
        return None
    found = try_git(root, "fsck", "--dangling", "--connectivity-only", "--no-progress").stdout
    commits = [*_stashes(root), *re.findall(r"dangling commit (\w+)", os.fsdecode(found))]
    listing = ("rev-list", "--no-walk", "--merges", "--parents", "--stdin")
    newest_first = try_git(root, *listing, stdin="\n".join([*commits, ""]).encode()).stdout
    earlier = {tip for tip, _ in reflog[:_RECENT]} - {reflog[0][0]} if reflog else set()
    for stash, parent, index, *_ in map(str.split, newest_first.decode().splitlines()):
        if parent in earlier and object_id(root, f"{index}^") == parent:
            return stash
    return None


def _changed_paths(root: Path, old: str, new: str) -> list[str]:
    """Nothing, if either does not exist."""
    return records(try_git(root, "diff-tree", "-r", "-z", "--name-only", old, new, "--").stdout)


def _versions_in(root: Path, new: str) -> set[str]:
    """The versions that a commit brought."""
    listing = try_git(root, "diff-tree", "-r", "-z", f"{new}^", new, "--").stdout
    return {header.split()[3] for header in records(listing)[::2] if not header.endswith("D")}


def _rebase_folder(root: Path) -> Path | None:
    private = line(try_git(root, "rev-parse", "--absolute-git-dir").stdout)
    folders = (Path(private, name) for name in _REBASE_FOLDERS if private)
    # `git am` uses one of these folders too, and has no `onto`.
    return next((folder for folder in folders if (folder / "onto").exists()), None)
