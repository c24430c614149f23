"""Convert a diff to its JSON form, `notetree.diff/v1`, and define that schema's models."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, Field

from notetree.diff.model import (
    Act,
    BlockChange,
    Change,
    ChangeKind,
    LostText,
    NoteDiff,
    Status,
    Unchecked,
    VaultDiff,
    WarningCode,
)
from notetree.diff.words import Operation, Segment, diff_lines, diff_words, without_last_newline
from notetree.errors import without_position
from notetree.markdown.model import Origin
from notetree.wire import WireModel


class _Open(WireModel):
    """The base of the diff's JSON models. Their schema allows extra keys, for later releases."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})


# The docstrings of these models appear in the published schema. Update that with `make schema`.


class Edit(_Open):
    """One run of a word diff: text that is equal, deleted or inserted."""

    op: Operation
    text: str


class ReportedBlock(_Open):
    """A change to one paragraph, item, row or other block of a section."""

    type: str = Field(description="Such as paragraph, item, task, row or code.")
    acts: list[Act]
    moved_from: list[str] | None = Field(None, description="The section that it came from.")
    moved_to: list[str] | None = Field(None, description="The section that it left for.")
    moved_from_note: str | None = Field(None, description="That section's note, if another.")
    moved_to_note: str | None = Field(None, description="That section's note, if another.")
    old_text: str | None = Field(None, description="Only with --text.")
    new_text: str | None = Field(None, description="Only with --text.")
    edits: list[Edit] | None = Field(None, description="Word by word. Only with --text.")


class ReportedChange(_Open):
    """One change to a note: to a section, a field, a tag, a link, media or the note's format."""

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
    blocks: list[ReportedBlock] | None = Field(
        None, description="Of an edited section, or of one that came or went if a block moved."
    )


class MovedOut(_Open):
    """A section that moved out of a note, with the path of the note that it moved to."""

    heading_path: list[str]
    path: str = Field(description="The note that lists the move among its changes.")


class ReportedNote(_Open):
    """One file that differs, with its status and its changes."""

    path: str
    old_path: str | None = None
    status: Status
    changes: list[ReportedChange]
    moved_out: list[MovedOut] | None = None
    in_conflict: list[list[str]] | None = Field(None, description="Sections that hold markers.")


class ReportedWarning(_Open):
    """A problem that the diff found in a file, such as a broken link."""

    code: WarningCode
    path: str
    target: str | None = None
    message: str


class ReportedLoss(_Open):
    """Text that the old version had, and that is nowhere in the new one."""

    path: str
    heading_path: list[str]
    type: str = Field(description="Such as note, section, paragraph, sentence, column or field.")
    field: str | None = Field(None, description="The key of a field that lost text.")
    text: str | None = Field(None, description="Only with --text.")


class UncheckedFile(_Open):
    """A file that could not be searched for lost text, and the reason."""

    path: str
    reason: Unchecked


class DiffReport(_Open):
    """The output of `notetree diff --json`. A key that does not apply is left out."""

    schema_: Literal["notetree.diff/v1"]
    notes: list[ReportedNote]
    warnings: list[ReportedWarning]
    lost: list[ReportedLoss] | None = Field(None, description="Text that is now nowhere.")
    unchecked: list[UncheckedFile] | None = Field(
        None, description="Files that may have lost text. Only with --lost."
    )


def diff_report(
    diff: VaultDiff, *, with_text: bool = False, lost: LostText | None = None
) -> dict[str, Any]:
    """Return `diff` as the JSON object of `notetree diff --json`, with any `lost` text listed.

    It names headings and keys, but includes the notes' text only if `with_text` is set.
    """
    warnings = [
        ReportedWarning(
            code=w.code, path=w.path, target=w.target, message=without_position(w.message)
        )
        for w in diff.warnings
    ]
    notes = [_note(note, with_text) for note in diff.notes]
    report = {"schema": "notetree.diff/v1", "notes": notes, "warnings": warnings}
    if lost and lost.losses:
        report["lost"] = _losses(lost, with_text)
    return DiffReport.model_validate(report).model_dump(exclude_none=True)


def lost_report(lost: LostText, *, with_text: bool = False) -> dict[str, Any]:
    """Return a diff's JSON with only the `lost` text, and the files not checked for loss.

    Each loss quotes its text only if `with_text`.
    """
    report = diff_report(VaultDiff(())) | {
        "lost": _losses(lost, with_text),
        "unchecked": [UncheckedFile(path=path, reason=reason) for path, reason in lost.unchecked],
    }
    return DiffReport.model_validate(report).model_dump(exclude_none=True)


def _losses(lost: LostText, with_text: bool) -> list[ReportedLoss]:
    """Convert each piece of lost text to its JSON model, with the text only if `with_text`."""
    return [
        ReportedLoss(
            path=loss.path,
            heading_path=list(loss.heading_path),
            type=loss.type,
            field=loss.field,
            text=loss.text if with_text else None,
        )
        for loss in lost.losses
    ]


def change_report(change: Change) -> dict[str, Any]:
    """Return one `change` as a JSON object, without the note's text."""
    return _change(change, with_text=False).model_dump(exclude_none=True)


def typed_note_report(note: NoteDiff) -> dict[str, Any]:
    """Return one note's diff as a JSON object without text, with `type` and `origin` keys added.

    A change's `type` is "facet" (a field or tag), "link", "label" (a link's text) or else "node".
    Its `origin` is "authored", or "inferred" by notetree. The note itself always gets "node" and
    "authored".
    """
    report = _note(note, with_text=False).model_dump(mode="json", exclude_none=True)
    for change, reported in zip(note.changes, report["changes"], strict=True):
        reported |= {"type": _type_of(change), "origin": change.origin.value}
    return report | {"type": "node", "origin": Origin.AUTHORED.value}


def _type_of(change: Change) -> Literal["node", "facet", "link", "label"]:
    """Classify a change as "facet" (a field or tag), "link", "label" (a link's text) or "node".

    Media count as links, and their alt text, title and caption as labels.
    """
    if change.kind.subject in ("field", "tag"):
        return "facet"
    if change.kind.subject in ("link", "media"):
        return "label" if change.aspect in ("label", "alt", "title", "caption") else "link"
    return "node"


def _note(note: NoteDiff, with_text: bool) -> ReportedNote:
    """Convert one note's diff to its JSON model, with the changed text only if `with_text`."""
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
        in_conflict=[*map(list, note.in_conflict)] or None,
    )


def _change(change: Change, with_text: bool) -> ReportedChange:
    """Convert one change to its JSON model, with texts and word edits only if `with_text`."""
    values = _values(change, ReportedChange, with_text)
    if change.kind is ChangeKind.SECTION_EDITED:
        values["edits"] = _edits(_section_words(change)) if with_text else None
    blocks = change.blocks
    if change.kind is ChangeKind.SECTION_EDITED or any(Act.MOVED in part.acts for part in blocks):
        values["blocks"] = [_block(block, with_text) for block in blocks] or None
    return ReportedChange.model_validate(values)


def _block(block: BlockChange, with_text: bool) -> ReportedBlock:
    """Convert one block's change to its JSON model, including text only if `with_text`."""
    values = _values(block, ReportedBlock, with_text)
    if with_text and block.old_text and block.new_text and block.old_text != block.new_text:
        values["edits"] = _edits(diff_words(block.old_text, block.new_text, exact=block.is_exact))
    return ReportedBlock.model_validate(values)


def _values(source: object, model: type[_Open], with_text: bool) -> dict[str, Any]:
    """Return the attributes of `source` that `model` has fields for, except `edits` and `blocks`.

    `old_text` and `new_text` are included only if `with_text`.
    """
    left_out = {"edits", "blocks"}
    if not with_text:
        left_out |= {"old_text", "new_text"}
    return {name: getattr(source, name) for name in model.model_fields.keys() - left_out}


def _edits(segments: list[Segment]) -> list[Edit]:
    """Convert the segments of a word diff to their JSON models."""
    return [Edit(op=operation, text=text) for operation, text in segments]


def _section_words(change: Change) -> list[Segment]:
    """Return the diff of an edited section's text, as equal, deleted and inserted segments.

    A block that was edited in place is compared word by word, and the rest line by line. If
    `change` lists no changed blocks, the whole text is compared word by word.
    """
    if not change.blocks:
        return diff_words(change.old_text or "", change.new_text or "")
    old, new = (text.split("\n") if text else [] for text in (change.old_text, change.new_text))

    def segments() -> Iterator[Segment]:
        """Yield the diff of an edited section: by word in blocks edited in place, else by line."""
        i = j = 0
        for block in change.blocks:
            was, now = block.old_lines, block.lines
            if was and now and was.start >= i and now.start >= j:
                yield from diff_lines(old[i : was.start], new[j : now.start])
                yield from diff_words(
                    block.old_text or "", block.new_text or "", exact=block.is_exact
                )
                yield Segment("equal", "\n")
                i, j = was.stop, now.stop
        yield from diff_lines(old[i:], new[j:])

    return without_last_newline(segments())
