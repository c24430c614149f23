"""What the matchers of sections and of blocks share: thresholds, caches and ways to add pairs.

To match two trees is to decide which node of the new tree is a version of which node of the old
tree. `match_headings.py` does that for nodes with headings, and `match_blocks.py` for nodes that
have only text.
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

# Two texts with a `likeness` of at least SIMILAR count as versions of each other. RELATED is enough
# if there is a second clue, such as the same heading or position.
SIMILAR = 0.5
RELATED = 0.25
# The counterpart of RELATED for blocks, which are short and share "the" and "to" by chance.
RELATED_BLOCKS = 0.3
# A text with fewer shingles than this ("TBD", "None yet") is too common to identify its node.
DISTINCTIVE_SHINGLES = 7
# Matches a wikilink, a number or a capitalised name. Two similar texts that differ in one of these
# may be about different things.
SPECIFIC = r"\[\[[^\]]*|\d[\d.:/-]*|(?<=[a-z,] )[A-Z]\w+"


class ShingleCache(Generic[N]):
    """Computes each node's shingles (its words and word pairs) on first use, and caches them.

    `gist` is applied to a node's body first, to remove text that should not be compared.
    """

    def __init__(self, gist: Callable[[str], str] = str) -> None:
        self._gist = gist
        self._of_body: dict[N, Shingles] = {}
        self._with_children: dict[N, Shingles] = {}

    def of_body(self, node: N) -> Shingles:
        """Return the words and word pairs of the node's own body."""
        if node not in self._of_body:
            self._of_body[node] = shingles(self._gist(node.body))
        return self._of_body[node]

    def with_children(self, node: N) -> Shingles:
        """Return the words and word pairs of `node`'s body and its children's headings and bodies.

        Only direct children count. They are included because many parents have no text of their
        own.
        """
        if node not in self._with_children:
            parts = (self.of_body(child) | shingles(child.heading) for child in node.children)
            self._with_children[node] = self.of_body(node).union(*parts)
        return self._with_children[node]


class Matcher(Generic[N]):
    """The base class for finding which nodes of an old tree became which nodes of a new tree.

    It holds the pairs found so far, and has methods that add more.
    """

    def __init__(self, old: N, new: N, gist: Callable[[str], str] = str) -> None:
        self._matching = matching = Matching(Tree(old), Tree(new))
        self._shingles: ShingleCache[N] = ShingleCache(gist)
        # The pairs whose children have yet to be matched.
        self._pending = [(matching.old.root, matching.new.root)]
        # Equal bodies get the same number, and so do equal subtrees, which makes them quick to
        # compare. Levels and the white space in bodies are ignored. An empty body is 0.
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
        """Group the unmatched nodes by `key`, and match each group of one old and one new node."""
        for olds, news in grouped_by(*self._unmatched(old, new), key):
            if len(olds) == len(news) == 1:
                self._pair(olds[0], news[0])

    def _pair(self, before: N, after: N) -> None:
        """Record the old node `before` and the new node `after` as two versions of one node.

        Their children are queued to be matched next. Do nothing if either is already matched, or if
        they cannot be one node, as when their kinds differ.
        """
        matching = self._matching
        if (
            before not in matching.new_of
            and after not in matching.old_of
            and self._may_pair(before, after)
        ):
            matching.new_of[before], matching.old_of[after] = after, before
            self._pending.append((before, after))

    def _may_pair(self, before: N, after: N) -> bool:
        """Return whether two nodes are of one kind, and so may be two versions of one node."""
        return before.traits.kind == after.traits.kind

    def _pair_in_order(self, old: list[N], new: list[N], key: Callable[[N], Hashable]) -> None:
        """Match unmatched old and new nodes that have an equal `key`, keeping their order."""
        old, new = self._unmatched(old, new)
        if not (old and new):
            return
        for i, j in equal_pairs([*map(key, old)], [*map(key, new)]):
            self._pair(old[i], new[j])

    def _gaps(self, old: Sequence[N], new: Sequence[N]) -> Iterator[tuple[list[N], list[N]]]:
        """Yield the unmatched (old nodes, new nodes) that lie at the same place in both lists.

        The lists are cut at the matched nodes that kept their order, like the hunks of a diff. A
        stretch is skipped unless it has unmatched nodes in both lists.
        """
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
        """Return the nodes of `old`, and the nodes of `new`, that have no match yet."""
        new_of, old_of = self._matching.new_of, self._matching.old_of
        return [n for n in old if n not in new_of], [n for n in new if n not in old_of]


def grouped_by(
    old: Sequence[N], new: Sequence[N], key: Callable[[N], Hashable]
) -> Iterator[tuple[list[N], list[N]]]:
    """Yield (old nodes, new nodes) for each value of `key` that occurs in both lists."""
    groups: dict[Hashable, tuple[list[N], list[N]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((old, new)):
        for node in nodes:
            groups[key(node)][side].append(node)
    return (group for group in groups.values() if all(group))


def best_node_pairs(
    old: Sequence[N],
    new: Sequence[N],
    shingles_of: Callable[[N], Shingles],
    score: Callable[[N, N], float],
) -> list[tuple[N, N]]:
    """Return one-to-one (old node, new node) pairs, chosen greedily by the highest `score`.

    A score of 0 forbids a pair. In long lists, only nodes whose `shingles_of` share a rare word or
    word pair are scored.
    """
    if not (old and new):
        return []
    pairs = best_pairs(
        [*map(shingles_of, old)], [*map(shingles_of, new)], lambda i, j: score(old[i], new[j])
    )
    return [(old[i], new[j]) for i, j in pairs]
