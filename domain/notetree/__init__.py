"""Version control that understands Markdown notes.

The names here, in `notetree.contracts` and in `notetree_bridge.lineage` are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from notetree.errors import NotetreeError
from notetree.formats.registry import diff_text, merge_text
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
from notetree.merge.markers import Markers
from notetree.records.frontmatter import Field, Frontmatter
from notetree.records.rules import FieldRule
from notetree.threeway import Conflict, MergeResult, Reason, Resolution, Rule

if TYPE_CHECKING:
    from notetree.diff.model import Change, ChangeKind, NoteDiff
else:

    def __getattr__(name: str) -> object:
        """Load the diff's types on first use. The merge driver needs none, and must start fast."""
        if name not in __all__:
            raise AttributeError(f"module 'notetree' has no attribute '{name}'")
        return getattr(import_module("notetree.diff.model"), name)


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
