"""The data types of a diff. The text, JSON and HTML outputs are all rendered from them.

Some output must not reveal a note's text. It may use only the attributes that hold names and
structure, such as paths, headings and keys.
"""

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

# The noun shown to people for each block type whose name is not already that noun.
_NOUNS = {
    "marker": "conflict marker",
    "code": "code block",
    "math": "math block",
    "html": "HTML block",
    "definition": "link definition",
}


# What changed and how, as "subject.verb". The enums in this file that appear in
# docs/diff.schema.json are described in comments, since a docstring would go into the schema.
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
        """Return what was changed, such as "section" for `section.added`."""
        return self.partition(".")[0]

    @property
    def verb(self) -> str:
        """Return what happened, such as "added" for `section.added`."""
        return self.partition(".")[2]


# What happened to a file as a whole.
class Status(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    MODIFIED = "modified"
    RENAMED = "renamed"


class Act(StrEnum):
    """What a diff says happened to a Markdown block, such as added, edited, moved or ticked."""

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
    """What happened to one block in a diff, such as being added, edited, ticked or moved.

    A move between sections or notes is listed in both places.
    """

    # The value of a `BlockKind`, or "row" for a table row, or "marker" for a conflict marker.
    type: str
    acts: tuple[Act, ...]
    moved_from: HeadingPath | None = None
    moved_to: HeadingPath | None = None
    # The path of the note that has that section, if it is a different note.
    moved_from_note: str | None = None
    moved_to_note: str | None = None
    # The block in each version that has it. Paragraphs that were split or joined are several.
    old_nodes: tuple[TextNode, ...] = field(default=(), repr=False, compare=False)
    new_nodes: tuple[TextNode, ...] = field(default=(), repr=False, compare=False)

    # The remaining fields are for showing the change, and reveal the note's text.
    old_text: str | None = None
    new_text: str | None = None
    # The block's lines in the section's `new_text`. For a block that is gone, an empty range there.
    lines: range = range(0)
    # The block's lines in the section's `old_text`. Empty if the block came from another position.
    old_lines: range = range(0)
    # The lines of the section's `new_text` to show above the block: its table's header, or its
    # parent's first line.
    context: range = range(0)
    # How many descendants moved along with the block.
    carried: int = 0
    # Whether all of its white space counts, as in code.
    is_exact: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One change in a note's diff: to a section, a field, a tag, a link, an embed or the format.

    An attribute is None if it does not apply to this `kind`. Only `old_text`, `new_text`, `members`
    and `blocks` reveal the note's text. The other attributes hold names and structure.
    """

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
    # The origin of the link or the caption that changed.
    origin: Origin = Origin.AUTHORED
    old_text: str | None = None
    new_text: str | None = None
    # For a field that is a list: (old member, new member) for each member that changed.
    members: tuple[tuple[str | None, str | None], ...] = ()
    # Computes `blocks` on demand, since a summary names only sections and needs no blocks.
    find_blocks: Callable[[], tuple[BlockChange, ...]] = dataclasses.field(
        default=tuple, repr=False, compare=False
    )

    @property
    def blocks(self) -> tuple[BlockChange, ...]:
        """Return what happened to each changed block of the section. This is computed on demand.

        An added or removed section gives its blocks only if one of them moved in or out.
        """
        return self.find_blocks()


@dataclass(frozen=True, slots=True)
class OutlineEntry:
    """One section in the outline of a note's diff, with its changes, if it has any.

    The text before the first heading has the empty `heading_path`.
    """

    heading_path: HeadingPath
    depth: int
    changes: tuple[Change, ...] = ()
    # The path of the note to which the section moved. The move is listed as a change of that note.
    moved_to: str | None = None
    # The section itself: its new version, or the old one if it is gone.
    node: Section = field(kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class NoteDiff:
    """The diff of one file: its status, its frontmatter's changes, and its sections' changes."""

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
        """Return all changes in a note's diff: of its frontmatter and format, then its sections."""
        return self.header + tuple(change for entry in self.outline for change in entry.changes)


# The kinds of problem that a diff warns about.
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
    """A problem that a diff found in the file at `path`, such as a broken link."""

    code: WarningCode
    path: str
    message: str
    target: str | None = None
    # For an unreadable note, the code of the error that reading it gave.
    cause: ErrorCode = field(default="INVALID_INPUT", repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Loss:
    """A piece of text that a vault had before a change, and that is nowhere in it afterwards.

    Only `text` reveals the note's content. The other attributes hold names and structure.
    """

    # The note and the section under which the diff lists it.
    path: str
    heading_path: HeadingPath
    # "note", "section", the type of a block, "field", or a part of a block: "sentence", "phrase",
    # "line", "cell", "column" or "address"; or "comment", in the frontmatter.
    type: str
    text: str
    field: str | None = None
    # Whether the heading above the text is gone too.
    is_in_removed_section: bool = False


class Unchecked(StrEnum):
    """Why a diff could not check a file for lost text: it is unreadable, or is an attachment."""

    UNREADABLE = "unreadable"
    ATTACHMENT_REMOVED = "attachment-removed"
    ATTACHMENT_MODIFIED = "attachment-modified"


@dataclass(frozen=True, slots=True)
class LostText:
    """A report of the text that a change to the vault removed and did not put anywhere else.

    `unchecked` has (path, reason) for each file that could not be checked.
    """

    losses: tuple[Loss, ...] = ()
    unchecked: tuple[tuple[str, Unchecked], ...] = ()


@dataclass(frozen=True, slots=True)
class VaultDiff:
    """The diff between two states of a vault: a `NoteDiff` for each changed file, and warnings."""

    notes: tuple[NoteDiff, ...]
    warnings: tuple[DiffWarning, ...] = ()
    # This may read the whole vault, so it is called only on demand, while the snapshots are open.
    find_lost: Callable[[], LostText] = field(default=LostText, repr=False, compare=False)


def block_noun(block_type: str) -> str:
    """Return the noun to show for a type of block or of lost text, such as "code block"."""
    return _NOUNS.get(block_type, block_type)


def counted_losses(losses: Iterable[Loss]) -> str:
    """Summarise `losses` by type without quoting any text, such as "2 paragraphs, 1 sentence"."""
    counts = Counter(block_noun(loss.type) for loss in losses)
    return ", ".join(counted(count, noun) for noun, count in counts.items())
