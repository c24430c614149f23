"""The other end of the lookup: commit an approval, and name the commit that first holds it."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from notetree.render.diff_json import diff_report
from notetree.text.encoding import decode_note
from notetree.text.lines import printable
from notetree.vault.diff import diff_vault
from notetree_bridge.errors import not_found
from notetree_bridge.proposals.approval_log import FOLDER, ApprovalLog, is_log_of, read_log
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.history import walk
from notetree_plugin.history.past import open_vault_history
from notetree_plugin.history.report import log_report
from notetree_plugin.history.states import States
from notetree_plugin.history.targets import find_target
from notetree_plugin.revisions import require_commit
from notetree_plugin.settings import load_settings
from notetree_plugin.vault import Vault

_SUBJECT = "Approve a change to "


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

    def ref(self, proposal_id: str) -> str:
        with self._turn(), open_vault_history(self._vault.root, ()) as states:
            head = states.repository.find_commit("HEAD")
            path, data, log = self._find_log(states, head, proposal_id)
            if (commit := head and _first_holder(states, head, path, log)) is None:
                if not self._may_commit:
                    raise not_found("that approval is not committed yet")
                commit = self._commit(states, path, data, log)
            return f"{states.repository.kind}:{commit}"

    def diff(self, ref: str) -> dict[str, Any]:
        """Body-free, against the commit's first parent."""
        with open_vault_history(self._vault.root, self._closed) as states:
            commit = next(states.repository.commits(require_commit(states.repository, ref)))
            old, new = states.snapshot(next(iter(commit.parents), None)), states.snapshot(commit.id)
            found = diff_report(diff_vault(old, new, check_links=False))
            return found | {"ref": f"{states.repository.kind}:{commit.id}"}

    def history(self, target: str, limit: int) -> dict[str, Any]:
        with open_vault_history(self._vault.root, self._closed) as states:
            found = find_target(states, require_commit(states.repository, "HEAD"), target)
            return log_report(found, walk.log(states, found.state, found.place), limit)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._threads, self._processes if self._may_commit else nullcontext():
            yield

    def _find_log(
        self, states: States, head: str | None, proposal_id: str
    ) -> tuple[str, bytes, ApprovalLog]:
        for path, data in self._logs_named(states, head, proposal_id):
            log = read_log(decode_note(data))
            if log and log.proposal_id == proposal_id:
                return path, data, log
        raise not_found("no approval of that proposal is on record")

    def _logs_named(
        self, states: States, head: str | None, proposal_id: str
    ) -> Iterator[tuple[str, bytes]]:
        """On disk, or else in the last commit."""
        folder = self._vault.root / FOLDER
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 - may be 100,000
        for name in sorted(name for name in names if is_log_of(name, proposal_id)):
            yield f"{FOLDER}/{name}", self._vault.read_for_writing(f"{FOLDER}/{name}")[1] or b""
        committed = states.snapshot(head)
        for path in committed.versions:
            if path.startswith(f"{FOLDER}/") and is_log_of(path[len(FOLDER) + 1 :], proposal_id):
                yield path, committed.read(path)

    def _commit(self, states: States, log_path: str, log_data: bytes, log: ApprovalLog) -> str:
        file, data = self._vault.read_for_writing(log.target_path)
        files = {self._vault.locate(log_path): log_data} | ({} if data is None else {file: data})
        if data is None:
            remark = "The note was deleted or renamed since the approval, so only the log is here."
        elif log.approved_sha256 and log.approved_sha256 != _sha256(data):
            remark = "The note has changed again since the approval, and this holds the later text."
        else:
            remark = ""
        paragraphs = (
            _SUBJECT + log.target_path,
            remark,
            f"Proposal-Id: {log.proposal_id}",
        )
        message = "\n\n".join(printable(text) for text in paragraphs if text) + "\n"
        named = {path.relative_to(self._top).as_posix(): content for path, content in files.items()}
        return states.repository.commit_files(
            named, message, printable(log.approved_by), printable(log.proposed_by)
        )


def _first_holder(states: States, head: str, log_path: str, log: ApprovalLog) -> str | None:
    """The first commit with the log and the note. Someone may have committed the log alone."""
    holders, pending = [], {head} if states.version(head, log_path) else set()
    for commit in states.repository.commits(head) if pending else ():
        if commit.id in pending:
            holders.append(commit)
            pending.remove(commit.id)
            pending |= {parent for parent in commit.parents if states.version(parent, log_path)}
        if not pending:
            break
    for commit in reversed(holders):
        version = states.version(commit.id, log.target_path)
        if (
            commit.subject == printable(_SUBJECT + log.target_path)
            or not log.approved_sha256
            or all(states.version(parent, log.target_path) != version for parent in commit.parents)
            or (version and _sha256(states.repository.read_blob(version)) == log.approved_sha256)
        ):
            return commit.id
    return None


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
