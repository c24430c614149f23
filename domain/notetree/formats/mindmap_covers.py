"""Merge what a mind map draws over a run of siblings: summaries and outer frames.

Each is stored on single nodes, so two edits that touch different nodes can still break one.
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
    """One version's range, in merged items. With none written, a summary is about its owner."""

    nodes: list[Node]
    # The owner's children, with their positions.
    children: dict[Node, int]
    written: Any

    def agrees_with(self, other: "_Cover") -> bool:
        """On the children that both have."""
        is_same_kind = bool(self.written) == bool(other.written)
        return is_same_kind and self._among(other) == other._among(self)

    def _among(self, other: "_Cover") -> set[Node]:
        return {node for node in self.nodes if node in other.children}


class Ranges:
    """For the summaries of one owner, whose merged `children` are these."""

    def __init__(self, merged: MergedItems, children: list[Node]) -> None:
        self._merged, self._children = merged, children
        self._children_of: dict[Node, dict[Node, int]] = {}

    def of(self, summary: Node) -> tuple[Any, Clash | None]:
        """The range to write, and why a person must look at it, if one must."""
        versions = zip(self._merged.versions[summary], self._merged.trees, strict=True)
        covers = Sides(*(self._cover(item, tree) if item else None for item, tree in versions))
        sides = [*filter(None, covers[1:])] or [*filter(None, covers)]
        editors = [side for side in sides if not (covers.base and side.agrees_with(covers.base))]
        is_disputed = len(editors) == 2 and not editors[0].agrees_with(editors[1])
        deciders = editors[:1] if is_disputed else editors or sides
        wanted = {node for side in deciders for node in side.nodes}
        if wanted and not is_disputed:
            # What the other side inserted into the range, the editor of the range never saw.
            known = {**(covers.base or deciders[0]).children, **deciders[0].children}
            wanted |= {node for side in sides for node in side.nodes if node not in known}
        written, is_whole = self._written(wanted, deciders)
        if is_whole and not is_disputed:
            return written, None
        reason = Reason.BOTH_CHANGED if is_disputed else Reason.MOVED_AND_CHANGED
        names = Sides(*(cover and [node.heading for node in cover.nodes] for cover in covers))
        return written, Clash("range", reason, names)

    def _written(self, wanted: set[Node], deciders: list[_Cover]) -> tuple[Any, bool]:
        """With whether it covers some of them, and no older child that stands between them."""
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
        return {child: position for position, child in enumerate(self._children)}

    def _cover(self, item: Node, tree: Tree[Node]) -> _Cover:
        merged_of, owner = self._merged.merged_of, tree.parent[item]
        if owner not in self._children_of:
            nodes = (child for child in owner.children if child.traits.kind != SUMMARY)
            places = {merged_of[node]: position for position, node in enumerate(nodes)}
            # One object for equal ones, so that each summary need not compare them again.
            self._children_of[owner] = self._places if places == self._places else places
        covered = [merged_of[node] for node in tree.spanned(item)]
        return _Cover(covered, self._children_of[owner], item.raw.get("range"))


def rival_summaries(merged: MergedItems, ranges: dict[Node, Any]) -> Iterator[tuple[Node, Clash]]:
    """The editor allows one for each range, and one for the node itself. Ours is no rival."""
    by_range: dict[str, list[Node]] = defaultdict(list)
    for summary in sorted(ranges, key=lambda one: not merged.versions[one].ours):
        by_range[dumped(ranges[summary] or None)].append(summary)
    for first, *others in by_range.values():
        for other in others:
            pairs = zip(merged.versions[first][OURS:], merged.versions[other][OURS:], strict=True)
            if not any(a and b and a.traits.span == b.traits.span for a, b in pairs):
                texts = Sides(None, first.heading, other.heading)
                yield other, Clash("range", Reason.BOTH_INSERTED, texts)


class Frames:
    """A frame is a record that each of its nodes repeats, with one `groupId` for them all.

    The editor draws it from the first of them to the last, with the first one's text and style.
    """

    def __init__(self, merged: MergedItems) -> None:
        self._merged, self._result = merged, Tree(merged.root)
        self._trees = (*merged.trees, self._result)
        self._groups = [_groups(tree) for tree in self._trees]

    def share_changes(self) -> None:
        """A node that one side put into a frame gets the other side's changes to that frame."""
        for members in self._groups[-1].values():
            frames = {node: [*map(_frame, self._merged.versions[node])] for node in members}
            peer = next((node for node in members if all(frames[node][OURS:])), None)
            if peer is None:
                continue
            for node in members:
                if not all(frames[node][OURS:]):
                    old, new = frames[peer][OURS if frames[node][OURS] else THEIRS], _frame(peer)
                    own = {k: v for k, v in _frame(node).items() if k in new or k not in old}
                    node.fields[FRAME] = own | {k: v for k, v in new.items() if old.get(k) != v}

    def clashes(self) -> Iterator[tuple[Node, Clash]]:
        """One for each frame that is not over the nodes that a side put it over.

        If a side is to be taken, those nodes get the frames that ours gives them.
        """
        broken = {name: None for name in self._groups[-1] if self._is_astray(name)}
        for side in SIDES:
            broken |= {name: None for name in self._groups[side] if self._is_undone(name, side)}
        told: set[Node] = set()
        for name in broken:
            nodes = [node for side in SIDES for node in self._kept(name, side)]
            if nodes and self._merged.options.takes_one_side:
                self._put_back_ours(nodes)
            if nodes and told.isdisjoint(nodes):
                told.update(nodes)
                covers = ([n.heading for n in self._enclosed(name, k)] or None for k in range(3))
                yield nodes[0], Clash(FRAME, Reason.BROKEN_RULE, Sides(*covers))

    def _put_back_ours(self, nodes: list[Node]) -> None:
        for node in nodes:
            ours = _frame(self._merged.versions[node].ours)
            node.fields = {key: value for key, value in node.fields.items() if key != FRAME}
            if ours:
                node.fields[FRAME] = ours

    def _is_astray(self, name: str) -> bool:
        """Whether it is in more pieces, or around other nodes, than on either side."""
        merged_of = self._merged.merged_of
        seen = {merged_of[node] for side in SIDES for node in self._enclosed(name, side)}
        pieces = [len(self._pieces(name, side)) for side in (*SIDES, -1)]
        return pieces[-1] > max(pieces[:-1]) or not seen.issuperset(self._enclosed(name, -1))

    def _is_undone(self, name: str, side: int) -> bool:
        """Whether the side put nodes into it that are not one frame now. Its id may be another."""
        nodes = self._kept(name, side)
        if set(nodes) <= set(self._kept(name, BASE)):
            return False
        now = {frame_id(node) for node in nodes}
        if len(now) > 1 or not (new_name := now.pop()):
            return True
        return new_name != name and set(self._groups[-1][new_name]) != set(nodes)

    def _kept(self, name: str, side: int) -> list[Node]:
        """What a side's nodes of it are in the result."""
        nodes = (self._merged.merged_of[node] for node in self._groups[side].get(name, ()))
        return [node for node in nodes if node in self._result.position]

    def _pieces(self, name: str, side: int) -> dict[Node, list[Node]]:
        """Its nodes, by their parents."""
        pieces = defaultdict(list)
        for node in self._groups[side].get(name, ()):
            pieces[self._trees[side].parent[node]].append(node)
        return pieces

    def _enclosed(self, name: str, side: int) -> list[Node]:
        position, enclosed = self._trees[side].position.__getitem__, []
        for parent, nodes in self._pieces(name, side).items():
            siblings = parent.children
            first, last = (bisect_left(siblings, position(nodes[k]), key=position) for k in (0, -1))
            enclosed += [n for n in siblings[first : last + 1] if n.traits.kind != SUMMARY]
        return enclosed


def _frame(node: Node | None) -> dict[str, Any]:
    return frame if node and isinstance(frame := node.fields.get(FRAME), dict) else {}


def frame_id(node: Node) -> str:
    return name if isinstance(name := _frame(node).get("groupId"), str) else ""


def _groups(tree: Tree[Node]) -> dict[str, list[Node]]:
    groups = defaultdict(list)
    for node in tree.nodes[1:]:
        if name := frame_id(node):
            groups[name].append(node)
    return groups
