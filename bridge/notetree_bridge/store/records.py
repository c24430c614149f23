"""The values in the database: proposals, their edits, decisions, events and queued work."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from notetree.vault.change import VaultChange


class ProposalStatus(StrEnum):
    """Whether a proposal is still open (PROPOSED), approved or discarded."""

    PROPOSED = "proposed"
    APPROVED = "approved"
    DISCARDED = "discarded"


class BaseKind(StrEnum):
    """How a proposal's merge base was chosen.

    NAMED: the proposer named the versions that they read, and those were found. ASSUMED: they named
    none. STALE: a named version is unknown, so the proposal cannot be approved.
    """

    NAMED = "named"
    ASSUMED = "assumed"
    STALE = "stale"


class Lineage(StrEnum):
    """The status of a proposal's `external_ref`: the id of the commit that holds its approval.

    OFF: no lookup is made. CLIENT: a client supplied the id. PENDING: a lookup is queued. RESOLVED:
    a lookup gave the id. NONE: the lookups have ended without one.
    """

    OFF = "off"
    CLIENT = "client"
    PENDING = "pending"
    RESOLVED = "resolved"
    NONE = "none"


class EventType(StrEnum):
    """The kinds of event in a vault's feed of what happens to its proposals.

    RESOLVED says that the commit of an approved proposal was found, and WITHDRAWN that a later
    lookup no longer finds it.
    """

    CREATED = "proposal.created.v1"
    APPROVED = "proposal.approved.v1"
    DISCARDED = "proposal.discarded.v1"
    REOPENED = "proposal.reopened.v1"
    RESOLVED = "lineage.resolved.v1"
    WITHDRAWN = "lineage.withdrawn.v1"


class MovedLine(NamedTuple):
    """A line of a proposal's note that a person has since moved to another note."""

    # The note that has it now, as a message may name it.
    destination: str
    # The line as it was, as it is now, and as it was proposed.
    forms: frozenset[str]
    # Whether the proposal keeps the line nowhere.
    is_removed: bool


@dataclass(frozen=True, slots=True)
class FileEdit:
    """What a proposal does to one file: from `base` at `old_path`, to `proposed` at `path`.

    A new file has no `old_path` and `base`, and a deleted file has no `path` and `proposed`.
    """

    old_path: str | None
    path: str | None
    base: bytes | None = field(repr=False)
    proposed: bytes | None = field(repr=False)
    # Whether approval stamps it: writes frontmatter fields that say who proposed and approved it.
    is_stamped: bool = True
    # For each move operation that touched it, by number: the heading paths and field keys changed.
    moves: dict[str, list[list[str] | str]] = field(default_factory=dict)
    # Where links that are written after the proposal must lead. `{"F/": "archive/F"}` says that
    # this file's folder moved, and `{"A.md": "Bees"}` that A.md is now its section "Bees".
    redirects: dict[str, str] = field(default_factory=dict)
    # The next two fields are not stored. The merge with the current vault sets them.
    # Why the edit cannot follow its renamed note, and so can only be skipped.
    follow_problem: str | None = field(default=None, compare=False)
    # The lines that a person has moved from this note to others since the proposal.
    moved_lines: tuple[MovedLine, ...] = field(default=(), repr=False, compare=False)

    @property
    def name(self) -> str:
        """Return the file's new path, or its old path if the edit deletes it."""
        return self.path or self.old_path or ""

    @property
    def is_noop(self) -> bool:
        """Return whether the edit changes neither the file's path nor its bytes."""
        return self.path == self.old_path and self.proposed == self.base

    @property
    def is_repair(self) -> bool:
        """Return whether the edit only repairs the file's links, because something else moved."""
        return self.path == self.old_path and not self.is_stamped


@dataclass(frozen=True, slots=True)
class ProposalTexts:
    """The data of a proposal that may contain text from notes, and that `notetree purge` erases.

    The `edits` are what is reviewed and approved. `body`, `frontmatter` and `operations` record the
    request from which they were made.
    """

    intent: str | None
    body: str | None
    frontmatter: dict[str, object]
    # For telling whether a repeated idempotency key comes with the same request.
    request_hash: str
    operations: list[dict[str, object]] | None = None
    # Why it was discarded.
    reason: str | None = None
    # How its conflicts were resolved, as the API shows it.
    resolutions: list[dict[str, Any]] | None = None
    # After a partial approval, whether each part was approved, by its key in `Choices.keys`.
    taken: dict[str, bool] | None = None
    # If the reviewer chose, resolved or reworded anything: the hash of their request (`key`), their
    # rewordings (`edits`), and the `warnings` for what was written.
    verdict: dict[str, Any] | None = None
    # Where the proposer says that its content came from.
    sources: list[str] | None = None
    edits: tuple[FileEdit, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """A proposed change to a vault's files, as it is stored in the database.

    It has the author, the status, the proposed texts and, once approved, a reference to the commit.
    """

    seq: int = 0
    id: str
    vault_id: str
    path: str
    status: str = ProposalStatus.PROPOSED
    labels: list[str] = field(default_factory=list)
    source: str | None = None
    # A `BaseKind`.
    base: str
    base_state_id: str | None = None
    # When its notes had their base texts, if that was before the proposal was made.
    base_ms: int | None = None
    # HEAD's commit id at that time, under the key `git` or `muse`. None if it was not recorded.
    base_heads: dict[str, str] | None = None
    # Once it is approved: the new path of each note renamed before then, by the proposal's path.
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
    # The id of the approved proposal that this one reverts.
    reverts: str | None = None
    # What its operations do to each file, from `note_change`. None for a single-note proposal.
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
    """An approval that is merged and ready to write, with each file's bytes before and after.

    It is stored before the first file is written and deleted after the last, so that any replica
    can finish the approval after a crash.
    """

    proposal_id: str
    vault_id: str
    approved_by: str
    approved_ms: int
    # The ref that the approver gave, or "".
    client_ref: str
    parts: dict[str, object] | None
    # True if the approver saw one exact version, so that a later edit must not be merged in.
    is_pinned: bool
    change: VaultChange
    # The paths whose frontmatter gets the fields that say who proposed and approved the change.
    stamped: frozenset[str]
    # What happens to each file, from `note_change`.
    notes: list[dict[str, str]] | None
    # True if writing failed, and the files that were written are being rolled back.
    is_undoing: bool = False
    followed: dict[str, str] | None = None
    # These three are copied to the proposal's `ProposalTexts`.
    resolutions: list[dict[str, Any]] | None = None
    taken: dict[str, bool] | None = None
    verdict: dict[str, Any] | None = None

    @property
    def is_edited(self) -> bool:
        """Return whether a proposal's approver resolved a conflict in it or reworded its text."""
        return bool(self.resolutions or (self.verdict and self.verdict["edits"]))


@dataclass(frozen=True, slots=True)
class PendingLog:
    """The record of an approved proposal whose approval log is still to be written.

    That log is a note in the vault. `evidence` has its frontmatter fields for the approved files'
    paths and hashes.
    """

    proposal_id: str
    vault_id: str
    approved_ms: int
    evidence: dict[str, object]


@dataclass(frozen=True, slots=True)
class PendingLookup:
    """A queued job to look up the commit id of an approved proposal, with its retry state.

    `attempts` and `created_ms` start again when someone asks for the lookup anew.
    """

    proposal_id: str
    vault_id: str
    attempts: int
    created_ms: int
    due_ms: int


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a vault's event feed, such as the creation or approval of a proposal."""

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
    """Return the API's dict for what happened to a file: created, changed, moved or deleted.

    Its keys are `path` and `change`, and for a move `old_path`. None as a path means no file.
    """
    if old_path and path and old_path != path:
        return {"path": path, "change": "moved", "old_path": old_path}
    if old_path == path:
        return {"path": path or "", "change": "changed"}
    if path:
        return {"path": path, "change": "created"}
    return {"path": old_path or "", "change": "deleted"}
