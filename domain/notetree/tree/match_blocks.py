"""Decide which block of a new note is a version of which block of an old note.

Blocks have no headings, so they are matched by their text, their keys and their position. The
sentences or lines inside a block are matched in the same way.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter

from notetree.text.align import heaviest_ascending
from notetree.text.words import (
    best_pairs,
    is_respelled,
    likeness,
    overlap,
)
from notetree.tree.matcher import (
    DISTINCTIVE_SHINGLES,
    RELATED,
    RELATED_BLOCKS,
    SIMILAR,
    SPECIFIC,
    Matcher,
    best_node_pairs,
    grouped_by,
)
from notetree.tree.node import Matching, N, Trust

# Likeness from which a block that is both moved and reworded is surely the same block.
_CERTAIN = 0.7
# So many shingles of one block, found in its neighbour, show that text went from one to the other.
_SPLIT_SHINGLES = 4


def match_blocks(
    old: N, new: N, gist: Callable[[str], str], known: Iterable[tuple[N, N]] = ()
) -> Matching[N]:
    """Match what is below `known` pairs. First equal text among the children of a pair, then
    anywhere: equal text, similar text. Last, among siblings: the same name, the same place.

    Similarity is judged by the `gist` of two bodies.
    """
    return _BlockMatcher(old, new, gist).run(known)


class _BlockMatcher(Matcher[N]):
    """Here a node's heading is its whole text, and its body the same with white space."""

    # Nodes of the root's kind, which are sections, are paired by `known` alone.
    _settled_kinds: Container[str] = ()

    def run(self, known: Iterable[tuple[N, N]]) -> Matching[N]:
        for pair in known:
            self._pair(*pair)
        self._settled_kinds = {self._matching.old.root.traits.kind}
        self._match_children()
        matching = self._matching
        for rule in (self._equal_anywhere, self._similar_anywhere):
            old, new = self._unmatched(matching.old.nodes, matching.new.nodes)
            if not (old and new):
                return matching
            rule(*([node for node in nodes if self._is_telling(node)] for nodes in (old, new)))
            self._match_children()
        self._beside_neighbours()
        for after in matching.new.nodes:
            if after.children and (before := matching.old_of.get(after)):
                self._by_name(before.children, after.children)
                for gap in self._gaps(before.children, after.children):
                    self._same_place(*gap)
                self._match_children()
        return matching

    def _match_children(self) -> None:
        subtree, text = self._subtree.__getitem__, attrgetter("heading")
        while self._fresh:
            before, after = self._fresh.pop()
            old, new = before.children, after.children
            if not (old and new):
                continue
            if [*map(subtree, old)] == [*map(subtree, new)]:
                for pair in zip(old, new, strict=True):
                    self._pair(*pair)
                continue
            # What stands once on each side is a pair wherever it stands. Repeats go by their place.
            telling = [*filter(self._is_telling, old)], [*filter(self._is_telling, new)]
            for key in (text, subtree):
                for olds, news in grouped_by(*telling, key):
                    if len(olds) == len(news) == 1:
                        self._pair(olds[0], news[0])
            for olds, news in self._gaps(old, new):
                if [*map(text, olds)] != [*map(text, news)]:
                    self._pair_in_order(olds, news, subtree)
                    self._by_like_children(olds, news)
                self._pair_in_order(olds, news, text)

    def _by_like_children(self, old: list[N], new: list[N]) -> None:
        """Pair nodes that have one text, as records have, by the text of their children."""
        wider = self._marks.wider
        old, new = ([n for n in nodes if n.children] for nodes in self._unmatched(old, new))
        for olds, news in grouped_by(old, new, attrgetter("heading")):
            for pair in best_node_pairs(olds, news, wider, lambda *two: likeness(*map(wider, two))):
                self._pair(*pair)

    def _beside_neighbours(self) -> None:
        """Pair a node without words, such as a rule, if it came along with the node beside it."""
        old, new, old_of = self._matching.old, self._matching.new, self._matching.old_of
        for step in (1, -1):
            for neighbour, node in pairwise(new.nodes[::step]):
                if node in old_of or neighbour not in old_of or self._is_telling(node):
                    continue
                at = old.position[old_of[neighbour]] + step
                if 0 < at < len(old.nodes) and old.nodes[at].heading == node.heading != "":
                    self._pair(old.nodes[at], node)

    def _equal_anywhere(self, old: list[N], new: list[N]) -> None:
        matching = self._matching
        counts = Counter(node.heading for node in matching.old.nodes)
        for key in (self._subtree.__getitem__, attrgetter("heading")):
            for olds, news in grouped_by(*self._unmatched(old, new), key):
                if len(olds) == len(news) == 1 and not self._is_boilerplate(olds[0], news[0]):
                    self._pair(olds[0], news[0])
                    if counts[olds[0].heading] > 1:
                        matching.doubtful.add(news[0])
                    self._match_children()

    def _similar_anywhere(self, old: list[N], new: list[N]) -> None:
        matching, own = self._matching, self._marks.own
        # Old and new nodes between the same two matched siblings get the same number.
        gap_of: dict[N, int] = {}
        for parent in dict.fromkeys(matching.new.parent[node] for node in new):
            if parent in matching.old_of:
                for olds, news in self._gaps(matching.old_of[parent].children, parent.children):
                    gap_of |= dict.fromkeys(olds + news, matching.new.position[news[0]])

        def score(one: N, other: N) -> float:
            alike = likeness(own(one), own(other))
            if alike < SIMILAR or not self._may_be_edit(one, other):
                return 0
            in_place = gap_of.get(one, -1) == gap_of.get(other)
            is_namesake = (
                one.traits.trust is Trust.STRONG and one.traits.identity == other.traits.identity
            )
            return 0 if self._is_boilerplate(one, other) else alike + in_place / 4 + is_namesake / 2

        for pair in best_node_pairs(old, new, own, score):
            self._pair_edited(*pair)

    def _by_name(self, old: Sequence[N], new: Sequence[N]) -> None:
        """Pair the siblings that alone have some name, such as a key or a footnote's label."""
        old, new = ([node for node in nodes if node.traits.identity] for nodes in (old, new))
        for olds, news in grouped_by(old, new, lambda node: node.traits.identity):
            if len(olds) == len(news) == 1 and all(self._unmatched(olds, news)):
                self._pair_edited(olds[0], news[0])

    def _same_place(self, old: list[N], new: list[N]) -> None:
        own, wider = self._marks.own, self._marks.wider

        def score(i: int, j: int) -> float:
            one, other = old[i], new[j]
            alike = max(likeness(own(one), own(other)), likeness(wider(one), wider(other)))
            is_grown = overlap(own(one), own(other)) >= 0.8
            in_step = len(old) == len(new) and i == j
            # A fence or a table is the same one whatever was written in it. Prose is not.
            is_alone = len(old) == len(new) == 1 and not one.traits.is_replaceable
            # Text in the same place is likelier an edit, but a few common words do not show it.
            is_akin = alike >= RELATED_BLOCKS and bool(one.children) == bool(other.children)
            fits = alike >= SIMILAR or (alike >= RELATED and is_grown) or is_alone
            fits = fits or (in_step and (is_akin or is_respelled(one.heading, other.heading)))
            return alike + 0.01 if fits and self._may_be_edit(one, other) else 0

        found = best_pairs([*map(own, old)], [*map(own, new)], score)
        weights = [len(own(old[i])) + 1 for i, _ in found]
        for k in heaviest_ascending([j for _, j in found], weights):
            self._pair_edited(old[found[k][0]], new[found[k][1]])

    def _pair_edited(self, before: N, after: N) -> None:
        self._pair(before, after)
        one, other = self._marks.own(before), self._marks.own(after)
        is_much_changed = likeness(one, other) < _CERTAIN and overlap(one, other) < 1
        was, now = (set(re.findall(SPECIFIC, node.body)) for node in (before, after))
        if is_much_changed or (was - now and now - was):
            self._matching.doubtful.add(after)

    def _may_be_edit(self, before: N, after: N) -> bool:
        """A paragraph that was split or joined is no one block: an edit may be in either half."""
        matching, own = self._matching, self._marks.own
        for tree, node, partner, paired in (
            (matching.new, after, before, matching.old_of),
            (matching.old, before, after, matching.new_of),
        ):
            missing, at = own(partner) - own(node), tree.position[node]
            beside = (n for n in tree.nodes[max(at - 2, 1) : at + 3] if n not in paired)
            if len(missing) >= _SPLIT_SHINGLES:
                found = frozenset().union(*(own(n) & missing for n in beside))
                if len(found) >= max(_SPLIT_SHINGLES, len(missing) / 2):
                    return False
        return self._may_pair(before, after)

    def _may_pair(self, before: N, after: N) -> bool:
        return super()._may_pair(before, after) and before.traits.kind not in self._settled_kinds

    def _is_telling(self, node: N) -> bool:
        """A rule or an empty bullet could be any other, so it is matched only where it stands."""
        return any(map(str.isalnum, node.heading))

    def _is_boilerplate(self, before: N, after: N) -> bool:
        """A word or two, such as "done", under an item that went and an unlike one that came."""
        matching = self._matching
        was, now = matching.old.parent[before], matching.new.parent[after]
        is_strange = was not in matching.new_of and now not in matching.old_of
        return (
            is_strange
            and was.traits.is_replaceable
            and len(self._marks.own(before)) < DISTINCTIVE_SHINGLES
        )
