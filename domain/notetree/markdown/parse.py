"""Text in, `Note` out."""

from notetree.limits import check_note_size
from notetree.markdown.blocks import FlatSection, read_sections
from notetree.markdown.events import to_bytes
from notetree.markdown.facets import facets_of
from notetree.markdown.frontmatter import Frontmatter, split_frontmatter
from notetree.markdown.inlines import wikilinks_in
from notetree.markdown.model import Link, Media, Note, Section
from notetree.markdown.yaml_values import texts
from notetree.text.encoding import BOM
from notetree.tree.node import HeadingPath

NOTE_SUFFIXES = (".md", ".markdown")


def is_note_path(path: str) -> bool:
    return path.lower().endswith(NOTE_SUFFIXES)


def parse_note(text: str, path: str = "note.md") -> Note:
    """Parse any text without loss: `note.text == text`. Raises `NotetreeError` past a limit."""
    check_note_size(len(text) if text.isascii() else len(to_bytes(text)))
    bom = BOM if text.startswith(BOM) else ""
    frontmatter, body = split_frontmatter(text[len(bom) :])
    flat, nested_headings = read_sections(body)
    flat.reverse()
    return Note(
        path=path,
        bom=bom,
        frontmatter=frontmatter,
        root=_nest(flat.pop(), flat, ()),
        facets=facets_of(frontmatter, path),
        nested_headings=tuple(nested_headings),
        field_links=_field_links(frontmatter),
    )


def _nest(flat: FlatSection, following: list[FlatSection], heading_path: HeadingPath) -> Section:
    """Build a section, taking its descendants off the end of `following`."""
    children = []
    while following and following[-1].level > flat.level:
        child = following.pop()
        children.append(_nest(child, following, (*heading_path, child.heading)))
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()
    if flat.mentions:
        placed = [mention.placed(heading_path) for mention in flat.mentions]
        links, media = tuple([one for one, _ in placed]), tuple([one for _, one in placed if one])
    return Section(
        level=flat.level,
        heading=flat.heading,
        heading_path=heading_path,
        heading_source=flat.heading_source,
        body="".join([block.text for block in flat.blocks]),
        blocks=tuple(flat.blocks),
        links=links,
        media=media,
        children=tuple(children),
    )


def _field_links(frontmatter: Frontmatter) -> tuple[Link, ...]:
    return tuple(
        mention.placed(())[0]
        for field in frontmatter.fields
        if "[[" in field.text
        for text in texts(field.value)
        for mention in wikilinks_in(text)
    )
