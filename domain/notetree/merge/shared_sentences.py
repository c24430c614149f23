"""Keep both sides of a conflict in one paragraph or item, without repeating shared sentences.

ours:   We keep hens. Buy ash. They sleep.
theirs: We keep hens. Buy elm. They sleep.      -> We keep hens. Buy ash. Buy elm. They sleep.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from notetree.errors import InputError
from notetree.limits import check_merge_work
from notetree.markdown.conventions import attribute_lines, split_block
from notetree.markdown.model import BlockKind
from notetree.markdown.parse import parse_note
from notetree.markdown.sentences import is_wrapped, sentence_tree
from notetree.text.align import equal_pairs
from notetree.text.lines import split_lines, usual_ending, with_lf
from notetree.threeway import Conflict, Piece, join_pieces
from notetree.tree.node import SIDES

_RUNNING_TEXT = (
    *(BlockKind.PARAGRAPH, BlockKind.ITEM, BlockKind.TASK),
    *(BlockKind.QUOTE, BlockKind.CALLOUT),
)
# Matches text that must not be joined by sentences: a table row, a callout's title, and a field or
# a flashcard, which has one value on each line.
_NO_SENTENCES = r"(?m)^[ \t>]*+(?:\||\[!)|::"
_ENDS_IN_STOP = r"[.!?…؟।。！？](?:[\"'”’)\]*_」』）]|\[\^[^\]\s]+\])*+\Z"
_PAIRED_SIGNS = ("**", "*", "__", "==", "~~", "%%", "`", '"')
_BRACKETS = ("()", "[]", "“”", ("<!--", "-->"))


class _Sentence(NamedTuple):
    """One sentence of a block, with the white space before it."""

    gap_before: str
    text: str


def joined_conflicts(pieces: Sequence[Piece]) -> dict[int, str]:
    """Combine both sides of each conflict within one paragraph or item into a single block.

    Return a map from the conflict's index in `pieces` to the combined text, in which shared
    sentences appear once. Conflicts that cannot be combined safely are left out.
    """
    joined = {
        k: text
        for k, piece in enumerate(pieces)
        if isinstance(piece, Conflict) and (text := _joined(piece.ours, piece.theirs))
    }
    if not joined:
        return joined
    # A conflict's own lines do not show whether they are in code or a table, so the whole note is
    # parsed.
    for side in SIDES:
        texts = [join_pieces([piece], side) for piece in pieces]
        offsets = [*accumulate(map(len, texts), initial=0)]
        blocks = [*_running_text("".join(texts))]
        for k in [*joined]:
            first = offsets[k + 1] - len(texts[k].lstrip())
            last = offsets[k] + len(texts[k].rstrip()) - 1
            if not any(first in block and last in block for block in blocks):
                del joined[k]
    return joined


def _running_text(text: str) -> Iterator[range]:
    """Yield the character range of each paragraph, list item, quote and callout in the note `text`.

    Yield nothing if the note is too large or too complex to parse.
    """
    try:
        check_merge_work(text)
        note = parse_note(text)
    except InputError:
        return
    offset = len(note.bom) + len(note.frontmatter.text)
    for section in note.walk():
        offset += len(section.heading_source)
        for block in section.blocks:
            if block.kind in _RUNNING_TEXT:
                yield range(offset, offset + len(block.text))
            offset += len(block.text)


def _joined(ours: str, theirs: str) -> str | None:
    """Combine two versions of a block so that the lines and sentences that they share appear once.

    Return None if that is not safe, as when they share nothing, start with different bullets, or
    have a table row. The caller then keeps both versions whole.
    """
    ending, ours, theirs = usual_ending(ours), with_lf(ours), with_lf(theirs)
    both = f"{ours}\n{theirs}"
    if not (ours.strip() and theirs.strip()) or re.search(_NO_SENTENCES, both):
        return None
    if any(attribute for _, attribute in attribute_lines(both)):
        return None
    our_lines, their_lines = (split_lines(text.strip("\n") + "\n") for text in (ours, theirs))
    if _opening(our_lines[0]) != _opening(their_lines[0]):
        return None
    stretches = []
    shares_a_line = not set(our_lines).isdisjoint(their_lines)
    for our_run, their_run, shared in _aligned(our_lines, their_lines):
        our_text, their_text = "".join(our_lines[our_run]), "".join(their_lines[their_run])
        # The two first lines of an item must be joined, or the lines below would belong to only the
        # second.
        is_marked = bool(split_block(our_text).marker)
        text = _by_sentences(our_text, their_text, must_share=not (is_marked and shares_a_line))
        if text is None and (is_marked or not shares_a_line):
            return None
        stretches += [text or our_text + their_text, *our_lines[shared]]
    lead = "\n" * max(len(text) - len(text.lstrip("\n")) for text in (ours, theirs))
    trail = "\n" * max(len(text) - len(text.rstrip("\n")) for text in (ours, theirs))
    return (lead + "".join(stretches).rstrip("\n") + trail).replace("\n", ending)


def _opening(line: str) -> tuple[str, str, str]:
    """Return the indent, list bullet and checkbox that start `line`, with "" for any it lacks."""
    parts = split_block(line)
    return parts.indent, parts.marker, parts.state


def _aligned(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[slice, slice, slice]]:
    """Align two sequences, and yield (only in ours, only in theirs, next shared element) as slices.

    The first and third slice index `ours`, and the second indexes `theirs`. In the last result, the
    shared slice is empty.
    """
    i = j = 0
    for a, b in (*equal_pairs(ours, theirs), (len(ours), len(theirs))):
        yield slice(i, a), slice(j, b), slice(a, a + 1)
        i, j = a + 1, b + 1


def _by_sentences(ours: str, theirs: str, *, must_share: bool) -> str | None:
    """Combine two versions of a block's text so that each shared sentence appears once.

    Where they differ, our sentences go first. Return None if that is not safe, as when their
    bullets differ or a bracket would be left open. With `must_share`, return None too if they share
    no complete sentence.
    """
    parts, other_parts = split_block(ours), split_block(theirs)
    if not (ours and theirs) or parts._replace(words="") != other_parts._replace(words=""):
        return None
    our_sentences, their_sentences = _sentences(parts.words), _sentences(other_parts.words)
    keys = [
        [" ".join(part.text.split()) for part in side] for side in (our_sentences, their_sentences)
    ]
    kept: list[_Sentence] = []
    shares = False
    for our_run, their_run, shared in _aligned(*keys):
        if not all(map(_is_balanced, (our_sentences[our_run], their_sentences[their_run]))):
            return None
        kept += [*our_sentences[our_run], *their_sentences[their_run], *our_sentences[shared]]
        shares = shares or any(
            re.search(_ENDS_IN_STOP, part.text) for part in our_sentences[shared]
        )
    if not (our_sentences and their_sentences) or (must_share and not shares):
        return None
    words = kept[0].text
    for before, sentence in pairwise(kept):
        gap, text = sentence
        if "\n" not in gap and not re.search(_ENDS_IN_STOP, before.text):
            # Without a full stop, only a new line tells the two apart.
            if parts.marker or not text[0].isalpha():
                return None
            gap = "\n" + parts.indent
        if not gap and before.text[-1] not in "。！？":
            gap = " "
        words += gap + text
    trail = max((side.words[len(side.words.rstrip()) :] for side in (parts, other_parts)), key=len)
    return parts._replace(words=words + trail).text


def _sentences(text: str) -> list[_Sentence]:
    """Split `text` into its sentences, each with the white space before it."""
    nodes = sentence_tree(text.strip(), wrapped=is_wrapped(text)).children
    gaps = ["", *(node.gap_after for node in nodes)]
    return [_Sentence(gap, node.text) for gap, node in zip(gaps, nodes, strict=False)]


def _is_balanced(sentences: Sequence[_Sentence]) -> bool:
    """Return whether the brackets, quotes and emphasis marks in `sentences` pair up, by count."""
    text = " ".join(sentence.text for sentence in sentences)
    is_closed = all(text.count(pair[0]) == text.count(pair[1]) for pair in _BRACKETS)
    return is_closed and not any(text.count(sign) % 2 for sign in _PAIRED_SIGNS)
