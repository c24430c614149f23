"""The working tree as Muse would list it, for reading without Muse.

Whatever commits the whole tree, or deletes from it, uses Muse's own walker instead.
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
    """Files that need not be in the store yet, and are then read from the working tree."""

    def __init__(self, store: Store, manifest: Mapping[str, str], scope: FileFilter | None) -> None:
        super().__init__(manifest, store.read_file, scope)
        self._store = store

    def read(self, path: str) -> bytes:
        file, version = self._store.root / self.stored_names[path], self.versions[path]
        if version.startswith("unreadable"):
            return read_note_bytes(file)
        is_unstored = not self._store.blob_path(version).exists() and file.is_file()
        if is_unstored and object_id(data := read_note_bytes(file)) == version:
            return data
        return super().read(path)


def working_manifest(store: Store, scope: FileFilter) -> Manifest:
    """Return the id of each file on disk. Muse has no index, so a dot-file must be in HEAD."""
    is_tracked, cached = tracking_rule(store), _cached_hashes(store)

    @cache
    def committed() -> set[str]:
        dotted = [*filter(is_dotted, store.manifest(store.head()))]
        return {*dotted, *(f"{above}/" for path in dotted for above in PurePosixPath(path).parents)}

    def holds(path: str) -> bool:
        return scope.holds_untracked(path) or (scope.holds(path) and path in committed())

    def enters(folder: str) -> bool:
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
    is_ignored = ignore_rule(store.root, store.domain())
    return lambda path: not (SKIPPED_FOLDERS & {*path.split("/")[:-1]} or is_ignored(path))


def _cached_hashes(store: Store) -> dict[str, Any]:
    """Muse's own cache spares hashing every attachment. Without it, we hash."""
    try:
        stored = store.read_json("stat_cache.json", "cache")
        return dict(stored["entries"]) if stored["version"] == 1 else {}
    except (NotetreeError, LookupError, TypeError, ValueError):
        return {}
