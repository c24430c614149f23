"""Merge three of Muse's manifests."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from notetree.merge.answers import Answer
from notetree.merge.options import MergeOptions
from notetree.render.merge_summary import SET_ASIDE, outcome_summary
from notetree.threeway import Sides
from notetree.vault.merge import VaultMerge, merge_vault
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import read_file
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.journal.guards import LinkGuard
from notetree_plugin.muse.host import Strategies
from notetree_plugin.muse.store import Manifest, Store
from notetree_plugin.muse.strategies import StrategyMerger
from notetree_plugin.settings.dialect import merge_dialect
from notetree_plugin.settings.museignore import unshared_rule
from notetree_plugin.settings.templates import read_template


class MergedTree(NamedTuple):
    """Each blob of `manifest` is in the store, those with conflict markers too."""

    manifest: Manifest
    vault: VaultMerge
    applied: dict[str, str]

    @property
    def conflicts(self) -> dict[str, str]:
        outcomes = self.vault.outcomes.items()
        return {p: outcome_summary(one, quotes=False) for p, one in outcomes if not one.is_clean}

    def left_out(
        self, store: Store, paths: Iterable[str]
    ) -> tuple[dict[str, str], dict[str, bytes]]:
        """Return a line for each path whose outcome leaves a version out, and those versions."""
        lines, versions = {}, {}
        for path in paths:
            outcome = self.vault.outcomes.get(path)
            if outcome and outcome.left_out:
                lines[path] = outcome_summary(outcome)
                if blob := self.vault.sources[path].versions[outcome.left_out]:
                    versions[path] = read_file(store.blob_path(blob))
                    lines[path] += f"; {SET_ASIDE}"
        return lines, versions


def without_dropped_unshared(store: Store, manifests: Sides[Manifest]) -> Sides[Manifest]:
    """Return the manifests without Obsidian's unshared files that a side has stopped tracking.

    Such a file stays untracked, with no conflict, even if the other side has changed it.
    """
    dropped = manifests.base.keys() - (manifests.ours.keys() & manifests.theirs.keys())
    gone = set(filter(unshared_rule(store.root, store.domain()), dropped))
    return Sides(*({p: blob for p, blob in side.items() if p not in gone} for side in manifests))


def merge_manifests(
    store: Store,
    strategies: Strategies,
    manifests: Sides[Manifest],
    options: MergeOptions,
    answers: Mapping[str, Sequence[Answer]] | None = None,
) -> MergedTree:
    snapshots = Sides[Snapshot](*(StoredSnapshot(m, store.read_file, None) for m in manifests))
    settle = StrategyMerger(strategies)

    def is_changed(path: str) -> bool:
        return len({manifest.get(path) for manifest in manifests}) > 1

    options = options._replace(
        template_for=partial(read_template, store.root, is_changed),
        may_link=LinkGuard(store.root).may_link,
    )
    dialect = merge_dialect(store.root, manifests.ours)
    vault = merge_vault(
        snapshots, options, settle, settle.has_rule, dialect=dialect, answers=answers
    )
    manifest = {
        path: content if isinstance(content, str) else store.write_blob(content)
        for path, content in vault.files.items()
    }
    return MergedTree(manifest, vault, settle.applied)
