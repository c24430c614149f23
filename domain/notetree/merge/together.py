"""Merge several notes as one tree, so that a move between two is a move like any other.

(forest)
  (frame)        one for each note. It is always there, so no text can drift across it
    (note)       the preamble, which a side that deleted the note lacks
      ## Plan
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise

from notetree.markdown.dialects import OBSIDIAN
from notetree.markdown.model import BlockKind, Note
from notetree.markdown.parse import parse_note
from notetree.markdown.scan import NoteScan
from notetree.markdown.tree import DEFINITIONS, TextNode, label_of, tree_of
from notetree.merge.blocks import BlockMerger
from notetree.merge.check import MergeCheck
from notetree.merge.decide import decide, dispute_deleted_text, dispute_deletion
from notetree.merge.frontmatter import has_misplaced_value, merge_frontmatter
from notetree.merge.placement import place_nodes
from notetree.merge.write import fit_to_places, join_decisions
from notetree.records.rules import Rules
from notetree.threeway import Piece, Sides, is_clean, join_pieces
from notetree.tree.node import BASE, SIDES, Matching, Traits, walk

_FOREST, _FRAME = -2, -1


def frame_of(note: Note | None) -> TextNode:
    return _holder(_FRAME, [tree_of(note.root)] if note else [])


def forest_of(frames: Sequence[TextNode]) -> TextNode:
    return _holder(_FOREST, list(frames))


def _holder(level: int, children: list[TextNode]) -> TextNode:
    return TextNode("", Traits("section"), children=children, level=level, kind=BlockKind.HEADING)


def merge_together(
    notes: Sequence[Sides[Note]],
    ours: Matching[TextNode],
    theirs: Matching[TextNode],
    rules: Rules,
    renamed: Container[int],
) -> list[list[Piece]] | None:
    """Return the pieces of each note, or None if they fail the check.

    `ours` and `theirs` match the base's forest to each side's. `renamed` holds the indexes in
    `notes` of those that one side renamed and the other deleted.
    """
    slots = place_nodes(ours, theirs)
    fit_to_places(slots)
    starts = [k for k, slot in enumerate(slots) if (n := slot.nodes[BASE]) and n.level == _FRAME]
    results, bodies, superseded = [], [], []
    for number, (start, end) in enumerate(pairwise([*starts, len(slots)])):
        note, own = notes[number], slots[start + 1 : end]
        frames = [*filter(None, slots[start].nodes)]
        blocks = BlockMerger(rules, has_base=bool(note.base.root.text.strip()))
        last_nodes = Sides(*([*walk(frame)][-1] for frame in frames))
        head = merge_frontmatter(Sides(*(one.frontmatter for one in note)), rules).pieces
        body = join_decisions(decide(own, blocks), last_nodes)
        result = head + body
        is_deleted = not all(frame.children for frame in frames)
        has_remains = any(join_pieces(result, side).strip() for side in SIDES)
        if is_deleted and (has_remains or number in renamed):
            # One conflict holds the frontmatter and all unmoved text, so that keeping the note
            # keeps both. A body that is in conflict has all of its unmoved text already.
            body = join_decisions([dispute_deletion(own)], last_nodes) if is_clean(body) else body
            whole = (
                one.frontmatter.text + join_pieces(body, side) for side, one in enumerate(note)
            )
            result = dispute_deleted_text(Sides(*whole))
        results.append(result)
        bodies.append(body)
        superseded += blocks.superseded

    # The check sees the bodies as one long note, in which it knows each block's parent.
    texts = ([[note.root.text] for note in versions] for versions in zip(*notes, strict=True))
    inputs = Sides(*(parse_note(join_pieces(_in_a_row(side))) for side in texts))
    check = MergeCheck(inputs, Sides(*(tree_of(note.root) for note in inputs)), rules)
    check.excuse("\n".join(superseded))
    is_faulty = (
        check.fault([*_in_a_row(bodies)])
        or any(_is_unsound_alone(*one, rules) for one in zip(notes, results, strict=True))
        or (all(map(is_clean, results)) and _rebinds_a_label(notes, results))
    )
    return None if is_faulty else results


def _in_a_row(bodies: Sequence[Sequence[Piece]]) -> Iterator[Piece]:
    for number, body in enumerate(bodies):
        yield f"\n# notetree{number}\n\n"
        yield from body


def _is_unsound_alone(versions: Sides[Note], pieces: list[Piece], rules: Rules) -> bool:
    """What holds for each note by itself: its frontmatter, and one definition for a label."""
    merged = parse_note(join_pieces(pieces))
    frontmatters = Sides(*(note.frontmatter for note in versions))
    if is_clean(pieces) and has_misplaced_value(frontmatters, merged.frontmatter, rules):
        return True
    ours, theirs = (_labels(versions[side]) for side in SIDES)
    # An id may have come along with its block, but not to a note that has it already.
    ids, had = _block_ids(merged), _block_ids(versions.ours) | _block_ids(versions.theirs)
    is_doubled = is_clean(pieces) and any(ids[one] > max(had[one], 1) for one in ids)
    return is_doubled or bool(_labels(merged) - (ours | theirs))


def _rebinds_a_label(notes: Sequence[Sides[Note]], results: Sequence[list[Piece]]) -> bool:
    """Labels belong to their note. A use that one side added, and the other side's move carried
    to another note, must find the same definition there."""
    left, found = defaultdict[str, set[str | None]](set), defaultdict[str, set[str | None]](set)
    for versions, pieces in zip(notes, results, strict=True):
        merged = parse_note(join_pieces(pieces))
        # How many more uses it has than the two sides' own edits account for.
        surplus = _uses(merged) + _uses(versions.base)
        surplus.subtract(_uses(versions.ours) + _uses(versions.theirs))
        ours, theirs, now = (dict(_definitions(one)) for one in (*versions[1:], merged))
        for label in -surplus:
            left[label] |= {side[label] for side in (ours, theirs) if label in side}
        for label in +surplus:
            found[label].add(now.get(label))
    return any(left[label] and not found[label] <= left[label] for label in found)


def _uses(note: Note) -> Counter[str]:
    """Of anything in brackets, since what is no label in one note may be one in another."""
    return Counter(label_of(f"{one}:") for one in re.findall(r"\[[^][]+\](?!:)", note.root.text))


def _block_ids(note: Note) -> Counter[str]:
    anchors = NoteScan(note.root.text, OBSIDIAN).anchors
    return Counter(one.name.lower() for one in anchors if one.name.startswith("^"))


def _labels(note: Note) -> Counter[str]:
    return Counter(label for label, _ in _definitions(note))


def _definitions(note: Note) -> Iterator[tuple[str, str]]:
    blocks = (block for section in note.walk() for block in section.blocks)
    return ((label_of(one.text), one.text.strip()) for one in blocks if one.kind in DEFINITIONS)
