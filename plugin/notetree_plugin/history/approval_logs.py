"""Name and parse approval logs: the note in `approvals/` that records each approved proposal.

They are written by our server, or by a Knowtation Hub.
"""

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
# A Knowtation Hub writes the time into the note first and reads the clock again for the log, so the
# note's time may be this much earlier.
_HUB_LEAD_SECONDS = 1


class ApprovalLog(NamedTuple):
    """The parsed log file that records a proposal's approval: when, by whom, and which files."""

    # The path of the log file, relative to the repository's root.
    path: str
    proposal_id: str
    # In seconds since 1970. It is None if the log gives no time.
    approved_at: float | None
    approved_by: str
    proposed_by: str
    # The `file_hash` of each file as approved, keyed by its path in the vault. A Knowtation Hub
    # records no hashes, so its values are "".
    hashes: Mapping[str, str]

    def from_top(self, path: str) -> str:
        """Convert `path`, relative to the vault that holds this log file, to a repository path."""
        vault = vault_of(self.path)
        return path if vault == "." else f"{vault}/{path}"

    def is_approved_file(self, path: str, data: bytes | None) -> bool:
        """Return whether `data` has the hash that this record of an approved proposal gives `path`.

        None means a missing file. Content with LF also matches if it was approved with CRLF.
        """
        # Git may store a file with LF that has CRLF on disk.
        forms = (data, data and data.replace(b"\n", b"\r\n"))
        return self.hashes[path] in map(file_hash, forms)

    def is_stamp_in(self, data: bytes | None) -> bool:
        """Return whether the note `data` has the time of this log's approval, or a later time.

        Approving a proposal writes the time into each changed note's frontmatter. If the log comes
        from another server and has no hashes, a slightly earlier time passes too. Return False if
        there is no note (`data` is None). If this log has no time, any note that exists passes.
        """
        if data is None or self.approved_at is None:
            return data is not None
        lead = 0 if any(self.hashes.values()) else _HUB_LEAD_SECONDS
        return (stamp := stamp_of(data)) is not None and stamp >= self.approved_at - lead


def file_hash(data: bytes | None) -> str:
    """Return the SHA-256 of `data` in hex.

    None, for a missing file, is hashed like an empty file.
    """
    return hashlib.sha256(data or b"").hexdigest()


def is_log_path(path: str) -> bool:
    """Return whether `path` is in the vault's top folder `approvals/`, ignoring letter case."""
    return path.lower().startswith(f"{FOLDER}/")


def log_name(day: str, proposal_id: str) -> str:
    """Return the vault path `approvals/DAY-ID.md` for the log of a proposal approved on `day`."""
    return f"{FOLDER}/{day}-{_in_name(proposal_id)}.md"


def is_log_of(path: str, proposal_id: str) -> bool:
    """Return whether `path` is named like the file that records the approval of `proposal_id`.

    The file may be in any vault of the repository.
    """
    return path.endswith(f"-{_in_name(proposal_id)}.md") and bool(
        (named := LOG_PATH.fullmatch(path)) and named["id"] == _in_name(proposal_id)
    )


def vault_of(log_path: str) -> str:
    """Return the folder of the vault that an approved proposal's log file belongs to.

    Both `log_path` and the result are relative to the repository's root, which is ".".
    """
    named = LOG_PATH.fullmatch(log_path)
    return (named and named["vault"]) or "."


def read_log(path: str, data: bytes) -> ApprovalLog | None:
    """Parse `data`, the content of the file `path`, as the record of a proposal's approval.

    Return None if its frontmatter lacks `kind: approval_log`.
    """
    values = _frontmatter(data)
    if (fields := _scalars(values)).get("kind") != "approval_log":
        return None
    # The log of a proposal for several files, or for none, has a `files` list. Otherwise the one
    # file is described by the top-level fields.
    files = [fields]
    if isinstance(listed := values.get("files"), list):
        files = [_scalars(file) for file in listed if isinstance(file, dict)]
    return ApprovalLog(
        path,
        fields.get("proposal_id", ""),
        instant(fields.get("approved_at", "")),
        fields.get("approved_by", ""),
        fields.get("proposed_by", ""),
        {file.get("target_path", ""): file.get("approved_sha256", "") for file in files},
    )


def _frontmatter(data: bytes) -> Mapping[str, Value]:
    """Return the frontmatter fields of the note `data`, or {} if it cannot be read."""
    with suppress(InputError):
        return split_frontmatter(decode_note(data).removeprefix(BOM))[0].values
    return {}


def _scalars(values: Mapping[str, Value]) -> dict[str, str]:
    """Return the text of each scalar in `values`, by key. Lists and mappings are left out."""
    return {key: value.text for key, value in values.items() if isinstance(value, Scalar)}


def _in_name(proposal_id: str) -> str:
    """Return `proposal_id` for a file name: cut to 80 characters, with unsafe ones as `_`."""
    return re.sub("[^a-zA-Z0-9-]", "_", proposal_id)[:80]
