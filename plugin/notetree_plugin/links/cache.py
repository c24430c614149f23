"""Cache each note's scan between runs: its links, anchors and lint findings, but none of its body.

The cache is one file that is replaced atomically. So two processes cannot corrupt it, and a removed
entry leaves no trace. Its first line has a checksum of the other lines. Each of those is one note,
with tab-separated fields:

    path, version, the lookup key of each link's target, and four parts of the scan

If anything goes wrong with the cache, the only cost is time.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import notetree
from notetree.errors import InputError, WriteError
from notetree.formats.format import Finding, LintContext, Scan, Severity
from notetree.formats.registry import holds_links, scan_bytes
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import Anchor, LinkRole, WrittenLink, is_wiki
from notetree.markdown.model import LinkKind
from notetree.vault.link_index import Scanner, link_key
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import write_atomically
from notetree_plugin.repository import Repository

# With fewer notes than this, scanning them is faster than starting a worker process.
_NOTES_FOR_A_WORKER = 500
# How many notes are read at a time for the workers, which limits the memory used.
_NOTES_IN_MEMORY = 4000
_KINDS = {kind.value: kind for kind in LinkKind}
_ROLES = {role.value: role for role in LinkRole}
_ENCODER, _DECODER = (
    json.JSONEncoder(separators=(",", ":"), check_circular=False),
    json.JSONDecoder(),
)

T = TypeVar("T")


class _CachedScan(NamedTuple):
    """One note's entry in the on-disk cache of links, headings and lint findings.

    `version` identifies the content that was scanned. The other fields are still undecoded JSON.
    """

    version: str
    # These are JSON, and each is decoded only if it is asked for.
    keys: bytes
    links: bytes
    heading_paths: bytes
    anchors: bytes
    rest: bytes


class _Decoded(Sequence[T]):
    """A read-only list that parses the JSON `text` on first use, and maps `member` over it.

    This saves time because most runs need only one of the several lists in a note's cached scan.
    """

    def __init__(self, text: bytes, member: Callable[[Any], T]) -> None:
        self._text, self._member = text, member
        self._list: list[T] | None = None

    @property
    def _members(self) -> list[T]:
        """Return the items as a list, parsing the JSON on the first call."""
        # Python 3.11's `cached_property` takes a lock, which costs more than a short list does.
        if self._list is None:
            self._list = [*map(self._member, _loaded(self._text))]
        return self._list

    def __getitem__(self, index: Any) -> Any:
        return self._members[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


class LinkCache(Scanner):
    """Parses notes for their links and headings, and caches the results on disk for later runs.

    The cache is a file inside `.git` or `.muse`. `folder` is the vault's path in the repository.
    `present` returns the content id of each file on disk, by path, and only those versions are
    cached.
    """

    def __init__(
        self,
        dialect: Dialect,
        repository: Repository,
        folder: str,
        present: Callable[[], Mapping[str, str]],
    ) -> None:
        super().__init__(dialect)
        self._file = repository.private_folder() / "notetree" / "cache" / "links"
        self._content_id, self._present = repository.content_id, cache(present)
        self._prefix = "" if folder == "." else f"{folder}/"
        # A note's link rules depend on its path within the vault, so the root is part of the key.
        rules = self._prefix, dialect._replace(other_sites=None)
        dialect_id = f"{zlib.crc32(repr(rules).encode()):x}"
        # Returns the part of a note's cache key that depends on the link dialect of its folder.
        self._dialect_key = cache(lambda at: f" {dialect_id} {dialect.at(at).has_label_first:d}")
        self._is_changed = False

    def save(self) -> None:
        """Write the cache of notes' links to its file if it changed, ignoring a failed write.

        Entries for notes that have since been edited or deleted on disk are dropped.
        """
        with suppress(InputError, WriteError, OSError):
            kept = {
                path: entry
                for path, entry in self._entries.items()
                if not path.startswith(self._prefix)
                or entry.version.partition(" ")[0] == self._present().get(path[len(self._prefix) :])
            }
            if self._is_changed or len(kept) < len(self._entries):
                self._write(kept)

    def prepare(self, files: Snapshot, paths: Iterable[str]) -> None:
        """Parse the uncached notes among `paths` in parallel processes, and cache their links.

        This speeds up a first run, which may have thousands of notes to read from `files`. It does
        nothing if there are too few notes or CPUs to be worth it.
        """
        missing = [
            p for p in paths if holds_links(p) and not self._entry(files, p) and files.is_note(p)
        ]
        workers = min(os.cpu_count() or 1, len(missing) // _NOTES_FOR_A_WORKER)
        if workers < 2:
            return
        from concurrent.futures import BrokenExecutor

        from notetree_plugin.links.workers import Workers

        scanned = partial(_scanned, self.dialect)
        # Whatever is left undone here is scanned when it is asked for.
        with suppress(OSError, NotImplementedError, BrokenExecutor), Workers(workers) as pool:
            for start in range(0, len(missing), _NOTES_IN_MEMORY):
                contents = dict(self._storable(files, missing[start : start + _NOTES_IN_MEMORY]))
                done = pool.map(scanned, contents, contents.values(), chunksize=100)
                for path, texts in zip(contents, done, strict=True):
                    self._store(path, files.versions[path], texts)

    def _scan(self, files: Snapshot, path: str) -> Scan | None:
        """Return the links, headings and lint findings of the file `path`, from cache if possible.

        Otherwise parse the file from `files`, and try to cache that. None means that it is no note.
        """
        if (entry := self._entry(files, path)) is None:
            for _, data in self._storable(files, [path]):
                self._store(path, files.versions[path], _scanned(self.dialect, path, data))
            entry = self._entry(files, path)
        return _decoded(entry) if entry else super()._scan(files, path)

    def _storable(self, files: Snapshot, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield (path, content) for each of `paths` whose links may be cached.

        Only a file whose version in `files` is the one on disk may be. The content's id is verified
        after reading, since an editor may save at any moment.
        """
        for path in paths:
            with suppress(InputError):
                is_present = self._present().get(path) == files.versions[path]
                if (
                    is_present
                    and self._content_id(data := files.read(path)) == files.versions[path]
                ):
                    yield path, data

    def _store(self, path: str, version: str, texts: list[bytes] | None) -> None:
        """Cache `texts`, the JSON of a note's links, headings and lint findings, in memory.

        `version` is the id of the note's content. Do nothing if `texts` is None, or if `path` has a
        tab or a newline, which the cache file cannot hold.
        """
        if texts and "\t" not in (name := self._prefix + path) and "\n" not in name:
            self._entries[name] = _CachedScan(self._stamp(path, version), *texts)
            self._is_changed = True

    def _links(self, files: Snapshot, path: str, keys: set[str] | None) -> Sequence[WrittenLink]:
        """Return the links in the file `path` of `files` that point to one of the names `keys`.

        A name is in lower case, without a note's extension. With None, return all links. A cached
        note's links are decoded only if one of them matches.
        """
        if keys is None or (entry := self._entry(files, path)) is None:
            return super()._links(files, path, keys)
        is_wanted = [*map(keys.__contains__, _loaded(entry.keys))]
        return [*map(_link, compress(_loaded(entry.links), is_wanted))] if any(is_wanted) else ()

    def _entry(self, files: Snapshot, path: str) -> _CachedScan | None:
        """Return the cached links and headings of the file `path` in `files`, still as JSON.

        Return None if the cache has no entry for this version of the file.
        """
        entry = self._entries.get(self._prefix + path)
        return entry if entry and entry.version == self._stamp(path, files.versions[path]) else None

    def _stamp(self, path: str, version: str) -> str:
        """Return the string that tells whether the cached links of the note `path` are still valid.

        It is `version`, the id of the note's content, plus a code for the link syntax of its
        folder.
        """
        return version + self._dialect_key(path[: path.rfind("/") + 1])

    @cached_property
    def _entries(self) -> dict[str, _CachedScan]:
        """Load the cache file of notes' links and headings, and return its entries by path.

        The paths are relative to the repository. The result is empty if the file is missing, is
        corrupt, or was written by another installation of notetree.
        """
        if not self._file.is_file():
            return {}
        with suppress(OSError, ValueError, TypeError), self._file.open("rb") as file:
            header, checksum, entries = file.readline(), 0, {}
            for line in file:
                checksum = zlib.crc32(line, checksum)
                path, version, *scan = line[:-1].split(b"\t")
                entries[os.fsdecode(path)] = _CachedScan(version.decode(), *scan)
            if header == _header(checksum):
                return entries
        # Have the unusable file overwritten, as it may still name a note that has been deleted.
        self._is_changed = True
        return {}

    def _write(self, entries: Mapping[str, _CachedScan]) -> None:
        """Replace the cache file atomically with `entries`, and delete leftover temporary files."""
        rows = (
            (os.fsencode(p), entry.version.encode(), *entry[1:]) for p, entry in entries.items()
        )
        rest = b"\n".join([*map(b"\t".join, rows), b""])
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # A killed process leaves its temporary file. Deleting that of a running process only keeps
        # that process from saving its cache.
        for scratch in self._file.parent.glob(".notetree-*.tmp"):
            scratch.unlink(missing_ok=True)
        # Delete a symlink first, as writing would follow it.
        if self._file.is_symlink() or not self._file.is_file():
            self._file.unlink(missing_ok=True)
        write_atomically(self._file, _header(zlib.crc32(rest)) + rest)


def _scanned(dialect: Dialect, path: str, data: bytes) -> list[bytes] | None:
    """Parse the note `data` for links, headings and lint findings, and return them as JSON texts.

    The texts are the fields of one line in the cache file. Return None if the file is not a note,
    or if they might contain body text and so must not be cached.
    """
    scan = scan_bytes(data, path, LintContext(dialect))
    if scan is None or _may_quote_text(scan):
        return None
    keys = [*map(link_key, scan.links)]
    rest = scan.findings, scan.has_all_anchors, scan.titles, scan.has_own_address
    return [*map(_encoded, (keys, scan.links, scan.heading_paths, scan.anchors, rest))]


def _may_quote_text(scan: Scan) -> bool:
    """Return whether a note's scanned links and lint findings may hold some of its body text.

    The on-disk cache must not store such text. It can be in a link label that a finding quotes, in
    a URL's query or text fragment, or in an email address.
    """
    addresses = "".join([link.target + link.anchor for link in scan.links if not is_wiki(link)])
    has_label = any((finding.written or "").startswith("[") for finding in scan.findings)
    return has_label or any(sign in addresses for sign in ("?", ":~:", "@"))


def _header(checksum: int) -> bytes:
    """Return the link cache file's first line, with this installation's id and `checksum`.

    `checksum` is that of the rest of the file.
    """
    return b"notetree link cache %x %x\n" % (_program_id(), checksum)


@cache
def _program_id() -> int:
    """Return a checksum of the sizes and modification times of the `notetree` package's sources.

    Other code may scan notes differently, so a new installation discards the old cache of links.
    """
    sources = sorted(Path(notetree.__file__).parent.rglob("*.py"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, sources)]
    return zlib.crc32(repr(stamps).encode())


def _encoded(value: object) -> bytes:
    """Return `value` as compact JSON in bytes."""
    return _ENCODER.encode(value).encode()


def _loaded(data: bytes) -> Any:
    """Parse the JSON in `data`, without the checks for whitespace that slow `json.loads`."""
    return _DECODER.raw_decode(data.decode())[0]


def _decoded(entry: _CachedScan) -> Scan:
    """Convert a cache entry back to a `Scan`: one note's links, headings and lint findings.

    The JSON of the links, heading paths and anchors is parsed only on first use.
    """
    findings, has_all_anchors, titles, has_own_address = _loaded(entry.rest)
    return Scan(
        [
            Finding(code, Severity(severity), message, tuple(heading_path), *rest)
            for code, severity, message, heading_path, *rest in findings
        ],
        _Decoded(entry.links, _link),
        _Decoded(entry.heading_paths, tuple),
        _Decoded(entry.anchors, Anchor._make),
        has_all_anchors,
        titles,
        has_own_address,
    )


def _link(row: list[Any]) -> WrittenLink:
    """Convert a link's JSON array in the cache back to a `WrittenLink`."""
    kind, target, anchor, line, section, role = row
    return WrittenLink(_KINDS[kind], target, anchor, line, section, _ROLES[role])
