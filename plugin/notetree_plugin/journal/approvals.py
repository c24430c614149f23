"""Index the approvals in a journal, and check whether a file's version contains their changes."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from notetree.vault.applied import has_change, stamp_of, was_discarded, with_stamps_of
from notetree.vault.change import VaultChange
from notetree_plugin.journal.entries import APPROVAL, Journal, JournalEntry


class _Summary(NamedTuple):
    """An approved proposal in brief: its number in the journal, its time and the paths changed."""

    number: int
    at: float
    paths: list[str]


class JournaledApprovals:
    """An index, by proposal id and by path, of the approved proposals in a folder's undo journal.

    The folder `root` is a repository's top or a vault. In the entries that the index returns, paths
    are relative to `root`, and times strictly increase even if the clock was set back. No note text
    is kept in memory.
    """

    def __init__(self, root: Path, data: Path | None = None) -> None:
        self._journal = Journal(root, data)
        self._forget()

    def refresh(self) -> None:
        """Bring the in-memory index of approved proposals up to date with the undo journal on disk.

        Call this before any query. Only new entries are read, unless some were deleted: then all
        are.
        """
        numbers, newest = self._journal.numbers(), max(self._tokens, default=0)
        # A journal that was deleted gives out its numbers anew.
        is_same = (entry := self._journal.get(newest)) and entry.token == self._tokens.get(newest)
        if not (is_same and numbers >= self._tokens.keys()):
            self._forget()
        for entry in filter(None, map(self._journal.get, sorted(numbers - self._tokens.keys()))):
            self._tokens[entry.number] = entry.token
            is_approval = entry.command == APPROVAL and not self.has(entry.token)
            if is_approval and entry.root.is_relative_to(self._journal.root):
                previous = next(reversed(self._by_id.values()), None)
                at = max(entry.at, math.nextafter(previous.at, math.inf) if previous else 0)
                paths = [*self._from_root(entry).change.files]
                self._by_id[entry.token] = _Summary(entry.number, at, paths)
                self._by_stamp[entry.at] = entry.token
                for path in paths:
                    self._by_path[path].append(entry.token)

    def has(self, proposal_id: str) -> bool:
        """Return whether the undo journal records that the proposal `proposal_id` was approved."""
        return proposal_id in self._by_id

    def of(self, proposal_id: str) -> JournalEntry | None:
        """Return the undo journal's record of the file changes of an approved proposal, or None."""
        summary = self._by_id.get(proposal_id)
        if summary and (entry := self._journal.get(summary.number)):
            return replace(self._from_root(entry), at=summary.at)
        return None

    def with_stamp(self, stamp: float | None) -> str | None:
        """Return the id of the proposal that was approved at the time `stamp`, or None.

        An approval writes that time into the frontmatter of the notes that it changes.
        """
        return self._by_stamp.get(stamp)

    def time_of(self, proposal_id: str) -> float | None:
        """Return the Unix time when a proposal was approved, or None if the journal lacks it."""
        return self._by_id[proposal_id].at if self.has(proposal_id) else None

    def paths_of(self, proposal_id: str) -> list[str]:
        """Return the paths that approving a proposal changed, or [] if not in the undo journal."""
        return self._by_id[proposal_id].paths if self.has(proposal_id) else []

    def after(self, path: str, at: float) -> Iterator[JournalEntry]:
        """Yield the undo journal's entry for each proposal approved after `at` that changed `path`.

        `at` is a Unix time. The oldest entry comes first.
        """
        return filter(None, map(self.of, self._ids_after(path, at)))

    def ids_before(self, path: str, at: float) -> list[str]:
        """Return the proposal ids of approvals that changed `path` before `at`, newest first."""
        ids = self._by_path.get(path, [])
        return ids[: bisect_left(ids, at, key=lambda token: self._by_id[token].at)][::-1]

    def last(self, path: str) -> JournalEntry | None:
        """Return the undo journal entry of the last approved proposal to change `path`, or None."""
        return next(filter(None, map(self.of, reversed(self._by_path.get(path, [])))), None)

    def is_in_version(self, entry: JournalEntry, path: str, version: bytes | None) -> bool:
        """Return whether `version`, some content of `path`, has the change of the approved `entry`.

        `entry` records an approved proposal, and a `version` of None means no file. A later
        approval that rewrote the change counts too: if A made "north" into "south", and B then made
        that "west", a version with "west" contains A. But if the change was discarded, as by a
        stash, before `version` was written, only its return counts.
        """
        after = entry.change.files[path].after
        stamp = math.inf if version is None else (stamp_of(version) or 0)
        if stamp > (stamp_of(after) or 0) and (finder := self.found_discarded_by(entry, path)):
            # The change was once discarded. So it counts only if `version` has it, and the file
            # that the later approval found did not.
            found = finder.change.files[path].before
            found = with_stamps_of(after, found) if after and found else found
            return _has_own_change(entry, path, version) and not _has_own_change(entry, path, found)
        if _has_own_change(entry, path, version):
            return True
        rewrites = []
        while later := self._rewrite_of(entry, path, stamp):
            rewrites.append(later)
            entry = later
        return any(_has_own_change(rewrite, path, version) for rewrite in reversed(rewrites))

    def found_discarded_by(self, entry: JournalEntry, path: str) -> JournalEntry | None:
        """Return the first later approval that found `entry`'s approved change missing from `path`.

        Each approval of a proposal is an entry in the undo journal. Return None if there is no such
        one. A change goes missing when a person stashes or resets it before it is committed, which
        discards all uncommitted approvals at once. So a later approval counts only if it also found
        its direct predecessor's change missing.
        """
        for pair in pairwise([entry.token, *self._ids_after(path, entry.at)]):
            if (*pair, path) not in self._discards:
                self._discards[*pair, path] = self._found_discarded(*pair, path)
            if self._discards[*pair, path] and self._found_discarded(entry.token, pair[1], path):
                return self.of(pair[1])
        return None

    def _found_discarded(self, earlier_id: str, later_id: str, path: str) -> bool:
        """Return whether `path` had lost the earlier approval's change before the later approval.

        A change counts as lost if it was removed whole, as by a stash, and not merely edited.
        """
        earlier, later = self.of(earlier_id), self.of(later_id)
        if not (earlier and later):
            return False
        change, found = earlier.change.files[path], later.change.files[path].before
        return found != change.after and was_discarded(found, path, change)

    def _rewrite_of(self, entry: JournalEntry, path: str, stamp: float) -> JournalEntry | None:
        """Return the first later approval that overwrote what the approval `entry` wrote in `path`.

        Return None if there is none, or if the change was already gone before it. The search stops
        at an approval made after the Unix time `stamp`, according to both the journal and the
        note's frontmatter.
        """
        cached = self.of(self._rewrites.get((entry.token, path), ""))
        candidates = [cached] if cached else self.after(path, entry.at)
        for later in candidates:
            change = later.change.files[path]
            if later.at > stamp and (stamp_of(change.after) or 0) > stamp:
                break
            if not (cached or _has_own_change(entry, path, change.before)):
                break
            if cached or not _has_own_change(entry, path, change.after):
                self._rewrites[entry.token, path] = later.token
                return later
        return None

    def _ids_after(self, path: str, at: float) -> list[str]:
        """Return the proposal ids of the approvals that changed `path` after `at`, oldest first."""
        ids = self._by_path.get(path, [])
        return ids[bisect_right(ids, at, key=lambda token: self._by_id[token].at) :]

    def _forget(self) -> None:
        """Empty the in-memory index of the undo journal's approved proposals, and its caches."""
        # The token of every entry that was read, by its number.
        self._tokens: dict[int, str] = {}
        self._by_id: dict[str, _Summary] = {}
        self._by_stamp: dict[float | None, str] = {}
        self._by_path: dict[str, list[str]] = defaultdict(list)
        # Cached results of `_rewrite_of` and of `_found_discarded`, which never change.
        self._rewrites: dict[tuple[str, str], str] = {}
        self._discards: dict[tuple[str, str, str], bool] = {}

    def _from_root(self, entry: JournalEntry) -> JournalEntry:
        """Return an undo journal's `entry` with paths relative to the folder the journal covers.

        An entry from a vault in the repository's subfolder `notes` has `a.md` turned into
        `notes/a.md`.
        """
        if entry.root == self._journal.root:
            return entry
        folder = entry.root.relative_to(self._journal.root).as_posix()
        files = {
            f"{folder}/{path}": replace(file, sources=tuple(f"{folder}/{s}" for s in file.sources))
            for path, file in entry.change.files.items()
        }
        repairs = tuple(f"{folder}/{path}" for path in entry.repairs)
        return replace(entry, root=self._journal.root, change=VaultChange(files), repairs=repairs)


def _has_own_change(entry: JournalEntry, path: str, version: bytes | None) -> bool:
    """Return whether `version`, some content of `path`, has the change that `entry` made to it.

    `entry` is the record of an approved proposal. The change itself must be there: a later
    approval's rewrite of it does not count.
    """
    change = entry.change.files[path]
    if not change.is_same_file and change.sources:
        # A renamed file is to be compared with what it was under its old name.
        sources = (entry.change.files[source] for source in change.sources)
        old = next((source.before for source in sources if not source.is_same_file), None)
        change = replace(change, before=old)
    return has_change(version, path, change)
