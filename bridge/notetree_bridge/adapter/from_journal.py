"""Plan the commit of an approval from its journal entry.

    the file in the new commit = merge(base: before the approval, ours: HEAD's, theirs: after it)

So a person's uncommitted edits stay uncommitted, unless the approval builds on them. A *stamp* is
the provenance that an approval writes into a note's frontmatter, with the time of the approval.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from notetree.errors import ConflictError, InputError
from notetree.merge.options import MergeOptions
from notetree.vault.applied import (
    change_checksum,
    changed_sentences,
    equals_as_text,
    stamp_of,
    was_discarded,
    with_stamps_of,
)
from notetree.vault.change import FileChange, MemorySnapshot
from notetree.vault.correspondence import find_renames
from notetree.vault.needed_edits import with_needed_edits
from notetree.vault.rebase import rebased
from notetree_bridge.adapter.branch import AdapterBranch, Contents, no_ref_error
from notetree_bridge.lineage.reasons import NoRefReason
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.guards import require_like_filters


class Plan(NamedTuple):
    """What to commit for an approved proposal: its files, and a person's edits to commit first."""

    # A person's uncommitted edits that the approval needs. They get a commit of their own first.
    edits_first: Contents
    files: Contents
    # The `change_checksum` of the commit's change. None unless that is the whole approved change.
    checksum: str | None
    # Whether a person has committed the removal of moved text, so that this only adds it again.
    is_half_of_a_move: bool


def plan_from_journal(branch: AdapterBranch, entry: JournalEntry) -> Plan:
    """Return what to commit on `branch` for an approved proposal, whose writes `entry` records.

    Unrelated uncommitted edits are left out, and those that the change needs are listed to be
    committed first. A file whose change is already committed is left out too. Raise an `ApiError`
    with the reason if the proposal cannot be committed.
    """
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
    checksum = change_checksum(changes.values())
    is_whole = changes and checksum == change_checksum(entry.change.files.values())
    files = {path: change.after for path, change in changes.items()}
    is_half = any(source not in files and path in files for source, path in entry.change.flows())
    return Plan(edits_first, files, checksum if is_whole else None, is_half)


class _File:
    """Works out what to commit for one of the files that an approved proposal changed.

    `committed` is the file in HEAD, and `is_source` says that the proposal moves text out of it.
    """

    def __init__(
        self,
        branch: AdapterBranch,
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
        """Work out what to commit for one file that an approved proposal changed.

        Return (the change, whether a person's uncommitted edits need a commit first). Those edits
        lead from HEAD to the change's `before`. Return None if a person has already committed the
        change. Raise `ApiError` if it was undone on disk, or conflicts with newer commits.
        """
        change, committed = self._change, self._committed
        is_unchanged = committed == change.before or self._branch.is_unchanged_since(
            self._entry, self._path
        )
        if not is_unchanged and self._has_change(committed):
            return None
        on_disk = self._on_disk()
        if self._is_discarded(on_disk):
            raise self._branch.missing(self._path)
        if committed is not None and committed != change.before:
            committed = self._branch.repository.as_checked_out(self._path, committed)
        merged = self._rebased(committed)
        if is_unchanged:
            is_moved_with_edit = self._is_source and not equals_as_text(committed, change.before)
            if merged and not is_moved_with_edit:
                return merged, False
            return self._on_top_of_needed_edits(committed), True
        # If HEAD has the stamp, a person may have committed the text reworded. Do not add it again.
        may_be_reworded = (stamp_of(committed) or 0) >= (stamp_of(change.after) or 0)
        if may_be_reworded and not self._has_change(on_disk):
            raise self._branch.missing(self._path)
        if merged is None:
            # A commit of the file as it was before the approval would undo the newer commits.
            raise no_ref_error(NoRefReason.NOT_COMMITTED)
        return merged, False

    def _on_disk(self) -> bytes | None:
        """Return the file's bytes on disk, under its new name if it was renamed.

        Return None if it is gone, or if the new name has another git filter, such as one that
        encrypts.
        """
        branch, root = self._branch, self._branch.repository.root
        if (data := branch.on_disk(self._path)) is not None or self._last_change().after is None:
            return data
        working = branch.repository.working_snapshot(FileFilter(()))
        tracked = branch.repository.snapshot(branch.head, FileFilter(())).versions
        new = {path: working.versions[path] for path in working.versions.keys() - tracked}
        name = branch.history.renamed_among(
            self._entry, self._path, new, lambda _, path: working.read(path)
        )
        try:
            # A note that went to an encrypted folder must not be committed under its old name.
            require_like_filters(root, [(self._path, name)] if name else [])
        except ConflictError:
            return None
        return branch.on_disk(name) if name else None

    def _last_change(self) -> FileChange:
        """Return this file's bytes before and after the last approved proposal that changed it."""
        return (self._journaled.last(self._path) or self._entry).change.files[self._path]

    def _has_change(self, version: bytes | None) -> bool:
        """Return whether the file content `version` contains an approved proposal's change.

        None stands for a missing file.
        """
        return self._journaled.is_in_version(self._entry, self._path, version)

    def _is_discarded(self, on_disk: bytes | None) -> bool:
        """Return whether a person has undone an approved change to this file, as by a stash.

        `on_disk` is the file's current bytes, or None if it is missing.
        """
        entry, path = self._entry, self._path
        if self._journaled.found_discarded_by(entry, path):
            # It counts as restored if the disk has it, unless a later approval wrote that text.
            later_changes = (
                later.change.files[path] for later in self._journaled.after(path, entry.at)
            )
            rewrote = (
                self._has_change(change.after) and not self._has_change(change.before)
                for change in later_changes
            )
            return not self._has_change(on_disk) or any(rewrote)
        # A later approval may have replaced it, so it is discarded only if the newest one is too.
        last = self._last_change()
        if equals_as_text(on_disk, last.after):
            return False
        if on_disk is None or equals_as_text(on_disk, self._committed):
            return True
        return all(was_discarded(on_disk, path, change) for change in (last, self._change))

    def _rebased(self, version: bytes | None) -> FileChange | None:
        """Return an approved proposal's change to this file, reapplied to the content `version`.

        Return None if any of these holds:
        - The two conflict.
        - The result changes words that the approval did not, or is not recognisable as its change.
        - The approval moves text out of the file, and the result changes only some of the same
          words.
        """
        change, path = self._change, self._path
        if version == change.before:
            return change
        # The stamps are left out of the merge, where those of a waiting approval would conflict.
        before, after = change.before, change.after
        unstamped = (
            replace(change, after=with_stamps_of(before, after)) if before and after else change
        )
        try:
            result = rebased({path: unstamped}, {path: version}, MergeOptions())[path].after
        except (ConflictError, InputError):
            return None
        is_stamped = stamp_of(after) != stamp_of(before)
        if result and after and is_stamped and not self._has_later_stamp(version):
            result = with_stamps_of(after, result)
        if not self._has_change(result):
            # A later lookup would not recognise the commit as this approval's.
            return None
        merged = FileChange(version, result)
        made, approved = merged.changed_words(), change.changed_words()
        is_faithful = made == approved if self._is_source else made <= approved
        return merged if is_faithful else None

    def _has_later_stamp(self, version: bytes | None) -> bool:
        """Return whether the note `version` records an approval later than the one being committed.

        The time of approval is read from its frontmatter. A time that the note already had before
        this approval does not count.
        """
        stamp = stamp_of(version)
        return stamp != stamp_of(self._change.before) and (stamp or 0) > self._entry.at

    def _on_top_of_needed_edits(self, committed: bytes | None) -> FileChange:
        """Return the before and after contents to commit for a file that a proposal changed.

        The approved proposal may build on a person's uncommitted edits. "Before" is `committed`,
        the file in HEAD, plus only the edits that it builds on. If they cannot be singled out, it
        is the file as it was just before the approval. Raise `ApiError` if the edits may really
        come from an earlier approval that is not yet committed.
        """
        change = self._change
        if committed and not self._is_source and (start := with_needed_edits(committed, change)):
            change = self._rebased(start) or change
        if self._has_uncommitted_approval(FileChange(committed, change.before)):
            raise no_ref_error(NoRefReason.NOT_COMMITTED)
        return change

    def _has_uncommitted_approval(self, edit: FileChange) -> bool:
        """Return whether `edit` of this file may really come from an earlier approved proposal.

        `edit` looks like a person's uncommitted work. It is suspect if it adds or removes the same
        sentences as an earlier approval that has no commit yet, or if the note's frontmatter
        records such an approval.
        """
        journaled, path, (removed, added) = self._journaled, self._path, changed_sentences(edit)
        ids = journaled.ids_before(path, self._entry.at)
        for earlier in filter(None, map(journaled.of, ids)):
            its_removed, its_added = changed_sentences(earlier.change.files[path])
            is_shared = bool(added & its_added) or (
                bool(removed & its_removed) and not journaled.found_discarded_by(earlier, path)
            )
            if is_shared and not self._has_commit(earlier.token):
                return True
        # The note's stamp may be of an approval under another name, or of one with no entry.
        stamp = stamp_of(self._change.before)
        if stamp in (None, stamp_of(self._committed)) or journaled.with_stamp(stamp) in ids:
            return False
        if stamper := journaled.with_stamp(stamp):
            return not self._has_commit(stamper)
        return self._committed is not None

    def _has_commit(self, proposal_id: str) -> bool:
        """Return whether a commit on this branch holds the approval of `proposal_id`."""
        return self._branch.history.search(self._branch.head, proposal_id)[0] is not None


def _old_names(branch: AdapterBranch, entry: JournalEntry, edits: Contents) -> Iterable[str]:
    """Return the old paths, in HEAD, of the files in `edits` that a person has renamed on disk.

    `edits` are that person's uncommitted edits, to be committed before the approved proposal
    `entry`. Both halves of a rename must be in one commit, or the note's history would end there.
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
