"""Merge several notes as one tree, so that a move between two notes is a move like any other.

The tree has two levels of artificial nodes above the notes:

    forest         the root
      frame        one for each note, in every version, so that no text drifts between notes
        note       the note's own root, which is missing on a side that deleted the note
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

# The levels of the artificial nodes, which are above a note's root at level 0.
_FOREST, _FRAME = -2, -1


def frame_of(note: Note | None) -> TextNode:
    """Return the tree of `note` under an artificial parent node, which is childless for None.

    When several notes are merged as one tree, that parent keeps the note's position even on a side
    that deleted the note.
    """
    return _holder(_FRAME, [tree_of(note.root)] if note else [])


def forest_of(frames: Sequence[TextNode]) -> TextNode:
    """Return an artificial root whose children are `frames`, the top nodes of several notes."""
    return _holder(_FOREST, list(frames))


def _holder(level: int, children: list[TextNode]) -> TextNode:
    """Return an artificial section node at `level` that has no text, only `children`."""
    return TextNode("", Traits("section"), children=children, level=level, kind=BlockKind.HEADING)


def merge_together(
    notes: Sequence[Sides[Note]],
    ours: Matching[TextNode],
    theirs: Matching[TextNode],
    rules: Rules,
    renamed: Container[int],
) -> list[list[Piece]] | None:
    """Merge several notes between which text was moved, and return each note's texts and conflicts.

    The notes are treated as one tree. `ours` and `theirs` pair the base's nodes in it with that
    side's. `renamed` has the indexes in `notes` of the notes that one side renamed and the other
    deleted. Return None if the result fails the check for lost, doubled or misplaced text.
    """
    slots = place_nodes(ours, theirs)
    fit_to_places(slots)
    starts = [k for k, slot in enumerate(slots) if (n := slot.nodes[BASE]) and n.level == _FRAME]
    results, bodies, superseded = [], [], []
    for number, (start, end) in enumerate(pairwise([*starts, len(slots)])):
        note, note_slots = notes[number], slots[start + 1 : end]
        frames = [*filter(None, slots[start].nodes)]
        blocks = BlockMerger(rules, has_base=bool(note.base.root.text.strip()))
        last_nodes = Sides(*([*walk(frame)][-1] for frame in frames))
        head = merge_frontmatter(Sides(*(version.frontmatter for version in note)), rules).pieces
        body = join_decisions(decide(note_slots, blocks), last_nodes)
        result = head + body
        is_deleted = not all(frame.children for frame in frames)
        has_remains = any(join_pieces(result, side).strip() for side in SIDES)
        if is_deleted and (has_remains or number in renamed):
            # One conflict holds the frontmatter and all unmoved text, so that keeping the note
            # keeps both. A body that is in conflict has all of its unmoved text already.
            if is_clean(body):
                body = join_decisions([dispute_deletion(note_slots)], last_nodes)
            whole = (note[side].frontmatter.text + join_pieces(body, side) for side in range(3))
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
        or any(_is_unsound_alone(*pair, rules) for pair in zip(notes, results, strict=True))
        or (all(map(is_clean, results)) and _rebinds_a_label(notes, results))
    )
    return None if is_faulty else results


def _in_a_row(bodies: Sequence[Sequence[Piece]]) -> Iterator[Piece]:
    """Chain the merged `bodies` of several notes, so that they read as one note.

    Yield each body's texts and conflicts after a dummy heading, such as `# notetree0`.
    """
    for number, body in enumerate(bodies):
        yield f"\n# notetree{number}\n\n"
        yield from body


def _is_unsound_alone(versions: Sides[Note], pieces: list[Piece], rules: Rules) -> bool:
    """Return whether `pieces`, the merge of one note's three `versions`, has one of these faults.

    - A footnote or link label is defined more often than on either side.
    - A `^block-id` is newly repeated.
    - The frontmatter is invalid, or has a value where neither side put it.

    If the merge has conflicts, only the labels are checked.
    """
    merged = parse_note(join_pieces(pieces))
    frontmatters = Sides(*(note.frontmatter for note in versions))
    if is_clean(pieces) and has_misplaced_value(frontmatters, merged.frontmatter, rules):
        return True
    ours, theirs = (_labels(versions[side]) for side in SIDES)
    # An id may have come along with its block, but not to a note that has it already.
    ids, had = _block_ids(merged), _block_ids(versions.ours) | _block_ids(versions.theirs)
    is_doubled = is_clean(pieces) and any(ids[block_id] > max(had[block_id], 1) for block_id in ids)
    return is_doubled or bool(_labels(merged) - (ours | theirs))


def _rebinds_a_label(notes: Sequence[Sides[Note]], results: Sequence[list[Piece]]) -> bool:
    """Return whether a merge moved a reference like `[^1]` to a note that defines it differently.

    Footnote and link labels are local to a note. This happens if one side adds a reference to text
    that the other side moves to another note. A missing definition counts as different. `results`
    has the merged text of each of `notes`.
    """
    left, found = defaultdict[str, set[str | None]](set), defaultdict[str, set[str | None]](set)
    for versions, pieces in zip(notes, results, strict=True):
        merged = parse_note(join_pieces(pieces))
        # How many more citations of each label the note has than the two sides' own edits explain.
        surplus = _uses(merged) + _uses(versions.base)
        surplus.subtract(_uses(versions.ours) + _uses(versions.theirs))
        ours, theirs, now = (dict(_definitions(note)) for note in (*versions[1:], merged))
        for label in -surplus:
            left[label] |= {side[label] for side in (ours, theirs) if label in side}
        for label in +surplus:
            found[label].add(now.get(label))
    return any(left[label] and not found[label] <= left[label] for label in found)


def _uses(note: Note) -> Counter[str]:
    """Count the possible references to footnotes and link definitions in a note's body, by label.

    Any text in square brackets counts, like `[^1]` or `[docs]`, since another note may define it. A
    definition's own `[label]:` does not.
    """
    return Counter(label_of(f"{use}:") for use in re.findall(r"\[[^][]+\](?!:)", note.root.text))


def _block_ids(note: Note) -> Counter[str]:
    """Count the `^block-id`s in a note's body, in lower case."""
    anchors = NoteScan(note.root.text, OBSIDIAN).anchors
    return Counter(anchor.name.lower() for anchor in anchors if anchor.name.startswith("^"))


def _labels(note: Note) -> Counter[str]:
    """Count how often `note` defines each footnote or link label."""
    return Counter(label for label, _ in _definitions(note))


def _definitions(note: Note) -> Iterator[tuple[str, str]]:
    """Yield (label, whole text) for each footnote and link definition in `note`."""
    blocks = (block for section in note.walk() for block in section.blocks)
    return (
        (label_of(found.text), found.text.strip()) for found in blocks if found.kind in DEFINITIONS
    )
