"""The JSON requests and replies of the proposal API, compatible with a Knowtation Hub's.

A *plain* proposal has the Hub's form: one note's path, body and frontmatter. A *change set* has a
list of operations on any number of files.
"""

import json
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from notetree_bridge.clock import iso
from notetree_bridge.errors import Text
from notetree_bridge.store.records import Event, Proposal

# The most operations in a change set, and the most files that they may touch.
MOST_FILES = 2000
MAX_REASON = 20_000
# The prefix of a change set's state id. With it, the id of each part starts with its note's number.
SET_STATE = "set1_"
_MOST_KEYS, _MAX_KEY = 32, 64
_MOST_SOURCES, _MAX_SOURCE = 32, 2000
# The path by which an `append` names today's daily note.
DAILY = "daily"
# The `source` of a proposal from our MCP tools, whose author reads notes only through this server.
MCP_SOURCE = "mcp"


def _plain_json(value: dict[str, Any]) -> dict[str, Any]:
    """Return `value` unchanged. Raise ValueError if it holds NaN, infinity or invalid Unicode."""
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("frontmatter must hold only finite numbers and valid text") from None
    return value


def _inline(kinds: Any) -> WithJsonSchema:
    """Return a JSON schema for the union of models `kinds`, with each model written out in full.

    OpenAPI and some MCP clients could not follow a `$ref` here.
    """
    return WithJsonSchema({"anyOf": [kind.model_json_schema() for kind in get_args(kinds)]})


Fields = Annotated[dict[str, Any], AfterValidator(_plain_json)]
VaultPath = Annotated[Text, Field(max_length=1024)]
Sources = Annotated[
    list[Annotated[Text, Field(max_length=_MAX_SOURCE)]], Field(max_length=_MOST_SOURCES)
]
Members = dict[Text, list[Text]]


class _Request(BaseModel):
    """The base of all request bodies: immutable, and validated without type coercion."""

    model_config = ConfigDict(strict=True, frozen=True)


class _Operation(_Request):
    """The base of the operations on a note, which may each name the version that was read."""

    # A misspelt key must be an error, and not be ignored.
    model_config = ConfigDict(extra="forbid")

    base_state_id: Text | None = Field(
        default=None, max_length=200, description="The version of the note that you read."
    )


class WriteOperation(_Operation):
    """Create a note, or set its body or fields. What is left out stays."""

    op: Literal["write"]
    path: VaultPath
    body: Text | None = None
    frontmatter: Fields | None = Field(default=None, description="null removes a key.")
    add: Members | None = Field(default=None, description='To lists, as {"tags": ["bees"]}.')
    remove: Members | None = Field(default=None, description="From lists.")


class ReplaceOperation(_Operation):
    """Replace text that occurs exactly once in a note."""

    op: Literal["replace"]
    path: VaultPath
    old: Text = Field(min_length=1)
    new: Text


class AppendOperation(_Operation):
    """Add to the end of a section or note, which is made if need be. Path `daily` is today's."""

    op: Literal["append"]
    path: VaultPath
    text: Text = Field(min_length=1)
    heading: Text = Field(default="", max_length=1024)


class AttachOperation(_Request):
    """Add an image, PDF or other attachment of up to 10 MB."""

    model_config = ConfigDict(extra="forbid")

    op: Literal["attach"]
    path: VaultPath
    base64: str = Field(repr=False)


class MoveOperation(_Operation):
    """Rename a file (A.md to B.md), a folder (F/ to archive/F/) or a heading (A.md#Old to
    A.md#New), or move a section to the end of a note, which may be new (A.md#Part to B.md).
    All links to it are repaired."""

    op: Literal["move"]
    source: VaultPath = Field(alias="from")
    to: VaultPath
    merge: bool = Field(default=False, description="Put the whole note at the end of the note to.")


class DeleteOperation(_Operation):
    """Delete a note."""

    op: Literal["delete"]
    path: VaultPath


NoteOperation = (
    WriteOperation | ReplaceOperation | AppendOperation | MoveOperation | DeleteOperation
)
Operation = NoteOperation | AttachOperation
Operations = Annotated[
    list[Annotated[Operation, Field(discriminator="op"), _inline(Operation)]],
    Field(min_length=1, max_length=MOST_FILES),
]


def operations_as_sent(operations: list[Operation]) -> list[dict[str, object]]:
    """Return `operations` as JSON objects, with only the keys that the client set."""
    return [operation.model_dump(by_alias=True, exclude_unset=True) for operation in operations]


def operations_for_record(operations: list[Operation]) -> list[dict[str, object]]:
    """Return `operations` as JSON objects to store with the proposal, without attachment data.

    An attachment's bytes are stored only once, in its `FileEdit`.
    """
    return [
        {key: operation[key] for key in operation if key != "base64"}
        for operation in operations_as_sent(operations)
    ]


class Draft(_Request):
    """A request to create a proposal: one note's path, body and frontmatter, or `operations`.

    Unknown keys are ignored, as on a Knowtation Hub, and the reply lists them.
    """

    model_config = ConfigDict(extra="allow")

    path: Text | None = Field(None, max_length=1024, description="Default: a new note in inbox/.")
    body: Text | None = Field(None, description="Left out, the body stays.")
    frontmatter: Fields | None = Field(None, description="A key left out stays; null removes.")
    operations: Operations | None = Field(None, description="In place of the three above.")
    intent: Text | None = Field(None, max_length=20_000)
    base_state_id: Text | None = Field(None, max_length=200)
    external_ref: Any = Field(None, description="A valid ref stands until a lookup gives one.")
    labels: list[Text] | None = None
    source: Text | None = None
    sources: Sources | None = Field(None, description="URLs, repositories or vault paths used.")

    def appends_to(self, path: str | None = None) -> bool:
        """Return whether this new proposal appends to the note `path`, or with None to any note."""
        return any(
            operation.op == "append" and path in (None, operation.path)
            for operation in self.operations or ()
        )

    @property
    def ignored_keys(self) -> list[str]:
        """Return the request's unknown keys, sorted, and limited in number and length."""
        return [key[:_MAX_KEY] for key in sorted(self.model_extra or ())[:_MOST_KEYS]]

    def as_write(self, default_path: str) -> WriteOperation:
        """Convert a request for a proposal on one note to the equivalent write operation.

        `default_path` is used if the request names no path.
        """
        given = {name: getattr(self, name) for name in ("body", "frontmatter", "base_state_id")}
        return WriteOperation(op="write", path=self.path or default_path, **given)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        """Reject a proposal request that has `operations` and also the top-level keys of one note.

        Those are `path`, `body`, `frontmatter` and `base_state_id`.
        """
        is_one_write = self.path or self.body or self.frontmatter or self.base_state_id
        if self.operations and is_one_write:
            raise ValueError(
                "with operations, give path, body, frontmatter and base_state_id in each of them"
            )
        return self


# A frontmatter field of one note, as a partial approval names it.
class NoteField(_Request):
    path: Text
    field: Text


# A section of one note, as a partial approval names it.
class NoteSection(_Request):
    path: Text
    heading_path: list[Text]


# The body of a request to discard a proposal.
class Discard(_Request):
    reason: Text | None = Field(
        None, max_length=MAX_REASON, description="The proposer can read it."
    )


class ConflictResolution(_Request):
    """How one conflict is settled."""

    model_config = ConfigDict(extra="forbid")

    take: Literal["current", "proposed"] | None = None
    text: Text | None = Field(default=None, description="Whole lines, in the place of both sides.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        """Reject a resolution unless it has exactly one of `take` and `text`."""
        if (self.take is None) == (self.text is None):
            raise ValueError("give either take or text")
        return self


class Verdict(_Request):
    """The body of a request to approve a proposal. An empty one approves everything.

    With `notes`, `sections`, `fields` or `blocks`, only the listed parts are approved.
    """

    # A misspelt `sections` must not approve everything.
    model_config = ConfigDict(extra="forbid")

    notes: list[Text] | None = Field(None, description="Paths, each with all of its changes.")
    sections: (
        list[
            Text
            | list[Text]
            | Annotated[NoteSection, WithJsonSchema(NoteSection.model_json_schema())]
        ]
        | None
    ) = Field(None, description="Each is an id from the diff's `choices`, or a heading path.")
    fields: (
        list[Text | Annotated[NoteField, WithJsonSchema(NoteField.model_json_schema())]] | None
    ) = Field(None, description="Frontmatter keys. One without a path counts for every note.")
    blocks: list[Text] | None = Field(None, description="Ids from the diff's `choices.blocks`.")
    edits: dict[Text, Text] | None = Field(
        None, description="Your own text, by the id of a block, section or field in `choices`."
    )
    resolutions: (
        dict[
            Text,
            Annotated[ConflictResolution, WithJsonSchema(ConflictResolution.model_json_schema())],
        ]
        | None
    ) = Field(None, description="By the `id` of each of the diff's `conflicts`.")
    waiver_reason: Any = Field(None, description="The Hub's. It has no effect.")
    base_state_id: Text | None = Field(
        None, description="If given, it must be the diff's `state_id` as it is now."
    )
    external_ref: Any = Field(None, description="A valid ref is stored, and never replaced.")

    @property
    def seen_state(self) -> str:
        """Return the hash of the notes as the approver saw them, or "" if the request has none."""
        return (self.base_state_id or "").strip()

    @property
    def is_partial(self) -> bool:
        """Return whether the request approves only listed notes, sections, fields or blocks."""
        return bool({"notes", "sections", "fields", "blocks"} & self.model_fields_set)


# The state of the lookups for an approved proposal's ref.
class LineageDetail(BaseModel):
    attempts: int
    next_at: str | None = Field(description="When the next lookup is due, if one is owed.")
    error: str | None = Field(description="A code for why the last lookup gave no ref.")


class Record(BaseModel):
    """A proposal as the API returns it. Keys without a value are left out."""

    proposal_id: str
    path: str
    status: str
    vault_id: str
    body: str | None = None
    frontmatter: dict[str, Any] = {}
    labels: list[str]
    suggested_labels: list[str] = []
    evaluation_status: str = "none"
    proposed_by: str
    created_at: str
    updated_at: str
    base: str = Field(description="named, assumed or stale.")
    lineage: str = Field(description="off, client, pending, resolved or none.")
    lineage_detail: LineageDetail | None = Field(default=None, description="Once it is approved.")
    intent: str | None = None
    base_state_id: str | None = None
    external_ref: str | None = None
    source: str | None = None
    sources: list[str] | None = Field(default=None, description="Where its content came from.")
    decided_by: str | None = None
    approval_log_written: bool | None = None
    approval_log_path: str | None = None
    partial: dict[str, Any] | None = Field(
        default=None, description="The sections, fields and blocks that were approved."
    )
    reviewer_edited: bool | None = Field(
        default=None, description="If they settled conflicts or reworded parts."
    )
    resolutions: list[dict[str, Any]] | None = Field(
        default=None, description="How each conflict was settled."
    )
    edits: list[dict[str, Any]] | None = Field(
        default=None, description="Each rewording, with its place."
    )
    operations: list[dict[str, Any]] | None = Field(
        default=None, description="Of a change set. Its `body` describes them in Markdown."
    )
    files: list[dict[str, str]] | None = Field(default=None, description="Of a change set.")
    followed: dict[str, str] | None = Field(
        default=None, description="For each note that was renamed before approval, its new path."
    )
    reverts: str | None = Field(default=None, description="The approval that it takes back.")
    reason: str | None = Field(default=None, description="Why it was discarded.")
    purged: bool | None = None
    withheld: bool | None = Field(default=None, description="If you may not see its text.")
    ignored_keys: list[str] | None = Field(default=None, description="Only in the reply to create.")
    summary: dict[str, Any] | None = Field(default=None, description="Likewise.")
    warnings: list[dict[str, Any]] | None = Field(
        default=None,
        description="Likewise; and for what was written, if that was not all as proposed.",
    )


# One page of a list of proposals.
class Page(BaseModel):
    proposals: list[Record]
    total: int
    next_cursor: str | None


def is_plain(proposal: Proposal) -> bool:
    """Return whether a proposal was sent as one note's body and frontmatter, without operations.

    Knowtation, a notes server whose API we follow, takes proposals in that form. For such a
    proposal, the version hash and the file that records its approval keep Knowtation's format too.
    """
    return proposal.files is None


def operations_of(proposal: Proposal) -> list[dict[str, object]]:
    """Return a proposal's operations as JSON objects.

    A proposal that was sent as one note gives one "write", with its path and body but not its
    frontmatter.
    """
    texts = proposal.texts
    assert texts, "it is not purged"
    write = {"path": proposal.path, "body": texts.body, "base_state_id": proposal.base_state_id}
    return [{"op": "write", **write}] if is_plain(proposal) else texts.operations or []


def record_of(
    proposal: Proposal, *, with_text: bool = True, may_read: bool = True
) -> dict[str, Any]:
    """Return a proposal as the JSON object that the API sends.

    Without `with_text`, its body, frontmatter, operations and the reviewer's texts are left out.
    The lists of its files and approved sections are hidden if the caller may not read notes
    (`may_read`), or may not see this proposal's text.
    """
    texts, is_approved = proposal.texts, proposal.status == "approved"
    verdict = (texts and texts.verdict) or {}
    same = Record.model_fields.keys() & Proposal.__dataclass_fields__.keys()
    record = Record(
        **{name: getattr(proposal, name) for name in same},
        proposal_id=proposal.id,
        body=texts.body if texts else "",
        frontmatter=texts.frontmatter if texts else {},
        intent=texts.intent if texts else None,
        operations=texts.operations if texts else None,
        sources=texts.sources if texts else None,
        reason=texts.reason if texts else None,
        resolutions=texts.resolutions if texts else None,
        edits=verdict.get("edits") or None,
        warnings=verdict.get("warnings") if may_read else None,
        created_at=iso(proposal.created_ms),
        updated_at=iso(proposal.updated_ms),
        approval_log_written=bool(proposal.approval_log_path) if is_approved else None,
        partial=proposal.parts,
        purged=None if texts or proposal.withheld else True,
    )
    shown = {key: value for key, value in record if value is not None or key == "body"}
    if is_approved:
        shown["lineage_detail"] = LineageDetail(
            attempts=proposal.lookup_attempts,
            next_at=iso(proposal.lookup_due_ms) if proposal.lookup_due_ms else None,
            error=proposal.lookup_error,
        ).model_dump()
    if not with_text:
        del shown["body"], shown["frontmatter"]
        shown.pop("operations", None)
        shown.pop("resolutions", None)
        shown.pop("edits", None)
    if proposal.withheld or not may_read:
        shown.pop("files", None)
        shown.pop("followed", None)
        if proposal.parts:
            shown["partial"] = {}
    return shown


def event_of(event: Event) -> dict[str, Any]:
    """Return an event, such as a proposal's creation or approval, as the API's JSON object."""
    return {
        "id": str(event.seq),
        "type": event.type,
        "at": iso(event.at_ms),
        "vault_id": event.vault_id,
        "proposal_id": event.proposal_id,
        "path": event.path,
        "actor": event.actor,
        "external_ref": event.external_ref,
    } | ({} if event.notes is None else {"notes": event.notes})
