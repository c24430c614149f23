"""What is stored, as values."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from notetree.vault.change import VaultChange


class ProposalStatus(StrEnum):
    PROPOSED = "proposed"
    APPROVED = "approved"
    DISCARDED = "discarded"


class BaseKind(StrEnum):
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
    REOPENED = "proposal.reopened.v1"
    RESOLVED = "lineage.resolved.v1"
    WITHDRAWN = "lineage.withdrawn.v1"


class MovedLine(NamedTuple):
    """A line that a person has moved out of a note since the proposal."""

    # The note that has it now, as a message may name it.
    destination: str
    # The line as it was, as it is now, and as it was proposed.
    forms: frozenset[str]
    # Whether the proposal keeps the line nowhere.
    is_removed: bool


@dataclass(frozen=True, slots=True)
class FileEdit:
    """What a proposal does to one file. On a side that lacks the file, path and bytes are None."""

    old_path: str | None
    path: str | None
    base: bytes | None = field(repr=False)
    proposed: bytes | None = field(repr=False)
    # Whether approval writes the provenance keys into it.
    is_stamped: bool = True
    # Each move that touched it, by its number, with the heading paths and keys that it changed.
    moves: dict[str, list[list[str] | str]] = field(default_factory=dict)
    # Where links that are written after the proposal must lead. `{"F/": "archive/F"}` says that
    # this file's folder moved, and `{"A.md": "Bees"}` that A.md is now its section "Bees".
    redirects: dict[str, str] = field(default_factory=dict)
    # The next two are not stored, but found when the edit meets the vault as it is now.
    # Why it can only be left out, since its note is elsewhere.
    follow_problem: str | None = field(default=None, compare=False)
    moved_lines: tuple[MovedLine, ...] = field(default=(), repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.path or self.old_path or ""

    @property
    def is_noop(self) -> bool:
        return self.path == self.old_path and self.proposed == self.base

    @property
    def is_repair(self) -> bool:
        """Whether only its links changed, because something else moved."""
        return self.path == self.old_path and not self.is_stamped


@dataclass(frozen=True, slots=True)
class ProposalTexts:
    """What `purge` erases. The `edits` are what is reviewed and approved.

    `body`, `frontmatter` and `operations` are only for the record, which repeats what was sent.
    """

    intent: str | None
    body: str | None
    frontmatter: dict[str, object]
    request_hash: str
    operations: list[dict[str, object]] | None = None
    # Why it was discarded.
    reason: str | None = None
    # How its conflicts were settled, as the record shows it.
    resolutions: list[dict[str, Any]] | None = None
    # After a partial approval, whether each part was taken, by its name in `Choices.keys`.
    taken: dict[str, bool] | None = None
    # If the reviewer chose, settled or reworded anything: that verdict's `key`, their `edits`, and
    # the `warnings` for what was written.
    verdict: dict[str, Any] | None = None
    # Where the proposer says that its content came from.
    sources: list[str] | None = None
    edits: tuple[FileEdit, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    seq: int = 0
    id: str
    vault_id: str
    path: str
    status: str = ProposalStatus.PROPOSED
    labels: list[str] = field(default_factory=list)
    source: str | None = None
    base: str
    base_state_id: str | None = None
    # When its notes held their base, if that was before it was made.
    base_ms: int | None = None
    # The commit that HEAD was on then, by `git` or `muse`. None if that was not recorded.
    base_heads: dict[str, str] | None = None
    # Once it is approved, the name that each renamed note had by then, by the proposal's name.
    followed: dict[str, str] | None = None
    external_ref: str | None = None
    lineage: str = Lineage.OFF
    proposed_by: str
    decided_by: str | None = None
    created_ms: int
    updated_ms: int
    approval_log_path: str | None = None
    # The sections and fields that were approved, if not all were.
    parts: dict[str, object] | None = None
    reviewer_edited: bool | None = None
    # The id of the approval that it takes back.
    reverts: str | None = None
    # For the record of a change set: what it does to each file, as `note_change` tells it.
    files: list[dict[str, str]] | None = None
    idempotency_key: str | None = None
    lookup_attempts: int = 0
    # The code of the last lookup, if that gave no ref.
    lookup_error: str | None = None
    lookup_due_ms: int | None = None
    # None if they are purged, or `withheld` from the caller for whom this was loaded.
    texts: ProposalTexts | None = field(default=None, repr=False)
    withheld: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """An approval that is to be written."""

    proposal_id: str
    vault_id: str
    approved_by: str
    approved_ms: int
    # The ref that the approver gave, or "".
    client_ref: str
    parts: dict[str, object] | None
    # The approver named the state that they saw, so a later edit is theirs to look at.
    is_pinned: bool
    change: VaultChange
    # The paths that get the provenance keys.
    stamped: frozenset[str]
    # What the change amounts to, as `note_change` tells it.
    notes: list[dict[str, str]] | None
    # It could not be written whole, and what was written is being taken back.
    is_undoing: bool = False
    followed: dict[str, str] | None = None
    # For the proposal's `Texts`.
    resolutions: list[dict[str, Any]] | None = None
    taken: dict[str, bool] | None = None
    verdict: dict[str, Any] | None = None

    @property
    def is_edited(self) -> bool:
        """Say whether the reviewer settled a conflict or reworded a part."""
        return bool(self.resolutions or (self.verdict and self.verdict["edits"]))


@dataclass(frozen=True, slots=True)
class PendingLog:
    """A log that is still to be written. `evidence` has its keys that hold hashes."""

    proposal_id: str
    vault_id: str
    approved_ms: int
    evidence: dict[str, object]


@dataclass(frozen=True, slots=True)
class PendingLookup:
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
    notes: list[dict[str, str]] | None


def note_change(old_path: str | None, path: str | None) -> dict[str, str]:
    if old_path and path and old_path != path:
        return {"path": path, "change": "moved", "old_path": old_path}
    if old_path == path:
        return {"path": path or "", "change": "changed"}
    if path:
        return {"path": path, "change": "created"}
    return {"path": old_path or "", "change": "deleted"}
