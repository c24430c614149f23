"""List and read the working tree as Muse would, without needing Muse.

This is only for reading. Code that commits the whole tree, or deletes from it, uses Muse's own
walker.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from notetree.errors import NotetreeError
from notetree.paths import is_dotted
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.snapshots import StoredSnapshot, content_version, walk_files
from notetree_plugin.muse.store import Manifest, Store, object_id
from notetree_plugin.settings.museignore import ignore_rule

# Muse enters no folder with one of these names, whatever `.museignore` says.
SKIPPED_FOLDERS = {
    *("build", "dist", "node_modules", "__pycache__", "venv", "htmlcov", ".muse", ".git", ".venv"),
    *(".tox", ".nox", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".coverage"),
}


class DiskSnapshot(StoredSnapshot):
    """A set of files with known blob ids, each read from disk if its blob is not stored yet."""

    def __init__(self, store: Store, manifest: Mapping[str, str], scope: FileFilter | None) -> None:
        super().__init__(manifest, store.read_file, scope)
        self._store = store

    def read(self, path: str) -> bytes:
        """Return the bytes that the working file `path` had when this snapshot was taken.

        They come from the repository's stored blobs, or from the disk if they are not stored.
        """
        file, version = self._store.root / self.stored_names[path], self.versions[path]
        if version.startswith("unreadable"):
            return read_note_bytes(file)
        is_unstored = not self._store.blob_path(version).exists() and file.is_file()
        if is_unstored and object_id(data := read_note_bytes(file)) == version:
            return data
        return super().read(path)


def working_manifest(store: Store, scope: FileFilter) -> Manifest:
    """Return the blob id, by path, of each file on disk in `scope` that a commit would include.

    This is for Muse, a git-like tool with no index, so a dot-file counts only if HEAD has it.
    Ignored files and symlinks are left out.
    """
    is_tracked, cached = tracking_rule(store), _cached_hashes(store)

    @cache
    def committed() -> set[str]:
        """Return HEAD's paths that have a name starting with a dot, and all folders above them.

        For example, `.obsidian/app.json` and `.obsidian/`.
        """
        dotted = [*filter(is_dotted, store.manifest(store.head()))]
        return {*dotted, *(f"{above}/" for path in dotted for above in PurePosixPath(path).parents)}

    def holds(path: str) -> bool:
        """Return whether the file `path` on disk belongs to the vault, by the filter `scope`.

        A dot-file, or a file in a dot-folder, must also be committed in HEAD.
        """
        return scope.holds_untracked(path) or (scope.holds(path) and path in committed())

    def enters(folder: str) -> bool:
        """Return whether to search `folder` for files: it is in the vault and not a skipped one."""
        return holds(folder) and folder.split("/")[-2] not in SKIPPED_FOLDERS

    manifest = {}
    for path in walk_files(store.root, enters):
        file = store.root / path
        if holds(path) and not file.is_symlink() and is_tracked(path):
            status, known = file.stat(), cached.get(path)
            stamp = status.st_mtime, status.st_size
            if isinstance(known, dict) and (known.get("mtime"), known.get("size")) == stamp:
                manifest[path] = str(known.get("object_hash"))
            else:
                manifest[path] = content_version(file)
    return manifest


def tracking_rule(store: Store) -> Callable[[str], bool]:
    """Return a function that says whether Muse, a git-like tool, would track a path.

    Muse does not if the path is ignored, or is in a folder that it always skips.
    """
    is_ignored = ignore_rule(store.root, store.domain())
    return lambda path: not (SKIPPED_FOLDERS & {*path.split("/")[:-1]} or is_ignored(path))


def _cached_hashes(store: Store) -> dict[str, Any]:
    """Return the repository's cache of file hashes: each path's `mtime`, `size` and `object_hash`.

    It saves hashing every attachment. The result is empty if the cache is missing or unusable.
    """
    try:
        stored = store.read_json("stat_cache.json", "cache")
        return dict(stored["entries"]) if stored["version"] == 1 else {}
    except (NotetreeError, LookupError, TypeError, ValueError):
        return {}
