"""List the files of git's working tree, index and trees, each with its blob id."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from notetree.errors import InputError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.snapshots import LINK, ReadFile, StoredSnapshot
from notetree_plugin.git.filters import Filters
from notetree_plugin.git.process import git, line, records, try_git

_ABSENT, _SYMLINK, _SUBMODULE = "000000", "120000", "160000"


class WorkingSnapshot(StoredSnapshot):
    """A snapshot of git's working tree: tracked files, and untracked files that are not ignored.

    Only files that are untracked, or that git reports as modified, are hashed.
    """

    def __init__(
        self, root: Path, read_file: ReadFile, filters: Filters, scope: FileFilter
    ) -> None:
        self._root, self._filters, stored = root, filters, staged_versions(root)
        touched = records(git(root, "diff-files", "--name-only", "--ignore-submodules", "-z"))
        untracked = records(git(root, "ls-files", "--others", "--exclude-standard", "-z"))
        self._touched = {*filter(scope.holds, touched), *filter(scope.holds_untracked, untracked)}
        files = []
        for name in sorted(self._touched):
            known = stored.pop(name, "")
            with suppress(OSError):
                # Git counts a file as deleted once a folder above it is a symlink.
                if (root / name).parent.resolve() != (root / name).parent:
                    continue
                mode = (root / name).lstat().st_mode
                if stat.S_ISLNK(mode):
                    stored[name] = blob_id(os.fsencode((root / name).readlink()), known) + LINK
                elif stat.S_ISREG(mode):
                    files.append(name)
        super().__init__(stored | hash_files(root, files), read_file, scope)

    def read(self, path: str) -> bytes:
        """Return a file's bytes from disk, with git's conversions of encoding and line ends undone.

        An unmodified file that is not on disk, as in a sparse checkout, is read from git's store.
        """
        name, version = self.stored_names[path], self.versions[path]
        if version.endswith(LINK):
            return super().read(path)
        try:
            data = read_note_bytes(f"{self._root}/{name}")
        except InputError:
            if name in self._touched:
                raise
            # A sparse checkout leaves files off the disk.
            return super().read(path)
        # Most files are stored as they are, and git need not be asked about them.
        if blob_id(data, version) != version:
            data = self._filters.content_of(name, data)
        if b"\r\n" in data and blob_id(unix := data.replace(b"\r\n", b"\n"), version) == version:
            # Git converts this file's line ends as it stores it, so they are no change.
            return unix
        return data


def staged_versions(root: Path) -> dict[str, str]:
    """Map each path in git's index to its blob id, with the suffix `LINK` for a symlink.

    Submodules are left out. So are files added with `git add -N`: the index lists them as empty,
    and a commit omits them.
    """
    versions = parse_versions(git(root, "ls-files", "--stage", "-z"), id_column=1)
    any_version = next(iter(versions.values()), "")
    blank = blob_id(b"", any_version)
    if blank not in versions.values():
        return versions
    no_tree = line(git(root, "hash-object", "-t", "tree", "--stdin"))
    listing = ("diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", no_tree)
    added = set(records(git(root, *listing)))
    return {
        name: version for name, version in versions.items() if version != blank or name in added
    }


def not_checked_out(root: Path) -> dict[str, str]:
    """Map each path that a sparse checkout skips, and each uninitialised submodule, to its git id.

    A submodule's id gets the suffix `LINK`, so that it is treated like a symlink and not as a file.
    """
    listing = b"\0" + git(root, "ls-files", "-t", "--stage", "-z")
    versions = {}
    for mode, version, name in re.findall(
        rb"\0(?:S|. (?=160000))\s?(\d+) (\w+) \d\t([^\0]*)", listing
    ):
        if not os.path.lexists(root / (path := os.fsdecode(name)) / ".git"):
            versions[path] = (
                file_version(mode.decode(), version.decode()) or version.decode() + LINK
            )
    return versions


def parse_versions(listing: bytes, id_column: int) -> dict[str, str]:
    """Parse the `-z` output of `git ls-tree` or `git ls-files --stage` into blob ids by path.

    `id_column` is the index of the column with the id. A symlink's id gets the suffix `LINK`, and
    submodules are left out.
    """
    versions = {}
    for record in records(listing):
        header, _, name = record.partition("\t")
        columns = header.split()
        if version := file_version(columns[0], columns[id_column]):
            versions[name] = version
    return versions


def file_version(mode: str, object_id: str) -> str | None:
    """Return the `object_id` of a git tree or index entry, with a suffix if it is a symlink.

    The suffix, `LINK`, tells a symlink from a file with the same bytes. Return None if `mode` is
    that of a submodule or of an absent file.
    """
    if mode in (_ABSENT, _SUBMODULE):
        return None
    return object_id + LINK if mode == _SYMLINK else object_id


def hash_files(root: Path, names: list[str], *, write: bool = False) -> dict[str, str]:
    """Map each file in `names` to the blob id that git would give it, after git's filters.

    With `write`, the blobs are stored too. A file that cannot be read gets the id "unreadable".
    """
    versions: dict[str, str] = {}
    options = ["-w"] if write else []
    while len(versions) < len(names):
        pending = names[len(versions) :]
        listing = b"".join(_quoted(name) + b"\n" for name in pending)
        done = try_git(root, "hash-object", *options, "--stdin-paths", stdin=listing)
        ids = done.stdout.decode().split()
        # Git stops at a file that it cannot read. That file then counts as changed.
        versions |= zip(pending, [*ids, "unreadable"], strict=False)
    return versions


def _quoted(name: str) -> bytes:
    """Return a file name in C-style quotes, as `git hash-object --stdin-paths` reads it."""
    escaped = os.fsencode(name).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'"' + escaped.replace(b"\n", b"\\n") + b'"'


def blob_id(data: bytes, like: str) -> str:
    """Compute git's blob id for `data` without running git.

    `like` is any id from the same repository, whose length selects SHA-1 or SHA-256.
    """
    algorithm = hashlib.sha256 if len(like.removesuffix(LINK)) == 64 else hashlib.sha1
    return algorithm(b"blob %d\0" % len(data) + data).hexdigest()
