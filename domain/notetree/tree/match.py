"""Decide which node of a new tree is which node of an old one.

Evidence is tried from strong to weak, and each new pair has its children matched before weaker
evidence is heard. `match_trees` gives the order for nodes that have headings, and `match_blocks`
that for nodes which have only their text.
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
    """First by id. Then among the children of a pair: an equal subtree, an equal heading over
    related text, equal content, an equal heading. Then anywhere: equal text, matched children,
    similar text, an id that is only a hint. Last, the same place between matched siblings."""
    return _HeadingMatcher(old, new).run()


def match_across_trees(old: Sequence[N], new: Sequence[N], common: Container[N]) -> dict[N, N]:
    """Pair nodes that left some trees with nodes that entered others, by their content alone.

    Both lists must have parents before their children. A `common` node proves nothing by its
    content, and pairs only by coming along with its parent. The result maps new nodes to old.
    """
    marks: ShingleCache[N] = ShingleCache()

    def score(one: N, other: N) -> float:
        own, others = marks.own(one), marks.own(other)
        if one.heading == other.heading:
            alike = likeness(marks.wider(one), marks.wider(other))
            return 1 + alike if alike >= SIMILAR else 0
        alike = likeness(own, others)
        return (
            alike if alike >= SIMILAR and min(len(own), len(others)) >= DISTINCTIVE_SHINGLES else 0
        )

    olds, news = ([node for node in nodes if node not in common] for nodes in (old, new))
    old_of = {after: before for before, after in best_node_pairs(olds, news, marks.wider, score)}
    free = set(old) - set(old_of.values())
    for parent in new:
        if parent in old_of:
            stayed = [child for child in old_of[parent].children if child in free]
            came = [child for child in parent.children if child not in old_of]
            for olds, news in grouped_by(stayed, came, lambda node: node.heading):
                old_of |= zip(news, olds, strict=False)
    return old_of


class _HeadingMatcher(Matcher[N]):
    def __init__(self, old: N, new: N) -> None:
        super().__init__(old, new)
        self._identities = IdentityRules(self._matching, self._subtree)

    def run(self) -> Matching[N]:
        self._apply_rules()
        self._matching.lookalikes = self._identities.lookalikes()
        return self._matching

    def _apply_rules(self) -> None:
        trees = self._matching.old.nodes, self._matching.new.nodes
        self._by_id(*trees, hints=False)
        old, new = ([node for node in nodes if node.traits.is_singular] for nodes in trees)
        self._pair_unique(old, new, lambda _: None)
        self._match_children()
        for rule in (
            self._equal_anywhere,
            self._by_children,
            self._similar_anywhere,
            self._by_children,
            self._only_heading,
            self._by_id,
            self._by_longer_heading,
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
                self._same_place(before.children, node.children, self._may_be_renamed)
                self._match_children()
        # A change of level gives a node other siblings, but leaves it in place in the text.
        self._same_place(*trees, self._same_text)
        self._match_children()

    def _match_children(self) -> None:
        while self._fresh:
            before, after = self._fresh.pop()
            rules = self._equal, self._related, self._renumbered, self._retitled, self._only_heading
            for rule in rules:
                old, new = self._unmatched(before.children, after.children)
                if not (old and new):
                    break
                rule(old, new)
            else:
                # Only like-named twins pair by place yet; a rename waits for better evidence.
                self._same_place(before.children, after.children, lambda *_: False)

    def _by_id(self, old: list[N], new: list[N], *, hints: bool = True) -> None:
        """Until `hints` are heard, one counts only together with an equal heading."""

        def key(node: N) -> Hashable:
            is_enough = hints or node.traits.trust is not Trust.HINT
            return node.traits.identity, is_enough or node.heading

        has_id = self._identities.has_id
        self._pair_unique([*filter(has_id, old)], [*filter(has_id, new)], key)

    def _equal(self, old: list[N], new: list[N]) -> None:
        """Equal subtrees. Of several alike, those that keep their order go first."""
        subtree = self._subtree
        self._pair_in_order(old, new, subtree.__getitem__)
        for olds, news in grouped_by(*self._unmatched(old, new), subtree.__getitem__):
            for before, after in zip(olds, news, strict=False):
                self._pair(before, after)

    def _related(self, old: list[N], new: list[N]) -> None:
        """The same heading over text that has something in common."""
        wider = self._marks.wider

        def score(one: N, other: N) -> float:
            related = overlap(wider(one), wider(other)) >= SIMILAR
            return likeness(wider(one), wider(other)) if related else 0

        for olds, news in grouped_by(old, new, lambda node: node.heading):
            for before, after in best_node_pairs(olds, news, wider, score):
                self._pair(before, after)

    def _renumbered(self, old: list[N], new: list[N]) -> None:
        """Pair sections by their titles where a number has gone from one title to another.

        ## 1. Beans      ->      ## 1. Kale / ## 2. Beans
        """
        own = self._marks.own
        old_numbers, holders = set(map(_numbers, old)), {_numbers(node): node for node in new}
        for before, after in _same_titles(old, new):
            was, now = _numbers(before), _numbers(after)
            if not (was and now and was != now and (was in holders or now in old_numbers)):
                continue
            # The section may instead have kept its number, and a new one have taken its title.
            is_retitled = (holder := holders.get(was)) is not None and (
                _is_extended(before, holder)
                or likeness(own(before), own(holder)) > likeness(own(before), own(after))
            )
            if not is_retitled:
                self._pair_with_subsections(before, after)

    def _pair_with_subsections(self, before: N, after: N) -> None:
        """Pair two sections, and then their subsections by title, since `1.1` becomes `2.1`."""
        self._pair(before, after)
        if self._matching.new_of.get(before) is after:
            for pair in _same_titles(before.children, after.children):
                self._pair_with_subsections(*pair)

    def _retitled(self, old: list[N], new: list[N]) -> None:
        """The same content under another heading, as when numbered steps shift by one.

        In these two it is the text that has another heading, and not the section:
          ## Doing / - card / ## Done      ->      ## Doing / ## Done / - card
          ## Unreleased / - entry          ->      ## Unreleased / ## 2.1 / - entry
        """
        lasting = {node.heading for node in old} & {node.heading for node in new}
        are_apart = _have_other_namesakes(old, new)
        for olds, news in grouped_by(old, new, self._content):
            before, after = olds[0], news[0]
            if (
                len(olds) == len(news) == 1
                and len(self._marks.wider(before)) >= DISTINCTIVE_SHINGLES
            ):
                headings = {before.heading, after.heading}
                above = self._matching.new.nodes[self._matching.new.position[after] - 1]
                is_put_between = above.heading == before.heading and not self._body[above]
                is_moved = headings <= lasting or are_apart(before, after) or is_put_between
                stays = is_moved and series_of(before.heading) != series_of(after.heading)
                if before.traits.names_parent or not stays:
                    self._pair(before, after)

    def _only_heading(self, old: list[N], new: list[N]) -> None:
        self._pair_unique(old, new, lambda node: node.heading)

    def _equal_anywhere(self, old: list[N], new: list[N]) -> None:
        self._pair_unique(old, new, self._subtree.__getitem__)
        self._match_children()
        for olds, news in grouped_by(*self._unmatched(old, new), self._subtree.__getitem__):
            if self._body[olds[0]] and len(olds) == len(news):
                for before, after in zip(olds, news, strict=True):
                    self._pair(before, after)
        self._pair_unique(old, new, lambda node: (node.heading, self._body[node]))
        telling = [node for node in old if len(self._marks.own(node)) >= DISTINCTIVE_SHINGLES]
        self._pair_unique(telling, new, self._body.__getitem__)

    def _by_children(self, old: list[N], new: list[N]) -> None:
        """Two nodes that share most of their children are one, unless both texts say otherwise."""
        new_of, parent = self._matching.new_of, self._matching.new.parent
        for before in reversed(old):
            homes = Counter(parent[new_of[child]] for child in before.children if child in new_of)
            for after, shared in homes.most_common(1):
                own, other = self._marks.own(before), self._marks.own(after)
                agree = not (own and other) or likeness(own, other) >= RELATED
                if 4 * shared > len(before.children) + len(after.children) and (
                    agree or before.heading == after.heading
                ):
                    self._pair(before, after)

    def _similar_anywhere(self, old: list[N], new: list[N]) -> None:
        own, matching = self._marks.own, self._matching
        are_apart = _have_other_namesakes(old, new)

        def score(one: N, other: N) -> float:
            alike = likeness(own(one), own(other))
            siblings = matching.new_of.get(matching.old.parent[one]) is matching.new.parent[other]
            if one.heading == other.heading:
                return alike + 0.25 + siblings / 10 if alike >= RELATED else 0
            telling = min(len(own(one)), len(own(other))) >= DISTINCTIVE_SHINGLES
            fits = alike >= SIMILAR and telling and not are_apart(one, other)
            return alike + siblings / 10 if fits else 0

        for before, after in best_node_pairs(old, new, own, score):
            self._pair(before, after)

    def _same_place(self, old: Sequence[N], new: Sequence[N], fits: Callable[[N, N], bool]) -> None:
        for olds, news in self._gaps(old, new):
            self._pair_in_order(olds, news, lambda node: node.heading)
            olds, news = self._unmatched(olds, news)
            if len(olds) == len(news):
                twins = [pair for pair in zip(olds, news, strict=True) if fits(*pair)]
            else:
                twins = best_node_pairs(
                    olds, news, self._marks.own, partial(self._same_body, fits=fits)
                )
            for one, other in twins:
                self._pair(one, other)

    def _by_longer_heading(self, old: list[N], new: list[N]) -> None:
        """A section whose heading gained or lost words at its end, if its text allows that."""
        old, new = ([n for n in nodes if not n.traits.names_parent] for nodes in (old, new))
        for olds, news in grouped_by(old, new, _first_word):
            if len(olds) == len(news) == 1:
                before, after = olds[0], news[0]
                is_empty = any(not (self._body[n] or n.children) for n in (before, after))
                if _is_extended(before, after) and (is_empty or self._same_text(before, after)):
                    self._pair(before, after)

    def _same_body(self, one: N, other: N, fits: Callable[[N, N], bool]) -> float:
        if not (self._same_text(one, other) and fits(one, other)):
            return 0
        # The title decides. The number only breaks ties.
        titles = likeness(*(shingles(series_of(node.heading)) for node in (one, other)))
        headings = likeness(shingles(one.heading), shingles(other.heading))
        return bool(self._body[one]) + titles + headings / 10

    def _same_text(self, one: N, other: N) -> bool:
        return self._body[one] == self._body[other]

    def _may_be_renamed(self, one: N, other: N) -> bool:
        wider = self._marks.wider
        return (
            self._same_text(one, other)
            or likeness(wider(one), wider(other)) >= RELATED
            or overlap(shingles(one.heading), shingles(other.heading)) == 1
        )

    def _content(self, node: N) -> Hashable:
        return self._body[node], *(self._subtree[child] for child in node.children)

    def _may_pair(self, before: N, after: N) -> bool:
        return super()._may_pair(before, after) and self._identities.allow(before, after)


def _have_other_namesakes(old: list[N], new: list[N]) -> Callable[[N, N], bool]:
    """A test of whether like text went from a section that is still there to a renamed one.

    ## Travel / ## Notes / text      ->      ## Travel in May / text / ## Notes
    """
    headings = {node.heading for node in new}
    gone = {_first_word(node): node for node in old if node.heading not in headings}

    def test(before: N, after: N) -> bool:
        namesake = None if before.traits.names_parent else gone.get(_first_word(after))
        return before.heading in headings and namesake is not None and _is_extended(namesake, after)

    return test


def _numbers(node: NodeLike) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", node.heading))


def _same_titles(old: Sequence[N], new: Sequence[N]) -> Iterator[tuple[N, N]]:
    """Pair nodes whose headings are equal apart from ordinals, if each side has one such."""
    for olds, news in grouped_by(old, new, lambda node: series_of(node.heading)):
        if len(olds) == len(news) == 1 and any(map(str.isalpha, olds[0].heading)):
            yield olds[0], news[0]


def _first_word(node: NodeLike) -> str:
    return node.heading.partition(" ")[0]


def _is_extended(one: NodeLike, other: NodeLike) -> bool:
    """Whether one heading is the other with more at its end."""
    return one.heading.startswith(other.heading) or other.heading.startswith(one.heading)
