"""Record the merges, rebases and autostashes of recent pulls, for `solve` to check afterwards.

Git keeps no reliable account of a finished merge or rebase. So the hooks write one, in
`.git/notetree/pulls.json`, for each working tree. An operation there is "open" until `solve` finds
nothing to repair in it, and is then "closed".
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from notetree.errors import WriteError
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS
from notetree_plugin.disk.files import write_atomically
from notetree_plugin.git.operation import Operation, autostash, rebase_under_way
from notetree_plugin.git.process import current_branch, git, line, merge_base, rev_parse, try_git
from notetree_plugin.repository import Trailer

_MERGE, _REBASE, _STASH = "merge", "rebase", "stash"
_MERGES_PER_PULL = 20
# The record keeps this many open operations, and as many closed ones.
_KEPT_OPERATIONS = 40
_KEPT_ARRIVALS = 5000
_COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class _RecordedOperation(NamedTuple):
    """A finished merge, rebase or autostash: its kind, git's two sides, and the result commit."""

    kind: str
    ours: str
    theirs: str
    result: str


@dataclass
class _Record:
    """The content of `pulls.json`: recent merge operations, and what this clone had before each."""

    # For each operation, oldest first: the commit at which it was closed, or None while it is open.
    operations: dict[_RecordedOperation, str | None] = field(default_factory=dict)
    # By merge commit, the result of `newest_known_commit`, unless that is None.
    had: dict[str, str] = field(default_factory=dict)


def record_pull(root: Path, before: str, after: str = "HEAD") -> None:
    """Record the merge commits that a pull brought, for `notetree solve` to check later.

    `before` and `after` are HEAD before and after the pull. Merges made by `notetree sync` need no
    check, since it merges the whole vault. For every merge, also record the newest commit on its
    second parent's side that this clone had before the pull.
    """
    if not (start := rev_parse(root, f"{before}^{{commit}}")):
        return
    arrived = _graph(root, after, f"^{start}")
    if not any(len(parents) == 2 for parents in arrived.values()):
        return
    record = _load(root)
    for merge, had in _newest_known_commits(root, after, arrived).items():
        record.had.setdefault(merge, had)
    for merge, (ours, theirs) in merges_by_git(root, start, after).items():
        record.operations.setdefault(_RecordedOperation(_MERGE, ours, theirs, merge), None)
    _save(root, record)


def merges_by_git(root: Path, start: str | None, end: str) -> dict[str, list[str]]:
    """Return {merge commit: its two parents} for the newest merges in `start..end`.

    Merges made by `notetree sync` are left out. If `start` is None, all ancestors of `end` are
    searched.
    """
    not_by_sync = ("--invert-grep", f"--grep=^{Trailer.DEVICE}: ")
    merges = ("--min-parents=2", "--max-parents=2", f"--max-count={_MERGES_PER_PULL}")
    revisions = [end, f"^{start}"] if start else [end]
    return _graph(root, *merges, *not_by_sync, *revisions)


def record_last_pull(root: Path, *, is_ending: bool = False) -> None:
    """Record the pull that git is finishing or made last, for `notetree solve` to check later.

    A rebase or an autostash can be seen only from a hook that runs during it. A rebase with HEAD
    still detached is not recorded, unless `is_ending` says that it has made its last commit.
    """
    if not (head := rev_parse(root, "HEAD")):
        return
    if rebase := rebase_under_way(root):
        if not (is_ending or current_branch(root)):
            return
        _record_rebase(root, *rebase, head)
    elif (before := rev_parse(root, "ORIG_HEAD")) and merge_base(root, before, head) == before:
        record_pull(root, before)
    if stash := autostash(root):
        record = _load(root)
        record.operations.setdefault(_RecordedOperation(_STASH, head, stash, head), None)
        _save(root, record)


def _record_rebase(root: Path, onto: str, before: str, tip: str) -> None:
    """Record in `pulls.json` that a rebase on `onto` moved the branch from `before` to `tip`.

    `notetree solve` later checks the recorded rebases, and the merges that they pulled in. For a
    fast-forward, or another rebase that joined no diverged histories, only those merges are
    recorded. Earlier records that name a commit which the rebase replaced may be moved to `tip`.
    """
    record_pull(root, before)
    record = _load(root)
    # A rebase replaces the commits at which earlier operations were closed, but keeps their
    # repairs. So those operations now count as closed at `tip`.
    closings = set(filter(None, record.operations.values()))
    replaced = _outside(root, tip, closings) - _outside(root, before, closings)
    record.operations |= {entry: tip for entry, at in record.operations.items() if at in replaced}
    if tip != onto and merge_base(root, onto, before) not in (onto, before):
        record.operations.setdefault(_RecordedOperation(_REBASE, onto, before, tip), None)
    _save(root, record)


def newest_known_commit(root: Path, merge: str) -> str | None:
    """Return the newest commit on `merge`'s second-parent side that we had before pulling `merge`.

    Such a commit shows that another device made the merge, and that the second parent is this
    device's work. Return None if this clone had no such commit, made the merge itself, or has no
    record of it.
    """
    had = _load(root).had.get(merge)
    return had and rev_parse(root, f"{had}^{{commit}}")


def was_checked_out(root: Path, commit: str | None) -> bool:
    """Return whether HEAD has ever been on `commit` in this clone, according to the reflog."""
    return (
        commit in try_git(root, "rev-list", "--walk-reflogs", "HEAD", "--").stdout.decode().split()
    )


def committed_merge(root: Path, commit: str) -> Operation | None:
    """Return the base and both parents of the merge `commit`, and which parent is this device's.

    Return None unless it has two parents.
    """
    parents = git(root, "rev-parse", f"{commit}^@").decode().split()
    if len(parents) != 2:
        return None
    # The device that merges has its work as the first parent. So if another device merged this
    # device's work, that work is the second parent.
    device = THEIRS if newest_known_commit(root, commit) else OURS
    return Operation(Sides(merge_base(root, *parents), *parents), device, commit)


def open_operations(root: Path) -> list[Operation]:
    """Return this branch's merges, rebases and autostashes that `notetree solve` has yet to check.

    They come from notetree's stored record, newest first, without those that were undone or are
    still in progress. A checked operation counts again if a reset has removed the commit at which
    it was checked. Operations whose commits are gone, or on no branch, are deleted from the record.
    """
    record = _load(root)
    if not (record.operations and (head := rev_parse(root, "HEAD"))):
        return []
    named = {name for entry, at in record.operations.items() for name in (*entry[1:], at) if name}
    existing = _existing(root, named)
    in_head = existing - _outside(root, head, existing)
    found, pending = [], autostash(root)
    for entry, closed_at in reversed(list(record.operations.items())):
        if closed_at in in_head or entry.theirs == pending:
            continue
        if not existing.issuperset(entry[1:]):
            del record.operations[entry]
        elif _is_in_effect(entry, head, in_head):
            found.append(_operation(root, entry, head))
        elif current_branch(root) and not _is_on_a_branch(root, entry.result):
            del record.operations[entry]
    with suppress(OSError, WriteError):
        _save(root, record)
    return list(filter(None, found))


def close_operation(root: Path, operation: Operation) -> None:
    """Record that `notetree solve` has nothing left to repair after a git merge or the like.

    The record of that finished `operation` is marked with the current HEAD. A failure to save it is
    ignored.
    """
    record, head = _load(root), rev_parse(root, "HEAD")
    for entry in record.operations:
        if (entry.ours, entry.theirs) == (operation.commits.ours, operation.commits.theirs):
            record.operations[entry] = head
    # An operation that stays open only costs time.
    with suppress(OSError, WriteError):
        _save(root, record)


def _is_in_effect(entry: _RecordedOperation, head: str, in_head: set[str]) -> bool:
    """Return whether a recorded merge, rebase or autostash (`entry`) has not been undone.

    `in_head` holds the recorded commits that are `head` or its ancestors. A merge or autostash is
    in effect if its result commit is in `in_head`. A rebase's commits may since have been
    rewritten, so it is in effect if `head` is past the new base and does not contain the old tip.
    """
    if entry.kind != _REBASE:
        return entry.result in in_head
    # A later rebase or an amend may have replaced its commits, which undoes nothing. A reset does.
    return entry.ours in in_head and entry.ours != head and entry.theirs not in in_head


def _is_on_a_branch(root: Path, commit: str) -> bool:
    """Return whether any local branch contains `commit`."""
    return bool(git(root, "for-each-ref", "--count=1", f"--contains={commit}", "refs/heads"))


def _operation(root: Path, entry: _RecordedOperation, head: str) -> Operation | None:
    """Return the base, ours and theirs commits and the result of a past git operation.

    `entry` is the stored record of a merge, a rebase or an autostash, which lacks the base. An
    autostash's result is known only if HEAD, now at `head`, has not moved since. Return None for a
    merge commit that does not have two parents.
    """
    kind, ours, theirs, result = entry
    if kind == _MERGE:
        return committed_merge(root, result)
    if kind == _REBASE:
        return Operation(Sides(merge_base(root, ours, theirs), ours, theirs), THEIRS, result)
    written = rev_parse(root, "AUTO_MERGE") if head == result else None
    commits = Sides(rev_parse(root, f"{theirs}^"), ours, theirs)
    return Operation(commits, THEIRS, written, is_stash=True)


def _newest_known_commits(root: Path, tip: str, arrived: dict[str, list[str]]) -> dict[str, str]:
    """Map each pulled merge to the newest commit it merged in that this clone had before the pull.

    "Merged in" means an ancestor of the second parent but not of the first. A merge with no such
    commit is left out. `arrived` maps each pulled commit to its parents, and `tip` is the newest
    pulled commit.
    """
    # The answer is always an old parent of a pulled commit. So that one walk serves all merges,
    # each such parent gets a bit, the newest the highest, and a commit gets its ancestors' bits.
    old = {parent for parents in arrived.values() for parent in parents} - arrived.keys()
    floor = line(try_git(root, "merge-base", "--octopus", *old).stdout) if old else ""
    numbered: list[str] = []
    contains: dict[str, int] = {}
    had = {}
    revisions = [tip, "--not", f"{floor}^@"] if floor else [tip]
    for commit, parents in _graph(root, *revisions).items():
        sides = [contains.get(parent, 0) for parent in parents]
        contains[commit] = 0
        for side in sides:
            contains[commit] |= side
        if commit in old:
            contains[commit] |= 1 << len(numbered)
            numbered.append(commit)
        elif commit in arrived and len(sides) == 2 and (second_only := sides[1] & ~sides[0]):
            had[commit] = numbered[second_only.bit_length() - 1]
    return had


def _graph(root: Path, *selection: str) -> dict[str, list[str]]:
    """Map each commit that the `git rev-list` arguments select to its parents, oldest first."""
    rows = git(root, "rev-list", "--parents", "--date-order", "--reverse", *selection, "--")
    return {commit: parents for commit, *parents in map(str.split, rows.decode().splitlines())}


def _existing(root: Path, commits: Iterable[str]) -> set[str]:
    """Return the `commits` that exist in the repository."""
    return _listed(root, commits, "--no-walk")


def _outside(root: Path, tip: str, commits: set[str]) -> set[str]:
    """Return the `commits` that exist, and are neither `tip` nor its ancestors."""
    return commits & _listed(root, [*commits, f"^{tip}"])


def _listed(root: Path, revisions: Iterable[str], *options: str) -> set[str]:
    """Return the commits that `git rev-list` lists for `revisions`, skipping missing revisions."""
    stdin = "".join(f"{revision}\n" for revision in revisions).encode()
    found = git(root, "rev-list", "--ignore-missing", *options, "--stdin", stdin=stdin)
    return set(found.decode().split())


def _file(root: Path) -> Path:
    """Return the path of this working tree's record of pulls, `.git/notetree/pulls.json`."""
    return Path(line(git(root, "rev-parse", "--absolute-git-dir")), "notetree", "pulls.json")


def _load(root: Path) -> _Record:
    """Read the record of recent git pulls and merges from the repository's `pulls.json`.

    A missing or damaged file counts as empty.
    """
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(_file(root).read_bytes())
        operations = {
            _RecordedOperation(*entry): closed_at for *entry, closed_at in stored["operations"]
        }
        had = dict(stored["had"])
        commits = [name for entry in operations for name in entry[1:]]
        commits += [*filter(None, operations.values()), *had, *had.values()]
        if all(map(_COMMIT_ID.fullmatch, commits)):
            return _Record({entry: at or None for entry, at in operations.items()}, had)
    return _Record()


def _save(root: Path, record: _Record) -> None:
    """Write `record`, the list of recent git merges and pulls, to the repository's `pulls.json`.

    Beyond a limit, the oldest items are dropped. Nothing is written if the record is unchanged.
    """
    if record == _load(root):
        return
    still_open = [entry for entry, closed_at in record.operations.items() if not closed_at]
    closed = [entry for entry, closed_at in record.operations.items() if closed_at]
    kept = {*still_open[-_KEPT_OPERATIONS:], *closed[-_KEPT_OPERATIONS:]}
    stored = {
        "operations": [[*entry, at] for entry, at in record.operations.items() if entry in kept],
        "had": dict(list(record.had.items())[-_KEPT_ARRIVALS:]),
    }
    (file := _file(root)).parent.mkdir(exist_ok=True)
    write_atomically(file, json.dumps(stored).encode())
