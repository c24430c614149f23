"""Knowtation's four read contracts. Each is body-free: structure and facets, never the text.

`model_dump(mode="json", by_alias=True)` gives a contract's wire form, with its keys in the order of
the model's fields.
"""

from notetree.contracts.facets import MetadataFacets, metadata_facets
from notetree.contracts.outline import (
    DocumentTree,
    NoteOutline,
    SectionSource,
    document_tree,
    document_tree_from_outline,
    note_outline,
    section_source,
)

__all__ = [
    "DocumentTree",
    "MetadataFacets",
    "NoteOutline",
    "SectionSource",
    "document_tree",
    "document_tree_from_outline",
    "metadata_facets",
    "note_outline",
    "section_source",
]
