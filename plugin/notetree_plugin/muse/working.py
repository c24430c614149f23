"""The working tree as Muse would list it, for reading without Muse.

Whatever commits the whole tree, or deletes from it, uses Muse's own walker instead.
"""

import tomllib
from collections.abc import Callable, Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from notetree.errors import NotetreeError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import invalid_settings, read_note_bytes
from notetree_plugin.disk.folder import content_version, walk_files
from notetree_plugin.disk.stored import StoredSnapshot
from notetree_plugin.muse.store import Manifest, Store, object_id

# Dot-files and dot-folders are outside every scope, so they need no rule here.
_SKIPPED_FOLDERS = {"build", "dist", "node_modules", "__pycache__", "venv", "htmlcov"}
_ALWAYS_IGNORED = ["*.pem", "*.key", "*.p12", "*.pfx", "Thumbs.db"]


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
    is_tracked, cached = tracking_rule(store), _cached_hashes(store)

    def enters(folder: str) -> bool:
        return scope.holds(folder) and folder.split("/")[-2] not in _SKIPPED_FOLDERS

    manifest = {}
    for path in walk_files(store.root, enters):
        file = store.root / path
        if scope.holds(path) and not file.is_symlink() and is_tracked(path):
            status, known = file.stat(), cached.get(path)
            stamp = isinstance(known, dict) and (known.get("mtime"), known.get("size"))
            is_known = known and stamp == (status.st_mtime, status.st_size)
            manifest[path] = (
                str(known.get("object_hash")) if known and is_known else content_version(file)
            )
    return manifest


def tracking_rule(store: Store) -> Callable[[str], bool]:
    patterns = _ALWAYS_IGNORED + _ignore_patterns(store)
    return lambda path: (
        not (_SKIPPED_FOLDERS & {*path.split("/")[:-1]} or _is_ignored(path, patterns))
    )


def _cached_hashes(store: Store) -> dict[str, Any]:
    """Muse's own cache spares hashing every attachment. Without it, we hash."""
    try:
        cache = store.read_json("stat_cache.json", "cache")
        return dict(cache["entries"]) if cache["version"] == 1 else {}
    except (NotetreeError, LookupError, TypeError, ValueError):
        return {}


def _ignore_patterns(store: Store) -> list[str]:
    path = store.root / ".museignore"
    try:
        tables = tomllib.loads(read_note_bytes(path).decode("utf-8-sig")) if path.exists() else {}
        sections = (tables.get("global", {}), tables.get("domain", {}).get(store.domain(), {}))
        return [str(pattern) for section in sections for pattern in section.get("patterns", [])]
    except (ValueError, AttributeError, TypeError) as error:
        problem = f"it must be TOML with lists of patterns ({error})"
        raise invalid_settings(Path(path.name), problem) from None


def _is_ignored(path: str, patterns: list[str]) -> bool:
    """The last pattern that fits decides, and one that starts with `!` brings a file back."""
    pure = PurePosixPath(path)
    fitting = (rule for rule in reversed(patterns) if _fits(pure, rule.removeprefix("!")))
    return not next(fitting, "!").startswith("!")


def _fits(path: PurePosixPath, pattern: str) -> bool:
    if pattern.endswith("/"):
        return str(path).startswith(pattern) or _fits(path, pattern.rstrip("/") + "/*")
    if pattern.startswith("/"):
        return fnmatch(str(path), pattern[1:])
    if "/" not in pattern:
        return fnmatch(path.name, pattern)
    return any(path.match(form) for form in {pattern, pattern.removeprefix("**/")})
