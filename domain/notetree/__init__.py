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

__version__ = "0.1.0"

__all__ = [
    "Block",
    "BlockKind",
    "Change",
    "ChangeKind",
    "Facet",
    "Field",
    "Frontmatter",
    "Link",
    "LinkKind",
    "Media",
    "Note",
    "NoteDiff",
    "NotetreeError",
    "Origin",
    "Section",
    "diff_text",
    "parse_note",
]
