"""Merge the two things that a mind map draws over consecutive siblings: summaries and frames.

A summary is a labelled bracket, stored on the parent as a range of child positions. A frame is a
box, stored on each node inside it. Edits to different nodes can therefore break either.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from notetree.formats.mindmap_reader import FRAME, SUMMARY
from notetree.merge.records import MergedItems
from notetree.records.json_text import dumped, number
from notetree.records.merge import Clash
from notetree.threeway import Reason, Sides
from notetree.tree.node import BASE, OURS, SIDES, THEIRS, Node, Tree


class _Cover(NamedTuple):
    """The sibling nodes that a mind map's summary (a labelled bracket) covers in one version.

    The `nodes` are those of the merged tree. `written` is the `[first, last]` range of child
    positions in that version's JSON. With no range, the summary is about its parent.
    """

    nodes: list[Node]
    # All children of the summary's parent in that version, with their positions.
    children: dict[Node, int]
    written: Any

    def agrees_with(self, other: "_Cover") -> bool:
        """Return whether this and the `other` version of a mind map summary cover the same nodes.

        A summary is a bracket over siblings. Only the siblings that both versions have are
        compared. A version with a range of siblings never agrees with a version that has none.
        """
        is_same_kind = bool(self.written) == bool(other.written)
        return is_same_kind and self._among(other) == other._among(self)

    def _among(self, other: "_Cover") -> set[Node]:
        """Return the nodes of this mind map summary that its version `other` could cover too.

        A summary is a bracket over sibling nodes. A node is returned if this version covers it, and
        it is a child of the summary's parent in `other`.
        """
        return {node for node in self.nodes if node in other.children}


class Ranges:
    """Works out which of a mind map node's merged `children` each of its summaries covers.

    A summary is a labelled bracket over adjacent children.
    """

    def __init__(self, merged: MergedItems, children: list[Node]) -> None:
        self._merged, self._children = merged, children
        self._children_of: dict[Node, dict[Node, int]] = {}

    def of(self, summary: Node) -> tuple[Any, Clash | None]:
        """Merge which nodes a mind map's `summary` (a bracket over siblings) spans.

        Return (the `[first, last]` positions among the merged siblings, a conflict or None). There
        is a conflict if the sides changed the range differently, or if the covered nodes are gone
        or no longer adjacent.
        """
        versions = zip(self._merged.versions[summary], self._merged.trees, strict=True)
        covers = Sides(*(self._cover(item, tree) if item else None for item, tree in versions))
        sides = [*filter(None, covers[1:])] or [*filter(None, covers)]
        editors = [side for side in sides if not (covers.base and side.agrees_with(covers.base))]
        is_disputed = len(editors) == 2 and not editors[0].agrees_with(editors[1])
        deciders = editors[:1] if is_disputed else editors or sides
        wanted = {node for side in deciders for node in side.nodes}
        if wanted and not is_disputed:
            # Keep the nodes that the other side inserted into the range. The side that edited the
            # range never saw them, so it did not mean to exclude them.
            known = {**(covers.base or deciders[0]).children, **deciders[0].children}
            wanted |= {node for side in sides for node in side.nodes if node not in known}
        written, is_correct = self._written(wanted, deciders)
        if is_correct and not is_disputed:
            return written, None
        reason = Reason.BOTH_CHANGED if is_disputed else Reason.MOVED_AND_CHANGED
        names = Sides(*(cover and [node.heading for node in cover.nodes] for cover in covers))
        return written, Clash("range", reason, names)

    def _written(self, wanted: set[Node], deciders: list[_Cover]) -> tuple[Any, bool]:
        """Return (the range to write for a merged mind map's summary, whether it is correct).

        A summary is a bracket over sibling nodes, and its range is their `[first, last]` positions.
        It should cover the `wanted` nodes. If all of them are gone, return (None, False). A range
        is also incorrect if it takes in an unwanted node that the base had. `deciders` are versions
        of the summary, whose own range is reused if it still fits.
        """
        present = {node for node in wanted if node in self._places}
        for side in deciders:
            if not wanted or (present == set(side.nodes) and side.children is self._places):
                return side.written, True
        if not present:
            return None, False
        first, last = (end(self._places[node] for node in present) for end in (min, max))
        between = (child for child in self._children[first:last] if child not in present)
        is_parted = any(self._merged.versions[child].base for child in between)
        return [number(first), number(last)], not is_parted

    @cached_property
    def _places(self) -> dict[Node, int]:
        """Map each of `_children`, the merged children of one mind map node, to its index."""
        return {child: position for position, child in enumerate(self._children)}

    def _cover(self, item: Node, tree: Tree[Node]) -> _Cover:
        """Return what the summary `item` covers in `tree`, one version of a mind map.

        A summary is a labelled bracket over adjacent nodes. The result has the covered nodes as
        their counterparts in the merged map, the positions of all their siblings, and the range as
        written.
        """
        merged_of, owner = self._merged.merged_of, tree.parent[item]
        if owner not in self._children_of:
            nodes = (child for child in owner.children if child.traits.kind != SUMMARY)
            places = {merged_of[node]: position for position, node in enumerate(nodes)}
            # Share one dict when they are equal, so that each summary can compare them with `is`.
            self._children_of[owner] = self._places if places == self._places else places
        covered = [merged_of[node] for node in tree.spanned(item)]
        return _Cover(covered, self._children_of[owner], item.raw.get("range"))


def rival_summaries(merged: MergedItems, ranges: dict[Node, Any]) -> Iterator[tuple[Node, Clash]]:
    """Yield (summary, conflict) for each mind map summary that a merge put on another's range.

    A summary is a bracket over some children of a node, and `ranges` says which children each
    covers after the merge. The editor allows one summary per range, so ours is kept and the others
    are yielded. Two that already shared a range on one side are no conflict.
    """
    by_range: dict[str, list[Node]] = defaultdict(list)
    for summary in sorted(ranges, key=lambda node: not merged.versions[node].ours):
        by_range[dumped(ranges[summary] or None)].append(summary)
    for first, *others in by_range.values():
        for other in others:
            pairs = zip(merged.versions[first][OURS:], merged.versions[other][OURS:], strict=True)
            if not any(a and b and a.traits.span == b.traits.span for a, b in pairs):
                texts = Sides(None, first.heading, other.heading)
                yield other, Clash("range", Reason.BOTH_INSERTED, texts)


class Frames:
    """Repairs a merged mind map's frames (boxes around siblings), and finds their conflicts.

    Each node in a frame stores a copy of the frame's properties, with a common `groupId`. The
    editor draws the box from the first such node to the last, with the first node's text and style.
    """

    def __init__(self, merged: MergedItems) -> None:
        self._merged, self._result = merged, Tree(merged.root)
        # Both are indexed by version: `BASE`, `OURS`, `THEIRS`, or -1 for the merged result.
        self._trees = (*merged.trees, self._result)
        self._groups = [_groups(tree) for tree in self._trees]

    def share_changes(self) -> None:
        """Copy one side's edit of a mind map frame to the nodes that the other side added to it.

        A frame is a box around sibling nodes, each of which stores a copy of its text and style.
        After a merge, the added nodes would otherwise keep the old values. They are changed in
        place.
        """
        for members in self._groups[-1].values():
            frames = {node: [*map(_frame, self._merged.versions[node])] for node in members}
            peer = next((node for node in members if all(frames[node][OURS:])), None)
            if peer is None:
                continue
            for node in members:
                if not all(frames[node][OURS:]):
                    old, new = frames[peer][OURS if frames[node][OURS] else THEIRS], _frame(peer)
                    kept = {k: v for k, v in _frame(node).items() if k in new or k not in old}
                    node.fields[FRAME] = kept | {k: v for k, v in new.items() if old.get(k) != v}

    def clashes(self) -> Iterator[tuple[Node, Clash]]:
        """Yield (one of its nodes, conflict) for each mind map frame that a merge broke.

        A frame is a box around sibling nodes. It is broken if the merge split it, stretched it over
        other nodes, or dissolved it although a side added nodes to it. If the merge resolves
        conflicts by taking one side, the frame's nodes are also put back in the frames that they
        have on our side.
        """
        broken = {name: None for name in self._groups[-1] if self._is_split_or_stretched(name)}
        for side in SIDES:
            broken |= {name: None for name in self._groups[side] if self._is_undone(name, side)}
        reported: set[Node] = set()
        for name in broken:
            nodes = [node for side in SIDES for node in self._kept(name, side)]
            if nodes and self._merged.options.takes_one_side:
                self._put_back_ours(nodes)
            if nodes and reported.isdisjoint(nodes):
                reported.update(nodes)
                covers = ([n.heading for n in self._enclosed(name, k)] or None for k in range(3))
                yield nodes[0], Clash(FRAME, Reason.BROKEN_RULE, Sides(*covers))

    def _put_back_ours(self, nodes: list[Node]) -> None:
        """Put each of a merged mind map's `nodes` back in the frame (box) that it has on our side.

        A node that is in no frame on our side is taken out of its frame.
        """
        for node in nodes:
            ours = _frame(self._merged.versions[node].ours)
            node.fields = {key: value for key, value in node.fields.items() if key != FRAME}
            if ours:
                node.fields[FRAME] = ours

    def _is_split_or_stretched(self, name: str) -> bool:
        """Return whether a merge split or stretched the mind map frame with the id `name`.

        A frame is a box around sibling nodes. It is split if its nodes have more parents than on
        either side. It is stretched if it encloses a node that it enclosed on neither side.
        """
        merged_of = self._merged.merged_of
        seen = {merged_of[node] for side in SIDES for node in self._enclosed(name, side)}
        pieces = [len(self._pieces(name, side)) for side in (*SIDES, -1)]
        return pieces[-1] > max(pieces[:-1]) or not seen.issuperset(self._enclosed(name, -1))

    def _is_undone(self, name: str, side: int) -> bool:
        """Return whether the merge broke up a mind map frame to which `side` had added nodes.

        A frame is a box around sibling nodes, and `name` is its id. It is broken up if the nodes
        that `side` had in it no longer share one frame. It is also broken up if they now share a
        frame with another id that has further nodes.
        """
        nodes = self._kept(name, side)
        if set(nodes) <= set(self._kept(name, BASE)):
            return False
        now = {frame_id(node) for node in nodes}
        if len(now) > 1 or not (new_name := now.pop()):
            return True
        return new_name != name and set(self._groups[-1][new_name]) != set(nodes)

    def _kept(self, name: str, side: int) -> list[Node]:
        """Return the merged mind map's nodes that one version had in a frame (a box around nodes).

        `name` is the frame's id, and `side` selects the base, ours or theirs. Nodes that the merge
        deleted are left out.
        """
        nodes = (self._merged.merged_of[node] for node in self._groups[side].get(name, ()))
        return [node for node in nodes if node in self._result.position]

    def _pieces(self, name: str, side: int) -> dict[Node, list[Node]]:
        """Map each parent node to its children that are in the mind map frame with the id `name`.

        A frame is a box drawn around nodes. `side` selects the base, our or their map, or with -1
        the merged one.
        """
        pieces = defaultdict(list)
        for node in self._groups[side].get(name, ()):
            pieces[self._trees[side].parent[node]].append(node)
        return pieces

    def _enclosed(self, name: str, side: int) -> list[Node]:
        """Return the mind map nodes that one frame (a box) is drawn around.

        Those are its members, and any siblings between its first and last member, except summary
        brackets. `name` is the frame's id. `side` selects the base, our or their mind map, or with
        -1 the merged one.
        """
        position, enclosed = self._trees[side].position.__getitem__, []
        for parent, nodes in self._pieces(name, side).items():
            siblings = parent.children
            first, last = (bisect_left(siblings, position(nodes[k]), key=position) for k in (0, -1))
            enclosed += [n for n in siblings[first : last + 1] if n.traits.kind != SUMMARY]
        return enclosed


def _frame(node: Node | None) -> dict[str, Any]:
    """Return the properties of the frame (a drawn box) around a mind map `node`, or {} if none."""
    return frame if node and isinstance(frame := node.fields.get(FRAME), dict) else {}


def frame_id(node: Node) -> str:
    """Return the `groupId` of the frame (the box) that a mind map node is in.

    Return "" if it is in none.
    """
    return name if isinstance(name := _frame(node).get("groupId"), str) else ""


def _groups(tree: Tree[Node]) -> dict[str, list[Node]]:
    """Return the nodes in each of a mind map's frames (boxes around nodes), by the frame's id."""
    groups = defaultdict(list)
    for node in tree.nodes[1:]:
        if name := frame_id(node):
            groups[name].append(node)
    return groups
