"""Commit approvals one by one and in order, each in the name of its approver and proposer.

Nothing here writes to the vault's files.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from notetree.errors import InputError, RepositoryError
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree_bridge.adapter.as_found import plan_as_found
from notetree_bridge.adapter.branch import AdapterBranch, Contents, no_ref_error
from notetree_bridge.adapter.from_journal import plan_from_journal
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import NoRefReason
from notetree_plugin.history.approval_logs import ApprovalLog
from notetree_plugin.repository import Trailer

_NOBODY = "notetree"
_EDITS_FIRST = "Commit the edits that an approval builds on"
_AS_FOUND = (
    "No journal has this change, so its files are committed as they were found.\n"
    "They may also hold a person's uncommitted edit."
)


class Committer:
    """Commits an approved proposal's changes, after any earlier approvals not yet committed.

    Each approval is recorded in a log file, and `waiting` has the logs that are not in HEAD yet.
    `refused` collects, across requests, the ids of the proposals that could not be committed. Such
    a proposal is retried only when asked for by id, or when a later one shares a file with it.
    """

    def __init__(
        self, branch: AdapterBranch, waiting: Sequence[ApprovalLog], refused: set[str]
    ) -> None:
        self._branch, self._journaled, self._refused = branch, branch.journaled, refused
        self._waiting = sorted(waiting, key=self._time_of)

    def commit(self, asked: ApprovalLog) -> str:
        """Commit the approved proposal that `asked` records, and return the id of its commit.

        Uncommitted earlier approvals, such as those of the same files, are committed first, and
        skipped if that fails. Raise an `ApiError` with the reason if `asked` cannot be committed.
        """
        for log in self._earlier(asked):
            with suppress(ApiError, InputError, RepositoryError):
                self._commit_one(log)
        return self._commit_one(asked)

    def _earlier(self, asked: ApprovalLog) -> list[ApprovalLog]:
        """Return the records of the approved proposals to commit before `asked`, the oldest first.

        These are earlier approvals that are not committed yet. One is included if the vault's undo
        history has its exact change, or if it shares a file with `asked` or with another included
        approval. One that failed to commit before is retried only if it shares a file.
        """
        found, paths, at = {}, set(self._paths(asked)), self._time_of(asked)
        for log in reversed(self._waiting):
            if self._time_of(log) < at and log.proposal_id not in self._refused:
                with suppress(InputError):
                    log_paths = self._paths(log)
                    if self._journaled.has(log.proposal_id) or not paths.isdisjoint(log_paths):
                        found[log.proposal_id] = log
                        paths.update(log_paths)
        pending = [*paths]
        while pending:
            for log in self._uncommitted_before(pending.pop(), at, {*found}):
                found[log.proposal_id] = log
                pending += {*self._paths(log)} - paths
                paths.update(self._paths(log))
        return sorted(found.values(), key=self._time_of)

    def _uncommitted_before(self, path: str, at: float, known: set[str]) -> Iterator[ApprovalLog]:
        """Yield the logs of uncommitted approvals that changed `path` before the time `at`.

        The newest comes first, and proposal ids in `known` are skipped. An approval counts as
        uncommitted even if a person has committed its log alone.

        The search stops at the first committed approval. It also stops after yielding one that once
        failed to commit, which is retried because later ones may build on it.
        """
        branch = self._branch
        for proposal_id in self._journaled.ids_before(path, at):
            if proposal_id in known:
                continue
            if proposal_id in branch.own.by_proposal:
                return
            entry, log = self._journaled.of(proposal_id), branch.logs.of(proposal_id)
            if not (entry and log) or self._journaled.is_in_version(
                entry, path, branch.committed(path)
            ):
                return
            if branch.head and branch.history.first_holder(branch.head, log):
                return
            yield log
            if proposal_id in self._refused:
                return

    def _commit_one(self, log: ApprovalLog) -> str:
        """Commit the approved proposal that `log` records, and return the id of its commit.

        If notetree has already committed it, just return that id. If committing fails, remember the
        proposal as refused, and raise the error.
        """
        if log.proposal_id not in self._branch.own.by_proposal:
            try:
                self._plan_and_commit(log)
            except (ApiError, InputError, RepositoryError):
                self._refused.add(log.proposal_id)
                raise
            self._refused.discard(log.proposal_id)
        return self._branch.own.by_proposal[log.proposal_id]

    def _plan_and_commit(self, log: ApprovalLog) -> None:
        """Commit the approved proposal that `log` records.

        If the vault's undo history has its exact change, just that is committed, after a separate
        commit of any uncommitted edits by a person that it builds on. Otherwise its files are
        committed whole, as they are on disk, and the commit may cover other uncommitted approvals
        too.
        """
        branch = self._branch
        if entry := self._journaled.of(log.proposal_id):
            edits_first, files, checksum, is_half_of_a_move = plan_from_journal(branch, entry)
            self._require_committable(log, edits_first | files)
            if edits_first:
                trailer = Trailer.BASE_OF.line(printable(log.proposal_id))
                branch.commit(edits_first, f"{_EDITS_FIRST}\n\n{trailer}", None)
            # Blame would give the moved text to whoever this commit names.
            named = _anonymous(log) if is_half_of_a_move else log
            self._commit_with_logs([named], files, checksum=checksum)
        else:
            others = (
                other
                for other in self._waiting
                if not self._journaled.has(other.proposal_id)
                if other.proposal_id not in branch.own.by_proposal
            )
            logs, files = plan_as_found(branch, log, others)
            self._require_committable(log, files)
            if len(logs) == 1 and self._was_edited_since(log, files):
                logs = [_anonymous(log)]
            self._commit_with_logs(logs, files, is_as_found=bool(files))

    def _was_edited_since(self, log: ApprovalLog, files: Contents) -> bool:
        """Return whether any of `files` was edited after a reviewer approved a proposal for it.

        `log`, the record of that approval, has the hashes of the approved files. A file with no
        hash there counts as unedited.
        """
        return any(
            log.hashes[name] and path in files and not log.is_approved_file(name, files[path])
            for name, path in self._branch.logs.paths_in(log).items()
        )

    def _require_committable(self, log: ApprovalLog, files: Contents) -> None:
        """Raise if an approved proposal's `files`, or its record, `log`, cannot be committed.

        They cannot if the repository ignores one of them, or if one is below a path that is a file
        in HEAD, and `files` does not delete that file.
        """
        branch = self._branch
        if branch.repository.ignored([log.path, *files]):
            raise no_ref_error(NoRefReason.IGNORED)
        folders = {str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]}
        if any(branch.history.version(branch.head, path) for path in folders - files.keys()):
            raise no_ref_error(NoRefReason.NOT_COMMITTED)

    def _commit_with_logs(
        self,
        logs: Sequence[ApprovalLog],
        files: Contents,
        checksum: str | None = None,
        *,
        is_as_found: bool = False,
    ) -> None:
        """Commit the `files` of approved proposals, together with the approvals' log files, `logs`.

        Trailers name the proposals, and give the change's `checksum` if there is one. `is_as_found`
        adds a remark that the files are committed as found on disk, which may not be as approved.
        The approver is recorded as the author, and the proposer as the agent, only if all logs
        agree on them.
        """
        trailers = [Trailer.PROPOSAL.line(printable(log.proposal_id)) for log in logs]
        trailers += [Trailer.CHANGE.line(checksum)] if checksum else []
        trailers += [Trailer.AS_FOUND.line("as found")] if is_as_found else []
        remark = _AS_FOUND if is_as_found else ""
        paragraphs = [printable(self._subject(logs, files)), remark, "".join(trailers)]
        approvers, agents = {log.approved_by for log in logs}, {log.proposed_by for log in logs}
        log_files = {log.path: self._branch.on_disk(log.path) for log in logs}
        if None in log_files.values():
            raise no_ref_error(NoRefReason.NO_LOG)
        commit = self._branch.commit(
            files | log_files,
            "\n\n".join(filter(None, paragraphs)),
            printable(approvers.pop()) if len(approvers) == 1 else _NOBODY,
            printable(agents.pop()) if len(agents) == 1 else "",
        )
        self._branch.remember(commit, (log.proposal_id for log in logs))

    def _subject(self, logs: Sequence[ApprovalLog], files: Contents) -> str:
        """Return the subject for a commit of approved proposals, as in "Approve a change to a.md".

        `logs` are their log files, and `files` the changed files to commit. If there are no such
        files, the subject says that the commit only records an approval.
        """
        names = [name for log in logs for name in self._file_names(log)]
        if not names:
            return "Record an approval that changed no note"
        count = len(set(names))
        what = names[0] if count == 1 else f"{count} files, among them {names[0]}"
        if not files:
            return f"Record the approval of a committed change to {what}"
        return f"Approve {'a change' if len(logs) == 1 else f'{len(logs)} changes'} to {what}"

    def _file_names(self, log: ApprovalLog) -> list[str]:
        """Return the paths listed in `log`, the record of an approved proposal.

        The old path of a renamed file is left out, if the vault's undo history shows the rename.
        """
        entry = self._journaled.of(log.proposal_id)
        changes = entry.change.files.items() if entry else ()
        left = {nfc(path) for path, file in changes if file.after is None and not file.is_same_file}
        return [name for name in log.hashes if nfc(log.from_top(name)) not in left]

    def _time_of(self, log: ApprovalLog) -> float:
        """Return when the proposal in `log` was approved, in Unix seconds, or 0 if unknown.

        The time in the vault's journal of writes is preferred to that in the log file.
        """
        return self._journaled.time_of(log.proposal_id) or log.approved_at or 0

    def _paths(self, log: ApprovalLog) -> list[str]:
        """Return the paths that an approved proposal changed, relative to the repository's root."""
        journaled = self._journaled.paths_of(log.proposal_id)
        return journaled or [*self._branch.logs.paths_in(log).values()]


def _anonymous(log: ApprovalLog) -> ApprovalLog:
    """Return an approved proposal's `log` without the names of the approver and the proposer.

    This is for a commit that also has other people's text, for which those two must not get credit.
    """
    return log._replace(approved_by=_NOBODY, proposed_by="")
