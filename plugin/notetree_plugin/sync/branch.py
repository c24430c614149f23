"""The steps of a sync that move the local branch: commit, pull, and repair committed markers."""

from collections.abc import Callable
from contextlib import closing

from notetree.errors import ConflictError
from notetree.text.lines import counted
from notetree_plugin.discovery import tidy_journal
from notetree_plugin.git.process import git, line, merge_base, rev_parse
from notetree_plugin.git.pulls import merges_by_git, record_pull
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer
from notetree_plugin.repository import Trailer
from notetree_plugin.solve.dispute_records import is_dispute_key
from notetree_plugin.sync.checkout import fast_forward
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.committing import commit_changes, ignore_unshared
from notetree_plugin.sync.markers import remerge_marked_files
from notetree_plugin.sync.merging import Merger
from notetree_plugin.sync.report import NewCommit

_MARKERS_REPAIRED = "Mended the conflict markers that a merge had committed"


class BranchUpdater:
    """Moves the local git branch for `notetree sync`: commits, pulls or repairs conflict markers.

    Each of those methods returns the new HEAD, and reports what it did by calling `tell`.
    """

    def __init__(self, clone: Clone, tell: Callable[[str], None]) -> None:
        self._clone, self._root, self._tell = clone, clone.root, tell
        self.writer = Writer(clone.root, tell=tell)

    def commit(self, theirs: str | None) -> str:
        """Commit the vault's uncommitted changes, if any, and return HEAD's id afterwards.

        The message's trailers tell other devices which conflicts from `notetree sync` were resolved
        here. `theirs` is the upstream's commit, if that is known.
        """
        keys = sorted(filter(is_dispute_key, self.writer.journal.settled()))
        trailers = [*map(Trailer.SETTLED.line, keys)]
        commit_changes(self._clone, self.writer, self._tell, trailers, theirs)
        self.writer.journal.record_settled(dict.fromkeys(keys, False))
        return line(git(self._root, "rev-parse", "--verify", "HEAD"))

    def write_default_ignores(self) -> None:
        """Add to `.gitignore` the patterns of files that must stay on each device, such as keys."""
        ignore_unshared(self._clone, self._tell)

    def pull(self, upstream: str, ours: str | None, theirs: str) -> str:
        """Merge the fetched commit `theirs` into HEAD, check out the result, and return its id.

        `ours` is HEAD, or None before the first commit. `upstream` is the remote branch's name, for
        messages. This is a fast-forward if possible. Files that `theirs` has with conflict markers
        are merged again first. Raise `ConflictError` if the histories are unrelated.
        """
        base = ours and merge_base(self._root, ours, theirs)
        if ours and not base:
            raise ConflictError(
                f"this vault and {upstream} have unrelated histories; "
                "clone that into a new folder, and copy only your new notes into it"
            )
        if ours and base == theirs:
            return ours
        repaired = merged = None
        with self._clone.moving_branch() as scratch, closing(GitRepository(self._root)) as reader:
            if ours:
                record_pull(self._root, ours, theirs)
            if merges_by_git(self._root, ours, theirs):
                repaired = remerge_marked_files(self._clone, reader, ours, theirs, theirs, scratch)
            commit = repaired.id if repaired else theirs
            if ours and ours != base:
                merged = Merger(self._clone, reader, ours, commit, scratch).merge(upstream)
                commit = merged.id
            count = fast_forward(self._clone, self.writer, ours, commit, scratch, self._tell)
        changed = f"{upstream}: {counted(count, 'file')} changed here"
        self._report(f"Merged {changed}" if merged else f"Pulled {changed}", merged)
        if repaired:
            self._report(_MARKERS_REPAIRED, repaired)
        return commit

    def repair_markers(self, head: str, since: str | None, theirs: str | None) -> str:
        """Merge again any files that a plain git merge committed with conflict markers.

        Only merges in `since..head` are looked at. The repair is committed and checked out. Return
        the new HEAD, which is `head` if nothing was repaired. `theirs` is the upstream's commit.
        """
        if not merges_by_git(self._root, since and rev_parse(self._root, f"{since}^0"), head):
            return head
        with self._clone.moving_branch() as scratch, closing(GitRepository(self._root)) as reader:
            repaired = remerge_marked_files(self._clone, reader, head, head, theirs, scratch)
            if repaired is None:
                return head
            fast_forward(self._clone, self.writer, head, repaired.id, scratch, self._tell)
        self._report(_MARKERS_REPAIRED, repaired)
        return repaired.id

    def _report(self, heading: str, merge: NewCommit | None) -> None:
        """Print `heading`, and then the report of the new merge commit `merge`, if any.

        File versions that the merge left out are saved in notetree's undo history, so that they can
        be recovered.
        """
        self._tell(heading)
        if merge is None:
            return
        for text in merge.lines:
            self._tell(f"  {text}")
        entry = JournalEntry(self._root, "sync", set_aside=merge.set_aside, remarks=merge.remarks)
        if number := self.writer.write(entry).number:
            tidy_journal(self.writer.journal)
        if number and merge.lines:
            self._tell(f"To see what was set aside: notetree undo --list {number}")
        if merge.has_open_disputes:
            self._tell("To settle what is in dispute, whenever you like: notetree solve")
