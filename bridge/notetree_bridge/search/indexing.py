"""Read notes for the index: first their words and facets, and later their links.

The two need separate parses, and search does not wait for the second. Worker processes import this
module, so it must import nothing of the server.
"""

import gc
import json
import os
import zlib
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.field_filters import field_keys
from notetree.formats.format import LintContext
from notetree.formats.registry import scan_bytes
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import file_named
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.records.rules import EDITED_AT, instant
from notetree.records.values import Scalar
from notetree.search import facet_keys, indexed_sections
from notetree.text.encoding import decode_note
from notetree.vault.link_index import name_keys
from notetree.vault.rearrange import spells_path
from notetree_bridge.search.keys import SECTION_BITS, checksum_of, folder_keys, link_keys, storable
from notetree_plugin.disk.vault import Vault
from notetree_plugin.links.workers import Workers

# Worker processes start once this many tasks are waiting, and get at most this many at once.
MANY = 1000
# A single thread stores the workers' results, and cannot keep up with more workers.
_MOST_WORKERS = 4
_BATCH = 200


class ReadTask(NamedTuple):
    """A file that the search index has yet to read, either for its links or for its words.

    `number` is the file's id in the index.
    """

    number: int
    path: str
    is_for_links: bool


class ReadResult(NamedTuple):
    """What was read from one file for the search index: its checksum, dates and rows to insert."""

    due: ReadTask
    checksum: int
    state: str = "read"
    # Rows for the table `keys` and for `words`, and the latter compressed.
    keys: Iterable[tuple[str, str, int]] = ()
    words: Iterable[tuple[int, str, str, str]] = ()
    packed: bytes = b""
    date: str | None = None
    changed: float | None = None


class ReaderPool:
    """The worker processes that read notes for the search index while many are unread.

    Callers must hold the index's lock.
    """

    def __init__(self) -> None:
        self._workers: Workers | None = None
        self._given: dict[Future[list[ReadResult]], list[ReadTask]] = {}
        self._count = min(os.cpu_count() or 1, _MOST_WORKERS)

    def share(
        self, vault: Vault, dialect: Dialect, due: list[ReadTask]
    ) -> list[Future[list[ReadResult]]]:
        """Have worker processes read the files `due` for the search index, and return the futures.

        The result includes the uncollected futures of earlier calls. Workers start only if there
        are many files, and stop when `due` is empty. An empty result means that no worker runs, so
        the caller must read the files itself.
        """
        if not due:
            self.close()
        elif self._workers or (len(due) >= MANY and self._count > 1):
            given = {pending for batch in self._given.values() for pending in batch}
            new = [pending for pending in due if pending not in given]
            try:
                self._workers = self._workers or Workers(self._count)
                for start in range(0, len(new), _BATCH):
                    batch = new[start : start + _BATCH]
                    self._given[self._workers.submit(_read_all, vault, dialect, batch)] = batch
            except (OSError, NotImplementedError, BrokenExecutor):
                self._give_up()
        return [*self._given]

    def collect(self) -> list[ReadResult]:
        """Return the results that the workers have finished since the last call.

        If a worker failed, stop all workers and return nothing.
        """
        done = [future for future in self._given if future.done()]
        if any(future.exception() for future in done):
            self._give_up()
            return []
        for future in done:
            del self._given[future]
        return [reading for future in done for reading in future.result()]

    def close(self) -> None:
        if self._workers:
            self._workers.shutdown(cancel_futures=True)
        self._workers, self._given = None, {}

    def _give_up(self) -> None:
        """Stop the workers for good after a failure, so that notes are read in this process."""
        self._count = 1
        self.close()


def read_for_index(vault: Vault, dialect: Dialect, due: ReadTask) -> ReadResult:
    """Read one file for the search index: its links or its words, as the task `due` says.

    A file that is missing or cannot be parsed gives a result with the state `unreadable`.
    """
    data = None
    with suppress(NotetreeError):
        if (data := vault.for_path(due.path).read_for_writing(due.path)[1]) is not None:
            return _links(due, data, dialect) if due.is_for_links else _words(due, data)
    return ReadResult(due, checksum_of(data or b""), "unreadable")


def _read_all(vault: Vault, dialect: Dialect, batch: list[ReadTask]) -> list[ReadResult]:
    """Read a batch of files for the search index. This runs in a worker process."""
    # A worker seldom collects garbage by itself, and would keep what the last batch left.
    gc.collect(0)
    return [read_for_index(vault, dialect, due) for due in batch]


def _links(due: ReadTask, data: bytes, dialect: Dialect) -> ReadResult:
    """Return the search index's entries for what a file links to, and the titles it declares.

    `due` names the file, and `data` is its content.
    """
    scan = scan_bytes(data, due.path, LintContext(dialect))
    links, titles = (scan.links, scan.titles) if scan else ((), ())
    paths = (file_named(link) for link in links if spells_path(link))
    keys = [("link", key) for key in link_keys(links) | folder_keys(paths)]
    keys += [("name", key) for key in name_keys(due.path, dialect, titles)] if titles else []
    return ReadResult(due, checksum_of(data), keys=_key_rows(due, keys))


def _words(due: ReadTask, data: bytes) -> ReadResult:
    """Parse a note's bytes, and return what the search index stores of it.

    That is each section's text, the note's tags and other fields to filter by, and its dates. A
    file that is not Markdown gets only a checksum.
    """
    if not is_note_path(due.path):
        return ReadResult(due, checksum_of(data))
    note = parse_note(decode_note(data), due.path, reads_links=False)
    date, updated, edited = (_field(note, key) for key in ("date", "updated", EDITED_AT))
    words = [
        (due.number << SECTION_BITS | position, storable(heading), storable(text), storable(above))
        for position, heading, text, above in indexed_sections(note)
    ]
    return ReadResult(
        due,
        checksum_of(data),
        keys=_key_rows(due, [*facet_keys(note), *(("field", key) for key in field_keys(note))]),
        words=words,
        packed=zlib.compress(json.dumps(words, ensure_ascii=False).encode(), 1),
        date=date or updated,
        changed=max(filter(None, map(instant, (date, updated, edited))), default=None),
    )


def _key_rows(due: ReadTask, keys: Iterable[tuple[str, str]]) -> list[tuple[str, str, int]]:
    """Return a (kind, key, file id) row for the search index for each of `keys`.

    `due` names the file that the keys, such as the names that it links to, were read from.
    """
    return [(kind, storable(key), due.number) for kind, key in keys]


def _field(note: Note, key: str) -> str:
    """Return the first 64 characters of the frontmatter field `key`, or "" if it is no scalar."""
    value = note.frontmatter.values.get(key)
    return storable(value.text[:64]) if isinstance(value, Scalar) else ""
