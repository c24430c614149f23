"""Build a tree of a note's sections and blocks, and match the blocks of two such trees.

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
# The level of a block directly under a heading. Headings have 1 to 6, and nested blocks 8 and more.
BLOCK_LEVEL = 7

_PIPE = re.compile(r"(?<!\\)\|")
# Captures `label` in the definition `[label]: url`, and `^1` in the footnote `[^1]: text`.
_LABEL = re.compile(r"[ \t>]*\[([^\]]+)\]:")


@dataclass(slots=True, eq=False, repr=False)
class TextNode(Node):
    """A node in a note's tree: a heading, a block or a table row, or a block's line or sentence.

    `text` is its Markdown. For matching, a block's `body` is that text without list marker, task
    state and annotation lines, and its `heading` is the same without white space. For a section,
    `raw` is the parsed `Section`.
    """

    kind: BlockKind = BlockKind.PARAGRAPH
    # The node's own lines, without its children's, and the attribute lines written above them.
    text: str = ""
    above: str = ""
    # The white space between it and the next node of the text.
    gap_after: str = ""
    previous: "TextNode | None" = None
    heading_path: HeadingPath = ()
    # The attribute's key, if the node only annotates its parent or the list before it.
    attribute: str = ""
    # For a table and its rows, the names in the header.
    columns: tuple[str, ...] = ()
    keys: Keys = ()

    @property
    def source(self) -> str:
        """Return the node's own Markdown, with annotation lines above it but no children."""
        return self.above + self.text

    @property
    def state(self) -> str:
        """Return a task's checkbox or keyword, such as `[x]` or `TODO`, or "" for other nodes."""
        return self.traits.fingerprint

    @property
    def gap_before(self) -> str:
        """Return the white space, such as blank lines, between the previous node and this one."""
        return self.previous.gap_after if self.previous else ""

    @property
    def is_section(self) -> bool:
        """Return whether the node is a heading or the note's root, and not a block."""
        return self.level < BLOCK_LEVEL

    @property
    def is_item(self) -> bool:
        """Return whether the node is a list item or a task."""
        return self.kind in ITEMS

    @property
    def is_row(self) -> bool:
        """Return whether the node is a table row below the header."""
        return self.traits.kind == "row"

    @property
    def is_comment(self) -> bool:
        """Return whether the block opens a `%%` comment that continues past its first line."""
        return self.traits.kind == "comment"


def tree_of(root: Section, unread: Container[str] = ()) -> TextNode:
    """Build the tree of sections and nested blocks under `root`, with LF line ends.

    To save time, a section whose text is in `unread` (see `untouched_sections`) gets its whole body
    as a single node.
    """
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
    """Return the text (heading and own body) of the sections that no version of a note changed.

    `roots` are the versions' root sections. Both the text and its heading must occur equally often
    in every version. A section is left out if it lacks a heading or a body, or ends in an
    annotation such as an HTML comment.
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
    """Return a section's whole heading path if its heading has a digit, and else just its heading.

    `1.1 Tasks` needs its ancestors to identify it, since renumbering gives that name to another
    section.
    """
    is_numbered = any(map(str.isdigit, section.heading))
    return section.heading_path if is_numbered else (section.heading,)


def _stands_alone(section: Section) -> bool:
    """Return whether `section` has a heading and text, and does not end in an annotation.

    Only such a section may be treated as one opaque text in a merge. A last line such as an HTML
    comment or an anchor may belong to the following heading instead.
    """
    last_line = section.body.rstrip().rpartition("\n")[2]
    is_attribute = last_line.startswith("<!--") or attribute_of(last_line)
    return bool(section.level and last_line) and not is_attribute


def _own_text(section: Section) -> str:
    """Return a section's heading and body as one text, without subsections or trailing space."""
    return f"{section.heading}\n{section.body.rstrip()}"


def match_notes(sections: Matching[Section], old: TextNode, new: TextNode) -> Matching[TextNode]:
    """Match the blocks of the trees `old` and `new`, given the matching of their `sections`."""
    olds, news = ({node.raw: node for node in walk(root) if node.is_section} for root in (old, new))
    known = [(olds[before], news[after]) for before, after in sections.new_of.items()]
    return match_blocks(old, new, gist, known)


def text_node(text: str, kind: BlockKind, words: str, family: str, state: str = "") -> TextNode:
    """Create the node for a block, row, line or sentence whose Markdown source is `text`.

    `words` is the text by which it is matched, and `state` a task's checkbox or keyword. Only nodes
    of the same `family`, such as "prose" or "row", can be matched with each other.
    """
    return TextNode(
        "".join(words.split()),
        _traits(family, state),
        body=words,
        level=BLOCK_LEVEL,
        kind=kind,
        text=text,
    )


def link_in_order(nodes: list[TextNode]) -> list[TextNode]:
    """Set each node's `previous` to the node before it in `nodes`, and return the list."""
    for before, node in pairwise(nodes):
        node.previous = before
    return nodes


def cells(row: str) -> list[str]:
    """Split a table `row` at each `|` that is not escaped. Joining with `|` restores the row."""
    return _PIPE.split(row)


def have_same_columns(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Return whether two table headers have the same columns, maybe renamed but not reordered.

    They must be equally long, and no name may have moved to another position.
    """
    renamed = [(was, now) for was, now in zip(one, other, strict=False) if was != now]
    return len(one) == len(other) and not {was for was, _ in renamed} & {now for _, now in renamed}


def is_label(node: TextNode) -> bool:
    """Return whether a block only introduces what follows it.

    That is so if it is a single line that ends in a colon or is all bold.
    """
    return re.fullmatch(r".*:[*_]*|\*\*[^*\n]+\*\*", node.body.strip()) is not None


def label_of(definition: str) -> str:
    """Return the label of a link or footnote definition, casefolded, or "" for other text."""
    return " ".join(found[1].casefold().split()) if (found := _LABEL.match(definition)) else ""


@cache
def _traits(family: str, state: str) -> Traits:
    """Return the cached `Traits` that tell the tree matcher how to treat a Markdown node.

    `family` is the kind of node, such as "prose" or "row", and `state` is a task's checkbox or
    keyword. Prose, table rows and annotation lines are marked as replaceable: other text at the
    same position need not be an edit of them.
    """
    return Traits(family, fingerprint=state, is_replaceable=family in ("prose", "row", "attribute"))


def with_name(node: TextNode, name: str) -> TextNode:
    """Set `name` as a hint for matching `node` with its other versions, and return `node`.

    The hint helps when the node's text has changed. A name without letters is ignored.
    """
    if any(map(str.isalpha, name)):
        node.traits = node.traits._replace(identity=Identity(name, Trust.HINT))
    return node


def with_keys(node: TextNode, keys: Keys) -> TextNode:
    """Store on `node` the `keys` that may identify it, and return the node.

    A key is something that the node's text starts with, such as a link or a `label:`. The first key
    that is not a date also becomes the id by which the node is matched across versions.
    """
    node.keys = keys
    if key := next((key for key in keys if key.kind != "date" and key.value), None):
        # After a renumbering the same number names another entry, so it is only a hint.
        may_be_ordinal = key.kind not in ("link", "code") and any(map(str.isdigit, key.value))
        identity = Identity(key.value, Trust.HINT if may_be_ordinal else Trust.STRONG)
        node.traits = node.traits._replace(identity=identity)
    return node


def _section_node(section: Section) -> TextNode:
    """Create the tree node for the heading of `section`, without children."""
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
    """Convert `block` to tree nodes, and append each to `flat` as a `(node, depth)` pair.

    `depth` is that of the list item, quote or footnote which the node opens, or 0 if it opens none.
    The block's trailing blank lines go into the last node's `gap_after`.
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
        # Until the nodes are nested, a level counts the containers that were open before the node.
        node.heading_path, node.level = heading_path, BLOCK_LEVEL + block.outer_depth
        flat.append((node, opens))
        opens = 0
    flat[-1][0].gap_after += source[end:]


def _block_nodes(block: Block, text: str, previous: TextNode) -> Iterator[TextNode]:
    """Yield the tree nodes for `block`, whose source without trailing blank lines is `text`.

    Most blocks give one node, and a table gives one for each row. An annotation line directly below
    prose gives none: it is appended to the node `previous`.
    """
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
    # A `%%` comment over several lines must not be matched with a block that it hides.
    family = "comment" if first.count("%%") == 1 and words.startswith("%%") else "prose"
    node = text_node(text, kind, words, family, parts.state.strip())
    if kind is BlockKind.PARAGRAPH or kind in ITEMS:
        node = with_keys(node, _block_keys(words, kind))
    elif kind is BlockKind.CALLOUT:
        node.keys = opening_keys(first.partition("]")[2])
    yield with_name(node, name)


def _block_keys(words: str, kind: BlockKind) -> Keys:
    """Return the leading links, ids or labels that could identify a paragraph or an item.

    They are read from the first line of its text, `words`. If every line of a paragraph starts with
    one, all lines are read.
    """
    # In a list of definitions, the colon after a term starts the next line.
    first, *others = words.strip().replace("\n: ", ": ", 1).split("\n")
    # In an outline, an item can be a heading.
    keys = heading_keys(first.lstrip("# ")) if first.startswith("##") else opening_keys(first)
    more = [*map(opening_keys, others)] if keys and kind is BlockKind.PARAGRAPH else []
    return tuple(chain(keys, *more)) if all(more) else keys


def _table_nodes(lines: list[str]) -> Iterator[TextNode]:
    """Yield a node for a table's header and dashes, then one for each row or annotation line."""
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
    """Create the node for the line `text` that annotates a block, such as `^id` or a caption.

    `key` names the annotation, and helps to match it across versions.
    """
    node = with_name(text_node(text, BlockKind.PARAGRAPH, text.lstrip(" \t>"), "attribute"), key)
    node.attribute = key
    return node


def _with_attributes_above(flat: list[tuple[TextNode, int]]) -> list[tuple[TextNode, int]]:
    """Return the nodes `flat`, with each line that annotates the next node folded into that node.

    Such a line, like `<a id="x"></a>` or `<!-- prettier-ignore -->`, leaves the list and is
    prepended to that node's `above` text. The number paired with each node is kept.
    """
    kept: list[tuple[TextNode, int]] = []
    for node, opens in flat:
        while len(kept) > 1 and _is_annotated_by(node, kept[-1][0], kept[-2][0]):
            attribute, _ = kept.pop()
            node.above = attribute.source + attribute.gap_after + node.above
        kept.append((node, opens))
    return kept


def _is_annotated_by(node: TextNode, above: TextNode, before_that: TextNode) -> bool:
    """Return whether the node `above` is a line, such as an anchor, that annotates the next `node`.

    `before_that` is the node before `above`, to which the annotation may belong instead.
    """
    if above.kind is BlockKind.HTML and node.raw and not above.gap_after:
        # Any comment that sits right on a heading.
        return bool(before_that.gap_after and re.fullmatch(r"<!--.*-->\n", above.text))
    attribute = above.attribute and attribute_of(above.text)
    # An anchor right under a heading, with a blank line after it, is that heading's.
    belongs_to_previous = before_that.text and above.gap_after and not before_that.gap_after
    # Above a list, an annotation is about the whole list, and stays a separate node.
    return bool(attribute and attribute.is_above and not belongs_to_previous and not node.is_item)


def _nest(flat: list[tuple[TextNode, int]]) -> None:
    """Link the nodes of `flat` into a tree under its first node, setting children and levels.

    Each node comes with the depth of the list item, quote or footnote that it opens, or 0.
    """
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
    """Return whether `node` should become a child of the preceding `sibling`.

    A row belongs to its table, and an annotation such as `^id` to the block above it. An annotation
    stays a sibling if it follows a list item (it is then about the whole list) or another
    annotation, or if it is of a kind that annotates the next block.
    """
    if not node.attribute:
        return node.is_row
    attribute = attribute_of(node.text)
    return not (sibling.is_item or sibling.attribute or (attribute and attribute.is_above))
