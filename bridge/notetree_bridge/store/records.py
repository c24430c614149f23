"""What is stored, as values."""

from dataclasses import dataclass, field
from enum import StrEnum


class Status(StrEnum):
    PROPOSED = "proposed"
    APPROVED = "approved"
    DISCARDED = "discarded"


class Base(StrEnum):
    """How the text that a proposal starts from is known."""

    NAMED = "named"
    ASSUMED = "assumed"
    STALE = "stale"


class Lineage(StrEnum):
    OFF = "off"
    CLIENT = "client"
    PENDING = "pending"
    RESOLVED = "resolved"
    NONE = "none"


class EventType(StrEnum):
    CREATED = "proposal.created.v1"
    APPROVED = "proposal.approved.v1"
    DISCARDED = "proposal.discarded.v1"
    RESOLVED = "lineage.resolved.v1"
    WITHDRAWN = "lineage.withdrawn.v1"


@dataclass(frozen=True, slots=True)
class Texts:
    """What `purge` erases. `base_text` is None for a new note, and `body` if it is to stay."""

    intent: str | None
    body: str | None
    frontmatter: dict[str, object]
    base_text: bytes | None
    request_hash: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    seq: int = 0
    id: str
    vault_id: str
    path: str
    status: str = Status.PROPOSED
    labels: list[str] = field(default_factory=list)
    source: str | None = None
    base: str
    base_state_id: str | None = None
    external_ref: str | None = None
    lineage: str = Lineage.OFF
    proposed_by: str
    decided_by: str | None = None
    created_ms: int
    updated_ms: int
    approval_log_path: str | None = None
    # The sections and fields that were approved, if not all were.
    parts: dict[str, object] | None = None
    idempotency_key: str | None = None
    lookup_attempts: int = 0
    # The code of the last lookup, if that gave no ref.
    lookup_error: str | None = None
    lookup_due_ms: int | None = None
    texts: Texts | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """Write `result` over `expected`, which is None if there must be no note yet."""

    proposal_id: str
    vault_id: str
    approved_by: str
    approved_ms: int
    client_ref: str
    parts: dict[str, object] | None
    # The approver named the state that they saw, so a later edit is theirs to look at.
    is_pinned: bool
    expected: bytes | None = field(repr=False)
    result: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class OwedLog:
    """`evidence` is the log's hashes and checksums, by key."""

    proposal_id: str
    vault_id: str
    approved_ms: int
    evidence: dict[str, str]


@dataclass(frozen=True, slots=True)
class OwedLookup:
    """`attempts` and `created_ms` start again when someone asks for the ref anew."""

    proposal_id: str
    vault_id: str
    attempts: int
    created_ms: int
    due_ms: int


@dataclass(frozen=True, slots=True)
class Event:
    seq: int
    type: str
    vault_id: str
    proposal_id: str
    actor: str | None
    external_ref: str | None
    at_ms: int
    path: str
