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

# From this `likeness` on, an edited block is surely the same block, even if it also moved.
_CERTAIN = 0.7
# If this many of the shingles that a block lost are in a neighbour, the block was split.
_SPLIT_SHINGLES = 4


def match_blocks(
    old: N, new: N, gist: Callable[[str], str], known: Iterable[tuple[N, N]] = ()
) -> Matching[N]:
    """Pair each block of the tree `old` with its version in `new`, where it has one.

    `known` has the (old, new) pairs of sections that are already matched. Equal text under a
    matched parent is paired first. Then comes equal text, and then similar text, anywhere in the
    tree. Last, siblings are paired by an identifying key, such as a block id, and by position.
    `gist` reduces a block's body to the text by which similarity is judged.
    """
    return _BlockMatcher(old, new, gist).run(known)


class _BlockMatcher(Matcher[N]):
    """Matches two trees of blocks, lines or sentences, which have only their text to go by.

    Here a node's `heading` is its whole text without white space, and its `body` keeps the white
    space.
    """

    # Nodes of the root's kind, which are sections, are paired by `known` alone.
    _section_kinds: Container[str] = ()

    def run(self, known: Iterable[tuple[N, N]]) -> Matching[N]:
        """Pair the blocks of the old tree with their versions in the new, and return the result.

        `known` has (old, new) pairs to start from. Blocks are then paired by equal text, by similar
        text, by an identifying key, and last by position.
        """
        for pair in known:
            self._pair(*pair)
        self._section_kinds = {self._matching.old.root.traits.kind}
        self._match_children()
        matching = self._matching
        for rule in (self._match_equal_anywhere, self._match_similar_anywhere):
            old, new = self._unmatched(matching.old.nodes, matching.new.nodes)
            if not (old and new):
                return matching
            rule(*([node for node in nodes if self._has_words(node)] for nodes in (old, new)))
            self._match_children()
        self._match_beside_neighbours()
        for after in matching.new.nodes:
            if after.children and (before := matching.old_of.get(after)):
                self._match_by_key(before.children, after.children)
                for gap in self._gaps(before.children, after.children):
                    self._match_by_position(*gap)
                self._match_children()
        return matching

    def _match_children(self) -> None:
        """Under each newly matched pair of nodes, match the old and new children with equal text.

        Those children become new pairs in turn, so this works down the tree.
        """
        subtree, text = self._subtree.__getitem__, attrgetter("heading")
        while self._pending:
            before, after = self._pending.pop()
            old, new = before.children, after.children
            if not (old and new):
                continue
            if [*map(subtree, old)] == [*map(subtree, new)]:
                for pair in zip(old, new, strict=True):
                    self._pair(*pair)
                continue
            # A text that occurs once on each side is matched wherever it is. Repeated texts are
            # matched by position.
            worded = [*filter(self._has_words, old)], [*filter(self._has_words, new)]
            for key in (text, subtree):
                for olds, news in grouped_by(*worded, key):
                    if len(olds) == len(news) == 1:
                        self._pair(olds[0], news[0])
            for olds, news in self._gaps(old, new):
                if [*map(text, olds)] != [*map(text, news)]:
                    self._pair_in_order(olds, news, subtree)
                    self._match_by_children(olds, news)
                self._pair_in_order(olds, news, text)

    def _match_by_children(self, old: list[N], new: list[N]) -> None:
        """Among blocks with identical text, match the blocks whose children are most similar.

        That tells apart records that all start with the same line, such as `- Meeting`.
        """
        with_children = self._shingles.with_children
        old, new = ([n for n in nodes if n.children] for nodes in self._unmatched(old, new))
        for olds, news in grouped_by(old, new, attrgetter("heading")):
            for pair in best_node_pairs(
                olds, news, with_children, lambda *nodes: likeness(*map(with_children, nodes))
            ):
                self._pair(*pair)

    def _match_beside_neighbours(self) -> None:
        """Pair each unmatched block that has no words, such as `---`, with its old version.

        The old version is recognised by its neighbour: it is an identical block that stood directly
        before, or directly after, the same already matched block.
        """
        old, new, old_of = self._matching.old, self._matching.new, self._matching.old_of
        for step in (1, -1):
            for neighbour, node in pairwise(new.nodes[::step]):
                if node in old_of or neighbour not in old_of or self._has_words(node):
                    continue
                at = old.position[old_of[neighbour]] + step
                if 0 < at < len(old.nodes) and old.nodes[at].heading == node.heading != "":
                    self._pair(old.nodes[at], node)

    def _match_equal_anywhere(self, old: list[N], new: list[N]) -> None:
        """Match unmatched old and new blocks that have equal text, wherever they stand.

        The text must belong to only one of `old` and one of `new`, and must not be boilerplate. The
        match is marked as doubtful if the old tree had that text more than once.
        """
        matching = self._matching
        counts = Counter(node.heading for node in matching.old.nodes)
        for key in (self._subtree.__getitem__, attrgetter("heading")):
            for olds, news in grouped_by(*self._unmatched(old, new), key):
                if len(olds) == len(news) == 1 and not self._is_boilerplate(olds[0], news[0]):
                    self._pair(olds[0], news[0])
                    if counts[olds[0].heading] > 1:
                        matching.doubtful.add(news[0])
                    self._match_children()

    def _match_similar_anywhere(self, old: list[N], new: list[N]) -> None:
        """Match blocks with similar text as edits of each other, anywhere, best pairs first."""
        matching, of_body = self._matching, self._shingles.of_body
        # Old and new nodes between the same two matched siblings get the same number.
        gap_of: dict[N, int] = {}
        for parent in dict.fromkeys(matching.new.parent[node] for node in new):
            if parent in matching.old_of:
                for olds, news in self._gaps(matching.old_of[parent].children, parent.children):
                    gap_of |= dict.fromkeys(olds + news, matching.new.position[news[0]])

        def score(before: N, after: N) -> float:
            """Rate how likely the block `after` is to be an edit of `before`. 0 forbids the pair.

            The score is the similarity of their texts, plus bonuses for having the same position
            and the same identifier, such as a leading link.
            """
            alike = likeness(of_body(before), of_body(after))
            if alike < SIMILAR or not self._may_be_edit(before, after):
                return 0
            in_place = gap_of.get(before, -1) == gap_of.get(after)
            has_same_key = (
                before.traits.trust is Trust.STRONG
                and before.traits.identity == after.traits.identity
            )
            if self._is_boilerplate(before, after):
                return 0
            return alike + in_place / 4 + has_same_key / 2

        for pair in best_node_pairs(old, new, of_body, score):
            self._pair_edited(*pair)

    def _match_by_key(self, old: Sequence[N], new: Sequence[N]) -> None:
        """Match old and new siblings by an identifier, such as a footnote label, that is unique."""
        old, new = ([node for node in nodes if node.traits.identity] for nodes in (old, new))
        for olds, news in grouped_by(old, new, lambda node: node.traits.identity):
            if len(olds) == len(news) == 1 and all(self._unmatched(olds, news)):
                self._pair_edited(olds[0], news[0])

    def _match_by_position(self, old: list[N], new: list[N]) -> None:
        """Match similar leftover blocks of `old` and `new` as edits of each other.

        Both lists lie between the same two matched neighbours, which lets less similar text count.
        A lone code block or table is matched whatever its text. The pairs keep their order.
        """
        of_body, with_children = self._shingles.of_body, self._shingles.with_children

        def score(i: int, j: int) -> float:
            """Rate the block `new[j]` as an edit of the block `old[i]`, by similarity.

            0 forbids the pair. Less similarity is needed if the blocks have the same position, and
            none for a code block or table that is the only candidate.
            """
            before, after = old[i], new[j]
            alike = max(
                likeness(of_body(before), of_body(after)),
                likeness(with_children(before), with_children(after)),
            )
            is_grown = overlap(of_body(before), of_body(after)) >= 0.8
            is_same_index = len(old) == len(new) and i == j
            # A code block or a table in the same position is the same block, whatever it holds now.
            # Prose is not.
            is_alone = len(old) == len(new) == 1 and not before.traits.is_replaceable
            # Text in the same place is likelier an edit, but a few common words do not show it.
            is_related = alike >= RELATED_BLOCKS and bool(before.children) == bool(after.children)
            fits = alike >= SIMILAR or (alike >= RELATED and is_grown) or is_alone
            fits = fits or (
                is_same_index and (is_related or is_respelled(before.heading, after.heading))
            )
            return alike + 0.01 if fits and self._may_be_edit(before, after) else 0

        found = best_pairs([*map(of_body, old)], [*map(of_body, new)], score)
        weights = [len(of_body(old[i])) + 1 for i, _ in found]
        for k in heaviest_ascending([j for _, j in found], weights):
            self._pair_edited(old[found[k][0]], new[found[k][1]])

    def _pair_edited(self, before: N, after: N) -> None:
        """Match a block with its edited version, marking the match as doubtful for a large edit.

        Replacing a link, a number or a name also makes the match doubtful.
        """
        self._pair(before, after)
        old_shingles, new_shingles = self._shingles.of_body(before), self._shingles.of_body(after)
        is_much_changed = (
            likeness(old_shingles, new_shingles) < _CERTAIN
            and overlap(old_shingles, new_shingles) < 1
        )
        was, now = (set(re.findall(SPECIFIC, node.body)) for node in (before, after))
        if is_much_changed or (was - now and now - was):
            self._matching.doubtful.add(after)

    def _may_be_edit(self, before: N, after: N) -> bool:
        """Return whether the block `after` may be matched with `before`, as an edit of it.

        They must be of the same kind, and not sections. The paragraph must also not have been split
        or joined, since a merge could not tell in which half a concurrent edit belongs. A split or
        join shows when many of the words that one version lacks are in unmatched blocks next to
        that version.
        """
        matching, of_body = self._matching, self._shingles.of_body
        for tree, node, partner, paired in (
            (matching.new, after, before, matching.old_of),
            (matching.old, before, after, matching.new_of),
        ):
            missing, at = of_body(partner) - of_body(node), tree.position[node]
            beside = (n for n in tree.nodes[max(at - 2, 1) : at + 3] if n not in paired)
            if len(missing) >= _SPLIT_SHINGLES:
                found = frozenset().union(*(of_body(n) & missing for n in beside))
                if len(found) >= max(_SPLIT_SHINGLES, len(missing) / 2):
                    return False
        return self._may_pair(before, after)

    def _may_pair(self, before: N, after: N) -> bool:
        """Return whether an old and a new node may be matched as two versions of one block.

        They must be of the same kind, and must not be sections.
        """
        return super()._may_pair(before, after) and before.traits.kind not in self._section_kinds

    def _has_words(self, node: N) -> bool:
        """Return whether a block has any letter or digit.

        A rule or an empty bullet looks like every other, so it is matched only by its position.
        """
        return any(map(str.isalnum, node.heading))

    def _is_boilerplate(self, before: N, after: N) -> bool:
        """Return whether two alike blocks are just short stock text under unrelated parents.

        That is so if the old block is short and neither parent has a match. An example is "done"
        under a deleted item and under a different, new item. That is not a move.
        """
        matching = self._matching
        was, now = matching.old.parent[before], matching.new.parent[after]
        are_parents_unmatched = was not in matching.new_of and now not in matching.old_of
        return (
            are_parents_unmatched
            and was.traits.is_replaceable
            and len(self._shingles.of_body(before)) < DISTINCTIVE_SHINGLES
        )
