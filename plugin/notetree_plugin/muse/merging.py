"""Merge three of Muse's manifests."""

from typing import NamedTuple

from notetree.merge.markers import Markers
from notetree.threeway import Sides
from notetree.vault.correspondence import Snapshot
from notetree.vault.merge import VaultMerge, merge_vault
from notetree_plugin.merge_settings import load_field_rules
from notetree_plugin.muse.host import Strategies
from notetree_plugin.muse.store import Manifest, Store
from notetree_plugin.muse.strategies import Settler
from notetree_plugin.stored import StoredSnapshot


class MergedTree(NamedTuple):
    """Each blob of `manifest` is in the store, those with conflict markers too."""

    manifest: Manifest
    outcome: VaultMerge
    applied: dict[str, str]


def merge_manifests(
    store: Store, strategies: Strategies, manifests: Sides[Manifest], markers: Markers | None = None
) -> MergedTree:
    snapshots = Sides[Snapshot](*(StoredSnapshot(m, store.read_blob, None) for m in manifests))
    settle = Settler(strategies, markers or Markers(), load_field_rules(store.root))
    outcome = merge_vault(snapshots, settle)
    manifest = {
        path: content if isinstance(content, str) else store.write_blob(content)
        for path, content in outcome.files.items()
    }
    return MergedTree(manifest, outcome, settle.applied)
