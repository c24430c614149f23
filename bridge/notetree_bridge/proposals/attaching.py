"""Add an attachment to a change set."""

import binascii
import re
from base64 import b64decode

from notetree.errors import ConflictError, InputError, LimitError, TooLargeError
from notetree.paths import invalid_path, vault_path
from notetree_bridge.attachments import MAX_BYTES, TOO_LARGE, TYPES, suffix_of
from notetree_bridge.proposals.draft_files import DraftFiles
from notetree_bridge.proposals.wire import AttachOperation

# These can hold scripts or macros, which a reviewer would not see.
_MAY_RUN = ("svg", "doc", "xls", "ppt")
_TAKEN = "a file has that name already, and attach never replaces one; choose another name"


def attach(files: DraftFiles, operation: AttachOperation) -> None:
    """Put an attachment's bytes at a path that is free."""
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


def _decoded(text: str) -> bytes:
    """Decode base64. It may be wrapped into lines, as the command `base64` writes it."""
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
