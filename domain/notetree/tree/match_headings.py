"""Decide which section or map node of a new tree is a version of which node of an old tree.

Rules are tried from the strongest evidence to the weakest. The children of each new pair are
matched before a weaker rule is tried. Blocks, which have no headings, are matched in
`match_blocks.py`.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from functools import partial

from notetree.text.words import (
    likeness,
    overlap,
    series_of,
    shingles,
)
from notetree.tree.identity import IdentityRules
from notetree.tree.matcher import (
    DISTINCTIVE_SHINGLES,
    RELATED,
    SIMILAR,
    Matcher,
    ShingleCache,
    best_node_pairs,
    grouped_by,
)
from notetree.tree.node import Matching, N, NodeLike, Trust


def match_trees(old: N, new: N) -> Matching[N]:
    """Match the nodes of two versions of a tree of sections, or of a mind map or a graph.

    Evidence is tried in this order:
    - An equal id.
    - Among the children of a matched pair: an equal subtree, an equal heading over related text,
      equal content under another heading, an equal heading.
    - Anywhere in the tree: equal text, matched children, similar text, an equal heading, an id that
      is derived from a position.
    - The same position between matched siblings.
    """
    return _HeadingMatcher(old, new).run()


def match_across_trees(old: Sequence[N], new: Sequence[N], common: Container[N]) -> dict[N, N]:
    """Find the sections that moved between notes, and map each new version to its old version.

    `old` are the sections that left a note and `new` the sections that entered a note, parents
    first. They are matched by content. The sections in `common` are boilerplate, and are matched
    only if they moved along with their parent.
    """
    cache: ShingleCache[N] = ShingleCache()

    def score(before: N, after: N) -> float:
        """Rate how similar the content of two nodes is, with a bonus for an equal heading.

        0 means that the nodes must not be matched.
        """
        was, now = cache.of_body(before), cache.of_body(after)
        if before.heading == after.heading:
            alike = likeness(cache.with_children(before), cache.with_children(after))
            return 1 + alike if alike >= SIMILAR else 0
        alike = likeness(was, now)
        return alike if alike >= SIMILAR and min(len(was), len(now)) >= DISTINCTIVE_SHINGLES else 0

    olds, news = ([node for node in nodes if node not in common] for nodes in (old, new))
    old_of = {
        after: before for before, after in best_node_pairs(olds, news, cache.with_children, score)
    }
    free = set(old) - set(old_of.values())
    for parent in new:
        if parent in old_of:
            stayed = [child for child in old_of[parent].children if child in free]
            came = [child for child in parent.children if child not in old_of]
            for olds, news in grouped_by(stayed, came, lambda node: node.heading):
                old_of |= zip(news, olds, strict=False)
    return old_of


class _HeadingMatcher(Matcher[N]):
    """Pairs the nodes of two versions of a tree, such as a note's sections or a mind map."""

    def __init__(self, old: N, new: N) -> None:
        super().__init__(old, new)
        self._identities = IdentityRules(self._matching, self._subtree)

    def run(self) -> Matching[N]:
        """Work out which old and new nodes are versions of each other, and return those pairs."""
        self._apply_rules()
        self._matching.lookalikes = self._identities.lookalikes()
        return self._matching

    def _apply_rules(self) -> None:
        """Pair the nodes of an old and a new tree, trying each kind of evidence from the strongest.

        Equal ids come first, then text and headings, and position last. The pairs are added to the
        matching.
        """
        trees = self._matching.old.nodes, self._matching.new.nodes
        self._match_by_id(*trees, hints=False)
        old, new = ([node for node in nodes if node.traits.is_singular] for nodes in trees)
        self._pair_unique(old, new, lambda _: None)
        self._match_children()
        for rule in (
            self._match_equal_anywhere,
            self._match_by_children,
            self._match_similar_anywhere,
            self._match_by_children,
            self._match_unique_headings,
            self._match_by_id,
            self._match_by_longer_heading,
        ):
            old, new = self._unmatched(*trees)
            if not (old and new):
                return
            rule(old, new)
            self._match_children()
        for node in self._matching.new.nodes:
            if node in self._matching.old_of:
                before = self._matching.old_of[node]
                if node.traits.names_parent:
                    for pair in self._identities.grown_labels(before, node).items():
                        self._pair(*pair)
                self._match_by_position(before.children, node.children, self._may_be_renamed)
                self._match_children()
        # A change of level gives a node other siblings, but leaves it in place in the text.
        self._match_by_position(*trees, self._have_same_body)
        self._match_children()

    def _match_children(self) -> None:
        """Match the children of each newly matched old and new node, and so on downwards.

        Children are matched by their content and headings. Those that stay unmatched are left for
        later rules.
        """
        while self._pending:
            before, after = self._pending.pop()
            rules = (
                self._match_equal,
                self._match_related,
                self._match_renumbered,
                self._match_retitled,
                self._match_unique_headings,
            )
            for rule in rules:
                old, new = self._unmatched(before.children, after.children)
                if not (old and new):
                    break
                rule(old, new)
            else:
                # For now, position only pairs nodes with equal headings. A renamed node waits,
                # since a later rule may find better evidence.
                self._match_by_position(before.children, after.children, lambda *_: False)

    def _match_by_id(self, old: list[N], new: list[N], *, hints: bool = True) -> None:
        """Match the nodes of `old` and `new` that share an id, if no other node has it.

        Some ids only derive from a node's position, and so are mere hints. If `hints` is False,
        such an id counts only if the headings are equal too.
        """

        def key(node: N) -> Hashable:
            """Return the value that an old and a new node must share to be matched by id.

            That is normally the id alone. An id that only encodes a position, such as `node_1_2`,
            is combined with the heading if the enclosing function's `hints` is False.
            """
            is_enough = hints or node.traits.trust is not Trust.HINT
            return node.traits.identity, is_enough or node.heading

        has_id = self._identities.has_id
        self._pair_unique([*filter(has_id, old)], [*filter(has_id, new)], key)

    def _match_equal(self, old: list[N], new: list[N]) -> None:
        """Match old and new nodes whose whole subtrees are equal.

        Among several equal copies, the copies that keep their order are matched first.
        """
        subtree = self._subtree
        self._pair_in_order(old, new, subtree.__getitem__)
        for olds, news in grouped_by(*self._unmatched(old, new), subtree.__getitem__):
            for before, after in zip(olds, news, strict=False):
                self._pair(before, after)

    def _match_related(self, old: list[N], new: list[N]) -> None:
        """Pair nodes of `old` and `new` with the same heading and related text, best first.

        Two texts, with their subsections, are related if they share at least half of the shorter
        one.
        """
        with_children = self._shingles.with_children

        def score(before: N, after: N) -> float:
            """Return how similar the texts of two nodes are, with their subsections, from 0 to 1.

            Return 0 if they share less than half of the shorter text.
            """
            related = overlap(with_children(before), with_children(after)) >= SIMILAR
            return likeness(with_children(before), with_children(after)) if related else 0

        for olds, news in grouped_by(old, new, lambda node: node.heading):
            for before, after in best_node_pairs(olds, news, with_children, score):
                self._pair(before, after)

    def _match_renumbered(self, old: list[N], new: list[N]) -> None:
        """Pair sections of `old` and `new` that kept their title when the numbering shifted.

          ## 1. Beans      ->      ## 1. Kale / ## 2. Beans

        Here the two "Beans" are paired, unless "1. Kale" looks more like the old section, by its
        body or by extending its heading. A changed number counts as a shift only if another section
        has the old number now, or had the new number before.
        """
        of_body = self._shingles.of_body
        old_numbers, by_number = set(map(_numbers, old)), {_numbers(node): node for node in new}
        for before, after in _same_titles(old, new):
            was, now = _numbers(before), _numbers(after)
            if not (was and now and was != now and (was in by_number or now in old_numbers)):
                continue
            # The section may instead have kept its number, while a new section took its title.
            is_retitled = (number_holder := by_number.get(was)) is not None and (
                _is_extended(before, number_holder)
                or likeness(of_body(before), of_body(number_holder))
                > likeness(of_body(before), of_body(after))
            )
            if not is_retitled:
                self._pair_with_subsections(before, after)

    def _pair_with_subsections(self, before: N, after: N) -> None:
        """Match the sections `before` and `after`, and then their subsections by title.

        Numbers in titles are ignored, since renumbering a section turns its `1.1` into `2.1`.
        """
        self._pair(before, after)
        if self._matching.new_of.get(before) is after:
            for pair in _same_titles(before.children, after.children):
                self._pair_with_subsections(*pair)

    def _match_retitled(self, old: list[N], new: list[N]) -> None:
        """Match nodes of `old` and `new` that have the same content under different headings.

        These count as renamed, as when numbered steps shift by one. The content must be unique and
        not too short. Sections are not matched if the text merely moved from one heading to
        another, as here, where `/` is a line break:

          ## Doing / - card / ## Done      ->      ## Doing / ## Done / - card
          ## Unreleased / - entry          ->      ## Unreleased / ## 2.1 / - entry
        """
        on_both_sides = {node.heading for node in old} & {node.heading for node in new}
        is_moved_text = _moved_text_test(old, new)
        for olds, news in grouped_by(old, new, self._content):
            before, after = olds[0], news[0]
            if (
                len(olds) == len(news) == 1
                and len(self._shingles.with_children(before)) >= DISTINCTIVE_SHINGLES
            ):
                headings = {before.heading, after.heading}
                above = self._matching.new.nodes[self._matching.new.position[after] - 1]
                is_put_between = above.heading == before.heading and not self._body[above]
                is_moved = (
                    headings <= on_both_sides or is_moved_text(before, after) or is_put_between
                )
                only_text_moved = is_moved and series_of(before.heading) != series_of(after.heading)
                if before.traits.names_parent or not only_text_moved:
                    self._pair(before, after)

    def _match_unique_headings(self, old: list[N], new: list[N]) -> None:
        """Match an old and a new node if they are the only unmatched nodes with their heading."""
        self._pair_unique(old, new, lambda node: node.heading)

    def _match_equal_anywhere(self, old: list[N], new: list[N]) -> None:
        """Pair `old` and `new` nodes that have equal content, wherever they are in their trees.

        Equal subtrees go first, then an equal heading and body, then an equal body that is long
        enough to be distinctive. The content must be unique, except that repeated subtrees with a
        body are paired in order if both lists have equally many.
        """
        self._pair_unique(old, new, self._subtree.__getitem__)
        self._match_children()
        for olds, news in grouped_by(*self._unmatched(old, new), self._subtree.__getitem__):
            if self._body[olds[0]] and len(olds) == len(news):
                for before, after in zip(olds, news, strict=True):
                    self._pair(before, after)
        self._pair_unique(old, new, lambda node: (node.heading, self._body[node]))
        distinctive = [
            node for node in old if len(self._shingles.of_body(node)) >= DISTINCTIVE_SHINGLES
        ]
        self._pair_unique(distinctive, new, self._body.__getitem__)

    def _match_by_children(self, old: list[N], new: list[N]) -> None:
        """Match an old and a new node if most of their children are matched with each other.

        No pair is made if the headings differ and the two nodes have unrelated bodies.
        """
        new_of, parent = self._matching.new_of, self._matching.new.parent
        for before in reversed(old):
            new_parents = Counter(
                parent[new_of[child]] for child in before.children if child in new_of
            )
            for after, shared in new_parents.most_common(1):
                was, now = self._shingles.of_body(before), self._shingles.of_body(after)
                agree = not (was and now) or likeness(was, now) >= RELATED
                if 4 * shared > len(before.children) + len(after.children) and (
                    agree or before.heading == after.heading
                ):
                    self._pair(before, after)

    def _match_similar_anywhere(self, old: list[N], new: list[N]) -> None:
        """Pair `old` and `new` nodes whose bodies are similar, anywhere in their trees, best first.

        If the headings differ, the bodies must be more alike and not too short, and the text must
        not merely have moved to another existing section.
        """
        of_body, matching = self._shingles.of_body, self._matching
        is_moved_text = _moved_text_test(old, new)

        def score(before: N, after: N) -> float:
            """Rate two nodes by their bodies' similarity, or return 0 if they must not be matched.

            An equal heading lowers the threshold and adds a bonus. The same parent adds a small
            bonus.
            """
            alike = likeness(of_body(before), of_body(after))
            siblings = (
                matching.new_of.get(matching.old.parent[before]) is matching.new.parent[after]
            )
            if before.heading == after.heading:
                return alike + 0.25 + siblings / 10 if alike >= RELATED else 0
            is_distinctive = min(len(of_body(before)), len(of_body(after))) >= DISTINCTIVE_SHINGLES
            fits = alike >= SIMILAR and is_distinctive and not is_moved_text(before, after)
            return alike + siblings / 10 if fits else 0

        for before, after in best_node_pairs(old, new, of_body, score):
            self._pair(before, after)

    def _match_by_position(
        self, old: Sequence[N], new: Sequence[N], fits: Callable[[N, N], bool]
    ) -> None:
        """Pair the leftover `old` and `new` nodes that lie between the same two paired neighbours.

        Nodes with equal headings are paired first. Any other pair must pass the test `fits`. If
        equally many old and new nodes remain, they are paired in order, and otherwise their bodies
        must be equal too.
        """
        for olds, news in self._gaps(old, new):
            self._pair_in_order(olds, news, lambda node: node.heading)
            olds, news = self._unmatched(olds, news)
            if len(olds) == len(news):
                pairs = [pair for pair in zip(olds, news, strict=True) if fits(*pair)]
            else:
                pairs = best_node_pairs(
                    olds, news, self._shingles.of_body, partial(self._score_equal_bodies, fits=fits)
                )
            for before, after in pairs:
                self._pair(before, after)

    def _match_by_longer_heading(self, old: list[N], new: list[N]) -> None:
        """Pair old and new sections whose heading only gained or lost text at its end.

        An example is "Trip" and "Trip plans". The two bodies must be equal, or one section must be
        empty. No other heading in `old` or `new` may start with the same word. Nodes of a mind map
        or project graph are skipped.
        """
        old, new = ([n for n in nodes if not n.traits.names_parent] for nodes in (old, new))
        for olds, news in grouped_by(old, new, _first_word):
            if len(olds) == len(news) == 1:
                before, after = olds[0], news[0]
                is_empty = any(not (self._body[n] or n.children) for n in (before, after))
                if _is_extended(before, after) and (
                    is_empty or self._have_same_body(before, after)
                ):
                    self._pair(before, after)

    def _score_equal_bodies(self, before: N, after: N, fits: Callable[[N, N], bool]) -> float:
        """Score an old and a new node that have equal bodies: higher for more similar headings.

        A body that is not empty adds 1. Return 0 if the bodies differ, or if `fits(before, after)`
        is false.
        """
        if not (self._have_same_body(before, after) and fits(before, after)):
            return 0
        # The title decides. The number only breaks ties.
        titles = likeness(*(shingles(series_of(node.heading)) for node in (before, after)))
        headings = likeness(shingles(before.heading), shingles(after.heading))
        return bool(self._body[before]) + titles + headings / 10

    def _have_same_body(self, before: N, after: N) -> bool:
        """Return whether two nodes have the same body, ignoring white space."""
        return self._body[before] == self._body[after]

    def _may_be_renamed(self, before: N, after: N) -> bool:
        """Return whether `after` could be `before` under a new heading.

        It could if their texts are equal or related, or if one heading contains the other's words.
        """
        with_children = self._shingles.with_children
        return (
            self._have_same_body(before, after)
            or likeness(with_children(before), with_children(after)) >= RELATED
            or overlap(shingles(before.heading), shingles(after.heading)) == 1
        )

    def _content(self, node: N) -> Hashable:
        """Return a key that is equal for nodes with the same body and children."""
        return self._body[node], *(self._subtree[child] for child in node.children)

    def _may_pair(self, before: N, after: N) -> bool:
        """Return whether `before` and `after` may be two versions of one node.

        They must be of one kind. In a mind map or project graph, their ids and displayed text must
        also not show them to be different nodes.
        """
        return super()._may_pair(before, after) and self._identities.allow(before, after)


def _moved_text_test(old: list[N], new: list[N]) -> Callable[[N, N], bool]:
    """Return a function `(before, after)` that tells moved text from a renamed section.

    `before` is an `old` section, and `after` a `new` one with similar text. Here the text moved
    from Notes to Travel, and Notes was not renamed (`/` is a line break):

      ## Travel / ## Notes / text      ->      ## Travel in May / text / ## Notes

    The function returns True, for moved text, if the heading of `before` still exists, and the
    heading of `after` is a vanished old heading made longer or shorter.
    """
    headings = {node.heading for node in new}
    gone = {_first_word(node): node for node in old if node.heading not in headings}

    def test(before: N, after: N) -> bool:
        """Return whether the text of the old section `before` moved to another section, `after`.

        False means that `after` may be `before` renamed. The text moved if the heading of `before`
        still exists, and the heading of `after` is a vanished old heading made longer or shorter.
        For the nodes of a mind map or project graph, the answer is always False.
        """
        renamed = None if before.traits.names_parent else gone.get(_first_word(after))
        return before.heading in headings and renamed is not None and _is_extended(renamed, after)

    return test


def _numbers(node: NodeLike) -> tuple[str, ...]:
    """Return the runs of digits in a node's heading, such as ("1", "2") for "1.2 Soil"."""
    return tuple(re.findall(r"\d+", node.heading))


def _same_titles(old: Sequence[N], new: Sequence[N]) -> Iterator[tuple[N, N]]:
    """Yield the (old, new) nodes whose headings are equal apart from ordinal numbers.

    A title counts only if it has letters and occurs once in each list.
    """
    for olds, news in grouped_by(old, new, lambda node: series_of(node.heading)):
        if len(olds) == len(news) == 1 and any(map(str.isalpha, olds[0].heading)):
            yield olds[0], news[0]


def _first_word(node: NodeLike) -> str:
    """Return the first word of a node's heading."""
    return node.heading.partition(" ")[0]


def _is_extended(first: NodeLike, second: NodeLike) -> bool:
    """Return whether the heading of either node starts with the whole heading of the other node."""
    return first.heading.startswith(second.heading) or second.heading.startswith(first.heading)
