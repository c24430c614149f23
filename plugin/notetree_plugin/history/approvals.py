"""Read the logs in `approvals/`, and find the commit that holds an approval.

A commit holds one if it has the approval's log, and each file with its approved change.
That is judged from the commit alone, so every clone gets the same answer, after a rebase too.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from notetree.diff.fingerprint import Fingerprint, checksums_in, fewer_since, fingerprint
from notetree.errors import InputError, NotFoundError
from notetree.markdown.parse import is_note_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.rules import EDITED_AT, instant
from notetree.records.values import Scalar, Value
from notetree.text.encoding import BOM, decode_note
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.repository import Commit, Repository

FOLDER = "approvals"
# In the subject of a commit that the adapter makes of more than one file.
SEVERAL_FILES = " files, among them "
_LOG_PATH = re.compile(rf"(?:(?P<vault>.+)/)?{FOLDER}/[^/]{{10}}-(?P<id>[^/]+)\.md", re.DOTALL)
# A Knowtation Hub stamps the note first, and then reads the clock again for the log.
_STAMP_LEAD_SECONDS = 1

# The logs that each commit deleted, each as the parent that has it and its stored path.
DeletedLogs = dict[str, list[tuple[str, str]]]


class ApprovalLog(NamedTuple):
    """What a log says of one file. A Hub's has no hash, and only ours have a fingerprint.

    A file that is not there has the hash of an empty one.
    """

    proposal_id: str
    target_path: str
    approved_at: str
    approved_by: str
    proposed_by: str
    # Of the file that the approval wrote, and of the one that was there before.
    approved_sha256: str
    replaced_sha256: str
    change: Fingerprint | None


class LogFile(NamedTuple):
    # In its vault.
    path: str
    data: bytes
    # What it says of the approval as a whole.
    header: ApprovalLog
    # One for each file of the approval. It has none if it changed nothing.
    logs: tuple[ApprovalLog, ...]

    @property
    def proposal_id(self) -> str:
        return self.header.proposal_id


def is_log_path(path: str) -> bool:
    return path.lower().startswith(f"{FOLDER}/")


def log_name(day: str, proposal_id: str) -> str:
    return f"{FOLDER}/{day}-{_in_name(proposal_id)}.md"


def is_log_of(path: str, proposal_id: str) -> bool:
    return path.endswith(f"-{_in_name(proposal_id)}.md") and bool(
        (named := _LOG_PATH.fullmatch(path)) and named["id"] == _in_name(proposal_id)
    )


def evidence_of(replaced: bytes, approved: bytes) -> dict[str, str]:
    """The keys of a log by which its change is known again."""
    change = fingerprint(_text(replaced), _text(approved))
    return {
        "approved_sha256": _sha256(approved),
        "replaced_sha256": _sha256(replaced),
        **{
            key: " ".join(f"{checksum:08x}" for checksum in sorted(side))
            for key, side in change._asdict().items()
            if side
        },
    }


def read_log(path: str, data: bytes) -> LogFile | None:
    """None if the file is no log."""
    values = _values(data)
    if (fields := _scalars(values)).get("kind") != "approval_log":
        return None
    listed = values.get("files")
    files = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    logs = (_log(fields | _scalars(one)) for one in ([] if listed == [] else files or [{}]))
    return LogFile(path, data, _log(fields), tuple(logs))


def _log(fields: dict[str, str]) -> ApprovalLog:
    change = None
    if "replaced_sha256" in fields:
        sides = (re.findall("[0-9a-f]{8}", fields.get(key, "")) for key in ("added", "removed"))
        change = Fingerprint(*(frozenset(int(sum_, 16) for sum_ in side) for side in sides))
    texts = {name: fields.get(name, "") for name in ApprovalLog._fields if name != "change"}
    return ApprovalLog(**texts, change=change)


def has_sha256(data: bytes, wanted: str) -> bool:
    """Git may store a file with LF that has CRLF on disk."""
    return wanted in (_sha256(data), _sha256(data.replace(b"\n", b"\r\n")))


def held_by(
    data: bytes | None, logs: Iterable[ApprovalLog], before: bytes = b""
) -> list[ApprovalLog]:
    """Those approvals of one note that this version of it holds, oldest first.

    They are undone one by one from the newest, so one that a later one rewrote is held with that:
        north -A-> south -B-> west      "west" holds B, and holds A only together with B

    `before` is the note in the parent of the commit that is judged. None is no file.
    """
    newest_first = sorted(logs, key=lambda log: log.approved_at, reverse=True)
    if data is None and not any(map(is_deletion, newest_first)):
        return []
    data = data or b""
    held: list[ApprovalLog] = []
    wanted = (checksum for log in newest_first if log.change for checksum in log.change.checksums)
    present = checksums_in(_text(data), wanted)
    fewer = fewer_since(_text(before), _text(data)) if before else frozenset()
    # The hash that the file had before the approvals undone so far, while nothing else changed it.
    exact_hash = None
    for log in newest_first:
        is_exact = has_sha256(data, log.approved_sha256) or exact_hash == log.approved_sha256
        fits = not log.change or log.change.fits(present, fewer)
        if is_exact or (fits and _is_stamp_right(data, log, held[-1] if held else None)):
            held.append(log)
            present = log.change.undone(present) if log.change else present
            exact_hash = (is_exact and log.replaced_sha256) or None
    return held[::-1]


def is_deletion(log: ApprovalLog) -> bool:
    return log.approved_sha256 == _sha256(b"")


class ApprovalHistory:
    """The approvals in a repository's history. Paths are spelled as stored, from its root.

    `vault` is the folder whose logs count, or None for any. Commits never change, so one
    `deleted_logs` can spare many instances the same work.
    """

    def __init__(
        self,
        repository: Repository,
        vault: str | None = None,
        deleted_logs: DeletedLogs | None = None,
    ) -> None:
        self._repository, self._vault = repository, vault
        self._deleted_logs = {} if deleted_logs is None else deleted_logs

    def search(self, head: str | None, proposal_id: str) -> tuple[str | None, LogFile | None]:
        """The first commit that holds the approval, and its log if any commit has that."""
        return self._first_among(self._logs_until(head) if head else (), proposal_id)

    def search_other_branches(self, head: str, proposal_id: str) -> str | None:
        differing = (
            (tip, path)
            for tip in self._repository.branch_tips()
            for path in self._repository.differences(head, tip)[1]
        )
        return self._first_among(differing, proposal_id)[0]

    def read(self, commit: str, log_path: str) -> LogFile | None:
        version = self._repository.version(commit, log_path)
        name = f"{FOLDER}/{log_path.rpartition('/')[2]}"
        return read_log(name, self._repository.read_blob(version)) if version else None

    def first_holder(self, start: str, log_path: str, file: LogFile) -> str | None:
        """Among `start` and its ancestors. Someone may have committed the log before the note."""
        with_log, pending = [], {start} if self._repository.version(start, log_path) else set()
        for commit in self._repository.commits(start) if pending else ():
            if commit.id in pending:
                with_log.append(commit)
                pending.remove(commit.id)
                pending |= {p for p in commit.parents if self._repository.version(p, log_path)}
            if not pending:
                break
        # What a commit left as it was has been judged in its parent.
        judged: set[tuple[str | None, ...]] = set()
        for commit in reversed(with_log):
            versions = tuple(self._note_version(commit.id, log_path, log) for log in file.logs)
            if (None in versions or versions not in judged) and self.holds(commit, log_path, file):
                return commit.id
            judged.add(versions)
        return None

    def holds(self, commit: Commit, log_path: str, file: LogFile) -> bool:
        """For a commit that has the log."""

        @cache
        def changed() -> dict[str, str]:
            if commit.parents:
                return self._repository.differences(commit.parents[0], commit.id)[1]
            files = self._repository.snapshot(commit.id, FileFilter(()))
            return {files.stored_names[path]: one for path, one in files.versions.items()}

        @cache
        def other_logs() -> list[ApprovalLog]:
            paths = (path for path in changed() if _LOG_PATH.fullmatch(path) and path != log_path)
            files = filter(None, (self.read(commit.id, path) for path in paths))
            return [log for one in files for log in one.logs]

        def is_held(log: ApprovalLog) -> bool:
            version = self._note_version(commit.id, log_path, log)
            if self._version_holds(version, log, [], commit):
                return True
            beside = [one for one in other_logs() if one.target_path == log.target_path]
            old = commit.parents and self._note_version(commit.parents[0], log_path, log)
            before = (self._blob(old) if old else None) or b""
            if self._version_holds(version, log, beside, commit, before):
                return True
            notes = (
                one
                for path, one in changed().items()
                if is_note_path(path) and not _LOG_PATH.fullmatch(path)
            )
            return (
                log_path in changed()
                and not is_deletion(log)
                and any(self._is_same_note(other, log, is_gone=not version) for other in notes)
            )

        return all(map(is_held, file.logs))

    def _version_holds(
        self,
        version: str | None,
        log: ApprovalLog,
        beside: list[ApprovalLog],
        commit: Commit,
        before: bytes = b"",
    ) -> bool:
        data = self._blob(version) if version else None
        if version and data != b"" and not _text(data or b""):
            # A filter such as git-crypt stores no text, so the adapter's word is all there is.
            subject = commit.subject
            is_named = subject.endswith(log.target_path) or SEVERAL_FILES in subject
            is_exact = data is not None and has_sha256(data, log.approved_sha256)
            return is_exact or (subject.startswith("Approve ") and is_named)
        return log in held_by(data, [log, *beside], before)

    def _is_same_note(self, version: str, log: ApprovalLog, is_gone: bool) -> bool:
        """Under another name: behind a symlink, or after a rebase onto a rename."""
        data = self._blob(version) or b""
        if has_sha256(data, log.approved_sha256):
            return True
        # Any note lacks what a change removed, so only added text can point to this one.
        adds_text = bool(log.change and log.change.added)
        return is_gone and adds_text and _is_stamped_since(data, log) and bool(held_by(data, [log]))

    def _blob(self, version: str) -> bytes | None:
        """None if it is too large."""
        try:
            return self._repository.read_blob(version)
        except InputError:
            return None

    def _note_version(self, commit: str, log_path: str, log: ApprovalLog) -> str | None:
        spellings = FileFilter((), _vault_of(log_path)).spellings(log.target_path)
        return next(filter(None, (self._repository.version(commit, s) for s in spellings)), None)

    def _first_among(
        self, files: Iterable[tuple[str, str]], proposal_id: str
    ) -> tuple[str | None, LogFile | None]:
        found = None
        for commit, path in files:
            if is_log_of(path, proposal_id) and self._vault in (None, _vault_of(path)):
                file = self.read(commit, path)
                if file and file.proposal_id == proposal_id:
                    if holder := self.first_holder(commit, path, file):
                        return holder, file
                    found = file
        return None, found

    def _logs_until(self, head: str) -> Iterator[tuple[str, str]]:
        """The files of `head`, and then the logs that a revert or a clean-up deleted."""
        files = self._repository.snapshot(head, FileFilter((), self._vault or "."))
        yield from ((head, path) for path in files.stored_names.values())
        for commit in self._repository.commits(head):
            if commit.id not in self._deleted_logs:
                self._deleted_logs[commit.id] = [*self._logs_deleted_by(commit)]
            yield from self._deleted_logs[commit.id]

    def _logs_deleted_by(self, commit: Commit) -> Iterator[tuple[str, str]]:
        for parent in commit.parents:
            before, after = self._repository.differences(parent, commit.id)
            yield from ((parent, p) for p in before.keys() - after if _LOG_PATH.fullmatch(p))


def commit_of_approval(repository: Repository, proposal_id: str) -> str:
    """For `proposal:ID`."""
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


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _vault_of(log_path: str) -> str:
    named = _LOG_PATH.fullmatch(log_path)
    return (named and named["vault"]) or "."


def _is_stamp_right(data: bytes, log: ApprovalLog, following: ApprovalLog | None) -> bool:
    """For a version that has been edited since. `following` is the next approval that it holds."""
    if log.change and log.change.checksums:
        # A text from before the approval may lack the removed sentences too.
        return bool(log.change.added) or _is_stamped_since(data, log)
    # The stamp is all there is. That of a later approval counts if it was made on this one's file.
    if following and following.replaced_sha256 and log.approved_sha256:
        return following.replaced_sha256 == log.approved_sha256
    if log.change:
        return _stamp(data) == instant(log.approved_at)
    return _is_stamped_since(data, log)


def _is_stamped_since(data: bytes, log: ApprovalLog) -> bool:
    """Whether it bears this approval's time or a later one. A stash or a reset takes that away."""
    if (approved := instant(log.approved_at)) is None:
        return True
    stamped = _stamp(data)
    lead = 0 if log.approved_sha256 else _STAMP_LEAD_SECONDS
    return stamped is not None and stamped >= approved - lead


def _stamp(data: bytes) -> float | None:
    return instant(_scalars(_values(data)).get(EDITED_AT, ""))


def _text(data: bytes) -> str:
    """Empty for an attachment."""
    with suppress(InputError):
        return decode_note(data)
    return ""


def _values(data: bytes) -> Mapping[str, Value]:
    with suppress(InputError):
        return split_frontmatter(_text(data).removeprefix(BOM))[0].values
    return {}


def _scalars(values: Mapping[str, Value]) -> dict[str, str]:
    return {key: value.text for key, value in values.items() if isinstance(value, Scalar)}


def _in_name(proposal_id: str) -> str:
    return re.sub("[^a-zA-Z0-9-]", "_", proposal_id)[:80]
