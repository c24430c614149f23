"""Make Muse's `stash` and `stash pop` safe when the branch has moved on in between.

Muse stashes the whole tree but not the commit that it was based on, so its own `stash pop` would
undo everything committed since. We record that commit, and pop with a three-way merge.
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

# The file in `.muse/` that maps each stash's timestamp to the commit that it was made on.
_BASES = "notetree/stash-bases.v1.json"


class StashConflictError(ConflictError):
    """Raised when popping a stash left conflicts in the working tree, for a person to resolve.

    Unlike with other errors, the files have been changed. The stash is kept.
    """


class StashPush(GuardedRun):
    """Stashes the working tree's edits in Muse, a git-like tool, by running `muse stash`.

    It adds a check against losing work, and records the commit that the stash is made on.
    """

    def replace(self, target: Manifest) -> None:
        """Reset the working tree to the files `target`, after its edits were saved in a new stash.

        First record the commit that the stash was made on.
        """
        store, (new, *older) = self.store, stashes(self.store)
        known = _bases(store)
        bases = {_time(entry): known.get(_time(entry)) for entry in older}
        bases[_time(new)] = self.commit
        # Only the versions that are saved in the stash may be overwritten, and not any later edit.
        safe = {path: new["manifest"].get(path, blob) for path, blob in self.head.items()}
        store.write_json(store.folder / _BASES, bases)
        self.write(edits_between(self.muse.walk(store.root), target), safe)


class StashPop(GuardedRun):
    """Pops a stash of Muse, a git-like tool, by a three-way merge into HEAD.

    `muse stash pop` by itself would overwrite the working tree.
    """

    def perform(self) -> int:
        """Pop the newest stash of Muse, a git-like tool, and return that command's exit code.

        If the merge has conflicts, keep the stash and raise `StashConflictError`.
        """
        self._conflicts: dict[str, str] = {}
        found = stashes(self.store)
        self._base = _bases(self.store).get(_time(found[0])) if found else None
        # Muse drops a stash before it writes the tree, so a crash would lose it. Muse is given a
        # duplicate to drop, and `replace` drops the real stash once its text is in the tree.
        if found:
            self.store.write_json(self.store.folder / STASHES, [found[0], *found])
        with redirect_stdout(output := io.StringIO()):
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
        sys.stdout.write(output.getvalue())
        return code

    def replace(self, target: Manifest) -> None:
        """Merge the stashed files `target` into the working tree, and drop the stash if clean.

        The per-path merge strategies in `.museattributes` are ignored, as choosing a side could
        lose text that is only in the stash.
        """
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
    """Return the JSON records of the repository's stashes, newest first."""
    found = store.read_json(STASHES, "stash") if (store.folder / STASHES).exists() else []
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _time(entry: dict[str, Any]) -> str:
    """Return the timestamp of a stash's record, which serves as the stash's id."""
    return str(entry.get("stashed_at"))


def _bases(store: Store) -> dict[str, str | None]:
    """Map each stash's timestamp to the commit that it was made on, as notetree recorded it.

    A stash that is missing here is merged against an empty base, as if both sides had added its
    files.
    """
    found = store.read_json(_BASES, "record of stashes") if (store.folder / _BASES).exists() else {}
    return found if isinstance(found, dict) else {}
