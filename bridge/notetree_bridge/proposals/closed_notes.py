"""Look into the closed folders: for a note that was moved there, and for links that would break.

No name or text from there may reach a caller.
"""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

from notetree.diff.model import DiffWarning, WarningCode
from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.text.lines import counted
from notetree.text.words import nfc
from notetree.vault.change import lines_of
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.proposals.content import sides_of
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.folder import walk_files
from notetree_plugin.disk.vault import IS_WINDOWS, Vault, on_disk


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
        lines = lines_of(text).keys()
        whole, kept = (sum(map(len, some)) for some in (lines, lines & lines_of(heir).keys()))
        return kept < whole and any(
            sum(map(len, lines & self._lines(path))) > max(kept, whole / 2)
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


def closed_links_warning(index: VaultIndex, edits: Sequence[FileEdit]) -> DiffWarning | None:
    """Return a warning with the number of links in closed folders that some edits would break."""
    near, sides, notes = Neighbourhood(index), sides_of(edits), ClosedNotes(index.vault)

    def targets(path: str | None, data: bytes | None) -> set[object]:
        """Return the path, titles and anchors that a link can name in one version of a file."""
        scan = near.scanner.scan(near.snapshot({}, {path: data}), path) if path and data else None
        names = (*scan.titles, *(one.name for one in scan.anchors)) if scan else ()
        return {(path, name) for name in (None, *names) if path}

    losing = (e for e in edits if targets(e.old_path, e.base) - targets(e.path, e.proposed))
    if not ((first := next(losing, None)) and (closed := notes.paths)):
        return None
    files = near.around(*sides, has_backlinks=False).files | dict.fromkeys(closed, "other")
    old, new = (PartialSnapshot(notes.whole_vault, files, side) for side in sides)
    warnings = diff_vault(old, new, links=LinkContext(Scanner(index.dialect))).warnings
    if count := sum(one.code == WarningCode.BROKEN_LINK and one.path in closed for one in warnings):
        message = (
            f"this proposal breaks {counted(count, 'link')} in closed folders, which it cannot "
            "change; to repair the links to what moved, approve it and run `notetree check --fix` "
            "in the vault"
        )
        return DiffWarning(WarningCode.CLOSED_LINKS, first.name, message)
    return None
