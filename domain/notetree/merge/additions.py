"""Decide which of the nodes that both sides added are one node, and which cannot both stand.

Unlike additions are all kept. Two that are equal, near copies or have one key are a pair. A pair at
one place is merged as a node with no base, so it appears once or its versions conflict, unless that
would break up what a side wrote. Then, and at two places, it is a dispute.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from notetree.markdown.conventions import gist, prompt_of, split_block
from notetree.markdown.keys import Key, open_differently, unique_keys
from notetree.markdown.tree import DEFINITIONS, VERBATIM, TextNode, cells, is_label, label_of
from notetree.merge.node_roles import (
    field_names,
    have_different_prose,
    is_entry,
    is_filled_in_by,
    is_footer,
    is_numbered,
    is_unfilled,
    text_and_labels,
    text_without_marker,
)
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
from notetree.tree.arrange import Dispute
from notetree.tree.matcher import SIMILAR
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
# Our node and theirs.
NodePair = tuple[TextNode, TextNode]


class Additions(NamedTuple):
    shared: list[NodePair]
    disputes: dict[TextNode, Dispute]


def pair_additions(ours: Matching[TextNode], theirs: Matching[TextNode]) -> Additions:
    """Return the additions that are one node on both sides, and those that are in dispute."""
    pairing = _Pairing(ours, theirs)
    if all(pairing.added):
        bases = dict.fromkeys(ours.old_of.get(ours.new.parent[node]) for node in pairing.added[0])
        parents = [(ours.new_of[b], theirs.new_of[b]) for b in bases if b and b in theirs.new_of]
        while parents:
            shared = list(_Siblings(pairing, parents.pop()).shared_additions())
            pairing.found.shared.extend(shared)
            pairing.shared.update(*shared)
            parents += shared
        pairing.dispute_what_is_doubled()
    pairing.dispute_changed_keys()
    return pairing.found


class _Pairing:
    """What is known so far of both sides' additions to a whole note."""

    def __init__(self, *sides: Matching[TextNode]) -> None:
        self.sides, self.found = sides, Additions([], {})
        self.added = [[n for n in side.new.nodes if n not in side.old_of] for side in sides]
        self.is_new = {*self.added[0], *self.added[1]}.__contains__
        # The additions that are shared, in dispute, or known to belong to their own side alone.
        self.decided: set[TextNode] = set()
        self.shared: set[TextNode] = set()
        self.new_text = cache(self._new_text)

    @cached_property
    def old_texts(self) -> set[str]:
        return {node.heading for node in self.sides[0].old.nodes}

    def dispute(self, nodes: Iterable[TextNode], dispute: Dispute) -> None:
        for node in nodes:
            self.decided.add(node)
            self.found.disputes[node] = dispute

    def new_below(self, top: TextNode) -> list[str]:
        """Return the texts of the new nodes below a node. A new heading can be over old ones."""
        return [node.heading for node in walk(top) if node is not top and self.is_new(node)]

    def _new_text(self, top: TextNode) -> str:
        """Return the text of a node, with whatever is below it and was not there before."""
        own = (n for n in walk(top) if n is top or n.heading not in self.old_texts)
        return "\n".join(gist(node.heading if node.is_section else node.body) for node in own)

    def dispute_what_is_doubled(self) -> None:
        """Find one label, one id or one block that the sides added under different parents."""
        ours, theirs = map(self._undecided_by_name, self.sides, self.added)
        for name in ours.keys() & theirs.keys():
            pair = ours[name], theirs[name]
            if pair[0].kind in DEFINITIONS or not self._is_part_of_two_records(pair):
                self.dispute(pair, Dispute.ADDED_APART)

    def dispute_changed_keys(self) -> None:
        """Find a key that one side gave to an old entry, and the other side to another entry."""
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
        self, side: Matching[TextNode], added: _Added
    ) -> dict[Hashable, TextNode]:
        """Map each label, id or text that a note should have once to the addition that has it."""
        key_counts = Counter(key for node in side.new.nodes for key in node.keys)
        return {
            name: node
            for node in added
            if node not in self.decided
            for name in self._note_wide_names(node, key_counts)
        }

    def _note_wide_names(self, node: TextNode, keys: Counter[Key]) -> Iterator[Hashable]:
        """Yield what a whole note should have once: a node's label, its id, or its very text."""
        if node.kind in DEFINITIONS:
            yield "definition", label_of(node.text)
            return
        yield from (key for key in node.keys if key.is_note_wide and keys[key] == 1)
        is_plain = not (node.is_section or node.attribute or (node.columns and not node.is_row))
        is_telling = len(words(node.body)) >= (_PASSAGE if len(self.old_texts) > 1 else 1)
        if is_plain and is_telling and node.heading not in self.old_texts:
            yield node.heading

    def _is_part_of_two_records(self, pair: NodePair) -> bool:
        """Say whether a repeated block is a template's text inside two different new records."""
        tops = [self._top_of(side, node) for side, node in zip(self.sides, pair, strict=True)]
        node = pair[0]
        if tops[0] is node or tops[1] is pair[1]:
            return len(self.old_texts) > 1 and node.kind in VERBATIM
        is_short = len(words(gist(node.body))) <= _PASSAGE
        return open_differently(tops[0].keys, tops[1].keys) or is_short or is_label(node)

    def _top_of(self, side: Matching[TextNode], node: TextNode) -> TextNode:
        """Return the highest node above an addition that only its own side has."""
        while self.is_new(parent := side.new.parent[node]) and parent not in self.shared:
            node = parent
        return node


class _Siblings:
    """The children of one parent, on our side and on theirs."""

    def __init__(self, pairing: _Pairing, parents: NodePair) -> None:
        self._pairing, self._parents = pairing, parents
        ours = pairing.sides[0]
        note = parents[0]
        while note.level and note in ours.new.parent:
            note = ours.new.parent[note]
        # With no base, the two notes are mostly one template, and all that they share is joined.
        self._has_base = note in ours.old_of and bool(ours.old_of[note].children)

    def shared_additions(self) -> Iterator[NodePair]:
        """Yield the additions that are one node on both sides, and note those in dispute."""
        ours, theirs = self._by_place()
        if not (ours and theirs):
            return
        for place in [place for place in ours if place in theirs]:
            yield from self._at_one_place(ours[place], theirs[place])
        yield from self._at_two_places(
            *(
                [node for run in side.values() for node in run if node not in self._pairing.decided]
                for side in (ours, theirs)
            )
        )

    def _by_place(self) -> list[dict[Hashable, _Added]]:
        """Return each side's runs of new blocks and of new sections, by the child they follow."""
        sides = self._pairing.sides
        olds = [
            {side.old_of.get(child) for child in parent.children}
            for side, parent in zip(sides, self._parents, strict=True)
        ]
        found: list[dict[Hashable, _Added]] = []
        for side, parent, others in zip(sides, self._parents, olds[::-1], strict=True):
            found.append(defaultdict(list))
            place = None
            for child in parent.children:
                if child not in side.old_of:
                    found[-1][place, child.is_section].append(child)
                elif side.old_of[child] in others:
                    place = side.old_of[child]
        return found

    def _at_one_place(self, left: _Added, right: _Added) -> Iterator[NodePair]:
        copies = self._copies(left, right)
        is_one_within_other = len(copies) == min(len(left), len(right))
        if not is_one_within_other:
            frames = self._frames(copies, left, right)
            self._pairing.decided.update(node for i, j in frames for node in (left[i], right[j]))
            copies = [pair for pair in copies if pair not in frames]
        pairs = [(left[i], right[j]) for i, j in (*copies, *self._pair_blanks(copies, left, right))]
        if self._would_break_runs(pairs, left + right, is_one_within_other):
            self._pairing.dispute(left + right, Dispute.ADDED_TOGETHER)
            return
        for pair in pairs:
            if self._may_share(*pair):
                self._pairing.decided.update(pair)
                yield pair
            else:
                self._pairing.dispute(pair, Dispute.ADDED_TOGETHER)

    def _at_two_places(self, left: _Added, right: _Added) -> Iterator[NodePair]:
        pairing = self._pairing
        for i, j in self._copies(left, right):
            one, other = pair = left[i], right[j]
            is_all_new = all(pairing.is_new(node) for top in pair for node in walk(top))
            is_one_heading = one.is_section and one.heading == other.heading
            if is_one_heading and is_all_new and not self._repeats(one) and self._may_share(*pair):
                # Where a new section stands among the others matters less than having it once.
                pairing.decided.update(pair)
                yield pair
            elif self._are_rivals_apart(one, other):
                pairing.dispute(pair, Dispute.ADDED_APART)

    def _frames(self, copies: list[Pair], left: _Added, right: _Added) -> set[Pair]:
        """Return the equal nodes that only frame two unlike runs. Each run keeps its own.

        ours: <div> One. </div>      theirs: <div> Two. </div>      -> two whole boxes
        """
        paired = set(copies)

        def is_frame(i: int, j: int) -> bool:
            node, count = left[i], len(words(left[i].body))
            if self._repeats(node) and self._pairing.old_texts.issuperset(
                one.heading for top in (node, right[j]) for one in walk(top)
            ):
                return True
            is_markup = not count or node.text.lstrip("> \t")[:1] in "<:{%"
            is_amid_copies = (i - 1, j - 1) in paired and (i + 1, j + 1) in paired
            return count <= _PASSAGE and is_markup and not (is_entry(node) or is_amid_copies)

        return {(i, j) for i, j in copies if left[i].heading == right[j].heading and is_frame(i, j)}

    def _would_break_runs(self, pairs: list[NodePair], runs: _Added, is_within: bool) -> bool:
        """Say whether having each pair once would fuse two runs that must each stay whole.

        Entries, such as the items of a list, stand by themselves. Other blocks belong to their run,
        and so do the lines and headings that every record has.
          ours: Monday / Rain. / Dug.      theirs: Monday / Rain. / Read.      -> conflict
        """
        pairs = [pair for pair in pairs if not field_names(pair[0])]
        if not (self._has_base and pairs):
            return False
        is_record = any(self._repeats(node) for pair in pairs for node in pair)
        if is_within:
            return is_record and not all(self._may_share(*pair) for pair in pairs)
        return is_record or not all(is_entry(node) or field_names(node) for node in runs)

    def _may_share(self, one: TextNode, other: TextNode) -> bool:
        """Say whether a pair can be one node, with both sides' children under it."""
        ours, theirs = map(self._pairing.new_below, (one, other))
        if one.heading != other.heading:
            # The two texts will conflict, and each side's children must go with its own.
            return (
                not (ours or theirs) or is_filled_in_by(one, other) or is_filled_in_by(other, one)
            )
        if ours == theirs or not self._has_base:
            return True
        if self._keys_of(one):
            return False
        is_within = {*ours} <= {*theirs} or {*theirs} <= {*ours}
        return is_within or not (
            self._repeats(one) or is_numbered(one) or have_different_prose(one, other)
        )

    @cached_property
    def _keys(self) -> set[str]:
        ours, theirs = (unique_keys(n.keys for n in parent.children) for parent in self._parents)
        return ours & theirs

    def _keys_of(self, node: TextNode) -> set[str]:
        """Return those keys of a node that identify exactly one sibling on each side."""
        return {key.value for key in node.keys if key.value in self._keys}

    @cached_property
    def _repeated(self) -> set[str]:
        """The texts and labels that stand more than once among one side's siblings."""
        counts = (
            Counter(name for node in parent.children for name in text_and_labels(node))
            for parent in self._parents
        )
        return {name for count in counts for name in count if count[name] > 1}

    def _repeats(self, node: TextNode) -> bool:
        return self._has_base and not self._repeated.isdisjoint(text_and_labels(node))

    @cached_property
    def _boilerplate(self) -> Shingles:
        """The shingles that older siblings share, and that so say nothing of two new ones."""
        older = [n for n in self._parents[0].children if not self._pairing.is_new(n)][-_SIBLINGS:]
        texts = ("\n".join(gist(n.body or n.heading) for n in walk(top)) for top in older)
        counts = Counter(shingle for text in texts for shingle in shingles(text))
        return frozenset(shingle for shingle, count in counts.items() if count > 1)

    def _copies(self, left: _Added, right: _Added) -> list[Pair]:
        """Return the positions of the nodes that are the same on both sides, or nearly so."""
        if not (left and right):
            return []
        text_of, names_of = self._pairing.new_text, cache(self._names)
        ours, theirs = ([shingles(text_of(node)) for node in side] for side in (left, right))

        def score(i: int, j: int) -> float:
            one, other = left[i], right[j]
            if one.traits.kind != other.traits.kind:
                return 0
            if one.heading == other.heading:
                return 0 if self._are_two_records(one, other) else 3 + likeness(ours[i], theirs[j])
            if names_of(one) & names_of(other):
                return 2 + likeness(ours[i], theirs[j])
            own, others = ours[i] - self._boilerplate, theirs[j] - self._boilerplate
            if self._are_near(one, other, own, others):
                return 1 + likeness(ours[i], theirs[j])
            return 0

        # A name pairs two nodes even if they have no word in common.
        named = [
            [own | {*map(repr, names_of(node))} for node, own in zip(*side, strict=True)]
            for side in ((left, ours), (right, theirs))
        ]
        return best_pairs(named[0], named[1], score)

    def _are_two_records(self, one: TextNode, other: TextNode) -> bool:
        """Say whether two nodes share a recurring heading, but have different bodies."""
        if not (self._repeats(one) and one.children and other.children):
            return False
        if self._pairing.new_below(one) == self._pairing.new_below(other):
            return False
        ours, theirs = (
            shingles("\n".join(map(self._pairing.new_text, node.children))) - self._boilerplate
            for node in (one, other)
        )
        return likeness(ours, theirs) < _SHORT_COPY and overlap(ours, theirs) < _WITHIN

    def _names(self, node: TextNode) -> set[Hashable]:
        """Return what a node's siblings should not have as well: its text, its keys, its label."""
        names: set[Hashable] = {("key", key) for key in self._keys_of(node)} | field_names(node)
        if node.heading:
            names.add(node.heading)
        if node.traits.identity and not node.keys:
            names.add(node.traits.identity)
        if node.is_section and node.children and not is_footer(first := node.children[0]):
            # Two headings right over the same old text are two names for one section.
            names.update(id(s.old_of[first]) for s in self._pairing.sides if first in s.old_of)
        if not self._has_base and (prompt := prompt_of(split_block(node.text).words)[0]):
            names.add(("prompt", prompt))
        return names

    def _are_near(self, one: TextNode, other: TextNode, ours: Shingles, theirs: Shingles) -> bool:
        # With no base, a lone wikilink may be a template's, which a rename changed on one device.
        may_be_renamed = not (self._has_base or one.is_item) and text_without_marker(
            one
        ).startswith("[[")
        if open_differently(one.keys, other.keys) and not may_be_renamed:
            return False
        if one.is_row and overlap(*(shingles(cells(n.body)[0]) for n in (one, other))) < 1:
            return False
        shorter, longer = sorted((words(self._pairing.new_text(n)) for n in (one, other)), key=len)
        # One word is an entry by itself, and no start of another: "Milk" and "Milk chocolate".
        is_one_word_entry = len(shorter) == 1 and is_entry(one) and self._has_base
        if shorter and longer[: len(shorter)] == shorter and not is_one_word_entry:
            return True
        is_long = min(len(ours), len(theirs)) >= _SHORT
        if is_long and not self._has_base and overlap(ours, theirs) >= _WITHIN:
            return True
        if one.kind in VERBATIM:
            same_language = one.text.partition("\n")[0] == other.text.partition("\n")[0]
            return same_language and likeness(ours, theirs) >= _SHORT_COPY
        if is_long:
            return likeness(ours, theirs) >= (_ITEM_COPY if one.is_item else _PROSE_COPY)
        # Links that are spelled nearly alike still lead to different things.
        has_link = "://" in one.text or "[[" in one.text
        is_typo = is_respelled(" ".join(shorter), " ".join(longer), alike=_SAME_SPELLING)
        return likeness(ours, theirs) >= _SHORT_COPY or (is_typo and not has_link)

    def _pair_blanks(self, pairs: list[Pair], left: _Added, right: _Added) -> Iterator[Pair]:
        """Between the same neighbours, pair a blank with its filling, or a text with its rewording.

        ours: 1. Paint the fence      theirs: 1. ______      -> 1. Paint the fence
        """
        # Under a parent that the base has, no template is at work: a new `- TBD` is meant.
        if left[0].is_section or (self._has_base and not self._pairing.is_new(self._parents[0])):
            return
        taken = [{pair[side] for pair in pairs} for side in (0, 1)]
        in_order = heaviest_ascending([j for _, j in pairs], [1] * len(pairs))
        for i, i_end, j, j_end in gaps([pairs[k] for k in sorted(in_order)], len(left), len(right)):
            ours = [k for k in range(i, i_end) if k not in taken[0]]
            theirs = [k for k in range(j, j_end) if k not in taken[1]]
            for a, b in zip(ours, theirs, strict=False):
                one, other = left[a], right[b]
                if (one.traits.kind, one.is_item) != (other.traits.kind, other.is_item):
                    break
                # In two copies of one note, a paragraph that is half the same is no new one.
                is_entry = one.is_item or one.is_row
                is_lone_paragraph = not is_entry and len(ours) == len(theirs) == 1
                is_reworded = (
                    not self._has_base
                    and is_lone_paragraph
                    and not open_differently(one.keys, other.keys)
                    and overlap(shingles(gist(one.body)), shingles(gist(other.body))) >= SIMILAR
                )
                if is_unfilled(one) or is_unfilled(other) or is_reworded:
                    yield a, b

    def _are_rivals_apart(self, one: TextNode, other: TextNode) -> bool:
        """Say whether near copies at two places under one parent cannot both stand."""
        if self._keys_of(one) & self._keys_of(other):
            return True
        if self._repeats(one) and len(words(self._pairing.new_text(one))) <= _PASSAGE:
            return False
        if one.is_section or self._names(one) & self._names(other) - {one.heading}:
            return one.heading == other.heading or not (one.is_section or one.attribute)
        if one.heading == other.heading and (one.is_item or one.is_row):
            return not is_unfilled(one)
        is_comparable = one.kind not in VERBATIM or one.heading == other.heading
        return is_comparable and len(words(gist(one.body))) > _PASSAGE and not is_label(one)
