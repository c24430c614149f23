"""A diff as values. Text, JSON and HTML are renderers of these."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from notetree.errors import ErrorCode
from notetree.markdown.model import Origin, Section
from notetree.markdown.tree import TextNode
from notetree.text.lines import counted
from notetree.tree.node import HeadingPath

# What a block is called, where its type is not the word for it.
_NOUNS = {
    "marker": "conflict marker",
    "code": "code block",
    "math": "math block",
    "html": "HTML block",
    "definition": "link definition",
}


class ChangeKind(StrEnum):
    SECTION_ADDED = "section.added"
    SECTION_REMOVED = "section.removed"
    SECTION_RENAMED = "section.renamed"
    SECTION_MOVED = "section.moved"
    SECTION_RELEVELED = "section.releveled"
    SECTION_EDITED = "section.edited"
    SECTION_REFORMATTED = "section.reformatted"
    FIELD_ADDED = "field.added"
    FIELD_REMOVED = "field.removed"
    FIELD_CHANGED = "field.changed"
    TAG_ADDED = "tag.added"
    TAG_REMOVED = "tag.removed"
    TAG_CHANGED = "tag.changed"
    LINK_ADDED = "link.added"
    LINK_REMOVED = "link.removed"
    LINK_CHANGED = "link.changed"
    MEDIA_ADDED = "media.added"
    MEDIA_REMOVED = "media.removed"
    MEDIA_CHANGED = "media.changed"
    NOTE_REFORMATTED = "note.reformatted"

    @property
    def subject(self) -> str:
        return self.partition(".")[0]

    @property
    def verb(self) -> str:
        return self.partition(".")[2]


class Status(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    MODIFIED = "modified"
    RENAMED = "renamed"


class Act(StrEnum):
    """What was done to a block."""

    ADDED = "added"
    REMOVED = "removed"
    EDITED = "edited"
    # To another section, or under another block.
    MOVED = "moved"
    # Among its siblings.
    REORDERED = "reordered"
    INDENTED = "indented"
    OUTDENTED = "outdented"
    TICKED = "ticked"
    UNTICKED = "unticked"


@dataclass(frozen=True, slots=True, kw_only=True)
class BlockChange:
    """What became of one block. A move between sections or notes is told in both."""

    # A `BlockKind`, "row", or "marker" for one of a conflict.
    type: str
    acts: tuple[Act, ...]
    moved_from: HeadingPath | None = None
    moved_to: HeadingPath | None = None
    # The note that has that section, if it is another one.
    moved_from_note: str | None = None
    moved_to_note: str | None = None
    # The block in each version that has it. Paragraphs that were split or joined are several.
    old_nodes: tuple[TextNode, ...] = field(default=(), repr=False, compare=False)
    new_nodes: tuple[TextNode, ...] = field(default=(), repr=False, compare=False)

    # The rest is for showing the text, and is not body-free.
    old_text: str | None = None
    new_text: str | None = None
    # Where it is in the section's `new_text`. For a block that left, the empty range at its place.
    lines: range = range(0)
    # Where it was in the section's `old_text`. Empty if it came from another place.
    old_lines: range = range(0)
    # The lines of `new_text` that it is under: its table's header, or its parent's first line.
    context: range = range(0)
    # How many blocks below it moved with it.
    carried: int = 0
    # Whether all of its white space counts, as in code.
    is_exact: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One act. All before `old_text` is body-free; None means "does not apply"."""

    kind: ChangeKind
    heading_path: HeadingPath = ()
    old_heading_path: HeadingPath | None = None
    # The note that a section came from, if it is another.
    old_path: str | None = None
    level: int | None = None
    old_level: int | None = None
    field: str | None = None
    # A member of a set-valued field.
    value: str | None = None
    old_value: str | None = None
    # A destination inside the vault.
    target: str | None = None
    old_target: str | None = None
    # What changed about a link, a piece of media or a note's format.
    aspect: str | None = None
    # Of the link or the label that changed.
    origin: Origin = Origin.AUTHORED
    old_text: str | None = None
    new_text: str | None = None
    # For a list-valued field, each member that changed, as it was and as it is.
    members: tuple[tuple[str | None, str | None], ...] = ()
    # Blocks are compared only when they are asked for. A summary names just sections.
    find_blocks: Callable[[], tuple[BlockChange, ...]] = dataclasses.field(
        default=tuple, repr=False, compare=False
    )

    @property
    def blocks(self) -> tuple[BlockChange, ...]:
        """Of an edited section, and of one that came or went if a block moved in or out of it."""
        return self.find_blocks()


@dataclass(frozen=True, slots=True)
class OutlineEntry:
    """A section of either version, with its changes. The preamble has the empty path."""

    heading_path: HeadingPath
    depth: int
    changes: tuple[Change, ...] = ()
    # The note that the section left for. The move itself is a change of that note.
    moved_to: str | None = None
    # The section itself: its new version, or the old one if it is gone.
    node: Section = field(kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class NoteDiff:
    path: str
    status: Status = Status.MODIFIED
    old_path: str | None = None
    # Changes to the frontmatter and to the format of the whole note.
    header: tuple[Change, ...] = ()
    # The new version's outline, with the sections that are gone where they used to be.
    outline: tuple[OutlineEntry, ...] = field(default=(), repr=False)
    is_attachment: bool = False
    # The sections of the new version in which a merge left conflict markers.
    in_conflict: tuple[HeadingPath, ...] = ()

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.header + tuple(change for entry in self.outline for change in entry.changes)


class WarningCode(StrEnum):
    BROKEN_LINK = "broken-link"
    INVALID_FRONTMATTER = "invalid-frontmatter"
    UNREADABLE_NOTE = "unreadable-note"
    SKIPPED_STATUS = "skipped-status"
    REOPENED_BUG = "reopened-bug"
    # Only a proposal's diff has these.
    UNWRITTEN_NOTE = "unwritten-note"
    DELETED_SECTION = "deleted-section"
    DOUBLED_HEADING = "doubled-heading"
    DOUBLED_LABEL = "doubled-label"
    DOUBLED_NAME = "doubled-name"
    NO_TEMPLATE = "no-template"
    CONFLICT_MARKER = "conflict-marker"
    LOST_TEXT = "lost-text"
    CLOSED_LINKS = "closed-links"


@dataclass(frozen=True, slots=True)
class DiffWarning:
    code: WarningCode
    path: str
    message: str
    target: str | None = None
    # For an unreadable note, the code of the error that reading it gave.
    cause: ErrorCode = field(default="INVALID_INPUT", repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Loss:
    """Text that the old vault had and the new one has nowhere. Only `text` is not body-free."""

    # The note and the section under which the diff lists it.
    path: str
    heading_path: HeadingPath
    # "note", "section", the type of a block, "field", or a part of a block: "sentence", "phrase",
    # "line", "cell", "column" or "address"; or "comment", in the frontmatter.
    type: str
    text: str
    field: str | None = None
    # Whether the heading that it stood under is gone too.
    is_in_removed_section: bool = False


class Unchecked(StrEnum):
    """Why it is not known whether a file lost text."""

    UNREADABLE = "unreadable"
    ATTACHMENT_REMOVED = "attachment-removed"
    ATTACHMENT_MODIFIED = "attachment-modified"


@dataclass(frozen=True, slots=True)
class LostText:
    """All that a change lost, and the path of each file that could not be checked."""

    losses: tuple[Loss, ...] = ()
    unchecked: tuple[tuple[str, Unchecked], ...] = ()


@dataclass(frozen=True, slots=True)
class VaultDiff:
    notes: tuple[NoteDiff, ...]
    warnings: tuple[DiffWarning, ...] = ()
    # This may read the whole vault, so it is called only on demand, while the snapshots are open.
    find_lost: Callable[[], LostText] = field(default=LostText, repr=False, compare=False)


def block_noun(block_type: str) -> str:
    """Return what people call a type of block, or of lost text."""
    return _NOUNS.get(block_type, block_type)


def counted_losses(losses: Iterable[Loss]) -> str:
    """Return a body-free count, such as "2 paragraphs, 1 sentence"."""
    counts = Counter(block_noun(loss.type) for loss in losses)
    return ", ".join(counted(count, noun) for noun, count in counts.items())
