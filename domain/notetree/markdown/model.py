"""The types of a parsed note. Its pieces are slices of the source, and join back to it exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from notetree.records.frontmatter import Field, Frontmatter
from notetree.tree.node import HeadingPath, Traits, walk

_NO_TRAITS = Traits()


class Origin(StrEnum):
    """Whether a link, caption or tag was marked up by the author, or inferred by notetree."""

    AUTHORED = "authored"
    INFERRED = "inferred"


class BlockKind(StrEnum):
    """The type of a Markdown block. DEFINITION is `[label]: url`, and RULE is a horizontal rule."""

    PARAGRAPH = "paragraph"
    ITEM = "item"
    TASK = "task"
    QUOTE = "quote"
    CALLOUT = "callout"
    FOOTNOTE = "footnote"
    HEADING = "heading"
    TABLE = "table"
    CODE = "code"
    MATH = "math"
    HTML = "html"
    RULE = "rule"
    DEFINITION = "definition"
    BLANK = "blank"


class LinkKind(StrEnum):
    """The syntax in which a link is written.

    INLINE is `[text](target)`, REFERENCE `[text][label]`, WIKI `[[note]]`, EMBED `![[note]]`, URL
    an autolink or a bare URL, and HTML an `href` or `src` attribute.
    """

    INLINE = "inline"
    REFERENCE = "reference"
    WIKI = "wiki"
    EMBED = "embed"
    URL = "url"
    HTML = "html"


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, list item, table or other block: its whole lines and the blank lines after them.

    A section's blocks are a flat list. The first paragraph of a list item, quote or footnote has
    that container's kind. `depth` counts the containers around the block, including its own.
    """

    kind: BlockKind
    text: str
    depth: int
    # How many of the containers around the block began before its first line.
    outer_depth: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Link:
    """A link in a note, with the heading path of the section that contains it.

    `[[Trip#Route|the way]]` has the target `Trip`, the anchor `Route` and the label `the way`.
    """

    kind: LinkKind
    target: str
    anchor: str
    label: str
    title: str
    heading_path: HeadingPath
    origin: Origin = Origin.AUTHORED

    @property
    def destination(self) -> str:
        """Return the target with its anchor, as in `Trip#Route`."""
        return f"{self.target}#{self.anchor}" if self.anchor else self.target

    @property
    def block_id(self) -> str | None:
        """Return `abc` for a link to the block `#^abc`, and None for any other link."""
        return self.anchor[1:] if self.anchor.startswith("^") else None


@dataclass(frozen=True, slots=True)
class Media:
    """An image, video or attachment that a note shows or links to, with alt text and caption."""

    link: Link
    caption: str = ""
    # An italic line under an image is a caption only by convention.
    caption_origin: Origin = Origin.AUTHORED
    # False if the note only links to it.
    is_shown: bool = field(default=True, compare=False, repr=False)

    @property
    def heading_path(self) -> HeadingPath:
        return self.link.heading_path

    @property
    def alt(self) -> str:
        """Return the alt text, which is the label of the link."""
        return self.link.label

    @property
    def title(self) -> str:
        return self.link.title

    @property
    def file_name(self) -> str:
        """Return the last part of the target's path, without any `?query`."""
        return self.link.target.partition("?")[0].rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Facet:
    """A value that classifies a note: one of its tags or aliases, say, or its folder."""

    field: str
    value: str
    origin: Origin
    heading_path: HeadingPath = ()


@dataclass(frozen=True, slots=True, eq=False)
class Section:
    """A heading with its text and its subsections. The preamble is the root section, of level 0.

    `body` is the text up to the next heading. Sections compare by identity, because two of them may
    have equal text.
    """

    level: int
    heading: str
    heading_path: HeadingPath
    heading_source: str
    body: str
    blocks: tuple[Block, ...]
    links: tuple[Link, ...]
    media: tuple[Media, ...]
    children: tuple["Section", ...]
    # A node of a mind map or a graph has fields of its own, and may have an id.
    fields: tuple[Field, ...] = ()
    traits: Traits = _NO_TRAITS

    @property
    def text(self) -> str:
        """Return the section's Markdown source, including its heading and all subsections."""
        return "".join(section.heading_source + section.body for section in walk(self))


@dataclass(frozen=True, slots=True, eq=False)
class Note:
    """A parsed note. `root` is the text above the first heading, with the sections as children."""

    path: str
    bom: str
    frontmatter: Frontmatter
    root: Section
    facets: tuple[Facet, ...]
    # Headings inside a quote or a list start no section, but links can point at them.
    nested_headings: tuple[str, ...]
    field_links: tuple[Link, ...]
    # The file's text if it is a mind map or a graph, whose sections are not slices of that text.
    source: str | None = None

    @property
    def text(self) -> str:
        """Return the exact text from which the note was parsed."""
        return self.source or self.bom + self.frontmatter.text + self.root.text

    @property
    def preamble(self) -> str:
        """Return the text between the frontmatter and the first heading."""
        return self.root.body

    @property
    def sections(self) -> tuple[Section, ...]:
        """Return the top-level sections. Deeper ones are their children."""
        return self.root.children

    @property
    def links(self) -> tuple[Link, ...]:
        """Return all links in the note, those in the frontmatter first."""
        return self.field_links + tuple(link for section in self.walk() for link in section.links)

    @property
    def media(self) -> tuple[Media, ...]:
        """Return the images, videos and attachments of all sections."""
        return tuple(media for section in self.walk() for media in section.media)

    def walk(self) -> Iterator[Section]:
        """Yield the preamble, and then every section at any depth, from top to bottom."""
        return walk(self.root)
