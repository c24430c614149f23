"""The parsed note. Its pieces are slices of the source, and join back to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from notetree.records.frontmatter import Field, Frontmatter
from notetree.tree.node import HeadingPath, Traits, walk

_NO_TRAITS = Traits()


class Origin(StrEnum):
    """Whether the author marked something up, or notetree worked it out."""

    AUTHORED = "authored"
    INFERRED = "inferred"


class BlockKind(StrEnum):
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
    INLINE = "inline"
    REFERENCE = "reference"
    WIKI = "wiki"
    EMBED = "embed"
    URL = "url"
    HTML = "html"


@dataclass(frozen=True, slots=True)
class Block:
    """Whole lines of a section, with the blank lines after them.

    Blocks are a flat list. A list item, quote or footnote lends its kind to its first paragraph,
    and `depth` counts how many of those enclose the block, its own included.
    """

    kind: BlockKind
    text: str
    depth: int
    # How many of those began before its first line.
    outer_depth: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Link:
    """`[[Trip#Route|the way]]` has the target `Trip`, the anchor `Route` and a label."""

    kind: LinkKind
    target: str
    anchor: str
    label: str
    title: str
    heading_path: HeadingPath
    origin: Origin = Origin.AUTHORED

    @property
    def destination(self) -> str:
        return f"{self.target}#{self.anchor}" if self.anchor else self.target

    @property
    def block_id(self) -> str | None:
        return self.anchor[1:] if self.anchor.startswith("^") else None


@dataclass(frozen=True, slots=True)
class Media:
    """An image, video or attachment, and its labels as the note writes them."""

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
        return self.link.label

    @property
    def title(self) -> str:
        return self.link.title

    @property
    def file_name(self) -> str:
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
    """A heading with all that is under it. The preamble is the section of level 0.

    Sections compare by identity, because two of them may read the same.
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
        return "".join(section.heading_source + section.body for section in walk(self))


@dataclass(frozen=True, slots=True, eq=False)
class Note:
    """A whole note. `root` is the preamble, and its children are the top sections."""

    path: str
    bom: str
    frontmatter: Frontmatter
    root: Section
    facets: tuple[Facet, ...]
    # Headings inside a quote or a list start no section, but links can point at them.
    nested_headings: tuple[str, ...]
    field_links: tuple[Link, ...]
    # The file, if it is a mind map or a graph. Its sections are then no slices of it.
    source: str | None = None

    @property
    def text(self) -> str:
        return self.source or self.bom + self.frontmatter.text + self.root.text

    @property
    def preamble(self) -> str:
        return self.root.body

    @property
    def sections(self) -> tuple[Section, ...]:
        """The top sections."""
        return self.root.children

    @property
    def links(self) -> tuple[Link, ...]:
        return self.field_links + tuple(link for section in self.walk() for link in section.links)

    @property
    def media(self) -> tuple[Media, ...]:
        return tuple(media for section in self.walk() for media in section.media)

    def walk(self) -> Iterator[Section]:
        """The preamble, then every section in the order of the text."""
        return walk(self.root)
