"""Cut changed text into small pieces, which the search for lost text looks for one by one.

A passage is a block, a heading or a field's value. A piece is one of its sentences, lines or cells.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, pairwise
from operator import attrgetter

from notetree.diff.blocks import block_type
from notetree.diff.encoded import without_encoded_data
from notetree.diff.lookalikes import Words, normalized_words
from notetree.markdown.conventions import ADDRESS, without_list_syntax
from notetree.markdown.model import BlockKind, Section
from notetree.markdown.sentences import is_wrapped, sentence_tree
from notetree.markdown.tree import VERBATIM, TextNode, cells
from notetree.records.rules import is_placeholder
from notetree.text.align import unpaired
from notetree.text.words import Shingles, words

# Matches what is not prose: a link's destination, a web address, a block id, a footnote reference.
_NO_PROSE = re.compile(rf"(?<=\])\([^()\n]*\)|{ADDRESS}|(?<!\S)\^[A-Za-z0-9-]+$|\[\^[^\]\s]+\]")
_FENCE = re.compile(r"[ \t>]*+(?:[-+*] )?(?:```|~~~)")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_MINUS = re.compile(r"((?<![\w-])[-\u2212](?=\d))")
_EMOJI = re.compile("[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]")
_STEM_LETTERS = 5
# The stems of English stop words. In any language, words of up to three letters are stop words too.
_COMMON = frozenset(
    words(
        "about after also been befor being both could doe each from have here into just like more "
        "must only other over shoul some such than that their them then there these they thi those "
        "very want were what when where which while will with would your"
    )
)


@dataclass(eq=False)
class Passage:
    """One block, heading or field of a note, in which a diff looks for text that was lost.

    `pieces` are its sentences, lines or table cells, each of which is searched for separately.
    """

    # The path of the note under which the diff lists the passage.
    path: str
    # The new version of the passage's section, or the old version if the section was removed.
    section: Section
    type: str
    text: str
    key: str | None = None
    node: TextNode | None = None
    # The path of the note that an old passage was in. It differs from `path` if the section moved.
    source: str = ""
    # The new version of an old passage, and whether that version is in the same position.
    partner: "Passage | None" = None
    has_stayed: bool = False
    pieces: list["PassagePiece"] = field(default_factory=list)

    @property
    def gone_pieces(self) -> list["PassagePiece"]:
        """Return the sentences, lines or cells of this old block that its new version lacks.

        If it has no new version, that is all of them.
        """
        return missing_from(self.pieces, self.partner.pieces if self.partner else [])

    def add(self, text: str, piece_type: str) -> "Passage":
        """Append `text` as one of this passage's sentences, lines or cells, and return `self`.

        `piece_type` says which it is, such as "sentence". Blank text is skipped.
        """
        if text.strip():
            self.pieces.append(PassagePiece(self, text, piece_type))
        return self


class PassagePiece:
    """One sentence, line, table cell or value that a diff looks for, to see if it was lost.

    A piece of type "syntax", such as a code fence's line, is never reported as lost.
    """

    def __init__(self, passage: Passage, text: str, piece_type: str) -> None:
        self.passage, self.text, self.type = passage, text, piece_type
        self.words = tuple(plain_words(text))

    @cached_property
    def stems(self) -> Words:
        """Return the set of word stems of this sentence or line, so that "notes" matches "note"."""
        return frozenset(self._stems_in_order)

    @cached_property
    def wording(self) -> Shingles:
        """Return this sentence's or line's word stems and pairs of adjacent stems, as one set.

        Common words such as "the" are dropped before the pairs are formed.
        """
        content_stems = filterfalse(is_stop_word, self._stems_in_order)
        return self.stems.union(map(" ".join, pairwise(content_stems)))

    @cached_property
    def _stems_in_order(self) -> list[str]:
        """Return this sentence's or line's word stems in order, without link targets, ids or URLs.

        Link targets and URLs count if there are no other words. Mere Markdown syntax, or a
        template's placeholder, gives an empty list.
        """
        if self.type == "syntax" or is_placeholder(self.text):
            return []
        prose = _NO_PROSE.sub(" ", self.text)
        found = plain_words(prose) or (self.words if self.text.lstrip()[0] != "^" else ())
        return [*map(_stem, found)]


def plain_words(text: str) -> list[str]:
    """Return the lower-case words of `text` without list syntax, or its emoji if it has no words.

    The minus sign of a number is a word, since "-18 degrees" is not a copy of "18 degrees".
    """
    found: list[str] = []
    for number, piece in enumerate(_MINUS.split(without_list_syntax(text))):
        found += [piece] if number % 2 else normalized_words(piece)
    return found or _EMOJI.findall(text)


def is_stop_word(stem: str) -> bool:
    """Return whether `stem` is a common English word, or a word of at most three letters.

    Such a word says little. Shortness does not count in scripts such as Thai or Chinese, where each
    character is taken for a word.
    """
    return stem in _COMMON or (len(stem) <= 3 and stem.isalpha() and stem < "\u0e00")


def _stem(word: str) -> str:
    """Return a crude stem of `word`: its first five letters, after dropping a final "s".

    Words of up to three letters, and words with digits, stay unchanged.
    """
    is_inflected = len(word) > 3 and word.isalpha()
    return word.removesuffix("s")[:_STEM_LETTERS] if is_inflected else word


def block_passage(path: str, section: Section, node: TextNode) -> Passage:
    """Return the block `node` as a `Passage`, cut into sentences, code lines or table cells.

    These are the units in which lost text is searched for. `path` and `section` say where it is.
    """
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
    """Return the stripped text of each cell in a Markdown table's `row`."""
    return [cell.strip() for cell in cells(row.text.strip(" \t\n>").removeprefix("|"))]


def add_cell(passage: Passage, cell: str) -> None:
    """Split a table cell's text into sentences, and add each to `passage`, to check it for loss.

    A cell that is a single sentence is given the type "cell".
    """
    count = len(passage.pieces)
    add_sentences(passage, without_encoded_data(cell, "")[0])
    if len(passage.pieces) == count + 1:
        passage.pieces[-1].type = "cell"


def _has_rows(node: TextNode) -> bool:
    """Return whether the table header `node` has any rows below it."""
    return any(child.is_row for child in node.children)


def _is_bare_markup(line: str) -> bool:
    """Return whether a line of HTML has only tags, with no text, `src`, `href` or `alt`."""
    return not (_TAG.sub("", line).strip() or re.search("src=|href=|alt=", line))


def add_sentences(passage: Passage, text: str) -> Passage:
    """Split `text` into sentences, add each to `passage`, and return `passage`.

    A passage is a block or field, cut up to search for lost text. Markup such as a bullet is
    skipped, but a callout's or footnote's marker is added as "syntax".
    """
    for top in sentence_tree(text, wrapped=is_wrapped(text)).children:
        for node in (top, *top.children):
            if node.traits.kind != "marker":
                passage.add(node.text, "sentence")
            elif "[!" in node.text or "[^" in node.text:
                passage.add(node.text, "syntax")
    return passage


def missing_from(pieces: list[PassagePiece], others: list[PassagePiece]) -> list[PassagePiece]:
    """Return the sentences or lines in `pieces` that have no match with the same words in `others`.

    Each of `others` can match only once, so a lost duplicate is returned too.
    """
    return unpaired(pieces, others, attrgetter("words"))
