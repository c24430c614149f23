"""Follow a file through the changes that the journal has recorded since some time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from notetree.text.words import nfc
from notetree.vault.change import FileChange
from notetree_plugin.disk.files import relative_path
from notetree_plugin.journal.entries import Journal, JournalEntry


class _Summary(NamedTuple):
    at: float
    number: int
    token: str
    # Each new path, by the old one.
    renames: dict[str, str]
    # The paths whose content changed, each with its spelling in the entry.
    written: dict[str, str]
    # Each pair of paths between which text moved, as (from, to).
    flows: list[tuple[str, str]]


class JournaledRenames:
    """The renames in the vault `root`, by paths from there. It keeps no text in memory.

    If the vault has no repository, a server records in its `data` folder and commands in the
    user's, so both journals are read.
    """

    def __init__(self, root: Path, data: Path | None = None) -> None:
        self._root, self._data = root, data
        self._known: dict[Path, dict[int, _Summary]] = {}

    def since(self, at: float) -> "RecordedChanges":
        """Return the changes that were made after the time `at`."""
        journals = {
            one.folder: one for one in (Journal(self._root, self._data), Journal(self._root))
        }
        found = [
            (one, journal) for journal in journals.values() for one in self._after(journal, at)
        ]
        return RecordedChanges(sorted(found, key=lambda pair: pair[0][:2]))

    def _after(self, journal: Journal, at: float) -> Iterator[_Summary]:
        """Yield the entries that were carried out after a time, the newest first."""
        known = self._known.get(journal.folder, {}).copy()
        # A journal that was deleted gives out its numbers anew.
        newest = journal.get(max(known)) if known else None
        if not (newest and newest.token == known[newest.number].token):
            known = {}
        for number in sorted(journal.numbers(), reverse=True):
            if number not in known and journal.is_made(number) and (entry := journal.get(number)):
                known[number] = _summary(entry, journal.root)
            if summary := known.get(number):
                if summary.at <= at:
                    break
                yield summary
        self._known[journal.folder] = known


class RecordedChanges:
    """Some entries, the oldest first, each with its journal."""

    def __init__(self, entries: list[tuple[_Summary, Journal]]) -> None:
        self._entries = entries

    def last_name(self, path: str) -> str:
        """Return the name that these changes gave to the file which had the name `path`."""
        for summary, _ in self._entries:
            path = summary.renames.get(path, path)
        return path

    def first_name(self, path: str) -> str:
        """Return the name that the file which is now at `path` had before these changes."""
        for summary, _ in reversed(self._entries):
            path = next((was for was, now in summary.renames.items() if now == path), path)
        return path

    def takers_from(self, path: str) -> Iterator[tuple[str, FileChange]]:
        """Yield each file that got text from the one now at `path`, even by way of another.

        Each comes under its last name, with the change that gave it the text. The oldest is first.
        """
        givers = {self.first_name(path)}
        for number, (summary, journal) in enumerate(self._entries):
            takers = [
                to
                for was, to in summary.flows
                if was in givers and to in summary.written and summary.renames.get(was) != to
            ]
            givers = {summary.renames.get(one, one) for one in givers} | {*takers}
            if takers and (entry := journal.get(summary.number)):
                later = RecordedChanges(self._entries[number + 1 :])
                for one in takers:
                    yield later.last_name(one), entry.change.files[summary.written[one]]


def _summary(entry: JournalEntry, root: Path) -> _Summary:
    def from_root(path: str) -> str:
        return nfc(relative_path(entry.root / path, root))

    renames = {from_root(was): from_root(now) for was, now in entry.change.whole_moves()}
    written = {from_root(path): path for path in entry.change.files}
    flows = [(from_root(was), from_root(now)) for was, now in entry.change.flows()]
    return _Summary(entry.at, entry.number, entry.token, renames, written, flows)
