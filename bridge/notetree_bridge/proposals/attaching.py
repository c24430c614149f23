"""Add an attachment to a new proposal, and check that it captures no links to another file."""

import binascii
import re
from base64 import b64decode
from collections.abc import Sequence
from posixpath import basename

from notetree.errors import ConflictError, InputError, LimitError, TooLargeError
from notetree.paths import invalid_path, vault_path
from notetree.vault.link_index import name_keys
from notetree.vault.names import caseless
from notetree_bridge.attachments import links_to
from notetree_bridge.media_types import MAX_BYTES, TOO_LARGE, TYPES, suffix_of
from notetree_bridge.proposals.draft_files import DraftFiles
from notetree_bridge.proposals.wire import AttachOperation
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.records import FileEdit

# These can hold scripts or macros, which a reviewer would not see.
_MAY_RUN = ("svg", "doc", "xls", "ppt")
_TAKEN = "a file has that name already, and attach never replaces one; choose another name"


def attach(files: DraftFiles, operation: AttachOperation) -> None:
    """Add the attachment in `operation` to `files`, the in-memory files of a new proposal.

    Raise if its file type is not allowed, its base64 is invalid, or its path is taken.
    """
    kinds = [kind for kind in TYPES if kind not in _MAY_RUN]
    if (suffix := suffix_of(vault_path(operation.path))) in _MAY_RUN:
        raise invalid_path(f"a .{suffix} file can hold code; convert it, as to PNG or PDF")
    if suffix not in kinds:
        raise invalid_path(f"an attachment ends in one of: {' '.join(kinds)}")
    data = _decoded(operation.base64)
    try:
        file = files.open(operation.path)
    except TooLargeError:
        raise ConflictError(_TAKEN) from None
    if file.data is not None:
        raise ConflictError(_TAKEN)
    file.data = data


def require_no_links_taken(index: VaultIndex, edits: Sequence[FileEdit], may_read: bool) -> None:
    """Raise if a new attachment would capture existing links to another file of the same name.

    If not `may_read`, raise for any file of that name, so as not to reveal which links exist.
    """
    leaving = {edit.old_path for edit in edits if edit.path != edit.old_path}
    for path in (
        edit.name for edit in edits if edit.base is None and suffix_of(edit.name) in TYPES
    ):
        others = namesakes(index, path) - leaving
        if others and (not may_read or any(now in others for _, now in links_to(index, path))):
            raise ConflictError(
                f"links to another file of that name could lead to {path}; choose another name"
            )


def namesakes(index: VaultIndex, path: str) -> set[str]:
    """Return the paths of the vault's files that have the file name of `path`, ignoring case.

    Folders that the vault's settings hide from the server are not searched.
    """
    named = index.named(name_keys(path, index.dialect))
    return {other for other in named if caseless(basename(other)) == caseless(basename(path))}


def _decoded(text: str) -> bytes:
    """Decode base64, which may span lines. Raise if it is empty, invalid or too large."""
    text = re.sub(r"[ \r\n]+", "", text).rstrip("=")
    if len(text) * 3 // 4 > MAX_BYTES:
        raise LimitError(TOO_LARGE)
    if not text:
        raise InputError("base64 is empty")
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise InputError(
            "base64 is not valid: it must be whole, in A-Z a-z 0-9 + /, with no data: prefix"
        ) from None
