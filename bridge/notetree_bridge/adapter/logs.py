"""Read the approval logs in a vault's folder `approvals/`."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from notetree.errors import InputError, ReadError
from notetree_plugin.disk.vault import Vault
from notetree_plugin.history.approval_logs import FOLDER, ApprovalLog, is_log_of, read_log
from notetree_plugin.journal.place import list_folder


class LogFolder:
    """Reads and caches a vault's approval logs, the files that each record one approved proposal.

    `top` is the root of the vault's repository.
    """

    def __init__(self, vault: Vault, top: Path) -> None:
        self._vault, self._top = vault, top
        # By path: the file's (mtime, size) when it was last read, and its log.
        self._known: dict[str, tuple[object, ApprovalLog | None]] = {}

    def of(self, proposal_id: str) -> ApprovalLog | None:
        """Return the parsed log file of the approval of `proposal_id`, or None if it has none."""
        logs = (self._read(path) for path in self._paths() if is_log_of(path, proposal_id))
        return next((log for log in logs if log and log.proposal_id == proposal_id), None)

    def uncommitted(self, committed: Container[str]) -> list[ApprovalLog]:
        """Return the parsed logs of approved proposals, except those at paths in `committed`."""
        logs = (self._read(path) for path in self._paths() if path not in committed)
        return [*filter(None, logs)]

    def paths_in(self, log: ApprovalLog) -> dict[str, str]:
        """Map each vault path in an approved proposal's `log` to its path in the repository.

        Raise if a path is not valid for a note or attachment.
        """
        files = {name: self._vault.for_path(name).locate(name) for name in log.hashes}
        return {name: file.relative_to(self._top).as_posix() for name, file in files.items()}

    def _paths(self) -> list[str]:
        """Return the vault path of each entry in `approvals/`, where approvals are logged."""
        return [f"{FOLDER}/{name}" for name in list_folder(self._vault.root / FOLDER)]

    def _read(self, path: str) -> ApprovalLog | None:
        """Parse the file `path` as the log of a proposal's approval, caching it until it changes.

        Return None if the file is missing or is not such a log.
        """
        with suppress(FileNotFoundError):
            status = os.stat(f"{self._vault.root}/{path}")  # noqa: PTH116 - several times as fast
            state = status.st_mtime_ns, status.st_size
            if path not in self._known or self._known[path][0] != state:
                self._known[path] = state, self._parse(path)
            return self._known[path][1]
        return None

    def _parse(self, path: str) -> ApprovalLog | None:
        """Parse the file `path` as an approved proposal's log. Return None if it is not one."""
        try:
            file, data = self._vault.read_for_writing(path)
        except ReadError:
            raise
        except InputError:
            return None
        return read_log(file.relative_to(self._top).as_posix(), data or b"")
