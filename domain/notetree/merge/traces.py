"""The parts of the check that follow single blocks from the inputs to the result."""

from collections import Counter
from typing import NamedTuple

from notetree.markdown.model import BlockKind, Note
from notetree.text.words import Shingles, best_pairs, likeness, shingles
from notetree.threeway import Sides

_ITEMS = (BlockKind.ITEM, BlockKind.TASK)
# Likeness at which a new block is a vanished one, edited; and below which it surely is not.
_SAME_BLOCK, _UNRELATED = 0.6, 0.2


class Place(NamedTuple):
    depth: int
    parent: str | None


def places(note: Note) -> dict[str, Place]:
    """Each heading, item and paragraph that stands once in the note, by its text."""
    found: list[tuple[str, Place]] = []
    for section in note.walk():
        if section.level:
            parent = section.heading_path[-2:-1]
            found.append((section.heading, Place(-section.level, parent[0] if parent else None)))
        above: dict[int, str] = {}
        for block in section.blocks:
            if block.kind in (*_ITEMS, BlockKind.PARAGRAPH):
                text = " ".join(block.text.lstrip("> \t").split())
                is_item = block.kind in _ITEMS
                found.append((text, Place(block.depth, above.get(block.depth - is_item))))
                above |= {block.depth: text} if is_item else {}
    counts = Counter(text for text, _ in found)
    return {text: place for text, place in found if counts[text] == 1}


def is_misparented(inputs: Sides[dict[str, Place]], merged: dict[str, Place]) -> bool:
    """Whether one side indented or re-levelled something, and it is not under what it chose."""
    base = inputs.base
    for side, other in (inputs[1:], inputs[:0:-1]):
        for text, (depth, chosen) in side.items():
            if text in base and text in merged and depth != base[text].depth and chosen:
                parent = merged[text].parent
                # The chosen parent may only have been reworded.
                reworded = chosen not in merged and parent is not None and parent not in base
                if parent != chosen and not reworded and other.get(text) == base[text]:
                    return True
    return False


def strays(inputs: Sides[dict[str, Place]], merged: dict[str, Place]) -> tuple[bool, bool]:
    """Follow the blocks that neither side kept as they were.

    Returns whether one lives on, edited, though the other side deleted it; and whether one does so
    twice. A block that is moved and edited gets past a merge that works place by place.
    """
    base, ours, theirs = inputs
    gone = [shingles(t) for t, p in base.items() if p.depth >= 0 and not (t in ours or t in theirs)]
    if not gone:
        return False, False
    (in_ours, near_ours), (in_theirs, near_theirs) = (
        _successors(gone, [text for text in side if text not in base]) for side in (ours, theirs)
    )
    revived = any(
        text in merged and k not in near_other and text not in other
        for found, near_other, other in (
            (in_ours, near_theirs, theirs),
            (in_theirs, near_ours, ours),
        )
        for k, text in found.items()
    )
    doubled = any(
        in_ours[k] in merged and in_theirs[k] in merged
        for k in in_ours.keys() & in_theirs.keys()
        if in_ours[k] not in theirs and in_theirs[k] not in ours
    )
    return revived, doubled


def _successors(gone: list[Shingles], texts: list[str]) -> tuple[dict[int, str], set[int]]:
    """What each vanished block became; and which of them may have become anything at all."""
    new = [shingles(text) for text in texts]
    pairs = best_pairs(gone, new, lambda i, j: likeness(gone[i], new[j]))
    anywhere = frozenset().union(*new)
    return (
        {i: texts[j] for i, j in pairs if likeness(gone[i], new[j]) >= _SAME_BLOCK},
        {i for i, words in enumerate(gone) if len(words & anywhere) > _UNRELATED * len(words)},
    )
