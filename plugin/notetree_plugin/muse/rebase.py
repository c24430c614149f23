"""A rebase that either goes through whole, or is refused with nothing changed."""

import io
import re
import sys
from contextlib import redirect_stdout

from notetree.errors import ConflictError, NotetreeError
from notetree_plugin.muse.guard import GuardedRun
from notetree_plugin.muse.store import MERGE_STATE, REBASE_STATE, Manifest
from notetree_plugin.muse.tree import listed


class Rebase(GuardedRun):
    _last_step: Manifest | None = None

    def perform(self) -> int:
        # Muse's advice on a stopped rebase would do harm, so its words wait for the outcome.
        with redirect_stdout(said := io.StringIO()):
            code = super().perform()
        store = self.store
        conflicts = re.findall(r"(?m)^  CONFLICT: (.*)", said.getvalue())
        if conflicts and (code or (store.folder / REBASE_STATE).exists()):
            raise _refusal(f"the rebase conflicts in {listed(conflicts)}")
        if self._last_step is not None:
            if "--abort" in self.arguments:
                # Of one that Muse began by itself. Stored files on disk are from its steps.
                files = self.muse.walk(store.root).items()
                self.head |= {path: blob for path, blob in files if store.blob_path(blob).exists()}
                (store.folder / MERGE_STATE).unlink(missing_ok=True)
            super().replace(self._last_step)
        sys.stdout.write(said.getvalue())
        return code

    def replace(self, target: Manifest) -> None:
        """Muse writes the tree for each commit. Only the last is written, if it gets that far."""
        self._last_step = target

    def merge_base(self, one: str, other: str) -> str | None:
        """Muse replays first parents until it meets the base, and all history if it never does."""
        base, commit = super().merge_base(one, other), one
        while base and commit != base:
            if not (commit := self.store.commit(commit).get("parent_commit_id", "")):
                raise _refusal("this branch has merged that one, and Muse would replay it all")
        return base


def _refusal(reason: str) -> NotetreeError:
    return ConflictError(f"{reason}, so nothing was changed; merge instead")
