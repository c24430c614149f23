"""Version control that understands Markdown notes.

The names here and in `notetree.contracts` are the public interface.
"""

from notetree.diff.model import Change, ChangeKind, NoteDiff
from notetree.diff.note import diff_text
from notetree.errors import NotetreeError
from notetree.markdown.frontmatter import Field, Frontmatter
from notetree.markdown.model import (
    Block,
    BlockKind,
    Facet,
    Link,
    LinkKind,
    Media,
    Note,
    Origin,
    Section,
)
from notetree.markdown.parse import parse_note
from notetree.merge.fields import FieldRule
from notetree.merge.markers import Markers
from notetree.merge.model import Conflict, MergeResult, Reason, Resolution, Rule
from notetree.merge.note import merge_text

__version__ = "0.1.0"

__all__ = [
    "Block",
    "BlockKind",
    "Change",
    "ChangeKind",
    "Conflict",
    "Facet",
    "Field",
    "FieldRule",
    "Frontmatter",
    "Link",
    "LinkKind",
    "Markers",
    "Media",
    "MergeResult",
    "Note",
    "NoteDiff",
    "NotetreeError",
    "Origin",
    "Reason",
    "Resolution",
    "Rule",
    "Section",
    "diff_text",
    "merge_text",
    "parse_note",
]
