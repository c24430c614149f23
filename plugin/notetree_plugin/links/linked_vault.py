"""Gather all the files of a vault that a link can point to, for checking and repairing links.

Whether the links are read from the disk, git's index or a commit, their targets include unversioned
files (ignored files and submodules), and files that a sparse checkout leaves off the disk.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from notetree.errors import ConflictError, InputError, NoRepositoryError
from notetree.formats.registry import holds_links
from notetree.markdown.dialects import Dialect
from notetree.text.words import nfc
from notetree.vault.change import ChangedSnapshot, VaultChange
from notetree.vault.link_index import BROKEN_LINK, LinkContext, Scanner
from notetree.vault.snapshot import Snapshot, Subset, stored_names
from notetree_plugin.disk.file_filter import OWNER_IGNORE, FileFilter
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.snapshots import FolderSnapshot, walk_files
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.links.cache import LinkCache
from notetree_plugin.repository import Repository
from notetree_plugin.settings.dialect import load_dialect

if TYPE_CHECKING:
    from notetree.diff.model import DiffWarning


@contextmanager
def open_scanner(
    dialect: Dialect,
    repository: Repository | None,
    present: Callable[[], Mapping[str, str]],
    folder: str = ".",
) -> Iterator[Scanner]:
    """Yield a link scanner for a `with` block, and save its cache if the block succeeds.

    There is no cache without a `repository`, or if `NOTETREE_CACHE` is 0. `present` returns the
    content id of each file on disk, and `folder` is the vault's path in the repository.
    """
    if repository is None or os.environ.get("NOTETREE_CACHE") == "0":
        yield Scanner(dialect)
        return
    cache = LinkCache(dialect, repository, folder, present)
    yield cache
    cache.save()


def link_context(
    scanner: Scanner, root: Path, versioned: Callable[[], Mapping[str, str]]
) -> LinkContext:
    """Return what a diff of the vault in `root` needs in order to warn of broken links.

    That is `scanner`, and a function that lists the unversioned files on disk, which are those
    missing from `versioned()`.
    """
    scope = FileFilter(OWNER_IGNORE)
    return LinkContext(
        scanner, lambda: scope.names(walk_files(root, scope.holds)).keys() - versioned().keys()
    )


def links_broken_by(change: VaultChange, files: Snapshot, scanner: Scanner) -> list["DiffWarning"]:
    """Return a warning for each link that applying `change` to the vault `files` would break.

    A broken link that `change` adds gets a warning too.
    """
    # Imported only now, as a check has no use for the diff.
    from notetree.vault.diff import diff_vault

    # A snapshot names its files in NFC, whichever form the disk has.
    named = VaultChange(
        {nfc(path): file for path, file in change.files.items()},
        {nfc(was): nfc(now) for was, now in change.renames.items()},
    )
    diff = diff_vault(files, ChangedSnapshot(files, named), links=LinkContext(scanner))
    return [warning for warning in diff.warnings if warning.code == BROKEN_LINK]


class LinkedVault:
    """A vault opened for checking or repairing links: snapshots of its files, and a link scanner.

    Closing it saves the scanner's cache of links.
    """

    def __init__(self, root: Path, repository: Repository | None) -> None:
        self.root, self._repository, self._stack = root, repository, ExitStack()
        self.folder = nfc(root.relative_to(repository.root).as_posix()) if repository else "."
        self.scope = FileFilter(OWNER_IGNORE, self.folder)
        self.scanner = self._stack.enter_context(
            open_scanner(load_dialect(root), repository, lambda: self.disk.versions, self.folder)
        )

    def close(self) -> None:
        """Save the link cache."""
        self._stack.close()

    @property
    def repository(self) -> Repository:
        """Return the vault's repository, or raise `NoRepositoryError` if it has none."""
        if self._repository is None:
            raise NoRepositoryError("this needs a git or Muse repository")
        return self._repository

    @property
    def git(self) -> GitRepository | None:
        """Return the vault's repository if that is a git repository, and otherwise None."""
        return self._repository if isinstance(self._repository, GitRepository) else None

    @cached_property
    def disk(self) -> Snapshot:
        """Return a snapshot of the vault's files on disk, which is taken once.

        Only files that can contain links are hashed. The version of any other file is just its
        path.
        """
        return self._read_disk()

    def _read_disk(self) -> Snapshot:
        """Return a new snapshot of the vault's files on disk.

        Dot-files and `node_modules` are left out.
        """
        return FolderSnapshot(self.root, FileFilter(OWNER_IGNORE), version_of=self._version)

    @cached_property
    def current(self) -> Snapshot:
        """Return the files on disk, plus the tracked files that are not checked out."""
        return _Joined(self.disk, self._absent) if self._absent else self.disk

    def with_unversioned(self, stored: Snapshot) -> Snapshot:
        """Return `stored`, a snapshot of a commit or the index, plus the unversioned files on disk.

        Those are the files that the repository ignores, or that are in a submodule.
        """
        return _Joined(stored, Subset(self.current, self.unversioned))

    def without_untracked(self, keep: Collection[str]) -> Snapshot:
        """Return the current files without those that git does not track yet. Ignored files stay.

        The files and folders named in `keep` stay too, even if they are untracked.
        """
        assert self.git, "the vault was opened in git"
        staged = self.git.index_snapshot(self.scope).versions
        folders = tuple(f"{name}/" for name in keep if name not in self.current.versions)
        named = (p for p in self.current.versions if p in keep or p.startswith(folders))
        return Subset(self.current, {*staged, *self.unversioned, *named})

    def obsidian_files(self, stored: Callable[[FileFilter], Snapshot] | None = None) -> Snapshot:
        """Return a snapshot of the settings and styles in `.obsidian`.

        The other snapshots leave these files out. They come from the disk, or from `stored`, a
        function that reads a commit or the index through a filter.
        """
        if stored:
            return stored(_ObsidianFilter(OWNER_IGNORE, self.folder))
        return FolderSnapshot(self.root, _ObsidianFilter(OWNER_IGNORE), version_of=str)

    def has_changed(self) -> bool:
        """Return whether the vault's files on disk have changed since they were first read.

        Any added or deleted file counts. An edit counts only in a file that can hold links, such as
        a note or canvas.
        """
        return self._read_disk().versions != self.disk.versions

    def require_unchanged(self, change: VaultChange) -> None:
        """Raise `ConflictError` if a file in `change` was edited while the change was planned.

        Each file's `before` is compared with the snapshot taken when the disk was first read. The
        error is also raised for a file that is not checked out. New files are not checked.
        """
        for path, file in change.files.items():
            if file.before is None:
                continue
            if (path := change.old_path(path)) not in self.disk.versions:
                raise ConflictError(f"{path} would have to change, and is not checked out")
            if self._content_id(file.before) != self.disk.versions[path]:
                raise ConflictError(f"{path} was changed meanwhile; try again")

    @cached_property
    def _absent(self) -> Snapshot | None:
        """Return the tracked files that are not checked out, or None if there are none."""
        absent = self.git.absent_snapshot(self.scope) if self.git else None
        return absent if absent and absent.versions else None

    @cached_property
    def unversioned(self) -> set[str]:
        """Return the files on disk that the repository ignores, or that are in a submodule."""
        return (
            self.current.versions.keys()
            - self.repository.working_snapshot(self.scope).versions.keys()
        )

    def _version(self, file: str) -> str:
        """Return a string that identifies the version of `file`, for a snapshot of the vault.

        That is the hash of its content if this type of file can contain links. For any other file,
        or one that cannot be read, it is just the path `file`.
        """
        try:
            return self._content_id(read_note_bytes(file)) if holds_links(file) else file
        except InputError:
            return file

    def _content_id(self, data: bytes) -> str:
        """Return the repository's id for `data`, or its SHA-256 if there is no repository."""
        if self._repository:
            return self._repository.content_id(data)
        return hashlib.sha256(data).hexdigest()


class _Joined:
    """A snapshot that is the union of two others. Where both have a path, `first` wins."""

    def __init__(self, first: Snapshot, second: Snapshot) -> None:
        self._first, self._second = first, second
        self.versions = {**second.versions, **first.versions}
        self.stored_names = {**stored_names(second), **stored_names(first)}

    def is_note(self, path: str) -> bool:
        """Return whether `path` is a note, according to the first snapshot that has that path."""
        return (self._first if path in self._first.versions else self._second).is_note(path)

    def read(self, path: str) -> bytes:
        """Return the content of `path` from the first snapshot that has that path."""
        return (self._first if path in self._first.versions else self._second).read(path)


class _ObsidianFilter(FileFilter):
    """A file filter for only Obsidian's settings and styles, in the vault's `.obsidian*`."""

    def holds(self, path: str) -> bool:
        """Return whether `path` is among Obsidian's settings, and is not ignored.

        It must start with `.obsidian`, and be a folder (ending in a slash), a JSON or CSS file, or
        a file named `workspace`.
        """
        is_settings = path.endswith(("/", ".json", ".css", "/workspace"))
        return is_settings and path.startswith(".obsidian") and not self.ignores(path)
