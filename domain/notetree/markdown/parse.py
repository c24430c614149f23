"""Parse Markdown text into a `Note`, cutting it into sections and blocks at starts of lines."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field

from notetree.limits import check_note_size
from notetree.markdown.embedded import CODE_SUFFIXES
from notetree.markdown.events import (
    CLOSE,
    OPEN,
    events,
    masked,
    repaired,
    to_bytes,
    to_text,
    without_conflicts,
)
from notetree.markdown.inlines import Inlines, Mention, wikilinks_in
from notetree.markdown.model import Block, BlockKind, Facet, Link, Media, Note, Origin, Section
from notetree.records.frontmatter import Frontmatter, split_frontmatter
from notetree.records.rules import SET_FIELDS, set_members
from notetree.records.values import Scalar, texts
from notetree.text.encoding import BOM
from notetree.text.lines import split_lines
from notetree.tree.node import HeadingPath

_PARAGRAPH = BlockKind.PARAGRAPH
_CONTAINERS = {
    "Item": BlockKind.ITEM,
    "BlockQuote": BlockKind.QUOTE,
    "FootnoteDefinition": BlockKind.FOOTNOTE,
}
_LEAVES = {
    "Paragraph": BlockKind.PARAGRAPH,
    "Heading": BlockKind.HEADING,
    "Table": BlockKind.TABLE,
    "CodeBlock": BlockKind.CODE,
    "HtmlBlock": BlockKind.HTML,
    "Rule": BlockKind.RULE,
}
# Inline events that can be skipped outside a heading or a link, unless they hold a bare URL.
_PLAIN = frozenset(("Text", "SoftBreak", "Code", "Emphasis", "Strong", "TableCell", "TableRow"))
# The `[label]:` that starts a link definition.
_DEFINITION = re.compile(rb"(?m)^[ \t>]*+\[(?:[^\[\]\\]|\\.)++\]:")
_SHORTEST_DEFINITION = len("[a]:")
# `- [ ] ` or `1. [x] `
_TASK = re.compile(rb"\s*(?:[-+*]|\d+[.)])[ \t]+\[.\](?:\s|$)")
# `> [!note]`
_CALLOUT = re.compile(rb">[ \t]*\[![\w-]+\]")

NOTE_SUFFIXES = (".md", ".markdown", *CODE_SUFFIXES)


@dataclass(slots=True, eq=False, repr=False)
class FlatSection:
    """A heading and what follows it up to the next one, before sections are nested."""

    level: int = 0
    heading: str = ""
    heading_source: str = ""
    blocks: list[Block] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)


def read_sections(body: str, *, reads_links: bool = True) -> tuple[list[FlatSection], list[str]]:
    """Parse `body`, and return a flat list of its sections and a list of its nested headings.

    The first section is the preamble. Nested headings are inside quotes or lists, and start no
    section. Without `reads_links`, most links are skipped to save time.
    """
    reader = _Reader(to_bytes(body))
    reader.read(reads_links=reads_links)
    return reader.sections, reader.nested_headings


class _Reader:
    """Cuts a note's body into sections and blocks, following the Markdown parser's events.

    The end offsets that the parser reports are unreliable, so each block runs until the next
    begins.
    """

    def __init__(self, source: bytes) -> None:
        self.sections = [FlatSection()]
        self.nested_headings: list[str] = []
        self._source = source
        self._copy, self._masked = masked(without_conflicts(repaired(source)))
        self._inlines = Inlines(source, self.sections[0].mentions)
        self._start = self._line_end = self._depth = self._outer_depth = 0
        self._kind = BlockKind.BLANK

    def read(self, *, reads_links: bool) -> None:
        """Parse the note's Markdown body into `self.sections` and `self.nested_headings`.

        Nested headings are those inside quotes or lists. Without `reads_links`, most links are
        skipped.
        """
        depth = reach = 0
        in_leaf = in_code = False
        inlines = self._inlines
        for action, name, start, end, value in events(self._source, self._copy, extensions=True):
            if in_leaf and name in _PLAIN and not (inlines.collecting or "://" in (value or "")):
                reach = end if end > reach else reach
            elif name in _CONTAINERS:
                depth += 1 if action == OPEN else -1
                in_leaf = False
                if action == OPEN:
                    self._begin(self._container_kind(name, start), start, reach, depth, opened=1)
            elif name in _LEAVES:
                in_leaf, in_code = action == OPEN, action == OPEN and name == "CodeBlock"
                if action != CLOSE:
                    self._begin(_LEAVES[name], start, reach, depth)
                    reach = end
                if name == "Heading":
                    self._read_heading(action, end, value, depth)
                elif name == "HtmlBlock" and action == OPEN and reads_links:
                    inlines.read_html(to_text(self._source[start:end]))
            elif name != "List" and not in_code:
                if not in_leaf:
                    # The items of a tight list hold their text with no paragraph around it.
                    in_leaf = True
                    if start >= self._line_end:
                        self._begin(_PARAGRAPH, start, reach, depth)
                reach = end if end > reach else reach
                if reads_links or inlines.collecting:
                    inlines.read(action, name, start, end, value)
        self._cut_definitions(reach, len(self._source))
        self._cut(len(self._source))

    def _container_kind(self, name: str, start: int) -> BlockKind:
        """Return the kind of the list item, quote or footnote that begins at the offset `start`.

        `name` is the Markdown parser's name for it. An item with a checkbox is a task, and a quote
        that starts like `[!note]` is a callout.
        """
        if name == "Item" and _TASK.match(self._copy, start):
            return BlockKind.TASK
        if name == "BlockQuote" and _CALLOUT.match(self._copy, start):
            return BlockKind.CALLOUT
        return _CONTAINERS[name]

    def _begin(self, kind: BlockKind, offset: int, reach: int, depth: int, opened: int = 0) -> None:
        """End the current block, and start a block of `kind` on the line that contains `offset`.

        If the current block starts on that same line, only its kind and depth are updated. `reach`
        is the offset at which the content parsed so far ends. `depth` counts the list items, quotes
        and footnotes around the block, and `opened` is 1 if the innermost of them starts here.
        """
        copy = self._copy
        while offset < len(copy) and copy[offset] in b"\r\n":
            offset += 1
        if offset >= self._line_end:
            start = copy.rfind(b"\n", 0, offset) + 1
            if start - reach > _SHORTEST_DEFINITION:
                self._cut_definitions(reach, start)
            self._cut(start)
            self._kind, self._line_end = kind, copy.find(b"\n", offset) + 1 or len(copy)
            self._outer_depth = depth - opened
        elif kind is not _PARAGRAPH:
            self._kind = kind
        self._depth = depth

    def _read_heading(self, action: int, end: int, level: int, depth: int) -> None:
        """Handle the Markdown parser's event (`action`) for the start or the end of a heading.

        A heading begins a new section of `level`, unless it is inside a list or quote (`depth` >
        0). Then it is only added to `nested_headings`. `end` is the offset at which the heading
        ends.
        """
        if action == OPEN:
            if not depth:
                self.sections.append(FlatSection(level))
                self._inlines.mentions = self.sections[-1].mentions
            self._inlines.start_heading()
        elif depth:
            self.nested_headings.append(self._inlines.end_heading())
        else:
            section, end = self.sections[-1], self._copy.find(b"\n", end - 1) + 1 or len(self._copy)
            section.heading = self._inlines.end_heading()
            section.heading_source = to_text(self._source[self._start : end])
            self._start, self._line_end, self._kind = end, end, BlockKind.BLANK

    def _cut_definitions(self, start: int, end: int) -> None:
        """Start a block at each link definition between the offsets `start` and `end`.

        The parser emits no events for definitions, so they are found in the gaps between blocks.
        """
        start = max(start, self._line_end)
        if self._copy.find(b"]:", start, end) >= 0:
            for found in _DEFINITION.finditer(self._copy, start, end):
                self._cut(found.start())
                self._kind, self._depth, self._outer_depth = BlockKind.DEFINITION, 0, 0

    def _cut(self, end: int) -> None:
        """End the current Markdown block at the offset `end`, and append it to the current section.

        Nothing happens if the block would be empty, or if `end` is inside a script of an MDX note.
        """
        if end > self._start:
            kind = self._kind
            if self._masked and (span := self._masked_before(end)):
                is_math = self._source[span.start : span.stop].endswith(b"$$")
                if end < span.stop and not is_math:
                    # A script is one block, whatever blank lines it holds.
                    return
                if not is_math:
                    kind = BlockKind.HTML
                elif kind is not BlockKind.CODE:
                    kind = BlockKind.MATH
            text = self._source[self._start : end].decode("utf-8", "surrogatepass")
            self.sections[-1].blocks.append(Block(kind, text, self._depth, self._outer_depth))
            self._start = end

    def _masked_before(self, end: int) -> range | None:
        """Return the byte range of the first formula or MDX script in the current block, or None.

        `end` is the offset at which the block ends.
        """
        k = bisect_right(self._masked, self._start, key=lambda span: span.stop)
        return next((span for span in self._masked[k : k + 1] if span.start < end), None)


def is_note_path(path: str) -> bool:
    """Return whether `path` ends in `.md`, `.markdown`, `.mdx`, `.qmd` or `.rmd`.

    Letter case is ignored.
    """
    return path.lower().endswith(NOTE_SUFFIXES)


def parse_note(text: str, path: str = "note.md", *, reads_links: bool = True) -> Note:
    """Parse Markdown `text` into a `Note`, without loss: `note.text == text`.

    Raise `NotetreeError` if the text exceeds a limit. A caller that does not need the links and
    media of the body can save time with `reads_links=False`.
    """
    check_note_size(len(text) if text.isascii() else len(to_bytes(text)))
    bom = BOM if text.startswith(BOM) else ""
    frontmatter, body = split_frontmatter(text[len(bom) :], toml=True)
    flat, nested_headings = read_sections(body, reads_links=reads_links)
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
    """Build the `Section` for `flat` with all its subsections, which it pops from `following`.

    `following` holds the later sections in reverse order.
    """
    children = []
    while following and following[-1].level > flat.level:
        child = following.pop()
        children.append(_nest(child, following, (*heading_path, child.heading)))
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()
    if flat.mentions:
        placed = [mention.placed(heading_path) for mention in flat.mentions]
        links = tuple([link for link, _ in placed])
        media = tuple([medium for _, medium in placed if medium])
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


def section_lines(note: Note) -> dict[Section, int]:
    """Map each section of `note` to the number of its first line, counted from 1."""
    lines, line = {}, 1 + len(split_lines(note.frontmatter.text))
    for section in note.walk():
        lines[section] = line
        line += len(split_lines(section.heading_source + section.body))
    return lines


def _field_links(frontmatter: Frontmatter) -> tuple[Link, ...]:
    """Return the wikilinks in the values of `frontmatter`."""
    links: list[Link] = []
    for entry in frontmatter.fields:
        if "[[" in entry.text:
            for text in texts(entry.value):
                links += [mention.placed(())[0] for mention in wikilinks_in(text)]
    return tuple(links)


def facets_of(frontmatter: Frontmatter, path: str) -> tuple[Facet, ...]:
    """Return the values that classify a note: its tags, aliases and the like, project and folder.

    Without a `project` field, the project is inferred from a path such as `projects/NAME/a.md`.
    """
    facets = [
        Facet(field.key, member, Origin.AUTHORED)
        for field in frontmatter.fields
        if field.key in SET_FIELDS
        for member in set_members(field.value) or ()
    ]
    *folders, _ = path.split("/")
    project = frontmatter.values.get("project")
    if isinstance(project, Scalar) and project.text:
        facets.append(Facet("project", project.text, Origin.AUTHORED))
    elif len(folders) > 1 and folders[0] == "projects":
        facets.append(Facet("project", folders[1], Origin.INFERRED))
    if folders:
        facets.append(Facet("folder", "/".join(folders), Origin.INFERRED))
    return tuple(facets)


def title_of(note: Note, *, by_heading: bool = True) -> str:
    """Return a note's title: its `title` field, else its first level 1 heading, else its file name.

    The name loses its extension. With `by_heading=False`, a heading is never the title.
    """
    title = note.frontmatter.values.get("title")
    if isinstance(title, Scalar) and title.text:
        return title.text
    headings = (section.heading for section in note.sections if by_heading and section.level == 1)
    name = note.path.rpartition("/")[2]
    return next(headings, name.rpartition(".")[0] or name)
