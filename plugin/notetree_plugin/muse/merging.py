"""Merge three Muse manifests (maps of path to blob id) with notetree's merge of vaults."""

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
    """The result of a three-way merge of file trees.

    `manifest` has each path's blob id, and every blob has been stored, even if it has conflict
    markers. `vault` has each file's outcome. `applied` maps each path that a rule in
    `.museattributes` decided to that rule's merge strategy.
    """

    manifest: Manifest
    vault: VaultMerge
    applied: dict[str, str]

    @property
    def conflicts(self) -> dict[str, str]:
        """Map each conflicted path to a one-line summary, which quotes none of the file's text."""
        outcomes = self.vault.outcomes.items()
        return {
            p: outcome_summary(outcome, quotes=False)
            for p, outcome in outcomes
            if not outcome.is_clean
        }

    def left_out(
        self, store: Store, paths: Iterable[str]
    ) -> tuple[dict[str, str], dict[str, bytes]]:
        """Return (messages, contents) for those `paths` where the merge kept only one side's file.

        Both are keyed by path: a message for the user, and the bytes of the other side's file,
        which the caller should save.
        """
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
    """Return `manifests` without the per-device Obsidian files that a side stopped tracking.

    Those are the workspace and plugin data. They then stay untracked, with no conflict, even if the
    other side changed them.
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
    """Merge three file trees (base, ours and theirs, as blob ids by path), and store the new blobs.

    The working tree is not touched. `strategies` gives the per-path merge rules of
    `.museattributes`, and `answers` a person's choices for conflicts, by path.
    """
    snapshots = Sides[Snapshot](*(StoredSnapshot(m, store.read_file, None) for m in manifests))
    merger = StrategyMerger(strategies)

    def is_changed(path: str) -> bool:
        """Return whether either side added, changed or deleted the file at `path`."""
        return len({manifest.get(path) for manifest in manifests}) > 1

    options = options._replace(
        template_for=partial(read_template, store.root, is_changed),
        may_link=LinkGuard(store.root).may_link,
    )
    dialect = merge_dialect(store.root, manifests.ours)
    vault = merge_vault(
        snapshots, options, merger, merger.has_rule, dialect=dialect, answers=answers
    )
    manifest = {
        path: content if isinstance(content, str) else store.write_blob(content)
        for path, content in vault.files.items()
    }
    return MergedTree(manifest, vault, merger.applied)
