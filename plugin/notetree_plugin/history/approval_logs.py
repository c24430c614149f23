"""The logs in `approvals/`: their names, and what they say. Our server or a Hub writes them."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import InputError
from notetree.records.frontmatter import split_frontmatter
from notetree.records.rules import instant
from notetree.records.values import Scalar, Value
from notetree.text.encoding import BOM, decode_note
from notetree.vault.applied import stamp_of

FOLDER = "approvals"
LOG_PATH = re.compile(rf"(?:(?P<vault>.+)/)?{FOLDER}/[^/]{{10}}-(?P<id>[^/]+)\.md", re.DOTALL)
# A Knowtation Hub stamps the note first, and then reads the clock again for the log.
_HUB_LEAD_SECONDS = 1


class ApprovalLog(NamedTuple):
    # Where the log is, from the top of its repository.
    path: str
    proposal_id: str
    # In seconds since 1970. It is None if the log gives no time.
    approved_at: float | None
    approved_by: str
    proposed_by: str
    # The `file_hash` of each file as it was approved, by its path in the vault. A Hub gives "".
    hashes: Mapping[str, str]

    def from_top(self, path: str) -> str:
        """Return a path of the log's vault as one from the top of the repository."""
        vault = vault_of(self.path)
        return path if vault == "." else f"{vault}/{path}"

    def is_approved_file(self, path: str, data: bytes | None) -> bool:
        """Say whether this is the very file that the approval left at a path of the vault."""
        # Git may store a file with LF that has CRLF on disk.
        forms = (data, data and data.replace(b"\n", b"\r\n"))
        return self.hashes[path] in map(file_hash, forms)

    def is_stamp_in(self, data: bytes | None) -> bool:
        """Say whether a note bears this approval's time, or that of a later one.

        A log with no time fits any note that exists.
        """
        if data is None or self.approved_at is None:
            return data is not None
        lead = 0 if any(self.hashes.values()) else _HUB_LEAD_SECONDS
        return (stamp := stamp_of(data)) is not None and stamp >= self.approved_at - lead


def file_hash(data: bytes | None) -> str:
    """Return a file's SHA-256. A file that is not there has that of an empty one."""
    return hashlib.sha256(data or b"").hexdigest()


def is_log_path(path: str) -> bool:
    return path.lower().startswith(f"{FOLDER}/")


def log_name(day: str, proposal_id: str) -> str:
    return f"{FOLDER}/{day}-{_in_name(proposal_id)}.md"


def is_log_of(path: str, proposal_id: str) -> bool:
    """Say whether `path` is named as the log of this proposal would be."""
    return path.endswith(f"-{_in_name(proposal_id)}.md") and bool(
        (named := LOG_PATH.fullmatch(path)) and named["id"] == _in_name(proposal_id)
    )


def vault_of(log_path: str) -> str:
    named = LOG_PATH.fullmatch(log_path)
    return (named and named["vault"]) or "."


def read_log(path: str, data: bytes) -> ApprovalLog | None:
    """Return what the file at `path` says, or None if it is no approval's log."""
    values = _frontmatter(data)
    if (fields := _scalars(values)).get("kind") != "approval_log":
        return None
    # A change set lists its files. So does an approval that changed none.
    files = [fields]
    if isinstance(listed := values.get("files"), list):
        files = [_scalars(one) for one in listed if isinstance(one, dict)]
    return ApprovalLog(
        path,
        fields.get("proposal_id", ""),
        instant(fields.get("approved_at", "")),
        fields.get("approved_by", ""),
        fields.get("proposed_by", ""),
        {one.get("target_path", ""): one.get("approved_sha256", "") for one in files},
    )


def _frontmatter(data: bytes) -> Mapping[str, Value]:
    with suppress(InputError):
        return split_frontmatter(decode_note(data).removeprefix(BOM))[0].values
    return {}


def _scalars(values: Mapping[str, Value]) -> dict[str, str]:
    return {key: value.text for key, value in values.items() if isinstance(value, Scalar)}


def _in_name(proposal_id: str) -> str:
    return re.sub("[^a-zA-Z0-9-]", "_", proposal_id)[:80]
