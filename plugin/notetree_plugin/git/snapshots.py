"""Git's listings and its working tree. Versions are git's blob ids."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from notetree.errors import NotetreeError
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.files import read_note_bytes
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.stored import LINK, StoredSnapshot

_ABSENT, _SYMLINK, _SUBMODULE = "000000", "120000", "160000"


class WorkingSnapshot(StoredSnapshot):
    """The files on disk, with those that git neither tracks nor ignores.

    Only the files that git finds touched are hashed.
    """

    def __init__(self, root: Path, read_blob: Callable[[str], bytes], scope: FileFilter) -> None:
        self._root, stored = root, staged(root)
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
                    stored[name] = _blob_id(os.fsencode((root / name).readlink()), known) + LINK
                elif stat.S_ISREG(mode):
                    files.append(name)
        super().__init__(stored | _hashed(root, files), read_blob, scope)

    def read(self, path: str) -> bytes:
        name, version = self.stored_names[path], self.versions[path]
        try:
            data = read_note_bytes(f"{self._root}/{name}")
        except NotetreeError:
            if name in self._touched:
                raise
            # A sparse checkout leaves files off the disk.
            return super().read(path)
        if b"\r\n" in data and _blob_id(unix := data.replace(b"\r\n", b"\n"), version) == version:
            # Git converts this file's line ends as it stores it, so they are no change.
            return unix
        return data


def staged(root: Path) -> dict[str, str]:
    return listed(git(root, "ls-files", "--stage", "-z"), id_column=1)


def listed(listing: bytes, id_column: int) -> dict[str, str]:
    versions = {}
    for record in records(listing):
        header, _, name = record.partition("\t")
        columns = header.split()
        if version := file_version(columns[0], columns[id_column]):
            versions[name] = version
    return versions


def file_version(mode: str, object_id: str) -> str | None:
    if mode in (_ABSENT, _SUBMODULE):
        return None
    return object_id + LINK if mode == _SYMLINK else object_id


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
    algorithm = "sha256" if len(like.removesuffix(LINK)) == 64 else "sha1"
    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()
