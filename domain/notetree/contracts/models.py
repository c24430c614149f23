"""The wire forms. Fields stand in the order in which they are sent."""

from typing import Annotated, Literal

from pydantic import Field

from notetree.wire import WireModel

Level = Annotated[int, Field(ge=1, le=6, strict=True)]


class OutlineHeading(WireModel):
    level: Level
    text: str
    id: str


class NoteOutline(WireModel):
    schema_: Literal["knowtation.note_outline/v1"] = "knowtation.note_outline/v1"
    path: str
    title: str | None
    headings: list[OutlineHeading]
    truncated: bool


class TreeNode(WireModel):
    id: str
    level: Level
    text: str
    children: list["TreeNode"]


class TreeRoot(WireModel):
    children: list[TreeNode]


class DocumentTree(WireModel):
    schema_: Literal["knowtation.document_tree/v0"] = "knowtation.document_tree/v0"
    path: str
    title: str | None
    root: TreeRoot
    truncated: bool


class SourceSection(WireModel):
    section_id: str
    heading_id: str
    level: Level
    heading_path: list[str]
    heading_text: str
    child_section_ids: list[str]
    body_available: bool
    body_returned: Literal[False] = False
    snippet_returned: Literal[False] = False


class SectionSource(WireModel):
    schema_: Literal["knowtation.section_source/v0"] = "knowtation.section_source/v0"
    path: str
    title: str | None
    sections: list[SourceSection]
    truncated: bool


class Facets(WireModel):
    project: str | None
    tags: list[str]
    date: str | None
    updated: str | None
    causal_chain_id: str | None
    entity: list[str]
    episode_id: str | None


class InferredFacets(WireModel):
    folder: str | None
    source_type: None = None


class MetadataFacets(WireModel):
    schema_: Literal["knowtation.metadata_facets/v0"] = "knowtation.metadata_facets/v0"
    path: str
    facets: Facets
    inferred: InferredFacets
    truncated: bool
