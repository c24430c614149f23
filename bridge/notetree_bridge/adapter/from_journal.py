"""Plan the commit of an approval from its journal entry.

    the file in the new commit = merge(base: before the approval, ours: HEAD's, theirs: after it)

So a person's uncommitted edits stay uncommitted, unless the approval builds on them.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from notetree.errors import ConflictError, InputError
from notetree.merge.options import MergeOptions
from notetree.vault.applied import (
    changed_sentences,
    is_same_text,
    stamp_of,
    was_discarded,
    with_stamps_of,
)
from notetree.vault.change import FileChange, MemorySnapshot, checksum_of
from notetree.vault.correspondence import find_renames
from notetree.vault.rebase import rebased, with_touched_edits
from notetree_bridge.adapter.branch import Branch, Contents, refusal
from notetree_bridge.lineage.reasons import Reason
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.stored import StoredSnapshot
from notetree_plugin.journal.entries import JournalEntry


class Plan(NamedTuple):
    # A person's uncommitted edits that the approval needs. They get a commit of their own first.
    edits_first: Contents
    files: Contents
    # The `checksum_of` the commit's change, if that is all of the approval's.
    checksum: str | None


def plan_from_journal(branch: Branch, entry: JournalEntry) -> Plan:
    """Return what to commit for an approval, or raise an `ApiError` that says why nothing is."""
    sources = {source for source, _ in entry.change.flows()}
    changes: dict[str, FileChange] = {}
    edits_first = Contents()
    for path in entry.change.files:
        committed = branch.committed(path)
        # A note that only had its links repaired stays out of history if it is not in it.
        if committed is None and path in entry.repairs:
            continue
        if planned := _File(branch, entry, path, committed, is_source=path in sources).plan():
            changes[path], needs_edit = planned
            if needs_edit:
                edits_first[path] = changes[path].before
    edits_first |= dict.fromkeys(_old_names(branch, entry, edits_first))
    checksum = checksum_of(changes.values())
    is_whole = changes and checksum == checksum_of(entry.change.files.values())
    files = {path: change.after for path, change in changes.items()}
    return Plan(edits_first, files, checksum if is_whole else None)


class _File:
    """One file of an approval. `committed` is HEAD's version. Text moves out of a source."""

    def __init__(
        self,
        branch: Branch,
        entry: JournalEntry,
        path: str,
        committed: bytes | None,
        *,
        is_source: bool,
    ) -> None:
        self._branch, self._journaled, self._entry = branch, branch.journaled, entry
        self._path, self._committed, self._is_source = path, committed, is_source
        self._change = entry.change.files[path]

    def plan(self) -> tuple[FileChange, bool] | None:
        """Return the change to commit, and whether its `before` must be committed first.

        Return None if a person has committed the change of this file already.
        """
        change, committed = self._change, self._committed
        is_unchanged = committed == change.before or self._branch.is_unchanged_since(
            self._entry, self._path
        )
        if not is_unchanged and self._has_change(committed):
            return None
        on_disk = self._branch.on_disk(self._path)
        if self._is_discarded(on_disk):
            raise self._branch.missing(self._path)
        if committed is not None and committed != change.before:
            committed = self._branch.repository.as_checked_out(self._path, committed)
        merged = self._rebased(committed)
        if is_unchanged:
            is_moved_with_edit = self._is_source and not is_same_text(committed, change.before)
            if merged and not is_moved_with_edit:
                return merged, False
            return self._after_needed_edits(committed), True
        # With the stamp, HEAD has the approved text reworded, which must not be added once more.
        may_be_reworded = (stamp_of(committed) or 0) >= (stamp_of(change.after) or 0)
        if may_be_reworded and not self._has_change(on_disk):
            raise self._branch.missing(self._path)
        if merged is None:
            # A commit of the file as it was before the approval would undo the newer commits.
            raise refusal(Reason.NOT_COMMITTED)
        return merged, False

    def _has_change(self, version: bytes | None) -> bool:
        return self._journaled.is_in_version(self._entry, self._path, version)

    def _is_discarded(self, on_disk: bytes | None) -> bool:
        """Say whether a person has taken the change away whole, stamps and all, as by a stash."""
        entry, path = self._entry, self._path
        if self._journaled.was_gone_at_a_later_approval(entry, path):
            # It is back if the disk has it, unless another approval wrote the same again.
            rewrote = (
                self._has_change(change.after) and not self._has_change(change.before)
                for change in (
                    one.change.files[path] for one in self._journaled.after(path, entry.at)
                )
            )
            return not self._has_change(on_disk) or any(rewrote)
        # A later approval may have taken it away. So the last one must be gone too.
        last = (self._journaled.last(path) or entry).change.files[path]
        if is_same_text(on_disk, last.after):
            return False
        return is_same_text(on_disk, self._committed) or all(
            was_discarded(on_disk, path, change) for change in (last, self._change)
        )

    def _rebased(self, version: bytes | None) -> FileChange | None:
        """Return the approval's change of this file, rebased onto a version.

        Return None if the two conflict, or if the result would credit the approval with a person's
        words. A source must lose in that version all that it lost on disk.
        """
        change, start = self._change, version
        if version == change.before:
            return change
        if version and change.before and (stamp_of(version) or 0) < (stamp_of(change.before) or 0):
            # These are the stamps of an approval that has no commit. They must not conflict.
            start = with_stamps_of(change.before, version)
        try:
            after = rebased({self._path: change}, {self._path: start}, MergeOptions())[
                self._path
            ].after
        except (ConflictError, InputError):
            return None
        merged = FileChange(version, after)
        made, approved = merged.changed_words(), change.changed_words()
        return merged if (made == approved if self._is_source else made <= approved) else None

    def _after_needed_edits(self, committed: bytes | None) -> FileChange:
        """Return the change as it follows those of a person's uncommitted edits that it needs."""
        change = self._change
        if not self._is_source and (fewest := with_touched_edits(committed, change)):
            change = self._rebased(fewest) or change
        if self._has_uncommitted_approval(FileChange(committed, change.before)):
            raise refusal(Reason.NOT_COMMITTED)
        return change

    def _has_uncommitted_approval(self, edit: FileChange) -> bool:
        """Say whether what seems a person's edit may be an earlier approval's, in whole or part."""
        stamps, sentences = {stamp_of(self._committed)}, changed_sentences(edit)
        for proposal_id in self._journaled.ids_before(self._path, self._entry.at):
            if earlier := self._journaled.of(proposal_id):
                change = earlier.change.files[self._path]
                stamps.add(stamp_of(change.after))
                is_shared = not sentences.isdisjoint(changed_sentences(change))
                if is_shared and not self._branch.history.search(self._branch.head, proposal_id)[0]:
                    return True
        # Any other stamp is of an approval that the journal lacks.
        stamp = stamp_of(self._change.before)
        return bool(self._committed) and stamp is not None and stamp not in stamps


def _old_names(branch: Branch, entry: JournalEntry, edits: Contents) -> Iterable[str]:
    """Return the names in HEAD of the files that a person's edits bring under a new name.

    Both halves of a rename must be in one commit, or the note's history would end there.
    """
    new = {path: data for path, data in edits.items() if branch.committed(path) is None}
    if not new:
        return ()
    repository = branch.repository
    stored = repository.snapshot(branch.head, FileFilter(()))
    gone = {
        name: stored.versions[path]
        for path, name in stored.stored_names.items()
        if not os.path.lexists(f"{repository.root}/{name}")
        # An approval that removes a file has yet to commit that itself.
        if name not in entry.change.files and not any(branch.journaled.after(name, entry.at))
    }
    return find_renames(StoredSnapshot(gone, repository.read_file, None), MemorySnapshot(new))
