"""Notice notes that are kept under Muse's `code` domain, whose merge drops edits to them."""

from collections.abc import Iterable
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.formats.format import Finding, Severity
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.parse import is_note_path
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.folder import walk_files
from notetree_plugin.links.checking import CODE_DOMAIN
from notetree_plugin.muse.store import DOMAIN, Store
from notetree_plugin.settings.local import VAULT_SIGNS

_MESSAGE = (
    "these notes have Muse's domain 'code', whose merge can drop one side's edits without a "
    f'conflict; set "domain" to "{DOMAIN}" in .muse/repo.json'
)
_VISIBLE = FileFilter(("node_modules",))


def domain_warning(root: Path) -> Finding | None:
    try:
        store = Store(root)
        if store.domain() != "code":
            return None
        paths = store.manifest(store.head()) or walk_files(root, _VISIBLE.holds)
    except NotetreeError:
        # There is no repository that we can read. The commands that need one say why.
        return None
    return Finding(CODE_DOMAIN, Severity.WARNING, _MESSAGE) if _is_vault(root, paths) else None


def _is_vault(root: Path, paths: Iterable[str]) -> bool:
    """A program with a README is none: it is marked as a vault, or is mostly notes."""
    if any((root / sign).exists() for sign in VAULT_SIGNS if not sign.startswith(".muse/")):
        return True
    written = [path for path in paths if _VISIBLE.holds(path) and not ATTACHMENT.search(path)]
    return sum(map(is_note_path, written)) * 2 > len(written)
