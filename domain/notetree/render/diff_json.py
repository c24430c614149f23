"""A diff as JSON: `notetree.diff/v1`."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from notetree.diff.model import Change, ChangeKind, NoteDiff, Status, VaultDiff, WarningCode
from notetree.diff.words import Operation, diff_words
from notetree.wire import WireModel, without_position


class _Open(WireModel):
    """Later releases may add keys, so the published schema allows them."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})


class Edit(_Open):
    op: Operation
    text: str


class ReportedChange(_Open):
    kind: ChangeKind
    heading_path: list[str] = Field(description="Empty for the preamble and the frontmatter.")
    old_heading_path: list[str] | None = None
    old_path: str | None = Field(None, description="The note that a section came from.")
    level: int | None = None
    old_level: int | None = None
    field: str | None = Field(None, description="A frontmatter key.")
    value: str | None = Field(None, description="A member of a set-valued field.")
    old_value: str | None = None
    target: str | None = Field(None, description="A destination inside the vault.")
    old_target: str | None = None
    aspect: str | None = Field(None, description="What changed in a link, media or format.")
    old_text: str | None = Field(None, description="Only with --text.")
    new_text: str | None = Field(None, description="Only with --text.")
    edits: list[Edit] | None = Field(None, description="Word by word. Only with --text.")


class MovedOut(_Open):
    heading_path: list[str]
    path: str = Field(description="The note that lists the move among its changes.")


class ReportedNote(_Open):
    path: str
    old_path: str | None = None
    status: Status
    changes: list[ReportedChange]
    moved_out: list[MovedOut] | None = None


class ReportedWarning(_Open):
    code: WarningCode
    path: str
    target: str | None = None
    message: str


class DiffReport(_Open):
    """The output of `notetree diff --json`. A key that does not apply is left out."""

    schema_: Literal["notetree.diff/v1"]
    notes: list[ReportedNote]
    warnings: list[ReportedWarning]


def diff_report(diff: VaultDiff, *, with_text: bool = False) -> dict[str, Any]:
    """The wire form. It is body-free unless `with_text` is set."""
    warnings = [
        ReportedWarning(
            code=w.code, path=w.path, target=w.target, message=without_position(w.message)
        )
        for w in diff.warnings
    ]
    notes = [_note(note, with_text) for note in diff.notes]
    report = {"schema": "notetree.diff/v1", "notes": notes, "warnings": warnings}
    return DiffReport.model_validate(report).model_dump(exclude_none=True)


def change_report(change: Change) -> dict[str, Any]:
    """One change, body-free."""
    return _change(change, with_text=False).model_dump(exclude_none=True)


def _note(note: NoteDiff, with_text: bool) -> ReportedNote:
    moved_out = [
        MovedOut(heading_path=list(entry.heading_path), path=entry.moved_to)
        for entry in note.outline
        if entry.moved_to
    ]
    return ReportedNote(
        path=note.path,
        old_path=note.old_path,
        status=note.status,
        changes=[_change(change, with_text) for change in note.changes],
        moved_out=moved_out or None,
    )


def _change(change: Change, with_text: bool) -> ReportedChange:
    hidden = {"edits"} if with_text else {"edits", "old_text", "new_text"}
    values = {name: getattr(change, name) for name in ReportedChange.model_fields.keys() - hidden}
    if with_text and change.kind is ChangeKind.SECTION_EDITED:
        segments = diff_words(change.old_text or "", change.new_text or "")
        values["edits"] = [Edit(op=operation, text=text) for operation, text in segments]
    return ReportedChange.model_validate(values)
