"""Why our adapter has no ref to give. It answers with one of these as `reason`."""

from enum import StrEnum


class Reason(StrEnum):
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


# A person took the change or its log away, perhaps for good.
UNDONE = (Reason.NO_LOG, Reason.CHANGE_MISSING, Reason.NOTE_MISSING)
# With these it has searched every branch, so a ref that it gave earlier is false now.
NO_COMMIT_HOLDS_IT = (Reason.NOT_COMMITTED, *UNDONE)
