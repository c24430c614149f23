"""Version control that understands Markdown notes.

The names here, in `notetree.contracts` and in `notetree_bridge.lineage` are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from notetree.errors import NotetreeError

if TYPE_CHECKING:
    from notetree.diff.model import Change, ChangeKind, NoteDiff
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
else:
    # The modules that define the public names. Those that are quickest to import are tried first.
    _HOMES = (
        *("threeway", "records.rules", "records.frontmatter", "markdown.model", "markdown.parse"),
        *("merge.markers", "formats.registry", "diff.model"),
    )

    def __getattr__(name: str) -> object:
        """Import and return the public name `name` on first use.

        Loading lazily keeps the start of the merge driver and of `--help` fast.
        """
        if name not in __all__:
            raise AttributeError(f"module 'notetree' has no attribute '{name}'")
        homes = (import_module(f"notetree.{home}") for home in _HOMES)
        globals()[name] = next(getattr(home, name) for home in homes if hasattr(home, name))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.2.0"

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
