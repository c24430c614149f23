"""Look into the closed folders. No name or text from there may reach a caller."""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property

from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.text.words import nfc
from notetree.vault.change import lines_of
from notetree_plugin.disk.folder import walk_files
from notetree_plugin.disk.vault import IS_WINDOWS, Vault, on_disk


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
        paths = map(nfc, walk_files(self._vault.root, self._can_enter))
        return {
            p for p in paths if self._vault.scope.ignores(p) and self.whole_vault.scope.holds(p)
        }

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

    def _can_enter(self, folder: str) -> bool:
        is_listable = os.access(self._vault.root / folder, os.R_OK | os.X_OK)
        return is_listable and self.whole_vault.scope.holds(folder)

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
