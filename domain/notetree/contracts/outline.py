"""Knowtation's three contracts on a note's headings: outline, document tree and section source."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from notetree.contracts.source import MAX_BODY_LENGTH, Heading, read_headings, split_note
from notetree.errors import InputError, LimitError
from notetree.markdown.model import Note
from notetree.paths import vault_path
from notetree.records import javascript
from notetree.records.values import NULL, Value
from notetree.wire import WireModel

MAX_HEADINGS = 500

Level = Annotated[int, Field(ge=1, le=6, strict=True)]


class OutlineHeading(WireModel):
    """One heading in a note's outline: its level, its plain text and an id."""

    level: Level
    text: str
    id: str


class NoteOutline(WireModel):
    """A note's title, and its headings as a flat list. `truncated` says that the list was cut."""

    schema_: Literal["knowtation.note_outline/v1"] = "knowtation.note_outline/v1"
    path: str
    title: str | None
    headings: list[OutlineHeading]
    truncated: bool


class TreeNode(WireModel):
    """One heading in a document tree, with the headings that are nested under it."""

    id: str
    level: Level
    text: str
    children: list["TreeNode"]


class TreeRoot(WireModel):
    """The root of a document tree, whose children are the note's outermost headings."""

    children: list[TreeNode]


class DocumentTree(WireModel):
    """A note's title, and its headings nested by level. `truncated` says that some were cut."""

    schema_: Literal["knowtation.document_tree/v0"] = "knowtation.document_tree/v0"
    path: str
    title: str | None
    root: TreeRoot
    truncated: bool


class SourceSection(WireModel):
    """One section of a note: its ids, its headings and its subsections, but never its text."""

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
    """A note's sections, without their text. `truncated` says that the list was cut."""

    schema_: Literal["knowtation.section_source/v0"] = "knowtation.section_source/v0"
    path: str
    title: str | None
    sections: list[SourceSection]
    truncated: bool


def note_outline(path: str, markdown: str) -> NoteOutline:
    """Return the title of the note `markdown` at `path`, and its first 500 headings as a flat list.

    The result has the format of the Knowtation app's API.
    """
    return _read(path, markdown)[0]


def document_tree(path: str, markdown: str) -> DocumentTree:
    """Return the title of the note `markdown` at `path`, and its headings nested by level.

    The result has the format of the Knowtation app's API.
    """
    return _nest(note_outline(path, markdown))


def document_tree_from_outline(outline: NoteOutline | Mapping[str, Any]) -> DocumentTree:
    """Return the document tree for an outline that is given as a model or as JSON data.

    The same rule for paths and the same size limits apply as to a note. Raise `InputError` if the
    outline is invalid.
    """
    data = outline.model_dump() if isinstance(outline, NoteOutline) else outline
    if not isinstance(data, Mapping):
        raise InputError("the outline is invalid: it must be an object")
    data = {"title": None, "truncated": False, **data}
    if isinstance(data.get("headings"), list | tuple) and len(data["headings"]) > MAX_HEADINGS:
        data |= {"headings": data["headings"][:MAX_HEADINGS], "truncated": True}
    try:
        checked = NoteOutline.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"the outline is invalid at {place}: {first['msg']}") from None
    if sum(javascript.length(heading.text) for heading in checked.headings) > MAX_BODY_LENGTH:
        raise LimitError(
            f"the outline's headings are longer than the limit of {MAX_BODY_LENGTH:,} characters"
        )
    return _nest(checked.model_copy(update={"path": _reported_path(checked.path)}))


def section_source(path: str, markdown: str) -> SectionSource:
    """List the sections of the note `markdown` at `path`, with their ids, headings and children.

    The list is in the format of the Knowtation app's API, and is cut at 500. It says whether a
    section has a body, but holds no body text.
    """
    outline, headings = _read(path, markdown)
    prefix = javascript.slug(outline.path) or "note"
    sections: list[SourceSection] = []

    def add(node: TreeNode, above: list[str]) -> None:
        """Append the section `node` and its descendants. `above` holds its ancestors' headings."""
        heading_path = [*above, node.text]
        sections.append(
            SourceSection(
                section_id=f"{prefix}:{node.id}",
                heading_id=node.id,
                level=node.level,
                heading_path=heading_path,
                heading_text=node.text,
                child_section_ids=[f"{prefix}:{child.id}" for child in node.children],
                body_available=headings[len(sections)].has_body,
            )
        )
        for child in node.children:
            add(child, heading_path)

    for top in _nest(outline).root.children:
        add(top, [])
    return SectionSource(
        path=outline.path, title=outline.title, sections=sections, truncated=outline.truncated
    )


def outline_of_tree(tree: Note) -> NoteOutline:
    """Return a flat outline of the mind map or JSON project graph `tree`, each node as a heading.

    The outline's format has six levels, so deeper nodes get level 6.
    """
    nodes = [(min(len(node.heading_path), 6), node.heading) for node in tree.walk() if node.level]
    return _outline(_reported_path(tree.path), {}, nodes)


def _read(path: str, markdown: str) -> tuple[NoteOutline, list[Heading]]:
    """Parse a note, and return its outline and its headings, which say whether each has a body."""
    path = _reported_path(path)
    fields, body = split_note(markdown)
    headings = read_headings(body)
    return _outline(path, fields, [(heading.level, heading.text) for heading in headings]), headings


def _outline(
    path: str, fields: Mapping[str, Value], headings: list[tuple[int, str]]
) -> NoteOutline:
    """Return the outline of the note `path`: its title, and its first 500 `headings` with ids.

    Each heading is (level, text). The title comes from the frontmatter `fields`, or the file name.
    """
    listed = [
        OutlineHeading(
            level=level, text=text, id=f"h{level}-{javascript.slug(text) or 'heading'}-{number:04}"
        )
        for number, (level, text) in enumerate(headings[:MAX_HEADINGS], 1)
    ]
    truncated = len(headings) > MAX_HEADINGS
    return NoteOutline(path=path, title=_title(fields, path), headings=listed, truncated=truncated)


def _reported_path(path: str) -> str:
    """Validate a note's `path`, and return it as an outline shows it: trimmed, with single slashes.

    Backslashes become slashes, and `.` segments are kept.
    """
    vault_path(path)
    return "/".join(filter(None, javascript.trim(path).replace("\\", "/").split("/")))


def _title(fields: Mapping[str, Value], path: str) -> str | None:
    """Return a note's title: its frontmatter's `title`, or else one made from its `path`.

    `a/my-note.md` gives "my note". Return None if both are blank.
    """
    stem = re.sub(r"(?i)\.(?:md|markdown|mdx|qmd|rmd)\Z", "", path.rpartition("/")[2])
    written = javascript.trim(javascript.to_string(fields.get("title", NULL)))
    return written or javascript.trim(re.sub("[-_]+", " ", stem)) or None


def _nest(outline: NoteOutline) -> DocumentTree:
    """Return `outline` as a tree, with each heading under the last one of a smaller level."""
    root = TreeRoot(children=[])
    ancestors: list[TreeNode] = []
    for heading in outline.headings:
        node = TreeNode(id=heading.id, level=heading.level, text=heading.text, children=[])
        ancestors = [above for above in ancestors if above.level < node.level]
        (ancestors[-1] if ancestors else root).children.append(node)
        ancestors.append(node)
    return DocumentTree(
        path=outline.path, title=outline.title, root=root, truncated=outline.truncated
    )
