"""The in-memory SQLite index of one vault's links, facets and words, kept in step with the disk.

A file is *listed* as soon as it is seen. A note is then *read* in the background: first for its
words, and once all notes have those, for its links. A changed note becomes unread again at once, so
the index may lack a note but never has an outdated one. A *sweep* compares the whole list with the
disk, to catch changes that the file watcher missed.

The index only says which notes to open. What a caller gets is read from the disk.
"""

import json
import os
import sqlite3
import stat
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager, suppress
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from notetree.errors import InputError, NotetreeError, UnavailableError
from notetree.formats.registry import holds_links
from notetree.markdown.parse import is_note_path
from notetree.text.words import nfc
from notetree.vault.link_index import name_keys
from notetree.vault.names import caseless, with_folders
from notetree_bridge.errors import ApiError
from notetree_bridge.search.indexing import MANY, ReaderPool, ReadResult, ReadTask, read_for_index
from notetree_bridge.search.keys import checksum_of, storable
from notetree_bridge.search.sightings import ListedFile, Sightings
from notetree_bridge.search.watcher import Watcher
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.history.approval_logs import is_log_path
from notetree_plugin.journal.renames import JournaledRenames
from notetree_plugin.settings.dialect import likely_dialect

_SCHEMA = """
-- With small pages, a fifth of the space of `passages` would be wasted.
PRAGMA page_size = 16384;
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT UNIQUE,
    folded TEXT,
    signature TEXT,
    -- note, log, symlink or other.
    kind TEXT,
    -- unread, read or unreadable. NULL for a file that is only listed.
    state TEXT,
    -- A file's links are read after its words.
    has_links INTEGER DEFAULT 0,
    checksum INTEGER,
    date TEXT DEFAULT '',
    changed REAL
);
CREATE INDEX files_by_folded ON files (folded);
CREATE INDEX files_by_state ON files (state, has_links);
CREATE INDEX files_by_kind ON files (kind, state);
-- The kinds of key are name, link, field, and the facets.
CREATE TABLE keys (kind TEXT, key TEXT, file INTEGER, PRIMARY KEY (kind, key, file)) WITHOUT ROWID;
CREATE INDEX keys_by_file ON keys (file);
-- Combining marks count as part of a word: in Hindi or Thai, they are its vowels.
CREATE VIRTUAL TABLE words USING fts5(
    heading, text, context, content='',
    tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mn Mc'"
);
-- FTS5 must be given a row's words again in order to forget them. Here they are, compressed.
CREATE TABLE passages (file INTEGER PRIMARY KEY, packed BLOB);
PRAGMA temp_store = MEMORY;
"""
# For `x IN {AMONG}`, with a JSON array as the parameter.
AMONG = "(SELECT value FROM json_each(?))"
_ADD_FILES = "INSERT INTO files (id, path, folded, signature, kind, state, date, changed) VALUES {}"
_ADD_KEYS = "INSERT OR IGNORE INTO keys VALUES {}"
_ADD_WORDS = "INSERT INTO words (rowid, heading, text, context) VALUES {}"
_ADD_PASSAGES = "INSERT INTO passages VALUES {}"
_SET_STATES = """
INSERT INTO files (id, state, has_links, checksum, date, changed) VALUES {}
ON CONFLICT (id) DO UPDATE SET
    state = excluded.state, has_links = excluded.has_links, checksum = excluded.checksum,
    date = coalesce(excluded.date, date), changed = coalesce(excluded.changed, changed)
"""
_ROWS_AT_ONCE, _MOST_COLUMNS = 500, 8
_LACKS_LINKS = "state IN ('unread', 'read') AND has_links = 0"
_SLICE_SECONDS, _WORKER_SECONDS, _FEW_NOTES = 0.02, 0.2, 100
# A request that needs a complete index reads the remaining notes itself, within these limits.
_MOST_AWAITED, _WAIT_SECONDS = 3000, 10
# The watcher misses what another machine does to a network volume, so sweeps are always needed.
# They are at least this far apart, and take at most this share of the time.
_LEAST_SWEEP_SECONDS, _SWEEP_SHARE = 10, 1 / 100
# The coarsest resolution of file times, which is FAT's. Two saves within it get the same time.
TICK_SECONDS = 2


class _Listed(NamedTuple):
    """What `lstat` said of a file. `signature` joins its inode, size and times."""

    signature: str
    is_symlink: bool
    modified: float


class VaultIndex:
    """The in-memory search index of one vault: its files, and its notes' words, metadata and links.

    It follows changes on disk, leaves out the folders that are hidden from the server's callers,
    and is safe to use from several threads.
    """

    def __init__(self, vault: Vault, data_folder: Path | None = None) -> None:
        self.vault, self.dialect = vault, likely_dialect(vault.root)
        self.renames, self.sightings = JournaledRenames(vault.root, data_folder), Sightings()
        self._lock = threading.RLock()
        self._database, self._readers = _empty_database(), ReaderPool()
        self._watcher: Watcher | None = None
        # A file's id is never reused, even when the index is rebuilt.
        self._numbers = count(1)
        self._basis: object = None
        self._next_sweep = self._last_sweep = 0.0

    def close(self) -> None:
        with self._lock:
            self._readers.close()
            self._database.close()
            if self._watcher:
                self._watcher.close()

    def work(self) -> bool:
        """Do one short step of background indexing, and return False if no work is left."""
        if not self.vault.is_present():
            return False
        with self._lock:
            watcher = self._current_watcher()
            self._relist(self._vault_paths(watcher.reported()))
        if time.monotonic() > self._next_sweep:
            self._sweep()
        return self._read_some()

    def catch_up(self, *, may_sweep: bool = True) -> None:
        """Bring the index's list of files up to date with the disk, without parsing any note.

        If the file watcher does not work, the whole vault is scanned, unless `may_sweep` is False.
        """
        self.vault.require_present()
        with self._lock:
            if (changed := self._current_watcher().until_now()) is not None:
                self._relist(self._vault_paths(changed))
            elif may_sweep:
                self._sweep()

    def read_recent(self) -> None:
        """Update the list of files, and index the changed notes now if there are only a few."""
        self.catch_up()
        if (unread := len(self._next_tasks(_FEW_NOTES + 1))) <= _FEW_NOTES:
            # Each note is read twice: for words and for links. The bound ends the loop even if a
            # note keeps changing.
            for _ in range(2 * unread):
                if not self._read_some():
                    break

    def version(self) -> object:
        """Return an opaque value that changes whenever the index sees a file change."""
        with self._lock:
            self.catch_up(may_sweep=False)
            return self.sightings.version

    def changes_since(self, at_ms: int) -> dict[str, ListedFile | None] | None:
        """Return each path that changed after `at_ms`, with its size and checksum at that time.

        The value is None for a path that had no file then. Return None if the index does not
        remember that far back.
        """
        with self._lock:
            self.catch_up()
            return self.sightings.since(at_ms)

    @contextmanager
    def complete(self, *, needs_links: bool = True) -> Iterator[None]:
        """Finish indexing every note, and then hold the search index's lock for a `with` block.

        Raise a 503 if that would take long. If `needs_links` is False, do not wait for the notes'
        links, which are indexed after their words and metadata.
        """
        self.catch_up()
        deadline = time.monotonic() + _WAIT_SECONDS
        lacking = _LACKS_LINKS if needs_links else "state = 'unread'"
        while True:
            with self._lock:
                if not (unread := self.rows(f"SELECT count(*) FROM files WHERE {lacking}")[0][0]):
                    yield
                    return
            if unread > _MOST_AWAITED or time.monotonic() > deadline:
                message = f"the index is being built, with {unread:,} notes to go; try again soon"
                raise ApiError(503, "INDEX_BUILDING", message, unread=unread)
            self._read_some()

    def reread(self, paths: Iterable[str]) -> None:
        """Mark the notes at `paths` to be indexed again, because they differ from the index."""
        with self._lock:
            self._relist(paths)

    def rows(self, query: str, *values: object) -> list[Any]:
        """Run an SQL `query` on the index, with `values` as its parameters, and return all rows."""
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def count(self, state: str) -> int:
        """Return how many files have this indexing `state`: `unread`, `read` or `unreadable`."""
        return int(self.rows("SELECT count(*) FROM files WHERE state = ?", state)[0][0])

    def unreadable(self) -> list[str]:
        """Return the paths of the notes that cannot be read as text.

        Notes that are not indexed yet are read now, to find out.
        """
        query = "SELECT path, state FROM files WHERE kind = 'note' AND state IN (?, ?)"
        rows = self.rows(query, "unreadable", "unread")
        return [path for path, state in rows if state != "unread" or not self._is_text(path)]

    def named(self, keys: Collection[str]) -> dict[str, str]:
        """Return {path: kind} for the files that a link to one of the names in `keys` could mean.

        The kind is `note`, `log`, `symlink` or `other`. In a Logseq vault a link can also use a
        page's title or alias, so every file that is not yet fully indexed is included too.
        """
        with self._lock:
            unread = self._without_links() if self.dialect.has_pages else {}
            return self._with_key("name", keys) | unread

    def linking(self, keys: Collection[str]) -> dict[str, str]:
        """Return {path: kind, such as `note`} for the files that may link to a name in `keys`.

        `keys` are normalised names of files or folders. Files whose links are unknown, being
        unreadable or not yet indexed, are included too, unless `keys` is empty.
        """
        with self._lock:
            unknown = self._without_links() | self._in_state("unreadable")
            return self._with_key("link", keys) | unknown if keys else {}

    def at_or_below(self, place: str, but: Collection[str]) -> dict[str, str]:
        """Return just enough files to show whether the path `place` and its parent folders exist.

        The dict maps paths to kinds, such as `note`. For `place` and each parent, it has:
        - every file with that path, ignoring letter case
        - one file inside the folder of that exact name, and one ignoring letter case

        A file in `but` is never chosen to represent a folder.
        """
        found, query = dict[str, str](), "SELECT path, kind FROM files WHERE "
        with self._lock:
            for name in with_folders([place]):
                found.update(self.rows(query + "folded = ?", caseless(name)))
                for column, key in (("path", name), ("folded", caseless(name))):
                    within = f"{column} > ?1 || '/' AND {column} < ?1 || '0'"
                    below = self._database.execute(query + within, [key])
                    found.update(islice((row for row in below if row[0] not in but), 1))
        return found

    def below(self, folder: str) -> dict[str, str]:
        """Return the files in `folder` at any depth, as a dict from path to kind of file."""
        query = "SELECT path, kind FROM files WHERE path > ?1 || '/' AND path < ?1 || '0'"
        return dict(self.rows(query, storable(folder)))

    def inbox(self) -> str:
        """Return the name of the folder `inbox`, in the letter case that the vault uses.

        A proposal with no path goes there. Return "inbox" if the vault has no such folder.
        """
        inside = (path for path in self.at_or_below("inbox", ()) if "/" in path)
        return max((path.partition("/")[0] for path in inside), default="inbox")

    def _is_text(self, path: str) -> bool:
        """Return whether the note at `path` can be read as text now."""
        with suppress(InputError, UnavailableError):
            self.vault.read_note(path)
            return True
        return False

    def _with_key(self, kind: str, keys: Collection[str]) -> dict[str, str]:
        """Return {path: file type} for the files that the index lists under one of `keys`.

        A key is a normalised name. If `kind` is "name", it is one of the file's own names. If
        `kind` is "link", it is a name that the file links to.
        """
        query = (
            "SELECT path, files.kind FROM keys JOIN files ON id = file "
            f"WHERE keys.kind = ? AND key IN {AMONG}"
        )
        return dict(self.rows(query, kind, _json(keys)))

    def _without_links(self) -> dict[str, str]:
        """Return the files whose links are not indexed yet, as a dict from path to kind."""
        return dict(self.rows(f"SELECT path, kind FROM files WHERE {_LACKS_LINKS}"))

    def _in_state(self, state: str) -> dict[str, str]:
        """Return {path: file type} for the files in the indexing `state`, such as `unread`."""
        return dict(self.rows("SELECT path, kind FROM files WHERE state = ?", state))

    def _current_watcher(self) -> Watcher:
        """Return the vault's file watcher. On first use, start it and list the vault's files.

        The watcher and the search index are started afresh if another volume was mounted at the
        root, or if the settings for which folders may be read, or for how links are written, have
        changed.
        """
        root, dialect = self.vault.root, likely_dialect(self.vault.root)
        basis = (status := root.stat()).st_dev, status.st_ino, self.vault.scope, dialect
        if self._watcher and basis == self._basis:
            return self._watcher
        self.close()
        self._database = _empty_database()
        self.dialect, self._basis, self._watcher = dialect, basis, Watcher(root)
        began, self._last_sweep = time.monotonic(), time.time()
        with self._database:
            self._add(self._listing(""))
        self.sightings = Sightings()
        self._plan_sweep(began)
        return self._watcher

    def _sweep(self) -> None:
        """Scan the whole vault, and update the index for each added, changed or removed file.

        This catches what the file watcher missed. A watcher that has failed is started again.
        """
        began = time.monotonic()
        with self._lock:
            if self._watcher and not self._watcher.is_working and began > self._next_sweep:
                self._watcher.close()
                self._watcher = Watcher(self.vault.root)
        recent, self._last_sweep = self._last_sweep - TICK_SECONDS, time.time()
        listed = self._listing("")
        doubtful = [path for path, file in listed.items() if file.modified >= recent]
        with self._lock:
            # The rows are not kept, as there may be 100,000. What stays in `listed` is new.
            changed = [
                path
                for path, signature in self._database.execute("SELECT path, signature FROM files")
                if (file := listed.pop(path, None)) is None or file.signature != signature
            ]
            self._relist([*changed, *listed])
            # A quick second save, or the release of a file lock, may change neither size nor time.
            self._relist(self._rewritten([*doubtful, *self._in_state("unreadable")]))
        self._plan_sweep(began)

    def _rewritten(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield each of `paths` whose bytes on disk differ from the checksum in the search index.

        Files that are not indexed yet, or cannot be read, are skipped.
        """
        query = f"SELECT path, checksum FROM files WHERE state != 'unread' AND path IN {AMONG}"
        for path, checksum in self.rows(query, _json(paths)):
            with suppress(NotetreeError):
                data = self.vault.for_path(path).read_for_writing(path)[1]
                if checksum_of(data or b"") != checksum:
                    yield path

    def _plan_sweep(self, began: float) -> None:
        """Schedule the next full scan of the vault, given the time when the last one `began`.

        The longer that one took, the longer the pause.
        """
        now = time.monotonic()
        self._next_sweep = now + max(_LEAST_SWEEP_SECONDS, (now - began) / _SWEEP_SHARE)

    def _vault_paths(self, reported: Iterable[str]) -> Iterator[str]:
        """Convert the absolute paths that the file watcher `reported` to paths in the vault.

        Paths that lie outside the vault, or that it forbids reading, are skipped. Symlinked folders
        are resolved, since a change may be reported through one.
        """
        root = f"{self.vault.root}{os.sep}"
        for path in reported:
            if path.startswith(root) and self.vault.scope.holds(path[len(root) :]):
                real = Path(os.path.realpath(Path(path).parent), Path(path).name)
                if real.is_relative_to(root):
                    yield nfc(real.relative_to(root).as_posix())

    def _relist(self, paths: Iterable[str]) -> None:
        """Update the index's list of files at and below each of `paths`, from the disk.

        Each path is a file or a folder, and may be gone. A changed note is dropped and listed as
        unread.
        """
        with self._database:
            for path in {*paths}:
                found, removed = self._listing(path), dict[str, ListedFile]()
                at_or_below = "path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')"
                for number, name, signature, checksum in self.rows(
                    f"SELECT id, path, signature, checksum FROM files WHERE {at_or_below}", path
                ):
                    # A file named in `paths` is always listed again: a quick edit can keep its
                    # times.
                    if name != path and name in found and found[name].signature == signature:
                        del found[name]
                    else:
                        self._remove(number)
                        removed[name] = ListedFile(int(signature.split()[1]), checksum)
                self._add(found)
                self.sightings.add(removed.keys() | found.keys(), removed)

    def _listing(self, path: str) -> dict[str, _Listed]:
        """Return the `lstat` data of each file at or below `path`, by its path in the vault.

        Folders that the vault forbids reading, or that cannot be listed, are skipped. Symlinks are
        not followed.
        """
        found, holds = {}, self.vault.scope.holds
        start = on_disk(self.vault.root, path)
        is_reached = os.path.realpath(start.parent) == str(start.parent)
        pending = [(path, str(start))] if is_reached and holds(path) else []
        while pending:
            name, file = pending.pop()
            with suppress(OSError, UnicodeError):
                name.encode()
                if stat.S_ISDIR(mode := (status := os.lstat(file)).st_mode):
                    children = os.listdir(file)  # noqa: PTH208 - may be 100,000
                    below = ((f"{name}/{nfc(child)}".lstrip("/"), child) for child in children)
                    pending += [
                        (inner, f"{file}/{child}") for inner, child in below if holds(inner)
                    ]
                elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                    # On Windows `st_ctime` is when the file was made, which no edit changes.
                    times = f"{status.st_ctime_ns} {status.st_mtime_ns}"
                    signature = f"{status.st_ino} {status.st_size} {times}"
                    found[name] = _Listed(signature, stat.S_ISLNK(mode), status.st_mtime)
        return found

    def _add(self, files: Mapping[str, _Listed]) -> None:
        """Insert new `files` into the index, with new ids and the names that links can use."""
        numbered = [*zip(sorted(files), self._numbers, strict=False)]
        self._insert(
            _ADD_FILES, (_file_row(number, path, files[path]) for path, number in numbered)
        )
        names = (
            (key, number) for path, number in numbered for key in name_keys(path, self.dialect)
        )
        self._insert(_ADD_KEYS, (("name", storable(key), number) for key, number in names))

    def _remove(self, number: int) -> None:
        """Delete everything that the search index holds about the file with the row id `number`."""
        for (packed,) in self.rows("SELECT packed FROM passages WHERE file = ?", number):
            self._database.executemany(
                "INSERT INTO words (words, rowid, heading, text, context) "
                "VALUES ('delete', ?, ?, ?, ?)",
                json.loads(zlib.decompress(packed)),
            )
        for table, column in (("passages", "file"), ("keys", "file"), ("files", "id")):
            self._database.execute(f"DELETE FROM {table} WHERE {column} = ?", [number])

    def _read_some(self) -> bool:
        """Index the next few unread notes, and return False if there were none.

        Notes are parsed outside the lock, by worker processes if there are many. A note that
        changes meanwhile gets a new id, so its outdated result is dropped.
        """
        with self._lock:
            dialect, due = self.dialect, self._next_tasks(MANY)
            under_way = self._readers.share(self.vault, dialect, due)
        readings, deadline = list[ReadResult](), time.monotonic() + _SLICE_SECONDS
        if under_way:
            wait(under_way, _WORKER_SECONDS, FIRST_COMPLETED)
        else:
            for pending in takewhile(lambda _: not readings or time.monotonic() < deadline, due):
                readings.append(read_for_index(self.vault, dialect, pending))
        with self._lock:
            self._store([*readings, *self._readers.collect()])
        return bool(due)

    def _next_tasks(self, most: int) -> list[ReadTask]:
        """Return up to `most` tasks, each of which reads one file for the search index.

        A file is read twice, once for its words and once for its links. All tasks for words come
        first.
        """
        due: list[ReadTask] = []
        for state in ("unread", "read"):
            query = (
                "SELECT id, path FROM files WHERE state = ? AND has_links = 0 ORDER BY id LIMIT ?"
            )
            due += [
                ReadTask(number, path, state == "read")
                for number, path in self.rows(query, state, most - len(due))
            ]
        return due

    def _store(self, readings: list[ReadResult]) -> None:
        """Write `readings`, the words or links found in some notes, into the search index.

        A reading that is outdated or stored already is skipped. A note that changed between the
        reading of its words and of its links is queued to be read afresh.
        """
        query = f"SELECT id, path, state = 'read', checksum FROM files WHERE id IN {AMONG} AND "
        numbers = json.dumps([reading.due.number for reading in readings])
        due = {ReadTask._make(row[:3]): row[3] for row in self.rows(query + _LACKS_LINKS, numbers)}
        kept, changed = list[ReadResult](), list[str]()
        by_task = {reading.due: reading for reading in readings if reading.due in due}
        for reading in by_task.values():
            if reading.due.is_for_links and reading.checksum != due[reading.due]:
                changed.append(reading.due.path)
            else:
                kept.append(reading)
        states = [
            (
                reading.due.number,
                reading.state,
                reading.due.is_for_links,
                reading.checksum,
                reading.date,
                reading.changed,
            )
            for reading in kept
        ]
        with self._database:
            self._insert(_SET_STATES, states)
            self._insert(_ADD_KEYS, [row for reading in kept for row in reading.keys])
            self._insert(_ADD_WORDS, sorted(row for reading in kept for row in reading.words))
            self._insert(
                _ADD_PASSAGES,
                [(reading.due.number, reading.packed) for reading in kept if reading.words],
            )
        self._relist(changed)

    def _insert(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        """Insert `rows` with an SQL `statement` that has `{}` in place of its values.

        Hundreds go in at a time, as `executemany` would wait for the interpreter's lock after every
        row.
        """
        most = self._database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // _MOST_COLUMNS
        rest = iter(rows)
        while some := [*islice(rest, min(most, _ROWS_AT_ONCE))]:
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self._database.execute(statement.format(places), [*chain.from_iterable(some)])


def _file_row(number: int, path: str, listed: _Listed) -> tuple[object, ...]:
    """Return the row of the table `files` for a newly listed file with the id `number`."""
    if listed.is_symlink:
        kind = "symlink"
    elif is_note_path(path):
        kind = "log" if is_log_path(path) else "note"
    else:
        kind = "other"
    state = "unread" if kind in ("note", "other") and holds_links(path) else None
    # An approval log's file name starts with its date.
    date = path.rpartition("/")[2][:10] if kind == "log" else ""
    return number, path, caseless(path), listed.signature, kind, state, date, listed.modified


def _empty_database() -> sqlite3.Connection:
    """Return a new in-memory SQLite database with the index's empty tables."""
    # Cache few statements: one that inserts many rows is large, and is seldom used again.
    database = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=8)
    database.executescript(_SCHEMA)
    return database


def _json(keys: Iterable[str]) -> str:
    """Return `keys` as a JSON array, to pass as the parameter of an SQL `IN` test."""
    return json.dumps([*map(storable, keys)])
