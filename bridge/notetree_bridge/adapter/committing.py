"""Commit approvals one by one, each with its own change and under its own names.

    the file in the new commit = merge(base: before the approval, ours: HEAD's, theirs: after it)

So a person's uncommitted edits stay uncommitted. Nothing here writes to the vault's files.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from notetree.errors import ConflictError, InputError
from notetree.merge.options import MergeOptions
from notetree.text.lines import printable
from notetree.vault.applied import is_same_text, lacks_change, stamp_of, with_stamps_of
from notetree.vault.change import FileChange
from notetree.vault.rebase import rebased
from notetree_bridge.adapter.logs import LogFolder
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import Reason, explained
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.history.approval_logs import ApprovalLog
from notetree_plugin.history.approvals import ApprovalHistory
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.repository import EXACT_TRAILER, PROPOSAL_TRAILER, Commit

# What each of some files is to hold, by its path from the top of the repository. None is no file.
Contents = dict[str, bytes | None]

_EDITS_FIRST = "Commit the edits that an approval builds on"
_AS_FOUND = (
    "No journal has this change, so its files are committed as they were found. "
    "They may also hold a person's uncommitted edit."
)
_STATUSES = {
    **dict.fromkeys((Reason.NO_LOG, Reason.NOT_COMMITTED, Reason.UNKNOWN_VAULT), 404),
    Reason.REPOSITORY_ERROR: 500,
    Reason.VAULT_MISSING: 503,
}
_CODES = {404: "NOT_FOUND", 409: "CONFLICT", 500: "RUNTIME_ERROR", 503: "UNAVAILABLE"}


def refusal(reason: Reason) -> ApiError:
    """Return the adapter's answer for an approval that has no ref."""
    status = _STATUSES.get(reason, 409)
    return ApiError(status, _CODES[status], explained(reason), reason=reason)


class Committer:
    """Makes the commits of one lookup. `waiting` has the uncommitted logs, the oldest first."""

    def __init__(
        self,
        vault: Vault,
        logs: LogFolder,
        history: ApprovalHistory,
        head: str | None,
        waiting: Sequence[ApprovalLog],
    ) -> None:
        self._vault, self._logs, self._history, self._waiting = vault, logs, history, waiting
        self._repository, self._journaled = history.repository, history.journaled
        self.head = head
        # The commit that was made for each approval, by its id.
        self.made: dict[str, str] = {}
        # For each file, the approvals that could not be committed.
        self._stuck: dict[str, list[ApprovalLog]] = defaultdict(list)
        self._undone: dict[tuple[int, str, str | None], bool] = {}

    def commit(self, asked: ApprovalLog) -> str:
        """Commit the approvals that wait before this one, and then this one. Return its commit.

        Raise an `ApiError` with the reason if it cannot be committed. An earlier one that cannot
        is passed over.
        """
        self._require_tracked(asked, self._repository.ignored([asked.path, *self._paths(asked)]))
        earlier = self._earlier(asked)
        paths = [path for log in earlier for path in (log.path, *self._paths(log))]
        ignored = self._repository.ignored(paths) if paths else set()
        for log in earlier:
            try:
                self._require_tracked(log, ignored)
                self._commit_one(log)
            except (ApiError, InputError):
                for path in self._paths(log):
                    self._stuck[path].append(log)
        return self._commit_one(asked)

    def _earlier(self, asked: ApprovalLog) -> list[ApprovalLog]:
        """Return the approvals to commit before `asked`, the oldest first.

        One with no journal entry is among them only if it shares a file with another.
        """
        found, paths = {}, set(self._paths(asked))
        for log in reversed(self._waiting):
            if (log.approved_at or 0) < (asked.approved_at or 0):
                with suppress(InputError):
                    own = self._paths(log)
                    if self._journaled.has(log.proposal_id) or not paths.isdisjoint(own):
                        found[log.proposal_id] = log
                        paths.update(own)
        for path in paths:
            found |= {log.proposal_id: log for log in self._logged_only(path, asked, found)}
        return sorted(found.values(), key=lambda log: log.approved_at or 0)

    def _logged_only(
        self, path: str, asked: ApprovalLog, waiting: Mapping[str, ApprovalLog]
    ) -> Iterable[ApprovalLog]:
        """Yield a file's latest approvals of which a person has committed only the log."""
        for entry in self._journaled.before(path, asked.approved_at or 0):
            if entry.token in waiting:
                continue
            if not self.head or self._journaled.is_in_version(entry, path, self._committed(path)):
                return
            log = self._logs.of(entry.token)
            if not log or self._history.first_holder(self.head, log):
                return
            yield log

    def _commit_one(self, log: ApprovalLog) -> str:
        if log.proposal_id not in self.made:
            if entry := self._journaled.of(log.proposal_id):
                self._commit_journaled(log, entry)
            else:
                self._commit_as_found(log)
        return self.made[log.proposal_id]

    def _commit_journaled(self, log: ApprovalLog, entry: JournalEntry) -> None:
        """Commit the change that the journal has, after any edit of a person's that it needs."""
        edits_first, files, is_exact = Contents(), Contents(), True
        sources = {source for source, _ in entry.change.flows()}
        for path, change in entry.change.files.items():
            committed = self._committed(path)
            is_as_it_was = committed == change.before or self._is_as_at_approval(entry, path)
            if not is_as_it_was and self._journaled.is_in_version(entry, path, committed):
                # A person has committed this file's part of the change.
                is_exact = False
                continue
            if self._is_undone(entry, path, committed):
                raise self._missing(path)
            merged = self._merged(path, change, committed, is_source=path in sources)
            if not is_as_it_was:
                # HEAD's version is newer than the approval, so only the disk can vouch for it.
                if not self._journaled.is_in_version(entry, path, self._on_disk(path)):
                    raise self._missing(path)
                if merged is None:
                    raise refusal(Reason.NOT_COMMITTED)
            elif merged is None or (path in sources and not is_same_text(committed, change.before)):
                self._require_own_edit(path, change.before)
                edits_first[path], merged = change.before, change
            files[path] = merged.after
            is_exact &= merged is change or merged.changed_words() == change.changed_words()
        if edits_first:
            self._write(edits_first, f"{_EDITS_FIRST}\n", None)
        self._record([log], files, is_exact=is_exact)

    def _merged(
        self, path: str, change: FileChange, committed: bytes | None, *, is_source: bool
    ) -> FileChange | None:
        """Return an approval's change of a file as it leads from HEAD's version.

        Return None if the two conflict, or if the result would credit the approval with a person's
        words. Where text moves out of the file, it must lose in HEAD all that it lost on disk.
        """
        if committed is not None and committed != change.before:
            committed = self._repository.as_checked_out(path, committed)
        if committed == change.before:
            return change
        if (
            committed
            and change.before
            and (stamp_of(committed) or 0) < (stamp_of(change.before) or 0)
        ):
            # These are the stamps of an approval that has no commit. They must not conflict.
            committed = with_stamps_of(change.before, committed)
        try:
            merged = rebased({path: change}, {path: committed}, MergeOptions())[path]
        except (ConflictError, InputError):
            return None
        made, approved = merged.changed_words(), change.changed_words()
        return merged if (made == approved if is_source else made <= approved) else None

    def _is_as_at_approval(self, entry: JournalEntry, path: str) -> bool:
        """Say whether only the commits of earlier approvals have changed a file since this one."""
        if (then := entry.heads.get(self._repository.kind)) is None:
            return False
        if then and not self._repository.find_commit(then):
            return False
        version, wanted = self._history.version(then, path), self.head
        if not self.head or self._history.version(self.head, path) == version:
            return self._history.version(self.head, path) == version
        for commit in self._repository.commits(self.head):
            if commit.id != wanted:
                continue
            if commit.id == then:
                return True
            wanted = next(iter(commit.parents), "")
            if not self._is_made_before(commit, entry):
                if (own := self._history.version(commit.id, path)) == version:
                    return True
                if own != self._history.version(wanted, path):
                    return False
        return version is None

    def _is_made_before(self, commit: Commit, entry: JournalEntry) -> bool:
        """Say whether the adapter made a commit for this vault's approvals from before `entry`."""
        times = [self._approved_at(proposal_id) for proposal_id in commit.proposal_ids]
        is_earlier = bool(times) and all(at is not None and at < entry.at for at in times)
        return is_earlier or commit.subject == _EDITS_FIRST

    def _approved_at(self, proposal_id: str) -> float | None:
        if (at := self._journaled.time_of(proposal_id)) is None:
            log = self._logs.of(proposal_id)
            return log and log.approved_at
        return at

    def _is_undone(self, entry: JournalEntry, path: str, committed: bytes | None) -> bool:
        """Say whether a person has taken an approval's change of a file away whole, stamps and all.

        If a later approval took it away, that one must be undone too.
        """

        def lacks(version: bytes | None, change: FileChange) -> bool:
            if is_same_text(version, change.after):
                return False
            return is_same_text(version, committed) or lacks_change(version, path, change)

        now, later, chain = self._on_disk(path), self._journaled.after(path, entry.at), []
        while (key := (entry.number, path, self.head)) not in self._undone:
            chain.append(key)
            change = entry.change.files[path]
            following = next(later, None)
            if not lacks(now, change):
                self._undone[key] = False
            elif following is None or lacks(following.change.files[path].before, change):
                self._undone[key] = True
            else:
                entry = following
        self._undone |= dict.fromkeys(chain, self._undone[key])
        return self._undone[key]

    def _require_own_edit(self, path: str, version: bytes | None) -> None:
        """Refuse to commit a version as a person's if it has an approval that awaits its commit."""
        for log in reversed(self._stuck[path]):
            entry = self._journaled.of(log.proposal_id)
            if entry is None or self._journaled.is_in_version(entry, path, version):
                raise refusal(Reason.NOT_COMMITTED)

    def _commit_as_found(self, log: ApprovalLog) -> None:
        """Commit the files of an approval that has no journal entry, as they were found.

        Those files cannot be taken apart, so other such approvals of them share the commit.
        """
        sharing = defaultdict(list)
        for other in self._waiting:
            if not (self._journaled.has(other.proposal_id) or other.proposal_id in self.made):
                with suppress(InputError):
                    for name, path in self._names(other).items():
                        sharing[path].append((other, name))
        files, taken = self._as_found(log, sharing), [log]
        seen, paths = {log.proposal_id}, [*files]
        for path in paths:
            for other, _ in sharing[path]:
                if other.proposal_id not in seen:
                    seen.add(other.proposal_id)
                    with suppress(ApiError):
                        more = self._as_found(other, sharing)
                        self._require_tracked(other, self._repository.ignored([other.path, *more]))
                        paths += more.keys() - files.keys()
                        files = more | files
                        taken.append(other)
        taken.sort(key=lambda one: one.approved_at or 0)
        self._record(taken, files, is_exact=False, remark=_AS_FOUND if files else "")

    def _as_found(
        self, log: ApprovalLog, sharing: Mapping[str, list[tuple[ApprovalLog, str]]]
    ) -> Contents:
        """Return the files that must be committed for an approval that has no journal entry.

        `sharing` has for each file the waiting logs that name it, each with its name for the file.
        """
        files, is_proven, at = Contents(), not log.hashes, log.approved_at or 0
        # Whether a version from the journal would undo what has been committed since.
        is_outdated = False
        for name, path in self._names(log).items():
            following, committed = (
                next(self._journaled.after(path, at), None),
                self._committed(path),
            )
            found = following.change.files[path].before if following else self._on_disk(path)
            # A Hub's stamp is only near its log's time, so HEAD's may be the approval's before it.
            has_newer_stamp = (stamp_of(committed) or 0) < (stamp_of(found) or 0) <= at
            if (
                self.head
                and not has_newer_stamp
                and self._history.is_on_record(self.head, log, name)
            ):
                is_proven = True
                continue
            later = (one for one in sharing.get(path, ()) if (one[0].approved_at or 0) > at)
            is_own = log.is_approved_file(name, found) or any(
                other.is_approved_file(its_name, found) for other, its_name in later
            )
            is_committed = is_same_text(found, committed)
            if is_own or (log.is_stamp_in(found) and not is_committed):
                is_proven = True
            elif is_committed or found is None:
                # Any other file may be a note whose links were repaired, which has no stamp.
                raise self._missing(path)
            if following and not self._is_as_at_approval(following, path):
                is_outdated = True
            files[path] = found
        if not is_proven:
            raise refusal(Reason.CHANGE_MISSING)
        if is_outdated:
            raise refusal(Reason.NOT_COMMITTED)
        return files

    def _record(
        self, logs: Sequence[ApprovalLog], files: Contents, *, is_exact: bool, remark: str = ""
    ) -> None:
        """Commit files with their approvals' logs, under those names that the logs agree on."""
        trailers = [f"{PROPOSAL_TRAILER}{printable(log.proposal_id)}" for log in logs]
        trailers += [EXACT_TRAILER] if is_exact else []
        paragraphs = [printable(_subject(logs, files)), remark, "\n".join(trailers)]
        approvers, agents = {log.approved_by for log in logs}, {log.proposed_by for log in logs}
        commit = self._write(
            files | {log.path: self._on_disk(log.path) for log in logs},
            "\n\n".join(filter(None, paragraphs)) + "\n",
            printable(approvers.pop()) if len(approvers) == 1 else "notetree",
            printable(agents.pop()) if len(agents) == 1 else "",
        )
        self.made |= dict.fromkeys((log.proposal_id for log in logs), commit)

    def _write(self, files: Contents, message: str, author: str | None, agent: str = "") -> str:
        # The disk cannot tell in which Unicode form a file was named once it is gone.
        named = {
            self._history.stored_name(self.head, path) if data is None else path: data
            for path, data in files.items()
        }
        self.head = self._repository.commit_files(self.head, named, message, author, agent)
        return self.head

    def _require_tracked(self, log: ApprovalLog, ignored: set[str]) -> None:
        if not ignored.isdisjoint([log.path, *self._paths(log)]):
            raise refusal(Reason.IGNORED)

    def _missing(self, path: str) -> ApiError:
        is_there = self._on_disk(path) is not None
        return refusal(Reason.CHANGE_MISSING if is_there else Reason.NOTE_MISSING)

    def _paths(self, log: ApprovalLog) -> list[str]:
        """Return the files of an approval, from the top of the repository."""
        return self._journaled.paths_of(log.proposal_id) or [*self._names(log).values()]

    def _names(self, log: ApprovalLog) -> dict[str, str]:
        """Return the path from the top for each name in a log. Refuse one that is no note's."""
        files = {name: self._vault.for_path(name).locate(name) for name in log.hashes}
        return {
            name: file.relative_to(self._repository.root).as_posix() for name, file in files.items()
        }

    def _committed(self, path: str) -> bytes | None:
        return self._history.content(self.head, path)

    def _on_disk(self, path: str) -> bytes | None:
        file = on_disk(self._repository.root, path)
        return read_note_bytes(file) if file.is_file() else None


def _subject(logs: Sequence[ApprovalLog], files: Contents) -> str:
    names = [name for log in logs for name in log.hashes]
    if not names:
        return "Record an approval that changed no note"
    count = len(set(names))
    what = names[0] if count == 1 else f"{count} files, among them {names[0]}"
    if not files:
        return f"Record the approval of a committed change to {what}"
    return f"Approve {'a change' if len(logs) == 1 else f'{len(logs)} changes'} to {what}"
