"""The vaults of a self-hosted server, each with its closed folders and its index.

This imports neither the web framework nor the store, so that indexing can start while those load.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import permutations
from pathlib import Path

from notetree.errors import NotetreeError, SettingsError
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.settings import ServerSettings
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault
from notetree_plugin.settings.local import load_settings
from notetree_plugin.settings.merging import load_merge_options


class ServedVaults:
    """The vaults of a self-hosted server and their search indexes, each in a dict by vault id."""

    def __init__(self, settings: ServerSettings, roots: Mapping[str, Path]) -> None:
        """Open the vault in each of `roots`, without reading any note yet.

        Raise `SettingsError` if a vault's settings are invalid or one vault lies inside another.
        """
        self.vaults = {
            vault_id: Vault(root, _closed_folders_filter(root)) for vault_id, root in roots.items()
        }
        for inner, outer in permutations(self.vaults, 2):
            if self.vaults[inner].root.is_relative_to(self.vaults[outer].root):
                raise SettingsError(
                    f"the vault '{inner}' lies within '{outer}', whose readers would see it"
                )
        for root in roots.values():
            load_merge_options(root)
        data = settings.data_folder(roots.values())
        self.indexes = {name: VaultIndex(vault, data) for name, vault in self.vaults.items()}
        # An empty folder may be a volume that is not mounted yet, so its settings are read later.
        self._empty = {name for name, vault in self.vaults.items() if not vault.count_entries(1)}

    def close(self) -> None:
        for index in self.indexes.values():
            index.close()

    def notice_mount(self, vault_id: str) -> None:
        """Load which folders a vault hides from agents, if it started empty and now has files.

        The empty folder may have been a volume that was not mounted yet.
        """
        if vault_id in self._empty and (vault := self.vaults[vault_id]).count_entries(1):
            vault.scope = _closed_folders_filter(vault.root)
            self._empty.discard(vault_id)

    def index_some(self, vault_id: str) -> bool:
        """Do one short step of updating a vault's search index. Return False if no work is left."""
        self.notice_mount(vault_id)
        return self.indexes[vault_id].work()

    @contextmanager
    def indexing(self) -> Iterator[None]:
        """Build the search indexes in a background thread for the duration of a `with` block."""
        has_ended = threading.Event()

        def build() -> None:
            """Index each vault in turn, until all are done or the thread is told to stop."""
            for vault_id in self.vaults:
                # The running server meets the same failure, and reports it.
                with suppress(NotetreeError, OSError):
                    while not has_ended.is_set() and self.index_some(vault_id):
                        pass

        (thread := threading.Thread(target=build)).start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()


def _closed_folders_filter(root: Path) -> FileFilter:
    """Return a path filter that excludes the folders which the vault `root` hides from agents."""
    return FileFilter(load_settings(root).closed_folders)
