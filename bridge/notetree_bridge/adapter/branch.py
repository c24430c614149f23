"""The branch that the adapter commits to, and the error for an approval that has no commit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from notetree_bridge.adapter.logs import LogFolder
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import NoRefReason, explained
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.history.approvals import ApprovalHistory
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.repository import Commit, StagedTextError, Trailer

# The bytes to commit, by path from the top of the repository. None deletes the file.
Contents = dict[str, bytes | None]

_STATUSES = {
    **dict.fromkeys(
        (NoRefReason.NO_LOG, NoRefReason.NOT_COMMITTED, NoRefReason.UNKNOWN_VAULT), 404
    ),
    NoRefReason.REPOSITORY_ERROR: 500,
    NoRefReason.VAULT_MISSING: 503,
}
_CODES = {404: "NOT_FOUND", 409: "CONFLICT", 500: "RUNTIME_ERROR", 503: "UNAVAILABLE"}


def no_ref_error(reason: NoRefReason) -> ApiError:
    """Return the HTTP error which says that an approved proposal has no commit, for `reason`."""
    status = _STATUSES.get(reason, 409)
    return ApiError(status, _CODES[status], explained(reason), reason=reason)


@dataclass
class OwnCommits:
    """A cache of the latest unbroken series of commits that notetree made for approved proposals.

    It saves walking the history to find them.
    """

    # The parent of the first of these commits, and the last of these commits.
    start: str | None = None
    head: str | None = None
    ids: set[str] = field(default_factory=set)
    # The commit of each approval, by its proposal's id.
    by_proposal: dict[str, str] = field(default_factory=dict)
    # The time of the newest of those approvals.
    newest: float = 0


class AdapterBranch:
    """Reads and commits files on the current branch, to find or make a proposal's commit.

    An instance serves one request for an approved proposal's commit id. Paths are relative to the
    top of the repository.
    """

    def __init__(self, history: ApprovalHistory, logs: LogFolder, own: OwnCommits) -> None:
        self.history, self.logs, self.own = history, logs, own
        self.repository, self.journaled = history.repository, history.journaled

    @property
    def head(self) -> str | None:
        """Return the id of the branch's latest commit, or None if it has no commit yet."""
        return self.own.head

    def committed(self, path: str) -> bytes | None:
        """Return the bytes of `path` in the branch's latest commit, or None if it is absent."""
        return self.history.content(self.head, path)

    def on_disk(self, path: str) -> bytes | None:
        """Return the bytes of `path` in the working tree, or None if there is no such file."""
        file = on_disk(self.repository.root, path)
        return read_note_bytes(file) if file.is_file() else None

    def missing(self, path: str) -> ApiError:
        """Return the error which says that an approved change to `path` is not on disk to commit.

        Its reason tells whether the file is gone, or only lacks the change.
        """
        is_there = self.on_disk(path) is not None
        return no_ref_error(NoRefReason.CHANGE_MISSING if is_there else NoRefReason.NOTE_MISSING)

    def time_of(self, proposal_id: str) -> float | None:
        """Return when a proposal was approved, in Unix seconds, or None if that is not recorded.

        The time comes from notetree's undo journal, or else from the log file that the approval
        wrote into the vault.
        """
        if self.journaled.has(proposal_id):
            return self.journaled.time_of(proposal_id)
        log = self.logs.of(proposal_id)
        return log and log.approved_at

    def commit(
        self, files: Mapping[str, bytes | None], message: str, author: str | None, agent: str = ""
    ) -> str:
        """Commit `files` (bytes by path, None to delete) on the branch, and return the commit's id.

        If `author` is None, the repository's configured user is used. `agent` is the proposer.
        """
        # The disk cannot tell in which Unicode form a file was named once it is gone.
        named = {
            self.history.stored_name(self.head, path) if data is None else path: data
            for path, data in files.items()
        }
        try:
            self.own.head = self.repository.commit_files(self.head, named, message, author, agent)
        except StagedTextError:
            raise no_ref_error(NoRefReason.NOT_COMMITTED) from None
        self.own.ids.add(self.own.head)
        return self.own.head

    def remember(self, commit: str, proposal_ids: Iterable[str]) -> None:
        """Cache that `commit` holds the approvals of `proposal_ids`."""
        for proposal_id in proposal_ids:
            self.own.by_proposal[proposal_id] = commit
            self.own.newest = max(self.own.newest, self.time_of(proposal_id) or 0)

    def is_unchanged_since(self, entry: JournalEntry, path: str) -> bool:
        """Return whether no person has committed a change to `path` since a proposal was approved.

        `entry` is the journal's record of that approval. A pulled change counts as a person's, but
        notetree's own commits for earlier approvals do not. Return False if the history cannot
        tell.
        """
        head_then, start = entry.heads.get(self.repository.kind), self.head
        if self.own.newest < entry.at:
            if head_then == (self.own.start or "") or head_then in self.own.ids:
                return True
            start = self.own.start
        if head_then is None or (head_then and not self.repository.find_commit(head_then)):
            return False
        version_then = self.history.version(head_then, path)
        if self.history.version(start, path) == version_then:
            return True
        if not start:
            return version_then is None
        first_parent: str | None = start
        for commit in self.repository.commits(start):
            if commit.id != first_parent:
                continue
            if commit.id == head_then:
                return True
            first_parent = next(iter(commit.parents), None)
            if not self._is_for_earlier_approvals(commit, entry):
                version = self.history.version(commit.id, path)
                if version == version_then or version != self.history.version(first_parent, path):
                    return version == version_then
        return version_then is None

    def _is_for_earlier_approvals(self, commit: Commit, entry: JournalEntry) -> bool:
        """Return whether notetree made `commit` only for proposals approved before a given one.

        `entry` is the record of that given approval. Before notetree commits an approval, it may
        commit a person's edits that the approval builds on. Such a commit gives True if it was made
        for `entry` or for an earlier approval.
        """
        bases = commit.values_of(Trailer.BASE_OF)
        times = [*map(self.time_of, commit.proposal_ids + bases)]
        is_earlier = bool(times) and all(at is not None and at < entry.at for at in times)
        return is_earlier or bases == [entry.token]
