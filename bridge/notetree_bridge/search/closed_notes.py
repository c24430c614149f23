"""Look into the closed folders. No name or text from there may reach a caller."""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path

from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.text.words import nfc
from notetree.vault.change import lines_of
from notetree_bridge.search.index import TICK_SECONDS
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import IS_WINDOWS, Vault, on_disk

_REMEMBERED_FOLDERS = 20_000


def share_kept(lines: Collection[str], others: Collection[str]) -> float:
    """Return how much of some lines' text is among the `others`, from 0 to 1."""
    whole = sum(map(len, lines))
    return sum(len(line) for line in lines if line in others) / whole if whole else 1


class ClosedNotes:
    """The files that a vault's settings close, for one request. Nothing is read until asked."""

    def __init__(self, vault: Vault) -> None:
        self._vault, self.whole_vault = vault, vault.without_closed_folders()
        self._lines, self._changed_ms = cache(self._read_lines), cache(self._last_change_ms)

    @cached_property
    def paths(self) -> set[str]:
        """The closed files. A folder that cannot be listed is passed over."""
        found, pending = set[str](), [""]
        while pending:
            folder = self._vault.root / (prefix := pending.pop())
            with suppress(OSError):
                status = folder.stat()
                # Two changes within one tick of the disk's clock leave the same times.
                is_settled = max(status.st_mtime, status.st_ctime) < time.time() - TICK_SECONDS
                signature = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
                listed = _listing if is_settled else _listing.__wrapped__
                folders, files = listed(folder, prefix, self._vault.scope, signature)
                pending += filter(self.whole_vault.scope.holds, folders)
                found.update(filter(self.whole_vault.scope.holds, files))
        return found

    def have_more_of(self, text: bytes | None, heir: bytes, changed_since_ms: int) -> bool:
        """Say whether a closed note has most of a `text`, and more of it than its open `heir` has.

        Then the note was moved there, and its heir only took the name. A closed note that has not
        changed since the given time is left out, as it may be the template of the text.
        """
        lines = lines_of(text)
        kept = share_kept(lines, lines_of(heir))
        return kept < 1 and any(
            share_kept(lines, self._lines(path)) > max(kept, 0.5)
            for path in self.paths
            if is_document_path(path) and self._changed_ms(path) >= changed_since_ms
        )

    def _read_lines(self, path: str) -> set[str]:
        with suppress(InputError):
            return {*lines_of(self.whole_vault.for_path(path).read_for_writing(path)[1])}
        return set()

    def _last_change_ms(self, path: str) -> float:
        """Return when a path, or a folder above it, was last written or moved. It may be too late.

        No program can set this time back. Windows does not keep it, so there all counts as new.
        """
        folder = path.rpartition("/")[0]
        with suppress(OSError):
            own = (
                math.inf if IS_WINDOWS else on_disk(self._vault.root, path).lstat().st_ctime * 1000
            )
            return max(own, self._changed_ms(folder)) if folder else own
        return math.inf


@lru_cache(_REMEMBERED_FOLDERS)
def _listing(
    folder: Path, prefix: str, scope: FileFilter, _signature: object
) -> tuple[list[str], list[str]]:
    """Return the paths of a folder's subfolders, and of its closed files. They start with `prefix`.

    It is remembered, so that a review does not list every file of a large vault.
    """
    with os.scandir(folder) as entries:
        is_folder = {prefix + one.name: one.is_dir(follow_symlinks=False) for one in entries}
    closed = [nfc(path) for path in is_folder if not is_folder[path] and scope.ignores(path)]
    return [f"{path}/" for path in is_folder if is_folder[path]], closed
