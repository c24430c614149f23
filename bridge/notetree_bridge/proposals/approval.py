"""Approve, discard or reopen a proposal. An approval has these steps:

    merge -> store the decision -> write the files -> write the log -> store "approved"

One approval at a time runs in a vault. Whoever takes its lock first finishes any decision that a
crash left behind, by the same steps, so each of them can safely be done twice. A log that cannot be
written blocks nothing: it is stored as pending, and the next holder of the lock retries it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import structlog

from notetree.errors import NotetreeError
from notetree.text.words import nfc
from notetree.vault.change import VaultChange
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError, bad_request, not_found
from notetree_bridge.lineage import normalize_external_ref
from notetree_bridge.proposals.approval_log import has_log, log_path, log_text, pending_log
from notetree_bridge.proposals.decisions import DecidedChange, adopt_released_scratch
from notetree_bridge.proposals.edits import (
    NOTE_CHANGED,
    change_of,
    conflict_error,
    stamped,
)
from notetree_bridge.proposals.verdicts import ApprovalPlan, plan_approval, verdict_record
from notetree_bridge.proposals.wire import Verdict, operations_of
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import (
    Decision,
    PendingLog,
    PendingLookup,
    Proposal,
    ProposalStatus,
    note_change,
)
from notetree_plugin.discovery import heads_of, tidy_journal
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.git.state import GitState, git_state
from notetree_plugin.journal.replace import create_if_missing
from notetree_plugin.journal.writer import Writer, Writing, folders_above, remove_if_empty


class Approvals:
    """Approves, discards and reopens proposals, one at a time in each vault.

    It also finishes the approvals that a crash interrupted. `needs_lookup` returns whether to ask
    an outside server afterwards for the id of the commit that holds an approval.
    """

    def __init__(
        self,
        store: ProposalStore,
        indexes: Mapping[str, VaultIndex],
        needs_lookup: Callable[[Decision], bool],
        data_folder: Path,
    ) -> None:
        self._store, self._indexes, self._needs_lookup = store, indexes, needs_lookup
        self._vaults = {vault_id: index.vault for vault_id, index in indexes.items()}
        self._data_folder = data_folder

    def approve(self, proposal: Proposal, verdict: Verdict, approver: str) -> PendingLookup | None:
        """Merge a proposal into the vault, record that in a file there, and store it as approved.

        `verdict` is the approve request. Raise a 400 if the proposal is not open. Return a queued
        task that asks for the id of the approval's commit, which the caller should start, or None
        if none is needed.
        """
        with self._locked_vault(proposal.vault_id) as vault:
            proposal = self._reload(proposal.id)
            if proposal.status != ProposalStatus.PROPOSED:
                raise bad_request(f"the proposal is {proposal.status} already")
            git = _require_ready(vault)
            writer = self._writer(vault)
            writer.recover()
            _require_no_log(vault, proposal)

            index = self._indexes[proposal.vault_id]
            plan = plan_approval(index, proposal, verdict)
            decision = _make_decision(index, proposal, verdict, plan, approver)
            lookup = self._carry_out(writer, proposal, decision, git)
            remove_if_empty(vault.root, _vacated_folders(vault.root, proposal, decision))
            return lookup

    def discard(self, proposal: Proposal, actor: str, reason: str | None) -> None:
        """Mark a proposal as discarded by `actor`. Raise a 400 if it is already approved."""
        with self._locked_vault(proposal.vault_id):
            if self._reload(proposal.id, with_text=False).status == ProposalStatus.APPROVED:
                raise bad_request("the proposal is approved already")
            self._store.mark_discarded(proposal, actor, reason)

    def reopen(self, proposal: Proposal, actor: str) -> None:
        """Make a discarded proposal open again. Raise if it is approved, or its text was purged."""
        with self._locked_vault(proposal.vault_id):
            proposal = self._reload(proposal.id, with_text=False)
            if proposal.status == ProposalStatus.APPROVED:
                raise bad_request("the proposal is approved already")
            if not (
                proposal.status == ProposalStatus.PROPOSED or self._store.reopen(proposal, actor)
            ):
                raise ApiError(410, "GONE", "the text of this proposal was purged")

    def recover(self) -> None:
        """In every vault, finish the proposal approvals that a crash interrupted.

        Any missing file that records an approval is written too. A vault whose folder is absent is
        skipped. A failure in one vault is logged, and does not stop the others.
        """
        for vault_id, vault in self._vaults.items():
            try:
                unfinished = self._store.unfinished(vault_id)
                has_work = unfinished or self._store.oldest_pending_log(vault_id)
                if has_work and vault.is_present():
                    # Taking the lock does the work.
                    with self._locked_vault(vault_id):
                        pass
            except Exception as error:
                # One vault's trouble must stop neither the others nor the lookups.
                structlog.get_logger().error(
                    "recovery failed", vault_id=vault_id, cause=type(error).__name__
                )

    def tidy_journals(self) -> None:
        """Delete the expired entries from the undo history of each vault whose folder exists."""
        for vault in self._vaults.values():
            if vault.is_present():
                tidy_journal(self._writer(vault).journal)

    def _writer(self, vault: Vault) -> Writer:
        """Return a new `Writer`, which writes files to `vault` so that they can be undone.

        Writers are not cached, since the vault may gain or lose its repository at any time.
        """
        return Writer(vault.root, self._data_folder)

    @contextmanager
    def _locked_vault(self, vault_id: str) -> Iterator[Vault]:
        """Take the vault's approval lock, finish work that a crash left, and yield the vault."""
        if (vault := self._vaults.get(vault_id)) is None:
            raise not_found("that vault is not served here")
        with self._store.database.vault_lock(vault_id):
            self._write_pending_logs(vault, vault_id)
            for decision in self._store.unfinished(vault_id):
                self._finish_interrupted(vault, decision)
            yield vault

    def _finish_interrupted(self, vault: Vault, decision: Decision) -> None:
        """Finish an approval that a crash interrupted, or roll it back if it no longer applies.

        After a rollback the proposal is open again. Raise if neither is possible yet: some of its
        files may be written, so the proposal must not be reopened or discarded meanwhile.
        """
        vault.require_present()
        try:
            self._carry_out(
                self._writer(vault),
                self._reload(decision.proposal_id, with_text=False),
                decision,
                git_state(vault.root),
                is_resumed=True,
            )
            outcome = "approved"
        except (ApiError, NotetreeError) as error:
            unfinished = self._store.unfinished(decision.vault_id)
            if any(other.proposal_id == decision.proposal_id for other in unfinished):
                raise
            outcome = f"reopened ({error.code})"
        structlog.get_logger().warning(
            "an approval was interrupted", proposal_id=decision.proposal_id, outcome=outcome
        )

    def _carry_out(
        self,
        writer: Writer,
        proposal: Proposal,
        decision: Decision,
        git: GitState,
        *,
        is_resumed: bool = False,
    ) -> PendingLookup | None:
        """Store the `decision` to approve `proposal`, write its files, and mark it approved.

        A file that records the approval is written too, or left for later if that fails. Return the
        queued task of finding the approval's commit, or None if none is queued. If the proposal's
        files cannot be written, roll them back and raise. `is_resumed` means that the decision was
        already stored, before a crash.
        """
        vault, index = self._vaults[proposal.vault_id], self._indexes[proposal.vault_id]
        decided = DecidedChange(self._store, index, decision, proposal.proposed_by)
        with writer.locked(sparing=proposal.id):
            entry = replace(decided.entry(), heads=heads_of(vault.root, git.head))
            if is_resumed:
                adopt_released_scratch(entry, writer.journal)
                entry = decided.resumed(entry, writer.journal)
            else:
                # Store the decision only under the writer's lock, so a busy vault leaves none
                # behind.
                self._store.decide(decision)
            writing = Writing(writer.journal, entry, is_resumed=is_resumed)
            if not writing.is_made():
                self._write_files(vault, writing, decided)
            decision = decided.decision
            log = pending_log(decision, proposal, writing.entry)
            is_logged = _try_to_write_log(vault, proposal, decision, log)
            writing.close()
        if writing.steps.recovered:
            structlog.get_logger().warning(
                "a save clashed with an approval, and is kept beside its note or in the journal",
                proposal_id=proposal.id,
            )
        return self._mark_approved(proposal, decision, log_path(log) if is_logged else log)

    def _mark_approved(
        self, proposal: Proposal, decision: Decision, log: str | PendingLog
    ) -> PendingLookup | None:
        """Store `proposal` as approved and, if needed, queue a task that asks for its commit id.

        Return that task, or None. `log` is the path of the vault file that records the approval, or
        the data for that file if it is still to be written.
        """
        now = now_ms()
        lookup = None
        if self._needs_lookup(decision):
            # The caller starts the lookup at once. It falls due for a worker only as a fallback.
            lookup = PendingLookup(
                proposal.id, proposal.vault_id, attempts=0, created_ms=now, due_ms=now + 2000
            )
        self._store.mark_approved(proposal, decision, log, lookup)
        return lookup

    def _write_files(self, vault: Vault, writing: Writing, decided: DecidedChange) -> None:
        """Write an approved proposal's files, `decided`, through the undoable `writing`.

        On failure, restore the files, delete the stored decision to approve, and raise. If
        restoring fails too, the decision stays, marked as being undone. A later call then only
        restores the files, and raises a conflict.
        """
        proposal_id = decided.decision.proposal_id
        try:
            if decided.decision.is_undoing:
                raise conflict_error(NOTE_CHANGED)
            writing.make(decided.rebase)
        except (ApiError, NotetreeError):
            # If the rollback fails too, the decision stays, and the lock's next holder continues.
            vault.require_present()
            self._store.mark_undoing(proposal_id)
            writing.take_back()
            self._store.drop_decision(proposal_id)
            raise

    def _write_pending_logs(self, vault: Vault, vault_id: str) -> None:
        """Write the files that record approvals in `vault`, where an earlier attempt failed.

        Go from the oldest, and stop at the first failure. It is not reported, since it was logged
        the first time.
        """
        with suppress(NotetreeError):
            while log := self._store.oldest_pending_log(vault_id):
                _write_log(vault, self._reload(log.proposal_id, with_text=False), log)
                self._store.mark_logged(log.proposal_id, log_path(log))
                structlog.get_logger().info("an owed log was written", proposal_id=log.proposal_id)

    def _reload(self, proposal_id: str, *, with_text: bool = True) -> Proposal:
        """Return a proposal freshly read from the database, with its note texts if `with_text`.

        Call this after taking the vault's lock, as a copy read earlier may be out of date.
        """
        proposal = self._store.get(proposal_id, with_text=with_text)
        assert proposal, "proposals are never deleted"
        return proposal


def _require_ready(vault: Vault) -> GitState:
    """Return git's state. Raise if the vault is missing, or a merge or rebase has stopped in it."""
    vault.require_present()
    git = git_state(vault.root)
    if git.stopped:
        raise ApiError(409, "CONFLICT", why_paused(git.stopped), stopped=git.stopped)
    return git


def _require_no_log(vault: Vault, proposal: Proposal) -> None:
    """Raise a 409 if the vault has a file that records this still open proposal as approved.

    That happens after the database was restored from a backup that is older than the approval.
    """
    if has_log(vault.root, proposal):
        raise ApiError(
            409,
            "CONFLICT",
            "approvals/ has this proposal's log, so it was approved before; "
            "discard it, and propose anew whatever is still missing",
        )


def _make_decision(
    index: VaultIndex, proposal: Proposal, verdict: Verdict, plan: ApprovalPlan, approver: str
) -> Decision:
    """Build the record of approving `proposal`: who approves, when, and each file's final bytes.

    The bytes are those of `plan`. Notes that `plan` marks for it get frontmatter keys that say who
    proposed and who approved them. Nothing is stored or written yet.
    """
    now = now_ms()
    stamped_paths = frozenset(edit.path for edit in plan.edits if edit.path and edit.is_stamped)
    files = dict(change_of(plan.edits).files)
    for path in stamped_paths & files.keys():
        after = stamped(files[path].after, proposal.proposed_by, approver, now)
        files[path] = replace(files[path], after=after)
    return Decision(
        proposal_id=proposal.id,
        vault_id=proposal.vault_id,
        approved_by=approver,
        approved_ms=now,
        client_ref=normalize_external_ref(verdict.external_ref),
        parts=plan.selection and plan.selection.partial,
        taken=plan.selection and plan.selection.taken,
        resolutions=plan.resolutions or None,
        verdict=verdict_record(index, verdict, plan),
        is_pinned=bool(verdict.seen_state or verdict.resolutions or verdict.edits),
        followed=dict(plan.followed) or None,
        change=VaultChange(files),
        stamped=stamped_paths,
        notes=[note_change(edit.old_path, edit.path) for edit in plan.edits],
    )


def _vacated_folders(root: Path, proposal: Proposal, decision: Decision) -> Iterator[str]:
    """Yield the folders, relative to `root`, that the approval of `proposal` may have emptied.

    They are the folders out of which it moved files, as part of moving a whole folder or of
    reverting another proposal.
    """
    sources = (str(operation.get("from")) for operation in operations_of(proposal))
    moved = (
        ("",)
        if proposal.reverts
        else tuple(nfc(source) for source in sources if source.endswith("/"))
    )
    for folder in folders_above(note.get("old_path", "") for note in decision.notes or ()):
        if f"{folder}/".startswith(moved):
            yield on_disk(root, folder).relative_to(root).as_posix()


def why_paused(command: str) -> str:
    """Return the message that approvals are paused by an unfinished git `command`, like rebase."""
    return (
        f"a git {command} has stopped in the vault, and aborting it would erase an approval; "
        f"finish it with git {command} --continue, or give it up with git {command} --abort"
    )


def _try_to_write_log(
    vault: Vault, proposal: Proposal, decision: Decision, log: PendingLog
) -> bool:
    """Write the file that records a proposal's approval in the vault, and return whether it worked.

    A failure is logged and not raised: the notes are already written, so the approval is valid
    anyway.
    """
    approved = replace(
        proposal,
        decided_by=decision.approved_by,
        parts=decision.parts,
        reviewer_edited=decision.is_edited or None,
    )
    try:
        _write_log(vault, approved, log)
    except NotetreeError as error:
        structlog.get_logger().error(
            "no approval log was written, and it will be tried again",
            proposal_id=proposal.id,
            code=error.code,
        )
        return False
    return True


def _write_log(vault: Vault, approved: Proposal, log: PendingLog) -> None:
    """Create the file in the vault's `approvals/` folder that records a proposal's approval.

    Do nothing if it exists, as it may from an attempt before a crash.
    """
    vault.require_present()
    # Use no filter, since the settings may make `approvals/` a closed folder.
    file, _ = Vault(vault.root, FileFilter(())).read_for_writing(log_path(log))
    create_if_missing(file, log_text(approved, log).encode(), approved.id)
