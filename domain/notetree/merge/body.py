"""Merge the bodies of three notes: arrange the sections, then merge the blocks of each."""

import re
from collections import Counter
from collections.abc import Iterator

from notetree.markdown.model import Note, Section
from notetree.merge.cutting import block_units
from notetree.merge.grains import BLOCKS
from notetree.merge.insertions import without_twins
from notetree.merge.sequence import merge_sequence
from notetree.merge.units import Part, Run, Unit, edge, joined, path_of, texts_of
from notetree.threeway import Conflict, Piece, Reason, Resolution, Rule, Sides, changed
from notetree.tree.arrange import Dispute, Slot, arrange
from notetree.tree.match import match_trees
from notetree.tree.node import BASE, OURS, THEIRS

DISPUTE_REASONS = {
    Dispute.MOVED_APART: Reason.MOVED_APART,
    Dispute.DELETED: Reason.DELETED_AND_MOVED,
    Dispute.ORPHANED: Reason.DELETED_AND_CHANGED,
}
_NOWHERE = Sides[Run]((), (), ())


def merge_bodies(notes: Sides[Note]) -> tuple[list[Piece], bool]:
    """The merged body, and whether sections were rearranged, which a line merge cannot see."""
    slots = arrange(*(match_trees(notes.base.root, side.root) for side in notes[OURS:]))
    groups = _groups(slots)
    untouched = {
        node for group in groups if _is_untouched(group) for node in group[0].nodes if node
    }
    cut = [block_units(note, untouched) for note in notes]
    units = {section: found for by_section, _ in cut for section, found in by_section.items()}
    shifted = _follow_levels(slots, units)
    _note_survivors(
        [[unit for run in by_section.values() for unit in run] for by_section, _ in cut]
    )
    parts: list[Part] = []
    for group in groups:
        runs = Sides[Run](*(_units_of(group, side, units) for side in (BASE, OURS, THEIRS)))
        if group[0].nodes[BASE] in untouched:
            parts.append(Part([changed(*texts_of(runs))], runs))
        else:
            parts += without_twins(list(_merge_group(group[0], runs)), BLOCKS.stands_alone)
    parts.append(Part([], Sides(*([end] for _, end in cut))))
    return joined(parts), shifted or any(slot.is_cut_out for slot in slots)


def _groups(slots: list[Slot[Section]]) -> list[list[Slot[Section]]]:
    """A section that a side added or deleted is merged along with the one before it, because a
    heading that comes or goes may only have split or joined the text."""
    groups: list[list[Slot[Section]]] = []
    for slot in slots:
        is_shared = None not in slot.nodes[OURS:]
        if is_shared or _disputed_by(slot) != _disputed_by(groups[-1][-1]):
            groups.append([])
        groups[-1].append(slot)
    return groups


def _disputed_by(slot: Slot[Section]) -> int | None:
    return (OURS if slot.nodes[OURS] else THEIRS) if slot.dispute else None


def _is_untouched(group: list[Slot[Section]]) -> bool:
    texts = {node and node.level and node.heading_source + node.body for node in group[0].nodes}
    return len(group) == len(texts) == 1 and all(texts)


def _units_of(group: list[Slot[Section]], side: int, units: dict[Section, list[Unit]]) -> Run:
    return [unit for slot in group if (section := slot.nodes[side]) for unit in units[section]]


def _merge_group(first: Slot[Section], runs: Sides[Run]) -> Iterator[Part]:
    path = path_of(runs)
    if first.dispute:
        base, ours, theirs = texts_of(runs)
        conflict = Conflict(DISPUTE_REASONS[first.dispute], base, ours, theirs, path)
        yield Part([conflict], runs)
        return
    if first.is_shared_addition:
        yield Part([Resolution(Rule.SHARED_HEADING, path)], _NOWHERE)
    elif _edit_follows(first):
        yield Part([Resolution(Rule.FOLLOWED_SECTION, path)], _NOWHERE)
    if None not in first.nodes:
        yield from merge_sequence(runs, BLOCKS)
        return
    if first.is_shared_addition:
        headings = Sides[Run]((), runs.ours[:1], runs.theirs[:1])
        yield Part(BLOCKS.settle(headings), headings)
        runs = Sides(runs.base, runs.ours[1:], runs.theirs[1:])
    # No heading is common to all three here, so edges stand in for it.
    _, *parts = merge_sequence(Sides(*([edge(), *run] for run in runs)), BLOCKS)
    yield from parts


def _note_survivors(units: list[list[Unit]]) -> None:
    counts = [Counter(unit.key for unit in side) for side in units]
    for unit in units[BASE]:
        if counts[BASE][unit.key] == 1:
            unit.kept_by = tuple(side for side in (OURS, THEIRS) if counts[side][unit.key])


def _edit_follows(slot: Slot[Section]) -> bool:
    base, ours, theirs = slot.nodes
    return bool(base and ours and theirs) and any(
        (side in slot.moved_by or one.heading_source != base.heading_source)
        and other.body.strip() != base.body.strip()
        for side, one, other in ((OURS, ours, theirs), (THEIRS, theirs, ours))
        if base and one and other
    )


def _follow_levels(slots: list[Slot[Section]], units: dict[Section, list[Unit]]) -> bool:
    """Keep a section that one side placed below its parent, if the other side re-levelled that."""
    levels: dict[Slot[Section] | None, int] = {}
    shifted = False
    for slot in slots:
        base, ours, theirs = (node.level if node else None for node in slot.nodes)
        levels[slot] = changed(base, ours or base, theirs or base) or 0
        adders = {side for side in (OURS, THEIRS) if base is None and slot.nodes[side]}
        if len(placers := slot.moved_by or adders) != 1 or slot.parent is None:
            continue
        (side,) = placers
        section, parent = slot.nodes[side], slot.parent.nodes[side]
        if section and parent and (shift := levels.get(slot.parent, parent.level) - parent.level):
            levels[slot] = level = min(max(section.level + shift, 1), 6)
            heading = units[section][0]
            heading.text = re.sub(r"\A( *)#+", rf"\1{'#' * level}", heading.text)
            heading.depth += level - section.level
            shifted = True
    return shifted
