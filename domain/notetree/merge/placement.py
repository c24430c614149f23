"""Put the nodes of three notes in one order, each under the parent that its author gave it.

`tree.arrange` gives an order and a parent for each node. But in Markdown a node's parent is
whatever stands open above it, so here the two are made to agree, or the node is put in dispute.
"""

from collections import defaultdict
from collections.abc import Container
from enum import IntEnum, auto
from itertools import pairwise

from notetree.markdown.conventions import attribute_of, is_release, is_unreleased, split_block
from notetree.markdown.model import BlockKind
from notetree.markdown.tree import BLOCK_LEVEL, DEFINITIONS, TextNode, have_same_columns, label_of
from notetree.merge.additions import pair_additions
from notetree.merge.lookalikes import Lookalikes
from notetree.merge.releases import merged_title, with_entries_unreleased
from notetree.merge.renumbering import Renumbering
from notetree.merge.runs import order_runs
from notetree.merge.wording import is_other_block
from notetree.merge.write import continues_list
from notetree.threeway import T, changed, is_trivial_merge
from notetree.tree.arrange import Dispute, Slot, arrange
from notetree.tree.node import BASE, OURS, SIDES, THEIRS, Matching, other_side, walk

_Slot = Slot[TextNode]
_Disputes = dict[TextNode, Dispute]

# A dispute changes what stands open above other nodes, so it can cause more.
_MAX_ROUNDS = 4


def place_nodes(
    ours: Matching[TextNode], theirs: Matching[TextNode], doubled_labels: Container[str] = ()
) -> list[_Slot]:
    """Return the slots of the result in order. Definitions of `doubled_labels` are in dispute."""
    shared, disputes = pair_additions(ours, theirs)
    if doubled_labels:
        for node in (*ours.new.nodes, *theirs.new.nodes):
            if node.kind in DEFINITIONS and label_of(node.text) in doubled_labels:
                disputes[node] = Dispute.ADDED_APART
    sides = {OURS: ours, THEIRS: theirs}

    def rank(node: TextNode) -> int:
        return _rank(node, (ours if node in ours.new.position else theirs).new.parent[node])

    for _ in range(_MAX_ROUNDS):
        slots = arrange(ours, theirs, shared=shared, disputes=disputes, rank=rank)
        # Two notes with no base are joined block by block, and have no runs to keep whole.
        clashing = list(order_runs(slots, sides)) if ours.old.root.children else []
        parents = _ParentCheck(slots, ours, theirs)
        if not (clashing or parents.disputes):
            break
        disputes |= parents.disputes | dict.fromkeys(clashing, Dispute.ADDED_TOGETHER)
    return with_entries_unreleased(_repeat_dividers(parents.slots), sides)


def _repeat_dividers(slots: list[_Slot]) -> list[_Slot]:
    """Where both sides added a `---` and then a section, give each section its own `---`."""
    shared = {node: slot for slot in slots if slot.is_shared_addition for node in slot.nodes}
    for above, slot in pairwise(one for one in slots if any(one.nodes[OURS:])):
        node = _any(slot)
        rule = node.previous if node.is_section and slot.nodes.count(None) == 2 else None
        if not rule or rule.kind is not BlockKind.RULE or (above.dispute and slot.dispute):
            continue
        is_rule_used_above = shared.get(rule, above) is not above
        if is_rule_used_above:
            node.above = rule.source + rule.gap_after + node.above
    return slots


class _Rank(IntEnum):
    """Of blocks put at one place the highest goes first, as it belongs most to the text above.

    Headings come after all of them, ranked by their levels.
    """

    ATTRIBUTE_OF_PARENT = BLOCK_LEVEL
    ATTRIBUTE_OF_LIST_BELOW = auto()
    ANY_BLOCK = auto()
    ATTRIBUTE_OF_LIST_ABOVE = auto()
    MORE_OF_LIST_ABOVE = auto()


def _rank(node: TextNode, parent: TextNode) -> int:
    if node.is_section:
        return node.level
    if node.is_row or continues_list(node):
        return _Rank.MORE_OF_LIST_ABOVE
    if node.attribute:
        if (attribute := attribute_of(node.text)) and attribute.is_above:
            return _Rank.ATTRIBUTE_OF_LIST_BELOW
        is_of_list = parent.is_section or parent.is_item
        return _Rank.ATTRIBUTE_OF_LIST_ABOVE if is_of_list else _Rank.ATTRIBUTE_OF_PARENT
    return _Rank.ANY_BLOCK


class _ParentCheck:
    """Reads the slots from the top as a parser would, keeping a stack of those that are open."""

    def __init__(self, slots: list[_Slot], *sides: Matching[TextNode]) -> None:
        self.disputes: _Disputes = {}
        self._sides = dict(zip((OURS, THEIRS), sides, strict=True))
        self._slot = {node: slot for slot in slots for node in slot.nodes if node}
        self._trees = sides[0].old, sides[0].new, sides[1].new
        self._arranged = slots
        self._position = {slot: position for position, slot in enumerate(slots)}
        self._open = [slots[0]]
        # For each slot that is no longer open to blocks, the one that ended it.
        self._ended_by: dict[_Slot, _Slot] = {}
        # Slots that go back to their parent, by the slot before which they now stand.
        self._returned: dict[_Slot, list[_Slot]] = defaultdict(list)
        self._goes_before: dict[_Slot, _Slot] = {}
        # The old parents under which a side added an entry too late for a release, with that side.
        self._late_entries: set[tuple[TextNode, int]] = set()
        self._renumbering = {side: Renumbering(one) for side, one in self._sides.items()}
        self._lookalikes = {side: Lookalikes(one) for side, one in self._sides.items()}
        for slot in slots[1:]:
            self._read(slot)
        self._check_orders()
        self._dispute_replaced_entries()
        self.slots = [
            one
            for slot in slots
            if slot not in self._goes_before
            for one in (*self._returned.get(slot, ()), slot)
        ]

    def _read(self, slot: _Slot) -> None:
        if slot.parent in self._goes_before:
            self._send_back(slot, self._goes_before[slot.parent])
        # What is below a node in dispute will share that dispute.
        if not slot.is_live or self._is_below_dispute(slot):
            return
        if dispute := self._excluding_changes(slot):
            self._dispute(slot, dispute)
        elif slot in self._goes_before:
            return
        elif parent := self._open_parent(slot):
            slot.parent = parent
            self._enter(slot, parent)
            if slot.placed_by and self._is_out_of_context(slot, parent):
                self._dispute(slot, Dispute.DISPLACED)
        elif place := self._way_back(slot):
            self._send_back(slot, place)
        else:
            is_orphan = not (slot.parent and (slot.parent.is_live or slot.parent.dispute))
            self._dispute(slot, Dispute.ORPHANED if is_orphan else Dispute.DISPLACED)

    def _is_below_dispute(self, slot: _Slot) -> bool:
        versions = zip(slot.nodes[OURS:], self._trees[OURS:], strict=True)
        disputes = (self.disputes.get(tree.parent[node]) for node, tree in versions if node)
        if dispute := next(filter(None, disputes), None):
            self._dispute(slot, dispute)
        return dispute is not None

    def _parents(self, slot: _Slot) -> list[_Slot | None]:
        """Its parent in the base, in ours and in theirs."""
        versions = zip(slot.nodes, self._trees, strict=True)
        return [self._slot[tree.parent[node]] if node else None for node, tree in versions]

    def _open_parent(self, slot: _Slot) -> _Slot | None:
        """The open slot that it would stand under, if a side chose that."""
        wanted = {slot.parent}
        if not slot.placed_by:
            # Each side may have put a heading of its own above it. The nearer one has it.
            base, *sides = self._parents(slot)
            wanted = {parent for parent in sides if parent is not base} or wanted
        for parent in reversed(self._open):
            if parent in wanted:
                return parent
            if _any(parent).is_section and (not _any(slot).is_section or self._holds(parent, slot)):
                return parent if self._is_new_title(parent) and parent.parent in wanted else None
        return None

    def _holds(self, section: _Slot, slot: _Slot) -> bool:
        """Whether a heading would fall under that section, by their levels."""
        if slot.parent and section.parent is not slot.parent:
            return False
        return _level_below_parent(section) < _level_below_parent(slot)

    def _is_new_title(self, slot: _Slot) -> bool:
        """A heading that one side put above a whole note is meant for whatever the note holds."""
        side = OURS if slot.nodes[OURS] else THEIRS
        is_over_all = self._sides[side].new.root.children == [slot.nodes[side]]
        return is_over_all and not slot.nodes[BASE] and _any(slot).level == 1

    def _enter(self, slot: _Slot, parent: _Slot) -> None:
        while self._open[-1] is not parent:
            self._ended_by.setdefault(self._open.pop(), slot)
        if _any(slot).is_section:
            self._ended_by.setdefault(parent, slot)
        self._open.append(slot)

    def _way_back(self, slot: _Slot) -> _Slot | None:
        """The slot before which an item goes to stay under its parent, if that is certain.

        An item belongs to its list's heading. A paragraph may belong with its neighbours.
          base: ## A    ours: ## A       theirs: ## A     ->  ## A
                - x           ### New            - x          - y
                              - x                - y          ### New
                                                              - x
        """
        if not (slot.placed_by and _any(slot).is_item and slot.parent in self._ended_by):
            return None
        # What stands between it and the parent's end must be its own list, and nothing else.
        end = self._position[self._ended_by[slot.parent]]
        node, is_list = slot.nodes[min(slot.placed_by)], True
        while node and is_list and self._position[self._slot[node]] >= end:
            if (above := self._slot[node]) in self._goes_before and above.parent is slot.parent:
                return self._goes_before[above]
            is_list = continues_list(node)
            node = node.previous
        start = self._position[self._slot[node]] if node else end
        if start >= end or slot.parent is self._open[0]:
            return None
        # It follows what is left of its list, and not a rule or a paragraph after that.
        rest = (self._arranged[k] for k in range(start + 1, end))
        others = (one for one in rest if one.parent is slot.parent and not _any(one).is_item)
        return next((one for one in others if not one.nodes[BASE]), self._arranged[end])

    def _is_out_of_context(self, slot: _Slot, parent: _Slot) -> bool:
        if self._was_released(slot):
            if old_parent := parent.nodes[BASE]:
                self._late_entries.add((old_parent, min(slot.placed_by)))
            return True
        return (
            _has_other_columns(slot, parent)
            or self._has_list_in_other_quote(slot)
            or any(
                self._was_replaced(parent, side)
                or parent.nodes[BASE] in self._renumbering[side].emptied
                for side in {*SIDES} - slot.placed_by
            )
        )

    def _was_replaced(self, slot: _Slot, side: int) -> bool:
        """Whether a side made it another block, and kept none of its children."""
        was, now = slot.nodes[BASE], slot.nodes[side]
        if not (was and now) or any(child in self._sides[side].old_of for child in now.children):
            return False
        return is_other_block(was, now)

    def _has_list_in_other_quote(self, slot: _Slot) -> bool:
        """Whether the other side put its list into a quote or a callout, or took it out of one."""
        node = slot.nodes[min(slot.placed_by)]
        if not (node and node.previous and continues_list(node)):
            return False
        versions = filter(None, self._slot[node.previous].nodes[OURS:])
        return len({split_block(version.text).indent.count(">") for version in versions}) > 1

    def _dispute_replaced_entries(self) -> None:
        """If a side added to a section that the other released, dispute its deletions there too.

        The new entry may be a rewording of a deleted one, which has shipped.
        """
        above, tops = self._trees[BASE].parent, set[tuple[TextNode, int]]()
        for parent, side in self._late_entries:
            is_subsection = parent in above and is_unreleased(above[parent].heading)
            tops.add((above[parent] if is_subsection else parent, side))
        for top, side in tops:
            for slot in (self._slot[node] for node in walk(top) if not node.is_section):
                if not slot.nodes[side]:
                    self._dispute(slot, Dispute.DELETED)

    def _check_orders(self) -> None:
        """Two reorderings of one list can cancel out. Neither may vanish, nor a swap in both.

        base: a b c      ours: b a c      theirs: a c b      -> conflict
        """
        siblings: dict[_Slot | None, list[_Slot]] = defaultdict(list)
        for slot in self._arranged[1:]:
            if None not in slot.nodes and not slot.reparented_by:
                siblings[slot.parent].append(slot)
        for merged in siblings.values():
            moved = [slot for slot in merged if slot.moved_by]
            if not all(any(side in slot.moved_by for slot in moved) for side in (OURS, THEIRS)):
                continue
            base, ours, theirs = (
                {slot: tree.position[node] for slot in merged if (node := slot.nodes[side])}
                for side, tree in enumerate(self._trees)
            )
            is_lost = any(
                base[a] < base[b] and ours[a] > ours[b] and theirs[a] > theirs[b]
                for a, b in pairwise(merged)
            )
            for own, other in ((ours, theirs), (theirs, ours)):
                turned = (
                    (a, b)
                    for a, b in pairwise(sorted(own, key=own.__getitem__))
                    if base[a] > base[b]
                )
                is_as_other = merged == sorted(other, key=other.__getitem__)
                is_lost |= is_as_other and any(other[a] > other[b] for a, b in turned)
            if is_lost:
                for slot in moved:
                    self._dispute(slot, Dispute.MOVED_APART)

    def _send_back(self, slot: _Slot, before: _Slot) -> None:
        self._goes_before[slot] = before
        self._returned[before].append(slot)

    def _was_released(self, slot: _Slot) -> bool:
        """Whether it would stand in a version of a changelog that shipped without it."""
        if len(slot.placed_by) > 1 or (slot.parent and slot.parent.placed_by == slot.placed_by):
            return False
        (side,) = slot.placed_by
        tree, node, seen = self._sides[side].new, slot.nodes[side], []
        while node and (node := tree.parent.get(node)):
            seen.append(node)
        above = {self._slot[node] for node in seen}
        now = [one for one in self._open[:-1] if _any(one).is_section]
        # Only headings that the other side wrote, rewrote or took away count.
        was = [node.heading for node in seen if node.is_section and self._slot[node] not in now]
        gained = [merged_title(one) for one in now if one not in above]
        renames = [
            (own.heading if own.is_section else own.body, merged_title(one))
            for one in self._open[:-1]
            # In an outline, an item can be a changelog's heading.
            if (own := one.nodes[side])
            and (own.is_section or is_unreleased(own.body.lstrip("#* ").partition(" ")[0]))
        ]
        return is_release(" ".join(was), " ".join(gained)) or any(
            is_release(*rename) for rename in renames if rename[0] != rename[1]
        )

    def _excluding_changes(self, slot: _Slot) -> Dispute | None:
        """Return the dispute if one side's placing of a node excludes the other's change of it."""
        base = slot.nodes[BASE]
        if base and base.is_section:
            if self._is_edited_and_renumbered(slot):
                return Dispute.DISPLACED
            return Dispute.ADDED_TOGETHER if self._became_two_sections(slot) else None
        if not base or len(slot.moved_by) == 2:
            return None
        if any(self._is_unsure_of_edit(slot, side) for side in SIDES):
            return Dispute.DISPLACED
        if any(self._was_replaced(slot, other_side(side)) for side in slot.moved_by):
            return Dispute.DISPLACED
        if len(slot.moved_by | slot.reparented_by) < 2:
            return None
        _, ours, theirs = self._parents(slot)
        assert ours and theirs, "both sides have it"
        if slot.moved_by:
            # The other side indented it, or put a heading above it.
            same_place = ours is theirs and self._follows(slot, OURS) is self._follows(slot, THEIRS)
            adopter = theirs if OURS in slot.moved_by else ours
            return None if same_place or self._is_new_title(adopter) else Dispute.MOVED_APART
        are_headings = _any(ours).is_section and _any(theirs).is_section
        return None if ours is theirs or are_headings else Dispute.MOVED_APART

    def _is_unsure_of_edit(self, slot: _Slot, side: int) -> bool:
        """Say whether the other side edited a block that this side may or may not have moved."""
        base, own, other = (slot.nodes[one] for one in (BASE, side, other_side(side)))
        if not (base and own and other) or _texts(other) == _texts(base):
            return False
        is_moved = side in slot.moved_by
        is_doubtful = is_moved and own in self._sides[side].doubtful
        return is_doubtful or (
            _texts(other) != _texts(own) and self._lookalikes[side].has_lookalike(base, is_moved)
        )

    def _became_two_sections(self, slot: _Slot) -> bool:
        """Say whether each side gave a section another heading, and began it with new text."""
        if len({node.heading for node in slot.nodes if node}) < 3:
            return False
        firsts = (node.children[:1] for node in slot.nodes[OURS:] if node)
        return all(first and self._slot[first[0]].nodes.count(None) == 2 for first in firsts)

    def _is_edited_and_renumbered(self, slot: _Slot) -> bool:
        """Say whether one side edited a section whose number the other may have given away."""
        if not any(slot.nodes[BASE] in one.doubtful for one in self._renumbering.values()):
            return False
        base, ours, theirs = (node and _texts(node) for node in slot.nodes)
        return not is_trivial_merge(base, ours, theirs)

    def _follows(self, slot: _Slot, side: int) -> _Slot | None:
        """The nearest node above it, on one side, that all three versions have."""
        node = slot.nodes[side]
        node = node.previous if node else None
        while node and None in self._slot[node].nodes:
            node = node.previous
        return self._slot[node] if node else None

    def _dispute(self, slot: _Slot, dispute: Dispute) -> None:
        self.disputes |= {node: dispute for node in slot.nodes[OURS:] if node}


def _any(slot: _Slot) -> TextNode:
    return next(filter(None, slot.nodes))


def _merged(base: T | None, ours: T | None, theirs: T | None) -> T | None:
    """A property of a slot. A side that lacks the node has not changed it."""
    return changed(base, ours or base, theirs or base)


def _has_other_columns(row: _Slot, table: _Slot) -> bool:
    columns = _merged(*(node and node.columns for node in table.nodes)) or ()
    written = (node for side in row.placed_by if (node := row.nodes[side]) and node.is_row)
    return not all(have_same_columns(node.columns, columns) for node in written)


def _level_below_parent(slot: _Slot) -> int:
    """By how many levels a section is below its parent, as merged."""
    above = slot.parent.nodes if slot.parent else [None] * 3
    levels = (
        node.level - parent.level if node and parent else None
        for node, parent in zip(slot.nodes, above, strict=True)
    )
    return _merged(*levels) or 1


def _texts(top: TextNode) -> list[list[str]]:
    return [node.source.split() for node in walk(top)]
