"""A stash that comes back onto a branch which has moved on.

Muse keeps the whole tree and not the commit under it, so its own `stash pop` would undo whatever
was committed or merged since. We note that commit, and merge.
"""

import io
import sys
from contextlib import redirect_stdout
from typing import Any

from notetree.errors import ConflictError
from notetree.merge.markers import Markers
from notetree.text.lines import printable
from notetree.threeway import Sides
from notetree.tree.node import THEIRS
from notetree_plugin.muse.guard import GuardedRun
from notetree_plugin.muse.merging import merge_manifests
from notetree_plugin.muse.store import STASHES, Manifest, Store
from notetree_plugin.muse.tree import edits_between, sparing_device_files
from notetree_plugin.settings.merging import load_merge_options

# For the time of each stash, the commit that it was made on.
_BASES = "notetree/stash-bases.v1.json"


class StashConflictError(ConflictError):
    """Like a stopped merge, and unlike a refusal, it leaves work for a person."""


class StashPush(GuardedRun):
    def replace(self, target: Manifest) -> None:
        store, (new, *older) = self.store, stashes(self.store)
        known = _bases(store)
        bases = {_time(entry): known.get(_time(entry)) for entry in older}
        bases[_time(new)] = self.commit
        # The stash holds the edits as Muse saw them, so just those may be overwritten.
        safe = {path: new["manifest"].get(path, blob) for path, blob in self.head.items()}
        store.write_json(store.folder / _BASES, bases)
        self.write(edits_between(self.muse.walk(store.root), target), safe)


class StashPop(GuardedRun):
    def perform(self) -> int:
        self._conflicts: dict[str, str] = {}
        self._base = next(
            (_bases(self.store).get(_time(entry)) for entry in stashes(self.store)), None
        )
        # Muse drops a stash before it writes the tree, so a crash would lose it. It is given a
        # double to drop, and `replace` drops the stash itself once its text is in the tree.
        if found := stashes(self.store):
            self.store.write_json(self.store.folder / STASHES, [found[0], *found])
        with redirect_stdout(said := io.StringIO()):
            code = super().perform()
        if self._conflicts:
            self.restore_records()
            problems = "; ".join(f"{path}: {problem}" for path, problem in self._conflicts.items())
            raise StashConflictError(
                f"{problems}. The stash is kept: edit the conflicts, "
                "then run notetree muse stash drop"
            )
        if not self._has_written:
            self.restore_records()
        sys.stdout.write(said.getvalue())
        return code

    def replace(self, target: Manifest) -> None:
        """No rule of Muse's may choose a side here, as a stash is committed nowhere else."""
        store = self.store
        sides = Sides(store.manifest(self._base), self.head, target)
        options = load_merge_options(store.root)._replace(
            markers=Markers(ours="HEAD", theirs="stash"), device=THEIRS
        )
        merged = merge_manifests(store, lambda *_: "auto", sides, options)
        self._conflicts = merged.conflicts
        lines, set_aside = merged.left_out(store, merged.vault.outcomes)
        edits = sparing_device_files(store, edits_between(self.head, merged.manifest))
        self.write(edits, set_aside=set_aside)
        if not self._conflicts:
            store.write_json(store.folder / STASHES, stashes(store)[1:])
        for path, line in lines.items():
            print(printable(f"notetree: {path}: {line}"), file=sys.stderr)


def stashes(store: Store) -> list[dict[str, Any]]:
    found = store.read_json(STASHES, "stash") if (store.folder / STASHES).exists() else []
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _time(entry: dict[str, Any]) -> str:
    return str(entry.get("stashed_at"))


def _bases(store: Store) -> dict[str, str | None]:
    """For a stash that is not on record, whatever differs counts as written by both sides."""
    found = store.read_json(_BASES, "record of stashes") if (store.folder / _BASES).exists() else {}
    return found if isinstance(found, dict) else {}
