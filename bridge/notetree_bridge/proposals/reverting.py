"""Draft the proposal that reverts an approved one."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from notetree.errors import InputError, NoRepositoryError
from notetree.markdown.embedded import runs_code
from notetree.markdown.parse import is_note_path
from notetree.render.diff_markdown import code_span
from notetree.text.words import nfc
from notetree.vault.applied import stamp_of, with_stamps_of
from notetree.vault.change import FileChange, Files
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.proposals.draft_files import changed_places, open_for_proposal
from notetree_bridge.proposals.edits import (
    before_and_after,
    change_of,
    edits_of,
    stamped,
    with_current_paths,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.records import (
    BaseKind,
    FileEdit,
    Proposal,
    ProposalStatus,
    ProposalTexts,
    note_change,
)
from notetree_plugin.discovery import open_repository
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.history.approval_logs import read_log
from notetree_plugin.history.approvals import ApprovalHistory, commit_of_approval
from notetree_plugin.journal.approvals import JournaledApprovals
from notetree_plugin.journal.entries import JournalEntry


def draft_revert(
    approved: Proposal, index: VaultIndex, data_folder: Path, author: str, key: str | None
) -> Proposal:
    """Return a new, unstored proposal by `author` that undoes the proposal `approved`.

    Its base is the files as the approval left them, so any later edits are merged as usual. `key`
    is the request's idempotency key. Raise if the proposal is not approved, or changed nothing.
    """
    if approved.status != ProposalStatus.APPROVED:
        raise bad_request("only an approved proposal can be reverted")
    (vault := index.vault).require_present()
    (journaled := JournaledApprovals(vault.root, data_folder)).refresh()
    files = _approved_change(approved, vault, entry := journaled.of(approved.id))
    edits = [*_inverse(approved, files)]
    edits = with_current_paths(edits, names := _renamed_since(approved, edits, index))
    for path in before_and_after(edits)[0]:
        # Its folder may have been closed since.
        open_for_proposal(vault.for_path(path), path)
    if not (edits := _as_one_move([edit for edit in edits if not edit.is_noop])):
        raise ApiError(
            409, "CONFLICT", "this approval changed nothing, so there is nothing to revert"
        )
    now, intent = now_ms(), f"Revert proposal {approved.id}"
    return Proposal(
        id=str(uuid.uuid4()),
        vault_id=approved.vault_id,
        path=edits[0].old_path or edits[0].name,
        base=BaseKind.NAMED,
        # The merge follows renames from this time on, and must not follow those in `names` again.
        base_ms=None if names else approved.updated_ms,
        base_heads=dict(entry.heads) if entry else None,
        files=[note_change(edit.old_path, edit.path) for edit in edits],
        reverts=approved.id,
        proposed_by=author,
        created_ms=now,
        updated_ms=now,
        idempotency_key=key,
        texts=ProposalTexts(
            intent,
            f"This proposal takes back what {code_span(approved.id)} changed.\n",
            {},
            request_hash=intent,
            edits=tuple(edits),
        ),
    )


def _approved_change(approved: Proposal, vault: Vault, entry: JournalEntry | None) -> Files:
    """Return, by path, each file's bytes before and after the proposal `approved` was applied.

    They come from `entry`, the undo journal's record of that write. Without one they come from the
    git commit, or else from the proposal's own texts. Raise a 409 if none of the three has the
    exact change.
    """
    if entry:
        return {nfc(path): change for path, change in entry.change.files.items()}
    if (committed := _committed_change(approved, vault)) is not None:
        return committed
    if approved.texts and not (approved.parts or approved.reviewer_edited):
        return _proposed_change(approved, vault)
    raise ApiError(
        409,
        "CONFLICT",
        "the journal no longer has this approval, and no commit has its change alone; "
        "propose the old text instead",
    )


def _committed_change(approved: Proposal, vault: Vault) -> Files | None:
    """Return each file's bytes before and after the commit of the proposal `approved`, by path.

    Return None unless there is a commit that has exactly the approved change, all inside `vault`.
    """
    with suppress(NoRepositoryError, InputError), open_repository(vault.root) as repository:
        commit = next(repository.commits(commit_of_approval(repository, approved.id)))
        if (changes := ApprovalHistory(repository).exact_change(commit)) is None:
            return None
        files = {}
        for path, change in changes.items():
            before, after = (
                data and repository.as_checked_out(path, data)
                for data in (change.before, change.after)
            )
            if not (file := repository.root / path).is_relative_to(vault.root):
                return None
            files[nfc(file.relative_to(vault.root).as_posix())] = FileChange(before, after)
        return files
    return None


def _proposed_change(approved: Proposal, vault: Vault) -> Files:
    """Return each file's bytes before and after an approval, rebuilt from the proposal's edits.

    The frontmatter fields that say who proposed and approved a note, and when, are added as the
    approval added them.
    """
    at_ms = approved.updated_ms
    with suppress(InputError):
        log = read_log("", read_note_bytes(vault.root / (approved.approval_log_path or "")))
        at_ms = round(log.approved_at * 1000) if log and log.approved_at else at_ms
    stamp = approved.proposed_by, approved.decided_by or "", at_ms
    edits = (
        replace(edit, proposed=stamped(edit.proposed, *stamp)) if edit.is_stamped else edit
        for edit in edits_of(approved)
        if not edit.is_noop
    )
    return change_of(edits).files


def _inverse(approved: Proposal, files: Files) -> Iterator[FileEdit]:
    """Yield the edits that undo the approval of the proposal `approved`.

    `files` has each file's bytes before and after that approval. Renamed files are renamed back.
    """
    followed = approved.followed or {}
    moved = {
        note["path"]: followed.get(note["old_path"], note["old_path"])
        for note in approved.files or ()
        if "old_path" in note
    }
    # A partial approval may have left a rename out, and a person may have made it first.
    old_paths = {new: old for new, old in moved.items() if new != old and {new, old} <= {*files}}
    for path, change in files.items():
        if path in old_paths:
            old_path = old_paths[path]
            yield _edit_back(path, change.after, old_path, files[old_path].before)
        came = None if path in old_paths else change.after
        went = None if path in old_paths.values() else change.before
        if came is not None or went is not None:
            yield _edit_back(path, came, path, went)


def _renamed_since(approved: Proposal, edits: list[FileEdit], index: VaultIndex) -> dict[str, str]:
    """Map each path in `edits` that was renamed after the proposal `approved` to its current path.

    Only renames that notetree itself recorded count, and only if a file still has the new path.
    """
    later = index.renames.since(approved.updated_ms / 1000)
    names = {edit.old_path: later.last_name(edit.old_path) for edit in edits if edit.old_path}
    # A person may have taken a rename back by hand.
    root = index.vault.root
    return {old: new for old, new in names.items() if old != new and on_disk(root, new).is_file()}


def _edit_back(path: str, after: bytes | None, old_path: str, before: bytes | None) -> FileEdit:
    """Return the edit that undoes what an approved proposal did to one file.

    The file is now at `path` with the bytes `after`, and goes back to `old_path` with the bytes
    `before`. None means no file. The frontmatter fields that say who proposed and approved the note
    keep their values from `after`, since approving the revert sets them again.
    """
    is_stamped = before is not None and is_note_path(old_path) and not runs_code(old_path)
    if is_stamped and before is not None and after is not None:
        # Unchanged provenance means a rename or a link repair, unless the note cannot take any.
        is_stamped = stamp_of(after) != stamp_of(before) or stamped(after, "", "", 0) == after
        before = with_stamps_of(after, before)
    paths = None if after is None else path, None if before is None else old_path
    return FileEdit(*paths, after, before, is_stamped)


def _as_one_move(edits: list[FileEdit]) -> list[FileEdit]:
    """Return the `edits` that revert a proposal, tied together if they make up a move.

    If they move any text or file, or repair a link, all are marked as belonging to one move
    operation. That stops a reviewer from approving half of the move, and makes the approval repair
    links that were added since. In either case, edits that only repair links are sorted last.
    """
    edits.sort(key=lambda edit: edit.is_repair)
    is_renamed = any(edit.old_path and edit.path and edit.old_path != edit.path for edit in edits)
    flows = change_of(edits).with_traced_sources().flows()
    if not (is_renamed or any(edit.is_repair for edit in edits) or any(flows)):
        return edits
    return [
        replace(
            edit,
            moves={
                "1": changed_places(edit.base, edit.proposed) if is_note_path(edit.name) else []
            },
        )
        for edit in edits
    ]
