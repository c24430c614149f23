"""Follow a file through the renames and moves of text that the journal has recorded."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from notetree.text.words import nfc
from notetree.vault.change import FileChange
from notetree_plugin.disk.files import relative_path
from notetree_plugin.journal.entries import Journal, JournalEntry


class _Summary(NamedTuple):
    """The time, renames and moves of text of one journal entry, without any file contents."""

    at: float
    number: int
    token: str
    # Maps each old path to its new path.
    renames: dict[str, str]
    # The paths whose content changed, each with its spelling in the entry.
    written: dict[str, str]
    # Each pair of paths between which text moved, as (from, to).
    flows: list[tuple[str, str]]


class JournaledRenames:
    """A cached reader of the file renames and moves of text that notetree has made in a vault.

    They come from the journal, notetree's log of its own writes. Paths are relative to the vault
    `root`, and no note text is kept in memory. If the vault has no repository, a server keeps its
    journal in `data` and commands keep theirs in the user's data folder, so both are read.
    """

    def __init__(self, root: Path, data: Path | None = None) -> None:
        self._root, self._data = root, data
        self._known: dict[Path, dict[int, _Summary]] = {}

    def since(self, at: float) -> "RecordedChanges":
        """Return the file renames and moves of text that notetree made after the Unix time `at`."""
        both = Journal(self._root, self._data), Journal(self._root)
        journals = {journal.folder: journal for journal in both}.values()
        found = [(summary, journal) for journal in journals for summary in self._after(journal, at)]
        return RecordedChanges(sorted(found, key=lambda pair: pair[0][:2]))

    def _after(self, journal: Journal, at: float) -> Iterator[_Summary]:
        """Yield a summary of each write in the undo log `journal` after time `at`, newest first.

        A summary has the files that the write renamed, and the text that it moved.
        """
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
    """A list of notetree's logged writes, oldest first, for following renames and moved text."""

    def __init__(self, entries: list[tuple[_Summary, Journal]]) -> None:
        self._entries = entries

    def last_name(self, path: str) -> str:
        """Return the path that the file which was at `path` has after all the recorded renames."""
        for summary, _ in self._entries:
            path = summary.renames.get(path, path)
        return path

    def first_name(self, path: str) -> str:
        """Return the path that the file now at `path` had before all the recorded renames."""
        for summary, _ in reversed(self._entries):
            path = next((was for was, now in summary.renames.items() if now == path), path)
        return path

    def takers_from(self, path: str) -> Iterator[tuple[str, FileChange]]:
        """Yield each file to which notetree moved text from the file that is now at `path`.

        Text that went by way of a third file counts too. Each item is the receiver's current path
        and the `FileChange` that gave it the text. The oldest is first.
        """
        givers = {self.first_name(path)}
        for number, (summary, journal) in enumerate(self._entries):
            takers = [
                to
                for was, to in summary.flows
                if was in givers and to in summary.written and summary.renames.get(was) != to
            ]
            givers = {summary.renames.get(giver, giver) for giver in givers} | {*takers}
            if takers and (entry := journal.get(summary.number)):
                later = RecordedChanges(self._entries[number + 1 :])
                for taker in takers:
                    yield later.last_name(taker), entry.change.files[summary.written[taker]]


def _summary(entry: JournalEntry, root: Path) -> _Summary:
    """Return the renames and moves of text in a journal `entry`, with paths relative to `root`."""

    def from_root(path: str) -> str:
        """Return `path`, as a logged write names it, relative to the vault's root and in NFC."""
        return nfc(relative_path(entry.root / path, root))

    renames = {from_root(was): from_root(now) for was, now in entry.change.whole_moves()}
    written = {from_root(path): path for path in entry.change.files}
    flows = [(from_root(was), from_root(now)) for was, now in entry.change.flows()]
    return _Summary(entry.at, entry.number, entry.token, renames, written, flows)
