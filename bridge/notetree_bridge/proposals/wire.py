"""Proposals on the wire, in the Hub's shapes."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from notetree_bridge.clock import iso
from notetree_bridge.store.records import Event, Proposal

_MOST_KEYS, _MAX_KEY = 32, 64


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("it must be text, with no NUL or lone surrogate")
    return text


Text = Annotated[str, AfterValidator(_storable)]


class _Request(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class Draft(_Request):
    """Unknown keys are passed over, as on the Hub, and the reply names them."""

    model_config = ConfigDict(extra="allow")

    path: Text | None = Field(None, max_length=1024, description="Default: a new note in inbox/.")
    body: Text | None = Field(None, description="Left out, the body stays.")
    frontmatter: dict[str, Any] | None = Field(
        None, description="A key left out stays; null removes."
    )
    intent: Text | None = Field(None, max_length=20_000)
    base_state_id: Text | None = Field(None, max_length=200)
    external_ref: Any = Field(None, description="Ignored unless it is a valid ref.")
    labels: list[Text] | None = None
    source: Text | None = None

    @property
    def ignored_keys(self) -> list[str]:
        return [key[:_MAX_KEY] for key in sorted(self.model_extra or ())[:_MOST_KEYS]]

    @model_validator(mode="after")
    def _is_plain_json(self) -> Self:
        try:
            json.dumps(self.frontmatter, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise ValueError("frontmatter must hold only finite numbers and valid text") from None
        return self


class Verdict(_Request):
    """With `sections` or `fields`, only those are approved."""

    # A misspelt `sections` must not approve everything.
    model_config = ConfigDict(extra="forbid")

    sections: list[Text | list[Text]] | None = Field(
        None, description="Each is an id from the diff's `choices`, or a heading path."
    )
    fields: list[Text] | None = Field(None, description="Frontmatter keys.")
    waiver_reason: Any = Field(None, description="The Hub's. It has no effect.")
    base_state_id: Text | None = Field(
        None, description="If given, it must name the note as it is."
    )
    external_ref: Any = Field(None, description="A valid ref is stored, and no lookup is made.")

    @property
    def is_partial(self) -> bool:
        return bool({"sections", "fields"} & self.model_fields_set)


class LineageDetail(BaseModel):
    attempts: int
    next_at: str | None = Field(description="When the next lookup is due, if one is owed.")
    error: str | None = Field(description="A code for why the last lookup gave no ref.")


class Record(BaseModel):
    """A key that is unset is left out."""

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
    decided_by: str | None = None
    approval_log_written: bool | None = None
    approval_log_path: str | None = None
    partial: dict[str, Any] | None = Field(
        default=None, description="The sections and fields that were approved."
    )
    purged: bool | None = None
    ignored_keys: list[str] | None = Field(default=None, description="Only in the reply to create.")


class Page(BaseModel):
    proposals: list[Record]
    total: int
    next_cursor: str | None


def record_of(proposal: Proposal, *, with_text: bool = True) -> dict[str, Any]:
    texts, is_approved = proposal.texts, proposal.status == "approved"
    same = Record.model_fields.keys() & Proposal.__dataclass_fields__.keys()
    record = Record(
        **{name: getattr(proposal, name) for name in same},
        proposal_id=proposal.id,
        body=texts.body if texts else "",
        frontmatter=texts.frontmatter if texts else {},
        intent=texts.intent if texts else None,
        created_at=iso(proposal.created_ms),
        updated_at=iso(proposal.updated_ms),
        approval_log_written=bool(proposal.approval_log_path) if is_approved else None,
        partial=proposal.parts,
        purged=None if texts else True,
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
    return shown


def event_of(event: Event) -> dict[str, Any]:
    return {
        "id": str(event.seq),
        "type": event.type,
        "at": iso(event.at_ms),
        "vault_id": event.vault_id,
        "proposal_id": event.proposal_id,
        "path": event.path,
        "actor": event.actor,
        "external_ref": event.external_ref,
    }
