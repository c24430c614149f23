"""A snapshot whose content is in a repository's store."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from notetree.errors import NotTextError
from notetree.formats.registry import is_document_path
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import read_error, read_note_bytes

# A symlink's version gets this ending, which tells it from a note's.
LINK = " symlink"
# Takes a version and the path under which it is stored.
ReadFile = Callable[[str, str], bytes]


class StoredSnapshot:
    """Without a scope it holds every file, under the name that is stored."""

    def __init__(
        self, stored: Mapping[str, str], read_file: ReadFile, scope: FileFilter | None
    ) -> None:
        self._read_file = read_file
        self.stored_names = scope.names(stored) if scope else {name: name for name in stored}
        self.versions = {path: stored[name] for path, name in self.stored_names.items()}

    def is_note(self, path: str) -> bool:
        return is_document_path(path) and not self.versions[path].endswith(LINK)

    def read(self, path: str) -> bytes:
        if self.versions[path].endswith(LINK):
            raise NotTextError("it is a symlink")
        return self._read_file(self.versions[path], self.stored_names[path])


class FolderSnapshot:
    """The files below a folder. As in git, a symlink is listed and by default not followed."""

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
        return is_document_path(path) and path not in self._links

    def read(self, path: str) -> bytes:
        return read_note_bytes(self._files[path])


class NoteSnapshot:
    """One note, whatever its file is called."""

    def __init__(self, path: str, data: bytes) -> None:
        self._data = data
        self.versions = {path: hashlib.sha256(data).hexdigest()}

    def is_note(self, path: str) -> bool:
        return True

    def read(self, path: str) -> bytes:
        return self._data


def walk_files(root: Path, enters: Callable[[str], bool], prefix: str = "") -> Iterator[str]:
    """Files and symlinks. `enters` is asked about each folder, whose path ends in a slash."""
    return (path for path, _ in _entries(root, enters, prefix))


def _entries(
    root: Path, enters: Callable[[str], bool], prefix: str
) -> Iterator[tuple[str, os.DirEntry[str]]]:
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
    try:
        if path.is_symlink():
            return f"symlink {path.readlink()}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        # Equal to no other version, so the diff tries to read the file and reports why it cannot.
        return f"unreadable {path}"
