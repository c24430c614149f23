"""The `knowtation` domain: the plugin with the six methods that Muse calls.

Muse calls the methods, and reads the fields of the reports, by name.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from notetree.errors import RepositoryError
from notetree.threeway import Sides
from notetree.tree.node import OURS
from notetree.vault.correspondence import find_renames
from notetree_plugin.journal.entries import Journal
from notetree_plugin.muse.delta import compare, delta, stored_delta, whole_files
from notetree_plugin.muse.host import Host
from notetree_plugin.muse.merging import merge_manifests, without_dropped_unshared
from notetree_plugin.muse.schema import schema
from notetree_plugin.muse.store import DOMAIN, Manifest, Store, find_root
from notetree_plugin.muse.working import DiskSnapshot
from notetree_plugin.settings.merging import load_merge_options

# Muse's snapshot of a tree: `{"files": manifest, "domain": name}`.
State = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class MergeReport:
    """A merge's files and conflicted paths, as the Muse version control system expects them."""

    merged: State
    conflicts: list[str]
    applied_strategies: dict[str, str]
    # Muse copies these three when it reuses a recorded resolution.
    dimension_reports: dict[str, dict[str, str]] = field(default_factory=dict)
    op_log: list[object] = field(default_factory=list)
    conflict_records: list[object] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        """Return whether the merge had no conflicts."""
        return not self.conflicts


@dataclass(frozen=True, slots=True)
class DriftReport:
    """How the working tree differs from a commit, for Muse version control's `status`."""

    has_drift: bool
    summary: str
    delta: dict[str, Any]


class KnowtationPlugin:
    """Our plugin for Muse, a version control system, which diffs and merges notes by structure.

    `device` is the side of a merge, `OURS` or `THEIRS`, that has this machine's edits. `warn` is
    called with a message for each file of which a merge left out one side's version.
    """

    def __init__(
        self, host: Host, device: int = OURS, warn: Callable[[str], None] = lambda _line: None
    ) -> None:
        self._host, self._device, self._warn = host, device, warn

    def snapshot(self, live_state: Path | State) -> State:
        """Return a snapshot of the working tree at `live_state`, for Muse version control.

        A snapshot is a dict that holds the blob id of each path. If `live_state` is a snapshot
        already, return it unchanged. It has every file that Muse itself lists, since Muse deletes
        the files that a snapshot lacks.
        """
        return _state(self._host.walk(live_state)) if isinstance(live_state, Path) else live_state

    def diff(self, base: State, target: State, *, repo_root: Path | None = None) -> dict[str, Any]:
        """Return the changes from the snapshot `base` to `target`, as a dict that lists operations.

        The format is that of Muse, a version control system. With `repo_root`, notes are compared
        section by section. Without it, only whole files are listed.
        """
        old, new = base["files"], target["files"]
        if repo_root is None:
            # Checkout writes files by these operations, and understands only the plain ones.
            return delta(whole_files(old, new, {}), old, new)
        return stored_delta(compare(Store(repo_root), old, new), old, new)

    def merge(
        self, base: State, left: State, right: State, *, repo_root: Path | None = None
    ) -> MergeReport:
        """Merge `left` (ours) and `right` (theirs), and return the merged files and conflicts.

        `repo_root` defaults to the Muse repository around the working directory. If a clean merge
        leaves out a version of a file, that version is saved in the journal and the user is told.
        """
        if (root := repo_root or find_root(Path.cwd())) is None:
            raise RepositoryError("a merge needs a Muse repository to read")
        store, options = Store(root), load_merge_options(root)._replace(device=self._device)
        manifests = without_dropped_unshared(
            store, Sides(base["files"], left["files"], right["files"])
        )
        merged = merge_manifests(store, self._host.strategies(root), manifests, options)
        # A conflicted merge writes nothing until `notetree solve`, which then reports what is left
        # out.
        lines, versions = merged.left_out(store, () if merged.conflicts else merged.vault.outcomes)
        if versions:
            show = f"notetree undo --show {Journal(root).set_aside(versions, lines).number}"
            lines |= {path: f"{lines[path]}: {show} {shlex.quote(path)}" for path in versions}
        for path, line in lines.items():
            self._warn(f"{path}: {line}")
        return MergeReport(_state(merged.manifest), sorted(merged.conflicts), merged.applied)

    def drift(self, committed: State, live: Path | State) -> DriftReport:
        """Return which files differ between `committed` and `live`, usually the working tree."""
        old, new = committed["files"], self.snapshot(live)["files"]
        renames = find_renames(*_snapshots(live, old, new)) if isinstance(live, Path) else {}
        found = delta(whole_files(old, new, renames), old, new)
        return DriftReport(bool(found["ops"]), found["summary"], found)

    def apply(self, delta: Mapping[str, Any], live_state: Path | State) -> Path | State:
        """Return the snapshot `live_state` with the file operations of `delta` applied.

        If `live_state` is the working tree's path, it is returned unchanged: the caller, the Muse
        version control system, writes those files itself.
        """
        if isinstance(live_state, Path):
            return live_state
        files = dict(live_state["files"])
        for operation in delta["ops"]:
            files.pop(operation.get("from_address", operation["address"]), None)
        for operation in delta["ops"]:
            if operation["op"] != "delete":
                files[operation["address"]] = (
                    operation.get("new_content_id") or operation["content_id"]
                )
        return _state(files)

    def schema(self) -> dict[str, Any]:
        """Return the description of a vault's data and how it merges, for Muse version control."""
        return schema()


def _state(manifest: Manifest) -> State:
    """Wrap `manifest` (blob ids by path) as a snapshot for the Muse version control system."""
    return {"files": manifest, "domain": DOMAIN}


def _snapshots(root: Path, old: Manifest, new: Manifest) -> tuple[DiskSnapshot, DiskSnapshot]:
    """Return readable snapshots of the files in `old` and `new`, which map paths to blob ids.

    Contents are read from the object store of the repository at `root`, or else its working tree.
    """
    return DiskSnapshot(Store(root), old, None), DiskSnapshot(Store(root), new, None)
