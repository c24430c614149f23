"""Split a note into the smallest units that a person adds or removes, and remove some of them.

    - [x] Buy oak. Sand it. ✅ 2031-04-07      a checkbox, two sentences and a completion date
    | Hall | white |                           two cells

A heading, a line of code and each tag in a line of tags are units too. Frontmatter has none.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from notetree.markdown.conventions import HASHTAG, is_finished, prompt_of, split_block
from notetree.markdown.model import BlockKind
from notetree.markdown.parse import parse_note
from notetree.markdown.sentences import is_wrapped, sentence_tree
from notetree.markdown.tree import PROSE, VERBATIM, TextNode, cells, tree_of
from notetree.records.rules import is_placeholder
from notetree.text.align import unpaired
from notetree.text.words import chunks
from notetree.tree.node import walk

_FENCE = r"[ \t>]*(?:```|~~~|\$\$\s*$)"


class Fragment(NamedTuple):
    """A sentence, checkbox, table cell or the like, with its offsets within its block."""

    start: int
    end: int
    words: str
    # What the fragment is the value of, if anything: a label such as `Mood:`, a task, or a row's
    # column.
    slot: str = ""
    # Whether the fragment is yet to be filled in, like an open checkbox or an empty cell.
    is_blank: bool = False
    # The text that replaces the fragment if it is removed from a block that stays. With None, the
    # gap is closed up.
    emptied: str | None = None
    # Whether the fragment is a task's state or completion date, or a block's id.
    is_mark: bool = False


class Unit(NamedTuple):
    """A sentence, checkbox, table cell or the like, with the block of the note that contains it."""

    fragment: Fragment
    block: TextNode
    # The offset at which the block starts in the note.
    offset: int

    @property
    def key(self) -> tuple[str, str]:
        """Return (label, words), a key that is equal for the same sentence or cell in any note.

        The label says what the text answers, such as `Mood:` or a table's row and column, or is "".
        """
        return self.fragment.slot, self.fragment.words

    @property
    def text(self) -> str:
        """Return this sentence, cell or checkbox exactly as it is written in the note."""
        return self.block.source[self.fragment.start : self.fragment.end]


class TextEdit(NamedTuple):
    """A replacement of the characters from offset `start` to `end` with `text`."""

    start: int
    end: int
    text: str


def units_of(text: str) -> list[Unit]:
    """Return the sentences, cells, checkboxes and the like in a note's body, in order.

    `text` is the whole note, and must have LF line endings and no BOM.
    """
    note = parse_note(text)
    units, offset = list[Unit](), len(note.frontmatter.text)
    for block in walk(tree_of(note.root)):
        units += (Unit(fragment, block, offset) for fragment in _fragments_of(block))
        offset += len(block.source) + len(block.gap_after)
    return units


def block_sentences(block: TextNode) -> list[str]:
    """Return the sentences or lines of code in `block`, without layout, checkbox or block id.

    A table row gives the sentences of its cells. Any text with no letter or digit is left out.
    """
    found = [fragment for fragment in _fragments_of(block) if not fragment.is_mark]
    if block.is_row:
        found = [sentence for cell in found for sentence in _sentences(cell.words, 0)]
    return [fragment.words for fragment in found if any(map(str.isalnum, fragment.words))]


def lacking_from(other: list[Unit], units: list[Unit]) -> list[Unit]:
    """Return the `units` (a note's sentences, cells and the like) that `other` has fewer copies of.

    One that is yet to be filled in, such as an open checkbox, is not returned if `other` has filled
    it in. Where a unit is repeated, copies in the same block and section are paired first.
    """
    views: tuple[Callable[[Unit], Hashable], ...] = (
        lambda unit: (unit.key, unit.block.heading, unit.block.heading_path),
        lambda unit: (unit.key, unit.block.heading),
        lambda unit: (unit.key, unit.block.heading_path),
        lambda unit: unit.key,
    )
    for view in views:
        units, other = unpaired(units, other, view), unpaired(other, units, view)
    blanks = [unit for unit in units if unit.fragment.is_blank]
    unfilled = set(unpaired(blanks, other, lambda unit: unit.fragment.slot))
    return [unit for unit in units if unit in unfilled or not unit.fragment.is_blank]


def removal_edits(
    units: list[Unit], gone: Collection[Unit], values: Mapping[str, str]
) -> Iterator[TextEdit]:
    """Yield the text edits that remove some sentences, cells or checkboxes (`gone`) from a note.

    `units` are all of the note's sentences, cells and checkboxes. If `values` has text for a unit's
    label, such as `Mood:`, the unit is replaced by that text instead. A block with nothing left is
    removed whole, except the header of a table that still has rows. The children of a removed list
    item are outdented.
    """
    staying = {unit.block for unit in units if unit not in gone or unit.fragment.slot in values}
    for block, run in groupby(units, key=lambda unit: unit.block):
        own = list(run)
        start = own[0].offset
        if block in staying:
            edits = _within_block(own, gone, values)
            yield from (TextEdit(start + edit.start, start + edit.end, edit.text) for edit in edits)
        elif block.kind is not BlockKind.TABLE or staying.isdisjoint(block.children):
            yield TextEdit(start, start + len(block.source), "")
            if block.is_item:
                yield from _children_lifted(block, start)


def _children_lifted(item: TextNode, start: int) -> Iterator[TextEdit]:
    """Yield the text edits that outdent a removed list item's children, to take its place.

    `start` is the item's offset in the note.
    """
    item_indent = len(split_block(item.text).indent)
    below = list(walk(item))[1:]
    step = len(split_block(below[0].text).indent) - item_indent if below else 0
    text = item.gap_after + "".join(node.source + node.gap_after for node in below)
    for found in re.finditer(rf"(?m)^.{{{item_indent}}}([ \t]{{{max(step, 0)}}})", text):
        offset = start + len(item.source)
        yield TextEdit(offset + found.start(1), offset + found.end(1), "")


def _within_block(
    units: list[Unit], gone: Collection[Unit], values: Mapping[str, str]
) -> Iterator[TextEdit]:
    """Yield the text edits that remove some sentences, cells or the like (`gone`) from a block.

    `units` are all the block's sentences, cells and so on, and offsets are within the block. A
    sentence is removed with the white space on one side, but a cell is blanked and a checkbox is
    unticked. If `values` has text for a unit's label, such as `Mood:`, that text replaces the unit
    instead.
    """
    flowing = [unit for unit in units if unit.fragment.emptied is None]
    places = {unit: k for k, unit in enumerate(flowing)}
    last = max((k for unit, k in places.items() if unit not in gone), default=-1)
    for unit in filter(gone.__contains__, units):
        start, end, _, slot, _, emptied, _ = unit.fragment
        if (text := values.get(slot, emptied)) is not None:
            yield TextEdit(start, end, text)
        elif (k := places[unit]) < last:
            yield TextEdit(start, flowing[k + 1].fragment.start, "")
        else:
            yield TextEdit(flowing[k - 1].fragment.end if k else start, end, "")


def _fragments_of(block: TextNode) -> tuple[Fragment, ...]:
    """Split `block` into sentences, table cells or lines of code, and any checkbox or block id."""
    return _fragments(block.source, block.kind, block.columns if block.is_row else None)


# The versions of a note have most of their blocks in common.
@lru_cache(maxsize=4096)
def _fragments(text: str, kind: BlockKind, columns: tuple[str, ...] | None) -> tuple[Fragment, ...]:
    """Split the `text` of a block into cells, lines of code or sentences, according to its `kind`.

    `columns` has the table's column names for a row, and is None otherwise. Any other block, such
    as a heading or a table's header, gives at most one fragment.
    """
    if columns is not None:
        return tuple(_cells(text, columns))
    if kind in VERBATIM:
        return tuple(_lines(text))
    if kind in PROSE:
        return tuple(_prose(text))
    line = text.partition("\n")[0] if kind is BlockKind.TABLE else text
    words = " ".join(line.replace("|", " ").lstrip("#").split())
    return (Fragment(0, len(text), words, emptied=text),) if words else ()


def _lines(code: str) -> Iterator[Fragment]:
    """Yield a `Fragment` (words and offsets) for each non-blank line of the code block `code`.

    The fences are left out, unless the block has nothing else.
    """
    lines = list(re.finditer(r"(?m)^.*\S.*\n", code))
    without_fences = [line for line in lines if not re.match(_FENCE, line[0])]
    for line in without_fences or lines:
        yield Fragment(*line.span(), line[0].strip(), emptied="")


def _cells(row: str, columns: tuple[str, ...]) -> Iterator[Fragment]:
    """Yield a `Fragment` (position and words) for each cell of a table `row`.

    `columns` are the table's column names. The first cell with text is the row's name, and is
    marked never to be emptied. Each later cell is labelled `name|column`, to find it in another
    version.
    """
    start, name, column = 0, "", 0
    for cell in cells(row.rstrip()):
        end, words = start + len(cell), " ".join(cell.split())
        # What precedes the first bar is a cell only if it holds more than quote marks.
        is_cell = bool(words.strip("> ") if start == 0 else cell)
        if is_cell:
            if not name:
                name = words
                yield Fragment(start, end, words, emptied=cell)
            else:
                slot = f"{name}|{columns[column] if column < len(columns) else column}"
                yield Fragment(start, end, words, slot, is_placeholder(words), " ")
            column += 1
        start = end + 1


def _prose(text: str) -> Iterator[Fragment]:
    """Split a block's `text` into fragments: its sentences, and any checkbox, done date or id."""
    parts = split_block(text)
    masked, extras = text, []
    for extra in filter(None, (parts.done_stamp, parts.block_id)):
        start = text.index(extra)
        masked = masked.replace(extra, " " * len(extra), 1)
        extras.append((start, start + len(extra), extra.strip()))
    box = len(parts.indent + parts.marker)
    sentences = list(_sentences(masked, box + len(parts.state)))
    yield from sentences
    name = sentences[0].words if sentences else ""
    if state := parts.state.strip():
        is_open, emptied = not is_finished(state), "[ ]" if "[" in state else "TODO"
        is_blank = is_open and state == emptied
        yield Fragment(box, box + len(state), state, f"[]{name}", is_blank, emptied, is_mark=True)
    for start, end, words in extras:
        yield Fragment(start, end, words, f"{words[0]}{name}", emptied="", is_mark=True)


def _sentences(text: str, start: int) -> Iterator[Fragment]:
    """Yield a `Fragment` (words and offsets) for each sentence in `text` after the offset `start`.

    A sentence that consists only of tags gives one for each tag. A leading marker, such as a
    bullet, is skipped unless it contains a `[`.
    """
    root = sentence_tree(text[start:], wrapped=is_wrapped(text))
    for node in list(walk(root))[1:]:
        sentence = node.text.strip()
        start = text.index(sentence, start)
        end = start + len(sentence)
        words = " ".join(chunks(re.sub(r"\n[ \t>]*", " ", sentence)))
        if re.fullmatch(rf"(?:{HASHTAG} *)+", sentence):
            tags = re.finditer(HASHTAG, sentence)
            yield from (Fragment(start + tag.start(), start + tag.end(), tag[0]) for tag in tags)
        elif node.traits.kind != "marker":
            prompt, answer = prompt_of(words)
            yield Fragment(start, end, words, prompt, is_placeholder(answer))
        elif "[" in sentence:
            yield Fragment(start, end, words, emptied=sentence)
        start = end
