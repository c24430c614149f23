"""Find the commit that holds an approval: both the approval's log file and its change.

The evidence for the change is the first of these that is available:

    1. The commit has the approval's `Proposal-Id` trailer, and changes its files. If the commit
       was rewritten since, and the journal has the change, rule 2 must hold too.
    2. The journal has the change, and applying it to the commit would change nothing.
    3. The commit has the approved file, or a note whose frontmatter has the approval's time.

Only rule 2 needs the journal, so the others work in any clone.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from notetree.errors import InputError, NotFoundError
from notetree.markdown.parse import is_note_path
from notetree.vault.applied import change_checksum, differs_beyond_stamps
from notetree.vault.change import FileChange, MemorySnapshot
from notetree.vault.correspondence import find_renames
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import ReadFile, StoredSnapshot
from notetree_plugin.history.approval_logs import (
    LOG_PATH,
    ApprovalLog,
    file_hash,
    is_log_of,
    read_log,
    vault_of,
)
from notetree_plugin.journal.approvals import JournaledApprovals
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.repository import Commit, Repository, Trailer

# For each commit: the approval logs that it deleted, as (parent that has the log, the log's path).
DeletedLogs = dict[str, list[tuple[str, str]]]


class ApprovalHistory:
    """Finds the commit that has an approved proposal's change and the log file that records it.

    Paths are relative to the repository's root. `vault` is the folder whose logs count, or None for
    any. A caller that makes many instances can share the caches `journaled` and `deleted_logs`
    among them.
    """

    def __init__(
        self,
        repository: Repository,
        vault: str | None = None,
        journaled: JournaledApprovals | None = None,
        deleted_logs: DeletedLogs | None = None,
    ) -> None:
        self.repository, self._vault = repository, vault
        self._journaled = journaled or JournaledApprovals(repository.root)
        self._deleted_logs = {} if deleted_logs is None else deleted_logs

    @cached_property
    def journaled(self) -> JournaledApprovals:
        """Return the approvals of proposals that the undo journal records, brought up to date."""
        self._journaled.refresh()
        return self._journaled

    def search(self, head: str | None, proposal_id: str) -> tuple[str | None, ApprovalLog | None]:
        """Find where the approved proposal `proposal_id` was committed in the history of `head`.

        Return (commit id, the log file that records the approval). The commit is the oldest that
        has both that log and the approved change, preferring one whose trailer names the proposal.
        Either member is None if not found, and both are if `head` is None.
        """
        return self._first_among(self._logs_until(head) if head else (), proposal_id)

    def search_other_branches(self, head: str, proposal_id: str) -> str | None:
        """Return the commit with a proposal's approval on a branch other than `head`, or None."""
        differing = (
            (tip, path)
            for tip in self.repository.branch_tips()
            for path in self.repository.differences(head, tip)[1]
        )
        return self._first_among(differing, proposal_id)[0]

    def first_holder(self, start: str, log: ApprovalLog) -> str | None:
        """Return the oldest commit up to `start` that contains an approved proposal, or None.

        It must have both the approved change and `log`, the file that records the approval. A
        commit with the proposal's own `Proposal-Id` trailer is preferred.
        """
        with_log = [*self._commits_with(start, log.path)][::-1]
        with_trailer = (commit for commit in with_log if self._is_made_for(commit, log))
        if found := next(with_trailer, None):
            return found.id
        # Skip a commit whose versions of the approval's files have been tested already.
        judged: set[tuple[str | None, ...]] = set()
        for commit in with_log:
            versions = tuple(self.version(commit.id, path) for path in self._paths(log))
            if (None in versions or versions not in judged) and self._has_change(commit, log):
                return commit.id
            judged.add(versions)
        return None

    def holds(self, commit: Commit, log_path: str) -> bool:
        """Return whether `commit` has both an approved proposal's log file and its approved change.

        `log_path` is that file, which records the approval.
        """
        log = self._log_in(commit.id, log_path)
        return log is not None and (self._is_made_for(commit, log) or self._has_change(commit, log))

    def exact_change(self, commit: Commit) -> dict[str, FileChange] | None:
        """Return the file changes of `commit`, by path, if they are just what a proposal approved.

        That is so if the checksum in the commit's `Proposal-Change` trailer equals that of the
        changes. Otherwise return None. The log files that record approvals are left out.
        """
        if not (promised := commit.values_of(Trailer.CHANGE)):
            return None
        parent = next(iter(commit.parents), None)
        try:
            changes = {
                path: FileChange(self.content(parent, path), self.content(commit.id, path))
                for path in self._changed_files(commit)
            }
        except InputError:
            return None
        return changes if promised == [change_checksum(changes.values())] else None

    def version(self, commit: str | None, path: str) -> str | None:
        """Return the blob id of `path` in `commit`, or None if there is no such file or commit.

        The path is tried with both composed and decomposed accents (NFC and NFD).
        """
        names = FileFilter(()).spellings(path)
        versions = (self.repository.version(commit, name) for name in names) if commit else ()
        return next(filter(None, versions), None)

    def content(self, commit: str | None, path: str) -> bytes | None:
        """Return the bytes of `path` in `commit`, decoded by any git filter.

        Return None if there is no such file, or `commit` is None.
        """
        version = self.version(commit, path)
        return self.repository.read_file(version, path) if version else None

    def stored_name(self, commit: str | None, path: str) -> str:
        """Return `path` in the Unicode form that `commit` has, or unchanged if it is missing."""
        spellings = FileFilter(()).spellings(path)
        return next((s for s in spellings if commit and self.repository.version(commit, s)), path)

    def has_change_by_log(self, commit: str | None, log: ApprovalLog, name: str) -> bool:
        """Return whether `commit` contains an approved proposal's change to the file `name`.

        `log` is the approval's record. The answer is True if the file has the hash recorded there.
        A note that was edited since also passes, if all of these hold:
        - Its frontmatter has the time of this approval, or a later time.
        - The commit that added that time also changed the note's text.
        - That commit's trailers name this proposal, or no proposal.
        """
        if commit is None:
            return False
        path = log.from_top(name)
        if log.is_approved_file(name, data := self.content(commit, path)):
            return True
        if not log.is_stamp_in(data):
            return False
        wanted = commit
        for ancestor in self.repository.commits(commit):
            if ancestor.id == wanted:
                stamped = (p for p in ancestor.parents if log.is_stamp_in(self.content(p, path)))
                if not (wanted := next(stamped, "")):
                    is_anothers = (
                        ancestor.proposal_ids and log.proposal_id not in ancestor.proposal_ids
                    )
                    return not is_anothers and self._changes_text(ancestor, path)
        return False

    def _is_made_for(self, commit: Commit, log: ApprovalLog) -> bool:
        """Return whether `commit` names an approved proposal in a trailer, and has its change.

        `log` is the record of the approval. A rebase or an amend can keep the `Proposal-Id` trailer
        while dropping the change.
        """
        if log.proposal_id not in commit.proposal_ids:
            return False
        paths = {log.from_top(name): name for name in log.hashes}
        unexplained = [
            path
            for path, name in paths.items()
            if not self._changes_text(commit, path)
            if not log.is_approved_file(name, self.content(commit.id, path))
        ]
        if any(self.version(commit.id, path) for path in unexplained):
            return False
        # A file may have another name in the commit: behind a symlink, or after a rename upstream.
        notes = filter(is_note_path, self._changed_files(commit))
        others = (path for path in notes if self._changes_text(commit, path))
        if unexplained and not any(others):
            return False
        if self.exact_change(commit) is None and self.journaled.has(log.proposal_id):
            return self._has_change(commit, log)
        return True

    def _has_change(self, commit: Commit, log: ApprovalLog) -> bool:
        """Return whether the files in `commit` include all that an approved proposal changed.

        `log` is the record of the approval. The undo journal's copy of the change is compared if
        there is one, and otherwise the file hashes and the time in `log`.
        """
        if entry := self.journaled.of(log.proposal_id):
            return all(self._has_file_change(commit, entry, path) for path in entry.change.files)
        return all(
            self.has_change_by_log(commit.id, log, name)
            or self._has_renamed(commit, log.from_top(name), wanted)
            for name, wanted in log.hashes.items()
        )

    def _has_file_change(self, commit: Commit, entry: JournalEntry, path: str) -> bool:
        """Return whether `commit` contains the change that an approved proposal made to `path`.

        `entry` is the undo journal's record of that approval. If `commit` renames the file, it is
        checked under its new name. A file that `commit` lacks also passes if the approval only
        repaired its links, as it may be untracked.
        """
        content = self.content(commit.id, path)
        if self.journaled.is_in_version(entry, path, content):
            return True
        if content is not None:
            return False
        if path in entry.repairs:
            # A note that only had its links repaired may be untracked or ignored.
            return True
        old, new = self._differences(commit)
        renamed = self.renamed_among(entry, path, {name: new[name] for name in new.keys() - old})
        if not renamed:
            return False
        return self.journaled.is_in_version(entry, path, self.content(commit.id, renamed))

    def renamed_among(
        self, entry: JournalEntry, path: str, files: Mapping[str, str], read: ReadFile | None = None
    ) -> str | None:
        """Return the new name of `path`, a file that an approved proposal wrote, or None.

        `files` maps the candidate names to content ids, which are read with `read` or else from the
        repository. A candidate must resemble the content that `entry`, the record of that approval,
        wrote to `path`. Failing that, it may resemble what the latest approval wrote there.
        """
        candidates = {
            name: version for name, version in files.items() if not LOG_PATH.fullmatch(name)
        }
        new = StoredSnapshot(candidates, read or self.repository.read_file, None)
        for approval in filter(None, (entry, self.journaled.last(path))):
            old = MemorySnapshot({path: approval.change.files[path].after})
            if name := find_renames(old, new).get(path):
                return name
        return None

    def _has_renamed(self, commit: Commit, path: str, wanted_hash: str) -> bool:
        """Return whether `commit` seems to have the note `path` under another name.

        It does if it lacks `path`, and a note that it changes has the content hash `wanted_hash`.
        """
        if self.version(commit.id, path):
            return False
        others = filter(is_note_path, self._changed_files(commit))
        try:
            notes = filter(None, (self.content(commit.id, other) for other in others))
            return wanted_hash in map(file_hash, notes)
        except InputError:
            return False

    def _changes_text(self, commit: Commit, path: str) -> bool:
        """Return whether `commit` changes the real content of the file `path`.

        Line endings do not count, nor do the frontmatter fields that record who approved a
        proposal.
        """
        parent = next(iter(commit.parents), None)
        return differs_beyond_stamps(self.content(parent, path), self.content(commit.id, path))

    def _changed_files(self, commit: Commit) -> list[str]:
        """Return the sorted paths that `commit` adds, changes or deletes.

        The log files that record approved proposals are left out.
        """
        old, new = self._differences(commit)
        return sorted(path for path in {*old, *new} if not LOG_PATH.fullmatch(path))

    def _differences(self, commit: Commit) -> tuple[dict[str, str], dict[str, str]]:
        """Return two maps of path to blob id, old and new, for the files that `commit` changes.

        It is compared with its first parent, or with an empty tree if it has none.
        """
        if commit.parents:
            return self.repository.differences(commit.parents[0], commit.id)
        files = self.repository.snapshot(commit.id, FileFilter(()))
        return {}, {files.stored_names[path]: version for path, version in files.versions.items()}

    def _paths(self, log: ApprovalLog) -> Iterable[str]:
        """Return the paths that an approved proposal changed.

        They come from the undo journal if it has the approval, and else from `log`, the approval's
        record in the vault.
        """
        entry = self.journaled.of(log.proposal_id)
        return entry.change.files if entry else [log.from_top(name) for name in log.hashes]

    def _commits_with(self, start: str, path: str) -> Iterator[Commit]:
        """Yield the commit `start` and its ancestors, newest first, while they have `path`.

        Each line of ancestry ends at the first commit that lacks the file, which is not yielded.
        """
        if not self.repository.version(start, path):
            return
        pending = {start}
        for commit in self.repository.commits(start):
            if commit.id in pending:
                yield commit
                pending.remove(commit.id)
                pending |= {
                    parent for parent in commit.parents if self.repository.version(parent, path)
                }
            if not pending:
                return

    def _log_in(self, commit: str, path: str) -> ApprovalLog | None:
        """Parse the file `path` in `commit` as the log that records a proposal's approval.

        Return None if it is missing or is not such a log.
        """
        return read_log(path, self.content(commit, path) or b"")

    def _first_among(
        self, files: Iterable[tuple[str, str]], proposal_id: str
    ) -> tuple[str | None, ApprovalLog | None]:
        """Find an approved proposal's commit, by way of the log file that records the approval.

        `files` are the (commit, path) pairs to search for the log of `proposal_id`. Return (the
        first commit that has both the log and the approved change, the log). Either is None if not
        found.
        """
        found = None
        for commit, path in files:
            if is_log_of(path, proposal_id) and self._vault in (None, vault_of(path)):
                log = self._log_in(commit, path)
                if log and log.proposal_id == proposal_id:
                    if holder := self.first_holder(commit, log):
                        return holder, log
                    found = log
        return None, found

    def _logs_until(self, head: str) -> Iterator[tuple[str, str]]:
        """Yield (commit, path) for each file up to `head` that may record a proposal's approval.

        First come all of the vault's files in `head`, unfiltered. Then come the approval records
        that were deleted, as by a revert or a clean-up, each with the last commit that had it.
        """
        files = self.repository.snapshot(head, FileFilter((), self._vault or "."))
        yield from ((head, path) for path in files.stored_names.values())
        for commit in self.repository.commits(head):
            if commit.id not in self._deleted_logs:
                self._deleted_logs[commit.id] = [*self._logs_deleted_by(commit)]
            yield from self._deleted_logs[commit.id]

    def _logs_deleted_by(self, commit: Commit) -> Iterator[tuple[str, str]]:
        """Yield (parent commit, path) for each approval log that a parent has and `commit` lacks.

        An approval log is the file in `approvals/` that records an approved proposal.
        """
        for parent in commit.parents:
            before, after = self.repository.differences(parent, commit.id)
            yield from ((parent, p) for p in before.keys() - after if LOG_PATH.fullmatch(p))


def commit_of_approval(repository: Repository, proposal_id: str) -> str:
    """Return the commit that has a proposal's approval, on this branch or else on another.

    This resolves the revision `proposal:ID`. Raise `NotFoundError` if there is no such commit.
    """
    history, head = ApprovalHistory(repository), repository.find_commit("HEAD")
    commit, log = history.search(head, proposal_id)
    if commit := commit or (head and history.search_other_branches(head, proposal_id)):
        return commit
    cause = (
        "its log is committed, but not its change"
        if log
        else "no committed log has exactly that id"
    )
    raise NotFoundError(f"no commit holds the approval of '{proposal_id}': {cause}")
