"""Keep a new changelog entry out of the release that the other side made meanwhile.

The entry becomes a conflict, and the conflict is moved to where the unreleased changes go. So
choosing the entry leaves it unreleased. Headings that the entry needs there go inside the markers
with it.

    base: ## Unreleased     ours: ## 1.1     theirs: ## Unreleased     ->   <<<<<<<
          - a                     - a                - a                    =======
                                                     - b                    ## Unreleased
                                                                            - b
                                                                            >>>>>>>
                                                                            ## 1.1
                                                                            - a
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from notetree.markdown.conventions import is_release, is_unreleased
from notetree.markdown.tree import TextNode
from notetree.threeway import changed
from notetree.tree.arrange import Dispute, Slot
from notetree.tree.node import Matching

_Slot = Slot[TextNode]


def with_entries_unreleased(
    slots: list[_Slot], sides: Mapping[int, Matching[TextNode]]
) -> list[_Slot]:
    """Return a merged changelog's nodes (`slots`), with new entries moved out of a new release.

    If one side adds an entry while the other makes a release, the entry conflicts. It goes above
    the release, under the headings that its author saw. `sides` maps OURS and THEIRS to that side's
    matching with the base.
    """
    for entries, sections in list(_displaced_entries(slots)):
        (side,) = entries[0].placed_by
        node = entries[0].nodes[side]
        if node is None or node in sides[side].old_of:
            continue
        seen = _sections_above(node, sides[side])
        pairs = enumerate(zip(seen, sections, strict=False))
        depth = next((k for k, (was, now) in pairs if was.heading != merged_title(now)), None)
        if depth is not None and is_release(seen[depth].heading, merged_title(sections[depth])):
            slots = _refiled(slots, entries, seen[depth:], sections[depth])
    return slots


def merged_title(slot: _Slot) -> str:
    """Return the three-way merge of a section's heading, or of a list item's text.

    `slot` holds the node's base, our and their version. If both sides changed the text, ours wins.
    """
    base, ours, theirs = (n and (n.heading if n.is_section else n.body) for n in slot.nodes)
    return changed(base, ours or base, theirs or base) or ""


def _displaced_entries(slots: list[_Slot]) -> Iterator[tuple[list[_Slot], list[_Slot]]]:
    """Yield each group of sibling nodes whose place conflicts, with the sections around it.

    The conflict is that one side added or moved them under a heading or block that the other side
    changed. `slots` are the nodes of a merge, in text order. Each result is (the siblings with
    their descendants, the sections now around them, outermost first).
    """
    sections: list[_Slot] = []
    tops: dict[_Slot | None, _Slot] = {}

    def group_of(slot: _Slot) -> object:
        """Return a key for grouping `slot`, a node of a merge, with others in the same conflict.

        The conflict is that one side put nodes under a parent that the other side changed. Siblings
        put there by the same side share a key, as do their descendants. Return None if `slot` is in
        no such conflict.
        """
        if slot.dispute is not Dispute.DISPLACED or not slot.placed_by:
            return None
        top = tops[slot] = tops.get(slot.parent, slot)
        return top.parent, top.placed_by, _is_section(top)

    for is_displaced, group in groupby(slots, group_of):
        if is_displaced:
            yield list(group), sections
            continue
        for slot in filter(_is_live_section, group):
            depth = sections.index(slot.parent) + 1 if slot.parent in sections else 0
            sections = [*sections[:depth], slot]


def _refiled(
    slots: list[_Slot], entries: list[_Slot], headings: list[TextNode], release: _Slot
) -> list[_Slot]:
    """Return a merged changelog's nodes (`slots`) with new `entries` moved above a `release`.

    One side added the entries, while the other side made the section `release`, such as `## 2.1`.
    The entries go back under the `headings` that they were written under, outermost first, such as
    Unreleased > Fixed. A missing heading is inserted, as part of the conflict.
    """
    (side,), moving = entries[0].placed_by, set(entries)
    slots = [slot for slot in slots if slot not in moving]
    parent, end = release.parent, slots.index(release)
    start = slots.index(parent) + 1 if parent else 0
    for depth, heading in enumerate(headings):
        subsections = _subsections(slots, parent, start, end)
        fitting = (
            k
            for k in subsections
            if merged_title(slots[k]) == heading.heading
            or (depth == 0 and is_unreleased(merged_title(slots[k])))
        )
        if (found := next(fitting, None)) is None:
            # The unreleased changes go above the other releases that are new.
            while depth == 0 and subsections and slots[subsections[-1]].placed_by:
                end = subsections.pop()
            found, end = end, end + 1
            slots.insert(found, Slot([None] * 3, dispute=Dispute.DISPLACED, parent=parent))
            slots[found].nodes[side] = replace(heading, children=[])
        parent, start = slots[found], found + 1
        end = next((k for k in subsections if k > found), end)
    if not _is_section(entries[0]):
        end = next(iter(_subsections(slots, parent, start, end)), end)
    for entry in entries:
        entry.parent = entry.parent if entry.parent in moving else parent
    return [*slots[:end], *entries, *slots[end:]]


def _subsections(slots: list[_Slot], parent: _Slot | None, start: int, end: int) -> list[int]:
    """Return the indexes in `slots`, a merge's nodes, of the subsections of `parent`.

    Only indexes from `start` up to `end` are searched. A section that is deleted or in conflict is
    skipped, unless a side added or moved it there.
    """
    return [
        k
        for k, slot in enumerate(slots[start:end], start)
        if slot.parent is parent and _is_section(slot) and (slot.is_live or slot.placed_by)
    ]


def _sections_above(node: TextNode, side: Matching[TextNode]) -> list[TextNode]:
    """Return the sections that contain `node` in one `side`'s note, outermost first.

    Return [] if its parent is a block, such as a list item.
    """
    above: list[TextNode] = []
    while node in side.new.parent:
        above.insert(0, node := side.new.parent[node])
    return above if above[-1].is_section else []


def _is_section(slot: _Slot) -> bool:
    """Return whether `slot` (a node of a merge) is a section in the base, ours or theirs."""
    return any(node.is_section for node in slot.nodes if node)


def _is_live_section(slot: _Slot) -> bool:
    """Return whether `slot` (a node of a merge) is a section, neither deleted nor in conflict."""
    return slot.is_live and _is_section(slot)
