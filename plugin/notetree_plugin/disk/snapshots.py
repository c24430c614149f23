"""Snapshots of a repository's stored files, of a folder on disk and of a single note.

A snapshot has `versions`, which maps each path to an id of its content, and reads files on demand.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from notetree.errors import NotTextError
from notetree.formats.registry import is_document_path
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import read_error, read_note_bytes

# The suffix of a symlink's content id, which distinguishes it from a regular file's.
LINK = " symlink"
# Takes a content id and the path under which it is stored, and returns the file's bytes.
ReadFile = Callable[[str, str], bytes]


class StoredSnapshot:
    """A read-only view of files in a repository's object store, such as the files of one commit.

    `stored` maps each path to its content id. `scope` selects the vault's files and normalises
    their paths. If it is None, every file is included under its stored path.
    """

    def __init__(
        self, stored: Mapping[str, str], read_file: ReadFile, scope: FileFilter | None
    ) -> None:
        self._read_file = read_file
        self.stored_names = scope.names(stored) if scope else {name: name for name in stored}
        self.versions = {path: stored[name] for path, name in self.stored_names.items()}

    def is_note(self, path: str) -> bool:
        """Return whether `path` has the suffix of a format notetree parses, and is no symlink."""
        return is_document_path(path) and not self.versions[path].endswith(LINK)

    def read(self, path: str) -> bytes:
        """Return the bytes of the file at `path`. Raise `NotTextError` for a symlink."""
        if self.versions[path].endswith(LINK):
            raise NotTextError("it is a symlink")
        return self._read_file(self.versions[path], self.stored_names[path])


class FolderSnapshot:
    """A read-only view of the files on disk below `root` that pass the filter `scope`.

    As in git, a symlink is listed but not followed, unless `follows_links` is set. `version_of`
    computes a file's content id from its path on disk, in place of the default SHA-256.
    """

    def __init__(
        self,
        root: Path,
        scope: FileFilter,
        *,
        version_of: Callable[[str], str] | None = None,
        follows_links: bool = False,
    ) -> None:
        entries = dict(_entries(root, scope.holds, ""))
        self._files: dict[str, str] = {}
        self._links, self.versions = set[str](), dict[str, str]()
        self.stored_names = scope.names(entries)
        for path, name in self.stored_names.items():
            file = os.path.realpath(entries[name]) if follows_links else entries[name].path
            if is_link := entries[name].is_symlink() and not follows_links:
                self._links.add(path)
            self._files[path] = file
            self.versions[path] = (
                version_of(file) if version_of and not is_link else content_version(Path(file))
            )

    def is_note(self, path: str) -> bool:
        """Return whether `path` has the suffix of a format notetree parses, and is no symlink."""
        return is_document_path(path) and path not in self._links

    def read(self, path: str) -> bytes:
        return read_note_bytes(self._files[path])


class NoteSnapshot:
    """A snapshot of one in-memory file, which counts as a note whatever its name."""

    def __init__(self, path: str, data: bytes) -> None:
        self._data = data
        self.versions = {path: hashlib.sha256(data).hexdigest()}

    def is_note(self, path: str) -> bool:
        return True

    def read(self, path: str) -> bytes:
        return self._data


def walk_files(root: Path, enters: Callable[[str], bool], prefix: str = "") -> Iterator[str]:
    """Yield the path, relative to `root`, of each file and symlink below `root / prefix`.

    A subfolder is searched only if `enters` returns True for its path. That path ends in a slash,
    as must a `prefix`.
    """
    return (path for path, _ in _entries(root, enters, prefix))


def _entries(
    root: Path, enters: Callable[[str], bool], prefix: str
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative path and the `DirEntry` of each file and symlink below `root / prefix`.

    A subfolder is searched only if `enters` returns True for its path, which ends in a slash.
    """
    try:
        with os.scandir(root / prefix) as found:
            entries = list(found)
    except OSError as error:
        raise read_error(f"cannot list {root / prefix}", error) from None
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            if entry.is_symlink() or entry.is_file():
                yield prefix + entry.name, entry
        elif enters(folder := f"{prefix}{entry.name}/"):
            yield from _entries(root, enters, folder)


def content_version(path: Path) -> str:
    """Return an id for a file's content: its SHA-256, or a text that names a symlink's target.

    A file that cannot be read gets an id that equals no other file's.
    """
    try:
        if path.is_symlink():
            return f"symlink {path.readlink()}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        # Equal to no other version, so the diff tries to read the file and reports why it cannot.
        return f"unreadable {path}"
