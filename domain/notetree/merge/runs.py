"""Order the runs of blocks that both sides inserted at one position, so that each run stays whole.

Ours goes first, unless that would separate a run from the text that it belongs to:

    base: - a      ours: - a      theirs: - a      ->      - a
                         - b              - c              - c
                         On b.                             - b
                                                           On b.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from notetree.markdown.conventions import is_release
from notetree.markdown.tree import TextNode
from notetree.merge.write import continues_list
from notetree.tree.arrange import Slot
from notetree.tree.node import BASE, Matching, walk

_Slot = Slot[TextNode]


class _Run(NamedTuple):
    """The consecutive sibling blocks that one side inserted at one position."""

    side: Matching[TextNode]
    nodes: list[TextNode]
    # The slots of `nodes` and of all their descendants.
    slots: list[_Slot]

    @property
    def is_list(self) -> bool:
        """Return whether all these inserted blocks are list items or table rows.

        A footnote or link definition that directly follows another counts too.
        """
        return all(node.is_item or node.is_row or continues_list(node) for node in self.nodes)

    def may_follow(self, other: "_Run") -> bool:
        """Return whether this run of inserted blocks can go below the other side's run, `other`.

        Both were inserted at the same position. Return False if that order would separate either
        run from the list or block that it continues, or would attach it to the wrong list.
        """
        first = self.nodes[0]
        if self._extends_block_above() or other._extends_block_below():
            return False
        if continues_list(first) and not other.is_list:
            return False
        if other._starts_list_below() and not self.is_list:
            return False
        # Below an item, another item joins its list, and indented text becomes a part of it.
        if other.nodes[-1].is_item and first.is_item:
            return other.is_list
        return not (other.nodes[-1].is_item and _indent(first) > _indent(other.nodes[-1]))

    def is_cut_off_by(self, following: _Slot) -> bool:
        """Return whether a merge would separate this run of new list items from their list.

        That happens if one side adds the items at the top of a list, and `following`, the next
        merged node, is a heading that the other side put above that list. A changelog's heading for
        a new release does not count, since the new items are rightly left unreleased.
        """
        heading = next(node for node in following.nodes if node)
        is_others = following.nodes[BASE] is None and not following.is_shared_addition
        if not (heading.is_section and is_others and heading not in self.side.new.position):
            return False
        above = self.side.new.parent[self.nodes[0]].heading
        return self._starts_list_below() and not is_release(above, heading.heading)

    def _extends_block_above(self) -> bool:
        """Return whether the blocks that one side inserted here continue the block just above them.

        They do if that side also edited the block above in one of two ways: it added text at the
        end, or it took a line out and made that the first inserted line.
        """
        above = self.nodes[0].previous
        was = above and self.side.old_of.get(above)
        if not (above and was and was.body):
            return False
        is_grown = above.body.startswith(was.body)
        first_line = self.nodes[0].body.partition("\n")[0].strip()
        is_cut = first_line in map(str.strip, was.body.split("\n"))
        return above.heading != was.heading and (is_grown or is_cut)

    def _extends_block_below(self) -> bool:
        """Return whether the block after this run of inserted blocks gained lines at its top.

        The lines must have been added by the side that inserted the run, with the block's old text
        unchanged below them.
        """
        below = self._below()
        was = below and self.side.old_of.get(below)
        return bool(below and was and was.body and below.body.endswith("\n" + was.body))

    def _starts_list_below(self) -> bool:
        """Return whether this run of inserted blocks adds items at the top of the list below it.

        Items inserted in the middle of a list give False.
        """
        below = self._below()
        is_more_of_list_above = self.is_list and continues_list(self.nodes[0])
        return bool(below and continues_list(below)) and not is_more_of_list_above

    def _below(self) -> TextNode | None:
        """Return the node after these inserted blocks and their children, or None at the end.

        It is looked up in the note of the side that inserted them.
        """
        *_, last = walk(self.nodes[-1])
        return self.side.new.after(last)


def order_runs(slots: list[_Slot], sides: Mapping[int, Matching[TextNode]]) -> Iterator[TextNode]:
    """Reorder a merge's nodes (`slots`) so that the blocks each side inserted stay together.

    This matters where both sides inserted at one position. `sides` has each side's matching with
    the base. Yield the inserted nodes that must conflict, because no order is right or because a
    new heading would cut them off from their list. `slots` is changed in place, as the generator is
    consumed.
    """
    sizes, seen = _subtree_sizes(slots), set[_Slot]()
    for start in range(len(slots)):
        runs: dict[int, _Run] = {}
        end = start
        while end < len(slots) and (slot := slots[end]) not in seen and _is_new_block(slot):
            if slot.parent is not slots[start].parent:
                break
            (side,) = slot.placed_by
            run = runs.setdefault(side, _Run(sides[side], [], []))
            run.nodes.extend(filter(None, slot.nodes))
            run.slots.extend(slots[end : end + sizes[slot]])
            seen.add(slot)
            end += sizes[slot]
        if end < len(slots):
            yield from (
                n for run in runs.values() if run.is_cut_off_by(slots[end]) for n in run.nodes
            )
        if len(runs) == 2:
            first, second = runs.values()
            if second.may_follow(first):
                slots[start:end] = first.slots + second.slots
            elif first.may_follow(second):
                slots[start:end] = second.slots + first.slots
            else:
                yield from first.nodes + second.nodes


def _is_new_block(slot: _Slot) -> bool:
    """Return whether `slot` (a node of a merge's result) is a block that only one side added.

    It is False if the block's position is in conflict, for a section, and for a line that annotates
    a block, such as `^id` or `key:: value`.
    """
    nodes = [node for node in slot.nodes if node]
    is_added_once = len(nodes) == 1 and not (slot.nodes[BASE] or slot.dispute)
    return is_added_once and not (nodes[0].is_section or nodes[0].attribute)


def _subtree_sizes(slots: list[_Slot]) -> dict[_Slot, int]:
    """Map each node of a merge's result (`slots`, in text order) to the size of its subtree.

    That counts the node itself and the descendants right after it.
    """
    sizes = dict.fromkeys(slots, 1)
    open_slots: list[_Slot] = []
    for slot in slots:
        while open_slots and open_slots[-1] is not slot.parent:
            open_slots.pop()
        for above in open_slots:
            sizes[above] += 1
        open_slots.append(slot)
    return sizes


def _indent(node: TextNode) -> int:
    """Return the width of the spaces, tabs and `>` signs that a block starts with."""
    line = node.text.expandtabs(4)
    return len(line) - len(line.lstrip(" >"))
