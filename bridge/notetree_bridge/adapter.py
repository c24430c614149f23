"""The other end of the lookup: name the commit that holds an approval, and make it if none does."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import structlog
from filelock import FileLock

from notetree.diff.fingerprint import fingerprint
from notetree.errors import InputError, NotetreeError, ReadError
from notetree.render.diff_json import diff_report
from notetree.text.encoding import decode_note
from notetree.text.lines import printable
from notetree.vault.diff import diff_vault
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import Reason, explained
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault
from notetree_plugin.history import walk
from notetree_plugin.history.approvals import (
    FOLDER,
    SEVERAL_FILES,
    ApprovalHistory,
    ApprovalLog,
    DeletedLogs,
    LogFile,
    has_sha256,
    held_by,
    is_deletion,
    is_log_of,
    log_name,
    read_log,
)
from notetree_plugin.history.report import log_report
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import States
from notetree_plugin.history.targets import find_target
from notetree_plugin.repository import unsettled
from notetree_plugin.settings.local import load_settings

_STATUSES = {
    **dict.fromkeys((Reason.NO_LOG, Reason.NOT_COMMITTED, Reason.UNKNOWN_VAULT), 404),
    Reason.REPOSITORY_ERROR: 500,
    Reason.VAULT_MISSING: 503,
}
_CODES = {404: "NOT_FOUND", 409: "CONFLICT", 500: "RUNTIME_ERROR", 503: "UNAVAILABLE"}
_REASONS = {
    "CONFLICT": Reason.REPOSITORY_BUSY,
    "IGNORED": Reason.IGNORED,
    "UNSUPPORTED_REPOSITORY": Reason.REPOSITORY_UNSUPPORTED,
    "REPOSITORY_ERROR": Reason.REPOSITORY_ERROR,
    "UNAVAILABLE": Reason.VAULT_MISSING,
}


def refusal(reason: Reason) -> ApiError:
    status = _STATUSES.get(reason, 409)
    return ApiError(status, _CODES[status], explained(reason), reason=reason)


class _Share(NamedTuple):
    """What one file brings to a commit. Without `data`, the commit removes it."""

    held: list[ApprovalLog]
    remarks: list[str]
    is_committed: bool = False
    data: bytes | None = None


class VersionedVault:
    """With `may_commit` off, it only finds commits that someone else has made."""

    def __init__(self, root: Path, *, may_commit: bool) -> None:
        self._vault, self._may_commit = Vault(root, FileFilter(())), may_commit
        self._closed = load_settings(root).closed_folders
        with open_vault_history(root, ()) as states:
            self._top, lock = (
                states.repository.root,
                states.repository.private_folder() / "notetree.lock",
            )
        self._threads, self._processes = threading.Lock(), FileLock(lock)
        self._deleted_logs: DeletedLogs = {}
        # The files that each log is about, so that a backlog is not read again for each lookup.
        self._targets: dict[str, set[str]] = {}

    def ref(self, proposal_id: str) -> str:
        try:
            self._vault.require_present()
            with self._locked(), open_vault_history(self._vault.root, ()) as states:
                return f"{states.repository.kind}:{self._holder(states, proposal_id)}"
        except NotetreeError as error:
            if error.code not in _REASONS:
                raise
            # Git's or Muse's own words follow a colon. They may quote a note, so they are left out.
            cause = str(error).partition(": ")[0]
            structlog.get_logger().warning(
                "the repository is in the way", proposal_id=proposal_id, cause=cause
            )
            raise refusal(_REASONS[error.code]) from None

    def diff(self, ref: str) -> dict[str, Any]:
        """Body-free, against the commit's first parent."""
        self._vault.require_present()
        with open_vault_history(self._vault.root, self._closed) as states:
            commit = next(states.repository.commits(require_commit(states.repository, ref)))
            old, new = states.snapshot(next(iter(commit.parents), None)), states.snapshot(commit.id)
            found = diff_report(diff_vault(old, new))
            return found | {"ref": f"{states.repository.kind}:{commit.id}"}

    def history(self, target: str, limit: int) -> dict[str, Any]:
        self._vault.require_present()
        with open_vault_history(self._vault.root, self._closed) as states:
            found = find_target(states, require_commit(states.repository, "HEAD"), target)
            return log_report(found, walk.log(states, found.state, found.place), limit)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, self._processes if self._may_commit else nullcontext():
            yield

    def _holder(self, states: States, proposal_id: str) -> str:
        """A commit of the current branch; else a new one; else one of another branch."""
        repository = states.repository
        head, is_settled = repository.find_commit("HEAD"), repository.is_settled()
        if self._may_commit and not is_settled:
            raise unsettled()
        folder = self._vault.root.relative_to(self._top).as_posix()
        history = ApprovalHistory(repository, folder, self._deleted_logs)
        if found := self._log_on_disk(proposal_id):
            commit = head and history.first_holder(head, self._stored_name(found.path), found)
        else:
            commit, found = history.search(head, proposal_id)
        if commit:
            return commit

        reason = Reason.NOT_COMMITTED if found else Reason.NO_LOG
        if found and self._may_commit:
            if commit := self._commit(states, head, found):
                return commit
            is_there = all(
                is_deletion(log) or self._on_disk(log.target_path) is not None for log in found.logs
            )
            reason = Reason.CHANGE_MISSING if is_there else Reason.NOTE_MISSING
        if commit := head and history.search_other_branches(head, proposal_id):
            return commit
        raise refusal(reason) if is_settled else unsettled()

    def _commit(self, states: States, head: str | None, asked: LogFile) -> str | None:
        """Commit it with the waiting approvals that share a file. None if its change is nowhere."""
        paths = {*self._log_paths()}
        stored = states.snapshot(head).stored_names
        uncommitted = paths - stored.keys()
        # A log's name starts with its day.
        since = log_name(asked.header.approved_at[:10], "")
        candidates = uncommitted | {path for path in paths if path >= since}
        read_log_at, shares, waiting = cache(self._log_at), dict[str, _Share](), [asked]
        taken: list[LogFile] = []
        for file in waiting:
            own: dict[str, _Share] = {}
            beside: dict[ApprovalLog, LogFile] = {}
            for log in file.logs:
                if (target := log.target_path) not in shares:
                    about = {**dict(self._logs_of(target, candidates, read_log_at)), log: file}
                    unsent = {k: v for k, v in about.items() if v.path in uncommitted or k is log}
                    own[target] = self._share(states, head, log, {log, *unsent}, about.keys())
                    beside |= {one: unsent[one] for one in own[target].held if one in unsent}
            found = shares | own
            if all(log in found[log.target_path].held for log in file.logs):
                shares = found
                taken.append(file)
                waiting += [one for one in dict.fromkeys(beside.values()) if one not in waiting]
        if not taken:
            return None
        files = {path: share.data for path, share in shares.items() if share.is_committed}
        files |= {file.path: file.data for file in taken}
        held = sorted((file.header for file in taken), key=lambda log: log.approved_at)
        remarks = dict.fromkeys(remark for share in shares.values() for remark in share.remarks)
        return states.repository.commit_files(
            head,
            # The disk cannot tell in which Unicode form a file was named once it is gone.
            {
                stored[path] if data is None and path in stored else self._stored_name(path): data
                for path, data in files.items()
            },
            _message(held, [*shares], [*remarks]),
            printable(held[-1].approved_by),
            printable(held[-1].proposed_by),
        )

    def _share(
        self,
        states: States,
        head: str | None,
        log: ApprovalLog,
        waiting: set[ApprovalLog],
        recent: Iterable[ApprovalLog],
    ) -> _Share:
        version, others = states.version(head, log.target_path), {*recent} - waiting
        committed = states.repository.read_blob(version) if version else None
        on_disk = self._on_disk(log.target_path)
        held, held_already = (_held_among(data, waiting, others) for data in (on_disk, committed))
        is_untouched = log in held and _is_result_of(on_disk or b"", held[-1])
        if log in held_already and (on_disk == committed or not is_untouched):
            return _Share(held_already, ["The change was committed before, without its log."])
        remarks = _remarks(committed or b"", on_disk, held) if held else []
        return _Share(held, remarks, is_committed=True, data=on_disk)

    def _on_disk(self, path: str) -> bytes | None:
        return self._vault.for_path(path).read_for_writing(path)[1]

    def _log_on_disk(self, proposal_id: str) -> LogFile | None:
        named = (self._log_at(path) for path in self._log_paths() if is_log_of(path, proposal_id))
        return next((file for file in named if file and file.proposal_id == proposal_id), None)

    def _logs_of(
        self, target: str, paths: Iterable[str], read: Callable[[str], LogFile | None]
    ) -> Iterator[tuple[ApprovalLog, LogFile]]:
        for path in paths:
            if target in self._targets.get(path, [target]) and (file := read(path)):
                if path not in self._targets:
                    self._targets[path] = {log.target_path for log in file.logs}
                yield from ((log, file) for log in file.logs if log.target_path == target)

    def _log_paths(self) -> list[str]:
        folder = self._vault.root / FOLDER
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 - may be 100,000
        return sorted(f"{FOLDER}/{name}" for name in names)

    def _log_at(self, path: str) -> LogFile | None:
        """None for whatever else people keep in the folder."""
        try:
            return read_log(path, self._vault.read_for_writing(path)[1] or b"")
        except ReadError:
            raise
        except InputError:
            return None

    def _stored_name(self, path: str) -> str:
        return self._vault.for_path(path).locate(path).relative_to(self._top).as_posix()


def _held_among(
    data: bytes | None, logs: set[ApprovalLog], committed: set[ApprovalLog]
) -> list[ApprovalLog]:
    """Leaves out one whose words are only there because a committed approval added them too."""
    with_committed = held_by(data, logs | committed)
    return [log for log in held_by(data, logs) if log in with_committed]


def _is_result_of(data: bytes, log: ApprovalLog) -> bool:
    """A Hub's log has no hash, so nothing can be said against it."""
    return not log.approved_sha256 or has_sha256(data, log.approved_sha256)


def _remarks(committed: bytes, data: bytes | None, held: list[ApprovalLog]) -> list[str]:
    """What a reader must know beyond the approvals: that the commit holds more, or less."""
    remarks = [
        f"A later approval here rewrote a part of what {log.proposal_id} changed."
        for log in held
        if not held_by(data, {log})
    ]
    on_disk = data or b""
    is_unbroken = (
        _is_result_of(on_disk, held[-1])
        and (not held[0].replaced_sha256 or has_sha256(committed, held[0].replaced_sha256))
        and all(new.replaced_sha256 in ("", old.approved_sha256) for old, new in pairwise(held))
    )
    if is_unbroken:
        return remarks
    # A pull breaks the chain of hashes too, and leaves no sentence unexplained.
    approved = {checksum for log in held if log.change for checksum in log.change.checksums}
    is_certain = False
    with suppress(InputError):
        is_certain = bool(fingerprint(*map(decode_note, (committed, on_disk))).checksums - approved)
    remark = f"This {'also holds' if is_certain else 'may also hold'} a person's uncommitted edit"
    if not _is_result_of(on_disk, held[-1]):
        return [*remarks, f"{remark}: the note has changed again since the approval."]
    return [*remarks, f"{remark}, which was in the note before an approval."]


def _message(held: list[ApprovalLog], paths: list[str], remarks: list[str]) -> str:
    changes = "a change" if len(held) == 1 else f"{len(held)} changes"
    if paths:
        files = paths[0] if len(paths) == 1 else f"{len(paths)}{SEVERAL_FILES}{paths[0]}"
        subject = f"Approve {changes} to {files}"
    else:
        subject = "Record an approval that changed no note"
    paragraphs = [printable(text) for text in (subject, *remarks)]
    trailers = "".join(f"Proposal-Id: {printable(log.proposal_id)}\n" for log in held)
    return "\n\n".join([*paragraphs, trailers])
