"""Merge the range of a summary, by the nodes that it covers and not by their positions."""

from functools import cached_property
from typing import Any, NamedTuple

from notetree.formats.json_reader import number
from notetree.formats.mindmap_reader import SUMMARY
from notetree.merge.items import MergedItems
from notetree.merge.model import Reason, Sides
from notetree.merge.values import Clash
from notetree.tree.items import Item
from notetree.tree.node import Tree


class _Cover(NamedTuple):
    """One version's range, in merged items. With none written, a summary is about its owner."""

    nodes: list[Item]
    # The owner's children, with their positions.
    children: dict[Item, int]
    written: Any

    def agrees_with(self, other: "_Cover") -> bool:
        """On the children that both have."""
        is_same_kind = bool(self.written) == bool(other.written)
        return is_same_kind and self._among(other) == other._among(self)

    def _among(self, other: "_Cover") -> set[Item]:
        return {node for node in self.nodes if node in other.children}


class Ranges:
    """For the summaries of one owner, whose merged `children` are these."""

    def __init__(self, merged: MergedItems, children: list[Item]) -> None:
        self._merged, self._children = merged, children
        self._children_of: dict[Item, dict[Item, int]] = {}

    def of(self, summary: Item) -> tuple[Any, Clash | None]:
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

    def _written(self, wanted: set[Item], deciders: list[_Cover]) -> tuple[Any, bool]:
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
    def _places(self) -> dict[Item, int]:
        return {child: position for position, child in enumerate(self._children)}

    def _cover(self, item: Item, tree: Tree[Item]) -> _Cover:
        merged_of, owner = self._merged.merged_of, tree.parent[item]
        if owner not in self._children_of:
            nodes = (child for child in owner.children if child.traits.kind != SUMMARY)
            places = {merged_of[node]: position for position, node in enumerate(nodes)}
            # One object for equal ones, so that each summary need not compare them again.
            self._children_of[owner] = self._places if places == self._places else places
        covered = [merged_of[node] for node in tree.spanned(item)]
        return _Cover(covered, self._children_of[owner], item.raw.get("range"))
