"""Find the approvals in a repository's journal, and say which versions have their changes."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from notetree.vault.applied import has_change, stamp_of
from notetree.vault.change import Change
from notetree_plugin.journal.entries import APPROVAL, Journal, JournalEntry


class _Summary(NamedTuple):
    number: int
    at: float
    paths: list[str]


class JournaledApprovals:
    """An index of the approvals in the journal of `root`, which is a repository's top or a vault.

    The paths of the entries that it gives start at `root`. It keeps no text in memory.
    """

    def __init__(self, root: Path, data: Path | None = None) -> None:
        self._journal = Journal(root, data)
        self._forget()

    def refresh(self) -> None:
        """Read the entries that were added since the last call. Call this before asking."""
        numbers, newest = self._journal.numbers(), max(self._tokens, default=0)
        # A journal that was deleted gives out its numbers anew.
        is_same = (entry := self._journal.get(newest)) and entry.token == self._tokens.get(newest)
        if not (is_same and numbers >= self._tokens.keys()):
            self._forget()
        for entry in filter(None, map(self._journal.get, sorted(numbers - self._tokens.keys()))):
            self._tokens[entry.number] = entry.token
            if entry.command == APPROVAL and entry.root.is_relative_to(self._journal.root):
                paths = [*self._from_root(entry).change.files]
                self._by_id[entry.token] = _Summary(entry.number, entry.at, paths)
                for path in paths:
                    insort(self._by_path[path], (entry.at, entry.number))

    def has(self, proposal_id: str) -> bool:
        return proposal_id in self._by_id

    def of(self, proposal_id: str) -> JournalEntry | None:
        """Return the entry of a proposal's approval, or None if the journal has none."""
        return self._get(self._by_id[proposal_id].number) if self.has(proposal_id) else None

    def time_of(self, proposal_id: str) -> float | None:
        return self._by_id[proposal_id].at if self.has(proposal_id) else None

    def paths_of(self, proposal_id: str) -> list[str]:
        return self._by_id[proposal_id].paths if self.has(proposal_id) else []

    def after(self, path: str, at: float) -> Iterator[JournalEntry]:
        """Yield the approvals that changed a file after the time `at`, the oldest first."""
        known = self._by_path.get(path, [])
        later = known[bisect_right(known, at, key=lambda one: one[0]) :]
        return filter(None, (self._get(number) for _, number in later))

    def before(self, path: str, at: float) -> Iterator[JournalEntry]:
        """Yield the approvals that changed a file before the time `at`, the newest first."""
        known = self._by_path.get(path, [])
        earlier = known[: bisect_left(known, at, key=lambda one: one[0])]
        return filter(None, (self._get(number) for _, number in reversed(earlier)))

    def is_in_version(self, entry: JournalEntry, path: str, version: bytes | None) -> bool:
        """Say whether a version of a file has an approval's change, or a later one that rewrote it.

        With north -A-> south -B-> west, "west" counts for A if B found "south" in the file.
        """
        if _has_own_change(entry, path, version):
            return True
        rewrites, stamp = [], stamp_of(version) or 0
        while later := self._rewrite_of(entry, path, stamp):
            rewrites.append(entry := later)
        return any(_has_own_change(one, path, version) for one in reversed(rewrites))

    def _rewrite_of(self, entry: JournalEntry, path: str, stamp: float) -> JournalEntry | None:
        """Return the approval that found another's change in a file, and did not leave it whole.

        Return None if there is none that a version with this stamp could have.
        """
        known = self._get(self._rewrites.get((entry.number, path), 0))
        for later in [known] if known else self.after(path, entry.at):
            change = later.change.files[path]
            if later.at > stamp and stamp_of(change.after) == later.at:
                break
            if not (known or _has_own_change(entry, path, change.before)):
                break
            if known or not _has_own_change(entry, path, change.after):
                self._rewrites[entry.number, path] = later.number
                return later
        return None

    def _forget(self) -> None:
        self._rewrites: dict[tuple[int, str], int] = {}
        self._tokens: dict[int, str] = {}
        self._by_id: dict[str, _Summary] = {}
        self._by_path: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def _get(self, number: int) -> JournalEntry | None:
        entry = self._journal.get(number)
        return entry and self._from_root(entry)

    def _from_root(self, entry: JournalEntry) -> JournalEntry:
        """Return the entry of a vault in a subfolder with its paths from `root`."""
        if entry.root == self._journal.root:
            return entry
        folder = entry.root.relative_to(self._journal.root).as_posix()
        files = {
            f"{folder}/{path}": replace(one, sources=tuple(f"{folder}/{s}" for s in one.sources))
            for path, one in entry.change.files.items()
        }
        log = f"{folder}/{entry.log}"
        return replace(entry, root=self._journal.root, change=Change(files), log=log)


def _has_own_change(entry: JournalEntry, path: str, version: bytes | None) -> bool:
    """Say whether applying an approval's change to a version of one file would change nothing."""
    change = entry.change.files[path]
    if not change.is_same_file and change.sources:
        # A renamed file is to be compared with what it was under its old name.
        sources = (entry.change.files[source] for source in change.sources)
        old = next((source.before for source in sources if not source.is_same_file), None)
        change = replace(change, before=old)
    return has_change(version, path, change)
