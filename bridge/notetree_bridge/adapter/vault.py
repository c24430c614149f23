"""Answer the adapter's requests for one vault in git or Muse: refs, diffs and history."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import structlog
from filelock import FileLock

from notetree.errors import NotetreeError
from notetree.render.diff_json import diff_report
from notetree.vault.diff import diff_vault
from notetree_bridge.adapter.branch import AdapterBranch, OwnCommits, no_ref_error
from notetree_bridge.adapter.committing import Committer
from notetree_bridge.adapter.logs import LogFolder
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import NoRefReason
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault
from notetree_plugin.git.state import BRANCH_LOCK
from notetree_plugin.history import walk
from notetree_plugin.history.approvals import ApprovalHistory, DeletedLogs
from notetree_plugin.history.report import log_report
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import States
from notetree_plugin.history.targets import find_target
from notetree_plugin.journal.approvals import JournaledApprovals
from notetree_plugin.repository import not_ready_error
from notetree_plugin.settings.local import load_settings

_REASONS = {
    "CONFLICT": NoRefReason.REPOSITORY_BUSY,
    "UNSUPPORTED_REPOSITORY": NoRefReason.REPOSITORY_UNSUPPORTED,
    "REPOSITORY_ERROR": NoRefReason.REPOSITORY_ERROR,
    "UNAVAILABLE": NoRefReason.VAULT_MISSING,
}


class VersionedVault:
    """Finds or makes the commit of each approved proposal in a vault, and reads diffs and history.

    Without `may_commit`, it only finds commits that others made.
    """

    def __init__(self, root: Path, *, may_commit: bool) -> None:
        self._vault, self._may_commit = Vault(root, FileFilter(())), may_commit
        self._closed = load_settings(root).closed_folders
        with open_vault_history(root, ()) as states:
            top, private = states.repository.root, states.repository.private_folder()
        self._threads, self._processes = threading.Lock(), FileLock(private / BRANCH_LOCK)
        self._folder = self._vault.root.relative_to(top).as_posix()
        self._logs, self._journaled = LogFolder(self._vault, top), JournaledApprovals(top)
        self._deleted_logs: DeletedLogs = {}
        self._own, self._refused = OwnCommits(), set[str]()

    def ref(self, proposal_id: str) -> str:
        """Return `git:ID` or `muse:ID` for the commit that holds an approved proposal's changes.

        If they are not committed yet, and this server is set to commit, commit them first. Raise an
        `ApiError` with the reason if there is no such commit.
        """
        try:
            self._vault.require_present()
            with self._locked(), open_vault_history(self._vault.root, ()) as states:
                return f"{states.repository.kind}:{self._find_or_commit(states, proposal_id)}"
        except NotetreeError as error:
            if error.code not in _REASONS:
                raise
            # Git's or Muse's own words follow a colon. They may quote a note, so they are left out.
            cause = str(error).partition(": ")[0]
            structlog.get_logger().warning(
                "the repository is in the way", proposal_id=proposal_id, cause=cause
            )
            raise no_ref_error(_REASONS[error.code]) from None

    def diff(self, ref: str) -> dict[str, Any]:
        """Return the JSON diff of the commit `ref` against its first parent, without note text."""
        self._vault.require_present()
        with open_vault_history(self._vault.root, self._closed) as states:
            commit = next(states.repository.commits(require_commit(states.repository, ref)))
            old, new = states.snapshot(next(iter(commit.parents), None)), states.snapshot(commit.id)
            found = diff_report(diff_vault(old, new))
            return found | {"ref": f"{states.repository.kind}:{commit.id}"}

    def history(self, target: str, limit: int) -> dict[str, Any]:
        """Return a JSON log of up to `limit` commits that changed the note or section `target`."""
        self._vault.require_present()
        with open_vault_history(self._vault.root, self._closed) as states:
            found = find_target(states, require_commit(states.repository, "HEAD"), target)
            return log_report(found, walk.log(states, found.state, found.place), limit)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Lock this vault against other threads and, if we may commit to it, other processes."""
        with self._threads, self._processes if self._may_commit else nullcontext():
            yield

    def _find_or_commit(self, states: States, proposal_id: str) -> str:
        """Return the id of the commit that holds an approved proposal's changes, making it if
        needed.

        First search this branch, then commit if that is allowed, and last search the other
        branches. Raise if all three fail, or at once if we may commit but the repository is not
        ready for it.
        """
        repository = states.repository
        head, is_ready = repository.find_commit("HEAD"), repository.is_ready_to_commit()
        if self._may_commit and not is_ready:
            raise not_ready_error()
        if head != self._own.head:
            self._own = OwnCommits(start=head, head=head)
        if proposal_id in self._own.by_proposal:
            return self._own.by_proposal[proposal_id]

        history = ApprovalHistory(repository, self._folder, self._journaled, self._deleted_logs)
        if on_disk := self._logs.of(proposal_id):
            commit, log = head and history.first_holder(head, on_disk), None
        else:
            commit, log = history.search(head, proposal_id)
        if commit:
            return commit

        refused = no_ref_error(NoRefReason.NOT_COMMITTED if on_disk or log else NoRefReason.NO_LOG)
        if on_disk and self._may_commit:
            branch = AdapterBranch(history, self._logs, self._own)
            waiting = self._logs.uncommitted(states.snapshot(head).versions)
            try:
                return Committer(branch, waiting, self._refused).commit(on_disk)
            except ApiError as error:
                refused = error
        if commit := head and history.search_other_branches(head, proposal_id):
            return commit
        raise refused if is_ready else not_ready_error()
