"""Look into the closed folders on a reviewer's behalf. Only counts come out of here."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from notetree.diff.model import DiffWarning, WarningCode
from notetree.text.lines import counted
from notetree.text.words import nfc
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.proposals.content import sides_of
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.vault import Vault


def closed_files(vault: Vault) -> Iterator[str]:
    """Yield the path of each file that the settings close. Dot-files are no part of a vault."""
    belongs = vault.without_closed_folders().scope.holds
    for parent, folders, names in os.walk(vault.root):
        folders[:] = filter(belongs, folders)
        folder = Path(parent).relative_to(vault.root).as_posix()
        paths = (name if folder == "." else f"{folder}/{name}" for name in names)
        yield from (nfc(path) for path in paths if vault.scope.ignores(path) and belongs(path))


def closed_links_warning(index: VaultIndex, edits: Sequence[FileEdit]) -> DiffWarning | None:
    """Return a warning with the number of links in closed folders that some edits would break."""
    near, sides = Neighbourhood(index), sides_of(edits)

    def targets(path: str | None, data: bytes | None) -> set[object]:
        """Return all by which a link can name one version of a file."""
        scan = near.scanner.scan(near.snapshot({}, {path: data}), path) if path and data else None
        names = (*scan.titles, *(one.name for one in scan.anchors)) if scan else ()
        return {(path, name) for name in (None, *names) if path}

    losing = (e for e in edits if targets(e.old_path, e.base) - targets(e.path, e.proposed))
    if not ((first := next(losing, None)) and (closed := {*closed_files(index.vault)})):
        return None
    files = near.around(*sides, has_backlinks=False).files | dict.fromkeys(closed, "other")
    whole = index.vault.without_closed_folders()
    old, new = (PartialSnapshot(whole, files, side) for side in sides)
    warnings = diff_vault(old, new, links=LinkContext(Scanner(index.dialect))).warnings
    if count := sum(one.code == WarningCode.BROKEN_LINK and one.path in closed for one in warnings):
        message = (
            f"this proposal breaks {counted(count, 'link')} in closed folders, which it cannot "
            "change; to repair the links to what moved, approve it and run `notetree check --fix` "
            "in the vault"
        )
        return DiffWarning(WarningCode.CLOSED_LINKS, first.name, message)
    return None
