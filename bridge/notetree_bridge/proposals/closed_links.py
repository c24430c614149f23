"""Count the links in closed folders that a proposal would break."""

from collections.abc import Sequence

from notetree.diff.model import DiffWarning, WarningCode
from notetree.text.lines import counted
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.proposals.content import sides_of
from notetree_bridge.search.closed_notes import ClosedNotes
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import FileEdit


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
            "change; after approving, run `notetree check --fix` in the vault, or else make the "
            "move yourself with `notetree mv`"
        )
        return DiffWarning(WarningCode.CLOSED_LINKS, first.name, message)
    return None
