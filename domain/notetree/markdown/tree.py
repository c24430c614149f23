"""A note as one tree down to the block, and the matching of two such trees.

    ## Plan                 section
    - Buy wood                item
      - Oak                     item
    | Room | Paint |          table (its header and the line of dashes)
    | Hall | white |            row
    ^paints                     attribute
    ### Later                 section

A section's blocks come before its subsections. The nodes' texts and the blank lines after each
join back to the note's body.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

from notetree.markdown.conventions import attribute_lines, attribute_of, gist, is_image, split_block
from notetree.markdown.keys import Keys, heading_keys, opening_keys, row_keys
from notetree.markdown.model import Block, BlockKind, Section
from notetree.text.lines import split_lines, with_lf
from notetree.tree.match_blocks import match_blocks
from notetree.tree.node import HeadingPath, Identity, Matching, Node, Traits, Trust, walk

ITEMS = (BlockKind.ITEM, BlockKind.TASK)
QUOTES = (BlockKind.QUOTE, BlockKind.CALLOUT)
PROSE = (BlockKind.PARAGRAPH, *ITEMS, *QUOTES, BlockKind.FOOTNOTE)
DEFINITIONS = (BlockKind.DEFINITION, BlockKind.FOOTNOTE)
VERBATIM = (BlockKind.CODE, BlockKind.MATH, BlockKind.HTML)
# Levels go on below the six of headings. A block directly under a heading has this one.
BLOCK_LEVEL = 7

_PIPE = re.compile(r"(?<!\\)\|")
_LABEL = re.compile(r"[ \t>]*\[([^\]]+)\]:")


@dataclass(slots=True, eq=False, repr=False)
class TextNode(Node):
    """A section's heading, a block or a table's row; inside a block, a line or a sentence.

    The matcher knows a block by `heading`, which is its text without marker, state, attributes or
    white space, and by `body`, which keeps the white space. A section's `raw` is its `Section`.
    """

    kind: BlockKind = BlockKind.PARAGRAPH
    # Its own lines, and the attributes above them. Its children's are not among them.
    text: str = ""
    above: str = ""
    # The white space between it and the next node of the text.
    gap_after: str = ""
    previous: "TextNode | None" = None
    heading_path: HeadingPath = ()
    # Its key, if the whole node is an attribute of its parent, or of the list before it.
    attribute: str = ""
    # For a table and its rows, the names in the header.
    columns: tuple[str, ...] = ()
    keys: Keys = ()

    @property
    def source(self) -> str:
        return self.above + self.text

    @property
    def state(self) -> str:
        """A task's checkbox or keyword."""
        return self.traits.fingerprint

    @property
    def gap_before(self) -> str:
        return self.previous.gap_after if self.previous else ""

    @property
    def is_section(self) -> bool:
        return self.level < BLOCK_LEVEL

    @property
    def is_item(self) -> bool:
        return self.kind in ITEMS

    @property
    def is_row(self) -> bool:
        return self.traits.kind == "row"

    @property
    def is_comment(self) -> bool:
        return self.traits.kind == "comment"


def tree_of(root: Section, unread: Container[str] = ()) -> TextNode:
    """With LF line ends. A section whose text is among the `unread` has its body as one node."""
    flat: list[tuple[TextNode, int]] = []
    for section in walk(root):
        flat.append((_section_node(section), 0))
        blocks = section.blocks
        if unread and _own_text(section) in unread:
            blocks = (Block(BlockKind.BLANK, section.body, 0),)
        for block in blocks:
            _add_block(block, section.heading_path, flat)
    _nest(flat := _with_attributes_above(flat))
    return link_in_order([node for node, _ in flat])[0]


def untouched_sections(roots: Iterable[Section]) -> set[str]:
    """Return the texts of the sections that all versions have alike, and equally often.

    A section is left out if the versions have its heading unequally often, since its text may then
    belong to a new section.
    """
    versions = [list(walk(root)) for root in roots]
    texts = [Counter(_own_text(s) for s in sections if _stands_alone(s)) for sections in versions]
    headings = [Counter(map(_name_of, sections)) for sections in versions]
    untouched = set()
    for section in versions[0]:
        text = _own_text(section)
        if all(counts[text] == texts[0][text] > 0 for counts in texts):
            name = _name_of(section)
            if all(counts[name] == headings[0][name] for counts in headings):
                untouched.add(text)
    return untouched


def _name_of(section: Section) -> HeadingPath:
    """Return a section's heading, or its whole path if it has a digit.

    Renumbering the sections above it changes which one `1.1 Tasks` is.
    """
    is_numbered = any(map(str.isdigit, section.heading))
    return section.heading_path if is_numbered else (section.heading,)


def _stands_alone(section: Section) -> bool:
    """It does not end in an attribute of the next heading."""
    last_line = section.body.rstrip().rpartition("\n")[2]
    is_attribute = last_line.startswith("<!--") or attribute_of(last_line)
    return bool(section.level and last_line) and not is_attribute


def _own_text(section: Section) -> str:
    return f"{section.heading}\n{section.body.rstrip()}"


def match_notes(sections: Matching[Section], old: TextNode, new: TextNode) -> Matching[TextNode]:
    """Match the blocks of two notes whose sections are matched already."""
    olds, news = ({node.raw: node for node in walk(root) if node.is_section} for root in (old, new))
    known = [(olds[before], news[after]) for before, after in sections.new_of.items()]
    return match_blocks(old, new, gist, known)


def text_node(text: str, kind: BlockKind, words: str, family: str, state: str = "") -> TextNode:
    """Only nodes of one `family` can be versions of each other."""
    return TextNode(
        "".join(words.split()),
        _traits(family, state),
        body=words,
        level=BLOCK_LEVEL,
        kind=kind,
        text=text,
    )


def link_in_order(nodes: list[TextNode]) -> list[TextNode]:
    for before, node in pairwise(nodes):
        node.previous = before
    return nodes


def cells(row: str) -> list[str]:
    """They join back with `|`. An escaped pipe, as in a wikilink's label, is no boundary."""
    return _PIPE.split(row)


def have_same_columns(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether the rows of one header fit the other: columns may be renamed, but not moved."""
    renamed = [(was, now) for was, now in zip(one, other, strict=False) if was != now]
    return len(one) == len(other) and not {was for was, _ in renamed} & {now for _, now in renamed}


def is_label(node: TextNode) -> bool:
    """Say whether a block only names what follows it, as `**Suggested changes:**` does."""
    return re.fullmatch(r".*:[*_]*|\*\*[^*\n]+\*\*", node.body.strip()) is not None


def label_of(definition: str) -> str:
    """The label that a footnote or a link definition defines, as links are compared with it."""
    return " ".join(found[1].casefold().split()) if (found := _LABEL.match(definition)) else ""


@cache
def _traits(family: str, state: str) -> Traits:
    return Traits(family, fingerprint=state, is_replaceable=family in ("prose", "row", "attribute"))


def with_name(node: TextNode, name: str) -> TextNode:
    """A name is a hint of which node it is, when the rest of its text has changed."""
    if any(map(str.isalpha, name)):
        node.traits = node.traits._replace(identity=Identity(name, Trust.HINT))
    return node


def with_keys(node: TextNode, keys: Keys) -> TextNode:
    """Give a node its candidates for a key. The first that is no date serves as its name."""
    node.keys = keys
    if key := next((key for key in keys if key.kind != "date" and key.value), None):
        # After a renumbering the same number names another entry, so it is only a hint.
        may_be_ordinal = key.kind not in ("link", "code") and any(map(str.isdigit, key.value))
        identity = Identity(key.value, Trust.HINT if may_be_ordinal else Trust.STRONG)
        node.traits = node.traits._replace(identity=identity)
    return node


def _section_node(section: Section) -> TextNode:
    return TextNode(
        section.heading,
        _traits("section", ""),
        raw=section,
        level=section.level,
        kind=BlockKind.HEADING,
        text=with_lf(section.heading_source),
        heading_path=section.heading_path,
        keys=heading_keys(section.heading_source.lstrip("# ")),
    )


def _add_block(block: Block, heading_path: HeadingPath, flat: list[tuple[TextNode, int]]) -> None:
    """Each node goes into `flat` with the depth of the container that it opens, or 0.

    Until they are nested, a node's level counts the containers that were open before it.
    """
    source = with_lf(block.text)
    # In a quote, a blank line holds a `>`.
    content = source.rstrip(" \t\n>" if block.depth else " \t\n")
    if not source or (not content and block.kind is BlockKind.BLANK):
        flat[-1][0].gap_after += source
        return
    end = source.find("\n", len(content)) + 1 or len(source)
    opens = block.depth if block.depth > block.outer_depth else 0
    for node in _block_nodes(block, source[:end], flat[-1][0]):
        node.heading_path, node.level = heading_path, BLOCK_LEVEL + block.outer_depth
        flat.append((node, opens))
        opens = 0
    flat[-1][0].gap_after += source[end:]


def _block_nodes(block: Block, text: str, previous: TextNode) -> Iterator[TextNode]:
    kind, opens = block.kind, block.depth > block.outer_depth
    if kind is BlockKind.TABLE:
        yield from _table_nodes(split_lines(text))
        return
    first, _, rest = text.partition("\n")
    if kind is BlockKind.PARAGRAPH and rest and (above := attribute_of(first)) and above.is_above:
        yield _attribute_node(first + "\n", above.key)
        text = rest
    parts = split_block(text)
    if opens and parts.marker and kind not in (*ITEMS, *VERBATIM):
        # An item that starts with a heading or a quote, as Logseq's do.
        kind = BlockKind.ITEM
    if kind in (BlockKind.PARAGRAPH, BlockKind.HTML) and (
        text.count("\n") == 1 or text[:3] == "///"
    ):
        is_figure = previous.kind in (BlockKind.TABLE, BlockKind.CODE) or is_image(previous.text)
        attribute = attribute_of(text, under_figure=is_figure)
        # Set apart by blank lines, `key:: value` is about the whole note.
        if attribute and not (attribute.is_above or previous.gap_after) and previous.kind in PROSE:
            # A comment right under a line of text is about that line.
            previous.text += text
            return
        if attribute and "::" not in text:
            yield _attribute_node(text, attribute.key)
            return
    if kind not in PROSE:
        node = text_node(text, kind, parts.words if kind is BlockKind.HEADING else text, kind)
        yield with_name(node, label_of(text)) if kind is BlockKind.DEFINITION else node
        return
    words, name = parts.words, label_of(text) if kind is BlockKind.FOOTNOTE else ""
    if words.count("\n") > 1 or "::" in words:
        lines = attribute_lines(words)
        words = "\n".join(line.lstrip(" \t>") for line, attribute in lines if not attribute)
        if not words.strip():
            words, name = parts.words, next((found.key for _, found in lines if found), "")
    # A `%%` comment over several lines is no version of any one block that it hides.
    family = "comment" if first.count("%%") == 1 and words.startswith("%%") else "prose"
    node = text_node(text, kind, words, family, parts.state.strip())
    if kind is BlockKind.PARAGRAPH or kind in ITEMS:
        node = with_keys(node, _block_keys(words, kind))
    elif kind is BlockKind.CALLOUT:
        node.keys = opening_keys(first.partition("]")[2])
    yield with_name(node, name)


def _block_keys(words: str, kind: BlockKind) -> Keys:
    """Return the keys of a block's first line, or of all lines if each is an entry by itself."""
    # In a list of definitions, the colon after a term starts the next line.
    first, *others = words.strip().replace("\n: ", ": ", 1).split("\n")
    # In an outline, an item can be a heading.
    keys = heading_keys(first.lstrip("# ")) if first.startswith("##") else opening_keys(first)
    more = [*map(opening_keys, others)] if keys and kind is BlockKind.PARAGRAPH else []
    return tuple(chain(keys, *more)) if all(more) else keys


def _table_nodes(lines: list[str]) -> Iterator[TextNode]:
    columns = tuple(cell.strip() for cell in cells(lines[0].strip(" \t\n>|")))
    header = text_node("".join(lines[:2]), BlockKind.TABLE, " | ".join(columns), "table")
    header.columns = columns
    yield header
    for line in lines[2:]:
        if "|" not in line and (attribute := attribute_of(line, under_figure=True)):
            yield _attribute_node(line, attribute.key)
            continue
        words = line.strip(" \t\n>|")
        row_cells = cells(line.strip(" \t\n>").removeprefix("|"))
        row = with_keys(text_node(line, BlockKind.TABLE, words, "row"), row_keys(row_cells))
        row.columns = columns
        yield row


def _attribute_node(text: str, key: str) -> TextNode:
    node = with_name(text_node(text, BlockKind.PARAGRAPH, text.lstrip(" \t>"), "attribute"), key)
    node.attribute = key
    return node


def _with_attributes_above(flat: list[tuple[TextNode, int]]) -> list[tuple[TextNode, int]]:
    """Fold each attribute that stands above a node into that node."""
    kept: list[tuple[TextNode, int]] = []
    for node, opens in flat:
        while len(kept) > 1 and _is_about(node, kept[-1][0], kept[-2][0]):
            attribute, _ = kept.pop()
            node.above = attribute.source + attribute.gap_after + node.above
        kept.append((node, opens))
    return kept


def _is_about(node: TextNode, above: TextNode, before_that: TextNode) -> bool:
    if above.kind is BlockKind.HTML and node.raw and not above.gap_after:
        # Any comment that sits right on a heading.
        return bool(before_that.gap_after and re.fullmatch(r"<!--.*-->\n", above.text))
    attribute = above.attribute and attribute_of(above.text)
    # An anchor right under a heading, with a blank line after it, is that heading's.
    clings = before_that.text and above.gap_after and not before_that.gap_after
    # Above a list it is about the whole list, and stays a node by itself.
    return bool(attribute and attribute.is_above and not clings and not node.is_item)


def _nest(flat: list[tuple[TextNode, int]]) -> None:
    sections = [flat[0][0]]
    # The open items, quotes and footnotes, each with its depth.
    containers: list[tuple[TextNode, int]] = []
    for node, opens in flat[1:]:
        if node.raw:
            while sections[-1].level >= node.level:
                sections.pop()
            sections[-1].children.append(node)
            sections.append(node)
            containers = []
            continue
        while containers and containers[-1][1] > node.level - BLOCK_LEVEL:
            containers.pop()
        parent = containers[-1][0] if containers else sections[-1]
        if parent.children and _belongs_to(node, parent.children[-1]):
            parent = parent.children[-1]
        parent.children.append(node)
        node.level = max(parent.level + 1, BLOCK_LEVEL)
        if opens:
            containers.append((node, opens))


def _belongs_to(node: TextNode, sibling: TextNode) -> bool:
    """A row is its table's, and an attribute its block's. Under a list it is the whole list's."""
    if not node.attribute:
        return node.is_row
    attribute = attribute_of(node.text)
    return not (sibling.is_item or sibling.attribute or (attribute and attribute.is_above))
