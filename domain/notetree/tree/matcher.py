"""What the matchers of sections and of blocks share: thresholds, caches and ways to add pairs.

To match two trees is to decide which node of the new tree is a version of which node of the old
tree. `match.py` does that for nodes with headings, and `match_blocks.py` for nodes that have only
text.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic

from notetree.text.align import equal_pairs, gaps, heaviest_ascending
from notetree.text.words import (
    Shingles,
    best_pairs,
    shingles,
)
from notetree.tree.node import Matching, N, Tree

# Likeness at which two texts are versions of one, and at which they are so given a second clue.
SIMILAR = 0.5
RELATED = 0.25
# The second figure for blocks, which are short, and share "the" and "to" by chance.
RELATED_BLOCKS = 0.3
# A text with fewer shingles ("TBD", "None yet") says too little to name its section.
DISTINCTIVE_SHINGLES = 7
# A link, a number or a name. With another in its place, like text may be about another thing.
SPECIFIC = r"\[\[[^\]]*|\d[\d.:/-]*|(?<=[a-z,] )[A-Z]\w+"


class ShingleCache(Generic[N]):
    """What nodes are recognised by, worked out once and only when asked for."""

    def __init__(self, gist: Callable[[str], str] = str) -> None:
        self._gist = gist
        self._own: dict[N, Shingles] = {}
        self._wider: dict[N, Shingles] = {}

    def own(self, node: N) -> Shingles:
        if node not in self._own:
            self._own[node] = shingles(self._gist(node.body))
        return self._own[node]

    def wider(self, node: N) -> Shingles:
        """With the children's text, since many a parent has none of its own."""
        if node not in self._wider:
            parts = (self.own(child) | shingles(child.heading) for child in node.children)
            self._wider[node] = self.own(node).union(*parts)
        return self._wider[node]


class Matcher(Generic[N]):
    """A matching under way, and the ways to add pairs to it."""

    def __init__(self, old: N, new: N, gist: Callable[[str], str] = str) -> None:
        self._matching = matching = Matching(Tree(old), Tree(new))
        self._marks: ShingleCache[N] = ShingleCache(gist)
        # The pairs whose children have yet to be matched.
        self._fresh = [(matching.old.root, matching.new.root)]
        # Numbers stand for texts and subtrees. Levels and white space play no part in them.
        numbers: dict[Hashable, int] = {"": 0}
        self._body: dict[N, int] = {}
        self._subtree: dict[N, int] = {}
        for node in reversed(matching.old.nodes + matching.new.nodes):
            # Ignore a trailing `---`, which separates this section from the next.
            text = "".join(node.body.split())
            body = self._body[node] = numbers.setdefault(
                text.removesuffix("---") or text, len(numbers)
            )
            below = (self._subtree[child] for child in node.children)
            subtree = (node.heading, body, node.traits.fingerprint, *below)
            self._subtree[node] = numbers.setdefault(subtree, len(numbers))

    def _pair_unique(self, old: list[N], new: list[N], key: Callable[[N], Hashable]) -> None:
        for olds, news in grouped_by(*self._unmatched(old, new), key):
            if len(olds) == len(news) == 1:
                self._pair(olds[0], news[0])

    def _pair(self, before: N, after: N) -> None:
        matching = self._matching
        if (
            before not in matching.new_of
            and after not in matching.old_of
            and self._may_pair(before, after)
        ):
            matching.new_of[before], matching.old_of[after] = after, before
            self._fresh.append((before, after))

    def _may_pair(self, before: N, after: N) -> bool:
        return before.traits.kind == after.traits.kind

    def _pair_in_order(self, old: list[N], new: list[N], key: Callable[[N], Hashable]) -> None:
        old, new = self._unmatched(old, new)
        if not (old and new):
            return
        for i, j in equal_pairs([*map(key, old)], [*map(key, new)]):
            self._pair(old[i], new[j])

    def _gaps(self, old: Sequence[N], new: Sequence[N]) -> Iterator[tuple[list[N], list[N]]]:
        """The nodes that are left over between the same two matched neighbours, on both sides."""
        if not all(self._unmatched(old, new)):
            return
        new_of = self._matching.new_of
        place = {node: j for j, node in enumerate(new)}
        kept = [(i, place[new_of[node]]) for i, node in enumerate(old) if new_of.get(node) in place]
        anchors = heaviest_ascending([j for _, j in kept], [1] * len(kept))
        for i, i_end, j, j_end in gaps([kept[k] for k in sorted(anchors)], len(old), len(new)):
            if all(left_over := self._unmatched(old[i:i_end], new[j:j_end])):
                yield left_over

    def _unmatched(self, old: Sequence[N], new: Sequence[N]) -> tuple[list[N], list[N]]:
        new_of, old_of = self._matching.new_of, self._matching.old_of
        return [n for n in old if n not in new_of], [n for n in new if n not in old_of]


def grouped_by(
    old: Sequence[N], new: Sequence[N], key: Callable[[N], Hashable]
) -> Iterator[tuple[list[N], list[N]]]:
    """The nodes of each side, for each key that both sides have."""
    groups: dict[Hashable, tuple[list[N], list[N]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((old, new)):
        for node in nodes:
            groups[key(node)][side].append(node)
    return (group for group in groups.values() if all(group))


def best_node_pairs(
    old: Sequence[N],
    new: Sequence[N],
    marks: Callable[[N], Shingles],
    score: Callable[[N, N], float],
) -> list[tuple[N, N]]:
    if not (old and new):
        return []
    pairs = best_pairs([*map(marks, old)], [*map(marks, new)], lambda i, j: score(old[i], new[j]))
    return [(old[i], new[j]) for i, j in pairs]
