"""Merge the range of a summary, by the nodes that it covers and not by their positions."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from notetree.formats.json_reader import number
from notetree.formats.mindmap_reader import SUMMARY
from notetree.merge.items import MergedItems
from notetree.merge.model import Reason, Sides, changed, is_settled
from notetree.merge.values import Clash
from notetree.tree.items import Item
from notetree.tree.node import Tree


class _Cover(NamedTuple):
    """One side's range, in merged items. With no range, a summary is about its owner."""

    nodes: list[Item]
    siblings: dict[Item, int]
    written: Any


class Ranges:
    """For the summaries of one owner, whose merged `children` are these."""

    def __init__(self, merged: MergedItems, children: list[Item]) -> None:
        self._merged = merged
        self._children = children
        self._siblings: dict[Item, dict[Item, int]] = {}

    def of(self, summary: Item) -> tuple[Any, Clash | None]:
        versions = zip(self._merged.versions[summary], self._merged.trees, strict=True)
        covers = Sides(*(self._cover(item, tree) if item else None for item, tree in versions))
        sides = [cover for cover in covers[1:] if cover] or [*filter(None, covers)]
        chosen, reason = self._chosen(covers, sides)
        wanted = {*chosen.nodes, *(self._arrivals(covers, sides) if chosen.nodes else ())}
        if not wanted or (chosen.siblings == self._places and wanted == set(chosen.nodes)):
            written = chosen.written
        else:
            places = sorted(self._places[node] for node in wanted if node in self._places)
            written = [number(places[0]), number(places[-1])] if places else None
            between = self._children[places[0] : places[-1]] if places else []
            strangers = (self._merged.versions[n].base for n in between if n not in wanted)
            if not places or any(strangers):
                reason = reason or Reason.MOVED_AND_CHANGED
        names = Sides(*(cover and [node.heading for node in cover.nodes] for cover in covers))
        return written, Clash("range", reason, names) if reason else None

    @cached_property
    def _places(self) -> dict[Item, int]:
        return {child: position for position, child in enumerate(self._children)}

    def _cover(self, item: Item, tree: Tree[Item]) -> _Cover:
        merged_of, owner = self._merged.merged_of, tree.parent[item]
        if owner not in self._siblings:
            nodes = (child for child in owner.children if child.traits.kind != SUMMARY)
            self._siblings[owner] = {merged_of[node]: n for n, node in enumerate(nodes)}
        nodes_covered = [merged_of[node] for node in tree.spanned(item)]
        return _Cover(nodes_covered, self._siblings[owner], item.raw.get("range"))

    def _chosen(
        self, covers: Sides[_Cover | None], sides: list[_Cover]
    ) -> tuple[_Cover, Reason | None]:
        """The side that changed the range, as judged by the children that all versions have."""
        present = [*filter(None, covers)]

        def core(cover: _Cover) -> object:
            shared = {n for n in cover.nodes if all(n in one.siblings for one in present)}
            return shared if cover.nodes else cover.written

        ours, theirs = sides[0], sides[-1]
        base = core(covers.base) if covers.base else NotImplemented
        cores = Sides(base, core(ours), core(theirs))
        if not is_settled(*cores):
            return ours, Reason.BOTH_CHANGED
        return ours if changed(*cores) == cores.ours else theirs, None

    def _arrivals(self, covers: Sides[_Cover | None], sides: list[_Cover]) -> Iterator[Item]:
        """The children that a side brought in, and covers."""
        known = covers.base.siblings if covers.base else {}
        for side, other in zip(sides, reversed(sides), strict=True):
            yield from (n for n in side.nodes if n not in known and n not in other.siblings)
