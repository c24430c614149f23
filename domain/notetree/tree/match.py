"""Decide which node of a new tree is which node of an old one.

Evidence is tried from strong to weak, and each new pair has its children matched before weaker
evidence is heard. `match_trees` gives the order for nodes that have headings, and `match_blocks`
that for nodes which have only their text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Generic

from notetree.text.align import equal_pairs, gaps, heaviest_ascending
from notetree.text.words import (
    Shingles,
    best_pairs,
    is_respelled,
    likeness,
    overlap,
    series_of,
    shingles,
)
from notetree.tree.identity import IdentityRules
from notetree.tree.node import Matching, N, NodeLike, Tree, Trust

# Likeness at which two texts are versions of one, and at which they are so given a second clue.
SIMILAR = 0.5
RELATED = 0.25
# The second figure for blocks, which are short, and share "the" and "to" by chance.
AKIN = 0.3
# A text with fewer shingles ("TBD", "None yet") says too little to name its section.
_TELLING = 7
# Likeness from which a block that is both moved and reworded is surely the same block.
_CERTAIN = 0.7
# A link, a number or a name. With another in its place, like text may be about another thing.
SPECIFIC = r"\[\[[^\]]*|\d[\d.:/-]*|(?<=[a-z,] )[A-Z]\w+"
# So many shingles of one block, found in its neighbour, show that text went from one to the other.
_STRAYED = 4


def match_trees(old: N, new: N) -> Matching[N]:
    """First by id. Then among the children of a pair: an equal subtree, an equal heading over
    related text, equal content, an equal heading. Then anywhere: equal text, matched children,
    similar text, an id that is only a hint. Last, the same place between matched siblings."""
    return _HeadingMatcher(old, new).run()


def match_blocks(
    old: N, new: N, gist: Callable[[str], str], known: Iterable[tuple[N, N]] = ()
) -> Matching[N]:
    """Match what is below `known` pairs. First equal text among the children of a pair, then
    anywhere: equal text, similar text. Last, among siblings: the same name, the same place.

    Similarity is judged by the `gist` of two bodies.
    """
    return _TextMatcher(old, new, gist).run(known)


def match_strays(old: Sequence[N], new: Sequence[N], common: Container[N]) -> dict[N, N]:
    """Pair nodes that left some trees with nodes that entered others, by their content alone.

    Both lists must have parents before their children. A `common` node proves nothing by its
    content, and pairs only by coming along with its parent. The result maps new nodes to old.
    """
    marks: _Marks[N] = _Marks()

    def score(one: N, other: N) -> float:
        own, others = marks.own(one), marks.own(other)
        if one.heading == other.heading:
            alike = likeness(marks.wider(one), marks.wider(other))
            return 1 + alike if alike >= SIMILAR else 0
        alike = likeness(own, others)
        return alike if alike >= SIMILAR and min(len(own), len(others)) >= _TELLING else 0

    olds, news = ([node for node in nodes if node not in common] for nodes in (old, new))
    old_of = {after: before for before, after in _best(olds, news, marks.wider, score)}
    free = set(old) - set(old_of.values())
    for parent in new:
        if parent in old_of:
            stayed = [child for child in old_of[parent].children if child in free]
            came = [child for child in parent.children if child not in old_of]
            for olds, news in _grouped(stayed, came, lambda node: node.heading):
                old_of |= zip(news, olds, strict=False)
    return old_of


class _Marks(Generic[N]):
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


class _Matcher(Generic[N]):
    """A matching under way, and the ways to add pairs to it."""

    def __init__(self, old: N, new: N, gist: Callable[[str], str] = str) -> None:
        self._matching = matching = Matching(Tree(old), Tree(new))
        self._marks: _Marks[N] = _Marks(gist)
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
        for olds, news in _grouped(*self._unmatched(old, new), key):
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


class _HeadingMatcher(_Matcher[N]):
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
        for olds, news in _grouped(*self._unmatched(old, new), subtree.__getitem__):
            for before, after in zip(olds, news, strict=False):
                self._pair(before, after)

    def _related(self, old: list[N], new: list[N]) -> None:
        """The same heading over text that has something in common."""
        wider = self._marks.wider

        def score(one: N, other: N) -> float:
            related = overlap(wider(one), wider(other)) >= SIMILAR
            return likeness(wider(one), wider(other)) if related else 0

        for olds, news in _grouped(old, new, lambda node: node.heading):
            for before, after in _best(olds, news, wider, score):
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
        for olds, news in _grouped(old, new, self._content):
            before, after = olds[0], news[0]
            if len(olds) == len(news) == 1 and len(self._marks.wider(before)) >= _TELLING:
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
        for olds, news in _grouped(*self._unmatched(old, new), self._subtree.__getitem__):
            if self._body[olds[0]] and len(olds) == len(news):
                for before, after in zip(olds, news, strict=True):
                    self._pair(before, after)
        self._pair_unique(old, new, lambda node: (node.heading, self._body[node]))
        telling = [node for node in old if len(self._marks.own(node)) >= _TELLING]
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
            telling = min(len(own(one)), len(own(other))) >= _TELLING
            fits = alike >= SIMILAR and telling and not are_apart(one, other)
            return alike + siblings / 10 if fits else 0

        for before, after in _best(old, new, own, score):
            self._pair(before, after)

    def _same_place(self, old: Sequence[N], new: Sequence[N], fits: Callable[[N, N], bool]) -> None:
        for olds, news in self._gaps(old, new):
            self._pair_in_order(olds, news, lambda node: node.heading)
            olds, news = self._unmatched(olds, news)
            if len(olds) == len(news):
                twins = [pair for pair in zip(olds, news, strict=True) if fits(*pair)]
            else:
                twins = _best(olds, news, self._marks.own, partial(self._same_body, fits=fits))
            for one, other in twins:
                self._pair(one, other)

    def _by_longer_heading(self, old: list[N], new: list[N]) -> None:
        """A section whose heading gained or lost words at its end, if its text allows that."""
        old, new = ([n for n in nodes if not n.traits.names_parent] for nodes in (old, new))
        for olds, news in _grouped(old, new, _first_word):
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


class _TextMatcher(_Matcher[N]):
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
                for olds, news in _grouped(*telling, key):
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
        for olds, news in _grouped(old, new, attrgetter("heading")):
            for pair in _best(olds, news, wider, lambda *two: likeness(*map(wider, two))):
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
            for olds, news in _grouped(*self._unmatched(old, new), key):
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

        for pair in _best(old, new, own, score):
            self._pair_edited(*pair)

    def _by_name(self, old: Sequence[N], new: Sequence[N]) -> None:
        """Pair the siblings that alone have some name, such as a key or a footnote's label."""
        old, new = ([node for node in nodes if node.traits.identity] for nodes in (old, new))
        for olds, news in _grouped(old, new, lambda node: node.traits.identity):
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
            is_akin = alike >= AKIN and bool(one.children) == bool(other.children)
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
            if len(missing) >= _STRAYED:
                found = frozenset().union(*(own(n) & missing for n in beside))
                if len(found) >= max(_STRAYED, len(missing) / 2):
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
        return is_strange and was.traits.is_replaceable and len(self._marks.own(before)) < _TELLING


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
    for olds, news in _grouped(old, new, lambda node: series_of(node.heading)):
        if len(olds) == len(news) == 1 and any(map(str.isalpha, olds[0].heading)):
            yield olds[0], news[0]


def _first_word(node: NodeLike) -> str:
    return node.heading.partition(" ")[0]


def _is_extended(one: NodeLike, other: NodeLike) -> bool:
    """Whether one heading is the other with more at its end."""
    return one.heading.startswith(other.heading) or other.heading.startswith(one.heading)


def _grouped(
    old: Sequence[N], new: Sequence[N], key: Callable[[N], Hashable]
) -> Iterator[tuple[list[N], list[N]]]:
    """The nodes of each side, for each key that both sides have."""
    groups: dict[Hashable, tuple[list[N], list[N]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((old, new)):
        for node in nodes:
            groups[key(node)][side].append(node)
    return (group for group in groups.values() if all(group))


def _best(
    old: Sequence[N],
    new: Sequence[N],
    marks: Callable[[N], Shingles],
    score: Callable[[N, N], float],
) -> list[tuple[N, N]]:
    if not (old and new):
        return []
    pairs = best_pairs([*map(marks, old)], [*map(marks, new)], lambda i, j: score(old[i], new[j]))
    return [(old[i], new[j]) for i, j in pairs]
