"""A revision, the index and the working tree as snapshots. Versions are git's blob ids."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.markdown.parse import is_note_path
from notetree_plugin.files import read_note_bytes
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.scope import Scope

_SYMLINK, _SUBMODULE = "120000", "160000"
# A symlink's version gets this ending, which tells it from a note's.
_LINK = " symlink"


class GitSnapshot:
    def __init__(self, repository: GitRepository, stored: dict[str, str], scope: Scope) -> None:
        self._repository = repository
        self._stored_names = scope.names(stored)
        self.versions = {path: stored[name] for path, name in self._stored_names.items()}

    def is_note(self, path: str) -> bool:
        return is_note_path(path) and not self.versions[path].endswith(_LINK)

    def read(self, path: str) -> bytes:
        return self._repository.read_blob(self.versions[path])


def revision_snapshot(
    repository: GitRepository, revision: str, scope: Scope, folder: str = "."
) -> GitSnapshot:
    """The files below `folder`, which is relative to the repository's root."""
    listing = git(repository.root / folder, "ls-tree", "-r", "-z", repository.tree(revision))
    return GitSnapshot(repository, _versions(listing, id_column=2), scope)


def index_snapshot(repository: GitRepository, scope: Scope) -> GitSnapshot:
    return GitSnapshot(repository, _staged(repository), scope)


class WorkingSnapshot(GitSnapshot):
    """The files on disk, with those that git neither tracks nor ignores.

    Only the files that git finds touched are hashed.
    """

    def __init__(self, repository: GitRepository, scope: Scope) -> None:
        root, stored = repository.root, _staged(repository)
        touched = records(git(root, "diff-files", "--name-only", "--ignore-submodules", "-z"))
        touched += records(git(root, "ls-files", "--others", "--exclude-standard", "-z"))
        self._touched = set(filter(scope.holds, touched))
        files = []
        for name in sorted(self._touched):
            known = stored.pop(name, "")
            with suppress(OSError):
                # Git counts a file as deleted once a folder above it is a symlink.
                if (root / name).parent.resolve() != (root / name).parent:
                    continue
                mode = (root / name).lstat().st_mode
                if stat.S_ISLNK(mode):
                    stored[name] = _blob_id(os.fsencode((root / name).readlink()), known) + _LINK
                elif stat.S_ISREG(mode):
                    files.append(name)
        super().__init__(repository, stored | _hashed(root, files), scope)

    def read(self, path: str) -> bytes:
        name, version = self._stored_names[path], self.versions[path]
        try:
            data = read_note_bytes(f"{self._repository.root}/{name}")
        except NotetreeError:
            if name in self._touched:
                raise
            # A sparse checkout leaves files off the disk.
            return super().read(path)
        if b"\r\n" in data and _blob_id(unix := data.replace(b"\r\n", b"\n"), version) == version:
            # Git converts this file's line ends as it stores it, so they are no change.
            return unix
        return data


def _staged(repository: GitRepository) -> dict[str, str]:
    return _versions(git(repository.root, "ls-files", "--stage", "-z"), id_column=1)


def _versions(listing: bytes, id_column: int) -> dict[str, str]:
    versions = {}
    for record in records(listing):
        columns, _, name = record.partition("\t")
        if not columns.startswith(_SUBMODULE):
            ending = _LINK if columns.startswith(_SYMLINK) else ""
            versions[name] = columns.split()[id_column] + ending
    return versions


def _hashed(root: Path, names: list[str]) -> dict[str, str]:
    """The ids that the files would get, after git's filters. Nothing is written."""
    versions: dict[str, str] = {}
    while len(versions) < len(names):
        pending = names[len(versions) :]
        listing = b"".join(_quoted(name) + b"\n" for name in pending)
        ids = try_git(root, "hash-object", "--stdin-paths", stdin=listing).stdout.decode().split()
        # Git stops at a file that it cannot read. That one then counts as changed.
        versions |= zip(pending, [*ids, "unreadable"], strict=False)
    return versions


def _quoted(name: str) -> bytes:
    escaped = os.fsencode(name).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'"' + escaped.replace(b"\n", b"\\n") + b'"'


def _blob_id(data: bytes, like: str) -> str:
    algorithm = "sha256" if len(like.removesuffix(_LINK)) == 64 else "sha1"
    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()
