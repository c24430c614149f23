"""Name the places that a move leaves unrepaired."""

import os
from collections.abc import Iterator

from notetree.vault.change import Change
from notetree_plugin.links.linked_vault import LinkedVault


def remarks_on_move(vault: LinkedVault, change: Change) -> Iterator[str]:
    """Yield a line for each file that may still name what `change` moves."""
    dialect = vault.scanner.dialect
    old_paths = [os.fsencode(path.removeprefix(dialect.site)) for path in change.renames]
    for path in vault.current.versions:
        scan = vault.scanner.scan(vault.current, path)
        for finding in scan.findings if scan else ():
            if finding.code == "unreadable-note":
                yield f"any links in {path} are not repaired: {finding.message}"
        if path in dialect.signs and any(old in vault.current.read(path) for old in old_paths):
            yield f"{path} names the old path, and is not repaired"
