"""Report why a lookup of an approval's commit failed: codes, their meanings, and log warnings."""

from enum import StrEnum

import structlog


class NoRefReason(StrEnum):
    """Why the commit that holds an approved proposal's change could not be found.

    Our service that looks up such commits sends this as the `reason` of its error reply.
    """

    NO_LOG = "NO_LOG"
    NOT_COMMITTED = "NOT_COMMITTED"
    CHANGE_MISSING = "CHANGE_MISSING"
    NOTE_MISSING = "NOTE_MISSING"
    IGNORED = "IGNORED"
    REPOSITORY_BUSY = "REPOSITORY_BUSY"
    REPOSITORY_UNSUPPORTED = "REPOSITORY_UNSUPPORTED"
    REPOSITORY_ERROR = "REPOSITORY_ERROR"
    UNKNOWN_VAULT = "UNKNOWN_VAULT"
    VAULT_MISSING = "VAULT_MISSING"


# A person removed the change or its log, perhaps for good.
UNDONE = (NoRefReason.NO_LOG, NoRefReason.CHANGE_MISSING, NoRefReason.NOTE_MISSING)
# With these the adapter has searched every branch, so any ref that it gave earlier is now wrong.
NO_COMMIT_HOLDS_IT = (NoRefReason.NOT_COMMITTED, *UNDONE)
# A proposal id for testing the connection. No approval has it, so its lookup commits nothing.
PROBE = "notetree-probe"

_MEANINGS: dict[str, str] = {
    NoRefReason.NO_LOG: "no approval of that proposal is on record",
    NoRefReason.NOT_COMMITTED: "that approval waits for a person to commit it",
    NoRefReason.UNKNOWN_VAULT: "that vault has no repository here",
    NoRefReason.CHANGE_MISSING: (
        "the note lacks the approved change: it was stashed, undone or reworded"
    ),
    NoRefReason.NOTE_MISSING: "the note was stashed, deleted or renamed since the approval",
    NoRefReason.IGNORED: "the repository ignores the note or its log",
    NoRefReason.REPOSITORY_BUSY: "the repository is in use, on no branch, or amid a merge",
    NoRefReason.REPOSITORY_UNSUPPORTED: "this version of Muse's repository is not supported",
    NoRefReason.REPOSITORY_ERROR: "the repository cannot be used; see the adapter's log",
    NoRefReason.VAULT_MISSING: "the vault's folder is gone",
    "UNREACHABLE": "nothing answers at Muse's URL",
    "TIMEOUT": "Muse did not answer in time",
    "NO_REF": "Muse answered without a valid ref",
    "TOO_LARGE": "Muse's answer is too large",
    **dict.fromkeys(("HTTP_401", "HTTP_403"), "Muse refused the key"),
}


def explained(code: str) -> str:
    """Return a phrase for a person that explains why an approved proposal's commit was not found.

    `code` is the error code of the failed lookup. An unknown code is blamed on the server asked.
    """
    return _MEANINGS.get(code, "what answers at the URL is not Muse, or is failing")


def probe_fault(code: str) -> str | None:
    """Return the error `code` from a test of the commit lookup service, or None if it is no fault.

    The test looks up an unknown proposal id, so an answer such as NO_LOG (no such approval) shows
    that the service works. A plain 404 is a fault, since it may come from a wrong URL.
    """
    return None if code in ("", "NO_REF", "TOO_LARGE", NoRefReason.NO_LOG) else code


def warn(what: str, **facts: object) -> None:
    """Log the warning `what`, with the fields `facts`, about the server that gives us commit ids.

    It gets the prefix `[knowtation:muse-bridge]`, which operators watch for. `facts` must be ids,
    codes and counts: never a key, a URL or anything that the server sent.
    """
    structlog.get_logger().warning(f"[knowtation:muse-bridge] {what}", **facts)
