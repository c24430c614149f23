"""Put the nodes of three versions of a note in one order, each under the parent its author gave it.

`tree.arrange` gives each node a slot, with a position and a parent. But in Markdown a node's parent
is simply the nearest heading or item that is still open above it. So this module checks that
position and parent agree. Where they cannot, the node gets a `Dispute`, which later becomes a
conflict.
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

# A dispute changes which parents are open above other nodes, so it can cause more disputes.
_MAX_ROUNDS = 4


def place_nodes(
    ours: Matching[TextNode], theirs: Matching[TextNode], doubled_labels: Container[str] = ()
) -> list[_Slot]:
    """Decide the order and nesting of a merged note, and return a slot for each of its nodes.

    A slot holds a heading's or block's three versions and its parent, and is marked if its position
    is in conflict. `ours` and `theirs` match the base's nodes with each side's. `doubled_labels`
    are link or footnote labels that both sides added, and their definitions are marked as
    conflicts.
    """
    shared, disputes = pair_additions(ours, theirs)
    if doubled_labels:
        for node in (*ours.new.nodes, *theirs.new.nodes):
            if node.kind in DEFINITIONS and label_of(node.text) in doubled_labels:
                disputes[node] = Dispute.ADDED_APART
    sides = {OURS: ours, THEIRS: theirs}

    def rank(node: TextNode) -> int:
        """Return a block's priority among those that a merge's sides inserted at one position.

        The highest goes first.
        """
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
    """Put a `---` above each of two new sections, if each side of a merge added one with a `---`.

    The merge would otherwise keep the two equal `---` lines as one. `slots`, the merged note's
    nodes, is changed in place and returned.
    """
    shared = {node: slot for slot in slots if slot.is_shared_addition for node in slot.nodes}
    for above, slot in pairwise(candidate for candidate in slots if any(candidate.nodes[OURS:])):
        node = _any_version(slot)
        rule = node.previous if node.is_section and slot.nodes.count(None) == 2 else None
        if not rule or rule.kind is not BlockKind.RULE or (above.dispute and slot.dispute):
            continue
        is_rule_used_above = shared.get(rule, above) is not above
        if is_rule_used_above:
            node.above = rule.source + rule.gap_after + node.above
    return slots


class _Rank(IntEnum):
    """The priority of a block among the blocks that both sides inserted at one position.

    The highest goes first, since it belongs most closely to the text above. Headings come after all
    blocks, and are ranked by their levels.
    """

    ATTRIBUTE_OF_PARENT = BLOCK_LEVEL
    ATTRIBUTE_OF_LIST_BELOW = auto()
    ANY_BLOCK = auto()
    ATTRIBUTE_OF_LIST_ABOVE = auto()
    MORE_OF_LIST_ABOVE = auto()


def _rank(node: TextNode, parent: TextNode) -> int:
    """Return a number that orders `node` among the nodes that both sides inserted at one place.

    `parent` is its parent, and the highest number goes first. More of the list or table above comes
    first, then other blocks, then headings, the deepest first. An attribute line, such as
    `{.class}`, is ranked to stay next to what it describes.
    """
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
    """Checks that each node of a merged note ends up under the parent that its author chose.

    It reads the nodes from the top as a parser would, with a stack of open headings and list items.
    Afterwards `disputes` has the nodes that must become conflicts, and `slots` all the nodes in
    corrected order.
    """

    def __init__(self, slots: list[_Slot], *sides: Matching[TextNode]) -> None:
        self.disputes: _Disputes = {}
        self._sides = dict(zip((OURS, THEIRS), sides, strict=True))
        self._slot = {node: slot for slot in slots for node in slot.nodes if node}
        self._trees = sides[0].old, sides[0].new, sides[1].new
        self._arranged = slots
        self._position = {slot: position for position, slot in enumerate(slots)}
        self._open = [slots[0]]
        # Maps each slot that can take no more blocks as children to the slot that ended it.
        self._ended_by: dict[_Slot, _Slot] = {}
        # Items that are moved up to stay under their parent. `_moved_up` lists them by the slot
        # before which they go, and `_goes_before` is its inverse.
        self._moved_up: dict[_Slot, list[_Slot]] = defaultdict(list)
        self._goes_before: dict[_Slot, _Slot] = {}
        # (base parent, side) for each changelog entry that a side added to a section which the
        # other side released.
        self._late_entries: set[tuple[TextNode, int]] = set()
        self._renumbering = {side: Renumbering(self._sides[side]) for side in SIDES}
        self._lookalikes = {side: Lookalikes(self._sides[side]) for side in SIDES}
        for slot in slots[1:]:
            self._read(slot)
        self._check_orders()
        self._dispute_replaced_entries()
        self.slots: list[_Slot] = []
        for slot in slots:
            if slot not in self._goes_before:
                self.slots += [*self._moved_up.get(slot, ()), slot]

    def _read(self, slot: _Slot) -> None:
        """Check that `slot`, the next node of a merged note, ends up under its intended parent.

        If it would not, move it up to that parent where that is safe, and else mark it as a
        conflict. It is also marked if the two sides' changes to it exclude each other.
        """
        if slot.parent in self._goes_before:
            self._move_up(slot, self._goes_before[slot.parent])
        # The descendants of a disputed node will share its dispute.
        if not slot.is_live or self._is_below_dispute(slot):
            return
        if dispute := self._incompatible_changes(slot):
            self._dispute(slot, dispute)
        elif slot in self._goes_before:
            return
        elif parent := self._open_parent(slot):
            slot.parent = parent
            self._enter(slot, parent)
            if slot.placed_by and self._is_out_of_context(slot, parent):
                self._dispute(slot, Dispute.DISPLACED)
        elif place := self._position_under_parent(slot):
            self._move_up(slot, place)
        else:
            is_orphan = not (slot.parent and (slot.parent.is_live or slot.parent.dispute))
            self._dispute(slot, Dispute.ORPHANED if is_orphan else Dispute.DISPLACED)

    def _is_below_dispute(self, slot: _Slot) -> bool:
        """Return whether the node `slot` has, on either side of a merge, a parent in conflict.

        If so, `slot` is marked as a conflict too, for the same reason.
        """
        versions = zip(slot.nodes[OURS:], self._trees[OURS:], strict=True)
        disputes = (self.disputes.get(tree.parent[node]) for node, tree in versions if node)
        if dispute := next(filter(None, disputes), None):
            self._dispute(slot, dispute)
        return dispute is not None

    def _parents(self, slot: _Slot) -> list[_Slot | None]:
        """Return a node's parent in base, ours and theirs, with None where the node is absent.

        A `_Slot` stands for one node of a merge, and holds its three versions.
        """
        versions = zip(slot.nodes, self._trees, strict=True)
        return [self._slot[tree.parent[node]] if node else None for node, tree in versions]

    def _open_parent(self, slot: _Slot) -> _Slot | None:
        """Return the heading or list item that `slot` would fall under if it were written next.

        This is asked while walking a merged note from the top. Return None if that would be a
        parent which neither side chose for the node.
        """
        wanted = {slot.parent}
        if not slot.placed_by:
            # If each side put a different new heading above the node, the nearer heading wins.
            base, *sides = self._parents(slot)
            wanted = {parent for parent in sides if parent is not base} or wanted
        for parent in reversed(self._open):
            if parent in wanted:
                return parent
            if _any_version(parent).is_section and (
                not _any_version(slot).is_section or self._holds(parent, slot)
            ):
                return parent if self._is_new_title(parent) and parent.parent in wanted else None
        return None

    def _holds(self, section: _Slot, slot: _Slot) -> bool:
        """Return whether a merge would wrongly nest the heading `slot` under the earlier `section`.

        That happens if the two are meant to have the same parent, but `slot` has the deeper heading
        level, as `###` after `##`.
        """
        if slot.parent and section.parent is not slot.parent:
            return False
        return _level_below_parent(section) < _level_below_parent(slot)

    def _is_new_title(self, slot: _Slot) -> bool:
        """Return whether `slot` is a level 1 heading that one side added above the whole note.

        `slot` is a node of the merged note. It is no conflict that the other side's content ends up
        under such a title.
        """
        side = OURS if slot.nodes[OURS] else THEIRS
        is_over_all = self._sides[side].new.root.children == [slot.nodes[side]]
        return is_over_all and not slot.nodes[BASE] and _any_version(slot).level == 1

    def _enter(self, slot: _Slot, parent: _Slot) -> None:
        """Step to the node `slot`, a child of `parent`, in a top-to-bottom walk of a merged note.

        The stack of open headings and list items is popped down to `parent`, and `slot` is pushed.
        Each popped node is recorded as ending at `slot`. If `slot` is a heading, the parent's own
        text is recorded as ending there too.
        """
        while self._open[-1] is not parent:
            self._ended_by.setdefault(self._open.pop(), slot)
        if _any_version(slot).is_section:
            self._ended_by.setdefault(parent, slot)
        self._open.append(slot)

    def _position_under_parent(self, slot: _Slot) -> _Slot | None:
        """Return the node before which a merge must put the list item `slot` to keep its parent.

        One side added or moved the item, and a heading from the other side would otherwise come
        between it and its parent. Return None if there is no certain position, or if `slot` is no
        list item: a paragraph may belong with its neighbours instead of its heading.

          base: ## A    ours: ## A       theirs: ## A     ->  ## A
                - x           ### New            - x          - y
                              - x                - y          ### New
                                                              - x
        """
        if not (slot.placed_by and _any_version(slot).is_item and slot.parent in self._ended_by):
            return None
        # Between the item and its parent's end there must be nothing but the item's own list.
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
        # The item goes right after what is left of its list, and not after a later rule or
        # paragraph.
        rest = (self._arranged[k] for k in range(start + 1, end))
        others = (
            candidate
            for candidate in rest
            if candidate.parent is slot.parent and not _any_version(candidate).is_item
        )
        return next(
            (candidate for candidate in others if not candidate.nodes[BASE]), self._arranged[end]
        )

    def _is_out_of_context(self, slot: _Slot, parent: _Slot) -> bool:
        """Return whether one side put a node in a place whose meaning the other side changed.

        The merge then makes that node, `slot`, a conflict. The other side may have turned a
        changelog's "Unreleased" into a version, changed the table's columns, put the list into or
        out of a quote, or replaced or renumbered `parent`. The changelog case is also recorded in
        `_late_entries`.
        """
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
        """Return whether `side` of a merge replaced the block `slot`, rather than edited it.

        That is so if its text reads as a different block from the base's, and none of its children
        come from the base.
        """
        was, now = slot.nodes[BASE], slot.nodes[side]
        if not (was and now) or any(child in self._sides[side].old_of for child in now.children):
            return False
        return is_other_block(was, now)

    def _has_list_in_other_quote(self, slot: _Slot) -> bool:
        """Return whether one side added an item to a list that the other quoted or unquoted.

        `slot` holds the versions of that item. The test is whether the item above it has a
        different number of `>` on the two sides.
        """
        node = slot.nodes[min(slot.placed_by)]
        if not (node and node.previous and continues_list(node)):
            return False
        versions = filter(None, self._slot[node.previous].nodes[OURS:])
        return len({split_block(version.text).indent.count(">") for version in versions}) > 1

    def _dispute_replaced_entries(self) -> None:
        """Mark as conflicts the changelog entries that one side replaced and the other released.

        One side turned "Unreleased" into a version, while the other both added and deleted entries
        under it. The deletions become conflicts, since a new entry may be a rewording of a deleted
        one, which has already shipped.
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
        """Mark moved siblings as conflicts where the merged order would lose a side's reordering.

        Two reorderings of one list can cancel out. That is a conflict if the result is just one
        side's order, or undoes a swap that both sides made.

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
            for order, other_order in ((ours, theirs), (theirs, ours)):
                swapped = (
                    (a, b)
                    for a, b in pairwise(sorted(order, key=order.__getitem__))
                    if base[a] > base[b]
                )
                is_as_other = merged == sorted(other_order, key=other_order.__getitem__)
                is_lost |= is_as_other and any(other_order[a] > other_order[b] for a, b in swapped)
            if is_lost:
                for slot in moved:
                    self._dispute(slot, Dispute.MOVED_APART)

    def _move_up(self, slot: _Slot, before: _Slot) -> None:
        """Record that in the merged note, the node `slot` is to move up to just before `before`."""
        self._goes_before[slot] = before
        self._moved_up[before].append(slot)

    def _was_released(self, slot: _Slot) -> bool:
        """Return whether a merge would put the new changelog entry `slot` under a finished release.

        That happens if one side adds it under "Unreleased", while the other side turns that heading
        into a version number.
        """
        if len(slot.placed_by) > 1 or (slot.parent and slot.parent.placed_by == slot.placed_by):
            return False
        (side,) = slot.placed_by
        tree, node, ancestors = self._sides[side].new, slot.nodes[side], []
        while node and (node := tree.parent.get(node)):
            ancestors.append(node)
        above = {self._slot[node] for node in ancestors}
        now = [open_slot for open_slot in self._open[:-1] if _any_version(open_slot).is_section]
        # Only headings that the other side wrote, rewrote or took away count.
        was = [
            node.heading for node in ancestors if node.is_section and self._slot[node] not in now
        ]
        gained = [merged_title(open_slot) for open_slot in now if open_slot not in above]
        renames = [
            (version.heading if version.is_section else version.body, merged_title(open_slot))
            for open_slot in self._open[:-1]
            # In an outline, an item can be a changelog's heading.
            if (version := open_slot.nodes[side])
            and (version.is_section or is_unreleased(version.body.lstrip("#* ").partition(" ")[0]))
        ]
        return is_release(" ".join(was), " ".join(gained)) or any(
            is_release(*rename) for rename in renames if rename[0] != rename[1]
        )

    def _incompatible_changes(self, slot: _Slot) -> Dispute | None:
        """Return why the two sides' changes to a base node exclude each other, or else None.

        For example, one side moved a block that the other side replaced, or gave another parent.
        """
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
            same_place = ours is theirs and (
                self._kept_predecessor(slot, OURS) is self._kept_predecessor(slot, THEIRS)
            )
            new_parent = theirs if OURS in slot.moved_by else ours
            return None if same_place or self._is_new_title(new_parent) else Dispute.MOVED_APART
        are_headings = _any_version(ours).is_section and _any_version(theirs).is_section
        return None if ours is theirs or are_headings else Dispute.MOVED_APART

    def _is_unsure_of_edit(self, slot: _Slot, side: int) -> bool:
        """Return whether one side edited a block, and it is unclear which block that is on `side`.

        A merge then cannot tell where to apply the edit. `slot` holds the block's three matched
        versions. It is unclear if `side` seems to have moved the block but the match is doubtful,
        or if `side` added a similar block that could be the real new version.
        """
        base, this_version, other_version = (
            slot.nodes[version] for version in (BASE, side, other_side(side))
        )
        if not (base and this_version and other_version) or _texts(other_version) == _texts(base):
            return False
        is_moved = side in slot.moved_by
        is_doubtful = is_moved and this_version in self._sides[side].doubtful
        return is_doubtful or (
            _texts(other_version) != _texts(this_version)
            and self._lookalikes[side].has_lookalike(base, is_moved)
        )

    def _became_two_sections(self, slot: _Slot) -> bool:
        """Return whether a merge's two sides seem to have made one section into two distinct ones.

        That is so if they gave it different new headings, and each put a new node of its own first
        under it. `slot` holds the section's three versions.
        """
        if len({node.heading for node in slot.nodes if node}) < 3:
            return False
        firsts = (node.children[:1] for node in slot.nodes[OURS:] if node)
        return all(first and self._slot[first[0]].nodes.count(None) == 2 for first in firsts)

    def _is_edited_and_renumbered(self, slot: _Slot) -> bool:
        """Return whether both sides changed a numbered section, and one may have reused its number.

        For example, one side inserted a new "Step 1", so the other side's edit of the old "Step 1"
        could land in the wrong section. `slot` holds the section's three versions.
        """
        if not any(
            slot.nodes[BASE] in renumbering.doubtful for renumbering in self._renumbering.values()
        ):
            return False
        base, ours, theirs = (node and _texts(node) for node in slot.nodes)
        return not is_trivial_merge(base, ours, theirs)

    def _kept_predecessor(self, slot: _Slot, side: int) -> _Slot | None:
        """Return the nearest earlier node that base, ours and theirs all have, or None.

        The search goes back from the node `slot`, in the order of `side`'s version. A `_Slot` holds
        the three versions of one node.
        """
        node = slot.nodes[side]
        node = node.previous if node else None
        while node and None in self._slot[node].nodes:
            node = node.previous
        return self._slot[node] if node else None

    def _dispute(self, slot: _Slot, dispute: Dispute) -> None:
        """Record that a merge must show the node `slot` as a conflict, for the reason `dispute`."""
        self.disputes |= {node: dispute for node in slot.nodes[OURS:] if node}


def _any_version(slot: _Slot) -> TextNode:
    """Return the base's version of the merged node `slot`, or else ours, or else theirs."""
    return next(filter(None, slot.nodes))


def _merged(base: T | None, ours: T | None, theirs: T | None) -> T | None:
    """Merge three values of a node's property. None means that the side lacks the node.

    A side that lacks the node has not changed the value. If both sides changed it, ours wins.
    """
    return changed(base, ours or base, theirs or base)


def _has_other_columns(row: _Slot, table: _Slot) -> bool:
    """Return whether a table row that one side added or moved does not fit the table's columns.

    `row` and `table` each hold a node's three versions. The table's columns are taken as they are
    after the merge, since the other side may have changed them.
    """
    columns = _merged(*(node and node.columns for node in table.nodes)) or ()
    written = (node for side in row.placed_by if (node := row.nodes[side]) and node.is_row)
    return not all(have_same_columns(node.columns, columns) for node in written)


def _level_below_parent(slot: _Slot) -> int:
    """Return how many heading levels a section is below its parent after merging: 2 for # to ###.

    `slot` holds the section's three versions, whose distances are merged. The default is 1.
    """
    above = slot.parent.nodes if slot.parent else [None] * 3
    levels = (
        node.level - parent.level if node and parent else None
        for node, parent in zip(slot.nodes, above, strict=True)
    )
    return _merged(*levels) or 1


def _texts(top: TextNode) -> list[list[str]]:
    """Return the words of `top` and of each descendant, for comparing without white space."""
    return [node.source.split() for node in walk(top)]
