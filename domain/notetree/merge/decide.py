"""Decide the merged text for each slot, once the order of the slots is known.

A slot is one node of the result with its base, our and their version. The nodes are a note's
blocks, or the lines or sentences of one block.

A node that all three versions have is merged by itself. Between two such nodes lies a stretch of
deletions and additions. Those are all applied, unless the two sides' changes interfere with each
other. Then the stretch is merged as one text, which mostly gives a conflict.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from operator import or_
from typing import Protocol

from notetree.markdown.conventions import gist, split_block
from notetree.markdown.tree import PROSE, VERBATIM, TextNode
from notetree.merge.lines import small_conflict
from notetree.merge.node_roles import is_placeholder_node
from notetree.merge.wording import differ_only_in_layout
from notetree.merge.write import Run, TextDecision, texts_of
from notetree.text.words import overlap, shingles, tokens
from notetree.threeway import (
    DISPUTE_REASONS,
    Conflict,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    is_clean,
    with_location,
)
from notetree.tree.arrange import Slot
from notetree.tree.matcher import RELATED_BLOCKS, SIMILAR
from notetree.tree.node import BASE, OURS, SIDE_AND_OTHER, SIDES, THEIRS, HeadingPath, other_side

_Slots = Sequence[Slot[TextNode]]
# A line of fewer words can occur in two unrelated blocks by chance.
_DISTINCTIVE_WORDS = 3


class NodeMerger(Protocol):
    """The interface for merging one kind of node: blocks, sentences or lines of code."""

    def merge_node(self, base: TextNode | None, ours: TextNode, theirs: TextNode) -> list[Piece]:
        """Merge the three versions of one node's text.

        `base` is None if both sides added the node.
        """

    def merge_stretch(self, runs: Sides[Run]) -> list[Piece]:
        """Merge the base's, our and their list of adjacent nodes, each taken as one text.

        This is used where the sides' deletions and additions cannot be applied one by one.
        """

    def stands_alone(self, node: TextNode) -> bool:
        """Return whether `node` is independent of its neighbours.

        If it is, both sides' insertions at its position are kept, and otherwise they conflict. Any
        block is independent, a sentence only if it has a line to itself, and a line of code never.
        """


def decide(slots: _Slots, merger: NodeMerger) -> Iterator[TextDecision]:
    """Yield the merged text or the conflict for each node, or run of nodes, in `slots`.

    Each slot holds the base, our and their version of one node. `merger` combines their texts.
    """
    # Skip the slot that marks a disputed node's position in the base, since it has no text.
    placed = (slot for slot in slots if not slot.dispute or any(slot.nodes[OURS:]))
    for is_kept, group in groupby(placed, key=lambda slot: None not in slot.nodes):
        run = list(group)
        if is_kept:
            yield from (_decide_slot(slot, merger) for slot in run)
        else:
            yield from _decide_stretch(run, merger)


def dispute_deletion(slots: _Slots) -> TextDecision:
    """Return one conflict between a side that deleted all the nodes and a side that still has them.

    Each of `slots` holds the base, our and their version of one node. There is no conflict if the
    remaining text is blank.
    """
    runs = _runs(slots)
    return TextDecision(with_location(dispute_deleted_text(texts_of(runs)), _path(slots)), runs)


def dispute_deleted_text(texts: Sides[str]) -> list[Piece]:
    """Return the merge output for text that one side deleted and the other changed: a conflict.

    Return an empty list if our and their `texts` are both blank.
    """
    has_text = texts.ours.strip() or texts.theirs.strip()
    return small_conflict(texts, Reason.DELETED_AND_CHANGED) if has_text else []


def _decide_slot(slot: Slot[TextNode], merger: NodeMerger) -> TextDecision:
    """Return one node's merged text or conflict, or its text as it is if only one side has it.

    `slot` holds the node's base, our and their version, and `merger` combines their texts.
    """
    base, ours, theirs = slot.nodes
    runs = _runs([slot])
    if not (ours and theirs):
        return TextDecision([node.source for node in (ours, theirs) if node], runs)
    pieces = merger.merge_node(base, ours, theirs)
    if ours.is_section and not base:
        pieces.append(Resolution(Rule.SHARED_HEADING))
    elif ours.is_section and _is_moved_and_edited(slot):
        pieces.append(Resolution(Rule.FOLLOWED_SECTION))
    return TextDecision(with_location(pieces, ours.heading_path), runs)


def _decide_stretch(slots: _Slots, merger: NodeMerger) -> list[TextDecision]:
    """Return the merged texts and conflicts for a stretch of added, deleted or moved nodes.

    Each of `slots` holds the base, our and their version of one node. The changes are applied one
    by one if they do not interfere. Otherwise the stretch is split into independent groups, or is
    merged as one text, or is one conflict.
    """
    runs, path = _runs(slots), _path(slots)
    dispute = next((slot.dispute for slot in slots if slot.dispute), None)
    if not dispute and any(_is_fenced_in(slots, *sides) for sides in SIDE_AND_OTHER):
        conflict = small_conflict(texts_of(runs), Reason.MOVED_AND_CHANGED)
        return [TextDecision(with_location(conflict, path), runs)]
    if not _changes_interfere(slots, merger):
        decisions = list(_apply(slots, merger))
        # If two versions of an addition conflict, they may still merge below, with the deleted text
        # as their base.
        if dispute or not runs.base or all(is_clean(made.pieces) for made in decisions):
            return decisions
    elif len(parts := _separate_parts(slots, merger)) > 1:
        return [decision for part in parts for decision in _decide_stretch(part, merger)]
    if dispute:
        pieces = small_conflict(texts_of(runs), DISPUTE_REASONS[dispute])
    elif _replaces_an_edit(slots):
        pieces = small_conflict(texts_of(runs), Reason.DELETED_AND_CHANGED)
    else:
        pieces = merger.merge_stretch(runs)
    return [TextDecision(with_location(pieces, path), runs)]


def _apply(slots: _Slots, merger: NodeMerger) -> Iterator[TextDecision]:
    """Yield the merged text of adjacent nodes that the sides added or deleted independently.

    Each of `slots` holds the base, our and their version of one node. Added nodes are kept and
    deleted ones are dropped, but a node whose position the sides disagree on becomes a conflict. If
    both sides added nodes, or deleted the same one, an extra item without text says so for the
    merge's report.
    """
    for dispute, group in groupby(slots, key=lambda slot: slot.dispute):
        run = list(group)
        if dispute:
            yield from _decide_dispute(run, DISPUTE_REASONS[dispute])
        else:
            yield from (_decide_slot(slot, merger) for slot in run if not slot.nodes[BASE])
    if all(_added_by(side, slots) for side in (OURS, THEIRS)):
        yield TextDecision([Resolution(Rule.BOTH_INSERTED, _path(slots))], Sides((), (), ()))
    if any(not any(slot.nodes[OURS:]) for slot in slots):
        yield TextDecision([Resolution(Rule.SAME_CHANGE, _path(slots))], Sides((), (), ()))


def _decide_dispute(slots: _Slots, reason: Reason) -> Iterator[TextDecision]:
    """Yield two items: a conflict between our and their text of some nodes, and the text after it.

    Each of `slots` holds the base, our and their version of one node. If both sides end with the
    same nodes from the base, those form the second item, which is otherwise empty. If the sides
    agree before that too, the first item is plain text instead of a conflict.
    """
    _, ours, theirs = _runs(slots)
    old = {node for slot in slots if slot.is_old for node in slot.nodes}
    endings = zip(reversed(ours), reversed(theirs), strict=False)
    size = len(
        [*takewhile(lambda pair: pair[0] in old and pair[0].source == pair[1].source, endings)]
    )
    differing = Sides[Run]((), ours[: len(ours) - size], theirs[: len(theirs) - size])
    ending = Sides[Run]((), ours[len(ours) - size :], theirs[len(theirs) - size :])
    texts = texts_of(differing)
    # Both sides may have ended up with the same text here through different edits.
    is_same = texts.ours == texts.theirs
    yield TextDecision(
        [texts.ours if is_same else Conflict(reason, *texts, _path(slots))], differing
    )
    yield TextDecision([texts_of(ending).ours], ending)


def _separate_parts(slots: _Slots, merger: NodeMerger) -> list[_Slots]:
    """Split adjacent changed nodes into subtrees that can each merge or conflict on their own.

    Each of `slots` holds the base, our and their version of one node. Say one side deleted two list
    items and the other side edited one of them: after the split, only the edited item conflicts.
    Return `[slots]`, unsplit, if the changes may depend on each other, as in code.
    """
    contested = (slot for slot in slots if slot.dispute or _loses_an_edit(slot))
    deleters = {side for slot in contested for side in SIDES if not slot.nodes[side]}
    # A side's addition may be a rewrite of the text that it deleted.
    may_be_replaced = any(
        slot.nodes[side] and not (slot.nodes[BASE] or slot.dispute)
        for slot in slots
        for side in deleters
    )
    nodes = (node for run in _runs(slots) for node in run)
    is_code = any(node.kind in VERBATIM and not merger.stands_alone(node) for node in nodes)
    if may_be_replaced or is_code or _additions_interfere(slots, merger):
        return [slots]
    parts: list[list[Slot[TextNode]]] = []
    inside = set(slots)
    for slot in slots:
        if parts and (slot.parent in inside or (slot.dispute and parts[-1][-1].dispute)):
            parts[-1].append(slot)
        else:
            parts.append([slot])
    return [*parts]


def _changes_interfere(slots: _Slots, merger: NodeMerger) -> bool:
    """Return whether the sides' deletions and additions of adjacent nodes cannot all be applied.

    Each of `slots` holds the base, our and their version of one node. The answer is True if:
     - one side deleted a node that the other side edited,
     - a deleted node is the parent of a node whose position is in conflict, or
     - one side's additions cannot safely be combined with the other side's changes.
    """
    old = [slot for slot in slots if slot.nodes[BASE]]
    if any(map(_loses_an_edit, old)):
        return True
    # A disputed node needs its parent, so a deleted parent goes inside the markers with it.
    if not {slot.parent for slot in slots if slot.dispute}.isdisjoint(old):
        return True
    return _additions_interfere(slots, merger)


def _additions_interfere(slots: _Slots, merger: NodeMerger) -> bool:
    """Return whether a node that one side added cannot safely be merged with the other's changes.

    Each of `slots` holds the base, our and their version of one node. The main cases are:
     - the added node may be a rewrite of text that both sides removed,
     - it repeats or clashes with what the other side added, or
     - it is prose, and the other side removed its neighbours.
    """
    return (
        _is_rewritten_twice(slots, merger)
        or _is_cut_differently(slots)
        or _have_clashing_insertions(slots, merger)
        or any(_loses_context(slots, side, other) for side, other in SIDE_AND_OTHER)
    )


def _have_clashing_insertions(slots: _Slots, merger: NodeMerger) -> bool:
    """Return whether both sides inserted nodes at one position that cannot both be kept.

    That is so if `merger` says that one of them depends on its neighbours, as a line of code does.
    Each of `slots` holds the base, our and their version of one node.
    """
    for _, group in groupby(slots, key=lambda slot: slot.is_shared_addition or slot.nodes[BASE]):
        place = list(group)
        ours, theirs = _added_by(OURS, place), _added_by(THEIRS, place)
        if ours and theirs and not all(map(merger.stands_alone, ours + theirs)):
            return True
    return False


def _loses_an_edit(slot: Slot[TextNode]) -> bool:
    """Return whether one side edited a node that the other side deleted.

    `slot` holds the node's base, our and their version, and at least one side must lack the node.
    Indenting the node is an edit, and changing its layout or bullet is not.
    """
    was, now = slot.nodes[BASE], slot.nodes[OURS] or slot.nodes[THEIRS]
    if not (was and now):
        return False
    before, after = (node.above + node.text.lstrip(" \t") for node in (was, now))
    if was.is_item and now.is_item:
        before, after = (n.above + split_block(n.text)._replace(marker="").text for n in (was, now))
    return _is_indented(slot) or not differ_only_in_layout(
        before, after, verbatim=was.kind in VERBATIM
    )


def _is_indented(slot: Slot[TextNode]) -> bool:
    """Return whether a side indented or outdented a node, giving it another depth and parent.

    `slot` holds the node's base, our and their version.
    """
    return bool(slot.reparented_by) and len({node.level for node in slot.nodes if node}) > 1


def _is_rewritten_twice(slots: _Slots, merger: NodeMerger) -> bool:
    """Return whether both sides removed the same old text, and an addition may be a rewrite of it.

    Such a rewrite clashes with what the other side did. Each of `slots` holds the base, our and
    their version of one node. If each side added something of its own, the answer is True. If only
    one did, its addition must resemble the old text or depend on its neighbours, as code does, and
    the sides must share no addition.
    """
    gone = [
        n
        for s in slots
        if (n := s.nodes[BASE]) and not any(s.nodes[OURS:]) and not is_placeholder_node(n)
    ]
    ours, theirs = _added_by(OURS, slots), _added_by(THEIRS, slots)
    if not (gone and (ours or theirs)):
        return False
    if any(slot.is_shared_addition for slot in slots):
        # Both sides wrote the same replacement. That is fine unless each also wrote something else.
        return bool(ours and theirs)
    # An addition that does not resemble the old text is no rewrite, and is simply kept:
    #   base: # Tides      ours: (deleted)      theirs: Start with the moon.      -> theirs
    new = ours + theirs
    return (
        bool(ours and theirs)
        or not all(map(merger.stands_alone, new))
        or any(_survive_in(gone, new, RELATED_BLOCKS))
    )


def _replaces_an_edit(slots: _Slots) -> bool:
    """Return whether one side deleted or wholly replaced a block that the other side edited.

    The two changes must then not be merged as texts, or a checkbox's tick would land on a different
    task. An edit that only removes words does not count. A replacement that resembles the block
    counts only if the other side indented or outdented the block. Each of `slots` holds the base,
    our and their version of one block.
    """
    for side, other in SIDE_AND_OTHER:
        edited = [
            slot
            for slot in slots
            if slot.nodes[other] and _loses_an_edit(slot) and not _is_only_shortened(slot, other)
        ]
        added = [node for slot in slots if not slot.nodes[BASE] and (node := slot.nodes[side])]
        before = _survive_in(_runs(edited).base, added, RELATED_BLOCKS)
        # Both sides may have rewritten the block in the same way. One shared new word is not enough
        # to show that, so the threshold is higher.
        after = _survive_in(_runs(edited)[other], added, SIMILAR)
        if any(map(_is_indented, edited)) or not all(map(or_, before, after)):
            return True
    return False


def _is_only_shortened(slot: Slot[TextNode], side: int) -> bool:
    """Return whether `side` only removed words from a node, keeping its parent and checkbox.

    `slot` holds the node's base, our and their version.
    """
    was, now = slot.nodes[BASE], slot.nodes[side]
    if not (was and now) or slot.reparented_by or was.state != now.state:
        return False
    return not Counter(tokens(now.source)) - Counter(tokens(was.source))


def _survive_in(old: Run, new: Run, share: float) -> Iterator[bool]:
    """Yield, for each node in `old`, whether enough of its text is found in the nodes `new`.

    Texts are compared as sets of words and word pairs. At least the fraction `share` of the smaller
    set must be in the other set. An old node without words gives True.
    """
    anywhere = frozenset().union(*(shingles(gist(node.body or node.heading)) for node in new))
    for node in old:
        node_shingles = shingles(gist(node.body or node.heading))
        yield not node_shingles or overlap(node_shingles, anywhere) >= share


def _is_cut_differently(slots: _Slots) -> bool:
    """Return whether both sides added the same text, one as a block and one inside a larger block.

    Keeping both additions would double that text. Each of `slots` holds the base, our and their
    version of one block.
    """
    for side, other in SIDE_AND_OTHER:
        their_lines = {
            "".join(line.split())
            for slot in slots
            if not slot.nodes[BASE] and (node := slot.nodes[other]) and node.kind in PROSE
            for line in node.body.split("\n")
            if len(line.split()) >= _DISTINCTIVE_WORDS and line.strip() != node.body.strip()
        }
        for k, slot in enumerate(slots):
            for node in _added_by(side, [slot]):
                if "".join(node.body.split()) in their_lines:
                    return True
                neighbours = slots[max(k - 1, 0) : k + 2]
                if any(_absorbed(near, node.heading, other) for near in neighbours):
                    return True
    return False


def _absorbed(slot: Slot[TextNode], text: str, side: int) -> bool:
    """Return whether both sides added one block, but `side` wrote `text` into it more often.

    `slot` holds each side's version of the block. True suggests that `side` has `text` inside this
    block, where the other side has it as a block of its own.
    """
    longer, shorter = slot.nodes[side], slot.nodes[other_side(side)]
    if not (text and slot.is_shared_addition and longer and shorter):
        return False
    return longer.heading.count(text) > shorter.heading.count(text)


def _loses_context(slots: _Slots, side: int, other: int) -> bool:
    """Return whether `side` inserted prose whose neighbours the `other` side removed.

    That is prose between two deleted blocks, or next to blocks that were rewritten. Items, rows and
    sections do not depend on their neighbours. Each of `slots` holds the base, our and their
    version of one block.

      base: A / B      side: A / New / B      other: (both deleted)      -> True
    """
    removed = [slot for slot in slots if slot.nodes[BASE] and not slot.nodes[other]]
    instead = _added_by(other, slots)
    is_rewritten = bool(removed and instead) and len(removed) + len(instead) > 2
    before: Slot[TextNode] | None = None
    has_insertion = False
    for slot in (*slots, None):
        if slot is None or slot.nodes[BASE]:
            lost = [
                bool(neighbour and neighbour.nodes[side] and not neighbour.nodes[other])
                for neighbour in (before, slot)
            ]
            if has_insertion and (all(lost) or (any(lost) and is_rewritten)):
                return True
            before, has_insertion = slot, False
        elif (node := slot.nodes[side]) and not slot.nodes[other] and not slot.dispute:
            is_carried = slot.parent is not None and not slot.parent.nodes[BASE]
            has_insertion |= not (is_carried or node.is_item or node.is_row or node.is_section)
    return False


def _is_fenced_in(slots: _Slots, side: int, other: int) -> bool:
    """Return whether `side` added a block among blocks that `other` made into code or a comment.

    A merge has no good place for the new block: inside the fence or comment it would be code or
    hidden, and below that it would lose its neighbours. Each of `slots` holds the base, our and
    their version of one block.
    """
    added = _added_by(other, slots)
    # With blank lines in it, a comment is several blocks.
    has_comment = any(node.is_comment for node in added)
    fences = (node for node in added if has_comment or node.kind in VERBATIM)
    fenced = {line.strip() for node in fences for line in node.text.split("\n")}
    side_nodes = [(slot, node) for slot in slots if (node := slot.nodes[side])]
    inside = [
        k
        for k, (slot, node) in enumerate(side_nodes)
        if slot.nodes[BASE] and node.text.partition("\n")[0].strip() in fenced
    ]
    between = side_nodes[inside[0] : inside[-1]] if inside else []
    return bool(_added_by(side, [slot for slot, _ in between]))


def _is_moved_and_edited(slot: Slot[TextNode]) -> bool:
    """Return whether one side moved or retitled a section, and the other side edited its body.

    `slot` holds the section's base, our and their version. Any change of the heading line, even of
    its level, counts as retitling.
    """
    base = slot.nodes[BASE]
    for side, other in SIDE_AND_OTHER:
        moved, edited = slot.nodes[side], slot.nodes[other]
        if not (base and moved and edited):
            continue
        is_moved = side in slot.moved_by or moved.raw.heading_source != base.raw.heading_source
        if is_moved and edited.raw.body.strip() != base.raw.body.strip():
            return True
    return False


def _added_by(side: int, slots: _Slots) -> list[TextNode]:
    """Return the nodes that `side` alone added, except those whose position is in conflict.

    Each of `slots` holds the base, our and their version of one node.
    """
    added = (slot for slot in slots if slot.nodes.count(None) == 2 and not slot.dispute)
    return [node for slot in added if (node := slot.nodes[side])]


def _runs(slots: _Slots) -> Sides[Run]:
    """Return the nodes in `slots` as one list each for base, ours and theirs.

    Each slot holds the three versions of one node, with None for a version that lacks it.
    """
    return Sides(*([node for slot in slots if (node := slot.nodes[side])] for side in range(3)))


def _path(slots: _Slots) -> HeadingPath:
    """Return the heading path of the first of some adjacent nodes, as our side has it.

    Each of `slots` holds the base, our and their version of one node. If our side has none of the
    nodes, theirs is used, and failing that the base.
    """
    runs = _runs(slots)
    return (runs.ours or runs.theirs or runs.base)[0].heading_path
