"""Find the blocks that moved from one note to another, after each note's own blocks are matched.

A vault has far more text that is similar by chance than one note has, so the evidence must be
stronger. The text must be long enough, must have left just one place and arrived in just one, and
must not come from a template.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

from notetree.diff.lookalikes import WordIndex, names_other_things
from notetree.markdown.conventions import gist
from notetree.markdown.tree import TextNode, is_label
from notetree.text.words import best_pairs, likeness, shingles, words
from notetree.tree.match_blocks import match_blocks
from notetree.tree.node import Matching

# An old block and a new block.
_BlockPair = tuple[TextNode, TextNode]

# The fewest words that prove a move: for equal text, and for text that was also reworded.
_EQUAL_WORDS, _REWORDED_WORDS = 3, 6
# The `likeness` from which a block in another note counts as a rewording.
_ALIKE = 0.6


def match_between_notes(
    matching: Matching[TextNode], note_of: Mapping[TextNode, str], surroundings: Iterable[str]
) -> None:
    """Add the blocks that moved between notes to `matching`, replacing weaker pairs inside a note.

    `note_of` maps each block to its note's path. `surroundings` are the texts of nearby blocks,
    which are used to recognise text that comes from a template.
    """
    _Moves(matching, note_of, surroundings).add()


class _Moves:
    """Finds the blocks that moved from one note to another between two versions of a vault.

    `add` records them in the matching of old to new blocks.
    """

    def __init__(
        self,
        matching: Matching[TextNode],
        note_of: Mapping[TextNode, str],
        surroundings: Iterable[str],
    ) -> None:
        self._matching, self._note_of, self._surroundings = matching, note_of, surroundings
        self._shingles = cache(lambda node: shingles(gist(node.body)))
        # The old blocks whose text left their note, and the new ones whose text entered theirs.
        self._left, self._entered = (
            dict.fromkeys(
                node
                for node in tree.nodes
                if node in note_of and not (node in partner and _is_equal(node, partner[node]))
            )
            for tree, partner in ((matching.old, matching.new_of), (matching.new, matching.old_of))
        )

    def add(self) -> None:
        """Find the blocks that moved to another note, and record their pairs in the matching.

        Unchanged and reworded blocks are paired first, and then their children and the neighbours
        that moved with them.
        """
        if not (self._left and self._entered):
            return
        found = dict(self._equal_pairs())
        found |= self._reworded_pairs({*found, *found.values()})
        claimed = set(found.values())
        moves = [pair for pair in found.items() if not self._was_edited_in_place(pair[0], claimed)]
        if not moves:
            return
        for pair in moves:
            self._pair(*pair)
        for pair in moves:
            self._pair_children(*pair)
        for step in (1, -1):
            self._pair_neighbours(step)

    def _equal_pairs(self) -> Iterator[_BlockPair]:
        """Yield (old block, new block) for the blocks that moved to another note unchanged.

        The text must be unique among the blocks that left a note and among those that entered one.
        It must also have a minimum number of words, for which adjacent blocks that moved together
        are added up.
        """
        position = self._matching.new.position
        arrivals = {node.heading: node for node in self._unique(self._entered)}
        runs: list[list[_BlockPair]] = []
        for before in self._unique(self._left):
            after = arrivals.get(before.heading)
            if after and self._may_be_move(before, after):
                last = runs[-1][-1] if runs else None
                if last and before.previous is last[0] and position[after] == position[last[1]] + 1:
                    runs[-1].append((before, after))
                else:
                    runs.append([(before, after)])
        for run in runs:
            if sum(len(words(before.body)) for before, _ in run) >= _EQUAL_WORDS:
                yield from run

    def _reworded_pairs(self, taken: set[TextNode]) -> Iterator[_BlockPair]:
        """Yield (old block, new block) for blocks that moved to another note and were reworded.

        A block is skipped if, for example, it is in `taken`, is short, has a duplicate, has an
        equally good match in its own note, or shares only a template's words with the other.
        """
        matching = self._matching
        olds, news = ([n for n in side if n not in taken] for side in (self._left, self._entered))
        if not (olds and news):
            return
        unique = {*self._unique(self._left), *self._unique(self._entered)}

        def alike(before: TextNode | None, after: TextNode | None) -> float:
            """Return how similar the texts of an old and a new block are, from 0 to 1.

            Return 0 if either is None or is already paired as a move, if the similarity is below a
            threshold, or if the texts name different things.
            """
            if not (before and after) or before in taken or after in taken:
                return 0
            found = likeness(self._shingles(before), self._shingles(after))
            if found < _ALIKE or names_other_things(before.body, after.body):
                return 0
            return found

        def score(i: int, j: int) -> float:
            """Return how similar the old block at index `i` and the new block at `j` are, 0 to 1.

            0 means that the new block cannot be a rewording of the old.
            """
            return alike(olds[i], news[j])

        for i, j in best_pairs([*map(self._shingles, olds)], [*map(self._shingles, news)], score):
            before, after = olds[i], news[j]
            current_matches = (
                (before, matching.new_of.get(before)),
                (matching.old_of.get(after), after),
            )
            if (
                self._may_be_move(before, after)
                and {before, after} <= unique
                and min(len(words(node.body)) for node in (before, after)) >= _REWORDED_WORDS
                and all(alike(*match) < alike(before, after) for match in current_matches)
                and not self._share_only_a_template(before, after)
            ):
                yield before, after

    def _unique(self, nodes: Iterable[TextNode]) -> list[TextNode]:
        """Return the members of `nodes` whose text occurs only once among them.

        Annotation lines such as `^id`, table headers and blocks without any letter or digit are
        left out.
        """
        nodes = list(nodes)
        counts = Counter(node.heading for node in nodes)
        return [
            node
            for node in nodes
            if counts[node.heading] == 1
            and not (node.attribute or (node.columns and not node.is_row))
            and any(map(str.isalnum, node.heading))
        ]

    def _may_be_move(self, before: TextNode, after: TextNode) -> bool:
        """Return whether the old block `before` may have moved to another note and become `after`.

        They must be of the same kind and in different notes. A short block must also be unique
        among the old blocks, and not be a label such as `Notes:`.
        """
        if self._note_of[before] == self._note_of[after] or before.traits.kind != after.traits.kind:
            return False
        if len(words(before.body)) >= _REWORDED_WORDS:
            return True
        return not is_label(before) and self._old_counts[before.heading] == 1

    def _was_edited_in_place(self, before: TextNode, claimed: set[TextNode]) -> bool:
        """Return whether the old block `before` has an edited version in its own section.

        A similar block in another note is then a copy, and not a move. New blocks in `claimed` came
        from other notes, and do not count.
        """
        after = self._matching.new_of.get(before)
        if after is None or after in claimed or after.heading_path != before.heading_path:
            return False
        is_another = names_other_things(before.body, after.body)
        return not (is_another or self._share_only_a_template(before, after))

    def _share_only_a_template(self, before: TextNode, after: TextNode) -> bool:
        """Return whether some third block has all the words that `before` and `after` share.

        The shared words then come from a template, and do not show that one block became the other.
        """
        return any(self._index.of_same_template(shingles(before.body), shingles(after.body)))

    @cached_property
    def _index(self) -> WordIndex:
        """Return a word index of all changed blocks and of the blocks around them."""
        texts = dict.fromkeys((*(node.body for node in self._note_of), *self._surroundings))
        return WordIndex([*map(shingles, texts)])

    @cached_property
    def _old_counts(self) -> Counter[str]:
        """Map each text of a block or heading on a diff's old side to how often it occurs there."""
        return Counter(node.heading for node in self._matching.old.nodes)

    def _pair_children(self, before: TextNode, after: TextNode) -> None:
        """Pair the descendants of a block that moved between notes with their new versions.

        `before` and `after` are that block's old and new version. An existing pair is broken up
        only for a block with equal text.
        """
        matching = self._matching
        if not (before.children and after.children):
            return
        old, new = (replace(matching.old.root, children=[node]) for node in (before, after))
        for old_node, new_node in match_blocks(old, new, gist, [(before, after)]).new_of.items():
            is_free = old_node not in matching.new_of and new_node not in matching.old_of
            if old_node is not old and (is_free or self._are_unclaimed_equals(old_node, new_node)):
                self._pair(old_node, new_node)

    def _pair_neighbours(self, step: int) -> None:
        """Find the unchanged blocks that went to another note along with a moved neighbour.

        This catches blocks that are too short or too common to be recognised alone. `step` is 1 to
        look at the block after each moved block, and -1 at the block before it.
        """
        old, new, old_of = self._matching.old, self._matching.new, self._matching.old_of
        for neighbour, node in pairwise(new.nodes[::step]):
            was = old_of.get(neighbour)
            if was and self._note_of.get(was) != self._note_of.get(neighbour):
                at = old.position[was] + step
                if at < len(old.nodes) and self._are_unclaimed_equals(old.nodes[at], node):
                    self._pair(old.nodes[at], node)

    def _are_unclaimed_equals(self, before: TextNode, after: TextNode) -> bool:
        """Return whether an old and a new block are equal, and still free to be paired as a move.

        They are free if the old text has left its note, the new text has entered its note, and
        neither is part of another move yet.
        """
        return before in self._left and after in self._entered and _is_equal(before, after)

    def _pair(self, before: TextNode, after: TextNode) -> None:
        """Match `before` with `after`, replacing any match that either block had."""
        new_of, old_of = self._matching.new_of, self._matching.old_of
        if before in new_of:
            del old_of[new_of.pop(before)]
        if after in old_of:
            del new_of[old_of.pop(after)]
        new_of[before], old_of[after] = after, before
        self._left.pop(before, None)
        self._entered.pop(after, None)


def _is_equal(first: TextNode, second: TextNode) -> bool:
    """Return whether two blocks have the same kind and the same words."""
    return (first.heading, first.traits.kind) == (second.heading, second.traits.kind)
