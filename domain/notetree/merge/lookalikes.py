"""Detect that a block which seems to have moved may instead have been copied.

    base: Intro      ours: Intro
          block            block, edited
          End              End
                           block

Ours has either moved the block and written a similar block, or copied it and edited the original.
The text does not show which, so it is unclear where the other side's edit of the block belongs.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from notetree.markdown.conventions import gist
from notetree.markdown.tree import TextNode
from notetree.text.words import Shingles, likeness, shingles
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import Matching, walk


class Lookalikes:
    """Finds the blocks that one side added and that resemble a given block of the base."""

    def __init__(self, matching: Matching[TextNode]) -> None:
        self._matching = matching
        self._shingles, self._old_place = cache(_shingles_of), cache(self._find_old_place)

    def has_lookalike(self, block: TextNode, is_moved: bool) -> bool:
        """Return whether a merge may have paired the base's `block` with the wrong block.

        That is so if the side added a similar block at the position that `block` has left. If
        `block` was moved (`is_moved`), a similar added block anywhere counts.
        """
        places = [*self._places_left_by(block)]
        if not (places or is_moved):
            return False
        for node in self._sharing_text_with(block):
            is_in_place = any(self._matching.new.position[node] in place for place in places)
            old_words, new_words = self._shingles(block), self._shingles(node)
            # In the old position a lookalike may also have grown. Elsewhere it must be much the
            # same.
            if is_in_place and len(old_words & new_words) > SIMILAR * len(old_words):
                return True
            if (is_in_place or is_moved) and likeness(old_words, new_words) >= SIMILAR:
                return True
        return False

    @cached_property
    def _holders(self) -> dict[tuple[str, str], list[TextNode]]:
        """Map (block kind, word or word pair) to the blocks with it that a merge's side added."""
        holders = defaultdict(list)
        for node in self._matching.new.nodes:
            if node not in self._matching.old_of and not node.is_section:
                for shingle in self._shingles(node):
                    holders[node.traits.kind, shingle].append(node)
        return holders

    def _sharing_text_with(self, block: TextNode) -> Iterator[TextNode]:
        """Yield candidates for a block similar to `block`, among those that a merge's side added.

        Each is of the same kind and shares a word or word pair with `block`, and may be yielded
        more than once. The commonest third of those words and pairs, the slowest to look up, is
        skipped. No similar block is missed, since it must share at least a third.
        """
        found = (
            self._holders.get((block.traits.kind, shingle), ()) for shingle in self._shingles(block)
        )
        by_rarity = sorted(found, key=len)
        for nodes in by_rarity[: len(by_rarity) * 2 // 3 + 1]:
            yield from nodes

    def _places_left_by(self, node: TextNode) -> Iterator[range]:
        """Yield the old position of `node` and of each ancestor, if a merge's side moved it.

        `node` is from the base. Each position is a range of indexes into that side's nodes. Being
        carried along with a section, or swapped with a neighbour, also counts as being moved.
        """
        old, new, new_of = self._matching.old, self._matching.new, self._matching.new_of
        while node is not old.root:
            if node in new_of and new.position[new_of[node]] not in self._old_place(node):
                yield self._old_place(node)
            node = old.parent[node]

    def _find_old_place(self, top: TextNode) -> range:
        """Return where the base's node `top` would be in one side's version, had it stayed put.

        The result is a range of indexes into that side's nodes. It lies between the nearest nodes
        before and after `top`'s subtree that the side has kept.
        """
        old, new, new_of = self._matching.old, self._matching.new, self._matching.new_of
        last = top
        while last.children:
            last = last.children[-1]

        def nearest(places: range) -> int:
            """Return the index, in this side's nodes, of the first base node in `places` that it
            kept.

            Return the side's number of nodes if it kept none.
            """
            kept = (new_of[old.nodes[k]] for k in places if old.nodes[k] in new_of)
            return next((new.position[node] for node in kept), len(new.nodes))

        above = nearest(range(old.position[top] - 1, -1, -1))
        return range(above + 1, nearest(range(old.position[last] + 1, len(old.nodes))))


def _shingles_of(top: TextNode) -> Shingles:
    """Return the words and word pairs of a block and its descendants, without tags and dates."""
    return shingles(" ".join(gist(node.body) for node in walk(top)))
