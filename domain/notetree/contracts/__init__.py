"""Knowtation's four read contracts: JSON views of a note's headings and metadata, never its body.

`model_dump(mode="json", by_alias=True)` gives a contract's JSON form, with its keys in the order of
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
