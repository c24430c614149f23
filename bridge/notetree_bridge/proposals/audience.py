"""Decide who may see the text that a proposal stores.

That text has copies of notes. Admins and the proposer always see it. Other readers see it only if
all of the proposal's notes are readable now: none is gone or in a closed folder.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from notetree.errors import NotetreeError
from notetree.formats.registry import is_document_path
from notetree.vault.change import lines_of
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.proposals.edits import edits_of
from notetree_bridge.proposals.later_changes import LaterChanges
from notetree_bridge.proposals.renamed_notes import name_now
from notetree_bridge.search.closed_notes import ClosedNotes, share_kept
from notetree_bridge.search.history import VaultHistory
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store import events
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import BaseKind, FileEdit, Proposal, ProposalStatus

# A renamed note is searched for by this many of its longest lines.
_SEARCHED_LINES = 3


def require_not_withheld(proposal: Proposal) -> None:
    """Raise a 403 if `proposal` was loaded without its text because the caller may not see that."""
    if proposal.withheld:
        raise forbidden(
            "a note of this proposal is closed or gone, so it is only for admins and its proposer"
        )


class Audience:
    """Withholds a proposal's text from API callers who may not read the notes that it changes."""

    def __init__(
        self,
        store: ProposalStore,
        indexes: Mapping[str, VaultIndex],
        histories: Mapping[str, VaultHistory],
    ) -> None:
        self._store, self._indexes, self._histories = store, indexes, histories

    def as_seen_by(self, caller: Caller, proposals: list[Proposal]) -> list[Proposal]:
        """Return `proposals`, with the text removed from those that `caller` may not see."""
        closed_notes = cache(lambda vault_id: ClosedNotes(self._indexes[vault_id].vault))
        removed = cache(lambda vault_id: self._histories[vault_id].ever_removed())

        def may_see(proposal: Proposal) -> bool:
            """Return whether the caller may see the text of `proposal`. An error counts as no.

            Admins and its author always may. Others may only while they can still read its notes.
            """
            if (
                caller.may(Action.ADMINISTER)
                or proposal.proposed_by == caller.sub
                or not proposal.texts
            ):
                return True
            with suppress(NotetreeError, ApiError):
                return self._has_only_readable_files(
                    proposal, closed_notes(proposal.vault_id), partial(removed, proposal.vault_id)
                )
            return False

        return [
            proposal if may_see(proposal) else replace(proposal, texts=None, withheld=True)
            for proposal in proposals
        ]

    def _has_only_readable_files(
        self, listed: Proposal, closed: ClosedNotes, ever_removed: Callable[[], Collection[str]]
    ) -> bool:
        """Return whether callers may still read all the text that the proposal `listed` holds.

        The server hides some folders, and `closed` has the notes in them. `ever_removed` returns
        the paths that any commit has removed. A path inside a hidden folder raises. The answer is
        False mainly if a file that the proposal changes:
        - is gone, was moved to a hidden folder, or was replaced by another note of the same name
        - seems to have lost text to a hidden note
        - is an attachment whose bytes have changed since
        """
        # A proposal from a list comes without its edits.
        proposal = listed if listed.texts and listed.texts.edits else self._store.get(listed.id)
        if not (proposal and proposal.texts):
            return False
        index, is_stale = self._indexes[proposal.vault_id], proposal.base == BaseKind.STALE
        began_ms = proposal.base_ms or proposal.created_ms
        left_ms = proposal.updated_ms if proposal.status == ProposalStatus.APPROVED else began_ms
        later = LaterChanges(index, replace(proposal, base_ms=left_ms))
        for edit in self._as_decided(proposal):
            if edit.old_path:
                now = _content_now(
                    later, edit, is_pending=proposal.status == ProposalStatus.PROPOSED
                )
            # A stale proposal or a revert may create a copy of a note that is gone, so it is
            # refused.
            elif edit.path and not (is_stale or proposal.reverts):
                # This raises if the file would be created in a closed folder.
                now = index.vault.for_path(edit.path).read_for_writing(edit.path)[1] or b""
            else:
                return False
            # A stale proposal's own text is a copy of the note, from some unknown time.
            then = edit.base if edit.old_path and not is_stale else edit.proposed
            if now is None or (edit.old_path and not is_document_path(edit.name) and now != then):
                return False
            if is_document_path(edit.name) and share_kept(then, now) < 1:
                # The note that lacks some of the text may be another one, under the old name.
                if closed.may_have_received(
                    then, now, 0 if is_stale else began_ms, later.committed_then
                ):
                    return False
                path = edit.old_path and later.journal.last_name(edit.old_path)
                if path and path in ever_removed() and later.read(path) and later.was_removed(path):
                    return False
        return True

    def _as_decided(self, proposal: Proposal) -> Iterator[FileEdit]:
        """Yield the proposal's file edits, updated to show where each file was last known to be.

        An edit is unchanged unless the proposal was approved and that edit was written. For a
        written edit, `old_path` and `base` become the file's path and content after the approval,
        with no path for a deleted file. A note that the approval merged into another note is left
        out.
        """
        edits = edits_of(proposal)
        if proposal.status != ProposalStatus.APPROVED:
            yield from edits
            return
        written = {edit.old_path or edit.name: edit.path for edit in edits if not edit.is_noop}
        if proposal.parts or proposal.reviewer_edited:
            written = {}
            for note in events.written_by(self._store.database, proposal.id):
                new_path = None if note["change"] == "deleted" else note["path"]
                written[note.get("old_path", note["path"])] = new_path
        merged = {path for edit in edits for path in edit.redirects}
        for edit in edits:
            if (name := edit.old_path or edit.name) not in written:
                yield edit
            elif (path := written[name]) or name not in merged:
                yield FileEdit(path, path, edit.proposed or edit.base, None)


def _content_now(later: LaterChanges, edit: FileEdit, *, is_pending: bool) -> bytes | None:
    """Return the current bytes of the file that a proposal's `edit` changes, following any rename.

    `later` knows what has changed in the vault since. Return None if the file is gone, or was moved
    to a folder that the server hides.

    Renames are looked up in notetree's own record. For an open proposal (`is_pending`) the commits
    are searched too. That is too slow for a list of decided proposals, so for those the fallback is
    any note that has all the old lines.
    """
    path, then, vault = edit.old_path or "", edit.base or b"", later.index.vault
    name, now = later.journal.last_name(path), vault.for_path(path).read_for_writing(path)[1]
    if name == path and now is not None:
        return now
    if is_pending:
        name = name_now(later, path, then, now) or path
        return None if name == path else later.read(name)
    if name != path and later.is_there(name):
        return later.read(name)
    lines = lines_of(then).keys()
    others = later.notes_with(sorted(lines, key=len)[-_SEARCHED_LINES:], except_path="")
    return next((data for data in map(later.read, others) if lines <= lines_of(data).keys()), None)
