"""Decide what becomes of each slot of an arrangement, be it of blocks, of lines or of sentences.

A node that all three versions have is merged by itself. Between two such nodes lies a stretch of
deletions and additions. These all apply, unless they are tangled: then the stretch is merged as
one text, and mostly that is a conflict.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from operator import or_
from typing import Protocol

from notetree.markdown.conventions import gist, split_block
from notetree.markdown.tree import PROSE, VERBATIM, TextNode
from notetree.merge.lines import small_conflict
from notetree.merge.node_roles import is_unfilled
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
# A line of fewer words can stand in two unlike blocks by chance.
_TELLING_WORDS = 3


class NodeMerger(Protocol):
    """What the nodes are, and so how their texts are merged."""

    def merge_node(
        self, base: TextNode | None, ours: TextNode, theirs: TextNode
    ) -> list[Piece]: ...

    def merge_stretch(self, runs: Sides[Run]) -> list[Piece]: ...

    def stands_alone(self, node: TextNode) -> bool:
        """Whether it makes sense beside anything, as an item does and a line of code does not."""


def decide(slots: _Slots, grain: NodeMerger) -> Iterator[TextDecision]:
    # What is left of a disputed node in its old place has no text.
    placed = (slot for slot in slots if not slot.dispute or any(slot.nodes[OURS:]))
    for is_kept, group in groupby(placed, key=lambda slot: None not in slot.nodes):
        run = list(group)
        if is_kept:
            yield from (_decide_slot(slot, grain) for slot in run)
        else:
            yield from _decide_stretch(run, grain)


def dispute_deletion(slots: _Slots) -> TextDecision:
    """Make one conflict of these slots, which one side has deleted."""
    runs = _runs(slots)
    return TextDecision(with_location(dispute_deleted_text(texts_of(runs)), _path(slots)), runs)


def dispute_deleted_text(texts: Sides[str]) -> list[Piece]:
    """Return a conflict between a deletion and the other side's text, unless that is blank."""
    has_text = texts.ours.strip() or texts.theirs.strip()
    return small_conflict(texts, Reason.DELETED_AND_CHANGED) if has_text else []


def _decide_slot(slot: Slot[TextNode], grain: NodeMerger) -> TextDecision:
    base, ours, theirs = slot.nodes
    runs = _runs([slot])
    if not (ours and theirs):
        return TextDecision([node.source for node in (ours, theirs) if node], runs)
    pieces = grain.merge_node(base, ours, theirs)
    if ours.is_section and not base:
        pieces.append(Resolution(Rule.SHARED_HEADING))
    elif ours.is_section and _edit_follows(slot):
        pieces.append(Resolution(Rule.FOLLOWED_SECTION))
    return TextDecision(with_location(pieces, ours.heading_path), runs)


def _decide_stretch(slots: _Slots, grain: NodeMerger) -> list[TextDecision]:
    runs, path = _runs(slots), _path(slots)
    dispute = next((slot.dispute for slot in slots if slot.dispute), None)
    if not dispute and any(_is_fenced_in(slots, *sides) for sides in SIDE_AND_OTHER):
        conflict = small_conflict(texts_of(runs), Reason.MOVED_AND_CHANGED)
        return [TextDecision(with_location(conflict, path), runs)]
    if not _is_tangled(slots, grain):
        decisions = list(_apply(slots, grain))
        # Two versions of new text may yet be merged, given the old text that they replace.
        if dispute or not runs.base or all(is_clean(one.pieces) for one in decisions):
            return decisions
    elif len(parts := _separate_parts(slots, grain)) > 1:
        return [decision for part in parts for decision in _decide_stretch(part, grain)]
    if dispute:
        pieces = small_conflict(texts_of(runs), DISPUTE_REASONS[dispute])
    elif _replaces_an_edit(slots):
        pieces = small_conflict(texts_of(runs), Reason.DELETED_AND_CHANGED)
    else:
        pieces = grain.merge_stretch(runs)
    return [TextDecision(with_location(pieces, path), runs)]


def _apply(slots: _Slots, grain: NodeMerger) -> Iterator[TextDecision]:
    for dispute, group in groupby(slots, key=lambda slot: slot.dispute):
        run = list(group)
        if dispute:
            yield from _decide_dispute(run, DISPUTE_REASONS[dispute])
        else:
            yield from (_decide_slot(slot, grain) for slot in run if not slot.nodes[BASE])
    if all(_added_by(side, slots) for side in (OURS, THEIRS)):
        yield TextDecision([Resolution(Rule.BOTH_INSERTED, _path(slots))], Sides((), (), ()))
    if any(not any(slot.nodes[OURS:]) for slot in slots):
        yield TextDecision([Resolution(Rule.SAME_CHANGE, _path(slots))], Sides((), (), ()))


def _decide_dispute(slots: _Slots, reason: Reason) -> Iterator[TextDecision]:
    """Make a conflict of each side's version. Old text that both end with stays below it."""
    _, ours, theirs = _runs(slots)
    old = {node for slot in slots if slot.is_old for node in slot.nodes}
    endings = zip(reversed(ours), reversed(theirs), strict=False)
    size = len([*takewhile(lambda two: two[0] in old and two[0].source == two[1].source, endings)])
    own = Sides[Run]((), ours[: len(ours) - size], theirs[: len(theirs) - size])
    ending = Sides[Run]((), ours[len(ours) - size :], theirs[len(theirs) - size :])
    texts = texts_of(own)
    # Both sides may have put the same text here, by different ways.
    is_same = texts.ours == texts.theirs
    yield TextDecision([texts.ours if is_same else Conflict(reason, *texts, _path(slots))], own)
    yield TextDecision([texts_of(ending).ours], ending)


def _separate_parts(slots: _Slots, grain: NodeMerger) -> list[_Slots]:
    """Split a stretch into its top nodes with all below them, if it is tangled only within those.

    So where a side deleted two items and the other edited one, only that one is in dispute.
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
    is_code = any(node.kind in VERBATIM and not grain.stands_alone(node) for node in nodes)
    if may_be_replaced or is_code or _have_tangled_additions(slots, grain):
        return [slots]
    parts: list[list[Slot[TextNode]]] = []
    inside = set(slots)
    for slot in slots:
        if parts and (slot.parent in inside or (slot.dispute and parts[-1][-1].dispute)):
            parts[-1].append(slot)
        else:
            parts.append([slot])
    return [*parts]


def _is_tangled(slots: _Slots, grain: NodeMerger) -> bool:
    old = [slot for slot in slots if slot.nodes[BASE]]
    if any(map(_loses_an_edit, old)):
        return True
    # A disputed node needs its parent, so a deleted one goes inside the markers with it.
    if not {slot.parent for slot in slots if slot.dispute}.isdisjoint(old):
        return True
    return _have_tangled_additions(slots, grain)


def _have_tangled_additions(slots: _Slots, grain: NodeMerger) -> bool:
    return (
        _is_rewritten_twice(slots, grain)
        or _is_cut_differently(slots)
        or _have_rivals_at_one_place(slots, grain)
        or any(_loses_context(slots, side, other) for side, other in SIDE_AND_OTHER)
    )


def _have_rivals_at_one_place(slots: _Slots, grain: NodeMerger) -> bool:
    """Whether both sides put something at one place that cannot simply stand side by side."""
    for _, group in groupby(slots, key=lambda slot: slot.is_shared_addition or slot.nodes[BASE]):
        place = list(group)
        ours, theirs = _added_by(OURS, place), _added_by(THEIRS, place)
        if ours and theirs and not all(map(grain.stands_alone, ours + theirs)):
            return True
    return False


def _loses_an_edit(slot: Slot[TextNode]) -> bool:
    """Whether one side deleted it, and the other changed its text or its depth."""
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
    return bool(slot.reparented_by) and len({node.level for node in slot.nodes if node}) > 1


def _is_rewritten_twice(slots: _Slots, grain: NodeMerger) -> bool:
    """Whether a side may have rewritten text that is gone from the other side as well."""
    gone = [
        n for s in slots if (n := s.nodes[BASE]) and not any(s.nodes[OURS:]) and not is_unfilled(n)
    ]
    ours, theirs = _added_by(OURS, slots), _added_by(THEIRS, slots)
    if not (gone and (ours or theirs)):
        return False
    if any(slot.is_shared_addition for slot in slots):
        # Both wrote the same in its place, and at most one of them more.
        return bool(ours and theirs)
    # What is unlike the old text was only put where that was.
    #   base: # Tides      ours: (deleted)      theirs: Start with the moon.      -> theirs
    new = ours + theirs
    return (
        bool(ours and theirs)
        or not all(map(grain.stands_alone, new))
        or any(_live_on(gone, new, RELATED_BLOCKS))
    )


def _replaces_an_edit(slots: _Slots) -> bool:
    """Whether a side put unlike text in the place of a block that the other edited. The two must
    not be merged as texts, or a tick would land on another task."""
    for side, other in SIDE_AND_OTHER:
        edited = [
            slot
            for slot in slots
            if slot.nodes[other] and _loses_an_edit(slot) and not _is_only_shortened(slot, other)
        ]
        added = [node for slot in slots if not slot.nodes[BASE] and (node := slot.nodes[side])]
        before = _live_on(_runs(edited).base, added, RELATED_BLOCKS)
        # Both may have rewritten it alike. One shared new word does not show that.
        after = _live_on(_runs(edited)[other], added, SIMILAR)
        if any(map(_is_indented, edited)) or not all(map(or_, before, after)):
            return True
    return False


def _is_only_shortened(slot: Slot[TextNode], side: int) -> bool:
    was, now = slot.nodes[BASE], slot.nodes[side]
    if not (was and now) or slot.reparented_by or was.state != now.state:
        return False
    return not Counter(tokens(now.source)) - Counter(tokens(was.source))


def _live_on(old: Run, new: Run, share: float) -> Iterator[bool]:
    """For each old node, whether that share of its words is among the new ones."""
    anywhere = frozenset().union(*(shingles(gist(node.body or node.heading)) for node in new))
    for node in old:
        own = shingles(gist(node.body or node.heading))
        yield not own or overlap(own, anywhere) >= share


def _is_cut_differently(slots: _Slots) -> bool:
    """Whether both sides added one text, as a block on one and as part of a block on the other."""
    for side, other in SIDE_AND_OTHER:
        their_lines = {
            "".join(line.split())
            for slot in slots
            if not slot.nodes[BASE] and (node := slot.nodes[other]) and node.kind in PROSE
            for line in node.body.split("\n")
            if len(line.split()) >= _TELLING_WORDS and line.strip() != node.body.strip()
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
    """Return whether both sides added the slot's block, and `side` has `text` in it more often."""
    longer, shorter = slot.nodes[side], slot.nodes[other_side(side)]
    if not (text and slot.is_shared_addition and longer and shorter):
        return False
    return longer.heading.count(text) > shorter.heading.count(text)


def _loses_context(slots: _Slots, side: int, other: int) -> bool:
    """Whether one side put prose amid text that the other deleted, or beside text that it rewrote.

    Items, rows and sections need no neighbours.
    """
    removed = [slot for slot in slots if slot.nodes[BASE] and not slot.nodes[other]]
    instead = _added_by(other, slots)
    is_rewritten = bool(removed and instead) and len(removed) + len(instead) > 2
    before: Slot[TextNode] | None = None
    is_waiting = False
    for slot in (*slots, None):
        if slot is None or slot.nodes[BASE]:
            lost = [
                bool(one and one.nodes[side] and not one.nodes[other]) for one in (before, slot)
            ]
            if is_waiting and (all(lost) or (any(lost) and is_rewritten)):
                return True
            before, is_waiting = slot, False
        elif (node := slot.nodes[side]) and not slot.nodes[other] and not slot.dispute:
            is_carried = slot.parent is not None and not slot.parent.nodes[BASE]
            is_waiting |= not (is_carried or node.is_item or node.is_row or node.is_section)
    return False


def _is_fenced_in(slots: _Slots, side: int, other: int) -> bool:
    """Whether one side inserted between blocks that the other put into a fence or a comment.

    In there, the new text would be code or hidden. After it, it would have left its neighbours.
    """
    added = _added_by(other, slots)
    # With blank lines in it, a comment is several blocks.
    has_comment = any(node.is_comment for node in added)
    fences = (node for node in added if has_comment or node.kind in VERBATIM)
    fenced = {line.strip() for node in fences for line in node.text.split("\n")}
    own = [(slot, node) for slot in slots if (node := slot.nodes[side])]
    inside = [
        k
        for k, (slot, node) in enumerate(own)
        if slot.nodes[BASE] and node.text.partition("\n")[0].strip() in fenced
    ]
    between = own[inside[0] : inside[-1]] if inside else []
    return bool(_added_by(side, [slot for slot, _ in between]))


def _edit_follows(slot: Slot[TextNode]) -> bool:
    """Whether one side moved, renamed or re-levelled a section, and the other edited its text."""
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
    """The nodes that only this side has."""
    own = (slot for slot in slots if slot.nodes.count(None) == 2 and not slot.dispute)
    return [node for slot in own if (node := slot.nodes[side])]


def _runs(slots: _Slots) -> Sides[Run]:
    return Sides(*([node for slot in slots if (node := slot.nodes[side])] for side in range(3)))


def _path(slots: _Slots) -> HeadingPath:
    runs = _runs(slots)
    return (runs.ours or runs.theirs or runs.base)[0].heading_path
