"""Decide which of the nodes that both sides added are one node, or near copies of one.

Unlike additions are all kept. A pair at one place is merged as a node with no base: it appears
once, or its two versions conflict. A pair at two places is a conflict at both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from notetree.markdown.conventions import (
    attribute_lines,
    gist,
    opening_references,
    parts_of,
    prompt_of,
)
from notetree.markdown.model import BlockKind
from notetree.markdown.tree import VERBATIM, TextNode, cells, label_of
from notetree.records.inline import is_placeholder, merge_hashtags
from notetree.text.align import Pair, gaps, heaviest_ascending
from notetree.text.words import (
    Shingles,
    best_pairs,
    is_respelled,
    likeness,
    overlap,
    shingles,
    words,
)
from notetree.threeway import Sides
from notetree.tree.match import SIMILAR
from notetree.tree.node import Matching, walk

# Likeness at which two additions are near copies. Short texts share words by chance: "Call the
# dentist" and "Call the plumber" reach 0.6. A text with fewer shingles than `_SHORT` is short.
_SHORT, _SHORT_COPY, _ITEM_COPY, _PROSE_COPY, _SAME_SPELLING = 16, 0.62, 0.5, 0.4, 0.9
# So much of one addition within the other makes it an earlier draft of that.
_WITHIN = 0.8
# Fewer words than this, such as "For example:", stand in several places for good reasons.
_PASSAGE = 4
# How many of the older siblings are searched for boilerplate.
_SIBLINGS = 20

_Added = list[TextNode]
NodePair = tuple[TextNode, TextNode]


class Additions(NamedTuple):
    """Pairs of our node and theirs."""

    shared: list[NodePair]
    rivals: list[NodePair]


def pair_additions(ours: Matching[TextNode], theirs: Matching[TextNode]) -> Additions:
    return _Pairing(ours, theirs).run()


class _Pairing:
    def __init__(self, ours: Matching[TextNode], theirs: Matching[TextNode]) -> None:
        self._ours, self._theirs = ours, theirs
        self._has_base = bool(ours.old.root.children)
        self._found = Additions([], [])
        self._paired: set[TextNode] = set()
        self._family = cache(_family_text)

    def run(self) -> Additions:
        ours, theirs = self._ours, self._theirs
        added = [
            [node for node in side.new.nodes if node not in side.old_of] for side in self._sides
        ]
        if not all(added):
            return self._found
        bases = dict.fromkeys(ours.old_of.get(ours.new.parent[node]) for node in added[0])
        parents = [(ours.new_of[b], theirs.new_of[b]) for b in bases if b and b in theirs.new_of]
        while parents:
            shared = list(self._among_children(*parents.pop()))
            self._found.shared.extend(shared)
            parents += shared
        self._anywhere(*([node for node in nodes if node not in self._paired] for nodes in added))
        return self._found

    @property
    def _sides(self) -> tuple[Matching[TextNode], Matching[TextNode]]:
        return self._ours, self._theirs

    def _among_children(self, our_parent: TextNode, their_parent: TextNode) -> Iterator[NodePair]:
        """The shared additions under one parent. Rivals there are noted."""
        ours, theirs = self._by_place(our_parent, their_parent)
        if not (ours and theirs):
            return
        older = [node for node in our_parent.children if node in self._ours.old_of][-_SIBLINGS:]
        counts = Counter(shingle for node in older for shingle in shingles(self._family(node)))
        boilerplate = frozenset(shingle for shingle, count in counts.items() if count > 1)
        # Under a parent that the base has, no template is at work: a new `- TBD` is meant.
        is_template = not (self._has_base and our_parent in self._ours.old_of)
        for place in [place for place in ours if place in theirs]:
            left, right = ours[place], theirs[place]
            pairs = _without_frames(self._copies(left, right, boilerplate), left, right)
            for i, j in [*pairs, *(self._in_step(pairs, left, right) if is_template else ())]:
                self._paired |= {left[i], right[j]}
                yield left[i], right[j]
        left, right = (
            [n for nodes in side.values() for n in nodes if n not in self._paired]
            for side in (ours, theirs)
        )
        for i, j in self._copies(left, right, boilerplate):
            one, other = pair = left[i], right[j]
            if one.is_section and one.heading == other.heading and self._are_all_new(pair):
                # Where a new section stands among the others matters less than having it once.
                self._paired |= {one, other}
                yield pair
            elif self._are_rivals_apart(one, other):
                self._paired |= {one, other}
                self._found.rivals.append(pair)

    def _by_place(self, *parents: TextNode) -> list[dict[TextNode | None, _Added]]:
        """Each side's new children, by the last child before them that both sides have there."""
        olds = [
            {side.old_of.get(child) for child in parent.children}
            for side, parent in zip(self._sides, parents, strict=True)
        ]
        found: list[dict[TextNode | None, _Added]] = []
        for side, parent, others in zip(self._sides, parents, olds[::-1], strict=True):
            found.append(defaultdict(list))
            place = None
            for child in parent.children:
                if child not in side.old_of:
                    found[-1][place].append(child)
                elif side.old_of[child] in others:
                    place = side.old_of[child]
        return found

    def _copies(self, left: _Added, right: _Added, boilerplate: Shingles) -> list[Pair]:
        """The positions of the nodes that are the same on both sides, or nearly so."""
        if not (left and right):
            return []
        ours, theirs = ([shingles(self._family(node)) for node in side] for side in (left, right))

        def score(i: int, j: int) -> float:
            one, other = left[i], right[j]
            if one.traits.kind != other.traits.kind:
                return 0
            if one.heading == other.heading:
                return 2 + likeness(ours[i], theirs[j])
            is_copy = self._are_near(one, other, ours[i] - boilerplate, theirs[j] - boilerplate)
            return 1 + likeness(ours[i], theirs[j]) if is_copy else 0

        # A name pairs two nodes even if they have no word in common.
        named = [
            [
                own | {repr(name) for name in self._names(node)}
                for node, own in zip(*side, strict=True)
            ]
            for side in ((left, ours), (right, theirs))
        ]
        return best_pairs(named[0], named[1], score)

    def _names(self, node: TextNode) -> set[Hashable]:
        """What a note should have just once in one place: a row's name, a field's key."""
        names: set[Hashable] = {*filter(None, (node.heading, node.traits.identity))}
        own = parts_of(node.text).words
        if node.is_section:
            # Two headings of one version, or over the same text, are two names for one section.
            side = self._ours if node in self._ours.new.position else self._theirs
            names |= set(re.findall(r"^\[?v?(\d+(?:\.\d+)+[\w-]*)", node.heading))
            names |= {id(side.old_of[child]) for child in node.children[:1] if child in side.old_of}
        elif not node.is_item and node.kind not in VERBATIM:
            lines = attribute_lines(own)
            names |= {("key", found.key) for line, found in lines if found and "::" in line}
            names |= {"#tags"} if merge_hashtags(Sides("", *[own.rstrip() + "\n"] * 2)) else set()
        if not self._has_base and (prompt := prompt_of(own)[0]):
            names.add(("prompt", prompt))
        return names

    def _are_near(self, one: TextNode, other: TextNode, ours: Shingles, theirs: Shingles) -> bool:
        if self._names(one) & self._names(other):
            return True
        first, second = (opening_references(_own_text(node)) for node in (one, other))
        # With no base, a lone wikilink may be a template's, which a rename changed on one device.
        may_be_renamed = not (self._has_base or one.is_item) and _own_text(one).startswith("[[")
        if _open_differently(one, other) and not may_be_renamed:
            return False
        if any("/" in target and target[0].isalpha() for target in first & second):
            return True
        if one.is_row and overlap(*(shingles(cells(n.body)[0]) for n in (one, other))) < 1:
            return False
        shorter, longer = sorted((words(self._family(node)) for node in (one, other)), key=len)
        # One word is an entry by itself, and no start of another: "Milk" and "Milk chocolate".
        is_one_word_entry = len(shorter) == 1 and one.is_item and self._has_base
        if shorter and longer[: len(shorter)] == shorter and not is_one_word_entry:
            return True
        if (
            not self._has_base
            and min(len(ours), len(theirs)) >= _SHORT
            and overlap(ours, theirs) >= _WITHIN
        ):
            return True
        if one.kind in VERBATIM:
            same_language = one.text.partition("\n")[0] == other.text.partition("\n")[0]
            return same_language and likeness(ours, theirs) >= _SHORT_COPY
        if min(len(ours), len(theirs)) >= _SHORT:
            return likeness(ours, theirs) >= (_ITEM_COPY if one.is_item else _PROSE_COPY)
        # Links and file names that are spelled nearly alike still lead to different things.
        has_link = "://" in one.text or "[[" in one.text
        is_typo = is_respelled(" ".join(shorter), " ".join(longer), alike=_SAME_SPELLING)
        return likeness(ours, theirs) >= _SHORT_COPY or (is_typo and not has_link)

    def _in_step(self, pairs: list[Pair], left: _Added, right: _Added) -> Iterator[Pair]:
        """Between the same neighbours, a template's blank pairs with what the other side wrote.

        ours: 1. Paint the fence      theirs: 1. ______      -> 1. Paint the fence
        """
        taken = [{pair[side] for pair in pairs} for side in (0, 1)]
        in_order = heaviest_ascending([j for _, j in pairs], [1] * len(pairs))
        for i, i_end, j, j_end in gaps([pairs[k] for k in sorted(in_order)], len(left), len(right)):
            ours = [k for k in range(i, i_end) if k not in taken[0] and not left[k].is_section]
            theirs = [k for k in range(j, j_end) if k not in taken[1] and not right[k].is_section]
            for a, b in zip(ours, theirs, strict=False):
                one, other = left[a], right[b]
                if (one.traits.kind, one.is_item) != (other.traits.kind, other.is_item):
                    break
                # In two copies of one note, a paragraph that is half the same is no new one.
                is_reworded = (
                    not (self._has_base or one.is_item or one.is_row)
                    and len(ours) == len(theirs) == 1
                    and not opening_references(_own_text(one))
                    and overlap(shingles(gist(one.body)), shingles(gist(other.body))) >= SIMILAR
                )
                if is_blank(one) or is_blank(other) or is_reworded:
                    yield a, b

    def _are_all_new(self, pair: NodePair) -> bool:
        nodes = zip(self._sides, pair, strict=True)
        return not any(node in side.old_of for side, top in nodes for node in walk(top))

    def _are_rivals_apart(self, one: TextNode, other: TextNode) -> bool:
        """Of near copies at different places under one parent."""
        if one.is_section or self._names(one) & self._names(other) - {one.heading}:
            return one.heading == other.heading or not (one.is_section or one.attribute)
        if one.heading == other.heading and (one.is_item or one.is_row):
            return not is_blank(one)
        is_comparable = one.kind not in VERBATIM or one.heading == other.heading
        return is_comparable and len(words(gist(one.body))) > _PASSAGE

    def _anywhere(self, left: _Added, right: _Added) -> None:
        """One label that is defined twice, or one block under two parents."""
        in_base = {node.heading for node in self._ours.old.nodes}

        def name(node: TextNode) -> Hashable:
            if node.kind in (BlockKind.DEFINITION, BlockKind.FOOTNOTE):
                return "label", label_of(node.text)
            is_plain = not (node.is_section or node.attribute or (node.columns and not node.is_row))
            is_telling = len(words(node.body)) >= (_PASSAGE if self._has_base else 1)
            return is_plain and is_telling and node.heading not in in_base and node.heading

        ours = {name(node): node for node in left}
        for other in right:
            one = ours.get(key) if (key := name(other)) else None
            if one and (isinstance(key, tuple) or not self._are_both_carried(one, other)):
                self._found.rivals.append((one, other))

    def _are_both_carried(self, *nodes: TextNode) -> bool:
        """Whether a repeat only comes with two different new things, as a template's lines do."""
        tops = []
        for side, node in zip(self._sides, nodes, strict=True):
            top = node
            while (
                parent := side.new.parent[top]
            ) not in side.old_of and parent not in self._paired:
                top = parent
            tops.append(top)
        if any(top is node for top, node in zip(tops, nodes, strict=True)):
            return self._has_base and nodes[0].kind in VERBATIM
        return _open_differently(*tops) or len(words(gist(nodes[0].body))) <= _PASSAGE


def _open_differently(*nodes: TextNode) -> bool:
    """Entries that open with different links, ids or dates are different, however alike."""
    first, second = (opening_references(_own_text(node)) for node in nodes)
    return bool(first and second) and first.isdisjoint(second)


def is_blank(node: TextNode) -> bool:
    """Whether a template left it to be filled in."""
    if node.is_row:
        return is_placeholder(node.text.replace("|", " ").strip())
    return node.traits.is_replaceable and is_placeholder(_own_text(node).strip())


def yields_to(one: TextNode, other: TextNode) -> bool:
    """Of two versions with no base, whether one is the blank that the other fills in."""
    (prompt, answer), (asked, filled) = (prompt_of(_own_text(node)) for node in (one, other))
    is_unanswered = bool(prompt) and prompt == asked and is_placeholder(answer)
    return (is_blank(one) and not is_blank(other)) or (is_unanswered and not is_placeholder(filled))


def _own_text(node: TextNode) -> str:
    if node.is_row:
        return node.text.lstrip(" \t>|")
    return node.text.lstrip("# ") if node.is_section else parts_of(node.text).words


def _family_text(top: TextNode) -> str:
    """Of a node and all below it."""
    return "\n".join(gist(node.heading if node.is_section else node.body) for node in walk(top))


def _without_frames(pairs: list[Pair], left: _Added, right: _Added) -> list[Pair]:
    """A short block that only opens or closes two unlike additions is kept with each.

    ours: <div> One. </div>      theirs: <div> Two. </div>      -> two whole boxes
    """
    if len(pairs) == min(len(left), len(right)):
        return pairs
    paired = set(pairs)

    def is_frame(i: int, j: int) -> bool:
        node = left[i]
        if node.is_section or node.is_item or node.is_row or node.traits.identity:
            return False
        count = len(words(node.body))
        is_markup = not count or node.text.lstrip("> \t")[:1] in "<:{%"
        is_last = (i + 1, j + 1) == (len(left), len(right))
        is_amid_copies = (i - 1, j - 1) in paired and (i + 1, j + 1) in paired
        return count <= _PASSAGE and (is_markup or is_last) and not is_amid_copies

    return [(i, j) for i, j in pairs if left[i].heading != right[j].heading or not is_frame(i, j)]
