"""Knowtation's four read contracts. Each is body-free: structure and facets, never the text.

`model_dump(mode="json", by_alias=True)` gives a contract's wire form.
"""

from notetree.contracts.facets import metadata_facets
from notetree.contracts.models import DocumentTree, MetadataFacets, NoteOutline, SectionSource
from notetree.contracts.outline import (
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
