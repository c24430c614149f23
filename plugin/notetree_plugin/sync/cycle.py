"""Run one sync: fetch, commit, merge and check out, repair committed markers, and push.

A sync can be killed at any step. Each step leaves the repository consistent, and the next sync
starts again from the first step.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from notetree.errors import NotetreeError
from notetree_plugin.disk.files import write_atomically
from notetree_plugin.git.process import rev_parse
from notetree_plugin.journal.place import (
    SETTLED,
    has_unfinished_change,
    list_folder,
    place_of_journal,
)
from notetree_plugin.solve.dispute_records import is_dispute_key
from notetree_plugin.sync.clone import Clone, GitStatus, OvertakenError
from notetree_plugin.sync.upstream import UpstreamBranch

if TYPE_CHECKING:
    from notetree_plugin.sync.branch import BranchUpdater

# How many times a sync starts over because another device pushed first, or a file was saved.
_ATTEMPTS = 10


class Sync:
    """One run of `notetree sync`, which commits, pulls and pushes the vault around `folder`.

    `tell` is called with a line for the user about each thing that is done.
    """

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self._clone, self._tell = Clone(folder), tell
        # This file holds the last commit that was searched for committed conflict markers.
        self._searched_file = self._clone.private / "notetree" / "synced"
        # This file exists until a new device's default ignore patterns are written, so that the
        # next sync writes them if this one is killed.
        self._newcomer_file = self._searched_file.with_name("newcomer")

    def run(self) -> str:
        """Commit, pull and push the vault, and return the upstream's name, such as `origin/main`.

        If a file, the branch or the upstream changes meanwhile, start over, for up to ten attempts.
        """
        if has_unfinished_change(self._clone.root):
            self._branch.writer.recover()
        for attempt in range(_ATTEMPTS):
            try:
                return self._attempt()
            except OvertakenError as error:
                overtaken = error
            time.sleep(random.uniform(0, 0.1 * attempt))
        raise overtaken.adding("the sync was tried several times; run it again")

    def _attempt(self) -> str:
        """Fetch, commit, merge and push once, and return the upstream branch's name.

        Raise `OvertakenError` if something changed meanwhile, so that the sync must start over.
        """
        status = self._clone.status()
        upstream, theirs = self._fetch(status)
        if theirs and not status.head:
            self._pull_into_empty_clone(upstream, theirs)
            status = self._clone.status()
        head = self._commit(status, theirs)
        if theirs and theirs != head:
            head = self._branch.pull(upstream.name, head, theirs)
        head = self._repair_markers(head, theirs)
        if theirs != head:
            self._push(upstream, status.branch, head, theirs)
        return upstream.name

    def _fetch(self, status: GitStatus) -> tuple[UpstreamBranch, str | None]:
        """Fetch, and return (the upstream branch, its commit or None if it has none yet).

        If fetching fails, as when offline, commit the local changes and then raise the error. But
        do not make the very first commit of a branch that has an upstream, as the two histories
        could be unrelated.
        """
        upstream = None
        try:
            upstream = UpstreamBranch(self._clone, status.branch)
            return upstream, upstream.fetch()
        except NotetreeError:
            # Only a first commit waits for an unreachable upstream, since the two histories could
            # turn out to be unrelated.
            if status.head or f"branch.{status.branch}.merge" not in self._clone.config:
                self._commit(status, upstream.last_fetched() if upstream else None)
            raise

    def _pull_into_empty_clone(self, upstream: UpstreamBranch, theirs: str) -> None:
        """Check out the upstream's commit `theirs` in a repository that has no commit yet."""
        self._newcomer_file.parent.mkdir(exist_ok=True)
        write_atomically(self._newcomer_file, b"")
        self._branch.pull(upstream.name, None, theirs)

    def _commit(self, status: GitStatus, theirs: str | None) -> str:
        """Commit the vault's changes for `notetree sync`, if there are any, and return HEAD.

        A commit is also made if the repository has none yet, or just to tell other devices of newly
        resolved conflicts. `theirs` is the upstream's commit, if that is known.
        """
        if status.head and self._newcomer_file.exists():
            if status.changes:
                self._branch.write_default_ignores()
            self._newcomer_file.unlink(missing_ok=True)
        if status.head and not (status.changes or self._has_resolutions_to_share()):
            return status.head
        head = self._branch.commit(theirs)
        self._require_branch(status.branch, head)
        return head

    def _repair_markers(self, head: str, theirs: str | None) -> str:
        """Merge again each file that a plain git merge committed with conflict markers.

        Return the new HEAD. Files are searched only if such a merge has arrived in `head` since the
        last search. `theirs` is the upstream's commit.
        """
        searched = self._searched()
        if head != searched:
            head = self._branch.repair_markers(head, searched, theirs)
            self._searched_file.parent.mkdir(exist_ok=True)
            write_atomically(self._searched_file, head.encode())
        return head

    def _push(self, upstream: UpstreamBranch, branch: str, head: str, theirs: str | None) -> None:
        """Push the commit `head` of the local `branch` to `upstream`.

        Raise `OvertakenError`, so that the sync starts over, if `branch` is no longer at `head`, or
        if the push fails because the upstream has moved on from the commit `theirs`.
        """
        self._require_branch(branch, head)
        if refusal := upstream.push(head):
            if upstream.fetch() == theirs:
                raise refusal
            raise OvertakenError("other devices keep pushing first")
        self._tell(f"Pushed to {upstream.name}")

    def _require_branch(self, branch: str, head: str) -> None:
        """Raise `OvertakenError` unless `branch` is at the commit `head`.

        Someone may have switched branches, and no commit must be pushed to another branch's
        upstream.
        """
        if rev_parse(self._clone.root, f"refs/heads/{branch}") != head:
            raise OvertakenError("the branch has moved")

    def _has_resolutions_to_share(self) -> bool:
        """Return whether this device has resolved a sync conflict, and has yet to tell the others.

        Other devices learn of a resolution from a commit that a sync makes.
        """
        keys = list_folder(place_of_journal(self._clone.root).folder / SETTLED)
        return any(map(is_dispute_key, keys))

    def _searched(self) -> str | None:
        """Return the last commit that `notetree sync` searched for conflict markers, or None."""
        with suppress(OSError, ValueError):
            return self._searched_file.read_text("ascii")
        return None

    @cached_property
    def _branch(self) -> "BranchUpdater":
        """Return the object that commits, merges and checks out, which is loaded on first use."""
        # Imported only now, as most syncs find nothing to do.
        from notetree_plugin.sync.branch import BranchUpdater

        return BranchUpdater(self._clone, self._tell)
