"""Tell whether a block that seems to have moved may instead have been copied.

    base: Intro      ours: Intro
          block            block, edited
          End              End
                           block

Ours has either moved the block and written a similar one, or copied it and edited the original.
The text cannot tell which, so the other side's edit of the block has no sure place.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from notetree.markdown.conventions import gist
from notetree.markdown.tree import TextNode
from notetree.text.words import Shingles, likeness, shingles
from notetree.tree.match import SIMILAR
from notetree.tree.node import Matching, walk


class Lookalikes:
    """Finds the new blocks of one side that resemble a block of the base."""

    def __init__(self, matching: Matching[TextNode]) -> None:
        self._matching = matching
        self._shingles = cache(_shingles_of)

    def has_rival(self, block: TextNode, is_moved: bool) -> bool:
        """Say whether a new block could be this block of the base, in place of its partner."""
        # In the old place a rival may also have grown. Elsewhere it must be much like the block.
        for node in self._new_among(self._in_places_left_by(block), block):
            own, other = self._shingles(block), self._shingles(node)
            if likeness(own, other) >= SIMILAR or len(own & other) > SIMILAR * len(own):
                return True
        return is_moved and any(
            likeness(self._shingles(block), self._shingles(node)) >= SIMILAR
            for node in self._new_among(self._matching.new.nodes, block)
        )

    def _new_among(self, nodes: Iterable[TextNode], like: TextNode) -> Iterator[TextNode]:
        old_of, kind = self._matching.old_of, like.traits.kind
        return (node for node in nodes if node not in old_of and node.traits.kind == kind)

    def _in_places_left_by(self, node: TextNode) -> Iterator[TextNode]:
        """Yield what now stands where a node stood, or one of its ancestors, if that has left.

        A node can leave without counting as moved: with its section, or by a swap with a neighbour.
        """
        old, new, new_of = self._matching.old, self._matching.new, self._matching.new_of
        while node is not old.root:
            start, end = self._old_place(node)
            if node in new_of and not start <= new.position[new_of[node]] < end:
                yield from new.nodes[start:end]
            node = old.parent[node]

    def _old_place(self, top: TextNode) -> tuple[int, int]:
        """Return the side's positions between the nearest old neighbours of a node."""
        old, new, new_of = self._matching.old, self._matching.new, self._matching.new_of
        last = top
        while last.children:
            last = last.children[-1]

        def nearest(places: range) -> int:
            kept = (new_of[old.nodes[k]] for k in places if old.nodes[k] in new_of)
            return next((new.position[node] for node in kept), len(new.nodes))

        above = nearest(range(old.position[top] - 1, -1, -1))
        return above + 1, nearest(range(old.position[last] + 1, len(old.nodes)))


def _shingles_of(top: TextNode) -> Shingles:
    return shingles(" ".join(gist(node.body) for node in walk(top)))
