"""Record which of the two sides' additions are paired or in conflict, across a whole note.

`additions.py` compares the additions under one parent. The rules here look beyond one parent: at a
text or an id that both sides added in different places, and at a key that one side changed.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from notetree.markdown.conventions import gist
from notetree.markdown.keys import Key, open_differently, unique_keys
from notetree.markdown.tree import DEFINITIONS, VERBATIM, TextNode, is_label, label_of
from notetree.text.words import (
    words,
)
from notetree.tree.arrange import Dispute
from notetree.tree.node import Matching, walk

# A text of only about this many words, such as "For example:", may repeat for good reasons.
STOCK_PHRASE_WORDS = 4

# Our node and their node.
NodePair = tuple[TextNode, TextNode]


class Additions(NamedTuple):
    """The result of comparing the nodes that the two sides added.

    `shared` has the (our node, their node) pairs that are one node in the result. `disputes` maps
    each node that must become a conflict to the reason.
    """

    shared: list[NodePair]
    disputes: dict[TextNode, Dispute]


class Pairing:
    """Finds which nodes both sides of a merge added to a note, and which additions conflict.

    The result is collected in `found`.
    """

    def __init__(self, *sides: Matching[TextNode]) -> None:
        self.sides, self.found = sides, Additions([], {})
        self.added = [[n for n in side.new.nodes if n not in side.old_of] for side in sides]
        self.is_new = {*self.added[0], *self.added[1]}.__contains__
        # The additions that are already paired, in conflict, or known to be kept separately.
        self.decided: set[TextNode] = set()
        self.shared: set[TextNode] = set()
        self.new_text = cache(self._new_text)

    @cached_property
    def old_texts(self) -> set[str]:
        """Return the texts by which the headings and blocks of the merge's base are matched.

        A block's has no list marker, task state, annotation lines or white space: `- [x] Buy milk`
        gives `Buymilk`.
        """
        return {node.heading for node in self.sides[0].old.nodes}

    def dispute(self, nodes: Iterable[TextNode], dispute: Dispute) -> None:
        """Record that the merge must show `nodes` as a conflict, and mark them as dealt with.

        `dispute` is the reason, such as that the other side added the same text somewhere else.
        """
        for node in nodes:
            self.decided.add(node)
            self.found.disputes[node] = dispute

    def new_below(self, top: TextNode) -> list[str]:
        """Return the texts of the descendants of `top` that are not in the base, in order.

        A new heading can have old blocks under it, and those blocks are left out.
        """
        return [node.heading for node in walk(top) if node is not top and self.is_new(node)]

    def _new_text(self, top: TextNode) -> str:
        """Return the new text in the subtree `top` that one side added, without hashtags and dates.

        That is the text of `top`, and of each descendant whose text the base does not have. It is
        used to tell whether the other side added the same thing.
        """
        nodes = (n for n in walk(top) if n is top or n.heading not in self.old_texts)
        return "\n".join(gist(node.heading if node.is_section else node.body) for node in nodes)

    def dispute_what_is_doubled(self) -> None:
        """Mark as a conflict each thing that both sides of a merge added, but in different places.

        That may be a block, a block id, or a footnote or link definition. Keeping both additions
        would put it into the note twice. Text that may naturally recur in two new sections or items
        is exempt.
        """
        ours, theirs = map(self._undecided_by_name, self.sides, self.added)
        for name in ours.keys() & theirs.keys():
            pair = ours[name], theirs[name]
            if pair[0].kind in DEFINITIONS or not self._is_part_of_two_records(pair):
                self.dispute(pair, Dispute.ADDED_APART)

    def dispute_changed_keys(self) -> None:
        """Mark a conflict where the sides gave the same new link or id to two different siblings.

        A leading link or an id identifies an entry, such as a list item, so the merge would have
        that entry twice. This also catches a link or id that was edited into an existing entry.
        """
        ours, theirs = self.sides
        for parent in (node for node in ours.new_of if node.children and node in theirs.new_of):
            families = [side.new_of[parent].children for side in self.sides]
            left, right = ({k.value: n for n in nodes for k in n.keys} for nodes in families)
            new = (left.keys() & right.keys()) - {k.value for n in parent.children for k in n.keys}
            if not new:
                continue
            for nodes in families:
                new &= unique_keys(node.keys for node in nodes)
            for key in new:
                if ours.old_of.get(left[key]) is not theirs.old_of.get(right[key]):
                    self.dispute((left[key], right[key]), Dispute.ADDED_APART)

    def _undecided_by_name(
        self, side: Matching[TextNode], added: list[TextNode]
    ) -> dict[Hashable, TextNode]:
        """Index one side's `added` nodes by what a note should have only once, to find duplicates.

        That is a footnote's or link's label, an id, or a long text. Additions that are already
        paired or in conflict are skipped. `side` matches the base with that side.
        """
        key_counts = Counter(key for node in side.new.nodes for key in node.keys)
        return {
            name: node
            for node in added
            if node not in self.decided
            for name in self._note_wide_names(node, key_counts)
        }

    def _note_wide_names(self, node: TextNode, key_counts: Counter[Key]) -> Iterator[Hashable]:
        """Yield each label, id or text of the added `node` that a note should have only once.

        That is the label of a footnote or link definition, an id such as `D-2`, or a block's text
        that the base lacks and that is too long to repeat by chance. If the base is empty, one word
        is long enough. `key_counts` counts the ids on the node's side of the merge, and an id that
        already repeats there is skipped.
        """
        if node.kind in DEFINITIONS:
            yield "definition", label_of(node.text)
            return
        yield from (key for key in node.keys if key.is_note_wide and key_counts[key] == 1)
        is_plain = not (node.is_section or node.attribute or (node.columns and not node.is_row))
        is_long_enough = len(words(node.body)) >= (
            STOCK_PHRASE_WORDS if len(self.old_texts) > 1 else 1
        )
        if is_plain and is_long_enough and node.heading not in self.old_texts:
            yield node.heading

    def _is_part_of_two_records(self, pair: NodePair) -> bool:
        """Return whether a block that both sides added, in different places, may be kept twice.

        `pair` is our copy and theirs. There are two cases:
        - Each copy is inside a new section or list item. The block may stay twice if it is short or
          a mere label, or if those two parents start with different links or ids.
        - A copy has no such new parent. Only verbatim text such as code may stay twice, and only if
          the base is not empty.
        """
        tops = [self._top_of(side, node) for side, node in zip(self.sides, pair, strict=True)]
        node = pair[0]
        if tops[0] is node or tops[1] is pair[1]:
            return len(self.old_texts) > 1 and node.kind in VERBATIM
        is_short = len(words(gist(node.body))) <= STOCK_PHRASE_WORDS
        return open_differently(tops[0].keys, tops[1].keys) or is_short or is_label(node)

    def _top_of(self, side: Matching[TextNode], node: TextNode) -> TextNode:
        """Return the outermost node around `node` that only one side of the merge added.

        `side` matches the base with that side. Return `node` itself if its parent is not new, or
        was added by both sides.
        """
        while self.is_new(parent := side.new.parent[node]) and parent not in self.shared:
            node = parent
        return node
