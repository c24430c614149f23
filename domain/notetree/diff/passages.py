"""Cut the text that a change touched into the pieces that are looked for one by one.

A passage is a block, a heading or a field's value. A piece is one of its sentences or lines.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, pairwise

from notetree.diff.blocks import block_type
from notetree.diff.encoded import without_encoded_data
from notetree.diff.lookalikes import Words, normalized_words
from notetree.markdown.conventions import ADDRESS, without_list_syntax
from notetree.markdown.model import BlockKind, Section
from notetree.markdown.sentences import is_wrapped, sentence_tree
from notetree.markdown.tree import VERBATIM, TextNode, cells
from notetree.records.rules import is_placeholder
from notetree.text.words import Shingles, words

# Where a link leads, the name of a block, and a reference to a footnote.
_NO_PROSE = re.compile(rf"(?<=\])\([^()\n]*\)|{ADDRESS}|(?<!\S)\^[A-Za-z0-9-]+$|\[\^[^\]\s]+\]")
_FENCE = re.compile(r"[ \t>]*+(?:[-+*] )?(?:```|~~~)")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_MINUS = re.compile(r"((?<![\w-])[-\u2212](?=\d))")
_EMOJI = re.compile("[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]")
_STEM_LETTERS = 5
# The stems of English words that say little. In any language, so do words of up to three letters.
_COMMON = frozenset(
    words(
        "about after also been befor being both could doe each from have here into just like more "
        "must only other over shoul some such than that their them then there these they thi those "
        "very want were what when where which while will with would your"
    )
)


@dataclass(eq=False)
class Passage:
    """One block, heading or field of one version of a note."""

    # The note under which the diff lists it.
    path: str
    # The new version of its section, or the old one if there is no other.
    section: Section
    type: str
    text: str
    key: str | None = None
    node: TextNode | None = None
    # The note that an old passage was in. That is another than `path` if its section moved.
    source: str = ""
    # The new version of an old passage, and whether that is in the same place.
    partner: "Passage | None" = None
    has_stayed: bool = False
    pieces: list["PassagePiece"] = field(default_factory=list)

    @property
    def gone_pieces(self) -> list["PassagePiece"]:
        """Return the pieces of an old passage that its new version does not have."""
        return missing_from(self.pieces, self.partner.pieces if self.partner else [])

    def add(self, text: str, piece_type: str) -> "Passage":
        """Append a piece, unless it is blank, and return the passage."""
        if text.strip():
            self.pieces.append(PassagePiece(self, text, piece_type))
        return self


class PassagePiece:
    """A sentence, a line or a value. If its type is "syntax", it is never reported as lost."""

    def __init__(self, passage: Passage, text: str, piece_type: str) -> None:
        self.passage, self.text, self.type = passage, text, piece_type
        self.words = tuple(plain_words(text))

    @cached_property
    def stems(self) -> Words:
        """Return the beginnings of its words, so that "notes" is found in "noted"."""
        return frozenset(self._stems_in_order)

    @cached_property
    def wording(self) -> Shingles:
        """Return its stems and each pair of neighbours among those that are not light."""
        telling = filterfalse(is_stop_word, self._stems_in_order)
        return self.stems.union(map(" ".join, pairwise(telling)))

    @cached_property
    def _stems_in_order(self) -> list[str]:
        if self.type == "syntax" or is_placeholder(self.text):
            return []
        prose = _NO_PROSE.sub(" ", self.text)
        found = plain_words(prose) or (self.words if self.text.lstrip()[0] != "^" else ())
        return [*map(_stem, found)]


def plain_words(text: str) -> list[str]:
    """Return the words of a text, without the syntax of lists. If it has none, its emoji count.

    The minus sign of a number is a word, since "-18 degrees" is no copy of "18 degrees".
    """
    found: list[str] = []
    for number, piece in enumerate(_MINUS.split(without_list_syntax(text))):
        found += [piece] if number % 2 else normalized_words(piece)
    return found or _EMOJI.findall(text)


def is_stop_word(stem: str) -> bool:
    """Say whether a word says little. In scripts without spaces, each character is a word."""
    return stem in _COMMON or (len(stem) <= 3 and stem.isalpha() and stem < "\u0e00")


def _stem(word: str) -> str:
    is_inflected = len(word) > 3 and word.isalpha()
    return word.removesuffix("s")[:_STEM_LETTERS] if is_inflected else word


def block_passage(path: str, section: Section, node: TextNode) -> Passage:
    """Return a block cut into sentences, or into lines if it is code."""
    passage = Passage(path, section, block_type(node), node.source.rstrip("\n"), node=node)
    text = without_encoded_data(passage.text, "")[0]
    if passage.type in ("rule", "marker") or (node.kind is BlockKind.TABLE and _has_rows(node)):
        return passage.add(text, "syntax")
    if node.is_row:
        for cell in row_cells(node):
            add_cell(passage, cell)
        return passage
    if node.kind not in VERBATIM:
        return add_sentences(passage, text)
    for line in text.split("\n"):
        is_tag = node.kind is BlockKind.HTML and _is_bare_markup(line)
        passage.add(line, "syntax" if is_tag or _FENCE.match(line) else "line")
    return passage


def row_cells(row: TextNode) -> list[str]:
    """Return the text of each of a row's cells."""
    return [cell.strip() for cell in cells(row.text.strip(" \t\n>").removeprefix("|"))]


def add_cell(passage: Passage, cell: str) -> None:
    """Append a table's cell to a passage: as one piece, or as one for each sentence."""
    count = len(passage.pieces)
    add_sentences(passage, without_encoded_data(cell, "")[0])
    if len(passage.pieces) == count + 1:
        passage.pieces[-1].type = "cell"


def _has_rows(node: TextNode) -> bool:
    return any(child.is_row for child in node.children)


def _is_bare_markup(line: str) -> bool:
    return not (_TAG.sub("", line).strip() or re.search("src=|href=|alt=", line))


def add_sentences(passage: Passage, text: str) -> Passage:
    """Append the sentences of `text` to a passage, and return the passage."""
    for top in sentence_tree(text, wrapped=is_wrapped(text)).children:
        for node in (top, *top.children):
            if node.traits.kind != "marker":
                passage.add(node.text, "sentence")
            elif "[!" in node.text or "[^" in node.text:
                passage.add(node.text, "syntax")
    return passage


def missing_from(pieces: list[PassagePiece], others: list[PassagePiece]) -> list[PassagePiece]:
    """Return the pieces for which `others` have no equal one, each of those counting once."""
    spare = Counter(piece.words for piece in others)
    missing = []
    for piece in pieces:
        spare[piece.words] -= 1
        if spare[piece.words] < 0:
            missing.append(piece)
    return missing
