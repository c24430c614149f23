"""One sync: commit, fetch, merge, push.

A sync can be killed at any step. Each step leaves the repository whole, and the next sync starts
again from the first.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from notetree_plugin.disk.files import write_atomically
from notetree_plugin.journal.place import SETTLED, has_unfinished_change, names_in, place_of_journal
from notetree_plugin.solve.dispute_records import is_dispute_key
from notetree_plugin.sync.clone import Clone, OvertakenError
from notetree_plugin.sync.upstream import Upstream

if TYPE_CHECKING:
    from notetree_plugin.sync.branch import Branch

# How often a sync starts over because another device pushed first, or a file was saved.
_ATTEMPTS = 10


class Sync:
    """Syncs the vault around `folder`. `tell` hears a line for each thing that is done."""

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self._clone, self._tell = Clone(folder), tell
        self._searched_file = self._clone.private / "notetree" / "synced"

    def run(self) -> str:
        """Make the vault and its upstream agree, and return the upstream's name; or raise."""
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
        clone, status = self._clone, self._clone.status()
        # With no commit yet, what the upstream has comes first, or the two would be unrelated.
        if not status.head and f"branch.{status.branch}.merge" in clone.config:
            upstream = Upstream(clone, status.branch)
            if theirs := upstream.fetch():
                self._branch.take_in(upstream.name, None, theirs)
            status = clone.status()
        head = status.head
        if not head or status.changes or self._has_answers_to_share():
            head = self._branch.commit()
        upstream = Upstream(clone, status.branch)
        if (theirs := upstream.fetch()) and theirs != head:
            head = self._branch.take_in(upstream.name, head, theirs)
        if head != (searched := self._searched()):
            head = self._branch.mend(head, since=searched)
            self._searched_file.parent.mkdir(exist_ok=True)
            write_atomically(self._searched_file, head.encode())
        if theirs != head:
            if refusal := upstream.push(head):
                if upstream.fetch() == theirs:
                    raise refusal
                raise OvertakenError("other devices keep pushing first")
            self._tell(f"Pushed to {upstream.name}")
        return upstream.name

    def _has_answers_to_share(self) -> bool:
        return any(
            map(is_dispute_key, names_in(place_of_journal(self._clone.root).folder / SETTLED))
        )

    def _searched(self) -> str | None:
        """Return the last commit that was searched for conflict markers."""
        with suppress(OSError, ValueError):
            return self._searched_file.read_text("ascii")
        return None

    @cached_property
    def _branch(self) -> "Branch":
        # Imported only now, as most syncs find nothing to do.
        from notetree_plugin.sync.branch import Branch

        return Branch(self._clone, self._tell)
