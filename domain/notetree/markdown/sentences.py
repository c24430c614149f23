"""Split one block into a small tree of sentences or lines, so that it can be merged finely."""

import re
from collections.abc import Iterator

from notetree.markdown.conventions import attribute_lines, attribute_of, prompt_of
from notetree.markdown.keys import opening_keys
from notetree.markdown.model import BlockKind
from notetree.markdown.tree import TextNode, link_in_order, text_node, with_keys, with_name
from notetree.text.lines import split_lines
from notetree.tree.node import walk

# What precedes a line's words: `> `, `- [x]`, `1.`, a callout's `[!note]` or a footnote's `[^1]:`.
_MARKER = re.compile(
    r"[ \t>]*+(?:(?:[-+*]|\d{1,9}[.)])(?:[ \t]+\[.\])?|\[![\w-]+\][-+]?|\[\^[^\]\n]+\]:)(?=\s)"
    r"|[ \t>]*>"
)
# A possible end of a sentence: a `stop` such as `."` or `。`, or the end of a `line`.
_BOUNDARY = re.compile(
    # No sentence ends inside code, a link or a formula.
    r"`[^`\n]{1,500}`|\[\[[^\[\]\n]*\]\]|\[[^\[\]]{0,500}\]\([^()\s]*\)|\$[^$\s][^$\n]{0,200}\$"
    r"|(?P<stop>[.!?…؟।](?:[\"'”’)\]*_]|\[\^[^\]\s]+\])*+(?=\s)|[。！？][」』”’）]*+)"
    r"|(?P<line>(?=\n))"
)
# The white space between two sentences, with the quote markers of any new line.
_GAP = re.compile(r"[ \t]*(?:\n[ \t>]*+)*")
# Text after which a full stop ends no sentence: an initial, `..`, `Dr`, `etc`.
_ABBREVIATION = (
    r"(?i)(?:\b[^\W\d_]|\.\."
    r"|\b(?:mrs?|ms|dr|prof|st|mt|vs|etc|cf|fig|no|vol|approx|inc|jr|sra?|ca|bzw"
    r"|capt|col|gen|lt|sgt|rev|gov|sen|dept|ltd|hr|fr|nr|mme|mlle|dra|sig|проф|ул|им)"
    # A German ordinal, as in "am 3. Mai".
    r"|\b(?:am|ab|bis|de[mnr]|im|vom|zum) \d\d?)\Z"
)
# Wrapped prose fills its lines. These widths distinguish it from lines that were ended on purpose.
_FULL_LINE, _LONG_LINE, _SHORT_LINE = range(55, 121), 40, 20
# Closing punctuation at the end of a text, as in `done.` or `done!"`.
_ENDS_IN_STOP = r"[.!?…؟।。！？:][\W_]*\Z"
# A line that ends in a comma or a word such as `the`, and so breaks in the middle of a sentence.
_UNFINISHED = r"(?m)(?:,|\b(?:a|an|and|are|at|by|for|in|is|of|on|or|that|the|to|with))$\n[ \t>]*\w"
# A callout's title, a flashcard and a line of hashtags end with their line, as attributes do.
_OWN_LINE = r"[ \t>]*+(?:\[![\w-]+\]|[\w -]++::|(?:#[^\s#]+[ ,]*)+$)"


def is_wrapped(text: str) -> bool:
    """Return whether a paragraph looks like running prose that was wrapped over several lines.

    False means that it has a single line, or that each line break seems deliberate.
    """
    lines = [line for line, attribute in attribute_lines(text.rstrip()) if not attribute]
    text = "\n".join(lines)
    is_filled = all(len(line) in _FULL_LINE for line in lines[:-1]) and re.search(r"[.!?] ", text)
    has_signs = is_filled or re.search(_ENDS_IN_STOP, text[-10:]) or re.search(_UNFINISHED, text)
    return len(lines) > 1 and bool(has_signs) and not all(prompt_of(line)[0] for line in lines)


def line_tree(text: str, kind: BlockKind) -> TextNode:
    """Return a root node with one child for each line of `text`, a block of code, math or HTML."""
    lines = [text_node(line, kind, line, "line") for line in split_lines(text)]
    return _root_over(lines, "")


def sentence_tree(text: str, *, wrapped: bool, by_lines: bool = False) -> TextNode:
    """Return a root node with one child for each sentence of the block `text`.

    Markers such as `[!note]` and annotation lines such as `^id` become nodes too. If `wrapped`, a
    sentence may continue over a line break. With `by_lines`, each line is one node.
    """
    lead = text[: len(text) - len(text.lstrip())]
    attributes = {
        line.lstrip(" \t>").rstrip(): found for line, found in attribute_lines(text) if found
    }
    nodes: list[TextNode] = []
    for start, end, following, is_marker in _sentences(text, len(lead), wrapped, by_lines):
        piece = text[start:end]
        node = text_node(piece, BlockKind.PARAGRAPH, piece, "marker" if is_marker else "prose")
        node.gap_after = text[end:following]
        if attribute := attributes.get(piece.strip()):
            node.attribute = attribute.key
            with_name(node, attribute.key)
        elif not (wrapped or is_marker) and (not nodes or "\n" in nodes[-1].gap_after):
            with_keys(node, opening_keys(piece))
        if attribute and attribute.is_of_line and nodes:
            node.level += 1
            nodes[-1].children.append(node)
        else:
            nodes.append(node)
    return _root_over(nodes, lead)


def _root_over(nodes: list[TextNode], lead: str) -> TextNode:
    """Return a new root whose children are `nodes`, with the white space `lead` before them."""
    root = text_node("", BlockKind.BLANK, "", "root")
    root.children, root.gap_after = nodes, lead
    return link_in_order([*walk(root)])[0]


def _sentences(
    text: str, start: int, wrapped: bool, by_lines: bool
) -> Iterator[tuple[int, int, int, bool]]:
    """Yield `(start, end, next_start, is_marker)` for each sentence of `text` from `start` on.

    The numbers are offsets. A marker is a line's prefix, such as a bullet or `[!note]`, and is
    yielded by itself. If `wrapped`, a sentence may continue over a line break. With `by_lines`,
    each line counts as one sentence.
    """
    position = start
    while start < len(text):
        line_start = text.rfind("\n", max(start - 200, 0), start) + 1
        is_line_start = position == start and not text[line_start:start][-200:].strip(" \t>")
        boundary, is_marker = None, False
        if is_line_start and (marker := _MARKER.match(text, start)):
            end, is_marker = marker.end(), True
        elif is_line_start and (by_lines or attribute_of(_line_from(text, start))):
            end = start + len(_line_from(text, start))
        elif boundary := _BOUNDARY.search(text, position):
            end = boundary.end()
        else:
            end = len(text)
        gap = _GAP.match(text, end)
        assert gap, "the empty text is a gap"
        following = gap.end()
        is_marker_next = "\n" in gap[0] and _MARKER.match(text, following)
        if boundary and not (is_marker_next or _ends_sentence(text, boundary, following, wrapped)):
            position = max(following, position + 1) if boundary.lastgroup == "line" else end
            continue
        yield start, end, following, is_marker
        start = position = following


def _ends_sentence(text: str, boundary: re.Match[str], following: int, wrapped: bool) -> bool:
    """Return whether `boundary`, a matched full stop or line end, really ends a sentence.

    `following` is the offset of the next text. `wrapped` says that the paragraph is wrapped prose,
    in which most line ends are only spaces.
    """
    start, end = boundary.span()
    upcoming, breaks = text[following : following + 1], text.count("\n", end, following)
    if not upcoming or breaks > 1 or (breaks and not wrapped):
        return True
    if breaks:
        line = text[text.rfind("\n", 0, end) + 1 : end]
        next_line = _line_from(text, following)
        if line.endswith(("  ", "\\")) or attribute_of(next_line, under_figure="![" in line):
            return True
        if re.match(_OWN_LINE, line) or re.match(_OWN_LINE, next_line):
            return True
    if boundary.lastgroup == "stop":
        abbreviated = text[start] == "." and re.search(
            _ABBREVIATION, text[max(0, start - 8) : start]
        )
        return not (abbreviated or (upcoming.islower() and text[start].isascii()))
    if boundary.lastgroup is None:
        return False
    # The paragraph is running text, and this line ends in no full stop.
    width = len(line.encode(errors="replace"))
    is_phrase = width >= _SHORT_LINE or (len(line.split()) > 2 and not line.islower())
    if upcoming.isupper():
        is_phrase = _LONG_LINE <= len(line) < _FULL_LINE.stop
    return not (is_phrase or re.search(_UNFINISHED, f"{line[-10:]}\nx"))


def _line_from(text: str, start: int) -> str:
    """Return `text` from the offset `start` to the end of that line, without the newline."""
    end = text.find("\n", start)
    return text[start:end] if end >= 0 else text[start:]
