"""Read the logs that a vault has in `approvals/`."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from notetree.errors import InputError, ReadError
from notetree_plugin.disk.vault import Vault
from notetree_plugin.history.approval_logs import FOLDER, ApprovalLog, is_log_of, read_log
from notetree_plugin.journal.place import list_folder


class LogFolder:
    """The logs on disk of a vault whose repository starts at `top`."""

    def __init__(self, vault: Vault, top: Path) -> None:
        self._vault, self._top = vault, top
        # Each file that was read, with its time and size then. A backlog is thus read only once.
        self._known: dict[str, tuple[object, ApprovalLog | None]] = {}

    def of(self, proposal_id: str) -> ApprovalLog | None:
        logs = (self._read(path) for path in self._paths() if is_log_of(path, proposal_id))
        return next((log for log in logs if log and log.proposal_id == proposal_id), None)

    def uncommitted(self, committed: Container[str]) -> list[ApprovalLog]:
        """Return the logs whose paths in the vault are not among the `committed` ones."""
        logs = (self._read(path) for path in self._paths() if path not in committed)
        return [*filter(None, logs)]

    def paths_in(self, log: ApprovalLog) -> dict[str, str]:
        """Return the path from the top for each name in a log. Refuse one that is no note's."""
        files = {name: self._vault.for_path(name).locate(name) for name in log.hashes}
        return {name: file.relative_to(self._top).as_posix() for name, file in files.items()}

    def _paths(self) -> list[str]:
        return [f"{FOLDER}/{name}" for name in list_folder(self._vault.root / FOLDER)]

    def _read(self, path: str) -> ApprovalLog | None:
        """Return the log at a path of the vault, or None for whatever else people keep there."""
        with suppress(FileNotFoundError):
            status = os.stat(f"{self._vault.root}/{path}")  # noqa: PTH116 - several times as fast
            state = status.st_mtime_ns, status.st_size
            if path not in self._known or self._known[path][0] != state:
                self._known[path] = state, self._parse(path)
            return self._known[path][1]
        return None

    def _parse(self, path: str) -> ApprovalLog | None:
        try:
            file, data = self._vault.read_for_writing(path)
        except ReadError:
            raise
        except InputError:
            return None
        return read_log(file.relative_to(self._top).as_posix(), data or b"")
