"""Read notes for the index: first their words and facets, and later their links.

Each takes a parse of its own, and search need not wait for the second. Worker processes import this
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

# Workers start at this many due readings, and get at most this many at once.
MANY = 1000
# One thread stores what they read, and it cannot keep up with more.
_MOST_WORKERS = 4
_BATCH = 200


class ReadTask(NamedTuple):
    """A file whose words, or whose links, are still to be read."""

    number: int
    path: str
    is_for_links: bool


class ReadResult(NamedTuple):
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
    """Runs worker processes while many notes are unread. Callers must hold the index's lock."""

    def __init__(self) -> None:
        self._workers: Workers | None = None
        self._given: dict[Future[list[ReadResult]], list[ReadTask]] = {}
        self._count = min(os.cpu_count() or 1, _MOST_WORKERS)

    def share(
        self, vault: Vault, dialect: Dialect, due: list[ReadTask]
    ) -> list[Future[list[ReadResult]]]:
        """Give out what is `due`, and return all that is under way.

        If that is nothing, the caller must read by itself.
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
        """Return what the workers have read since the last call."""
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
        """Stop using workers, as one failed. The index then reads the notes in its own process."""
        self._count = 1
        self.close()


def read_for_index(vault: Vault, dialect: Dialect, due: ReadTask) -> ReadResult:
    data = None
    with suppress(NotetreeError):
        if (data := vault.for_path(due.path).read_for_writing(due.path)[1]) is not None:
            return _links(due, data, dialect) if due.is_for_links else _words(due, data)
    return ReadResult(due, checksum_of(data or b""), "unreadable")


def _read_all(vault: Vault, dialect: Dialect, batch: list[ReadTask]) -> list[ReadResult]:
    # A worker seldom collects by itself, and would keep what the last batch left.
    gc.collect(0)
    return [read_for_index(vault, dialect, due) for due in batch]


def _links(due: ReadTask, data: bytes, dialect: Dialect) -> ReadResult:
    scan = scan_bytes(data, due.path, LintContext(dialect))
    links, titles = (scan.links, scan.titles) if scan else ((), ())
    paths = (file_named(link) for link in links if spells_path(link))
    keys = [("link", key) for key in link_keys(links) | folder_keys(paths)]
    keys += [("name", key) for key in name_keys(due.path, dialect, titles)] if titles else []
    return ReadResult(due, checksum_of(data), keys=_key_rows(due, keys))


def _words(due: ReadTask, data: bytes) -> ReadResult:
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
    return [(kind, storable(key), due.number) for kind, key in keys]


def _field(note: Note, key: str) -> str:
    value = note.frontmatter.values.get(key)
    return storable(value.text[:64]) if isinstance(value, Scalar) else ""
