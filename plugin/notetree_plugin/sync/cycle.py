"""One sync: commit, fetch, merge, push.

A sync can be killed at any step. Each step leaves the repository whole, and the next sync starts
again from the first.
"""

import random
import time
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from notetree.errors import ConflictError
from notetree.text.lines import counted
from notetree_plugin.git.process import merge_base, object_id
from notetree_plugin.journal.place import has_unfinished_change
from notetree_plugin.sync.clone import Clone, OvertakenError, Status
from notetree_plugin.sync.upstream import Upstream

if TYPE_CHECKING:
    from notetree_plugin.journal.writer import Writer

# How often a sync starts over because another device pushed first, or a file was saved.
_ATTEMPTS = 10


class Sync:
    """Syncs the vault around `folder`. `tell` hears a line for each thing that is done.

    Most syncs find nothing to do, so what commits and merges is imported only when it is needed.
    """

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self._clone, self._tell = Clone(folder), tell
        self._root = self._clone.root

    def run(self) -> str:
        """Make the vault and its upstream agree, and return the upstream's name; or raise."""
        if has_unfinished_change(self._root):
            self._writer.recover()
        for attempt in range(_ATTEMPTS):
            try:
                return self._attempt()
            except OvertakenError as error:
                overtaken = error
            time.sleep(random.uniform(0, 0.1 * attempt))
        raise overtaken.adding("the sync was tried several times; run it again")

    def _attempt(self) -> str:
        status = self._clone.status()
        # With no commit yet, what the upstream has comes first, or the two would be unrelated.
        if not status.head and f"branch.{status.branch}.merge" in self._clone.config:
            self._take_in(upstream := Upstream(self._clone, status.branch), None, upstream.fetch())
            status = self._clone.status()
        head = self._commit(status)
        upstream = Upstream(self._clone, status.branch)
        if (theirs := upstream.fetch()) != head:
            self._take_in(upstream, head, theirs)
            head = self._commit(self._clone.status(), is_only_mending=True)
        if theirs != head:
            if refusal := upstream.push(head):
                if upstream.fetch() == theirs:
                    raise refusal
                raise OvertakenError("other devices keep pushing first")
            self._tell(f"Pushed to {upstream.name}")
        return upstream.name

    def _commit(self, status: Status, *, is_only_mending: bool = False) -> str:
        """Mend what other programs merged, commit the vault's changes, and return HEAD."""
        from notetree_plugin.sync.committing import commit_changes

        if (status.changes and not is_only_mending) or not status.head:
            commit_changes(self._clone, self._writer, self._tell)
        return object_id(self._root, "HEAD") or ""

    def _take_in(self, upstream: Upstream, ours: str | None, theirs: str | None) -> None:
        """Bring the upstream's commit into the branch and the vault."""
        base = merge_base(self._root, ours, theirs) if ours and theirs else None
        if theirs in (None, base):
            return
        if ours and not base:
            raise ConflictError(
                f"this vault and {upstream.name} have unrelated histories; "
                "clone that into a new folder, and copy this vault's notes there"
            )
        assert theirs
        from notetree_plugin.git.repository import GitRepository
        from notetree_plugin.journal.entries import JournalEntry
        from notetree_plugin.sync.checkout import fast_forward
        from notetree_plugin.sync.merging import Merge, Merger

        with self._clone.moving_branch() as scratch:
            merge = Merge(theirs, [], [], {}, {})
            if ours and ours != base:
                with closing(GitRepository(self._root)) as repository:
                    merge = Merger(self._clone, repository, ours, theirs, scratch).merge(
                        upstream.name
                    )
            count = fast_forward(self._clone, self._writer, ours, merge.commit, scratch)
        verb = "Pulled" if merge.commit == theirs else "Merged"
        self._tell(f"{verb} {upstream.name}: {counted(count, 'file')} changed here")
        for line in (*merge.decisions, *merge.disputes):
            self._tell(f"  {line}")
        entry = JournalEntry(self._root, "sync", set_aside=merge.set_aside, remarks=merge.remarks)
        number = self._writer.write(entry).number
        if number and (merge.decisions or merge.disputes):
            self._tell(f"To see what was set aside: notetree undo --list {number}")
        if merge.has_open_disputes:
            self._tell("To settle what is in dispute, whenever you like: notetree solve")

    @cached_property
    def _writer(self) -> "Writer":
        from notetree_plugin.journal.writer import Writer

        return Writer(self._root, tell=self._tell)
